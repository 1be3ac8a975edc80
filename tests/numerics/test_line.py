"""Masses, moments, modes and tails of scalar densities at awkward locations and scales."""

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from expfam.numerics.line import locate
from expfam.numerics.special import log_gamma

INF = np.inf
LEVELS = np.array([1e-100, 1e-30, 1e-6, 0.2, 0.5])


def gamma(x, a, b):
    return (a - 1) * jnp.log(x / b) - x / b - log_gamma(a) - jnp.log(b)


def beta(x, a, b):
    return (a - 1) * jnp.log(x) + (b - 1) * jnp.log1p(-x) + log_gamma(a + b) - log_gamma(a) - log_gamma(b)


def normal(x, a, b):
    return -0.5 * ((x - a) / b) ** 2 - jnp.log(b * np.sqrt(2 * np.pi))


def laplace(x, a, b):
    return -jnp.abs(x - a) / b - jnp.log(2 * b)


def student(x, a, b):
    constant = log_gamma(a / 2 + 0.5) - log_gamma(a / 2) - jnp.log(b * jnp.sqrt(a * np.pi))
    return constant - (a + 1) / 2 * jnp.log1p((x / b) ** 2 / a)


def mirrored(x, a, b):
    return gamma(-x, a, b)


def wells(x, a, b):
    return a * x**2 - x**4 + b * x


def power(x, a, b):
    return -a * jnp.log(x)


def geometric(k, a, b):
    return jnp.log(a) + k * jnp.log1p(-a)


def poisson(k, a, b):
    return k * jnp.log(a) - a - log_gamma(k + 1)


def beta_binomial(k, a, b, n=5000.0):
    terms = log_gamma(k + a) + log_gamma(n - k + b) - log_gamma(k + 1) - log_gamma(n - k + 1)
    return terms + log_gamma(n + 1) - log_gamma(n + a + b) + log_gamma(a + b) - log_gamma(a) - log_gamma(b)


def alternating(k, a, b):
    return -k / a + jnp.where(k % 2 == 0, 0, -1)


def summariser(forms, integer):
    """One compiled summary that serves every density in `forms`."""

    @jax.jit
    def summary(which, a, b, low, high, x):
        line = locate(lambda x: jax.lax.switch(which, forms, x, a, b), low, high, integer)
        mean = line.expect(lambda x: x)
        spread = line.expect(lambda x: (x - mean[0]) ** 2)
        return line.log_total, line.error, mean, spread, line.mode, jax.vmap(line.tails)(x)

    def call(form, a, b, low, high, x=0.0):
        return summary(forms.index(form), *np.array([a, b, low, high], float), np.resize(x, 10).astype(float))

    return call


continuous = summariser([gamma, beta, normal, laplace, student, mirrored, wells, power], False)
discrete = summariser([geometric, poisson, beta_binomial, power, normal, laplace, alternating], True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("form", "a", "b", "peer", "mode"),
    [
        (gamma, 0.05, 1, stats.gamma(0.05), 0),
        (gamma, 0.001, 1e-20, stats.gamma(0.001, scale=1e-20), 0),
        (gamma, 1, 1e12, stats.gamma(1, scale=1e12), 0),
        (gamma, 3, 1e-100, stats.gamma(3, scale=1e-100), 2e-100),
        (gamma, 1e4, 1e100, stats.gamma(1e4, scale=1e100), 9999e100),
        (beta, 0.3, 0.3, stats.beta(0.3, 0.3), 0),
        (beta, 1, 0.05, stats.beta(1, 0.05), 1),
        (beta, 1, 1e4, stats.beta(1, 1e4), 0),
        (normal, 0, 1, stats.norm(), 0),
        (normal, -5, 1e12, stats.norm(-5, 1e12), -5),
        (normal, 1e9, 1, stats.norm(1e9), 1e9),
        (laplace, 0, 1, stats.laplace(), 0),
        (laplace, -37.3, 1e-3, stats.laplace(-37.3, 1e-3), -37.3),
        (student, 2.5, 1e-5, stats.t(2.5, scale=1e-5), 0),
    ],
)
def test_densities_against_scipy(form, a, b, peer, mode):
    x = np.clip(np.r_[peer.ppf(LEVELS), peer.isf(LEVELS)], -1e70 * peer.std(), 1e70 * peer.std())
    x = np.where((np.abs(x) < 1e-300) | np.isnan(x), 0, x)
    log_total, error, mean, variance, found, tails = continuous(form, a, b, *peer.support(), x)
    assert_allclose([log_total, error, mean[1], variance[1]], 0, atol=1e-10)
    assert_allclose([mean[0], found], [peer.mean(), mode], rtol=1e-10, atol=1e-11 * peer.std())
    assert_allclose(variance[0], peer.var(), rtol=1e-10)
    assert_allclose(tails, [peer.cdf(x), peer.sf(x)], rtol=1e-9 + 1e-15 * abs(mode) / peer.std())


def test_a_peak_only_thousands_of_floats_wide():
    log_total, error, _, variance, mode, _ = continuous(normal, 1e3, 1e-9, 0, INF)
    assert_allclose([log_total, error, variance[0] / 1e-18 - 1], 0, atol=1e-9)
    assert_allclose(mode, 1e3, rtol=1e-15)


def test_a_support_bounded_above_and_points_outside_it():
    log_total, _, mean, _, _, tails = continuous(mirrored, 0.5, 2, -INF, 0, [-INF, -1, 0, INF, np.nan])
    assert_allclose([log_total, mean[0]], [0, -1], atol=1e-12)
    assert_allclose(tails[0][:5], [0, stats.chi2(1).sf(1), 1, 1, np.nan], rtol=1e-11)


@pytest.mark.parametrize(("a", "b"), [(4, 0), (4, 0.3), (1000, 0.01)])
def test_two_modes(a, b):
    grid, step = np.linspace(-30, 30, 200_001, retstep=True)
    log_total, _, mean, _, mode, _ = continuous(wells, a, b, -INF, INF)
    assert_allclose(log_total, special.logsumexp(wells(grid, a, b)) + np.log(step), rtol=1e-12)
    assert_allclose(mean[0], special.softmax(wells(grid, a, b)) @ grid, atol=1e-8)
    assert_allclose(abs(mode), np.roots([-4, 0, 2 * a, b]).real.max(), rtol=1e-12)


@pytest.mark.slow
def test_divergence_shows():
    for a, low, high in [(1, 1, INF), (0.5, 1, INF), (1, 0, 1), (2, 0, 1), (0, 0, INF), (np.nan, 0, 1)]:
        assert continuous(power, a, 0, low, high)[1] > 1e-2
    assert discrete(power, 1, 0, 1, INF)[1] > 1e-2
    assert discrete(alternating, 1e3, 0, 0, INF)[1] > 1e-3
    _, error, mean, variance, _, _ = continuous(student, 2, 1, -INF, INF)
    assert error < 1e-10 and mean[1] < 1e-10 and variance[1] > 1e-2
    assert continuous(student, 1, 1, -INF, INF)[2][1] > 1e-2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("form", "a", "b", "peer", "x"),
    [
        (geometric, 1e-6, 0, stats.nbinom(1, 1e-6), [-1, 0, 90, 91, 166, 167, 200.5, 1e6, 4e8, INF]),
        (geometric, 1e-12, 0, stats.nbinom(1, 1e-12), [0, 1, 100, 1e3, 1e6, 1e12, 1e14]),
        (geometric, 0.7, 0, stats.nbinom(1, 0.7), [0, 0.5, 1, 89, 90, 91, 170, 400]),
        (poisson, 3.5, 0, stats.poisson(3.5), [0, 2, 3, 4, 50, 120, 180]),
        (poisson, 400.5, 0, stats.poisson(400.5), [0, 100, 167, 233, 310, 400, 491, 567, 1000]),
        (poisson, 9000.5, 0, stats.poisson(9000.5), [7000, 8800, 8900, 9000, 9100, 9200, 12000]),
    ],
)
def test_sums_against_scipy(form, a, b, peer, x):
    x = np.resize(x, 10)
    log_total, error, mean, variance, mode, tails = discrete(form, a, b, *peer.support(), x)
    assert_allclose([log_total, error], 0, atol=1e-10)
    assert_allclose([mean[0], variance[0]], peer.stats(), rtol=1e-10)
    assert peer.pmf(mode) >= peer.pmf(mode + np.array([-1, 1])).max()
    assert_allclose(tails, [peer.cdf(x), peer.sf(x)], rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("form", "a", "b", "low", "high"),
    [
        (beta_binomial, 0.3, 0.2, 0, 5000),
        (beta_binomial, 4, 9, 0, 5000),
        (normal, 1e9, 3e4, 1e9 - 1e6, 1e9 + 1e6),
        (normal, 1e9 + 0.3, 0.4, 1e9 - 1e5, 1e9 + 1e5),
        (laplace, -700, 300, -1e5, 1e5),
        *[(power, 1.5, 0, 1, high) for high in (1, 2, 167, 168, 169, 250)],
        (alternating, 0.1, 0, 0, 1e4),
    ],
)
def test_sums_against_adding_every_term(form, a, b, low, high):
    k = np.arange(low, high + 1, dtype=float)
    values = np.asarray(form(k, float(a), float(b)))
    p = special.softmax(values)
    picks = np.clip([0, 1, 100, len(k) // 3, len(k) // 2, *(len(k) - np.array([200, 167, 50, 2, 1]))], 0, len(k) - 1)
    log_total, _, mean, _, mode, tails = discrete(form, a, b, low, high, k[picks])
    assert_allclose([log_total, mean[0]], [special.logsumexp(values), p @ k], rtol=1e-10, atol=1e-10)
    assert mode == k[values.argmax()]
    assert_allclose(tails, np.array([[p[: i + 1].sum(), p[i + 1 :].sum()] for i in picks]).T, rtol=1e-9, atol=1e-290)


def test_a_zeta_law():
    log_total, error, mean, _, _, tails = discrete(power, 1.2, 0, 1, INF, 1e20)
    assert_allclose([log_total, tails[1][0]], [np.log(special.zeta(1.2)), 5e-4 / special.zeta(1.2)], rtol=1e-10)
    assert error < 1e-10 < 1e-2 < mean[1]


@pytest.mark.slow
def test_derivatives():
    def line(a):
        return locate(lambda x: (a - 1) * jnp.log(x) - x**2, 0.0, INF)

    def log_total(a):
        return line(a).log_total

    a = np.array([0.1, 40.0])
    third = jax.jit(jax.vmap(jax.jacfwd(jax.hessian(log_total))))(a)
    assert_allclose(third, special.polygamma(2, a / 2) / 8, rtol=1e-9)
    x = np.array([1e-3, 2.0, 9.0, 1e200, -1.0])
    slopes = jax.jit(jax.vmap(jax.grad(lambda a, x: line(a).tails(x)[1], (0, 1)), (None, 0)))(3.0, x)
    in_a = [float(mpmath.diff(lambda a, v=v: mpmath.gammainc(a / 2, v**2, regularized=True), 3)) for v in x[:3]]
    assert_allclose(slopes[0][:4], [*in_a, 0], rtol=1e-8)
    assert_allclose(slopes[1], [*-stats.chi(3, scale=0.5**0.5).pdf(x[:3]), 0, 0], rtol=1e-8, atol=1e-100)


def test_float32_and_the_derivative_of_a_sum():
    def survival(p):
        return locate(lambda k: geometric(k, p, 0), 0, INF, integer=True).tails(999)[1]

    with jax.enable_x64(False):
        value, slope = jax.jit(jax.value_and_grad(survival))(1e-3)
    assert value.dtype == np.float32
    assert_allclose([value, slope], [0.999**1000, -1000 * 0.999**999], rtol=1e-4)
