"""Gamma draws, and the Beta and Dirichlet draws made from them.

Draws that would round onto an edge of the support where the density may be infinite are kept just inside it.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from expfam.numerics.control import any_in_batch
from expfam.numerics.draws.basic import box_muller
from expfam.numerics.draws.bits import Shape, uniforms
from expfam.numerics.draws.calling import aligned, sampler
from expfam.numerics.draws.quadrature import integral
from expfam.numerics.draws.rejection import first_accepted
from expfam.numerics.elementary import log, log1p
from expfam.numerics.special import digamma_excess


@sampler
def gamma(key: Array, concentration: Array, shape: Shape) -> Array:
    """Gamma draws of rate 1, no smaller than the least normal float."""
    return _from_gammas(
        lambda factor, exponent: _above_zero(factor * jnp.exp(exponent)), key, concentration, shape
    )


@sampler
def log_gamma(key: Array, concentration: Array, shape: Shape) -> Array:
    """Logarithms of Gamma draws of rate 1, right where the draws themselves underflow."""
    return _from_gammas(lambda factor, exponent: log(factor) + exponent, key, concentration, shape)


@sampler
def beta(key: Array, a: Array, b: Array, shape: Shape) -> Array:
    """Beta draws, strictly between 0 and 1."""

    def share(factor: Array, exponent: Array) -> Array:
        largest = lax.stop_gradient(jnp.maximum(exponent[0], exponent[1]))
        x, y = (factor[i] * jnp.exp(exponent[i] - largest) for i in range(2))
        # Near 1, x / (x + y) would land on only every other float.
        lesser = jnp.where(x < y, x, y) / (x + y)
        least = jnp.finfo(x.dtype).epsneg
        return jnp.where(x < y, _above_zero(lesser), 1 - jnp.where(lesser < least, least, lesser))

    both = jnp.stack(jnp.broadcast_arrays(aligned(a, shape), aligned(b, shape)))
    return _from_gammas(share, key, both, (2, *shape))


@sampler
def dirichlet(key: Array, concentration: Array, shape: Shape) -> Array:
    """Dirichlet draws of shape `(*shape, K)` for `concentration` of shape `(..., K)`, positive throughout."""

    def shares(factor: Array, exponent: Array) -> Array:
        weights = factor * jnp.exp(exponent - lax.stop_gradient(exponent).max(0, keepdims=True))
        return jnp.moveaxis(_above_zero(weights / weights.sum(0, keepdims=True)), 0, -1)

    # The event axis goes first, since a short last axis does not vectorise.
    size = concentration.shape[-1]
    return _from_gammas(
        shares, key, jnp.moveaxis(aligned(concentration, (*shape, size)), -1, 0), (size, *shape)
    )


def _above_zero(x: Array) -> Array:
    # Next to a reduction, `jnp.maximum` on a CPU can drop a NaN.
    tiny = jnp.finfo(x.dtype).tiny
    return jnp.where(x < tiny, tiny, x)


def _from_gammas(
    finish: Callable[[Array, Array], Array], key: Array, concentration: Array, shape: Shape
) -> Array:
    """`finish(factor, exponent)` of Gamma draws held as factor · exp(exponent).

    That form neither underflows nor loses digits to a logarithm. Below a concentration of 1, Gamma(a) is
    Gamma(a + 1) · U^(1/a); from 1 up the exponent is 0.
    """
    a = aligned(jnp.where(concentration > 0, concentration, jnp.nan), shape)
    small = a < 1
    raised = jnp.where(small, a + 1, a)
    factor = _with_implicit_gradient(first_accepted(_marsaglia_tsang, 2, key, [raised], shape), raised)

    def with_exponent() -> Array:
        u, _ = uniforms(key, shape)
        return finish(factor, jnp.maximum(log(u) * jnp.where(small, 1 / a, 0), jnp.finfo(u.dtype).min))

    return lax.cond(any_in_batch(small), with_exponent, lambda: finish(factor, jnp.zeros(shape)))


def _marsaglia_tsang(radial: Array, angular: Array, a: Array) -> tuple[Array, Array]:
    """For a ≥ 1, from Marsaglia and Tsang, "A simple method for generating gamma variables" (2000)."""
    d = a - 1 / 3
    t = box_muller(radial, angular) * lax.rsqrt(9 * d)
    # The log of the acceptance probability is 3d times what log(1 + t) has beyond its cubic.
    near = jnp.abs(t) < 1 / 64
    series = t**4 * (-1 / 4 + t * (1 / 5 + t * (-1 / 6 + t * (1 / 7 - t / 8))))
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
    slope = x * integral(lambda h: (score + h) * jnp.exp(a * h - x * jnp.expm1(h)), reach)
    return x, slope * tangents[1]
