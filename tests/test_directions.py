"""VonMises and VonMisesFisher from uniform to needle-sharp, against mpmath."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import expfam as ef

KAPPAS = np.array([1e-8, 1e-3, 0.7, 3.0, 21.0, 300.0, 1e4, 1e9, 1e15])


@pytest.fixture(autouse=True)
def _many_digits():
    with mp.workdps(70):
        yield


def partition(d, kappa):
    kappa, order = mp.mpf(kappa), mp.mpf(d) / 2 - 1
    return mp.log((2 * mp.pi) ** (order + 1) * mp.besseli(order, kappa, maxterms=10**6) / kappa**order)


def cosine(d, kappa):
    return mp.besseli(d / 2, kappa, maxterms=10**6) / mp.besseli(d / 2 - 1, kappa, maxterms=10**6)


def direction(d, angle):
    """An angle as `law(d, ...)` takes it."""
    return angle if d == 2 else np.pad(np.stack([np.cos(angle), np.sin(angle)], -1), ((0, 0), (0, d - 2)))


def law(d, angle, kappa):
    return (ef.VonMises if d == 2 else ef.VonMisesFisher)(direction(d, angle + 0 * kappa), kappa)


@pytest.mark.parametrize("d", [2, 3, 500])
def test_density_entropy_and_divergence_keep_their_digits(d):
    p, angles = law(d, 0.0, KAPPAS), 1 / np.sqrt(1 + KAPPAS)
    density = [k * mp.cos(t) - partition(d, k) for k, t in zip(KAPPAS, angles, strict=True)]
    assert_allclose(p.log_prob(direction(d, angles)), np.array(density, float), 1e-11)
    assert_allclose(p.entropy(), [float(partition(d, k) - k * cosine(d, k)) for k in KAPPAS], 1e-11)
    for others, turns in [(KAPPAS * f, 0 * angles) for f in (1 + 1e-6, 1.49, 1.6, 0.1)] + [(KAPPAS[::-1], angles)]:
        expected = [
            partition(d, c) - partition(d, k) - (c * mp.cos(t) - k) * cosine(d, k)
            for k, c, t in zip(KAPPAS, others, turns, strict=True)
        ]
        assert_allclose(p.kl_divergence(law(d, turns, others)), np.array(expected, float), 1e-10)


@pytest.mark.parametrize("d", [2, 3, 500])
def test_the_mean_map_is_inverted_at_every_concentration(d):
    kappas = np.append(0, np.geomspace(1e-8, 1e7, 120))
    p = law(d, 0.0, kappas)
    found = type(p).from_mean_parameters(p.mean_parameters()).concentration
    assert np.all(np.abs(found - kappas) <= kappas * (1e-13 + 2e-15 * kappas))


def test_no_concentration_is_uniform_and_smooth():
    p = ef.VonMisesFisher([0.0, 0.0, 1.0], 0.0)
    assert_allclose(p.log_prob([1.0, 0.0, 0.0]), -np.log(4 * np.pi))
    assert_allclose(p.fisher_information(), np.eye(3) / 3)
    assert_allclose(jax.hessian(p.log_partition)(jnp.zeros(3)), np.eye(3) / 3)
    assert np.isnan(p.mode()).all()


def test_angles_have_tails_quantiles_and_a_variance_about_their_mean():
    kappas = np.array([0.0, 1e-3, 2.0, 19.0, 45.0, 1e4, 1e15])
    p, offsets = ef.VonMises(0.0, kappas), np.minimum(9 / np.sqrt(kappas + 1e-9), 3)

    def integral(kappa, start, power):
        cuts = sorted({min(start + step / mp.sqrt(kappa + 1), mp.pi) for step in (0, 0.5, 2, 5, 15)})
        with mp.workdps(20):
            first = mp.sin(start / 2) ** 2
            shape = mp.quad(lambda t: t**power * mp.exp(-2 * kappa * (mp.sin(t / 2) ** 2 - first)), cuts)
        return float(shape * mp.exp(kappa * mp.cos(start) - partition(2, kappa + 1e-60)))

    tails = [integral(k, t, 0) for k, t in zip(kappas, offsets, strict=True)]
    assert_allclose(p.survival(offsets), tails, 1e-10)
    assert_allclose(p.quantile(tails), -offsets, 1e-10)
    assert_allclose(p.variance(), [*(2 * integral(k, 0, 2) for k in kappas[:-1]), 1e-15], 1e-10)
    assert_allclose(ef.VonMises(40.0, kappas).quantile(np.full(7, 0.5)), 40)


def test_fits_converge_or_fail():
    x = np.array([0.3, -0.4, 1.1, 0.2])
    kappa, loc, _ = stats.vonmises.fit(x, fscale=1)
    fit = ef.VonMises.fit(x + 2 * np.pi * np.array([0, 5, -3, 100]))
    assert_allclose([fit.loc, fit.concentration], [loc, kappa], 1e-10)
    with pytest.raises(ef.FitError):
        ef.VonMises.fit([0.7] * 4)
    with pytest.raises(ef.FitError):
        ef.VonMisesFisher.fit(np.tile(np.float32([1, 2, 3]) / np.float32(14**0.5), (60, 1)))
    assert ef.VonMises.fit(x, loc=3.0).concentration == 0


def test_draws_in_500_dimensions_along_either_end_of_an_axis():
    kappas, loc = np.array([0.0, 1e-3, 200.0, 1e15]), np.outer([1, -1, 1, -1], np.eye(500)[0])
    x = np.asarray(ef.VonMisesFisher(loc, kappas).sample(jax.random.key(0), 1000))
    assert_allclose(np.linalg.norm(x, axis=-1), 1, 1e-14)
    drops = ((x - loc) ** 2).sum(-1) / 2
    expected = [float(1 - cosine(500, k + 1e-60)) for k in kappas]
    assert np.all(np.abs(drops.mean(0) - expected) < 4 * drops.std(0) / 1000**0.5)
    assert np.all(np.abs(x[..., 1:].mean(0)) < 5 * x[..., 1:].std(0) / 1000**0.5)


def test_draws_carry_gradients():
    def mean_height(tilt, kappa):
        loc = jnp.stack([jnp.cos(tilt), 0, jnp.sin(tilt)])
        return ef.VonMisesFisher(loc, kappa).sample(jax.random.key(0), 20_000).mean(0)[jnp.array([2, 0])]

    slopes = np.diag(jax.jit(jax.jacfwd(mean_height, (0, 1)))(0.0, 2.0))
    assert_allclose(slopes, [1 / np.tanh(2) - 1 / 2, 1 / 4 - 1 / np.sinh(2) ** 2], 0.03)


def test_the_predictive_keeps_its_digits_and_has_the_moments_of_its_draws():
    angles, noise = 1 / np.sqrt(1 + KAPPAS), 2 * KAPPAS
    predictive = ef.Conjugate(ef.VonMisesFisher, law(3, 0.0, KAPPAS), concentration=noise).predictive()
    expected = [
        partition(3, abs(a + b * mp.expj(t))) - partition(3, a) - partition(3, b)
        for a, b, t in zip(KAPPAS, noise, angles, strict=True)
    ]
    assert_allclose(predictive.log_prob(direction(3, angles)), np.array(expected, float), 1e-11)
    x = np.asarray(predictive[3].sample(jax.random.key(0), 20_000))
    assert_allclose(predictive[3].mean(), x.mean(0), atol=0.015)
    assert_allclose(predictive[3].covariance(), np.cov(x.T), atol=0.01)
