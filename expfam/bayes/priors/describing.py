"""The posterior of each of the likelihood's parameters, where only θ has a law of its own."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from expfam.bayes.priors.kernel import Kernel
from expfam.core.arrays import widen
from expfam.core.describing import Columns
from expfam.core.errors import spoil

_DRAWS = 2**16  # the ends of a 95% interval then have a standard error of a hundredth of a deviation


def parameter_columns(kernels: Kernel, mass: float) -> dict[str, Columns]:
    """Moments by quadrature, NaN where there are none, and intervals from draws, rounded to their accuracy."""
    shape = kernels.batch_shape
    flat = jax.tree.map(lambda leaf: leaf.reshape(math.prod(shape), *leaf.shape[len(shape) :]), widen(kernels))
    rows = []
    for i in range(math.prod(shape)):  # one at a time, so that memory holds only one element's draws
        moments, draws = jax.device_get(_moments_and_draws(flat, i))
        rows.append({name: (*moments[name], *_interval(draws[name], mass)) for name in draws})
    stacked = jax.tree.map(lambda *values: np.reshape(values, shape + np.shape(values[0])), *rows)
    return {name: stacked[name] for name in kernels._parts["member"]._free_names(kernels.known)}


def _interval(draws: np.ndarray, mass: float) -> np.ndarray:
    low, high, lower, upper = np.quantile(draws, [(1 - mass) / 2, (1 + mass) / 2, 0.25, 0.75], axis=0)
    # Near zero, as in a skewed law's short tail, an end keeps two digits of its own.
    reach = np.minimum(upper - lower, np.abs([low, high]))
    unit = 10 ** np.floor(np.log10(np.where(reach > 0, reach, 1)) - 1)
    return np.round([low, high] / unit) * unit


@jax.jit
def _moments_and_draws(kernels: Kernel, index: Array) -> tuple[dict[str, Any], dict[str, Array]]:
    kernel = jax.tree.map(lambda leaf: leaf[index], kernels)
    bulk = kernel.log_terms()[0]
    centres = {name: bulk._parameters[name].form.read(bulk._parts[name]) for name in bulk._free_names(kernel.known)}
    centre, unravel = ravel_pytree(centres)
    gaps = functools.partial(_gaps, centres)

    def moment(is_second: Array) -> Array:
        found = kernel.average(lambda member: gaps(member) * jnp.where(is_second, gaps(member), 1))
        return spoil(found.value, found.error <= found.tolerance)

    first, second = jax.lax.map(moment, jnp.array([False, True]))
    mean, deviation = unravel(centre + first), unravel(jnp.sqrt(second - first**2))
    draws = jax.vmap(lambda member: unravel(centre + gaps(member)))(kernel.draw(jax.random.key(0), _DRAWS))
    return {name: (mean[name], deviation[name]) for name in centres}, draws


def _gaps(centres: dict[str, Array], member: Any) -> Array:
    """A member's parameters less their centres, as one vector. An angle goes the short way round."""
    gaps = {}
    for name, centre in centres.items():
        form = member._parameters[name].form
        gap = form.read(member._parts[name]) - centre
        gaps[name] = (gap + jnp.pi) % (2 * jnp.pi) - jnp.pi if form.domain.periodic else gap
    return ravel_pytree(gaps)[0]
