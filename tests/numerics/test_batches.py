"""Tiles and shortcuts change how a batch is run, and never its answers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from expfam.numerics import tiling
from expfam.numerics.shortcuts import mended, shortcut

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("event", [(), (3,)])
def test_an_uneven_batch_keeps_its_values_and_gradients(monkeypatch, event):
    monkeypatch.setattr(tiling.os, "cpu_count", lambda: 4)
    x, seen = RNG.normal(size=(10_007, *event)), []

    def product(x, factor):
        seen.append(len(x))
        return x**2 * factor

    value, pull = jax.vjp(jax.jit(lambda *both: tiling.evenly(product, both, [True, False])), x, np.array(3.0))
    assert max(seen) < len(x)
    assert_allclose(value, 3 * x**2, rtol=1e-15)
    for found, expected in zip(pull(np.ones_like(x)), (6 * x, np.sum(x**2)), strict=True):
        assert_allclose(found, expected, rtol=1e-12)


def test_a_quadrature_over_a_long_batch_holds_only_a_tile_of_nodes():
    nodes, x = np.linspace(0, 1, 2000), RNG.uniform(size=5003)

    def spread(x):
        return tiling.within_memory(lambda x: jnp.sort(jnp.sin(x[:, None] * nodes[None]))[:, -1], [x], [True])

    compiled = jax.jit(spread).lower(x).compile()
    assert_allclose(compiled(x), np.sin(x), rtol=1e-15)
    assert compiled.memory_analysis().temp_size_in_bytes < x.nbytes * len(nodes) / 10


def root_or_size(x, factor):
    return shortcut(lambda x, factor: factor * jnp.sqrt(x), lambda x, factor: factor * jnp.abs(x), x, factor)


@pytest.mark.parametrize("shape", [(7,), (1000,), (3, 400)])
def test_a_shortcut_is_patched_exactly_where_it_fails(shape):
    batched = root_or_size
    for _ in shape:
        batched = jax.vmap(batched, (0, None))
    batched = jax.jit(batched)
    for share in (0, 0.01, 0.6, 1):
        x = RNG.uniform(1, 2, shape) * np.where(RNG.uniform(size=shape) < share, -1, 1)
        x[:1] = abs(x[:1])  # under two vmaps, a row with nothing to patch
        assert_allclose(batched(x, 2.0), 2 * np.where(x < 0, -x, np.sqrt(abs(x))), rtol=1e-15)


def test_a_shortcut_has_the_slopes_of_its_general_form():
    assert_array_equal(jax.grad(root_or_size, (0, 1))(9.0, 2.0), (2, 9))


def test_a_mended_value_has_the_slope_of_whichever_form_gave_it():
    def f(x):
        return mended(lambda x: (x**2, x < 0), lambda x: x**3, x)

    assert_array_equal(jax.vmap(jax.value_and_grad(f))(np.array([3.0, -2.0])), [[9, -8], [6, 12]])


def test_the_slow_form_of_a_shortcut_does_not_swell_with_an_uneven_batch(monkeypatch):
    monkeypatch.setattr(tiling.os, "cpu_count", lambda: 2)
    nodes, x = np.linspace(0, 1, 2000), np.ones(100_001)
    each = jax.vmap(lambda x: shortcut(jnp.sqrt, lambda x: jnp.sort(x * nodes)[7], x))
    compiled = jax.jit(lambda x: tiling.within_memory(each, [x], [True])).lower(x).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < x.nbytes * len(nodes) / 50
