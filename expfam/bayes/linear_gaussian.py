"""The linear-Gaussian model, in square-root form."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from expfam.core import domains
from expfam.core.batched import Shape
from expfam.core.forms import Factored
from expfam.core.parameters import parameter
from expfam.core.parametrized import Parametrized
from expfam.families.multivariate_normal import MultivariateNormal, finite_vectors
from expfam.numerics import factors, linalg


class LinearGaussian(Parametrized):
    """`LinearGaussian(matrix, offset, noise_covariance | noise_precision | noise_scale_tril)`: x = Az + b + ε.

    ε ~ N(0, R). `matrix` has shape `(*batch, m, d)`, `offset` `(*batch, m)` and the noise `(*batch, m, m)`.
    It is an immutable pytree whose batch broadcasts against the prior's. Only Cholesky factors are ever
    combined, so a filter's covariance stays positive definite.

    >>> gauge = ef.LinearGaussian([[1.0, 1.0]], [0.0], [[2.0]])
    >>> gauge.posterior(ef.MultivariateNormal(np.zeros(2), np.eye(2)), [4.0])
    MultivariateNormal(loc=[1, 1], covariance_matrix=[[0.75, -0.25], [-0.25, 0.75]])
    """

    matrix: Array = parameter(domains.real_matrix)
    offset: Array = parameter(domains.real_vector)
    noise_covariance: Array = parameter(Factored("noise_scale_tril", "noise_precision"))
    noise_scale_tril: Array
    noise_precision: Array

    def marginal(self, prior: MultivariateNormal) -> MultivariateNormal:
        """The law N(Aμ + b, AΣAᵀ + R) of x, for z ~ N(μ, Σ). It is a Kalman filter's prediction.

        >>> ef.LinearGaussian([[2.0]], [1.0], [[1.0]]).marginal(ef.MultivariateNormal([1.0], [[1.0]]))
        MultivariateNormal(loc=[3], covariance_matrix=[[5]])
        """
        return self._map("_marginal", self._fitting(prior))

    def posterior(self, prior: MultivariateNormal, x: Any) -> MultivariateNormal:
        """The law of z given x, of shape `(..., m)`: its precision is Σ⁻¹ + AᵀR⁻¹A. It is a Kalman filter's update.

        >>> ef.LinearGaussian([[1.0]], [0.0], [[1.0]]).posterior(ef.MultivariateNormal([0.0], [[1.0]]), [3.0])
        MultivariateNormal(loc=[1.5], covariance_matrix=[[0.5]])
        """
        x = finite_vectors(x, self._parts["offset"].shape[-1:], "x")
        return self._map("_posterior", self._fitting(prior), x, ranks=(0, 1))

    @classmethod
    def _check_event_shapes(cls, shapes: dict[str, Shape]) -> None:
        rows = shapes["matrix"][:1]
        if shapes["offset"] != rows or shapes["noise_covariance"] != rows * 2:
            raise ValueError(f"offset and the noise must have an entry for each row of matrix, but end in {shapes}")

    def _fitting(self, prior: Any) -> MultivariateNormal:
        if not isinstance(prior, MultivariateNormal):
            raise TypeError(f"prior must be a MultivariateNormal, not {type(prior).__name__}")
        if prior._dimension != self._dimension:
            raise ValueError(f"prior has dimension {prior._dimension}, but matrix has {self._dimension} columns")
        return prior

    def _image(self, prior: MultivariateNormal) -> tuple[Array, Array]:
        """The mean of x, and its loadings on the standard Gaussians behind z and ε."""
        loadings = jnp.hstack([linalg.matmul(self.matrix, prior.scale_tril), self.noise_scale_tril])
        return linalg.matmul(self.matrix, prior.loc) + self.offset, loadings

    def _marginal(self, prior: MultivariateNormal) -> MultivariateNormal:
        mean, loadings = self._image(prior)
        return prior._replace(loc=mean, scale_tril=factors.lower_factor(loadings))

    def _posterior(self, prior: MultivariateNormal, x: Array) -> MultivariateNormal:
        mean, loadings = self._image(prior)
        loadings = jnp.vstack([loadings, jnp.pad(prior.scale_tril, ((0, 0), (0, len(x))))])
        joint = prior._replace(loc=jnp.concatenate([mean, prior.loc]), scale_tril=factors.lower_factor(loadings))
        return joint._given_first(x)
