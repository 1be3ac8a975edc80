"""The checkers pass sound definitions of every kind, and name the slip in unsound ones."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import gammaln

import expfam as ef
from expfam.core.algebra import Algebra
from expfam.core.domains import ArrayOf
from expfam.testing import check_conjugate, check_family, without_shortcuts


class Rayleigh(ef.ExponentialFamily):
    scale: jax.Array = ef.parameter(ef.positive)
    support = ef.positive

    def natural_parameters(self):
        return -0.5 / self.scale**2

    def log_base_measure(self, x):
        return jnp.log(x)

    def sufficient_statistics(self, x):
        return x**2

    def log_partition(self, theta):
        return -jnp.log(-2 * theta)

    def _from_mean(self, mean):
        return self._replace(scale=jnp.sqrt(mean / 2))


class Die(ef.ExponentialFamily):
    """It leaves A out."""

    tilt: jax.Array = ef.parameter(ef.real)
    support = ef.integers(1, 6)

    def natural_parameters(self):
        return self.tilt

    def log_base_measure(self, x):
        return 0.0

    def sufficient_statistics(self, x):
        return x


class Shares(ef.ExponentialFamily):
    """A Dirichlet with no sampler."""

    alpha: jax.Array = ef.parameter(ef.positive_vector)
    support = ef.simplex

    def natural_parameters(self):
        return self.alpha

    def log_base_measure(self, x):
        return -jnp.log(x).sum()

    def sufficient_statistics(self, x):
        return jnp.log(x)

    def log_partition(self, theta):
        return gammaln(theta).sum() - gammaln(theta.sum())


class Coins(ef.ExponentialFamily):
    odds: jax.Array = ef.parameter(ef.real_vector)
    support = ArrayOf(ef.boolean)

    def natural_parameters(self):
        return self.odds

    def log_base_measure(self, x):
        return 0.0

    def sufficient_statistics(self, x):
        return x

    def log_partition(self, theta):
        return jnp.sum(theta + jax.nn.softplus(-theta))


def slipped(family, **methods):
    return type("Slipped", (family,), methods)


def rayleigh_draws(stretch):
    return lambda self, key, shape: stretch * self.scale * jnp.sqrt(2 * jax.random.exponential(key, shape))


SOUND = {
    "at any scale": lambda: Rayleigh([[1e-12, 0.7], [40.0, 1e15]]),
    "in float32": lambda: Rayleigh(np.float32(0.7)),
    "with a sampler": lambda: slipped(Rayleigh, _sample=rayleigh_draws(1.0))(0.7),
    "without A": lambda: Die(0.3),
    "on vectors, with no sampler": lambda: Shares([[2.0, 0.6, 5.0], [300.0, 40.0, 900.0]]),
    "on a finite set of vectors": lambda: Coins([0.3, -1.0, 2.0]),
    "on unbounded vectors of counts": lambda: ef.independent(ef.Geometric)([0.7, 0.3]),
    "far from the origin": lambda: ef.Laplace(1e4, 1e-2),
    "with an unbounded density": lambda: without_shortcuts(ef.Beta)(0.3, 0.6),
    "with no mean": lambda: ef.Lomax(0.8, 2.0),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SOUND)
def test_passes_a_sound_family(name):
    check_family(SOUND[name]())


SLIPS = {
    "A off by a constant": ({"log_partition": lambda self, theta: -jnp.log(-theta)}, "integrates to 0.5,"),
    "A right at one point": ({"log_partition": lambda self, t: -jnp.log(-2 * t) + t + 2}, "∇A"),
    "h left out": ({"log_base_measure": lambda self, x: 0.0}, "integrates to"),
    "sign of θ": ({"natural_parameters": lambda self: 0.5 / self.scale**2}, "integrates to 0,"),
    "shape of θ": ({"natural_parameters": lambda self: (self.scale, self.scale)}, "θ has shapes"),
    "support": ({"support": ef.interval(0.0, 2.0)}, "integrates to 0.9996"),
    "log_prob": ({"_log_prob": lambda self, x: -x}, r"log_prob\(x\)"),
    "mean map": ({"_mean_parameters": lambda self: self.scale**2}, "mean_parameters"),
    "inverse": ({"_from_mean": lambda self, mean: self._replace(scale=jnp.sqrt(mean))}, "from_mean_parameters"),
    "KL reversed": ({"_kl": lambda self, other: Algebra._kl(other, self)}, "kl_divergence"),
    "public mean": ({"mean": lambda self: 1.2533 * self.scale}, r"mean\(\)"),
    "infinite variance": ({"_variance": lambda self: jnp.inf * self.scale}, r"variance\(\)"),
    "entropy": ({"_entropy": lambda self: 1 + jnp.log(self.scale)}, r"entropy\(\)"),
    "cdf": ({"_tails": lambda self, x: (-jnp.expm1(-(x**2)), jnp.exp(-(x**2)))}, "cdf"),
    "quantile": ({"_quantile": lambda self, p, q: self.scale * jnp.sqrt(-2 * jnp.log(p))}, "quantile"),
    "sampler 2% wide": ({"_sample": rayleigh_draws(1.02)}, r"sample\(\)"),
    "sampler outside the support": ({"_sample": rayleigh_draws(-1.0)}, "has no density"),
}


@pytest.mark.parametrize("name", SLIPS)
def test_names_a_slip(name):
    methods, message = SLIPS[name]
    with pytest.raises(AssertionError, match=message):
        check_family(slipped(Rayleigh, **methods)(0.5))


def test_names_a_slip_on_vectors_and_the_member_that_shows_it():
    wrong = slipped(Shares, log_partition=lambda self, theta: Shares._partition(self, theta) + 0.1 * (theta[0] > 2))
    with pytest.raises(AssertionError, match=r"at batch index \[1\]: the density integrates to 0\.(9|89)"):
        check_family(wrong([[1.5, 0.6, 5.0], [3.0, 0.6, 5.0]]))


def test_a_divergent_integral_is_no_pass():
    flat = slipped(Rayleigh, _log_prob=lambda self, x: -jnp.log1p(x))
    with pytest.raises(AssertionError, match="does not die away"):
        check_family(flat(0.5))


def test_refuses_what_it_cannot_check():
    with pytest.raises(TypeError, match="takes a distribution"):
        check_family(ef.Gamma)
    with pytest.raises(ValueError, match="on an edge"):
        check_family(ef.Bernoulli(1.0))
    with pytest.raises(ValueError, match="θ has 1000 entries"):
        check_family(ef.Categorical(np.full(1000, 1e-3)))
    with pytest.raises(ValueError, match="39 dimensions"):
        check_family(ef.Dirichlet(np.ones(40)))
    with pytest.raises(TypeError, match="takes a model"):
        check_conjugate(ef.Gamma(1.0, 2.0))


def test_stripping_drops_private_and_public_shortcuts():
    wrong = slipped(Die, _mean_parameters=lambda self: 0 * self.tilt, entropy=lambda self: 0.0)
    die = without_shortcuts(wrong)(0.0)
    np.testing.assert_allclose([die.mean_parameters(), die.entropy()], [3.5, np.log(6)])


PAIR = {
    "over": "scale",
    "link": lambda t: (-t[1] / 2, t[0]),
    "parameters": lambda variance: {"scale": jnp.sqrt(variance)},
    "pseudo_counts": lambda p: (p.concentration - 1, 2 * p.scale),
}


def declared(**changes):
    family = slipped(Rayleigh)
    ef.conjugate_pair(family, ef.InverseGamma, **PAIR | changes)
    return ef.Conjugate(family, ef.InverseGamma(2.5, 0.7))


MODELS = {
    "a user's pair": declared,
    "with data under varying known values": lambda: ef.Conjugate(ef.Binomial, ef.Beta(0.5, 3.0)).update(
        [2, 9], total_count=[4, 11]
    ),
    "an improper prior": lambda: ef.Conjugate(ef.Exponential, ef.Jeffreys()),
    "a numerical prior": lambda: ef.Conjugate(Die, ef.NaturalPrior(2.0, 6.0)),
    "a mixture": lambda: ef.Conjugate(ef.Bernoulli, ef.Mixture([0.3, 0.7], ef.Beta([2.0, 9.0], [5.0, 1.5]))),
    "a point": lambda: ef.Conjugate(ef.Bernoulli, ef.Point(ef.Bernoulli(0.3))),
    "independent coordinates": lambda: ef.Conjugate(ef.independent(ef.Bernoulli), ef.Beta([2.0, 9.0], [5.0, 1.5])),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_passes_a_sound_model(name):
    check_conjugate(MODELS[name]())


PAIR_SLIPS = {
    "θ": ({"link": lambda t: (-t[1], t[0])}, "the link's θ"),
    "A": ({"link": lambda t: (-t[1] / 2, t[0] / 2)}, "the link's A"),
    "not affine": ({"link": lambda t: (-t[1] / 2, -jnp.log(t[1]))}, "not affine"),
    "parameters": ({"parameters": None}, "the link's θ"),
    "pseudo-counts": ({"pseudo_counts": lambda p: (p.concentration, 2 * p.scale)}, "pseudo_counts"),
    "plug-in predictive": ({"predictive": lambda p: Rayleigh._of(jnp.sqrt(p._mean()))}, r"predictive\(\)"),
}


@pytest.mark.parametrize("name", PAIR_SLIPS)
def test_names_a_slip_in_a_pair(name):
    changes, message = PAIR_SLIPS[name]
    with pytest.raises(AssertionError, match=message):
        check_conjugate(declared(**changes))
