"""Categorical and multinomial draws. Probabilities lie along the last axis and need not sum to 1."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from expfam.numerics.draws.basic import uniform
from expfam.numerics.draws.bits import Shape, positions
from expfam.numerics.draws.calling import sampler
from expfam.numerics.draws.counts import binomial_from_stream

# Up to here, comparing with every running sum is quicker than searching them.
_FEW_CATEGORIES = 16
# Enough Binomial draws at once to hide the cost of a step of the loop.
_DRAWS_PER_STEP = 2048


@sampler
def categorical(key: Array, probs: Array, shape: Shape) -> Array:
    """Indices of categories, as floats. A category of probability 0 is never drawn."""
    probs = _weights(probs)
    locate = _compare_with_all if probs.shape[-1] <= _FEW_CATEGORIES else _bisect
    index, total = locate(probs, uniform(key, shape))
    return jnp.where(jnp.broadcast_to((total > 0) & (total < jnp.inf), shape), index.astype(float), jnp.nan)


def _weights(probs: Array) -> Array:
    return lax.stop_gradient(jnp.where(probs >= 0, probs, jnp.nan))


def _compare_with_all(probs: Array, level: Array) -> tuple[Array, Array]:
    sums = [probs[..., 0]]
    for k in range(1, probs.shape[-1]):
        sums.append(sums[-1] + probs[..., k])
    *bounds, total = (jnp.broadcast_to(running, level.shape) for running in sums)
    return sum((bound < level * total for bound in bounds), jnp.zeros(level.shape, jnp.int32)), total


def _bisect(probs: Array, level: Array) -> tuple[Array, Array]:
    size = probs.shape[-1]
    # XLA sums as a tree, so rounding could give a category of probability 0 a sliver of its own.
    sums = lax.cummax(jnp.where(probs > 0, jnp.cumsum(probs, -1), 0), probs.ndim - 1)
    total = sums[..., -1] + 0 * probs.sum(-1)
    first = jnp.broadcast_to(positions(probs.shape)[..., 0], level.shape)
    target, table = level * jnp.broadcast_to(total, level.shape), sums.ravel()

    def advance(index: Array, stride: Array) -> tuple[Array, None]:
        bound = table.at[first + jnp.minimum(index + stride, size) - 1].get(mode="clip")
        return jnp.where(bound < target, index + stride, index), None

    strides = jnp.asarray(2 ** np.arange((size - 1).bit_length())[::-1], first.dtype)
    return lax.scan(advance, jnp.zeros_like(target, first.dtype), strides)[0], total


@sampler
def multinomial(key: Array, n: Array, probs: Array, shape: Shape) -> Array:
    """Counts of shape `(*shape, K)`, as floats, that sum to `n`.

    The categories are the leaves K, ..., 2K − 1 of a tree in which node i has the children 2i and 2i + 1.
    Each node shares its count between them by a Binomial draw, so the time is linear in K whatever `n` is.
    """
    size, batch = probs.shape[-1], math.prod(shape)
    leaves = jnp.broadcast_to(_weights(probs), (*shape, size)).reshape(batch, size).T
    masses = jnp.concatenate([jnp.zeros_like(leaves), leaves])
    counts = jnp.zeros_like(masses).at[1].set(jnp.broadcast_to(lax.stop_gradient(n), shape).ravel())
    width = max(min(_DRAWS_PER_STEP // max(batch, 1), size // 2), 1)

    def children(tree: Array, start: Array) -> tuple[Array, Array]:
        both = lax.dynamic_slice_in_dim(tree, 2 * start, 2 * width)
        return both[0::2], both[1::2]

    def gather(masses: Array, start: Array) -> tuple[Array, None]:
        left, right = children(masses, start)
        return lax.dynamic_update_slice_in_dim(masses, left + right, start, 0), None

    def share(counts: Array, start: Array) -> tuple[Array, None]:
        count = lax.dynamic_slice_in_dim(counts, start, width)
        left, right = children(masses, start)
        mass = jnp.where(left + right > 0, left + right, 1)
        taken = binomial_from_stream(key, start, count, left / mass, right / mass, count.shape)
        both = jnp.stack([taken, count - taken], 1).reshape(2 * width, batch)
        return lax.dynamic_update_slice_in_dim(counts, both, 2 * start, 0), None

    if size > 1:
        starts = _window_starts(size, width)
        masses = lax.scan(gather, masses, starts, reverse=True)[0]
        counts = lax.scan(share, counts, starts)[0]
    return jnp.where(masses[1:2] > 0, counts[size:], jnp.nan).T.reshape(*shape, size)


def _window_starts(size: int, width: int) -> Array:
    """Where windows of `width` nodes start, so that each inner node's last visit follows its parent's."""
    starts = [1]
    while starts[-1] < size - width:
        starts.append(min(2 * starts[-1], starts[-1] + width, size - width))
    return jnp.asarray(np.array(starts, np.int32))
