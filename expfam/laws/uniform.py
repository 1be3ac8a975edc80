"""The uniform law on an interval."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core import domains
from expfam.core.distribution import Distribution
from expfam.core.errors import bad_value, is_traced
from expfam.core.parameters import parameter
from expfam.numerics.elementary import log


class Uniform(Distribution):
    """`Uniform(low, high)`: p(x) = 1 / (high − low), for low ≤ x ≤ high.

    >>> print(ef.Uniform(1.0, 5.0).cdf(2.0))
    0.25
    """

    low: Array = parameter(domains.real)
    high: Array = parameter(domains.real)

    def __init__(self, low: Any = 0.0, high: Any = 1.0) -> None:
        super().__init__(low, high)

    def _check_together(self) -> None:
        low, high = self._parts["low"], self._parts["high"]
        if not is_traced(ordered := low < high) and not np.all(ordered):
            raise bad_value("high", high, ordered, "above low")

    @property
    def support(self) -> domains.Domain:  # type: ignore[override]
        return domains.Interval(self.low, self.high, (True, True))

    def _checked_leaves(self) -> Array:
        return jnp.where(self.low < self.high, self.low, jnp.nan)

    def _log_prob(self, x: Array) -> Array:
        return -self._entropy()

    def _mean(self) -> Array:
        return self.low / 2 + self.high / 2

    def _variance(self) -> Array:
        return (self.high - self.low) ** 2 / 12

    def _mode(self) -> Array:
        return jnp.full_like(self.low, jnp.nan)

    def _entropy(self) -> Array:
        return log(self.high - self.low)

    def _tails(self, x: Array) -> tuple[Array, Array]:
        return (x - self.low) / (self.high - self.low), (self.high - x) / (self.high - self.low)

    def _quantile(self, p: Array, q: Array) -> Array:
        width = self.high - self.low
        return jnp.where(p < q, self.low + p * width, self.high - q * width)
