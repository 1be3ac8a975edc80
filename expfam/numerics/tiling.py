"""Running a function of a long batch in tiles, where XLA would be slow on the whole, or would fill the memory.

The function treats the entries of a leading axis independently. `long` says which of its arguments have that axis.
"""

import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import jaxprs_in_params

from expfam.numerics import short

_ROW = 960  # it has many divisors
_SHORTEST_SHARED = 8192  # below this, XLA leaves a loop to one core
_CPU_NUMBERS = 2**18  # in one temporary of a tile: a few of them fit in the cache
_ACCELERATOR_NUMBERS = 2**26
_SHORTEST_TILE = 32
_SWELLING = 16


def evenly(function: Callable[..., Any], arguments: Sequence[Any], long: Sequence[bool]) -> Any:
    """`function(*arguments)`, laid out so that the cores of a CPU take equal shares of each loop.

    XLA does not vectorise a loop that divides unevenly among them, which then takes five times as long.
    """
    length, cores = _length(arguments, long), os.cpu_count() or 1
    uneven = length >= _SHORTEST_SHARED and any(length % used for used in range(2, cores + 1))
    widest = max((math.prod(x.shape[1:]) for x in itertools.compress(arguments, long)), default=1)
    if not (uneven and is_one_cpu() and widest <= short.LONGEST):
        return function(*arguments)
    if widest > 1:  # rows of vectors cannot be gathered in a vectorised loop, so the remainder is compiled apart
        return _in_two(function, arguments, long, length - length % math.lcm(_ROW, cores))
    # The cores share rows. Without the barrier, XLA fuses the work into the loop that joins them.
    return _tiled(function, arguments, long, _ROW, lambda f, starts: lax.optimization_barrier(jax.vmap(f)(starts)))


def entrywise(function: Callable[..., Any], *arrays: Array) -> Any:
    """`evenly`, for an elementwise function of arrays that broadcast."""
    flat = all(array.ndim <= 1 for array in arrays)
    return evenly(function, arrays, [flat and array.size > 1 for array in arrays])


def within_memory(function: Callable[..., Any], arguments: Sequence[Any], long: Sequence[bool]) -> Any:
    """`function(*arguments)`, a tile at a time if it holds far more for each entry than it reads or returns.

    A quadrature does, with its thousands of nodes. Rows that may be sharded stay whole: tiles would gather them.
    """
    length = _length(arguments, long)
    if length <= 4 * _SHORTEST_TILE or jax.device_count() > 1:
        return function(*arguments)
    function = jax.jit(function)
    program = function.trace(*arguments).jaxpr.jaxpr
    shapes = set(_shapes(program))
    held = max((math.prod(shape) for shape in shapes if length in shape), default=0)
    passed = max(getattr(variable.aval, "size", 0) for variable in (*program.invars, *program.outvars))
    numbers = _CPU_NUMBERS if is_one_cpu() else _ACCELERATOR_NUMBERS
    if held > max(4 * numbers, _SWELLING * passed):
        tile = max(1 << (numbers * length // held).bit_length() >> 1, _SHORTEST_TILE)
        return _tiled(function, arguments, long, tile, lax.map)
    # A shortcut's slow form works on a chunk of the batch, and would need that memory again for every row.
    scratch = max((math.prod(shape) for shape in shapes if length not in shape), default=0)
    return function(*arguments) if scratch > _SWELLING * _ROW else evenly(function, arguments, long)


def is_one_cpu() -> bool:
    return jax.default_backend() == "cpu" and jax.device_count() == 1


def _length(arguments: Sequence[Any], long: Sequence[bool]) -> int:
    return next((len(argument) for argument, is_long in zip(arguments, long, strict=True) if is_long), 0)


def _shapes(program: Any) -> Iterator[tuple[int, ...]]:
    """The shape of every value in a traced program, its loops and branches included."""
    for equation in program.eqns:
        yield from (getattr(variable.aval, "shape", ()) for variable in equation.outvars)
        for inner in jaxprs_in_params(equation.params):
            yield from _shapes(inner)


def _in_two(function: Callable[..., Any], arguments: Sequence[Any], long: Sequence[bool], cut: int) -> Any:
    if cut in (0, _length(arguments, long)):
        return function(*arguments)
    halves = [jnp.split(x, [cut]) if is_long else (x, x) for x, is_long in zip(arguments, long, strict=True)]
    results = lax.optimization_barrier([function(*half) for half in zip(*halves, strict=True)])
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), *results)


def _tiled(
    function: Callable[..., Any], arguments: Sequence[Any], long: Sequence[bool], tile: int, each: Callable[..., Any]
) -> Any:
    """The last tile is moved back to overlap its neighbour, so that nothing is padded."""
    length = _length(arguments, long)
    count = -(-length // tile)

    def one(start: Array) -> Any:
        pairs = zip(arguments, long, strict=True)
        return function(*(lax.dynamic_slice_in_dim(x, start, tile) if is_long else x for x, is_long in pairs))

    def joined(tiles: Array) -> Array:
        whole = tiles[:-1].reshape((count - 1) * tile, *tiles.shape[2:])
        return jnp.concatenate([whole, tiles[-1, count * tile - length :]])

    starts = jnp.minimum(jnp.arange(count, dtype=jnp.int32 if length < 2**30 else int) * tile, length - tile)
    return jax.tree.map(joined, each(one, starts))
