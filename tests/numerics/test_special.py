import jax
import mpmath as mp
import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import multigammaln

from expfam.numerics import special

RNG = np.random.default_rng(0)
ORDINARY = np.concatenate([10 ** RNG.uniform(-8, 15, 40), 10 ** RNG.uniform(-1.5, 2, 60)])
EXTREME = np.array([1e-300, 1e-120, 1e-30, 1e30, 1e120, 1e300])
# Unrelated pairs, then pairs that are close by every margin.
FIRST = np.tile(ORDINARY, 2)
STEPS = RNG.choice([-1, 1], 100) * 10 ** np.append(RNG.uniform(-14, 0, 30), RNG.uniform(-3, 0, 70))
SECOND = np.append(RNG.permutation(ORDINARY), ORDINARY * (1 + STEPS))
EXTREME_PAIRS = np.array([[1e-300, 1e9], [1e300, 1e-300], [1e-300, 3e-300], [2e300, 1e300], [1e-8, 1e15]]).T


def exact(function, *args):
    values = []
    for row in zip(*args, strict=True):
        with mp.workdps(60 + 2 * int(max(abs(np.log10(abs(x) or 1)) for x in row))):
            values.append(float(function(*(mp.mpf(float(x)) for x in row))))
    return np.array(values)


def excess(a):
    return mp.loggamma(a) - a * mp.log(a) + a


def excess_slope(a):
    return mp.digamma(a) - mp.log(a)


def divergence(c, a):
    return excess(c) - excess(a) - excess_slope(a) * (c - a)


def slope(function, argument=0):
    return jax.grad(lambda *args: function(*args).sum(), argument)


# The absolute tolerance, in roundings, is for functions that cross zero.
ONE_ARGUMENT = [
    (special.log_gamma, mp.loggamma, 4),
    (special.digamma, mp.digamma, 4),
    (special.trigamma, lambda a: mp.psi(1, a), 0),
    (special.log_gamma_excess, excess, 4),
    (special.digamma_excess, excess_slope, 0),
    (special.log_factorial_excess, lambda k: excess(k) + mp.log(k), 2),
]
TWO_ARGUMENTS = [
    (special.excess_divergence, divergence, 5000, 0),
    (special.log_gamma_ratio, lambda a, d: mp.loggamma(a + d) - mp.loggamma(a), 100, 0),
    (special.digamma_difference, lambda a, d: mp.digamma(a + d) - mp.digamma(a), 20, 0),
    (special.log_beta, lambda a, b: mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b), 20, 10),
]


@pytest.mark.parametrize(("function", "reference", "absolute"), ONE_ARGUMENT)
def test_one_argument(function, reference, absolute):
    a = np.append(ORDINARY.astype(np.float32), EXTREME)
    expected, eps = exact(reference, a), np.finfo(float).eps
    assert_allclose(function(a), expected, rtol=8 * eps, atol=absolute * eps)
    with jax.enable_x64(False):
        value, eps = function(a[:100].astype(np.float32)), np.finfo(np.float32).eps
    assert_allclose(value, expected[:100], rtol=8 * eps, atol=absolute * eps)


@pytest.mark.parametrize(("function", "reference", "relative", "absolute"), TWO_ARGUMENTS)
def test_two_arguments(function, reference, relative, absolute):
    a, b = np.append([FIRST, SECOND], EXTREME_PAIRS, axis=1)
    eps = np.finfo(float).eps
    assert_allclose(function(a, b), exact(reference, a, b), rtol=relative * eps, atol=absolute * eps)
    a, b, eps = FIRST[::3].astype(np.float32), SECOND[::3].astype(np.float32), np.finfo(np.float32).eps
    value = function(a, b)
    assert value.dtype == np.float32
    assert_allclose(value, exact(reference, a, b), rtol=min(relative, 100) * eps, atol=absolute * eps + 1e-60)


def test_differences_take_tiny_and_negative_steps():
    a, d = FIRST[100:], FIRST[100:] * STEPS
    for function, reference, _, _ in TWO_ARGUMENTS[1:3]:
        assert_allclose(function(a, d), exact(reference, a, d), rtol=1e-13)


@pytest.mark.parametrize(
    ("function", "args", "expected"),
    [
        (special.log_gamma, [[0, 1, 2, inf, -0.5, -3, nan]], [inf, 0, 0, inf, nan, nan, nan]),
        (special.digamma, [[0, -0.0, inf, -0.5, nan]], [-inf, -inf, inf, nan, nan]),
        (special.trigamma, [[0, inf, -0.5, nan]], [inf, 0, nan, nan]),
        (special.log_gamma_excess, [[0, inf, -0.5, nan]], [inf, -inf, nan, nan]),
        (special.digamma_excess, [[0, inf, -0.5, nan]], [-inf, 0, nan, nan]),
        (slope(special.digamma_excess), [[0, inf, nan]], [inf, 0, nan]),
        (special.log_factorial_excess, [[0, inf, -0.5, nan]], [0, inf, nan, nan]),
        (
            special.excess_divergence,
            [[3, 0, 1, inf, nan, -1], [3, 1, 0, 1, 1, 1]],
            [0, inf, inf, inf, nan, nan],
        ),
        (special.log_gamma_ratio, [[3, 0, 0, inf, 1, 1], [0, 0, 1, 1, inf, -1]], [0, 0, -inf, inf, inf, inf]),
        (special.log_gamma_ratio, [[nan, 1, 1], [0, nan, -2]], [nan, nan, nan]),
        (special.digamma_difference, [[3, 0, inf, 1, nan], [0, 1, 1, inf, 0]], [0, inf, 0, inf, nan]),
        (
            special.log_beta,
            [[0, 0, 1, inf, nan, 0], [1, 0, inf, inf, 1, nan]],
            [inf, inf, -inf, -inf, nan, nan],
        ),
    ],
)
def test_limits(function, args, expected):
    assert_array_equal(function(*np.array(args, float)), expected)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_derivatives_of_log_gamma_and_its_excess(order):
    functions = [special.log_gamma, special.log_gamma_excess]
    for _ in range(order):
        functions = [slope(function) for function in functions]
    a = ORDINARY[::3]
    plain, without_large_part = jax.jit(lambda a: [function(a) for function in functions])(a)
    assert_allclose(plain, exact(lambda a: mp.psi(order - 1, a), a), rtol=1e-14)
    expected = exact(lambda a: mp.psi(order - 1, a) - mp.diff(mp.log, a, order - 1), a)
    assert_allclose(without_large_part, expected, rtol=1e-14)


def test_slope_of_log_factorial_excess():
    k = ORDINARY[::3]
    expected = np.append(exact(lambda k: mp.digamma(k + 1) - mp.log(k), k), -np.euler_gamma)
    assert_allclose(slope(special.log_factorial_excess)(np.append(k, 0)), expected, rtol=1e-14)


def trigamma(a):
    return mp.psi(1, a)


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (slope(special.excess_divergence), lambda c, a: excess_slope(c) - excess_slope(a)),
        (slope(special.excess_divergence, 1), lambda c, a: (1 / a - trigamma(a)) * (c - a)),
        (slope(slope(special.excess_divergence), 1), lambda c, a: 1 / a - trigamma(a)),
        (
            slope(slope(special.excess_divergence, 1), 1),
            lambda c, a: trigamma(a) - 1 / a - (mp.psi(2, a) + a**-2) * (c - a),
        ),
        (slope(special.log_gamma_ratio, 1), lambda a, d: mp.digamma(a + d)),
        (slope(special.log_beta, 1), lambda a, b: mp.digamma(b) - mp.digamma(a + b)),
        (slope(slope(special.log_beta)), lambda a, b: trigamma(a) - trigamma(a + b)),
        (slope(slope(special.log_beta), 1), lambda a, b: -trigamma(a + b)),
        (slope(slope(slope(special.log_gamma_ratio))), lambda a, d: mp.psi(2, a + d) - mp.psi(2, a)),
    ],
)
def test_derivatives_of_two_arguments(function, reference):
    a, b = np.append(FIRST[::7], 2.5), np.append(SECOND[::7], 2.5)
    assert_allclose(jax.jit(function)(a, b), exact(reference, a, b), rtol=1e-12)


def test_excess_divergence_trusts_the_gap():
    assert_allclose(special.excess_divergence(1e20, 1e20, 2.0), 1e-40, rtol=1e-14)


def test_log_multigamma():
    a = np.array([[1.6, 40], [3, 1e9]])
    assert_allclose(special.log_multigamma(a, 4), multigammaln(a, 4), rtol=1e-14)
