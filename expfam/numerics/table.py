"""Sums and tails of a mass function on a finite set of points: the counterpart of `line.Line`."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array


class Table:
    """An unnormalised log mass at each of some ascending points.

    >>> from expfam.numerics.table import Table
    >>> print(Table(lambda x: 0 * x, jnp.arange(4.0)).expect(lambda x: x)[0])
    1.5
    """

    error = 0.0

    def __init__(self, log_density: Callable[[Array], Array], points: Array) -> None:
        log_masses = jax.vmap(log_density)(points)
        self.points, self.mode = points, points[jnp.argmax(log_masses)]
        self.log_total, self.masses = jax.nn.logsumexp(log_masses), jax.nn.softmax(log_masses)
        self.nodes, self.log_masses = points, log_masses - self.log_total

    def expect(self, f: Callable[[Array], Array]) -> tuple[Array, float]:
        values = jax.vmap(f)(jnp.where(self.masses > 0, self.points, self.mode))
        return jnp.sum(self.masses * values), self.error

    def tails(self, x: Array) -> tuple[Array, Array]:
        below = jnp.searchsorted(self.points, x, side="right")
        before = jnp.append(0, jnp.cumsum(self.masses))
        after = jnp.append(jax.lax.cumsum(self.masses, reverse=True), 0)
        return before[below] / before[-1], after[below] / after[0]

    def quantile(self, p: Array) -> Array:
        """The first point with mass at which the cdf reaches p, to within rounding."""
        running = jnp.cumsum(self.masses)
        limits = jnp.finfo(running.dtype)
        level = jnp.maximum(p * running[-1] * (1 - 4 * limits.eps), limits.tiny)
        return jnp.where((p >= 0) & (p <= 1), self.points[jnp.searchsorted(running, level)], jnp.nan)
