"""Laws of a positive x that a monotone map carries to a simpler law."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from expfam.core.batched import Shape
from expfam.core.distribution import Distribution
from expfam.families.gamma import Pair
from expfam.numerics.elementary import log, log1p


def log_ratio(x: Array, y: Array) -> Array:
    """log(x / y), to full relative accuracy where they are close, and with no overflow where they are not."""
    near = jnp.abs(x - y) < y / 2
    return jnp.where(near, log1p(jnp.where(near, x - y, 0) / y), log(x) - log(y))


def within_range(x: Array) -> Array:
    """A positive draw that underflowed or overflowed, moved to the nearest float inside the support."""
    limits = jnp.finfo(x.dtype)
    return jnp.where(x == 0, limits.tiny, jnp.where(x == jnp.inf, limits.max, x))


class Image(Distribution):
    """`_to_base(x)` follows the law `_base()`, which then supplies tails, quantiles and draws."""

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
        return within_range(self._from_base(self._base()._sample(key, shape)))
