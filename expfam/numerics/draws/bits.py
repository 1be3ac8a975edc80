"""Uniform numbers as a pure function of a key and a counter.

The generator is Philox-4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3",
2011). On a CPU it gives bits about three times as fast as `jax.random`'s Threefry, and any
single element can be asked for again, which lets a rejection loop redraw only its rejects.
"""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from expfam.numerics.tiling import entrywise

Shape = tuple[int, ...]

_MOST_DRAWS = 2_000_000_000
_MULTIPLIERS = np.uint32(0xD2511F53), np.uint32(0xCD9E8D57)
_KEY_STEPS = np.uint32(0x9E3779B9), np.uint32(0xBB67AE85)
_LOW_WORD = np.uint32(0xFFFFFFFF)


def checked_size(shape: Shape) -> int:
    """The number of elements, which must fit a signed 32-bit counter."""
    if math.prod(shape) > _MOST_DRAWS:
        raise ValueError(f"shape {shape} asks for over {_MOST_DRAWS} draws from one key: split the key")
    return math.prod(shape)


def positions(shape: Shape) -> Array:
    """Every element's index in the flattened array."""
    return jnp.arange(checked_size(shape), dtype=jnp.int32).reshape(shape)


def philox(key: Sequence[Array], counter: Sequence[Array]) -> list[Array]:
    """Four random 32-bit words from a key of two words and a counter of four, held in uint32 or uint64."""
    (key0, key1), (a, b, c, d) = key, counter
    for _ in range(10):
        (high_a, low_a), (high_c, low_c) = _product(a, _MULTIPLIERS[0]), _product(c, _MULTIPLIERS[1])
        a, b, c, d = high_c ^ (b ^ key0), low_c, high_a ^ (d ^ key1), low_a
        key0, key1 = key0 + _KEY_STEPS[0], key1 + _KEY_STEPS[1]
    return [word & _LOW_WORD for word in (a, b, c, d)]


def _product(word: Array, multiplier: np.uint32) -> tuple[Array, Array]:
    """The high and low words of a product. One wide product is faster, where there are wide integers."""
    if word.dtype == jnp.uint32:
        return lax.mulhi(word, multiplier), word * multiplier
    product = (word & _LOW_WORD) * multiplier
    return product >> 32, product


@jax.jit
def uniform_pair(key: Array, element: Array, stream: Array | int, attempt: Array | int) -> tuple[Array, Array]:
    """Two uniforms on (0, 1), of 64 bits each, independent across elements, streams and attempts."""
    data = jax.random.key_data(key)
    if data.ndim != 1:
        raise ValueError(f"key must be one key, not an array of shape {data.shape[:-1]}: use jax.vmap over keys")
    widest = jax.dtypes.canonicalize_dtype(np.uint64)
    # Kinds of key have one to four words. Those that Philox's own key has no room for offset its counter.
    words = [data[i].astype(widest) if i < data.size else jnp.zeros((), widest) for i in range(4)]
    element, stream, attempt = (jnp.asarray(field).astype(widest) for field in (element, stream, attempt))
    # The shift gives 0, but stops XLA from hoisting each round's key out of a loop into a kernel of its own,
    # which adds a fifth to the compile time.
    a, b, c, d = philox([word ^ (attempt >> 31) for word in words[:2]], (element, attempt, stream ^ words[2], words[3]))
    return _open_unit(a, b), _open_unit(c, d)


def _open_unit(high: Array, low: Array) -> Array:
    high, low = (word.astype(jnp.uint32).astype(float) for word in (high, low))
    return jnp.minimum((high + (low + 0.5) * 2.0**-32) * 2.0**-32, 1 - jnp.finfo(high.dtype).epsneg)


def uniforms(key: Array, shape: Shape) -> tuple[Array, Array]:
    """Two arrays of uniforms on (0, 1), from stream 0's attempt 0, which rejection leaves unused."""
    return uniform_pair(key, positions(shape), 0, 0)


def from_uniforms(transform: Callable[[Array, Array], Array], key: Array, shape: Shape) -> Array:
    """An elementwise function of `uniforms`, in one flat loop: a short last axis would not vectorise."""
    flat = positions((math.prod(shape),))
    values = entrywise(lambda element: transform(*uniform_pair(key, element, 0, 0)), flat)
    return lax.optimization_barrier(values).reshape(shape) if len(shape) != 1 else values
