"""Which of several uncertain quantities is the largest, and what it costs to choose wrongly."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core.arrays import has_no_nan, narrow, widen
from expfam.core.batched import vectorize
from expfam.core.distribution import Distribution
from expfam.core.errors import FitError, at_index, failed, spoil
from expfam.core.parametrized import answer_dtype
from expfam.core.stretches import Edge, Stretch, ratio
from expfam.core.sweep import sweep
from expfam.laws.mixture import Mixture
from expfam.laws.mixture_components import side_by_side
from expfam.numerics.elementary import log, log1p


def prob_greater(p: Distribution, q: Distribution) -> Array:
    """P(X > Y) for independent X ~ p and Y ~ q, over the broadcast batch. A tie is not greater.

    The laws are scalar, and of any families. The answer is within 1e-8, and differentiable.

    >>> print(f"{ef.prob_greater(ef.Beta(91, 11), ef.Beta(3, 1)):.6f}")
    0.712593
    """
    _check_ordered(p, "p")
    _check_ordered(q, "q")
    return _answer(_greater, (p, q), None)


def prob_best(d: Any, axis: int | None = None) -> Array:
    """P(Xₖ is the largest) for independent arms. Arms that tie share the win evenly, so the answers sum to 1.

    Args:
        d: Scalar laws along a batch axis, or a list of them, which may be of different families.
        axis: The batch axis of the arms. It is needed if there are several. A list's arms go on a new last axis.

    >>> print(ef.prob_best(ef.Exponential([1.0, 3.0])).round(6))
    [0.75 0.25]
    """
    return _answer(_best, *_arms(d, axis))


def expected_loss(d: Any, axis: int | None = None) -> Array:
    """E[maxⱼ Xⱼ − Xₖ]: what choosing arm k gives up, on average. The arguments are those of `prob_best`.

    It is inf where a heavy tail makes it so.

    >>> print(ef.expected_loss(ef.Exponential([1.0, 3.0])).round(6))
    [0.083333 0.75    ]
    """
    return _answer(_loss, *_arms(d, axis))


def _check_ordered(law: Any, name: str) -> None:
    if not isinstance(law, Distribution):
        given = "a model. Pass its .posterior" if hasattr(type(law), "posterior") else type(law).__name__
        raise TypeError(f"{name} must be a distribution, not {given}.")
    if law._facts()[0] != 0:
        raise ValueError(f"{name} must be a scalar law, and {type(law).__name__} is not one")


def _arms(d: Any, axis: int | None) -> tuple[Any, int]:
    if isinstance(d, list | tuple):
        for i, law in enumerate(d):
            _check_ordered(law, f"d[{i}]")
        if axis not in (None, -1):
            raise ValueError(f"axis is {axis}, but the arms of a list lie along a new last axis")
        if len({law._facts()[2] for law in d}) != 1:
            raise ValueError("d must list one or more laws, all discrete or all continuous")
        return tuple(d), -1
    _check_ordered(d, "d")
    shape = d.batch_shape
    if not shape:
        raise ValueError(f"d must have a batch axis of arms, but is {d!r}")
    if axis is None and len(shape) > 1:
        raise ValueError(f"d has batch shape {shape}: say which axis holds the arms, with axis=")
    axis = np.lib.array_utils.normalize_axis_index(axis or 0, len(shape))
    if not shape[axis]:
        raise ValueError(f"d has batch shape {shape}, with no arms along axis {axis}")
    return d, axis


def _answer(question: Any, laws: Any, axis: int | None) -> Array:
    result, unresolved = _ask(question, laws, axis)
    if failed(jnp.any(unresolved)):
        raise FitError(
            f"the integral{at_index(unresolved)} did not reach its accuracy: "
            "the laws are so narrow, for their distance from zero, that floats cannot resolve them"
        )
    return result


@functools.partial(jax.jit, static_argnums=(0, 2))
def _ask(question: Any, laws: Any, axis: Any) -> tuple[Array, Array]:
    dtype, laws = answer_dtype([laws]), widen(laws)
    if isinstance(laws, tuple):
        shape = (*jnp.broadcast_shapes(*(law.batch_shape for law in laws)), len(laws))
        laws = side_by_side(laws)
    else:
        last = laws._batch_rank - 1
        laws = jax.tree.map(lambda leaf: jnp.moveaxis(leaf, axis, last), laws)
        shape = laws.batch_shape

    def one(arms: Mixture) -> tuple[Array, Array]:
        if any(law.support.periodic for law in arms._representatives()):
            raise ValueError("angles have no order, so no law of them is greater than another")
        sound = has_no_nan(arms._checked_leaves())
        value = spoil(question(arms), sound)
        return value, sound & ~has_no_nan(value)

    result, unresolved = vectorize(one, (Mixture._of_logits(jnp.zeros(shape), laws),))
    return narrow(result if axis is None else jnp.moveaxis(result, -1, axis), dtype), unresolved


def _greater(arms: Mixture) -> Array:
    wins = _probabilities(sweep(_Wins(share_ties=False), arms))
    laws = arms._representatives()
    # A continuous Y is rounded up, and an integer exceeds Y unless ⌈Y⌉ exceeds it.
    return 1 - wins[1] if laws[0].support.discrete and not laws[-1].support.discrete else wins[0]


def _best(arms: Mixture) -> Array:
    return jnp.ones(1) if arms._dimension == 1 else _probabilities(sweep(_Wins(share_ties=True), arms))


def _loss(arms: Mixture) -> Array:
    """The loss of the arm with the highest mean, to which each other arm adds its shortfall: nothing cancels."""
    if arms._dimension == 1:
        return jnp.zeros(1)
    means = arms._each(lambda law: law._mean())
    leader, endless = jnp.argmax(means), jnp.any(jnp.isnan(means)) | (jnp.sum(means == jnp.inf) > 1)
    is_leader = jnp.arange(len(means)) == leader
    marked = arms._of_logits(jnp.where(is_leader, 0.0, -jnp.inf), arms.components)
    least = sweep(_Regret(), marked)
    least -= jax.lax.stop_gradient(jnp.where(least < 0, least, 0))
    return jnp.where(endless, jnp.inf, least + jnp.where(is_leader, 0, means[leader] - means))


def _probabilities(values: Array) -> Array:
    """Without the rounding that would take them past 0 or 1."""
    return values - jax.lax.stop_gradient(jnp.where(values < 0, values, jnp.where(values > 1, values - 1, 0)))


def _of_others(below: Array) -> Array:
    """For each arm, the product over the other arms."""
    if len(below) == 2:
        return below[::-1]
    least = jnp.finfo(below.dtype).tiny ** 0.25
    logs = log(jnp.where(below < least, least, below))
    return jnp.exp(jnp.sum(logs, 0) - logs)


class _Wins(NamedTuple):
    """∫ fₖ Πⱼ≠ₖ Fⱼ, for each arm k."""

    share_ties: bool

    def ends(self, laws: Mixture) -> tuple[Any, Any]:
        low, high = laws._end("low", max), laws._end("high", min if laws._dimension == 2 else max)
        if any(isinstance(end, float) and math.isinf(end) for end in (low, high)):
            return low, high
        return low, jnp.where(low < high, high, low + 1 + jnp.abs(low))  # supports that do not meet

    def within(self, laws: Mixture, stretch: Stretch, care: Array) -> tuple[Array, Array]:
        discrete = any(law.support.discrete for law in laws._representatives())
        if discrete and self.share_ties:
            # Adding a uniform draw to each arm breaks ties evenly, and leaves a polynomial to integrate.
            nodes, weights = np.polynomial.legendre.leggauss((laws._dimension + 1) // 2)
            tied = jnp.exp(stretch.log_density)[..., None] * (nodes + 1) / 2
            beaten = jnp.sum(_of_others(stretch.below[..., None] + tied) * weights / 2, -1)
        else:
            beaten = _of_others(stretch.below)
        low, high = _of_others(stretch.low.below), _of_others(stretch.high.below)
        # What the rule misses of an arm's mass lies in the stretch all the same.
        middle = (low + high) / 2
        value = jnp.sum(stretch.mass * (beaten - middle[:, None]), -1) + stretch.gain * middle
        error = jnp.sum(stretch.doubt * (jnp.abs(high - low) + care * high))
        if laws._dimension > 2:  # the largest of many arms is sharper than any of them
            error += jnp.abs(jnp.sum(value) - (stretch.high.below * high - stretch.low.below * low)[0])
        return value, error

    def beyond(self, laws: Mixture, edge: Edge, direction: Array, at_reach: Array) -> tuple[Array, Array]:
        """Arms that are both past the edge split the wins as exponential tails would."""
        others, hazard = _of_others(edge.below), edge.hazard(direction)
        rival = ratio(jnp.sum(edge.density) - edge.density, jnp.sum(edge.above) - edge.above)
        share = jax.lax.stop_gradient(ratio(hazard, jnp.where(direction > 0, hazard + rival, jnp.sum(hazard))))
        contested = jnp.where(direction > 0, edge.above * (1 - others), edge.below * others)
        return jnp.where(direction > 0, edge.above - contested * share, contested * share), jnp.max(contested)

    def unit(self, total: Array, spread: Array) -> Array:
        return jnp.ones_like(spread)


def _any_above(above: Array, rivals: Array) -> Array:
    """1 − Π F over the rivals, which keeps its digits in their tails."""
    rivals = rivals.reshape(-1, *[1] * (above.ndim - 1))
    most = 1 - jnp.finfo(above.dtype).epsneg
    return -jnp.expm1(jnp.sum(jnp.where(rivals, log1p(-jnp.where(above > most, most, above)), 0), 0))


class _Regret(NamedTuple):
    """∫ P(own ≤ x < the best of the rest) dx, for the one arm that has weight."""

    def ends(self, laws: Mixture) -> tuple[Any, Any]:
        return laws._end("low", min), laws._end("high", max)

    def within(self, laws: Mixture, stretch: Stretch, care: Array) -> tuple[Array, Array]:
        rivals, low, high = laws._parts["weights"].tilt < 0, stretch.low, stretch.high
        value = jnp.sum(stretch.length * laws._average(stretch.below) * _any_above(stretch.above, rivals))
        own, passed = laws._average(high.below), _any_above(low.above, rivals)
        doubt = jnp.sum(stretch.doubt * jnp.where(rivals, own, passed))
        if laws._dimension > 2 and not laws.support.discrete:
            rise = jnp.sum(jnp.where(rivals[:, None], stretch.mass * _of_others(_or_sure(stretch.below, rivals)), 0))
            doubt += own * jnp.abs(rise - (passed - _any_above(high.above, rivals)))
        return value, doubt * jnp.sum(stretch.length)

    def beyond(self, laws: Mixture, edge: Edge, direction: Array, at_reach: Array) -> tuple[Array, Array]:
        """Only a tail like x^(−1.1) or heavier lasts to the reach of floats, and from there it is a power law."""
        rivals = laws._parts["weights"].tilt < 0
        own, passed = laws._average(edge.below), _any_above(edge.above, rivals)
        falling = jnp.sum(jnp.where(rivals == (direction > 0), edge.density, 0))
        tail = jnp.where(direction > 0, passed, own)
        far = jnp.where(at_reach, tail, 0)
        power = jnp.where(far > 0, falling / jnp.where(far > 0, far, 1), 2)
        return far * edge.slope / jnp.where(power > 1, power - 1, jnp.inf), (tail - far) * edge.slope

    def unit(self, total: Array, spread: Array) -> Array:
        return jnp.abs(total) + 1e-3 * spread


def _or_sure(below: Array, rivals: Array) -> Array:
    return jnp.where(rivals[:, None], below, 1)
