"""Multivariate Gaussians: conditioning, filtering, matrix laws, and the digits and memory of their priors."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import expfam as ef

LOC = np.array([0.5, -1.0, 2.0])
COV = np.array([[1.5, -0.6, 0.2], [-0.6, 2.0, 0.9], [0.2, 0.9, 1.0]])
OTHER = np.array([[0.8, 0.3, -0.1], [0.3, 1.1, 0.2], [-0.1, 0.2, 0.6]])
ROWS = np.round(np.random.default_rng(0).multivariate_normal(LOC, COV, 6) * 1024) / 1024  # exact at an offset of 1e9
KEY = jax.random.key(0)
SIZES = np.array([2.00000001, 7.0, 1e4, 1e9, 1e15])


@pytest.fixture(autouse=True)
def _many_digits():
    with mp.workdps(70):
        yield


def exact(array):
    return mp.matrix(np.asarray(array).tolist())


def log_det(matrix):
    return mp.log(mp.det(matrix))


def trace(matrix):
    return sum(matrix[i, i] for i in range(matrix.rows))


def log_multigamma(a):
    return 1.5 * mp.log(mp.pi) + sum(mp.loggamma(a - i / 2) for i in range(3))


def multidigamma(a):
    return sum(mp.digamma(a - i / 2) for i in range(3))


def assert_matches(found, expected, rtol=1e-7):
    assert_allclose(found, np.array(expected, float), rtol=rtol)


def test_marginal_condition_and_affine_follow_the_textbook():
    joint = ef.MultivariateNormal([LOC, 2 * LOC], precision_matrix=np.linalg.inv(COV))
    assert_allclose(joint.marginal([-1, 0]).covariance_matrix[1], COV[np.ix_([2, 0], [2, 0])])
    rest, gain = joint.condition([1], [3.0]), COV[[0, 2], 1] / COV[1, 1]
    assert_allclose(rest.loc, [(k * LOC)[[0, 2]] + gain * (3 - k * LOC[1]) for k in (1, 2)])
    assert_allclose(rest.covariance_matrix[0], np.linalg.inv(np.linalg.inv(COV)[np.ix_([0, 2], [0, 2])]))
    image = joint.affine(OTHER[:2], 1.0)
    for mean, covariance in ((image.loc, image.covariance_matrix), ef.affine_moments(joint, OTHER[:2], [1, 1])):
        assert_allclose(mean[0], OTHER[:2] @ LOC + 1)
        assert_allclose(covariance[0], OTHER[:2] @ COV @ OTHER[:2].T)


def test_linear_gaussian_matches_the_information_form():
    matrix, offset, noise, x = OTHER[:2], LOC[:2], COV[1:, 1:], np.array([[0.3, 4.0], [1.0, -2.0]])
    model, prior = ef.LinearGaussian(matrix, offset, noise), ef.MultivariateNormal(LOC, COV)
    assert_allclose(model.marginal(prior).covariance_matrix, matrix @ COV @ matrix.T + noise)
    precision = np.linalg.inv(COV) + matrix.T @ np.linalg.solve(noise, matrix)
    pull = np.linalg.solve(COV, LOC)[:, None] + matrix.T @ np.linalg.solve(noise, (x - offset).T)
    assert_allclose(model.posterior(prior, x).loc, np.linalg.solve(precision, pull).T)
    assert_allclose(model.posterior(prior, x).precision_matrix[0], precision)


def test_a_stiff_kalman_filter_stays_positive_definite():
    """With no drift to speak of, the filter is least squares for a line, whose covariance is known."""
    steps, noise = 100_000, 1e-8
    drift = ef.LinearGaussian([[1.0, 1.0], [0.0, 1.0]], np.zeros(2), 1e-60 * np.eye(2))
    gauge = ef.LinearGaussian([[1.0, 0.0]], [0.0], [[noise]])

    def step(state, y):
        state = gauge.posterior(drift.marginal(state), y)
        return state, jnp.diagonal(state.scale_tril)

    start = ef.MultivariateNormal(np.zeros(2), 1e12 * np.eye(2))
    last, pivots = jax.lax.scan(step, start, 0.5 * np.arange(steps)[:, None])
    assert np.all(np.asarray(pivots) > 0)
    assert_allclose(last.loc, [0.5 * (steps - 1), 0.5])
    assert_allclose(last.variance()[1], 12 * noise / (steps * (steps**2 - 1)), rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda d: ef.MultivariateNormal(LOC, [COV, -COV]), r"covariance_matrix\[1\](?s:.*)positive definite"),
        (lambda d: ef.MultivariateNormal(LOC, np.tril(COV)), "symmetric"),
        (lambda d: ef.Wishart([3.0, 2.0], COV), r"df\[1\] is 2.*above 2"),
        (lambda d: ef.NormalInverseWishart(LOC, 1.0, 1.5, COV), "df is 1.5"),
        (lambda d: ef.LKJ.from_natural(1.0), "dimension="),
        (lambda d: d.marginal([0, -3]), "repeated"),
        (lambda d: d.marginal([3]), "3 coordinates"),
        (lambda d: d.condition([0, 1, 2], LOC), "every coordinate"),
        (lambda d: d.condition([0], [np.nan]), r"values\[0\] is nan"),
        (lambda d: d.affine([LOC, 3 * LOC]), "linearly dependent"),
        (lambda d: d.affine(np.ones((4, 3))), "more rows"),
        (lambda d: ef.LinearGaussian(np.eye(2), LOC, COV), "each row of matrix"),
        (lambda d: ef.LinearGaussian(np.eye(2), LOC[:2], np.eye(2)).marginal(d), "2 columns"),
    ],
)
def test_bad_input_is_explained(call, words):
    with pytest.raises(ValueError, match=words):
        call(ef.MultivariateNormal(LOC, COV))


def test_too_small_a_df_is_nan_when_traced():
    found = jax.jit(lambda df: ef.Wishart(df, COV).mean()[:, 0, 0])(np.array([1.5, 4.0]))
    assert_allclose(found, [np.nan, 6.0])


def test_singular_data_never_fit():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(8, 400, 3)) * 10 ** rng.uniform(-3, 3, (400, 3))
    x[:, :100, 1] = x[:, :100, 0] * (1 + 1e-4 * rng.normal(size=(8, 100)))  # so that the last pivot looks sound
    x[:, :200, 2] = 7 * (x[:, :200, 0] - x[:, :200, 1])
    where = np.arange(8)[:, None] < np.repeat([8, 8, 3, 8], 100)
    fits = ef.MultivariateNormal.fit(x, where=where, strict=False)
    assert np.isnan(fits.scale_tril[:300, 0, 0]).all()
    assert_allclose(fits.covariance_matrix[300:], [np.cov(x[:, i].T, bias=True) for i in range(300, 400)])
    with pytest.raises(ef.FitError, match=r"too few rows.*collinear"):
        ef.MultivariateNormal.fit(x, where=where)


def test_wide_groups_each_keep_their_own_offset():
    rng = np.random.default_rng(2)
    codes, weights = rng.choice([0, 2, 3], 200, p=[0.7, 0.15, 0.15]), rng.uniform(size=200)
    x = rng.normal(size=(200, 10)) + 1e9 * codes[:, None]
    fits = ef.MultivariateNormal.fit(x, weights=weights, groups=codes, num_groups=5, strict=False)
    for code in (0, 2, 3):
        own = codes == code
        expected = np.cov((x[own] - 1e9 * code).T, aweights=weights[own], bias=True)
        assert_allclose(fits.covariance_matrix[code], expected, atol=1e-12)
    assert np.isnan(np.asarray(fits.scale_tril)[[1, 4]]).all()


def test_a_wide_batch_sums_as_a_narrow_one_does():
    rng = np.random.default_rng(3)
    x, weights = 1e9 + rng.normal(size=(13, 600, 3)), rng.uniform(size=(13, 600))
    where = rng.uniform(size=(13, 600)) < 0.8
    where[:, 0], x[~where] = False, np.nan
    model = ef.Conjugate(ef.MultivariateNormal, ef.NormalInverseWishart(1e9 + LOC, 2.0, 5.0, COV))
    wide, narrow = (model.update(x[:, :k], weights=weights[:, :k], where=where[:, :k]) for k in (600, 9))
    assert_allclose(wide.log_evidence()[:9], narrow.log_evidence(), rtol=1e-12)
    x[4, 7, 1], where[4, 7] = np.inf, True
    with pytest.raises(ValueError, match=r"x\[4, 7\]"):
        model.update(x, weights=weights, where=where)


@pytest.mark.slow
def test_a_thousand_dimensions_take_memory_for_a_few_matrices():
    def everything(x, codes, scale):
        fit = ef.MultivariateNormal.fit(x)
        prior = ef.NormalInverseWishart(x[0], 1.0, 1002.0, scale_tril=scale)
        model = ef.Conjugate(ef.MultivariateNormal, prior).update(x, groups=codes, num_groups=2)
        scores = fit.log_prob(x), fit.entropy(), fit.kl_divergence(model.map())
        return scores, model.log_evidence(), model.predictive().log_prob(x[0]), model.posterior.kl_divergence(prior)

    shapes = map(jax.ShapeDtypeStruct, ((2000, 1000), (2000,), (1000, 1000)), (float, int, float))
    assert jax.jit(everything).lower(*shapes).compile().memory_analysis().temp_size_in_bytes < 50 * 8e6


@pytest.mark.parametrize("family", [ef.Wishart, ef.InverseWishart])
def test_wisharts_keep_their_digits(family):
    power = 1 if family is ef.Wishart else -1
    own, dfs = family(SIZES, COV), SIZES * (1 + SIZES**-0.5)
    other = family(dfs, COV + OTHER / np.sqrt(SIZES)[:, None, None])
    x = other.scale * SIZES[:, None, None] ** power
    expected = []
    for i, df in enumerate(SIZES):
        a, c, value = mp.mpf(df) / 2, mp.mpf(dfs[i]) / 2, exact(x[i])
        s, t = ((exact(d.scale_tril[i]) * exact(d.scale_tril[i]).T) ** power for d in (own, other))
        mean_log_det = multidigamma(a) + log_det(2 * s)
        normalizer = log_multigamma(a) + a * log_det(2 * s)
        density = (power * a - 2) * log_det(value) - trace(s**-1 * value**power) / 2 - normalizer
        entropy = normalizer + 3 * a - (a - 2 * power) * mean_log_det
        kl = (a - c) * mean_log_det + a * (trace(t**-1 * s) - 3) + log_multigamma(c) + c * log_det(2 * t) - normalizer
        expected.append([density, entropy, kl])
    assert_matches(np.transpose([own.log_prob(x), own.entropy(), own.kl_divergence(other)]), expected)


def test_student_t_keeps_its_digits():
    dfs = np.append(SIZES, 1e-8)
    law, gap = ef.MultivariateStudentT(dfs, 1e9 + LOC, COV), exact(ROWS[0] - LOC)
    expected = []
    for df in map(mp.mpf, dfs):
        normalizer = mp.loggamma(df / 2) - mp.loggamma(df / 2 + 1.5) + log_det(df * mp.pi * exact(COV)) / 2
        density = -(df + 3) / 2 * mp.log(1 + (gap.T * exact(COV) ** -1 * gap)[0] / df) - normalizer
        expected.append([density, normalizer + (df + 3) / 2 * (mp.digamma(df / 2 + 1.5) - mp.digamma(df / 2))])
    assert_matches(np.transpose([law.log_prob(1e9 + ROWS[0]), law.entropy()]), expected, 1e-11)


def test_lkj_keeps_its_digits():
    def log_normalizer(eta):  # equation 16 of Lewandowski, Kurowicka and Joe
        return sum(k * ((2 * eta - 2 + k) * mp.log(2) + mp.log(mp.beta(*[eta + (k - 1) / 2] * 2))) for k in (1, 2))

    etas = np.append(SIZES, 1e-8)
    law, x = ef.LKJ(3, etas), np.eye(3) + (1 - np.eye(3)) * OTHER / np.sqrt(1 + etas)[:, None, None]
    expected = []
    for eta, value in zip(map(mp.mpf, etas), x, strict=True):
        here, slope = log_normalizer(eta), mp.diff(log_normalizer, eta, h=eta * 1e-15)
        kl = log_normalizer(2 * eta) - here - eta * slope
        expected.append([(eta - 1) * log_det(exact(value)) - here, here - (eta - 1) * slope, kl])
    assert_matches(np.transpose([law.log_prob(x), law.entropy(), law.kl_divergence(ef.LKJ(3, 2 * etas))]), expected)
    assert_allclose(ef.LKJ.from_mean_parameters(law.mean_parameters(), dimension=3).concentration, etas)


def joint_evidence(loc, kappa, df, scale, x):
    n, kappa, df = len(x), mp.mpf(kappa), mp.mpf(df)
    gaps = exact(x) - mp.ones(n, 1) * exact(loc).T
    after = scale + gaps.T * (mp.eye(n) - mp.ones(n) / (kappa + n)) * gaps
    value = (
        log_multigamma((df + n) / 2) - log_multigamma(df / 2) + (df * log_det(scale) - (df + n) * log_det(after)) / 2
    )
    return value + 1.5 * (mp.log(kappa / (kappa + n)) - n * mp.log(mp.pi))


@pytest.mark.parametrize("family", [ef.NormalWishart, ef.NormalInverseWishart])
def test_joint_priors_keep_their_digits(family):
    power = 1 if family is ef.NormalWishart else -1
    cases = [(kappa, df, offset, offset) for kappa in (1e-8, 2.0, 1e15) for df in SIZES for offset in (0, 1e9)]
    cases += [(kappa, 5.0, 0.0, 1e9) for kappa in (1e-8, 1.0, 100.0)]  # a prior that is far from the data
    kappa, df, centre, offset = np.transpose(cases)
    prior = family(centre[:, None] + LOC, kappa, df, OTHER * df[:, None, None] ** -power)
    x = ROWS[:, None] + offset[:, None]
    model = ef.Conjugate(ef.MultivariateNormal, prior).update(x[:5])
    scales = [(exact(factor) * exact(factor).T) ** -power for factor in np.asarray(prior.scale_tril)]
    before, after = (
        np.array([joint_evidence(centre[i] + LOC, kappa[i], df[i], scales[i], x[:n, i]) for i in range(len(df))])
        for n in (5, 6)
    )
    assert_matches(model.log_evidence(), before)
    assert_matches(model.predictive().log_prob(x[5]), after - before)


def test_joint_entropy_and_kl_keep_their_digits():
    def normalizer(kappa, df, scale):
        return log_multigamma(df / 2) + df / 2 * log_det(2 * scale) - 1.5 * mp.log(kappa / (2 * mp.pi))

    step = SIZES**-0.5
    own = ef.NormalWishart(1e9 + LOC, SIZES, SIZES, COV)
    other = ef.NormalWishart(1e9 + LOC + step[:, None], SIZES * (1 + step), SIZES + 1, COV)
    scale, expected = exact(own.scale_tril[0]) * exact(own.scale_tril[0]).T, []
    for size, kappa, df, gap in zip(SIZES, *map(np.asarray, (other.kappa, other.df, other.loc - own.loc)), strict=True):
        size, kappa, df, gap = mp.mpf(size), mp.mpf(kappa), mp.mpf(df), exact(gap)
        mean_log_det = multidigamma(size / 2) + log_det(2 * scale)
        entropy = normalizer(size, size, scale) - (size - 3) / 2 * mean_log_det + 1.5 * (size + 1)
        apart = kappa * (3 / size + size * (gap.T * scale * gap)[0]) / 2
        cross = normalizer(kappa, df, scale) - (df - 3) / 2 * mean_log_det + 1.5 * size + apart
        expected.append([entropy, cross - entropy])
    assert_matches(np.transpose([own.entropy(), own.kl_divergence(other)]), expected)


@pytest.mark.slow
@pytest.mark.parametrize("family", [ef.Wishart, ef.InverseWishart])
def test_wishart_fits_recover_df_or_fail(family):
    law = family(np.array([2.001, 2.5, 7.0, 1e6]), COV)
    assert_allclose(family.from_mean_parameters(law.mean_parameters()).df, law.df)
    assert_allclose(family.from_mean_parameters(law.mean_parameters(), scale=COV).df, law.df)
    with pytest.raises(ef.FitError):
        family.fit([COV, COV])


def test_a_gaussian_prior_on_the_mean_keeps_its_digits():
    variances, centres = np.array([1e-15, 1.0, 1e8, 1e20]), np.array([1e9, 1e9, 1e9, 0])
    prior = ef.MultivariateNormal(centres[:, None] + LOC, variances[:, None, None] * OTHER)
    model = ef.Conjugate(ef.MultivariateNormal, prior, precision_matrix=np.linalg.inv(COV))
    expected = []
    for variance, centre in zip(variances, centres, strict=True):
        covariance = exact(np.kron(np.eye(2), COV)) + mp.mpf(variance) * exact(np.kron(np.ones((2, 2)), OTHER))
        gap = exact((ROWS[:2] + (1e9 - centre) - LOC).ravel())
        expected.append(-(log_det(2 * mp.pi * covariance) + (gap.T * covariance**-1 * gap)[0]) / 2)
    assert_matches(model.update(1e9 + ROWS[:2, None]).log_evidence(), expected)


@pytest.mark.parametrize("family", [ef.Wishart, ef.InverseWishart])
def test_a_known_mean_is_a_joint_prior_that_is_sure_of_it(family):
    power = 1 if family is ef.Wishart else -1
    prior = family(SIZES, OTHER * SIZES[:, None, None] ** -power)
    model = ef.Conjugate(ef.MultivariateNormal, prior, loc=1e9 + LOC).update(1e9 + ROWS[:, None])
    scales = [(exact(factor) * exact(factor).T) ** -power for factor in np.asarray(prior.scale_tril)]
    assert_matches(model.log_evidence(), [joint_evidence(LOC, 1e40, *p, ROWS) for p in zip(SIZES, scales, strict=True)])


def test_expected_log_prob_ignores_an_offset_with_or_without_data():
    offsets, seen = np.array([0, 1e9])[:, None, None], np.arange(6)[:, None, None] < np.array([0, 6])
    model = ef.Conjugate(ef.MultivariateNormal, ef.NormalWishart(offsets + LOC, 2.0, 5.0, COV))
    model = model.update(ROWS[:, None, None] + offsets, where=seen)
    near, far = model.expected_log_prob(offsets + ROWS[0])
    assert_allclose(far, near)


def test_the_update_has_its_true_slope_at_zero_weight():
    model = ef.Conjugate(ef.MultivariateNormal, ef.NormalInverseWishart(LOC, 2.0, 5.0, COV))
    slope = jax.jit(jax.jacfwd(lambda w: model.update(ROWS[:1], weights=w[None]).posterior.scale))(0.0)
    assert_allclose(slope, np.outer(ROWS[0] - LOC, ROWS[0] - LOC))


def test_bartlett_draws_have_the_right_moments_and_slopes():
    def mean_draw(df):
        draws = ef.Wishart(df, COV).sample(KEY, 40_000)
        return draws.mean(0), draws.var(0)

    (mean, variance), (slope, _) = jax.jit(lambda df: jax.jvp(mean_draw, (df,), (1.0,)))(4.5)
    assert_allclose(mean, 4.5 * COV, atol=0.1)
    assert_allclose(variance, stats.wishart(4.5, COV).var(), rtol=0.06)
    assert_allclose(slope, COV, atol=0.02)


def test_every_lkj_correlation_is_a_stretched_beta():
    draws = np.asarray(ef.LKJ(4, 0.7).sample(KEY, 5000))
    for i, j in zip(*np.tril_indices(4, -1), strict=True):
        assert stats.kstest(draws[:, i, j], stats.beta(1.7, 1.7, -1, 2).cdf).pvalue > 1e-3
