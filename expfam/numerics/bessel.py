"""The modified Bessel function I_v(x), for x ≥ 0 and an order v ≥ −½ that is a Python number.

JAX has only the orders 0 and 1. A fixed order makes every coefficient a constant.
"""

import functools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array, jvp, lax
from jax.typing import ArrayLike
from numpy.polynomial import Polynomial

from expfam.numerics.elementary import log, log1p, rsqrt
from expfam.numerics.elementwise import Function, elementwise, fusable, polynomial
from expfam.numerics.special import HALF_LOG_2PI


def bessel_ratio(v: float, x: ArrayLike) -> Array:
    """I_{v+1}(x) / I_v(x), which rises from 0 to 1.

    >>> print(f"{bessel_ratio(0.5, 2.0):.12f}")  # coth 2 − 1/2
    0.537314720728
    """
    return _ratio_derivative(v, 0)(x)


def bessel_ratio_slope(v: float, x: ArrayLike) -> Array:
    return _ratio_derivative(v, 1)(x)


def bessel_ratio_complement(v: float, x: ArrayLike) -> Array:
    """1 − I_{v+1}(x) / I_v(x), about (v + ½) / x for large x. At v = −½ its accuracy is only absolute."""
    return _complement(v)(x)


def log_bessel_i_scaled(v: float, x: ArrayLike) -> Array:
    """log(I_v(x) e⁻ˣ / xᵛ), which is finite and smooth at x = 0."""
    return _log_scaled(v)(x)


def _in_domain(x: Array, value: Array) -> Array:
    return value * jnp.where(x >= 0, jnp.ones_like(x), np.nan)


def _ratio_and_complement(v: float, x: Array) -> tuple[Array, Array]:
    """I_{v+1} / I_v and 1 minus it, by Gauss's continued fraction for small x and Perron's for large x.

    See Gautschi and Slavik (1978), "On the computation of modified Bessel function ratios". Gauss's is a
    function of x² and Perron's of 1 / x, so the derivatives of neither cancel at its end of the range.
    """
    depth, switch = (28, 22) if x.dtype == np.float64 else (14, 10)
    large = x > switch + v
    small_x, inverse = jnp.where(large, 0, x), 1 / jnp.where(large, x, 1)

    def level(tail: Array, k: Array) -> tuple[Array, None]:
        top = jnp.where(large, 2 * (v + k) + 1, small_x * small_x)
        bottom = jnp.where(large, 2 + (2 * v + 2 + k - tail) * inverse, 2 * (v + 1 + k) + tail)
        return top / bottom, None

    tail, _ = lax.scan(level, jnp.zeros_like(x), jnp.arange(depth, 0, -1, dtype=x.dtype), unroll=7)
    odds = (2 * v + 2 - tail) * inverse
    direct = _in_domain(x, jnp.where(large, odds, small_x) / jnp.where(large, 1 + odds, 2 * v + 2 + tail))
    return jnp.where(large, 1 - direct, direct), jnp.where(large, direct, 1 - direct)


@functools.cache
def _ratio_derivative(v: float, order: int) -> Function:
    """Forward mode keeps the loop out of the backward pass."""

    def derivative(x: Array, order: int = order) -> Array:
        if order == 0:
            return _ratio_and_complement(v, x)[0]
        return jvp(lambda x: derivative(x, order - 1), (x,), (jnp.ones_like(x),))[1]

    return elementwise(lambda x: _ratio_derivative(v, order + 1)(x))(lambda x: derivative(x))


@functools.cache
def _complement(v: float) -> Function:
    return elementwise(lambda x: -bessel_ratio_slope(v, x))(lambda x: _ratio_and_complement(v, x)[1])


def _by_power_series(v: float, x: Array, reach: float, terms: int) -> Array:
    k = np.arange(1, terms + 1)
    square = (x * (1 / reach)) ** 2
    rest = square * polynomial(np.cumprod(reach**2 / (4 * k * (v + k))).tolist(), square)
    return log1p(rest) - x - (v * math.log(2) + math.lgamma(v + 1))


def _by_debye_expansion(v: float, x: Array, reach: float, terms: int) -> Array:
    """DLMF 10.41.3 and 10.41.9, rearranged in powers of 1 / √(v² + x²), so that it holds when either is large."""
    unit, p, u, series = max(v, reach), Polynomial([0, 1]), Polynomial([1]), np.zeros(3 * terms + 1)
    for k in range(1, terms + 1):
        u = p**2 * (1 - p**2) * u.deriv() / 2 + ((1 - 5 * p**2) * u).integ() / 8
        series[k : 3 * k + 1] += u.coef[k:].astype(float) * (v / unit) ** np.arange(2 * k + 1) / unit**k
    radius = jnp.hypot(v, x) if v else x
    inverse = fusable(1 / radius)
    rest = unit * inverse * polynomial(np.trim_zeros(series[1:], "b").tolist() or [0.0], unit * inverse)
    exponent = v * (v * inverse / (1 + x * inverse) - log1p(v * inverse) - log(radius)) if v else 0
    return exponent + log((1 + rest) * rsqrt(radius)) - HALF_LOG_2PI


@functools.cache
def _log_scaled(v: float) -> Function:
    @elementwise(lambda x: -bessel_ratio_complement(v, x))
    def log_scaled(x: Array) -> Array:
        reach, series_terms, debye_terms = (32, 50, 11) if x.dtype == np.float64 else (12, 20, 6)
        value = jnp.where((x == np.inf) & (v > -0.5), -np.inf, _by_debye_expansion(v, x, reach, debye_terms))
        if v < reach:
            value = jnp.where(v * v + x * x < reach**2, _by_power_series(v, x, reach, series_terms), value)
        return _in_domain(x, value)

    return log_scaled
