"""Stick-breaking priors on chances. From t = (log v, log(1 − v)), θ = log p is a running sum, and A = 0."""

from expfam.bayes.pair import conjugate_pair
from expfam.families.generalized_dirichlet import GeneralizedDirichlet, log_shares
from expfam.families.multinomial import Categorical, Multinomial
from expfam.laws.generalized_polya import GeneralizedDirichletMultinomial

conjugate_pair(
    Categorical,
    GeneralizedDirichlet,
    over="probs",
    link=lambda t: (log_shares(*t), 0.0),
    predictive=lambda p: Categorical._of(p._mean()),
    dimension=lambda p: p._dimension + 1,
)
conjugate_pair(
    Multinomial,
    GeneralizedDirichlet,
    over="probs",
    link=lambda t: (log_shares(*t), 0.0),
    predictive=lambda p, total_count: GeneralizedDirichletMultinomial._of(total_count, p.alpha, p.beta),
    dimension=lambda p: p._dimension + 1,
)
