"""LinearRegression and its joint priors, against SciPy, mpmath, statsmodels and Bayes' identity."""

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.datasets import longley
from statsmodels.regression.linear_model import OLS

import expfam as ef

RNG = np.random.default_rng(0)
X, Y, W = RNG.normal(size=(9, 2)), RNG.normal(size=(9, 2)), RNG.integers(1, 4, 9)
y = Y[:, 0]
LOC, LOCS = np.array([1.0, -2.0]), np.array([[1.0, 0.3], [-2.0, 0.5], [0.2, 0.1]])
COVARIANCE, SCALE = np.array([[2.0, 0.7], [0.7, 1.0]]), np.array([[1.5, -0.4], [-0.4, 0.8]])
PRECISION, X3, PRECISION3 = np.linalg.inv(COVARIANCE), np.column_stack([X, np.ones(9)]), np.eye(3) + 0.3
GAUSSIAN = ef.MultivariateNormal(LOC, COVARIANCE)
VECTOR = ef.MultivariateNormalInverseGamma(LOC, PRECISION, 3.0, 2.0)
MATRIX = ef.MatrixNormalInverseWishart(LOCS, PRECISION3, 6.0, SCALE)
KNOWN, UNKNOWN, SEVERAL = ef.LinearRegression(GAUSSIAN, 0.7), ef.LinearRegression(VECTOR), ef.LinearRegression(MATRIX)
REFERENCE = ef.LinearRegression(ef.Jeffreys(independent=True))
KEY = jax.random.key(0)


def close(actual, expected, rtol=1e-10):
    for a, b in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert_allclose(a, b, rtol, atol=1e-12, equal_nan=False)


def student_evidence(X, y):
    return stats.multivariate_t(X @ LOC, 2 / 3 * (np.eye(len(y)) + X @ COVARIANCE @ X.T), df=6).logpdf(y)


def matrix_density(law, B, noise):
    given = stats.matrix_normal(law.loc, np.linalg.inv(law.precision_matrix), noise).logpdf(B)
    return given + stats.invwishart(float(law.df), law.scale).logpdf(noise)


def test_known_noise_that_differs_by_row():
    scales = np.linspace(0.3, 2, 9)
    model = ef.LinearRegression(GAUSSIAN).update(X, y, scale=scales)
    covariance = np.linalg.inv(PRECISION + X.T / scales**2 @ X)
    loc = covariance @ (PRECISION @ LOC + X.T @ (y / scales**2))
    close((model.posterior.loc, model.posterior.covariance_matrix), (loc, covariance))
    close(model.log_evidence(), stats.multivariate_normal(X @ LOC, np.diag(scales**2) + X @ COVARIANCE @ X.T).logpdf(y))
    ahead = model.predictive(X, scale=scales)
    close((ahead.loc, ahead.scale**2), (X @ loc, scales**2 + np.diag(X @ covariance @ X.T)))


def test_map_is_ridge_regression():
    fit = ef.LinearRegression(ef.MultivariateNormal(np.zeros(2), 4 * np.eye(2)), 0.7).update(X, y).map()
    ridge = np.linalg.solve(X.T @ X + 0.7**2 / 4 * np.eye(2), X.T @ y)
    close((fit.coefficients, fit(X).loc, fit(X).scale), (ridge, X @ ridge, 0.7))


def test_unknown_noise():
    model = UNKNOWN.update(X, y)
    close(model.log_evidence(), student_evidence(X, y))
    b, variance = np.array([0.2, -0.4]), 1.3
    prior = stats.multivariate_normal(LOC, variance * COVARIANCE).logpdf(b) + stats.invgamma(3, scale=2).logpdf(
        variance
    )
    joint = prior + stats.norm(X @ b, variance**0.5).logpdf(y).sum()
    close(model.posterior.log_prob((b, variance)), joint - student_evidence(X, y))
    early = UNKNOWN.update(X[:4], y[:4])
    close(early.log_predictive(X[4:], y[4:]), student_evidence(X, y) - student_evidence(X[:4], y[:4]))
    close(early.predictive(X[4]).log_prob(y[4]), student_evidence(X[:5], y[:5]) - student_evidence(X[:4], y[:4]))


@pytest.mark.slow
def test_several_outputs_obey_bayes_identity():
    model, B, noise = SEVERAL.update(X3, Y), LOCS[::-1] / 2, COVARIANCE
    joint = matrix_density(MATRIX, B, noise) + stats.multivariate_normal(cov=noise).logpdf(Y - X3 @ B).sum()
    close(model.log_evidence(), joint - matrix_density(model.posterior, B, noise))
    close(model.predictive(X3[0]).log_prob(Y[1]), model.log_predictive(X3[:1], Y[1:2]))
    fit = model.map()
    slopes = jax.grad(model.posterior.log_prob)((fit.coefficients, fit.covariance_matrix))
    close(slopes, (0, 0))
    close(fit(X3).loc, X3 @ model.posterior.loc)


def test_weights_masks_and_groups():
    hidden = np.arange(9) == 3
    groups = np.array([0, 1, 0, 0, 0, 0, 0, 2, 2])
    model = UNKNOWN.update(
        np.where(hidden[:, None], np.nan, X), y, weights=W, where=~hidden, groups=groups, num_groups=4
    )
    repeated = [np.repeat(np.arange(9), W * ~hidden * chosen) for chosen in (*(groups == g for g in range(3)), True)]
    expected = [student_evidence(X[rows], y[rows]) for rows in repeated]
    close(model.log_evidence(), np.array([*expected[:3], 0]))
    close(model.pool().log_evidence(), expected[3])


def test_forget_merge_and_remove():
    whole, early, late = UNKNOWN.update(X, y), UNKNOWN.update(X[:4], y[:4]), UNKNOWN.update(X[4:], y[4:])
    close(early.merge(late).posterior, whole.posterior)
    close(whole.forget(2.0).log_evidence(), student_evidence(np.tile(X, (2, 1)), np.tile(y, 2)))
    model = whole
    for n in range(8, 0, -1):
        model = model.remove(X[n : n + 1], y[n : n + 1])
        close(model.log_evidence(), student_evidence(X[:n], y[:n]))
    model = model.remove(X[:1], y[:1])
    close(model.posterior, VECTOR)
    assert model.log_evidence() == 0
    for rows, values in [(X, y), (X[:4], y[:4] / 2), (X[:1], y[:1] + 50)]:
        with pytest.raises(ValueError, match="never added"):
            early.remove(rows, values)


def test_removing_from_fewer_rows_than_columns_keeps_the_digits():
    for rows in np.random.default_rng(1).normal(size=(20, 9, 3)):
        model = UNKNOWN.update(rows[:, :2], rows[:, 2])
        for row in rows[:0:-1, None]:
            model = model.remove(row[:, :2], row[:, 2])
        close(model.log_evidence(), student_evidence(rows[:1, :2], rows[:1, 2]))


@pytest.mark.slow
def test_expectation():
    model = UNKNOWN.update(X, y)
    precision = PRECISION + X.T @ X
    loc = np.linalg.solve(precision, PRECISION @ LOC + X.T @ y)
    variance = (2 + (y @ y + LOC @ PRECISION @ LOC - loc @ precision @ loc) / 2) / (3 + 9 / 2 - 1)
    found = model.expectation(lambda fit: (jnp.outer(fit.coefficients, fit.coefficients), fit.scale**2))
    close(found, (np.outer(loc, loc) + variance * np.linalg.inv(precision), variance), 1e-6)


def test_arms_in_a_scan():
    arms = np.arange(9) % 2
    start = ef.LinearRegression(VECTOR, batch_shape=2)
    model = jax.lax.scan(lambda m, row: (m.at[row[0]].observe(*row[1:]), None), start, (arms, X, y))[0]
    close(model[1].log_evidence(), student_evidence(X[1::2], y[1::2]))


def test_frames_and_streams():
    expected = student_evidence(X, y)
    close(UNKNOWN.update(pd.DataFrame(X, index=range(9, 0, -1)), pd.Series(y)).log_evidence(), expected)
    close(UNKNOWN.update(pl.DataFrame(X), pl.Series(y)).log_evidence(), expected)
    close(UNKNOWN.update(iter([(X[:4], y[:4]), (X[4:], y[4:])])).log_evidence(), expected)


def test_longley_agrees_with_the_classical_analysis():
    data = longley.load()
    design = np.column_stack([np.ones(16), data.exog])
    classical, model = OLS(np.asarray(data.endog), design).fit(), REFERENCE.update(design, data.endog)
    coefficients = model.posterior.marginals()[0]
    close((coefficients.loc, coefficients.df), (classical.params, 9), 1e-9)
    close(np.sqrt(np.diag(coefficients.scale)), classical.bse, 1e-9)


def test_a_polynomial_of_degree_ten_keeps_the_digits_of_qr():
    t = np.random.default_rng(1).permutation(np.linspace(-9, -3, 80))
    design, values = np.vander(t, 11, increasing=True), np.tanh(t + 6) + 0.01 * np.sin(40 * t)
    with mpmath.workdps(60):
        exact = np.array(mpmath.lu_solve(mpmath.matrix(design), mpmath.matrix(values)).tolist(), float)[:, 0]
    chunks = REFERENCE.update(iter(zip(np.split(design, 10), np.split(values, 10), strict=True)))
    grouped = REFERENCE.update(design, values, groups=np.arange(80) % 2).pool()
    removed = chunks.update(design[:8], values[:8] + 0.01).remove(design[:8], values[:8] + 0.01)
    # A backward-stable solver errs by eps × the condition number (5e9), on columns of unit length.
    norms = np.linalg.norm(design, axis=0)
    bound = np.finfo(float).eps * np.linalg.cond(design / norms) * np.linalg.norm(norms * exact)
    for model in (REFERENCE.update(design, values), chunks, grouped, removed):
        assert np.linalg.norm(norms * (model.posterior.loc - exact)) < bound


def test_jeffreys_priors():
    loc, squares = np.linalg.lstsq(X3, Y)[:2]
    joint = ef.LinearRegression(ef.Jeffreys()).update(X3, y).posterior
    close((joint.loc, joint.precision_matrix, joint.alpha, joint.beta), (loc[:, 0], X3.T @ X3, 4.5, squares[0] / 2))
    known = ef.LinearRegression(ef.Jeffreys(), 0.7).update(X3, y).posterior
    close((known.loc, known.precision_matrix), (loc[:, 0], X3.T @ X3 / 0.49))
    several = ef.LinearRegression(ef.Jeffreys(independent=True), num_outputs=2).update(X3, Y).posterior
    close((several.loc, several.df, several.scale), (loc, 6, (Y - X3 @ loc).T @ (Y - X3 @ loc)))
    close(REFERENCE.update(X3, X3 @ LOCS[:, 0]).posterior.loc, LOCS[:, 0])


def test_improper_posteriors_are_errors():
    collinear = REFERENCE.update(np.column_stack([X, 0.3 * X[:, 0] - X[:, 1] / 7]), y)
    for model, reason in [
        (collinear, "collinear"),
        (REFERENCE.update(X3[:3], y[:3]), "few rows"),
        (REFERENCE, "no data"),
    ]:
        with pytest.raises(ValueError, match=f"improper.*{reason}"):
            model.posterior  # noqa: B018
    with pytest.raises(ValueError, match="improper"):
        REFERENCE.update(X3, y).log_evidence()
    with pytest.raises(ef.FitError):
        collinear.map()
    assert np.isnan(collinear.map(strict=False).coefficients).all()


def test_evidence_under_tight_and_vague_priors():
    strengths = np.array([1e-8, 1.0, 1e15])
    design = np.column_stack([X[:, 0], 2 * X[:, 0]])
    prior = ef.MultivariateNormalInverseGamma(LOC, strengths[:, None, None] * PRECISION, strengths, strengths)
    expected = []
    with mpmath.workdps(60):
        A, r = mpmath.matrix(design), mpmath.matrix(y) - mpmath.matrix(design) * mpmath.matrix(LOC)
        for k in map(mpmath.mpf, strengths):
            shape = mpmath.eye(9) + A * mpmath.matrix(COVARIANCE) * A.T / k
            distance = (r.T * mpmath.lu_solve(shape, r))[0]
            volume = mpmath.log(mpmath.det(shape)) / 2 + 4.5 * mpmath.log(2 * mpmath.pi * k)
            gammas = mpmath.loggamma(k + 4.5) - mpmath.loggamma(k)
            expected.append(float(gammas - volume - (k + 4.5) * mpmath.log1p(distance / (2 * k))))
    close(ef.LinearRegression(prior).update(design[:, None], y[:, None]).log_evidence(), np.array(expected))


@pytest.mark.slow
def test_derivatives_where_the_data_lose_rank():
    def ours(loc, log_spread, scale, X, y):
        prior = ef.MultivariateNormal(loc, scale_tril=jnp.exp(log_spread) * np.linalg.cholesky(COVARIANCE))
        return ef.LinearRegression(prior, scale).update(X, y).log_evidence()

    def dense(loc, log_spread, scale, X, y):
        covariance = scale**2 * jnp.eye(2) + jnp.exp(2 * log_spread) * X @ COVARIANCE @ X.T
        return jax.scipy.stats.multivariate_normal.logpdf(y, X @ loc, covariance)

    def derivatives(f):
        both = lambda *at: (jax.grad(f, range(5))(*at), jax.grad(jax.grad(f, 1), 1)(*at))  # noqa: E731
        designs = np.stack([X[:2], [[1.0, 2.0], [2.0, 4.0]], np.zeros((2, 2))])
        return jax.jit(jax.vmap(both, (None, None, None, 0, None)))(LOC, 0.3, 0.7, designs, y[:2])

    close(derivatives(ours), derivatives(dense))


@pytest.mark.slow
def test_slope_of_several_outputs_with_one_row():
    def evidence(t):
        prior = ef.MatrixNormalInverseWishart(t * LOCS, t * PRECISION3, 6 * t, SCALE + t * COVARIANCE)
        return ef.LinearRegression(prior).observe(t * X3[0], Y[0] + t).log_evidence()

    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(evidence)))(1 + np.array([-1e-5, 0, 1e-5]))
    close(slopes[1], (values[2] - values[0]) / 2e-5, 1e-7)


@pytest.mark.parametrize(("model", "design", "values"), [(KNOWN, X, y), (UNKNOWN, X, y), (SEVERAL, X3, Y)])
def test_draws_average_to_the_predictive(model, design, values):
    model = model.update(design, values)
    logs = np.asarray(model.sample(KEY, 20_000)(design[0]).log_prob(values[0]))
    assert abs(logs.mean() - model.expected_log_prob(design[0], values[0])) < 4 * stats.sem(logs)
    density = np.exp(logs)
    assert abs(density.mean() - model.predictive(design[0]).prob(values[0])) < 4 * stats.sem(density)


@pytest.mark.parametrize("law", [VECTOR, MATRIX])
def test_shortcuts_of_the_joint_laws_match_their_four_functions(law):
    other = jax.tree.map(lambda leaf: 1.2 * leaf, law)

    @jax.jit
    def pairs(law, other):
        def inner(a, b):
            return sum(jnp.vdot(u, v) for u, v in zip(a, b, strict=True))

        theta, target, x = law.natural_parameters(), other.natural_parameters(), other.mode()
        partition, mean = jax.value_and_grad(law.log_partition)(theta)
        entropy = partition - inner(theta, mean) - law.log_base_measure(x)
        density = law.log_base_measure(x) + inner(theta, law.sufficient_statistics(x)) - partition
        cross = law.log_partition(target) - inner(target, mean) - law.log_base_measure(x)
        derived = mean, entropy, density, cross - entropy, law, law
        inverses = type(law).from_natural(theta), type(law).from_mean_parameters(mean)
        return (law.mean_parameters(), law.entropy(), law.log_prob(x), law.kl_divergence(other), *inverses), derived

    close(*pairs(law, other), 1e-9)


def test_matrix_law_and_its_marginal():
    marginal, B = MATRIX.marginals()[0], LOCS[::-1]
    close(MATRIX.log_prob((B, COVARIANCE)), matrix_density(MATRIX, B, COVARIANCE))
    given = stats.invwishart(9.0, SCALE + (B - LOCS).T @ PRECISION3 @ (B - LOCS)).logpdf(COVARIANCE)
    close(marginal.log_prob(B), matrix_density(MATRIX, B, COVARIANCE) - given)
    draws = marginal.sample(KEY, 40_000)
    logs, squares = np.asarray(marginal.log_prob(draws)), (np.asarray(draws) - LOCS) ** 2
    assert abs(logs.mean() + marginal.entropy()) < 4 * stats.sem(logs)
    assert np.all(abs(squares.mean(0) - marginal.variance()) < 4 * stats.sem(squares))
    close(ef.MatrixNormalInverseWishart.from_unconstrained(MATRIX.unconstrained(), num_outputs=2), MATRIX)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: UNKNOWN.update(X, np.where(np.arange(9) == 4, np.nan, y)), r"y\[4\] is nan"),
        (lambda: UNKNOWN.update(np.where(np.arange(9)[:, None] == 2, np.inf, X), y), r"X\[2\] is \[inf, inf\]"),
        (lambda: UNKNOWN.update(X3, y), "2 columns"),
        (lambda: UNKNOWN.update(y, y), "for one feature"),
        (lambda: REFERENCE.broadcast((2,)).at[0], "num_features="),
        (lambda: UNKNOWN.update(X, y[:3]), "9 rows"),
        (lambda: UNKNOWN.update(X, y, scale=1.0), "over the noise"),
        (lambda: UNKNOWN.predictive([np.nan, 0.0]), r"X\[0\] is nan"),
        (lambda: UNKNOWN.merge(KNOWN), "do not combine"),
        (lambda: ef.LinearRegression(GAUSSIAN).update(X, y), "scale="),
        (lambda: KNOWN.update(X, y, scale=-np.ones(9)), r"scale\[0\] is -1"),
        (lambda: ef.MatrixNormalInverseWishart(LOCS, PRECISION3, 0.5, SCALE), "df is 0.5"),
        (lambda: ef.MatrixNormalInverseWishart(LOCS, PRECISION, 3.0, SCALE), "p × p"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_one_nearly_collinear_regression_among_others_under_nested_batches():
    rng = np.random.default_rng(2)
    design, values = rng.normal(size=(4, 12, 2, 3, 2)), rng.normal(size=(12, 2, 3))
    design[1, :, 0, 2] += 1e6
    found = jax.vmap(lambda X: REFERENCE.update(X, values).posterior.loc)(design)
    for outer, i, j in np.ndindex(4, 2, 3):
        close(found[outer, i, j], np.linalg.lstsq(design[outer, :, i, j], values[:, i, j])[0], rtol=1e-7)
