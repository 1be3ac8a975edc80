"""Users' values as arrays, and the precision that the engine works and answers in."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.numerics import short

PYTHON_SCALARS = (float, int, bool, complex)


def as_array(value: Any, name: str = "x") -> Any:
    """A JAX array as it is, a Python scalar as a float, and the rest as NumPy with NaN for what is missing."""
    if type(value) in PYTHON_SCALARS:
        return value * 1.0
    if isinstance(value, Array):
        return value
    if isinstance(value, list | tuple) and value and isinstance(_first_entry(value), Array):
        return jnp.asarray(value)
    if isinstance(value, np.ma.MaskedArray):
        return np.ma.filled(value.astype(np.result_type(value, np.float32)), np.nan)
    try:
        array = np.asarray(value)
        if array.dtype.kind in "fiubc":
            return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())
        if array.dtype.kind != "O":
            raise TypeError(f"it holds {array.dtype}")
        # pandas marks what is missing with an object that only pandas can turn into NaN.
        return value.to_numpy(float, na_value=np.nan) if hasattr(value, "isna") else array.astype(float)
    except jax.errors.TracerArrayConversionError:
        return jnp.asarray(value)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None


def _first_entry(nested: Any) -> Any:
    return _first_entry(nested[0]) if isinstance(nested, list | tuple) and nested else nested


def shape_of(value: Any) -> tuple[int, ...]:
    return getattr(value, "shape", ())


def namespace(value: Any) -> Any:
    """`jax.numpy` for a JAX array, and otherwise NumPy, which checks small values without compiling."""
    return jnp if isinstance(value, Array) else np


def stated_dtype(tree: Any) -> np.dtype | None:
    """The real dtype that the floating-point arrays of a tree promote to. Weakly typed values state none."""
    stated = {
        leaf.dtype for leaf in jax.tree.leaves(tree) if hasattr(leaf, "dtype") and not getattr(leaf, "weak_type", False)
    }
    dtype = _promoted(frozenset(stated))
    return None if dtype is None else jax.dtypes.canonicalize_dtype(dtype)


@functools.cache
def _promoted(dtypes: frozenset) -> type | None:
    sizes = [jnp.finfo(dtype).bits for dtype in dtypes if jnp.issubdtype(dtype, jnp.inexact)]
    return (np.float64 if max(sizes) > 32 else np.float32) if sizes else None


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """`np.empty` on a 64-byte boundary, where JAX on a CPU takes an array over with no copy."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def like(dtype: Any, leaf: Any) -> np.dtype:
    """A real dtype, or its complex counterpart if the leaf is complex."""
    return np.result_type(dtype, np.complex64) if np.iscomplexobj(leaf) else dtype


def widen(tree: Any) -> Any:
    """Every leaf in the widest float there is: answers in float32 are only accurate if found in float64."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, like(jnp.result_type(float), leaf)), tree)


def wide_codes(codes: Any) -> Any:
    """Codes or indices, widened if they are unsigned or so narrow that a bound on them would wrap round."""
    if codes.dtype.kind != "u" and codes.dtype.itemsize >= 4:
        return codes
    return codes.astype(float if jnp.issubdtype(codes.dtype, jnp.floating) else int)


def narrow(tree: Any, dtype: Any) -> Any:
    """The floating-point leaves of an answer in `dtype`, if one was stated."""
    if dtype is None:
        return tree
    return jax.tree.map(
        lambda leaf: leaf.astype(like(dtype, leaf)) if jnp.issubdtype(leaf.dtype, jnp.inexact) else leaf, tree
    )


def inner(a: Any, b: Any) -> Array:
    """⟨a, b⟩ over two trees of one structure."""
    terms: list[Array] = jax.tree.leaves(jax.tree.map(lambda u, v: short.total(jnp.ravel(u * v)), a, b))
    return sum(terms[1:], terms[0])


def pairing(theta: Any, statistic: Any) -> Array:
    """⟨θ, φ⟩, in which 0 × ∞ is 0."""

    def finite(a: Array, b: Array) -> Array:
        return jnp.where(jnp.isinf(a) & (b == 0), 0, a)

    return inner(jax.tree.map(finite, theta, statistic), jax.tree.map(finite, statistic, theta))


def add(a: Any, b: Any, factor: Any = 1) -> Any:
    """a + factor × b over two trees of one structure."""
    return jax.tree.map(lambda u, v: u + factor * v, a, b)


def scale(tree: Any, factor: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf * factor, tree)


def select(condition: Array, chosen: Any, otherwise: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)


def all_of(test: Any, *trees: Any) -> Array:
    """Whether `test` holds for every entry of every leaf."""
    result = jnp.asarray(True)
    for flags in jax.tree.leaves(jax.tree.map(test, *trees)):
        result &= short.every(jnp.asarray, jnp.ravel(flags))
    return result


def has_no_nan(tree: Any) -> Array:
    return all_of(lambda leaf: leaf == leaf, tree)
