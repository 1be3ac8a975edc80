"""The angle θ between a von Mises-Fisher draw and its mean direction.

Its density is ∝ sin(θ)^(d−2) exp(κ cos θ). It is held as tan(θ/2), from which θ and 1 − cos θ both follow
to full relative precision.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from expfam.numerics.draws.basic import quarter_sine
from expfam.numerics.draws.bits import Shape, uniforms
from expfam.numerics.draws.calling import aligned, sampler
from expfam.numerics.draws.quadrature import integral
from expfam.numerics.draws.rejection import first_accepted
from expfam.numerics.elementary import log, log1p, rsqrt


@sampler
def von_mises(key: Array, concentration: Array, shape: Shape) -> Array:
    """Von Mises angles about 0, in [−π, π]."""
    angle = 2 * jnp.arctan(_half_tangent(key, jnp.full_like(concentration, 2, shape=()), concentration, shape))
    side, _ = uniforms(key, shape)
    return jnp.where(side < 0.5, -angle, angle)


@sampler
def sphere_cosine(key: Array, dimension: Array, concentration: Array, shape: Shape) -> Array:
    """1 − cos θ for the angle θ of a von Mises-Fisher unit vector in ℝ^dimension from its mean direction."""
    square = _half_tangent(key, dimension, concentration, shape) ** 2
    return 2 * square / (1 + square)


def _half_tangent(key: Array, dimension: Array, concentration: Array, shape: Shape) -> Array:
    dimension = aligned(jnp.where(dimension >= 2, dimension, jnp.nan), shape)
    concentration = aligned(jnp.where(concentration >= 0, concentration, jnp.nan), shape)
    draws = first_accepted(_wood, 2, key, [dimension, _squeeze(dimension, concentration)], shape)
    return _with_implicit_gradient(draws, dimension, concentration)


def _squeeze(dimension: Array, concentration: Array) -> Array:
    """Wood's b: the value of tan²(θ/2) about which the draws lie."""
    return (dimension - 1) / (2 * concentration + jnp.hypot(2 * concentration, dimension - 1))


def _wood(radial: Array, angular: Array, dimension: Array, b: Array) -> tuple[Array, Array]:
    """The proposal of Wood, "Simulation of the von Mises Fisher distribution" (1994).

    It takes a uniform direction and shrinks its tan²(θ/2) by b. That direction's cosine is r cos φ, where
    (r, φ) is its shadow on a plane; 1 ∓ r cos φ are formed as sums of positive terms.
    """
    log_rest = 2 * log(radial) / (dimension - 2)  # log(1 − r²), which is −inf on the circle
    radius = jnp.sqrt(-jnp.expm1(log_rest))
    inset = jnp.exp(log_rest) / (1 + radius)
    below = inset + 2 * radius * quarter_sine(angular) ** 2
    above = inset + 2 * radius * quarter_sine(1 - angular) ** 2
    excess = (1 - b) * (below - above) / (2 * (above + b * below))
    return jnp.sqrt(b * below / above), jnp.exp((dimension - 1) * (log1p(excess) - excess))


@jax.custom_jvp
def _with_implicit_gradient(half_tangent: Array, dimension: Array, concentration: Array) -> Array:
    return half_tangent


@_with_implicit_gradient.defjvp
def _implicit_gradient(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    half_tangent, (_, dimension, concentration) = _with_implicit_gradient(*primals), primals
    # Angles are in units of π. Within this reach the density falls by a factor of e^36, or its support ends.
    reach = lax.stop_gradient(12 / jnp.pi * rsqrt(jnp.hypot(2 * concentration, dimension - 1)))

    def tail(start: Array, direction: Array, power: Array | int, centre: Array | float) -> Array:
        """∫ (centre − versine)^power p(t)/p(start) dt from `start` outwards, where the versine is 1 − cos."""
        sine, cosine = quarter_sine(start), quarter_sine(1 - start)

        def integrand(h: Array) -> Array:
            s, c = quarter_sine(start + h), quarter_sine(1 - start - h)
            log_ratio = (dimension - 2) * log(s * c / (sine * cosine)) - 2 * concentration * (s * s - sine * sine)
            return jnp.where(power == 1, centre - 2 * s * s, 1) * jnp.exp(log_ratio)

        return integral(integrand, jnp.clip(direction * reach, -start, 1 - start))

    middle = 2 / jnp.pi * jnp.arctan(jnp.sqrt(_squeeze(dimension, concentration)))
    sides, powers = jnp.array([-1.0, 1.0, -1.0, 1.0]), jnp.array([0, 0, 1, 1])
    moments = jax.vmap(tail, (None, 0, 0, None))(middle, sides, powers, 0.0)
    mean_versine = (moments[2] - moments[3]) / (moments[1] - moments[0])
    angle = 2 / jnp.pi * jnp.arctan(half_tangent)
    slope = tail(angle, jnp.where(angle > middle, 1.0, -1.0), 1, mean_versine)
    return half_tangent, jnp.pi / 2 * (1 + half_tangent**2) * slope * tangents[2]
