"""Uniform, exponential and normal draws."""

import math

import jax.numpy as jnp
from jax import Array

from expfam.numerics.draws.bits import Shape, from_uniforms
from expfam.numerics.draws.calling import sampler
from expfam.numerics.elementary import log
from expfam.numerics.elementwise import polynomial

_SINE_SERIES = [(-1) ** k * (math.pi / 2) ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(11)]


def quarter_sine(x: Array) -> Array:
    """sin(πx/2) for |x| ≤ 1, by its Taylor series: XLA's sine on a CPU is a scalar call and far slower."""
    return x * polynomial(_SINE_SERIES, x * x)


def box_muller(radial: Array, angular: Array) -> Array:
    """A standard normal from two uniforms."""
    # XLA ends a kernel at a shared square root, so whatever is under it is computed only once.
    size = jnp.sqrt(-2 * log(radial) * quarter_sine(2 * angular - 1) ** 2)
    return jnp.where(angular < 0.5, -size, size)


@sampler
def uniform(key: Array, shape: Shape) -> Array:
    """Uniform draws on the open interval (0, 1)."""
    return from_uniforms(lambda u, _: u, key, shape)


@sampler
def exponential(key: Array, shape: Shape) -> Array:
    """Exponential draws of rate 1, positive and finite."""
    return from_uniforms(lambda u, _: -log(u), key, shape)


@sampler
def normal(key: Array, shape: Shape) -> Array:
    """Standard normal draws."""
    return from_uniforms(box_muller, key, shape)
