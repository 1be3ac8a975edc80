"""An exponential as a user would write it. The file of format 1 names this class."""

import jax
import jax.numpy as jnp

import expfam as ef


class Gaps(ef.ExponentialFamily):
    rate: jax.Array = ef.parameter(ef.positive)
    support = ef.positive

    def natural_parameters(self):
        return -self.rate

    def log_base_measure(self, x):
        return 0.0

    def sufficient_statistics(self, x):
        return x

    def log_partition(self, theta):
        return -jnp.log(-theta)
