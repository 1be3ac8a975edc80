"""A distribution as a table: mean, deviation and interval, with a row for each scalar."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from expfam.core.table import Table


def describe(law: Any, mass: float, labels: Any) -> Table:
    if hasattr(law, "marginals"):
        parts = dict(zip(("location", "spread"), law.marginals(), strict=True))
        return stacked({name: describe(part, mass, labels) for name, part in parts.items()})
    # A vector law gives intervals through the laws of its coordinates, where it knows them.
    scalars = getattr(law, "coordinates", law)
    columns = {"mean": scalars.mean(), "stddev": scalars.stddev()}
    if scalars.event_shape == ():
        columns |= dict(zip(interval_names(mass), scalars.interval(mass), strict=True))
    return tabulate(columns, labels)


def interval_names(mass: float) -> tuple[str, str]:
    return f"{50 * (1 - mass):.6g}%", f"{50 * (1 + mass):.6g}%"


def tabulate(columns: dict[str, Any], labels: Any) -> Table:
    """A row for each entry of arrays of one shape. `labels` name the first axis of their length."""
    shape = np.shape(columns["mean"])
    names: list[Sequence[Any]] = [range(size) for size in shape]
    if labels is not None and shape:
        labels = list(labels)
        if len(labels) not in shape:
            raise ValueError(f"labels has {len(labels)} entries, but the rows have shape {shape}")
        names[shape.index(len(labels))] = labels
    rows = names[0] if len(names) == 1 else [", ".join(map(str, row)) for row in itertools.product(*names)]
    return Table({name: np.ravel(values) for name, values in columns.items()}, rows)


def stacked(tables: dict[str, Table]) -> Table:
    """One table under another, with each row's label led by its table's name."""
    rows = [f"{name} {row}".rstrip() for name, table in tables.items() for row in table.rows]
    names = dict.fromkeys(name for table in tables.values() for name in table.columns)
    columns = {
        name: np.concatenate([table.columns.get(name, np.full(len(table), np.nan)) for table in tables.values()])
        for name in names
    }
    return Table(columns, rows)
