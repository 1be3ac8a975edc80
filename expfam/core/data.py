"""Reading data: the one path from what users hold to columns of checked shape.

Values are checked later, in the pass that sums them (`summation`).
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from expfam.core.arrays import as_array, namespace, shape_of
from expfam.core.batched import Shape, broadcast_shapes
from expfam.core.errors import bad_value, is_traced

ROW_OPTIONS = ("weights", "where", "groups", "num_groups", "levels", "progress", "in_stream")


class Rows(NamedTuple):
    """Columns of shape (N or 1, *batch, *event), or just (*event) for one value.

    They hold the data and known values by keyword, and "weights", "where" and "groups" if given.
    """

    columns: dict[str, Any]
    ranks: tuple[tuple[str, int], ...]  # each column's number of event axes
    length: int
    batch_shape: Shape  # without the groups
    num_groups: int | None
    progress: bool = False


def read_rows(
    data: Mapping[str, tuple[Any, int]],
    known: Mapping[str, tuple[Any, int]],
    model_shape: Shape = (),
    *,
    single: bool = False,
    weights: Any = None,
    where: Any = None,
    groups: Any = None,
    num_groups: int | None = None,
    levels: Any = None,
    progress: bool = False,
    in_stream: bool = False,
) -> Rows:
    """Read named values, each with its event rank, for a model of batch shape `model_shape`.

    With `single`, they are one observation for each batch element, and have no axis of rows.
    """
    given = {**data, **known}
    given |= {name: (value, 0) for name, value in (("weights", weights), ("where", where)) if value is not None}
    columns: dict[str, Any] = {}
    hidden: list[Any] = []
    for name, (value, rank) in given.items():
        columns[name] = as_array(value, name)
        if len(shape_of(columns[name])) < rank + (name in data and not single):
            rows = "" if single else "an axis of rows and "
            advice = "" if single else " For one observation, use observe, or wrap it in a list."
            raise ValueError(f"{name} has shape {shape_of(columns[name])}, but needs {rows}{rank} event axes.{advice}")
        if isinstance(value, np.ma.MaskedArray):
            hidden.append(np.ma.getmaskarray(value).any(tuple(range(-rank, 0))))
            if name == "where":
                columns[name] = value.filled(False)
    if single:
        columns = {name: namespace(value).asarray(value)[None] for name, value in columns.items()}
        hidden = [mask[None] for mask in hidden]
    ranks = {name: rank for name, (_, rank) in given.items()}
    first = next(iter(data))
    length = len(columns[first])
    shapes = [_batch_shape(name, columns[name], ranks[name], first, length, name in data) for name in columns]
    batch_shape = broadcast_shapes(*shapes)

    if isinstance(groups, np.ma.MaskedArray):
        hidden.append(np.ma.getmaskarray(groups))
    for mask in hidden:
        columns["where"], ranks["where"] = _hide(columns.get("where", True), mask, len(batch_shape)), 0
    if groups is not None:
        along = model_shape[0] if len(model_shape) > len(batch_shape) else None
        if in_stream and all(hint is None for hint in (num_groups, levels, along)):
            raise ValueError("one chunk cannot show how many groups there are: give num_groups= or levels=")
        columns["groups"], num_groups = _codes(groups, num_groups, levels, along, length, columns.get("where"))
        ranks["groups"] = 0
    elif num_groups is not None or levels is not None:
        raise ValueError("num_groups and levels describe groups, but no groups were given")

    full_shape = batch_shape if num_groups is None else (num_groups, *batch_shape)
    if len(full_shape) < len(model_shape) and not single and length:
        raise ValueError(
            f"{first} has shape {shape_of(columns[first])}, with fewer batch axes than the model's {model_shape}, "
            "which is ambiguous. Use observe(x) for one observation of each element, "
            "or x[:, None] to give every element all the rows."
        )
    broadcast_shapes(full_shape, model_shape)
    return Rows(columns, tuple(ranks.items()), length, batch_shape, num_groups, progress)


def _batch_shape(name: str, column: Any, rank: int, first: str, length: int, is_data: bool) -> Shape:
    shape = shape_of(column)[: len(shape_of(column)) - rank]
    # A leading 1 shares batched values among the rows. Alone, it is more likely a slip.
    if shape and shape[0] != length and (is_data or shape[0] != 1 or len(shape) == 1):
        raise ValueError(
            f"{name} has shape {shape_of(column)}, but {first} has {length} rows. "
            f"Give {name} one entry for each row" + ("." if is_data else ", or one value for all.")
        )
    return shape[1:]


def _hide(where: Any, mask: np.ndarray, batch_rank: int) -> Any:
    def aligned(flags: Any) -> Any:
        shape = shape_of(flags)
        return flags.reshape(shape[:1] + (1,) * (batch_rank + 1 - len(shape)) + shape[1:]) if shape else flags

    return aligned(where) * ~aligned(mask)


def _codes(
    groups: Any, num_groups: int | None, levels: Any, along: int | None, length: int, where: Any
) -> tuple[Any, int]:
    """Each row's group as a number, and how many groups there are."""
    if levels is not None:
        codes = _look_up(groups, list(levels), where)
        if num_groups not in (None, len(levels)):
            raise ValueError(f"num_groups is {num_groups}, but there are {len(levels)} levels")
        num_groups = len(levels)
    else:
        try:
            codes = as_array(groups, "groups")
        except ValueError:
            raise ValueError("groups holds labels, so give levels=, the labels in the order wanted") from None
    if shape_of(codes) != (length,):
        raise ValueError(f"groups has shape {shape_of(codes)}, but must have one entry for each of {length} rows")
    if num_groups is None and along is None and is_traced(codes):
        raise ValueError("under a JAX transformation, groups needs num_groups=")
    if num_groups is None:
        num_groups = along or int(np.nanmax(np.asarray(codes), initial=0)) + 1
    if int(num_groups) != num_groups or num_groups < 1:
        raise ValueError(f"num_groups is {num_groups}, but must be a positive integer")
    return codes, int(num_groups)


def _look_up(groups: Any, levels: list, where: Any) -> np.ndarray:
    positions = {level: position for position, level in enumerate(np.asarray(levels, object).tolist())}
    if len(positions) < len(levels):
        raise ValueError(f"levels repeats a label: {levels}")
    labels = np.asarray(groups, object if isinstance(groups, list | tuple) else None)
    if labels.dtype == object:
        codes = np.array([positions.get(label, -1) for label in labels.tolist()], int)
    else:
        # Sorting the few levels, and not the many rows, keeps this linear in the rows.
        listed = np.asarray(levels, labels.dtype if labels.dtype.kind in "mM" else None)
        order = np.argsort(listed)
        codes = order[np.searchsorted(listed[order], labels).clip(max=len(levels) - 1)]
        codes = np.where(listed[codes] == labels, codes, -1)
    if codes.min(initial=0) < 0 and not is_traced(where):
        visible = np.asarray(True if where is None else where) != 0
        good = (codes >= 0) | ~visible.any(tuple(range(1, visible.ndim)))
        if not good.all():
            raise bad_value("groups", labels, good, "one of the levels", "Add it to levels, or hide it with where=.")
    return codes


def split_options(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords that say how to read rows, and the rest."""
    rest = dict(options)
    return {name: rest.pop(name) for name in ROW_OPTIONS if name in rest}, rest


def on_host(column: Any) -> bool:
    """Whether NumPy can view a column without a transfer, a gather or a break in a gradient."""
    if not isinstance(column, Array):
        return True
    return not is_traced(column) and [device.platform for device in column.devices()] == ["cpu"]
