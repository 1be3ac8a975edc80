"""An exponential wait whose rate is uncertain, and the Pareto and Laplace laws built on such a wait."""

import math

import jax.numpy as jnp
from jax import Array

from expfam.core import domains
from expfam.core.batched import Shape
from expfam.core.parameters import parameter
from expfam.families.gamma import Exponential
from expfam.families.heavy_tailed import above
from expfam.families.image import Image, TwoSided
from expfam.numerics.elementary import log, log1p, log_ratio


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
        # The ratio is scaled where it would overflow, as for draws at a small concentration.
        limits = jnp.finfo(jnp.result_type(x, self.scale))
        shrink = 2.0 ** (64 - limits.maxexp)
        far = x * shrink * limits.eps > self.scale
        return log1p(jnp.where(far, x * shrink, x) / self.scale) - jnp.where(far, math.log(shrink), 0)

    def _from_base(self, y: Array) -> Array:
        return self.scale * jnp.expm1(y)

    def _log_prob(self, x: Array) -> Array:
        return log(self.concentration) - log(self.scale) - (self.concentration + 1) * self._to_base(x)

    def _mean(self) -> Array:
        return self.scale / above(self.concentration, 1)

    def _variance(self) -> Array:
        return self._mean() ** 2 * self.concentration / above(self.concentration, 2)

    def _mode(self) -> Array:
        return 0 * self.scale

    def _entropy(self) -> Array:
        return log(self.scale) - log(self.concentration) + 1 + 1 / self.concentration


class LogLomax(Image):
    """`LogLomax(concentration, scale, low)`: log(x / low) is `Lomax`. It is a Pareto whose exponent is Gamma.

    Its mean is infinite: summarise it by quantiles.

    >>> print(ef.LogLomax(1.0, 1.0, 2.0).median().round(4))
    5.4366
    """

    concentration: Array = parameter(domains.positive)
    scale: Array = parameter(domains.positive)
    low: Array = parameter(domains.positive, default=1.0)

    @property
    def support(self) -> domains.Domain:  # type: ignore[override]
        return domains.Interval(self.low, jnp.inf, (True, False))

    def _base(self) -> Lomax:
        return Lomax._of(self.concentration, self.scale)

    def _to_base(self, x: Array) -> Array:
        return log_ratio(x, self.low)

    def _from_base(self, y: Array) -> Array:
        return self.low * jnp.exp(y)

    def _log_prob(self, x: Array) -> Array:
        return self._base()._log_prob(self._to_base(x)) - log(x)

    def _mean(self) -> Array:
        return jnp.full_like(self.low, jnp.inf)

    _variance = _mean

    def _mode(self) -> Array:
        return self.low

    def _entropy(self) -> Array:
        return self._base()._entropy() + self._base()._mean() + log(self.low)


class DoubleLomax(TwoSided):
    """`DoubleLomax(concentration, loc, scale)`: |x − loc| is `Lomax`. It is a Laplace whose scale is InverseGamma.

    >>> print(ef.DoubleLomax(1.0, 0.0, 2.0).cdf(2.0).round(9))
    0.75
    """

    concentration: Array = parameter(domains.positive)
    loc: Array = parameter(domains.real, default=0.0)
    scale: Array = parameter(domains.positive, default=1.0)
    support = domains.real

    def _distance(self) -> Lomax:
        return Lomax._of(self.concentration, self.scale)

    def _sample(self, key: Array, shape: Shape) -> Array:
        x = super()._sample(key, shape)
        return jnp.where(jnp.isinf(x), jnp.sign(x) * jnp.finfo(x.dtype).max, x)
