"""The Bregman divergence of a member's A between two natural parameters, which is their KL divergence."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core.arrays import add, inner, pairing
from expfam.numerics.curvature import taylor_remainder
from expfam.numerics.shortcuts import mended


def bregman(member: Any, theta: Any, target: Any) -> Array:
    """A(target) − A(θ) − ⟨target − θ, ∇A(θ)⟩, or its integral form where the differences would cancel."""
    return mended(_direct, _by_curvature, member, theta, target)


def _step(theta: Any, target: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(a == b, 0, a - b), target, theta)


def _direct_and_noise(member: Any, theta: Any, target: Any) -> tuple[Array, Array]:
    (here, mean), there = jax.value_and_grad(member._partition)(theta), member._partition(target)
    noise = (
        8
        * jnp.finfo(here.dtype).eps
        * (jnp.abs(here) + jnp.abs(there) + pairing(*jax.tree.map(jnp.abs, (theta, mean))))
    )
    return there - here - pairing(_step(theta, target), mean), noise


def _direct(member: Any, theta: Any, target: Any) -> tuple[Array, Array]:
    direct, noise = _direct_and_noise(member, theta, target)
    return direct, direct < 1e10 * noise


def _by_curvature(member: Any, theta: Any, target: Any) -> Array:
    (direct, noise), step = _direct_and_noise(member, theta, target), _step(theta, target)

    def bend(t: Array) -> Array:
        return inner(step, jax.jvp(jax.grad(member._partition), (add(theta, step, t),), (step,))[1])

    value = taylor_remainder(bend, direct, 5)
    # A rule too coarse for a long step shows itself by disagreeing with the direct form.
    return jnp.where(jnp.abs(value - direct) <= 4 * noise, value, direct)
