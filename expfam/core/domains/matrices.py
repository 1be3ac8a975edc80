"""Positive definite matrices, and their Cholesky factors."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core.domains.base import Domain, Shape
from expfam.numerics import factors, linalg
from expfam.numerics.elementary import log


class LowerTriangular(Domain):
    """Cholesky factors. Free coordinates are the logs of the diagonal, then the ratios below it."""

    event_rank = 2

    def contains(self, x: Any) -> Any:
        lower = jnp.all(jnp.isfinite(x) & (jnp.triu(x, 1) == 0), (-2, -1))
        return lower & jnp.all(jnp.diagonal(x, axis1=-2, axis2=-1) > 0, -1)

    def free_size(self, shape: Shape) -> int:
        return shape[0] * (shape[0] + 1) // 2

    def from_free(self, u: Array, shape: Shape) -> Array:
        size = shape[0]
        return jnp.eye(size).at[np.tril_indices(size, -1)].set(u[size:]) * jnp.exp(u[:size])[:, None]

    def to_free(self, x: Array) -> Array:
        diagonal = jnp.diagonal(x)
        return jnp.concatenate([log(diagonal), (x / diagonal[:, None])[np.tril_indices(len(x), -1)]])

    def example(self, shape: Shape) -> Array:
        return jnp.eye(shape[0])

    def __str__(self) -> str:
        return "lower triangular with a positive diagonal"


class PositiveDefinite(LowerTriangular):
    """Free coordinates are those of the Cholesky factor."""

    def contains(self, x: Any) -> Any:
        return self.factored(x)[1]

    @staticmethod
    @jax.jit
    def factored(x: Any) -> tuple[Array, Array]:
        """Each matrix's Cholesky factor, and whether it is a member. If not, the factor is NaN."""
        return jnp.vectorize(linalg.checked_cholesky, signature="(n,n)->(n,n),()")(x)

    def from_free(self, u: Array, shape: Shape) -> Array:
        factor = super().from_free(u, shape)
        return linalg.matmul(factor, factor.T)

    def to_free(self, x: Array) -> Array:
        return super().to_free(linalg.cholesky(x))

    def narrowed(self, x: Any, dtype: Any) -> Any:
        """Rows and columns shrink into range, and the correlations by a few roundings."""
        size, limit, diagonal = x.shape[-1], jnp.finfo(dtype).max / 4, jnp.diagonal(x, axis1=-2, axis2=-1)
        shrink = jnp.sqrt(limit / jnp.where(diagonal > limit, diagonal, limit))
        weights = np.where(np.eye(size, dtype=bool), 1, 1 - factors.margin(size, dtype))
        weights = weights.reshape((1,) * (x.ndim - 2) + weights.shape)
        return super().narrowed(x * weights * (shrink[..., None] * shrink[..., None, :]), dtype)

    def __str__(self) -> str:
        return "symmetric positive definite"


lower_triangular = LowerTriangular()
positive_definite = PositiveDefinite()
