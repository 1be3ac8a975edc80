"""The calling convention that all samplers share."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from expfam.numerics.draws.bits import Shape


def sampler(function: Callable[..., Array]) -> Callable[..., Array]:
    """Compile `function(key, *parameters, shape)` once per shape, with parameters cast to floats."""
    signature = inspect.signature(function)

    @functools.partial(jax.jit, static_argnums=2)
    def draw(key: Array, parameters: list[Any], shape: Shape) -> Array:
        parameters = [jnp.asarray(parameter, float) for parameter in parameters]
        # Under `shard_map`, a loop's state must start out varying over all devices that the inputs do.
        # This zero makes every parameter do so, and `zeros_like` of a parameter then starts such a state.
        zero = sum(jnp.zeros_like(x, float, ()) for x in (jax.random.key_data(key), *parameters))
        return function(key, *(parameter + zero for parameter in parameters), shape)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Array:
        key, *parameters, shape = signature.bind(*args, **kwargs).args
        return draw(key, parameters, tuple(shape))

    return call


def aligned(parameter: Array, shape: Shape) -> Array:
    """A parameter with the rank of `shape`, but not broadcast to it, so that shared set-up runs only once."""
    if jnp.broadcast_shapes(parameter.shape, shape) != shape:
        raise ValueError(f"a parameter of shape {parameter.shape} does not broadcast to the draws' shape {shape}")
    return parameter.reshape((1,) * (len(shape) - parameter.ndim) + parameter.shape)
