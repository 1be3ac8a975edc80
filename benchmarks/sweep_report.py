"""The sweep's rows as summaries, as a table with a line for each job, as a CSV file and as a chart."""

import csv
import itertools
from pathlib import Path

import numpy as np

from benchmarks.report import Row, duration, times

VARIANTS = [
    " ".join(words) for words in itertools.product(("large", "small"), ("float64,", "float32,"), ("jit", "plain"))
]


def _mean(ratios) -> str:
    return times(np.exp(np.mean(np.log(ratios)))) if len(ratios) else ""


def _ratios(rows: list[Row], variant: str, operation: str | None = None) -> np.ndarray:
    chosen = [row for row in rows if row.ratio and row.name.endswith(variant)]
    return np.array([row.ratio for row in chosen if operation in (None, row.name.split()[1])])


def _table(header: list[str], lines: list[list]) -> None:
    print()
    for cells in (header, ["---"] * len(header), *lines):
        print("| " + " | ".join(map(str, cells)) + " |")


def summarize(rows: list[Row], operations: list[str]) -> None:
    found = {variant: ratios for variant in VARIANTS if (ratios := _ratios(rows, variant)).size}
    _table(
        ["Called", "Rows", "Geometric mean", "Median", "2× or more", "Under 0.8×"],
        [[v, r.size, _mean(r), times(np.median(r)), (r >= 2).sum(), (r < 0.8).sum()] for v, r in found.items()],
    )
    _table(["Operation", *found], [[op, *(_mean(_ratios(rows, v, op)) for v in found)] for op in operations])

    lines = []
    for job, group in itertools.groupby(rows, lambda row: " ".join(row.name.split()[:2])):
        own = {row.name.removeprefix(f"{job} "): row for row in group}
        first = next(iter(own.values()))
        ratios = [times(own[v].ratio) if v in own and own[v].ratio else "" for v in found]
        lines.append([job, duration(first.seconds), f"{first.compile_seconds:.1f} s", first.peer or "none", *ratios])
    _table(["Job", "expfam", "Compile", "Fastest peer", *found], lines)


def save(rows: list[Row], sizes: dict[str, int], path: Path) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["row", "size", "seconds", "compile_seconds", "fastest_peer", "ratio", "peers_that_disagreed"])
        for row in rows:
            figures = f"{row.seconds:.3g}", f"{row.compile_seconds:.2f}", row.peer, row.ratio and f"{row.ratio:.3g}"
            writer.writerow([row.name, sizes[row.name], *figures, " ".join(row.disagreeing)])


def chart(rows: list[Row], operations: list[str], path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(2, 2, figsize=(10, 7.5), sharex=True, sharey=True, layout="constrained")
    for ax, pair in zip(axes.flat, zip(VARIANTS[::2], VARIANTS[1::2], strict=True), strict=True):
        for variant, lift, colour in zip(pair, (-0.18, 0.18), ("C0", "C1"), strict=True):
            points = [(r, i + lift) for i, op in enumerate(operations) for r in _ratios(rows, variant, op)]
            ax.plot(*np.reshape(points, (-1, 2)).T, "o", ms=4, alpha=0.5, color=colour, label=variant.split()[-1])
        ax.axvline(1, color="0.3", lw=1)
        ax.set(xscale="log", title=pair[0].split(",")[0].replace(" ", ", "))
    axes[0, 0].set_yticks(range(len(operations)), operations)
    axes[0, 0].invert_yaxis()
    axes[0, 0].legend(frameon=False)
    figure.supxlabel("fastest peer's time ÷ expfam's (right of the line, expfam is faster)")
    figure.savefig(path, dpi=100)
