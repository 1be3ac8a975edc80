"""A cheap rule for integrands over ℝᵏ that are nearly Gaussian, which says when they are not."""

import itertools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.numerics.elementary import log
from expfam.numerics.linalg import cholesky, invert_lower
from expfam.numerics.newton import maximize

_ORDERS = (14, 17, 20)  # two rules can agree by chance, so there are three
_NEGLIGIBLE = 1e-19


def _rule(order: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Hermite points (M, k), and their weights for an integrand without the Gaussian factor."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(order)
    index = np.array(list(itertools.product(range(order), repeat=k)))
    index = index[weights[index].prod(1) > _NEGLIGIBLE]
    return nodes[index], (weights * np.exp(nodes**2 / 2))[index].prod(1)


def near_gaussian(log_f: Callable[[Array], Array], start: Array, promising: Array) -> tuple[Array, Array]:
    """log ∫ exp(log_f(u)) du and its estimated error, for an integrand that falls away from one peak.

    Where it is not `promising`, the error is infinite, and the rule stays at the peak so that gradients are finite.
    """
    peak = maximize(log_f, start)
    origin, curvature = jax.lax.stop_gradient((peak.point, peak.curvature))
    root, usable = invert_lower(cholesky(curvature)), promising & peak.converged
    origin, root = jnp.where(usable, origin, start), jnp.where(usable, root, 0)
    top = jax.lax.stop_gradient(log_f(origin))
    points, weights = zip(*(_rule(order, len(start)) for order in _ORDERS), strict=True)

    def height(z: Array) -> Array:
        return jnp.exp(log_f(origin + sum(row * z[j] for j, row in enumerate(root))) - top)

    owners = np.repeat(np.eye(len(_ORDERS)), list(map(len, weights)), 1) * np.concatenate(weights)
    coarse, middle, fine = jnp.matmul(owners, jax.vmap(height)(jnp.asarray(np.vstack(points))), precision="highest")
    error = jnp.maximum(jnp.abs(middle - fine), jnp.abs(coarse - fine) / 10) / fine
    error += jnp.finfo(top.dtype).eps * jnp.abs(top)
    value = top + log(fine) + jnp.sum(log(jnp.where(usable, jnp.diagonal(root), 1)))
    return value, jax.lax.stop_gradient(jnp.where(usable & ~jnp.isnan(error), error, jnp.inf))
