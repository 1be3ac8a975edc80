"""Laws along an axis of components: stacking them, and averaging over them."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core.arrays import shape_of
from expfam.core.batched import broadcast_shapes, spread
from expfam.core.distribution import Distribution
from expfam.numerics.elementary import log


def gathered(components: Any) -> Any:
    """One distribution with a last batch axis of components or, where families differ, a tuple."""
    if isinstance(components, Distribution):
        if not components._batch_rank:
            raise ValueError(f"components must have a batch axis, with one entry for each weight: got {components!r}")
        return components
    if not (isinstance(components, Sequence) and components and all(isinstance(c, Distribution) for c in components)):
        raise TypeError(f"components must be a batched distribution or a list of distributions, not {components!r}")
    if len({law._facts() for law in components}) > 1:
        kinds = " and ".join(dict.fromkeys(type(law).__name__ for law in components))
        raise ValueError(f"components must have one event shape, and be all discrete or all continuous; got {kinds}")
    return side_by_side(components)


def side_by_side(components: Sequence[Distribution]) -> Any:
    """Laws of one batch shape, stacked along a new last batch axis if they are alike, else in a tuple."""
    shape = broadcast_shapes(*(law.batch_shape for law in components))
    layouts = {
        (jax.tree.structure(law), *(shape_of(leaf)[law._batch_rank :] for leaf in jax.tree.leaves(law)))
        for law in components
    }
    if len(layouts) > 1:
        return tuple(spread(law, law._batch_rank, shape) for law in components)
    return jax.tree.map(lambda *leaves: jnp.stack(leaves, len(shape)), *(law.broadcast(shape) for law in components))


def weighted_mean(weights: Array, values: Any) -> Any:
    """Σ w v along the first axis of every leaf. What has no weight does not count, even if it is infinite."""

    def one(leaf: Array) -> Array:
        w = weights.reshape(-1, *[1] * (leaf.ndim - 1))
        return jnp.sum(w * jnp.where((w == 0) & ~jnp.isfinite(leaf), 0, leaf), 0)

    return jax.tree.map(one, values)


def log_sum(terms: Array) -> Array:
    """log Σ exp(terms). Unlike JAX's, its gradient is finite where every term is −inf."""
    top = jax.lax.stop_gradient(jnp.max(terms))
    finite = jnp.isfinite(top)
    total = log(jnp.sum(jnp.exp(jnp.where(finite, terms - top, 0))))
    return jnp.where(jnp.any(jnp.isnan(terms)), jnp.nan, top + total)
