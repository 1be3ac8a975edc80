"""Check that contestants agree, then time them in turn."""

import functools
import importlib
import importlib.util
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np


@dataclass
class Workload:
    """One job. Each callable takes no argument and returns arrays that must agree with `ours`."""

    name: str
    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    target: float | None = None  # the least ratio of the fastest peer's time to ours
    rtol: float = 1e-7
    atol: float = 1e-9
    #: For a slow peer that is given a part of the job: what to multiply its time by. It is checked on that part.
    scaled: dict[str, float] = field(default_factory=dict)
    #: What is compared, where the results themselves cannot agree, as random draws cannot.
    digest: Callable[[Any], Any] = lambda result: result


@dataclass
class Timing:
    seconds: float
    first_call: float  # with tracing and compiling
    result: Any


def peer(module: str) -> Any:
    """A peer's module, or None if it is not installed."""
    if importlib.util.find_spec(module.split(".")[0]) is None:
        return None
    with warnings.catch_warnings(action="ignore"):
        return importlib.import_module(module)


def jitted(function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    """`function` under jit, on arguments that are already on the device. `.on_numpy` leaves them on the host."""
    compiled = jax.jit(function)
    call = functools.partial(compiled, *jax.device_put(arguments))
    call.on_numpy = functools.partial(compiled, *arguments)
    return call


def both_ways(
    name: str, function: Callable[..., Any], arguments: tuple, peers: dict, target: float | None = None, **options: Any
) -> Iterator[Workload]:
    """One job as users call it: under jit, and plainly on NumPy input."""
    yield Workload(f"{name}, jit", jitted(function, *arguments), peers, target, **options)
    yield Workload(f"{name}, plain", lambda: function(*arguments), peers, target, **options)


def _once(run: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = jax.block_until_ready(run())
    return time.perf_counter() - start, result


def measure(run: Callable[[], Any], budget: float) -> Timing:
    """The best of the calls that fit in `budget` seconds, and of at least two unless one takes over a second."""
    first_call, result = _once(run)
    times = [_once(run)[0]]
    while sum(times) < budget or (len(times) < 2 and times[0] < 1):
        times.append(_once(run)[0])
    return Timing(min(times), first_call, result)


def agrees(workload: Workload, ours: Any, theirs: Any, part: bool) -> bool:
    mine, other = ([_on_host(leaf) for leaf in jax.tree.leaves(workload.digest(r))] for r in (ours, theirs))
    return len(mine) == len(other) and all(
        np.allclose(a[: len(b)] if part and b.ndim else a, b, rtol=workload.rtol, atol=workload.atol)
        for a, b in zip(mine, other, strict=True)
    )


def _on_host(leaf: Any) -> np.ndarray:
    return np.asarray(leaf.detach().cpu() if hasattr(leaf, "cpu") else leaf, float)
