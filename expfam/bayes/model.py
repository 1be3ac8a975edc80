"""What every Bayesian model does with data: hold a prior and statistics, and add, remove, scale and index."""

import functools
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from expfam.core.arrays import all_of
from expfam.core.batched import Batched, Shape, batch_index, broadcast_shapes, spread, take
from expfam.core.errors import failed, is_traced, spoil
from expfam.core.streams import fold
from expfam.core.summary import Summary
from expfam.core.table import Table


class Model(Batched):
    """An immutable pytree of a prior, known values and the statistics of the data so far.

    Every leaf has the model's batch axes. `_static` is a subclass's own facts, then a flag for each batch
    axis along which the prior was copied, so that `prior` can give it back in its own shape.
    """

    #: How many arrays the data are.
    _arity = 1

    @classmethod
    def _start(cls, facts: Any, prior: Any, known: Batched, blank: Summary, batch_shape: Shape = ()) -> Self:
        shape = broadcast_shapes(prior.batch_shape, known.batch_shape, tuple(batch_shape))
        parts = {name: spread(part, part._batch_rank, shape) for name, part in (("prior", prior), ("known", known))}
        parts["statistics"] = blank.broadcast(shape)
        model = cls._assemble(parts, (facts, _copied_axes(prior.batch_shape, shape)))
        model.__dict__["_is_new"] = True  # no pytree keeps this, and the first update has nothing to add to
        return model

    def _summarize(self, data: tuple, options: dict[str, Any], single: bool, start: Summary | None) -> Summary:
        """`start` plus the summary of the data, which with `single` have no axis of rows."""
        raise NotImplementedError

    @property
    def _batch_rank(self) -> int:
        return self._parts["statistics"]._batch_rank

    @property
    def batch_shape(self) -> Shape:
        """The shape of the batch of models."""
        return np.shape(self._parts["statistics"]._parts["count"])

    @property
    def _dtype(self) -> Any:
        return getattr(self._parts["prior"], "_dtype", None)

    @property
    def prior(self) -> Any:
        """The prior, in the shape that it was given."""
        prior, copied = self._parts["prior"], self._copied()
        if not any(copied) or not jax.tree.leaves(prior):
            return prior
        first = jax.tree.map(lambda leaf: leaf[tuple(slice(1 if flag else None) for flag in copied)], prior)
        # `at[i].set`, `where` and `concatenate` can give elements priors of their own.
        varies = _differs(prior, first)
        if failed(varies):
            return prior
        first = jax.tree.map(lambda leaf: leaf[(0,) * (*copied, False).index(False)], first)
        return spoil(first, ~varies) if is_traced(varies) else first

    @property
    def statistics(self) -> Any:
        """The statistics of all the data so far."""
        return self._parts["statistics"]

    def update(self, *data: Any, **options: Any) -> Self:
        """Add rows of data, or statistics: ν += N and τ += φ(D). Data are read as `summarize` reads them.

        >>> ef.Conjugate(ef.Poisson, ef.Gamma(1.0, 1.0)).update([2, 5, 1], groups=[0, 1, 1]).posterior
        Gamma(concentration=[3, 7], rate=[2, 3])
        """
        return self._absorb(data, options, single=False)

    def observe(self, *data: Any, **options: Any) -> Self:
        """Add one observation for each batch element. The data, `weights` and `where` have no leading N.

        >>> ef.Conjugate(ef.Binomial, ef.Beta(1, 1)).observe([3, 0], total_count=[10, 4]).posterior
        Beta(alpha=[4, 1], beta=[8, 5])
        """
        return self._absorb(data, options, single=True)

    def remove(self, *data: Any, **options: Any) -> Self:
        """Undo an `update`. Removing data that were never added is an error, where the statistics show it.

        >>> ef.Conjugate(ef.Bernoulli, ef.Beta(1, 1)).update([1, 1, 0]).remove([1]).posterior
        Beta(alpha=2, beta=2)
        """
        return self._holding(self.statistics - self._read(data, options))

    def forget(self, factor: Any) -> Self:
        """Scale the weight of all the data so far, and leave the prior as it is.

        >>> ef.Conjugate(ef.Bernoulli, ef.Beta(1, 1)).update([1, 1, 0]).forget(0.5).posterior
        Beta(alpha=2, beta=1.5)
        """
        return self._holding(self.statistics * factor)

    def merge(self, other: Self) -> Self:
        """Add the data that another model has seen. The prior is this model's, and counts once.

        >>> coin = ef.Conjugate(ef.Bernoulli, ef.Beta(1, 1))
        >>> coin.update([1, 1]).merge(coin.update([0])).posterior
        Beta(alpha=3, beta=2)
        """
        if not isinstance(other, Model):
            raise TypeError(f"merge takes a model, not {type(other).__name__}; update takes data and statistics")
        return self._holding(self.statistics + other.statistics)

    def pool(self, axis: int = 0) -> Self:
        """One model for all the data along a batch axis, along which the prior must not vary.

        >>> ef.Conjugate(ef.Bernoulli, ef.Beta(1, 1)).observe([1, 1, 0]).pool().posterior
        Beta(alpha=3, beta=2)
        """
        axis = np.lib.array_utils.normalize_axis_index(axis, self._batch_rank)
        shared = {name: self._parts[name] for name in ("prior", "known")}
        first = jax.tree.map(lambda leaf: jax.lax.slice_in_dim(leaf, 0, 1, axis=axis), shared)
        varies = _differs(shared, first)
        if failed(varies):
            raise ValueError(
                f"the prior or a known value varies along axis {axis}, so there is no one model to pool into"
            )
        copied = self._copied()
        parts = jax.tree.map(lambda leaf: jnp.squeeze(leaf, axis), first)
        parts["statistics"] = spoil(self.statistics.pool(axis), ~varies)
        return self._assemble(parts, (self._static[0], copied[:axis] + copied[axis + 1 :]))

    def summary(self, mass: float = 0.95, *, labels: Any = None) -> Table:
        """The posterior's mean, deviation and central interval, with a row for each group. `labels` name them.

        >>> ef.Conjugate(ef.Bernoulli, ef.Beta(1, 1)).observe([1, 0]).summary(0.5, labels=["new", "old"])
                 mean    stddev       25%       75%
        new  0.666667  0.235702       0.5  0.866025
        old  0.333333  0.235702  0.133975       0.5
        """
        return self.posterior.summary(mass, labels=labels)  # type: ignore[attr-defined]

    @property
    def at(self) -> "_Indexer":
        """`model.at[i].observe(x)`, `.update(x)`, `.remove(x)` and `.set(model)` change one element.

        Inside `jit` their cost does not grow with the batch. `remove` here undoes `observe` or `update`.

        >>> arms = ef.Conjugate(ef.Bernoulli, ef.Beta(1, 1), batch_shape=(3,))
        >>> arms.at[1].observe(1).posterior
        Beta(alpha=[1, 2, 1], beta=[1, 1, 1])
        """
        return _Indexer(self)

    def __getitem__(self, index: Any) -> Self:
        """The models at an index of the batch axes."""
        taken = take(self, self.batch_shape, index)
        return taken._flagged((all(self._copied()),) * taken._batch_rank)

    def broadcast(self, batch_shape: Shape = ()) -> Self:
        """A copy whose batch is broadcast against `batch_shape`."""
        wide = super().broadcast(batch_shape)
        return wide._flagged(self._copied_after(wide.batch_shape))

    @classmethod
    def _reconciled(cls, items: Sequence[Self]) -> Sequence[Self]:
        return items if len({item._static[1] for item in items}) == 1 else [item._flagged(()) for item in items]

    def _copied(self) -> tuple[bool, ...]:
        """The flags, aligned on the right: `vmap` and `scan` add and remove axes on the left."""
        rank = self._batch_rank
        return ((False,) * rank + self._static[1])[len(self._static[1]) :]

    def _copied_after(self, shape: Shape) -> tuple[bool, ...]:
        own = tuple(1 if flag else size for flag, size in zip(self._copied(), self.batch_shape, strict=True))
        kept = (False,) * (len(shape) - len(own)) + self._copied()
        return tuple(a or b for a, b in zip(_copied_axes(own, shape), kept, strict=True))

    def _flagged(self, copied: tuple[bool, ...]) -> Self:
        return self._assemble(self._parts, (self._static[0], copied))

    def _absorb(self, data: tuple, options: dict[str, Any], single: bool) -> Self:
        start = None if "_is_new" in self.__dict__ else self.statistics
        return self._holding(self._read(data, options, single, start))

    def _read(self, data: tuple, options: dict[str, Any], single: bool = False, start: Summary | None = None) -> Any:
        """`_summarize` for data that may come as a stream of chunks."""
        return fold(lambda d, o, total: self._summarize(d, o, single, total), data, options, start, self._arity)

    def _holding(self, statistics: Summary) -> Self:
        """The model with these statistics, which may widen it."""
        own, shape = self.batch_shape, np.shape(statistics._parts["count"])
        if shape == own:
            return self._with(statistics=statistics)
        shape = broadcast_shapes(own, shape)
        parts = spread({name: self._parts[name] for name in ("prior", "known")}, len(own), shape)
        copied = self._static[1] if shape == own else self._copied_after(shape)
        return self._assemble(parts | {"statistics": statistics.broadcast(shape)}, (self._static[0], copied))


def _copied_axes(own: Shape, shape: Shape) -> tuple[bool, ...]:
    added = len(shape) - len(own)
    return (True,) * added + tuple(a != b for a, b in zip(own, shape[added:], strict=True))


@jax.jit
def _differs(tree: Any, first: Any) -> jax.Array:
    return ~all_of(lambda a, b: (a == b) | ((a != a) & (b != b)), tree, first)


class _Indexer:
    def __init__(self, model: Model) -> None:
        self._model = model

    def __getitem__(self, index: Any) -> "_Element":
        return _Element(self._model, index)


class _Element:
    def __init__(self, model: Model, index: Any) -> None:
        self._model, self._index = model, index

    def observe(self, *data: Any, **options: Any) -> Any:
        return self._store(statistics=self._taken().observe(*data, **options).statistics)

    def update(self, *data: Any, **options: Any) -> Any:
        return self._store(statistics=self._taken().update(*data, **options).statistics)

    def remove(self, *data: Any, **options: Any) -> Any:
        taken = self._taken()
        removed = taken._summarize(data, options, True, None)
        if removed._batch_rank > taken._batch_rank:
            removed = taken._summarize(data, options, False, None)
        return self._store(statistics=taken.statistics - removed)

    def set(self, model: Model) -> Any:
        if type(model) is not type(self._model) or model._static[0] != self._model._static[0]:
            raise ValueError(f"set needs a model of the same kind, but was given {model!r}")
        self._model.statistics._check_compatible(model.statistics)
        return self._store(**model._parts)

    def _taken(self) -> Model:
        return self._model[self._index]

    def _store(self, **parts: Any) -> Any:
        model, shape = self._model, self._model.batch_shape
        index, inside = batch_index(shape, self._index)
        if any(np.ndim(entry) for entry in index if isinstance(entry, np.ndarray | jax.Array)):
            repeats = jnp.any(jnp.zeros(shape, int).at[index].add(1) > 1)
            if failed(repeats):
                raise ValueError("the index repeats an element, which would lose data; use update(x, groups=index)")
            inside &= ~repeats
        if inside is not True:
            # A write out of range lands on the nearest element as NaN: marking them all would cost the batch.
            parts["statistics"] = spoil(parts["statistics"], inside)
        written = functools.partial(_written, shape, index)
        return model._with(**{name: jax.tree.map(written, model._parts[name], part) for name, part in parts.items()})


def _written(shape: Shape, index: tuple, leaf: Any, value: Any) -> jax.Array:
    leaf = jnp.broadcast_to(leaf, shape + np.shape(leaf)[len(shape) :])
    return leaf.at[index].set(jnp.asarray(value, leaf.dtype), mode="clip")
