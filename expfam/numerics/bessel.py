"""The modified Bessel function I_v(x) of real order v ≥ −½, for x ≥ 0. JAX has only the orders 0 and 1."""

import functools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array, jvp, lax
from numpy.polynomial import Polynomial

from expfam.numerics.elementary import log, log1p
from expfam.numerics.elementwise import Function, elementwise, fusable, polynomial
from expfam.numerics.special import log_gamma


def _slope_in_order(function: Function) -> Function:
    return lambda v, x: jvp(lambda v: function(v, x), (v,), (jnp.ones_like(v),))[1]


def _slope_in_argument(function: Function) -> Function:
    return lambda v, x: jvp(lambda x: function(v, x), (x,), (jnp.ones_like(x),))[1]


def _in_domain(v: Array, x: Array, value: Array) -> Array:
    return value * jnp.where((v >= -0.5) & (x >= 0), jnp.ones_like(x), np.nan)


def _ratio_and_complement(v: Array, x: Array) -> tuple[Array, Array]:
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

    tail, _ = lax.scan(level, jnp.zeros_like(x), jnp.arange(depth, 0, -1, dtype=x.dtype))
    odds = (2 * v + 2 - tail) * inverse
    direct = jnp.where(large, odds, small_x) / jnp.where(large, 1 + odds, 2 * v + 2 + tail)
    direct = _in_domain(v, x, direct)
    return jnp.where(large, 1 - direct, direct), jnp.where(large, direct, 1 - direct)


def _ratio(v: Array, x: Array) -> Array:
    return _ratio_and_complement(v, x)[0]


@functools.cache
def _ratio_derivative(in_order: int, in_argument: int) -> Function:
    """A partial derivative of the ratio. Forward mode keeps the loop out of the backward pass."""

    @elementwise(
        lambda v, x: _ratio_derivative(in_order + 1, in_argument)(v, x),
        lambda v, x: _ratio_derivative(in_order, in_argument + 1)(v, x),
    )
    def derivative(v: Array, x: Array) -> Array:
        function: Function = _ratio
        for slope in [_slope_in_order] * in_order + [_slope_in_argument] * in_argument:
            function = slope(function)
        return function(v, x)

    return derivative


@elementwise(_ratio_derivative(1, 0), _ratio_derivative(0, 1))
def bessel_ratio(v: Array, x: Array) -> Array:
    """I_{v+1}(x) / I_v(x), which rises from 0 to 1.

    >>> print(f"{bessel_ratio(0.5, 2.0):.12f}")  # coth 2 − 1/2
    0.537314720728
    """
    return _ratio(v, x)


@elementwise(lambda v, x: -_ratio_derivative(1, 0)(v, x), lambda v, x: -_ratio_derivative(0, 1)(v, x))
def bessel_ratio_complement(v: Array, x: Array) -> Array:
    """1 − I_{v+1}(x) / I_v(x), about (v + ½) / x for large x. At v = −½ its accuracy is only absolute."""
    return _ratio_and_complement(v, x)[1]


@functools.cache
def _debye_polynomials(count: int) -> list[list[float]]:
    """Uₖ(p) / pᵏ in powers of p², for k = 1 … count (DLMF 10.41.9)."""
    p, u, rows = Polynomial([0, 1]), Polynomial([1]), []
    for k in range(1, count + 1):
        u = p**2 * (1 - p**2) * u.deriv() / 2 + ((1 - 5 * p**2) * u).integ() / 8
        rows.append(u.coef[k::2].tolist())
    return rows


def _by_power_series(v: Array, x: Array, terms: int) -> Array:
    def term(rest: Array, k: Array) -> tuple[Array, None]:
        return (1 + rest) * (0.25 * x * x / (k * (v + k))), None

    rest, _ = lax.scan(term, jnp.zeros_like(x), jnp.arange(terms, 0, -1, dtype=x.dtype), unroll=5)
    return log1p(rest) - x - v * math.log(2) - log_gamma(v + 1)


def _by_debye_expansion(v: Array, x: Array, terms: int) -> Array:
    """DLMF 10.41.3, rearranged in powers of 1 / √(v² + x²), so that it holds when either is large."""
    radius = jnp.hypot(v, x)
    inverse = fusable(1 / radius)
    p = v * inverse
    series = inverse * polynomial([polynomial(row, p * p) for row in _debye_polynomials(terms)], inverse)
    exponent = v * (p / (1 + x * inverse) - log1p(p))
    return exponent - (v + 0.5) * log(radius) - 0.5 * math.log(2 * math.pi) + log1p(series)


def _log_scaled(v: Array, x: Array) -> Array:
    reach, series_terms, debye_terms = (32, 50, 11) if x.dtype == np.float64 else (12, 20, 6)
    near = v * v + x * x < reach**2
    series = _by_power_series(v, jnp.where(near, x, 0), series_terms)
    debye = _by_debye_expansion(v, jnp.where(near, reach, jnp.minimum(x, jnp.finfo(x.dtype).max)), debye_terms)
    return _in_domain(v, x, jnp.where(near, series, jnp.where((x == np.inf) & (v > -0.5), -np.inf, debye)))


@elementwise(_slope_in_order(_log_scaled), lambda v, x: -bessel_ratio_complement(v, x))
def log_bessel_i_scaled(v: Array, x: Array) -> Array:
    """log(I_v(x) e⁻ˣ / xᵛ), which is finite and smooth at x = 0."""
    return _log_scaled(v, x)
