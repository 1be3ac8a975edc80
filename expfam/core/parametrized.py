"""Objects made of declared parameters: their constructor, shapes, repr and compiled evaluation."""

import dataclasses
import inspect
import operator
from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core.arrays import as_array, has_no_nan, narrow, shape_of, stated_dtype, widen
from expfam.core.batched import Batched, Shape, vectorize
from expfam.core.errors import spoil
from expfam.core.parameters import Parameter, check_rank, hold_all, show
from expfam.numerics.compiling import compiled


class Parametrized(Batched):
    """A batch of things that are each described by the parameters declared in the class body."""

    _parameters: ClassVar[dict[str, Parameter]] = {}
    #: The parameters again, with their alternative keywords.
    _keywords: ClassVar[dict[str, Parameter]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        found = {name: value for base in reversed(cls.__mro__) for name, value in vars(base).items()}
        cls._parameters = {n: p for n, p in found.items() if isinstance(p, Parameter) and p.name == n}
        cls._keywords = dict(cls._parameters)
        for declared in cls._parameters.values():
            for keyword, form in declared.form.alternatives.items():
                cls._keywords[keyword] = dataclasses.replace(declared, form=form)
                setattr(cls, keyword, cls._keywords[keyword])
        if cls._parameters and cls.__init__ is Parametrized.__init__:
            cls.__signature__ = _signature(cls)  # type: ignore[attr-defined]

    def __init__(self, *positional: Any, **named: Any) -> None:
        keywords, values, static = [], [], []
        for keyword, value in self._bind(positional, named).items():
            declared = self._keywords[keyword]
            if declared.static:
                static.append((keyword, as_size(keyword, value)))
                continue
            keywords.append((keyword, declared))
            values.append(as_array(value, keyword))
            check_rank(keyword, values[-1], declared.rank)
        events = {p.name: shape_of(v)[-p.rank :] for (_, p), v in zip(keywords, values, strict=True) if p.rank}
        if events:
            self._check_event_shapes(events)
        self.__dict__.update(_parts=hold_all(tuple(keywords), values), _static=tuple(static))
        self._check_together()

    def _check_together(self) -> None:
        """The constructor's last step, for a condition that ties parameters: raise, or spoil a traced part."""

    @classmethod
    def _bind(cls, positional: tuple, named: dict[str, Any]) -> dict[str, Any]:
        """One keyword and value for each parameter."""
        given = dict(zip(cls._parameters, positional, strict=False))
        if not named and len(positional) == len(cls._parameters):
            return given
        named = {keyword: value for keyword, value in named.items() if value is not None}
        if len(positional) > len(given) or named.keys() - cls._keywords.keys() or named.keys() & given.keys():
            raise TypeError(f"{cls._usage()} was given {len(positional)} values and the keywords {list(named)}")
        given = {keyword: value for keyword, value in given.items() if value is not None} | named
        for name, declared in cls._parameters.items():
            choices = [name, *declared.form.alternatives]
            count = sum(keyword in given for keyword in choices)
            if count == 0 and declared.default is not None:
                given[name] = declared.default
            elif count != 1:
                raise ArgumentError(f"{cls._usage()} needs exactly one value for {' or '.join(choices)}")
        return given

    @classmethod
    def _usage(cls) -> str:
        return f"{cls.__name__}{inspect.signature(cls)}"

    @classmethod
    def _declared(cls, keyword: str) -> Parameter:
        if keyword not in cls._keywords:
            raise ArgumentError(f"{keyword} is not a parameter of {cls.__name__}: {list(cls._keywords)} are")
        return cls._keywords[keyword]

    @classmethod
    def _parameter_shapes(cls, dimension: int) -> dict[str, Shape]:
        """Each parameter's shape for one distribution. By default, all their axes have one length."""
        return {name: (dimension,) * declared.rank for name, declared in cls._parameters.items()}

    @classmethod
    def _check_event_shapes(cls, shapes: dict[str, Shape]) -> None:
        expected = cls._parameter_shapes(next(iter(shapes.values()))[-1])
        if any(shape != expected[name] for name, shape in shapes.items()):
            raise ValueError(f"the last axes of the parameters of {cls.__name__} do not agree: {shapes}")

    @classmethod
    def _of(cls, *positional: Any, **named: Any) -> Self:
        """One member from values that the engine computed: neither checked nor broadcast."""
        given = cls._bind(positional, named)
        static = tuple((keyword, given.pop(keyword)) for keyword in list(given) if cls._keywords[keyword].static)
        return cls._assemble({}, static)._replace(**given)

    def _replace(self, **values: Any) -> Self:
        """One member with some parameters changed, under any of their keywords. Nothing is checked."""
        declared = [self._keywords[keyword] for keyword in values]
        return self._with(**{p.name: p.form.hold(widen(v)) for p, v in zip(declared, values.values(), strict=True)})

    @property
    def _batch_rank(self) -> int:
        name, held = next(iter(self._parts.items()))
        return len(shape_of(held[0] if isinstance(held, tuple) else held)) - self._parameters[name].rank

    @property
    def _dimension(self) -> int:
        """The length of the first vector or matrix parameter's last axis, or 0 if there is none."""
        for name, declared in self._parameters.items():
            if declared.static:
                return dict(self._static)[name]
            if declared.rank:
                return jax.tree.leaves(self._parts[name])[0].shape[-1]
        return 0

    @property
    def _dtype(self) -> np.dtype | None:
        """The dtype of its answers, or None if Python scalars left that open."""
        counts = {name for name, declared in self._parameters.items() if declared.form.domain.discrete}
        return answer_dtype([part for name, part in self._parts.items() if name not in counts])

    def _checked_leaves(self) -> Any:
        """The leaves in which a NaN means that the member is spoilt."""
        declared = self._parameters
        return [declared[name].form.witness(held) if name in declared else held for name, held in self._parts.items()]

    def _is_valid(self) -> Array:
        valid = jnp.asarray(True)
        for name, held in self._parts.items():
            valid &= self._parameters[name].form.valid(held)
        return valid

    def _map(self, method: str | Callable[..., Any], *arguments: Any, ranks: tuple = ()) -> Any:
        """Call a method written for one member, as one compiled call over the batch and the arguments."""
        return evaluate(method, (0, *ranks) if ranks else (), self, *arguments)

    def __repr__(self) -> str:
        if not all(isinstance(x, Array | np.ndarray | np.generic | float | complex) for x in jax.tree.leaves(self)):
            return f"{type(self).__name__}({self._parts})"
        shown = []
        for name, declared in self._parameters.items():
            text = show(getattr(self, name))
            if (
                declared.default is None
                or not declared.known
                or set(text.strip("[]").split(", "))
                - {
                    "...",
                    show(declared.default),
                }
            ):
                shown.append(f"{name}={text}")
        return f"{type(self).__name__}({', '.join(shown)})"


class ArgumentError(TypeError, ValueError):
    """A parameter is missing, or was stated twice."""


def answer_dtype(trees: Any) -> np.dtype | None:
    """What the stated dtypes of objects and arrays promote to."""
    items = jax.tree.leaves(trees, is_leaf=lambda item: hasattr(item, "_dtype"))
    dtypes = [item._dtype if hasattr(item, "_dtype") else stated_dtype(item) for item in items]
    stated = [dtype for dtype in dtypes if dtype is not None]
    return np.result_type(*stated) if stated else None


@compiled(0, 1)
def evaluate(method: str | Callable[..., Any], ranks: tuple, *arguments: Any) -> Any:
    """Map a function, or the first argument's method, over a batch; `ranks` are as for `vectorize`.

    It runs in the widest precision and answers in that of the objects, or failing that of the arrays. An
    element of an object that holds a NaN gives NaN.
    """
    objects = [argument for argument in arguments if isinstance(argument, Batched)]
    dtype = answer_dtype([item for item in objects if hasattr(item, "_dtype")])

    def one(*single: Any) -> Any:
        result = getattr(single[0], method)(*single[1:]) if isinstance(method, str) else method(*single)
        checked = [item._checked_leaves() for item in single if isinstance(item, Parametrized)]
        return spoil(jax.tree.map(jnp.asarray, result), has_no_nan(checked))

    result = vectorize(one, widen(arguments), ranks, tiled=True)
    return narrow(result, answer_dtype(arguments) if dtype is None else dtype)


def as_size(name: str, value: Any) -> int:
    try:
        if operator.index(value) >= 1:
            return operator.index(value)
    except TypeError:
        pass
    raise ValueError(f"{name} is {value}, but must be a positive Python integer: it sets a shape")


def _signature(cls: type[Parametrized]) -> inspect.Signature:
    entries, optional = [], False
    for keyword, declared in cls._keywords.items():
        alternative = keyword != declared.name
        optional |= alternative or declared.default is not None or bool(declared.form.alternatives)
        kind = inspect.Parameter.KEYWORD_ONLY if alternative else inspect.Parameter.POSITIONAL_OR_KEYWORD
        default = declared.default if optional else inspect.Parameter.empty
        entries.append(inspect.Parameter(keyword, kind, default=default))
    return inspect.Signature(entries)
