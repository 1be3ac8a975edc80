"""The worst number of correct digits of each law and conjugate pair against mpmath, beside the peers."""

import contextlib
import functools
import re
import warnings
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import numpy as np

import expfam as ef
from benchmarks.accuracy_cases import LAWS, PAIRS
from benchmarks.exact import exp, lifted
from expfam.core.domains import Product
from tests import registry

OPERATIONS = ["log_prob", "entropy", "kl", "cdf", "quantile"]
ORDINARY = (1e-3, 1e4)
TARGETS = (7, 10)
# JAX's incomplete gamma function takes about √shape steps, so the peers' tails are spared the largest sizes.
PEER_TAILS_UP_TO = 1e9
_PEER_BATCH = 1024  # one shape for every law, so that the peers' primitives compile once


class Sweep(NamedTuple):
    """Each case is a member's arguments and the operation's. An error is relative to at least `floor`."""

    cases: list
    expected: np.ndarray
    floor: float
    extent: Callable | None = None

    def digits(self, found: Any) -> np.ndarray:
        with np.errstate(all="ignore"):
            error = np.abs(np.asarray(found, float) - self.expected) / np.maximum(np.abs(self.expected), self.floor)
            return np.clip(np.nan_to_num(-np.log10(error), nan=0), 0, 16)

    def within(self, low: float, high: float) -> np.ndarray:
        sizes = [np.abs(jax.tree.leaves((member, self.extent and self.extent(*member)))) for member, _ in self.cases]
        return np.array([np.all((size == 0) | ((size >= low) & (size <= high))) for size in sizes])

    def worst(self, found: Any) -> tuple[float, float]:
        """The fewest correct digits over the whole range, and over the ordinary one."""
        digits = self.digits(found)
        return digits.min(), digits[self.within(*ORDINARY)].min(initial=16)


def _sweep(cases, expected, crosses_zero):
    """Cases whose answer a float cannot hold are left out."""
    expected = np.array(expected, float)
    kept = np.flatnonzero(np.isfinite(expected))
    return Sweep([cases[i] for i in kept], expected[kept], 1.0 if crosses_zero else 1e-290)


def _others(law, member):
    """Members near and far: each free argument moved alone, and all together."""
    keywords = law.keywords.split()
    free = [i for i, keyword in enumerate(keywords) if keyword not in law.known.split()]

    def moved(i, factor):
        value = member[i]
        if not isinstance(value, tuple):
            return value * factor
        if keywords[i] == "probs":
            return (1 - (value[1] * factor + value[2]), value[1] * factor, value[2])
        if isinstance(value[0], tuple):  # a matrix, whose last row moves
            return (*value[:-1], tuple(entry * factor for entry in value[-1]))
        return (value[0] * factor, *value[1:])

    for factor in (1 - 1e-9, 1 - 1e-5, 0.9, 1e-3):
        for chosen in {*((i,) for i in free), tuple(free)}:
            yield tuple(moved(i, factor) if i in chosen else value for i, value in enumerate(member))


def sweeps_of_law(law, operations=OPERATIONS):
    points = [(member, x) for member in law.members for x in law.values(*member)]
    densities = [law.log_prob(*lifted(member), lifted(x)) for member, x in points]
    sweeps = {"log_prob": _sweep(points, densities, not law.discrete)}
    if law.entropy and "entropy" in operations:
        entropies = [law.entropy(*lifted(member)) for member in law.members]
        sweeps["entropy"] = _sweep([(member, 0.0) for member in law.members], entropies, not law.discrete)
    if law.kl and "kl" in operations:
        both = [(member, other) for member in law.members for other in _others(law, member)]
        sweeps["kl"] = _sweep(both, [law.kl(*lifted(member), *lifted(other)) for member, other in both], False)
    if law.cdf and "cdf" in operations:
        masses = [law.cdf(*lifted(member), lifted(x)) for member, x in points]
        sweeps["cdf"], levels, quantiles = _sweep(points, masses, False), [], []
        for (member, x), mass, log_density in zip(points, masses, densities, strict=True):
            density = exp(log_density)
            level = float(mass - density / 2 if law.discrete else mass)
            if 1e-290 < level < 1 - 1e-9 and (not law.discrete or density > 1e-9 * mass):
                # One Newton step allows for the rounding of the level.
                step = 0 if law.discrete else (level - mass) / density
                if abs(step) <= 1e-6 * abs(x):
                    levels.append((member, level))
                    quantiles.append(x + step)
        sweeps["quantile"] = _sweep(levels, quantiles, law.discrete)
    return {name: sweep._replace(extent=law.extent) for name, sweep in sweeps.items() if name in operations}


def _columns(rows, dtype=float):
    columns = map(np.array, zip(*rows, strict=True))
    return [column if np.iscomplexobj(column) else column.astype(dtype) for column in columns]


def _arguments(law, operation, cases, dtype=float):
    members, arguments = zip(*cases, strict=True)

    def named(rows):
        return dict(zip(law.keywords.split(), _columns(rows, dtype), strict=True))

    if operation == "kl":
        return named(members), named(arguments)
    joint = operation == "log_prob" and isinstance(getattr(registry.LAWS[law.name].cls, "support", None), Product)
    return named(members), tuple(_columns(arguments, dtype)) if joint else _columns(zip(arguments), dtype)[0]


def ours(law, operation, sweep, dtype=float):
    entry, (parameters, argument) = registry.LAWS[law.name], _arguments(law, operation, sweep.cases, dtype)
    family = entry.build or entry.cls
    family = functools.partial(family, dimension=2) if law.name == "LKJ" else family
    member = family(**parameters)
    if operation == "entropy":
        return member.entropy()
    if operation == "kl":
        return member.kl_divergence(family(**argument))
    return getattr(member, operation)(argument)


def sweeps_of_pair(pair):
    """The evidence of three rows, and the predictive of a fourth."""
    cases = [(member, rows) for member in pair.members for rows in pair.rows(*member)]
    seen, whole = ([pair.evidence(*lifted(m), lifted(rows[:n])) for m, rows in cases] for n in (3, 4))
    predictive = [after - before for before, after in zip(seen, whole, strict=True)]
    floor = 1e-290 if pair.discrete else 1.0
    return [Sweep(cases, np.array(values, float), floor) for values in (seen, predictive, predictive)]


def ours_of_pair(pair, cases, dtype=float):
    """`log_evidence`, `log_predictive` and the predictive law's `log_prob`."""
    members, rows = zip(*cases, strict=True)
    columns, names = _columns(members, dtype), pair.known.split()
    split = len(columns) - len(names)

    @jax.jit
    def run(columns, x):
        prior = getattr(ef, pair.prior)(**dict(zip(LAWS[pair.prior].keywords.split(), columns[:split], strict=True)))
        known = dict(zip(names, columns[split:], strict=True))
        model = ef.Conjugate(getattr(ef, pair.likelihood), prior, **known).update(x[:3])
        return model.log_evidence(), model.log_predictive(x[3:]), model.predictive().log_prob(x[3])

    return run(columns, np.swapaxes(np.array(rows, dtype), 0, 1))


def _peer_calls(law):
    """For each peer, a function of the operation, the parameters and the argument."""
    from benchmarks import spellings
    from benchmarks.peers import JAX_PEERS, stats

    entry = registry.LAWS[law.name]
    defaults = {"StudentT": {"loc": 0.0, "scale": 1.0}, "LKJ": {"dimension": 2}}.get(law.name, {})
    batched = {
        "Poisson": lambda rate: stats.poisson(rate),
        "Binomial": lambda total_count, probs: stats.binom(total_count, probs),
        "BetaBinomial": lambda total_count, alpha, beta: stats.betabinom(total_count, alpha, beta),
        "BetaNegativeBinomial": lambda successes, alpha, beta: stats.betanbinom(successes, alpha, beta),
        "Multinomial": lambda total_count, probs: stats.multinomial(total_count.astype(int), probs),
        "DirichletMultinomial": lambda total_count, concentration: stats.dirichlet_multinomial(
            concentration, total_count
        ),
        "VonMises": lambda loc, concentration: stats.vonmises(concentration, loc),
    }

    def in_scipy(operation, parameters, argument):
        if operation == "kl" or (law.discrete and operation == "entropy"):  # its entropy lists every count
            raise NotImplementedError
        if law.name == "BetaNegativeBinomial" and operation != "log_prob":  # and so do these tails
            raise NotImplementedError
        inverse_wishart = {"InverseWishart": lambda df, scale: stats.invwishart(float(df), scale)}
        frozen = (batched | inverse_wishart).get(law.name, entry.reference)
        example = entry.peer(entry.draw(np.random.default_rng(0)))
        if isinstance(example, SimpleNamespace) and law.name not in ("VonMises", "InverseWishart"):  # not SciPy's
            raise NotImplementedError
        if law.name in batched or hasattr(example, "dist"):
            return spellings._in_scipy(frozen(**defaults, **parameters), operation, argument)()
        members = (frozen(**dict(zip(parameters, row, strict=True))) for row in zip(*parameters.values(), strict=True))
        return [spellings._in_scipy(member, operation, x)() for member, x in zip(members, argument, strict=True)]

    def in_jax(name, module):
        cls, keywords = spellings.renamed(name, law.name)

        def call(operation, parameters, argument):
            count = len(jax.tree.leaves(argument)[0])
            parameters, argument = jax.tree.map(
                lambda leaf: jax.device_put(leaf[np.arange(max(_PEER_BATCH, count)) % count]), (parameters, argument)
            )

            if law.discrete and operation == "entropy" and law.name not in ("Bernoulli", "Categorical", "Geometric"):
                raise NotImplementedError  # a sum over every count would not end

            def build(other):
                values = defaults | (parameters if other is None else other)
                return getattr(module, cls)(**{keywords.get(key, key): value for key, value in values.items()})

            return np.asarray(spellings._call(name, module, build, operation, argument))[:count]

        return call

    return {"SciPy": in_scipy} | {name: in_jax(name, module) for name, module in JAX_PEERS.items()}


def _with_whole_matrices(law, arguments):
    """Peers are given the matrices whose factors the cases hold."""
    if not isinstance(arguments, dict) or "scale_tril" not in arguments:
        return arguments
    tril, name = arguments.pop("scale_tril"), "covariance_matrix" if law.name == "MultivariateNormal" else "scale"
    return arguments | {name: tril @ tril.swapaxes(1, 2)}


def _peer_digits(law, call, sweeps):
    """The worst digits over the operations that a peer has. One that raises does not count against it."""
    found = []
    for operation, sweep in sweeps.items():
        if operation in ("cdf", "quantile"):
            kept = [i for i in np.flatnonzero(sweep.within(0, PEER_TAILS_UP_TO)) if sweep.cases[i][1] < 1e12]
            sweep = sweep._replace(cases=[sweep.cases[i] for i in kept], expected=sweep.expected[kept])
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            arguments = (_with_whole_matrices(law, part) for part in _arguments(law, operation, sweep.cases))
            found.append(sweep.worst(call(operation, *arguments)))
    return np.min(found, 0) if found else None


def _cell(worst, targets=(0, 0)):
    if worst is None:
        return "–"
    return " / ".join(f"{int(d)}" if d >= target else f"**{int(d)}**" for d, target in zip(worst, targets, strict=True))


def _row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def _header(*cells):
    _row(*cells)
    _row(*["---"] * len(cells))


def missing() -> list[str]:
    """The registry's laws and pairs that have no cases here."""
    return sorted((registry.LAWS.keys() - LAWS.keys()) | (registry.PAIRS.keys() - PAIRS.keys()))


def main(options) -> None:
    if missing():
        raise SystemExit(f"benchmarks/accuracy_cases has no cases for {', '.join(missing())}")
    print("Correct digits at worst: from 1e-8 to 1e15 / from 1e-3 to 1e4. Bold is short of the target.\n")
    peers = ["SciPy", "NumPyro", "distrax", "TFP"]
    _header("Law", *OPERATIONS, *peers, "Best peer's kl")
    for law in (law for law in LAWS.values() if re.search(options.only, law.name)):
        sweeps, calls = sweeps_of_law(law), _peer_calls(law)
        own = {operation: sweep.worst(ours(law, operation, sweep)) for operation, sweep in sweeps.items()}
        # KL between near members would hide all else that the peers get right, so it has its own column.
        kl = {"kl": sweeps.pop("kl")} if "kl" in sweeps else {}
        theirs = {name: _peer_digits(law, call, sweeps) for name, call in calls.items()}
        divergences = [found for call in calls.values() if (found := _peer_digits(law, call, kl)) is not None]
        cells = [*(_cell(own.get(o), TARGETS) for o in OPERATIONS), *(_cell(theirs.get(p)) for p in peers)]
        _row(law.name, *cells, _cell(np.max(divergences, 0) if divergences else None))
    print()
    _header("Likelihood-prior", "log_evidence", "log_predictive", "predictive")
    for pair in (pair for pair in PAIRS.values() if re.search(options.only, pair.name)):
        sweeps = sweeps_of_pair(pair)
        found = ours_of_pair(pair, sweeps[0].cases)
        _row(pair.name, *(_cell(sweep.worst(values), TARGETS) for sweep, values in zip(sweeps, found, strict=True)))
