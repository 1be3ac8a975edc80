"""Control flow that stays a real branch under `vmap`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array


@jax.custom_batching.custom_vmap
def any_in_batch(flags: Array) -> Array:
    """Whether any flag is set, over the array and over every enclosing `vmap`."""
    return jnp.any(flags)


@any_in_batch.def_vmap
def _across_the_axis(axis_size: int, batched: Any, flags: Array) -> tuple[Array, bool]:
    return any_in_batch(flags), False


def where_needed(needed: Array, careful: Callable[[], Any], usual: Any) -> Any:
    """`where(needed, careful(), usual)` on trees, at no cost to a batch in which no element needs care."""

    def mixed() -> Any:
        return jax.tree.map(lambda a, b: jnp.where(needed, a, b), careful(), usual)

    return jax.lax.cond(any_in_batch(needed), mixed, lambda: usual)
