"""Weighted sums of outer products, in memory that does not grow as rows × d²."""

import jax
import jax.numpy as jnp
from jax import Array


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
