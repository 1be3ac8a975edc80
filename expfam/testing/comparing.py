"""Evaluating on the host with few compiled shapes, and saying where two answers differ."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from expfam.core.errors import first_index

#: The relative difference allowed between two ways to the same number, neither of them random.
TOLERANCE = 1e-8
BLOCK = 4096


def on_host(tree: Any) -> Any:
    """NumPy leaves in double precision, so that every member of a family runs the same compiled programs."""
    return jax.tree.map(lambda leaf: np.asarray(leaf, complex if np.iscomplexobj(leaf) else float), tree)


def flat(tree: Any, leading: int = 0) -> np.ndarray:
    """The leaves side by side along one last axis, after their `leading` axes."""
    return np.concatenate([np.reshape(leaf, (*np.shape(leaf)[:leading], -1)) for leaf in jax.tree.leaves(tree)], -1)


def rows(tree: Any, index: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], tree)


def in_blocks(function: Callable[[Any], Any], x: Any) -> Any:
    """`function` of any number of rows, called on one shape."""
    count = len(jax.tree.leaves(x)[0])
    blocks = [np.minimum(start + np.arange(BLOCK), count - 1) for start in range(0, count, BLOCK)]
    results = [on_host(function(rows(x, block))) for block in blocks]
    return jax.tree.map(lambda *pieces: np.concatenate(pieces)[:count], *results)


def agree(what: str, actual: Any, expected: Any, source: str, slack: Any = 0.0, tolerance: float = TOLERANCE) -> None:
    """Fail unless `actual` is `expected`, to within `slack` and a relative tolerance. NaN agrees with nothing."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    if actual.shape != expected.shape:
        raise AssertionError(f"{what} has shape {actual.shape}, but {source} has shape {expected.shape}")
    allowed = np.where(np.isfinite(expected), slack + tolerance * np.abs(expected), 0)
    wrong = ~((actual == expected) | (np.abs(actual - expected) <= allowed))
    if wrong.any():
        index = first_index(wrong)
        entry = f" in entry {list(index)}" if actual.size > 1 else ""
        raise AssertionError(f"{what} is {actual[index]:.10g}{entry}, but {source} is {expected[index]:.10g}")


def check_each(batch: Any, check: Callable[[Any], None]) -> None:
    """Run a check on every element of a batch, and name the element that fails."""
    with jax.enable_x64(True), np.errstate(all="ignore"):
        batch = on_host(batch)
        for index in np.ndindex(batch.batch_shape):
            element = on_host(batch[index] if index else batch)
            try:
                check(element)
            except AssertionError as error:
                place = f" at batch index {list(index)}" if index else ""
                raise AssertionError(f"{element!r}{place}: {error}") from None
