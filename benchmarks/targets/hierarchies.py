"""Empirical Bayes on many groups, and the rat-tumour hierarchy."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import expfam as ef
from benchmarks.harness import Workload, jitted, peer


def _model(y: Any, n: Any) -> Any:
    return ef.Conjugate(ef.Binomial, ef.Beta(1.0, 1.0)).observe(y, total_count=n)


def _simulated(groups: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Counts like those of Tarone's (1982) rat tumours."""
    rng = np.random.default_rng(0)
    n = rng.integers(10, most, groups)
    return rng.binomial(n, rng.beta(2.3, 14.1, groups)).astype(float), n.astype(float)


def _tuned(y: Any, n: Any) -> Any:
    prior = ef.empirical_bayes(_model(y, n)).prior
    return prior.alpha, prior.beta


def _by_scipy(y: np.ndarray, n: np.ndarray) -> tuple:
    special, optimize = peer("scipy.special"), peer("scipy.optimize")

    def loss(u: np.ndarray) -> tuple[float, np.ndarray]:
        a, b = np.exp(u)
        shared = special.digamma(a + b + n).mean() - special.digamma(a + b)
        own = np.array([special.digamma(a + y).mean(), special.digamma(b + n - y).mean()]) - special.digamma([a, b])
        return special.betaln(a, b) - special.betaln(a + y, b + n - y).mean(), np.exp(u) * (shared - own)

    options = {"ftol": 1e-14, "gtol": 1e-8}
    return tuple(np.exp(optimize.minimize(loss, np.zeros(2), jac=True, method="L-BFGS-B", options=options).x))


def _log_hyperprior(prior: Any) -> Any:
    """That of Gelman et al., Bayesian Data Analysis, section 5.3."""
    return -2.5 * jnp.log(prior.alpha + prior.beta)


def _rates(y: Any, n: Any) -> Any:
    return ef.hierarchical(_model(y, n), _log_hyperprior).posterior.mean()


def _by_nuts(y: np.ndarray, n: np.ndarray) -> Any:
    """One chain of 1,000 steps of warm-up and 4,000 draws, under jit so that only its first call compiles."""
    numpyro, laws = peer("numpyro"), peer("numpyro.distributions")

    def model() -> None:
        a, b = numpyro.sample("prior", laws.ImproperUniform(laws.constraints.positive, (), (2,)))
        numpyro.factor("hyperprior", -2.5 * jnp.log(a + b))
        with numpyro.plate("groups", len(y)):
            numpyro.sample("y", laws.Binomial(n, numpyro.sample("rate", laws.Beta(a, b))), obs=y)

    def run(key: Any) -> Any:
        chain = numpyro.infer.MCMC(numpyro.infer.NUTS(model), num_warmup=1000, num_samples=4000, progress_bar=False)
        chain.run(key)
        return chain.get_samples()["rate"].mean(0)

    return jitted(run, jax.random.key(0))


def workloads() -> Iterator[Workload]:
    many = _simulated(100_000, 200)
    peers = {"SciPy L-BFGS": functools.partial(_by_scipy, *many)} if peer("scipy") else {}
    name = "Empirical Bayes, 1e5 beta-binomial groups"
    yield Workload(name, functools.partial(_tuned, *many), peers, target=3, rtol=1e-5)
    yield Workload(f"{name}, under jit", jitted(_tuned, *many), peers, target=3, rtol=1e-5)

    # The tolerance is the chain's Monte Carlo error. The chain is slow, so only the plain call is set against it.
    few = _simulated(71, 53)
    peers = {"NumPyro NUTS": _by_nuts(*few)} if peer("numpyro") else {}
    name = "Beta-binomial hierarchy, 71 groups"
    yield Workload(name, functools.partial(_rates, *few), peers, target=50, atol=5e-3)
    yield Workload(f"{name}, under jit", jitted(_rates, *few), {})
