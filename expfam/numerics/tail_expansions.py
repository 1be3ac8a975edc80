"""What the incomplete gamma and beta functions share.

The gamma function is the beta function's limit as b → ∞ with b·x fixed, so the expansions take `x` and `bx`
apart, and x = 0 gives the gamma case. All have a bounded length, so their cost does not grow with a or b.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jax.typing import ArrayLike

from expfam.numerics.control import most_in_batch
from expfam.numerics.elementary import log, log1p
from expfam.numerics.elementwise import Function

SMALL = 0.05  # Below this shape, one minus the lower tail would lose the upper tail's digits.
_LARGE = 1000.0  # Above this shape, the fraction has not converged within _CENTRE deviations of the mean.
_CENTRE = 3.0
_DEPTH = 64
_STRIDE = 8
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(28)
_REACH = 9.5  # The deviations that the quadrature covers.
_BLOCK = 2**15


def lower_reach(a: Array) -> Array:
    """How far beyond the mean the lower tail's fraction converges faster than the upper tail's."""
    return 2 + 0.6 * jnp.sqrt(a)


def continued_fraction(a: Array, x: Array, bx: Array, gap: Array, depth: Array) -> Array:
    """xᵃ(1 − x)ᵇ / (B(a, b) I_x(a, b)), given gap = a − (a + b)x; a may be infinite.

    This is the even part of the classical fraction (DiDonato and Morris, 1992, eq. 40), in which only `gap`
    cancels. It is scaled by 1/(a + 1) against overflow and summed from its far end, with one division a term.
    """
    h = 1 / (a + 1)
    ah = jnp.where(a < 1, jnp.minimum(a, 1) * h, 1 - h)
    xh, total_xh = x * h, ah * x + bx * h

    def term(rest: Array, n: Array) -> Array:
        width, next_width = ah + (2 * n - 1) * h, ah + (2 * n + 1) * h
        w = n * (bx - n * x) * next_width
        numerator = (ah + (n - 1) * h) * (total_xh + (n - 1) * xh) * w
        inner = (ah + n * h) * (gap + 1 + n * (2 - x)) + n * next_width + rest
        return numerator / (w * h + width * inner)

    def stride(i: Array, rest: Array) -> Array:
        last = ((strides - i) * _STRIDE).astype(gap.dtype)
        return functools.reduce(term, (last - back for back in range(_STRIDE)), rest)

    strides = most_in_batch(jnp.ceil(depth / _STRIDE).astype(jnp.int32))
    return ah * (gap + 1) + lax.fori_loop(0, strides, stride, jnp.zeros_like(gap))


def fraction_depth(least: Array, is_lower: Array) -> Array:
    """Terms that leave the fraction exact to rounding, by the smaller shape: a fit to the most that any x needs."""
    least = lax.stop_gradient(least)
    depth = 8 + 6.2 * jnp.exp(log(least) / 3)
    depth = jnp.maximum(depth, jnp.where(is_lower, 14, 50 / (1 + 0.6 * least)))
    return jnp.where(least > 0, jnp.minimum(depth, _DEPTH), 0)


def log_power_series(a: Array, x: Array, bx: Array) -> Array:
    """log(a B(a, b) I_x(a, b) / xᵃ), to relative accuracy as a → 0, for x ≤ 1/2 and bx of a few at most."""

    def term(rest: Array, n: Array) -> tuple[Array, None]:
        return (x - bx / n) * (1 / (a + n) + rest), None

    total, _ = lax.scan(term, jnp.zeros_like(bx), jnp.arange(_DEPTH, 0, -1, dtype=bx.dtype))
    return log1p(a * total)


def near_large_mean(shape: Array, gap: Array, deviation: Array) -> Array:
    """Where `integrate_tail` must stand in for the fraction."""
    return (shape > _LARGE) & (jnp.abs(gap) < _CENTRE * deviation)


def integrate_tail(density: Callable[[Array], Array], start: Array, deviation: Array) -> Array:
    """The mass of a nearly normal density beyond `start`, in the direction of the signed `deviation`."""

    def add(total: Array, node: Array) -> tuple[Array, None]:
        return total + node[1] * density(start + node[0] * deviation), None

    rule = jnp.asarray(np.stack([_NODES + 1, _WEIGHTS], axis=1) * _REACH / 2, start.dtype)
    return lax.scan(add, jnp.zeros_like(start), rule)[0] * jnp.abs(deviation)


def both_tails(signed_tail: Array) -> tuple[Array, Array]:
    """(lower, upper) from one tail, which is the upper one if its sign bit is set.

    One array for both lets each method be a single branch, and leaves the loops with a single output.
    """
    is_upper = jnp.signbit(signed_tail)
    lower = jnp.where(is_upper, 1 + signed_tail, signed_tail)
    return lower, jnp.where(is_upper, -signed_tail, 1 - signed_tail)


def smaller_tail(log_lower: Array) -> Array:
    """The signed tail that keeps the digits of the log of the lower tail."""
    return jnp.where(log_lower < -0.7, jnp.exp(log_lower), -jnp.abs(jnp.expm1(log_lower)))


def forward_tangent(f: Function, args: Sequence[Array], tangents: Sequence[Any]) -> Array:
    """The tangent of an elementwise `f` in its leading arguments, from partials taken in forward mode.

    That holds at every order, so reverse mode never stores or transposes the loops above.
    """
    moving = [(i, tangent) for i, tangent in enumerate(tangents) if not isinstance(tangent, SymbolicZero)]
    return sum((_partial(f, i)(*args) * tangent for i, tangent in moving), jnp.zeros_like(args[0]))


@functools.cache
def _partial(f: Function, i: int) -> Function:
    @jax.jit
    def slope(*args: Array) -> Array:
        return jax.jvp(lambda v: f(*args[:i], v, *args[i + 1 :]), (args[i],), (jnp.ones_like(args[i]),))[1]

    def rule(args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Array, Array]:
        return ruled(*args), forward_tangent(slope, args, tangents)

    ruled = jax.custom_jvp(blockwise(slope))
    ruled.defjvp(rule, symbolic_zeros=True)
    return ruled


def blockwise(f: Function) -> Function:
    """An elementwise `f`, run on a CPU in blocks of a large batch, even one that `vmap` made.

    XLA gives each intermediate value a fresh array, and at a million elements those cost as much as the sums.
    """

    def in_blocks(*args: Array) -> Array:
        flat = [arg.ravel() for arg in args]

        def fill(i: Array, result: Array) -> Array:  # The last block is moved back to overlap its neighbour.
            block = f(*(lax.dynamic_slice_in_dim(arg, i * _BLOCK, _BLOCK) for arg in flat))
            return lax.dynamic_update_slice_in_dim(result, block, i * _BLOCK, 0)

        blocks = -(-flat[0].size // _BLOCK)
        return lax.fori_loop(0, blocks, fill, jnp.empty_like(flat[0])).reshape(args[0].shape)

    @jax.custom_batching.custom_vmap
    def batched(*args: Array) -> Array:
        if args[0].size < 4 * _BLOCK:
            return f(*args)
        return lax.platform_dependent(*args, cpu=in_blocks, default=f)

    @batched.def_vmap
    def _(axis_size: int, is_batched: Sequence[bool], *args: Array) -> tuple[Array, bool]:
        ranked = (arg if flag else arg[None] for arg, flag in zip(args, is_batched, strict=True))
        return batched(*jnp.broadcast_arrays(*ranked)), True

    return batched


def widened(*values: ArrayLike) -> tuple[Sequence[Array], Any]:
    """The values broadcast in the widest float there is, and the type that the result should have."""
    return jnp.broadcast_arrays(*(jnp.asarray(v, float) for v in values)), jnp.result_type(*values, 0.0)


def rough_normal_quantile(p: Array, q: Array) -> Array:
    """Φ⁻¹(p) to 3e-3, for starting guesses (Abramowitz and Stegun, 26.2.22)."""
    t = jnp.sqrt(-2 * log(jnp.minimum(p, q)))
    size = t - (2.30753 + 0.27061 * t) / (1 + t * (0.99229 + 0.04481 * t))
    return jnp.where(p < q, -size, size)
