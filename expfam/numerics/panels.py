"""Adaptive Gauss-Legendre panels along a ray, from a point of high density out to an end of the support.

The coordinate is t = log(1 + r/s) − log(1 − r/R), at distance r along a ray of length R with scale s.
It is linear near the start, and turns power laws, at a finite end or towards infinity, into exponentials.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial import legendre

from expfam.numerics.control import any_in_batch
from expfam.numerics.elementary import log, log1p

LogDensity = Callable[[Array], Array]

PANELS = 56
ORDER = 16
_FIRST_PANELS = 8


class _Rule(NamedTuple):
    """Nodes and weights on [0, 1], and the matrix that differentiates a function sampled there."""

    nodes: np.ndarray
    weights: np.ndarray
    derivative: np.ndarray


def _interpolatory(roots: np.ndarray) -> _Rule:
    to_series = np.linalg.inv(legendre.legvander(roots, len(roots) - 1))
    return _Rule((roots + 1) / 2, to_series[0], 2 * legendre.legval(roots, legendre.legder(to_series)).T)


_GAUSS = _interpolatory(legendre.leggauss(ORDER)[0])
# Lobatto's rule has the same degree and an error of the opposite sign, and it sees the panel's edges.
_LOBATTO = _interpolatory(np.r_[-1, legendre.Legendre.basis(ORDER).deriv().roots().real, 1])
_BOTH = _Rule(
    np.r_[_GAUSS.nodes, _LOBATTO.nodes],
    np.r_[_GAUSS.weights, _LOBATTO.weights],
    np.block(
        [
            [_GAUSS.derivative, np.zeros((ORDER, ORDER + 1))],
            [np.zeros((ORDER + 1, ORDER)), _LOBATTO.derivative],
        ]
    ),
)


def evaluate(log_density: LogDensity, x: Array) -> Array:
    """A scalar function at every entry of `x`."""
    return jax.vmap(log_density)(x.ravel()).reshape(x.shape).astype(x.dtype)


def finite_or_impossible(log_values: Array) -> Array:
    return jnp.where(jnp.isfinite(log_values), log_values, -jnp.inf)


class Ray(NamedTuple):
    """A ray and its coordinate. Within rounding of a finite end the density goes as distance ** `power`."""

    start: Array
    end: Array
    direction: Array
    scale: Array
    power: Array

    @property
    def length(self) -> Array:
        return self.direction * (self.end - self.start)

    def near_end(self) -> Array:
        """The last point before a finite end, and one a little further from it; else the start, twice."""
        info = jnp.finfo(self.start.dtype)
        gaps = jnp.maximum(jnp.abs(self.end) * info.eps, 16 * info.tiny) * jnp.array([1, 16], info.dtype)
        points = self.end - self.direction * jnp.minimum(gaps, self.length)
        return jnp.where(jnp.isfinite(self.end), points, self.start)

    def farthest(self) -> Array:
        """The largest t in use. At infinity it stops short of overflowing x², if the ray's scale allows."""
        limit = float(np.log(jnp.finfo(self.start.dtype).max))
        outwards = jnp.minimum(jnp.maximum(0.49 * limit - log(self.scale), limit / 8), limit - 2)
        return jnp.where(jnp.isfinite(self.end), 1e5, jnp.minimum(outwards, limit - 2 - log(self.scale)))

    def coordinate(self, x: Array) -> Array:
        """t at a point strictly before the end."""
        r, bounded = self.direction * (x - self.start), jnp.isfinite(self.end)
        length = jnp.where(bounded, self.length, 1)
        left = jnp.where(bounded, self.direction * (self.end - x), 1)
        return log1p(r / self.scale) + log(length) - log(left)

    def points(self, a: Array, b: Array, rule: _Rule = _GAUSS, *, exact: bool = False) -> tuple[Array, Array]:
        """Nodes and log weights for the panel a < t < b. `exact` allows for the rounding of every node."""
        nodes, weights, derivative = (jnp.asarray(part, a.dtype) for part in rule)
        t = a + (b - a) * nodes
        bounded, filled = jnp.isfinite(self.end), (b > a) & (self.length > 0)
        length = jnp.where(bounded & filled, self.length, 1)
        log_scale, inverse_ratio = log(self.scale), jnp.where(bounded, self.scale / length, 0)
        # The odds of the part behind the point to the part ahead, both counted from −s.
        log_odds = t + jnp.where(bounded, log_scale - log(length), -jnp.inf)
        odds = jnp.exp(-jnp.abs(log_odds))
        log_ahead = -jnp.maximum(log_odds, 0) - log1p(odds)
        growth = jnp.where(log_odds > 0, log(length), log_scale + t) - log1p(odds)
        r = -jnp.expm1(-t) * jnp.exp(growth)
        log_left = log(length) + log1p(inverse_ratio) + log_ahead
        log_jacobian = growth + log_ahead + log1p(inverse_ratio)

        outer = bounded & (r > length / 2)
        end = jnp.where(bounded, self.end, self.start)
        last = self.direction * (end - self.near_end()[0])
        from_end = end - self.direction * jnp.maximum(jnp.exp(log_left), last)
        x = jnp.where(outer, from_end, self.start + self.direction * r)
        # Without the barrier XLA takes (start + r) − start for r, and the rounding goes unseen.
        x = jax.lax.optimization_barrier(x)
        rounded_left = jnp.where(outer & filled, self.direction * (end - x), 1)
        log_weights = log_jacobian + jnp.where(outer, self.power * (log_left - log(rounded_left)), 0)
        width = jnp.where(filled, b - a, 1)
        if exact:
            shift = (self.direction * (x - self.start) - r) * jnp.exp(-log_jacobian) / width
            shift = jnp.where(outer, 0, shift)
            # The weights that undo those shifts, by Taylor's series to second order.
            undo = partial(jnp.matmul, b=derivative, precision="highest")
            corrected = weights - undo(shift * weights)
            corrected = weights - undo(shift * corrected + undo(shift**2 * weights) / 2)
            mild = jnp.all(corrected > weights / 2)
            weights = jnp.where(mild, corrected, weights)
            log_weights += jnp.where(mild, log1p(shift * width * jnp.tanh(-log_odds / 2)), 0)
        return jnp.where(filled, x, self.start), jnp.where(filled, log_weights + log(width * weights), -jnp.inf)


class Panels(NamedTuple):
    """A ray cut into panels, with the nodes, their log weights and the log density, each (PANELS, ORDER)."""

    ray: Ray
    edges: Array
    nodes: Array
    log_weights: Array
    log_values: Array
    log_error: Array
    remote: Array  # the nodes at the far end of the float range, where a convergent integral has nothing left


def subdivide(log_density: LogDensity, start: Array, end: Array, direction: Array, scale: Array) -> Panels:
    """Halve the worst panel until each is accurate beside the mass that lies beyond it."""
    info = jnp.finfo(start.dtype)
    log_tolerance, deepest = 0.75 * float(np.log(info.eps)), -float(np.log(info.tiny))
    ray = Ray(start, end, direction, scale, jnp.zeros_like(start))
    probes = ray.near_end()
    rise = jnp.diff(evaluate(log_density, probes))[0]
    power = rise / log((probes[1] - end) / (probes[0] - end))
    ray = ray._replace(power=jnp.where(jnp.abs(power) < 8, power, 0))
    halfway = start + direction * ray.length / 2
    order = np.argsort(_BOTH.nodes)

    def examine(a: Array, b: Array) -> tuple[Array, ...]:
        x, log_weights = ray.points(a, b, _BOTH, exact=True)
        values = finite_or_impossible(evaluate(log_density, x))
        terms = values + log_weights
        top = jnp.maximum(jnp.max(terms), info.min)
        gauss, lobatto = (jnp.sum(part) for part in jnp.split(jnp.exp(terms - top), [ORDER]))
        along = values[order]
        above_both = along[1:-1] - jnp.maximum(along[:-2], along[2:])
        above_one = along[1:-1] - jnp.minimum(along[:-2], along[2:])
        # However low it looks, a sharp local maximum may be the foot of another mode.
        peaked = jnp.any((above_both > np.sqrt(info.eps) * jnp.abs(along[1:-1])) & (above_one > 4))
        log_mass, log_error = top + log(jnp.maximum(gauss, lobatto)), top + log(jnp.abs(gauss - lobatto))
        # Halving a panel that holds few floats would only make its nodes collide.
        divisible = (jnp.abs(x[-1] - x[0]) > 2000 * info.eps * jnp.abs(x[0])) | (b > ray.coordinate(halfway))
        return log_mass, log_error, peaked, divisible, x[:ORDER], log_weights[:ORDER], values[:ORDER]

    index = np.arange(PANELS)

    def refine(state: tuple) -> tuple:
        count, _, lower, upper, slots, found = state
        fresh = jax.vmap(examine)(lower[slots], upper[slots])
        found = jax.tree.map(lambda old, new: old.at[slots].set(new), found, fresh)
        log_mass, log_error, peaked, divisible = found[:4]
        top = jnp.max(log_mass)
        # A panel's own mass stands in for all that lies beyond it, unless a further one holds more.
        beyond = jnp.max(jnp.where(lower[None, :] >= lower[:, None], log_mass[None, :], -jnp.inf), 1)
        relative, depth = log_error - beyond, top - beyond
        wanted = (relative > log_tolerance + jnp.minimum(depth / 4, 3)) & (depth < deepest)
        priority = jnp.where(wanted, relative - depth / 30, -jnp.inf)
        priority = jnp.where(peaked, jnp.maximum(priority, -8), priority)
        priority = jnp.where(divisible, priority, -jnp.inf)
        worst = jnp.argmax(priority).astype(count.dtype)

        starting = count < _FIRST_PANELS
        splitting = ~starting & (priority[worst] > -jnp.inf) & (count < PANELS)
        middle, parent, child = (lower[worst] + upper[worst]) / 2, index == worst, index == count
        lower = jnp.where(splitting & child, middle, lower)
        upper = jnp.where(splitting & child, upper[worst], jnp.where(splitting & parent, middle, upper))
        slots = jnp.where(splitting, jnp.stack([worst, count]), jnp.where(starting, slots + 2, slots))
        return (
            count + splitting + 2 * starting.astype(count.dtype),
            starting | splitting,
            lower,
            upper,
            slots,
            found,
        )

    edges = ray.farthest() ** jnp.asarray(np.minimum(index / (_FIRST_PANELS - 1), 1), start.dtype)
    nothing = jnp.full((PANELS, ORDER), -jnp.inf, start.dtype)
    empty = (
        nothing[:, 0],
        nothing[:, 0],
        *jnp.zeros((2, PANELS), bool),
        jnp.full_like(nothing, start),
        nothing,
        nothing,
    )
    _, _, lower, upper, _, found = jax.lax.while_loop(
        lambda state: any_in_batch(state[1]),
        refine,
        (
            jnp.int32(2),
            jnp.asarray(True),
            jnp.append(0, edges[:-1]),
            edges,
            jnp.arange(2, dtype="int32"),
            empty,
        ),
    )
    outwards = jnp.argsort(lower)
    lower, upper, nodes, log_weights, log_values = (part[outwards] for part in (lower, upper, *found[4:]))
    t = lower[:, None] + (upper - lower)[:, None] * _GAUSS.nodes.astype(start.dtype)
    reached = jnp.max(jnp.where(jnp.isfinite(log_weights + log_values), t, 0))
    remote = (t > 0.9 * reached) & (reached > jnp.minimum(deepest / 12, 0.9 * ray.farthest()))
    return Panels(ray, jnp.append(lower, upper[-1]), nodes, log_weights, log_values, jnp.max(found[1]), remote)
