"""The rejection loop that all samplers share."""

import math
from collections.abc import Callable, Sequence

import jax.numpy as jnp
from jax import Array, lax

from expfam.numerics.control import any_in_batch
from expfam.numerics.draws.bits import Counter, Shape, positions
from expfam.numerics.draws.calling import spread

Proposal = Callable[..., tuple[Array, Array]]

# Every proposal is accepted more than half the time, so no draw that can finish comes near this bound.
_MOST_ROUNDS = 1000
# Below this many draws, redrawing everything is quick and compiles the proposal once instead of twice.
_FEW_DRAWS = 2**14
_ROW = 32
_PENDING = -1.0


def first_accepted(
    propose: Proposal, key: Array, parameters: Sequence[Array], shape: Shape, stream: Array | int = 0
) -> Array:
    """For each element of `shape`, the first candidate that is not rejected. No gradient passes.

    `propose(counter, *parameters)` works elementwise and returns a candidate, which is not negative, and whether
    it is rejected. Comparisons with NaN are false, so a NaN parameter ends at once with its NaN candidate.
    """
    size = math.prod(shape)
    spread_out = [spread(lax.stop_gradient(parameter), shape) for parameter in parameters]
    flat = [parameter.ravel() if parameter.ndim else parameter for parameter in spread_out]

    def attempt(number: Array | int, elements: Array | None = None) -> Array:
        if elements is None:
            elements, theirs = positions((size,)), flat
        else:
            theirs = [p.at[elements].get(mode="clip") if p.ndim else p for p in flat]
        candidate, rejected = propose(Counter(key, elements, stream, number), *theirs)
        return jnp.where(rejected, _PENDING, candidate)

    values = _redraw_all(attempt, size) if size < _FEW_DRAWS else _redraw_rejects(attempt, size)
    return jnp.where(values == _PENDING, jnp.nan, values).reshape(shape)


def _redraw_all(attempt: Callable[..., Array], size: int) -> Array:
    def unfinished(state: tuple[Array, Array]) -> Array:
        number, values = state
        return (number < _MOST_ROUNDS) & any_in_batch(values == _PENDING)

    def redraw(state: tuple[Array, Array]) -> tuple[Array, Array]:
        number, values = state
        return number + 1, jnp.where(values == _PENDING, attempt(number), values)

    return lax.while_loop(unfinished, redraw, (jnp.int32(0), jnp.full(size, _PENDING, float)))[1]


def _redraw_rejects(attempt: Callable[..., Array], size: int) -> Array:
    """One pass over everything; then each round redraws one reject from each row of 32 elements.

    A row's rejects are the set bits of one word, so finding the next takes no sort and no cumulative sum.
    """
    values = attempt(0)
    flags = jnp.pad(values == _PENDING, (0, -size % _ROW)).reshape(-1, _ROW)
    rejects = jnp.sum(flags.astype(jnp.uint32) << jnp.arange(_ROW, dtype=jnp.uint32)[None], 1, jnp.uint32)
    row_starts = positions(flags.shape)[:, 0]

    def unfinished(state: tuple[Array, Array, Array]) -> Array:
        number, rejects, _ = state
        return (number < _MOST_ROUNDS) & any_in_batch(rejects != 0)

    def redraw(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        number, rejects, values = state
        column = lax.population_count(~rejects & (rejects - 1)).astype(row_starts.dtype)
        elements = jnp.where(rejects == 0, size, row_starts + column)
        fresh = attempt(number, elements)
        rejects = jnp.where(fresh == _PENDING, rejects, rejects & (rejects - 1))
        return number + 1, rejects, values.at[elements].set(fresh, mode="drop")

    return lax.while_loop(unfinished, redraw, (jnp.int32(1), rejects, values))[2]
