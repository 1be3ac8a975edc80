"""The log-gamma function and its relatives, for arguments ≥ 0: elementwise and branch-free.

All of them come from one step of Γ(a + 1) = a Γ(a) and Stirling's formula at z = a + 1,

    log Γ(a) = (a + ½) log z − z + ½ log 2π + S(z) − log a,

in which the remainder S is a polynomial in r = 1 / z over the whole of z ≥ 1. The *excess*
g(a) = log Γ(a) − a log a + a is log Γ without its large part: densities and divergences written in g and
`deviance` do not cancel.
"""

import functools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array, jvp
from jax.typing import ArrayLike
from numpy.polynomial import Chebyshev, Polynomial

from expfam.numerics.elementary import difference, known_difference, log, log1p, log1p_deficit_series
from expfam.numerics.elementwise import Function, divided_differences, elementwise, fusable, polynomial

HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
_STIRLING_SERIES = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188)


@functools.cache
def _remainder_coefficients(order: int, dtype: np.dtype, power: int = 0) -> list[float]:
    """r^power z^(order + 1) |S⁽ᵒʳᵈᵉʳ⁾(z)| in powers of r − ½, interpolated to the precision of the dtype."""

    def scaled_remainder(w: np.ndarray) -> np.ndarray:
        # S(z) − S(z + 1) = Σⱼ (2z + 1)⁻²ʲ / (2j + 1) carries z to where Stirling's series is exact.
        z = 1 / (w + 0.5)
        middles = z[:, None] + np.arange(32) + 0.5
        steps = sum(
            math.perm(j + order - 1, order) / (j + 1) / 2.0**j / middles ** (j + order) for j in range(60, 0, -2)
        )
        tail = sum(
            c * math.perm(2 * k + order, order) / (z + 32) ** (2 * k + 1 + order)
            for k, c in enumerate(_STIRLING_SERIES)
        )
        return z ** (order + 1) * (np.sum(steps, axis=1) + tail)

    degree = 18 + 3 * order if dtype == np.float64 else 7 + order
    fit = Chebyshev.interpolate(scaled_remainder, degree, domain=(-0.5, 0.5)).convert(kind=Polynomial)
    return [float(c) for c in (fit * Polynomial([0.5, 1]) ** power).coef]


def _remainder(order: int, r: Array) -> Array:
    """z^(order + 1) |S⁽ᵒʳᵈᵉʳ⁾(z)| at z = 1 / r."""
    return polynomial(_remainder_coefficients(order, r.dtype), r - 0.5)


def stirling_remainder(z: Array) -> Array:
    """S(z) for z ≥ 1. It has no derivative rule, and is for functions that state their own."""
    r = _reciprocal(z)
    return r * _remainder(0, r)


def _remainder_differences(order: int, *points: Array) -> list[Array]:
    """The divided differences of |S⁽ᵒʳᵈᵉʳ⁾| as a function of r."""
    coefficients = _remainder_coefficients(order, points[0].dtype, order + 1)
    return divided_differences(coefficients, *(r - 0.5 for r in points))


def _reciprocal(a: Array) -> Array:
    """1 / |a|, so that −0 counts as 0."""
    return fusable(1 / jnp.abs(a))


def _nonnegative(a: Array, value: Array) -> Array:
    return jnp.where(a >= 0, value, np.nan)


def _at_most(a: Array, limit: float) -> Array:
    return jnp.where(a > limit, limit, a)


def _finite(a: Array) -> Array:
    return _at_most(a, float(jnp.finfo(a.dtype).max))


@elementwise(lambda a: digamma(a))
def log_gamma(a: Array) -> Array:
    """log Γ(a). JAX's is several times slower.

    >>> print(f"{log_gamma(5.0):.12f}")
    3.178053830348
    """
    value = (a + 0.5) * (log(a + 1) - 1) - log(_finite(a)) + (stirling_remainder(a + 1) + (HALF_LOG_2PI - 0.5))
    return jnp.where((a == 1) | (a == 2), 0, value)


def _digamma_tail(a: Array) -> Array:
    """log(a + 1) − ψ(a)."""
    r = _reciprocal(a + 1)
    return _nonnegative(a, _reciprocal(a) + r * (0.5 + r * _remainder(1, r)))


@elementwise(lambda a: trigamma(a))
def digamma(a: Array) -> Array:
    """ψ(a), the derivative of log Γ. JAX's is over ten times slower."""
    return log(a + 1) - _digamma_tail(a)


@functools.cache
def _log_gamma_derivative(order: int, excess: bool) -> Function:
    """A derivative, the second or higher, of log Γ or of its excess. Its terms all have one sign."""

    @elementwise(lambda a: _log_gamma_derivative(order + 1, excess)(a))
    def derivative(a: Array) -> Array:
        inverse, r, n = _reciprocal(a), _reciprocal(a + 1), order - 2
        if excess:  # the nth derivative of 1 / (a² z)
            poles = sum((k + 1) * inverse ** (k + 2) * r ** (n + 1 - k) for k in range(n + 1))
        else:
            poles = (n + 1) * inverse**order + r ** (n + 1)
        tail = r**order * (math.factorial(n + 1) / 2 + r * _remainder(order, r))
        return _nonnegative(a, (-1) ** order * (math.factorial(n) * poles + tail))

    return derivative


def trigamma(a: ArrayLike) -> Array:
    """ψ′(a). JAX's `polygamma` is over ten times slower."""
    return _log_gamma_derivative(2, False)(a)


@elementwise(lambda a: digamma_excess(a))
def log_gamma_excess(a: Array) -> Array:
    """g(a) = log Γ(a) − a log a + a, which from JAX's `gammaln` cancels for large a."""
    capped = _at_most(a, 1e30)
    step = (capped + 1) * log1p(_reciprocal(capped))
    return _nonnegative(a, step - 0.5 * log(a + 1) + (stirling_remainder(a + 1) + (HALF_LOG_2PI - 1)))


@elementwise(lambda a: _log_gamma_derivative(2, True)(a))
def digamma_excess(a: Array) -> Array:
    """g′(a) = ψ(a) − log a, which from JAX's `digamma` cancels for large a."""
    return log1p(_finite(_reciprocal(a))) - _digamma_tail(a)


@elementwise(lambda a: 1 / a + (1 - a) * _log_gamma_derivative(2, True)(a))
def gamma_entropy(a: Array) -> Array:
    """a + log Γ(a) + (1 − a) ψ(a), which written so cancels for large a, from one logarithm."""
    logarithm = log(jnp.sqrt(a + 1) * (1 + _reciprocal(a)))
    return logarithm + (a - 1) * _digamma_tail(a) + (stirling_remainder(a + 1) + (HALF_LOG_2PI - 1))


def _log_factorial_slope(k: Array) -> Array:
    return digamma_excess(k + 1) + log1p(jnp.where(k == 0, k, 1 / jnp.where(k == 0, 1, k)))


@elementwise(_log_factorial_slope)
def log_factorial_excess(k: Array) -> Array:
    """log k! − k log k + k for real k ≥ 0, which from JAX's `gammaln` cancels for large k.

    At k = 0 the slope leaves out the infinite −log k, as that of `deviance` does, so their sum's is true.
    """
    capped = _at_most(k, 1e30)
    value = capped * log1p(_reciprocal(capped)) + 0.5 * log(k + 1) + (stirling_remainder(k + 1) + (HALF_LOG_2PI - 1))
    return jnp.where(k == 0, 0, _nonnegative(k, value))


def _log1p_deficit(t: Array, one_plus_t: Array) -> Array:
    """t − log(1 + t)."""
    series, reach = log1p_deficit_series(t, 6)
    return jnp.where(jnp.abs(t) < reach, series, (one_plus_t - 1) - log(one_plus_t))


def _growth(c: Array, a: Array, gap: Array) -> tuple[Array, Array]:
    """τ, the relative growth of x / (x + 1) from a to c, and τ − log(1 + τ)."""
    r_c, inverse = _reciprocal(c + 1), _reciprocal(a)
    growth = gap * r_c * inverse
    return growth, _log1p_deficit(growth, c * r_c * (1 + inverse))


@elementwise(
    lambda c, a, gap: _log_gamma_derivative(2, True)(c),
    lambda c, a, gap: -_log_gamma_derivative(2, True)(a),
    None,
)
def _divergence_slope_in_c(c: Array, a: Array, gap: Array) -> Array:
    r_a, r_c = _reciprocal(a + 1), _reciprocal(c + 1)
    growth, deficit = _growth(c, a, gap)
    return deficit + growth / c + gap * r_a * r_c * (0.5 + _remainder_differences(1, r_a, r_c)[1])


def _divergence_slope_in_a(c: Array, a: Array, gap: Array) -> Array:
    return -_log_gamma_derivative(2, True)(a) * known_difference(c, a, gap)


@elementwise(_divergence_slope_in_c, _divergence_slope_in_a, None)
def _excess_divergence(c: Array, a: Array, gap: Array) -> Array:
    # The divergences of the three convex parts of g: (a + 1) log(1 + 1 / a), −½ log z and S(z).
    r_a, r_c = _reciprocal(a + 1), _reciprocal(c + 1)
    t = gap * r_a
    _, slope, bend = _remainder_differences(0, r_a, r_a, r_c)
    value = (c + 1) * _growth(c, a, gap)[1] + 0.5 * _log1p_deficit(t, (c + 1) * r_a)
    value += t * (t * r_c) * (slope + r_c * bend)
    # The sum is NaN only on an edge, where the divergence is infinite.
    value = jnp.where(value >= 0, value, jnp.where(c == a, 0, np.inf))
    return jnp.where((c >= 0) & (a >= 0), value, np.nan)


def excess_divergence(c: ArrayLike, a: ArrayLike, gap: ArrayLike | None = None) -> Array:
    """g(c) − g(a) − g′(a) (c − a) ≥ 0, which written so cancels for c near a.

    `gap` is c − a, where the caller knows it better than the subtraction does; it carries no gradient.
    """
    return _excess_divergence(c, a, difference(c, a) if gap is None else gap)


def _ordered(a: Array, d: Array) -> tuple[Array, Array, Array]:
    """The lower of a and a + d, the higher, and the distance between them."""
    return jnp.where(d < 0, a + d, a), jnp.where(d < 0, a, a + d), jnp.where(d < 0, -d, d)


def _oriented(a: Array, d: Array, rise: Array) -> Array:
    """A difference from a to a + d, given the one from the lower of them to the higher."""
    value = jnp.where(d == 0, 0, jnp.where(d == np.inf, d, jnp.where(d < 0, -rise, rise)))
    return jnp.where((a >= 0) & (a + d >= 0), value, np.nan)


@elementwise(lambda a, d: digamma_difference(a, d), lambda a, d: digamma(a + d))
def log_gamma_ratio(a: Array, d: Array) -> Array:
    """log Γ(a + d) − log Γ(a), which from JAX's `gammaln` cancels for d small beside a."""
    low, high, step = _ordered(a, d)
    r, r_high = _reciprocal(low + 1), _reciprocal(high + 1)
    # The first branch serves where step × r would underflow.
    rise = jnp.where(step * r < 1e-20, step * (1 - 0.5 * r), (low + 0.5) * log1p(step * r))
    rise += step * (log(high + 1) - 1)
    rise -= step * r_high * r * _remainder_differences(0, r, r_high)[1]
    # step / low is scaled where it would overflow; if it still does, the terms above swamp its logarithm.
    tiny = float(jnp.finfo(a.dtype).tiny)
    overflows = step * tiny > low
    rise -= log1p(_finite(step * _reciprocal(jnp.where(overflows, low * tiny**-0.75, low))))
    rise += jnp.where(overflows, jnp.where(low == 0, -np.inf, 0.75 * math.log(tiny)), 0)
    return _oriented(a, d, rise)


def _digamma_rise(low: Array, high: Array, step: Array) -> Array:
    r, r_high = _reciprocal(low + 1), _reciprocal(high + 1)
    tails = step * r_high * r * (0.5 + _remainder_differences(1, r, r_high)[1])
    return log1p(step * r) + step / high * _reciprocal(low) + tails


def _trigamma_difference(a: Array, d: Array) -> Array:
    low, high, step = _ordered(a, d)
    one = jnp.ones_like(a)
    _, rise = jvp(functools.partial(_digamma_rise, step=step), (low, high), (one, one))
    return jnp.where(d < 0, -rise, rise)


@elementwise(_trigamma_difference, lambda a, d: trigamma(a + d))
def digamma_difference(a: Array, d: Array) -> Array:
    """ψ(a + d) − ψ(a), which from JAX's `digamma` cancels for d small beside a."""
    return _oriented(a, d, _digamma_rise(*_ordered(a, d)))


@elementwise(lambda a, b: -digamma_difference(a, b), lambda a, b: -digamma_difference(b, a))
def log_beta(a: Array, b: Array) -> Array:
    """log B(a, b). JAX's `betaln` is slower."""
    low, high = jnp.minimum(a, b), jnp.maximum(a, b)
    r_high, r = _reciprocal(high + 1), _reciprocal(a + b + 1)
    value = low * log((low + 1) * r) - (high + 0.5) * log1p(low * r_high)
    value += log(jnp.sqrt(low + 1) / low * (1 + low / high)) + (HALF_LOG_2PI - 1)
    value += stirling_remainder(low + 1) + stirling_remainder(high + 1) - stirling_remainder(a + b + 1)
    return jnp.where(low == 0, np.inf, _nonnegative(low, jnp.where(high == np.inf, -np.inf, value)))


def log_multigamma(a: ArrayLike, dimension: int) -> Array:
    """log Γ_p(a) = ¼ p (p − 1) log π + Σⱼ log Γ(a − j / 2) over j < p. JAX's uses its slow `gammaln`."""
    a = jnp.asarray(a) * 1.0
    halves = jnp.arange(dimension, dtype=a.dtype).reshape((-1,) + (1,) * a.ndim) / 2
    return log_gamma(a[None] - halves).sum(0) + dimension * (dimension - 1) / 4 * math.log(math.pi)
