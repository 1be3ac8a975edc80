"""Errors on concrete values. Under a JAX transformation the same faults become NaN."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


class FitError(ValueError):
    """No finite estimate exists, or the solver found none.

    >>> ef.Normal.fit([2.0, 2.0])
    Traceback (most recent call last):
    expfam.core.errors.FitError: Normal has no maximum-likelihood estimate for these data...
    """


def is_traced(*trees: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def failed(flag: Any) -> bool:
    """Whether a fault flag is concrete and set. Reading it is an operation's one trip to the host."""
    return not isinstance(flag, jax.core.Tracer) and bool(np.asarray(flag))


def first_index(flags: Any) -> tuple[int, ...]:
    flags = np.asarray(flags)
    return tuple(map(int, np.unravel_index(np.argmax(flags), flags.shape)))


def at_index(flags: Any) -> str:
    """' at batch index [i, j]' for the first flag that is set; nothing for a scalar."""
    return f" at batch index {list(first_index(flags))}" if np.ndim(flags) and not is_traced(flags) else ""


def bad_value(name: str, values: Any, good: Any, expected: str, advice: str = "") -> ValueError:
    """The error for the first of `values` that is not `good`, which covers their leading axes."""
    index = first_index(~np.asarray(good))
    value = np.asarray(jax.lax.stop_gradient(values) if is_traced(values) else values)[index]
    shown = np.array2string(np.asarray(value), threshold=12, separator=", ", floatmode="unique")
    place = f"{name}[{', '.join(map(str, index))}]" if index else name
    return ValueError(f"{place} is {shown}, but must be {expected}. {advice}".rstrip())


def spoil(tree: Any, good: Array) -> Any:
    """NaN in every leaf, and in its gradient, unless `good`, which covers the leaves' leading axes."""

    def one(leaf: Any) -> Array:
        flags = jnp.reshape(good, jnp.shape(good) + (1,) * (jnp.ndim(leaf) - jnp.ndim(good)))
        if jnp.issubdtype(jnp.result_type(leaf), jnp.inexact):
            return leaf * jnp.where(flags, 1.0, jnp.nan)
        return jnp.where(flags, leaf, -1)

    return jax.tree.map(one, tree)
