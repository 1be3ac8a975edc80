"""The rejection loop that all samplers share.

The draws are dealt out to lanes. At each step every lane makes one attempt at its current draw, and moves
on to its next if that is accepted. So only rejects are redrawn, with no compaction, the proposal is compiled
once, and its temporaries stay in the cache. A draw depends on its position and the key, not on the lanes.
"""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from expfam.numerics.control import any_in_batch
from expfam.numerics.draws.bits import Shape, checked_size, positions, uniform_pair
from expfam.numerics.draws.calling import aligned

# Every proposal is accepted more than half the time, so no draw that can finish comes near this bound.
_MOST_ATTEMPTS = 200
# Not a power of two, whose multiples would compete for the same cache sets.
_CPU_LANES = 4000
_SHARED_LANES = 15_360  # enough for XLA to share a step among cores, which many counts of cores divide
_ACCELERATOR_LANES = 4_000_000

_State = tuple[Array, Array, list[Array], Array]


def first_accepted(
    propose: Callable[..., tuple[Array, Array]],
    noise_count: int,
    key: Array,
    parameters: Sequence[Array],
    shape: Shape,
    stream: Array | int = 0,
) -> Array:
    """For each element of `shape`, the first candidate that is accepted. No gradient passes.

    `propose(*noise, *parameters)` works elementwise on `noise_count` uniforms, and returns a candidate and
    the probability of accepting it. A probability of NaN accepts, so a NaN parameter ends at once with its
    NaN candidate. An element that uses up its attempts is NaN too.
    """
    size = checked_size(shape)
    parameters = [aligned(lax.stop_gradient(parameter), shape) for parameter in parameters]
    if size == 0:
        return jnp.zeros_like(parameters[0], float, shape)
    lanes = _lanes(size)
    pairs = noise_count // 2 + 1

    def step(state: _State) -> _State:
        element, attempt, packed, values = state
        level, *noise = (part for pair in packed for part in (pair.real, pair.imag))
        theirs = [_values_at(parameter, shape, element) for parameter in parameters]
        candidate, probability = propose(*noise[:noise_count], *theirs)
        active, exhausted = element < size, attempt == _MOST_ATTEMPTS
        candidate = jnp.where(exhausted, jnp.nan, candidate)
        if lanes == size:
            values = jnp.where(active, candidate, values)
        else:
            values = values.at[element].set(candidate, mode="drop", wrap_negative_indices=False)
        retry = ((attempt == 0) | (level > probability)) & ~exhausted
        element = jnp.where(active & ~retry, element + lanes, element)
        attempt = jnp.where(retry, attempt + 1, 1)
        # A kernel has one output: as a complex number, both uniforms come from one run of the generator.
        packed = [lax.complex(*uniform_pair(key, element, stream, pairs * attempt + i)) for i in range(pairs)]
        return element, attempt, packed, values

    # Each step makes the noise for the next, or XLA would copy the generator into every kernel that reads it.
    # Attempt 0 therefore has none, and is always retried.
    zeros = jnp.zeros_like(parameters[0], jnp.int32, (lanes,))
    no_noise = [jnp.full_like(zeros, 0.5 + 0.5j, complex)] * pairs
    start = zeros + positions((lanes,)), zeros, no_noise, jnp.zeros_like(zeros, float, (size,))
    return lax.while_loop(lambda state: any_in_batch(state[0] < size), step, start)[3].reshape(shape)


def _lanes(size: int) -> int:
    if jax.default_backend() != "cpu":
        return min(size, _ACCELERATOR_LANES)
    # Every lane waits for the unluckiest, so more lanes pay only when each has many draws to make.
    return _SHARED_LANES if size >= 32 * _SHARED_LANES else min(size, _CPU_LANES)


def _values_at(parameter: Array, shape: Shape, elements: Array) -> Array:
    """What `parameter`, broadcast to `shape`, has at these flat positions, without making that array."""
    if parameter.size == 1:
        return parameter.reshape(())
    if elements.size == math.prod(shape):
        return jnp.broadcast_to(parameter, shape).ravel()
    varying = [axis for axis, length in enumerate(parameter.shape) if length > 1]
    first, end = varying[0], varying[-1] + 1
    table = jnp.broadcast_to(parameter.reshape(parameter.shape[first:end]), shape[first:end]).ravel()
    index = lax.div(elements, np.int32(math.prod(shape[end:])))
    if first > 0:
        index = lax.rem(index, np.int32(table.size))
    return table.at[index].get(mode="clip", wrap_negative_indices=False)
