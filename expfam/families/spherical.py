"""Gaussians whose coordinates are uncorrelated: with a scale for each, with one for all, and in the complex plane."""

import math
from collections.abc import Collection
from typing import Any, ClassVar, Self

import jax.numpy as jnp
from jax import Array

from expfam.core import domains
from expfam.core.arrays import as_array, shape_of
from expfam.core.batched import Shape
from expfam.core.family import ExponentialFamily
from expfam.core.independent import independent
from expfam.core.parameters import Form, parameter
from expfam.core.statistics import Statistics
from expfam.families.gamma import Pair
from expfam.families.normal import HALF_LOG_2PI, Normal, resolved_variance, scale_kl
from expfam.numerics import draws
from expfam.numerics.elementary import log

DiagonalNormal = independent(Normal)


class _Spherical(ExponentialFamily):
    """A Gaussian whose coordinate y is a real vector, with one variance in every direction."""

    scale: Array
    #: The standard deviation of each entry of y, at a scale of 1.
    _unit_spread: ClassVar[float] = 1.0

    def natural_parameters(self) -> Pair:
        return self._location() / self._spread() ** 2, -0.5 / self._spread() ** 2

    def log_base_measure(self, x: Array) -> Any:
        return -len(self._location()) * HALF_LOG_2PI

    def sufficient_statistics(self, x: Array) -> Pair:
        return self._moments(self._place(x))

    def log_partition(self, theta: Pair) -> Array:
        return -jnp.sum(theta[0] * (theta[0] / (4 * theta[1]))) - len(theta[0]) * log(-2 * theta[1]) / 2

    def _coordinate(self, x: Array) -> Array:
        return self._place(x)

    def _moments(self, y: Array) -> Pair:
        return y, jnp.sum(y**2)

    def _spread(self) -> Array:
        return self._unit_spread * self.scale

    def _at(self, y: Array, variance: Array) -> Self:
        return self._replace(loc=0 * self._parts["loc"], scale=jnp.sqrt(variance) / self._unit_spread)._shifted(y)

    # Shortcuts: they cost O(d), where the derived fit and variance need a d × d matrix.

    def _from_natural(self, theta: Pair) -> Self:
        return self._at(-0.5 * theta[0] / theta[1], -0.5 / theta[1])

    def _from_mean(self, mean: Pair) -> Self:
        return self._at(mean[0], resolved_variance(mean[1], jnp.sum(mean[0] ** 2)) / len(mean[0]))

    def _from_mean_given(self, mean: Pair, known: Collection[str]) -> Self:
        """The engine has moved a known location to 0."""
        return self._at(mean[0], mean[1] / len(mean[0]) if "loc" in known else self._spread() ** 2)

    def _log_prob(self, x: Array) -> Array:
        z = (self._place(x) - self._location()) / self._spread()
        return -0.5 * jnp.sum(z**2) - len(z) * (log(self._spread()) + HALF_LOG_2PI)

    def _mean(self) -> Array:
        return self._parts["loc"]

    _mode = _mean

    def _variance(self) -> Array:
        return jnp.full(self._event_shape(), self.scale**2)

    def _entropy(self) -> Array:
        return len(self._location()) * (log(self._spread()) + HALF_LOG_2PI + 0.5)

    def _kl(self, other: Self) -> Array:
        z = (self._location() - other._location()) / other._spread()
        return len(z) * scale_kl(self.scale, other.scale) + 0.5 * jnp.sum(z**2)


class IsotropicNormal(_Spherical):
    """`IsotropicNormal(loc, scale)`: a vector in ℝᵈ with mean μ and covariance σ² I.

    h(x) = (2π)^(−d/2), φ(x) = (x, |x|²), θ = (μ / σ², −1 / (2σ²)), A(θ) = −|θ₁|² / (4θ₂) − (d/2) log(−2θ₂).

    >>> ef.IsotropicNormal.fit([[1.0, 0.0], [3.0, 2.0]])
    IsotropicNormal(loc=[2, 1], scale=1)
    """

    loc: Array = parameter(domains.real_vector, role="location")
    scale: Array = parameter(domains.positive, role="scale")
    support = domains.real_vector

    @classmethod
    def statistics(
        cls, count: Any, total: Any = None, *, mean: Any = None, variance: Any = None, **known: Any
    ) -> Statistics:
        """`Statistics` from aggregates. `variance` is one number: the average of the coordinates' variances."""
        if mean is not None and variance is not None:
            variance = as_array(variance, "variance") * math.prod(shape_of(as_array(mean, "mean"))[-1:])
        return super().statistics(count, total, mean=mean, variance=variance, **known)

    def _covariance(self) -> Array:
        return jnp.diag(self._variance())

    def _sample(self, key: Array, shape: Shape) -> Array:
        return self.loc + self.scale[..., None] * draws.normal(key, (*shape, self._dimension))


class _Plane(domains.Domain):
    logarithmic = False

    def contains(self, x: Any) -> Any:
        return (abs(x.real) < math.inf) & (abs(x.imag) < math.inf)

    def free_size(self, shape: Shape) -> int:
        return 2

    def from_free(self, u: Array, shape: Shape) -> Array:
        return u[0] + 1j * u[1]

    def to_free(self, x: Array) -> Array:
        return jnp.stack([x.real, x.imag])

    def __str__(self) -> str:
        return "a finite complex number"


class _Complex(Form):
    def hold(self, value: Any) -> Any:
        return value + 0j


class ComplexNormal(_Spherical):
    """`ComplexNormal(loc, scale)`: a circular complex Gaussian with mean μ and variance E|x − μ|² = σ².

    With x and μ read as vectors (Re, Im): h(x) = 1 / (2π), φ(x) = (x, |x|²), θ = (2μ / σ², −1 / σ²), and
    A(θ) = −|θ₁|² / (4θ₂) − log(−2θ₂). So θ and φ are real.

    >>> ef.ComplexNormal.fit([1 + 2j, 3 + 2j])
    ComplexNormal(loc=2+2j, scale=1)
    """

    loc: Array = parameter(_Complex(_Plane()), role="location")
    scale: Array = parameter(domains.positive, role="scale")
    support = _Plane()
    _unit_spread = math.sqrt(0.5)

    @classmethod
    def statistics(
        cls, count: Any, total: Any = None, *, mean: Any = None, variance: Any = None, **known: Any
    ) -> Statistics:
        """`Statistics` from aggregates. `mean` is complex, and `variance` is the mean of |x − mean|²."""
        mean = None if mean is None else cls._place(as_array(mean, "mean"))
        return super().statistics(count, total, mean=mean, variance=variance, **known)

    @classmethod
    def _place(cls, location: Any) -> Array:
        return jnp.stack([jnp.real(location), jnp.imag(location)], -1)

    def _shifted(self, offset: Any) -> Self:
        return self._replace(loc=self.loc + self.support.from_free(jnp.broadcast_to(offset, (2,)), ()))

    def _scalar(self, wanted: str) -> Self:
        raise ValueError(f"{wanted} is for laws of real numbers, and complex ones have no order")

    def _sample(self, key: Array, shape: Shape) -> Array:
        real, imaginary = draws.normal(key, (2, *shape))
        return self.loc + self._spread() * (real + 1j * imaginary)
