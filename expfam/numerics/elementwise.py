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

    def tangent_rule(function: Function, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Array, Array]:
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


def fusable(x: Array) -> Array:
    """x itself, as the one user of a quotient or logarithm: with several, XLA may split the fused loop."""
    info = jnp.finfo(x.dtype)
    return lax.reduce_precision(x, info.nexp, info.nmant)


def once(x: Array) -> Array:
    """x itself, for several loops to read. Left alone, XLA writes out each logarithm in x and repeats the rest.

    It never repeats a division, so one by a 1 that it cannot see through ends the loop that makes x.
    """
    return x / jnp.where(x == x, 1, 2).astype(x.dtype)


def polynomial(coefficients: Sequence[float | Array], x: Array) -> Array:
    """Σ cₖ xᵏ, lowest power first, by Estrin's scheme: Horner's one long chain runs at half the speed."""
    terms: list[Any] = list(coefficients)
    while True:
        unpaired = terms[len(terms) // 2 * 2 :]
        terms = [low + high * x for low, high in zip(terms[::2], terms[1::2], strict=False)] + unpaired
        if len(terms) == 1:
            return terms[0]
        x = x * x


def divided_differences(coefficients: Sequence[float], *points: Array) -> list[Array]:
    """p[x₀], p[x₀, x₁], p[x₀, x₁, x₂], … for the polynomial p, with no subtraction: points may coincide."""
    table: list[Any] = [coefficients[-1]]
    for coefficient in coefficients[-2::-1]:
        carries = [coefficient, *table]
        updated = [entry * x + carry for entry, x, carry in zip(table, points, carries, strict=False)]
        table = [*updated, table[-1]][: len(points)]
    return table
