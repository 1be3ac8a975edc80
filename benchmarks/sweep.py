"""Every family and pair of the test registry, over every operation, size, precision and way of calling.

A row is named "Beta log_prob large float64, jit", and `--only` picks among them. A job that no installed peer
does is timed once: large, in float64, under jit.
"""

import itertools
import re
import time
import warnings

import jax
import numpy as np

from benchmarks import report, spellings, sweep_report
from benchmarks.harness import Workload, jitted
from tests.registry import LAWS, PAIRS, SIZE

_LAW_OPERATIONS = ("log_prob", "sample", "entropy", "kl", "cdf", "quantile", "fit")
_PAIR_OPERATIONS = ("update", "predictive", "evidence")
_SIZES = {"large": (150_000, 300_000), "small": (50, 200)}
# Jobs that take a quadrature or a long sum for each element, which "large" gives a hundredth as many.
_NUMERICAL = (
    r"(BetaNeg|Compound|GeneralizedDirichletMult|Mixture)\w* entropy|CompoundVonMises (cdf|quantile)|Conway\w* (?!fit)"
)
_POOL = 20_000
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


def _rows(law, size, dtype, rng):
    """Data picked from a pool of draws, whose one size spares a compilation for each job."""
    index = rng.integers(_POOL, size=size)
    return jax.tree.map(lambda pool: pool[index], _cast(law.sample(jax.random.key(0), _POOL), dtype))


def _law_case(law, operation, size, dtype, rng):
    """Our function and its arguments."""
    parameters, key = _cast(law.draw(rng, (size,)), dtype), jax.random.key(0)
    one = law.make(law.draw(rng))
    argument = {
        "sample": lambda: key,
        "entropy": lambda: None,
        "kl": lambda: _cast(law.draw(rng, (size,)), dtype),
        "quantile": lambda: rng.uniform(0.001, 0.999, size).astype(dtype),
    }.get(operation, lambda: _rows(one, size, dtype, rng))
    known = law.known | ({"num_categories": SIZE} if law.name == "Categorical" else {})
    return _ours(law, operation, known), (parameters, argument())


def _pair_case(pair, operation, size, dtype, rng):
    """`update` adds all the rows to one model. The others are for a batch of models with one row each."""
    single = pair.prior.draw(rng)
    x = _rows(pair.make(single).predictive(), size, dtype, rng)
    function = {
        "update": lambda p, x: getattr(pair.make(p).update(x).posterior, next(iter(pair.prior.free))),
        "predictive": lambda p, x: pair.make(p).predictive().log_prob(x),
        "evidence": lambda p, x: pair.make(p).observe(x).log_evidence(),
    }[operation]
    return function, (_cast(single if operation == "update" else pair.prior.draw(rng, (size,)), dtype), x)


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


def _jobs():
    """Each operation that is defined for a law or pair: how to set it up, and the peers' ways of doing it."""
    for law in LAWS.values():
        scalar = law.make(law.draw(np.random.default_rng(0))).event_shape == () and law.name != "ComplexNormal"
        for operation in _LAW_OPERATIONS:
            if (law.exponential or operation not in ("kl", "fit")) and (scalar or operation not in ("cdf", "quantile")):
                yield _law_case, law, operation, spellings.of_law(law, operation)
    for pair, operation in itertools.product(PAIRS.values(), _PAIR_OPERATIONS):
        yield _pair_case, pair, operation, spellings.of_pair(pair, operation)


def _variants(name, operation, function, arguments, makers, size, dtype, ways):
    peers, scaled = _peers(makers, arguments, size, operation not in ("fit", "update"))
    tolerance = 1e-5 if dtype is np.float64 and operation != "fit" else 2e-3
    options = {"rtol": tolerance, "atol": tolerance, "scaled": scaled}
    if operation == "sample":
        options |= {"digest": _median, "rtol": 0.1 + 10 / size**0.5, "atol": 0.05 + 10 / size**0.5}
    if "jit" in ways:
        yield Workload(f"{name}, jit", jitted(function, *arguments), peers, **options)
    if "plain" in ways and peers:
        on_numpy = {peer: getattr(call, "on_numpy", call) for peer, call in peers.items()}
        yield Workload(f"{name}, plain", lambda: function(*arguments), on_numpy, **options)


def workloads(seed: int, only: str, sizes: dict[str, int]):
    for number, (case, entry, operation, makers) in enumerate(_jobs()):
        for variant, (scale, dtype) in enumerate(itertools.product(_SIZES, (np.float64, np.float32))):
            name = f"{entry.name} {operation} {scale} {dtype.__name__}"
            ways = [way for way in ("jit", "plain") if re.search(only, f"{name}, {way}")]
            if not ways:
                continue
            rng = np.random.default_rng([seed, number, variant])
            size = int(rng.integers(*_SIZES[scale])) // (100 if scale == "large" and re.match(_NUMERICAL, name) else 1)
            sizes |= {f"{name}, {way}": size for way in ways}
            try:
                job = case(entry, operation, size, dtype, rng)
                made = list(_variants(name, operation, *job, makers, size, dtype, ways))
                if operation == "entropy":
                    jax.eval_shape(job[0], *job[1])
            except NotImplementedError:  # an entropy with no closed form, on a support that is not scalar
                break
            yield from made
            if not any(workload.peers for workload in made):
                break
        if number % 20 == 0:
            jax.clear_caches()  # each compiled program holds memory maps, of which a process may have only so many


def main(options) -> None:
    sizes: dict[str, int] = {}
    with warnings.catch_warnings(action="ignore"):
        rows = report.run(workloads(options.seed, options.only, sizes), options.budget)
    operations = [*_LAW_OPERATIONS, *_PAIR_OPERATIONS]
    sweep_report.summarize(rows, operations)
    if options.save:
        sweep_report.save(rows, sizes, options.save / "sweep.csv")
        sweep_report.chart(rows, operations, options.save / "sweep.png")
