"""Run workloads, and print a Markdown table of the results."""

import importlib.metadata
import os
import platform
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import jax

from benchmarks.harness import Workload, agrees, measure


@dataclass
class Row:
    name: str
    seconds: float
    compile_seconds: float
    peer: str | None
    ratio: float | None
    target: float | None
    disagreeing: list[str]


def machine() -> str:
    processor, description = platform.processor() or platform.machine(), Path("/proc/cpuinfo")
    if description.exists():
        names = [line.split(":")[1] for line in description.read_text().splitlines() if "model name" in line]
        processor = names[0].strip() if names else processor
    device = jax.devices()[0]
    hardware = f"{os.cpu_count()} cores of {processor}" if device.platform == "cpu" else device.device_kind
    return f"{hardware}; Python {platform.python_version()}, JAX {importlib.metadata.version('jax')}"


def duration(seconds: float) -> str:
    scale, unit = next(pair for pair in ((1, "s"), (1e-3, "ms"), (0, "µs")) if seconds >= pair[0])
    return f"{seconds / (scale or 1e-6):.3g} {unit}"


def times(ratio: float) -> str:
    return f"{ratio:.0f}×" if ratio >= 10 else f"{ratio:.2g}×"


def run(workloads: Iterable[Workload], budget: float) -> list[Row]:
    """A peer whose answer differs is named, and is left out of the ratio."""
    print("| Workload | expfam | Compile | Fastest peer | Ratio | Target |\n| --- | --- | --- | --- | --- | --- |")
    rows, timed = [], {}
    for workload in workloads:
        ours, seconds, disagreeing = measure(workload.ours, budget), {}, []
        # The plain and jitted forms of a job share their peers, which need timing only once.
        timed = {call: timed.get(call) or measure(call, budget) for call in workload.peers.values()}
        for name, call in workload.peers.items():
            if agrees(workload, ours.result, timed[call].result, name in workload.scaled):
                seconds[name] = timed[call].seconds * workload.scaled.get(name, 1)
            else:
                disagreeing.append(name)
        fastest = min(seconds, key=seconds.__getitem__, default=None)
        ratio = seconds[fastest] / ours.seconds if fastest else None
        compiling = max(ours.first_call - ours.seconds, 0)
        rows.append(Row(workload.name, ours.seconds, compiling, fastest, ratio, workload.target, disagreeing))
        print(_line(rows[-1]), flush=True)
    return rows


def _line(row: Row) -> str:
    peer = (row.peer or "none") + (f" ({', '.join(row.disagreeing)} disagreed)" if row.disagreeing else "")
    ratio = "" if row.ratio is None else times(row.ratio)
    target = "" if row.target is None else f"{row.target:g}×"
    if row.target and row.ratio:
        target += ", met" if row.ratio >= row.target else ", **missed**"
    return f"| {row.name} | {duration(row.seconds)} | {row.compile_seconds:.1f} s | {peer} | {ratio} | {target} |"
