"""What a family's declarations imply: its shapes, its free coordinates, and the pivot of its location."""

import functools
from collections.abc import Callable, Collection
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core.arrays import add
from expfam.core.distribution import Distribution
from expfam.core.domains import Domain
from expfam.core.parameters import Role


class Declared(Distribution):
    # The four functions as the family wrote them, for one member and one observation.
    _natural: Callable[[], Any]
    _log_base: Callable[[Any], Array]
    _statistic: Callable[[Any], Any]

    #: The keyword that gives `_dimension` where data do not show it.
    _dimension_keyword: ClassVar[str | None] = None

    # Shapes, and members that stand for the whole family.

    @classmethod
    def _template(cls, dimension: int) -> Self:
        """A member with arbitrary parameters, on which to call what depends only on the known ones."""
        shapes, parts, static = cls._parameter_shapes(dimension), {}, []
        for name, declared in cls._parameters.items():
            if declared.static:
                static.append((name, dimension))
            elif declared.default is not None or declared.role == "size":
                parts[name] = declared.form.hold(jnp.full(shapes[name], declared.default or 1.0, float))
            else:
                parts[name] = declared.form.example(shapes[name])
        return cls._assemble(parts, tuple(static))

    @classmethod
    @functools.cache
    def _outline(cls, dimension: int) -> tuple[Any, Any, Any]:
        """The event's rank and shape, and the shapes of φ."""
        facts = []

        def statistic() -> Any:
            template = cls._template(dimension)
            facts.extend([template._event_rank(), template._event_shape()])
            return jax.tree.map(jnp.asarray, template._statistic(template._example()))

        shapes = jax.eval_shape(statistic)
        return facts[0], facts[1], shapes

    @classmethod
    def _data_rank(cls) -> Any:
        return cls.support.event_rank if isinstance(cls.support, Domain) else cls._outline(2)[0]

    @classmethod
    def _dimension_of_data(cls, x: Any) -> int:
        if not any(declared.rank or declared.static for declared in cls._parameters.values()):
            return 0
        parts = zip(jax.tree.leaves(x), jax.tree.leaves(cls._data_rank()), strict=True)
        sizes = [part.shape[-1] for part, rank in parts if rank]
        return sizes[0] if sizes else cls._dimension_of_statistic(cls._outline(1)[2])

    @classmethod
    def _dimension_of_statistic(cls, statistic: Any) -> int:
        """The dimension that a θ, a mean or a total implies. It may have batch axes."""
        if not any(declared.rank or declared.static for declared in cls._parameters.values()):
            return 0
        return max(map(np.shape, jax.tree.leaves(statistic)), key=len)[-1]

    @classmethod
    def _known_from_data(cls, x: Any) -> dict[str, Any]:
        """Known values that the data themselves show."""
        return {}

    @classmethod
    def _named(cls, role: Role) -> str | None:
        return next((name for name, declared in cls._parameters.items() if declared.role == role), None)

    def _size(self) -> Any:
        name = self._named("size")
        return 1.0 if name is None else self._parts[name]

    def _standardized(self, names: Collection[str]) -> Self:
        """The member with those of these known parameters that may vary by observation at their unit."""
        varying = [self._parameters[name] for name in names if self._parameters[name].role]
        return self._with(**{p.name: jnp.full_like(self._parts[p.name], p.unit) for p in varying})

    # Free coordinates.

    @classmethod
    def _free_names(cls, known: Collection[str] = ()) -> list[str]:
        return [name for name, declared in cls._parameters.items() if not (declared.known or name in known)]

    @classmethod
    def _free_sizes(cls, dimension: int, known: Collection[str] = ()) -> dict[str, int]:
        shapes = cls._parameter_shapes(dimension)
        return {name: cls._parameters[name].form.domain.free_size(shapes[name]) for name in cls._free_names(known)}

    def _free_flags(self, flag: str, known: Collection[str] = ()) -> np.ndarray:
        """For each free coordinate, whether its domain is "logarithmic", or "periodic"."""
        sizes = self._free_sizes(self._dimension, known)
        return np.repeat([getattr(self._parameters[name].form.domain, flag) for name in sizes], [*sizes.values()])

    def _free(self, known: Collection[str] = ()) -> Array:
        forms = {name: self._parameters[name].form for name in self._free_names(known)}
        return jnp.concatenate([form.to_free(self._parts[name]) for name, form in forms.items()])

    def _at_free(self, u: Array, known: Collection[str] = ()) -> Self:
        shapes, start, parts = self._parameter_shapes(self._dimension), 0, {}
        for name, size in self._free_sizes(self._dimension, known).items():
            parts[name] = self._parameters[name].form.from_free(u[start : start + size], shapes[name])
            start += size
        return self._with(**parts)

    # Location families, whose φ is (y, y²) in a coordinate y, are evaluated about a pivot.

    @classmethod
    def _has_pivot(cls) -> bool:
        return cls._named("location") is not None and not isinstance(cls._data_rank(), tuple)

    def _coordinate(self, x: Any) -> Array:
        return x

    def _moments(self, y: Array) -> Any:
        """φ in terms of the coordinate. Its first leaf is y itself."""
        return self._statistic(y)

    @classmethod
    def _place(cls, location: Any) -> Any:
        """A location as a value of the coordinate, which is real though the location may be complex."""
        return location

    def _location(self) -> Any:
        name = self._named("location")
        return 0.0 if name is None else self._place(self._parts[name])

    def _shifted(self, offset: Any) -> Self:
        name = self._named("location")
        return self if name is None else self._with(**{name: self._parts[name] + offset})

    def _centred(self) -> tuple[Self, Any]:
        """The member moved to the origin, and where it was."""
        origin = jax.lax.stop_gradient(self._location()) if self._has_pivot() else 0.0
        return (self._shifted(-origin) if self._has_pivot() else self), origin

    def _translated(self, total: Any, size: Array, offset: Array) -> Any:
        """Σφ(y + offset) from Σφ(y). For a quadratic φ, Taylor's series in y ends after the cross term."""
        first = jax.tree.leaves(total)[0]
        at_offset, slope = jax.jvp(self._moments, (offset,), (first,))
        slope_at_zero = jax.jvp(self._moments, (jnp.zeros_like(offset),), (first,))[1]
        return add(add(total, at_offset, size), add(slope, slope_at_zero, -1))
