"""Properties that hold for every family and pair, whatever the parameters, data, weights and order."""

import jax
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from expfam.testing import conjugate, family
from expfam.testing.comparing import on_host, rows
from expfam.testing.measure import log_density_of
from tests.registry import FAMILIES, PAIRS
from tests.tables import BATCH, close, each, member_of, sample_of

quick = settings(max_examples=5, derandomize=True, database=None, deadline=None, phases=[Phase.generate])
generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def lists_of(elements, length):
    return st.lists(elements, min_size=length, max_size=length).map(np.array)


def arrangements(length):
    """Whole weights, not all 0; an order of the rows; and which rows go in the first of two chunks."""
    counts = lists_of(st.integers(0, 3), length - 1).map(lambda rest: np.append(1, rest))
    return st.tuples(counts, st.permutations(range(length)).map(np.array), lists_of(st.booleans(), length))


def repeated(x, counts):
    index = np.repeat(np.arange(len(counts)), counts)
    return rows(x, index), np.ones(len(index))


@each("law", FAMILIES)
@quick
@given(rng=generators, arrangement=arrangements(family.ROWS))
def test_statistics_ignore_order_chunks_and_how_repeats_are_given(law, rng, arrangement):
    member, (counts, order, first) = member_of(law, law.draw(rng)), arrangement
    x, known = sample_of(member, family.ROWS), family.known_values(member)

    def summary(x, weights):
        return on_host(law.cls.summarize(x, weights=1.0 * weights, **known))

    def same(a, b):
        close(*((s.count, s.total, member.log_likelihood(s)) for s in on_host((a, b))), atol=1e-9)

    whole, head, tail = (summary(x, counts * chosen) for chosen in (True, first, ~first))
    same(summary(rows(x, order), counts[order]), whole)
    same(summary(*repeated(x, counts)), whole)
    same(tail + head, whole)
    same(whole - head, tail)


@each("law", FAMILIES)
@quick
@given(rng=generators)
def test_the_mean_map_round_trips(law, rng):
    member = member_of(law, law.draw(rng))
    found = law.cls.from_mean_parameters(on_host(member.mean_parameters()), **family.known_values(member))
    x = sample_of(member, family.ROWS)
    close(log_density_of(on_host(found))(x), log_density_of(member)(x), atol=1e-8)


@pytest.mark.slow
@each("law", FAMILIES)
@quick
@given(rng=generators)
def test_a_batch_of_fits_equals_a_loop(law, rng):
    count, members = 200, [member_of(law, law.draw(rng)) for _ in range(BATCH)]
    samples, known = [sample_of(member, count) for member in members], family.known_values(members[0])
    fits = on_host(law.cls.fit(jax.tree.map(lambda *parts: np.stack(parts, 1), *samples), **known))
    assert fits.batch_shape == (BATCH,)
    for i, x in enumerate(samples):
        mean = jax.tree.map(
            lambda total: total / count, on_host(law.cls.summarize(x, weights=np.ones(count), **known).total)
        )
        alone = on_host(law.cls.from_mean_parameters(mean, **known))
        close(log_density_of(on_host(fits[i]))(x), log_density_of(alone)(x), atol=1e-8)


def same_models(a, b):
    a, b = on_host((a, b))
    close(*((m.posterior, m.log_evidence(), m.nu, m.tau) for m in (a, b)), atol=1e-9)


@each("pair", PAIRS)
@quick
@given(rng=generators, arrangement=arrangements(conjugate.ROWS))
def test_updates_commute_chain_and_come_undone(pair, rng, arrangement):
    prior, (counts, order, first) = pair.prior.draw(rng), arrangement
    blank, x = on_host(pair.make(prior)), pair.data(rng, prior, conjugate.ROWS)

    def update(model, x, weights):
        return on_host(model.update(x, weights=1.0 * weights))

    whole, head = update(blank, x, counts), update(blank, x, counts * first)
    rest = 1.0 * counts * ~first
    same_models(update(blank, x[order], counts[order]), whole)
    same_models(update(blank, *repeated(x, counts)), whole)
    same_models(update(head, x, rest), whole)
    close(float(head.log_evidence()) + float(head.log_predictive(x, weights=rest)), whole.log_evidence())
    same_models(whole.remove(x, weights=rest), head)
    same_models(whole.remove(x, weights=1.0 * counts), blank)


@pytest.mark.slow
@each("pair", PAIRS)
@quick
@given(rng=generators)
def test_a_batch_of_models_equals_a_loop(pair, rng):
    priors, weights = pair.prior.draw(rng, (BATCH,)), np.ones(conjugate.ROWS)
    x = np.stack([pair.data(rng, rows(priors, i), conjugate.ROWS) for i in range(BATCH)], 1)
    batch = on_host(pair.make(priors).update(x))
    evidence = np.asarray(batch.log_evidence())
    for i in range(BATCH):
        alone = on_host(on_host(pair.make(rows(priors, i))).update(x[:, i], weights=weights))
        same_models(batch[i], alone)
        close(evidence[i], alone.log_evidence())
