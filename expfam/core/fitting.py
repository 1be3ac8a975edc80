"""Maximum likelihood for one element: the member whose E[φ] matches the data's mean of φ."""

import functools
from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from expfam.core.algebra import Algebra
from expfam.core.arrays import scale
from expfam.core.errors import spoil
from expfam.core.statistics import Statistics
from expfam.numerics.newton import match_moments


def match[A: Algebra](member: A, mean: Any, known: Collection[str] = ()) -> A:
    """Maximise ⟨θ, mean⟩ − A(θ) over the parameters that are not known. Failure gives NaN."""
    known = [name for name in known if not member._parameters[name].known]
    if not member._free_names(known):
        return member
    found = member._from_mean_given(mean, known) if known else member._from_mean(mean)
    return _checked(member, solve(member, mean, known) if found is None else found, known)


def solve[A: Algebra](member: A, mean: Any, known: Collection[str] = ()) -> A:
    """`match` by damped Newton steps in the free coordinates."""
    target, unravel = ravel_pytree(mean)
    start = member._guess(jax.lax.stop_gradient(mean))._free(known)
    u, converged = match_moments(
        lambda u: ravel_pytree(member._at_free(u, known)._natural())[0],
        lambda theta: member._partition(unravel(theta)),
        target,
        jnp.where(jnp.isfinite(start), start, 0),
        member._free_flags("logarithmic", known),
    )
    return member._at_free(spoil(u, converged), known)


def _checked[A: Algebra](member: A, found: A, known: Collection[str] = ()) -> A:
    """The member with the free parameters of `found`, or with NaN if those are out of their domains."""
    free = {name: found._parts[name] for name in member._free_names(known)}
    return member._with(**spoil(free, member._assemble(free, member._static)._is_valid()))


@functools.singledispatch
def most_likely(statistics: Statistics) -> Any:
    known, origin = statistics._parts["known"], statistics._origin()
    mean = statistics._average(origin)
    found = match(statistics._member(), spoil(mean, statistics._parts["size"] > 0), known)
    return (found._shifted(origin) if statistics.family._has_pivot() else found)._with(**known)


def at_natural[A: Algebra](member: A, theta: Any) -> A:
    """The member at θ: in closed form, or as the one whose mean is ∇A(θ). An impossible θ gives NaN."""
    found = member._from_natural(theta)
    if found is None:
        mean = jax.grad(member._partition)(theta)
        unit = member._standardized([name for name, p in member._parameters.items() if p.role == "size"])
        found = match(unit, scale(mean, 1 / member._size()))
        found = spoil(found, jnp.isfinite(member._partition(theta)))
    return _checked(member, found)


def tilted[A: Algebra](member: A, change: Any) -> A:
    """The member at θ + change."""
    found = member._tilted(change)
    return at_natural(member, jax.tree.map(jnp.add, member._natural(), change)) if found is None else found


def failures(members: Algebra) -> Array:
    """Which elements of a batch hold a NaN."""
    rank, flags = members._batch_rank, jnp.asarray(False)
    for leaf in jax.tree.leaves(members):
        flags |= jnp.any(jnp.isnan(leaf), tuple(range(rank, leaf.ndim)))
    return flags
