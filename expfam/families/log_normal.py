"""The law whose logarithm is Gaussian."""

from collections.abc import Collection
from typing import Self

import jax.numpy as jnp
from jax import Array

from expfam.core import domains
from expfam.core.family import ExponentialFamily
from expfam.core.parameters import parameter
from expfam.families.gamma import Pair
from expfam.families.image import Image
from expfam.families.normal import HALF_LOG_2PI, Normal
from expfam.numerics.elementary import log


class LogNormal(Image, ExponentialFamily):
    """`LogNormal(loc, scale)`: log x is Gaussian with mean μ and standard deviation σ.

    h(x) = 1 / (x √(2π)), φ(x) = (log x, log² x), and θ = (μ / σ², −1 / (2σ²)) and A are the Gaussian's, for x > 0.

    >>> ef.LogNormal.fit(np.exp([1.0, 5.0]))
    LogNormal(loc=3, scale=2)
    """

    loc: Array = parameter(domains.real, role="location")
    scale: Array = parameter(domains.positive, role="scale")
    support = domains.positive

    def natural_parameters(self) -> Pair:
        return self._base()._natural()

    def log_base_measure(self, x: Array) -> Array:
        return -log(x) - HALF_LOG_2PI

    def sufficient_statistics(self, x: Array) -> Pair:
        return self._moments(log(x))

    def log_partition(self, theta: Pair) -> Array:
        return self._base()._partition(theta)

    def _base(self) -> Normal:
        return Normal._of(self.loc, self.scale)

    def _to_base(self, x: Array) -> Array:
        return log(x)

    def _from_base(self, y: Array) -> Array:
        return jnp.exp(y)

    _coordinate = _to_base

    def _moments(self, y: Array) -> Pair:
        return y, y**2

    def _from_natural(self, theta: Pair) -> Self:
        return self._with(**self._base()._from_natural(theta)._parts)

    def _from_mean(self, mean: Pair) -> Self:
        return self._with(**self._base()._from_mean(mean)._parts)

    def _from_mean_given(self, mean: Pair, known: Collection[str]) -> Self:
        return self._with(**self._base()._from_mean_given(mean, known)._parts)

    def _log_prob(self, x: Array) -> Array:
        y = log(jnp.where(x > 0, x, 1))
        return jnp.where(x > 0, self._base()._log_prob(y) - y, -jnp.inf)

    def _mean(self) -> Array:
        return jnp.exp(self.loc + self.scale**2 / 2)

    def _variance(self) -> Array:
        return -jnp.expm1(-(self.scale**2)) * jnp.exp(2 * (self.loc + self.scale**2))

    def _mode(self) -> Array:
        return jnp.exp(self.loc - self.scale**2)

    def _entropy(self) -> Array:
        return self._base()._entropy() + self.loc

    def _kl(self, other: Self) -> Array:
        return self._base()._kl(other._base())
