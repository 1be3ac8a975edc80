"""Priors on a scalar Gaussian's mean, spread, or both. Its θ is (λ μ, −λ / 2), and A = (λ μ² − log λ) / 2."""

import jax.numpy as jnp

from expfam.bayes.pair import conjugate_pair
from expfam.families.gamma import Gamma, InverseGamma
from expfam.families.normal import Normal
from expfam.families.normal_gamma import NormalGamma, NormalInverseGamma
from expfam.laws.student_t import StudentT

conjugate_pair(
    Normal,
    Normal,
    over="loc",
    link=lambda t: ((t[0], -0.5), t[1] / 2),
    predictive=lambda p, scale: Normal._of(p.loc, jnp.hypot(p.scale, scale)),
)
conjugate_pair(
    Normal,
    Gamma,
    over="scale",
    link=lambda t: ((0.0, -t[1] / 2), -t[0] / 2),
    parameters=lambda precision: {"scale": precision**-0.5},
    predictive=lambda p, loc: StudentT._of(2 * p.concentration, loc, jnp.sqrt(p.rate / p.concentration)),
)
conjugate_pair(
    Normal,
    InverseGamma,
    over="scale",
    link=lambda t: ((0.0, -t[1] / 2), t[0] / 2),
    parameters=lambda variance: {"scale": jnp.sqrt(variance)},
    predictive=lambda p, loc: StudentT._of(2 * p.concentration, loc, jnp.sqrt(p.scale / p.concentration)),
)
for joint in (NormalGamma, NormalInverseGamma):
    conjugate_pair(
        Normal,
        joint,
        over=("loc", "scale"),
        link=lambda t, sign=joint._power: ((t[2], -t[1] / 2), (t[3] - sign * t[0]) / 2),
        parameters=lambda z, sign=joint._power: {"loc": z[0], "scale": z[1] ** (-sign / 2)},
        predictive=lambda p: StudentT._of(2 * p.alpha, p.loc, jnp.sqrt(p.beta / p.alpha * (1 + 1 / p.kappa))),
    )
