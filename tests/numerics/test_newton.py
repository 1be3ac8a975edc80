"""Moment matching from a cold start, its refusals and its derivatives; mode finding."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from expfam.numerics.newton import match_moments, maximize
from expfam.numerics.special import log_gamma

SCALES = [1e-100, 1e-20, 1e-3, 1.0, 7.0, 1e5, 1e30, 1e100]
CONCENTRATIONS = [1e-3, 0.05, 1.0, 3.0, 1e3, 1e6, 1e10]


def solve(natural, log_partition, logarithmic, targets, start=0.0):
    def one(target):
        return match_moments(natural, log_partition, target, jnp.zeros(len(logarithmic)) + start, np.array(logarithmic))

    return map(np.asarray, jax.jit(jax.vmap(one))(np.asarray(targets)))


def assert_within(got, want, tolerance):
    assert_allclose((got - want) / tolerance, 0, atol=1)


def gamma_natural(u):
    return jnp.stack([jnp.exp(u[0]) - 1, -jnp.exp(u[1])])


def gamma_partition(theta):
    return log_gamma(theta[0] + 1) - (theta[0] + 1) * jnp.log(-theta[1])


def dirichlet_partition(theta):
    return jnp.sum(log_gamma(theta + 1)) - log_gamma(jnp.sum(theta + 1))


def gaussian_partition(theta):
    return -0.25 * theta[0] * (theta[0] / theta[1]) - 0.5 * jnp.log(-theta[1])


def circle_partition(theta):
    radius = jnp.hypot(theta[0], theta[1])
    return jnp.log(jax.scipy.special.i0e(radius)) + radius


def test_gamma_at_any_scale_and_its_hopeless_cases():
    a, mean = np.array(list(itertools.product(CONCENTRATIONS, SCALES))).T
    targets = np.stack([special.digamma(a) - np.log(a / mean), mean], -1)
    hopeless = [[np.log(x), x] for x in [*SCALES, 0.1, 0.3, 2.5]] + [
        [1, 1],
        [0, -1],
        [np.nan, 1],
        [-np.inf, 1],
    ]
    u, converged = solve(gamma_natural, gamma_partition, [True, True], [*targets, *hopeless])
    assert converged.tolist() == [True] * len(a) + [False] * len(hopeless)
    tolerance = 1e-11 + 4e-15 * a * (25 + np.abs(np.log(mean)))
    assert_within(u[: len(a)], np.log([a, a / mean]).T, tolerance[:, None])


@pytest.mark.parametrize("k", [2, 4])
def test_dirichlet(k):
    a = np.array(list(itertools.product(CONCENTRATIONS, repeat=2)))
    a = np.concatenate([a, a * [0.3, 2.0]], -1)[:, :k]
    a = a[a.max(-1) / a.min(-1) < 1e12]
    targets = special.digamma(a) - special.digamma(a.sum(-1, keepdims=True))
    constant = np.log(np.random.default_rng(0).dirichlet(np.ones(k), 10))
    u, converged = solve(lambda u: jnp.exp(u) - 1, dirichlet_partition, [True] * k, [*targets, *constant])
    assert converged.tolist() == [True] * len(a) + [False] * 10
    assert_within(u[: len(a)], np.log(a), 1e-11 + 2e-13 * (a.sum(-1) / np.minimum(a.min(-1), 1))[:, None])


def test_gaussian():
    def natural(u):
        return jnp.stack([u[0], -0.5]) * jnp.exp(-2 * u[1])

    offset, scale = np.array(list(itertools.product([0, -0.5, 30, 1e4], [1e-45, 1e-9, 1, 1e3, 1e45]))).T
    targets = np.stack([offset * scale, (1 + offset**2) * scale**2], -1)
    u, converged = solve(natural, gaussian_partition, [False, True], targets)
    assert converged.all()
    assert_within([u[:, 0] / scale, u[:, 1]], np.array([offset, np.log(scale)]), 1e-12 + 1e-14 * offset**2)


def test_inverse_gaussian():
    def natural(u):
        return -0.5 * jnp.exp(jnp.stack([u[1] - 2 * u[0], u[1]]))

    def log_partition(theta):
        return -2 * jnp.sqrt(-theta[0]) * jnp.sqrt(-theta[1]) - 0.5 * jnp.log(-theta[1])

    shape, mean = np.array(list(itertools.product(CONCENTRATIONS, SCALES))).T
    u, converged = solve(natural, log_partition, [True, True], np.stack([mean, (1 + 1 / shape) / mean], -1))
    assert converged.all()
    assert_within(u, np.log([mean, shape * mean]).T, (1e-11 + 1e-13 * shape)[:, None])


def test_von_mises_from_the_opposite_side():
    kappa, direction = zip(*itertools.product(CONCENTRATIONS[:-1], [[-1, 0], [0, 1], [-0.8, 0.6]]), strict=True)
    targets = (special.i1e(kappa) / special.i0e(kappa))[:, None] * direction

    def natural(u):
        return jnp.exp(u[1]) * jnp.stack([jnp.cos(u[0]), jnp.sin(u[0])])

    u, converged = solve(natural, circle_partition, [False, True], targets)
    assert converged.all()
    assert_allclose(np.stack([np.cos(u[:, 0]), np.sin(u[:, 0])], -1), direction, atol=1e-11)
    assert_allclose(u[:, 1], np.log(kappa), atol=1e-8)


@pytest.mark.slow
def test_a_curved_family_has_exact_derivatives():
    def angle(target):
        natural = lambda u: 0.1 * jnp.stack([jnp.cos(u[0]), jnp.sin(u[0])])  # noqa: E731
        return match_moments(natural, circle_partition, target, jnp.zeros(1), np.array([False]))[0][0]

    def summary(f):
        return jax.jit(jax.vmap(lambda t: (jnp.cos(f(t)), jax.grad(f)(t), jax.hessian(f)(t))))

    targets = np.array([[0.3, 0.8], [-0.9, 0.0], [1e-3, -2e-3]])
    for got, want in zip(summary(angle)(targets), summary(lambda t: jnp.arctan2(t[1], t[0]))(targets), strict=True):
        assert_allclose(got, want, rtol=1e-9, atol=1e-9)


def test_a_coin_that_always_lands_one_way_has_no_logit():
    p = np.array([1e-100, 0.3, 1 - 1e-9, 1.0, 0.0, 1.5])
    u, converged = solve(lambda u: u, lambda theta: jnp.logaddexp(0, theta[0]), [True], p[:, None])
    assert converged.tolist() == [True] * 3 + [False] * 3
    assert_allclose(u[:3, 0], special.logit(p[:3]), rtol=1e-7)


def test_natural_coordinates_with_a_bounded_domain():
    mean, variance = np.array([[1, 4], [0, 1e-12], [0, 1e12], [300, 1], [-1e6, 1e11], [2, -1]]).T
    targets = np.stack([mean, variance + mean**2], -1)
    u, converged = solve(lambda u: u, gaussian_partition, [False, False], targets, np.array([0, -0.5]))
    assert converged.tolist() == [True] * 5 + [False]
    assert_allclose(u[:5], np.stack([mean / variance, -0.5 / variance], -1)[:5], rtol=1e-9, atol=1e-12)


def test_float32():
    target = np.array([special.digamma(3) - np.log(2e4), 3 / 2e4], np.float32)
    with jax.enable_x64(False):
        u, converged = solve(gamma_natural, gamma_partition, [True, True], [target])
    assert converged.all() and u.dtype == np.float32
    assert_allclose(np.exp(u[0]), [3, 2e4], rtol=1e-4)


@pytest.mark.parametrize("k", [2, 5])
def test_modes_of_functions_that_are_not_concave(k):
    def peak(centre, rate):
        def f(u):
            return 3 * u[0] - rate * jnp.exp(u[0]) - 2 * jnp.log1p(jnp.sum((u[1:] - centre - u[0]) ** 2))

        found = maximize(f, jnp.zeros(k))
        return found.point[1], found

    centre, rate = np.array([[0, 1], [50, 1e-9], [-1e4, 1e9], [3, 1e40], [1, 0], [np.nan, 1]]).T
    slope, found = jax.jit(jax.vmap(jax.grad(peak, 1, has_aux=True)))(centre, rate)
    assert found.converged.tolist() == [True] * 4 + [False] * 2
    assert_allclose(found.point[:4, 1], centre[:4] + np.log(3 / rate[:4]), rtol=1e-10)
    assert_allclose(found.curvature[:4, 0, :2], [[3 + 4 * (k - 1), -4]] * 4, rtol=1e-9)
    assert_allclose(slope[:4], -1 / rate[:4], rtol=1e-9)
