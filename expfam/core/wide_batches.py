"""Statistics of short vectors for a wide batch on a CPU, where XLA adds arrays far faster than it reduces an axis."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core.algebra import Algebra
from expfam.core.arrays import add

WIDE_BATCH = 512  # elements
WIDEST_SUMMARY = 72  # numbers; beyond, a matrix product is as fast
_AT_ONCE = 10  # rows that one step adds


def pivoted_sums(member: Algebra, x: Array, weights: Array) -> dict[str, Any]:
    """Count, pivot and total for a location family on all real vectors, where a bad row shows in the total."""
    count = jnp.sum(jnp.where(weights < 0, 0, weights))
    # The heaviest row spares a pass for the mean: its square exceeds the variance at most by the number of rows.
    pivot = jax.lax.stop_gradient(jnp.where(count > 0, member._coordinate(x[jnp.argmax(weights)]), 0))

    def step(sums: Any, row: tuple[Array, Array]) -> tuple[Any, None]:
        value, weight = row
        y = jnp.where(weight < 0, 0, member._coordinate(value) - pivot)
        return add(sums, member._moments(y), jnp.where(weight < 0, 0, weight)), None

    total = jax.lax.scan(step, member._moments(jnp.zeros_like(pivot)), (x, weights), unroll=_AT_ONCE)[0]
    return {"count": count, "size": count, "pivot": pivot, "total": total}
