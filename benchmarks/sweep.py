"""Every family and pair of the test registry, over every operation, size, precision and way of calling.

A row is named "Beta log_prob large float64, jit", and `--only` picks among them. `--chart` draws the ratios.
"""

import itertools
import re
import time
import warnings

import jax
import numpy as np

from benchmarks import report, spellings
from benchmarks.harness import Workload, jitted
from tests.registry import LAWS, PAIRS

_LAW_OPERATIONS = ("log_prob", "sample", "entropy", "kl", "cdf", "quantile", "fit")
_PAIR_OPERATIONS = ("update", "predictive", "evidence")
_SIZES = {"small": (50, 200), "large": (150_000, 300_000)}
_PROBE = 100  # elements on which a peer is tried first
_PATIENCE = 0.1  # seconds; a peer that would take longer is timed on a part


def _ours(law, operation, known):
    return {
        "log_prob": lambda p, x: law.make(p).log_prob(x),
        "sample": lambda p, key: law.make(p).sample(key),
        "entropy": lambda p, _: law.make(p).entropy(),
        "kl": lambda p, other: law.make(p).kl_divergence(law.make(other)),
        "cdf": lambda p, x: law.make(p).cdf(x),
        "quantile": lambda p, q: law.make(p).quantile(q),
        "fit": lambda _, x: getattr(law.cls.fit(x, **known), next(iter(law.free))),
    }[operation]


def _cast(tree, dtype):
    return jax.tree.map(lambda v: np.asarray(v, dtype) if np.asarray(v).dtype.kind in "fi" else np.asarray(v), tree)


def _law_case(law, operation, size, dtype, rng):
    """Our function, its arguments, and each peer's way of making the same call."""
    parameters, key = _cast(law.draw(rng, (size,)), dtype), jax.random.key(0)
    one = law.make(law.draw(rng))
    if (operation in ("kl", "fit") and not law.exponential) or (operation in ("cdf", "quantile") and one.event_shape):
        return None
    argument = {
        "sample": lambda: key,
        "entropy": lambda: None,
        "kl": lambda: _cast(law.draw(rng, (size,)), dtype),
        "quantile": lambda: rng.uniform(0.001, 0.999, size).astype(dtype),
    }.get(operation, lambda: _cast(one.sample(key, size), dtype))
    makers = spellings.of_law(law, operation)
    return (_ours(law, operation, law.known), (parameters, argument()), makers) if makers else None


def _pair_case(pair, operation, size, dtype, rng):
    """`update` adds all the rows to one model. The others are for a batch of models with one row each."""
    makers = spellings.of_pair(pair, operation)
    if not makers:
        return None
    single = pair.prior.draw(rng)
    x = _cast(pair.make(single).predictive().sample(jax.random.key(0), size), dtype)
    function = {
        "update": lambda p, x: getattr(pair.make(p).update(x).posterior, next(iter(pair.prior.free))),
        "predictive": lambda p, x: pair.make(p).predictive().log_prob(x),
        "evidence": lambda p, x: pair.make(p).observe(x).log_evidence(),
    }[operation]
    return function, (_cast(single if operation == "update" else pair.prior.draw(rng, (size,)), dtype), x), makers


def _peers(makers, arguments, size, elementwise):
    """The peers that can do the job, and the factor for any that is timed on a part of it."""

    def part(length):
        return jax.tree.map(lambda v: v[:length] if np.ndim(v) and len(v) == size else v, arguments)

    peers, scaled = {}, {}
    for name, make in makers.items():
        try:
            length = size
            if name == "SciPy" and elementwise and size > _PROBE:
                start = time.perf_counter()
                make(*part(_PROBE))()
                length = int(np.clip(_PROBE * _PATIENCE / (time.perf_counter() - start), _PROBE, size))
            peers[name] = make(*part(length))
            jax.eval_shape(peers[name]) if name in spellings.UNDER_JIT else make(*part(min(length, _PROBE)))()
            scaled |= {name: size / length} if length < size else {}
        except (NotImplementedError, AttributeError, TypeError, ValueError):  # the peer lacks it
            peers.pop(name, None)
    return peers, scaled


def _median(draws):
    return [np.quantile(np.asarray(leaf, float).reshape(len(leaf), -1), 0.6, axis=0) for leaf in jax.tree.leaves(draws)]


def workloads(seed: int, only: str, alone: list[str]):
    jobs = [(_law_case, law, operation) for law in LAWS.values() for operation in _LAW_OPERATIONS]
    jobs += [(_pair_case, pair, operation) for pair in PAIRS.values() for operation in _PAIR_OPERATIONS]
    for number, ((case, entry, operation), scale, dtype) in enumerate(
        itertools.product(jobs, _SIZES, (np.float64, np.float32))
    ):
        name = f"{entry.name} {operation} {scale} {dtype.__name__}"
        ways = [way for way in ("jit", "plain") if re.search(only, f"{name}, {way}")]
        rng = np.random.default_rng([seed, number])
        size = int(rng.integers(*_SIZES[scale]))
        made = ways and case(entry, operation, size, dtype, rng)
        if not made:
            alone += [name] if ways else []
            continue
        function, arguments, makers = made
        peers, scaled = _peers(makers, arguments, size, operation not in ("fit", "update"))
        tolerance = 1e-5 if dtype is np.float64 and operation != "fit" else 2e-3
        options = {"rtol": tolerance, "atol": tolerance, "scaled": scaled}
        if operation == "sample":
            options |= {"digest": _median, "rtol": 0.1 + 10 / size**0.5, "atol": 0.05 + 10 / size**0.5}
        for way in ways if peers else ():
            call = jitted(function, *arguments) if way == "jit" else lambda f=function, a=arguments: f(*a)
            yield Workload(f"{name}, {way}", call, peers, **options)
        alone += [] if peers else [name]


def _chart(rows, path):
    import matplotlib.pyplot as plt

    operations = [*_LAW_OPERATIONS, *_PAIR_OPERATIONS]
    figure, ax = plt.subplots(figsize=(8, 4.5), layout="constrained")
    for way, lift in (("jit", -0.15), ("plain", 0.15)):
        chosen = [row for row in rows if row.name.endswith(way)]
        heights = [operations.index(row.name.split()[1]) + lift for row in chosen]
        ax.plot([row.ratio for row in chosen], heights, "o", ms=5, alpha=0.55, label=way)
    ax.axvline(1, color="0.3", lw=1)
    ax.set(xscale="log", xlabel="fastest peer's time ÷ expfam's (right of the line, expfam is faster)")
    ax.set_yticks(range(len(operations)), operations)
    ax.invert_yaxis()
    ax.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main(options) -> None:
    alone: list[str] = []
    with warnings.catch_warnings(action="ignore"):
        rows = report.run(workloads(options.seed, options.only, alone), options.budget)
    rows = [row for row in rows if row.ratio]
    print("\n| Rows | Number | Geometric mean | Under 0.8× |\n| --- | --- | --- | --- |")
    for words in itertools.product(_SIZES, ("float64,", "float32,"), ("jit", "plain")):
        ratios = np.array([row.ratio for row in rows if row.name.endswith(" ".join(words))])
        if ratios.size:
            print(
                f"| {' '.join(words)} | {ratios.size} | {np.exp(np.log(ratios).mean()):.2g}× | {(ratios < 0.8).sum()} |"
            )
    print(f"\n{len(alone)} further jobs are undefined for their law, or no installed peer does them.")
    if options.chart:
        _chart(rows, options.chart)
