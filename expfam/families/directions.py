"""Laws of directions: angles on the circle, and unit vectors.

The shortcuts work with 1 − cos and the scaled Bessel function, so that nothing cancels at large κ.
"""

import math
from collections.abc import Collection
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core import domains
from expfam.core.batched import Shape
from expfam.core.family import ExponentialFamily
from expfam.core.parameters import parameter
from expfam.families.gamma import Pair
from expfam.numerics import draws, short, sphere
from expfam.numerics.draws.quadrature import integral
from expfam.numerics.elementary import rsqrt
from expfam.numerics.gaussian import standard_quantile
from expfam.numerics.roots import invert_tails


def versine(angle: Array) -> Array:
    """1 − cos(angle)."""
    return 2 * jnp.sin(angle / 2) ** 2


def versine_between(x: Array, y: Array) -> Array:
    """1 − ⟨x, y⟩ for unit vectors."""
    return short.total_of(lambda a, b: (a - b) ** 2, x, y) / 2


def axial_matrix(axis: Array, along: Array, across: Array) -> Array:
    """The symmetric matrix with one eigenvalue along a unit vector, and another across it."""
    outer = jnp.outer(axis, axis)
    return along * outer + across * (jnp.eye(len(axis)) - outer)


def draw_about(key: Array, loc: Array, concentration: Array, shape: Shape) -> Array:
    """Von Mises-Fisher draws. Projecting, unlike reflecting, treats no mean direction as special."""
    (first, second), loc = jax.random.split(key), _unit(loc)
    drop = draws.sphere_cosine(first, loc.shape[-1], concentration, shape)[..., None]
    noise = draws.normal(second, (*shape, loc.shape[-1]))
    across = _unit(noise - short.total_of(jnp.multiply, noise, loc)[..., None] * loc)
    return (1 - drop) * loc + jnp.sqrt(drop * (2 - drop)) * across


def _unit(x: Array) -> Array:
    return x * rsqrt(short.total_of(jnp.square, x))[..., None]


def _polar(vector: Array) -> tuple[Array, Array]:
    """A vector's direction and length. That of the zero vector is the first axis."""
    zero = jnp.all(vector == 0)
    vector = jnp.where(zero, jnp.arange(len(vector)) == 0, vector)
    length = jnp.sqrt(jnp.sum(vector**2))
    return vector / length, jnp.where(zero, 0, length)


class VonMisesFisher(ExponentialFamily):
    """`VonMisesFisher(loc, concentration)`: a unit vector in ℝᵈ near the unit vector μ, uniform at κ = 0.

    Against surface measure, h(x) = 1, φ(x) = x, θ = κ μ, A(θ) = log((2π)^(d/2) I_ν(κ) / κ^ν) with ν = d/2 − 1.
    `mean` and `variance` are those of the vector x, so the mean is shorter than 1; `mode` is μ.

    >>> ef.VonMisesFisher.fit([[1.0, 0.0, 0.0], [0.6, 0.8, 0.0], [0.6, -0.8, 0.0]])
    VonMisesFisher(loc=[1, 0, 0], concentration=3.734)
    """

    loc: Array = parameter(domains.sphere)
    concentration: Array = parameter(domains.nonnegative)
    support = domains.sphere

    def natural_parameters(self) -> Array:
        return self.concentration * self.loc

    def log_base_measure(self, x: Array) -> Any:
        return 0.0

    def sufficient_statistics(self, x: Array) -> Array:
        return _unit(x)  # rounding in the data's lengths would pass for spread

    def log_partition(self, theta: Array) -> Array:
        return sphere.log_partition(len(theta), jnp.sum(theta**2))

    @classmethod
    def _check_event_shapes(cls, shapes: dict[str, Shape]) -> None:
        if shapes["loc"][0] < 2:
            raise ValueError(f"loc has {shapes['loc'][0]} entries, but a direction needs at least 2")

    def _from_natural(self, theta: Array) -> Self:
        loc, concentration = _polar(theta)
        return self._replace(loc=loc, concentration=concentration)

    def _from_mean(self, mean: Array) -> Self:
        loc, length = _polar(mean)
        return self._replace(loc=loc, concentration=sphere.concentration_of(len(mean), length))

    def _from_mean_given(self, mean: Array, known: Collection[str]) -> Self:
        if "concentration" in known:
            return self._replace(loc=_unit(mean))
        cosine = jnp.sum(mean * _unit(self.loc))
        return self._replace(concentration=sphere.concentration_of(len(mean), jnp.where(cosine < 0, 0, cosine)))

    def _below_peak(self, total: Array, size: Array) -> Array:
        direction, length = _polar(total)
        return -self.concentration * length * versine_between(direction, self.loc)

    def _log_prob(self, x: Array) -> Array:
        return -self.concentration * versine_between(x, self.loc) - sphere.log_mass(len(x), self.concentration)

    def _mean(self) -> Array:
        return sphere.mean_cosine(self._dimension, self.concentration) * self.loc

    def _spreads(self) -> Pair:
        d, kappa = self._dimension, self.concentration
        return sphere.variance_along(d, kappa), sphere.variance_across(d, kappa)

    def _variance(self) -> Array:
        along, across = self._spreads()
        return along * self.loc**2 + across * (1 - self.loc**2)

    def _covariance(self) -> Array:
        return axial_matrix(self.loc, *self._spreads())

    _mean_parameters, _fisher_information = _mean, _covariance

    def _mode(self) -> Array:
        return jnp.where(self.concentration > 0, self.loc, jnp.nan)

    def _centre(self) -> Array:
        return self.loc

    def _entropy(self) -> Array:
        return sphere.entropy(self._dimension, self.concentration)

    def _kl(self, other: Self) -> Array:
        apart = versine_between(self.loc, other.loc)
        return sphere.divergence(self._dimension, self.concentration, other.concentration, apart)

    def _sample(self, key: Array, shape: Shape) -> Array:
        return draw_about(key, self.loc, self.concentration, shape)


class VonMises(ExponentialFamily):
    """`VonMises(loc, concentration)`: an angle near μ, uniform at κ = 0. Any real number is an angle, in radians.

    h(x) = 1, φ(x) = (cos x, sin x), θ = (κ cos μ, κ sin μ), A(θ) = log(2π I₀(κ)).
    Draws, `cdf`, `quantile`, `mean` and `variance` take x in [μ − π, μ + π]. So the mean is μ, and the variance
    is E[(x − μ)²], as in SciPy; see also `circular_variance`. A fit gives μ in [−π, π].

    >>> ef.VonMises.fit(np.radians([350.0, 10.0, 30.0]))
    VonMises(loc=0.174533, concentration=12.7032)
    """

    loc: Array = parameter(domains.circle)
    concentration: Array = parameter(domains.nonnegative)

    @property
    def support(self) -> domains.Domain:  # type: ignore[override]
        return domains.Circle(self.loc)

    def natural_parameters(self) -> Pair:
        return self.concentration * jnp.cos(self.loc), self.concentration * jnp.sin(self.loc)

    def log_base_measure(self, x: Array) -> Any:
        return 0.0

    def sufficient_statistics(self, x: Array) -> Pair:
        return jnp.cos(x), jnp.sin(x)

    def log_partition(self, theta: Pair) -> Array:
        return sphere.log_partition(2, theta[0] ** 2 + theta[1] ** 2)

    def circular_variance(self) -> Array:
        """1 − E[cos(x − μ)], from 1 for a uniform angle down to 0.

        >>> print(ef.VonMises(0.0, 2.0).circular_variance().round(4))
        0.3022
        """
        return self._map(_circular_variance)

    def _on_plane(self) -> VonMisesFisher:
        return VonMisesFisher._of(jnp.stack(self._statistic(self.loc)), self.concentration)

    def _from_plane(self, law: VonMisesFisher) -> Self:
        return self._replace(loc=jnp.arctan2(law.loc[1], law.loc[0]), concentration=law.concentration)

    def _from_natural(self, theta: Pair) -> Self:
        return self._from_plane(self._on_plane()._from_natural(jnp.stack(theta)))

    def _from_mean(self, mean: Pair) -> Self:
        return self._from_plane(self._on_plane()._from_mean(jnp.stack(mean)))

    def _from_mean_given(self, mean: Pair, known: Collection[str]) -> Self:
        return self._from_plane(self._on_plane()._from_mean_given(jnp.stack(mean), known))

    def _mean_parameters(self) -> Pair:
        cosine, sine = self._on_plane()._mean()
        return cosine, sine

    def _fisher_information(self) -> Array:
        return self._on_plane()._covariance()

    def _below_peak(self, total: Pair, size: Array) -> Array:
        return self._on_plane()._below_peak(jnp.stack(total), size)

    def _log_prob_off(self, offset: Array) -> Array:
        return -self.concentration * versine(offset) - sphere.log_mass(2, self.concentration)

    def _log_prob(self, x: Array) -> Array:
        return self._log_prob_off(x - self.loc)

    def _mean(self) -> Array:
        return self.loc

    _example = _mean

    def _mode(self) -> Array:
        return jnp.where(self.concentration > 0, self.loc, jnp.nan)

    def _entropy(self) -> Array:
        return sphere.entropy(2, self.concentration)

    def _kl(self, other: Self) -> Array:
        return sphere.divergence(2, self.concentration, other.concentration, versine(self.loc - other.loc))

    def _beyond(self, start: Array, power: int) -> Array:
        """∫ t^power p(μ + t) dt from `start` to π. One fixed rule compiles ten times faster than the adaptive."""
        kappa = self.concentration
        # At the end of the rule the density has fallen by a factor of e⁴⁰, or the circle is complete.
        end = 2 * jnp.arcsin(jnp.sqrt(jnp.minimum(jax.lax.stop_gradient(versine(start) + 40 / kappa) / 2, 1)))
        mass = integral(lambda h: (start + h) ** power * jnp.exp(-kappa * versine(start + h)), end - start)
        return mass * jnp.exp(-sphere.log_mass(2, kappa))

    def _variance(self) -> Array:
        return 2 * self._beyond(jnp.zeros_like(self.loc), 2)

    def _tails_off(self, offset: Array) -> Pair:
        tail = self._beyond(jnp.where(offset < 0, -offset, offset), 0)
        return jnp.where(offset < 0, tail, 1 - tail), jnp.where(offset < 0, 1 - tail, tail)

    def _tails(self, x: Array) -> Pair:
        return self._tails_off(x - self.loc)

    def _quantile(self, p: Array, q: Array) -> Array:
        guess = jnp.clip(standard_quantile(p, q) * rsqrt(self.concentration + 0.3), -3, 3)
        turn = invert_tails(lambda t: (*self._tails_off(t), self._log_prob_off(t)), p, q, -math.pi, math.pi, guess)
        return self.loc + turn

    def _sample(self, key: Array, shape: Shape) -> Array:
        return self.loc + draws.von_mises(key, self.concentration, shape)


def _circular_variance(law: VonMises) -> Array:
    return sphere.mean_versine(2, law.concentration)
