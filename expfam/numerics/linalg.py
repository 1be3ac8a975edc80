"""Linear algebra on one matrix; callers batch it with `vmap`.

LAPACK spends far longer being called on a small matrix than working on it, so small sizes are written out
entry by entry, as array code that XLA fuses across the batch.
"""

import functools
import itertools
import operator
from collections.abc import Iterable, Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

from expfam.numerics.elementary import log, rsqrt, sqrt
from expfam.numerics.elementwise import fusable

# Beyond these, XLA repeats so much work for each entry of a result that LAPACK is as fast.
_WRITTEN_OUT = 6
_WRITTEN_OUT_QR_COLUMNS = 2
_ASYMMETRY = 1e-5  # in a correlation: matrices computed in float32 must pass

Rows = list[list[Array]]


def _is_small(a: Array) -> bool:
    return all(0 < size <= _WRITTEN_OUT for size in a.shape)


def _floating(*arrays: Array) -> list[Array]:
    dtype = jnp.result_type(*arrays, float)
    return [a.astype(dtype) for a in arrays]


def _entries(a: Array) -> Rows:
    flat, width = a.reshape(-1), a.shape[1]
    return [[flat[i * width + j] for j in range(width)] for i in range(len(a))]


def _assemble(rows: Sequence[Sequence[Array]]) -> Array:
    """The inverse of `_entries`. Both go through a flat vector, so that XLA cancels one against the other."""
    return jnp.concatenate([x[None] for row in rows for x in row]).reshape(len(rows), -1)


def _sum_of_products(xs: Iterable[Array], ys: Iterable[Array]) -> Array:
    return functools.reduce(operator.add, map(operator.mul, xs, ys))


def _less_products(total: Array, xs: Iterable[Array], ys: Iterable[Array]) -> Array:
    return functools.reduce(operator.sub, map(operator.mul, xs, ys), total)


@jax.jit
def cholesky(a: Array) -> Array:
    """The lower L with L Lᵀ = a, for symmetric a; NaN from the first pivot that is not positive."""
    (a,), n = _floating(a), len(a)
    if not _is_small(a):
        return jnp.linalg.cholesky(a)
    entries = _entries(a)
    rows: Rows = [[] for _ in range(n)]
    for j in range(n):
        column = [_less_products(0.5 * (entries[i][j] + entries[j][i]), rows[i], rows[j]) for i in range(j, n)]
        root = sqrt(jnp.where(column[0] > 0, column[0], jnp.nan))
        scale = fusable(1 / root)
        rows[j].append(root)
        for row, entry in zip(rows[j + 1 :], column[1:], strict=True):
            row.append(entry * scale)
    return _assemble([row + [jnp.zeros_like(root)] * (n - len(row)) for row in rows])


@jax.jit
def checked_cholesky(a: Array) -> tuple[Array, Array]:
    """`cholesky(a)` and whether a is finite, symmetric and positive definite. If not, the factor is all NaN."""
    (a,), factor = _floating(a), cholesky(a)
    if not _is_small(a):
        roots = jnp.sqrt(jnp.diagonal(a))
        good = jnp.all(jnp.abs(a - a.T) <= _ASYMMETRY * jnp.outer(roots, roots)) & jnp.all(jnp.isfinite(factor))
        return factor * jnp.where(good, 1, jnp.nan), good
    given, rows = _entries(a), _entries(factor)
    flags = [rows[-1][-1] > 0, *(row[i] < jnp.inf for i, row in enumerate(given))]
    for i, j in itertools.combinations(range(len(a)), 2):
        skew = given[i][j] - given[j][i]
        flags.append(jnp.abs(skew) <= _ASYMMETRY * jnp.sqrt(given[i][i]) * jnp.sqrt(given[j][j]))
    good = functools.reduce(operator.and_, flags)
    mark = jnp.where(good, 1, jnp.nan)
    return _assemble([[entry * mark for entry in row] for row in rows]), good


def _solve(t: Array, b: Array, lower: bool) -> Array:
    (t, b), n = _floating(t, b), len(t)
    if t.shape != (n, n) or b.ndim not in (1, 2) or len(b) != n:
        raise ValueError(f"Cannot solve a system of shape {t.shape} for a right-hand side of shape {b.shape}.")
    if not _is_small(t):
        return jax.scipy.linalg.solve_triangular(t, b, lower=lower)
    entries = _entries(t)
    solved: dict[int, Array] = {}
    for i in range(n) if lower else reversed(range(n)):
        rest = _less_products(b[i], (entries[i][j] for j in solved), solved.values())
        solved[i] = fusable(rest / entries[i][i])
    return jnp.concatenate([solved[i][None] for i in range(n)])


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
    upper = _assemble(list(zip(*_entries(lower), strict=True))) if _is_small(lower) else lower.T
    return solve_upper(upper, solve_lower(lower, b))


@jax.jit
def invert_lower(lower: Array) -> Array:
    """L⁻¹ for lower triangular L."""
    return solve_lower(lower, jnp.eye(len(lower), dtype=lower.dtype))


@jax.jit
def log_det_from_factor(factor: Array) -> Array:
    """log det(L Lᵀ) = 2 Σ log Lᵢᵢ for triangular L."""
    if not _is_small(factor):
        return 2 * log(jnp.diagonal(factor)).sum()
    return 2 * functools.reduce(operator.add, (log(row[i]) for i, row in enumerate(_entries(factor))))


def diagonal(a: Array) -> Array:
    """The diagonal of a square matrix. `jnp.diagonal` is a gather, which ends XLA's fused loop."""
    return lax.slice(a.reshape(-1), (0,), (a.size,), (len(a) + 1,))


@jax.jit
def inner(a: Array, b: Array) -> Array:
    """Σ aᵢⱼ bᵢⱼ over two vectors or matrices. XLA's own reduction is slow on a short axis."""
    products = (a * b).reshape(-1)
    return functools.reduce(operator.add, list(products)) if _is_small(a) else products.sum()


@jax.jit
def squared_norm(x: Array) -> Array:
    """Σ xᵢ² for a vector. Unlike `(x * x).sum()` it stays in one loop with the solve that made x."""
    if not _is_small(x):
        return (x * x).sum()
    entries = [x[i] for i in range(len(x))]
    return _sum_of_products(entries, entries)


@jax.jit
def matmul(a: Array, b: Array) -> Array:
    """a @ b for vectors or matrices, at full precision: a GPU's default for float32 is TF32."""
    if not (_is_small(a) and _is_small(b) and a.shape[-1] == len(b)):
        return jnp.matmul(a, b, precision=lax.Precision.HIGHEST)
    terms = (a[..., k, None] * b[None, k] if a.ndim == b.ndim == 2 else a[..., k] * b[k] for k in range(len(b)))
    return functools.reduce(operator.add, terms)


@jax.jit
def triangularize(a: Array) -> Array:
    """The upper R with a non-negative diagonal and RᵀR = aᵀa, for a tall or square a of any rank."""
    (a,), n = _floating(a), a.shape[1]
    if not (_is_small(a) and n <= _WRITTEN_OUT_QR_COLUMNS):
        r = jnp.linalg.qr(a, mode="r")
        return jnp.where(jnp.diagonal(r)[:, None] < 0, -r, r)
    # Modified Gram-Schmidt, whose R is that of Householder's method on a below a block of zeros
    # (Björck and Paige, 1992). The columns are scaled so that their squares stay in range.
    scales = lax.stop_gradient(jnp.abs(a).max(axis=0))
    scales = jnp.where(scales == 0, 1, scales)
    columns = [list(column) for column in zip(*_entries(a / scales[None]), strict=True)]
    rows: Rows = []
    for j in range(n):
        square = _sum_of_products(columns[j], columns[j])
        inverse = rsqrt(jnp.where(square == 0, 1, square))
        unit = [x * inverse for x in columns[j]]
        rows.append([jnp.zeros_like(square)] * j + [square * inverse * scales[j]])
        for k in range(j + 1, n):
            projection = _sum_of_products(unit, columns[k])
            columns[k] = [x - projection * u for x, u in zip(columns[k], unit, strict=True)]
            rows[j].append(projection * scales[k])
    return _assemble(rows)
