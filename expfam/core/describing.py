"""A distribution as a table: mean, deviation and interval, with a row for each scalar."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from expfam.core.table import Table

#: The mean, the deviation, and the interval's two ends where they are known: arrays of one shape.
Columns = tuple[Any, ...]


def describe(law: Any, mass: float, labels: Any) -> Table:
    return tabulate(law._described(mass), law._batch_rank, mass, labels)


def columns_of(law: Any, mass: float) -> dict[str, Columns]:
    """The columns of each part of a law's value. A law that is not joint has one part, with no name."""
    # A vector law gives intervals through the laws of its coordinates, where it knows them.
    law = getattr(law, "coordinates", law)
    if law._part_names:
        parts = zip(law._part_names, law.marginals(), strict=True)
        return {name: columns_of(part, mass)[""] for name, part in parts}
    return {"": (law.mean(), law.stddev(), *(law.interval(mass) if law.event_shape == () else ()))}


def tabulate(parts: dict[str, Columns], batch_rank: int, mass: float, labels: Any) -> Table:
    """One part under another, with each row's label led by its part's name."""
    shapes = [np.shape(columns[0]) for columns in parts.values()]
    named = _by_axis(labels, shapes[0])
    rows: list[Any] = []
    for name, shape in zip(parts, shapes, strict=True):
        axes = [named.get(axis, range(size)) for axis, size in enumerate(shapes[0])]
        if rows and (shape != shapes[0] or len(shape) > batch_rank + 1):
            # A later part's event axes are the first part's only if it is that vector's matrix of spreads.
            is_square = len(axes) == batch_rank + 1 and shape[batch_rank:] == 2 * shapes[0][-1:]
            axes = axes + axes[-1:] if is_square else axes[:batch_rank] + [range(n) for n in shape[batch_rank:]]
        if not name and len(axes) == 1:
            rows += axes[0]
        else:
            rows += [f"{name} {', '.join(map(str, row))}".strip() for row in itertools.product(*axes)]
    titles = "mean", "stddev", f"{50 * (1 - mass):.6g}%", f"{50 * (1 + mass):.6g}%"
    padded = [(*columns, *[np.full(np.shape(columns[0]), np.nan)] * 2) for columns in parts.values()]
    count = max(map(len, parts.values()))
    return Table({titles[i]: np.concatenate([np.ravel(own[i]) for own in padded]) for i in range(count)}, rows)


def _by_axis(labels: Any, shape: tuple[int, ...]) -> dict[int, Any]:
    """The labels of each axis. A plain sequence names the first axis of its length."""
    if labels is None:
        return {}
    if not isinstance(labels, Mapping):
        labels = list(labels)
        labels = {shape.index(len(labels)) if len(labels) in shape else 0: labels}
    for axis, names in labels.items():
        if axis not in range(-len(shape), len(shape)) or len(names) != shape[axis]:
            raise ValueError(f"labels has {len(names)} entries for axis {axis!r}, but the rows have shape {shape}")
    return {axis % len(shape): list(names) for axis, names in labels.items()}
