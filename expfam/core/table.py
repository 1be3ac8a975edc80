"""A small table of results, for the terminal and for notebooks."""

import html
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

MOST_ROWS = 20  # a longer table shows only its first and last rows
_GAP = "..."


class Table:
    """Columns by name, with a label for each row.

    >>> from expfam.core.table import Table
    >>> Table({"mean": [0.25, 1 / 3], "count": [10, 200]}, rows=["a", "b"], row_title="arm")
    arm      mean  count
    a        0.25     10
    b    0.333333    200
    """

    def __init__(self, columns: Mapping[Any, Any], rows: Sequence[Any] | None = None, row_title: str = "") -> None:
        self.columns = {name: np.asarray(values) for name, values in columns.items()}
        self.rows = range(max((c.size for c in self.columns.values()), default=0)) if rows is None else rows
        self.row_title = row_title
        for name, values in self.columns.items():
            if values.shape != (len(self.rows),):
                raise ValueError(f"column {name!r} has shape {values.shape}, but there are {len(self.rows)} rows")

    def __getitem__(self, name: Any) -> np.ndarray:
        return self.columns[name]

    def __len__(self) -> int:
        return len(self.rows)

    def to_frame(self) -> Any:
        """Every row, as a pandas `DataFrame`."""
        import pandas as pd

        return pd.DataFrame(self.columns, pd.Index(self.rows, name=self.row_title or None, tupleize_cols=False))

    def __repr__(self) -> str:
        cells = self._cells()
        first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
        lines = ["  ".join([label.ljust(first), *map(str.rjust, rest, widths)]) for label, *rest in cells]
        return "\n".join(lines + ([f"[{len(self)} rows]"] if len(self) > MOST_ROWS else []))

    def _repr_html_(self) -> str:
        def tagged(tag: str, texts: Sequence[str]) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        head, *body = self._cells()
        rows = "".join(f"<tr>{tagged('th', cells[:1])}{tagged('td', cells[1:])}</tr>" for cells in body)
        note = f"<p>{len(self)} rows</p>" if len(self) > MOST_ROWS else ""
        return f"<table><thead><tr>{tagged('th', head)}</tr></thead><tbody>{rows}</tbody></table>{note}"

    def _cells(self) -> list[list[str]]:
        """The text of the heading and of the rows that are shown."""

        def row(i: int) -> list[str]:
            return [_label(self.rows[i]), *(_text(values[i]) for values in self.columns.values())]

        head, half = [self.row_title, *map(_label, self.columns)], MOST_ROWS // 2
        if len(self) <= MOST_ROWS:
            return [head, *map(row, range(len(self)))]
        return [head, *map(row, range(half)), [_GAP] * len(head), *map(row, range(-half, 0))]


def _label(value: Any) -> str:
    """A label on one line, with any character that would steer a terminal spelled out."""
    return "".join(repr(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in str(value))


def _text(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float | np.floating) else str(value)
