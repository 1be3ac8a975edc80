"""The Gaussian law of a scalar."""

import math
from collections.abc import Collection
from typing import Any, Self

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import erfc

from expfam.core import domains
from expfam.core.batched import Shape
from expfam.core.family import ExponentialFamily
from expfam.core.parameters import parameter
from expfam.families.gamma import Pair
from expfam.numerics import draws
from expfam.numerics.elementary import deviance, log, sqrt
from expfam.numerics.gaussian import standard_quantile
from expfam.numerics.special import HALF_LOG_2PI


def resolved_variance(square: Array, squared_mean: Array) -> Array:
    """E[y²] − E[y]², or 0 where rounding could account for it."""
    variance = square - squared_mean
    return jnp.where(variance < 64 * jnp.finfo(variance.dtype).eps * square, 0, variance)


def scale_kl(own: Array, other: Array) -> Array:
    """The KL divergence between centred Gaussians with these scales."""
    return deviance(1.0, (own / other) ** 2, ((other - own) / other) * ((other + own) / other)) / 2


class Normal(ExponentialFamily):
    """`Normal(loc, scale)`, with mean μ and standard deviation σ.

    h(x) = 1 / √(2π), φ(x) = (x, x²), θ = (μ / σ², −1 / (2σ²)), A(θ) = −θ₁² / (4θ₂) − ½ log(−2θ₂).

    >>> ef.Normal.fit(1e9 + np.array([1.0, 3.0]))
    Normal(loc=1e+09, scale=1)
    """

    loc: Array = parameter(domains.real, role="location")
    scale: Array = parameter(domains.positive, role="scale")
    support: domains.Domain = domains.real

    def natural_parameters(self) -> Pair:
        return self.loc / self.scale**2, -0.5 / self.scale**2

    def log_base_measure(self, x: Array) -> Any:
        return -HALF_LOG_2PI

    def sufficient_statistics(self, x: Array) -> Pair:
        return x, x**2

    def log_partition(self, theta: Pair) -> Array:
        return -theta[0] * (theta[0] / (4 * theta[1])) - log(-2 * theta[1]) / 2

    # Shortcuts: they never square the scale, which could overflow, and take fewer operations.

    def _from_natural(self, theta: Pair) -> Self:
        return self._replace(loc=-0.5 * theta[0] / theta[1], scale=sqrt(-0.5 / theta[1]))

    def _from_mean(self, mean: Pair) -> Self:
        return self._replace(loc=mean[0], scale=sqrt(resolved_variance(mean[1], mean[0] ** 2)))

    def _from_mean_given(self, mean: Pair, known: Collection[str]) -> Self:
        if "scale" in known:
            return self._replace(loc=mean[0])
        return self._replace(scale=sqrt(mean[1] + self.loc * (self.loc - 2 * mean[0])))

    def _log_prob(self, x: Array) -> Array:
        return -0.5 * ((x - self.loc) / self.scale) ** 2 - log(self.scale) - HALF_LOG_2PI

    def _mean(self) -> Array:
        return self.loc

    _mode = _mean

    def _variance(self) -> Array:
        return self.scale**2

    def _entropy(self) -> Array:
        return log(self.scale) + HALF_LOG_2PI + 0.5

    def _kl(self, other: Self) -> Array:
        return scale_kl(self.scale, other.scale) + 0.5 * ((self.loc - other.loc) / other.scale) ** 2

    def _tails(self, x: Array) -> Pair:
        z = (x - self.loc) / self.scale * math.sqrt(0.5)
        return erfc(-z) / 2, erfc(z) / 2

    def _beside(self, anchor: Array, offset: Array) -> tuple[Array, Array, Array]:
        return ExponentialFamily._beside(self._shifted(-anchor), jnp.zeros_like(anchor), offset)

    def _quantile(self, p: Array, q: Array) -> Array:
        return self.loc + self.scale * standard_quantile(p, q)

    def _sample(self, key: Array, shape: Shape) -> Array:
        return self.loc + self.scale * draws.normal(key, shape)
