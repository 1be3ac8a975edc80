"""Small matrices as NumPy arrays of traced scalars, which slice, transpose and multiply while tracing.

Under `vmap` each entry is then one vector over the batch. Moving a batch of whole matrices about in memory
would take three times as long as all the arithmetic of a regression. Larger matrices stay as they are.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.numerics import linalg
from expfam.numerics.control import where_needed

SMALL = 6


def opened(matrix: Array, small: bool | None = None) -> Any:
    """The entries of a matrix, if it is small."""
    if not (matrix.ndim == 2 and max(matrix.shape) <= SMALL if small is None else small):
        return matrix
    flat = matrix.reshape(-1)
    return _from_list([jax.lax.index_in_dim(flat, i, keepdims=False) for i in range(len(flat))], matrix.shape)


def _from_list(values: list[Array], shape: tuple[int, ...]) -> np.ndarray:
    return np.fromiter(values, object, len(values)).reshape(shape)


def closed(entries: Any) -> Array:
    """The inverse of `opened`. Both go through a flat vector, so that XLA cancels one against the other."""
    if not isinstance(entries, np.ndarray):
        return entries
    return jnp.concatenate([jax.lax.expand_dims(entry, [0]) for entry in entries.flat]).reshape(entries.shape)


def product(a: Any, b: Any) -> Any:
    return a @ b if isinstance(a, np.ndarray) else linalg.matmul(a, b)


def transposed(matrix: Array) -> Array:
    return closed(opened(matrix).T) if matrix.ndim == 2 else jnp.swapaxes(matrix, -1, -2)


def diagonal(matrix: Array) -> Array:
    entries = opened(matrix)
    return closed(entries.diagonal()) if entries is not matrix else jnp.diagonal(matrix, axis1=-2, axis2=-1)


def upper_where_needed(needed: Array, careful: Any, usual: Array, *rows: Any) -> Array:
    """`where_needed` for upper triangular matrices, which pass through the branch entry by entry."""
    entries = opened(usual)
    if entries is usual:
        return where_needed(needed[..., None, None], careful, usual, *rows)
    upper = np.triu_indices(len(usual))
    chosen = where_needed(needed, lambda *rows: list(opened(careful(*rows))[upper]), list(entries[upper]), *rows)
    entries[upper] = _from_list(chosen, (len(chosen),))
    return closed(entries)
