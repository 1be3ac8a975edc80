"""Control flow that stays a real branch under `vmap`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array


@jax.custom_batching.custom_vmap
def most_in_batch(values: Array) -> Array:
    """The largest of some flags or counts, over the array and over every enclosing `vmap`."""
    return jnp.max(values, initial=0)


@most_in_batch.def_vmap
def _across_the_axis(axis_size: int, batched: Any, values: Array) -> tuple[Array, bool]:
    return most_in_batch(values), False


def any_in_batch(flags: Array) -> Array:
    return most_in_batch(jnp.asarray(flags, bool))


def where_needed(needed: Array, careful: Callable[[], Any], usual: Any) -> Any:
    """`where(needed, careful(), usual)` on trees, at no cost to a batch in which no element needs care."""

    def mixed() -> Any:
        return jax.tree.map(lambda a, b: jnp.where(needed, a, b), careful(), usual)

    return jax.lax.cond(any_in_batch(needed), mixed, lambda: usual)


@jax.custom_jvp
def corrected(condition: Array, exact: Any, computed: Array) -> Array:
    """`exact` where the condition holds, with the derivatives of `computed` throughout.

    It reads `computed` once: `x - stop_gradient(x)` would make XLA split the loop that computes x.
    """
    return jnp.where(condition, exact, computed)


@corrected.defjvp
def _corrected_slope(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    value = corrected(*primals)
    return value, jnp.broadcast_to(tangents[2], value.shape).astype(value.dtype)
