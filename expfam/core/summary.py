"""The arithmetic that every summary of data has: adding, subtracting, scaling and pooling."""

import functools
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core.arrays import as_array, select, shape_of, widen
from expfam.core.batched import Batched, vectorize
from expfam.core.domains import nonnegative
from expfam.core.errors import at_index, bad_value, failed, is_traced, spoil

_LANES = 1024  # summaries that one step of pooling adds side by side

CONFLICT = "were made under different known values, so they do not combine"
OVERDRAWN = "would remove data that were never added"


class Summary(Batched):
    """A weighted count and whatever else stands in for data. A NaN count marks an element as spoilt.

    A subclass writes `_plus` and `_times` for one element.
    """

    def _plus(self, other: Self, sign: int) -> Self:
        """The summary of both data sets (sign 1), or of the first without the second (sign −1)."""
        raise NotImplementedError

    def _times(self, factor: Array) -> Self:
        raise NotImplementedError

    def _check_compatible(self, other: Self) -> None:
        structure: Any = jax.tree.structure(self)
        if structure != jax.tree.structure(other) or any(
            shape_of(a)[self._batch_rank :] != shape_of(b)[other._batch_rank :]
            for a, b in zip(jax.tree.leaves(self), jax.tree.leaves(other), strict=True)
        ):
            raise ValueError(f"statistics {self._kind()} and {other._kind()} do not combine")

    def _kind(self) -> str:
        """What must match for two summaries to combine, in words."""
        return f"of type {type(self).__name__}"

    @property
    def _batch_rank(self) -> int:
        return len(shape_of(self._parts["count"]))

    @property
    def count(self) -> Array:
        """N, the sum of the weights, of shape `batch_shape`."""
        return jnp.asarray(self._parts["count"])

    def __add__(self, other: Self) -> Self:
        return self._combined(other, 1) if isinstance(other, Summary) else NotImplemented

    def __radd__(self, other: Any) -> Self:
        """So that the built-in `sum`, which starts from 0, adds summaries."""
        return self if type(other) is int and other == 0 else NotImplemented

    def __sub__(self, other: Self) -> Self:
        return self._combined(other, -1) if isinstance(other, Summary) else NotImplemented

    def __mul__(self, factor: Any) -> Self:
        factor = as_array(factor, "factor")
        scaled, fault = _scaled(self, factor)
        if failed(fault) and not is_traced(factor):
            raise bad_value("factor", factor, nonnegative.contains(factor), "finite and not negative")
        return scaled

    __rmul__ = __mul__

    def __truediv__(self, divisor: Any) -> Self:
        return self * (1 / as_array(divisor, "divisor"))

    def pool(self, axis: int = 0) -> Self:
        """The summary of all the data along a batch axis.

        >>> print(ef.Poisson.summarize([[1, 2], [3, 4]]).pool().total)
        10.0
        """
        pooled, fault = _pooled(self, np.lib.array_utils.normalize_axis_index(axis, self._batch_rank))
        if failed(fault):
            raise ValueError(f"the statistics along axis {axis} {CONFLICT}")
        return pooled

    def _combined(self, other: Self, sign: int) -> Self:
        self._check_compatible(other)
        result, fault = combine(self, other, sign)
        if failed(fault):
            reason = CONFLICT if sign > 0 or failed(combine(self, other, 1)[1]) else OVERDRAWN
            raise ValueError(f"the statistics{at_index(jnp.isnan(result.count))} {reason}")
        return result


def is_spoilt(summary: Summary) -> Array:
    return jnp.isnan(summary._parts["count"])


def remaining(before: Array, removed: Array) -> Array:
    """before − removed, and exactly 0 where rounding alone could have left the difference."""
    left = before - removed
    tolerance = jnp.minimum(jnp.finfo(left.dtype).eps ** 0.6 * before, 0.25)
    return jnp.where(jnp.abs(left) <= tolerance, 0, left)


@functools.partial(jax.jit, static_argnums=2)
def combine(a: Any, b: Any, sign: int) -> tuple[Any, Array]:
    """a ± b, and whether that spoilt an element."""
    result = vectorize(lambda a, b: a._plus(b, sign), (a, b))
    return result, jnp.any(is_spoilt(result) & ~is_spoilt(a) & ~is_spoilt(b))


@jax.jit
def _scaled(summary: Any, factor: Array) -> tuple[Any, Array]:
    good = nonnegative.contains(factor)
    return vectorize(lambda s, f: s._times(f), (summary, spoil(widen(factor), good))), ~jnp.all(good)


@functools.partial(jax.jit, static_argnums=1)
def _pooled(summary: Any, axis: int) -> tuple[Any, Array]:
    rows = jax.tree.map(lambda leaf: jnp.moveaxis(leaf, axis, 0), summary.broadcast())
    while (length := rows.batch_shape[0]) > 1:
        rows = _fold(rows, length, _LANES if length > 4 * _LANES else 1)
    pooled = jax.tree.map(lambda leaf: leaf[0], rows)
    return pooled, jnp.any(is_spoilt(pooled)) & ~jnp.any(is_spoilt(summary))


def _fold(rows: Any, length: int, lanes: int) -> Any:
    """Add rows into `lanes` running sums."""

    def step(sums: Any, start: Array) -> tuple[Any, None]:
        index = start + jnp.arange(lanes)
        added = combine(sums, jax.tree.map(lambda leaf: leaf[index], rows), 1)[0]
        return jax.vmap(select)(index < length, added, sums), None

    first = jax.tree.map(lambda leaf: leaf[:lanes], rows)
    return jax.lax.scan(step, first, jnp.arange(lanes, length, lanes))[0]
