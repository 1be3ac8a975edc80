"""The double exponential law about a known centre."""

from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from expfam.core import domains
from expfam.core.family import ExponentialFamily
from expfam.core.parameters import parameter
from expfam.families.gamma import Exponential
from expfam.families.image import TwoSided
from expfam.numerics.elementary import log


class Laplace(TwoSided, ExponentialFamily):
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

    def _distance(self) -> Exponential:
        return Exponential._of(1 / self.scale)

    def _kl(self, other: Self) -> Array:
        """Only the ratio of the rates matters, and that of the scales has its digits."""
        return Exponential._of(other.scale)._kl(Exponential._of(self.scale))
