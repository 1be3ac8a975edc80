"""Jeffreys' and the flat prior: the textbook's named posteriors, and integrals where there is no name."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import expfam as ef

JEFFREYS, SEPARATE, FLAT = ef.Jeffreys(), ef.Jeffreys(independent=True), ef.Flat()
X, COUNTS = np.array([1.0, 2.0, 4.0, 5.0]), [2, 0, 1, 2]
PAIRS = np.array([[0.0, 1.0], [2.0, 0.0], [1.0, 3.0], [5.0, 4.0]])
SCATTER = 4 * np.cov(PAIRS.T, ddof=0)

NAMED = [
    ("Binomial", JEFFREYS, {"total_count": 3}, COUNTS, "Beta", {"alpha": 5.5, "beta": 7.5}),
    ("Categorical", JEFFREYS, {"num_categories": 3}, COUNTS, "Dirichlet", {"concentration": [1.5, 1.5, 2.5]}),
    ("Geometric", JEFFREYS, {}, COUNTS, "Beta", {"alpha": 4, "beta": 5.5}),
    ("Exponential", FLAT, {}, X, "Gamma", {"concentration": 5, "rate": 12}),
    ("Gamma", JEFFREYS, {"concentration": 2.5}, X, "Gamma", {"concentration": 10, "rate": 12}),
    ("Weibull", FLAT, {"concentration": 2.0}, X, "InverseGamma", {"concentration": 3.5, "scale": 46}),
    ("Normal", FLAT, {"scale": 3.0}, X, "Normal", {"loc": 3, "scale": 1.5}),
    ("Normal", JEFFREYS, {"loc": 1.0}, X, "InverseGamma", {"concentration": 2, "scale": 13}),
    ("Normal", JEFFREYS, {}, 1e9 + X, "NormalInverseGamma", {"loc": 1e9 + 3, "kappa": 4, "alpha": 2, "beta": 5}),
    ("LogNormal", SEPARATE, {}, np.exp(X), "NormalInverseGamma", {"loc": 3, "kappa": 4, "alpha": 1.5, "beta": 5}),
    ("MultivariateNormal", SEPARATE, {"event_shape": 2}, PAIRS, "NormalInverseWishart", {"df": 3, "scale": SCATTER}),
]


@pytest.mark.slow
@pytest.mark.parametrize(("family", "prior", "known", "x", "name", "want"), NAMED, ids=[row[0] for row in NAMED])
def test_the_posterior_is_of_a_named_family(family, prior, known, x, name, want):
    posterior = ef.Conjugate(getattr(ef, family), prior, **known).update(x).posterior
    assert type(posterior).__name__ == name
    for parameter, value in want.items():
        assert_allclose(getattr(posterior, parameter), value, rtol=1e-11)


def test_a_proper_default_prior_has_evidence_and_a_mode_in_theta():
    coin = ef.Conjugate(ef.Bernoulli, JEFFREYS).update([1, 1, 0])
    assert_allclose(jax.jit(ef.Conjugate.log_evidence)(coin), special.betaln(2.5, 1.5) - np.log(np.pi))
    assert_allclose([coin.nu, coin.tau, coin.map().probs], [4, 2.5, 2.5 / 4])


def test_an_improper_prior_predicts_once_its_posterior_is_proper():
    model = ef.Conjugate(ef.Normal, FLAT)
    few, enough = model.update([1.0, 2.0]), model.update(X)
    with pytest.raises(ValueError, match="improper"):
        enough.log_evidence()
    for ask in (lambda: few.posterior, few.predictive, few.map, lambda: few.sample(jax.random.key(0))):
        with pytest.raises(ValueError, match="still improper"):
            ask()
    assert np.isnan(jax.jit(lambda m: m.posterior.alpha)(few))
    assert_allclose(enough.log_predictive([0.0]), stats.t(2, 3, 2.5).logpdf(0))
    assert_allclose([enough.map().loc, enough.map().scale], [3, X.std()])


@pytest.mark.slow
def test_jeffreys_prior_for_a_gammas_shape_and_rate():
    model = ef.Conjugate(ef.Gamma, JEFFREYS).update(X)
    # The prior is √(α ψ′(α) − 1) / β, and the rate integrates out by hand.
    a = np.exp(np.linspace(-15, 6, 20_001))
    f = (a - 1) * np.log(X).sum() - 4 * special.gammaln(a) + special.gammaln(4 * a) - 4 * a * np.log(12)
    weights = special.softmax(f + np.log(a * special.polygamma(1, a) - 1) / 2 + np.log(a))
    assert_allclose(model.expectation(lambda d: d.concentration), weights @ a, rtol=1e-6)
    with pytest.raises(ValueError, match="prior is improper"):
        model.log_evidence()


def test_what_a_default_prior_cannot_know_is_asked_for():
    with pytest.raises(ValueError, match="event_shape="):
        ef.Conjugate(ef.Dirichlet, JEFFREYS)
    with pytest.raises(ValueError, match="num_categories="):
        ef.Conjugate(ef.Categorical, FLAT)
    with pytest.raises(ValueError, match="location and a spread"):
        ef.Conjugate(ef.Poisson, SEPARATE)
