"""An exponential wait whose rate is uncertain."""

import jax.numpy as jnp
from jax import Array

from expfam.core import domains
from expfam.core.parameters import parameter
from expfam.families.gamma import Exponential
from expfam.families.heavy_tailed import above
from expfam.families.image import Image, log_ratio
from expfam.numerics.elementary import log1p


class Lomax(Image):
    """`Lomax(concentration, scale)`: P(X > x) = (1 + x / s)^(−α), for x ≥ 0.

    It is an Exponential whose rate is Gamma with shape α and rate s.

    >>> print(ef.Lomax(3.0, 4.0).mean())
    2.0
    """

    concentration: Array = parameter(domains.positive)
    scale: Array = parameter(domains.positive)
    support = domains.nonnegative

    def _base(self) -> Exponential:
        return Exponential._of(self.concentration)

    def _to_base(self, x: Array) -> Array:
        return log1p(x / self.scale)

    def _from_base(self, y: Array) -> Array:
        return self.scale * jnp.expm1(y)

    def _log_prob(self, x: Array) -> Array:
        return log_ratio(self.concentration, self.scale) - (self.concentration + 1) * self._to_base(x)

    def _mean(self) -> Array:
        return self.scale / above(self.concentration, 1)

    def _variance(self) -> Array:
        return self._mean() ** 2 * self.concentration / above(self.concentration, 2)

    def _mode(self) -> Array:
        return 0 * self.scale

    def _entropy(self) -> Array:
        return log_ratio(self.scale, self.concentration) + 1 + 1 / self.concentration
