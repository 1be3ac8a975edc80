"""Draws from a batch of mixtures, and their derivative in the weights."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero

from expfam.core.batched import Shape, vectorize
from expfam.numerics import draws


def sample(mixture: Any, key: Array, shape: Shape) -> Any:
    first, second = jax.random.split(key)
    weights = mixture._parts["weights"].p
    index = draws.categorical(first, weights, shape).astype(int)
    if isinstance(mixture.components, tuple):
        keys = jax.random.split(second, len(mixture.components))
        drawn = [law._sample(own, shape) for law, own in zip(mixture.components, keys, strict=True)]
        values = _picked(jax.tree.map(lambda *x: jnp.stack(x, len(shape)), *drawn), len(shape), index)
    else:
        values = _picked(mixture.components, mixture._batch_rank, index)._sample(second, shape)
    rank, _, whole = mixture._facts()
    return _moving_with_weights(weights, mixture, values) if rank == 0 and not whole else values


def _picked(tree: Any, axis: int, index: Array) -> Any:
    """Each leaf's entries along `axis` at `index`, whose last axes broadcast against the axes before it."""

    def one(leaf: Array) -> Array:
        leaf = leaf.reshape((1,) * (index.ndim - axis) + leaf.shape)
        place = index.reshape(index.shape + (1,) * (leaf.ndim - index.ndim))
        return jnp.take_along_axis(leaf, place, index.ndim, mode="clip").squeeze(index.ndim)

    return jax.tree.map(one, tree)


@jax.custom_jvp
def _moving_with_weights(weights: Array, mixture: Any, x: Array) -> Array:
    """Scalar draws, with the derivative in the weights that holds their cdf fixed."""
    return x


@functools.partial(_moving_with_weights.defjvp, symbolic_zeros=True)
def _(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    (_, mixture, x), (change, _, moved) = primals, tangents
    moved = jnp.zeros_like(x) if isinstance(moved, SymbolicZero) else moved
    if isinstance(change, SymbolicZero):
        return x, moved

    def slopes(one: Any, x: Array) -> Array:
        lower, upper = one._each_tails(x)
        return jnp.where(one._average(lower) < 0.5, -lower, upper) * jnp.exp(-one._log_density(x))

    return x, moved + jnp.sum(
        vectorize(slopes, (mixture, x)) * jnp.broadcast_to(change, (*x.shape, change.shape[-1])), -1
    )
