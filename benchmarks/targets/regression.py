"""Posterior and evidence of many small regressions."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import expfam as ef
from benchmarks.harness import Workload, jitted

REGRESSIONS, ROWS, FEATURES = 10_000, 50, 5
LOC, PRECISION, ALPHA, BETA = np.full(FEATURES, 0.1), np.eye(FEATURES) + 0.2, 2.0, 3.0


def _by_hand(xp: Any, X: Any, y: Any) -> tuple:
    """The normal equations, for rows along the last axis of y."""
    Xt = xp.swapaxes(X, -1, -2)
    precision, pull = PRECISION + Xt @ X, PRECISION @ LOC + (Xt @ y[..., None])[..., 0]
    loc, tril = xp.linalg.solve(precision, pull[..., None])[..., 0], xp.linalg.cholesky(precision)
    alpha, beta = ALPHA + ROWS / 2, BETA + ((y * y).sum(-1) + LOC @ PRECISION @ LOC - (loc * pull).sum(-1)) / 2
    shrinkage = np.linalg.slogdet(PRECISION)[1] / 2 - xp.log(xp.diagonal(tril, 0, -2, -1)).sum(-1)
    noise = math.lgamma(alpha) - math.lgamma(ALPHA) + ALPHA * np.log(BETA) - alpha * xp.log(beta)
    return loc, tril, beta, shrinkage + noise - ROWS / 2 * np.log(2 * np.pi)


def workloads() -> Iterator[Workload]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(REGRESSIONS, ROWS, FEATURES))
    y = (X * rng.normal(size=(REGRESSIONS, 1, FEATURES))).sum(-1) + rng.normal(size=(REGRESSIONS, ROWS))
    # Each contestant gets the layout that it works in.
    rows_first = [np.ascontiguousarray(np.swapaxes(values, 0, 1)) for values in (X, y)]
    model = ef.LinearRegression(ef.MultivariateNormalInverseGamma(LOC, PRECISION, ALPHA, BETA))

    def ours(X: Any, y: Any) -> tuple:
        fitted = model.update(X, y)
        posterior = fitted.posterior
        return posterior.loc, posterior.precision_tril, posterior.beta, fitted.log_evidence()

    vmapped = jax.vmap(lambda X, y: _by_hand(jnp, X, y))
    compiled, in_numpy = jax.jit(vmapped), {"NumPy": lambda: _by_hand(np, X, y)}
    name = "Posterior and evidence of 1e4 regressions, 50 rows, 5 features"
    yield Workload(name, lambda: ours(*rows_first), in_numpy | {"JAX": lambda: compiled(X, y)}, target=5)
    yield Workload(f"{name}, under jit", jitted(ours, *rows_first), in_numpy | {"JAX": jitted(vmapped, X, y)}, target=5)
