"""Saving and loading: one .npz file of arrays, and a JSON description of the object that holds them.

Loading runs no pickle and imports nothing: a name in the file can pick only a class of expfam's own, or one
that the caller passes.
"""

import functools
import json
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from expfam.bayes.hierarchy.full import Hierarchy, Hyperposterior
from expfam.bayes.regression.statistics import Layout
from expfam.core.batched import Batched
from expfam.core.errors import is_traced
from expfam.core.forms import Chance, Shares
from expfam.core.independent import Independent, independent

FORMAT_VERSION = 1
_HEADER = "expfam"
_TUPLES = {"tuple": tuple, "list": list, "Chance": Chance._make, "Shares": Shares._make, "Layout": Layout._make}


def save(path: str | os.PathLike, obj: Any) -> None:
    """Write a distribution, statistics or a model, or a list, tuple or dictionary of them, to exactly `path`.

    The file is replaced in one step, so a failure leaves what was there. Strings, numbers and arrays may go
    along, as labels do. An object that holds a function cannot be saved.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ef.save(pathlib.Path(folder, "coin.npz"), ef.Conjugate(ef.Bernoulli, ef.Beta(1, 1)).update([1, 1]))
    ...     ef.load(pathlib.Path(folder, "coin.npz")).posterior
    Beta(alpha=3, beta=1)
    """
    arrays: dict[str, Any] = {}
    header = json.dumps({"version": FORMAT_VERSION, "object": _describe(obj, arrays)})
    arrays[_HEADER] = np.frombuffer(header.encode(), np.uint8)
    target = Path(path).resolve()
    draft = target.with_name(f".expfam-{uuid.uuid4().hex}")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike, *families: type | Iterable[type], **named: type | Iterable[type]) -> Any:
    """Read what `save` wrote. Pass the classes of any families of your own that it holds: `load(path, Maxwell)`.

    A file that is cut short, is not expfam's, or is from a later version is a `ValueError` that says which. `save`
    has an example.
    """
    given = [cls for item in (*families, *named.values()) for cls in (item if isinstance(item, Iterable) else [item])]
    if not all(isinstance(cls, type) for cls in given):
        raise TypeError(f"load takes the classes of your own families, not {(*families, *named.values())}")
    with open(path, "rb") as file:
        opening = file.read(4)
        if not b"PK\x03\x04".startswith(opening):
            raise ValueError(f"{path} is not an expfam file")
        file.seek(0)
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                arrays = dict(archive) if _HEADER in archive else None
            header = arrays and json.loads(arrays[_HEADER].tobytes())
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError) as error:
            raise ValueError(f"{path} is cut short or damaged: {error}") from None
    if not arrays or not isinstance(header, dict) or not isinstance(header.get("version"), int):
        raise ValueError(f"{path} is not an expfam file")
    if header["version"] > FORMAT_VERSION:
        raise ValueError(
            f"{path} is from a newer expfam: it has format {header['version']}, and this version reads up to "
            f"{FORMAT_VERSION}. Upgrade expfam."
        )
    classes = {("own", cls.__name__): cls for cls in _subclasses(Batched) if _is_ours(cls)}
    try:
        return _rebuild(header["object"], arrays, classes | {("user", cls.__name__): cls for cls in given})
    except (KeyError, TypeError, IndexError) as error:
        raise ValueError(f"{path} is damaged: {error!r}") from None


def _subclasses(base: Any) -> Iterator[type]:
    for cls in base.__subclasses__():
        yield cls
        yield from _subclasses(cls)


def _is_ours(cls: type) -> bool:
    return cls.__module__.partition(".")[0] == "expfam"


def _describe(value: Any, arrays: dict[str, Any]) -> Any:
    """JSON for a value: plain values stand for themselves, and the rest are lists that start with a tag."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.str_):
        return str(value)
    if isinstance(value, np.ndarray | np.generic | jax.Array | complex):
        if is_traced(value):
            raise ValueError("an object cannot be saved inside a JAX transformation")
        if np.asarray(value).dtype.hasobject:
            raise ValueError("an array of Python objects cannot be stored without pickle: save its .tolist()")
        arrays[name := str(len(arrays))] = np.asarray(value)
        return ["array", name, getattr(value, "weak_type", False)]
    if isinstance(value, Hierarchy | Hyperposterior):
        raise ValueError("a hierarchy holds the function log_hyperprior: save its .posterior, or the model instead")
    if isinstance(value, Batched):
        return ["object", *(_describe(part, arrays) for part in (type(value), dict(vars(value))))]
    if isinstance(value, type) and issubclass(value, Batched):
        return _describe_class(value)
    if type(value) is dict:
        return ["dict", *([_describe(_as_key(key), arrays), _describe(item, arrays)] for key, item in value.items())]
    if type(value).__name__ in _TUPLES:
        return [type(value).__name__, *(_describe(item, arrays) for item in value)]
    if callable(value):
        raise ValueError(f"this object holds the function {value!r}, and a function cannot be stored without pickle")
    raise ValueError(f"only distributions, statistics and models can be saved, not a {type(value).__name__}")


def _as_key(key: Any) -> Any:
    """A key with its NumPy scalars as Python's, since arrays, which they would come back as, are no keys."""
    return jax.tree.map(lambda part: part.item() if isinstance(part, np.generic) else part, key)


def _describe_class(cls: Any) -> list:
    if issubclass(cls, Independent):
        return ["independent", _describe_class(cls._base)]
    return ["class", "own" if _is_ours(cls) else "user", cls.__name__, list(getattr(cls, "_parameters", ()))]


def _rebuild(node: Any, arrays: dict[str, np.ndarray], classes: dict[tuple[str, str], Any]) -> Any:
    if not isinstance(node, list):
        return node
    tag, *rest = node
    if tag == "array":
        array = arrays[rest[0]]
        # What came from Python scalars stays weakly typed, and so goes on answering in its data's precision.
        return (
            jnp.vectorize(functools.partial(jax.lax.full_like, array.dtype.type().item()))(array) if rest[1] else array
        )
    if tag == "class":
        owner, name, parameters = rest
        if (owner, name) not in classes:
            raise ValueError(f"the file holds a {name}, which is not one of expfam's: pass that class to load")
        if list(getattr(classes[owner, name], "_parameters", ())) != parameters:
            raise ValueError(f"the file's {name} has the parameters {parameters}, unlike the class of that name")
        return classes[owner, name]
    if tag == "dict":
        return {_rebuild(key, arrays, classes): _rebuild(item, arrays, classes) for key, item in rest}
    items = [_rebuild(item, arrays, classes) for item in rest]
    if tag == "independent":
        return independent(items[0])
    if tag == "object":
        made = object.__new__(items[0])
        vars(made).update(items[1])
        return made
    return _TUPLES[tag](items)  # type: ignore[operator]
