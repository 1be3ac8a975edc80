"""Counts that may be more or less dispersed than a Poisson's."""

from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from expfam.core import domains
from expfam.core.family import ExponentialFamily
from expfam.core.parameters import parameter
from expfam.families.gamma import Pair
from expfam.numerics.elementary import log
from expfam.numerics.special import log_gamma


class ConwayMaxwellPoisson(ExponentialFamily):
    """`ConwayMaxwellPoisson(rate, dispersion)`: p(x) ∝ λˣ / (x!)^ν. It is Poisson at ν = 1, and narrower above.

    h(x) = 1, φ(x) = (x, log x!), θ = (log λ, −ν), for x in {0, 1, …}. A has no closed form, and is summed.

    >>> print(f"{ef.ConwayMaxwellPoisson(3.0, 1.0).mean():.9g}")
    3
    """

    rate: Array = parameter(domains.positive)
    dispersion: Array = parameter(domains.positive)
    support = domains.nonnegative_integer

    def natural_parameters(self) -> Pair:
        return log(self.rate), -self.dispersion

    def log_base_measure(self, x: Array) -> Any:
        return 0.0

    def sufficient_statistics(self, x: Array) -> Pair:
        return x, log_gamma(x + 1)

    def _from_natural(self, theta: Pair) -> Self:
        return self._replace(rate=jnp.exp(theta[0]), dispersion=-theta[1])

    def _guess(self, mean: Pair) -> Self:
        """For large counts λ ≈ μ^ν and E[log x!] − log μ! ≈ 1 / (2ν). This starts on that narrow ridge."""
        gap = mean[1] - log_gamma(mean[0] + 1)
        dispersion = jnp.where(mean[0] > 2, 0.5 / gap, 1)
        return self._replace(rate=mean[0] ** dispersion, dispersion=dispersion)
