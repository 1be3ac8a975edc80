import jax
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from expfam.numerics import linalg

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(("n", "dtype"), [(1, np.float64), (4, np.float64), (7, np.float64), (2, np.float32)])
def test_against_numpy(n, dtype):
    root, b, x = (RNG.normal(size=shape).astype(dtype) for shape in [(3, n, n), (3, n, 2), (3, n)])
    a = root @ root.mT + np.eye(n, dtype=dtype)
    lower = np.linalg.cholesky(a)

    def everything(a, lower, b, x):
        solves = [
            linalg.solve_lower(lower, b),
            linalg.solve_upper(lower.T, x),
            linalg.cholesky_solve(lower, b),
        ]
        products = [linalg.matmul(*pair) for pair in [(a, b), (lower, x), (x, b), (x, x)]]
        scalars = [linalg.log_det_from_factor(lower), linalg.squared_norm(x)]
        return [linalg.cholesky(a), linalg.invert_lower(lower), *solves, *products, *scalars]

    solve, column, squares = np.linalg.solve, x[..., None], (x * x).sum(1)
    expected = [lower, np.linalg.inv(lower), solve(lower, b), solve(lower.mT, column)[..., 0], solve(a, b)]
    expected += [
        a @ b,
        (lower @ column)[..., 0],
        (column * b).sum(1),
        squares,
        np.linalg.slogdet(a)[1],
        squares,
    ]
    for value, wanted in zip(jax.jit(jax.vmap(everything))(a, lower, b, x), expected, strict=True):
        assert value.dtype == dtype
        assert_allclose(value, wanted, atol=100 * np.finfo(dtype).eps, rtol=0)


@pytest.mark.parametrize("n", [2, 7])
def test_cholesky_is_nan_unless_positive_definite(n):
    a = np.stack([np.ones((n, n)), -np.eye(n), np.zeros((n, n)), np.diag([np.nan] + [1] * (n - 1))])
    assert np.isnan(jax.vmap(linalg.cholesky)(a)[:, -1, -1]).all()


@pytest.mark.parametrize("n", [3, 7])
def test_gradient_of_the_log_determinant_is_the_inverse(n):
    a = np.eye(n) + np.cov(RNG.normal(size=(n, 20)))
    gradient = jax.jit(jax.grad(lambda a: linalg.log_det_from_factor(linalg.cholesky(a))))(a)
    assert_allclose(gradient, np.linalg.inv(a), atol=1e-14)


def test_a_right_hand_side_of_the_wrong_length_is_refused():
    with pytest.raises(ValueError, match="right-hand side"):
        linalg.solve_lower(np.eye(3), np.ones(2))


@pytest.mark.parametrize("shape", [(2, 2), (6, 2), (20, 5)])
def test_triangularize_any_rank_and_scale(shape):
    full = RNG.normal(size=shape)
    repeated, hollow = full.copy(), full.copy()
    repeated[:, 1], hollow[:, 0] = 3 * full[:, 0], 0
    a = np.stack([full, repeated, hollow, 0 * full, full, full])
    scales = np.array([1, 1, 1, 1, 1e200, 1e-200])[:, None, None]
    r = np.asarray(jax.vmap(linalg.triangularize)(a * scales)) / scales
    assert (r == np.triu(r)).all()
    assert (np.diagonal(r, axis1=1, axis2=2) >= 0).all()
    assert_allclose(r.mT @ r, a.mT @ a, atol=1e-13)


@pytest.mark.parametrize("shape", [(6, 2), (20, 3)])
def test_triangularize_keeps_what_the_normal_equations_lose(shape):
    a = np.vander(1e8 ** (1 / (shape[1] - 1)) + np.arange(shape[0]), shape[1], increasing=True)
    with mp.workdps(60):
        expected = np.array(mp.cholesky(mp.matrix(a).T * mp.matrix(a)).T.tolist(), float)
    assert_allclose(linalg.triangularize(a), expected, rtol=1e-7)


@pytest.mark.parametrize("shape", [(4, 2), (20, 3)])
def test_triangularize_gradient(shape):
    a = RNG.normal(size=shape)
    gradient = jax.jit(jax.grad(lambda a: linalg.log_det_from_factor(linalg.triangularize(a))))(a)
    assert_allclose(gradient, 2 * np.linalg.pinv(a).T, atol=1e-13)
