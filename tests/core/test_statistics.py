"""The arithmetic of statistics, their pivots, and known values that vary."""

import jax
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import expfam as ef

RNG = np.random.default_rng(0)
NOISE = np.round(RNG.normal(size=40) * 2**20) / 2**20  # exact when 1e9 is added


def test_totals_are_the_textbook_sums():
    x = np.array([1.0, 4.0, 2.5])
    for known in ({}, {"scale": 2.0}, {"loc": 7.0}):
        assert_allclose(ef.Normal.summarize(x, **known).total, [x.sum(), (x**2).sum()], rtol=1e-13)


def test_offsets_survive_every_operation():
    groups, offsets = np.arange(40) % 2, np.array([1e9, -3e9])
    x = NOISE + offsets[groups]
    first, second = (ef.Normal.summarize(x[s], groups=groups[s], num_groups=2) for s in (slice(14), slice(14, 40)))
    assert_allclose(ef.Normal.fit((first + second) * 0.3).scale, NOISE.reshape(20, 2).std(0), rtol=1e-12)
    assert_allclose(ef.Normal.fit(first + second - first).scale, NOISE[14:].reshape(13, 2).std(0), rtol=1e-12)


def test_pooling_many_elements():
    x = 1e9 + np.resize(NOISE, 5001)
    pooled = ef.Normal.summarize(x[None]).pool()
    assert pooled.count == 5001
    assert_allclose(ef.Normal.fit(pooled).scale, (x - 1e9).std(), rtol=1e-11)


def test_likelihood_of_huge_counts_after_merging_and_removing():
    x = 1e15 + np.array([-2e7, 5e6, 4e7, 1e7])
    statistics = sum(ef.Poisson.summarize(part) for part in (x[:2], x[2:], x[:2] + 3e7)) - ef.Poisson.summarize(
        x[:2] + 3e7
    )
    with mp.workdps(50):
        want = sum(k * mp.log(1e15) - mp.mpf(1e15) - mp.loggamma(k + 1) for k in map(mp.mpf, x))
    assert_allclose(ef.Poisson(1e15).log_likelihood(statistics), float(want), rtol=1e-8)


def test_known_spreads_that_vary_weight_by_precision():
    x, scale = np.array([28.0, 8.0, -3.0]), np.array([15.0, 10.0, 16.0])
    assert_allclose(ef.Normal.fit(x, scale=scale).loc, np.average(x, weights=scale**-2))
    model = ef.Conjugate(ef.Normal, ef.Normal(1.0, 5.0)).update(x, scale=scale)
    assert_allclose(model.log_evidence(), stats.multivariate_normal(np.ones(3), 25 + np.diag(scale**2)).logpdf(x))


def test_known_means_that_vary():
    x, loc = np.array([1e9 + 2, 5.0, -1.0]), np.array([1e9, 4.0, 1.0])
    assert_allclose(ef.Normal.fit(x, loc=loc).scale, np.sqrt(3))


def test_conflicting_known_values_do_not_combine():
    two, three = (ef.Gamma.summarize([1.0, 2.0], concentration=k) for k in (2.0, 3.0))
    with pytest.raises(ValueError, match="different known values"):
        two + three
    with pytest.raises(ValueError, match="different known values"):
        ef.Gamma.summarize([1.0, 2.0], concentration=[2.0, 3.0])
    with pytest.raises(ValueError, match="do not combine"):
        two + ef.Gamma.summarize([1.0, 2.0])
    with pytest.raises(ValueError, match="other known values"):
        ef.Gamma(3.0, 1.0).log_likelihood(two)
    by_group = ef.Gamma.fit([1.0, 2.0], concentration=[2.0, 3.0], groups=[0, 1])
    assert_allclose(by_group.rate, [2, 1.5])


def test_aggregates_give_what_the_data_give():
    x = NOISE + 1e9
    model = ef.Conjugate(ef.Normal, ef.NormalInverseGamma(1e9, 2.0, 3.0, 1.0))
    aggregate = ef.Normal.statistics(40, mean=x.mean(), variance=NOISE.var())
    assert_allclose(model.update(aggregate).log_evidence(), model.update(x).log_evidence(), rtol=1e-8)
    known_noise = ef.Conjugate(ef.Normal, ef.Normal(0.0, 3.0), scale=2.0)
    totals = ef.Normal.statistics(40, (NOISE.sum(), (NOISE**2).sum()))
    assert_allclose(known_noise.update(totals).log_evidence(), known_noise.update(NOISE).log_evidence())


def test_an_evidence_that_aggregates_leave_open_is_an_error():
    model = ef.Conjugate(ef.Poisson, ef.Gamma(1.0, 1.0)).update(ef.Poisson.statistics(3, 10))
    assert (model.posterior.concentration, model.posterior.rate) == (11, 4)
    with pytest.raises(ValueError, match="do not determine"):
        model.log_evidence()


@pytest.mark.parametrize(("count", "total"), [(3, 4), (-1, 0), (3, -1), (3, np.nan)])
def test_impossible_aggregates_are_refused(count, total):
    with pytest.raises(ValueError, match="no data"):
        ef.Bernoulli.statistics(count, total)


def test_two_hundred_thousand_categories():
    x = RNG.integers(200_000, size=100_000)
    model = ef.Conjugate(ef.Categorical, ef.Dirichlet(np.full(200_000, 0.5))).update(x)
    counts = np.bincount(x, minlength=200_000)
    assert_array_equal(model.posterior.concentration, counts + 0.5)
    arrangements = stats.multinomial(100_000, np.full(200_000, 5e-6)).logpmf(counts) - 100_000 * np.log(5e-6)
    want = stats.dirichlet_multinomial(np.full(200_000, 0.5), 100_000).logpmf(counts) - arrangements
    assert_allclose(model.log_evidence(), want, rtol=1e-10)
    with pytest.raises(ValueError, match="limit"):
        model.predictive().fisher_information()


def test_fit_is_differentiable_in_a_zero_weight():
    x = np.array([1.0, 2.0, 6.0])
    slope = jax.grad(lambda w: ef.Poisson.fit(x, weights=w).rate)(np.array([1.0, 1.0, 0.0]))
    assert_allclose(slope, (x - 1.5) / 2)


def test_a_family_with_no_shortcut_is_fitted_at_any_scale():
    class Plain(ef.Gamma):
        _from_mean = ef.ExponentialFamily._from_mean

    x, scale = stats.gamma(0.4).rvs(50, random_state=1), np.array([1e-60, 1.0, 1e60])
    shape, _, spread = stats.gamma.fit(x, floc=0)
    found = Plain.fit(x[:, None] * scale)
    assert_allclose([found.concentration, found.rate * scale], np.outer([shape, 1 / spread], np.ones(3)), rtol=1e-9)


@pytest.mark.parametrize("family", [ef.Normal, ef.Gamma, ef.Beta])
def test_constant_data_have_no_estimate(family):
    x = np.column_stack([np.full(999, 0.1), np.linspace(0.1, 0.9, 999)])
    with pytest.raises(ef.FitError, match=r"index \[0\]"):
        family.fit(x)
    assert np.isnan(family.fit(x, strict=False).mean()).tolist() == [True, False]
