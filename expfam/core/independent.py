"""Vectors with independent coordinates: any law, with its last batch axis read as the event.

A member has the very leaves of the batch that it stands for, so passing between the two costs nothing.
"""

import copyreg
import dataclasses
import functools
import inspect
import math
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core.arrays import as_array, shape_of
from expfam.core.batched import Shape
from expfam.core.coordinates import (
    IndependentStatistics,
    Repeated,
    Stacked,
    by_coordinate,
    read_coordinates,
    with_full_axis,
)
from expfam.core.distribution import Distribution
from expfam.core.domains import Domain
from expfam.core.family import ExponentialFamily
from expfam.core.fitting import most_likely
from expfam.core.summarizing import stated_dimension
from expfam.numerics import short


def independent(family: Any) -> Any:
    """The family of vectors with independent coordinates from `family`: p(x) = Πᵢ p(xᵢ | θᵢ).

    It takes the family's own parameters, and their last batch axis becomes the first axis of the event. Each
    leaf of θ and φ gains that axis, while A, log h, entropy and KL are sums over it. Fits and conjugate
    models work a coordinate at a time, so they cost O(d). A known value is one for all coordinates or ends in
    their axis; one that varies by row has shape `(N, d)` or `(N, 1)`.

    Any law will do, a user's too. Given a batch of distributions and not a class, it converts that batch.

    >>> pixels = ef.independent(ef.Bernoulli).fit([[1, 0, 1], [1, 1, 0]])
    >>> pixels
    independent(Bernoulli)(probs=[1, 0.5, 0.5])
    >>> print(pixels.event_shape, pixels.prob([1, 0, 0]))
    (3,) 0.25
    >>> ef.independent(ef.StudentT(3.0, np.zeros((5, 2)), 1.0)).batch_shape
    (5,)
    """
    made = _independent(family if isinstance(family, type) else type(family))  # type: ignore[arg-type]
    if isinstance(family, type):
        return made
    if not family._batch_rank:
        raise ValueError(f"{family!r} has no batch axis to become the event: give a parameter for each coordinate")
    return made._assemble(with_full_axis(family), family._static)


class _Made(type):
    """The type of classes that `independent` makes. No module holds them, so they pickle as that call."""


def _reduce_class(cls: Any) -> Any:
    return (independent, (cls._base,)) if "_base" in vars(cls) else cls.__qualname__


copyreg.pickle(_Made, _reduce_class)


@functools.cache
def _independent(base: Any) -> Any:
    if not issubclass(base, Distribution):
        raise TypeError(
            f"independent takes a family, such as ef.Normal, or a batch of its members, not {base.__name__}"
        )
    members: dict[str, Any] = {
        name: dataclasses.replace(declared, form=Stacked(declared.form), role=None) if not declared.static else declared
        for name, declared in base._parameters.items()
    }
    members |= {"_base": base, "__module__": __name__, "__doc__": f"Vectors of independent {base.__name__} values."}
    members["__signature__"] = inspect.signature(base)
    if isinstance(getattr(base, "support", None), Domain):
        members["support"] = Repeated(base.support)
    parent = IndependentFamily if issubclass(base, ExponentialFamily) else Independent
    return _Made(f"independent({base.__name__})", (parent,), members)


class Independent(Distribution):
    """What `independent` makes of any law. Its dimension is a pair: the coordinates' number, and their own."""

    _base: ClassVar[Any]

    def __init__(self, *positional: Any, **named: Any) -> None:
        made = independent(self._base(*positional, **named))
        self.__dict__.update(_parts=made._parts, _static=made._static)

    @property
    def coordinates(self) -> Any:
        """The coordinates' own laws, of batch shape `(*batch_shape, d)`.

        >>> print(ef.DiagonalNormal([0.0, 3.0], 1.0).coordinates.median())
        [0. 3.]
        """
        return self._base._assemble(self._parts, self._static)

    @property
    def support(self) -> Domain:  # type: ignore[override]
        return Repeated(self.coordinates.support)

    def __repr__(self) -> str:
        text, name = repr(self.coordinates), self._base.__name__
        return type(self).__name__ + text.removeprefix(name) if self._parameters else f"independent({text})"

    @property
    def _batch_rank(self) -> int:
        return self.coordinates._batch_rank - 1

    @property
    def _length(self) -> int:
        return self.coordinates.batch_shape[-1]

    @property
    def _dimension(self) -> Any:
        return self._length, self.coordinates._dimension

    @property
    def _dtype(self) -> Any:
        return self.coordinates._dtype

    @classmethod
    def _parameter_shapes(cls, dimension: Any) -> dict[str, Shape]:
        length, own = _as_pair(dimension)
        return {name: (length, *shape) for name, shape in cls._base._parameter_shapes(own).items()}

    def _checked_leaves(self) -> Any:
        return self.coordinates._checked_leaves()

    def _facts(self) -> tuple[Any, Any, bool]:
        rank, shape, whole = self.coordinates._facts()
        return jax.tree.map(lambda r: r + 1, rank), jax.tree.map(lambda _, s: (self._length, *s), rank, shape), whole

    def _event_rank(self) -> Any:
        return self._facts()[0]

    def _event_shape(self) -> Any:
        return self._facts()[1]

    def _each(self, method: str, *arguments: Any) -> Any:
        return jax.vmap(lambda one, *own: getattr(one, method)(*own))(self.coordinates, *arguments)

    def _example(self) -> Any:
        return self._each("_example")

    def _centre(self) -> Any:
        return self._each("_centre")

    def _log_prob(self, x: Any) -> Array:
        return short.total(self._each("_log_prob", x))

    def _log_density(self, x: Any) -> Array:
        return short.total(self._each("_log_density", x))

    def _mean(self) -> Any:
        return self._each("_mean")

    def _variance(self) -> Any:
        return self._each("_variance")

    def _covariance(self) -> Array:
        return jnp.diag(self._variance()) if self._event_rank() == 1 else Distribution._covariance(self)

    def _mode(self) -> Any:
        return self._each("_mode")

    def _entropy(self) -> Array:
        return short.total(self._each("_entropy"))

    def _sample(self, key: Array, shape: Shape) -> Any:
        return self.coordinates._sample(key, (*shape, self._length))


class IndependentFamily(Independent, ExponentialFamily):
    """What `independent` makes of an exponential family. Data and inverse maps go to that family as a batch."""

    def natural_parameters(self) -> Any:
        return self._each("_natural")

    def log_base_measure(self, x: Any) -> Array:
        return short.total(self._each("_log_base", x))

    def sufficient_statistics(self, x: Any) -> Any:
        return self._each("_statistic", x)

    def log_partition(self, theta: Any) -> Array:
        return short.total(self._each("_partition", theta))

    def log_likelihood(self, statistics: Any) -> Array:
        own = IndependentStatistics._coordinates_for(type(self), statistics, self._length)
        return self.coordinates.log_likelihood(own).sum(-1)

    @classmethod
    def from_unconstrained(cls, u: Any, *, dimension: int | None = None, **known: Any) -> Self:
        """The member at free coordinates, which run a parameter at a time: all locations, then all log scales.

        Where each coordinate has vector parameters, `dimension` gives their length.
        """
        u, base, rest = as_array(u, "u"), cls._base, dict(known)
        dimension = dimension or stated_dimension(base, rest) or 0
        if not dimension and any(declared.rank or declared.static for declared in base._parameters.values()):
            raise ValueError(f"u does not show the size of each {base.__name__}: give it as dimension=")
        known |= {name: dimension for name, declared in base._parameters.items() if declared.static}
        widths = base._free_sizes(dimension, [base._keywords[k].name for k in rest if k in base._keywords]).values()
        length, spare = divmod((shape_of(u) or (0,))[-1], sum(widths))
        if spare or not length:
            raise ValueError(f"u has shape {shape_of(u)}, whose last axis must be a multiple of {sum(widths)}")
        return independent(base.from_unconstrained(u[..., _positions(widths, length)], **known))

    @classmethod
    def from_natural(cls, theta: Any, **known: Any) -> Self:
        return independent(cls._base.from_natural(theta, **known))

    @classmethod
    def from_mean_parameters(cls, mu: Any, *, strict: bool = True, **known: Any) -> Self:
        return independent(cls._base.from_mean_parameters(mu, strict=strict, **known))

    @classmethod
    def summarize(cls, x: Any, **options: Any) -> IndependentStatistics:
        x, options = read_coordinates(cls, x, options)
        return IndependentStatistics._of(cls, cls._base.summarize(x, **options))

    @classmethod
    def statistics(cls, count: Any, total: Any = None, **rest: Any) -> IndependentStatistics:
        made = cls._base.statistics(by_coordinate(count, "count", 0), total, **rest)
        if not made._batch_rank:
            raise ValueError(f"the aggregates of {cls.__name__} need an entry for each coordinate")
        return IndependentStatistics._of(cls, made)

    @classmethod
    def fit(cls, x: Any, *, strict: bool = True, **options: Any) -> Self:
        x, options = read_coordinates(cls, x, options)
        return independent(cls._base.fit(x, strict=strict, **options))

    @classmethod
    def _template(cls, dimension: Any) -> Self:
        length, own = _as_pair(dimension)
        return independent(cls._base._template(own).broadcast((length,)))

    @classmethod
    def _data_rank(cls) -> Any:
        return jax.tree.map(lambda rank: rank + 1, cls._base._data_rank())

    @classmethod
    def _dimension_of_data(cls, x: Any) -> Any:
        first, rank = jax.tree.leaves(x)[0], jax.tree.leaves(cls._data_rank())[0]
        return first.shape[-rank], cls._base._dimension_of_data(x)

    @classmethod
    def _known_from_data(cls, x: Any) -> dict[str, Any]:
        return cls._base._known_from_data(x)

    @classmethod
    def _summed(cls, summarizer: Any, columns: dict[str, Array], weights: Array, groups: Any, fixed: Any) -> Any:
        own, axis = summarizer._replace(family=cls._base, dimension=summarizer.dimension[1]), len(groups.shape)
        each = jax.vmap(lambda columns, fixed: own(columns, weights, groups, fixed), (1, axis), axis)
        return IndependentStatistics._of(cls, each(columns, fixed))

    def _mean_parameters(self) -> Any:
        return self._each("_mean_parameters")

    def _fisher_information(self) -> Array:
        widths = [math.prod(leaf.shape[1:]) for leaf in jax.tree.leaves(self._outline(self._dimension)[2])]
        index = _positions(widths, self._length)
        blank = jnp.zeros((index.size, index.size))
        return blank.at[index[:, :, None], index[:, None, :]].set(self._each("_fisher_information"))

    def _kl(self, other: Self) -> Array:
        return jnp.sum(self.coordinates.kl_divergence(other.coordinates))


@most_likely.register
def _(statistics: IndependentStatistics) -> Any:
    return independent(jax.vmap(most_likely)(statistics._parts["coordinates"]))


def _as_pair(dimension: Any) -> tuple[int, Any]:
    """The engine probes a family with a plain number, which then serves for both."""
    return dimension if isinstance(dimension, tuple) else (dimension, dimension)


def _positions(widths: Iterable[int], length: int) -> np.ndarray:
    """Where each coordinate's entries lie once arrays of shapes (length, width) are flattened and joined."""
    starts = np.cumsum([0, *widths]) * length
    return np.hstack([np.arange(*ends).reshape(length, -1) for ends in zip(starts[:-1], starts[1:], strict=True)])  # noqa: RUF007
