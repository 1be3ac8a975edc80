"""What a family gets from its four functions alone, or three, at any location and scale."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import expfam as ef


class Quartic(ef.ExponentialFamily):
    centre: jax.Array = ef.parameter(ef.real, known=True)
    width: jax.Array = ef.parameter(ef.positive)
    support = ef.real

    def natural_parameters(self):
        return -(self.width**-4)

    def log_base_measure(self, x):
        return 0.0

    def sufficient_statistics(self, x):
        return (x - self.centre) ** 4


class Die(ef.ExponentialFamily):
    lean: jax.Array = ef.parameter(ef.real)
    support = ef.integers(1, 6)

    def natural_parameters(self):
        return self.lean

    def log_base_measure(self, x):
        return -jnp.log(x)

    def sufficient_statistics(self, x):
        return x


@pytest.mark.slow
def test_a_continuous_family_at_any_location_and_scale():
    centre, width = np.array([0.0, 1e9, -3e-20, 1e30]), np.array([1.0, 100.0, 1e-22, 1e25])
    d, peer = Quartic(centre, width), stats.gennorm(4)
    assert_allclose(d.log_prob(centre + width) + np.log(width), peer.logpdf(1), rtol=1e-8)
    assert_allclose(d.variance() / width**2, peer.var(), rtol=1e-8)
    assert_allclose(d.entropy() - np.log(width), peer.entropy(), rtol=1e-8)
    p = np.array([[1e-30], [0.3], [0.999]])
    assert_allclose((d.quantile(p) - centre) / width, peer.ppf(p) * np.ones(4), rtol=1e-7)


def test_a_finite_family():
    x = np.arange(1, 7)
    d, peer = Die(0.4), stats.rv_discrete(values=(x, special.softmax(0.4 * x - np.log(x))))
    assert_allclose([d.mean(), d.variance(), d.entropy()], [peer.mean(), peer.var(), peer.entropy()])
    assert_allclose([d.mode(), d.cdf(2.5), d.quantile(0.6)], [6, peer.cdf(2), peer.ppf(0.6)])
    seen = np.bincount(d.sample(jax.random.key(0), (5000,)))[1:]
    assert stats.chisquare(seen, 5000 * peer.pmf(x)).pvalue > 1e-3


RATE, DISPERSION = np.array([0.3, 0.9, 20.0, 1e5, 1e12]), np.array([3.0, 0.01, 0.4, 1.0, 4.0])
K = np.arange(110_000.0)[:, None]
PMF = special.softmax(K * np.log(RATE) - DISPERSION * special.gammaln(K + 1), 0)


@pytest.mark.slow
def test_conway_maxwell_poisson_against_direct_sums():
    d, mean = ef.ConwayMaxwellPoisson(RATE, DISPERSION), (K * PMF).sum(0)
    assert_allclose(d.variance(), ((K - mean) ** 2 * PMF).sum(0), rtol=1e-8)
    assert_allclose(d.prob(mean.round()), PMF[mean.round().astype(int), np.arange(5)], rtol=1e-8)
    assert_allclose(d.quantile(0.9), np.argmax(PMF.cumsum(0) >= 0.9, 0))


@pytest.mark.slow
def test_conway_maxwell_poisson_is_recovered_from_its_means():
    means = (K * PMF).sum(0), (special.gammaln(K + 1) * PMF).sum(0)
    found = ef.ConwayMaxwellPoisson.from_mean_parameters(tuple(mean[[0, 1, 2, 4]] for mean in means))
    assert_allclose(found.dispersion, DISPERSION[[0, 1, 2, 4]], rtol=1e-6)
