"""Empirical and hierarchical Bayes, against SciPy's optimisers and brute-force integrals."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import expfam as ef

# The eight schools of Rubin (1981), as rounded in Gelman et al., Bayesian Data Analysis, table 5.2.
EFFECTS, ERRORS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
SPREAD = 4 * EFFECTS


def schools(effects=EFFECTS, errors=ERRORS, prior=(0.0, 1.0)):
    return ef.Conjugate(ef.Normal, ef.Normal(*prior)).observe(effects, scale=errors)


def best(log_evidence, start):
    options = {"xatol": 1e-9, "fatol": 1e-12, "maxfev": 20000, "maxiter": 20000}
    return optimize.minimize(lambda u: -log_evidence(u), start, method="Nelder-Mead", options=options).x


def best_normal(effects, errors):
    loc, log_scale = best(lambda u: stats.norm.logpdf(effects, u[0], np.hypot(np.exp(u[1]), errors)).sum(), [30, 3])
    return np.array([loc, np.exp(log_scale)])


@pytest.mark.slow
@pytest.mark.parametrize(("unit", "offset", "prior"), [(1, 0, (0, 1)), (1e-9, 0, (5, 1e9)), (1e9, 1e15, (0, 1e-9))])
def test_normal_means_at_any_scale_from_any_prior(unit, offset, prior):
    tuned = ef.empirical_bayes(schools(offset + unit * SPREAD, unit * ERRORS, prior)).prior
    assert_allclose([(tuned.loc - offset) / unit, tuned.scale / unit], best_normal(SPREAD, ERRORS), rtol=1e-6)


def test_complete_pooling_warns_and_reaches_the_limit(capsys):
    with pytest.warns(ef.PoolingWarning, match="complete pooling"):
        tuned = ef.empirical_bayes(schools(), progress=True)
    pooled = np.average(EFFECTS, weights=ERRORS**-2)
    assert_allclose(tuned.log_evidence().sum(), stats.norm.logpdf(EFFECTS, pooled, ERRORS).sum(), atol=1e-4, rtol=0)
    assert "empirical Bayes" in capsys.readouterr().err


def test_fixed_parameters_and_derivatives():
    # With unit errors and the location fixed at 0, the best variance is the mean square less 1.
    def variance(y):
        return ef.empirical_bayes(schools(y, 1.0), fixed="loc").prior.scale ** 2

    value, gradient = jax.jit(jax.value_and_grad(variance))(EFFECTS)
    assert_allclose(value, np.mean(EFFECTS**2) - 1, rtol=1e-7)
    assert_allclose(gradient, 2 * EFFECTS / 8, rtol=1e-3)


@pytest.mark.slow
def test_beta_binomial_peaks_plateaus_and_failures_side_by_side():
    rng = np.random.default_rng(0)
    n = np.array([50, 10**9, 50, 50, 1, 0])[:, None] * np.ones(40, int)
    rates = np.stack([rng.beta(2, 9, 40), rng.beta(3, 1e8, 40), *[np.arange(40) % 2] * 4])
    y = rng.binomial(n, rates)
    y[2] = 10 + np.arange(40) % 2
    model = ef.Conjugate(ef.Binomial, ef.Beta(1e9, 1e-3)).observe(y, total_count=n)
    with pytest.warns(ef.PoolingWarning, match=r"index \[2\]"):
        tuned = ef.empirical_bayes(model, axis=1, strict=False)
    found = np.hstack([tuned.prior.alpha, tuned.prior.beta])
    assert_allclose(found[0], np.exp(best(lambda u: stats.betabinom.logpmf(y[0], 50, *np.exp(u)).sum(), [0, 0])), 1e-6)
    # Such rare events are Poisson, and their mixture negative binomial.
    rare = best(lambda u: stats.nbinom.logpmf(y[1], np.exp(u[0]), special.expit(u[1] - np.log(1e9))).sum(), [1, 18])
    assert_allclose(found[1], np.exp(rare), rtol=1e-5)
    assert_allclose(tuned.log_evidence()[2].sum(), stats.binom.logpmf(y[2], 50, 0.21).sum(), atol=1e-4, rtol=0)
    assert np.isnan(found[3:]).all()
    with pytest.raises(ef.FitError, match=r"index \[3\].*runs to the edge"):
        ef.empirical_bayes(model, axis=1)


@pytest.mark.slow
def test_many_groups_are_summed_in_blocks():
    y = np.random.default_rng(1).normal(5, 3, 10_001)
    tuned = ef.empirical_bayes(schools(y, 1.0)).prior
    assert_allclose([tuned.loc, tuned.scale], [y.mean(), np.sqrt(y.var() - 1)], rtol=1e-7)


@pytest.mark.slow
def test_ridge_strength_and_noise():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(30, 7))
    y = x @ rng.normal(0, 2, 7) + rng.normal(0, 0.5, 30)
    law = stats.multivariate_normal
    expected = np.exp(best(lambda u: law.logpdf(y, cov=np.exp(u[0]) * x @ x.T + np.exp(u[1]) * np.eye(30)), [0, 0]))
    for unit in (1.0, 1e9, 1e-9):
        model = ef.LinearRegression(ef.MultivariateNormal(np.zeros(7), np.eye(7)), scale=1.0).update(x, unit * y)
        tuned = ef.empirical_bayes(model)
        assert_allclose(tuned.prior.covariance_matrix / unit**2, expected[0] * np.eye(7), rtol=1e-5)
        assert_allclose((tuned.map().scale / unit) ** 2, expected[1], rtol=1e-5)
    evidence = law.logpdf(y, cov=expected[0] * x @ x.T + expected[1] * np.eye(30)) - 30 * np.log(unit)
    assert_allclose(tuned.log_evidence(), evidence, rtol=1e-9)


def test_bad_arguments():
    with pytest.raises(ValueError, match="no groups"):
        ef.empirical_bayes(schools(1.0, 1.0))
    with pytest.raises(ValueError, match="axis="):
        ef.empirical_bayes(schools(np.ones((2, 3)), 1.0))
    with pytest.raises(ValueError, match="fixed names 'mean'"):
        ef.empirical_bayes(schools(), fixed="mean")
    with pytest.raises(ValueError, match="not positive"):
        ef.empirical_bayes(schools(), scaled="loc")
    with pytest.raises(ValueError, match="nothing free"):
        ef.hierarchical(schools(), half_cauchy, fixed=("loc", "scale"))
    with pytest.raises(ValueError, match="varies along"):
        ef.empirical_bayes(schools(prior=(EFFECTS, 1.0)), fixed="loc")
    with pytest.raises(TypeError, match="named family"):
        ef.empirical_bayes(ef.Normal(0.0, 1.0))


TRACES = []


def half_cauchy(prior):
    TRACES.append(None)
    return ef.Normal(0.0, 5.0).log_prob(prior.loc) + jnp.log(2 / (5 * jnp.pi)) - jnp.log1p((prior.scale / 5) ** 2)


def brute_force():
    """The schools on a plain grid: μ, τ, the weights and the log evidence."""
    loc, log_scale = (a.ravel() for a in np.meshgrid(np.arange(-30, 40, 0.5), np.arange(-25, 7, 0.1)))
    scale = np.exp(log_scale)
    logs = stats.norm.logpdf(EFFECTS, loc[:, None], np.hypot(scale[:, None], ERRORS)).sum(1)
    logs += stats.norm.logpdf(loc, 0, 5) + stats.halfcauchy.logpdf(scale, scale=5) + log_scale + np.log(0.05)
    return loc[:, None], scale[:, None], special.softmax(logs), special.logsumexp(logs)


@pytest.mark.slow
def test_the_schools_in_full():
    result, (loc, scale, weights, log_evidence) = ef.hierarchical(schools(), half_cauchy), brute_force()
    assert_allclose(result.log_evidence(), log_evidence, atol=1e-7, rtol=0)
    assert result.error < 1e-6
    assert_allclose(result.expectation(lambda p: (p.loc, p.scale)), weights @ np.hstack([loc, scale]), rtol=1e-6)
    share = scale**2 / (scale**2 + ERRORS**2)
    means, variances = loc + share * (EFFECTS - loc), share * ERRORS**2
    assert_allclose(result.posterior.mean(), weights @ means, rtol=1e-6)
    assert_allclose(jax.jit(lambda r: r.posterior.mean())(result), weights @ means, rtol=1e-6)
    high = np.asarray(result.posterior.interval(0.9)[1])
    assert_allclose(weights @ stats.norm.cdf(high, means, np.sqrt(variances)), 0.95, atol=5e-3)
    density = weights @ stats.norm.pdf(3, means, np.sqrt(variances + 100))
    assert_allclose(result.predictive(scale=10.0).prob(3.0), density, rtol=1e-6)
    unseen = ef.Conjugate(ef.Normal, result.new_group(), scale=10.0).predictive()
    assert_allclose(unseen.prob(3.0), weights @ stats.norm.pdf(3, loc, np.hypot(scale, 10))[:, 0], rtol=1e-6)
    assert repr(result).startswith("Hierarchy(8 groups, shared Normal, log_evidence=-31.3113")


@pytest.mark.slow
def test_the_hyperparameters_posterior():
    law, (_, scale, weights, log_evidence) = ef.hierarchical(schools(), half_cauchy).hyperposterior, brute_force()
    joint = stats.norm.logpdf(EFFECTS, 2, np.hypot(3, ERRORS)).sum() + stats.norm.logpdf(2, 0, 5)
    expected = joint + stats.halfcauchy.logpdf(3, scale=5) - log_evidence
    assert_allclose(law.log_prob(ef.Normal(2.0, 3.0)), expected, rtol=1e-7)
    draws = law.sample(jax.random.key(0), 20_000).scale
    assert abs(draws.mean() - weights @ scale[:, 0]) < 4 * draws.std() / 20_000**0.5


@pytest.mark.slow
def test_new_data_compile_nothing():
    ef.hierarchical(schools(), half_cauchy)
    before = len(TRACES)
    ef.hierarchical(schools(SPREAD), half_cauchy)
    assert len(TRACES) == before


def test_an_improper_posterior_is_an_error():
    with pytest.raises(ef.FitError, match="improper"):
        ef.hierarchical(schools(), lambda prior: -jnp.log(prior.scale), fixed="loc")


@pytest.mark.slow
def test_many_groups_in_a_batch_of_hierarchies():
    # Under a flat hyperprior on the location alone, its posterior is Gaussian about the mean of the data.
    y = np.random.default_rng(3).normal([0.0, 1e6], 2**0.5, (15_000, 2))
    result = ef.hierarchical(schools(y, 1.0), lambda prior: 0.0, fixed="scale", axis=0)
    posterior = result.posterior
    assert result.batch_shape == (2,)
    assert posterior.weights.shape[-1] <= 64
    assert_allclose(posterior.mean(), (y + y.mean(0)) / 2, atol=1e-6, rtol=0)
    assert_allclose(posterior.variance(), 0.5 + 0.5 / 15_000, rtol=1e-8)
