"""Digits where terms cancel, edges, and the narrow precision modes. The accuracy benchmark supplies most cases."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import expfam as ef
from benchmarks import accuracy, exact
from benchmarks.accuracy_cases import LAWS, PAIRS
from benchmarks.accuracy_cases.pairs import rate_evidence
from benchmarks.accuracy_cases.shared import turned
from benchmarks.exact import lifted, mp
from tests import registry

INF = np.inf


def meets_targets(sweep, found):
    assert np.all(np.array(sweep.worst(found)) >= accuracy.TARGETS), sweep.cases[np.argmin(sweep.digits(found))]


def test_the_accuracy_benchmark_covers_the_registry():
    assert accuracy.missing() == []
    assert [name for name in registry.FAMILIES if not (LAWS[name].entropy and LAWS[name].kl)] == []


@pytest.mark.parametrize(
    ("name", "operation"),
    [
        ("Beta", "log_prob"),
        ("Beta", "kl"),
        ("Dirichlet", "kl"),
        ("NormalGamma", "kl"),
        ("NegativeBinomial", "log_prob"),
        ("MultivariateStudentT", "log_prob"),
        ("Multinomial", "entropy"),
    ],
)
def test_laws_keep_their_digits(name, operation):
    sweep = accuracy.sweeps_of_law(LAWS[name], [operation])[operation]
    meets_targets(sweep, accuracy.ours(LAWS[name], operation, sweep))


@pytest.mark.parametrize(
    "name",
    [
        "Binomial-Beta",
        "Categorical-Dirichlet",
        "Gamma-Gamma",
        "Normal-Normal",
        *(f"MultivariateNormal-{prior}" for prior in ("MultivariateNormal", "InverseWishart", "NormalWishart")),
    ],
)
def test_evidence_and_log_predictive_keep_their_digits(name):
    sweeps = accuracy.sweeps_of_pair(PAIRS[name])
    for sweep, found in zip(sweeps[:2], accuracy.ours_of_pair(PAIRS[name], sweeps[0].cases), strict=False):
        meets_targets(sweep, found)


@pytest.mark.slow
def test_conway_maxwell_poisson_at_huge_counts_and_near_certainty():
    """At a dispersion of 1 it is a Poisson. The last member's counts are too large to tell apart."""
    rate, x = np.array([[1e-12, 1e15, 1e15, 1e20], [0, 1e15 + 4e7, 3, 1e20 + 2.0**34]])
    expected = [float(LAWS["Poisson"].log_prob(*lifted(case))) for case in zip(rate, x, strict=True)]
    assert_allclose(ef.ConwayMaxwellPoisson(rate, 1.0).log_prob(x), expected, rtol=1e-8)


def test_a_huge_known_concentration_survives_removal():
    x = 3 * (1 + 1e-6 * np.array([0.3, -1.1, 0.6, 2.0]))
    model = ef.Conjugate(ef.InverseGamma, ef.Gamma(2.0, 1e-12), concentration=1e12).update(x[:2]).update(x[2:])
    expected = rate_evidence(*lifted([2.0, 1e-12, 1e12, -1, list(x[2:])]))
    assert_allclose(model.remove(x[:2]).log_evidence(), float(expected), rtol=1e-8)


def test_statistics_agree_however_the_concentration_became_known():
    x, prior = np.array([0.4, 2.0, 1.1]), ef.Gamma(2.0, 3.0)
    model = ef.Conjugate(ef.Gamma, prior, concentration=2.5).update(ef.Gamma.summarize(x))
    assert_allclose(model.log_evidence(), float(rate_evidence(2, 3, mp.mpf(2.5), 1, lifted(list(x)))))
    known = ef.Gamma.summarize(x, concentration=2.5)
    value, slope = jax.jit(jax.value_and_grad(lambda a: ef.Gamma(a, 2.0).log_likelihood(known)))(2.5)
    assert_allclose(value, stats.gamma(2.5, scale=0.5).logpdf(x).sum())
    assert_allclose(slope, np.log(2 * x).sum() - 3 * float(mp.digamma(2.5)))


def test_directions_that_cancel_or_coincide_under_a_known_concentration():
    pole, kappa = (0.0, 0.0, 1.0), np.array([3.0, 1e14])
    rows = [[(1.0, 0, 0), (-1.0, 0, 0)], [turned(0), turned(1e-7)]]

    def evidence(x):
        return (
            ef.Conjugate(ef.VonMisesFisher, ef.VonMisesFisher(pole, 2.0), concentration=kappa).update(x).log_evidence()
        )

    expected = [float(exact.sphere_evidence(*lifted([pole, 2.0, k, x]))) for k, x in zip(kappa, rows, strict=True)]
    assert_allclose(jax.jit(evidence)(np.swapaxes(rows, 0, 1)), expected, rtol=1e-8)


def test_kl_between_nearly_equal_logits():
    own = np.array([0.3, -1.2, 25.0])
    other = own + 1e-12 * np.array([1, -2, 0.5])
    expected = exact.shares_kl(*([mp.exp(t) for t in logits] for logits in (own, other)))
    assert_allclose(ef.Categorical(logits=own).kl_divergence(ef.Categorical(logits=other)), float(expected), rtol=1e-10)


def test_fisher_information_with_one_dominant_coordinate():
    a = lifted([1e15, 1e-12, 3.0])
    expected = [[(i == j) * mp.psi(1, a[i]) - mp.psi(1, sum(a)) for j in range(3)] for i in range(3)]
    assert_allclose(ef.Dirichlet(np.array(a, float)).fisher_information(), np.array(expected, float), rtol=1e-10)
    found = ef.Categorical(logits=[[0.0, -50.0], [INF, 0.0]]).fisher_information()
    assert_allclose(found, np.multiply.outer([np.exp(-50), 0], [[1, -1], [-1, 1]]), rtol=1e-12)


def test_moments_of_a_normal_gamma_far_from_the_origin():
    d = ef.NormalGamma(1e9, 2.0, 1e-12, 3.0)
    precision = 1e-12 / 3
    expected = [float(mp.digamma(1e-12) - mp.log(3)), precision, 1e9 * precision, 1e18 * precision + 0.5]
    assert_allclose(d.mean_parameters(), expected, rtol=1e-12)
    assert_allclose(np.diagonal(d.fisher_information())[:2], [float(mp.psi(1, 1e-12)), precision / 3], rtol=1e-12)


def test_densities_at_the_ends_of_the_floats():
    """Draws at tiny concentrations land there."""
    limits, a = np.finfo(float), [1e-3, 2e-3]
    tiny, huge = float(limits.tiny), float(limits.max)
    assert_allclose(ef.Dirichlet(a).log_prob([tiny, 1]), float(exact.log_dirichlet(*lifted([a, [tiny, 1]]))), 1e-12)
    expected = [float(exact.log_beta_prime(*lifted([*a, x]))) for x in (tiny, huge)]
    assert_allclose(ef.BetaPrime(*a).log_prob(np.array([tiny, huge])), expected, 1e-12)


@pytest.mark.slow
def test_certain_trials():
    @jax.jit
    def facts(d):
        fair = ef.Binomial(5, logits=0.0)
        masses = d.prob(0), d.prob(5), d.prob(2.5), d.cdf(2)
        return *masses, d.entropy(), d.mode(), d.quantile(0.3), d.kl_divergence(d), fair.kl_divergence(d)

    expected = [[1, 0], [0, 1], [0, 0], [1, 0], [0, 0], [0, 5], [0, 5], [0, 0], [INF, INF]]
    assert_array_equal(facts(ef.Binomial(5, np.array([0.0, 1.0]))), expected)
    assert_array_equal(facts(ef.Binomial(5, logits=np.array([-INF, INF]))), expected)


def test_an_empty_group_and_zero_counts_have_their_gradients():
    def evidence(prior):
        model = ef.Conjugate(ef.Poisson, ef.Gamma(*prior))
        return model.update(np.zeros(2), groups=np.zeros(2, int), num_groups=2).log_evidence()

    assert_allclose(jax.jit(jax.jacfwd(evidence))(np.array([3.0, 1e3])), [[-np.log1p(2e-3), 6 / 1002e3], [0, 0]], 1e-9)


def test_the_gradient_in_a_weight_of_zero_beside_zero_counts():
    """It is the row's expected log mass under the posterior."""
    x, weights = np.array([0.0, 3.0]), np.array([[0.0, 0.0], [2.0, 0.0]])
    slope = jax.grad(lambda w: ef.Conjugate(ef.Poisson, ef.Gamma(2.0, 1.5)).update(x, weights=w).log_evidence())
    rate = 1.5 + weights[:, :1]
    expected = x * (float(mp.digamma(2)) - np.log(rate)) - 2 / rate - np.log([1, 6])
    assert_allclose(jax.jit(jax.vmap(slope))(weights), expected, rtol=1e-12)


def test_float32_draws_stay_inside_the_support():
    small, eye = np.float32(1e-3), np.eye(2, dtype=np.float32)
    for d in (ef.Beta(small, small), ef.InverseWishart(1 + small, eye)):
        x = d.sample(jax.random.key(0), (100,))
        assert x.dtype == np.float32
        assert np.isfinite(d.log_prob(x)).all()


def test_lomax_density_where_the_ratio_to_its_scale_overflows():
    assert_allclose(ef.Lomax(1e-3, 1e-8).log_prob(1e308), float(LAWS["Lomax"].log_prob(*lifted([1e-3, 1e-8, 1e308]))))


def test_float32_arrays_are_answered_to_float32():
    a, b, x = np.float32([[1e-3, 3e3, 1e9], [0.7, 1e4, 3e9], [0.2, 0.23, 0.25001]])
    found = ef.Beta(a, b).log_prob(x)
    assert found.dtype == np.float32
    cases = zip(*(part.tolist() for part in (a, b, x)), strict=True)
    assert_allclose(found, [float(LAWS["Beta"].log_prob(*lifted(case))) for case in cases], rtol=1.2e-7)


WITHOUT_X64 = """
import numpy as np, expfam as ef
density = ef.Beta(np.array(1e4), 1e4).log_prob(0.5078125)
model = ef.Conjugate(ef.Gamma, ef.Gamma(2.0, 3.0), concentration=1e4).update(np.array([1.0, 1.015625]))
print(density.dtype, float(density), float(model.log_evidence()))
"""


def test_large_concentrations_without_64_bit_mode():
    command, environment = [sys.executable, "-W", "error", "-c", WITHOUT_X64], os.environ | {"JAX_ENABLE_X64": "0"}
    dtype, *found = subprocess.check_output(command, env=environment, cwd=Path(__file__).parents[1], text=True).split()
    evidence = rate_evidence(*lifted([2, 3, 1e4, 1, [1, 1.015625]]))
    assert dtype == "float32"
    assert_allclose(np.array(found, float), [stats.beta(1e4, 1e4).logpdf(0.5078125), float(evidence)], rtol=1e-5)
