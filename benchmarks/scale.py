"""Time and peak memory as rows, groups and batch grow tenfold. Each size runs in a process of its own."""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import jax
import numpy as np

import expfam as ef

_CHUNK = 10**6


def _job(rows: int, groups: int | None, batch: int | None) -> tuple[float, float]:
    rng = np.random.default_rng(0)
    x = 1e9 + rng.normal(size=(10, batch) if batch else _CHUNK)
    options = {"groups": rng.integers(groups, size=_CHUNK), "num_groups": groups} if groups else {}
    start = ef.Conjugate(ef.Normal, ef.NormalGamma(1e9, 1.0, 1.0, 1.0))

    def run(chunks: int):
        return jax.block_until_ready(start.update((x for _ in range(chunks)), **options).log_evidence())

    run(2)
    began = time.perf_counter()
    evidence = run(rows // len(x))
    assert np.isfinite(evidence).all()
    return time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main(options) -> None:
    print("| Rows | Groups | Batch | Time | Peak memory of the process |\n| --- | --- | --- | --- | --- |")
    sizes = [(10**8, None, None), (10**9, None, None), (10**7, 10**5, None), (10**7, 10**6, None)]
    for size in [*sizes, (50, None, 10**5), (50, None, 10**6), (50, None, 10**7)]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            seconds, gigabytes = pool.submit(_job, *size).result()
        shown = " | ".join(f"{number:,}" if number else "" for number in size)
        print(f"| {shown} | {seconds:.2f} s | {gigabytes:.2f} GiB |", flush=True)
