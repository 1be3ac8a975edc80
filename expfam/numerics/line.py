"""Integrals, sums and tails of a density of one scalar, found with no guess of its location or scale.

`locate` finds a point of high density and lays adaptive panels from it to each end of the support. On the
integers, the terms near that point and near the ends are added one by one, and the rest is integrated.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from expfam.numerics import bridge
from expfam.numerics.centre import find_centre
from expfam.numerics.control import where_needed
from expfam.numerics.elementary import log
from expfam.numerics.frozen import frozen
from expfam.numerics.panels import PANELS, LogDensity, Panels, Ray, evaluate, finite_or_impossible, subdivide

_HEAD = 90  # terms added one by one on each side of the centre, before the bridge to the integral
_TABLE = _HEAD + 2 * bridge.LENGTH  # a side no longer than this is added one by one throughout


def locate(log_density: LogDensity, low: ArrayLike, high: ArrayLike, integer: bool = False) -> "Line":
    """Find the mass of an unnormalised density on (low, high), or on the integers in [low, high].

    `log_density` maps a scalar to a scalar, and either end may be infinite. On the integers it must also be
    smooth between them, wherever there is mass more than 90 terms from the mode.

    >>> from expfam.numerics.line import locate
    >>> line = locate(lambda x: -x / 1e6, 0.0, jnp.inf)
    >>> print(f"{line.expect(lambda x: x)[0]:.9g} {line.tails(1e8)[1]:.8g}")
    1000000 3.720076e-44
    """
    dtype = jnp.result_type(float)
    low, high = (jax.lax.stop_gradient(jnp.asarray(end, dtype)) for end in (low, high))
    fixed = frozen(log_density, low)
    centre, scale = find_centre(fixed, low, high, integer)
    directions, ends = jnp.array([-1, 1], dtype), jnp.stack([low, high])
    origins = jnp.stack([centre, centre + integer])
    starts, stops = origins, ends
    if integer:
        long = directions * (ends - origins) >= _TABLE
        starts = jnp.where(long, origins + directions * (_HEAD + bridge.LENGTH - 0.5), centre)
        stops = jnp.where(long, ends - directions * (bridge.LENGTH - 0.5), centre)
        scale = jnp.maximum(scale, _HEAD)
    panels = jax.vmap(partial(subdivide, fixed), (0, 0, 0, None))(starts, stops, directions, scale)
    parts = panels.nodes, panels.log_weights, panels.log_values, panels.remote
    nodes, log_weights, log_values, remote = (part.reshape(2, -1) for part in parts)
    log_error = jnp.max(panels.log_error)
    if integer:
        terms = jax.vmap(partial(_terms, fixed, centre))(origins, ends, directions)
        nodes, log_weights, log_values = map(jnp.hstack, zip((nodes, log_weights, log_values), terms[:3], strict=True))
        remote = jnp.hstack([remote, jnp.zeros(terms[0].shape, bool)])
        log_error = jnp.maximum(log_error, jnp.max(terms[3]))

    shift = jnp.max(log_weights + log_values)
    masses = jnp.exp(log_weights + log_values - shift)
    error = (jnp.exp(log_error - shift) + jnp.sum(jnp.where(remote, masses, 0))) / jnp.sum(masses)
    # Nodes without mass move to the centre, where the density and its derivatives are surely finite.
    alive = log_weights + log_values - shift > 2 * np.log(jnp.finfo(dtype).tiny)
    nodes, log_weights = (
        jnp.where(alive, nodes, centre).ravel(),
        jnp.where(alive, log_weights, -jnp.inf).ravel(),
    )
    return Line(
        log_density=log_density,
        integer=integer,
        nodes=nodes,
        log_weights=log_weights,
        error=jnp.where(jnp.isnan(error), jnp.inf, error),
        _fixed=fixed,
        _origins=origins,
        _ends=ends,
        _panels=panels,
        _remote=remote.ravel(),
        _shift=shift,
        log_masses=log_weights + (evaluate(log_density, nodes) - shift),
    )


def _terms(log_density: LogDensity, centre: Array, origin: Array, end: Array, direction: Array) -> tuple:
    """Nodes, log weights and log density of one side's terms outside the integral, and their log error."""
    count, steps = direction * (end - origin) + 1, np.arange(_TABLE)
    long, bounded = count > _TABLE, jnp.isfinite(end)
    size = len(bridge.NODES)
    offsets = np.r_[steps, _HEAD + bridge.NODES, _TABLE - 1 - bridge.NODES].astype(origin.dtype)
    x = jnp.concatenate([origin + direction * offsets, end - direction * bridge.NODES.astype(origin.dtype)])
    inside = jnp.concatenate([steps < count, jnp.full(2 * size, long), jnp.full(size, long & bounded)])
    x = jnp.where(inside, x, centre)
    log_weights = np.log(np.r_[np.ones(_TABLE), np.tile(bridge.WEIGHTS, 3)]).astype(origin.dtype)
    values = jnp.where(inside, finite_or_impossible(evaluate(log_density, x)), -jnp.inf)
    # Two bridges back to back span the table's last terms: they miss that sum if the density is not smooth.
    top = jnp.maximum(jnp.max(values), jnp.finfo(origin.dtype).min)
    masses = jnp.exp(log_weights + values - top)
    miss = jnp.where(long, jnp.sum(masses[_HEAD:_TABLE]) - jnp.sum(masses[_TABLE:-size]), 0)
    used = inside & jnp.concatenate([(steps < _HEAD) | ~long, np.repeat([True, False, True], size)])
    return x, jnp.where(used, log_weights, -jnp.inf), values, top + log(jnp.abs(miss))


@dataclass(frozen=True, eq=False)
class Line:
    """A density with its mass located. What is computed from it is differentiable in what it closes over.

    ∫ p(x) f(x) dx, or the sum, is Σ exp(`log_weights` + `log_density`(`nodes`)) f(`nodes`). `error` estimates
    the relative error of the total mass, and is large where that diverges.
    """

    log_density: LogDensity
    integer: bool
    nodes: Array
    log_weights: Array
    error: Array
    _fixed: LogDensity
    _origins: Array  # this and the next two hold the side below the centre, then the side above it
    _ends: Array
    _panels: Panels
    _remote: Array
    _shift: Array  # the log of the unit that masses are held in
    log_masses: Array  # at the nodes, in that unit

    @property
    def log_total(self) -> Array:
        """The log of the total mass."""
        return self._shift + log(jnp.sum(jnp.exp(self.log_masses)))

    @property
    def mode(self) -> Array:
        """Where the density is highest, the ends included. It carries no gradient."""
        if self.integer:
            return self._origins[0]
        nodes, values = self._panels.nodes, self._panels.log_values
        best, top = nodes.ravel()[jnp.argmax(values)], jnp.max(values)
        used = jnp.isfinite(self._panels.log_weights)
        below = jnp.max(jnp.where(used & (nodes < best), nodes, jnp.minimum(best, jnp.min(nodes))))
        above = jnp.min(jnp.where(used & (nodes > best), nodes, jnp.maximum(best, jnp.max(nodes))))

        def halve(_: Array, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
            middle = bracket[0] / 2 + bracket[1] / 2
            rising = jax.jvp(self._fixed, (middle,), (jnp.ones_like(middle),))[1] > 0
            return jnp.where(rising, middle, bracket[0]), jnp.where(rising, bracket[1], middle)

        inner = jax.lax.fori_loop(0, jnp.finfo(best.dtype).bits, halve, (below, above))[1]
        at_ends = evaluate(self._fixed, jax.vmap(Ray.near_end)(self._panels.ray)[:, 0])
        at_ends = jnp.where(jnp.isfinite(self._ends) & ~jnp.isnan(at_ends), at_ends, -jnp.inf)
        on_edge = jnp.max(at_ends) >= top - 4 * jnp.finfo(best.dtype).eps * (1 + jnp.abs(top))
        return jnp.where(on_edge, self._ends[jnp.argmax(at_ends)], inner)

    def expect(self, f: Callable[[Array], Array]) -> tuple[Array, Array]:
        """E[f(x)] for a scalar function, and its error relative to E|f(x)|: large where it does not exist."""
        values = evaluate(f, self.nodes)
        root = jnp.exp((self.log_masses + (self._shift - self.log_total)) / 2)
        terms = root * values * root  # a mass that underflows can still matter beside a huge value
        unseen = jnp.sum(jnp.where(self._remote, jnp.abs(terms), 0))
        if not self.integer:
            # Between a finite end and the last float before it, f is taken to be constant.
            probes = jax.vmap(Ray.near_end)(self._panels.ray)
            squeezed = jnp.sum(jnp.where(self.nodes == probes[:, :1], root**2, 0), 1)
            change = jnp.abs(jnp.diff(evaluate(f, probes))[:, 0])
            unseen += jnp.sum(jnp.where(squeezed > 0, squeezed * change, 0))
        size = jnp.maximum(jnp.sum(jnp.abs(terms)), jnp.finfo(terms.dtype).tiny)
        error = self.error + unseen / size
        # A second pass about the first keeps the rounding of the weights out of a mean that is far from zero.
        rough = jax.lax.stop_gradient(jnp.sum(terms))
        return rough + jnp.sum(root * (values - rough) * root), jax.lax.stop_gradient(
            jnp.where(jnp.isnan(error), jnp.inf, error)
        )

    def tails(self, x: ArrayLike) -> tuple[Array, Array]:
        """P(X ≤ x) and P(X > x) at a scalar `x`, each accurate relative to itself."""
        x = jnp.asarray(x, self.nodes.dtype)
        above, sides = x > self._origins[0], jnp.sum(self._masses, 1)
        if self.integer:
            inner, outer = self._sums(above, jnp.abs(jnp.floor(x) - self._origins[0]))
        else:
            outer = self._integral(above, x, outwards=True)
            inner = _of_side(above, sides) - outer
        inner += _of_side(~above, sides)
        inner, outer = (jnp.where(jnp.isnan(x), jnp.nan, mass / (inner + outer)) for mass in (inner, outer))
        return jnp.where(above, inner, outer), jnp.where(above, outer, inner)

    @property
    def _masses(self) -> Array:
        return jnp.exp(self.log_masses).reshape(2, -1)

    def _mass_at(self, x: Array, log_weights: Array) -> Array:
        x = jnp.where(log_weights > -jnp.inf, x, self._origins[0])
        return jnp.exp(log_weights + finite_or_impossible(evaluate(self.log_density, x) - self._shift))

    def _integral(self, above: Array, x: Array, *, outwards: bool) -> Array:
        """The integral along one ray, from `x` to its end or from its start to `x`."""
        ray, edges = jax.tree.map(partial(_of_side, above), (self._panels.ray, self._panels.edges))
        masses = self._masses[:, : self._panels.nodes[0].size].reshape(2, PANELS, -1).sum(2)
        within = ray.direction * (ray.end - x) > 0
        t = jnp.where(within, jnp.minimum(ray.coordinate(jnp.where(within, x, ray.start)), edges[-1]), edges[-1])
        side, panel = above.astype(int), jnp.sum(t >= edges[1:-1])
        a, b = self._panels.edges[side, panel], self._panels.edges[side, panel + 1]
        nodes, log_weights = ray.points(t, b) if outwards else ray.points(a, t)
        part = self._mass_at(nodes, jnp.where(masses[side, panel] > 0, log_weights, -jnp.inf))
        return _running_sums(masses, outwards)[side, panel + outwards] + jnp.sum(part)

    def _sums(self, above: Array, taken: Array) -> tuple[Array, Array]:
        """The sum of a side's first `taken` terms from the centre, and the sum of the rest."""
        dtype, side, steps = taken.dtype, above.astype(int), np.arange(_TABLE, dtype=taken.dtype)
        directions = self._panels.ray.direction
        counts = directions * (self._ends - self._origins) + 1
        origin, direction, count = (_of_side(above, part) for part in (self._origins, directions, counts))
        taken = jnp.minimum(jnp.minimum(taken, count), jnp.finfo(dtype).max)

        first_terms = self._origins[:, None] + directions[:, None] * steps
        first = self._mass_at(first_terms, jnp.where(steps < counts[:, None], 0, -jnp.inf))
        last_terms = self._ends[:, None] - directions[:, None] * steps
        last = self._mass_at(last_terms, jnp.where((steps < counts[:, None]) & jnp.isfinite(last_terms), 0, -jnp.inf))
        integral, _, opening, _, closing = jnp.split(
            self._masses, self._panels.nodes[0].size + np.r_[0, _TABLE + len(bridge.NODES) * np.arange(3)], 1
        )
        from_centre = _running_sums(first, outwards=False)
        past_head = jnp.sum(jnp.hstack([opening, integral, closing]), 1)

        row = jnp.minimum(taken, _TABLE).astype(int)
        inner = from_centre[side, row]
        left = jnp.where(count - taken < _TABLE, count - taken, _TABLE).astype(int)
        in_head = _running_sums(first[:, :_HEAD], outwards=True) + past_head[:, None]
        near_end = count - taken <= _TABLE
        outer = jnp.where(near_end, _running_sums(last, False)[side, left], in_head[side, jnp.minimum(row, _HEAD)])

        def across(sense: int, needed: Array) -> Array:
            """The bridge from the cut, outwards (+1) or inwards (−1), and the integral past it."""
            cut = taken - 0.5
            x = origin + direction * (cut + sense * (0.5 + bridge.NODES.astype(dtype)))
            span = self._mass_at(x, jnp.where(needed, np.log(bridge.WEIGHTS).astype(dtype), -jnp.inf))
            x = origin + direction * jnp.where(needed, cut + sense * bridge.LENGTH, jnp.inf)
            return jnp.sum(span) + self._integral(above, x, outwards=sense > 0)

        far_in, far_out = taken > _TABLE, (taken > _HEAD) & ~near_end
        before = _of_side(above, from_centre[:, _HEAD] + jnp.sum(opening, 1))
        inner = where_needed(far_in, lambda: before + across(-1, far_in), inner)
        outer = where_needed(far_out, lambda: _of_side(above, jnp.sum(closing, 1)) + across(1, far_out), outer)
        return inner, outer


def _of_side(above: Array, pair: Array) -> Array:
    return jnp.where(above, pair[1], pair[0])


def _running_sums(masses: Array, outwards: bool) -> Array:
    """For each cut 0 … n of each row, the sum of what lies after it (`outwards`) or before it."""
    padded = jnp.pad(masses, ((0, 0), (0, 1) if outwards else (1, 0)))
    return jax.lax.cumsum(padded, 1, reverse=outwards)
