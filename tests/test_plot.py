"""What each plot draws, against SciPy."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import expfam as ef


def drawn(ax, label):
    (line,) = (line for line in ax.lines if line.get_label() == label)
    return line.get_xydata().T


def test_density_shades_its_interval_on_the_given_axes():
    _, (ax, other) = plt.subplots(2)
    assert ef.plot.density(ef.Normal(3.0, 2.0), 0.8, ax=ax, label="law", ls="--") is ax
    x, height = drawn(ax, "law")
    assert_allclose(height, stats.norm(3, 2).pdf(x))
    shaded = ax.collections[0].get_paths()[0].vertices[:, 0]
    assert_allclose([shaded.min(), shaded.max()], stats.norm(3, 2).interval(0.8), atol=x[1] - x[0])
    assert ax.get_ylim()[0] == 0 and ax.get_ylim()[1] > height.max()
    assert not other.lines


def test_a_shared_axis_fits_the_tallest_law():
    _, (left, right) = plt.subplots(1, 2, sharey=True)
    ef.plot.density(ef.Normal(0.0, 0.1), ax=left)
    assert ef.plot.density(ef.Normal(0.0, 1.0), ax=right).get_ylim()[1] > stats.norm(0, 0.1).pdf(0)


def test_update_draws_bayes_rule():
    ax = ef.plot.update(ef.Conjugate(ef.Normal, ef.Normal(0.0, 1.0), scale=1.0).update([2.0]))
    laws = {"prior": stats.norm(0, 1), "likelihood, scaled": stats.norm(2, 1), "posterior": stats.norm(1, 0.5**0.5)}
    for label, law in laws.items():
        x, height = drawn(ax, label)
        in_view = law.cdf(x[-1]) - law.cdf(x[0]) if "scaled" in label else 1
        assert_allclose(height, law.pdf(x) / in_view, rtol=1e-3)


def test_update_under_a_prior_that_is_no_law_and_has_poles():
    ax = ef.plot.update(ef.Conjugate(ef.Bernoulli, ef.Jeffreys()).update([1, 1, 0]))
    for label, law in {"prior, scaled": stats.beta(0.5, 0.5), "likelihood, scaled": stats.beta(3, 2)}.items():
        x, height = drawn(ax, label)[:, 20:-20]
        assert_allclose(height / height[0], law.pdf(x) / law.pdf(x[0]))
    assert ax.get_ylim()[1] < 10


def test_a_far_peak_is_in_view():
    assert ef.plot.density(ef.Mixture([0.9, 0.1], ef.Normal([0.0, 30.0], 1.0))).dataLim.x1 > 32


def test_a_mass_function_is_drawn_on_whole_numbers_over_its_data():
    ax = ef.plot.predictive(ef.Geometric(0.5), [0, 0, 1, 14])
    x, height = drawn(ax, "predictive")
    assert_allclose(x, np.arange(15))
    assert_allclose(height, 0.5 ** (x + 1))
    assert_allclose([bar.get_height() for bar in ax.patches], np.bincount([0, 0, 1, 14]) / 4)


def test_ellipses_hold_their_masses():
    centre, covariance = np.array([1.0, -2.0]), np.array([[2.0, -1.0], [-1.0, 1.0]])
    ax = ef.plot.ellipses(ef.MultivariateNormal(centre, covariance), (0.3, 0.9))
    for patch, mass in zip(ax.patches, (0.3, 0.9), strict=True):
        gaps = patch.get_patch_transform().transform([[1, 0], [0, 1], [0.6, 0.8]]) - centre
        assert_allclose(stats.chi2(2).cdf(np.sum(gaps @ np.linalg.inv(covariance) * gaps, 1)), mass)


def test_a_students_ellipse_holds_its_mass():
    (patch,) = ef.plot.ellipses(ef.MultivariateStudentT(1.5, [0.0, 0.0], np.eye(2)), 0.9).patches
    assert_allclose(stats.f(2, 1.5).cdf((patch.width / 2) ** 2 / 2), 0.9)


def test_the_simplex_is_darkest_at_the_mode():
    ax = ef.plot.simplex(ef.Dirichlet([21.0, 11.0, 71.0]), "abc")
    darkest = ax.collections[0].get_paths()[-1].vertices
    assert_allclose(darkest.mean(0), [0.1 + 0.7 / 2, 0.7 * 0.75**0.5], atol=0.01)
    assert [text.get_text() for text in ax.texts] == ["a", "b", "c"]


def test_shrinkage_keeps_each_group_with_its_label():
    ax = ef.plot.shrinkage([5.0, 1.0], ef.Normal([4.0, 2.0], [1.0, 0.5]), labels=["high", "low"])
    assert [label.get_text() for label in ax.get_xticklabels()] == ["low", "high"]
    assert_allclose(drawn(ax, "raw estimate")[1], [1, 5])
    bars = np.array(ax.collections[0].get_segments())[..., 1]
    assert_allclose(bars.T, stats.norm([2, 4], [0.5, 1]).interval(0.95))


def test_a_regression_band_is_the_predictive_interval():
    model = ef.LinearRegression(ef.MultivariateNormal([2.0], [[3.0]]), scale=1.0)
    ax = ef.plot.regression(model, [1.0, 0.0], [[1.0], [0.0]])
    assert_allclose(drawn(ax, "predictive mean"), [[0, 1], [0, 2]])
    x, y = ax.collections[0].get_paths()[0].vertices.T
    assert_allclose([y[x == 1].min(), y[x == 1].max()], stats.norm(2, 2).interval(0.95))


def test_a_law_of_the_wrong_shape_is_refused_with_a_way_out():
    with pytest.raises(ValueError, match="index its batch"):
        ef.plot.density(ef.Normal([0.0, 1.0], 1.0))
    with pytest.raises(ValueError, match="take a marginal"):
        ef.plot.ellipses(ef.Normal(0.0, 1.0))
