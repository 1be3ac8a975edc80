"""Priors on rates. A Gamma's statistics are t = (log λ, λ)."""

from expfam.bayes.pair import conjugate_pair
from expfam.families.gamma import Exponential, Gamma, InverseGamma
from expfam.families.heavy_tailed import Pareto
from expfam.families.negative_binomial import NegativeBinomial
from expfam.families.poisson import Poisson
from expfam.laws.generalized_beta_prime import GeneralizedBetaPrime
from expfam.laws.lomax import LogLomax, Lomax
from expfam.numerics.elementary import log
from expfam.numerics.special import log_gamma

conjugate_pair(
    Poisson,
    Gamma,
    over="rate",
    link=lambda t: t,
    pseudo_counts=lambda p, exposure: (p.rate / exposure, p.concentration),
    predictive=lambda p, exposure: NegativeBinomial._of(p.concentration, logits=log(p.rate / exposure)),
)
conjugate_pair(
    Exponential,
    Gamma,
    over="rate",
    link=lambda t: (-t[1], -t[0]),
    pseudo_counts=lambda p: (p.concentration - 1, p.rate),
    predictive=lambda p: Lomax._of(p.concentration, p.rate),
)
conjugate_pair(
    Gamma,
    Gamma,
    over="rate",
    link=lambda t, concentration: ((concentration - 1, -t[1]), log_gamma(concentration) - concentration * t[0]),
    pseudo_counts=lambda p, concentration: ((p.concentration - 1) / concentration, (0.0, p.rate)),
    predictive=lambda p, concentration: GeneralizedBetaPrime._of(concentration, p.concentration, p.rate),
)
conjugate_pair(
    InverseGamma,
    Gamma,
    over="scale",
    link=lambda t, concentration: ((-concentration - 1, -t[1]), log_gamma(concentration) - concentration * t[0]),
    pseudo_counts=lambda p, concentration: ((p.concentration - 1) / concentration, (0.0, p.rate)),
    predictive=lambda p, concentration: GeneralizedBetaPrime._of(p.concentration, concentration, 1 / p.rate),
)
conjugate_pair(
    Pareto,
    Gamma,
    over="concentration",
    link=lambda t: (-t[1], -t[0]),
    pseudo_counts=lambda p: (p.concentration - 1, p.rate),
    predictive=lambda p, scale: LogLomax._of(p.concentration, p.rate, scale),
)
