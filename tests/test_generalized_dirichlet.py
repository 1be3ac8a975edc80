"""GeneralizedDirichlet at extreme concentrations and on the edges of the simplex."""

import jax
import mpmath as mp
import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

import expfam as ef

SIZES = np.array([1e-8, 1e-3, 1.5, 1e4, 1e9, 1e15])[:, None]
ALPHA, BETA = SIZES * [1.0, 3.0], SIZES * [3.0, 1.0]


def like_dirichlet(c):
    return ef.GeneralizedDirichlet(c[..., :-1], np.cumsum(c[..., ::-1], -1)[..., -2::-1])


def test_density_entropy_and_divergence_keep_their_digits():
    x = np.array([0.25 + 2.0**-27, 0.5625, 0.1875 - 2.0**-27])

    def reference(alpha, beta, other):
        density = entropy = divergence = 0
        for k, (a, b, c) in enumerate(zip(*(map(mp.mpf, v) for v in (alpha, beta, other)), strict=True)):
            rest = mp.mpf(x[k:].sum())
            v, log_b = x[k] / rest, mp.log(mp.beta(a, b))
            taken, left = mp.digamma(a) - mp.digamma(a + b), mp.digamma(b) - mp.digamma(a + b)
            density += (a - 1) * mp.log(v) + (b - 1) * mp.log(1 - v) - log_b - mp.log(rest)
            entropy += log_b - (a - 1) * taken - (b - 1) * left + (left if k == 0 else 0)
            divergence += mp.log(mp.beta(c, b)) - log_b + (a - c) * taken
        return density, entropy, divergence

    with mp.workdps(60):
        expected = np.array(list(map(reference, ALPHA, BETA, ALPHA * 1.0001)), float).T
    p, q = ef.GeneralizedDirichlet(ALPHA, BETA), ef.GeneralizedDirichlet(ALPHA * 1.0001, BETA)
    assert_allclose([p.log_prob(x), p.entropy(), p.kl_divergence(q)], expected, 1e-8)


def test_it_contains_the_dirichlet_edges_included():
    c = np.array([[1.0, 1.0, 1.0, 1.0], [3.0, 1.0, 1.0, 1.0], [2.0, 1.0, 4.0, 1.5], [2.0, 3.0, 0.5, 2.0]])
    p, x = like_dirichlet(c), np.array([[1.0, 0, 0, 0], [0.5, 0, 0.25, 0.25], [0.5, 0.25, 0, 0.25]])[:, None]
    assert_allclose(p.log_prob(x[1:]), ef.Dirichlet(c).log_prob(x[1:]), 1e-12)
    assert_allclose(p.log_prob(x[:1] + 0 * x[1:])[0, :3], [np.log(6), np.log(60), -np.inf], 1e-12)
    assert_allclose(p.mode(), [[np.nan] * 4, [1, 0, 0, 0], (c[2] - 1) / 4.5, [np.nan] * 4])
    assert_allclose(p.covariance(), [stats.dirichlet(row).cov() for row in c], 1e-12)


def test_draws_at_tiny_and_huge_concentrations():
    p = ef.GeneralizedDirichlet(ALPHA, BETA)
    x = np.asarray(p.sample(jax.random.key(0), 20_000))
    assert np.all(x > 0)
    assert_allclose(x.sum(-1), 1, 1e-14)
    assert np.all(np.abs(x.mean(0) - p.mean()) < 0.03 * np.sqrt(p.variance()) + 1e-11)
    assert_allclose((x - p.mean()).var(0), p.variance(), 0.06)
