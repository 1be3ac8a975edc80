"""Reductions over a last axis. A short one is written out: XLA's CPU backend vectorises neither it nor its terms."""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

LONGEST = 5  # on a batch of Dirichlet densities this is four times as fast


def reduced(operation: Any, term: Callable[..., Any], *vectors: Any) -> Any:
    """A ufunc's reduction of `term(*entries)`, where `term` is elementwise. NumPy's are as slow on a short axis."""
    length = vectors[0].shape[-1]
    if not 0 < length <= LONGEST:
        return operation.reduce(term(*vectors), -1)
    return functools.reduce(operation, (term(*(vector[..., i] for vector in vectors)) for i in range(length)))


def total_of(term: Callable[..., Any], *vectors: Any) -> Any:
    return reduced(_library(vectors).add, term, *vectors)


def total(vector: Any) -> Any:
    return total_of(lambda entry: entry, vector)


def every(test: Callable[..., Any], *vectors: Any) -> Any:
    return reduced(_library(vectors).logical_and, test, *vectors)


def _library(vectors: tuple) -> Any:
    return jnp if any(isinstance(vector, Array) for vector in vectors) else np
