"""Immutable pytrees that stand for a batch of things, and code for one thing mapped over a batch.

Every leaf starts with all the batch axes, so `vmap`, `scan` and indexing treat all leaves alike.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core.arrays import as_array, namespace, shape_of, wide_codes
from expfam.core.errors import spoil
from expfam.core.sharding import call_sharded
from expfam.numerics.tiling import within_memory

Shape = tuple[int, ...]

#: A vector or matrix that a batch shares keeps axes of size 1 if its copies would hold more numbers than this.
SHARING_THRESHOLD = 2**20
#: Smaller leaves stay NumPy arrays, which cost less to make than JAX's.
HOST_SIZE = 4096


class Batched:
    """Arrays in `_parts`, hashable facts in `_static`, and a subclass's rule for `_batch_rank`."""

    _parts: dict[str, Any]
    _static: Any
    __array_ufunc__ = None  # so that `array * statistics` reaches our operator

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        jax.tree_util.register_pytree_node(
            cls,
            lambda self: ((self._parts,), self._static),
            lambda static, parts: cls._assemble(*parts, static),
        )

    @classmethod
    def _assemble(cls, parts: dict[str, Any], static: Any = ()) -> Self:
        made = object.__new__(cls)
        made.__dict__.update(_parts=parts, _static=static)
        return made

    def _with(self, **parts: Any) -> Self:
        return self._assemble(self._parts | parts, self._static)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable: make a new one to change {name}")

    def __reduce__(self) -> tuple:
        return self._assemble, (self._parts, self._static)

    @property
    def _batch_rank(self) -> int:
        raise NotImplementedError

    @property
    def batch_shape(self) -> Shape:
        """The shape of the batch, read from the leaves."""
        rank = self._batch_rank
        return broadcast_shapes(*{leaf.shape[:rank] for leaf in jax.tree.leaves(self._parts)}) if rank else ()

    def broadcast(self, batch_shape: Shape = ()) -> Self:
        """A copy whose batch is broadcast against `batch_shape`, with every leaf at full size.

        >>> ef.Normal(0.0, 1.0).broadcast((2, 3)).batch_shape
        (2, 3)
        """
        shape = broadcast_shapes(self.batch_shape, tuple(batch_shape))
        return spread(self, self._batch_rank, shape, share=False)

    def __getitem__(self, index: Any) -> Self:
        """Index the batch axes as NumPy would. A traced index out of range gives NaN."""
        return take(self, self.batch_shape, index)

    def __iter__(self) -> Iterator[Self]:
        if not self._batch_rank:
            raise TypeError(f"this {type(self).__name__} has no batch axis to iterate over")
        return (self[i] for i in range(self.batch_shape[0]))

    @classmethod
    def _reconciled(cls, items: Sequence[Self]) -> Sequence[Self]:
        """The items with one pytree structure, where they differ only in bookkeeping."""
        return items


def broadcast_shapes(*shapes: Shape) -> Shape:
    if len(set(shapes)) == 1:
        return shapes[0]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        shown = " and ".join(str(shape) for shape in shapes if shape)
        raise ValueError(
            f"the batch shapes {shown} do not broadcast. To pair every entry of one with every entry of the other, "
            "give it an axis of length 1, as in x[:, None]."
        ) from None


def spread_shape(leaf: Any, rank: int, shape: Shape, share: bool = True) -> Shape:
    """A leaf's shape once its first `rank` axes are broadcast to `shape`."""
    own, event = shape_of(leaf)[:rank], shape_of(leaf)[rank:]
    if share and event and math.prod(shape + event) > SHARING_THRESHOLD:
        return (1,) * (len(shape) - rank) + own + event
    return shape + event


def spread(tree: Any, rank: int, shape: Shape, *, share: bool = True) -> Any:
    """Broadcast the first `rank` axes of every leaf to `shape`."""
    if not shape:
        return tree
    leaves, structure = jax.tree.flatten(tree)
    on_device = {}
    for position, leaf in enumerate(leaves):
        wanted = spread_shape(leaf, rank, shape, share)
        if wanted == shape_of(leaf):
            continue
        if isinstance(leaf, np.ndarray | np.generic) and math.prod(wanted) < HOST_SIZE:
            leaves[position] = np.full(wanted, leaf)  # quicker than a view
        else:
            on_device[position] = wanted
    if on_device:
        made = _broadcast_each([leaves[position] for position in on_device], tuple(on_device.values()))
        for position, leaf in zip(on_device, made, strict=True):
            leaves[position] = leaf
    return jax.tree.unflatten(structure, leaves)


@functools.partial(jax.jit, static_argnums=1, inline=True)
def _broadcast_each(leaves: list[Any], shapes: tuple[Shape, ...]) -> list[Array]:
    """One call for all: outside `jit`, each `broadcast_to` costs ten times as much."""
    return list(map(jnp.broadcast_to, leaves, shapes))


def batch_index(shape: Shape, index: Any) -> tuple[tuple, Any]:
    """An index that leaves event axes alone, and whether it is in range where that is not known yet."""
    entries = [
        np.asarray(entry) if isinstance(entry, list) or hasattr(entry, "to_numpy") else entry
        for entry in (index if isinstance(index, tuple) else (index,))
    ]
    entries = [wide_codes(e) if isinstance(e, Array | np.ndarray) and e.dtype.kind in "iu" else e for e in entries]
    traced = [isinstance(entry, jax.core.Tracer) for entry in entries]
    stand_ins = tuple(np.zeros(e.shape, int) if t else e for e, t in zip(entries, traced, strict=True))
    np.broadcast_to(False, shape)[stand_ins]  # NumPy raises the IndexError that JAX would not

    def axes(entry: Any) -> int:
        is_mask = getattr(entry, "dtype", None) == np.bool_
        return entry.ndim if is_mask else entry is not None and entry is not Ellipsis

    spare = [slice(None)] * (len(shape) - sum(map(axes, entries)))
    expanded = [part for entry in entries for part in (spare if entry is Ellipsis else [entry])]
    inside, axis = True, 0
    for entry in expanded:
        if isinstance(entry, jax.core.Tracer):
            inside = inside & jnp.all((entry >= -shape[axis]) & (entry < shape[axis]))  # type: ignore[assignment]
        axis += axes(entry)
    return tuple(expanded), inside


def take(tree: Any, shape: Shape, index: Any) -> Any:
    index, inside = batch_index(shape, index)
    on_host = not any(isinstance(entry, Array) for entry in index)

    def one(leaf: Any) -> Any:
        xp = namespace(leaf) if on_host else jnp
        return xp.broadcast_to(leaf, shape + shape_of(leaf)[len(shape) :])[index]

    taken = jax.tree.map(one, tree)
    if inside is True:
        return taken
    # A real branch keeps the read from being fused into its users, which would make a later write copy the batch.
    return jax.lax.cond(inside, lambda: taken, lambda: spoil(taken, inside))


def vectorize(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    event_ranks: Sequence[Any] = (),
    *,
    tiled: bool = False,
    start: int = 0,
) -> Any:
    """Map `function` over the broadcast batch of its arguments, without copying what the batch shares.

    A `Batched` argument knows its batch axes. For any other, `event_ranks` gives the number of trailing axes
    that are not batch axes, for all its leaves or for each; the default is none. With `tiled`, which is for the
    outermost call, a long batch may be run in tiles. The batch axes of arrays begin at `start`; the result's lead.
    """
    ranks: list[int] = []
    for position, argument in enumerate(arguments):
        leaves = jax.tree.leaves(argument)
        if isinstance(argument, Batched):
            ranks += [argument._batch_rank] * len(leaves)
        else:
            events = event_ranks[position] if event_ranks else 0
            events = [events] * len(leaves) if isinstance(events, int) else jax.tree.leaves(events)
            ranks += [jnp.ndim(leaf) - own for leaf, own in zip(leaves, events, strict=True)]
    leaves, structure = jax.tree.flatten(tuple(arguments))
    shapes = [jnp.shape(leaf)[start:rank] for leaf, rank in zip(leaves, ranks, strict=True)]
    shape = broadcast_shapes((), *dict.fromkeys(shapes))

    def mapped(*leaves: Any) -> Any:
        return function(*jax.tree.unflatten(structure, leaves))

    # Axes of length 1 are not mapped: as a minor axis, one would keep XLA from vectorising the loop.
    aligned = [(1,) * (len(shape) - len(own)) + own for own in shapes]
    for axis in reversed(range(len(shape))):
        if shape[axis] != 1:
            mapped = jax.vmap(mapped, tuple(None if own[axis] == 1 else start for own in aligned))

    def whole(*leaves: Any) -> Any:
        squeezed = [
            jnp.squeeze(leaf, _ones(own, start)) if 1 in own else leaf for leaf, own in zip(leaves, shapes, strict=True)
        ]
        first = next((axis for axis, size in enumerate(shape) if size != 1), None)
        long = [first is not None and own[first] != 1 for own in aligned]
        result = within_memory(mapped, squeezed, long) if tiled else mapped(*squeezed)
        return jax.tree.map(lambda leaf: jnp.expand_dims(leaf, _ones(shape)), result) if 1 in shape else result

    return call_sharded(whole, leaves, [range(start, rank) for rank in ranks], len(shape))


def _ones(shape: Shape, start: int = 0) -> list[int]:
    return [axis for axis, size in enumerate(shape, start) if size == 1]


def _alike[T: Batched](items: Sequence[T]) -> Sequence[T]:
    items = type(items[0])._reconciled(items) if len({type(item) for item in items}) == 1 else items
    if len({jax.tree.structure(item) for item in items}) > 1:
        kinds = " and ".join(dict.fromkeys(type(item).__name__ for item in items))
        raise ValueError(f"only objects of one kind, with the same known parameters, combine; got {kinds}")
    return items


def concatenate[T: Batched](items: Sequence[T], axis: int = 0) -> T:
    """Join distributions, statistics or models along a batch axis. One with no batch counts as a batch of one.

    >>> ef.concatenate([ef.Beta([1.0, 2.0], 1.0), ef.Beta(3.0, 4.0)])
    Beta(alpha=[1, 2, 3], beta=[1, 1, 4])
    """
    rank = max(1, *(item._batch_rank for item in items))
    axis = np.lib.array_utils.normalize_axis_index(axis, rank)
    shapes = [(1,) * (rank - item._batch_rank) + item.batch_shape for item in items]
    common = broadcast_shapes(*((*shape[:axis], 1, *shape[axis + 1 :]) for shape in shapes))
    full = [
        item.broadcast((*common[:axis], shape[axis], *common[axis + 1 :]))
        for item, shape in zip(items, shapes, strict=True)
    ]
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves, axis), *_alike(full))


def where[T: Batched](condition: Any, chosen: T, otherwise: T) -> T:
    """Choose between two distributions, statistics or models for each batch element.

    >>> ef.where([True, False], ef.Poisson(1.0), ef.Poisson(2.0)).rate
    Array([1., 2.], dtype=float64...)
    """
    return _choose(as_array(condition, "condition"), *_alike([chosen, otherwise]))


@jax.jit
def _choose[T: Batched](condition: Array, chosen: T, otherwise: T) -> T:
    def one(flag: Array, a: T, b: T) -> T:
        return jax.tree.map(functools.partial(jnp.where, flag), a, b)

    return vectorize(one, (condition, chosen, otherwise))
