"""Time expfam beside whichever peers are installed, on whatever device JAX finds."""

import argparse
import importlib
import pkgutil
import re
from pathlib import Path

from benchmarks import report, targets

TARGETS = [module.name for module in pkgutil.iter_modules(targets.__path__)]
OTHERS = ["sweep", "startup", "scale", "gpu", "accuracy"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"by default {', '.join(TARGETS)}; also {', '.join(OTHERS)}")
    parser.add_argument("--only", default="", help="a regular expression that the names of rows must match")
    parser.add_argument("--budget", type=float, default=0.4, help="seconds to spend repeating each call")
    parser.add_argument("--seed", type=int, default=0, help="draws the sweep's sizes and parameters")
    parser.add_argument("--save", type=Path, help="a folder for the sweep's rows and chart, sweep.csv and sweep.png")
    options = parser.parse_args()
    if unknown := set(options.suites) - {*TARGETS, *OTHERS}:
        parser.error(f"no such suite: {', '.join(unknown)}")
    print(report.machine())
    for suite in options.suites or TARGETS:
        print(f"\n### {suite}\n")
        if suite in TARGETS:
            workloads = importlib.import_module(f"benchmarks.targets.{suite}").workloads()
            report.run((w for w in workloads if re.search(options.only, w.name)), options.budget)
        else:
            importlib.import_module(f"benchmarks.{suite}").main(options)


if __name__ == "__main__":
    main()
