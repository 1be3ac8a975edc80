"""Every conjugate pair in the registry: by the checker, against SciPy's densities, and under JAX."""

import jax
import numpy as np
import pytest

import expfam as ef
from expfam.bayes.pair import PAIRS as DECLARED
from expfam.testing.comparing import on_host, rows
from expfam.testing.conjugate import ROWS
from tests.registry import LAWS, PAIRS
from tests.tables import BATCH, close, each, slope_towards

WEIGHTS = np.linspace(0.5, 2, ROWS)


def test_every_declared_pair_is_in_the_registry():
    exported = {law.cls for law in LAWS.values()}
    declared = {pair for pair in DECLARED if exported.issuperset(pair)}
    assert declared == {(pair.likelihood.cls, pair.prior.cls) for pair in PAIRS.values()}


def updated(pair, parameters, x):
    return on_host(on_host(pair.make(parameters)).update(x, weights=WEIGHTS))


@pytest.mark.slow
@each("pair", PAIRS)
def test_passes_the_checker(pair):
    ef.testing.check_conjugate(pair.make(pair.prior.draw(np.random.default_rng(0), (BATCH,))))


@each("pair", PAIRS)
def test_obeys_bayes_rule_in_the_references_densities(pair):
    rng = np.random.default_rng(1)
    prior = pair.prior.draw(rng)
    x = pair.data(rng, prior, ROWS)
    model = updated(pair, prior, x)
    assert type(model.posterior) is pair.prior.cls
    posterior = {name: np.asarray(getattr(model.posterior, name)) for name in prior}
    for _ in range(4):
        z = pair.value(rng, prior)
        log_likelihood = WEIGHTS @ [pair.likelihood.log_prob(pair.at(z), row) for row in x]
        close(model.log_evidence(), pair.prior.log_prob(prior, z) + log_likelihood - pair.prior.log_prob(posterior, z))


@each("pair", PAIRS)
def test_names_its_predictive_and_plugs_in_the_mode(pair):
    rng = np.random.default_rng(2)
    prior = pair.prior.draw(rng)
    model = updated(pair, prior, pair.data(rng, prior, ROWS))
    assert type(model.predictive()).__name__ == pair.predictive
    expected, plugged = pair.at(on_host(on_host(model.posterior).mode())), model.map()
    close({name: getattr(plugged, name) for name in expected}, expected)


@pytest.mark.slow
@each("pair", PAIRS)
def test_evidence_under_jit_vmap_and_grad(pair):
    rng = np.random.default_rng(3)
    batch = pair.prior.draw(rng, (BATCH,))
    x = np.stack([pair.data(rng, rows(batch, i), ROWS) for i in range(BATCH)])
    evidence = jax.value_and_grad(lambda prior, x: pair.make(prior).update(x, weights=WEIGHTS).log_evidence())
    values, gradients = on_host(jax.jit(jax.vmap(evidence))(batch, x))
    for i in range(BATCH):

        def plain(prior, i=i):
            return float(updated(pair, prior, x[i]).log_evidence())

        close(values[i], plain(rows(batch, i)))
        close(*slope_towards(pair.prior, rows(batch, i), pair.prior.draw(rng), plain, rows(gradients, i)), 1e-6, 1e-7)
