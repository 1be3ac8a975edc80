"""How much of a domain a unit of its free coordinates covers."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core import domains
from expfam.numerics.elementary import log, softplus


def log_volume(domain: domains.Domain, u: Array, shape: Any) -> Array:
    """log |dx/du| at x = `domain.from_free(u, shape)`, up to a constant.

    The measure is that of x's independent entries: all but one of a simplex's, and a matrix's lower triangle.
    """
    if isinstance(domain, domains.Product):
        cuts = np.cumsum([part.free_size(own) for part, own in zip(domain.parts, shape, strict=True)])
        return jnp.asarray(sum(map(log_volume, domain.parts, jnp.split(u, cuts[:-1]), shape)))
    if isinstance(domain, domains.ArrayOf) and domain.entry.event_rank == 0:
        return log_volume(domain.entry, u, shape)
    if isinstance(domain, domains.Interval):
        open_ends = sum(isinstance(end, float) and math.isinf(end) for end in (domain.low, domain.high))
        return jnp.sum(0 * u if open_ends == 2 else u if open_ends else u - 2 * softplus(u))
    if isinstance(domain, domains.Simplex):
        return jnp.sum(jax.nn.log_softmax(jnp.append(u, 0)))
    if type(domain) is domains.PositiveDefinite:
        return (shape[0] + 1) * jnp.sum(u[: shape[0]])
    return log_stretch(jax.jacfwd(lambda v: domain.from_free(v, shape).ravel())(u))


def log_stretch(jacobian: Array) -> Array:
    """The log of the factor by which a tall or square matrix scales volume: ½ log det JᵀJ."""
    if len(jacobian) == jacobian.shape[1]:
        return log_det(jacobian)
    sizes = jax.lax.stop_gradient(jnp.max(jnp.abs(jacobian), 0, keepdims=True))
    columns = jacobian / sizes
    return log_det(jnp.sum(columns[:, :, None] * columns[:, None, :], 0)) / 2 + jnp.sum(log(sizes))


def log_det(a: Array) -> Array:
    """log |det a|. Up to 3 × 3 it is written out, which spares a call to LAPACK for each node of a grid."""
    if len(a) > 3:
        return jnp.linalg.slogdet(a)[1]
    sizes = jax.lax.stop_gradient(jnp.max(jnp.abs(a), 1, keepdims=True))
    a = a / sizes
    if len(a) == 3:
        det = jnp.sum(a[0] * jnp.cross(a[1], a[2]))
    else:
        det = a[0, 0] if len(a) == 1 else a[0, 0] * a[1, 1] - a[0, 1] * a[1, 0]
    return log(jnp.abs(det)) + jnp.sum(log(sizes))
