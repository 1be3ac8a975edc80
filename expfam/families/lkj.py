"""The law of correlation matrices of Lewandowski, Kurowicka and Joe (2009)."""

import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core import domains
from expfam.core.algebra import fisher_by_tilting, tilted_affinely
from expfam.core.batched import Shape, vectorize
from expfam.core.family import ExponentialFamily
from expfam.core.parameters import parameter
from expfam.core.parametrized import ArgumentError
from expfam.families.beta import Beta
from expfam.families.wishart import least_shape
from expfam.numerics import draws, factors, linalg
from expfam.numerics.elementary import log, log1p, rsqrt
from expfam.numerics.special import digamma_difference, log_gamma_ratio


def _correlation_of(rows: Array) -> Array:
    """The cosines of the angles between rows, shrunk by a few roundings so that they are never singular."""
    unit = rows * rsqrt(jnp.sum(rows**2, 1, keepdims=True))
    return jnp.where(
        jnp.eye(len(rows), dtype=bool), 1, factors.gram(unit) * (1 - factors.margin(len(rows), rows.dtype))
    )


class Correlation(domains.PositiveDefinite):
    """Free coordinates are the ratios of the Cholesky factor's entries to the diagonal one in their row."""

    def contains(self, x: Any) -> Any:
        return super().contains(x) & jnp.all(abs(jnp.diagonal(x, axis1=-2, axis2=-1) - 1) <= 1e-5, -1)

    def free_size(self, shape: Shape) -> int:
        return shape[0] * (shape[0] - 1) // 2

    def from_free(self, u: Array, shape: Shape) -> Array:
        return _correlation_of(jnp.eye(shape[0]).at[np.tril_indices(shape[0], -1)].set(u))

    def to_free(self, x: Array) -> Array:
        return super().to_free(x)[len(x) :]

    def __str__(self) -> str:
        return "symmetric positive definite with ones on the diagonal"


class LKJ(ExponentialFamily):
    """`LKJ(dimension, concentration)`: d × d correlation matrices R with p(R) ∝ (det R)^(η − 1).

    h(R) = 1, φ(R) = log det R, θ = η − 1, A = Σᵢ log(π^(i/2) Γ(bᵢ) / Γ(bᵢ + i/2)) over 0 < i < d, where
    bᵢ = η + (d − 1 − i) / 2. The density is over the entries below the diagonal. `dimension` is a Python integer.

    >>> print(ef.LKJ(2, 1.0).prob([[1.0, 0.3], [0.3, 1.0]]).round(9))
    0.5
    """

    dimension: int = parameter(domains.positive_integer, static=True)
    concentration: Array = parameter(domains.positive)
    support = Correlation()

    def natural_parameters(self) -> Array:
        return self.concentration - 1

    def log_base_measure(self, x: Array) -> Any:
        return 0.0

    def sufficient_statistics(self, x: Array) -> Array:
        # Near the identity a pivot rounds to 1, and the rest of its row keeps the digits.
        factor = linalg.cholesky(x)
        explained = jnp.sum(jnp.tril(factor, -1) ** 2, 1) / jnp.diagonal(x)
        pivots = jnp.diagonal(factor) ** 2 / jnp.diagonal(x)
        return jnp.sum(jnp.where(explained < 0.5, log1p(-jnp.where(explained < 0.5, explained, 0)), log(pivots)))

    def log_partition(self, theta: Array) -> Array:
        return self._replace(concentration=theta + 1)._log_normalizer()

    # Shortcuts: the squared pivots of R's factor are independent Betas, whose forms do not cancel.

    _tilted, _fisher_information = tilted_affinely, fisher_by_tilting

    @classmethod
    def _dimension_of_statistic(cls, statistic: Any) -> int:
        raise ArgumentError("one number does not show the size of an LKJ's matrices: give it as dimension=")

    @property
    def _pivots(self) -> tuple[Array, Array]:
        """The two concentrations of each pivot after the first."""
        halves = jnp.arange(1, self.dimension) / 2
        return self.concentration + (halves[::-1] - 0.5), halves

    def _log_normalizer(self) -> Array:
        return jnp.sum(self._pivots[1] * math.log(math.pi) - log_gamma_ratio(*self._pivots))

    def _from_natural(self, theta: Array) -> Self:
        return self._replace(concentration=theta + 1)

    def _from_mean(self, mean: Array) -> Self:
        def gap_at(concentration: Array) -> Array:
            return -self._replace(concentration=concentration)._mean_parameters()

        return self._replace(concentration=least_shape(gap_at, jnp.where(mean < 0, -mean, jnp.nan), self.dimension))

    def _log_prob(self, x: Array) -> Array:
        return (self.concentration - 1) * self._statistic(x) - self._log_normalizer()

    def _mean_parameters(self) -> Array:
        return -jnp.sum(digamma_difference(*self._pivots))

    def _mean(self) -> Array:
        return jnp.eye(self.dimension)

    def _variance(self) -> Array:
        return (1 - jnp.eye(self.dimension)) / (2 * self.concentration + (self.dimension - 1))

    def _mode(self) -> Array:
        return jnp.where((self.concentration > 1) | (self.dimension == 1), self._mean(), jnp.nan)

    def _entropy(self) -> Array:
        return self._log_normalizer() - (self.concentration - 1) * self._mean_parameters()

    def _kl(self, other: Self) -> Array:
        return jnp.sum(jax.vmap(lambda p, q: Beta._of(*p)._kl(Beta._of(*q)))(self._pivots, other._pivots))

    def _sample(self, key: Array, shape: Shape) -> Array:
        d, (first, second) = self.dimension, jax.random.split(key)
        halves = jnp.expand_dims(jnp.arange(d)[::-1] / 2, range(self.concentration.ndim))
        roots = jnp.sqrt(2 * draws.gamma(first, self.concentration[..., None] + halves, (*shape, d)))
        drawn = roots, draws.normal(second, (*shape, d, d))
        return vectorize(lambda roots, noise: _correlation_of(jnp.tril(noise, -1) + jnp.diag(roots)), drawn, (1, 2))
