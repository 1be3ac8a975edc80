"""The peaks and the entropy of one mixture, which have no closed form."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core.arrays import select
from expfam.core.errors import spoil
from expfam.core.stretches import Edge, Stretch
from expfam.numerics.newton import maximize

_CANDIDATES = 64  # the tallest components, whose modes are compared under the whole mixture
_CLIMBS = 4  # the best of those, from which a peak is sought
_STRIDES = 64


def _candidates(mixture: Any) -> tuple[Any, Array]:
    """Components' modes, from the highest under the mixture down, and which component each belongs to."""

    def peak(law: Any) -> tuple[Any, Array]:
        mode = law._mode()
        x = select(jnp.isnan(law._log_density(mode)), law._centre(), mode)
        return x, law._log_density(x)

    points, heights = mixture._each(peak)
    heights += mixture._parts["weights"].log_p
    tallest = jnp.argsort(-heights)[:_CANDIDATES]
    order = tallest[jnp.argsort(-jax.vmap(mixture._log_density)(_at(points, tallest)))]
    return _at(points, order), order


def _at(tree: Any, index: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], tree)


def scalar_peaks(mixture: Any) -> Array:
    """Points at or near the peaks of a scalar mixture, the highest first. They carry no gradient."""
    mixture = jax.lax.stop_gradient(mixture)
    support, (points, order) = mixture.support, _candidates(mixture)
    spreads = jnp.sqrt(mixture._each(lambda law: law._variance()))[order[:_CLIMBS]]

    def stride(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        x, step = state
        options = x + (jnp.ceil(step) if support.discrete else step) * jnp.array([0, -1, 1])
        best = jnp.argmax(jax.vmap(mixture._log_density)(options))
        return options[best], jnp.where(best == 0, step / 4, step * 1.25)

    def climb(x: Array, spread: Array) -> Array:
        return jax.lax.fori_loop(0, _STRIDES, stride, (x, jnp.where(jnp.isfinite(spread), spread, 1) / 2))[0]

    edges = jnp.array([support.low, support.high], float)
    points = jnp.concatenate([jax.vmap(climb)(points[:_CLIMBS], spreads), edges, points[_CLIMBS:]])
    points = support.low + (points - support.low) % (2 * jnp.pi) if support.periodic else points
    return points[jnp.argsort(-jax.vmap(mixture._log_density)(points))]


def mode(mixture: Any) -> Any:
    """The highest peak. It is NaN if a density has another as high."""
    support, shape = mixture.support, mixture._event_shape()
    if support.event_rank == 0:
        peaks = scalar_peaks(mixture)
        if support.discrete:
            return peaks[0]
        heights, top = jax.vmap(mixture._log_density)(peaks), peaks[0]
        # A Newton step gives the last digits, and the derivatives. At a cusp or an edge it is not taken.
        inside = (top > support.low) & (top < support.high)
        slope, bend = jax.value_and_grad(jax.grad(mixture._log_density))(jnp.where(inside, top, mixture._centre()))
        smooth = inside & (bend < 0) & (slope**2 < -1e-6 * bend)
        found = top - slope / jax.lax.stop_gradient(jnp.where(smooth, bend, -jnp.inf))
        between = jax.vmap(mixture._log_density)(peaks / 2 + top / 2)
    elif support.discrete:
        raise NotImplementedError("the mode of a mixture of discrete vectors has no closed form")
    else:

        def height(u: Array) -> Array:
            return mixture._log_density(support.from_free(u, shape))

        starts = _at(_candidates(jax.lax.stop_gradient(mixture))[0], slice(_CLIMBS))
        climbed = jax.vmap(lambda x: maximize(height, support.to_free(x)))(starts)
        ends = jax.vmap(lambda ok, u, x: select(ok, support.from_free(u, shape), x))(
            climbed.converged, climbed.point, starts
        )
        heights = jax.vmap(mixture._log_density)(ends)
        best = jnp.argmax(heights)
        found, between = _at(ends, best), jax.vmap(height)(climbed.point / 2 + climbed.point[best] / 2)
        between = jnp.where(climbed.converged, between, heights)
    highest, eps = jnp.max(heights), jnp.finfo(heights.dtype).eps
    return spoil(found, ~jnp.any((heights >= highest - eps**0.75) & (between < highest - eps**0.5)))


class Entropy(NamedTuple):
    """−∫ p log p, as an integrand of `sweep` over one law."""

    def ends(self, laws: Any) -> tuple[Any, Any]:
        return laws._end("low", min), laws._end("high", max)

    def within(self, laws: Any, stretch: Stretch, care: Array) -> tuple[Array, Array]:
        surprise = -jnp.where(stretch.mass != 0, stretch.log_density, 0)
        # Unlike the density, its logarithm is not a polynomial's to resolve, so roughness counts for more.
        return jnp.sum(stretch.mass * surprise), 10 * stretch.doubt[0] + 1e-5 * stretch.roughness[0]

    def beyond(self, laws: Any, edge: Edge, direction: Array, at_reach: Array) -> tuple[Array, Array]:
        tail = jnp.where(direction > 0, edge.above, edge.below)[0]
        return jnp.zeros_like(tail), tail

    def unit(self, total: Array, spread: Array) -> Array:
        return jnp.ones_like(spread)
