"""The double exponential law about a known centre."""

from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from expfam.core import domains
from expfam.core.family import ExponentialFamily
from expfam.core.parameters import parameter
from expfam.families.gamma import Exponential, Pair, exponential_quantile
from expfam.numerics.elementary import log


class Laplace(ExponentialFamily):
    """`Laplace(loc, scale)`: the distance from a known centre μ is exponential with mean b, on either side.

    h(x) = 1, φ(x) = |x − μ|, θ = −1 / b, A(θ) = log(−2 / θ).

    >>> ef.Laplace.fit([0.0, 4.0], loc=1.0)
    Laplace(loc=1, scale=2)
    """

    loc: Array = parameter(domains.real, known=True)
    scale: Array = parameter(domains.positive)
    support = domains.real

    def natural_parameters(self) -> Array:
        return -1 / self.scale

    def log_base_measure(self, x: Array) -> Any:
        return 0.0

    def sufficient_statistics(self, x: Array) -> Array:
        return jnp.abs(x - self.loc)

    def log_partition(self, theta: Array) -> Array:
        return log(-2 / theta)

    def _from_natural(self, theta: Array) -> Self:
        return self._replace(scale=-1 / theta)

    def _from_mean(self, mean: Array) -> Self:
        return self._replace(scale=mean)

    def _slack(self, total: Array, size: Array) -> Array:
        return total

    def _log_prob(self, x: Array) -> Array:
        return -self._statistic(x) / self.scale - log(2 * self.scale)

    def _mean(self) -> Array:
        return self.loc

    _mode = _mean

    def _variance(self) -> Array:
        return 2 * self.scale**2

    def _kl(self, other: Self) -> Array:
        """Only the ratio of the scales matters, and rates are their reciprocals."""
        return Exponential._of(other.scale)._kl(Exponential._of(self.scale))

    def _tails(self, x: Array) -> Pair:
        z = (x - self.loc) / self.scale
        beyond = jnp.exp(jnp.where(z < 0, z, -z)) / 2
        return jnp.where(z < 0, beyond, 1 - beyond), jnp.where(z < 0, 1 - beyond, beyond)

    def _quantile(self, p: Array, q: Array) -> Array:
        beyond = 2 * jnp.where(p < q, p, q)
        return self.loc + jnp.where(p < q, -self.scale, self.scale) * exponential_quantile(1 - beyond, beyond)
