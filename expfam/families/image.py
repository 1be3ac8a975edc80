"""Laws that a monotone map, or the distance from a centre, carries to a simpler law."""

import math
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from expfam.core.batched import Shape, vectorize
from expfam.core.distribution import Distribution
from expfam.families.gamma import Pair


def within_range(x: Array) -> Array:
    """A positive draw that underflowed or overflowed, moved to the nearest float inside the support."""
    limits = jnp.finfo(x.dtype)
    return jnp.where(x == 0, limits.tiny, jnp.where(x == jnp.inf, limits.max, x))


class Image(Distribution):
    """A law of x > 0 in which `_to_base(x)` follows `_base()`, which then supplies tails, quantiles and draws."""

    _increasing: ClassVar[bool] = True

    def _base(self) -> Any:
        raise NotImplementedError

    def _to_base(self, x: Array) -> Array:
        raise NotImplementedError

    def _from_base(self, y: Array) -> Array:
        raise NotImplementedError

    def _oriented(self, below: Array, above: Array) -> Pair:
        return (below, above) if self._increasing else (above, below)

    def _tails(self, x: Array) -> Pair:
        return self._oriented(*self._base()._tails(self._to_base(x)))

    def _quantile(self, p: Array, q: Array) -> Array:
        return self._from_base(self._base()._quantile(*self._oriented(p, q)))

    def _sample(self, key: Array, shape: Shape) -> Array:
        draws = self._base()._sample(key, shape)
        return vectorize(lambda law, y: within_range(law._from_base(y)), (self, draws), tiled=True)


class TwoSided(Distribution):
    """A law symmetric about `loc`, the distance from which follows `_distance()` and is most likely 0."""

    loc: Array

    def _distance(self) -> Any:
        raise NotImplementedError

    def _log_prob(self, x: Array) -> Array:
        return self._distance()._log_prob(jnp.abs(x - self.loc)) - math.log(2)

    def _mean(self) -> Array:
        return jnp.where(self._distance()._mean() < jnp.inf, self.loc, jnp.nan)

    def _variance(self) -> Array:
        return self._distance()._variance() + self._distance()._mean() ** 2

    def _mode(self) -> Array:
        return self.loc

    def _entropy(self) -> Array:
        return self._distance()._entropy() + math.log(2)

    def _tails(self, x: Array) -> Pair:
        left = x < self.loc
        beyond = self._distance()._tails(jnp.where(left, self.loc - x, x - self.loc))[1] / 2
        return jnp.where(left, beyond, 1 - beyond), jnp.where(left, 1 - beyond, beyond)

    def _quantile(self, p: Array, q: Array) -> Array:
        beyond = 2 * jnp.where(p < q, p, q)
        return self.loc + jnp.where(p < q, -1, 1) * self._distance()._quantile(1 - beyond, beyond)
