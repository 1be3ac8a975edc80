"""Priors on scales, or on a power v of one. An InverseGamma's statistics are t = (log v, 1 / v)."""

import math

from expfam.bayes.pair import conjugate_pair
from expfam.families.gamma import InverseGamma
from expfam.families.gamma_powers import HalfNormal, Rayleigh, Weibull
from expfam.families.laplace import Laplace
from expfam.laws.generalized_beta_prime import GeneralizedBetaPrime
from expfam.laws.lomax import DoubleLomax
from expfam.numerics.elementary import sqrt

conjugate_pair(
    Weibull,
    InverseGamma,
    over="scale",
    link=lambda t: (-t[1], t[0]),
    parameters=lambda v, concentration: {"scale": v ** (1 / concentration)},
    pseudo_counts=lambda p: (p.concentration - 1, p.scale),
    predictive=lambda p, concentration: GeneralizedBetaPrime._of(
        1.0, p.concentration, p.scale ** (1 / concentration), concentration
    ),
)
conjugate_pair(
    Rayleigh,
    InverseGamma,
    over="scale",
    link=lambda t: (-t[1] / 2, t[0]),
    parameters=lambda v: {"scale": sqrt(v)},
    pseudo_counts=lambda p: (p.concentration - 1, 2 * p.scale),
    predictive=lambda p: GeneralizedBetaPrime._of(1.0, p.concentration, sqrt(2 * p.scale), 2.0),
)
conjugate_pair(
    HalfNormal,
    InverseGamma,
    over="scale",
    link=lambda t: (-t[1] / 2, t[0] / 2),
    parameters=lambda v: {"scale": sqrt(v)},
    pseudo_counts=lambda p: (2 * (p.concentration - 1), 2 * p.scale),
    predictive=lambda p: GeneralizedBetaPrime._of(0.5, p.concentration, sqrt(2 * p.scale), 2.0),
)
conjugate_pair(
    Laplace,
    InverseGamma,
    over="scale",
    link=lambda t: (-t[1], t[0] + math.log(2)),
    pseudo_counts=lambda p: (p.concentration - 1, p.scale),
    predictive=lambda p, loc: DoubleLomax._of(p.concentration, loc, p.scale),
)
