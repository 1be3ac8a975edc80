"""Priors on a multivariate Gaussian's mean, spread, or both. Its θ is (Λμ, −Λ / 2), and A = (μᵀΛμ − log det Λ) / 2."""

import jax.numpy as jnp
from jax import Array

from expfam.bayes.pair import conjugate_pair
from expfam.families.gamma import Pair
from expfam.families.multivariate_normal import MultivariateNormal
from expfam.families.normal_wishart import NormalInverseWishart, NormalWishart
from expfam.families.wishart import InverseWishart, Wishart
from expfam.numerics import factors, linalg


def _link_of_mean(t: Pair, scale_tril: Array) -> tuple[Pair, Array]:
    precision = factors.inverse_gram(scale_tril)
    partition = (jnp.sum(precision * t[1]) + linalg.log_det_from_factor(scale_tril)) / 2
    return (linalg.cholesky_solve(scale_tril, t[0]), -precision / 2), partition


conjugate_pair(
    MultivariateNormal,
    MultivariateNormal,
    over="loc",
    link=_link_of_mean,
    predictive=lambda p, scale_tril: p._replace(
        scale_tril=factors.lower_factor(jnp.hstack([p.scale_tril, scale_tril]))
    ),
)
for spread, joint in ((Wishart, NormalWishart), (InverseWishart, NormalInverseWishart)):
    conjugate_pair(
        MultivariateNormal,
        spread,
        over="covariance_matrix",
        link=lambda t, sign=spread._power: ((jnp.zeros(len(t[1])), -t[1] / 2), -sign * t[0] / 2),
        parameters=lambda z, spread=spread: {"scale_tril": spread._covariance_factor(z)},
        predictive=lambda p, loc: p._student(loc, 1.0),
    )
    conjugate_pair(
        MultivariateNormal,
        joint,
        over=("loc", "covariance_matrix"),
        link=lambda t, sign=spread._power: ((t[2], -t[1] / 2), (t[3] - sign * t[0]) / 2),
        parameters=lambda z, spread=spread: {"loc": z[0], "scale_tril": spread._covariance_factor(z[1])},
        predictive=lambda p: p._student(1 + 1 / p.kappa),
    )
