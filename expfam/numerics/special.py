"""The log-gamma function and its relatives, for arguments ≥ 0: elementwise and branch-free.

An argument below 8 is shifted up by 8 through Γ(a + 1) = a Γ(a), to where Stirling's series holds.
The *excess* g(a) = log Γ(a) − a log a + a is what is left of log Γ without its large part; densities and
divergences written in g and `deviance` do not cancel.
"""

import functools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array, jvp
from jax.typing import ArrayLike

from expfam.numerics.elementary import difference, known_difference, log, log1p
from expfam.numerics.elementwise import Function, divided_difference, elementwise, polynomial

_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798)
# a (a + 1) … (a + 7) = u (u + 6) (u + 10) (u + 12) with u = a (a + 7), in powers of u.
_RISING = (0.0, 720.0, 252.0, 28.0, 1.0)
_RISING_SLOPE = (720.0, 504.0, 84.0, 4.0)


def _stirling(order: int) -> list[float]:
    """The size of that derivative of Stirling's remainder at z, times z^(order + 1), in powers of 1 / z²."""
    terms = _BERNOULLI if order else _BERNOULLI[:-1]
    return [b * math.factorial(2 * k + order) / math.factorial(2 * k + 2) for k, b in enumerate(terms)]


def _shift(a: Array) -> tuple[Array, Array, Array]:
    """Whether a is shifted, the shifted z ≥ 8 (NaN for a < 0), and 1 / z."""
    small = a < 8
    z = a + jnp.where(small, jnp.where(a < 0, np.nan, 8), jnp.zeros_like(a))
    return small, z, 1 / z


def _remainder(r: Array) -> Array:
    """Stirling's remainder at z = 1 / r."""
    return r * polynomial(_stirling(0), r * r)


def _rising(a: Array) -> Array:
    """(a + 1) … (a + 7)."""
    return (a + 7) * polynomial(_RISING[1:], a * (a + 7))


@elementwise(lambda a: digamma(a))
def log_gamma(a: Array) -> Array:
    """log Γ(a). JAX's is several times slower.

    >>> print(f"{log_gamma(5.0):.12f}")
    3.178053830348
    """
    small, z, r = _shift(a)
    value = (z - 0.5) * (log(z) - 1) - log(jnp.where(small, a * _rising(a), 1))
    return jnp.where((a == 1) | (a == 2), 0, value + (_remainder(r) + (_HALF_LOG_2PI - 0.5)))


def _digamma_rational(a: Array, small: Array, r: Array) -> Array:
    """ψ(a) − log z."""
    u = a * (a + 7)
    reciprocals = (2 * a + 7) * polynomial(_RISING_SLOPE, u) / (jnp.abs(u) * polynomial(_RISING[1:], u))
    return -r * (0.5 + r * polynomial(_stirling(1), r * r)) - jnp.where(small, reciprocals, 0)


@elementwise(lambda a: trigamma(a))
def digamma(a: Array) -> Array:
    """ψ(a), the derivative of log Γ. JAX's is over ten times slower."""
    small, z, r = _shift(a)
    return log(z) + _digamma_rational(a, small, r)


@functools.cache
def _log_gamma_derivative(order: int, excess: bool) -> Function:
    """A derivative, the second or higher, of log Γ or of its excess."""

    @elementwise(lambda a: _log_gamma_derivative(order + 1, excess)(a))
    def derivative(a: Array) -> Array:
        small, _, r = _shift(a)
        scale = math.factorial(order - 2)
        tail = r**order * (0.5 * scale * (order - 1) + r * polynomial(_stirling(order), r * r))
        leading = scale * r ** (order - 1)
        steps = scale * (order - 1) * sum(1 / (a + k) ** order for k in range(7, 0, -1))
        steps += scale * (order - 1 - a if excess else order - 1) / jnp.abs(a) ** order
        rest = jnp.where(small, steps + leading, 0 if excess else leading)
        return (-1) ** order * (tail + rest)

    return derivative


def trigamma(a: ArrayLike) -> Array:
    """ψ′(a). JAX's `polygamma` is over ten times slower."""
    return _log_gamma_derivative(2, False)(a)


def _excess_parts(a: Array) -> tuple[Array, Array, Array]:
    """p, q and s with g(a) = s − (a + 1) log p − ½ log q; p is 1 where a is not shifted."""
    small, _, r = _shift(a)
    p = jnp.where(small, a * r, 1)
    q = jnp.where(small, r * (_rising(a) * r**6) ** 2, a)
    return p, q, _remainder(r) + jnp.where(small, _HALF_LOG_2PI - 8, _HALF_LOG_2PI)


@elementwise(lambda a: digamma_excess(a))
def log_gamma_excess(a: Array) -> Array:
    """g(a) = log Γ(a) − a log a + a, which from JAX's `gammaln` cancels for large a."""
    p, q, s = _excess_parts(a)
    return s - (jnp.minimum(a, 8) + 1) * log(p) - 0.5 * log(q)


@elementwise(lambda a: _log_gamma_derivative(2, True)(a))
def digamma_excess(a: Array) -> Array:
    """g′(a) = ψ(a) − log a, which from JAX's `digamma` cancels for large a."""
    small, _, r = _shift(a)
    return _digamma_rational(a, small, r) - log(jnp.where(small & (a * r > 0), a * r, 1))


def _log_factorial_slope(k: Array) -> Array:
    return digamma_excess(k + 1) + log1p(jnp.where(k == 0, k, 1 / jnp.where(k == 0, 1, k)))


@elementwise(_log_factorial_slope)
def log_factorial_excess(k: Array) -> Array:
    """log k! − k log k + k for real k ≥ 0, which from JAX's `gammaln` cancels for large k.

    At k = 0 the slope leaves out the infinite −log k, as that of `deviance` does, so their sum has its true one.
    """
    p, q, s = _excess_parts(k)
    small, _, r = _shift(k)
    value = s - jnp.minimum(k, 8) * log(p) + jnp.where(small, -0.5, 0.5) * log(jnp.where(small, q * r * r, k))
    return jnp.where((p == 0) & (k >= 0), 0, value)


def _scaled_curvature(a: Array) -> Array:
    """a² g″(a), which falls from 1 to ½."""
    small, _, r = _shift(a)
    tail = 0.5 + r * polynomial(_stirling(2), r * r)
    u, w = a * (a + 7), 2 * a + 7
    value, slope = polynomial(_RISING[1:], u), polynomial((252.0, 56.0, 3.0), u)
    # Σ 1 / (a + k)² over k = 1 … 6 is −(log value)″.
    inner = ((w * slope) ** 2 - value * (2 * slope + w * w * (6 * u + 56))) * (a + 7) ** 2 + value * value
    steps = inner / (value * (a + 7)) ** 2
    return jnp.where(small, 1 + a * (a * (steps + r * r * tail) - 8 * r), tail)


def _is_near(a: Array, gap: Array) -> Array:
    """Where the error of a three-point rule, about (gap / a)⁶, is below that of subtracting."""
    return jnp.abs(gap) < 3 * float(jnp.finfo(a.dtype).eps) ** 0.125 * a


# Three-point Gauss rules on [0, 1], as (node, weight): for the weights 1 and 1 − t.
_LEGENDRE = ((0.5 - 0.15**0.5, 5 / 18), (0.5, 4 / 9), (0.5 + 0.15**0.5, 5 / 18))
_JACOBI = (
    (0.08858795951270394, 0.20093191373895963),
    (0.4094668644407347, 0.22924110635958625),
    (0.787659461760847, 0.06982697990145412),
)


@elementwise(
    lambda c, a, gap: _log_gamma_derivative(2, True)(c),
    lambda c, a, gap: -_log_gamma_derivative(2, True)(a),
    None,
)
def _divergence_slope_in_c(c: Array, a: Array, gap: Array) -> Array:
    nodes = [(a + t * gap, weight) for t, weight in _LEGENDRE]
    integral = sum(weight * (gap / x) * _scaled_curvature(x) / x for x, weight in nodes)
    return jnp.where(_is_near(a, gap), integral, digamma_excess(c) - digamma_excess(a))


def _divergence_slope_in_a(c: Array, a: Array, gap: Array) -> Array:
    return -_log_gamma_derivative(2, True)(a) * known_difference(c, a, gap)


@elementwise(_divergence_slope_in_c, _divergence_slope_in_a, None)
def _excess_divergence(c: Array, a: Array, gap: Array) -> Array:
    nodes = [(a + t * gap, weight) for t, weight in _JACOBI]
    integral = sum(weight * (gap / x) ** 2 * _scaled_curvature(x) for x, weight in nodes)
    (p_c, q_c, s_c), (p_a, q_a, s_a) = _excess_parts(c), _excess_parts(a)
    small, _, r = _shift(a)
    direct = (
        (s_c - s_a) - (c + 1) * log(p_c / p_a) - 0.5 * log(q_c / q_a) - _digamma_rational(a, small, r) * gap
    )
    edge = (jnp.minimum(c, a) == 0) | (jnp.maximum(c, a) == np.inf)
    return jnp.where(edge, jnp.where(c == a, 0, np.inf), jnp.where(_is_near(a, gap), integral, direct))


def excess_divergence(c: ArrayLike, a: ArrayLike, gap: ArrayLike | None = None) -> Array:
    """g(c) − g(a) − g′(a) (c − a) ≥ 0, which written so cancels for c near a.

    `gap` is c − a, where the caller knows it better than the subtraction does; it carries no gradient.
    """
    return _excess_divergence(c, a, difference(c, a) if gap is None else gap)


def _ordered(a: Array, d: Array) -> tuple[Array, Array, Array]:
    """The lower of a and a + d, the higher, and the distance between them."""
    return jnp.where(d < 0, a + d, a), jnp.where(d < 0, a, a + d), jnp.where(d < 0, -d, d)


@elementwise(lambda a, d: digamma_difference(a, d), lambda a, d: digamma(a + d))
def log_gamma_ratio(a: Array, d: Array) -> Array:
    """log Γ(a + d) − log Γ(a), which from JAX's `gammaln` cancels for d small beside a."""
    low, high, step = _ordered(a, d)
    small, z, r = _shift(low)
    both = small & (high < 16)
    z_high = jnp.where(both, high + 8, high)
    r_high, span = 1 / z_high, jnp.where(small & ~both, step - 8, step)
    series, slope = divided_difference(_stirling(0), r * r, r_high * r_high)
    remainders = -(span * r_high) * r * (series + r_high * (r + r_high) * slope)
    value = (z - 0.5) * log1p(span * r) + span * (log(z_high) - 1) + remainders
    rising, slope = divided_difference(_RISING, low * (low + 7), high * (high + 7))
    # Where only the lower end is shifted, a constant above every rising product stands for the higher one's.
    growth = jnp.where(both, step * (low + high + 7) * slope, 2.0**28 - rising) / jnp.abs(rising)
    value -= jnp.where(small, log1p(growth) - jnp.where(both, 0, 28 * math.log(2)), 0)
    value = jnp.where(high == np.inf, step * high, value)
    return jnp.where((d == 0) & (a >= 0), 0, jnp.where(d < 0, -value, value))


def _digamma_difference(a: Array, d: Array) -> Array:
    low, high, step = _ordered(a, d)
    r, r_high = 1 / (low + 8), 1 / (high + 8)
    _, slope = divided_difference([0.0, *_stirling(1)], r * r, r_high * r_high)
    value = log1p(step * r) + (step * r_high) * r * (0.5 + (r + r_high) * slope)
    value += sum(step / (high + k) * (1 / (low + k)) for k in range(7, -1, -1))
    return jnp.where(d < 0, -value, value)


@elementwise(
    lambda a, d: jvp(lambda a: _digamma_difference(a, d), (a,), (jnp.ones_like(a),))[1],
    lambda a, d: trigamma(a + d),
)
def digamma_difference(a: Array, d: Array) -> Array:
    """ψ(a + d) − ψ(a), which from JAX's `digamma` cancels for d small beside a."""
    value = jnp.where(d == 0, 0, jnp.where(d == np.inf, d, _digamma_difference(a, d)))
    return jnp.where((a >= 0) & (a + d >= 0), value, np.nan)


@elementwise(lambda a, b: -digamma_difference(a, b), lambda a, b: -digamma_difference(b, a))
def log_beta(a: Array, b: Array) -> Array:
    """log B(a, b). JAX's `betaln` is slower, and in JAX 0.10 off by 1e-6 near (2, 8)."""
    low, high, total = jnp.minimum(a, b), jnp.maximum(a, b), a + b
    (small_low, z_low, r_low), (small_high, z_high, r_high), (small, z, r) = map(_shift, (low, high, total))
    lone_shift = jnp.where(small_high & ~small, 8, jnp.zeros_like(a))
    shifts = jnp.where(small_low, lone_shift + 8, 0)  # z_low + z_high − z
    value = (z_low - 0.5) * log(z_low * r) - (z_high - 0.5) * log1p((low - lone_shift) * r_high)
    value += (shifts - 0.5) * log(z) - shifts + _HALF_LOG_2PI
    value += _remainder(r_low) + _remainder(r_high) - _remainder(r)
    of_low, of_high, of_total = (jnp.where(x < 8, x * _rising(x), 1) for x in (low, high, total))
    value -= log(of_low * (of_high / of_total))
    return jnp.where(low == 0, np.inf, jnp.where((high == np.inf) & (low > 0), -np.inf, value))


def log_multigamma(a: ArrayLike, dimension: int) -> Array:
    """log Γ_p(a) = ¼ p (p − 1) log π + Σⱼ log Γ(a − j / 2) over j < p. JAX's uses its slow `gammaln`."""
    a = jnp.asarray(a) * 1.0
    halves = jnp.arange(dimension, dtype=a.dtype).reshape((-1,) + (1,) * a.ndim) / 2
    return log_gamma(a[None] - halves).sum(0) + dimension * (dimension - 1) / 4 * math.log(math.pi)
