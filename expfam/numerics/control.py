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


def where_needed(needed: Array, careful: Callable[..., Any], usual: Any, *rows: Any) -> Any:
    """`where(needed, careful(*rows), usual)` on trees, at no cost to a batch in which no element needs care.

    `rows` are for data that lead with an axis of rows. With them, `careful` must read no other traced value, and
    nothing here has a derivative.
    """

    def mixed(needed: Array, usual: Any, *rows: Any) -> Any:
        return jax.tree.map(lambda a, b: jnp.where(needed, a, b), careful(*rows), usual)

    if rows:
        return _branch_on_rows(mixed, any_in_batch(needed), needed, *jax.lax.stop_gradient((usual, *rows)))
    return jax.lax.cond(any_in_batch(needed), lambda: mixed(needed, usual), lambda: usual)


def _branch_on_rows(mixed: Callable[..., Any], *arguments: Any) -> Any:
    """`vmap` puts the batch first in a branch's operands, and so would transpose the data even if it is not taken."""

    @jax.custom_batching.custom_vmap
    def branch(taken: Array, needed: Array, usual: Any, *rows: Any) -> Any:
        return jax.lax.cond(taken, lambda: mixed(needed, usual, *rows), lambda: usual)

    @branch.def_vmap
    def batched(size: int, flags: Any, taken: Array, needed: Array, usual: Any, *rows: Any) -> Any:
        def spread(flag: bool, leaf: Array) -> Array:
            return leaf if flag else jnp.broadcast_to(leaf, (size, *leaf.shape))

        needed, usual = jax.tree.map(spread, tuple(flags[1:3]), (needed, usual))
        rows = jax.tree.map(lambda flag, leaf: jnp.moveaxis(leaf, 0, 1) if flag else leaf, tuple(flags[3:]), rows)
        axes = (0, 0, *jax.tree.map(lambda flag: 1 if flag else None, flags[3:]))
        return _branch_on_rows(jax.vmap(mixed, axes), taken, needed, usual, *rows), jax.tree.map(lambda _: True, usual)

    return branch(*arguments)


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
