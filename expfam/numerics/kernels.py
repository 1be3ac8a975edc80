"""The log densities behind the gamma, beta and binomial laws, to full accuracy from a few logarithms.

Each writes log a! by Stirling's formula at z = a + 1. What grows with a then gathers into one small term for
each shape, and all the other logarithms merge into one.
"""

import jax.numpy as jnp
from jax import Array

from expfam.numerics.elementary import log, log1p_deficit_series, log_ratio, log_ratio_by, rsqrt
from expfam.numerics.elementwise import elementwise, fusable
from expfam.numerics.special import HALF_LOG_2PI, digamma_excess, stirling_remainder


def _fall(a: Array, m: Array, gap: Array) -> Array:
    """gap − a log(m / z), given gap = m − z. At a = 0 the logarithm is left out, as it may be infinite."""
    z = a + 1
    ratio = fusable(m / z)
    logarithm, (series, reach) = log(ratio), log1p_deficit_series(fusable(gap / z), 9)
    direct = z * (ratio - 1) - a * jnp.where(a == 0, 0, logarithm)
    return jnp.where(jnp.abs(gap) < reach * z, z * series + logarithm, direct)


@elementwise(lambda a, y: log_ratio(y, a) - digamma_excess(a), lambda a, y: (a - y) / y)
def gamma_kernel(a: Array, y: Array) -> Array:
    """log(yᵃ e⁻ʸ / Γ(a)), for a > 0 and a y / (a + 1) that does not underflow.

    >>> print(f"{gamma_kernel(1e15, 1e15):.9f}")
    16.350449664
    """
    small = log(a * rsqrt(a + 1)) - stirling_remainder(a + 1) - HALF_LOG_2PI
    return jnp.where(y == jnp.inf, -jnp.inf, small - _fall(a, y, (y - a) - 1))


def _slope_in_shape(a: Array, b: Array, x: Array, y: Array) -> Array:
    x = jnp.where((a == 0) & (x == 0), 1, x)
    mean = log_ratio_by(x * (a + b + 2), a + 1, x * (b + 1) - y * (a + 1))
    return mean + digamma_excess(a + b + 2) - digamma_excess(a + 1)


@elementwise(
    lambda a, b, x, y, factor: _slope_in_shape(a, b, x, y),
    lambda a, b, x, y, factor: _slope_in_shape(b, a, y, x),
    lambda a, b, x, y, factor: a / jnp.where(x == 0, jnp.inf, x),
    lambda a, b, x, y, factor: b / jnp.where(y == 0, jnp.inf, y),
    lambda a, b, x, y, factor: 1 / factor,
)
def beta_kernel(a: Array, b: Array, x: Array, y: Array, factor: Array) -> Array:
    """log(xᵃ yᵇ (a + b + 1)! / (a! b!) × factor), for a, b ≥ 0 and y = 1 − x.

    >>> print(f"{jnp.exp(beta_kernel(1.0, 2.0, 0.5, 0.5, 0.25)):.9f}")
    0.375000000
    """
    first, second, both = a + 1, b + 1, a + b + 2
    gap = x * second - y * first
    remainders = stirling_remainder(both) - stirling_remainder(first) - stirling_remainder(second)
    small = log(both * factor * jnp.sqrt(both / first / second)) + remainders - HALF_LOG_2PI
    return small - _fall(a, x * both, gap) - _fall(b, y * both, -gap)
