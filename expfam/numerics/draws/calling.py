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
    """Compile `function(key, *parameters, shape)` once per shape, with parameters of the default float dtype."""
    signature = inspect.signature(function)

    @functools.partial(jax.jit, static_argnums=2)
    def draw(key: Array, parameters: list[Any], shape: Shape) -> Array:
        return function(key, *(jnp.asarray(parameter, float) for parameter in parameters), shape)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Array:
        key, *parameters, shape = signature.bind(*args, **kwargs).args
        return draw(key, parameters, tuple(shape))

    return call


def spread(parameter: Array, shape: Shape) -> Array:
    """A parameter with one value per draw, or a scalar if all draws share it, so that its set-up runs once."""
    per_draw = jnp.broadcast_to(parameter, shape)
    return parameter.reshape(()) if parameter.size == 1 else per_draw
