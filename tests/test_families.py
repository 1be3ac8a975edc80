"""Every family and law in the registry: against SciPy, by the checker, without shortcuts, and under JAX."""

import inspect

import jax
import numpy as np
import pytest

import expfam as ef
from expfam.testing.comparing import on_host, rows
from expfam.testing.family import known_values
from expfam.testing.law import LEVELS, tails_of
from expfam.testing.measure import log_density_of
from tests.registry import FAMILIES, LAWS
from tests.tables import BATCH, close, each, joined, member_of, sample_of, slope_towards


def test_every_exported_distribution_is_in_the_registry():
    classes = {name: item for name, item in vars(ef).items() if inspect.isclass(item)}
    laws = {name for name, item in classes.items() if issubclass(item, ef.Distribution)}
    families = {name for name in laws if issubclass(classes[name], ef.ExponentialFamily)}
    assert laws - {"Distribution", "ExponentialFamily"} == set(LAWS)
    assert families - {"ExponentialFamily"} == set(FAMILIES)


@pytest.mark.slow
@each("law", LAWS)
def test_passes_the_checker(law):
    ef.testing.check_family(law.make(law.draw(np.random.default_rng(0), (BATCH,))))


@each("law", LAWS)
def test_agrees_with_its_reference(law):
    parameters = law.draw(np.random.default_rng(1))
    member, peer = member_of(law, parameters), law.peer(parameters)
    x = sample_of(member, len(LEVELS))
    close(log_density_of(member)(x), np.array([law.log_prob(parameters, rows(x, i)) for i in range(len(LEVELS))]))
    for own, theirs in {"mean": "mean", "variance": "var", "covariance": "cov", "entropy": "entropy"}.items():
        if hasattr(peer, theirs):
            expected = getattr(peer, theirs)
            close(getattr(member, own)(), expected() if callable(expected) else expected, rtol=1e-7)
    if hasattr(peer, "ppf"):
        x = peer.ppf(LEVELS).astype(float)
        close(tails_of(member, x), (peer.cdf(x), 1 - peer.cdf(x)))
        close(member.quantile(LEVELS), x, rtol=1e-8)


@pytest.mark.slow
@each("law", FAMILIES)
def test_moments_kl_and_fits_need_no_shortcut(law):
    rng, plain = np.random.default_rng(2), ef.testing.without_shortcuts(law.cls)
    p, q = (member_of(law, law.draw(rng)) for _ in range(2))
    known, x = known_values(p), sample_of(p, 5)

    @jax.jit
    def derived(*members):
        first, second = (plain._assemble(member._parts, member._static) for member in members)
        mean = first.mean_parameters()
        return mean, first.kl_divergence(second), plain.fit(plain.statistics(1.0, mean, **known))._parts

    mean, divergence, fitted = derived(p, q)
    close(mean, p.mean_parameters())
    close(divergence, p.kl_divergence(q), rtol=1e-8)
    close(log_density_of(on_host(p._with(**fitted)))(x), log_density_of(p)(x), rtol=1e-7, atol=1e-7)


@pytest.mark.slow
@each("law", LAWS)
def test_log_prob_under_jit_vmap_and_grad(law):
    rng = np.random.default_rng(3)
    batch = law.draw(rng, (BATCH,))
    x = joined(*(sample_of(member_of(law, rows(batch, i)), 1) for i in range(BATCH)))
    log_prob = jax.value_and_grad(lambda parameters, x: law.make(parameters).log_prob(x))
    values, gradients = on_host(jax.jit(jax.vmap(log_prob))(batch, x))
    for i in range(BATCH):

        def reference(parameters, i=i):
            return law.log_prob(parameters, rows(x, i))

        close(values[i], reference(rows(batch, i)))
        close(*slope_towards(law, rows(batch, i), law.draw(rng), reference, rows(gradients, i)), 1e-6, 1e-8)
