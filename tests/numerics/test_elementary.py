import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

from expfam.numerics.elementary import (
    deviance,
    expm1_excess,
    log,
    log1mexp,
    log1p,
    log_ratio,
    log_share,
    rsqrt,
    softplus,
    sqrt,
    xlogy,
)

RNG = np.random.default_rng(0)
WIDE = np.concatenate([10 ** RNG.uniform(-300, 300, 100), RNG.uniform(0, 3, 200)])
SIGNED = np.concatenate([WIDE, -RNG.uniform(0, 1, 200), -(10 ** RNG.uniform(-300, 0, 50))])


def exact(function, *args):
    with mp.workdps(60):
        return np.array([float(function(*(mp.mpf(float(x)) for x in row))) for row in zip(*args, strict=True)])


@pytest.mark.parametrize(
    ("function", "reference", "x"),
    [
        (log, mp.log, np.concatenate([WIDE, 1 + 0.5 ** np.arange(53), 1 - 0.5 ** np.arange(1, 54)])),
        (log1p, mp.log1p, SIGNED),
        (softplus, lambda x: mp.log1p(mp.exp(x)), np.linspace(-700, 700, 301) ** 3 / 700**2),
        (log1mexp, lambda x: mp.log(-mp.expm1(x)), -np.geomspace(1e-300**0.1, 90, 300)),
    ],
)
def test_logarithms_are_accurate_to_rounding(function, reference, x):
    assert_allclose(function(x), exact(reference, x), rtol=7e-16)


def test_roots_keep_their_digits_and_stay_clear_of_xlas_rsqrt():
    assert_allclose(rsqrt(WIDE), exact(lambda x: 1 / mp.sqrt(x), WIDE), rtol=4e-16)
    assert_array_equal(rsqrt(np.array([0, inf, -1])), [inf, 0, nan])
    assert_allclose([jax.grad(rsqrt)(4.0), jax.hessian(rsqrt)(4.0)], [-1 / 16, 3 / 128], rtol=1e-15)
    assert " rsqrt(" not in jax.jit(lambda x: rsqrt(x) + x / sqrt(x + 1)).lower(WIDE).compile().as_text()


def test_log_ratio_neither_cancels_nor_overflows():
    x = WIDE[WIDE > 1e-290]  # XLA flushes a smaller difference to zero
    x, y = np.tile(x, 2), np.append(RNG.permutation(x), x * (1 + 10 ** RNG.uniform(-15, 0, len(x))))
    assert_allclose(log_ratio(x, y), exact(lambda x, y: mp.log(x / y), x, y), rtol=7e-16)


def test_expm1_excess_does_not_cancel():
    x = np.geomspace(1e-12, 600, 300) * RNG.choice([-1, 1], 300)
    assert_allclose(expm1_excess(x), exact(lambda x: mp.expm1(x) - x, x), rtol=1e-14)


@pytest.mark.parametrize(
    ("function", "args", "expected"),
    [
        (log, [[0, -0.0, 1, inf, -1, -inf, nan]], [-inf, -inf, 0, inf, nan, nan, nan]),
        (log1p, [[-1, 0, inf, -2, nan]], [-inf, 0, inf, nan, nan]),
        (softplus, [[-inf, inf, nan]], [0, inf, nan]),
        (log1mexp, [[0, -inf, 1, nan]], [-inf, 0, nan, nan]),
        (log_ratio, [[0, 1, inf, 1, 2, -1], [1, 0, 1, inf, 2, 1]], [-inf, inf, inf, -inf, 0, nan]),
        (log_share, [[0, 1, nan], [1, 0, 1]], [-inf, 0, nan]),
        (expm1_excess, [[0, inf, -inf, nan]], [0, inf, inf, nan]),
        (xlogy, [[0, 0, 1, 0, nan], [0, inf, 0, nan, 1]], [0, 0, -inf, nan, nan]),
        (deviance, [[0, 0, 3, 3, 3, 0, inf], [0, 2, 3, 0, inf, inf, 1]], [0, 2, 0, inf, inf, inf, inf]),
        (deviance, [[nan, 0, -1, 1, -1, inf, 1e300], [0, nan, 1, -1, -1, 0, 0]], [nan] * 5 + [inf, inf]),
    ],
)
def test_limits(function, args, expected):
    assert_array_equal(function(*np.array(args)), expected)


@pytest.mark.parametrize(("dtype", "span", "rtol"), [(np.float64, 300, 2e-14), (np.float32, 35, 2e-6)])
def test_deviance_is_relatively_accurate_everywhere(dtype, span, rtol):
    x = 10 ** np.concatenate([RNG.uniform(-span, span, 200), RNG.uniform(-8, 15, 600)])
    steps = RNG.choice([-1, 1], 600) * 10 ** np.concatenate([RNG.uniform(-15, 0, 200), RNG.uniform(-2, 0, 400)])
    x, m = (
        x.astype(dtype),
        np.append(10 ** RNG.uniform(-span, span, 200), x[200:] * (1 + steps)).astype(dtype),
    )
    value = deviance(x, m)
    assert value.dtype == dtype
    assert_allclose(value, exact(lambda x, m: x * mp.log(x / m) + (m - x), x, m), rtol=rtol)


def test_deviance_trusts_the_gap_but_does_not_differentiate_it():
    value, slopes = jax.value_and_grad(deviance, (0, 1, 2))(1e20, 1e20, 2.0)
    assert_allclose([value, *slopes], [2e-20, 2e-20, -2e-20, 0], rtol=1e-15)


def test_deviance_derivatives():
    x, m = np.array([[2, 2], [1e15 + 1, 1e15], [1e-3, 40], [1e100, 1e-100], [0, 3], [0, 0]]).T

    def derivatives(point):
        function = lambda point: deviance(*point)  # noqa: E731
        return (
            jax.grad(function)(point),
            jax.hessian(function)(point),
            jax.jacrev(jax.hessian(function))(point),
        )

    first, second, third = jax.jit(jax.vmap(derivatives))(np.stack([x, m], 1))
    assert_allclose(first[4:], [[-np.log(3), 1], [0, 1]], rtol=1e-15)
    assert np.isfinite(second[4:]).all()
    x, m = x[:4], m[:4]
    assert_allclose(first[:4].T, [exact(lambda x, m: mp.log(x / m), x, m), (m - x) / m], rtol=1e-14)
    assert_allclose(second[:4].reshape(4, 4).T, [1 / x, -1 / m, -1 / m, x / m**2], rtol=1e-14)
    assert_allclose(third[:3, 1, 1].T, [1 / m[:3] ** 2, -2 * x[:3] / m[:3] ** 3], rtol=1e-14)


def test_gradients_where_the_factor_is_zero():
    gradient = jax.vmap(jax.grad(xlogy, (0, 1)), (None, 0))(0.0, np.array([0.0, 3.0]))
    assert_allclose(gradient, [[0, np.log(3)], [0, 0]], rtol=1e-15)
    assert_allclose(jax.grad(jax.grad(xlogy, 1), 0)(0.0, 4.0), 0.25)


def test_curvatures_do_not_cancel_in_the_tails():
    x = np.array([-50, -1e-3, 0, 50])
    assert_allclose(jax.vmap(jax.hessian(softplus))(x), 0.25 / np.cosh(x / 2) ** 2, rtol=1e-14)
    assert_allclose(jax.vmap(jax.hessian(log1mexp))(x[:2]), -0.25 / np.sinh(x[:2] / 2) ** 2, rtol=1e-14)


def test_arguments_are_promoted_and_broadcast():
    single = jnp.ones((2, 1), jnp.float32)
    assert (log(2) * single).dtype == xlogy(2, single).dtype == np.float32
    assert_allclose(xlogy(np.array([[True], [False]]), np.array([1, 2])), [[0, np.log(2)], [0, 0]])
