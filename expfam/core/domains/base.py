"""What every domain offers, and tuples of domains."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core.arrays import narrow

Shape = tuple[int, ...]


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

    def narrowed(self, x: Any, dtype: Any) -> Any:
        """A batch of draws in a narrower dtype, without rounding to 0 or infinity."""
        if not jnp.issubdtype(x.dtype, jnp.floating):
            return narrow(x, dtype)
        limits, size = jnp.finfo(dtype), jnp.abs(x)
        held = jnp.where(size > limits.max, limits.max, jnp.where(size < limits.tiny, limits.tiny, size))
        return jnp.where(held == size, x, jnp.sign(x) * held).astype(dtype)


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

    def narrowed(self, x: Any, dtype: Any) -> tuple:
        return tuple(part.narrowed(value, dtype) for part, value in zip(self.parts, x, strict=True))

    def __str__(self) -> str:
        return "a tuple whose parts are " + " and ".join(map(str, self.parts))
