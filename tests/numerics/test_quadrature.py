"""Normalisers of conjugate priors against closed forms and plain dense grids; error estimates; draws."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from expfam.numerics.quadrature import draw, integrate
from expfam.numerics.special import log_gamma

NUS = [0.5, 2.0, 30.0, 1e6]


def integrals(log_f, k, *parameters, **options):
    def one(*values):
        rule = integrate(lambda u: log_f(u, *values), jnp.zeros(k), **options)
        return rule.log_integral, rule.error

    return map(np.asarray, jax.jit(jax.vmap(one))(*parameters))


def check(got, error, want, tolerance=1e-6, rounding=1e-9):
    assert_allclose(got, want, rtol=0, atol=tolerance)
    assert_allclose(error, 0, atol=tolerance)
    assert np.all(np.abs(got - want) < 2 * error + rounding)


def log_trapezoid(log_f, low, high):
    """Over the part of [low, high] that holds the mass."""
    for _ in range(3):
        x, step = np.linspace(low, high, 20_001, retstep=True)
        values = log_f(x)
        low, high = x[values > values.max() - 40][[0, -1]] + [-step, step]
    return special.logsumexp(values) + np.log(step)


def gamma_prior(u, nu, logs, total):
    a = jnp.exp(u[0])
    return a * logs - jnp.exp(u[1]) * total - nu * (log_gamma(a) - a * u[1]) + u[0] + u[1]


def normal_prior(u, nu, mean, variance):
    return -nu / 2 * jnp.exp(-2 * u[1]) * ((u[0] - mean) ** 2 + variance) - (nu + 4) * u[1]


def dirichlet_prior(u, nu, logs):
    a = jnp.exp(u)
    return nu * (jnp.sum(a * logs) - jnp.sum(log_gamma(a)) + log_gamma(jnp.sum(a))) + jnp.sum(u)


def dirichlet_normaliser(logs):
    """At nu = 1, where Γ(Σa) = ∫ s^Σa exp(−s) ds/s leaves a product of one-dimensional integrals."""
    v, dv = np.linspace(-32, 9, 4000, retstep=True)
    y, dy = np.linspace(-1, 12, 1500, retstep=True)
    w = 9 - np.exp(y)  # log s
    values, repeats = np.unique(logs, return_counts=True)
    base = v - special.gammaln(np.exp(v)) + np.log(dv)
    factors = [special.logsumexp(np.outer(w + t, np.exp(v)) + base, 1) for t in values]
    return special.logsumexp(repeats @ np.array(factors) - np.exp(w) + y) + np.log(dy)


def mean_logs(a):
    return special.digamma(a) - special.digamma(np.sum(a, -1, keepdims=True))


def heavy_tails(u, rise, fall, df):
    return rise * u[1] - (rise + fall) * jnp.log1p(jnp.exp(u[1])) - (df + 1) / 2 * jnp.log1p(u[0] ** 2)


PLANAR = [gamma_prior, normal_prior, heavy_tails]


@jax.jit
def planar_integrals(which, parameters):
    def one(values):
        rule = integrate(lambda u: jax.lax.switch(which, PLANAR, u, *values), jnp.zeros(2))
        return rule.log_integral, rule.error

    return jax.vmap(one)(parameters)


def planar(log_f, *parameters):
    """Padded to one size, so that the integrands in PLANAR share a compilation."""
    rows = np.stack(parameters, -1)
    return np.array(planar_integrals(PLANAR.index(log_f), np.resize(rows, (48, 3))))[:, : len(rows)]


@pytest.mark.slow
def test_gamma_prior():
    nu, a, b = np.array(list(itertools.product(NUS, [0.02, 0.5, 3, 100], [1e-9, 1, 1e5]))).T
    logs, total = nu * (special.digamma(a) - np.log(b)), nu * a / b

    def reference(nu, logs, total):
        def marginal(u):
            a = np.exp(u)
            return a * logs - nu * special.gammaln(a) + special.gammaln(nu * a + 1) - (nu * a + 1) * np.log(total) + u

        return log_trapezoid(marginal, -40, 15)

    want = np.vectorize(reference)(nu, logs, total)
    check(*planar(gamma_prior, nu, logs, total), want, rounding=1e-14 * nu * (1 + a))


@pytest.mark.slow
def test_normal_prior_is_a_funnel():
    nu, mean, variance = np.array(list(itertools.product(NUS, [0, -1e3], [1e-6, 1, 1e12]))).T
    shape = (nu + 3) / 2
    want = np.log(np.pi / 2 / nu) / 2 + special.gammaln(shape) - shape * np.log(nu * variance / 2)
    check(*planar(normal_prior, nu, mean, variance), want, rounding=1e-9 + 1e-14 * nu)


@pytest.mark.slow
def test_von_mises_prior_over_one_turn():
    def log_f(u, nu, length):
        kappa = jnp.exp(u[1])
        return nu * (kappa * (length * jnp.cos(u[0] - 3) - 1) - jnp.log(jax.scipy.special.i0e(kappa))) + 2 * u[1]

    def reference(nu, length):
        def radial(u):
            kappa = np.exp(u)
            return (
                np.log(special.i0e(nu * length * kappa))
                + nu * (kappa * (length - 1) - np.log(special.i0e(kappa)))
                + 2 * u
            )

        return np.log(2 * np.pi) + log_trapezoid(radial, -30, 15)

    nu, length = np.array(list(itertools.product(NUS, [1e-3, 0.5, 0.99]))).T
    check(
        *integrals(log_f, 2, nu, length, periodic=np.array([True, False])),
        np.vectorize(reference)(nu, length),
        rounding=1e-9 + 1e-14 * nu,
    )


@pytest.mark.slow
def test_dirichlet_prior_in_three_dimensions():
    logs = mean_logs(np.array([[0.1, 0.1, 5], [2, 30, 30]]))
    check(*integrals(dirichlet_prior, 3, np.ones(2), logs), list(map(dirichlet_normaliser, logs)))


@pytest.mark.slow
def test_dirichlet_prior_in_twenty_dimensions():
    logs = mean_logs(np.repeat([[0.1, 0.5], [1, 3], [10, 10]], 10, 1))
    check(*integrals(dirichlet_prior, 20, np.ones(3), logs), list(map(dirichlet_normaliser, logs)), 1e-2)


def test_heavy_tails_and_improper_integrands():
    proper = [[1, 0.5, 5], [0.2, 1, 3], [30, 0.5, 2], [1, 1, 1]]
    rise, fall, df = np.array([*proper, [1, 0, 3], [0, 1, 3], [1, -0.1, 3], [1, 1, 0], [np.nan, 1, 1]]).T
    got, error = planar(heavy_tails, rise, fall, df)
    want = special.betaln(rise[:4], fall[:4]) + special.betaln(0.5, df[:4] / 2)
    check(got[:3], error[:3], want[:3])
    assert abs(got[3] - want[3]) < min(error[3], 1e-6) and error[3] < 1e-5  # the estimate is cautious on Cauchy tails
    assert np.all(error[4:] > 1e-2)


def test_derivatives_survive_overflow_at_far_nodes():
    def log_integral(a):
        return integrate(lambda u: a * u[0] - jnp.exp(u[0]) * a, jnp.zeros(1)).log_integral

    a = np.array([0.01, 4.0])
    assert_allclose(jax.jit(jax.vmap(jax.hessian(log_integral)))(a), special.polygamma(1, a) - 1 / a, rtol=1e-6)


@pytest.mark.slow
def test_draws_from_a_funnel_in_float32():
    def log_f(u):
        return normal_prior(u, 0.5, 0.0, 2.0)

    with jax.enable_x64(False):
        u = jax.jit(lambda key: draw(log_f, integrate(log_f, jnp.zeros(2)), key, (100_000,)))(jax.random.key(0))
    loc, log_scale = np.asarray(u, float).T
    assert stats.kstest(np.exp(-2 * log_scale), stats.gamma(1.75, scale=2).cdf).pvalue > 1e-3
    assert stats.kstest(loc * np.exp(-log_scale), stats.norm(0, 2**0.5).cdf).pvalue > 1e-3


@pytest.mark.slow
def test_draws_in_more_dimensions():
    a = np.array([0.7, 1.5, 3, 50])

    def log_f(u):
        return jnp.sum(a * u - jnp.exp(u))

    u = jax.jit(lambda key: draw(log_f, integrate(log_f, jnp.zeros(4)), key, (30_000,)))(jax.random.key(0))
    assert stats.kstest(special.gammainc(a, np.exp(u)).ravel(), "uniform").pvalue > 1e-3
