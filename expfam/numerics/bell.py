"""Means under a bell-shaped law of counts, such as a Poisson or a binomial, from a fixed number of terms."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

_TERMS = 96
_PER_DEVIATION = 2.5  # at least; the error of a sum with that stride is near exp(−2π² × 2.5²)


def reach(mean: Array) -> Array:
    """A count that a Poisson with this mean, or any narrower law, exceeds with a chance under 1e-17."""
    return mean + 9 * jnp.sqrt(mean) + 11


def expect(
    log_mass: Callable[[Array], Array], f: Callable[[Array, Array], Array], mean: Array, variance: Array, high: Any
) -> Array:
    """E[f(k, log p(k))] on 0, …, `high`, from evenly spaced terms that span over nine deviations each way.

    It takes a twentieth of the terms that `line.locate` does, and a tenth of its compile time.

    >>> from expfam.numerics import bell
    >>> print(f"{bell.expect(ef.Poisson(1e6).log_prob, lambda k, _: k, 1e6, 1e6, jnp.inf):.10g}")
    1000000
    """
    mean, variance = jax.lax.stop_gradient((mean, variance))
    stride = jnp.maximum(jnp.floor(jnp.sqrt(variance) / _PER_DEVIATION), 1)
    first = jnp.maximum(jnp.round(mean) - stride * (_TERMS // 2), 0)

    def add_term(i: Array, total: Array) -> Array:
        k = first + stride * i
        inside = jnp.where(k <= high, k, jnp.round(mean))
        log_p = log_mass(inside)
        used = (k <= high) & (log_p > -jnp.inf)
        log_p = jnp.where(used, log_p, 0)
        return total + jnp.where(used, jnp.exp(log_p) * f(jnp.where(used, k, jnp.round(mean)), log_p), 0)

    return stride * jax.lax.fori_loop(0, _TERMS, add_term, jnp.zeros_like(first))
