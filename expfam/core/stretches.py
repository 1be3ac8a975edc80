"""What some scalar laws do on one stretch of their common line, at the nodes of a quadrature rule.

A position u is 0 in the laws' bulk. Arrays lead with an axis of laws, and the nodes come last.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial import legendre

from expfam.numerics import linalg

NODES = 23  # with the outer edge, three vector registers of points
_ROOTS, _WEIGHTS = legendre.leggauss(NODES)
_SHARES = (_ROOTS + 1) / 2
_TO_SERIES = np.linalg.inv(legendre.legvander(_ROOTS, NODES - 1))
# From values at the nodes: the integrals from each node to the outer edge, then the last two coefficients.
_READINGS = np.vstack([-legendre.legval(_ROOTS, legendre.legint(_TO_SERIES, lbnd=1)).T / 2, _TO_SERIES[-2:]]).T
_LEAST_SKIPPING = 256  # integers in a stretch whose rounded nodes are still distinct


class Edge(NamedTuple):
    """The laws at one position."""

    u: Array
    below: Array  # P(X ≤ x)
    above: Array  # P(X > x)
    density: Array  # of u
    slope: Array  # dx/du; on the integers, the distance from the bulk

    def hazard(self, direction: Array) -> Array:
        """How fast, in u, the tail beyond this edge falls."""
        return ratio(self.density, jnp.where(direction > 0, self.above, self.below))


class Stretch(NamedTuple):
    """The laws between two edges. Σ `mass` g(x) integrates g under each law, and Σ `length` g(x) over x."""

    low: Edge
    high: Edge
    mass: Array
    length: Array
    log_density: Array  # of x
    below: Array  # P(X < x)
    above: Array  # P(X ≥ x)
    roughness: Array  # the mass that a polynomial through the nodes fails to place

    @property
    def gain(self) -> Array:
        """Each law's mass in the stretch, from its cdf."""
        low, high = self.low, self.high
        return jnp.where(high.below < 0.5, high.below - low.below, low.above - high.above)

    @property
    def doubt(self) -> Array:
        """Each law's error in mass. The cdf shows a spike that falls between the nodes."""
        miss = jnp.abs(self.gain - jnp.sum(self.mass, -1))
        return miss + self.roughness * jnp.minimum(ratio(self.roughness, self.gain) / NODES**2, 1)


def ratio(a: Array, b: Array) -> Array:
    """a / b, or 0 where b is too small to hold its digits."""
    usable = b > jnp.finfo(b.dtype).tiny ** 0.45
    return jnp.where(usable, a / jnp.where(usable, b, 1), 0)


def _ordered(inner: Edge, outer: Edge, direction: Array) -> tuple[Edge, Edge]:
    def pick(a: Edge, b: Edge) -> Edge:
        return jax.tree.map(lambda x, y: jnp.where(direction > 0, x, y), a, b)

    return pick(inner, outer), pick(outer, inner)


class RealLine:
    """The interval from `low` to `high`, on which u is a logit, a log or an inverse sinh.

    A power law at an end is then an exponential in u, and is continued as one past the reach of floats.
    """

    def __init__(self, laws: Any, low: Any, high: Any, centre: Array, spread: Array) -> None:
        self.laws, self.low, self.high, self.centre = laws, low, high, centre
        self.open_ends = [isinstance(end, float) and math.isinf(end) for end in (low, high)]
        self.reach = 0.48 * math.log(jnp.finfo(centre.dtype).max)
        left, right = (1.0 if is_open else gap for is_open, gap in zip(self.open_ends, self._gaps(centre), strict=True))
        inside = (left > 0) & (right > 0)
        scale = jnp.clip(left / right, math.exp(-self.reach), math.exp(self.reach))
        self.scale = 4 * spread if all(self.open_ends) else jnp.where(inside, scale, 1)
        self.first_step = jnp.minimum(6 * spread / self._place(jnp.zeros_like(centre))[2], 6)
        self.breaks = jnp.array([-self.reach, self.reach])
        ends = [(law.support.low, law.support.high) for law in laws._representatives()]
        if not all(isinstance(end, float) for pair in ends for end in pair) or len(set(ends)) > 1:
            # A sliver about each law's own ends keeps its jumps out of the other stretches.
            ends_of = laws._each(lambda law: jnp.array([law.support.low, law.support.high], float))
            at = self._position(jax.lax.stop_gradient(ends_of).ravel())
            sliver = jnp.finfo(centre.dtype).eps ** 0.75 * (1 + jnp.abs(at))
            self.breaks = jnp.concatenate([self.breaks, at - sliver, at + sliver])

    def _gaps(self, x: Array) -> tuple[Array, Array]:
        return x - self.low, self.high - x

    def _position(self, x: Array) -> Array:
        if all(self.open_ends):
            return jnp.arcsinh((x - self.centre) / self.scale)
        left, right = (1.0 if is_open else gap for is_open, gap in zip(self.open_ends, self._gaps(x), strict=True))
        return jnp.log(left / right / self.scale)

    def _place(self, u: Array) -> tuple[Array, Array, Array]:
        """x as an anchor and an offset, whose sum could round, and dx/du."""
        growth = jnp.exp(u)
        if all(self.open_ends):
            return self.centre + 0 * u, self.scale * jnp.sinh(u), self.scale * (growth + 1 / growth) / 2
        odds = self.scale * growth
        if self.open_ends[1]:
            return self.low + 0 * u, odds, odds
        if self.open_ends[0]:
            return self.high + 0 * u, -1 / odds, 1 / odds
        right = (self.high - self.low) / (1 + odds)
        lower = odds < 1
        return jnp.where(lower, self.low, self.high), jnp.where(lower, odds * right, -right), odds * right / (1 + odds)

    def _densities(self, u: Array) -> tuple[Array, Array, Array]:
        anchor, offset, slope = self._place(u)
        logs = self.laws._each(lambda law: jax.vmap(lambda *at: law._beside(*at)[2])(anchor, offset))
        logs = jnp.where(logs == jnp.inf, -jnp.inf, logs)  # a node that rounds onto a singular end
        return logs, jnp.exp(logs) * slope, slope

    def _tails(self, u: Array) -> tuple[Array, Array]:
        anchor, offset, _ = self._place(u)
        return self.laws._each(lambda law: law._beside(anchor, offset)[:2])

    def start(self) -> Edge:
        u = jnp.zeros_like(self.centre)
        _, density, slope = self._densities(u[None])
        return Edge(u, *self._tails(u), density[:, 0], slope[0])

    def stretch(self, inner: Edge, direction: Array, step: Array) -> tuple[Stretch, Edge]:
        """The stretch from an edge outwards, no longer than `step`, and its outer edge."""
        ahead = direction * self.breaks
        end = jnp.minimum(direction * inner.u + step, jnp.min(jnp.where(ahead > direction * inner.u, ahead, jnp.inf)))
        width, end = end - direction * inner.u, direction * end
        travelled = width * np.append(_SHARES, 1)
        past = jnp.abs(inner.u) >= self.reach
        logs, density, slope = self._densities(jnp.where(past, 0, inner.u + direction * travelled))
        below, above = self._tails(jnp.where(past, 0, end))

        hazard = jnp.where(past, inner.hazard(direction), 0)
        decay = jnp.exp(-hazard[:, None] * travelled)
        density = jnp.where(past, inner.density[:, None] * decay, density)
        tail = jnp.where(direction > 0, inner.above, inner.below) * decay[:, -1]
        below = jnp.where(past, jnp.where(direction > 0, 1 - tail, tail), below)
        above = jnp.where(past, jnp.where(direction > 0, tail, 1 - tail), above)
        widening = jnp.where(jnp.where(direction > 0, self.open_ends[1], self.open_ends[0]), 1, -1)
        far = jnp.log(jnp.where(past & (inner.density > 0), inner.density, 1)) - jnp.log(inner.slope)
        far = far[:, None] - hazard[:, None] * travelled - widening * (jnp.abs(inner.u) - self.reach + travelled)
        logs = jnp.where(past, far, logs)[:, :-1]
        outer = Edge(end, below, above, density[:, -1], jnp.where(past, inner.slope, slope[-1]))

        density, weights = density[:, :-1], width * _WEIGHTS / 2
        readings = width * linalg.matmul(density, jnp.asarray(_READINGS))
        rest, roughness = direction * readings[:, :NODES], jnp.sum(jnp.abs(readings[:, NODES:]), -1)
        inside = density * weights, jnp.where(past, 0, slope[:-1]) * weights, logs
        tails = below[:, None] - rest, above[:, None] + rest
        return Stretch(*_ordered(inner, outer, direction), *inside, *tails, roughness), outer


class WholeLine:
    """The integers. A short stretch is summed term by term, and a long one from a polynomial through its nodes.

    A continuous law among them is rounded up.
    """

    reach = math.inf

    def __init__(self, laws: Any, centre: Array, spread: Array) -> None:
        self.laws, self.centre, self.spread, self.first_step = laws, jnp.floor(centre), spread, 6 * spread + NODES

    def _edge(self, u: Array, below: Array, above: Array) -> Edge:
        return Edge(u, below, above, jnp.zeros_like(below), jnp.abs(u) + self.spread + 1)

    def start(self) -> Edge:
        return self._edge(jnp.zeros_like(self.centre), *self.laws._each(lambda law: law._all_tails(self.centre)))

    def stretch(self, inner: Edge, direction: Array, step: Array) -> tuple[Stretch, Edge]:
        skipping = step >= _LEAST_SKIPPING
        count = jnp.where(skipping, jnp.floor(step), NODES)
        places = jnp.where(skipping, jnp.round(count * _SHARES - 0.5), np.arange(NODES))
        wide = jnp.maximum(count, _LEAST_SKIPPING)
        to_series = jnp.linalg.inv(_gram_polynomials(jnp.round(wide * _SHARES - 0.5), wide))
        weights, end = jnp.where(skipping, count * to_series[:, 0], 1), inner.u + direction * count
        before = self.centre + jnp.minimum(inner.u, end) + places

        def read(law: Any) -> tuple[Array, Array, Array]:
            below, above = jax.vmap(law._all_tails)(jnp.append(before, self.centre + end))
            if law.support.discrete:
                return below, above, jax.vmap(law._log_density)(before + 1)
            with_it, past_it = jax.vmap(law._all_tails)(before + 1)
            mass = jnp.where(with_it < 0.5, with_it - below[:-1], above[:-1] - past_it)
            return below, above, jnp.where(mass > 0, jnp.log(jnp.where(mass > 0, mass, 1)), -jnp.inf)

        below, above, logs = self.laws._each(read)
        outer, masses = self._edge(end, below[:, -1], above[:, -1]), jnp.exp(logs)
        roughness = jnp.where(skipping, count * jnp.sum(jnp.abs(linalg.matmul(masses, to_series[:, -2:])), -1), 0)
        inside = masses * weights, weights, logs, below[:, :-1], above[:, :-1], roughness
        return Stretch(*_ordered(inner, outer, direction), *inside), outer


def _gram_polynomials(places: Array, count: Array) -> Array:
    """The polynomials orthonormal on 0 … count − 1, a degree to each row, at these places."""
    t, degrees = (2 * places + 1) / count - 1, np.arange(NODES + 1.0)
    links = degrees * jnp.sqrt((1 - (degrees / count) ** 2) / np.abs(4 * degrees**2 - 1))

    def raised(last: tuple[Array, Array], link: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
        return (last[1], (t * last[1] - link[0] * last[0]) / link[1]), last[1]

    return jax.lax.scan(raised, (jnp.zeros_like(t), jnp.ones_like(t)), (links[:-1], links[1:]))[1]
