"""Statistics of Gaussian vectors whose known covariances differ.

As a function of the mean, their likelihood is that of N observations at the precision-weighted mean, each with
the average precision. So they are held as ordinary statistics under that one covariance.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core.arrays import has_no_nan, select
from expfam.core.batched import vectorize
from expfam.core.forms import factor_of_inverse, inverse_of
from expfam.core.statistics import Statistics
from expfam.core.summation import Groups
from expfam.numerics import linalg
from expfam.numerics.control import where_needed

COVARIANCE = "covariance_matrix"


def _fused(member: Any, weights: Array, centres: Array, factors: Array, peaks: Array, groups: Groups) -> Statistics:
    """Pieces that each have a weight, a centre, a covariance's factor, and a log-likelihood at that centre."""
    precisions = weights[:, None, None] * inverse_of(factors)
    count, precision = groups.sum((weights, precisions))
    precision = jnp.where(count[..., None, None] > 0, precision, jnp.eye(centres.shape[1]))
    solve = jnp.vectorize(lambda a, b: linalg.cholesky_solve(linalg.cholesky(a), b), signature="(d,d),(d)->(d)")
    pull = jax.vmap(linalg.matmul)
    pivot = jax.lax.stop_gradient(solve(precision, groups.sum(pull(precisions, centres))))
    apart = centres - groups.spread(pivot)
    pulls, at_pivot = groups.sum((pull(precisions, apart), peaks - jnp.sum(apart * pull(precisions, apart), 1) / 2))

    def statistics(count: Array, precision: Array, pivot: Array, step: Array, at_pivot: Array) -> Statistics:
        known = {COVARIANCE: factor_of_inverse(precision / jnp.where(count > 0, count, 1))}
        total = count * step, count * jnp.outer(step, step)
        log_base = at_pivot - member._with(**known)._log_kernel(total, count)
        parts = {"count": count, "size": count, "pivot": pivot, "total": total, "log_base": log_base, "known": known}
        return Statistics._assemble(parts, (type(member), member._dimension))

    return vectorize(statistics, (count, precision, pivot, solve(precision, pulls), at_pivot), (0, 2, 1, 1, 0))


def of_rows(member: Any, x: Array, factors: Array, good: Array, weights: Array, groups: Groups) -> Statistics:
    """The statistics of rows with their own covariances. `member` is centred, and a hidden row has weight −1."""
    good &= member.support.covers(x)
    x = jnp.where((good & (weights >= 0))[:, None], x, 0)
    weights = jnp.where(weights < 0, 0, jnp.where(good, weights, jnp.nan))
    peaks = jax.vmap(lambda factor: member._with(**{COVARIANCE: factor})._log_prob(member.loc))(factors)
    return _fused(member, weights, x, factors, weights * peaks, groups)


def of_two(first: Statistics, second: Statistics, sign: int, usual: Statistics, agree: Array) -> tuple[Any, Array]:
    """first ± second, and whether that exists, where the usual sum needed them to share a covariance."""
    factors = jnp.stack([piece._parts["known"][COVARIANCE] for piece in (first, second)])
    counts = jnp.stack([piece._parts["count"] for piece in (first, second)])
    differ = jnp.any(factors[0] != factors[1]) & jnp.all(counts > 0)

    def fuse() -> tuple[Statistics, Array]:
        centres = jnp.stack([p._parts["pivot"] + p._average(p._parts["pivot"])[0] for p in (first, second)])
        peaks = [p._log_likelihood(p._member(), centre) for p, centre in zip((first, second), centres, strict=True)]
        signs = jnp.array([1, sign])
        fused = _fused(first._member(), signs * counts, centres, factors, signs * jnp.stack(peaks), Groups(None, ()))
        emptied = usual._parts["count"] == 0
        return select(emptied, usual, fused), emptied | (
            (fused._parts["count"] > 0) & has_no_nan(fused._parts["known"])
        )

    return where_needed(differ, fuse, (usual, agree))
