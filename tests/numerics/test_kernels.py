import jax
import mpmath as mp
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from expfam.numerics import gaussian
from expfam.numerics.kernels import beta_kernel, gamma_kernel
from expfam.numerics.special import gamma_entropy

RNG = np.random.default_rng(0)
A, B = 10 ** RNG.uniform(-8, 6, (2, 60))
SCORES = RNG.normal(size=60) * 3


def exact(function, *args):
    """The value, then each partial derivative."""
    orders = [(0,) * len(args), *map(tuple, np.eye(len(args), dtype=int).tolist())]
    with mp.workdps(50):
        return np.array([[mp.diff(function, row, order) for row in zip(*args, strict=True)] for order in orders], float)


def found(function, *args):
    value, slopes = jax.jit(jax.vmap(jax.value_and_grad(function, range(len(args)))))(*args)
    return np.array([value, *slopes])


def test_gamma_kernel_and_its_slopes():
    y = A * np.exp(SCORES / np.sqrt(A + 1))
    expected = exact(lambda a, y: a * mp.log(y) - y - mp.loggamma(a), A, y)
    assert_allclose(found(gamma_kernel, A, y), expected, rtol=1e-13, atol=1e-14)


def test_beta_kernel_and_its_slopes():
    def reference(a, b, x):
        return a * mp.log(x) + b * mp.log1p(-x) - mp.log(mp.beta(a + 1, b + 1))

    x = special.expit(np.log((A + 1) / (B + 1)) + SCORES * np.sqrt(1 / (A + 1) + 1 / (B + 1)))
    ours = found(lambda a, b, x: beta_kernel(a, b, x, 1 - x, 1.0), A, B, x)
    assert_allclose(ours, exact(reference, A, B, x), rtol=1e-11, atol=1e-12)


def test_gamma_entropy_and_its_slope():
    expected = exact(lambda a: a + mp.loggamma(a) + (1 - a) * mp.digamma(a), A)
    assert_allclose(found(gamma_entropy, A), expected, rtol=1e-13)


def test_gaussian_quantile_and_error_function():
    p = np.concatenate([np.geomspace(1e-300, 0.5, 200), np.linspace(0.001, 0.499, 200)])
    assert_allclose(gaussian.standard_quantile(p, 1 - p), special.ndtri(p), rtol=2e-15)
    assert_allclose(gaussian.standard_quantile(1 - p, p), -special.ndtri(p), rtol=2e-15)
    assert_allclose(gaussian.erf(12 * p), special.erf(12 * p), rtol=1e-15)
    assert_array_equal(gaussian.standard_quantile(np.array([0, 1.0]), np.array([1.0, 0])), [-np.inf, np.inf])
