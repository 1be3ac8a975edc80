"""A model read as groups along one batch axis, with their summed evidence as a function of what they share."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.bayes.coordinatewise import Coordinatewise
from expfam.bayes.hierarchy.coordinates import Coordinates, Slot
from expfam.bayes.hierarchy.noise import NOISE, unit_noise, with_noise
from expfam.bayes.model import Model
from expfam.core.arrays import add, all_of, has_no_nan, widen
from expfam.core.batched import Batched, Shape, spread
from expfam.core.errors import spoil
from expfam.core.family import ExponentialFamily

Names = str | Collection[str]

VARIES = "the groups must share one prior, but a parameter that is fixed or scaled varies along their axis"


class Layout(NamedTuple):
    """The axis of groups, and the coordinates of what is free."""

    axis: int
    coordinates: Coordinates


def group_axis(model: Model, axis: int | None) -> int:
    rank = model._batch_rank
    if rank == 0 or 0 in model.batch_shape:
        raise ValueError(
            f"the model has batch shape {model.batch_shape}, and so no groups: use observe(x) or update(x, groups=...)"
        )
    if axis is None and rank > 1:
        raise ValueError(f"the model has batch shape {model.batch_shape}: say which axis holds the groups with axis=")
    return np.lib.array_utils.normalize_axis_index(axis or 0, rank)


def read_layout(
    model: Any, fixed: Names, axis: int | None, scaled: Names = (), *, with_regression_noise: bool = False
) -> Layout:
    """Check the arguments that `empirical_bayes` and `hierarchical` have in common."""
    if not (isinstance(model, Model) and isinstance(prior := model._parts["prior"], ExponentialFamily)):
        raise TypeError(f"expected a model whose prior is of a named family, such as ef.Beta, not {model!r}")
    if isinstance(model, Coordinatewise):
        raise TypeError("each coordinate has a hierarchy of its own: pass model.coordinates, and the groups' axis=")
    axis = group_axis(model, axis)
    shapes = prior._parameter_shapes(prior._dimension)
    slots = [Slot("prior", name, prior._parameters[name].form, shapes[name]) for name in prior._free_names()]
    names = {keyword: declared.name for keyword, declared in prior._keywords.items()}
    if with_regression_noise and model._parts["known"]._parts:
        slots, names = [*slots, NOISE], names | {"scale": "scale"}
    held, tied = _declared(names, "fixed", fixed), _declared(names, "scaled", scaled)
    if with_regression_noise and model.batch_shape[axis] == 1:
        # One data set shows how large the coefficients and the noise are, and no more about their prior.
        held, tied = held | {"loc", "alpha", "df"}, {slot.name for slot in slots}
    for slot in slots:
        if slot.name in tied - held and not slot.can_scale:
            raise ValueError(f"scaled names {slot.name!r}, which is not positive or positive definite")
    slots = [slot._replace(scaled=slot.scaled or slot.name in tied) for slot in slots if slot.name not in held]
    if not slots:
        raise ValueError(f"fixed is {fixed!r}, which leaves nothing free")
    return Layout(axis, Coordinates(tuple(slots)))


def _declared(names: dict[str, str], argument: str, keywords: Names) -> set[str]:
    keywords = (keywords,) if isinstance(keywords, str) else keywords
    for keyword in keywords:
        if keyword not in names:
            choices = ", ".join(dict.fromkeys(names.values()))
            raise ValueError(f"{argument} names {keyword!r}, but the parameters are {choices}")
    return {names[keyword] for keyword in keywords}


class Groups(Batched):
    """A batch of sets of groups. `shared` has the other batch axes; `own` has those, then the groups' axis."""

    @classmethod
    def of(cls, model: Model, layout: Layout) -> tuple[Self, Array]:
        """The groups, and whether a parameter that is to be left alone varies among them, which spoils them."""
        axis, last = layout.axis, model._batch_rank - 1
        parts = jax.tree.map(lambda leaf: jnp.moveaxis(leaf, axis, last), widen(model._parts))
        shared = {"prior": parts.pop("prior")}
        if NOISE in layout.coordinates.slots:
            shared["noise"] = unit_noise(np.shape(parts["statistics"]._parts["count"]))
        first = jax.tree.map(lambda leaf: jax.lax.slice_in_dim(leaf, 0, 1, axis=last), shared)
        free = {slot.name for slot in layout.coordinates.slots if not slot.scaled}
        kept = (
            {name: held for name, held in tree["prior"]._parts.items() if name not in free} for tree in (shared, first)
        )
        varies = ~all_of(lambda a, b: ~(jnp.abs(a - b) > 0), *kept)
        shared = spoil(jax.tree.map(lambda leaf: jnp.squeeze(leaf, last), first), ~varies)
        facts: Any = (type(model), model._static[0], layout)
        return cls._assemble({"shared": shared, "own": parts}, facts), varies

    @property
    def _batch_rank(self) -> int:
        return self._parts["own"]["statistics"]._batch_rank - 1

    @property
    def batch_shape(self) -> Shape:
        return np.shape(self._counts)[:-1]

    @property
    def size(self) -> int:
        """The number of groups in a set."""
        return np.shape(self._counts)[-1]

    @property
    def layout(self) -> Layout:
        return self._static[2]

    @property
    def _counts(self) -> Array:
        return self._parts["own"]["statistics"]._parts["count"]

    def map(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function of one set of groups on each. The arguments' leaves start with the whole batch shape."""
        rank, shape = self._batch_rank, self.batch_shape
        for _ in shape:
            function = jax.vmap(function)
        return function(spread(self, rank, shape, share=False), *arguments)

    def model(self, shared: dict[str, Any]) -> Any:
        """The whole model, with its groups along their own axis again, under these shared parts."""
        kind, facts, (axis, _) = self._static
        last = self._batch_rank
        parts = with_noise(self._parts["own"] | jax.tree.map(lambda leaf: jnp.expand_dims(leaf, last), shared))
        return kind._assemble(jax.tree.map(lambda leaf: jnp.moveaxis(leaf, last, axis), parts), (facts, ()))

    # The rest is written for one set of groups.

    def shared_at(self, u: Array) -> dict[str, Any]:
        return self.layout.coordinates.from_free(u, self._parts["shared"])

    def is_sound(self) -> Array:
        return has_no_nan([self._counts, self._parts["shared"]])

    def log_evidence(self, u: Array) -> Array:
        """The summed evidence. What depends only on the prior is found once, not for each group."""
        return self.total(lambda model: model._log_evidence(), self.shared_at(u))

    def total(self, function: Callable[[Any], Any], shared: dict[str, Any]) -> Any:
        """The sum of a function of each group's model."""
        kind, facts, _ = self._static
        own = self._parts["own"]
        axes = jax.tree.map(lambda leaf: 0 if len(leaf) == self.size else None, own)
        own = jax.tree.map(lambda leaf: leaf if len(leaf) == self.size else leaf[0], own)
        terms = jax.vmap(lambda parts: function(kind._assemble(with_noise(parts | shared), (facts, ()))), (axes,))(own)
        return jax.tree.map(lambda leaf: jnp.sum(leaf, 0), terms)

    def in_blocks(self, function: Callable[[Self], Any], most: int) -> Any:
        """A function that is a sum over groups, found for at most `most` at a time so that memory stays bounded."""
        if self.size <= most:
            return function(self)
        count = -(-self.size // most)
        length = -(-self.size // count)

        def block(index: Array) -> Any:
            # The last block overlaps the one before. Without their data, the repeated groups add nothing.
            start = jnp.minimum(index * length, self.size - length)
            taken = self._taken(lambda leaf: jax.lax.dynamic_slice_in_dim(leaf, start, length))
            own, fresh = taken._parts["own"], start + jnp.arange(length) >= index * length
            if count * length > self.size:
                statistics = jax.vmap(lambda one, keep: one._times(keep * 1.0))(own["statistics"].broadcast(), fresh)
                taken = taken._with(own=own | {"statistics": statistics})
            return function(taken)

        once = jax.jit(block)  # traced once, for its shapes and for the loop
        zero = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), once.eval_shape(jnp.arange(count)[0]))
        return jax.lax.scan(lambda sums, index: (add(sums, once(index)), None), zero, jnp.arange(count))[0]

    def sampled(self, most: int) -> Self:
        """At most `most` of the groups, evenly spaced among those that have data."""
        if self.size <= most:
            return self
        seen = jnp.cumsum(self._counts > 0)
        index = jnp.searchsorted(seen, (np.arange(most) + 0.5) / most * seen[-1])
        return self._taken(lambda leaf: leaf[index])

    def _taken(self, take: Callable[[Array], Array]) -> Self:
        return self._with(own=jax.tree.map(lambda x: take(x) if len(x) == self.size else x, self._parts["own"]))
