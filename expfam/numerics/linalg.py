"""Linear algebra on one matrix; callers batch it with `vmap`.

LAPACK spends far longer being called on a small matrix than working on it, so small sizes are written out
entry by entry, as array code that XLA fuses across the batch.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from expfam.numerics.elementary import log

_WRITTEN_OUT = 6


def _floating(a: Array) -> Array:
    return a.astype(jnp.result_type(a, float))


@jax.jit
def cholesky(a: Array) -> Array:
    """The lower L with L Lᵀ = a, for symmetric a; NaN unless a is positive definite."""
    a, n = _floating(a), len(a)
    if not 0 < n <= _WRITTEN_OUT:
        return jnp.linalg.cholesky(a)
    rows: list[list[Array]] = [[] for _ in range(n)]
    for j in range(n):
        column = [
            0.5 * (a[i, j] + a[j, i]) - sum(x * y for x, y in zip(rows[i], rows[j], strict=True))
            for i in range(j, n)
        ]
        scale = lax.rsqrt(column[0])
        for row, entry in zip(rows[j:], column, strict=True):
            row.append(entry * scale)
    return jnp.array([row + [jnp.zeros_like(scale)] * (n - len(row)) for row in rows])


def _solve(t: Array, b: Array, lower: bool) -> Array:
    dtype, n = jnp.result_type(t, b, float), len(t)
    t, b = t.astype(dtype), b.astype(dtype)
    if not 0 < n <= _WRITTEN_OUT:
        return jax.scipy.linalg.solve_triangular(t, b, lower=lower)
    solved: dict[int, Array] = {}
    for i in range(n) if lower else reversed(range(n)):
        solved[i] = (b[i] - sum(t[i, j] * x for j, x in solved.items())) / t[i, i]
    return jnp.stack([solved[i] for i in range(n)])


@jax.jit
def solve_lower(lower: Array, b: Array) -> Array:
    """L⁻¹ b for lower triangular L, and a vector or matrix b."""
    return _solve(lower, b, lower=True)


@jax.jit
def solve_upper(upper: Array, b: Array) -> Array:
    """U⁻¹ b for upper triangular U, and a vector or matrix b."""
    return _solve(upper, b, lower=False)


@jax.jit
def cholesky_solve(lower: Array, b: Array) -> Array:
    """(L Lᵀ)⁻¹ b for lower triangular L, and a vector or matrix b."""
    return solve_upper(lower.T, solve_lower(lower, b))


@jax.jit
def log_det_from_factor(factor: Array) -> Array:
    """log det(L Lᵀ) = 2 Σ log Lᵢᵢ for triangular L."""
    return 2 * log(jnp.diagonal(factor)).sum()


@jax.jit
def invert_lower(lower: Array) -> Array:
    """L⁻¹ for lower triangular L."""
    return solve_lower(lower, jnp.eye(len(lower), dtype=lower.dtype))


@jax.jit
def matmul(a: Array, b: Array) -> Array:
    """a @ b for vectors or matrices, at full precision: a GPU's default for float32 is TF32."""
    return jnp.matmul(a, b, precision=lax.Precision.HIGHEST)


@jax.jit
def triangularize(a: Array) -> Array:
    """The upper R with a non-negative diagonal and RᵀR = aᵀa, for a tall or square a."""
    r = jnp.linalg.qr(_floating(a), mode="r")
    return jnp.where(jnp.diagonal(r)[:, None] < 0, -r, r)
