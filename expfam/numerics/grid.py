"""A nested trapezoid rule in up to three dimensions, with every line of nodes fitted to the integrand.

Along a line z = centre + scale · sinh(t), with t evenly spaced. Each node of one axis has a line of its own
along the next, so the rule follows funnels and curved ridges.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.numerics.control import any_in_batch
from expfam.numerics.elementary import log

NODES_PER_AXIS = {1: 160, 2: 56, 3: 36}
_PASSES = 12
_BEND = 0.6


class _Lines(NamedTuple):
    """The lines along axis j, each field of shape (n,) * j + (1,). Node i lies at t = first + i · spacing."""

    centre: Array
    scale: Array
    first: Array
    spacing: Array
    heavy: Array  # power-law tails: t is itself a sinh, or a few nodes could not reach their ends

    def at(self, index: Array | np.ndarray) -> tuple[Array, Array]:
        """z and dz/di at fractional indices."""
        t = self.first + self.spacing * index.astype(self.first.dtype)
        bent = jnp.exp(_BEND * t)
        grown = jnp.exp(jnp.where(self.heavy, (bent - 1 / bent) / (2 * _BEND), t))
        half, rate = self.scale / 2, self.spacing * jnp.where(self.heavy, (bent + 1 / bent) / 2, 1)
        return self.centre + half * (grown - 1 / grown), half * rate * (grown + 1 / grown)


def _unbent(t: Array, heavy: Array) -> Array:
    return jnp.where(heavy, jnp.arcsinh(_BEND * t) / _BEND, t)


class Grid(NamedTuple):
    """The lines of each axis, and the log mass at every node, of shape (n,) * k."""

    axes: tuple[_Lines, ...]
    log_masses: Array

    def nodes(self) -> tuple[Array, Array]:
        """Points (M, k) and their log weights (M,)."""
        shape = self.log_masses.shape
        coordinates, widths = (
            [jnp.broadcast_to(part.reshape(part.shape + (1,) * (len(shape) - part.ndim)), shape) for part in parts]
            for parts in zip(*(lines.at(np.arange(shape[0])) for lines in self.axes), strict=True)
        )
        return jnp.stack([z.ravel() for z in coordinates], -1), jnp.ravel(log(reduce(jnp.multiply, widths)))

    def error_of(self, terms: Array) -> Array:
        """The estimated error of a sum (M,) over the nodes, whose terms may have either sign."""
        marginals = [terms.reshape(self.log_masses.shape)]
        while marginals[0].ndim > 1:
            marginals.insert(0, jnp.sum(marginals[0], -1))
        return jnp.asarray(sum(map(_error_along, marginals)))

    def propose(self, key: Array, count: int) -> tuple[Array, Array]:
        """Draws that are uniform within a node's cell, and their log density up to a constant."""
        log_masses, k = self.log_masses, len(self.axes)
        uniform = jax.random.uniform(key, (k + 1, count), log_masses.dtype)
        cumulative = jnp.cumsum(jnp.exp(log_masses - jnp.max(log_masses)))
        cell = jnp.unravel_index(jnp.searchsorted(cumulative, (1 - uniform[k]) * cumulative[-1]), log_masses.shape)
        coordinates, widths = zip(
            *(
                _Lines(*(part[..., 0][cell[:j]] for part in lines)).at(cell[j] + uniform[j] - 0.5)
                for j, lines in enumerate(self.axes)
            ),
            strict=True,
        )
        return jnp.stack(coordinates, -1), log_masses[cell] - log(reduce(jnp.multiply, widths))


def fit_grid(log_f: Callable[[Array], Array], k: int, n: int, dtype: np.dtype) -> tuple[Grid, Array]:
    """A grid of nᵏ nodes for an integrand that is roughly standard normal at its peak, and its error.

    `log_f` maps points (M, k) to (M,) values, finite or −inf.
    """
    tolerance = 7 * float(jnp.finfo(dtype).eps) ** 0.5

    def improve(state: tuple) -> tuple:
        _, passes, axes, best, least = state
        points, log_weights = Grid(axes, best.log_masses).nodes()
        grid = Grid(axes, (log_weights + log_f(points)).reshape((n,) * k))
        top = jnp.max(grid.log_masses)
        marginals = [jnp.exp(grid.log_masses - top)]
        while len(marginals) < k:
            marginals.insert(0, jnp.sum(marginals[0], -1))
        error = sum(map(_error_along, marginals)) + sum(map(_error_at_cliffs, axes, marginals))
        error = jnp.where(jnp.isfinite(top), error / jnp.sum(marginals[0]), jnp.inf)
        better = (passes == 0) | ((error < least) & (least > tolerance))
        best, least = jax.tree.map(lambda new, old: jnp.where(better, new, old), (grid, error), (best, least))
        again = any_in_batch((least > tolerance) & jnp.isfinite(top)) & (passes + 1 < _PASSES)
        # Moving an axis disturbs the lines within it, so they are left a few passes to settle.
        outermost = jnp.minimum(passes % 3, k - 1)
        refitted = jax.lax.cond(again, lambda: _refit(axes, marginals, outermost), lambda: axes)
        return again, passes + 1, refitted, best, least

    reach = 4.0
    standard = (*np.array([0, 1.5, -reach, 2 * reach / (n - 1)], dtype), np.False_)
    axes = tuple(_Lines(*(jnp.full((n,) * j + (1,), value) for value in standard)) for j in range(k))

    blank = Grid(axes, jnp.zeros((n,) * k, dtype)), jnp.full((), jnp.inf, dtype)
    return jax.lax.while_loop(lambda state: state[0], improve, (jnp.asarray(True), jnp.int32(0), axes, *blank))[3:]


def _error_along(masses: Array) -> Array:
    """The summed error of the trapezoid rules along the last axis.

    A rule's error is the integrand's Fourier transform at one cycle a node. The nodes show it up to half
    a cycle, which is the error of the rule on every other node; its decay is extrapolated with caution.
    """
    phase = 2 * np.pi * np.arange(masses.shape[-1])[:, None] * np.array([0.22, 0.25, 0.45, 0.5])
    waves = np.hstack([np.cos(phase), np.sin(phase)]).astype(masses.dtype)
    parts = jnp.matmul(masses, waves, precision="highest")
    power = parts[..., :4] ** 2 + parts[..., 4:] ** 2
    low, high = (jnp.sum(jnp.sqrt(jnp.maximum(power[..., i], power[..., i + 1]))) for i in (0, 2))
    decay = high / jnp.maximum(jnp.maximum(low, high), jnp.finfo(masses.dtype).tiny)
    return high * decay**1.4 + 2 * jnp.sum(jnp.abs(masses[..., 0]) + jnp.abs(masses[..., -1]))


def _error_at_cliffs(lines: _Lines, masses: Array) -> Array:
    """Each line's mass, times the share of its peak density at which it or the integrand breaks off."""
    densities = masses / lines.at(np.arange(masses.shape[-1]))[1]
    missing = jnp.pad(masses, [(0, 0)] * (masses.ndim - 1) + [(1, 1)]) == 0
    brink = jnp.max(jnp.where(missing[..., :-2] | missing[..., 2:], densities, 0), -1)
    return jnp.sum(jnp.where(brink > 0, brink / jnp.max(densities, -1) * jnp.sum(masses, -1), 0))


def _refit(axes: tuple[_Lines, ...], marginals: list[Array], outermost: Array) -> tuple[_Lines, ...]:
    """Fit the lines of the axes from `outermost` inwards to the masses seen on them."""
    n, fitted = len(marginals[0]), []
    nearest: tuple[Array, ...] = ()  # for each new line, the indices of the old one closest to it
    for j, (old, masses) in enumerate(zip(axes, marginals, strict=True)):
        moves = (j >= outermost) & (jnp.max(masses, -1, keepdims=True) > 0)
        new = _Lines(*(jnp.where(moves, a, b)[nearest] for a, b in zip(_fit_lines(old, masses), old, strict=True)))
        fitted.append(new)
        centre, scale, first, spacing, heavy = (part[nearest] for part in old)
        index = (_unbent(jnp.arcsinh((new.at(np.arange(n))[0] - centre) / scale), heavy) - first) / spacing
        nearest = (*(i[..., None] for i in nearest), jnp.clip(jnp.round(index), 0, n - 1).astype(int))
    return tuple(fitted)


def _fit_lines(lines: _Lines, masses: Array) -> _Lines:
    """Centre and scale each line on the steeper side of its peak, and end it where the mass does."""
    n = masses.shape[-1]
    index = jnp.arange(n, dtype=masses.dtype)
    densities = masses / lines.at(index)[1]

    def span(inside: Array) -> Array:
        ends = jnp.min(jnp.where(inside, index, n - 1), -1), jnp.max(jnp.where(inside, index, 0), -1)
        return jnp.stack(ends, -1)

    outwards = np.array([-1, 1], masses.dtype)
    peak = jnp.max(densities, -1, keepdims=True)
    mode = lines.at(span(densities >= peak)[..., :1])[0]
    shoulders, feet = (
        jnp.abs(lines.at(span(densities > peak * drop) + outwards * beyond)[0] - mode)
        for drop, beyond in ((0.125, 0.5), (1e-5, 1))
    )
    steep, gentle = jnp.min(shoulders, -1, keepdims=True), jnp.max(shoulders, -1, keepdims=True)
    centre = mode - 0.8 * steep * jnp.diff(shoulders) / gentle
    scale = jnp.minimum(0.8 * steep, 0.6 * jnp.min(feet - shoulders, -1, keepdims=True))
    negligible = jnp.finfo(masses.dtype).eps ** 0.62 * jnp.max(masses, -1, keepdims=True)
    ends, edges = span(masses > negligible), masses[..., :: n - 1]
    # A line that stops short goes on for as long as its last rate of decay would need.
    decay = jnp.maximum(log(masses[..., 1 :: n - 3][..., :2] / edges), 1e-3)
    missing = jnp.minimum(log(edges / negligible) / decay + 1, 8 / lines.spacing)
    ends += outwards * jnp.where(edges > negligible, missing, 1)
    t = jnp.clip(jnp.arcsinh((lines.at(ends)[0] - centre) / scale), -50, 50)
    heavy = jnp.diff(t) > 10
    first, last = jnp.split(_unbent(t, heavy), 2, -1)
    return _Lines(centre, scale, first, (last - first) / (n - 1), heavy)
