"""Logarithms and their close relatives: elementwise, branch-free and exact in the limits."""

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from expfam.numerics.elementwise import elementwise, fusable, polynomial

_LOG_2 = math.log(2)


@elementwise(lambda x: 1 / x)
def log(x: Array) -> Array:
    """log x, kept in the loop that uses it."""
    return fusable(lax.log(x))


@elementwise(lambda x: 1 / (1 + x))
def log1p(x: Array) -> Array:
    """log(1 + x), kept in the loop that uses it."""
    return fusable(lax.log1p(x))


@elementwise()
def sqrt(x: Array) -> Array:
    """√x, for a root that may be divided by. XLA would turn that into its `rsqrt`."""
    return fusable(lax.sqrt(x))


@elementwise(lambda x: -0.5 * rsqrt(x) / x)
def rsqrt(x: Array) -> Array:
    """1 / √x. Without AVX-512, XLA's own keeps its whole loop from being vectorised."""
    return fusable(1 / sqrt(x))


def _off_the_pole(x: Array, y: Array) -> Array:
    """y, moved to 1 if its logarithm is not finite and x is 0."""
    return jnp.where((x == 0) & ((y <= 0) | (y == np.inf)), 1, y)


@elementwise(lambda x, y: log(_off_the_pole(x, y)), lambda x, y: x / _off_the_pole(x, y))
def xlogy(x: Array, y: Array) -> Array:
    """x log y, and 0 at x = 0. JAX's has a NaN gradient at x = y = 0."""
    return x * log(_off_the_pole(x, y))


@elementwise(lambda x: _sigmoid(x) * _sigmoid(-x))
def _sigmoid(x: Array) -> Array:
    return lax.logistic(x)


@elementwise(_sigmoid)
def softplus(x: Array) -> Array:
    """log(1 + eˣ). The second derivative of JAX's cancels to 0 for large x."""
    return jnp.maximum(x, 0) + log1p(jnp.exp(-jnp.abs(x)))


@elementwise(lambda x: -_reciprocal_expm1(x))
def log1mexp(x: Array) -> Array:
    """log(1 − eˣ) for x ≤ 0. (`jax.nn.log1mexp` takes −x.)"""
    return jnp.where(x <= 0, -log1p(_reciprocal_expm1(x)), np.nan)


@elementwise(lambda x: _reciprocal_expm1(x) * (1 + _reciprocal_expm1(x)))
def _reciprocal_expm1(x: Array) -> Array:
    """1 / (e⁻ˣ − 1) for x ≤ 0."""
    return 1 / jnp.expm1(jnp.abs(x))


@elementwise(lambda x, y, gap: 1 / x, lambda x, y, gap: -1 / y, None)
def log_ratio_by(x: Array, y: Array, gap: Array) -> Array:
    """`log_ratio`, where `gap` = x − y is known better than the subtraction gives it, and the ratio is in range."""
    low = jnp.where(gap < 0, x, y)
    value = log1p(jnp.where(low == 0, np.inf, jnp.abs(gap) / low))
    return jnp.where(gap < 0, -value, value)


@elementwise(lambda x, y: 1 / x, lambda x, y: -1 / y)
def log_ratio(x: Array, y: Array) -> Array:
    """log(x / y) for x, y ≥ 0, to full relative accuracy where they are close, and with no overflow."""
    half = jnp.finfo(x.dtype).maxexp // 2
    high, low = jnp.where(x < y, y, x), jnp.where(x < y, x, y)
    far = high * 2.0**-half > jnp.abs(low) * 2.0 ** (half - 2)
    high, low = jnp.where(far, high * 2.0 ** (2 - half), high), jnp.where(far, low * 2.0**half, low)
    value = log1p(jnp.where(low == 0, high * np.inf, (high - low) / low)) + jnp.where(far, (2 * half - 2) * _LOG_2, 0)
    return jnp.where(x < y, -value, value)


def _unless_impossible(own: Array, slope: Callable[[Array], Array]) -> Array:
    return jnp.where(own == 0, 0, slope(jnp.where(own == 0, 1, own)))


@elementwise(
    lambda own, rest: _unless_impossible(own, lambda own: rest / (own + rest) / own),
    lambda own, rest: _unless_impossible(own, lambda own: -1 / (own + rest)),
)
def log_share(own: Array, rest: Array) -> Array:
    """log(own / (own + rest)). Its slopes at own = 0 are 0, so that a term not used cannot spoil a gradient."""
    return 0 - log1p(rest / jnp.abs(own))


@elementwise(jnp.expm1)
def expm1_excess(x: Array) -> Array:
    """eˣ − 1 − x ≥ 0, to full relative accuracy."""
    series = x * x * polynomial([1 / math.factorial(k) for k in range(2, 11)], x)
    return jnp.where(jnp.abs(x) < 0.125, series, jnp.where(x == np.inf, x, jnp.expm1(x) - x))


@elementwise(lambda x, m, gap: jnp.ones_like(x), lambda x, m, gap: -jnp.ones_like(x), None)
def known_difference(x: Array, m: Array, gap: Array) -> Array:
    """The value of `gap`, with the derivatives of x − m."""
    return gap


def _without_zeros(x: Array, m: Array) -> tuple[Array, Array]:
    return jnp.where(x == 0, 1, x), jnp.where((x == 0) & (m == 0), 1, m)


@elementwise(lambda x, m, gap: (x != 0) / _without_zeros(x, m)[0], lambda x, m, gap: -1 / _without_zeros(x, m)[1], None)
def _deviance_slope_in_x(x: Array, m: Array, gap: Array) -> Array:
    near = (jnp.abs(gap) < 0.5 * m) & (x != 0)
    x, m = _without_zeros(x, m)
    return jnp.where(near, log1p(gap / m), log(x) - log(m))


@elementwise(
    lambda x, m, gap: -1 / _without_zeros(x, m)[1],
    lambda x, m, gap: x / _without_zeros(x, m)[1] / _without_zeros(x, m)[1],
    None,
)
def _deviance_slope_in_m(x: Array, m: Array, gap: Array) -> Array:
    return jnp.where((x == 0) | (m == np.inf), 1, -gap / m)


def log1p_deficit_series(t: Array, terms: int) -> tuple[Array, float]:
    """t − log(1 + t) by its series, and the |t| up to which that beats the subtraction."""
    series = t * t * polynomial([(-1) ** k / (k + 2) for k in range(terms)], t)
    return series, float(jnp.finfo(t.dtype).eps) ** (1 / (terms + 1))


@elementwise(_deviance_slope_in_x, _deviance_slope_in_m, None)
def _deviance(x: Array, m: Array, gap: Array) -> Array:
    tiny = float(jnp.finfo(x.dtype).tiny)
    # The value is x (u − 1 − log u) with u = m / x. Where u would underflow, it is scaled by a power of two.
    underflows = m < x * tiny
    u = fusable(jnp.where(underflows, m * (1 / tiny), m) / x)
    direct = jnp.where(underflows, -1 - math.log(tiny), u - 1) - log(u)
    series, reach = log1p_deficit_series(fusable(-gap / x), 11)
    value = x * jnp.where(jnp.abs(gap) < reach * x, series, direct)
    # Where u overflows, or x is 0, m is all that is left.
    return jnp.where((x >= 0) & (m >= 0), jnp.where(x <= m * tiny, m, value), np.nan)


def deviance(x: ArrayLike, m: ArrayLike, gap: ArrayLike | None = None) -> Array:
    """x log(x / m) + m − x ≥ 0, to full relative accuracy. JAX's `kl_div` cancels near x = m.

    `gap` is x − m, where the caller knows it better than the subtraction does; it carries no gradient.
    At x = 0 the slope in x leaves out the infinite log x, as that of `log_factorial_excess` does.

    >>> print(f"{deviance(1e15 + 1, 1e15):.6e}")
    5.000000e-16
    """
    return _deviance(x, m, difference(x, m) if gap is None else gap)


@elementwise()
def difference(x: Array, m: Array) -> Array:
    """x − m in floating point, whatever the arguments' types."""
    return x - m
