"""Moments of a predictive that are infinite where no integral can see it.

A Pareto's mean is infinite for α ≤ 1, and so is the predictive's while the posterior has any mass there. After a
few hundred rows that mass is below the least float. So members far from the posterior's bulk are asked directly.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.numerics.elementary import log

#: The values that each free coordinate takes in turn: for a positive parameter, from 3e-4 to 3e3.
PROBES = np.arange(-8.0, 8.5, 0.5)

#: Members, and the posterior's log density at each up to a constant, both of batch shape `(lines, probes)`.
Probed = tuple[Any, Array]


def along_axes(centre: Array, at: Callable[[Array], tuple[Any, Array]]) -> Probed:
    """`at(u)`, a member and its log density, as each coordinate of u in turn leaves `centre` for the probes."""
    moving = np.eye(len(centre), dtype=bool)[:, None, :]
    return jax.vmap(jax.vmap(at))(jnp.where(moving, PROBES[None, :, None], centre[None, None, :]))


def unless_infinite(found: Any, method: str, support: Any, probe: Callable[[], Probed]) -> Any:
    """The moment that was `found`, or ±inf if the members' own `method` shows that it diverges."""
    if support.event_rank != 0 or support.periodic or all(map(_is_finite, (support.low, support.high))):
        return found
    members, log_densities = jax.lax.stop_gradient(probe())
    moments = jax.vmap(jax.vmap(lambda member: jnp.asarray(getattr(member, method)(), float)))(members)
    infinite = jnp.isinf(moments) & (log_densities > -jnp.inf)
    sizes = log(jnp.abs(moments))
    infinite &= ~(_only_overflows(sizes, log_densities) | _only_overflows(sizes[:, ::-1], log_densities[:, ::-1]))
    return jnp.where(jnp.any(infinite), jnp.sum(jnp.where(infinite, moments, 0)), found)


def _is_finite(end: Any) -> bool:
    return isinstance(end, int | float) and math.isfinite(end)


def _only_overflows(log_moments: Array, log_densities: Array) -> Array:
    """For each line, whether the moment races out of the floats' range while the density falls faster still."""
    rises, falls = jnp.diff(log_moments), -jnp.diff(log_densities)
    racing = jnp.isfinite(rises[:, 1:-1]) & (rises[:, 1:-1] > 1) & ~jnp.isfinite(rises[:, 2:])
    outrun = falls[:, 1:-1] / falls[:, :-2] > 0.99 * rises[:, 1:-1] / rises[:, :-2]
    return jnp.any(racing & outrun & (falls[:, 1:-1] > rises[:, 1:-1]), 1, keepdims=True)
