"""Gamma draws, and the Beta and Dirichlet draws made from them.

Draws that would round onto an edge of the support where the density may be infinite are kept just inside it.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from expfam.numerics.control import where_needed
from expfam.numerics.draws.basic import box_muller
from expfam.numerics.draws.bits import Counter, Shape, positions, uniforms
from expfam.numerics.draws.calling import sampler, spread
from expfam.numerics.draws.quadrature import integral
from expfam.numerics.draws.rejection import first_accepted
from expfam.numerics.elementary import log, log1p
from expfam.numerics.special import digamma_excess


@sampler
def gamma(key: Array, concentration: Array, shape: Shape) -> Array:
    """Gamma draws of rate 1, no smaller than the least normal float."""
    factor, exponent = _factor_and_exponent(key, concentration, shape)
    return _above_zero(factor * jnp.exp(exponent))


@sampler
def log_gamma(key: Array, concentration: Array, shape: Shape) -> Array:
    """Logarithms of Gamma draws of rate 1, right where the draws themselves underflow."""
    factor, exponent = _factor_and_exponent(key, concentration, shape)
    return log(factor) + exponent


@sampler
def beta(key: Array, a: Array, b: Array, shape: Shape) -> Array:
    """Beta draws, strictly between 0 and 1."""
    both = jnp.stack([jnp.broadcast_to(a, shape), jnp.broadcast_to(b, shape)])
    factor, exponent = _factor_and_exponent(key, both, both.shape)
    largest = lax.stop_gradient(jnp.maximum(exponent[0], exponent[1]))
    x, y = (factor[i] * jnp.exp(exponent[i] - largest) for i in range(2))
    share = jnp.minimum(x, y) / (x + y)
    return jnp.minimum(_above_zero(jnp.where(x < y, share, 1 - share)), 1 - jnp.finfo(x.dtype).epsneg)


@sampler
def dirichlet(key: Array, concentration: Array, shape: Shape) -> Array:
    """Dirichlet draws of shape `(*shape, K)` for `concentration` of shape `(..., K)`, positive throughout."""
    factor, exponent = _factor_and_exponent(key, concentration, (*shape, concentration.shape[-1]))
    weights = factor * jnp.exp(exponent - lax.stop_gradient(exponent).max(-1, keepdims=True))
    return _above_zero(weights / weights.sum(-1, keepdims=True))


def _above_zero(x: Array) -> Array:
    return jnp.maximum(x, jnp.finfo(x.dtype).tiny)


def _factor_and_exponent(key: Array, concentration: Array, shape: Shape) -> tuple[Array, Array]:
    """Gamma draws as factor · exp(exponent), which neither underflows nor loses digits to a logarithm.

    Below a concentration of 1, Gamma(a) is Gamma(a + 1) · U^(1/a); from 1 up the exponent is 0.
    """
    a = spread(jnp.where(concentration > 0, concentration, jnp.nan), shape)
    small = a < 1
    raised = jnp.where(small, a + 1, a)
    factor = _with_implicit_gradient(first_accepted(_marsaglia_tsang, key, [raised], shape), raised)

    def exponent() -> Array:
        (u,) = uniforms(Counter(key, positions(shape), stream=1), 1)
        return jnp.maximum(log(u) / a, jnp.finfo(u.dtype).min)

    return factor, where_needed(small, exponent, jnp.zeros(shape))


def _marsaglia_tsang(counter: Counter, a: Array) -> tuple[Array, Array]:
    """The proposal of Marsaglia and Tsang, "A simple method for generating gamma variables" (2000), for a ≥ 1."""
    radial, angular, level = uniforms(counter, 3)
    d = a - 1 / 3
    t = box_muller(radial, angular) * lax.rsqrt(9 * d)
    # The log of the acceptance probability is 3d times what log(1 + t) has beyond its cubic.
    near = jnp.abs(t) < 1 / 64
    series = t**4 * (-1 / 4 + t * (1 / 5 + t * (-1 / 6 + t * (1 / 7 - t / 8))))
    remainder = jnp.where(near, series, log(1 + t) - t * (1 + t * (-1 / 2 + t / 3)))
    candidate = jnp.where(near, d + d * t * (3 + t * (3 + t)), d * (1 + t) ** 3)
    return candidate, (t <= -1) | (level > jnp.exp(3 * d * remainder))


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
    slope = x * integral(lambda h: (score + h) * jnp.exp(a * h - x * jnp.expm1(h)), reach)
    return x, slope * tangents[1]
