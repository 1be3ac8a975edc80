import functools
import math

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


def slope(function):
    return lambda v, x: jax.grad(lambda x: function(v, x).sum())(x)


def at_points(function, dtype=np.float64):
    """The order is a constant, so each has a call of its own."""
    each = jax.jit(lambda x: [function(float(v), x[np.flatnonzero(v == V)]) for v in np.unique(V)])
    return np.concatenate(each(X.astype(dtype)))


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, RTOL), (np.float32, 3e-6)])
def test_values(dtype, rtol):
    functions = (log_bessel_i_scaled, bessel_ratio_complement, bessel_ratio)
    for function, expected in zip(functions, reference(), strict=False):
        with jax.enable_x64(dtype == np.float64):
            assert_allclose(at_points(function, dtype), expected, rtol=rtol)


@pytest.mark.slow
def test_derivatives():
    _, complement, _, first, second, third = reference()
    assert_allclose(at_points(slope(log_bessel_i_scaled)), -complement, rtol=RTOL)
    # Near x = 22 each derivative is some 20 times smaller than the last, with the same absolute rounding.
    assert_allclose(at_points(slope(slope(log_bessel_i_scaled))), first, rtol=20 * RTOL)
    for order, expected, rtol in [(2, second, 1e-11), (3, third, 1e-10)]:
        derivative = functools.reduce(lambda function, _: slope(function), range(order), bessel_ratio)
        assert_allclose(derivative(0.0, X[V == 0]), expected[V == 0], rtol=rtol)


@pytest.mark.parametrize("v", [0.0, 3.0])
def test_limits(v):
    x = np.array([0, inf, nan, -1])
    assert_allclose(log_bessel_i_scaled(v, x), [-np.log(2**v * math.gamma(v + 1)), -inf, nan, nan], rtol=1e-15)
    assert_array_equal(bessel_ratio(v, x), [0, 1, nan, nan])
    assert_array_equal(bessel_ratio_complement(v, x), [1, 0, nan, nan])
    assert_array_equal(slope(bessel_ratio)(v, x), [0.5 / (v + 1), 0, nan, nan])


def test_order_minus_one_half():
    assert_allclose(bessel_ratio(-0.5, X), np.tanh(X), rtol=1e-14)
    assert_allclose(log_bessel_i_scaled(-0.5, X), np.log1p(np.exp(-2 * X)) - np.log(2 * np.pi) / 2, atol=2e-14)
