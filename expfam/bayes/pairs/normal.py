"""Priors on a scalar Gaussian's mean, spread, or both. Its θ is (λ μ, −λ / 2), and A = (λ μ² − log λ) / 2.

A LogNormal has the same θ and A, and so the same pairs.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array

from expfam.bayes.pair import conjugate_pair
from expfam.families.gamma import Gamma, InverseGamma
from expfam.families.log_normal import LogNormal
from expfam.families.normal import Normal
from expfam.families.normal_gamma import NormalGamma, NormalInverseGamma
from expfam.laws.student_t import LogStudentT, StudentT
from expfam.numerics.elementary import rsqrt, sqrt


def _counts_of_precision(alpha: Array, beta: Array, loc: Array) -> tuple[Array, tuple[Array, Array]]:
    nu = 2 * (alpha - 1)
    return nu, (nu * loc, 2 * beta + nu * loc**2)


def _declare(gaussian: Any, student: Any) -> None:
    conjugate_pair(
        gaussian,
        Normal,
        over="loc",
        link=lambda t: ((t[0], -0.5), t[1] / 2),
        pseudo_counts=lambda p, scale: ((scale / p.scale) ** 2, ((scale / p.scale) ** 2 * p.loc, 0.0)),
        predictive=lambda p, scale: gaussian._of(p.loc, jnp.hypot(p.scale, scale)),
    )
    conjugate_pair(
        gaussian,
        Gamma,
        over="scale",
        link=lambda t: ((0.0, -t[1] / 2), -t[0] / 2),
        parameters=lambda precision: {"scale": rsqrt(precision)},
        pseudo_counts=lambda p, loc: _counts_of_precision(p.concentration, p.rate, loc),
        predictive=lambda p, loc: student._of(2 * p.concentration, loc, sqrt(p.rate / p.concentration)),
    )
    conjugate_pair(
        gaussian,
        InverseGamma,
        over="scale",
        link=lambda t: ((0.0, -t[1] / 2), t[0] / 2),
        parameters=lambda variance: {"scale": sqrt(variance)},
        pseudo_counts=lambda p, loc: _counts_of_precision(p.concentration, p.scale, loc),
        predictive=lambda p, loc: student._of(2 * p.concentration, loc, sqrt(p.scale / p.concentration)),
    )
    for joint in (NormalGamma, NormalInverseGamma):
        conjugate_pair(
            gaussian,
            joint,
            over=("loc", "scale"),
            link=lambda t, sign=joint._power: ((t[2], -t[1] / 2), (t[3] - sign * t[0]) / 2),
            parameters=lambda z, sign=joint._power: {"loc": z[0], "scale": z[1] ** (-sign / 2)},
            predictive=lambda p: student._of(2 * p.alpha, p.loc, sqrt(p.beta / p.alpha * (1 + 1 / p.kappa))),
        )


_declare(Normal, StudentT)
_declare(LogNormal, LogStudentT)
