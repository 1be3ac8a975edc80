"""The KL divergence between Betas or Dirichlets, as excesses of log Γ and deviances that do not cancel."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from expfam.numerics import short
from expfam.numerics.blocks import select
from expfam.numerics.elementary import deviance
from expfam.numerics.shortcuts import mended
from expfam.numerics.special import excess_divergence

Pair = tuple[Array, Array]


def beta_kl(own: Pair, other: Pair) -> Array:
    """For two pairs of concentrations. It takes fewer operations than `dirichlet_kl` on them."""

    def rough(own: Pair, other: Pair) -> tuple[Array, Array]:
        return _beta_kl(own, other, False), _is_lopsided(own, other) | _is_lopsided(own[::-1], other[::-1])

    def careful(own: Pair, other: Pair) -> Array:
        own, other = select(own[0] > own[1], (own, other), (own[::-1], other[::-1]))
        return _beta_kl(own, other, True)

    return mended(rough, careful, own, other)


def dirichlet_kl(own: Array, other: Array) -> Array:
    """For two vectors of concentrations."""
    return mended(lambda a, c: _dirichlet_kl(a, c, False), lambda a, c: _dirichlet_kl(a, c, True)[0], own, other)


def _is_lopsided(own: Pair, other: Pair) -> Array:
    """Whether the excess's divergence at the major concentration is almost that at the total.

    Each pair is the major concentration and the sum of the rest.
    """
    (a, b), (c, d), reach = own, other, jnp.finfo(own[0].dtype).eps ** 0.37
    return (b < reach * a) & (d < reach * c) & (jnp.abs(c - a) > b)


def _major_divergence(own: Pair, other: Pair, step: Array, lopsided: bool) -> Array:
    """The difference of those two divergences. `step` is the change in the sum of the rest."""
    (a, b), (c, d) = own, other
    if not lopsided:
        return excess_divergence(c, a) - excess_divergence(c + d, a + b, (c - a) + step)
    middle = functools.partial(excess_divergence, gap=(c - a) + step / 2)
    return -jax.jvp(middle, (c + d / 2, a + b / 2), (d, b))[1]


def _beta_kl(own: Pair, other: Pair, lopsided: bool) -> Array:
    (a, b), (c, d) = own, other
    x, y = a / (a + b), b / (a + b)
    near = (jnp.abs(c - a) < c) & (jnp.abs(d - b) < d)
    gap = jnp.where(near, c - a, c) * y - jnp.where(near, d - b, d) * x
    excess = _major_divergence(own, other, d - b, lopsided) + excess_divergence(d, b)
    return excess + deviance(c, (c + d) * x, gap) + deviance(d, (c + d) * y, -gap)


def _dirichlet_kl(a: Array, c: Array, lopsided: bool) -> tuple[Array, Array]:
    """The divergence, and whether it is lopsided. A concentration over half the total is the major one."""
    total, near = short.total(a), short.every(lambda a, c: jnp.abs(c - a) < c, a, c)

    def split(values: Callable[[Array, Array], Array]) -> Pair:
        major = short.total_of(lambda a, c: jnp.where(2 * a > total, values(a, c), 0), a, c)
        return major, short.total_of(lambda a, c: jnp.where(2 * a > total, 0, values(a, c)), a, c)

    def step(a: Array, c: Array) -> Array:
        return jnp.where(near, c - a, c)

    def gap(a: Array, c: Array) -> Array:
        return step(a, c) - growth * (a / total)

    def term(a: Array, c: Array) -> Array:
        excess = jnp.where((2 * a > total) & lopsided, 0, excess_divergence(c, a))
        return excess + deviance(c, sum(other) * (a / total), jnp.where(2 * a > total, -minor_gaps, gap(a, c)))

    own, other, steps = split(lambda a, _: a), split(lambda _, c: c), split(lambda a, c: c - a)
    growth = short.total_of(step, a, c)
    minor_gaps = split(gap)[1]
    if lopsided:
        shared = _major_divergence(own, other, steps[1], lopsided)
    else:
        shared = -excess_divergence(other[0] + other[1], total, steps[0] + steps[1])
    return short.total_of(term, a, c) + shared, _is_lopsided(own, other)
