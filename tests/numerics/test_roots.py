"""The root finders, on laws whose quantiles have closed forms."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import ndtr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from expfam.numerics.incomplete_gamma import gamma_tails
from expfam.numerics.roots import invert_steps, invert_tails

INF, NAN = np.inf, np.nan


def normal(z):
    return ndtr(z), ndtr(-z), -(z**2) / 2 - np.log(2 * np.pi) / 2


def cauchy(z):
    return (
        jnp.arctan2(1, -z) / np.pi,
        jnp.arctan2(1, z) / np.pi,
        -2 * jnp.log(jnp.hypot(1, z)) - np.log(np.pi),
    )


def weibull(z):
    return -jnp.expm1(-(z**3)), jnp.exp(-(z**3)), jnp.log(3) + 2 * jnp.log(z) - z**3


def uniform(z):
    return z, 1 - z, jnp.zeros_like(z)


def quantile(law, support, loc, scale, p, q, guess):
    def shifted(x):
        cdf, survival, log_density = law((x - loc) / scale)
        return cdf, survival, log_density - jnp.log(scale)

    low, high = (end if np.isinf(end) else loc + scale * end for end in support)
    return invert_tails(shifted, p, q, low, high, guess)


@pytest.mark.parametrize(
    ("law", "reference"),
    [(normal, stats.norm), (cauchy, stats.cauchy), (weibull, stats.weibull_min(3)), (uniform, stats.uniform)],
)
def test_any_location_and_scale_from_any_guess(law, reference):
    places = [(0, 1), (0, 1e-300), (0, 1e200), (-3e299, 1e200), (1e9, 1), (-5, 1e-9), (1e-200, 1e-203)]
    masses = [(0, 1), (1e-80, 1), (1e-6, 1 - 1e-6), (0.4, 0.6), (0.9, 0.1), (1, 1e-80), (1, 0)]
    guesses = [0, 1, -1e300, 1e-300, INF, NAN]
    rows = [(*place, *mass, guess) for place, mass, guess in itertools.product(places, masses, guesses)]
    loc, scale, p, q, _ = columns = np.array(rows).T
    found = jax.jit(jax.vmap(lambda *row: quantile(law, reference.support(), *row)))(*columns)
    expected = loc + scale * np.where(p < q, reference.ppf(p), reference.isf(q))
    assert_allclose(found, expected, rtol=1e-12, atol=3e-308)
    assert_allclose(found[loc == 1e9], expected[loc == 1e9], rtol=1e-13)


def test_bad_masses_and_laws_give_nan_and_spare_the_rest():
    p, loc = np.array([-0.1, 1.1, NAN, 0.3, 0.5]), np.array([0, 0, 0, NAN, 2])
    found = jax.jit(lambda: quantile(normal, (-INF, INF), loc, 1.0, p, 1 - p, 0.0))()
    assert_allclose(found, [NAN, NAN, NAN, NAN, 2], rtol=1e-14)


def test_first_and_second_derivatives_are_implicit():
    def found(v):
        return quantile(weibull, (0, INF), v[0], v[1], v[2], 1 - v[2], 1.0)

    def closed(v):
        return v[0] + v[1] * (-jnp.log1p(-v[2])) ** (1 / 3)

    points = jnp.array([[1.0, 2.0, 0.1], [-3.0, 0.5, 0.95]])
    for derivative in (jax.grad, jax.hessian):
        actual, expected = (jax.jit(jax.vmap(derivative(f)))(points) for f in (found, closed))
        assert_allclose(actual, expected, rtol=1e-10, atol=1e-11)


@jax.jit
@jax.vmap
def poisson_quantile(rate, q, guess):
    return invert_steps(lambda k: gamma_tails(k + 1, rate)[::-1], q, 0, INF, guess, jnp.sqrt(rate))


def test_integer_quantiles_invert_the_cdf_from_any_guess():
    rows = itertools.product([0.01, 3.5, 800, 1e9, 1e15], [-20, -2, 0, 1, 5], [0, 1, 1e6, NAN])
    rate, z, factor = np.array(list(rows)).T
    k = np.maximum(np.round(rate + z * np.sqrt(rate)), 0)
    at, after = gamma_tails(k + np.array([[1], [2]]), rate)[1]
    assert_array_equal(poisson_quantile(rate, at, k * factor), k)
    assert_array_equal(poisson_quantile(rate, np.nextafter(at, 1), k * factor), k)
    assert_array_equal(poisson_quantile(rate, (at + after) / 2, k * factor), k + 1)
    rate, q = np.minimum(rate, 1e4), np.linspace(0, 1, rate.size)
    assert_array_equal(poisson_quantile(rate, q, rate * factor), np.maximum(stats.poisson.ppf(q, rate), 0))


def test_integer_quantiles_of_heavy_tails_and_finite_supports():
    def power_law(k):
        return 1 - (k + 2) ** -0.05, (k + 2) ** -0.05

    q = np.array([0.5 + 1e-9, 0.9, 1 - 1e-12, 1 - 2**-53, -0.1, 1.1, NAN])
    found = jax.jit(lambda q: invert_steps(power_law, q, 0, INF, 0.0, INF))(q)
    assert_allclose(found, [2**20 - 1, *(1 - q[1:3]) ** -20, INF, NAN, NAN, NAN], rtol=1e-12)

    q = np.array([0, 0.1, 0.11, 0.9, 0.95, 1])
    found = jax.jit(lambda q: invert_steps(lambda k: ((k + 6) / 10, (4 - k) / 10), q, -5, 4, 99.0, 3.0))(q)
    assert_array_equal(found, [-5, -5, -4, 3, 4, 4])


def test_float32():
    with jax.enable_x64(False):
        p = jnp.array([1e-20, 0.3, 0.99])
        found = jax.jit(lambda p: quantile(normal, (-INF, INF), 5.0, 1e10, p, 1 - p, 0.0))(p)
    assert found.dtype == jnp.float32
    assert_allclose(found, 1e10 * stats.norm.ppf(np.float64(p)), rtol=1e-5)
