"""Members and statistics built from values that are shaped like φ: a θ, a mean or a total."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core import fitting
from expfam.core.algebra import Algebra
from expfam.core.arrays import as_array, shape_of, widen
from expfam.core.known import Known
from expfam.core.parametrized import evaluate
from expfam.core.statistics import Statistics
from expfam.core.summarizing import (
    check_known,
    checked_aggregates,
    from_aggregates,
    stated_dimension,
)


def like_statistic(family: type[Algebra], dimension: int, values: Any, name: str) -> tuple[Any, Any]:
    """Values in the structure of φ, checked to end in its shapes, and the rank of each."""
    shapes, structure = jax.tree.flatten(family._outline(dimension)[2])
    leaves = [as_array(leaf, name) for leaf in _leaves_like(structure, values, name)]
    for leaf, own in zip(leaves, shapes, strict=True):
        if own.ndim and shape_of(leaf)[-own.ndim :] != own.shape:
            raise ValueError(f"{name} has a part of shape {shape_of(leaf)}, which does not end in {own.shape}")
    return jax.tree.unflatten(structure, leaves), tuple(own.ndim for own in shapes)


def _leaves_like(structure: Any, values: Any, name: str) -> list[Any]:
    if structure.num_nodes == 1:
        return [values]
    if isinstance(values, list | tuple) and len(values) == structure.num_leaves == structure.num_nodes - 1:
        return list(values)
    if shape_of(values)[-1:] == (structure.num_leaves,) == (structure.num_nodes - 1,):
        return [values[..., i] for i in range(structure.num_leaves)]  # flattened, as the Fisher information is
    try:
        return structure.flatten_up_to(values)
    except ValueError:
        raise ValueError(f"{name} must have the structure of φ, which is {structure}") from None


def held_known(family: type[Algebra], known: dict[str, Any]) -> Known:
    check_known(family, known)
    return Known.of(family, known)


def _member(dimension: int, known: Known) -> Any:
    return known._static._template(dimension)._with(**known._parts)


def from_statistic(
    family: type[Algebra],
    build: Callable[..., Any],
    values: Any,
    name: str,
    known: dict[str, Any],
    *more: Any,
    exact: bool = False,
) -> Any:
    dimension = stated_dimension(family, known)
    if dimension is None:
        structure = jax.tree.structure(family._outline(2)[2])
        dimension = family._dimension_of_statistic([as_array(v, name) for v in _leaves_like(structure, values, name)])
    values, ranks = like_statistic(family, dimension, values, name)
    arguments = (held_known(family, known), values, *more)
    return evaluate(bound(build, dimension), (0, ranks, *[0] * len(more)), *(widen(arguments) if exact else arguments))


@functools.cache
def bound(build: Callable[..., Any], dimension: int) -> Callable[..., Any]:
    """`build` on a member that holds the known values. It is cached, so that its compilation is too."""
    return lambda known, *values: build(_member(dimension, known), tuple(known._parts), *values)


def at_free(member: Algebra, known: tuple[str, ...], u: Array) -> Algebra:
    return member._at_free(u, known)


def at_natural(member: Algebra, known: tuple[str, ...], theta: Any) -> Algebra:
    if any(not member._parameters[name].known for name in known):
        raise ValueError(f"theta determines {' and '.join(member._free_names())}, so none of them may be given")
    return fitting.at_natural(member, theta)


def at_mean(member: Algebra, known: tuple[str, ...], mean: Any) -> Algebra:
    return fitting.most_likely(from_aggregates(member, known, jnp.ones(()), mean))


def of_totals(member: Algebra, known: tuple[str, ...], total: Any, count: Array) -> Statistics:
    return checked_aggregates(from_aggregates(member, known, count, total))


def of_moments(member: Algebra, known: tuple[str, ...], moments: Any, count: Array) -> Statistics:
    mean, variance = moments
    return checked_aggregates(from_aggregates(member, known, count, (jnp.zeros_like(mean), count * variance), mean))
