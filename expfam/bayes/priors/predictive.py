"""The predictive of a model that is normalised numerically."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from expfam.bayes.heavy_tails import Probed, unless_infinite
from expfam.bayes.priors.posteriors import Normalised, draw_members, if_accurate
from expfam.core.arrays import has_no_nan, select
from expfam.core.batched import Shape, vectorize
from expfam.core.distribution import as_values
from expfam.core.errors import FitError, at_index, failed
from expfam.core.law import Law


class NumericalPredictive(Normalised):
    """p(x | D). Each density is an integral of its own, and so is as accurate far out as in the bulk.

    The cdf and quantiles share one rule, which leaves an absolute error in a tail's mass.
    """

    @property
    def support(self) -> Any:  # type: ignore[override]
        return self._parts["member"].support

    def log_prob(self, x: Any) -> Array:
        """log p(x | D). An integral that misses its tolerance is an error."""
        value = super().log_prob(x)
        given = self._checked_leaves(), as_values(x, self._facts()[0])
        if failed(jnp.any(jnp.isnan(value))) and failed(has_no_nan(given)):
            raise FitError(f"the predictive density{at_index(jnp.isnan(value))} misses its tolerance")
        return value

    def _dressed(self, found: Any) -> Any:
        return self._kernel.dressed(found, self._parts["member"])

    def _event_shape(self) -> Any:
        return self._parts["member"]._event_shape()

    def _log_prob(self, x: Any) -> Array:
        return if_accurate(self._kernel.log_mass(lambda m: self._dressed(m)._log_prob(x))) - self._parts["log_mass"]

    def _mean(self) -> Any:
        mean = self._kernel.average(lambda member: self._dressed(member)._mean())
        found = select(mean.error < 1e2 * mean.tolerance, if_accurate(mean), self._missing_mean(mean.value))
        return unless_infinite(found, "_mean", self.support, self._probed)

    def _probed(self) -> Probed:
        members, log_densities = self._kernel.probed()
        return jax.vmap(jax.vmap(self._dressed))(members), log_densities

    def _missing_mean(self, rough: Any) -> Any:
        bounded_below = self._event_rank() == 0 and jnp.isfinite(self.support.low)
        return jax.tree.map(lambda _: jnp.where(bounded_below, jnp.inf, jnp.nan), rough)

    def _variance(self) -> Any:
        return unless_infinite(self._spread("_variance", lambda gap: gap**2), "_variance", self.support, self._probed)

    def _covariance(self) -> Array:
        return self._spread("_covariance", lambda gap: jnp.outer(gap, gap))

    def _spread(self, method: str, square: Any) -> Any:
        """The mean of the members' spreads plus the spread of their means."""
        centre = jax.lax.stop_gradient(self._dressed(self._kernel.log_terms()[0])._mean())

        def moments(found: Any) -> tuple[Any, Any]:
            member = self._dressed(found)
            gap = jax.tree.map(jnp.subtract, member._mean(), centre)
            return gap, jax.tree.map(lambda own, g: own + square(g), getattr(member, method)(), gap)

        found = self._kernel.average(moments)
        spread = jax.tree.map(lambda gap, second: second - square(gap), *if_accurate(found))
        return jax.tree.map(lambda leaf: jnp.where(found.error < 1e2 * found.tolerance, leaf, jnp.inf), spread)

    @property
    def _blend(self) -> Law:
        members, log_weights = self._kernel.nodes()
        parts = {"members": jax.vmap(self._dressed)(members), "log_weights": log_weights}
        return _Blend._assemble(parts | {"member": self._parts["member"]})

    def _tails(self, x: Array) -> tuple[Array, Array]:
        return self._blend._tails(x)

    def _quantile(self, p: Array, q: Array) -> Array:
        return self._blend._quantile(p, q)

    def _mode(self) -> Any:
        return self._blend._mode()

    def _entropy(self) -> Array:
        return self._blend._entropy()

    def _sample(self, key: Array, shape: Shape) -> Any:
        first, second = jax.random.split(key)
        members = vectorize(NumericalPredictive._dressed, (self, draw_members(self._kernel, first, shape)))
        return members._sample(second, shape)


class _Blend(Law):
    """The mixture of the members at a rule's nodes, for searches that would otherwise integrate at every step."""

    @property
    def support(self) -> Any:  # type: ignore[override]
        return self._parts["member"].support

    def _event_shape(self) -> Any:
        return self._parts["member"]._event_shape()

    def _mixed(self, f: Any) -> Any:
        weights = jnp.exp(self._parts["log_weights"])
        return jax.tree.map(lambda values: jnp.sum(weights * values), jax.vmap(f)(self._parts["members"]))

    def _log_prob(self, x: Array) -> Array:
        return jax.nn.logsumexp(self._parts["log_weights"] + jax.vmap(lambda m: m._log_prob(x))(self._parts["members"]))

    def _tails(self, x: Array) -> tuple[Array, Array]:
        return self._mixed(lambda member: member._tails(x))

    # These two only guide the search for a discrete quantile.

    def _mean(self) -> Array:
        return self._mixed(lambda member: member._mean())

    def _variance(self) -> Array:
        return self._mixed(lambda member: member._variance())
