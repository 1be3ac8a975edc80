"""`summary()` for every kind of model, against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import expfam as ef


def row(law):
    return [law.mean(), law.std(), *law.interval(0.95)]


@pytest.mark.slow
def test_a_natural_prior_is_summarised_in_the_likelihoods_parameters():
    table = ef.Conjugate(ef.Poisson, ef.NaturalPrior(1.0, 2.0)).observe([3, 9]).summary(labels="ab").to_frame()
    assert list(table.index) == ["rate a", "rate b"]
    for found, shape in zip(table.to_numpy(), (5, 11), strict=True):
        exact = row(stats.gamma(shape, scale=0.5))
        assert_allclose(found[:2], exact[:2], rtol=1e-6)
        assert_allclose(found[2:], exact[2:], atol=0.1 * exact[1])  # from draws, and rounded


@pytest.mark.slow
def test_a_regression_names_its_coefficients_and_gives_the_classical_intervals():
    x, y = np.arange(8.0), np.array([1.1, 2.9, 5.2, 6.8, 9.1, 10.7, 13.4, 15.0])
    model = ef.LinearRegression(ef.Jeffreys(independent=True)).update(np.column_stack([x**0, x]), y)
    table, line = model.summary(labels=["one", "x"]).to_frame(), stats.linregress(x, y)
    assert list(table.index) == ["coefficient one", "coefficient x", "variance"]
    assert_allclose(table.loc["coefficient x"], row(stats.t(6, line.slope, line.stderr)))


def test_a_mixture_of_vectors_has_an_interval_for_each_coordinate():
    law = ef.Mixture([0.25, 0.75], ef.DiagonalNormal([[0.0, 1.0, 2.0], [4.0, 1.0, -2.0]], 1.0))
    table = law.summary()
    assert_allclose(table["mean"], [3, 1, -1])
    assert_allclose([0.25, 0.75] @ stats.norm([[0, 1, 2], [4, 1, -2]]).cdf(table["2.5%"]), 0.025)


def test_labels_name_the_axes_that_they_are_given_for():
    law = ef.Normal(np.zeros((2, 2)), 1.0)
    assert law.summary(labels={-1: "xy"}).rows == ["0, x", "0, y", "1, x", "1, y"]
    with pytest.raises(ValueError, match="labels has 3 entries"):
        law.summary(labels="abc")
