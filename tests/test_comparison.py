"""Comparing models, point hypotheses, mixtures as priors, and the table that shows them."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import expfam as ef
from expfam.core.table import Table

FLIPS = np.array([1.0] * 7 + [0.0] * 3)
A, B, WEIGHTS = np.array([6.0, 14.0]), np.array([14.0, 6.0]), np.array([0.8, 0.2])
JOINT = WEIGHTS * np.exp(special.betaln(A + 7, B + 3) - special.betaln(A, B))
AFTER = JOINT / JOINT.sum()


def coins(x):
    priors = {"tails": ef.Beta(6, 14), "<b>heads": ef.Beta(14, 6)}
    return {name: ef.Conjugate(ef.Bernoulli, prior).update(x) for name, prior in priors.items()}


def test_probabilities_factors_and_the_model_average():
    result = ef.compare(coins(FLIPS), prior={"<b>heads": 1, "tails": 4})
    assert result.best == "<b>heads"
    assert_allclose(list(result.probabilities.values()), AFTER)
    assert_allclose(result.log_bayes_factor("tails", "<b>heads"), np.log(JOINT[0] / JOINT[1] / 4))
    assert_allclose(result.predictive().prob(1), AFTER @ (A + 7) / 30)
    assert repr(result).splitlines()[1].split()[:2] == ["tails", "0.8"]
    assert "&lt;b&gt;heads" in result._repr_html_() and "<b>" not in result._repr_html_()


def test_batches_under_jit_where_unequal_counts_give_nan():
    def compared(x, seen):
        first, second = coins(x).values()
        return ef.compare({"z": first, "a": second.forget(seen)})

    result = jax.jit(compared)(np.stack([FLIPS, 1 - FLIPS, FLIPS], 1), np.array([1, 1, 0.5]))
    assert list(result.best) == ["a", "z", None]
    assert np.isnan(result.probabilities["z"][2])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda m: ef.compare({"a": m, "b": m.update([1])}), "different numbers of observations: 'a' 10, 'b' 11"),
        (lambda m: ef.compare({"a": m, "b": m}, prior=[1, -1]), r"prior\['b'\] is -1"),
        (lambda m: ef.compare({"a": m, "b": m}, prior={"a": 1}), "one weight for each"),
        (lambda m: ef.compare({"a": m, "b": m}, prior=[0, 0]), "no model"),
        (lambda m: ef.compare({"a": m}).log_bayes_factor("a", "c"), "the name 'c'"),
        (lambda m: ef.Conjugate(ef.Poisson, ef.Point(ef.Bernoulli(0.5))), "must hold a Poisson"),
        (lambda m: ef.Conjugate(ef.Poisson, ef.Mixture([1.0], ef.Beta([1.0], 1.0))), "not a conjugate prior"),
    ],
)
def test_bad_comparisons_are_refused(call, words):
    with pytest.raises(ValueError, match=words):
        call(coins(FLIPS)["tails"])


def test_a_point_hypothesis_against_a_free_rate():
    y, exposure = np.array([3, 0, 7]), np.array([1.0, 0.5, 2.0])
    priors = {"point": ef.Point(ef.Poisson(2.0)), "free": ef.Gamma(1.0, 1.0)}
    models = {name: ef.Conjugate(ef.Poisson, prior).update(y, exposure=exposure) for name, prior in priors.items()}
    point, result = models["point"], ef.compare(models)
    assert_allclose(result.log_evidence["point"], stats.poisson.logpmf(y, 2 * exposure).sum())
    each = [stats.poisson.pmf(4, 6), stats.nbinom.pmf(4, 11, 4.5 / 7.5)]
    assert_allclose(result.predictive(exposure=3.0).prob(4), np.dot(list(result.probabilities.values()), each))
    assert_allclose(point.log_predictive([1, 2]), stats.poisson.logpmf([1, 2], 2).sum())
    assert_allclose(point.log_normalizer(), 10 * np.log(2) - 3.5 * 2)
    assert point.map().rate == point.expectation(lambda d: d.rate) == point.posterior.distribution.rate == 2
    assert_allclose(point.sample(jax.random.key(0), 3).rate, [2, 2, 2], strict=False)


def test_a_point_hypothesis_under_known_spreads():
    y, scale = 1e9 + np.array([0.5, -2.0]), np.array([1.0, 3.0])
    model = ef.Conjugate(ef.Normal, ef.Point(ef.Normal(1e9, 1.0)), scale=1.0).update(y, scale=scale)
    assert_allclose(model.log_evidence(), stats.norm.logpdf(y, 1e9, scale).sum())


def test_regressions_with_their_own_designs():
    rng = np.random.default_rng(0)
    t, y = np.linspace(-1, 1, 8), rng.normal(size=8)
    designs = {"flat": np.vander(t, 1), "line": np.vander(t, 2)}
    models = {
        name: ef.LinearRegression(ef.MultivariateNormal(np.zeros(len(X.T)), np.eye(len(X.T))), scale=1.0).update(X, y)
        for name, X in designs.items()
    }
    kernels = [X @ X.T for X in designs.values()]
    after = special.softmax([stats.multivariate_normal.logpdf(y, cov=k + np.eye(8)) for k in kernels])
    means = [k @ np.linalg.solve(k + np.eye(8), y) for k in kernels]
    assert_allclose(ef.compare(models).predictive(designs).mean(), after @ means)


@pytest.mark.slow
def test_a_mixture_of_conjugate_priors():
    start = ef.Conjugate(ef.Bernoulli, ef.Mixture(WEIGHTS, ef.Beta(A, B)))
    model, a, b = jax.lax.scan(lambda model, x: (model.observe(x), None), start, FLIPS)[0], A + 7, B + 3
    assert_allclose(model.posterior.weights, AFTER)
    assert_allclose(model.posterior.components.alpha, a)
    assert_allclose([model.log_evidence(), model.log_normalizer()], np.log(JOINT.sum()))
    assert_allclose([model.predictive().prob(1), model.expectation(lambda d: d.probs)], AFTER @ a / 30, rtol=1e-6)
    assert_allclose(model.log_predictive([1, 1]), np.log(AFTER @ (a * (a + 1)) / (30 * 31)))
    assert_allclose(model.expected_log_prob(1), AFTER @ (special.digamma(a) - special.digamma(30)))

    def slope(p):
        return AFTER @ (stats.beta.pdf(p, a, b) * ((a - 1) / p - (b - 1) / (1 - p)))

    assert_allclose(model.map().probs, optimize.brentq(slope, 0.65, 0.75), rtol=1e-9)
    draws = model.sample(jax.random.key(0), 2000).probs
    assert stats.kstest(draws, lambda p: stats.beta.cdf(p[:, None], a, b) @ AFTER).pvalue > 1e-3


def test_a_mixture_prior_over_groups_from_aggregates():
    shape, rate, count, total = np.array([2.0, 30.0]), np.array([2.0, 3.0]), np.array([3.0, 0.0]), np.array([14.0, 0])
    model = ef.Conjugate(ef.Poisson, ef.Mixture(WEIGHTS, ef.Gamma(shape, rate)))
    model = model.update(ef.Poisson.statistics(count, total))
    joint = WEIGHTS * stats.nbinom.pmf(14, shape, rate / (rate + 3))
    assert_allclose(model.posterior.weights, [joint / joint.sum(), WEIGHTS])
    assert model.prior.batch_shape == ()


def test_a_long_table_is_elided_and_its_text_stays_text():
    table = Table({"<i>": np.arange(100) / 4, "note": ["a&b"] * 100}, row_title="<s>")
    lines = repr(table).splitlines()
    assert (len(lines), lines[-2].split(), lines[-1]) == (23, ["99", "24.75", "a&b"], "[100 rows]")
    assert not any(text in table._repr_html_() for text in ("<i>", "<s>", "a&b"))
    assert table.to_frame().shape == (100, 2)
    with pytest.raises(ValueError, match="2 rows"):
        Table({"x": [1.0]}, rows=["a", "b"])
