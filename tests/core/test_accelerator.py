"""The way of summing groups that an accelerator takes, held to NumPy on whatever device there is."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import expfam as ef

RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _as_on_an_accelerator(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")


@pytest.mark.parametrize("count", [3, 70])
def test_few_groups_keep_their_own_offsets_and_bad_rows(count):
    groups = RNG.integers(count, size=9001)
    x = 1e9 * groups + RNG.normal(size=len(groups))
    x[np.argmax(groups == 1)] = np.nan
    fitted = jax.jit(lambda x, groups: ef.Normal.fit(x, groups=groups, num_groups=count))(x, groups)
    assert_allclose(fitted.scale, [np.std(x[groups == g] - 1e9 * g) for g in range(count)], rtol=1e-10)


def test_categories_are_counted_within_groups():
    groups, x = RNG.integers(3, size=9002), RNG.integers(5, size=9002)
    table = np.bincount(5 * groups + x).reshape(3, 5)
    model = ef.Conjugate(ef.Categorical, ef.Dirichlet(np.ones(5)))
    assert_array_equal(jax.jit(lambda x: model.update(x).posterior.concentration)(x), 1 + table.sum(0))
    grouped = jax.jit(lambda x, groups: model.update(x, groups=groups, num_groups=3).posterior.concentration)
    assert_array_equal(grouped(x, groups), 1 + table)
