"""The standard Gaussian's central mass and its quantile."""

import math

import jax.numpy as jnp
from jax import Array, lax

from expfam.numerics.elementary import log, sqrt
from expfam.numerics.elementwise import elementwise, polynomial

# Numerators and denominators from Wichura, "The percentage points of the normal distribution" (1988).
# fmt: off
_CENTRE = (
    (3.3871328727963665, 133.14166789178438, 1971.5909503065513, 13731.69376550946,
     45921.95393154987, 67265.7709270087, 33430.57558358813, 2509.0809287301227),
    (1.0, 42.31333070160091, 687.1870074920579, 5394.196021424751,
     21213.794301586597, 39307.89580009271, 28729.085735721943, 5226.495278852854),
)
_NEAR_TAIL = (
    (1.4234371107496835, 4.630337846156546, 5.769497221460691, 3.6478483247632045,
     1.2704582524523684, 0.2417807251774506, 0.022723844989269184, 0.0007745450142783414),
    (1.0, 2.053191626637759, 1.6763848301838038, 0.6897673349851,
     0.14810397642748008, 0.015198666563616457, 0.0005475938084995345, 1.0507500716444169e-09),
)
_FAR_TAIL = (
    (6.657904643501103, 5.463784911164114, 1.7848265399172913, 0.29656057182850487,
     0.026532189526576124, 0.0012426609473880784, 2.7115555687434876e-05, 2.0103343992922881e-07),
    (1.0, 0.599832206555888, 0.1369298809227358, 0.014875361290850615,
     0.0007868691311456133, 1.8463183175100548e-05, 1.421511758316446e-07, 2.0442631033899397e-15),
)
# fmt: on
_ERF_SERIES = [2 / math.sqrt(math.pi) * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(12)]


@elementwise(lambda x: 2 / math.sqrt(math.pi) * jnp.exp(-x * x))
def erf(x: Array) -> Array:
    """The error function, for x ≥ 0. JAX's is a scalar call in float64 on a CPU."""
    return jnp.where(x < 0.5, x * polynomial(_ERF_SERIES, x * x), 1 - lax.erfc(x))


@elementwise(lambda inner, outer: math.sqrt(2 * math.pi) * jnp.exp(score(inner, outer) ** 2 / 2), None)
def score(inner: Array, outer: Array) -> Array:
    """The z with mass `inner` from 0 to z, signed as z is, and mass `outer` = ½ − |`inner`| beyond it.

    JAX's `ndtri` is twice as slow, and rounds a mass near ½.

    >>> print(f"{score(0.475, 0.025):.9f}")
    1.959963985
    """
    central, root = jnp.abs(inner) <= 0.425, sqrt(-log(outer))

    def part(i: int) -> Array:
        tail = jnp.where(root <= 5, polynomial(_NEAR_TAIL[i], root - 1.6), polynomial(_FAR_TAIL[i], root - 5))
        return jnp.where(central, polynomial(_CENTRE[i], 0.180625 - inner * inner), tail)

    size = jnp.where(outer == 0, jnp.inf, part(0) / part(1))
    return jnp.where(central, inner, jnp.where(inner < 0, -1, 1)) * size


def standard_quantile(p: Array, q: Array) -> Array:
    """The z with mass p below and q = 1 − p above."""
    return score(jnp.where(p < q, p - 0.5, 0.5 - q), jnp.where(p < q, p, q))
