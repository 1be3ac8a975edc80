"""Sums of rows within groups, and weighted sums of outer products in memory that does not grow as rows × d²."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

_ACCELERATOR_CELLS = 2**19  # enough that threads seldom meet, and few enough to stay in the cache
_ROWS_TO_A_CELL = 16


def cell_sums(rows: Array, index: tuple[Array, ...], shape: tuple[int, ...], **options: Any) -> Array:
    """Zeros of `shape`, with each row added at its index. `options` are those of `.at[].add`.

    An accelerator's threads queue to add to one cell, so there the rows are dealt among copies of the cells.
    """
    length, event = max(map(len, index)), rows.shape[1:]
    room = min(_ACCELERATOR_CELLS // max(math.prod(event), 1), length // _ROWS_TO_A_CELL) // math.prod(shape)
    if room < 2 or jax.default_backend() == "cpu":
        return jnp.zeros(shape + event, rows.dtype).at[index].add(rows, **options)
    copies = 1 << room.bit_length() >> 1
    dealt = *index, (jnp.arange(length) % copies).astype(index[0].dtype)
    return jnp.zeros((*shape, copies, *event), rows.dtype).at[dealt].add(rows, **options).sum(len(shape))


def outer_sum(rows: Array, weights: Array) -> Array:
    """Σ w x xᵀ over the rows of an (N, d) array."""
    product = jnp.matmul((weights[:, None] * rows).T, rows, precision=jax.lax.Precision.HIGHEST)
    return (product + product.T) / 2


def grouped_outer_sum(rows: Array, weights: Array, codes: Array, num_groups: int) -> Array:
    """`outer_sum` within each group. Sorted rows are dealt into tiles that each hold one group's only."""
    length = len(rows)
    height = -(-length // num_groups)
    counts = jnp.bincount(codes, length=num_groups)
    tiles = -(-counts // height)
    tile_ends, row_ends = jnp.cumsum(tiles), jnp.cumsum(counts)
    tile = jnp.arange(length // height + min(num_groups, length))
    group = jnp.minimum(jnp.searchsorted(tile_ends, tile, side="right"), num_groups - 1)
    first = (row_ends - counts)[group] + (tile - (tile_ends - tiles)[group]) * height
    place = first[:, None] + jnp.arange(height)[None]
    used, source = place < row_ends[group, None], jnp.argsort(codes)[jnp.minimum(place, length - 1)]
    sums = jax.vmap(outer_sum)(jnp.where(used[..., None], rows[source], 0), jnp.where(used, weights[source], 0))
    return jax.ops.segment_sum(sums, group, num_groups, indices_are_sorted=True)
