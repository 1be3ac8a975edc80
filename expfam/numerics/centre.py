"""A search of the whole range of floats for the bulk of a density of one scalar."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.numerics.control import any_in_batch
from expfam.numerics.elementary import log
from expfam.numerics.panels import LogDensity, evaluate, finite_or_impossible

_GRID = 129
_ROUNDS = 14


def find_centre(log_density: LogDensity, low: Array, high: Array, integer: bool) -> tuple[Array, Array]:
    """A point in the bulk, and a distance over which the density changes little there.

    On the integers it is the mode. Otherwise it has the most mass for each factor of distance from the ends
    (from zero, if there are none), which a singularity does not attract. A grid closes in on the best point.
    """
    info = jnp.finfo(low.dtype)
    limit = 0.97 * float(np.log(info.max))
    has_low, has_high = jnp.isfinite(low), jnp.isfinite(high)
    fractions = jnp.linspace(0, 1, _GRID, dtype=low.dtype)

    def spread(u: Array) -> Array:
        """Points whose orders of magnitude are even in −1 ≤ u ≤ 1."""
        # Past 1/eps there are no more integers to tell apart.
        reach = -float(np.log(info.eps)) if integer else limit
        small = jnp.exp(-reach * jnp.abs(u))
        share = (high - low) * small / (1 + small)
        between = jnp.where(u < 0, low + share, high - share)
        one_sided = jnp.where(has_low, low + jnp.exp(reach * u), high - jnp.exp(-reach * u))
        free = jnp.sign(u) * jnp.exp(reach * (2 * jnp.abs(u) - 1))
        return jnp.where(has_low & has_high, between, jnp.where(has_low | has_high, one_sided, free))

    def score(x: Array) -> Array:
        values = evaluate(log_density, x)
        if not integer:
            values += log(jnp.where(has_low, x - low, 1)) + log(jnp.where(has_high, high - x, 1))
            values += log(jnp.where(has_low | has_high, 1, jnp.abs(x)))
        return finite_or_impossible(values)

    def close_in(state: tuple) -> tuple:
        rounds, running, u_range, x_range, _ = state
        u = u_range[0] + (u_range[1] - u_range[0]) * fractions
        x = jnp.where(rounds < 2, spread(u), x_range[0] + (x_range[1] - x_range[0]) * fractions)
        x = jnp.clip(jnp.round(x) if integer else x, low, high)
        values = score(x)
        best = jnp.argmax(values)
        # Rounding repeats points, so the neighbours are the nearest that differ.
        around = jnp.clip(jnp.stack([jnp.sum(x < x[best]) - 1, jnp.sum(x <= x[best])]), 0, _GRID - 1)
        gap = jnp.max(jnp.abs(x[around] - x[best]))
        resolved = gap <= 1 if integer else (rounds > 0) & jnp.all(values[around] > values[best] - 1)
        found = u[around], x[around], jnp.stack([x[best], gap])
        found = jax.tree.map(lambda new, old: jnp.where(running, new, old), found, state[2:])
        return rounds + 1, running & ~resolved & jnp.isfinite(values[best]), *found

    whole = jnp.array([-1, 1], low.dtype)
    centre, scale = jax.lax.while_loop(
        lambda state: any_in_batch(state[1]) & (state[0] < _ROUNDS),
        close_in,
        (jnp.int32(0), jnp.asarray(True), whole, whole, whole),
    )[-1]
    # Over fewer floats than this, the rounding of quadrature nodes can no longer be allowed for.
    return centre, jnp.maximum(scale, 2e4 * info.eps * jnp.abs(centre))
