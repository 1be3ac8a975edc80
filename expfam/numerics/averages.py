"""The mean of a function under an unnormalised density, by a rule that is fitted to both, with its error."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from expfam.numerics.elementary import log
from expfam.numerics.frozen import frozen
from expfam.numerics.grid import NODES_PER_AXIS
from expfam.numerics.line import locate
from expfam.numerics.quadrature import integrate
from expfam.numerics.table import Table


class Estimate(NamedTuple):
    """A value, an estimate of its relative error, and the most that the method should leave."""

    value: Any
    error: Array
    tolerance: Any


def tolerance(dimensions: int) -> float:
    """What quadrature promises up to three dimensions, and sampling or single precision beyond."""
    return 1e-6 if dimensions in NODES_PER_AXIS and jnp.result_type(float) == np.float64 else 1e-2


def average(
    f: Callable[[Array], Any], log_density: Callable[[Array], Array], start: Array, periodic: np.ndarray | None = None
) -> Estimate:
    """E[f(u)] over ℝᵏ. `f` may return a pytree; `start` and `periodic` are as for `integrate`."""
    if len(start) == 1 and not np.any(periodic):
        return average_on_line(lambda u: f(u[None]), lambda u: log_density(u[None]), -np.inf, np.inf, start[0])
    flat, unravel = _flattened(f, start)
    rule = integrate(log_density, start, periodic=periodic, emphasis=flat)
    mean, unseen, terms = _weighted_mean(flat, rule.points, rule.log_weights)
    error = jnp.maximum(rule.error, jnp.max(jax.vmap(rule.proposal.error_of, 1)(terms)))
    return Estimate(unravel(mean), error + unseen, tolerance(len(start)))


def average_on_line(
    f: Callable[[Array], Any],
    log_density: Callable[[Array], Array],
    low: Any,
    high: Any,
    typical: Array,
    integer: bool = False,
) -> Estimate:
    """E[f(x)] over an interval, or the integers in it. `f` may jump, and `typical` shows how large it is."""
    flat, unravel = _flattened(f, typical)
    fixed = frozen(flat, typical)
    sizes = jnp.abs(fixed(jax.lax.stop_gradient(typical)))
    sizes = jnp.where((sizes > 0) & jnp.isfinite(sizes), sizes, 1)

    def trace(x: Array) -> Array:
        """A bounded mark that f leaves on the density, so that the panels close in on its jumps too."""
        ratios = jnp.nan_to_num(fixed(jax.lax.stop_gradient(x)) / sizes)
        return log(2 + jnp.mean(jnp.arctan(ratios) * np.linspace(1, 0.5, len(sizes))))

    line = locate(lambda x: log_density(x) + trace(x), low, high, integer)
    log_weights = jax.nn.log_softmax(line.log_masses - jax.vmap(trace)(line.nodes))
    mean, error, _ = _weighted_mean(flat, line.nodes, log_weights)
    unseen = line.expect(lambda x: jnp.nan_to_num(jnp.sum(jnp.abs(fixed(x)) / sizes), posinf=0))[1]
    return Estimate(unravel(mean), error + unseen, tolerance(1))


def average_on_points(f: Callable[[Array], Any], log_density: Callable[[Array], Array], points: Array) -> Estimate:
    """E[f(x)] over a finite set."""
    flat, unravel = _flattened(f, points[0])
    mean, error, _ = _weighted_mean(flat, points, Table(log_density, points).log_masses)
    return Estimate(unravel(mean), jnp.where(jnp.isfinite(error), 0.0, jnp.inf), tolerance(1))


def _flattened(f: Callable[[Array], Any], example: Array) -> tuple[Callable[[Array], Array], Callable[[Array], Any]]:
    def floats(x: Array) -> Any:
        return jax.tree.map(lambda leaf: jnp.asarray(leaf) * jnp.ones((), float), f(x))

    blank = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), jax.eval_shape(floats, example))
    return (lambda x: ravel_pytree(floats(x))[0]), ravel_pytree(blank)[1]


def _weighted_mean(f: Callable[[Array], Array], points: Array, log_weights: Array) -> tuple[Array, Array, Array]:
    """Σ w f; the share of Σ w |f| that lies where the floats run out; and w (f − mean), in units of Σ w |f|."""
    limits, best = jnp.finfo(log_weights.dtype), points[jnp.argmax(log_weights)]
    finite = jnp.all(jnp.isfinite(jax.vmap(frozen(f, best))(points)), 1)
    used = finite & (log_weights > -jnp.inf)
    values = jax.vmap(f)(jnp.where(used.reshape(-1, *[1] * best.ndim), points, best))
    root = jnp.exp(jnp.where(used, log_weights, -jnp.inf) / 2)[:, None]  # a weight may underflow beside a huge f
    rough = jax.lax.stop_gradient(jnp.sum(root * values * root, 0, keepdims=True))
    terms = root * (values - rough) * root
    mean = rough[0] + jnp.sum(terms, 0)

    log_weights, sizes = jax.lax.stop_gradient((log_weights, jnp.abs(root * values * root)))
    cut = jnp.maximum(jnp.max(jnp.where(finite, -jnp.inf, log_weights)), np.log(limits.tiny))
    brink = jnp.sum(jnp.where(log_weights[:, None] < 0.8 * cut, sizes, 0), 0)
    unit = jnp.maximum(jnp.sum(sizes, 0), limits.tiny)
    error = jnp.where(cut < 0.5 * np.log(limits.eps), jnp.max(brink / unit), jnp.inf)
    return mean, error, jax.lax.stop_gradient(terms / unit[None])
