"""The integral behind implicit gradients.

A draw x that keeps its quantile as a parameter moves has the slope ∫ s(t) p(t)/p(x) dt, where p is the
density, s is the score in that parameter, and t runs from x to either end of the support. Towards the nearer
tail the integrand decays smoothly and hardly changes sign, so one fixed rule serves every concentration.
"""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)


def integral(integrand: Callable[[Array], Array], reach: Array) -> Array:
    """∫ integrand(h) dh from 0 to `reach`, elementwise, a node at a time to save memory."""

    def add(total: Array, rule: tuple[Array, Array]) -> tuple[Array, None]:
        node, weight = rule
        return total + weight * integrand(node * reach), None

    rule = jnp.asarray((_NODES + 1) / 2, reach.dtype), jnp.asarray(_WEIGHTS / 2, reach.dtype)
    return reach * lax.scan(add, jnp.zeros_like(reach), rule)[0]
