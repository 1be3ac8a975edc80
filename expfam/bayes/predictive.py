"""The posterior predictive of any model, where it is no named law."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from expfam.bayes.conjugate import Conjugate
from expfam.bayes.heavy_tails import Probed, along_axes, unless_infinite
from expfam.core.algebra import Algebra
from expfam.core.batched import Shape
from expfam.core.distribution import Distribution
from expfam.core.known import Known
from expfam.core.summarizing import from_aggregates


class Predictive(Distribution):
    """p(x | D): the evidence for one more observation. It is drawn by way of the posterior.

    On a scalar support, its moments, cdf and quantiles are found numerically.
    """

    @classmethod
    def _of_model(cls, model: Conjugate, given: Known) -> Self:
        return cls._assemble({"model": model._flagged(()), "given": given})

    @property
    def support(self) -> Any:  # type: ignore[override]
        return self._member().support

    def __repr__(self) -> str:
        return f"Predictive({self._parts['model']!r})"

    @property
    def _batch_rank(self) -> int:
        return self._parts["model"]._batch_rank

    @property
    def _dtype(self) -> Any:
        return self._parts["model"]._dtype

    def _checked_leaves(self) -> Any:
        model = self._parts["model"]
        return model._parts["prior"], model.statistics._parts["count"]

    def _member(self) -> Any:
        return self._parts["model"]._member(self._parts["given"])

    def _event_shape(self) -> Any:
        return self._parts["model"].event_shape

    def _log_prob(self, x: Any) -> Array:
        model, member = self._parts["model"], self._member()
        if member._has_pivot():
            pivot = member._coordinate(x)
            statistic = member._moments(jnp.zeros_like(pivot))
        else:
            pivot, statistic = None, member._statistic(x)
        log_base = member._log_peak(x) if member._overrides("_log_peak", Algebra) else member._log_base(x)
        known = model.statistics._parts["known"]
        return model._log_predictive(from_aggregates(member, known, jnp.ones(()), statistic, pivot, log_base))

    def _mean(self) -> Any:
        return unless_infinite(super()._mean(), "_mean", self.support, self._probed)

    def _variance(self) -> Any:
        return unless_infinite(super()._variance(), "_variance", self.support, self._probed)

    def _probed(self) -> Probed:
        model, known = self._parts["model"], self._member()
        posterior = model._posterior()

        def at(u: Array) -> tuple[Any, Array]:
            z = posterior.support.from_free(u, posterior._event_shape())
            return model._pair.member(known, z), posterior._log_prob(z)

        return along_axes(posterior.support.to_free(posterior._centre()), at)

    def _sample(self, key: Array, shape: Shape) -> Any:
        first, second = jax.random.split(key)
        own = shape[: len(shape) - self._batch_rank]
        return self._parts["model"]._sample(self._parts["given"], first, own)._sample(second, shape)
