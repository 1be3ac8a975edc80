"""A quick form for most of a batch, and a slow one for only the elements that need it, even under `vmap`."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from expfam.numerics.control import any_in_batch, where_needed

_CPU_CHUNK = 256  # elements that the slow form takes at a time
_ACCELERATOR_CHUNK = 2**15


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def shortcut(quick: Callable[..., Array], general: Callable[..., Array], *arguments: Any) -> Array:
    """`quick(*arguments)`, and `general` where that is NaN. The derivatives are those of `general`.

    Both are for one element, and close over no traced value.

    >>> print(jax.vmap(lambda x: shortcut(jnp.sqrt, jnp.abs, x))(jnp.array([9.0, -5.0])))
    [3. 5.]
    """
    general = jax.jit(general)  # traced once

    @jax.custom_batching.custom_vmap
    def patched(value: Array, arguments: tuple) -> Array:
        return where_needed(jnp.isnan(value), lambda: general(*arguments), value)

    @patched.def_vmap
    def _(size: int, batched: Any, value: Array, arguments: tuple) -> tuple[Array, bool]:
        axes = jax.tree.map(lambda flag: 0 if flag else None, batched[1])
        each = jax.vmap(general, tuple(axes), axis_size=size)
        chunk = _CPU_CHUNK if jax.default_backend() == "cpu" else _ACCELERATOR_CHUNK
        value = jnp.broadcast_to(value, (size, *value.shape[batched[0] :]))
        # Picking elements out of a batch that may be sharded would move them between devices.
        if size <= chunk or value.ndim > 1 or jax.device_count() > 1:
            return where_needed(jnp.isnan(value), lambda: each(*arguments), value), True

        def at(index: Array) -> Array:
            taken = jax.tree.map(
                lambda x, flag: jnp.take(x, index, 0, mode="clip") if flag else x, arguments, batched[1]
            )
            return jax.vmap(general, tuple(axes), axis_size=chunk)(*taken)

        return lax.cond(any_in_batch(jnp.isnan(value)), lambda: _fill_gaps(value, at, chunk), lambda: value), True

    return patched(quick(*arguments), arguments)


def _fill_gaps(values: Array, at: Callable[[Array], Array], chunk: int) -> Array:
    """The values, with `at(index)` in place of each NaN."""
    gaps = jnp.cumsum(jnp.isnan(values), dtype=jnp.int32)

    def fill(state: tuple[Array, Array]) -> tuple[Array, Array]:
        done, values = state
        # The last chunk repeats the last gap. With no gap, the index is past the end, and nothing is written.
        index = jnp.searchsorted(
            gaps, jnp.clip(done + 1 + jnp.arange(chunk, dtype=jnp.int32), 1, jnp.maximum(gaps[-1], 1))
        )
        return done + chunk, values.at[index].set(at(index), mode="drop")

    return lax.while_loop(lambda state: any_in_batch(state[0] < gaps[-1]), fill, (jnp.int32(0), values))[1]


def _general_slope(quick: Any, general: Callable[..., Array], arguments: tuple, tangents: tuple) -> tuple[Array, Array]:
    """Leaves that are held fixed stay out, so that an infinite slope in one cannot make 0 × inf."""
    (leaves, structure), steps = jax.tree.flatten(arguments), jax.tree.leaves(tangents)
    moving = {i: step for i, step in enumerate(steps) if not isinstance(step, SymbolicZero)}

    def at(moved: dict[int, Array]) -> Array:
        return general(*jax.tree.unflatten(structure, [moved.get(i, leaf) for i, leaf in enumerate(leaves)]))

    return jax.jvp(at, ({i: leaves[i] for i in moving},), (moving,))


shortcut.defjvp(_general_slope, symbolic_zeros=True)


def mended(rough: Callable[..., tuple[Array, Array]], careful: Callable[..., Array], *arguments: Any) -> Array:
    """`rough` gives a value and whether it falls short, as when it cancels. There `careful` stands in for it."""
    rough = jax.jit(rough)

    def quick(*arguments: Any) -> Array:
        value, falls_short = rough(*arguments)
        return jnp.where(falls_short, jnp.nan, value)

    def general(*arguments: Any) -> Array:
        value, falls_short = rough(*arguments)
        return where_needed(falls_short, lambda: careful(*arguments), value)

    return shortcut(quick, general, *arguments)
