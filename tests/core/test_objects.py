"""Distributions and models as pytrees: shapes, dtypes, indexing and transformations."""

import os
import pickle
import subprocess
import sys

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import expfam as ef

COIN = ef.Conjugate(ef.Bernoulli, ef.Beta(2, 3))


def test_vmap_goes_in_and_out_without_transposing():
    made = jax.vmap(lambda s: ef.Normal(jnp.zeros(3), s))(jnp.array([1.0, 2.0, 3.0]))
    assert_array_equal(made.stddev(), np.outer([1, 2, 3], np.ones(3)))
    assert_array_equal(jax.vmap(lambda d: d.mean())(ef.Poisson([1.0, 2.0])), [1, 2])
    arms = ef.Conjugate(ef.Bernoulli, ef.Beta(2, 3), batch_shape=2)
    updated = jax.vmap(lambda m, x: m.update(x))(arms, np.array([[1, 1], [0, 1]]))
    assert_array_equal(updated.posterior.alpha, [4, 3])
    assert updated.prior.batch_shape == ()


def test_alternatives_share_a_structure_and_both_edges():
    chex.assert_trees_all_equal_structs(ef.Bernoulli(0.2), ef.Bernoulli(logits=1.0))
    assert_allclose(ef.Bernoulli(logits=[900.0, -np.inf]).log_prob(0), [-900, 0])
    assert_allclose(ef.Binomial(3, logits=900.0).log_prob(1), np.log(3) - 1800)
    assert_allclose(jax.grad(lambda p: ef.Bernoulli(p).log_prob(1))(1.0), 1)
    assert_allclose(jax.grad(lambda p: ef.Bernoulli(p).log_prob(0))(0.0), -1)
    assert_allclose(jax.hessian(lambda z: ef.Bernoulli(logits=z).log_prob(1))(0.0), -0.25)
    with pytest.raises(TypeError, match="exactly one"):
        ef.Bernoulli(0.5, logits=0.0)


def test_the_four_functions_broadcast():
    d, x = ef.Gamma([2.0, 3.0], 4.0), np.array([[0.5], [1.5], [2.0]])
    theta, phi = d.natural_parameters(), d.sufficient_statistics(x)
    built = d.log_base_measure(x) + theta[0] * phi[0] + theta[1] * phi[1] - d.log_partition(theta)
    assert_allclose(built, stats.gamma([2, 3], scale=0.25).logpdf(x))


def test_the_limit_on_an_edge_where_terms_are_infinite():
    class Shape(ef.ExponentialFamily):
        shape: jax.Array = ef.parameter(ef.positive)
        support = ef.positive

        def natural_parameters(self):
            return self.shape

        def log_base_measure(self, x):
            return -jnp.log(x) - x

        def sufficient_statistics(self, x):
            return jnp.log(x)

        def log_partition(self, theta):
            return jax.lax.lgamma(theta)

    assert_allclose(Shape([0.5, 1.0, 2.0]).log_prob(0.0), [np.inf, 0, -np.inf], atol=1e-12)
    assert_allclose(Shape(1e9).kl_divergence(Shape(1e9 + 1)), 0.5 * special.polygamma(1, 1e9), rtol=1e-8)


def test_bad_parameters():
    with pytest.raises(ValueError, match=r"scale\[1\] is -2"):
        ef.Normal(0.0, [1.0, -2.0])
    with pytest.raises(ValueError, match=r"probs\[1\] is \[0.5, 0.6\]"):
        ef.Categorical(jnp.array([[0.5, 0.5], [0.5, 0.6]]))
    with pytest.raises(ValueError, match="broadcast"):
        ef.Beta(np.ones(2), np.ones(3))
    assert_array_equal(jax.jit(lambda s: ef.Normal(0.0, s).mean())(np.array([1.0, -2.0])), [0, np.nan])


def test_objects_are_immutable_and_own_their_arrays():
    for size in (3, 10_000):
        rate = np.ones(size)
        d = ef.Poisson(rate)
        rate[:] = 5
        assert d.rate.max() == 1
    with pytest.raises(AttributeError, match="immutable"):
        d.rate = 2.0


def test_dtypes():
    single = np.float32([0.5, 0.25])
    assert ef.Normal(single, 1.0).log_prob(0.1).dtype == np.float32
    assert ef.Normal(0.0, 1.0).log_prob(single).dtype == np.float32
    assert ef.Binomial(np.array([3, 4]), single).mean().dtype == np.float32
    assert ef.Normal(single, np.ones(2)).mean().dtype == np.float64
    assert ef.Poisson(single).sample(jax.random.key(0)).dtype == np.int64
    model = ef.Conjugate(ef.Exponential, ef.Gamma(single, 1.0)).observe(single)
    assert (model.statistics.total.dtype, model.posterior.rate.dtype) == (np.float64, np.float32)


def test_indexing_concatenating_and_choosing():
    d = ef.Dirichlet(np.arange(1.0, 13).reshape(2, 3, 2))
    assert_array_equal(d[..., 1].concentration, [[3, 4], [9, 10]])
    assert ef.concatenate([d, d[:1]]).batch_shape == (3, 3)
    with pytest.raises(IndexError):
        d[2]
    assert np.isnan(jax.jit(lambda i: d[i].mean())(2)).all()
    other = ef.Conjugate(ef.Bernoulli, ef.Beta(7, 1)).update([1])
    assert_array_equal(ef.concatenate([COIN, other]).prior.alpha, [2, 7])
    assert_array_equal(ef.where([False, True], COIN, other).posterior.alpha, [8, 2])


def test_a_widened_model_keeps_its_prior():
    model = COIN.update(np.ones((4, 2, 3)))
    assert (model.batch_shape, model.prior.batch_shape, model[0].prior.batch_shape) == ((2, 3), (), ())
    assert_array_equal(model.pool(1).posterior.alpha, [14, 14])
    assert_array_equal(model.at[0, 1].set(ef.Conjugate(ef.Bernoulli, ef.Beta(9, 9))).prior.alpha[0], [2, 9, 2])


def test_a_gibbs_sweep_keeps_structure_and_leaves_no_residue():
    x, z = 1e6 + np.random.default_rng(0).normal(size=30), np.arange(30) % 3
    start = ef.Conjugate(ef.Normal, ef.NormalGamma(1e6, 1.0, 2.0, 2.0), batch_shape=(3,))
    model = start.update(x, groups=z)

    def move(model, row):
        return model.at[row[1]].remove(row[0]).at[0].observe(row[0]), None

    moved = jax.lax.scan(move, model, (x, z))[0]
    chex.assert_trees_all_equal_structs(moved, start)
    assert_allclose(moved.log_evidence(), start.update(x, groups=0 * z).log_evidence(), rtol=1e-12)
    assert_array_equal(moved.posterior.beta[1:], 2)


@pytest.mark.parametrize("removed", [[1, 1, 0, 0], [0, 0], [1, 1, 1]])
def test_removing_what_was_never_added_is_an_error(removed):
    with pytest.raises(ValueError, match="never added"):
        COIN.update([1, 1, 0]).remove(removed)


def test_repeated_indices_are_refused():
    with pytest.raises(ValueError, match="groups="):
        COIN.broadcast((3,)).at[[0, 0]].observe([1, 1])


def test_a_tiny_prior_is_not_rounded_away():
    assert ef.Conjugate(ef.Bernoulli, ef.Beta(1e-20, 0.1)).update([0]).posterior.alpha == 1e-20


def test_pickle():
    model = pickle.loads(pickle.dumps(COIN.update([1, 0, 1])))
    assert_array_equal(model.update([1]).posterior.alpha, 5)


def test_second_derivatives_through_a_scan():
    def total(rate):
        return jax.lax.scan(lambda s, x: (s + ef.Exponential(rate * x).log_prob(0.0) ** 2, None), 0.0, np.ones(1))[0]

    assert_allclose(jax.grad(jax.grad(total))(3.0), 2 * (1 - np.log(3)) / 9)


def test_with_64_bit_mode_off():
    program = """
import expfam as ef, jax, numpy as np
from scipy import stats
x = stats.gamma(3).rvs(500, random_state=0)
model = ef.Conjugate(ef.Normal, ef.NormalGamma(0.0, 1.0, 2.0, 2.0)).update(x).remove(x[1:])
answers = ef.Gamma.fit(x).concentration, model.log_evidence()
answers += ef.Beta(3e5, 7e5).entropy(), ef.Poisson(3.5).quantile(0.9)
assert all(a.dtype == np.float32 for a in answers)
wanted = stats.gamma.fit(x, floc=0)[0], stats.t(4, 0, 2**0.5).logpdf(x[0]), stats.beta(3e5, 7e5).entropy(), 6
np.testing.assert_allclose(answers, wanted, rtol=1e-3)
"""
    environment = os.environ | {"JAX_ENABLE_X64": "0"}
    subprocess.run([sys.executable, "-W", "error", "-c", program], env=environment, check=True)


@pytest.mark.parametrize("index", [np.int8([100, -1]), np.uint8([100, 200]), np.uint32([0, 299])])
def test_indices_narrower_than_the_batch(index):
    rates = np.arange(300.0)
    for take in (lambda i: ef.Poisson(jnp.asarray(rates))[i].rate, jax.jit(lambda i: ef.Poisson(rates)[i].rate)):
        assert_array_equal(take(index), rates[index])
