"""Natural gradients, as an optax transformation."""

__lazy_modules__ = ["optax"]

import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from expfam.core.arrays import widen
from expfam.core.batched import vectorize
from expfam.core.family import ExponentialFamily


def natural_gradient(
    family: type[ExponentialFamily], *, damping: float = 0.0, **known: Any
) -> "optax.GradientTransformation":
    """g ↦ (F + damping I)⁻¹ g, where F = Jᵀ ∇²A J is the Fisher information in u, and J = ∂θ/∂u (Amari, 1998).

    Each leaf of the parameters is a batch of `family.unconstrained()` coordinates, of shape `(*batch, k)`. Chain
    it before an optimiser, and pass the parameters to `update`. Use `optax.partition` if only some leaves are such.

    Args:
        family: The class of the distribution that is being optimised.
        damping: Bounds the step where the information is nearly singular.
        **known: As for `from_unconstrained`.

    >>> import optax
    >>> optimizer = optax.chain(ef.natural_gradient(ef.Normal), optax.sgd(1.0))
    >>> u = ef.Normal(0.0, 3.0).unconstrained()
    >>> print(optimizer.update(jnp.array([1.0, 1.0]), optimizer.init(u), u)[0].round(9))
    [-9.  -0.5]
    """
    if not (isinstance(family, type) and issubclass(family, ExponentialFamily)):
        raise TypeError(f"family must be an exponential family, such as ef.Normal, not {family!r}")
    if isinstance(damping, int | float) and not 0 <= damping < float("inf"):
        raise ValueError(f"damping is {damping}, but must be finite and not negative")
    held = tuple(family._keywords[keyword].name for keyword in known if keyword in family._keywords)

    def precondition(gradients: Any, params: Any) -> Any:
        if params is None:
            raise ValueError("the Fisher information depends on the parameters: call update(gradients, state, params)")
        return jax.tree.map(
            lambda g, u: _solve(held, family.from_unconstrained(u, **known), u, g, damping), gradients, params
        )

    return optax.stateless(precondition)


@functools.partial(jax.jit, static_argnums=0)
def _solve(held: tuple[str, ...], members: ExponentialFamily, u: Array, gradient: Array, damping: Array) -> Array:
    def one(member: ExponentialFamily, u: Array, gradient: Array) -> Array:
        # A shift of the data leaves the information as it is, and about the location nothing cancels.
        centred, origin = member._centred()
        theta, unravel = ravel_pytree(widen(centred._natural()))

        def natural(u: Array) -> Array:
            moved = member._at_free(u, held)
            return ravel_pytree((moved._shifted(-origin) if member._has_pivot() else moved)._natural())[0]

        tangents = jax.jacfwd(natural)(u).T
        _, bend = jax.linearize(jax.grad(lambda flat: centred._partition(unravel(flat))), theta)
        information = jnp.matmul(jax.vmap(bend)(tangents), tangents.T, precision="highest") + damping * jnp.eye(len(u))
        units = jax.lax.rsqrt(jnp.diagonal(information))
        return units * jnp.linalg.solve(information * units[:, None] * units[None, :], units * gradient)

    steps = vectorize(one, widen((members, u, gradient)), (0, 1, 1))
    if steps.shape != gradient.shape:
        raise ValueError(f"the known values widen the parameters' shape from {gradient.shape} to {steps.shape}")
    return steps.astype(gradient.dtype)
