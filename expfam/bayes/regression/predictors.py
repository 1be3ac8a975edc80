"""Regressions with definite coefficients and noise, as `map` and `sample` return them."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core import domains
from expfam.core.batched import Shape
from expfam.core.errors import spoil
from expfam.core.forms import Factored
from expfam.core.parameters import parameter
from expfam.core.parametrized import Parametrized
from expfam.families.multivariate_normal import MultivariateNormal, finite_vectors
from expfam.families.normal import Normal
from expfam.numerics import linalg


def read_features(X: Any, features: int, batch_shape: Shape) -> Any:
    """Rows of features, checked to be finite and to broadcast against a batch."""
    X = finite_vectors(X, (features,), "X")
    try:
        np.broadcast_shapes(X.shape[:-1], batch_shape)
    except ValueError:
        raise ValueError(
            f"X has shape {X.shape}, whose rows do not broadcast against the batch shape {batch_shape}. "
            "Use X[:, None] to give every element all the rows."
        ) from None
    return X


class _Predictor(Parametrized):
    coefficients: Array

    def __call__(self, X: Any) -> Any:
        """The law of y at each row of X, whose shape `(..., p)` broadcasts against the batch.

        >>> ef.LinearPredictor([1.0, 2.0], 0.5)([[1.0, 0.0], [1.0, 1.0]])
        Normal(loc=[1, 3], scale=[0.5, 0.5])
        """
        features = self._parts["coefficients"].shape[self._batch_rank]
        return self._map("_at", read_features(X, features, self.batch_shape), ranks=(1,))

    def _at(self, x: Array) -> Any:
        return spoil(self._about(linalg.matmul(x, self.coefficients)), jnp.all(jnp.isfinite(x)))

    def _about(self, loc: Array) -> Any:
        raise NotImplementedError


class LinearPredictor(_Predictor):
    """`LinearPredictor(coefficients, scale)`: y ~ N(xᵀb, σ²). Call it on X for the law of y.

    >>> ef.LinearPredictor([1.0, 2.0], 0.5)([1.0, 1.0])
    Normal(loc=3, scale=0.5)
    """

    coefficients: Array = parameter(domains.real_vector)
    scale: Array = parameter(domains.positive)

    def _about(self, loc: Array) -> Normal:
        return Normal._of(loc, self.scale)


class MultiOutputPredictor(_Predictor):
    """`MultiOutputPredictor(coefficients, covariance_matrix | scale_tril)`: y ~ N(Bᵀx, Σ), for a p × q matrix B.

    >>> ef.MultiOutputPredictor([[1.0, 2.0]], np.eye(2))([3.0])
    MultivariateNormal(loc=[3, 6], covariance_matrix=[[1, 0], [0, 1]])
    """

    coefficients: Array = parameter(domains.real_matrix)
    covariance_matrix: Array = parameter(Factored("scale_tril"))
    scale_tril: Array

    @classmethod
    def _check_event_shapes(cls, shapes: dict[str, Shape]) -> None:
        if shapes["covariance_matrix"] != shapes["coefficients"][1:] * 2:
            raise ValueError(f"coefficients must be p × q and covariance_matrix q × q, but they are {shapes}")

    def _about(self, loc: Array) -> MultivariateNormal:
        return MultivariateNormal._of(loc, scale_tril=self.scale_tril)
