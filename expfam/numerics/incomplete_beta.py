"""The regularised incomplete beta function and its inverse."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jax.typing import ArrayLike

from expfam.numerics import tail_expansions as expansions
from expfam.numerics.control import where_needed
from expfam.numerics.elementary import deviance, log
from expfam.numerics.roots import invert_tails
from expfam.numerics.special import log_beta, log_gamma_excess, log_gamma_ratio


@jax.jit
def beta_tails(a: ArrayLike, b: ArrayLike, x: ArrayLike, y: ArrayLike | None = None) -> tuple[Array, Array]:
    """(I_x(a, b), 1 − I_x(a, b)), each to relative accuracy. Arguments broadcast.

    Pass y = 1 − x where it is known better than by subtraction; the smaller of the two is then believed.
    JAX's `betainc` is wrong for large shapes (2.19 for a Binomial of 2e9) and has no derivative in a or b.

    >>> print("{:.6f} {:.6e}".format(*beta_tails(2.0, 3.0, 1.0, 1e-20)))
    1.000000 4.000000e-60
    """
    (a, b, x, y), dtype = expansions.widened(a, b, x, 1 - jnp.asarray(x) if y is None else y)
    flip = y < x
    smaller = jnp.where(flip | jnp.isnan(y), y, x)
    signed = _signed_tail(jnp.where(flip, b, a), jnp.where(flip, a, b), smaller)
    lower, upper = expansions.both_tails(jnp.where(flip, -signed, signed))
    return lower.astype(dtype), upper.astype(dtype)


@jax.jit
def beta_quantile(a: ArrayLike, b: ArrayLike, p: ArrayLike, q: ArrayLike) -> tuple[Array, Array]:
    """The (x, 1 − x) with `beta_tails(a, b, x)` = (p, q), where p + q = 1. Arguments broadcast.

    JAX has no inverse that keeps the digits of both x and 1 − x.

    >>> print("{:.6f} {:.6e}".format(*beta_quantile(2.0, 3.0, 1.0, 4e-60)))
    1.000000 1.000000e-20
    """
    (a, b, p, q), dtype = expansions.widened(a, b, p, q)
    highest = 0.5 / float(jnp.finfo(a.dtype).tiny)

    # The unknown is the odds x/(1 − x), which hold the digits of both.
    def law(odds: Array) -> tuple[Array, Array, Array]:
        x, y = _from_odds(odds)
        lower, upper = beta_tails(a, b, x, y)
        return lower, upper, _log_kernel(a, b, x, y, a * y - b * x) - log(odds)

    guess = jnp.clip(_guess(*lax.stop_gradient((a, b, p, q))), 0.5 / highest, highest / 2)
    odds = invert_tails(law, p, q, 0.0, highest, guess)
    x, y = _from_odds(odds)
    return x.astype(dtype), jnp.where(odds == highest, 0, y).astype(dtype)


def _from_odds(odds: Array) -> tuple[Array, Array]:
    y = 1 / (1 + odds)
    return jnp.where(odds < 1, odds * y, 1 - y), y


def _guess(a: Array, b: Array, p: Array, q: Array) -> Array:
    """The odds by Paulson's ratio of cubes, within the bounds that the power laws at the two ends give."""
    z = expansions.rough_normal_quantile(p, q)
    var_a, var_b = 1 / (9 * a), 1 / (9 * b)
    mean_a, mean_b = 1 - var_a, 1 - var_b
    root = z * jnp.sqrt(mean_a**2 * var_b + mean_b**2 * var_a - z**2 * var_a * var_b)
    ratio = (mean_a * mean_b + root) / (mean_b**2 - z**2 * var_b)
    log_normaliser = log_beta(a, b)
    least = jnp.exp((log(p * a) + log_normaliser) / a)
    most = jnp.exp(-(log(q * b) + log_normaliser) / b)
    left, right = least * (a + b) / (a + 1), (a + b) / (b + 1) / most  # The bounds' relative errors.
    by_bound = jnp.where(left < right, least * (1 + left), most / (1 + right))
    usable = (ratio > 0) & (jnp.minimum(left, right) > 0.1)
    return jnp.where(usable, jnp.clip(a / b * ratio**3, least, most), by_bound)


def _log_kernel(a: Array, b: Array, x: Array, y: Array, gap: Array) -> Array:
    """log(xᵃ yᵇ / B(a, b)), given gap = a − (a + b)x."""
    # The deviance is homogeneous, and scaling it keeps (a + b)x from underflowing.
    scale = jnp.where(a + b < 1, 1 / jnp.finfo(a.dtype).eps, 1)
    total, gap = (a + b) * scale, gap * scale
    return _log_peak(a, b) - (deviance(a * scale, total * x, gap) + deviance(b * scale, total * y, -gap)) / scale


def _log_peak(a: Array, b: Array) -> Array:
    return log_gamma_excess(a + b) - log_gamma_excess(a) - log_gamma_excess(b)


def _gap(a: Array, b: Array, x: Array) -> Array:
    """a − (a + b)x from exact partial products: at shapes of 1e15 a rounded one costs nine digits."""
    limits = jnp.finfo(x.dtype)

    def halves(value: Array) -> tuple[Array, Array]:
        head = lax.reduce_precision(lax.stop_gradient(value), limits.nexp, limits.nmant // 2 - 1)
        return head, value - head

    total = a + b
    lost = lax.stop_gradient(jnp.minimum(a, b) - (total - jnp.maximum(a, b)))
    (total_head, total_rest), (x_head, x_rest) = halves(total), halves(x)
    return a - total_head * x_head - total_head * x_rest - total_rest * x - lost * x


@jax.jit
def _evaluate(a: Array, b: Array, x: Array) -> Array:
    """I_x(a, b) or I_x(a, b) − 1, whichever is computed directly, for x ≤ 1/2."""
    on_edge, valid = x <= 0, (a > 0) & (b > 0)
    x = jnp.where(on_edge, 0.5, x)
    y, gap, least = 1 - x, _gap(a, b, x), jnp.minimum(a, b)
    is_lower = gap + expansions.lower_reach(least) * (y - x) > 0
    side = jnp.where(is_lower, 1, -1)
    fraction = expansions.continued_fraction(
        jnp.where(is_lower, a, b),
        jnp.where(is_lower, x, y),
        jnp.where(is_lower, b * x, a * y),
        side * gap,
        expansions.fraction_depth(least, is_lower),
    )
    tail = side * jnp.exp(_log_kernel(a, b, x, y, gap)) / fraction

    small = is_lower & (a < expansions.SMALL)
    large = expansions.near_large_mean(least, gap, _deviation(a, b))

    def by_series() -> Array:
        first, second, point = jnp.where(small, a, 1), jnp.where(small, b, 1), jnp.where(small, x, 0.5)
        log_front = first * log(point) + log_gamma_ratio(second, first) - log_gamma_ratio(1.0, first)
        return expansions.smaller_tail(log_front + expansions.log_power_series(first, point, second * point))

    def by_quadrature() -> Array:
        first, second, start = jnp.where(large, a, 1e4), jnp.where(large, b, 1e4), jnp.where(large, gap, 0)
        side = jnp.where(start > 0, 1, -1)

        def density(gap: Array) -> Array:
            left, right = first - gap, second + gap
            return jnp.exp(-deviance(first, left, gap) - deviance(second, right, -gap)) * (1 / left + 1 / right)

        mass = expansions.integrate_tail(density, start, side * _deviation(first, second))
        return side * mass * jnp.exp(_log_peak(first, second))

    tail = where_needed(large, by_quadrature, where_needed(small, by_series, tail))
    return jnp.where(valid, jnp.where(on_edge, 0, tail), jnp.nan)


def _deviation(a: Array, b: Array) -> Array:
    """The standard deviation of the gap, for large shapes."""
    return jnp.sqrt(a * (b / (a + b)))


_signed_tail = jax.custom_jvp(expansions.blockwise(_evaluate))


def _signed_tail_jvp(primals: tuple[Array, Array, Array], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    (a, b, x), x_dot = primals, tangents[2]
    tangent = expansions.forward_tangent(_evaluate, primals, tangents[:2])
    if not isinstance(x_dot, SymbolicZero):
        inner = jnp.where(x <= 0, 0.5, x)
        density = jnp.exp(_log_kernel(a, b, inner, 1 - inner, _gap(a, b, inner)) - log(inner * (1 - inner)))
        tangent += jnp.where(x <= 0, jnp.where((x == 0) & (a == 1), b, 0), density) * x_dot
    return _signed_tail(a, b, x), tangent


_signed_tail.defjvp(_signed_tail_jvp, symbolic_zeros=True)
