"""The ascent of the summed evidence, for one set of groups, and the verdict on where it ends.

Each round takes the Hessian, and runs a few steps of L-BFGS in the coordinates that it whitens. Complete pooling
is a plateau at infinity: a direction is left alone once there is nothing more to gain along it.
"""

__lazy_modules__ = ["optax"]

import enum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from expfam.bayes.hierarchy.groups import Groups
from expfam.bayes.hierarchy.start import find_start, log_peak
from expfam.core.arrays import select
from expfam.numerics.control import any_in_batch

ROUNDS = 60
_STEPS = 6  # of L-BFGS in a round
_BLOCK = 4096  # groups
_GAP = 1e-5  # the evidence that may be left on a plateau
_WEAK = 0.05  # the curvature below which a direction may be a plateau
_STRIDE = 2.0  # the longest first step in a log
_LONGEST_MOVE = 8.0  # of a round, in a log: a line search can run along a plateau to where the Hessian is all rounding


class Verdict(enum.IntEnum):
    PEAK = 0
    POOLED = 1
    UNDETERMINED = 2
    RUNAWAY = 3
    UNFINISHED = 4


class Search(NamedTuple):
    point: Array
    value: Array
    axes: Array  # columns: the Hessian's principal directions, each about one unit of a log long
    curvatures: Array  # along them, in ascending order
    running: Array
    settled: Array
    rounds: Array


def begin(groups: Groups) -> Search:
    u = find_start(groups)
    flags = jnp.asarray(True), jnp.asarray(False)
    return Search(
        u, jnp.full((), -jnp.inf, u.dtype), jnp.diag(jnp.ones_like(u)), jnp.ones_like(u), *flags, jnp.int32(0)
    )


def advance(groups: Groups, search: Search, until: Array) -> Search:
    """Run the search until it ends, or has had `until` rounds."""
    return jax.lax.while_loop(lambda s: s.running & (s.rounds < until), lambda s: _round(groups, s), search)


def _rounding(value: Array) -> Array:
    return 8 * jnp.finfo(value.dtype).eps * (1 + jnp.abs(value))


def _is_close(whitened_slope: Array, whitener: Array) -> Array:
    """Whether one Newton step would finish the search."""
    return jnp.all(jnp.abs(whitened_slope * whitener) < 1e-4) & (jnp.sum(whitened_slope**2) < 1e-2)


def _derivatives(groups: Groups, u: Array) -> tuple[Array, Array, Array]:
    def of_block(block: Groups) -> tuple[Array, Array, Array]:
        (value, slope), bend = jax.linearize(jax.value_and_grad(block.log_evidence), u)
        return value, slope, jax.vmap(lambda row: bend(row)[1])(jnp.diag(jnp.ones_like(u)))

    return groups.in_blocks(of_block, max(1, min(_BLOCK, 2**22 // len(u) ** 2)))


def _round(groups: Groups, old: Search) -> Search:
    u, logs = old.point, groups.layout.coordinates.logarithmic()
    value, slope, hessian = _derivatives(groups, u)
    # A coordinate that is no log is measured in standard errors.
    bend = jnp.abs(jnp.diagonal(hessian))
    units = jnp.where(logs | (bend == 0), 1, jax.lax.rsqrt(bend))
    curvatures, directions = jnp.linalg.eigh(-hessian * units[:, None] * units[None, :])
    axes = units[:, None] * directions
    slopes, gap = jnp.matmul(slope, axes, precision="highest"), _GAP + _rounding(value)
    in_logs = jnp.max(jnp.abs(directions) * logs[:, None], 0)
    level = (jnp.abs(slopes) < gap * in_logs) & (jnp.abs(curvatures) < _WEAK)
    damped = jnp.maximum(jnp.maximum(jnp.abs(curvatures), jnp.abs(slopes) * in_logs / _STRIDE), 1e-12)
    whitener = jnp.where(level, 0, jax.lax.rsqrt(damped))
    gain = jnp.sum((slopes * whitener) ** 2)

    concave = jnp.all(level | (curvatures > 0))
    stalled = (value - old.value <= _rounding(value)) & (gain < 10 * gap)
    settled = (concave & _is_close(slopes * whitener, whitener)) | stalled
    running = ~settled & jnp.isfinite(value + gain)
    # One last Newton step, along every direction in which it is short, squares the error.
    newton = slopes / curvatures
    polish = jnp.matmul(axes, jnp.where((curvatures > 0) & (jnp.abs(newton) < 0.02), newton, 0), precision="highest")
    move = _climb(groups, u, axes, whitener, value, slopes * whitener, running) - u
    climbed = u + move * jnp.minimum(1, _LONGEST_MOVE / jnp.max(jnp.abs(move) * logs))
    return Search(jnp.where(running, climbed, u + polish), value, axes, curvatures, running, settled, old.rounds + 1)


def _climb(
    groups: Groups, origin: Array, axes: Array, whitener: Array, value: Array, slope: Array, wanted: Array
) -> Array:
    """L-BFGS on z, where u = origin + axes (whitener × z), from z = 0, at which the value and slope are known."""

    def place(z: Array) -> Array:
        return origin + jnp.matmul(axes, whitener * z, precision="highest")

    def loss(z: Array) -> Array:
        """The gradient is summed block by block, then attached."""
        u = place(z)
        at = jax.lax.stop_gradient(u)
        height, rise = groups.in_blocks(lambda block: jax.value_and_grad(block.log_evidence)(at), _BLOCK)
        return -(height + jnp.sum(rise * (u - at)))

    linesearch = optax.scale_by_zoom_linesearch(max_linesearch_steps=12, initial_guess_strategy="one")
    optimizer = optax.lbfgs(memory_size=_STEPS, scale_init_precond=False, linesearch=linesearch)

    def step(carry: tuple) -> tuple:
        z, state, height, gradient, count, _ = carry
        change, state = optimizer.update(gradient, state, z, value=height, grad=gradient, value_fn=loss)
        new_height, new_gradient = (optax.tree_utils.tree_get(state, name) for name in ("value", "grad"))
        better = (new_height <= height + _rounding(height)) & jnp.all(jnp.isfinite(new_gradient))
        going = better & ~_is_close(2 * new_gradient, whitener) & (count + 1 < _STEPS)
        return jnp.where(better, z + change, z), state, new_height, new_gradient, count + 1, going

    zero = jnp.zeros_like(origin)
    start: Any = zero, optimizer.init(zero), -value, -slope, 0, wanted
    return place(jax.lax.while_loop(lambda carry: carry[-1], step, start)[0])


def judge(groups: Groups, search: Search) -> Array:
    """The verdict. On a plateau the Hessian is mostly rounding, so weak directions are probed by value."""
    u, logs = search.point, groups.layout.coordinates.logarithmic()
    noise = _GAP / 10 + _rounding(search.value)

    def probe(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        index, verdict = carry
        axis = search.axes[:, index]
        axis /= jnp.maximum(jnp.max(jnp.abs(axis) * logs), 0.01)
        points = u[None, :] + jnp.array([0.0, -3.0, 3.0, -10.0, 10.0])[:, None] * axis[None, :]
        values = groups.in_blocks(lambda block: jax.vmap(block.log_evidence)(points), _BLOCK)
        near, far = ~(values[0] - values[1:3] < noise), ~(values[0] - values[3:] < noise)
        peaks = jax.vmap(lambda u: log_peak(groups, u))(points[:3])
        tightens = jnp.any(~near & far[::-1] & (peaks[1:] - peaks[0] > 0.3))
        found = jnp.select(
            [jnp.all(near), tightens, jnp.any(far)],
            [Verdict.PEAK.value, Verdict.POOLED.value, Verdict.RUNAWAY.value],
            Verdict.UNDETERMINED.value,
        )
        return index + 1, select(index < weak, jnp.maximum(verdict, found.astype(verdict.dtype)), verdict)

    weak = jnp.sum(search.curvatures < _WEAK)
    verdict = jax.lax.while_loop(lambda carry: any_in_batch(carry[0] < weak), probe, (jnp.int32(0), jnp.int32(0)))[1]
    return jnp.where(search.settled & groups.is_sound(), verdict, Verdict.UNFINISHED.value)


@jax.custom_jvp
def follow(groups: Groups, search: Search) -> Array:
    """The search's point, moving with the data so that the evidence stays stationary along all but its plateaus."""
    return search.point


@follow.defjvp
def _(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    groups, search = primals

    def slope(groups: Groups) -> Array:
        return groups.in_blocks(lambda block: jax.grad(block.log_evidence)(search.point), _BLOCK)

    push = jnp.matmul(jax.jvp(slope, (groups,), tangents[:1])[1], search.axes, precision="highest")
    compliance = jnp.where(search.curvatures > 10 * _GAP, 1 / search.curvatures, 0)
    return search.point, jnp.matmul(search.axes, compliance * push, precision="highest")
