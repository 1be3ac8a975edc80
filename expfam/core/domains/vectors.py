"""Arrays of scalars, counts with a total, shares and directions."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core.domains.base import Domain, Shape
from expfam.core.domains.scalars import nonnegative_integer, positive, real
from expfam.numerics import short
from expfam.numerics.elementary import log

_SLACK = 1e-6  # how far a sum or norm may be from 1: float32 data must pass


class ArrayOf(Domain):
    """Vectors or matrices whose entries all lie in one scalar domain."""

    def __init__(self, entry: Domain, rank: int = 1) -> None:
        self.entry, self.event_rank = entry, entry.event_rank + rank
        self.discrete, self.logarithmic = entry.discrete, entry.logarithmic
        self._axes = tuple(range(-rank, 0))

    def __repr__(self) -> str:
        return f"ArrayOf({self.entry!r}, rank={len(self._axes)})"

    def contains(self, x: Any) -> Any:
        return self._throughout(self.entry.contains, x)

    def covers(self, x: Any) -> Any:
        return self._throughout(self.entry.covers, x)

    def _throughout(self, test: Any, x: Any) -> Any:
        return short.every(test, x) if self.event_rank == 1 else test(x).all(self._axes)

    def from_free(self, u: Array, shape: Shape) -> Array:
        return self.entry.from_free(u, shape)

    def to_free(self, x: Array) -> Array:
        return self.entry.to_free(x)

    def example(self, shape: Shape) -> Array:
        return self.entry.example(shape)

    def __str__(self) -> str:
        return f"an array with every entry {self.entry}"


@dataclass(frozen=True, eq=False)
class Counts(Domain):
    """Vectors of counts with a given total."""

    total: Any
    event_rank = 1
    discrete = True

    def contains(self, x: Any) -> Any:
        return short.every(nonnegative_integer.contains, x) & (short.total(x * 1.0) == self.total)

    def example(self, shape: Shape) -> Array:
        return jnp.where(jnp.arange(shape[0]) == 0, self.total, 0.0)

    def __str__(self) -> str:
        return "a vector of whole numbers, none negative, that sum to the number of trials"


class Simplex(Domain):
    """Free coordinates are log ratios to the last entry."""

    event_rank = 1

    def contains(self, x: Any) -> Any:
        return short.every(lambda p: p >= 0, x) & (abs(short.total(x * 1.0) - 1) <= _SLACK * math.log2(2 + x.shape[-1]))

    def free_size(self, shape: Shape) -> int:
        return shape[0] - 1

    def from_free(self, u: Array, shape: Shape) -> Array:
        return jax.nn.softmax(jnp.append(u, 0))

    def to_free(self, x: Array) -> Array:
        return log(x[:-1]) - log(x[-1])

    def __str__(self) -> str:
        return "a vector of shares, none negative, that sum to 1"


class Sphere(Domain):
    """Free coordinates are the tangent that leads from the first axis, so every point has finite ones."""

    event_rank = 1

    def contains(self, x: Any) -> Any:
        return abs(short.total_of(lambda entry: 1.0 * entry * entry, x) - 1) <= 10 * _SLACK

    def free_size(self, shape: Shape) -> int:
        return shape[0] - 1

    def from_free(self, u: Array, shape: Shape) -> Array:
        square = jnp.sum(u * u)
        small = square < 1e-8
        angle = jnp.sqrt(jnp.where(small, 1, square))
        along = jnp.where(small, 1 - square / 2, jnp.cos(angle))
        return jnp.append(along, u * jnp.where(small, 1 - square / 6, jnp.sin(angle) / angle))

    def to_free(self, x: Array) -> Array:
        on_axis = jnp.all(x[1:] == 0)
        across = jnp.sqrt(jnp.where(on_axis, 1, jnp.sum(x[1:] ** 2)))
        antipode = jnp.zeros_like(x[1:]).at[0].set(jnp.where(x[0] < 0, jnp.pi, 0))
        return jnp.where(on_axis, x[1:] + antipode, x[1:] * jnp.arctan2(across, x[0]) / across)

    def __str__(self) -> str:
        return "a vector of length 1"


real_vector = ArrayOf(real)
positive_vector = ArrayOf(positive)
real_matrix = ArrayOf(real, 2)
simplex = Simplex()
sphere = Sphere()
