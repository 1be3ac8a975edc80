"""Where a search for the hyperparameters begins. The data choose it, whatever their scale or the given prior."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.bayes.hierarchy.groups import Groups
from expfam.bayes.linked import Linked, natural_change
from expfam.core.arrays import scale
from expfam.core.fitting import at_natural

_PILOT = 512  # groups that candidates are judged on
_SLACK = 0.5  # the loss of evidence that is accepted to keep off the plateau of complete pooling


def find_start(groups: Groups, log_weight: Callable[[Array], Any] = lambda u: 0.0) -> Array:
    """Free coordinates near the peak of the evidence plus `log_weight`, for one set of groups."""
    pilot, coordinates = groups.sampled(_PILOT), groups.layout.coordinates

    def scores(candidates: Array) -> Array:
        values = jax.vmap(lambda u: pilot.log_evidence(u) * (groups.size / pilot.size) + log_weight(u))(candidates)
        return jnp.where(jnp.isfinite(values), values, -jnp.inf) * (pilot.size / groups.size)

    given = coordinates.to_free(groups._parts["shared"])
    if issubclass(groups._static[0], Linked):
        candidates = jnp.vstack([_tempered(groups), given])
        values = scores(candidates)
        return candidates[jnp.argmax(values >= jnp.max(values) - _SLACK)]

    def sweep(u: Array, direction: Array) -> tuple[Array, None]:
        candidates = u[None, :] + np.arange(-60.0, 60.5, 0.5)[:, None] * direction[None, :]
        values, peaks = scores(candidates), jax.vmap(lambda u: log_peak(groups, u))(candidates)
        near = (values >= jnp.max(values) - _SLACK) & jnp.isfinite(peaks)
        # Of those that are nearly best, the loosest prior; or the best, where the prior does not change.
        return candidates[jnp.argmax(jnp.where(near, 1e-3 * values - peaks, -jnp.inf))], None

    stretches = coordinates.stretches()
    return jax.lax.scan(sweep, given, jnp.asarray(np.tile(stretches[::-1], (3, 1))))[0]


def log_peak(groups: Groups, u: Array) -> Array:
    """The prior's log density at its centre, which grows without bound as it tightens."""
    prior = groups.shared_at(u)["prior"]
    return prior._log_prob(prior._held_centre())


def _tempered(groups: Groups) -> Array:
    """The coordinates of priors that are worth more and more of an average group's data, the loosest first."""
    shared = groups._parts["shared"]
    prior = shared["prior"]
    origin: Any = 0.0
    if groups._static[1][0]._has_pivot() and prior._named("location"):
        parts = groups._parts["own"]["statistics"]._parts
        weighted = jnp.tensordot(parts["size"], parts["pivot"], 1)
        origin = weighted / jnp.sum(parts["size"])

    def change(model: Linked) -> Any:
        return natural_change(model._pair, prior, model.statistics, origin)

    average = scale(groups.total(change, shared), 1 / groups.size)

    def candidate(worth: Array) -> Array:
        moved = at_natural(prior, scale(average, worth))._shifted(origin)
        return groups.layout.coordinates.to_free(shared | {"prior": moved})

    return jax.vmap(candidate)(jnp.exp(math.log(10) * jnp.arange(-24, 3.1, 0.5)))
