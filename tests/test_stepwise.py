"""Laws of counts, in batches that mix members that are added up term by term with members too wide for that."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import expfam as ef

RNG = np.random.default_rng(0)
SIZES, CHANCES = np.geomspace(1e-3, 3e3, 300), RNG.uniform(0.02, 0.98, 300)
CASES = {
    "Poisson": (ef.Poisson(SIZES), stats.poisson(SIZES)),
    "Binomial": (ef.Binomial(np.ceil(SIZES), CHANCES), stats.binom(np.ceil(SIZES).astype(int), CHANCES)),
    "Geometric": (ef.Geometric(1 / (1 + SIZES)), stats.geom(1 / (1 + SIZES), loc=-1)),
}


@pytest.mark.parametrize("name", CASES)
def test_cdf_and_quantile_agree_with_scipy_and_undo_each_other(name):
    law, reference = CASES[name]
    levels = RNG.uniform(size=300) ** 3
    counts = reference.ppf(levels)
    assert_array_equal(law.quantile(levels), counts)
    assert_allclose(law.cdf(counts), reference.cdf(counts), rtol=1e-12)
    assert_array_equal(law.quantile(law.cdf(counts)), counts)


@pytest.mark.parametrize("name", ["Poisson", "Binomial"])
def test_entropy_is_the_sum_over_the_support(name):
    law, reference = CASES[name]
    masses = reference.pmf(np.arange(4000)[:, None])
    assert_allclose(law.entropy(), stats.entropy(masses), rtol=1e-11)


def test_the_cdf_has_the_slope_of_the_general_form():
    assert_allclose(jax.grad(lambda rate: ef.Poisson(rate).cdf(3))(2.5), -stats.poisson.pmf(3, 2.5), rtol=1e-13)
