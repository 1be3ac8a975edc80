"""The posterior and evidence of one regression, under any of its priors.

A Gaussian prior on the coefficients is a few more rows of data, and a Jeffreys prior is none. Least squares on
all the rows gives the posterior's location and precision, and the residuals update the law of the noise.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from expfam.bayes.regression import qr
from expfam.bayes.regression.entries import SMALL, closed, diagonal, opened, product, transposed
from expfam.bayes.regression.statistics import RegressionStatistics
from expfam.core.arrays import namespace
from expfam.core.errors import spoil
from expfam.families.matrix_normal import MatrixNormalInverseWishart, MultivariateNormalInverseGamma
from expfam.families.multivariate_normal import MultivariateNormal
from expfam.families.normal import HALF_LOG_2PI
from expfam.laws.matrix_student_t import log_det_beyond_identity
from expfam.numerics import linalg
from expfam.numerics.elementary import log, log1p
from expfam.numerics.special import log_gamma_ratio


class Fit(NamedTuple):
    """Least squares on the rows of the data and of the prior."""

    loc: Array  # (features, outputs)
    root: Array  # rootᵀroot is the precision; lower under known noise, else upper, as the laws' factors need
    scatter: Array
    residuals: Array  # the factor of `scatter`, without derivatives


def _fit(data: RegressionStatistics, loc: Array, root: Array) -> Fit:
    """The fit under a prior with this location, and precision rootᵀroot."""
    p, order = len(loc), slice(None, None, -1 if data._static.known_noise else 1)
    # About the prior's location, a tight prior adds nothing large to the outputs' columns.
    origin, small = stop_gradient(loc), len(data.total) <= SMALL
    total, data_rows, shift, rows = (opened(matrix, small) for matrix in (data.total, data.factor, origin, root))

    def moved(rows: Any, origin: Any) -> Any:
        return namespace(rows).concatenate([rows[:, :p][:, order], rows[:, p:] - product(rows[:, :p], origin)], 1)

    def prior_rows() -> Array:
        return jnp.concatenate([closed(rows[:, order]), linalg.matmul(closed(rows), loc - origin)], 1)

    xp, squares = namespace(total), total.diagonal()
    gram = moved(moved(total, shift).T, shift)
    # The value of the whole Gram matrix, without the terms of `loc - origin` that only its derivatives have.
    top = xp.concatenate([gram[:p, :p] + product(rows.T, rows)[order, order], gram[:p, p:]], 1)
    sizes = xp.concatenate([top.diagonal(), squares[p:] + product(squares[:p], shift * shift)])
    factor = qr.upper_factor(
        closed(xp.concatenate([top, gram[p:]])),
        lambda: qr.triangularize(moved(closed(data_rows), origin), prior_rows()),
        closed(sizes),
    )
    root, step, scatter = qr.least_squares(factor, closed(gram) + qr.gram_of(prior_rows()), p)
    return Fit(origin + step[order], closed(opened(root)[order, order]), scatter, factor[p:, p:])


def _gaussian(fit: Fit) -> MultivariateNormal:
    return MultivariateNormal._of(fit.loc[:, 0], scale_tril=linalg.invert_lower(fit.root))


def _widened(tril: Array, fit: Fit) -> tuple[Array, Array]:
    """The factor of Ψ + scatter from that of Ψ, and the growth in log det, which keeps its digits when small."""
    identity = jnp.eye(len(tril))
    relative = linalg.solve_lower(tril, linalg.solve_lower(tril, fit.scatter).T)
    factor = qr.triangularize(linalg.solve_lower(tril, fit.residuals.T).T, identity)
    factor = qr.following(factor, identity + relative)
    return linalg.matmul(tril, factor.T), log_det_beyond_identity(relative, factor.T)


def updated(prior: Any, data: RegressionStatistics) -> tuple[Any, Array]:
    """The posterior and log evidence under a proper prior."""
    count, outputs = data.count, data._static.outputs or 1
    root = linalg.invert_lower(prior.scale_tril) if data._static.known_noise else transposed(prior.precision_tril)
    fit = _fit(data, prior.loc.reshape(len(root), outputs), root)
    if data._static.known_noise:
        posterior, noise_term = _gaussian(fit), -fit.scatter[0, 0] / 2 - data._parts["log_scale"]
    elif data._static.outputs is None:
        alpha, beta, gain = prior.alpha, prior.beta, fit.scatter[0, 0] / 2
        posterior = prior._replace(
            loc=fit.loc[:, 0], precision_tril=transposed(fit.root), alpha=alpha + count / 2, beta=beta + gain
        )
        noise_term = log_gamma_ratio(alpha, count / 2) - alpha * log1p(gain / beta) - count / 2 * log(beta + gain)
    else:
        tril, growth = _widened(prior.scale_tril, fit)
        posterior = prior._replace(
            loc=fit.loc, precision_tril=transposed(fit.root), df=prior.df + count, scale_tril=tril
        )
        noise_term = log_gamma_ratio((prior.df - jnp.arange(outputs)) / 2, count / 2).sum() - prior.df / 2 * growth
        noise_term -= count / 2 * (linalg.log_det_from_factor(tril) - outputs * log(2.0))
    shrinkage = log(diagonal(root) / diagonal(fit.root)).sum()
    value = noise_term + outputs * (shrinkage - count * HALF_LOG_2PI)
    return posterior, jnp.where(count == 0, value - stop_gradient(value), value)


def under_jeffreys(independent: bool, data: RegressionStatistics) -> tuple[Any, dict[str, Array]]:
    """The posterior, NaN where it is improper, and flags for what it may lack: "rows", "rank" and "spread"."""
    (p, outputs, known_noise), count = data._static, data.count
    q = outputs or 1
    has = {"rank": qr.has_full_rank(data.factor[:p, :p])}
    has["rows"] = has["rank"] | (count >= p)
    if known_noise:
        posterior: Any = _gaussian(_fit(data, jnp.zeros((p, 1)), jnp.zeros((1, p))))
        return spoil(posterior, has["rank"]), has
    root, loc, scatter = qr.least_squares(data.factor, data.total, p)
    # Outputs that the features fit exactly are still known only to their rounding.
    rounding = jnp.finfo(root.dtype).eps * stop_gradient(jnp.sqrt(diagonal(data.total)[p:]))
    pivots = diagonal(data.factor)[p:]
    residuals = jnp.triu(data.factor[p:, p:], 1) + jnp.diag(jnp.where(pivots > rounding, pivots, rounding))
    tril, df = qr.following(residuals, scatter).T, count - p * independent
    has["rows"] = (df > q - 1) & ((count >= p + q) | qr.has_full_rank(data.factor))
    has["spread"] = jnp.all(rounding > 0)
    if outputs is None:
        posterior = MultivariateNormalInverseGamma._of(
            loc[:, 0], precision_tril=root.T, alpha=df / 2, beta=tril[0, 0] ** 2 / 2
        )
    else:
        posterior = MatrixNormalInverseWishart._of(loc, precision_tril=root.T, df=df, scale_tril=tril)
    return spoil(posterior, has["rank"] & has["rows"] & has["spread"]), has
