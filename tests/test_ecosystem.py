"""Conversions, use inside NumPyro and optax, and tables of results."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import optax
import pytest
from numpy.testing import assert_allclose
from numpyro.infer.util import log_density
from scipy import special, stats

import expfam as ef
from expfam import interop
from tests.registry import LAWS

IN_SCIPY = [entry[0] for entry in (interop._SCIPY | interop._SCIPY_MULTIVARIATE).values()]
IN_NUMPYRO = sorted({entry[0] for entry in interop._NUMPYRO.values()} | {"NegativeBinomial", "DiagonalNormal", "Levy"})


def member_and_value(name):
    rng = np.random.default_rng(0)
    parameters = LAWS[name].draw(rng)
    peer = LAWS[name].peer(parameters)
    if name == "LKJ":
        x = 0.8 * np.eye(3) + 0.2
    else:
        x = np.array([1, 2, 4]) if name == "DirichletMultinomial" else np.squeeze(peer.rvs(random_state=rng))
    return LAWS[name].make(parameters), x, LAWS[name].log_prob(parameters, x)


def assert_same_law(a, b):
    assert type(a) is type(b)
    for name in {"Poisson": ["mean"]}.get(type(a).__name__, type(a)._parameters):
        first, second = (getattr(law, name) for law in (a, b))
        assert_allclose(*((first(), second()) if callable(first) else (first, second)), rtol=1e-12)


@pytest.mark.parametrize("name", IN_SCIPY)
def test_scipy(name):
    law, x, want = member_and_value(name)
    frozen = ef.to_scipy(law)
    assert_allclose((frozen.logpmf if hasattr(frozen, "logpmf") else frozen.logpdf)(x), want)
    assert_same_law(ef.from_scipy(frozen), law)


@pytest.mark.parametrize("name", IN_NUMPYRO)
def test_numpyro(name):
    law, x, want = member_and_value(name)
    found, back = jax.jit(lambda d, x: ((other := ef.to_numpyro(d)).log_prob(x), ef.from_numpyro(other)))(law, x)
    assert_allclose(found, want, rtol=1e-5)  # JAX's betaln, which NumPyro calls, is no better
    assert_same_law(back, law)


def test_scipys_normal_inverse_gamma():
    law = ef.NormalInverseGamma(0.5, 1.5, 2.0, 3.0)
    assert_allclose(
        ef.to_scipy(law).logpdf(1.0, 2.0),
        stats.norm(0.5, (2 / 1.5) ** 0.5).logpdf(1) + stats.invgamma(2, scale=3).logpdf(2),
    )
    assert_same_law(ef.from_scipy(ef.to_scipy(law)), law)


@pytest.mark.parametrize("second, peer", [(ef.Normal, stats.norm), (ef.Laplace, stats.laplace)])
def test_numpyros_mixtures(second, peer):
    law = ef.Mixture([0.25, 0.75], [ef.Normal(0.0, 1.0), second(2.0, 3.0)])
    found = jax.jit(lambda d: [(other := ef.to_numpyro(d)).log_prob(1.0), ef.from_numpyro(other).log_prob(1.0)])(law)
    assert_allclose(found, np.log(0.25 * stats.norm.pdf(1) + 0.75 * peer(2, 3).pdf(1)))


@pytest.mark.parametrize("frozen", [stats.gamma(2, loc=1), stats.geom(0.5), stats.beta(1, 2, scale=3), stats.cauchy()])
def test_a_scipy_law_that_we_lack_is_refused(frozen):
    with pytest.raises(ValueError, match=r"only with|no counterpart"):
        ef.from_scipy(frozen)


def test_an_evidence_as_a_numpyro_factor():
    wins, trials = np.array([3, 9, 4]), np.array([10, 12, 15])

    def model():
        size = numpyro.sample("size", numpyro.distributions.Exponential(0.1))
        groups = ef.Conjugate(ef.Binomial, ef.Beta(size, size)).observe(wins, total_count=trials)
        numpyro.factor("evidence", groups.log_evidence().sum())

    def reference(size):
        return stats.expon(scale=10).logpdf(size) + stats.betabinom(trials, size, size).logpmf(wins).sum()

    found = jax.jit(jax.value_and_grad(lambda size: log_density(model, (), {}, {"size": size})[0]))(2.0)
    assert_allclose(found, [reference(2.0), (reference(2.0 + 1e-5) - reference(2.0 - 1e-5)) / 2e-5], rtol=1e-7)


def test_a_distribution_as_a_networks_output():
    rng = np.random.default_rng(0)
    inputs = rng.uniform(-1, 1, (2000, 1))
    y = rng.gamma(4.0, np.exp(inputs[:, 0]))
    weights = {"hidden": rng.normal(size=(2, 8)), "out": np.zeros((8, 2))}

    def network(weights, inputs):
        hidden = jnp.tanh(inputs @ weights["hidden"][:1] + weights["hidden"][1])
        return ef.Gamma.from_unconstrained(hidden @ weights["out"])

    def step(state, _):
        weights, memory = state
        change, memory = optax.adam(0.03).update(
            jax.grad(lambda w: -network(w, inputs).log_prob(y).mean())(weights), memory
        )
        return (optax.apply_updates(weights, change), memory), None

    trained = jax.lax.scan(step, (weights, optax.adam(0.03).init(weights)), length=500)[0][0]
    assert_allclose(network(trained, np.array([[-0.5], [0.5]])).mean(), 4 * np.exp([-0.5, 0.5]), rtol=0.08)


@pytest.mark.slow
def test_summaries_have_a_row_for_each_scalar():
    frame = (
        ef.Conjugate(ef.Categorical, ef.Dirichlet([1.0, 1.0, 2.0])).update([0]).summary(0.9, labels="abc").to_frame()
    )
    assert_allclose(frame.loc["b"], [0.2, stats.beta(1, 4).std(), *special.betaincinv(1, 4, [0.05, 0.95])])
    joint = ef.NormalGamma([0.0, 1.0], 2.0, 3.0, 6.0).summary(labels=["x", "y"]).to_frame()
    assert list(joint.index) == ["location x", "location y", "precision x", "precision y"]
    assert_allclose(joint["mean"], [0, 1, 0.5, 0.5])


def test_labels_stay_text_in_html():
    page = ef.Normal([0.0, 1.0], 1.0).summary(labels=["<script>", "a&b"])._repr_html_()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page


def test_labels_cannot_steer_a_terminal():
    rows = repr(ef.Normal([0.0, 1.0], 1.0).summary(labels=["a\nb", "\x1b[2J"])).splitlines()[1:]
    assert [row.split()[0] for row in rows] == [r"a\nb", r"\x1b[2J"]


def test_importing_loads_no_extra():
    program = "import expfam, sys; assert not {'matplotlib', 'scipy', 'optax', 'pandas', 'tqdm'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
