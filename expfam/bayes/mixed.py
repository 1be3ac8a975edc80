"""Inference under a mixture of conjugate priors: each component is updated, and reweighted by its evidence."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from expfam.bayes.conjugate import Conjugate, build
from expfam.bayes.linked import Linked
from expfam.bayes.pair import Pair, PairError, find_pair
from expfam.core.batched import Shape
from expfam.core.forms import Shares
from expfam.core.known import Known
from expfam.core.statistics import Statistics
from expfam.laws.mixture import Mixture
from expfam.laws.mixture_components import log_sum, weighted_mean
from expfam.numerics.averages import Estimate


class Mixed(Linked):
    """A model whose prior is a `Mixture` of one conjugate family. In ν, τ and A_c, h(θ) is that mixture."""

    @property
    def _pair(self) -> Pair:
        return find_pair(self.likelihood, type(self._parts["prior"].components))

    def _each(self, function: Callable[[Linked], Any]) -> Any:
        """`function` of the model under each component of the prior, along a new first axis."""
        return self._parts["prior"]._each(
            lambda prior: function(Linked._assemble(self._parts | {"prior": prior}, self._static))
        )

    def _shares(self) -> Shares:
        """The posterior weights. Σ log h is left out: the components share it, and aggregates may not give it."""
        bare = self._with(statistics=self.statistics._with(log_base=jnp.zeros(())))
        gains, (weight, tilt) = bare._each(Linked._log_evidence), self._parts["prior"]._parts["weights"]
        return Shares(weight, tilt + (gains - jax.lax.stop_gradient(jnp.max(jnp.where(weight > 0, gains, -jnp.inf)))))

    def _mixed(self, function: Callable[[Linked], Any]) -> Mixture:
        return self._parts["prior"]._with(weights=self._shares(), components=self._each(function))

    def _posterior(self) -> Mixture:
        return self._mixed(Linked._posterior)

    def _predictive(self, given: Known) -> Mixture:
        return self._mixed(lambda model: model._predictive(given))

    def _pseudo_counts(self) -> tuple[Array, Any]:
        return self.statistics._in_terms_of(self._parts["known"]._parts)

    def _log_normalizer(self) -> Array:
        def gain(model: Linked) -> Array:
            before = model._with(statistics=model.statistics._times(jnp.zeros(())))
            return model._log_normalizer() - before._log_normalizer()

        return log_sum(self._parts["prior"]._parts["weights"].log_p + self._each(gain))

    def _log_evidence(self) -> Array:
        value = log_sum(self._parts["prior"]._parts["weights"].log_p + self._each(Linked._log_evidence))
        return value - jax.lax.stop_gradient(jnp.where(self.statistics._parts["count"] == 0, value, 0))

    def _log_predictive(self, new: Statistics) -> Array:
        return log_sum(self._shares().log_p + self._each(lambda model: model._log_predictive(new)))

    def _expected_log_likelihood(self, new: Statistics) -> Array:
        return weighted_mean(self._shares().p, self._each(lambda model: model._expected_log_likelihood(new)))

    def _expectation(self, f: Callable[[Any], Any], given: Known) -> Estimate:
        weights, each = self._shares().p, self._each(lambda model: model._expectation(f, given))
        error = jnp.max(jnp.where(weights > 0, each.error, 0))
        return Estimate(weighted_mean(weights, each.value), error, each.tolerance[0])


@build.register
def _(prior: Mixture, likelihood: Any, batch_shape: Shape, event_shape: Any, known: dict) -> Conjugate:
    if isinstance(prior.components, tuple):
        raise PairError("the components of a mixture prior must be of one family; use ef.compare to weigh others")
    find_pair(likelihood, type(prior.components))
    first = jax.tree.map(lambda leaf: leaf[(slice(None),) * prior._batch_rank + (0,)], prior.components)
    model = build(first, likelihood, (), event_shape, dict(known))
    needed = model.statistics._parts["known"]
    return Mixed._create(model._static[0], prior, model._dimension, needed, batch_shape, event_shape, known)
