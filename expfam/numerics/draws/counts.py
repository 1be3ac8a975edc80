"""Poisson and Binomial draws: by inversion below a mean of 10, and by transformed rejection from there up."""

import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from expfam.numerics.control import where_needed
from expfam.numerics.draws.bits import Shape, positions, uniform_pair
from expfam.numerics.draws.calling import aligned, sampler
from expfam.numerics.draws.rejection import first_accepted
from expfam.numerics.elementary import deviance, log1p
from expfam.numerics.special import log_factorial_excess
from expfam.numerics.tiling import entrywise

_LARGE_MEAN = 10
# A count whose mean is below 10 exceeds this with a probability under 2⁻⁵³.
_LARGEST_INVERTED = 46


@sampler
def poisson(key: Array, rate: Array, shape: Shape) -> Array:
    """Poisson draws, as floats."""
    rate = aligned(lax.stop_gradient(rate), shape)

    def by_inversion() -> Array:
        def one(element: Array, rate: Array) -> Array:
            return _invert(uniform_pair(key, element, 0, 0)[0], jnp.exp(-rate), lambda k: rate * (1 / k))

        return entrywise(one, positions(shape), rate)

    def by_rejection() -> Array:
        return first_accepted(_propose_poisson, 1, key, [_if_large(rate)], shape)

    draws = _by_mean(rate, by_inversion, by_rejection, shape)
    return jnp.where(rate == jnp.inf, jnp.inf, draws)


@sampler
def binomial(key: Array, n: Array, p: Array, q: Array, shape: Shape) -> Array:
    """Successes in `n` trials, as floats. `q` is 1 − p, given apart so that a `p` near 1 keeps its digits."""
    return binomial_from_stream(key, 0, n, p, q, shape)


def binomial_from_stream(key: Array, stream: Array | int, n: Array, p: Array, q: Array, shape: Shape) -> Array:
    """Binomial draws that are independent from one of the key's streams to the next."""
    n, p, q = (aligned(lax.stop_gradient(parameter), shape) for parameter in (n, p, q))
    rarer = jnp.minimum(p, q)
    mean = jnp.where((n >= 0) & (n == jnp.floor(n)) & (rarer >= 0), n * rarer, jnp.nan)

    def by_inversion() -> Array:
        def one(element: Array, n: Array, rarer: Array) -> Array:
            level, odds = uniform_pair(key, element, stream, 0)[0], rarer / (1 - rarer)
            return _invert(level, jnp.exp(n * log1p(-rarer)), lambda k: (n - (k - 1)) * odds * (1 / k))

        return entrywise(one, positions(shape), n, rarer)

    def by_rejection() -> Array:
        return first_accepted(_propose_binomial, 1, key, [_if_large(mean), n], shape, stream)

    draws = _by_mean(mean, by_inversion, by_rejection, shape)
    return jnp.where(p <= q, draws, n - draws)


def _by_mean(mean: Array, small: Callable[[], Array], large: Callable[[], Array], shape: Shape) -> Array:
    draws = where_needed((mean >= 0) & (mean < _LARGE_MEAN), small, jnp.full_like(mean, jnp.nan, shape=shape))
    return where_needed(mean >= _LARGE_MEAN, large, draws)


def _if_large(mean: Array) -> Array:
    """NaN elsewhere, which the rejection loop never retries."""
    return jnp.where(mean >= _LARGE_MEAN, mean, jnp.nan)


def _invert(level: Array, mass: Array, ratio: Callable[[int], Array]) -> Array:
    """Invert a cdf from the mass at 0 and `ratio(k)` = P(k) / P(k − 1), unrolled so that it fuses."""
    negligible = jnp.finfo(level.dtype).eps / 16
    count = jnp.zeros_like(level)
    for k in range(1, _LARGEST_INVERTED + 1):
        level, mass = level - mass, mass * ratio(k)
        # Rounding can leave the masses' sum short of the level: stop where they run out.
        count = jnp.where((level > 0) & (mass > negligible), k, count)
    return count


def hat(u: Array, variance: Array, p: Array | float) -> tuple[Array, Array]:
    """For u in (−½, ½), a point's distance from the mean, and a bound on the mass of the count nearest to it.

    This is the hat of Hörmann's BTRS, from "The generation of binomial random variates" (1993), for a mean
    of 10 or more and p ≤ ½; the Poisson is its limit at p = 0. A cheaper bound replaces the mass at the mode.
    """
    b = 1.15 + 2.53 * jnp.sqrt(variance)
    a = -0.0873 + 0.0248 * b + 0.01 * p
    stretch = 1 / (0.5 - jnp.abs(u))
    area = (2.83 + 5.1 / b) * (1 + 0.05 / variance) / math.sqrt(2 * math.pi)
    return (2 * a * stretch + b) * u, area / (a * stretch**2 + b)


def _under_hat(u: Array, mean: Array, p: Array | float) -> tuple[Array, Array, Array]:
    """A count, its distance from the mean, and the hat's bound on its mass."""
    distance, height = hat(u - 0.5, mean * (1 - p), p)
    # Round the distance alone: at a mean of 1e15 the sum would keep only three bits of fraction.
    whole = jnp.floor(mean)
    step = jnp.floor(distance + (mean - whole + 0.5))
    return whole + step, step - (mean - whole), height


def _propose_poisson(u: Array, rate: Array) -> tuple[Array, Array]:
    k, gap, height = _under_hat(u, rate, 0.0)
    log_mass = -deviance(k, rate, gap) - log_factorial_excess(k)
    return k, jnp.exp(jnp.where(k < 0, -jnp.inf, log_mass)) / height


def _propose_binomial(u: Array, mean: Array, n: Array) -> tuple[Array, Array]:
    k, gap, height = _under_hat(u, mean, mean / n)
    log_mass = (
        log_factorial_excess(n)
        - (deviance(k, mean, gap) + log_factorial_excess(k))
        - (deviance(n - k, n - mean, -gap) + log_factorial_excess(n - k))
    )
    return k, jnp.exp(jnp.where((k < 0) | (k > n), -jnp.inf, log_mass)) / height
