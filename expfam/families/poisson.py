"""Counts of events that come at a steady rate."""

from typing import Self

import jax.numpy as jnp
from jax import Array

from expfam.core import domains
from expfam.core.batched import Shape
from expfam.core.family import ExponentialFamily
from expfam.core.parameters import parameter
from expfam.families.stepwise import WITH_CLOSED_TAILS, Stepwise, Term
from expfam.numerics import bell, draws
from expfam.numerics.elementary import deviance, log, xlogy
from expfam.numerics.incomplete_gamma import gamma_tails
from expfam.numerics.special import log_factorial_excess, log_gamma


class Poisson(Stepwise, ExponentialFamily):
    """The events at `rate` λ over a known `exposure` t, which is 1 by default: the mean is λ t.

    h(x) = tˣ / x!, φ(x) = x, θ = log λ, A(θ) = t e^θ, for x in {0, 1, …}.

    >>> ef.Poisson.fit([3, 9], exposure=[1.0, 5.0])
    Poisson(rate=2)
    """

    rate: Array = parameter(domains.nonnegative)
    exposure: Array = parameter(domains.nonnegative, known=True, default=1.0, role="size")
    support = domains.nonnegative_integer
    _longest_walks = WITH_CLOSED_TAILS

    def natural_parameters(self) -> Array:
        return log(self.rate)

    def log_base_measure(self, x: Array) -> Array:
        return xlogy(x, self.exposure) - log_gamma(x + 1)

    def sufficient_statistics(self, x: Array) -> Array:
        return x

    def log_partition(self, theta: Array) -> Array:
        return self.exposure * jnp.exp(theta)

    # Shortcuts: x log λ − λ − log x! cancels for large counts, and θ is infinite at a rate of 0.

    def _from_natural(self, theta: Array) -> Self:
        return self._replace(rate=jnp.exp(theta))

    def _from_mean(self, mean: Array) -> Self:
        return self._replace(rate=mean)

    def _mean_parameters(self) -> Array:
        return self.rate * self.exposure

    _variance = _mean_parameters

    def _mode(self) -> Array:
        return jnp.maximum(jnp.ceil(self._mean()) - 1, 0)

    def _log_peak(self, x: Array) -> Array:
        return -log_factorial_excess(x)

    def _log_kernel(self, total: Array, size: Array) -> Array:
        return -deviance(total, size * self.rate)

    def _kl(self, other: Self) -> Array:
        return self.exposure * deviance(self.rate, other.rate)

    def _log_first(self) -> Array:
        return -self._mean()

    def _ratio(self, k: Array) -> Array:
        return self._mean() * (1 / (k + 1))

    def _reach(self) -> Array:
        return bell.reach(self._mean())

    def _expect(self, f: Term) -> Array:
        return bell.expect(self._log_prob, f, self._mean(), self._variance(), jnp.inf)

    def _tails(self, x: Array) -> tuple[Array, Array]:
        return gamma_tails(x + 1, self._mean_parameters())[::-1]

    def _sample(self, key: Array, shape: Shape) -> Array:
        return draws.poisson(key, self._mean_parameters(), shape)
