"""Mixtures as distributions, against SciPy, and their fits, against scikit-learn and the conditions for a peak."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from sklearn.mixture import GaussianMixture

import expfam as ef

KEY = jax.random.key(0)
WEIGHTS, LOC, SCALE = np.array([0.5, 0.3, 0.2]), np.array([0.0, 1.5, 30.0]), np.array([1.0, 0.8, 0.5])
NORMALS = ef.Mixture(WEIGHTS, ef.Normal(LOC, SCALE))


def density(x):
    return stats.norm.pdf(np.asarray(x)[..., None], LOC, SCALE) @ WEIGHTS


def cdf(x):
    return stats.norm.cdf(np.asarray(x)[..., None], LOC, SCALE) @ WEIGHTS


def test_density_tails_and_moments():
    x, levels = np.array([-3.0, 0.7, 29.0]), np.array([1e-12, 0.3, 0.9])
    assert_allclose(NORMALS.prob(x), density(x), rtol=1e-12)
    assert_allclose(NORMALS.cdf(x), cdf(x), rtol=1e-12)
    assert_allclose(cdf(NORMALS.quantile(levels)), levels, rtol=1e-10)
    assert_allclose(NORMALS.variance(), WEIGHTS @ (LOC**2 + SCALE**2) - (WEIGHTS @ LOC) ** 2)
    assert_allclose(NORMALS.responsibilities(0.7), WEIGHTS * stats.norm.pdf(0.7, LOC, SCALE) / density(0.7))


def test_mode_and_entropy():
    peak = optimize.brentq(lambda x: (WEIGHTS * stats.norm.pdf(x, LOC, SCALE) * (LOC - x) / SCALE**2).sum(), 0, 1)
    assert_allclose(NORMALS.mode(), peak, rtol=1e-9)
    assert np.isnan(ef.Mixture([0.5, 0.5, 0.0], ef.Normal([-3.0, 3.0, 9.0], 1.0)).mode())
    entropy = integrate.quad(lambda x: -density(x) * np.log(density(x)), -10, 36, points=[0, 8, 20, 30], limit=200)[0]
    assert_allclose(NORMALS.entropy(), entropy, rtol=1e-8)


def test_draws_follow_each_element_of_a_batch():
    d = ef.Mixture([WEIGHTS, [0.0, 0.0, 1.0]], ef.Normal(LOC, SCALE))
    x = np.asarray(d.sample(KEY, 4000))
    assert (d.batch_shape, d[1].batch_shape, x.shape) == ((2,), (), (4000, 2))
    assert stats.kstest(x[:, 0], cdf).pvalue > 1e-3
    assert stats.kstest(x[:, 1], stats.norm(30, 0.5).cdf).pvalue > 1e-3


def test_draws_move_with_the_weights():
    def mean(w):
        return ef.Mixture(jnp.stack([w, 1 - w]), ef.Normal([1.0, 0.0], 1.0)).sample(KEY, 20_000).mean()

    assert_allclose(jax.jit(jax.grad(mean))(0.3), 1, rtol=0.03)


def test_components_of_different_families_and_supports():
    d, x = ef.Mixture([0.4, 0.6], [ef.Exponential(2.0), ef.Uniform(-1.0, 1.0)]), np.array([-2.0, -0.5, 0.5, 3.0])
    peers = stats.expon(scale=0.5), stats.uniform(-1, 2)
    assert_allclose(d.prob(x), 0.4 * peers[0].pdf(x) + 0.6 * peers[1].pdf(x))
    assert_allclose(d.cdf(x), 0.4 * peers[0].cdf(x) + 0.6 * peers[1].cdf(x))


def test_angles_share_the_first_components_circle():
    d, peers = ef.Mixture([0.4, 0.6], ef.VonMises([0.0, 3.0], 2.0)), [stats.vonmises(2.0, loc) for loc in (0, 3)]
    assert_allclose(d.cdf(1.0), np.dot([0.4, 0.6], [peer.cdf(1.0) - peer.cdf(-np.pi) for peer in peers]))


def test_vector_components():
    loc, covariance = np.array([[0.0, 0.0], [1.0, 0.5]]), np.array([[1.0, 0.3], [0.3, 2.0]])
    d = ef.Mixture([0.5, 0.5], ef.MultivariateNormal(loc, covariance))
    assert_allclose(d.covariance(), covariance + np.outer(loc[1], loc[1]) / 4)
    assert_allclose(d.mode(), loc[1] / 2, rtol=1e-8)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ef.Mixture([0.5, 0.6], ef.Poisson([1.0, 2.0])), "sum to 1"),
        (lambda: ef.Mixture([0.5, 0.5], ef.Poisson([1.0, 2.0, 3.0])), "2 weights, but 3 components"),
        (lambda: ef.Mixture([1.0], ef.Poisson(1.0)), "batch axis"),
        (lambda: ef.Mixture([0.5, 0.5], [ef.Poisson(1.0), ef.Exponential(1.0)]), "all discrete or all continuous"),
        (lambda: ef.Mixture.fit(ef.Normal, [1.0, np.nan], 2, key=KEY), r"x\[1\] is nan"),
        (lambda: ef.Mixture.fit(ef.Normal, [1.0, 2.0], 0, key=KEY), "num_components is 0"),
        (lambda: ef.Mixture.fit(ef.Normal, [1.0, 2.0], 2), "key="),
    ],
)
def test_bad_input_is_refused(call, words):
    with pytest.raises(ValueError, match=words):
        call()


@pytest.mark.slow
def test_gaussian_fit_matches_scikit_learn_near_and_far_apart():
    # There are rows enough for several blocks, and the far pair is beyond what one pivot resolves.
    rng = np.random.default_rng(0)
    noise = np.r_[rng.normal(size=(12_000, 2)), rng.normal(size=(6000, 2)) @ [[1.0, 0.6], [0.0, 0.5]]]
    for gap in (2.5, 1e7):
        x = noise + gap * (np.arange(18_000) >= 12_000)[:, None]
        fit = ef.Mixture.fit(ef.MultivariateNormal, x, 2, key=KEY, num_starts=2)
        peer = GaussianMixture(2, tol=1e-13, reg_covar=0, max_iter=1000, means_init=[[0, 0], [gap, gap]]).fit(x)
        assert_allclose(fit.weights, peer.weights_, atol=1e-5)
        assert_allclose(fit.components.loc, peer.means_, atol=1e-4, rtol=0)
        assert_allclose(fit.components.covariance_matrix, peer.covariances_, atol=1e-4)


def test_batched_fit_under_jit_with_weights_masks_and_trial_counts():
    rng = np.random.default_rng(1)
    n, weights, seen = rng.integers(5, 40, 300), rng.uniform(0, 2, 300), rng.random((300, 2)) < 0.9
    y = rng.binomial(n[:, None], np.where(rng.random((300, 2)) < 0.7, [0.2, 0.9], 0.6))

    @jax.jit
    def fit(y):
        return ef.Mixture.fit(ef.Binomial, y, 2, key=KEY, total_count=n, weights=weights, where=seen, report=True)

    found, report = fit(np.where(seen, y, np.nan))
    w, p = np.asarray(found.weights), np.asarray(found.components.probs)
    joint = w * stats.binom.pmf(y[..., None], n[:, None, None], p)
    counted = weights[:, None] * seen
    shares = counted[..., None] * joint / joint.sum(-1, keepdims=True)
    assert_allclose(p, [[0.2, 0.6], [0.9, 0.6]], atol=0.04)
    assert_allclose(w, shares.sum(0) / counted.sum(0)[:, None], atol=1e-6)
    assert_allclose(p, (shares * y[..., None]).sum(0) / (shares * n[:, None, None]).sum(0), atol=1e-6)
    assert_allclose(np.nanmax(report.log_likelihood, 1), (counted * np.log(joint.sum(-1))).sum(0))
    assert report.converged.all()


def test_components_agree_on_a_trial_count_that_varied():
    fit = ef.Mixture.fit(ef.Multinomial, [[2000, 0]] * 3 + [[0, 900]], 2, key=KEY, num_starts=1)
    assert_allclose(fit.components.total_count, [1, 1])
    assert_allclose(fit.weights, [0.75, 0.25])


def test_collapse_is_never_silent(capsys):
    def fit(x, **options):
        return ef.Mixture.fit(ef.Normal, x, 2, key=KEY, progress=True, **options)

    rng = np.random.default_rng(2)
    # A component can shrink onto the repeated value, where the likelihood has no limit.
    x = np.r_[rng.normal(0, 1, 30), rng.normal(8, 1, 28), [-4.0, -4.0]]
    found, report = fit(x, report=True)
    assert found.components.scale.min() > 0.5
    assert_allclose(found.log_prob(x).sum(), report.log_likelihood[report.best])
    assert "10/10" in capsys.readouterr().err
    assert "collapsed" in repr(report)

    two_values = np.repeat([1.0, 2.0], 30)
    with pytest.raises(ef.FitError, match="every start collapsed"):
        fit(two_values)
    found, report = fit(two_values, strict=False, report=True)
    assert np.isnan(found.weights).all() and report.collapsed.all()
    with pytest.warns(RuntimeWarning, match="still rising"):
        fit(x, max_iterations=2)


def test_fit_from_a_given_start_keeps_its_order():
    x = np.random.default_rng(3).gamma(np.repeat([3.0, 400.0], [100, 300]))
    start = ef.Mixture([0.5, 0.5], ef.Gamma([2.0, 100.0], 0.5))
    found = ef.Mixture.fit(ef.Gamma, x, 2, start=start)
    assert_allclose(found.components.concentration, [stats.gamma.fit(part, floc=0)[0] for part in (x[:100], x[100:])])
