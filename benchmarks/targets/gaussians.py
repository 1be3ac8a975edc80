"""Multivariate Gaussians: many small conjugate updates, one wide fit, and densities with their own covariances."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

import expfam as ef
from benchmarks.harness import Workload, jitted, peer

_KAPPA, _DF = 0.5, 7.0


def _textbook_update(xp: Any, multigammaln: Any, x: Any, loc: Any, scale: Any) -> tuple:
    """The normal-inverse-Wishart posterior and evidence for x of shape (..., N, d)."""
    n, d = x.shape[-2:]
    mean = x.mean(-2)
    centred, gap = x - mean[..., None, :], mean - loc
    kappa, df = _KAPPA + n, _DF + n
    after = scale + xp.swapaxes(centred, -1, -2) @ centred + _KAPPA * n / kappa * gap[..., None] * gap[..., None, :]
    evidence = (_DF * xp.linalg.slogdet(scale)[1] - df * xp.linalg.slogdet(after)[1]) / 2
    evidence += multigammaln(df / 2, d) - multigammaln(_DF / 2, d)
    return loc + n / kappa * gap, after, evidence + d / 2 * (math.log(_KAPPA / kappa) - n * math.log(math.pi))


def _many_updates(rng: np.random.Generator) -> Iterator[Workload]:
    x, loc, scale = rng.normal(size=(50, 10_000, 4)), rng.normal(size=4), np.eye(4) + 0.3
    by_group = np.ascontiguousarray(x.swapaxes(0, 1))  # the layout that suits the peers
    model = ef.Conjugate(ef.MultivariateNormal, ef.NormalInverseWishart(loc, _KAPPA, _DF, scale))

    def ours(x: Any) -> tuple:
        updated = model.update(x)
        posterior = updated.posterior
        return posterior.loc, posterior.scale, updated.log_evidence()

    mapped = jax.vmap(lambda x: _textbook_update(jnp, jax.scipy.special.multigammaln, x, loc, scale))
    compiled = jax.jit(mapped)
    numpy = {"NumPy": lambda: _textbook_update(np, special.multigammaln, by_group, loc, scale)}
    name = "Normal-inverse-Wishart update and evidence, 1e4 groups of 50, d = 4"
    yield Workload(name, lambda: ours(x), numpy | {"JAX vmap": lambda: compiled(by_group)}, 5)
    yield Workload(f"{name}, under jit", jitted(ours, x), numpy | {"JAX vmap": jitted(mapped, by_group)}, 5)


def _fitted_covariance(x: Any) -> jax.Array:
    return ef.MultivariateNormal.fit(x).covariance_matrix


def _wide_fit(rng: np.random.Generator) -> Iterator[Workload]:
    x = rng.normal(size=(200_000, 64))
    # XLA's own account of the compiled fit. The plain call works through the same blocks, one at a time.
    extra = jax.jit(_fitted_covariance).lower(x).compile().memory_analysis().temp_size_in_bytes / x.nbytes
    if extra > 2:
        raise AssertionError(f"the fit takes {extra:.1f} times the data's memory, and the limit is 2")
    name = f"MultivariateNormal.fit, 2e5 rows, d = 64 (extra memory {extra:.2f} × the data)"
    peers = {"numpy.cov": lambda: np.cov(x, rowvar=False, bias=True)}
    yield Workload(name, lambda: _fitted_covariance(x), peers, 1)
    yield Workload(f"{name}, under jit", jitted(_fitted_covariance, x), peers, 1)


def _density_peers(loc: np.ndarray, covariance: np.ndarray, x: np.ndarray) -> dict[str, Any]:
    densities = {}
    if distrax := peer("distrax"):
        densities["distrax"] = lambda m, c, x: distrax.MultivariateNormalFullCovariance(m, c).log_prob(x)
    if numpyro := peer("numpyro.distributions"):
        densities["NumPyro"] = lambda m, c, x: numpyro.MultivariateNormal(m, c).log_prob(x)
    if tfp := peer("tensorflow_probability.substrates.jax.distributions"):
        densities["TFP"] = lambda m, c, x: tfp.MultivariateNormalTriL(m, jnp.linalg.cholesky(c)).log_prob(x)
    if efax := peer("efax"):
        densities["efax"] = lambda m, c, x: efax.MultivariateNormalVP(m, c).to_exp().to_nat().log_pdf(x)
    peers = {name: jitted(density, loc, covariance, x) for name, density in densities.items()}
    if torch := peer("torch"):
        m, c, value = map(torch.from_numpy, (loc, covariance, x))
        law = torch.distributions.MultivariateNormal
        peers["PyTorch"] = lambda: law(m, c, validate_args=False).log_prob(value).numpy()
    return peers


def _densities(rng: np.random.Generator) -> Iterator[Workload]:
    root = rng.normal(size=(100_000, 4, 4))
    arguments = rng.normal(size=(100_000, 4)), root @ root.swapaxes(1, 2) + np.eye(4), rng.normal(size=(100_000, 4))

    def ours(loc: Any, covariance: Any, x: Any) -> jax.Array:
        return ef.MultivariateNormal(loc, covariance).log_prob(x)

    name, peers = "1e5 Gaussian log densities, d = 4, each with its own covariance", _density_peers(*arguments)
    yield Workload(name, lambda: ours(*arguments), peers, 6)
    yield Workload(f"{name}, under jit", jitted(ours, *arguments), peers, 6)


def workloads() -> Iterator[Workload]:
    rng = np.random.default_rng(0)
    for group in (_many_updates, _wide_fit, _densities):
        yield from group(rng)
