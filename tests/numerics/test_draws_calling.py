"""What all samplers share: keys, shapes, transformations, precision modes and the rejection loop."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from expfam.numerics import draws
from expfam.numerics.draws.rejection import first_accepted

KEY = jax.random.key(1)
PROBS = np.array([0.2, 0.3, 0.5])
# Each sampler's parameters and event shape.
SAMPLERS = {
    "uniform": ((), ()),
    "normal": ((), ()),
    "exponential": ((), ()),
    "gamma": ((2,), ()),
    "log_gamma": ((np.float32(0.5),), ()),
    "beta": ((1, 2), ()),
    "dirichlet": ((PROBS,), (3,)),
    "poisson": ((3,), ()),
    "binomial": ((5, 0.25, 0.75), ()),
    "categorical": ((PROBS,), ()),
    "multinomial": ((5, PROBS), (3,)),
    "von_mises": ((1,), ()),
    "sphere_cosine": ((3, 1), ()),
}


@pytest.mark.parametrize("name", draws.__all__)
@pytest.mark.parametrize(("shape", "dtype"), [((), np.float64), ((0, 2), np.float32)])
def test_shape_and_dtype(name, shape, dtype):
    parameters, event = SAMPLERS[name]
    with jax.enable_x64(dtype == np.float64), jax.numpy_rank_promotion("raise"):
        result = jax.eval_shape(lambda key: getattr(draws, name)(key, *parameters, shape=shape), KEY)
    assert (result.shape, result.dtype, result.weak_type) == (shape + event, dtype, False)


def test_kinds_of_key():
    np.testing.assert_array_equal(draws.uniform(jax.random.PRNGKey(1), (5,)), draws.uniform(KEY, (5,)))
    first, second = (draws.uniform(jax.random.key(seed, impl="rbg"), (5,)) for seed in (1, 2))
    assert np.all(first != second)


def test_bad_keys_and_shapes_are_refused():
    with pytest.raises(ValueError, match="one key"):
        draws.normal(jax.random.split(KEY), (2,))
    with pytest.raises(ValueError, match="does not broadcast"):
        draws.gamma(KEY, np.ones((4, 3)), (3,))
    with pytest.raises(ValueError, match="split the key"):
        draws.uniform(KEY, (2**20, 2**20))


def test_reverse_gradients_under_vmap_over_keys_equal_those_under_scan():
    keys, a = jax.random.split(KEY, 40), jnp.geomspace(1e-3, 1e15, 40)
    draw = jax.value_and_grad(lambda a, key: draws.log_gamma(key, a, ()))
    batched = jax.jit(jax.vmap(draw))(a, keys)
    assert np.isfinite(batched).all()
    np.testing.assert_allclose(batched, jax.lax.map(lambda each: draw(*each), (a, keys)), rtol=1e-7)


def test_each_draw_gets_its_own_parameters_and_the_loop_is_bounded():
    shape = (30, 7, 5, 11)
    chance = np.array([0.6, 1, np.nan, 0, 0.7])[:, None]
    label = np.arange(30 * 5.0).reshape(30, 1, 5, 1)
    values = first_accepted(lambda label, chance: (label, chance), 0, KEY, [label, chance], shape)
    np.testing.assert_array_equal(values, np.broadcast_to(np.where(chance == 0, np.nan, label), shape))


def test_single_precision():
    a, rate = np.array([0.2, 3, 1e6]), np.array([0.1, 9.5, 1e6])
    with jax.enable_x64(False):
        x, k = np.asarray(draws.gamma(KEY, a, (40_000, 3))), np.asarray(draws.poisson(KEY, rate, (40_000, 3)))
    assert x.dtype == k.dtype == np.float32
    jitter = np.random.default_rng(0).random(k.shape)
    k = k.astype(float)
    levels = np.hstack([special.gammainc(a, x), stats.poisson.cdf(k, rate) - jitter * stats.poisson.pmf(k, rate)])
    assert min(stats.kstest(column, "uniform").pvalue for column in levels.T) > 1e-4


@pytest.mark.parametrize("name", ["beta", "binomial", "categorical", "multinomial", "von_mises"])
def test_each_device_can_draw_with_its_own_key(name):
    parameters, event = ((np.ones(20),), ()) if name == "categorical" else SAMPLERS[name]
    rows = jax.sharding.PartitionSpec("devices")
    draw = jax.shard_map(
        lambda keys: getattr(draws, name)(keys[0], *parameters, (4,)),
        mesh=jax.sharding.Mesh(jax.devices()[:1], "devices"),
        in_specs=rows,
        out_specs=rows,
    )
    assert jax.eval_shape(draw, KEY[None]).shape == (4, *event)


def test_single_precision_gradient_at_huge_concentrations():
    with jax.enable_x64(False):
        slopes = jax.grad(lambda a: draws.gamma(KEY, a, a.shape).sum())(jnp.geomspace(1e10, 1e15, 50))
    np.testing.assert_allclose(slopes, 1, rtol=1e-4)
