"""Draws, quantiles, grouped updates, and the cost of a small call."""

import jax
import numpy as np

import expfam as ef
from benchmarks.harness import Workload, both_ways
from benchmarks.peers import in_jax_peers, stats

SIZE = 10**6


def _draws(rng):
    key, shares = jax.random.key(0), np.array([0.7, 2.0, 3.5, 9.0])
    cases = {
        "Gamma": ((2.5, 1.0), lambda: rng.gamma(2.5, size=SIZE)),
        "Beta": ((2.5, 6.0), lambda: rng.beta(2.5, 6.0, SIZE)),
        "Dirichlet": ((shares,), lambda: rng.dirichlet(shares, SIZE // 4)),
        "Poisson": ((37.0,), lambda: rng.poisson(37.0, SIZE)),
        "Binomial": ((120, 0.3), lambda: rng.binomial(120, 0.3, SIZE)),
    }
    for name, (parameters, with_numpy) in cases.items():
        shape = (SIZE // 4 if name == "Dirichlet" else SIZE,)

        def law(module, *values, name=name):
            return module.Binomial(values[0], probs=values[1]) if name == "Binomial" else getattr(module, name)(*values)

        def ours(parameters=parameters, shape=shape, law=law):
            return law(ef, *parameters).sample(key, shape)

        peers = in_jax_peers(
            lambda m, k, *v, s=shape, law=law: law(m, *v).sample(k, s), key, *parameters, only=["NumPyro"]
        )
        peers |= in_jax_peers(
            lambda m, k, *v, s=shape, law=law: law(m, *(1.0 * x for x in v)).sample(s, k),
            key,
            *parameters,
            only=["TFP"],
        )
        options = {"rtol": 0.02, "digest": lambda x: (np.mean(np.asarray(x), 0), np.std(np.asarray(x), 0))}
        yield Workload(f"1e6 {name} draws, against JAX peers", ours, peers, 3, **options)
        yield Workload(f"1e6 {name} draws, against NumPy", ours, {"NumPy": with_numpy}, 1, **options)


def _quantiles(rng):
    a, b = rng.uniform(0.5, 50, (2, 10**5))
    q = rng.uniform(size=10**5)
    in_scipy = {"Beta": lambda: stats.beta.ppf(q, a, b), "Gamma": lambda: stats.gamma.ppf(q, a, scale=1 / b)}
    for name, with_scipy in in_scipy.items():

        def quantile(module, a, b, q, name=name):
            return getattr(module, name)(a, b).quantile(q)

        peers = in_jax_peers(quantile, a, b, q, only=["TFP"]) | ({"SciPy": with_scipy} if stats else {})
        yield from both_ways(f"1e5 {name} quantiles", lambda *v, f=quantile: f(ef, *v), (a, b, q), peers, 2, rtol=1e-6)


def workloads():
    rng = np.random.default_rng(1)
    yield from _draws(rng)
    yield from _quantiles(rng)

    x, groups = rng.normal(size=10**7), rng.integers(10**5, size=10**7)
    model = ef.Conjugate(ef.Normal, ef.NormalGamma(0.0, 1.0, 1.0, 1.0))

    def grouped(x, groups):
        statistics = model.update(x, groups=groups, num_groups=10**5).statistics
        return statistics.count, *statistics.total

    peers = {"three bincounts": lambda: (np.bincount(groups), np.bincount(groups, x), np.bincount(groups, x * x))}
    yield from both_ways("Grouped Normal update, 1e7 rows, 1e5 groups", grouped, (x, groups), peers, 1.5)

    peers = {"SciPy": lambda: stats.gamma.logpdf(1.5, 2.0, scale=0.25)} if stats else {}
    yield Workload("Build a Gamma, `log_prob` of a scalar", lambda: ef.Gamma(2.0, 4.0).log_prob(1.5), peers, 1)

    coin, flips = ef.Conjugate(ef.Bernoulli, ef.Beta(1, 1)).update([0]), np.ones(10)
    bare = jax.jit(lambda x: x.sum())

    def heads(result):
        return result.statistics.total if isinstance(result, ef.Conjugate) else result

    peers = {"one jitted call": lambda: bare(flips)}
    yield Workload("`update` with 10 rows", lambda: coin.update(flips), peers, 0.25, digest=heads)
