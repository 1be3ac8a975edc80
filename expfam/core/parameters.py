"""Declaring a distribution's parameters, and turning the constructor's arguments into checked leaves."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core.arrays import PYTHON_SCALARS, aligned_empty, like, shape_of, stated_dtype
from expfam.core.batched import HOST_SIZE, Shape, broadcast_shapes, spread, spread_shape
from expfam.core.domains import Domain
from expfam.core.errors import bad_value, failed, is_traced, spoil
from expfam.numerics.compiling import compiled

Role = Literal["size", "location", "scale"]


class Form:
    """One way to state a parameter: its domain, and the map to and from the leaves that hold it.

    Every leaf has the value's shape. This base holds the value itself.
    """

    #: Other keywords that state the same parameter, in forms that give the same leaves.
    alternatives: Mapping[str, "Form"] = {}

    def __init__(self, domain: Domain) -> None:
        self.domain = domain

    def hold(self, value: Any) -> Any:
        return value

    def hold_checked(self, value: Array) -> tuple[Any, Array]:
        """The leaves of a batch of values, NaN for any outside the domain, and which are inside."""
        good = self.domain.contains(value)
        return self.hold(spoil(value, good)), good

    def witness(self, held: Any) -> Any:
        """The part of one distribution's leaves that has a NaN if any has."""
        return held

    def read(self, held: Any) -> Array:
        return jnp.asarray(held)

    def valid(self, held: Any) -> Array:
        """Whether leaves that the engine computed, for one distribution, stand for a value of the domain."""
        return self.domain.contains(self.read(held))

    def from_free(self, u: Array, shape: Shape) -> Any:
        return self.hold(self.domain.from_free(u, shape))

    def to_free(self, held: Any) -> Array:
        return self.domain.to_free(self.read(held))

    def example(self, shape: Shape) -> Any:
        return self.hold(self.domain.example(shape))


@dataclass(eq=False)
class Parameter:
    """A declared parameter, and the attribute that reads it back."""

    form: Form
    known: bool = False
    default: float | None = None
    role: Role | None = None
    static: bool = False
    name: str = ""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = self.name or name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return dict(instance._static)[self.name] if self.static else self.form.read(instance._parts[self.name])

    @property
    def rank(self) -> int:
        return self.form.domain.event_rank

    @property
    def unit(self) -> float:
        """The value that observations are standardised to when this parameter varies among them."""
        return 0.0 if self.role == "location" else 1.0


def parameter(
    domain: Domain | Form,
    *,
    known: bool = False,
    default: float | None = None,
    role: Role | None = None,
    static: bool = False,
) -> Any:
    """Declare a parameter of a distribution. The constructor takes them in the order declared.

    Args:
        domain: The values it may take, such as `ef.positive`.
        known: It is never estimated, and the four functions and the support may read it.
        default: Its value when none is given.
        role: What lets a known value vary by observation. A `"size"` multiplies A and leaves θ and φ alone,
            as a number of trials does. `"location"` and `"scale"` are those of a family with φ = (x, x²);
            a location also makes the engine hold statistics about a pivot.
        static: It is a Python integer that sets the size of an event, and no leaf.

    >>> class Wait(ef.Distribution):
    ...     rate: jax.Array = ef.parameter(ef.positive)
    >>> Wait(2.0)
    Wait(rate=2)
    """
    form = domain if isinstance(domain, Form) else Form(domain)
    return Parameter(form, known or static, default, role, static)


def check_rank(name: str, value: Any, rank: int) -> None:
    if len(shape_of(value)) < rank:
        kind = ("a vector", "a matrix")[rank > 1]
        raise ValueError(f"{name} has shape {shape_of(value)}, but must be {kind} or a batch of them")


def hold_all(keywords: tuple[tuple[str, Parameter], ...], values: list[Any]) -> dict[str, Any]:
    """Check, convert and broadcast the values given under these keywords, for a distribution's `_parts`."""
    if all(type(value) in PYTHON_SCALARS for value in values):
        _check_on_host(keywords, values)
        return {p.name: p.form.hold(value) for (_, p), value in zip(keywords, values, strict=True)}
    shape = broadcast_shapes(*(_batch_shape(p, value) for (_, p), value in zip(keywords, values, strict=True)))
    if not any(isinstance(v, Array) or p.rank > 1 for (_, p), v in zip(keywords, values, strict=True)):
        values = _converted(keywords, values, np)
        _check_on_host(keywords, values)
        return _own_copies([declared for _, declared in keywords], values, shape)
    parts, fault = _hold_compiled(keywords, shape, values)
    if failed(fault) and not is_traced(values):
        _check_on_host(keywords, values)
    return parts


def _batch_shape(declared: Parameter, value: Any) -> Shape:
    return shape_of(value)[: len(shape_of(value)) - declared.rank]


def _converted(keywords: tuple[tuple[str, Parameter], ...], values: list[Any], xp: Any) -> list[Any]:
    """The values in one dtype. Counts stay in the widest, where they are exact."""
    counts = [p.form.domain.discrete for _, p in keywords]
    widest = jax.dtypes.canonicalize_dtype(np.float64)
    dtype = stated_dtype([value for value, count in zip(values, counts, strict=True) if not count])
    if dtype is None and xp is jnp and all(value.weak_type for value in values):
        return [value * 1.0 for value in values]
    return [
        xp.asarray(value, like(widest if count or dtype is None else dtype, value))
        for value, count in zip(values, counts, strict=True)
    ]


def _check_on_host(keywords: tuple[tuple[str, Parameter], ...], values: list[Any]) -> None:
    for (keyword, declared), value in zip(keywords, values, strict=True):
        domain = declared.form.domain
        good = domain.contains(value)
        if good is not True and not np.asarray(good).all():
            raise bad_value(keyword, value, good, str(domain))


def _own_copies(parameters: list[Parameter], values: list[Any], shape: Shape) -> dict[str, Any]:
    """The leaves of NumPy values, broadcast into copies that the caller cannot change."""
    parts: dict[str, Any] = {}
    large: dict[str, Any] = {}
    for declared, value in zip(parameters, values, strict=True):
        wanted, held = spread_shape(value, value.ndim - declared.rank, shape), declared.form.hold(value)
        allocate, kept = (np.empty, parts) if math.prod(wanted) < HOST_SIZE else (aligned_empty, large)
        leaves, structure = jax.tree.flatten(held)
        copies = [allocate(wanted, leaf.dtype) for leaf in leaves]
        for copy, leaf in zip(copies, leaves, strict=True):
            copy[...] = leaf
        parts[declared.name] = kept[declared.name] = jax.tree.unflatten(structure, copies)
    return parts | jax.device_put(large) if large else parts


@compiled(0, 1)
def _hold_compiled(
    keywords: tuple[tuple[str, Parameter], ...], shape: Shape, values: list[Any]
) -> tuple[dict[str, Any], Array]:
    parts, fault = {}, jnp.asarray(False)
    for (_, declared), value in zip(keywords, _converted(keywords, values, jnp), strict=True):
        held, good = declared.form.hold_checked(value)
        parts[declared.name] = spread(held, good.ndim, shape)
        fault |= ~jnp.all(good)
    return parts, fault


def show(value: Any) -> str:
    """A parameter's value for a repr: six digits, and the corners of a large batch."""
    if not isinstance(value, np.ndarray | np.generic | Array | int | float | complex) or is_traced(value):
        return f"<traced {shape_of(value)}>" if is_traced(value) else repr(value)
    array = np.asarray(value)
    text = np.array2string(
        array,
        separator=", ",
        threshold=9,
        edgeitems=2,
        max_line_width=math.inf,  # type: ignore[arg-type]
        formatter={"all": "{:.6g}".format},
    )
    return " ".join(text.split())
