"""Priors on rates. A Gamma's statistics are t = (log λ, λ)."""

from expfam.bayes.pair import conjugate_pair
from expfam.families.gamma import Exponential, Gamma
from expfam.families.poisson import Poisson

conjugate_pair(
    Poisson,
    Gamma,
    over="rate",
    link=lambda t: t,
    pseudo_counts=lambda p, exposure: (p.rate / exposure, p.concentration),
)
conjugate_pair(
    Exponential,
    Gamma,
    over="rate",
    link=lambda t: (-t[1], -t[0]),
    pseudo_counts=lambda p: (p.concentration - 1, p.rate),
)
