"""Numerically normalised priors, against the closed forms of named pairs and against SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import expfam as ef

NU = np.array([0.5, 3.0, 1e3, 1e6])
COUNTS, EXPOSURE = np.array([2.0, 0.0, 7.0]), np.array([1.0, 0.5, 4.0])


def poisson_normalizer(nu, tau):
    return special.gammaln(tau) - tau * np.log(nu)


@pytest.fixture(scope="module")
def counts():
    """The posterior of the rate is Gamma(1.5 ν + 9, ν + 5.5)."""
    return ef.Conjugate(ef.Poisson, ef.NaturalPrior(NU, 1.5 * NU)).update(COUNTS[:, None], exposure=EXPOSURE)


@pytest.mark.slow
def test_normalizer_evidence_and_predictive_match_the_named_pair(counts):
    named = ef.Conjugate(ef.Poisson, ef.Gamma(1.5 * NU, NU)).update(COUNTS[:, None], exposure=EXPOSURE)
    assert_allclose([counts.nu, counts.tau], [NU + 5.5, 1.5 * NU + 9])
    assert_allclose(counts.log_normalizer(), poisson_normalizer(NU + 5.5, 1.5 * NU + 9), rtol=0, atol=1e-6)
    assert np.all(counts.integration_error() < 1e-6)
    assert_allclose(counts.log_evidence(), named.log_evidence(), rtol=0, atol=1e-6)
    new = np.array([[40.0], [1.0]])
    assert_allclose(counts.log_predictive(new, exposure=2.0), named.log_predictive(new, exposure=2.0), atol=1e-6)
    assert_allclose(counts.map().rate, (1.5 * NU + 9) / (NU + 5.5))


@pytest.mark.slow
def test_the_predictive_is_negative_binomial_far_into_its_tail(counts):
    peer, predictive = stats.nbinom(1.5 * NU + 9, (NU + 5.5) / (NU + 7.5)), counts.predictive(exposure=2.0)
    x = np.array([[0], [3], [200]])
    assert_allclose(predictive.log_prob(x), peer.logpmf(x), rtol=0, atol=1e-6)
    assert_allclose(predictive.cdf(3), peer.cdf(3), rtol=1e-6)


def test_the_posterior_is_a_law_of_theta(counts):
    a, b, posterior = 1.5 * NU + 9, NU + 5.5, counts.posterior
    peer = stats.loggamma(a, loc=-np.log(b))
    assert_allclose(posterior.log_prob(0.405), peer.logpdf(0.405), rtol=0, atol=1e-6)
    assert_allclose(posterior.mode(), np.log(a / b))
    draws = np.asarray(posterior.sample(jax.random.key(0), (4000,)))
    assert draws.shape == (4000, 4)
    assert stats.kstest(peer.cdf(draws).ravel(), "uniform").pvalue > 1e-3


def test_expectations_may_jump_have_heavy_tails_or_not_exist():
    a = np.array([1.2, 4.0, 1e6])
    model = ef.Conjugate(ef.Poisson, ef.NaturalPrior(a, a))

    def f(d):
        return {"above": d.rate > 1.001, "wait": 1 / d.rate}

    found = model.expectation(f)
    assert_allclose(found["above"], stats.gamma(a, scale=1 / a).sf(1.001), rtol=1e-6)
    assert_allclose(found["wait"], a / (a - 1), rtol=1e-6)
    with pytest.raises(ef.FitError, match=r"index \[1\].*does not exist"):
        ef.Conjugate(ef.Poisson, ef.NaturalPrior(a, np.array([2.0, 1.0, 0.5]))).expectation(f)


def test_the_evidence_is_differentiable_under_jit():
    def evidence(nu, tau):
        return ef.Conjugate(ef.Exponential, ef.NaturalPrior(nu, tau)).update(jnp.array([1.0, 2.0])).log_evidence()

    slopes = jax.jit(jax.grad(evidence, (0, 1)))(2.0, 4.0)
    assert_allclose(slopes, [special.digamma(5) - special.digamma(3) + np.log(4 / 7), 3 / 4 - 5 / 7], rtol=1e-6)


@pytest.mark.slow
def test_a_gaussian_far_from_zero_matches_the_normal_gamma():
    x = 1e9 + np.array([[0.5], [-1.0], [3.0]])
    model = ef.Conjugate(ef.Normal, ef.NaturalPrior.around(ef.Normal(1e9, 2.0), NU)).update(x)
    # dθ = λ dλ dμ / 2, so the precision's shape is (ν + 3) / 2.
    named = ef.Conjugate(ef.Normal, ef.NormalGamma(1e9, NU, (NU + 3) / 2, 2 * NU)).update(x)
    assert_allclose(model.log_evidence(), named.log_evidence(), rtol=0, atol=1e-6)


@pytest.mark.slow
def test_a_gamma_with_both_parameters_unknown():
    a, model = np.exp(np.linspace(-25, 7, 200_001))[:, None], ef.NaturalPrior.around(ef.Gamma(3.0, 0.05), NU)
    logs, total = NU * (special.digamma(3) - np.log(0.05)), NU * 60
    # The rate integrates out by hand.
    f = (a - 1) * logs - NU * special.gammaln(a) + special.gammaln(NU * a + 1) - (NU * a + 1) * np.log(total)
    want = special.logsumexp(f + np.log(a), 0) + np.log(32 / 200_000)
    assert_allclose(ef.Conjugate(ef.Gamma, model).log_normalizer(), want, rtol=0, atol=1e-6)


@pytest.mark.parametrize("least", [0.5, 30.0])
def test_a_large_batch_takes_the_quick_rule_only_where_it_suffices(least):
    tau = np.geomspace(least, 1e6, 40)
    model = ef.Conjugate(ef.Poisson, ef.NaturalPrior(10.0, tau))
    assert_allclose(model.log_normalizer(), poisson_normalizer(10.0, tau), rtol=0, atol=1e-6)


@pytest.mark.slow
def test_redundant_statistics_in_twenty_dimensions_are_integrated_in_minimal_theta():
    tau = np.linspace(1.0, 4.0, 21)
    model = ef.Conjugate(ef.Categorical, ef.NaturalPrior(tau.sum(), tau))
    want = special.gammaln(tau).sum() - special.gammaln(tau.sum())
    assert abs(model.log_normalizer() - want) < 1e-2


def test_a_base_measure_may_make_the_prior_proper_or_improper():
    prior = ef.NaturalPrior(np.array([0.0, 1.0]), np.array([-1.0, -3.0]), lambda theta: 3 * theta - jnp.exp(theta))
    model = ef.Conjugate(ef.Poisson, prior)
    with pytest.raises(ValueError, match=r"prior at batch index \[1\] is improper"):
        model.update([[2.0]]).log_evidence()
    want = poisson_normalizer(np.array([2.0, 3.0]), np.array([4.0, 2.0]))
    assert_allclose(model.update([[2.0]]).log_normalizer(), want, atol=1e-6)


@pytest.mark.slow
def test_a_law_over_one_parameter():
    prior = ef.NaturalPrior.over("probs", ef.Gamma(2.0, 1.0))  # restricted to (0, 1)
    model = ef.Conjugate(ef.Binomial, prior).update([3, 1], total_count=[4, 5])

    def mass(f):
        return stats.gamma(2).expect(f, ub=1)

    def likelihood(p):
        return stats.binom.pmf(3, 4, p) * stats.binom.pmf(1, 5, p)

    assert_allclose(model.log_evidence(), np.log(mass(likelihood) / mass(lambda p: 1)), rtol=1e-7)
    assert_allclose(model.posterior.mean(), mass(lambda p: p * likelihood(p)) / mass(likelihood), rtol=1e-7)


def test_bad_priors_are_refused_with_the_reason():
    with pytest.raises(ValueError, match=r"nu\[1\] is 0.*improper"):
        ef.NaturalPrior([1.0, 0.0], 1.0)
    with pytest.raises(ValueError, match=r"index \[1\] is not the mean"):
        ef.Conjugate(ef.Bernoulli, ef.NaturalPrior(2.0, [1.0, 2.0, 3.0]))
    with pytest.raises(ValueError, match="not the mean"):
        ef.Conjugate(ef.Normal, ef.NaturalPrior(1.0, [2.0, 3.0]))
    with pytest.raises(ValueError, match="around a Poisson"):
        ef.Conjugate(ef.Gamma, ef.NaturalPrior.around(ef.Poisson(1.0), 1.0))
    with pytest.raises(ValueError, match=r"are \['rate'\]"):
        ef.Conjugate(ef.Poisson, ef.NaturalPrior.over("loc", ef.Gamma(1.0, 1.0)))
