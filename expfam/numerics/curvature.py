"""A Bregman divergence as an integral of curvature, which does not cancel between close points."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.polynomial import Legendre


@functools.cache
def _rule(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss's rule for the weight 1 − t on (0, 1). Its nodes are Radau's, less the one at 1."""
    nodes = (np.sort((Legendre.basis(count + 1) - Legendre.basis(count)).roots().real)[:-1] + 1) / 2
    powers = np.arange(count)
    return nodes, np.linalg.solve(nodes ** powers[:, None], 1 / ((powers + 1) * (powers + 2)))


def taylor_remainder(bend: Callable[[Array], Array], like: Array, nodes: int) -> Array:
    """f(1) − f(0) − f′(0) = ∫₀¹ (1 − t) f″(t) dt, given `bend` = f″, whose values are shaped as `like` is.

    >>> print(f"{taylor_remainder(jnp.exp, jnp.zeros(()), 5):.9f}")
    0.718281828
    """

    def add(total: Array, node: Array) -> tuple[Array, None]:
        return total + node[1] * bend(node[0]), None

    return lax.scan(add, jnp.zeros_like(like), jnp.asarray(np.stack(_rule(nodes), 1), like.dtype))[0]
