"""Positive definite matrices by way of their lower Cholesky factors, one matrix at a time."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from expfam.numerics import linalg
from expfam.numerics.control import any_in_batch
from expfam.numerics.elementary import deviance


def symmetrized(matrix: Array) -> Array:
    return (matrix + matrix.T) / 2


def gram(columns: Array) -> Array:
    """C Cᵀ."""
    return linalg.matmul(columns, columns.T)


def margin(size: int, dtype: Any) -> float:
    """An eigenvalue of a correlation matrix that outlasts the rounding in forming it and in factoring it."""
    eps = float(jnp.finfo(dtype).eps)
    return min(2 * (size + 1) ** 1.5 * eps, math.sqrt(eps) / 4)


def definite_gram(columns: Array) -> Array:
    """C Cᵀ, with its diagonal raised by a few roundings so that it can be factored however singular C is."""
    matrix, tiny = gram(columns), jnp.finfo(columns.dtype).tiny
    raised = jnp.where(matrix < tiny, tiny, matrix * (1 + margin(len(matrix), matrix.dtype)))
    return jnp.where(np.eye(len(matrix), dtype=bool), raised, matrix)


def within_range(columns: Array) -> Array:
    """C, with any column shrunk that could make C Cᵀ overflow."""
    limit = math.sqrt(jnp.finfo(columns.dtype).max / (4 * columns.shape[1]))
    largest = jnp.max(jnp.abs(columns), 0, keepdims=True)
    return columns * (limit / jnp.where(largest > limit, largest, limit))


def inverse_gram(factor: Array) -> Array:
    """(L Lᵀ)⁻¹."""
    return gram(linalg.invert_lower(factor).T)


def squared_distance(factor: Array, x: Array) -> Array:
    """xᵀ (L Lᵀ)⁻¹ x."""
    return linalg.squared_norm(linalg.solve_lower(factor, x))


def lower_factor(columns: Array) -> Array:
    """The factor of C Cᵀ for a wide or square C. It never squares C, which would halve the digits."""
    return linalg.triangularize(columns.T).T


def _reversed_cholesky(matrix: Array) -> Array:
    """The upper U with U Uᵀ = matrix."""
    return linalg.cholesky(matrix[::-1, ::-1])[::-1, ::-1]


def inverse_factor(matrix: Array) -> Array:
    """The factor of matrix⁻¹."""
    return linalg.invert_lower(_reversed_cholesky(matrix).T)


def factor_of_inverse_gram(factor: Array) -> Array:
    """The factor of (L Lᵀ)⁻¹. The last row of L⁻¹ may dwarf the others, and QR keeps their digits if it is first."""
    return lower_factor(linalg.invert_lower(factor)[::-1].T)


def _is_thin(factor: Array) -> Array:
    """Whether a pivot is so small beside its row that L Lᵀ keeps few of its digits, or is NaN."""
    return ~jnp.all(linalg.diagonal(factor) ** 2 > jnp.finfo(factor.dtype).eps ** 0.25 * jnp.sum(factor**2, 1))


def add(factor: Array, change: Array) -> Array:
    """The factor of L Lᵀ + change. Where L is thin and the sum is too, it is found without squaring L."""
    total, eye = gram(factor) + change, jnp.eye(len(factor))

    def with_care() -> Array:
        thin = _is_thin(factor) & _is_thin(linalg.cholesky(total))
        whitened = eye + linalg.solve_lower(factor, linalg.solve_lower(factor, change).T)
        return linalg.matmul(jnp.where(thin, factor, eye), linalg.cholesky(jnp.where(thin, whitened, total)))

    return lax.cond(any_in_batch(_is_thin(factor)), with_care, lambda: linalg.cholesky(total))


def add_to_inverse(factor: Array, change: Array) -> Array:
    """The factor of ((L Lᵀ)⁻¹ + change)⁻¹, found without inverting L."""
    whitened = jnp.eye(len(factor)) + linalg.matmul(factor.T, linalg.matmul(change, factor))
    return linalg.solve_upper(_reversed_cholesky(whitened), factor.T).T


def _rank_one_factor(p: Array, weight: Array, before: Array, after: Array) -> Array:
    """A factor of I plus a multiple of p pᵀ, whose pivots are after / before (Gill and others, 1974)."""
    root, index = jnp.sqrt(after / before), np.arange(len(p))
    below = p[:, None] * (weight * p / (root * before))[None]
    return jnp.where(index[:, None] > index, below, jnp.where(index[:, None] == index, root[None], 0))


def add_rank_one(factor: Array, vector: Array, weight: Array) -> Array:
    """The factor of L Lᵀ + w v vᵀ. It keeps L's digits however far the second term outweighs the first."""
    p, ones = linalg.solve_lower(factor, vector), np.tri(len(factor), k=-1)
    before = 1 + weight * linalg.matmul(ones, p * p)
    return linalg.matmul(factor, _rank_one_factor(p, weight, before, before + weight * p * p))


def add_rank_one_to_inverse(factor: Array, vector: Array, weight: Array) -> Array:
    """The factor of ((L Lᵀ)⁻¹ + w v vᵀ)⁻¹, likewise."""
    p, ones = linalg.matmul(factor.T, vector), np.tri(len(factor), k=-1)
    after = 1 + weight * linalg.matmul(ones.T, p * p)
    return linalg.matmul(factor, _rank_one_factor(p, -weight, after + weight * p * p, after))


def resolved_factor(matrix: Array, magnitudes: Array) -> Array:
    """The factor, or NaN if rounding in sums whose diagonal is `magnitudes` could hide a singular matrix."""
    factor = linalg.cholesky(matrix)
    # A pivot alone can look sound when an earlier one is small. This trace bounds the least eigenvalue.
    inflation = jnp.sum(linalg.invert_lower(factor) ** 2 * magnitudes[None])
    return factor * jnp.where(inflation * jnp.finfo(factor.dtype).eps ** 0.8 < 1, 1, jnp.nan)


def compare(own: Array, other: Array) -> tuple[Array, Array, Array]:
    """For M = other⁻¹ own: each Mᵢᵢ², each Mᵢᵢ² − 1 and the sum of squares off the diagonal, exact near M = I."""
    step = linalg.solve_lower(other, own - other)
    rise = jnp.diagonal(step)
    return (jnp.diagonal(own) / jnp.diagonal(other)) ** 2, rise * (2 + rise), jnp.sum(jnp.tril(step, -1) ** 2)


def log_det_divergence(own: Array, other: Array) -> Array:
    """tr(M Mᵀ) − log det(M Mᵀ) − d ≥ 0, for M = other⁻¹ own."""
    ratio, excess, across = compare(own, other)
    return jnp.sum(deviance(1.0, ratio, -excess)) + across
