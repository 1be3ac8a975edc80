"""Domains, parameters, data and statistics with one more axis, that of independent coordinates."""

import functools
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core.arrays import as_array, namespace, shape_of
from expfam.core.batched import Batched, Shape
from expfam.core.domains import Domain
from expfam.core.parameters import Form
from expfam.core.statistics import Statistics
from expfam.core.streams import is_stream, unpack


class Repeated(Domain):
    """Stacks of members of any domain. Its free coordinates run a member at a time."""

    def __init__(self, entry: Domain) -> None:
        self.entry, self.event_rank = entry, jax.tree.map(lambda rank: rank + 1, entry.event_rank)
        self.discrete, self.periodic, self.logarithmic = entry.discrete, entry.periodic, entry.logarithmic

    @property
    def whole(self) -> bool:
        return self.entry.whole

    def contains(self, x: Any) -> Any:
        return self.entry.contains(x).all(-1)

    def covers(self, x: Any) -> Any:
        return self.entry.covers(x).all(-1)

    def _split(self, shape: Any) -> tuple[int, Any]:
        return jax.tree.leaves(shape)[0], jax.tree.map(lambda _, own: own[1:], self.event_rank, shape)

    def free_size(self, shape: Any) -> int:
        length, own = self._split(shape)
        return length * self.entry.free_size(own)

    def from_free(self, u: Array, shape: Any) -> Any:
        if self.event_rank == 1:  # the ends of an interval may then differ by coordinate
            return self.entry.from_free(u, shape)
        length, own = self._split(shape)
        return jax.vmap(lambda row: self.entry.from_free(row, own))(u.reshape(length, -1))

    def to_free(self, x: Any) -> Array:
        return self.entry.to_free(x) if self.event_rank == 1 else jax.vmap(self.entry.to_free)(x).ravel()

    def __str__(self) -> str:
        return f"an array with every entry {self.entry}"


class Stacked(Form):
    """One value of a parameter for each coordinate, held as the parameter's own form holds it."""

    def __init__(self, form: Form) -> None:
        super().__init__(Repeated(form.domain))
        self.form, self.alternatives = form, {name: Stacked(other) for name, other in form.alternatives.items()}

    def hold(self, value: Any) -> Any:
        return self.form.hold(value)

    def read(self, held: Any) -> Array:
        return self.form.read(held)

    def valid(self, held: Any) -> Array:
        return jnp.all(jax.vmap(self.form.valid)(held))

    def from_free(self, u: Array, shape: Shape) -> Any:
        return jax.vmap(lambda row: self.form.from_free(row, shape[1:]))(u.reshape(shape[0], -1))

    def to_free(self, held: Any) -> Array:
        return jax.vmap(self.form.to_free)(held).ravel()


def with_full_axis(batch: Batched) -> dict[str, Any]:
    """The parts, with no leaf shared along the last batch axis: on an event's axis, 1 does not broadcast."""
    axis, length = batch._batch_rank - 1, batch.batch_shape[-1]

    def full(leaf: Any) -> Any:
        return leaf if leaf.shape[axis] == length else namespace(leaf).repeat(leaf, length, axis)

    return jax.tree.map(full, batch._parts)


class IndependentStatistics(Statistics):
    """The statistics of each coordinate, with the count that they share."""

    @classmethod
    def _of(cls, family: type, coordinates: Any) -> Self:
        counts = coordinates._parts["count"]
        parts = {"count": _shared(counts), "coordinates": coordinates}
        return cls._assemble(parts, (family, (counts.shape[-1], coordinates._static[1])))

    @classmethod
    def _coordinates_for(cls, family: type, statistics: Any, length: int | None) -> Any:
        if not isinstance(statistics, Statistics):
            name = type(statistics).__name__
            raise TypeError(f"expected the Statistics that {family.__name__}.summarize(x) gives, not {name}")
        if statistics.family is not family or length not in (None, statistics._static[1][0]):  # type: ignore[index]
            raise ValueError(f"statistics {statistics._kind()} do not fit this {family.__name__}")
        return statistics._parts["coordinates"]

    @property
    def total(self) -> Any:
        """φ(D), shaped like θ after `batch_shape`."""
        return self._parts["coordinates"].total

    @property
    def _known(self) -> dict[str, Any]:
        return self._parts["coordinates"]._known

    def _kind(self) -> str:
        return f"{self._parts['coordinates']._kind()}, for {self._static[1][0]} independent coordinates"

    def _check_determined(self) -> None:
        self._parts["coordinates"]._check_determined()

    def _plus(self, other: Self, sign: int) -> Self:
        sums = jax.vmap(lambda a, b: a._plus(b, sign))(self._parts["coordinates"], other._parts["coordinates"])
        return self._of(self.family, sums)

    def _times(self, factor: Array) -> Self:
        return self._of(self.family, jax.vmap(lambda one: one._times(factor))(self._parts["coordinates"]))


@jax.jit
def _shared(counts: Array) -> Array:
    return jnp.where(jnp.any(jnp.isnan(counts), -1), jnp.nan, counts[..., 0])


def _masked_or_array(value: Any, name: str) -> Any:
    return value if isinstance(value, np.ma.MaskedArray) else as_array(value, name)


def by_coordinate(value: Any, name: str, row_axes: int) -> Any:
    """A value for each batch element, given an axis to broadcast along the coordinates."""
    value = _masked_or_array(value, name)
    return value[..., None] if len(shape_of(value)) > row_axes else value


def read_coordinates(
    family: Any, x: Any, options: dict[str, Any], event_shape: Any = None, single: bool = False
) -> tuple[Any, dict[str, Any]]:
    """An independent family's data, or statistics, and options, as its coordinates' family must be given them."""
    length = None if event_shape is None else jax.tree.leaves(event_shape)[0]
    if isinstance(x, Statistics):
        return IndependentStatistics._coordinates_for(family, x, length), options
    if is_stream(x):
        shared = {name: value for name, value in options.items() if name != "progress"}
        unpacked = (unpack(chunk, shared, 1) for chunk in x)
        chunks = (read_coordinates(family, data[0], own, event_shape) for data, own in unpacked)
        return ({"x": values} | own for values, own in chunks), {"progress": options.get("progress", False)}
    rank, read = family._data_rank(), functools.partial(_read_values, single=single)
    if not isinstance(rank, tuple):
        x = read(x, rank, event_shape)
        length = x.shape[-rank]
    elif isinstance(x, tuple | list) and len(x) == len(rank):
        x = tuple(map(read, x, rank, event_shape or (None,) * len(rank)))
        length = x[0].shape[-rank[0]]
    else:
        raise ValueError(f"x must be a tuple of {len(rank)} arrays, as {family.__name__} is a joint law")
    options = {name: value for name, value in options.items() if value is not None}
    for name in options.keys() & {"weights", "where"}:
        options[name] = by_coordinate(options[name], name, not single)
    for name in options.keys() & {name for name, declared in family._keywords.items() if not declared.static}:
        value, own = _masked_or_array(options[name], name), family._keywords[name].rank
        shape = shape_of(value)
        if len(shape) >= own and shape[-own] not in (1, length):
            raise ValueError(
                f"{name} has shape {shape}, but x has {length} coordinates. Give one value for all, "
                f"one for each coordinate, or {name}[:, None] for one in each row."
            )
        options[name] = value[None] if len(shape) == own and not single else value
    return x, options


def _read_values(x: Any, rank: int, event_shape: Any, single: bool) -> Any:
    if event_shape is not None and isinstance(x, list | tuple) and not x:
        return np.zeros((0, *event_shape))
    x = _masked_or_array(x, "x")
    shape = shape_of(x)
    if len(shape) < rank + (not single):
        rows = "" if single else "an axis of rows and "
        advice = "" if single else " For one observation, use observe, or wrap it in a list."
        raise ValueError(f"x has shape {shape}, but needs {rows}{rank} event axes.{advice}")
    if event_shape not in (None, shape[-rank:]):
        raise ValueError(f"x has shape {shape}, which does not end in {event_shape}")
    if isinstance(x, np.ma.MaskedArray):  # as for any vector, a masked entry hides its whole observation
        hidden = np.ma.getmaskarray(x).any(tuple(range(-rank, 0)), keepdims=True)
        return np.ma.masked_array(x.data, np.broadcast_to(hidden, shape))
    return x
