"""Uniform numbers as a pure function of a key and a counter.

The generator is Philox-4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3",
2011). Unlike `jax.random`'s rolled loop it fuses with the arithmetic that uses it, compiles in a third of the
time, and can be asked for any single element again, which is what lets a rejection loop redraw only its rejects.
"""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

Shape = tuple[int, ...]

_MULTIPLIERS = np.uint32(0xD2511F53), np.uint32(0xCD9E8D57)
_KEY_STEPS = np.uint32(0x9E3779B9), np.uint32(0xBB67AE85)


class Counter(NamedTuple):
    """An address in a key's random numbers. Addresses that differ in any field are independent."""

    key: Array
    element: Array
    stream: Array | int = 0
    attempt: Array | int = 0


def positions(shape: Shape) -> Array:
    """Every element's index in the flattened array."""
    size = math.prod(shape)
    return jnp.arange(size, dtype=jnp.int32 if size < 2**30 else int).reshape(shape)


def philox(key: tuple[Array, Array], counter: tuple[Array, ...]) -> tuple[Array, ...]:
    """Four random 32-bit words from a key of two words and a counter of four."""
    (key0, key1), (a, b, c, d) = key, counter
    for _ in range(10):
        a, b, c, d = (
            lax.mulhi(c, _MULTIPLIERS[1]) ^ b ^ key0,
            c * _MULTIPLIERS[1],
            lax.mulhi(a, _MULTIPLIERS[0]) ^ d ^ key1,
            a * _MULTIPLIERS[0],
        )
        key0, key1 = key0 + _KEY_STEPS[0], key1 + _KEY_STEPS[1]
    return a, b, c, d


@partial(jax.jit, static_argnames="count")
def uniforms(counter: Counter, count: int) -> tuple[Array, ...]:
    """Up to three independent uniforms on (0, 1) per element: of 64 bits each, or of 42 if there are three."""
    key = jax.random.key_data(counter.key)
    if key.ndim != 1:
        raise ValueError(
            f"key must be one key, not an array of shape {key.shape[:-1]}: use jax.vmap over keys"
        )
    # Kinds of key have one to four words. Those that Philox's own key has no room for offset its counter.
    key0, key1, key2, key3 = (key[i % key.size] for i in range(4))
    upper = lax.shift_right_logical(counter.element, jnp.full_like(counter.element, 32))
    low, high, stream, attempt = (
        jnp.asarray(word).astype(jnp.uint32)
        for word in (counter.element, upper, counter.stream, counter.attempt)
    )
    a, b, c, d = philox((key0, key1), (low, high, stream ^ key2, attempt ^ key3))
    if count < 3:
        return (_open_unit(a, b, 32), _open_unit(c, d, 32))[:count]
    return tuple(_open_unit(word, (d >> 10 * i) & 1023, 10) for i, word in enumerate((a, b, c)))


def _open_unit(leading: Array, trailing: Array, trailing_bits: int) -> Array:
    value = (leading.astype(float) + (trailing.astype(float) + 0.5) * 2.0**-trailing_bits) * 2.0**-32
    return jnp.minimum(value, 1 - jnp.finfo(value.dtype).epsneg)
