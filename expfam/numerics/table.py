"""Sums and tails of a mass function on a finite set of points: the counterpart of `line.Line`."""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from expfam.numerics import short


class Table:
    """An unnormalised log mass at each of some ascending points.

    >>> from expfam.numerics.table import Table
    >>> print(Table(lambda x: 0 * x, jnp.arange(4.0)).expect(lambda x: x)[0])
    1.5
    """

    error = 0.0

    def __init__(self, log_density: Callable[[Array], Array], points: Array, masses: Array | None = None) -> None:
        """A law that holds its normalised `masses` gives them, and spares tails and quantiles the logarithms."""
        log_masses = jax.vmap(log_density)(points)
        self.points, self.mode = points, points[jnp.argmax(log_masses)]
        self.log_total = jax.nn.logsumexp(log_masses)
        self.masses = jax.nn.softmax(log_masses) if masses is None else masses
        self.nodes, self.log_masses = points, log_masses - self.log_total

    def expect(self, f: Callable[[Array], Array]) -> tuple[Array, float]:
        values = jax.vmap(f)(jnp.where(self.masses > 0, self.points, self.mode))
        return jnp.sum(self.masses * values), self.error

    def tails(self, x: Array) -> tuple[Array, Array]:
        if len(self.points) <= short.LONGEST:
            lower = short.total_of(lambda point, mass: jnp.where(point <= x, mass, 0), self.points, self.masses)
            upper = short.total_of(lambda point, mass: jnp.where(point <= x, 0, mass), self.points, self.masses)
        else:
            below = jnp.searchsorted(self.points, x, side="right")
            lower = jnp.append(0, jnp.cumsum(self.masses))[below]
            upper = jnp.append(jax.lax.cumsum(self.masses, reverse=True), 0)[below]
        return lower / (lower + upper), upper / (lower + upper)

    def quantile(self, p: Array) -> Array:
        """The first point with mass at which the cdf reaches p, to within rounding."""
        few = len(self.points) <= short.LONGEST
        running: Any = list(itertools.accumulate(self.masses)) if few else jnp.cumsum(self.masses)
        limits = jnp.finfo(self.masses.dtype)
        level = jnp.maximum(p * running[-1] * (1 - 4 * limits.eps), limits.tiny)
        if few:
            found = jnp.where(running[-1] >= level, self.points[-1], jnp.nan)
            for i in reversed(range(len(running) - 1)):
                found = jnp.where(running[i] >= level, self.points[i], found)
        else:
            found = self.points[jnp.searchsorted(running, level)]
        return jnp.where((p >= 0) & (p <= 1), found, jnp.nan)
