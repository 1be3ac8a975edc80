"""Reductions over a last axis. A short one is written out: XLA's CPU backend vectorises neither it nor its terms."""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

LONGEST = 5  # on a batch of Dirichlet densities this is four times as fast


def reduced(operation: Any, term: Callable[..., Array], *vectors: Array) -> Array:
    """A ufunc's reduction of `term(*entries)`, where `term` is elementwise."""
    length = vectors[0].shape[-1]
    if not 0 < length <= LONGEST:
        return operation.reduce(term(*vectors), -1)
    return functools.reduce(operation, (term(*(vector[..., i] for vector in vectors)) for i in range(length)))


def total(vector: Array) -> Array:
    return reduced(jnp.add, lambda entry: entry, vector)


def total_of(term: Callable[..., Array], *vectors: Array) -> Array:
    return reduced(jnp.add, term, *vectors)
