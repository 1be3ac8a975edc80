"""Sums over the first masses of a law of counts, each found from the one before. They carry no gradient."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from expfam.numerics.control import any_in_batch

_STRIDE = 8  # terms between two looks at whether the batch is done


def walk(
    first: Array,
    ratio: Callable[[Array], Array],
    term: Callable[[Array, Array, Array], Array],
    wanted: Callable[[Array, Array], Array],
    longest: int,
) -> Array:
    """Σ term(k, p(k), P(X < k)) from k = 0, given p(0) and ratio(k) = p(k + 1) / p(k).

    It goes on while any element of the batch has `wanted(k, P(X < k))`, so `term` must vanish beyond that. An
    element that wants more than `longest` terms is NaN.

    >>> mean = walk(jnp.exp(-2.0), lambda k: 2 / (k + 1), lambda k, p, _: k * p, lambda k, _: k < 30, 64)
    >>> print(f"{mean:.12g}")
    2
    """

    def stride(state: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
        k, mass, below, total = state
        for _ in range(_STRIDE):
            k, mass, below, total = k + 1, mass * ratio(k), below + mass, total + term(k, mass, below)
        return k, mass, below, total

    def unfinished(state: tuple[Array, Array, Array, Array]) -> Array:
        k, _, below, _ = state
        return (k < longest) & any_in_batch(wanted(k, below))

    zero = jnp.zeros_like(first)
    k, _, below, total = lax.while_loop(unfinished, stride, (jnp.zeros((), first.dtype), first, zero, zero))
    return jnp.where(wanted(k, below), jnp.nan, total)
