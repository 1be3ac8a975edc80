"""Data sets of unequal size, padded to one array."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from expfam.core.arrays import as_array


class Tasks(NamedTuple):
    """Every leaf of `data` has shape `(tasks, rows, ...)`. `mask` marks the real rows; the rest may hold anything.

    >>> ef.meta.Tasks(np.array([[1.0, np.nan], [2.0, 3.0]]), np.array([[True, False], [True, True]])).mask.sum(1)
    array([1, 2])
    """

    data: Any
    mask: Any


def stack(tasks: Iterable[Any]) -> Tasks:
    """Pad data sets to one length. Each is an array of rows, or a tuple or dict of such arrays, and may be empty.

    >>> ef.meta.stack([[1.0], [2.0, 3.0]])
    Tasks(data=array([[1., 0.], [2., 3.]]), mask=array([[ True, False], [ True,  True]]))
    """
    flat: list[Any] = [jax.tree.flatten(task, is_leaf=lambda item: isinstance(item, list)) for task in tasks]
    if not flat or not flat[0][0]:
        raise ValueError("tasks is empty: give a list with one data set for each task")
    parts = [[np.asarray(as_array(leaf, f"tasks[{i}]")) for leaf in leaves] for i, (leaves, _) in enumerate(flat)]
    for i, own in enumerate(parts):
        if flat[i][1] != flat[0][1]:
            raise ValueError(f"tasks[{i}] has the structure {flat[i][1]}, unlike the first's {flat[0][1]}")
        if len({part.shape[:1] for part in own}) > 1 or not own[0].ndim:
            raise ValueError(f"tasks[{i}] has shapes {[part.shape for part in own]}, not one number of rows")
    lengths = np.array([len(own[0]) for own in parts])
    mask = np.arange(lengths.max(initial=1)) < lengths[:, None]

    def padded(*columns: np.ndarray) -> np.ndarray:
        longest = columns[lengths.argmax()]
        for i in np.flatnonzero(lengths):
            if columns[i].shape[1:] != longest.shape[1:]:
                raise ValueError(f"tasks[{i}] has rows of shape {columns[i].shape[1:]}, not {longest.shape[1:]}")
        rows = np.concatenate([column for column in columns if len(column)] or [longest])
        table = np.zeros(mask.shape + rows.shape[1:], rows.dtype)
        table[mask] = rows
        return table

    return Tasks(jax.tree.unflatten(flat[0][1], map(padded, *parts)), mask)


def checked(**named: Any) -> list[Tasks]:
    """Tasks with their hidden rows replaced by a real one, at which a likelihood and its gradient are finite."""
    for name, tasks in named.items():
        if not isinstance(tasks, Tasks):
            raise TypeError(f"{name} must be the Tasks that ef.meta.stack gives, not {type(tasks).__name__}")
        shapes = [np.shape(leaf) for leaf in jax.tree.leaves(tasks.data)]
        if any(len(shape) < 2 or shape[:2] != np.shape(tasks.mask) for shape in shapes):
            raise ValueError(f"{name} has data of shapes {shapes}, but a mask of shape {np.shape(tasks.mask)}")
    counts = {name: len(tasks.mask) for name, tasks in named.items()}
    if len(set(counts.values())) > 1:
        raise ValueError(f"the numbers of tasks differ: {counts}")
    return [_filled(tasks) for tasks in named.values()]


@jax.jit
def _filled(tasks: Tasks) -> Tasks:
    mask = tasks.mask.astype(bool)
    real = jnp.unravel_index(jnp.argmax(mask), mask.shape)

    def one(leaf: Any) -> Any:
        return jnp.where(mask.reshape(mask.shape + (1,) * (leaf.ndim - 2)), leaf, leaf[real][None, None])

    return Tasks(jax.tree.map(one, tasks.data), mask)
