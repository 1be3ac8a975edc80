"""Intervals, angles and whole numbers."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core.arrays import namespace
from expfam.core.domains.base import Domain, Shape
from expfam.numerics.elementary import log


def _is(bound: Any, value: float) -> bool:
    """Whether a bound that may be traced is known to be `value`."""
    return isinstance(bound, int | float) and bound == value


def _below(x: Any, bound: Any) -> Any:
    """x < bound. LLVM turns a comparison with ∞ into bit tests, which slow a simple density by a third."""
    if _is(bound, math.inf) and isinstance(x, Array):
        return x <= jnp.finfo(jnp.result_type(x, float)).max
    return x < bound


def _finite_within(x: Any, low: Any, high: Any) -> Any:
    inside = _below(abs(x), math.inf)
    inside = inside if _is(low, -math.inf) else inside & (x >= low)
    return inside if _is(high, math.inf) else inside & (x <= high)


def _show(bound: Any) -> str:
    return f"{bound:g}" if np.ndim(bound) == 0 and not isinstance(bound, jax.core.Tracer) else "its bound"


@dataclass(frozen=True, eq=False)
class Interval(Domain):
    low: Any
    high: Any
    closed: tuple[bool, bool] = (False, False)

    @property
    def logarithmic(self) -> bool:  # type: ignore[override]
        return not (_is(self.low, -math.inf) and _is(self.high, math.inf))

    def contains(self, x: Any) -> Any:
        if not (self.logarithmic or any(self.closed)):
            return _below(abs(x), math.inf)
        above = x >= self.low if self.closed[0] else x > self.low
        return above & (x <= self.high if self.closed[1] else _below(x, self.high))

    def covers(self, x: Any) -> Any:
        return _finite_within(x, self.low, self.high)

    def from_free(self, u: Array, shape: Shape) -> Array:
        u = u.reshape(shape)
        if _is(self.low, -math.inf):
            return u if _is(self.high, math.inf) else self.high - jnp.exp(u)
        if _is(self.high, math.inf):
            return self.low + jnp.exp(u)
        return self.low + (self.high - self.low) * jax.nn.sigmoid(u)

    def to_free(self, x: Array) -> Array:
        if _is(self.low, -math.inf):
            return jnp.ravel(x if _is(self.high, math.inf) else log(self.high - x))
        return jnp.ravel(log(x - self.low) - (0 if _is(self.high, math.inf) else log(self.high - x)))

    def narrowed(self, x: Any, dtype: Any) -> Any:
        x = super().narrowed(x, dtype)
        return jnp.where(x == 1, 1 - jnp.finfo(dtype).epsneg, x) if _is(self.high, 1.0) else x

    def __str__(self) -> str:
        return f"in {'(['[self.closed[0]]}{_show(self.low)}, {_show(self.high)}{')]'[self.closed[1]]}"


class Circle(Domain):
    """Angles. Any real number names one; integrals and quantiles run over [low, high]."""

    periodic = True

    def __init__(self, centre: Any = 0.0) -> None:
        self.low, self.high = centre - math.pi, centre + math.pi

    def contains(self, x: Any) -> Any:
        return _below(abs(x), math.inf)

    def from_free(self, u: Array, shape: Shape) -> Array:
        return u.reshape(shape)

    def to_free(self, x: Array) -> Array:
        return jnp.ravel(x)

    def __str__(self) -> str:
        return "a finite angle"


@dataclass(frozen=True, eq=False)
class Integers(Domain):
    low: Any
    high: Any
    discrete = True

    def contains(self, x: Any) -> Any:
        return _finite_within(x, self.low, self.high) & (x == namespace(x).floor(x))

    def example(self, shape: Shape) -> Array:
        return jnp.broadcast_to(jnp.clip(0.0, self.low, self.high), shape)

    def points(self) -> Array | None:
        if isinstance(self.low, int) and isinstance(self.high, int):
            return jnp.arange(self.low, self.high + 1, dtype=float)
        return None

    def __str__(self) -> str:
        return f"a whole number from {_show(self.low)} to {_show(self.high)}"


def _bound(value: Any) -> Any:
    """NumPy scalars as Python's, so that an infinite bound is recognised while tracing."""
    return value.item() if isinstance(value, np.generic) else value


def interval(low: Any, high: Any) -> Interval:
    """The real numbers between `low` and `high`. Either may be infinite, or a known parameter.

    >>> ef.interval(0.0, 2.0).contains(1.5)
    True
    """
    return Interval(_bound(low), _bound(high))


def integers(low: Any, high: Any) -> Integers:
    """The whole numbers from `low` to `high`, both included. Either may be infinite, or a known parameter.

    >>> bool(ef.integers(1, 6).contains(2.5))
    False
    """
    return Integers(_bound(low), _bound(high))


real = Interval(-math.inf, math.inf)
positive = Interval(0.0, math.inf)
nonnegative = Interval(0.0, math.inf, (True, False))
unit_interval = Interval(0.0, 1.0, (True, True))
circle = Circle()
boolean = Integers(0, 1)
nonnegative_integer = Integers(0, math.inf)
positive_integer = Integers(1, math.inf)
