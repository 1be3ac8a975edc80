"""Maximum entropy gives the classical laws, and refuses what cannot be met."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import expfam as ef


def first(x):
    return x


def moments(x):
    return jnp.stack([x, x**2])


def test_no_constraint_gives_the_uniform():
    d = ef.maximum_entropy(None, None, [2.5, -1.0, 0.25])
    assert_allclose(d.prob([-1.0, 0.25, 0.3]), [1 / 3, 1 / 3, 0])
    assert_allclose(d.cdf([0.2, 0.25]), [1 / 3, 2 / 3])
    with pytest.raises(ef.FitError, match="unbounded"):
        ef.maximum_entropy(None, None, ef.positive)


@pytest.mark.slow
def test_two_moments_give_the_gaussian_at_any_scale():
    mean, sd = np.array([0.0, 300.0, -2e-12, 1e15]), np.array([1.0, 1.0, 1e-12, 4e15])
    d = ef.maximum_entropy(moments, np.stack([mean, mean**2 + sd**2], -1), ef.real)
    assert_allclose(d.multipliers[:, 1], -0.5 / sd**2, rtol=1e-7)
    assert_allclose(d.multipliers[:, 0] * sd, mean / sd, rtol=1e-7, atol=1e-9)
    with pytest.raises(ef.FitError, match=r"index \[2\] cannot be met"):
        ef.maximum_entropy(moments, np.array([[0, 1], [1, 2], [2, 3], [0, 2.0]]), ef.real)


def test_a_mean_and_a_mean_log_give_the_gamma():
    peer = stats.gamma(0.4, scale=1e6)
    d = ef.maximum_entropy([jnp.log, first], ef.Gamma(0.4, 1e-6).mean_parameters(), ef.positive)
    assert_allclose(d.multipliers, [peer.args[0] - 1, -1e-6], rtol=1e-7)


def test_it_is_differentiable_in_the_targets():
    def multiplier(mean):
        return ef.maximum_entropy(first, mean, [0, 1]).multipliers[0]

    assert_allclose(jax.grad(multiplier)(0.2), 1 / (0.2 * 0.8))


def test_it_serves_as_a_prior():
    points = np.array([0.0, 0.25, 0.5, 1.0])
    law = ef.maximum_entropy(first, 0.4, points)
    prior = np.asarray(law.prob(points))
    assert_allclose(prior @ points, 0.4)
    model = ef.Conjugate(ef.Bernoulli, ef.NaturalPrior.over("probs", law)).update([1, 1])
    assert_allclose(model.log_evidence(), np.log(prior @ points**2))
    assert_allclose(model.posterior.prob(points), prior * points**2 / (prior @ points**2))


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="2 features"):
        ef.maximum_entropy(moments, [1.0], ef.real)
    with pytest.raises(ValueError, match=r"targets\[1\] is nan"):
        ef.maximum_entropy(moments, [1.0, np.nan], ef.real)
    with pytest.raises(ValueError, match="scalars"):
        ef.maximum_entropy(first, 1.0, ef.simplex)
