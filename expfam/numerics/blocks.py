"""Vectors and symmetric matrices held as lists: of scalars when short, else of the one whole array.

Under `vmap` a short vector has shape (batch, 2), which XLA's CPU backend does not vectorise; scalars it does.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from operator import add
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from expfam.numerics.elementary import rsqrt

Vector = list[Array]
Matrix = list[list[Array]]  # by rows; rectangular ones need not be cut alike along both axes

_SHORT = 3


def split(vector: Any) -> Vector:
    return [vector[i] for i in range(len(vector))] if len(vector) <= _SHORT else [vector]


def join(vector: Vector) -> Array:
    return vector[0] if vector[0].ndim else jnp.stack(vector)


def total(parts: Iterable[Array]) -> Array:
    return reduce(add, map(jnp.sum, parts))


def largest(parts: Iterable[Array]) -> Array:
    return reduce(jnp.maximum, (jnp.max(jnp.abs(part)) for part in parts))


def select(condition: Array, chosen: Any, otherwise: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)


def absolute(blocks: Any) -> Any:
    return jax.tree.map(jnp.abs, blocks)


def map_rows(function: Callable[[Vector], Vector], matrix: Matrix, like: Vector) -> Matrix:
    """Apply `function` to each row of a matrix that has one row for each entry of `like`."""
    return [jax.vmap(function)(matrix[0])] if like[0].ndim else [function(row) for row in matrix]


def identity(like: Vector) -> Matrix:
    dtype = like[0].dtype
    if like[0].ndim:
        return [[jnp.eye(len(like[0]), dtype=dtype)]]
    return [[jnp.asarray(i == j, dtype) for j in range(len(like))] for i in range(len(like))]


def value_and_gradient(f: Callable[[Vector], Array], at: Vector) -> tuple[Array, Vector]:
    """In forward mode for a short vector: reverse mode would build it whole, at twice the cost."""
    if at[0].ndim:
        return jax.value_and_grad(f)(at)
    value, along = jax.linearize(f, at)
    return value, [along(row) for row in identity(at)]


def diagonal(matrix: Matrix) -> Vector:
    return [jnp.diagonal(row[i]) if row[i].ndim else row[i] for i, row in enumerate(matrix)]


def apply(matrix: Matrix, vector: Vector) -> Vector:
    def product(a: Array, b: Array) -> Array:
        return jnp.matmul(a, b, precision="highest") if b.ndim else a * b

    return [reduce(add, map(product, row, vector)) for row in matrix]


def definite_inverse(matrix: Matrix, *, repair: bool) -> tuple[Matrix, Array]:
    """The inverse of a symmetric matrix, and whether it is positive definite.

    With `repair`, a matrix that is not gives the inverse of a definite one of the same magnitude.
    """
    floor = jnp.finfo(matrix[0][0].dtype).eps
    scale = [rsqrt(jnp.where(d == 0, 1, jnp.abs(d))) for d in diagonal(matrix)]
    if matrix[0][0].ndim:
        outer = scale[0][:, None] * scale[0][None, :]
        if repair:
            values, vectors = jnp.linalg.eigh(matrix[0][0] * outer)
            factor = vectors.T * rsqrt(jnp.maximum(jnp.abs(values), floor))[:, None]
        else:
            lower = jnp.linalg.cholesky(matrix[0][0] * outer)
            values = jnp.diagonal(lower)
            factor = jax.scipy.linalg.solve_triangular(lower, identity(scale)[0][0], lower=True)
        return [[jnp.matmul(factor.T, factor, precision="highest") * outer]], jnp.all(values > 0)

    # Gauss-Jordan sweeps on the lower triangle, which leave minus the inverse.
    indices = range(len(matrix))
    entries = {(i, j): matrix[i][j] * scale[i] * scale[j] for i in indices for j in range(i + 1)}
    definite = jnp.asarray(True)
    for p in indices:
        definite &= entries[p, p] > 0
        reciprocal = 1 / jnp.maximum(jnp.abs(entries[p, p]), floor)
        column = [entries[max(i, p), min(i, p)] for i in indices]
        for i, j in entries:
            if p not in (i, j):
                entries[i, j] -= column[i] * column[j] * reciprocal
            else:
                entries[i, j] = -reciprocal if i == j else entries[i, j] * reciprocal
    return [[-entries[max(i, j), min(i, j)] * scale[i] * scale[j] for j in indices] for i in indices], definite
