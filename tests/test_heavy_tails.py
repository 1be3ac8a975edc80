"""Predictive moments that are infinite for a reason far from the posterior's bulk."""

import jax.numpy as jnp
import numpy as np
import pytest

import expfam as ef
from expfam.bayes.heavy_tails import along_axes, unless_infinite


@pytest.mark.slow
def test_a_log_pareto_predictive_has_no_mean():
    class Income(ef.Pareto): ...

    ef.conjugate_pair(Income, ef.Gamma, over="concentration", link=lambda t: (-t[1], -t[0]))
    model = ef.Conjugate(Income, ef.Gamma([3.0, 1e3, 1e6], [1.0, 200.0, 100.0]), scale=1.0)
    assert np.all(model.predictive().mean() == np.inf)


def test_a_mean_that_only_overflows_is_finite():
    def mean(log_density):
        """Of a LogNormal over its variance v: E[exp(v / 2)]."""

        def at(u):
            return ef.LogNormal._of(jnp.zeros(()), jnp.exp(u[0] / 2)), log_density(jnp.exp(u[0]))

        return unless_infinite(1.0, "_mean", ef.positive, lambda: along_axes(jnp.zeros(1), at))

    assert mean(lambda v: -v) == 1
    assert mean(lambda v: -1e6 * (jnp.log(v) + 1 / v)) == np.inf
