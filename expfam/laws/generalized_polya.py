"""Counts of categories whose chances are generalized Dirichlet."""

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core import domains
from expfam.core.batched import Shape
from expfam.core.distribution import Distribution
from expfam.core.parameters import parameter
from expfam.families.generalized_dirichlet import GeneralizedDirichlet
from expfam.laws.polya import BetaBinomial
from expfam.numerics import draws


class GeneralizedDirichletMultinomial(Distribution):
    """x ~ Multinomial(`total_count`, p), where p ~ GeneralizedDirichlet(`alpha`, `beta`).

    p(x) = Πₖ BetaBinomial(xₖ | the trials that earlier categories left, αₖ, βₖ).

    >>> prior = ef.GeneralizedDirichlet([1.0, 1.0], [1.0, 3.0])
    >>> print(ef.Conjugate(ef.Multinomial, prior).predictive(total_count=8).mean())
    [4. 1. 3.]
    """

    total_count: Array = parameter(domains.nonnegative_integer)
    alpha: Array = parameter(domains.positive_vector)
    beta: Array = parameter(domains.positive_vector)

    @property
    def support(self) -> domains.Domain:  # type: ignore[override]
        return domains.Counts(self.total_count)

    def _event_shape(self) -> Shape:
        return (self._dimension + 1,)

    def _chances(self) -> GeneralizedDirichlet:
        return GeneralizedDirichlet._of(self.alpha, self.beta)

    def _log_prob(self, x: Array) -> Array:
        breaks = BetaBinomial._of(jax.lax.cumsum(x, reverse=True)[:-1], self.alpha, self.beta)
        return jnp.sum(jax.vmap(BetaBinomial._log_prob)(breaks, x[:-1]))

    def _mean(self) -> Array:
        return self.total_count * self._chances()._mean()

    def _variance(self) -> Array:
        n, p = self.total_count, self._chances()._mean()
        return n * (p * (1 - p) + (n - 1) * self._chances()._variance())

    def _covariance(self) -> Array:
        n, p = self.total_count, self._chances()._mean()
        return n * (jnp.diag(p) - jnp.outer(p, p) + (n - 1) * self._chances()._covariance())

    def _sample(self, key: Array, shape: Shape) -> Array:
        first, second = jax.random.split(key)
        return draws.multinomial(second, self.total_count, self._chances()._sample(first, shape), shape)
