"""Bracketed root finders, for quantiles and for monotone functions.

JAX has none: `jax.lax.custom_root` supplies the implicit derivative but no solver. All of these work
elementwise, on scalars under `vmap` or on arrays, with one bounded loop that the whole batch shares.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from expfam.numerics.control import any_in_batch
from expfam.numerics.elementary import log, log1p

_TRUSTED_STEPS = 4  # Steps that need not show progress: the first ones often overshoot.
_TRUSTED_SECANTS = 8  # After these, every other step of an integer search narrows its bracket.
_FAST_STEPS = 60  # After these only bisection is used, which needs at most one step for each bit.
_MAX_STEPS = _FAST_STEPS + 80


def invert_tails(
    tails_and_log_density: Callable[[Array], tuple[Array, Array, Array]],
    lower_mass: ArrayLike,
    upper_mass: ArrayLike,
    low: ArrayLike,
    high: ArrayLike,
    guess: ArrayLike,
) -> Array:
    """The x in [low, high] with cdf(x) = lower_mass and survival(x) = upper_mass, which sum to 1.

    The callable gives (cdf, survival, log density) and is differentiable in x. The smaller mass is the one
    matched, so far tails keep their digits. Either end may be infinite, and `guess` may be poor. A mass of 0
    gives that end, as does a quantile that floats cannot tell from it; a negative mass gives NaN.
    Derivatives, in the masses and in whatever the callable closes over, are those of the implicit function.

    >>> def exponential(x):
    ...     return -jnp.expm1(-x), jnp.exp(-x), -x
    >>> print(f"{invert_tails(exponential, 1.0, 1e-100, 0.0, jnp.inf, 1.0):.9f}")
    230.258509299
    """
    lower_mass, upper_mass, low, high, guess = _floats(lower_mass, upper_mass, low, high, guess)
    law = jax.jit(tails_and_log_density)  # Traced once, however often it is called below.
    from_below = lower_mass <= upper_mass
    sign = jnp.where(from_below, 1, -1)
    mass = jnp.where(from_below, lower_mass, upper_mass)
    log_mass = log(jnp.where(mass > 0, mass, 0.5))

    def log_tail_and_density(x: Array) -> tuple[Array, Array]:
        cdf, survival, log_density = law(x)
        return log(jnp.maximum(jnp.where(from_below, cdf, survival), 0)), log_density

    def residual(x: Array) -> Array:
        return sign * (log_tail_and_density(x)[0] - log_mass)

    def expansion(x: Array, unit: Array) -> tuple[Array, Array, Array]:
        (log_tail, log_density), (_, score) = jax.jvp(log_tail_and_density, (x,), (unit,))
        slope = jnp.exp(log_density - log_tail + log(unit))
        return sign * (log_tail - log_mass), slope, score - sign * slope

    # The last step, which is not checked, at least squares this error.
    tolerance = float(jnp.finfo(guess.dtype).eps) ** 0.375
    root = _implicit_root(residual, expansion, low, high, guess, tolerance)
    end = jnp.where(jnp.isnan(root), jnp.nan, jnp.where(from_below, low, high))
    return jnp.where(mass > 0, root, jnp.where(mass == 0, end, jnp.nan))


def invert_steps(
    tails: Callable[[Array], tuple[Array, Array]],
    q: ArrayLike,
    low: ArrayLike,
    high: ArrayLike,
    guess: ArrayLike,
    spread: ArrayLike,
) -> Array:
    """The smallest integer k in [low, high], as a float, with cdf(k) ≥ q.

    `tails(k)` gives (P(X ≤ k), P(X > k)), and `spread` is a rough standard deviation. A q that exceeds cdf(k)
    by rounding alone gives k, so that the quantile of cdf(k) is k. An exact guess costs two evaluations.

    >>> def geometric(k):
    ...     return 1 - 0.5 ** (k + 1), 0.5 ** (k + 1)
    >>> print(invert_steps(geometric, jnp.array([0.0, 0.75, 0.76, 1.0]), 0, jnp.inf, 1.0, 1.4))
    [ 0.  1.  2. inf]
    """
    q, low, high, guess, spread = lax.stop_gradient(_floats(q, low, high, guess, spread))
    tails = jax.jit(tails)
    limits = jnp.finfo(q.dtype)
    guess = jnp.clip(jnp.round(jnp.where(jnp.isfinite(guess), guess, 0)), low, high)
    spread = jnp.where(jnp.isfinite(spread), jnp.maximum(spread, 1), 1 + jnp.abs(guess))
    guess = _broadcast_for(tails, guess, q, spread)
    log_odds = log(q) - log1p(-q)

    def advance(search: _IntegerSearch) -> _IntegerSearch:
        count, k, last_k, last_residual, below, above, shortfall, surplus, active = search
        cdf, survival = (tail.astype(k.dtype) for tail in lax.stop_gradient(tails(k)))
        miss = jnp.where(q <= 0.5, cdf - q, (1 - q) - survival)
        short, reached = active & (miss < 0), active & ~(miss < 0)
        below, shortfall = jnp.where(short, k, below), jnp.where(short, -miss, shortfall)
        above, surplus = jnp.where(reached, k, above), jnp.where(reached, miss, surplus)

        # Log odds are close to linear in k, in the middle and in both tails.
        residual = log(cdf) - log(survival) - log_odds
        secant = k - residual * ((k - last_k) / (residual - last_residual))
        trusted = (count < _TRUSTED_SECANTS) | ((count % 2 == 1) & (count < _FAST_STEPS))
        trusted &= jnp.isfinite(last_residual) & (secant > below - 1) & (secant < above + 1)
        proposal = jnp.where(trusted, jnp.ceil(secant), jnp.round(_gallop(below, above, guess, spread)))
        # The second point is a neighbour, unless the law is so wide that it would give a noisy secant.
        proposal = jnp.where(count == 0, k - jnp.where(short, -1, 1) * jnp.ceil(spread / 4096), proposal)
        first, last = _next_integer(below), -_next_integer(-above)
        active &= (first < above) & ~jnp.isnan(miss)
        proposal = jnp.where(active, jnp.clip(proposal, first, last), k)
        return _IntegerSearch(count + 1, proposal, k, residual, below, above, shortfall, surplus, active)

    inner = (q > 0) & (q < 1)
    unknown, far = jnp.full_like(guess, jnp.nan), jnp.full_like(guess, jnp.inf)
    start = jnp.broadcast_arrays(guess, guess, unknown, -_next_integer(-low), high, far, 1 - q, inner)
    search = _run(advance, _IntegerSearch(0, *start))
    mass = jnp.minimum(q, 1 - q)
    rounding = limits.eps * (q + 16 * mass * (1 - log(mass)))
    k = jnp.where(search.shortfall < jnp.minimum(rounding, search.surplus), search.below, search.above)
    k = jnp.where(inner, k, jnp.where(q == 0, low, jnp.where(q == 1, high, jnp.nan)))
    return jnp.where(jnp.isnan(search.surplus), jnp.nan, k)


class _Search(NamedTuple):
    steps: Array | int
    x: Array
    below: Array
    above: Array
    allowance: Array  # The residual that the next point must beat, or be followed by a bisection.
    active: Array


class _IntegerSearch(NamedTuple):
    steps: Array | int
    k: Array
    last_k: Array
    last_residual: Array
    below: Array
    above: Array
    shortfall: Array  # q − cdf(below)
    surplus: Array  # cdf(above) − q
    active: Array


def _implicit_root(
    residual: Callable[[Array], Array],
    expansion: Callable[[Array, Array], tuple[Array, Array, Array]],
    low: Array,
    high: Array,
    guess: Array,
    tolerance: float,
) -> Array:
    """The zero of an increasing g, given `expansion(x, unit)` = (g, unit·g′, unit·g″/g′)."""
    start = _broadcast_for(residual, lax.stop_gradient(_start(guess, low, high)))

    def condition(x: Array) -> Array:
        inside = (x > low) & (x < high)  # A root on an end moves with that end.
        value = residual(jnp.where(inside, x, start)).astype(x.dtype)
        return jnp.where(inside, value, x - jnp.where(x <= low, low, high))

    def solve(_: Any, x: Array) -> Array:
        return _bracketed_search(expansion, low, high, x, tolerance)

    return lax.custom_root(condition, start, solve, lambda linear, y: y / linear(jnp.ones_like(y)))


def _bracketed_search(
    expansion: Callable[[Array, Array], tuple[Array, Array, Array]],
    low: Array,
    high: Array,
    start: Array,
    tolerance: float,
) -> Array:
    limits = jnp.finfo(start.dtype)

    def advance(search: _Search) -> _Search:
        count, x, below, above, allowance, active = search
        anchor = jnp.where(x - low <= high - x, low, high)
        anchor = jnp.where(jnp.isfinite(anchor), anchor, 0)
        offset = jnp.where(x == anchor, 1, x - anchor)
        unit = jnp.abs(offset)
        value, slope, bend = (part.astype(x.dtype) for part in expansion(x, unit))
        below, above = jnp.where(value < 0, x, below), jnp.where(value > 0, x, above)

        newton = -value / slope
        proposal = jnp.clip(_power_law_step(x, anchor, offset, newton, bend), low, high)
        # Else XLA recomputes these for each part of the state, which costs a fifth of a Gamma quantile.
        value, slope, bend, newton, proposal = lax.optimization_barrier((value, slope, bend, newton, proposal))
        sound = (slope > 0) & (slope < jnp.inf) & jnp.isfinite(value)
        # The step is safe to leave unchecked if g is nearly straight in x or in log |x − anchor|.
        bending = jnp.minimum(jnp.abs(bend), jnp.abs(bend + jnp.sign(offset))) * jnp.abs(newton)
        converged = (jnp.abs(value) < tolerance) & (bending < 10 * tolerance)
        converged = sound & (converged | (jnp.abs(newton) * unit < limits.eps * jnp.abs(x)))
        trusted = (count < _TRUSTED_STEPS) | ((jnp.abs(value) < allowance) & (count < _FAST_STEPS))
        trusted &= sound & (proposal >= below) & (proposal <= above)

        first, last = _rank(below) + 1, _rank(above) - 1
        middle = (first >> 1) + (last >> 1)
        following = _unrank(jnp.clip(jnp.where(trusted, _rank(proposal), middle), first, last), x.dtype)
        collapsed = first > last
        following = jnp.where(collapsed, jnp.where(below == low, low, above), following)
        following = jnp.where(converged, jnp.clip(proposal, below, above), following)
        following = jnp.where(value == 0, x, jnp.where(jnp.isnan(value), jnp.nan, following))
        return _Search(
            count + 1,
            jnp.where(active, following, x),
            below,
            above,
            jnp.where(trusted, jnp.abs(value) / 8, jnp.inf),
            active & (jnp.abs(value) > 0) & ~converged & ~collapsed,
        )

    below, above = jnp.broadcast_to(low, start.shape), jnp.broadcast_to(high, start.shape)
    allowance, active = jnp.full_like(start, jnp.inf), jnp.ones(start.shape, bool)
    return _run(advance, _Search(0, start, below, above, allowance, active)).x


def _power_law_step(x: Array, anchor: Array, offset: Array, newton: Array, bend: Array) -> Array:
    """The zero of A + B·|x − anchor|^power fitted to two derivatives, or else Newton's step.

    It is of third order, like Halley's, and exact for the logs of power-law and Weibull tails.
    """
    side = jnp.sign(offset)
    growth = (side + bend) * newton
    log_factor = side * newton * jnp.where(growth == 0, 1, log1p(growth) / growth)
    curved = jnp.where(log_factor < -0.5, anchor + offset * jnp.exp(log_factor), x + offset * jnp.expm1(log_factor))
    return jnp.where((x != anchor) & ~jnp.isnan(curved), curved, x + jnp.abs(offset) * newton)


def _gallop(below: Array, above: Array, origin: Array, spread: Array) -> Array:
    """A point between two on one side of `origin`: ever further out while far apart, then halfway."""
    outward = below >= origin
    near = jnp.where(outward, below, above)
    distance, width = jnp.abs(near - origin) + spread, above - below
    stride = jnp.minimum(distance * (distance / spread), jnp.sqrt(distance) * jnp.sqrt(width))
    return near + jnp.where(outward, 1, -1) * jnp.minimum(stride, width / 2)


def _run(advance: Callable[[Any], Any], search: Any) -> Any:
    return lax.while_loop(lambda s: any_in_batch(s.active) & (s.steps < _MAX_STEPS), advance, search)


def _floats(*values: ArrayLike) -> list[Array]:
    dtype = jnp.result_type(*values, 0.0)
    return [jnp.asarray(value, dtype) for value in values]


def _broadcast_for(f: Callable[[Array], Any], x: Array, *others: Array) -> Array:
    """`x` with the shape of the whole problem, which includes whatever `f` closes over."""
    parts = [x, *others, *jax.tree.leaves(jax.eval_shape(f, x))]
    return jnp.broadcast_to(x, jnp.broadcast_shapes(*(part.shape for part in parts)))


def _start(guess: Array, low: Array, high: Array) -> Array:
    """The guess if it lies inside the interval, else an unremarkable point that does."""
    fallback = jnp.clip(0, low + 1, high - 1)
    fallback = jnp.where(jnp.isfinite(high - low), low + (high - low) / 2, fallback)
    return _inside(jnp.where((guess > low) & (guess < high), guess, fallback), low, high)


def _inside(x: Array, low: Array, high: Array) -> Array:
    return _unrank(jnp.clip(_rank(x), _rank(low) + 1, _rank(high) - 1), x.dtype)


def _next_integer(k: Array) -> Array:
    return jnp.maximum(k + 1, _unrank(_rank(k) + (k < jnp.inf), k.dtype))


def _rank(x: Array) -> Array:
    """The position of x among the floats, leaving out the subnormal ones, which XLA flushes to zero."""
    limits = jnp.finfo(x.dtype)
    bits = lax.bitcast_convert_type(jnp.abs(x), jnp.dtype(f"int{limits.bits}"))
    size = jnp.maximum(bits - (2**limits.nmant - 1), 0)
    return jnp.where(x < 0, -size, size)


def _unrank(rank: Array, dtype: Any) -> Array:
    size = lax.bitcast_convert_type(jnp.abs(rank) + (2 ** jnp.finfo(dtype).nmant - 1), dtype)
    return jnp.where(rank == 0, 0, jnp.where(rank < 0, -size, size))
