"""P(A > B) for Beta posteriors, and EM for a Gaussian mixture."""

import math
import warnings
from collections.abc import Iterator

import numpy as np

import expfam as ef
from benchmarks.harness import Workload, jitted, peer

PAIRS, PAIRS_BY_QUAD = 10_000, 500
ROWS, DIMENSION, COMPONENTS, ITERATIONS = 1_000_000, 4, 8, 3


def _beta_pairs() -> Iterator[Workload]:
    rng = np.random.default_rng(0)
    trials = rng.integers(20, 2000, (2, PAIRS))
    wins = rng.binomial(trials, rng.uniform(0.05, 0.5, PAIRS))
    (a, c), (b, d) = 1.0 + wins, 1.0 + trials - wins
    integrate, special, peers = peer("scipy.integrate"), peer("scipy.special"), {}

    def by_quad(a: float, b: float, c: float, d: float) -> float:
        # Bare special functions: with scipy.stats in the integrand, quad is far slower.
        log_norm, centre = special.betaln(a, b), a / (a + b)

        def integrand(x: float) -> float:
            return math.exp((a - 1) * math.log(x) + (b - 1) * math.log1p(-x) - log_norm) * special.betainc(c, d, x)

        return integrate.quad(integrand, 0, 1, points=[centre], epsabs=1e-8, epsrel=1e-8)[0]

    if integrate:
        part = np.stack([a, b, c, d], 1)[:PAIRS_BY_QUAD].tolist()
        peers["scipy.integrate.quad"] = lambda: np.array([by_quad(*pair) for pair in part])

    def ours(a, b, c, d):
        return ef.prob_greater(ef.Beta(a, b), ef.Beta(c, d))

    shared = {"peers": peers, "target": 20, "atol": 2e-8, "scaled": dict.fromkeys(peers, PAIRS / PAIRS_BY_QUAD)}
    yield Workload("P(A > B), 1e4 Beta pairs", lambda: ours(a, b, c, d), **shared)
    yield Workload("P(A > B), 1e4 Beta pairs, under jit", jitted(ours, a, b, c, d), **shared)


def _gaussian_em() -> Iterator[Workload]:
    """Three readings of the rows from one start, each an E step and an M step."""
    rng = np.random.default_rng(0)
    centres = 8 * rng.normal(size=(COMPONENTS, DIMENSION))
    x = centres[rng.integers(COMPONENTS, size=ROWS)] + rng.normal(size=(ROWS, DIMENSION))
    means, weights = centres + 0.2, np.full(COMPONENTS, 1 / COMPONENTS)
    identities = np.tile(np.eye(DIMENSION), (COMPONENTS, 1, 1))
    start, peers = ef.Mixture(weights, ef.MultivariateNormal(means, identities)), {}

    def ours(x):
        with warnings.catch_warnings(action="ignore"):
            fit = ef.Mixture.fit(
                ef.MultivariateNormal, x, COMPONENTS, start=start, tolerance=0.0, max_iterations=ITERATIONS
            )
        return fit.components.loc

    if sklearn := peer("sklearn.mixture"):

        class Iterations(sklearn.GaussianMixture):
            """Its E and M steps alone: `fit` adds a start and a last E step, which are not iterations."""

            def run(self):
                self.weights_, self.means_, self.precisions_cholesky_ = weights, means, identities
                for _ in range(ITERATIONS):
                    self._m_step(x, self._e_step(x)[1])
                return self.means_

        peers["scikit-learn"] = Iterations(COMPONENTS, reg_covar=0).run

    if gmm := peer("pomegranate.gmm"):
        laws, torch = peer("pomegranate.distributions"), peer("torch")

        def pomegranate():
            components = [laws.Normal(torch.tensor(m), torch.tensor(c)) for m, c in zip(means, identities, strict=True)]
            model = gmm.GeneralMixtureModel(components, torch.tensor(weights), check_data=False)
            for _ in range(ITERATIONS):
                model.summarize(torch.from_numpy(x))
                model.from_summaries()
            return np.stack([law.means.numpy() for law in model.distributions])

        peers["pomegranate"] = pomegranate

    name = f"Gaussian mixture EM, 1e6 rows, d = 4, 8 components, {ITERATIONS} iterations"
    yield Workload(name, lambda: ours(x), peers, target=3, atol=1e-3)
    yield Workload(f"{name}, under jit", jitted(ours, x), peers, target=3, atol=1e-3)


def workloads() -> Iterator[Workload]:
    yield from _beta_pairs()
    yield from _gaussian_em()
