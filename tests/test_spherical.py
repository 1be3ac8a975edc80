"""IsotropicNormal and ComplexNormal, near the origin and far from it."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import expfam as ef

NOISE = np.round(np.random.default_rng(0).normal(size=(8, 2)) * 64) / 64  # exact at any offset used here
CENTRED = NOISE - NOISE.mean(0)


def as_complex(y):
    return y[..., 0] + 1j * y[..., 1]


CASES = [(ef.IsotropicNormal, np.asarray, 1.0), (ef.ComplexNormal, as_complex, 0.5**0.5)]


@pytest.mark.parametrize(("family", "value", "unit"), CASES)
def test_data_far_from_zero_keep_their_spread(family, value, unit):
    offset = np.array([1e9, -3e9])
    x = value(NOISE + offset)
    statistics = family.summarize(x[:3]) + family.summarize(x[3:])
    fit = family.fit(statistics)
    assert_allclose(fit.loc, x.mean(0), 1e-15)
    assert_allclose(fit.scale * unit, CENTRED.std(), 1e-12)
    expected = stats.norm(NOISE.mean(0), CENTRED.std()).logpdf(NOISE).sum()
    assert_allclose([fit.log_likelihood(statistics), fit.log_prob(x).sum()], expected, 1e-12)
    assert_allclose(family.fit(statistics, loc=value(offset)).scale * unit, np.sqrt(np.mean(NOISE**2)), 1e-12)
    aggregates = family.statistics(8, mean=x.mean(0), variance=4.0)
    assert_allclose(family.fit(aggregates).scale, 2)


def test_a_complex_mean_may_be_known_row_by_row():
    means = as_complex(1e9 * np.arange(16.0).reshape(8, 2))
    fit = ef.ComplexNormal.fit(means + as_complex(NOISE), loc=means)
    assert_allclose(fit.scale**2, 2 * np.mean(NOISE**2))


def test_complex_draws_are_circular():
    p = ef.ComplexNormal(1 - 2j, 3.0)
    x = np.asarray(p.sample(jax.random.key(0), 40_000)) - p.mean()
    assert_allclose([x.mean(), np.mean(x**2), np.mean(abs(x) ** 2)], [0, 0, p.variance()], atol=0.2)
    with pytest.raises(ValueError, match="no order"):
        p.cdf(0.0)
