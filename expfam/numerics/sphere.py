"""The density ∝ exp(κ cos t) on the unit sphere in ℝᵈ, as a function of its concentration κ."""

import functools
import math

import jax
import jax.numpy as jnp
from jax import Array

from expfam.numerics.bessel import bessel_ratio, bessel_ratio_complement, bessel_ratio_slope, log_bessel_i_scaled
from expfam.numerics.curvature import taylor_remainder
from expfam.numerics.shortcuts import mended

_NEWTON_STEPS = 4  # from a start that is never off by more than 7%


def log_mass(d: int, kappa: Array) -> Array:
    """log ∫ exp(κ (cos t − 1)) against surface measure."""
    return log_bessel_i_scaled(d / 2 - 1, kappa) + d / 2 * math.log(2 * math.pi)


def log_partition(d: int, square: Array) -> Array:
    """log ∫ exp(κ cos t) in terms of κ², so that it is smooth at 0."""
    small = square < 1e-6
    kappa = jnp.sqrt(jnp.where(small, 1, square))
    log_area = math.log(2) + d / 2 * math.log(math.pi) - math.lgamma(d / 2)
    near = jnp.where(small, square, 0) / (2 * d)
    return jnp.where(small, log_area + near * (1 - near / (d + 2)), log_mass(d, kappa) + kappa)


def mean_cosine(d: int, kappa: Array) -> Array:
    return bessel_ratio(d / 2 - 1, kappa)


def mean_versine(d: int, kappa: Array) -> Array:
    """E[1 − cos t]."""
    return bessel_ratio_complement(d / 2 - 1, kappa)


def variance_along(d: int, kappa: Array) -> Array:
    """Var[cos t], the slope of the mean cosine."""
    return bessel_ratio_slope(d / 2 - 1, kappa)


def variance_across(d: int, kappa: Array) -> Array:
    """The variance along any axis at right angles to the mean: the mean cosine over κ, written to hold at 0."""
    return 1 / (d + kappa * mean_cosine(d + 2, kappa))


def entropy(d: int, kappa: Array) -> Array:
    return log_mass(d, kappa) + kappa * mean_versine(d, kappa)


def divergence(d: int, kappa: Array, other: Array, versine: Array) -> Array:
    """KL from concentration `kappa` to `other`, where 1 − the cosine between the mean directions is `versine`."""

    def direct(kappa: Array, other: Array) -> tuple[Array, Array]:
        # The variance has no pole closer than about κ + d / 2, so the rule is exact where the differences cancel.
        near = jnp.abs(other - kappa) < (jnp.minimum(kappa, other) + d / 2) / 50
        return log_mass(d, other) - log_mass(d, kappa) + (other - kappa) * mean_versine(d, kappa), near

    def integral(kappa: Array, other: Array) -> Array:
        step = other - kappa
        return step**2 * taylor_remainder(lambda t: variance_along(d, kappa + t * step), step, 3)

    radial = mended(direct, integral, kappa, other)
    return radial + other * mean_cosine(d, kappa) * versine


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def concentration_of(d: int, cosine: Array) -> Array:
    """The κ with this mean cosine; NaN where rounding in a long sum could account for its distance from 1."""
    versine = jnp.where(1 - cosine > jnp.finfo(cosine.dtype).eps ** 0.7, 1 - cosine, jnp.nan)

    def improve(_: Array, kappa: Array) -> Array:
        """Newton's step for the odds cosine / versine, which are nearly linear in κ."""
        own = mean_versine(d, kappa)
        return kappa - (mean_cosine(d, kappa) * versine - cosine * own) * own / (versine * variance_along(d, kappa))

    # The start is from Banerjee, Dhillon, Ghosh and Sra (2005), "Clustering on the unit hypersphere".
    return jax.lax.fori_loop(0, _NEWTON_STEPS, improve, cosine * (d - cosine**2) / (versine * (1 + cosine)))


@concentration_of.defjvp
def _(d: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    kappa = concentration_of(d, *primals)
    return kappa, tangents[0] / variance_along(d, kappa)
