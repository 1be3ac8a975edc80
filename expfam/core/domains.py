"""Sets of values: what a parameter may be, and where a distribution lives.

`contains` and `covers` take batches, as Python, NumPy or JAX values. The other methods take one value.
"""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core.arrays import namespace
from expfam.numerics import linalg, short
from expfam.numerics.elementary import log

Shape = tuple[int, ...]
_SLACK = 1e-6  # how far a sum or norm may be from 1: float32 data must pass


class Domain:
    """A set of scalars, vectors or matrices, with a smooth map onto it from free coordinates."""

    event_rank: Any = 0
    discrete = False
    periodic = False
    #: Whether the free coordinates are logs or logits, and so have a natural unit.
    logarithmic = True

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    @property
    def whole(self) -> bool:
        """Whether its members are whole numbers, and so are drawn as integers."""
        return self.discrete

    def contains(self, x: Any) -> Any:
        """Whether x is a member, as a parameter must be."""
        raise NotImplementedError

    def covers(self, x: Any) -> Any:
        """Whether x is a member or lies on the edge, as a datum may."""
        return self.contains(x)

    def free_size(self, shape: Shape) -> int:
        return math.prod(shape)

    def from_free(self, u: Array, shape: Shape) -> Any:
        """The member at a flat vector of free coordinates."""
        raise NotImplementedError(f"{self} has no free coordinates")

    def to_free(self, x: Any) -> Array:
        raise NotImplementedError(f"{self} has no free coordinates")

    def example(self, shape: Shape) -> Any:
        """A member well inside."""
        return self.from_free(jnp.zeros(self.free_size(shape)), shape)

    def points(self) -> Array | None:
        """Every member in ascending order, if their number is finite and known while tracing."""
        return None


def _is(bound: Any, value: float) -> bool:
    """Whether a bound that may be traced is known to be `value`."""
    return isinstance(bound, int | float) and bound == value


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
        above = x >= self.low if self.closed[0] else x > self.low
        return above & (x <= self.high if self.closed[1] else x < self.high)

    def covers(self, x: Any) -> Any:
        return (x >= self.low) & (x <= self.high) & (abs(x) < math.inf)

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

    def __str__(self) -> str:
        return f"in {'(['[self.closed[0]]}{_show(self.low)}, {_show(self.high)}{')]'[self.closed[1]]}"


class Circle(Domain):
    """Angles. Any real number names one; integrals and quantiles run over [low, high]."""

    periodic = True

    def __init__(self, centre: Any = 0.0) -> None:
        self.low, self.high = centre - math.pi, centre + math.pi

    def contains(self, x: Any) -> Any:
        return abs(x) < math.inf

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
        whole = (x == namespace(x).floor(x)) & (abs(x) < math.inf)
        return (x >= self.low) & (x <= self.high) & whole

    def example(self, shape: Shape) -> Array:
        return jnp.broadcast_to(jnp.clip(0.0, self.low, self.high), shape)

    def points(self) -> Array | None:
        if isinstance(self.low, int) and isinstance(self.high, int):
            return jnp.arange(self.low, self.high + 1, dtype=float)
        return None

    def __str__(self) -> str:
        return f"a whole number from {_show(self.low)} to {_show(self.high)}"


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


class LowerTriangular(Domain):
    """Cholesky factors. Free coordinates are the logs of the diagonal, then the ratios below it."""

    event_rank = 2

    def contains(self, x: Any) -> Any:
        lower = jnp.all(jnp.isfinite(x) & (jnp.triu(x, 1) == 0), (-2, -1))
        return lower & jnp.all(jnp.diagonal(x, axis1=-2, axis2=-1) > 0, -1)

    def free_size(self, shape: Shape) -> int:
        return shape[0] * (shape[0] + 1) // 2

    def from_free(self, u: Array, shape: Shape) -> Array:
        size = shape[0]
        return jnp.eye(size).at[np.tril_indices(size, -1)].set(u[size:]) * jnp.exp(u[:size])[:, None]

    def to_free(self, x: Array) -> Array:
        diagonal = jnp.diagonal(x)
        return jnp.concatenate([log(diagonal), (x / diagonal[:, None])[np.tril_indices(len(x), -1)]])

    def example(self, shape: Shape) -> Array:
        return jnp.eye(shape[0])

    def __str__(self) -> str:
        return "lower triangular with a positive diagonal"


class PositiveDefinite(LowerTriangular):
    """Free coordinates are those of the Cholesky factor."""

    def contains(self, x: Any) -> Any:
        return self.factored(x)[1]

    @staticmethod
    @jax.jit
    def factored(x: Any) -> tuple[Array, Array]:
        """Each matrix's Cholesky factor, and whether it is a member. If not, the factor is NaN."""
        return jnp.vectorize(linalg.checked_cholesky, signature="(n,n)->(n,n),()")(x)

    def from_free(self, u: Array, shape: Shape) -> Array:
        factor = super().from_free(u, shape)
        return linalg.matmul(factor, factor.T)

    def to_free(self, x: Array) -> Array:
        return super().to_free(linalg.cholesky(x))

    def __str__(self) -> str:
        return "symmetric positive definite"


class Product(Domain):
    """Tuples with one member of each domain. Its ranks and shapes are tuples too."""

    def __init__(self, *parts: Domain) -> None:
        self.parts, self.event_rank = parts, tuple(part.event_rank for part in parts)

    def contains(self, x: Any) -> Any:
        return math.prod(part.contains(value) for part, value in zip(self.parts, x, strict=True)) > 0

    def covers(self, x: Any) -> Any:
        return math.prod(part.covers(value) for part, value in zip(self.parts, x, strict=True)) > 0

    def free_size(self, shape: Any) -> int:
        return sum(part.free_size(own) for part, own in zip(self.parts, shape, strict=True))

    def from_free(self, u: Array, shape: Any) -> tuple:
        cuts = np.cumsum([part.free_size(own) for part, own in zip(self.parts, shape, strict=True)])
        pieces = zip(self.parts, jnp.split(u, cuts[:-1]), shape, strict=True)
        return tuple(part.from_free(piece, own) for part, piece, own in pieces)

    def to_free(self, x: Any) -> Array:
        return jnp.concatenate([part.to_free(value) for part, value in zip(self.parts, x, strict=True)])

    def example(self, shape: Any) -> tuple:
        return tuple(part.example(own) for part, own in zip(self.parts, shape, strict=True))

    def __str__(self) -> str:
        return "a tuple whose parts are " + " and ".join(map(str, self.parts))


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
extended_real = Interval(-math.inf, math.inf, (True, True))
positive = Interval(0.0, math.inf)
nonnegative = Interval(0.0, math.inf, (True, False))
unit_interval = Interval(0.0, 1.0, (True, True))
circle = Circle()
boolean = Integers(0, 1)
nonnegative_integer = Integers(0, math.inf)
positive_integer = Integers(1, math.inf)
real_vector = ArrayOf(real)
positive_vector = ArrayOf(positive)
real_matrix = ArrayOf(real, 2)
simplex = Simplex()
sphere = Sphere()
lower_triangular = LowerTriangular()
positive_definite = PositiveDefinite()
