"""The incomplete gamma and beta functions and their inverses, against mpmath and SciPy."""

import itertools

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from expfam.numerics.incomplete_beta import beta_quantile, beta_tails
from expfam.numerics.incomplete_gamma import gamma_quantile, gamma_tails
from expfam.numerics.tail_expansions import blockwise

SHAPES = [1e-8, 0.04, 0.06, 1.0, 3.0, 41.5, 999.0, 1001.0, 1e7, 1e15]
MASSES = [1e-200, 1e-9, 2e-3, 0.27, 0.5]
SIZE = 600


def run(f, *columns):
    """Pads to one length, so that each function is compiled once."""
    columns = np.broadcast_arrays(*(np.asarray(column, float) for column in columns))
    padded = [np.resize(column, SIZE) for column in columns]
    return np.asarray(jax.vmap(f)(*padded))[..., : columns[0].size]


def exact_beta(a, b, x):
    """Both tails for x ≤ 1/2, by the hypergeometric series or, for two large shapes, by quadrature."""
    a, b, x = map(mp.mpf, (a, b, x))
    log_beta = mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)

    def log_kernel(x):
        return a * mp.log(x) + b * mp.log1p(-x) - log_beta

    if min(a, b) < 2000:
        lower = mp.exp(log_kernel(x)) / a * mp.hyp2f1(a + b, 1, a + 1, x, maxterms=10**5)
        return lower, 1 - lower
    gap, front = a - (a + b) * x, log_kernel(x)
    step = (-1 if gap > 0 else 1) * x * (1 - x) / (abs(gap) + mp.sqrt(a * b / (a + b)))

    def density(t):
        with mp.workdps(50):
            point = x + step * t
            return mp.exp(log_kernel(point) - front) / (point * (1 - point))

    with mp.workdps(15):
        tail = mp.quad(density, [0, 6, 40], method="gauss-legendre")
    tail *= abs(step) * mp.exp(front)
    return (tail, 1 - tail) if gap > 0 else (1 - tail, tail)


def exact_gamma(a, x):
    if a < 2000:
        return mp.gammainc(a, 0, x, regularized=True), mp.gammainc(a, x, regularized=True)
    return exact_beta(a, mp.mpf(10) ** 34, mp.mpf(x) / (mp.mpf(10) ** 34 + a))


def exact(f, *columns):
    with mp.workdps(250):
        return np.array([[float(tail) for tail in f(*row)] for row in zip(*columns, strict=True)]).T


def exact_either_side(a, b, x, y):
    return exact_beta(a, b, x) if x <= y else exact_beta(b, a, y)[::-1]


def with_masses(shapes):
    masses = [(m, 1 - m) for m in MASSES] + [(1 - m, m) for m in MASSES[:-1]]
    return np.array([(*row, *pair) for row in shapes for pair in masses]).T


def assert_tails(tails, expected, ordinary):
    assert_allclose(tails, expected, rtol=2e-11, atol=1e-300)
    ordinary = ordinary & (expected.min(axis=0) > 1e-20)
    assert_allclose(tails[:, ordinary], expected[:, ordinary], rtol=2e-12)


@pytest.mark.slow
def test_gamma_tails_and_quantiles_match_mpmath():
    a, p, q = with_masses([(a,) for a in SHAPES])
    x = run(gamma_quantile, a, p, q)
    underflows = x == 0
    assert_array_equal(underflows, special.gammainc(a, np.finfo(float).tiny) > p)
    a, p, q, x = (column[~underflows] for column in (a, p, q, x))
    expected = exact(exact_gamma, a, x)
    assert_tails(run(gamma_tails, a, x), expected, a < 1e4)
    assert_masses(expected, p, q, a)


def test_beta_tails_and_quantiles_match_mpmath():
    a, b, p, q = with_masses(itertools.combinations_with_replacement(SHAPES, 2))
    x, y = run(beta_quantile, a, b, p, q)
    assert_allclose(x + y, 1, rtol=3e-16)
    assert_allclose(run(beta_quantile, b, a, q, p), [y, x], rtol=1e-7)
    assert np.all(special.betainc(a, b, 1e-307)[x == 0] >= p[x == 0] * (1 - 1e-15))
    assert np.all(special.betainc(b, a, 1e-307)[y == 0] >= q[y == 0] * (1 - 1e-15))
    inside = (x > 0) & (y > 0)
    a, b, p, q, x, y = (column[inside] for column in (a, b, p, q, x, y))
    expected = exact(exact_either_side, a, b, x, y)
    assert_tails(run(beta_tails, a, b, x, y), expected, b < 1e4)
    assert_tails(run(beta_tails, b, a, y, x)[::-1], expected, b < 1e4)
    assert_masses(expected, p, q, a)


def assert_masses(tails, p, q, shape):
    """One rounding of x moves a tail by its distance from the mean, which grows as √shape."""
    error = np.abs(np.where(p < q, tails[0] / p, tails[1] / q) - 1)
    assert np.all(error < 2e-11 + 2e-14 * np.sqrt(shape))


@pytest.mark.slow
def test_random_ordinary_cases_match_scipy():
    rng = np.random.default_rng(0)
    a, b = 10 ** rng.uniform(-1, 3, (2, SIZE))
    p = rng.uniform(size=SIZE)
    x, u = special.gammaincinv(a, p), special.betaincinv(a, b, p)
    assert_allclose(run(gamma_quantile, a, p, 1 - p), x, rtol=1e-11)
    assert_allclose(run(beta_quantile, a, b, p, 1 - p)[0], u, rtol=1e-11)
    assert_allclose(run(gamma_tails, a, x), [special.gammainc(a, x), special.gammaincc(a, x)], rtol=2e-12)
    expected = special.betainc(a, b, u), special.betaincc(a, b, u)
    assert_allclose(run(beta_tails, a, b, u, 1 - u), expected, rtol=2e-12)


def test_ends_are_exact_and_bad_input_is_nan():
    nan, inf = np.nan, np.inf
    tails = run(gamma_tails, [0.01, 2, 2, 1e15, -1, nan, 2], [0, -1, inf, inf, 1, 0, nan])
    assert_array_equal(tails, [[0, 0, 1, 1, nan, nan, nan], [1, 1, 0, 0, nan, nan, nan]])
    x = np.array([0, 1, -1, 2, 0.3, nan])
    tails = run(beta_tails, [0.01, 2, 2, 2, -1, 2], 3, x, 1 - x)
    assert_array_equal(tails, [[0, 1, 0, 1, nan, nan], [1, 0, 1, 0, nan, nan]])
    a, p = [2, 2, 2, 2, 2, nan, -1], np.array([0, 1, -0.1, 1.1, nan, 0.5, 0])
    assert_array_equal(run(gamma_quantile, a, p, 1 - p), [0, inf] + [nan] * 5)
    assert_array_equal(run(beta_quantile, a, 3, p, 1 - p), [[0, 1] + [nan] * 5, [1, 0] + [nan] * 5])


def exact_slopes(f, row):
    """The lower tail's partial derivatives, by central differences of the smaller tail."""
    with mp.workdps(80):
        row = [mp.mpf(value) for value in row]
        side = int(f(*row)[0] > 0.5)
        for i, value in enumerate(row):
            step = value * mp.mpf(10) ** (-20 if min(row[:-1]) < 2000 else -5) / mp.sqrt(1 + min(row[:-1]))
            up, down = (f(*row[:i], value + shift, *row[i + 1 :])[side] for shift in (step, -step))
            yield float((1 - 2 * side) * (up - down) / (2 * step))


@pytest.mark.slow
def test_gamma_gradients_match_mpmath():
    a, p = np.array(list(itertools.product(SHAPES[1:], [1e-6, 0.3, 0.72, 0.74, 0.9999]))).T
    a, x = np.append(a, [1e-8] * 3), np.append(run(gamma_quantile, a, p, 1 - p), [1e-30, 1.9, 2.1])
    slopes = jax.vmap(jax.grad(lambda a, x: gamma_tails(a, x)[0], (0, 1)))(a, x)
    expected = [list(exact_slopes(exact_gamma, row)) for row in zip(a, x, strict=True)]
    assert_allclose(np.transpose(slopes), expected, rtol=1e-9)


def test_beta_gradients_match_mpmath_and_are_finite_at_the_ends():
    shapes = [(0.01, 0.02), (0.04, 1e15), (1, 1), (2, 3), (3, 1e15), (0.5, 40), (900, 2e3), (3e3, 1e9)]
    a, b, p = np.array([(*pair, p) for pair in shapes for p in (0.01, 0.4, 0.8)]).T
    x = np.minimum(run(beta_quantile, a, b, p, 1 - p)[0], 0.5)
    rows = [*zip(a, b, x, strict=True), (1e-8, 1e-8, 0.3), (1e-8, 3, 0.4), (3, 1e-8, 0.4), (1e15, 1e15, 0.5)]
    expected = [list(exact_slopes(exact_beta, row)) for row in rows]
    rows += [(1, 3, 0), (2, 3, 0), (2, 1, 1)]
    expected += [(0, 0, 3), (0, 0, 0), (0, 0, 2)]
    slopes = jax.vmap(jax.grad(lambda *row: beta_tails(*row)[0], (0, 1, 2)))(*np.array(rows).T)
    assert_allclose(np.transpose(slopes), expected, rtol=1e-9)


def test_second_derivative_in_the_shape():
    a, x = np.array([0.01, 2.5, 2.5, 1500.0]), np.array([0.5, 1.0, 9.0, 1520.0])
    curvature = jax.jit(jax.vmap(jax.grad(jax.grad(lambda a, x: gamma_tails(a, x)[0]))))(a, x)
    with mp.workdps(30):
        expected = [float(mp.diff(lambda a, x=x: exact_gamma(a, x)[0], a, 2)) for a, x in zip(a, x, strict=True)]
    assert_allclose(curvature, expected, rtol=1e-8)


def test_quantile_gradients_are_implicit():
    a, p = np.array([0.3, 4.0, 200.0, 1e-5, 2.0]), np.array([0.2, 0.9, 0.5, 0.5, 0.0])
    by_a, by_p = jax.jit(jax.vmap(jax.grad(lambda a, p: gamma_quantile(a, p, 1 - p), (0, 1))))(a, p)
    up, down = (special.gammaincinv(a * (1 + step), p) for step in (1e-5, -1e-5))
    assert_allclose(by_a, (up - down) / (2e-5 * a), rtol=1e-7)
    assert_allclose(by_p[:3], 1 / stats.gamma.pdf(special.gammaincinv(a, p), a)[:3], rtol=1e-11)


@pytest.mark.parametrize("x64", [True, False])
def test_float32_arrays_broadcast_and_stay_float32(x64):
    a, b = np.float32([[0.01], [2.5], [5e3]]), np.float32([0.7, 30, 4e3])
    x = (a / (a + b)).astype(np.float32)
    with jax.enable_x64(x64):
        lower, _ = beta_tails(a, b, x)
    assert lower.dtype == jnp.float32
    assert_allclose(lower, special.betainc(*map(np.float64, (a, b, x))), rtol=2e-7 if x64 else 1e-4)


def test_blocks_cover_a_ragged_batch_under_nested_vmaps():
    rows, columns = np.arange(401.0), np.arange(397.0)
    table = jax.vmap(jax.vmap(blockwise(lambda a, b: 1000 * a + b), (None, 0)), (0, None))
    assert_array_equal(jax.jit(table)(rows, columns), 1000 * rows[:, None] + columns)
