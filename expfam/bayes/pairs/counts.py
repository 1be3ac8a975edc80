"""Priors on chances. A Beta's statistics are t = (log p, log(1 − p)), and a Dirichlet's t = log p."""

from expfam.bayes.pair import conjugate_pair
from expfam.families.beta import Beta, Dirichlet
from expfam.families.binomial import Bernoulli, Binomial
from expfam.families.multinomial import Categorical, Multinomial
from expfam.families.negative_binomial import Geometric, NegativeBinomial
from expfam.laws.polya import BetaBinomial, BetaNegativeBinomial, DirichletMultinomial
from expfam.numerics.elementary import log

conjugate_pair(
    Bernoulli,
    Beta,
    over="probs",
    link=lambda t: (t[0] - t[1], -t[1]),
    pseudo_counts=lambda p: (p.alpha + p.beta, p.alpha),
    predictive=lambda p: Bernoulli._of(logits=log(p.alpha) - log(p.beta)),
)
conjugate_pair(
    Binomial,
    Beta,
    over="probs",
    link=lambda t: (t[0] - t[1], -t[1]),
    pseudo_counts=lambda p, total_count: ((p.alpha + p.beta) / total_count, p.alpha),
    predictive=lambda p, total_count: BetaBinomial._of(total_count, p.alpha, p.beta),
)
conjugate_pair(
    Geometric,
    Beta,
    over="probs",
    link=lambda t: (t[1], -t[0]),
    pseudo_counts=lambda p: (p.alpha - 1, p.beta),
    predictive=lambda p: BetaNegativeBinomial._of(1.0, p.alpha, p.beta),
)
conjugate_pair(
    NegativeBinomial,
    Beta,
    over="probs",
    link=lambda t: (t[1], -t[0]),
    pseudo_counts=lambda p, successes: ((p.alpha - 1) / successes, p.beta),
    predictive=lambda p, successes: BetaNegativeBinomial._of(successes, p.alpha, p.beta),
)
conjugate_pair(
    Categorical,
    Dirichlet,
    over="probs",
    link=lambda t: (t, 0.0),
    pseudo_counts=lambda p: (p.concentration.sum(), p.concentration),
    predictive=lambda p: Categorical._of(p._mean()),
)
conjugate_pair(
    Multinomial,
    Dirichlet,
    over="probs",
    link=lambda t: (t, 0.0),
    pseudo_counts=lambda p, total_count: (p.concentration.sum() / total_count, p.concentration),
    predictive=lambda p, total_count: DirichletMultinomial._of(total_count, p.concentration),
)
