import functools

import jax
import mpmath as mp
import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

from expfam.numerics.bessel import bessel_ratio, bessel_ratio_complement, log_bessel_i_scaled

# Both sides of each change of method, and the ends of the range; all exact in float32.
POINTS = [
    (v, float(np.float32(x)))
    for v in (0, 0.5, 1.25, 7, 24, 33, 150)
    for x in (1e-8, 0.3, 4, v + 10, v + 10.1, 11.9, 12, v + 22, v + 22.1, 31.9, 32, 400, 1e6, 1e15)
] + [(v, x) for v in (2499, 10000) for x in (1, v / 4, v + 22, v + 23, 2.0**33, 2.0**50)]
V, X = np.array(POINTS).T
RTOL = 3e-14  # three roundings of a ratio that is up to 45 times its complement


@functools.cache
def reference():
    """The scaled logarithm, the complement, the ratio, and its three derivatives by Riccati's equation."""
    rows = []
    with mp.workdps(100):
        for v, x in (map(mp.mpf, point) for point in POINTS):
            bessel = mp.besseli(v, x, maxterms=10**6)
            r, n = mp.besseli(v + 1, x, maxterms=10**6) / bessel, 2 * v + 1
            r1 = 1 - r * r - n * r / x
            r2 = -2 * r * r1 - n * (r1 / x - r / x**2)
            r3 = -2 * (r1 * r1 + r * r2) - n * (r2 / x - 2 * r1 / x**2 + 2 * r / x**3)
            rows.append([mp.log(bessel) - x - v * mp.log(x), 1 - r, r, r1, r2, r3])
    return np.array(rows, float).T


def slope(function, argument=1):
    return jax.grad(lambda v, x: function(v, x).sum(), argument)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, RTOL), (np.float32, 3e-6)])
def test_values(dtype, rtol):
    functions = (log_bessel_i_scaled, bessel_ratio_complement, bessel_ratio)
    for function, expected in zip(functions, reference(), strict=False):
        with jax.enable_x64(dtype == np.float64):
            assert_allclose(function(V.astype(dtype), X.astype(dtype)), expected, rtol=rtol)


def test_derivatives_in_the_argument():
    _, complement, _, first, second, third = reference()
    assert_allclose(slope(log_bessel_i_scaled)(V, X), -complement, rtol=RTOL)
    # Near x = 22 each derivative is some 20 times smaller than the last, with the same absolute rounding.
    assert_allclose(jax.jit(slope(slope(log_bessel_i_scaled)))(V, X), first, rtol=20 * RTOL)
    assert_allclose(jax.jit(slope(slope(bessel_ratio)))(V, X), second, rtol=1e-11)
    assert_allclose(jax.jit(slope(slope(slope(bessel_ratio))))(V, X), third, rtol=1e-10)


def test_derivatives_in_the_order():
    v, x = np.array([[1.0, 3.0], [2.0, 50.0]]).T
    for function, exact in [
        (log_bessel_i_scaled, lambda v, x: mp.log(mp.besseli(v, x) / x**v)),
        (bessel_ratio, lambda v, x: mp.besseli(v + 1, x) / mp.besseli(v, x)),
    ]:
        expected = [float(mp.diff(exact, point, (1, 0))) for point in zip(v, x, strict=True)]
        assert_allclose(jax.jit(slope(function, 0))(v, x), expected, rtol=1e-12)


def test_limits():
    v, x = (np.resize(row, len(V)) for row in ([0, 0, 3, nan, 1, 1], [0, inf, inf, 1, nan, -1]))
    assert_array_equal(log_bessel_i_scaled(v, x)[:6], [0, -inf, -inf, nan, nan, nan])
    assert_array_equal(bessel_ratio(v, x)[:6], [0, 1, 1, nan, nan, nan])
    assert_array_equal(bessel_ratio_complement(v, x)[:6], [1, 0, 0, nan, nan, nan])
    assert_array_equal(slope(bessel_ratio)(v, x)[:6], [0.5, 0, 0, nan, nan, nan])


def test_order_minus_one_half():
    v = np.full_like(X, -0.5)
    assert_allclose(bessel_ratio(v, X), np.tanh(X), rtol=1e-14)
    assert_allclose(log_bessel_i_scaled(v, X), np.log1p(np.exp(-2 * X)) - np.log(2 * np.pi) / 2, atol=2e-14)
