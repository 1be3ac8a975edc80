"""Data that come as an iterable of chunks, and are summed in constant memory."""

__lazy_modules__ = ["tqdm.auto"]

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from tqdm.auto import tqdm

Step = Callable[[tuple, dict[str, Any], Any], Any]


def is_stream(x: Any) -> bool:
    """Whether x yields chunks. A list or an array is always rows, so a list of chunks needs `iter`."""
    whole = hasattr(x, "__array__") or hasattr(x, "__array_ufunc__") or isinstance(x, Sequence | Mapping | set)
    return not whole and isinstance(x, Iterable)


def with_progress(items: Iterable, shown: bool, unit: str) -> Iterable:
    return tqdm(items, unit=unit) if shown else items


def fold(step: Step, data: tuple, options: dict[str, Any], start: Any, arity: int = 1) -> Any:
    """`step(data, options, start)` on data that are whole, or on each chunk of a stream in turn.

    A chunk is the data themselves, in a tuple if there are `arity` > 1 arrays; or a dictionary with the data
    under "x" (and "y") and options under their names; or an Arrow table, whose columns are the data, but for
    those that an option names.
    """
    if len(data) != 1 or not is_stream(data[0]):
        return step(data, options, start)
    options, total, number = dict(options), start, -1
    for number, chunk in enumerate(with_progress(data[0], options.pop("progress", False), "chunk")):
        values, own = unpack(chunk, options, arity)
        try:
            total = step(values, own | {"in_stream": True}, total)
        except ValueError as error:
            raise type(error)(f"in chunk {number}: {error}") from None
    if number < 0 and start is None:
        raise ValueError("the stream has no chunks. An iterator can be read only once.")
    return total


def unpack(chunk: Any, options: dict[str, Any], arity: int) -> tuple[tuple, dict[str, Any]]:
    if isinstance(chunk, Mapping):
        names = ("x", "y")[:arity]
        if not chunk.keys() >= set(names):
            raise ValueError(f"a chunk that is a dictionary needs the keys {names}, but has {tuple(chunk)}")
        return tuple(chunk[name] for name in names), options | {k: v for k, v in chunk.items() if k not in names}
    if hasattr(chunk, "column_names") and arity == 1:
        named = {keyword: name for keyword, name in options.items() if isinstance(name, str)}
        rest = [np.asarray(chunk[name]) for name in chunk.column_names if name not in named.values()]
        x = rest[0] if len(rest) == 1 else np.stack(rest, -1)
        return (x,), options | {keyword: np.asarray(chunk[name]) for keyword, name in named.items()}
    return (tuple(chunk) if arity > 1 else (chunk,)), options
