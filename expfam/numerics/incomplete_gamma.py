"""The regularised incomplete gamma function and its inverse."""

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
from expfam.numerics.special import log_gamma, log_gamma_excess, log_gamma_ratio


@jax.jit
def gamma_tails(a: ArrayLike, x: ArrayLike) -> tuple[Array, Array]:
    """(P, Q) = (γ(a, x), Γ(a, x)) / Γ(a), each to relative accuracy. Arguments broadcast.

    JAX's `gammainc` loses digits and takes time without bound as a grows, and has no second derivative in a.

    >>> print("{:.6f} {:.6e}".format(*gamma_tails(2.0, 100.0)))
    1.000000 3.757277e-42
    """
    (a, x), dtype = expansions.widened(a, x)
    lower, upper = expansions.both_tails(_signed_tail(a, x))
    return lower.astype(dtype), upper.astype(dtype)


@jax.jit
def gamma_quantile(a: ArrayLike, p: ArrayLike, q: ArrayLike) -> Array:
    """The x with `gamma_tails(a, x)` = (p, q), where p + q = 1. Arguments broadcast.

    JAX has no inverse that takes the upper tail's mass as well.

    >>> print(f"{gamma_quantile(2.0, 0.5, 0.5):.9f}")
    1.678346990
    """
    (a, p, q), dtype = expansions.widened(a, p, q)

    def law(x: Array) -> tuple[Array, Array, Array]:
        lower, upper = gamma_tails(a, x)
        return lower, upper, _log_kernel(a, x, a - x) - log(x)

    return invert_tails(law, p, q, 0.0, jnp.inf, _guess(*lax.stop_gradient((a, p, q)))).astype(dtype)


def _guess(a: Array, p: Array, q: Array) -> Array:
    """Wilson and Hilferty's cube, or the bound from P ≤ xᵃ/Γ(a + 1) where that is larger."""
    variance = 1 / (9 * a)
    cube = a * (1 - variance + expansions.rough_normal_quantile(p, q) * jnp.sqrt(variance)) ** 3
    bound = jnp.exp((log(p) + log_gamma(a + 1)) / a)
    return jnp.maximum(jnp.maximum(cube, bound * (1 + bound / (a + 1))), jnp.finfo(a.dtype).tiny)


def _log_kernel(a: Array, x: Array, gap: Array) -> Array:
    """log(xᵃ e⁻ˣ / Γ(a)), given gap = a − x."""
    return -deviance(a, x, gap) - log_gamma_excess(a)


@jax.jit
def _evaluate(a: Array, x: Array) -> Array:
    """P or −Q, whichever is computed directly."""
    edge = jnp.where(x <= 0, 0.0, -0.0)
    on_edge, valid = (x <= 0) | (x == jnp.inf), a > 0
    x = jnp.where(on_edge, 1, x)
    gap, deviation = a - x, jnp.sqrt(a)
    is_lower = gap + expansions.lower_reach(a) > 0
    side = jnp.where(is_lower, 1, -1).astype(x.dtype)
    fraction = expansions.continued_fraction(
        jnp.where(is_lower, a, jnp.inf),
        (1 - side) / 2,
        jnp.where(is_lower, x, a),
        side * gap,
        expansions.fraction_depth(a, is_lower),
    )
    tail = side * jnp.exp(_log_kernel(a, x, gap)) / fraction

    small = is_lower & (a < expansions.SMALL)
    large = expansions.near_large_mean(a, gap, deviation)

    def by_series() -> Array:
        shape, point = jnp.where(small, a, 1), jnp.where(small, x, 1)
        series = expansions.log_power_series(shape, jnp.zeros_like(point), point)
        return expansions.smaller_tail(shape * log(point) - log_gamma_ratio(1.0, shape) + series)

    def by_quadrature() -> Array:
        shape, start = jnp.where(large, a, 1e4), jnp.where(large, gap, 0)
        side = jnp.where(start > 0, 1, -1)
        mass = expansions.integrate_tail(
            lambda gap: jnp.exp(-deviance(shape, shape - gap, gap)) / (shape - gap),
            start,
            side * jnp.sqrt(shape),
        )
        return side * mass * jnp.exp(-log_gamma_excess(shape))

    tail = where_needed(large, by_quadrature, where_needed(small, by_series, tail))
    return jnp.where(valid, jnp.where(on_edge, edge, tail), jnp.nan)


_signed_tail = jax.custom_jvp(expansions.blockwise(_evaluate))


def _signed_tail_jvp(primals: tuple[Array, Array], tangents: tuple[Any, Any]) -> tuple[Array, Array]:
    (a, x), (a_dot, x_dot) = primals, tangents
    tangent = expansions.forward_tangent(_evaluate, primals, [a_dot])
    if not isinstance(x_dot, SymbolicZero):
        on_edge = (x <= 0) | (x == jnp.inf)
        inner = jnp.where(on_edge, 1, x)
        density = jnp.exp(_log_kernel(a, inner, a - inner) - log(inner))
        tangent += jnp.where(on_edge, (x == 0) & (a == 1), density) * x_dot
    return _signed_tail(a, x), tangent


_signed_tail.defjvp(_signed_tail_jvp, symbolic_zeros=True)
