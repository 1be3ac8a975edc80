"""What the elementwise functions share: argument handling, derivative rules and polynomials."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

Function = Callable[..., Array]


def elementwise(*partials: Function | None) -> Callable[[Function], Function]:
    """Compile a function of arrays that share a shape and a float dtype, and give it its derivatives.

    The result promotes and broadcasts its arguments. Each partial derivative takes all the arguments; `None`
    marks an argument that carries no gradient. With no partials, autodiff goes through the body.
    """

    def tangent_rule(
        function: Function, args: Sequence[Array], tangents: Sequence[Any]
    ) -> tuple[Array, Array]:
        value = function(*args)
        # Skipping the arguments held fixed keeps an infinite slope in one of them from making 0 × inf.
        terms = [
            partial(*args) * tangent
            for partial, tangent in zip(partials, tangents, strict=True)
            if partial is not None and not isinstance(tangent, SymbolicZero)
        ]
        return value, sum(terms[1:], terms[0]) if terms else jnp.zeros_like(value)

    def decorate(body: Function) -> Function:
        function = body
        if partials:
            function = ruled = jax.custom_jvp(jax.jit(body))
            ruled.defjvp(functools.partial(tangent_rule, ruled), symbolic_zeros=True)

        @jax.jit
        @functools.wraps(body)
        def promoted(*args: Array) -> Array:
            dtype = jnp.result_type(*args, float)
            value = function(*jnp.broadcast_arrays(*(lax.convert_element_type(x, dtype) for x in args)))
            if value.ndim == 0 and all(jax.typeof(x).weak_type for x in args):
                return lax.full_like(0.0, value)  # Python scalars stay weakly typed
            return value

        return promoted

    return decorate


def polynomial(coefficients: Sequence[float], x: Array) -> Array:
    """Σ cₖ xᵏ, lowest power first. Unlike `jnp.polyval` it holds no loop, so it fuses."""
    value = coefficients[-1] * x + coefficients[-2]
    for coefficient in coefficients[-3::-1]:
        value = value * x + coefficient
    return value


def divided_difference(coefficients: Sequence[float], x: Array, y: Array) -> tuple[Array, Array]:
    """p(x) and (p(y) − p(x)) / (y − x) for the polynomial p, without the subtraction."""
    value, slope = coefficients[-1] * x + coefficients[-2], jnp.full_like(x, coefficients[-1])
    for coefficient in coefficients[-3::-1]:
        value, slope = value * x + coefficient, slope * y + value
    return value, slope
