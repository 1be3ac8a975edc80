"""Densities, divergences, evidence and fits."""

import jax
import jax.numpy as jnp
import numpy as np

import expfam as ef
from benchmarks.harness import Workload, both_ways, jitted
from benchmarks.peers import efax, in_jax_peers, in_torch, kl, stats


def workloads():
    rng = np.random.default_rng(0)
    a, b, c, d = rng.uniform(0.5, 50, (4, 10**6))
    x = rng.beta(a, b)
    trials = rng.integers(1, 200, 10**6).astype(float)
    successes = rng.binomial(trials.astype(int), x).astype(float)

    def beta_efax(a, b):
        return efax.BetaNP(jnp.stack([a, b], -1) - 1)

    def log_prob(module, a, b, x):
        return module.Beta(a, b).log_prob(x)

    peers = in_jax_peers(log_prob, a, b, x) | in_torch(log_prob, a, b, x)
    peers |= {"SciPy": lambda: stats.beta.logpdf(x, a, b)} if stats else {}
    peers |= {"efax": jitted(lambda a, b, x: beta_efax(a, b).log_pdf(x), a, b, x)} if efax else {}
    yield from both_ways("`Beta.log_prob`, 1e6 parameter sets", lambda *v: log_prob(ef, *v), (a, b, x), peers, 4)

    def divergence(module, a, b, c, d):
        return kl(module, module.Beta(a, b), module.Beta(c, d))

    peers = in_jax_peers(divergence, a, b, c, d) | in_torch(divergence, a, b, c, d)
    if efax:
        peers["efax"] = jitted(lambda a, b, c, d: beta_efax(a, b).kl_divergence(beta_efax(c, d)), a, b, c, d)
    yield from both_ways("KL between Betas, 1e6", lambda *v: divergence(ef, *v), (a, b, c, d), peers, 8)

    def evidence(a, b, n, k):
        return ef.Conjugate(ef.Binomial, ef.Beta(a, b)).observe(k, total_count=n).log_evidence()

    data = a, b, trials, successes
    peers = in_jax_peers(lambda m, a, b, n, k: m.BetaBinomial(a, b, n).log_prob(k), *data, only=["NumPyro"])
    peers |= in_jax_peers(lambda m, a, b, n, k: m.BetaBinomial(n, a, b).log_prob(k), *data, only=["TFP"])
    peers |= {"SciPy": lambda: stats.betabinom.logpmf(successes, trials, a, b)} if stats else {}
    yield from both_ways("Beta-binomial log evidence, 1e6", evidence, data, peers, 3)

    a, b = a[: 10**5], b[: 10**5]
    mean = tuple(map(np.asarray, ef.Gamma(a, b).mean_parameters()))
    peers = {"efax": jitted(lambda m: -efax.GammaEP(m[1], m[0]).to_nat().negative_rate, mean)} if efax else {}
    name = "1e5 Gamma fits from mean parameters"
    yield from both_ways(name, lambda m: ef.Gamma.from_mean_parameters(m).rate, (mean,), peers, 8, rtol=1e-4)

    mean = tuple(map(np.asarray, ef.Beta(a, b).mean_parameters()))
    peers = (
        {"efax": jitted(lambda m: efax.BetaEP(m).to_nat().alpha_minus_one[:, 0] + 1, np.stack(mean, -1))}
        if efax
        else {}
    )
    name = "1e5 Beta fits from mean parameters"
    yield from both_ways(name, lambda m: ef.Beta.from_mean_parameters(m).alpha, (mean,), peers, 30, rtol=1e-3)

    waits = rng.gamma(2.7, 3.0, 10**7)
    peers = {"SciPy": lambda: stats.gamma.fit(waits, floc=0)[0]} if stats else {}
    if efax:
        fit = jax.jit(lambda x: efax.GammaEP(x.mean(), jnp.log(x).mean()).to_nat().shape_minus_one + 1)
        peers["efax"] = lambda: fit(waits)
    name = "`Gamma.fit` on a NumPy array of 1e7"
    yield Workload(name, lambda: ef.Gamma.fit(waits).concentration, peers, 4, rtol=1e-5)
