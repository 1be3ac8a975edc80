"""Adaptive integrals and sums over several scalar laws at once, however unlike their scales.

Two fronts move outwards from the laws' bulk, a stretch at a time. A stretch is kept only if its rule gives each
law the mass that its cdf does, so no spike is stepped over.
"""

import functools
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from expfam.core.arrays import select
from expfam.core.errors import spoil
from expfam.core.stretches import Edge, RealLine, Stretch, WholeLine
from expfam.numerics.control import any_in_batch

_ROUNDS = 32  # of as many steps each


class Integrand(Protocol):
    """What to integrate. It is hashable, and `laws` is a `Mixture` whose components are the laws."""

    def ends(self, laws: Any) -> tuple[Any, Any]:
        """The interval outside which `beyond` is exact."""

    def within(self, laws: Any, stretch: Stretch, care: Array) -> tuple[Array, Array]:
        """A stretch's share and its error. With `care`, it counts some of what only derivatives would feel."""

    def beyond(self, laws: Any, edge: Edge, direction: Array, at_reach: Array) -> tuple[Array, Array]:
        """An estimate of what lies past an edge, and a bound on its error."""

    def unit(self, total: Array, spread: Array) -> Array:
        """What errors are measured against."""


class _Front(NamedTuple):
    edge: Edge
    step: Array
    total: Array
    error: Array
    was_kept: Array
    running: Array


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def sweep(integrand: Integrand, laws: Any) -> Array:
    """The integral, for one mixture of laws. It is NaN if rounding or the limit on steps kept it from its accuracy."""
    return _sweep(integrand, laws, reversible=False)


@sweep.defjvp
def _(integrand: Integrand, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    return jax.jvp(functools.partial(_sweep, integrand, reversible=True), primals, tangents)


def _bulk(laws: Any) -> tuple[Array, Array, Array]:
    """A guess at where the largest of the laws lies, its spread, and that spread again if it is known, else 0."""

    def guess(law: Any) -> tuple[Array, Array]:
        mean = law._mean()
        return jnp.where(jnp.isfinite(mean), mean, law._parts.get("loc", 0.0)), jnp.sqrt(law._variance())

    centres, spreads = laws._each(guess)
    known = (spreads > 0) & (spreads < jnp.inf)
    leader = jnp.argmax(centres - 3 * jnp.where(known, spreads, 0))
    return centres[leader], jnp.where(known, spreads, 1)[leader], jnp.where(known, spreads, 0)[leader]


def _sweep(integrand: Integrand, laws: Any, reversible: bool) -> Array:
    fixed = stop_gradient(laws)
    centre, spread, known_spread = _bulk(fixed)
    line: RealLine | WholeLine
    if any(law.support.discrete for law in laws._representatives()):
        line = WholeLine(laws, centre, spread)
    else:
        line = RealLine(laws, *integrand.ends(fixed), centre, spread)
    eps, directions = float(jnp.finfo(centre.dtype).eps), jnp.array([-1.0, 1.0])

    def beyond(edge: Edge, direction: Array) -> tuple[Array, Array]:
        return integrand.beyond(laws, edge, direction, jnp.abs(edge.u) >= line.reach)

    def advance(steps: Array, so_far: Array, front: _Front, direction: Array) -> _Front:
        stretch, outer = line.stretch(front.edge, direction, front.step)
        value, error = integrand.within(laws, stretch, jnp.where(steps < 48, 1e-4, 0))
        unit, error = stop_gradient((integrand.unit(so_far + value, known_spread), error))
        # A sweep that drags on has met the densities' own rounding, so less is asked of it.
        tolerance = eps**0.7 * (1 + (steps / 64) ** 4) * unit
        kept = front.running & (error <= tolerance)
        factor = jnp.where(error > 0, 0.95 * (tolerance / error) ** (1 / 16), jnp.where(kept, 4, 0))
        factor = jnp.clip(factor, 0.25, jnp.where(kept, jnp.where(front.was_kept, 4, 1), 0.75))
        taken = jnp.abs(outer.u - front.edge.u)
        step = jnp.where(kept, front.step, jnp.minimum(taken, front.step)) * factor
        finished = kept & ~(beyond(outer, direction)[1] > eps**0.8 * unit)
        edge, total, error = select(
            kept, (outer, front.total + value, front.error + error), (front.edge, front.total, front.error)
        )
        step = stop_gradient(jnp.where(front.running, step, front.step))
        return _Front(edge, step, total, error, kept, front.running & ~finished)

    def advance_both(state: tuple[Array, _Front]) -> tuple[Array, _Front]:
        steps, fronts = state
        return steps + 1, jax.vmap(functools.partial(advance, steps, jnp.sum(fronts.total, 0)))(fronts, directions)

    def unfinished(state: tuple[Array, _Front]) -> Array:
        return any_in_batch(state[1].running) & (state[0] < _ROUNDS**2)

    edge = line.start()
    nothing, sound = jnp.zeros_like(beyond(edge, directions[0])[0]), ~jnp.any(jnp.isnan(edge.below))
    front = _Front(edge, line.first_step, nothing, jnp.zeros_like(centre), jnp.asarray(True), sound)
    state = jnp.zeros(()), jax.tree.map(lambda leaf: jnp.stack([leaf, leaf]), front)
    if reversible:
        state = _repeated(unfinished, _repeated(unfinished, advance_both))(state)
    else:
        state = jax.lax.while_loop(unfinished, advance_both, state)
    fronts = state[1]
    total = jnp.sum(fronts.total + jax.vmap(beyond)(fronts.edge, directions)[0], 0)
    accurate = jnp.sum(fronts.error) <= eps**0.42 * integrand.unit(total, known_spread)
    return spoil(total, sound & accurate & ~jnp.any(fronts.running))


def _repeated(condition: Any, function: Any) -> Any:
    """Up to `_ROUNDS` calls while a condition holds, in a form that reverse mode takes, with little memory."""

    @jax.checkpoint
    def once(state: Any, _: None) -> tuple[Any, None]:
        return jax.lax.cond(condition(state), function, lambda same: same, state), None

    return lambda state: jax.lax.scan(once, state, length=_ROUNDS)[0]
