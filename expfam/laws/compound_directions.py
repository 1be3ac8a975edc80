"""Directions drawn about a mean direction that is itself uncertain: the predictives of the directional pairs."""

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core import domains
from expfam.core.batched import Shape
from expfam.core.distribution import Distribution
from expfam.core.parameters import parameter
from expfam.families.directions import axial_matrix, draw_about, versine, versine_between
from expfam.numerics import draws, sphere


def _log_density(d: int, a: Array, b: Array, apart: Array) -> Array:
    """log of the ratio of normalisers at |a μ + b x|, where `apart` is 1 − ⟨μ, x⟩."""
    square = (a - b) ** 2 + 2 * a * b * (2 - apart)
    length = jnp.where(square > 0, jnp.sqrt(jnp.where(square > 0, square, 1)), 0)
    shortfall = 2 * a * b * apart / jnp.where(a + b > 0, a + b + length, 1)  # a + b − length
    return sphere.log_mass(d, length) - sphere.log_mass(d, a) - sphere.log_mass(d, b) - shortfall


class CompoundVonMises(Distribution):
    """x ~ VonMises(m, `concentration`), where m ~ VonMises(`loc`, `loc_concentration`).

    p(x) = I₀(|κ₀ e^(iμ) + κ e^(ix)|) / (2π I₀(κ₀) I₀(κ)). As for `VonMises`, x is taken in [μ − π, μ + π].

    >>> ef.Conjugate(ef.VonMises, ef.VonMises(1.0, 2.0), concentration=5.0).predictive()
    CompoundVonMises(loc=1, loc_concentration=2, concentration=5)
    """

    loc: Array = parameter(domains.circle)
    loc_concentration: Array = parameter(domains.nonnegative)
    concentration: Array = parameter(domains.nonnegative)

    @property
    def support(self) -> domains.Domain:  # type: ignore[override]
        return domains.Circle(self.loc)

    def _log_prob(self, x: Array) -> Array:
        return _log_density(2, self.loc_concentration, self.concentration, versine(x - self.loc))

    def _mean(self) -> Array:
        return self.loc

    _example = _mean

    def _mode(self) -> Array:
        return jnp.where((self.loc_concentration > 0) & (self.concentration > 0), self.loc, jnp.nan)

    def _sample(self, key: Array, shape: Shape) -> Array:
        both = jnp.stack(jnp.broadcast_arrays(self.loc_concentration, self.concentration), -1)
        turn = jnp.sum(draws.von_mises(key, both, (*shape, 2)), -1)
        return self.loc + (turn - 2 * jnp.pi * jnp.round(turn / (2 * jnp.pi)))


class CompoundVonMisesFisher(Distribution):
    """x ~ VonMisesFisher(m, `concentration`), where m ~ VonMisesFisher(`loc`, `loc_concentration`).

    log p(x) = A(κ₀ μ + κ x) − A(κ₀ μ) − A(κ x) against surface measure, where A is that of `VonMisesFisher`.

    >>> ef.Conjugate(ef.VonMisesFisher, ef.VonMisesFisher([0.0, 1.0], 2.0), concentration=5.0).predictive()
    CompoundVonMisesFisher(loc=[0, 1], loc_concentration=2, concentration=5)
    """

    loc: Array = parameter(domains.sphere)
    loc_concentration: Array = parameter(domains.nonnegative)
    concentration: Array = parameter(domains.nonnegative)
    support = domains.sphere

    def _concentrations(self) -> Array:
        return jnp.stack([self.loc_concentration, self.concentration])

    def _log_prob(self, x: Array) -> Array:
        return _log_density(len(x), self.loc_concentration, self.concentration, versine_between(x, self.loc))

    def _mean(self) -> Array:
        return jnp.prod(sphere.mean_cosine(self._dimension, self._concentrations())) * self.loc

    def _spreads(self) -> tuple[Array, Array]:
        """The variances along `loc` and across it, by the law of total variance."""
        d, both = self._dimension, self._concentrations()
        along, across = sphere.variance_along(d, both), sphere.variance_across(d, both)
        square = sphere.mean_cosine(d, both) ** 2
        return (
            (d - 1) * across[0] * across[1] + along[1] * (along[0] + square[0]) + square[1] * along[0],
            across[1] * (1 - across[0]) + (along[1] + square[1]) * across[0],
        )

    def _variance(self) -> Array:
        along, across = self._spreads()
        return along * self.loc**2 + across * (1 - self.loc**2)

    def _covariance(self) -> Array:
        return axial_matrix(self.loc, *self._spreads())

    def _mode(self) -> Array:
        return jnp.where(jnp.all(self._concentrations() > 0), self.loc, jnp.nan)

    def _sample(self, key: Array, shape: Shape) -> Array:
        first, second = jax.random.split(key)
        return draw_about(second, draw_about(first, self.loc, self.loc_concentration, shape), self.concentration, shape)
