"""A damped Newton ascent, for matching moments and for finding modes.

Both front ends solve one problem and are meant for `vmap`. The search runs on values cut off from
differentiation; the implicit function theorem then gives the solution its derivatives, to any order.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.numerics import blocks
from expfam.numerics.blocks import Vector, absolute, apply, largest, select, total
from expfam.numerics.control import any_in_batch
from expfam.numerics.elementary import log1p, rsqrt
from expfam.numerics.frozen import frozen

_MAX_EVALUATIONS = 200
_ROUNDINGS = 4  # how many units in the last place an input or a sum is taken to be off by


class Peak(NamedTuple):
    """A local maximum: where it is, minus the Hessian there, and whether the search found one."""

    point: Array
    curvature: Array
    converged: Array


class _Local(NamedTuple):
    """What one evaluation says about the objective near a point."""

    value: Array
    value_noise: Array
    step: Vector
    promise: Array  # the gain that the slope predicts from the step's uncompressed coordinates
    length: Array  # of the step, in the units of the trust radius
    size: Array  # of the step, in the units of the tolerance
    size_noise: Array  # the size of the step that rounding alone could cause
    concave: Array


class _Search(NamedTuple):
    trial: Vector  # the point to evaluate next; once finished, the answer
    point: Vector  # the best point so far, to which the next five fields belong
    value: Array
    step: Vector
    promise: Array
    length: Array
    size: Array
    radius: Array
    reach: Array  # how far past Newton's step the trial lies
    running: Array
    converged: Array
    evaluations: Array


def match_moments(
    natural: Callable[[Array], Array],
    log_partition: Callable[[Array], Array],
    target: Array,
    start: Array,
    logarithmic: np.ndarray,
) -> tuple[Array, Array]:
    """Maximise ⟨θ(u), target⟩ − A(θ(u)) over u, and say whether a finite maximum was found.

    `start` and `logarithmic` have shape (k,); `natural(u)` and `target` have shape (m,), m ≥ k.
    `logarithmic` marks the coordinates that are logs or logits. A maximum so flat that rounding in the
    target could move it appreciably does not count as found.

    >>> from expfam.numerics.newton import match_moments
    >>> exponential = (lambda u: -jnp.exp(u)), (lambda theta: -jnp.log(-theta[0]))
    >>> u, converged = match_moments(*exponential, jnp.array([1e9]), jnp.zeros(1), np.array([True]))
    >>> print(f"{jnp.exp(u[0]):.6g}", converged)
    1e-09 True
    """
    start = jax.lax.stop_gradient(jnp.asarray(start, jnp.result_type(start, target, float)))
    rounding = _ROUNDINGS * jnp.finfo(start.dtype).eps
    logs = blocks.split(np.asarray(logarithmic, bool))

    def theta_of(u: Vector) -> Vector:
        return blocks.split(natural(blocks.join(u)).astype(start.dtype))

    def partition_of(theta: Vector) -> Array:
        return log_partition(blocks.join(theta)).astype(start.dtype)

    def evaluate(u: Vector) -> _Local:
        goal = blocks.split(jnp.asarray(target, start.dtype))
        theta, push = jax.linearize(theta_of, u)
        (partition, mean), bend = jax.linearize(partial(blocks.value_and_gradient, partition_of), theta)
        tangents = blocks.map_rows(push, blocks.identity(u), u)
        responses = blocks.map_rows(lambda row: bend(row)[1], tangents, u)
        curvature = blocks.map_rows(lambda row: apply(tangents, row), responses, u)
        residual = [t - m for t, m in zip(goal, mean, strict=True)]
        slope, information = apply(tangents, residual), blocks.diagonal(curvature)
        inverse, usable = blocks.definite_inverse(curvature, repair=False)
        concave = usable
        if len(start) < len(target):
            # In a curved family Fisher's information is not the Hessian even at the maximum.
            _, twist = jax.linearize(jax.grad(lambda v: total(map(jnp.multiply, theta_of(v), residual))), u)
            hessian = jax.tree.map(jnp.subtract, curvature, blocks.map_rows(twist, blocks.identity(u), u))
            exact, concave = blocks.definite_inverse(hessian, repair=False)
            inverse = select(concave, exact, inverse)
        step = apply(inverse, slope)
        if np.any(logarithmic) and len(start) > 1:
            # One coordinate that is orders of magnitude off would drag the others along with it.
            separate = [g / h for g, h in zip(slope, information, strict=True)]
            far = largest(jnp.where(log, s, 0) for log, s in zip(logs, separate, strict=True)) > 3
            step = select(far, separate, step)

        from_inputs = apply(absolute(tangents), absolute(goal)), apply(absolute(responses), absolute(theta))
        slope_noise = [a + b + h * jnp.abs(x) for a, b, h, x in zip(*from_inputs, information, u, strict=True)]
        per_unit = [jnp.where(log, 1, jnp.sqrt(h)) for log, h in zip(logs, information, strict=True)]
        size = largest(map(jnp.multiply, step, per_unit))
        gains = list(map(jnp.multiply, slope, step))
        linear_gain = total(jnp.where(log, 0, gain) for log, gain in zip(logs, gains, strict=True))
        terms = list(map(jnp.multiply, theta, goal))
        return _Local(
            value=jnp.where(usable, total(terms) - partition, jnp.nan),
            value_noise=rounding * (total(absolute(terms)) + jnp.abs(partition)),
            step=step,
            promise=jnp.clip(linear_gain, 0, jnp.abs(total(gains))),
            length=size,
            size=size,
            size_noise=rounding * largest(map(jnp.multiply, apply(absolute(inverse), slope_noise), per_unit)),
            concave=concave,
        )

    def objective(u: Array) -> Array:
        theta = natural(u)
        return jnp.sum(theta * target) - log_partition(theta)

    found, converged = _ascend(evaluate, start, np.asarray(logarithmic, bool), radius=np.inf)
    return _as_stationary_point(objective, found), converged


def maximize(f: Callable[[Array], Array], start: Array) -> Peak:
    """A local maximum of a smooth log density `f` of a vector, searched from `start`, of shape (k,).

    >>> from expfam.numerics.newton import maximize
    >>> peak = maximize(lambda u: jnp.sum(3 * u - jnp.exp(u)), jnp.zeros(1))
    >>> print(jnp.exp(peak.point).round(9), peak.curvature.round(9), peak.converged)
    [3.] [[3.]] True
    """
    start = jax.lax.stop_gradient(jnp.asarray(start, jnp.result_type(start, float)))
    rounding = _ROUNDINGS * jnp.finfo(start.dtype).eps

    def evaluate(u: Vector) -> _Local:
        (value, slope), bend = jax.linearize(jax.value_and_grad(lambda v: f(blocks.join(v)).astype(start.dtype)), u)
        # One batched copy of the derivative of `f`, which may be a large graph.
        hessian = jax.vmap(lambda row: blocks.join(bend(blocks.split(row))[1]))(jnp.diag(jnp.ones_like(start)))
        curvature = [blocks.split(row) for row in -hessian] if u[0].ndim == 0 else [[-hessian]]
        inverse, concave = blocks.definite_inverse(curvature, repair=True)
        step = apply(inverse, slope)
        length = largest(s / (1 + jnp.abs(x)) for s, x in zip(step, u, strict=True))
        decrement = jnp.sqrt(jnp.abs(total(map(jnp.multiply, step, slope))))
        spacing = largest(x * jnp.sqrt(jnp.abs(h)) for x, h in zip(u, blocks.diagonal(curvature), strict=True))
        size_noise = jnp.minimum(rounding * spacing, 0.1)
        size = jnp.maximum(decrement, length)
        return _Local(value, rounding * jnp.abs(value), step, decrement**2, length, size, size_noise, concave)

    found, converged = _ascend(evaluate, start, np.zeros(len(start), bool), radius=2.0)
    point = _as_stationary_point(f, found)
    return Peak(point, -jax.hessian(f)(point), converged)


def _ascend(
    evaluate: Callable[[Vector], _Local], start: Array, logarithmic: np.ndarray, radius: float
) -> tuple[Array, Array]:
    """Newton steps within a trust radius, one evaluation each, stretched while the slope persists."""
    info = jnp.finfo(start.dtype)
    tolerance, nearby, limit = (
        float(info.eps) ** 0.8,
        max(float(info.eps) ** 0.3, 1e-3),
        float(np.log(info.max)),
    )
    logs, origin = blocks.split(logarithmic), blocks.split(start)
    evaluate = frozen(evaluate, origin)

    def advance(old: _Search) -> _Search:
        new = evaluate(old.trial)
        first = old.evaluations == 0
        whole = old.length <= old.radius
        ratio = jnp.where(first, 1, new.size / old.size)
        demanded = 0.01 * old.promise * jnp.where(whole, 1, old.radius / old.length)
        improved = new.value >= old.value + demanded - new.value_noise
        # Close to the top the objective's changes drown in its rounding, and the steps are the better guide.
        close = jnp.maximum(new.size, old.size) < nearby
        improved |= close | (new.concave & (old.size < 0.1) & (ratio < 0.5))
        accepted = improved & jnp.isfinite(new.value) & jnp.isfinite(new.size)
        drowned = new.size_noise > 0.25 * jnp.maximum(new.size, 1)
        # Off a ridge one step can be short by chance; two in a row are not.
        in_noise = (new.size <= new.size_noise) & ((new.size < nearby**2) | (old.size < 0.1))
        stalled = in_noise | drowned | (close & whole & new.concave & (ratio > 0.9))
        settled = accepted & (stalled | ((new.size < nearby) & (new.size * ratio < tolerance)))
        settled &= new.concave | ~first

        point, value, step, promise, length, size = select(
            accepted,
            (old.trial, new.value, new.step, new.promise, new.length, new.size),
            (old.point, old.value, old.step, old.promise, old.length, old.size),
        )
        tried = jnp.minimum(old.length, old.radius)
        shrunk = jnp.where(old.reach > 0, old.radius, jnp.minimum(tried / 4, jnp.sqrt(tried)))
        radius = jnp.where(accepted, old.radius * 3, shrunk)
        fraction = jnp.where(length > radius, radius / length, 1)
        move = [_compress(fraction * s, log) for s, log in zip(step, logs, strict=True)]

        if logarithmic.any():
            # The same stretch in every log that still wants to move keeps to a ridge of constant ratios.
            heading = [
                jnp.where(log & (s * before > 0.16) & (jnp.abs(s) > 0.4), jnp.sign(s), 0)
                for s, before, log in zip(step, old.step, logs, strict=True)
            ]
            persists = (largest(heading) > 0) & (ratio > 0.7) & (ratio < 2)
            further = jnp.minimum(2 * old.reach + 0.5, limit / 12)
        else:
            heading = move
            persists = (total(map(jnp.multiply, step, old.step)) > 0) & (largest(step) > 0.8 * largest(old.step))
            further = 2 * old.reach + 1
        reach = jnp.where(accepted & persists & ~settled & (fraction == 1), further, 0)
        reach = jnp.where(~accepted & (old.reach > 2), old.reach / 4, reach)
        trial = [x + m + reach * h for x, m, h in zip(point, move, heading, strict=True)]
        if not logarithmic.all():
            # A start on an axis of symmetry (an angle opposite to the data's) would never leave it.
            nudge = jnp.where(first & ((size > 0.5) | ~new.concave), 0.1, 0)
            trial = [
                jnp.where(~log & (jnp.abs(x) < 1e-12) & (before == 0), x + nudge, x)
                for x, before, log in zip(trial, point, logs, strict=True)
            ]

        escaped = largest(jnp.where(log, x, 0) for x, log in zip(point, logs, strict=True)) > 0.9 * limit
        hopeless = escaped | (~accepted & (first | (fraction * jnp.maximum(size, 1) < 1e-4)))
        return _Search(
            trial=select(old.running, trial, old.trial),
            point=point,
            value=value,
            step=step,
            promise=promise,
            length=length,
            size=size,
            radius=radius,
            reach=reach,
            running=old.running & ~settled & ~hopeless,
            converged=old.converged | (old.running & settled & new.concave & (new.size_noise < 0.25)),
            evaluations=old.evaluations + 1,
        )

    zero, infinity = jnp.zeros((), start.dtype), jnp.full((), jnp.inf, start.dtype)
    still = [jnp.zeros_like(x) for x in origin]
    flags = jnp.asarray(True), jnp.asarray(False)
    search = jax.lax.while_loop(
        lambda search: any_in_batch(search.running) & (search.evaluations < _MAX_EVALUATIONS),
        advance,
        _Search(
            origin,
            origin,
            -infinity,
            still,
            zero,
            infinity,
            infinity,
            zero + radius,
            zero,
            *flags,
            jnp.int32(0),
        ),
    )
    return blocks.join(search.trial), search.converged


def _compress(step: Array, logarithmic: Array) -> Array:
    """A long step in a log is a relative change that was linearised, so take its log."""
    if not np.any(logarithmic):
        return step
    return jnp.where(logarithmic, jnp.sign(step) * log1p(jnp.abs(step)), step)


def _as_stationary_point(f: Callable[[Array], Array], point: Array) -> Array:
    """`point`, moving with whatever `f` closes over so that ∇f stays zero."""

    def solve(hessian_times: Callable[[Array], Array], right: Array) -> Array:
        hessian = jax.jacfwd(hessian_times)(jnp.zeros_like(point))
        scale = jax.lax.stop_gradient(rsqrt(jnp.abs(jnp.diagonal(hessian))))
        return scale * jnp.linalg.solve(hessian * scale[:, None] * scale[None, :], scale * right)

    return jax.lax.custom_root(jax.grad(f), point, lambda _, found: found, solve)
