"""The highest-density region of one scalar law, where it is an interval."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core.arrays import has_no_nan, select
from expfam.core.errors import spoil
from expfam.numerics.control import any_in_batch

_MAX_STEPS = 120
_INSIDE = np.r_[2.0 ** -np.arange(7, 15), np.arange(1, 64) / 64, 1 - 2.0 ** -np.arange(7, 15)]  # shares of the width
_OUTSIDE = np.r_[2.0 ** -np.arange(5, 15), np.arange(1, 32) / 16, 2 ** np.arange(1, 11, 0.25)]  # widths past an end


class _Trial(NamedTuple):
    split: Array  # the log ratio of the masses left out below and above
    tilt: Array  # log p(low) − log p(high), which rises with the split
    ends: Array


class _Search(NamedTuple):
    steps: Array
    split: Array
    left: _Trial
    right: _Trial
    moved_left: Array
    running: Array


def highest_density(law: Any, mass: Array) -> tuple[Array, Array, Array]:
    """The ends of the region, and 1 where it is not one interval (the ends are then NaN), else 0."""
    fixed, share = jax.lax.stop_gradient((law, mass))
    peaks, valid = fixed._peaks(), (mass >= 0) & (mass <= 1)
    ends = _level_ends(fixed, share, peaks[0])
    in_pieces = valid & (mass < 1) & has_no_nan(ends) & ~_is_highest(fixed, ends, peaks)
    ends = ends if law.support.discrete else _with_derivatives(law, mass, ends)
    low, high = spoil(ends, valid & ~in_pieces)
    return low, high, 1.0 * in_pieces


def _level_ends(law: Any, mass: Array, peak: Array) -> Array:
    """Slide an interval of this mass until the density is level at its ends, or it meets an end of the support."""
    limits, discrete = jnp.finfo(mass.dtype), law.support.discrete
    farthest = -0.95 * float(np.log(limits.tiny))

    def attempt(split: Array) -> _Trial:
        odds = jnp.stack([split, -split])
        left_out = (1 - mass) * jnp.where(odds <= -farthest, 0, jax.nn.sigmoid(odds))
        kept = mass + left_out[::-1]
        ends = jax.vmap(law._quantile)(jnp.stack([left_out[0], kept[1]]), jnp.stack([kept[0], left_out[1]]))
        logs = jax.vmap(law._log_density)(ends)
        tilt = jnp.where(logs[0] == logs[1], 0, logs[0] - logs[1])
        if discrete:  # of two values that tie, the lower is taken
            tilt = jnp.where(tilt > -(limits.eps**0.75), jnp.inf, -jnp.inf)
        return _Trial(split, jnp.where(ends[1] < peak, -jnp.inf, jnp.where(ends[0] > peak, jnp.inf, tilt)), ends)

    def advance(search: _Search) -> _Search:
        trial = attempt(search.split)
        is_left, level = trial.tilt < 0, ~(jnp.abs(trial.tilt) > limits.eps**0.8)
        settled = level | (jnp.where(is_left, 1, -1) * trial.split >= farthest)
        # Regula falsi, with the Illinois rule against an end that never moves.
        stale = jnp.where(is_left == search.moved_left, 0.5, 1)
        left = select(is_left | settled, trial, search.left._replace(tilt=stale * search.left.tilt))
        right = select(~is_left | settled, trial, search.right._replace(tilt=stale * search.right.tilt))
        split = left.split + (right.split - left.split) * (left.tilt / (left.tilt - right.tilt))
        trusted = (split > left.split) & (split < right.split) & ((search.steps < 16) | (search.steps % 3 == 0))
        split = jnp.where(trusted, split, jnp.sinh((jnp.arcsinh(left.split) + jnp.arcsinh(right.split)) / 2))
        split = jnp.where(search.steps == 0, jnp.where(is_left, farthest, -farthest), split)
        narrow = right.split - left.split <= 8 * limits.eps * (1 + jnp.abs(split))
        narrow |= discrete and jnp.sum(right.ends - left.ends) <= 1
        found = split, left, right, is_left, ~(settled | narrow)
        return _Search(search.steps + 1, *select(search.running, found, tuple(search[1:])))

    zero = jnp.zeros_like(mass)
    unknown = [_Trial(zero + sign * farthest, zero + jnp.nan, jnp.full(2, jnp.nan, mass.dtype)) for sign in (-1, 1)]
    start = _Search(jnp.int32(0), zero, unknown[0], unknown[1], jnp.asarray(False), jnp.asarray(True))
    search = jax.lax.while_loop(lambda s: any_in_batch(s.running) & (s.steps < _MAX_STEPS), advance, start)
    low, high = search.right.ends[0], search.left.ends[1]
    ends = jnp.stack([jnp.minimum(low, high), high])
    return jnp.where(ends == 0, 0, ends)  # never −0


def _is_highest(law: Any, ends: Array, peaks: Array) -> Array:
    """Whether no probe outside the interval has a higher density than one inside."""
    support, (low, high) = law.support, ends
    probes = support.points()
    if probes is None:
        width = high - low + support.discrete
        edges = jnp.array([support.low, support.high], float)
        spans = jnp.where(jnp.isfinite(edges), edges - ends, 0)[:, None] * _INSIDE + ends[:, None]
        probes = [low + width * _INSIDE, low - width * _OUTSIDE, high + width * _OUTSIDE, spans.ravel(), edges, peaks]
        probes = jnp.concatenate([*probes, ends, ends + jnp.array([-1, 1])] if support.discrete else probes)
        probes = jnp.round(probes) if support.discrete else probes
    logs = jax.vmap(law._log_density)(probes)
    inside = (probes >= low) & (probes <= high) if support.discrete else (probes > low) & (probes < high)
    outside = ((probes < low) | (probes > high)) & (probes >= support.low) & (probes <= support.high)
    lowest = jnp.min(jnp.where(inside, logs, jnp.inf))
    return ~jnp.any(outside & (logs > lowest + jnp.finfo(logs.dtype).eps ** 0.4))


@jax.custom_jvp
def _with_derivatives(law: Any, mass: Array, ends: Array) -> Array:
    """The ends, moving as the conditions that define them require."""
    return ends


@_with_derivatives.defjvp
def _(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    law, mass, ends = primals
    ends = _with_derivatives(law, mass, ends)
    pinned = (ends <= law.support.low) | (ends >= law.support.high)

    def conditions(law: Any, mass: Array, ends: Array) -> Array:
        support = law.support
        inner = jnp.where(pinned, jax.lax.stop_gradient(_between(primals[2])), ends)
        below, logs = jax.vmap(lambda x: (law._all_tails(x)[0], law._log_density(x)))(inner)
        below = jnp.where(pinned, jnp.array([0, 1]), below)
        on_edge = jnp.where(pinned[0], ends[0] - support.low, ends[1] - support.high)
        return jnp.stack([below[1] - below[0] - mass, jnp.where(jnp.any(pinned), on_edge, logs[0] - logs[1])])

    (a, b), (c, d) = jax.jacfwd(functools.partial(conditions, law, mass))(ends)
    change = jax.jvp(lambda law, mass: conditions(law, mass, ends), (law, mass), tangents[:2])[1]
    return ends, jnp.stack([b * change[1] - d * change[0], c * change[0] - a * change[1]]) / (a * d - b * c)


def _between(ends: Array) -> Array:
    return ends[0] / 2 + ends[1] / 2
