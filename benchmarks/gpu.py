"""The accelerator profile: large batches against NumPyro and PyTorch, and reductions against a plain copy.

On a CPU it runs at a thousandth of the size, which shows only that it works.
"""

import functools
import itertools
import re

import jax
import numpy as np

import expfam as ef
from benchmarks import report
from benchmarks.harness import Workload, jitted, measure
from benchmarks.peers import in_jax_peers, in_torch, kl

_POOL = 1_000_003  # rows that are drawn on the host, and then repeated on the device


def _draw(module, law):
    return law.sample() if module.__name__ == "torch.distributions" else law.sample(jax.random.key(0))


def _covariances(rng, size):
    factors = rng.normal(size=(size, 4, 4))
    return factors @ factors.mT + np.eye(4)


# The columns that jobs read, by the names of their arguments.
_COLUMNS = {
    **dict.fromkeys("abcd", lambda rng, size: rng.uniform(0.5, 20, size)),
    "p": lambda rng, size: rng.uniform(0.01, 0.99, size),
    "k": lambda rng, size: rng.integers(30, size=size),
    "n": lambda rng, size: rng.integers(30, 200, size),
    "alphas": lambda rng, size: rng.uniform(0.5, 20, (size, 4)),
    "shares": lambda rng, size: rng.dirichlet([3.0] * 4, size),
    "covariances": _covariances,
}
# A job's columns, its call, and what the size is divided by where an element is many numbers or much work.
_JOBS = {
    "Normal.log_prob": ("a b p", lambda m, a, b, x: m.Normal(a, b).log_prob(x), 1),
    "Gamma.log_prob": ("a b p", lambda m, a, b, x: m.Gamma(a, b).log_prob(x), 1),
    "Beta.log_prob": ("a b p", lambda m, a, b, x: m.Beta(a, b).log_prob(x), 1),
    "Poisson.log_prob": ("a k", lambda m, rate, k: m.Poisson(rate).log_prob(k), 1),
    "Binomial.log_prob": ("n p k", lambda m, n, p, k: m.Binomial(n, probs=p).log_prob(k), 1),
    "Dirichlet.log_prob": ("alphas shares", lambda m, a, x: m.Dirichlet(a).log_prob(x), 10),
    "MultivariateNormal.log_prob": (
        "alphas covariances shares",
        lambda m, loc, covariance, x: m.MultivariateNormal(loc, covariance_matrix=covariance).log_prob(x),
        100,
    ),
    "Beta.entropy": ("a b", lambda m, a, b: m.Beta(a, b).entropy(), 1),
    "Gamma KL": ("a b c d", lambda m, a, b, c, d: kl(m, m.Gamma(a, b), m.Gamma(c, d)), 1),
    "Beta KL": ("a b c d", lambda m, a, b, c, d: kl(m, m.Beta(a, b), m.Beta(c, d)), 1),
    "Gamma.cdf": ("a b p", lambda m, a, b, x: m.Gamma(a, b).cdf(x), 10),
    "Gamma.sample": ("a b", lambda m, a, b: _draw(m, m.Gamma(a, b)), 10),
    "Beta.sample": ("a b", lambda m, a, b: _draw(m, m.Beta(a, b)), 10),
    "Poisson.sample": ("n", lambda m, rate: _draw(m, m.Poisson(rate)), 10),
}
# A reduction's columns and call. A number stands for codes of that many groups.
_REDUCTIONS = {
    "Exponential.summarize": (["a"], ef.Exponential.summarize),
    "Gamma.summarize": (["a"], ef.Gamma.summarize),
    "Normal.summarize": (["a"], ef.Normal.summarize),
    "Poisson.fit": (["k"], ef.Poisson.fit),
    "Categorical.fit, 8 categories": ([8], functools.partial(ef.Categorical.fit, num_categories=8)),
    "MultivariateNormal.summarize, d = 4": (["alphas"], ef.MultivariateNormal.summarize),
} | {
    f"Normal.summarize, {count:,} groups": (
        ["a", count],
        lambda x, groups, count=count: ef.Normal.summarize(x, groups=groups, num_groups=count),
    )
    for count in (2, 8, 1000, 10**5)
}


@functools.cache
def _pool(name):
    rng = np.random.default_rng(list(str(name).encode()))
    return jax.device_put(rng.integers(name, size=_POOL) if isinstance(name, int) else _COLUMNS[name](rng, _POOL))


@functools.partial(jax.jit, static_argnums=(1, 2))
def _repeated(pool, size, dtype):
    return pool[jax.numpy.arange(size) % _POOL].astype(dtype)


def _column(name, size, dtype):
    return _repeated(_pool(name), size, np.int32 if isinstance(name, int) else dtype)


def _workloads(largest: int, only: str):
    variants = itertools.product(_JOBS.items(), (largest, largest // 100), (np.float64, np.float32))
    for (name, (columns, call, divisor)), size, dtype in variants:
        title = f"{name}, {size // divisor:.0e}, {dtype.__name__}".replace("e+0", "e")
        if not re.search(only, title) or (divisor > 1 and size < largest):
            continue
        values = [_column(column, size // divisor, dtype) for column in columns.split()]
        peers = in_jax_peers(call, *values, only=["NumPyro"]) | in_torch(call, *values)
        tolerance = 1e-5 if dtype is np.float64 else 2e-3
        options = {"rtol": tolerance, "atol": tolerance, "digest": lambda result: result[:1000]}
        if name.endswith("sample"):
            options |= {"rtol": 0.05, "digest": lambda draws: (1.0 * draws).mean()}
        yield Workload(title, jitted(functools.partial(call, ef), *values), peers, 2, **options)


def _bandwidths(size: int, only: str, budget: float) -> None:
    x = _column("a", size, np.float64)
    copy = 2 * x.nbytes / measure(jitted(lambda x: x + 1, x), budget).seconds
    print(f"\nA plain copy of {size:,} float64 numbers moves {copy / 1e9:,.0f} GB/s, read and written.\n")
    print("| Reduction | expfam | Compile | Bandwidth | Of the copy's (target 70%) |\n| --- | --- | --- | --- | --- |")
    for name, (columns, function) in _REDUCTIONS.items():
        if re.search(only, name):
            arrays = [_column(column, size // _pool(columns[0])[0].size, np.float64) for column in columns]
            timing = measure(jitted(function, *arrays), budget)
            rate = sum(array.nbytes for array in arrays) / timing.seconds
            cells = report.duration(timing.seconds), f"{timing.first_call:.1f} s", f"{rate / 1e9:,.0f} GB/s"
            print(f"| {name} | {' | '.join(cells)} | {rate / copy:.0%} |", flush=True)


def main(options) -> None:
    size = 10**5 if jax.default_backend() == "cpu" else 10**8
    report.run(_workloads(size, options.only), options.budget)
    _bandwidths(size, options.only, options.budget)
