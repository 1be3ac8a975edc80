"""Gamma draws, and the Beta and Dirichlet draws made from them.

A Gamma draw is held as factor · exp(exponent), which neither underflows nor loses digits to a logarithm.
Below a concentration of 1, Gamma(a) is Gamma(a + 1) · U^(1/a); from 1 up the exponent is 0.

Draws that would round onto an edge of the support where the density may be infinite are kept just inside it.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from expfam.numerics.control import any_in_batch, where_needed
from expfam.numerics.draws.basic import box_muller, uniform
from expfam.numerics.draws.bits import Shape, uniforms
from expfam.numerics.draws.calling import aligned, sampler
from expfam.numerics.draws.quadrature import integral
from expfam.numerics.draws.rejection import first_accepted
from expfam.numerics.elementary import expm1_excess, log, log1p, rsqrt
from expfam.numerics.elementwise import polynomial
from expfam.numerics.special import digamma_excess


@sampler
def gamma(key: Array, concentration: Array, shape: Shape) -> Array:
    """Gamma draws of rate 1, no smaller than the least normal float."""
    a = aligned(concentration, shape)
    factor = _factor(key, a, shape)
    return where_needed(a < 1, lambda: _above_zero(factor * jnp.exp(_exponent(uniform(key, shape), a))), factor)


@sampler
def log_gamma(key: Array, concentration: Array, shape: Shape) -> Array:
    """Logarithms of Gamma draws of rate 1, right where the draws themselves underflow."""
    a = aligned(concentration, shape)
    logarithm = log(_factor(key, a, shape))
    return where_needed(a < 1, lambda: logarithm + _exponent(uniform(key, shape), a), logarithm)


@sampler
def beta(key: Array, a: Array, b: Array, shape: Shape) -> Array:
    """Beta draws, strictly between 0 and 1."""
    a, b = jnp.broadcast_arrays(aligned(a, shape), aligned(b, shape))
    factors = _factor(key, jnp.stack([a, b]), (2, *shape))

    def with_exponents() -> Array:
        u, v = uniforms(key, shape)
        lead = _exponent(u, a) - _exponent(v, b)
        ahead = lead > 0
        shrunk = jnp.where(ahead, factors[1], factors[0]) * jnp.exp(jnp.where(ahead, -lead, lead))
        return _share(jnp.where(ahead, factors[0], shrunk), jnp.where(ahead, shrunk, factors[1]))

    return lax.cond(any_in_batch((a < 1) | (b < 1)), with_exponents, lambda: _share(factors[0], factors[1]))


@sampler
def dirichlet(key: Array, concentration: Array, shape: Shape) -> Array:
    """Dirichlet draws of shape `(*shape, K)` for `concentration` of shape `(..., K)`, positive throughout."""
    # The event axis goes first, since a short last axis does not vectorise.
    a = jnp.moveaxis(aligned(concentration, (*shape, concentration.shape[-1])), -1, 0)
    factors = _factor(key, a, (len(a), *shape))

    def with_exponents() -> Array:
        exponents = _exponent(uniform(key, factors.shape), a)
        return factors * jnp.exp(exponents - lax.stop_gradient(exponents).max(0, keepdims=True))

    weights = lax.cond(any_in_batch(a < 1), with_exponents, lambda: factors)
    return jnp.moveaxis(_above_zero(weights / weights.sum(0, keepdims=True)), 0, -1)


def _share(x: Array, y: Array) -> Array:
    """x / (x + y), which written so would land on only every other float near 1."""
    lesser = jnp.where(x < y, x, y) * (1 / (x + y))  # XLA would end a kernel at a shared quotient
    least = jnp.finfo(x.dtype).epsneg
    return jnp.where(x < y, _above_zero(lesser), 1 - jnp.where(lesser < least, least, lesser))


def _above_zero(x: Array) -> Array:
    # Next to a reduction, `jnp.maximum` on a CPU can drop a NaN.
    tiny = jnp.finfo(x.dtype).tiny
    return jnp.where(x < tiny, tiny, x)


def _factor(key: Array, a: Array, shape: Shape) -> Array:
    raised = jnp.where(a >= 1, a, jnp.where(a > 0, a + 1, jnp.nan))
    return _with_implicit_gradient(first_accepted(_marsaglia_tsang, 2, key, [raised], shape), raised)


def _exponent(u: Array, a: Array) -> Array:
    # Kept finite, so that two exponents always have a difference.
    return jnp.maximum(log(u) * jnp.where(a < 1, 1 / a, 0), jnp.finfo(u.dtype).min)


def _marsaglia_tsang(radial: Array, angular: Array, a: Array) -> tuple[Array, Array]:
    """For a ≥ 1, from Marsaglia and Tsang, "A simple method for generating gamma variables" (2000)."""
    d = a - 1 / 3
    t = box_muller(radial, angular) * rsqrt(9 * d)
    # The log of the acceptance probability is 3d times what log(1 + t) has beyond its cubic.
    near = jnp.abs(t) < 1 / 64
    series = t**4 * polynomial((-1 / 4, 1 / 5, -1 / 6, 1 / 7, -1 / 8), t)
    remainder = jnp.where(near, series, log(1 + t) - t * (1 + t * (-1 / 2 + t / 3)))
    candidate = jnp.where(near, d + d * t * (3 + t * (3 + t)), d * (1 + t) ** 3)
    return candidate, jnp.exp(jnp.where(t <= -1, -jnp.inf, 3 * d * remainder))


@jax.custom_jvp
def _with_implicit_gradient(x: Array, a: Array) -> Array:
    return x


@_with_implicit_gradient.defjvp
def _implicit_gradient(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    x, a = _with_implicit_gradient(*primals), primals[1]
    score = log1p((x - a) / a) - digamma_excess(a)
    # Over h = log(t/x), the density falls by a factor of e^36 within this reach.
    width = jnp.sqrt(72 / jnp.maximum(x, a))
    reach = jnp.where(x > a, log1p(width * (1 + width / 2)), -width * (1 + 0.4 * width))

    def integrand(h: Array) -> Array:
        return (score + h) * jnp.exp((a - x) * h - x * expm1_excess(h))

    return x, x * integral(integrand, reach) * tangents[1]
