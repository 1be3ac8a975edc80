"""Student's t law of a matrix."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core import domains
from expfam.core.batched import Shape, vectorize
from expfam.core.distribution import Distribution
from expfam.core.forms import Factored
from expfam.core.parameters import parameter
from expfam.families.wishart import InverseWishart
from expfam.numerics import draws, factors, linalg
from expfam.numerics.elementary import log1p
from expfam.numerics.special import digamma_difference, log_gamma_ratio


def log_det_beyond_identity(matrix: Array, factor: Array) -> Array:
    """log det(I + matrix), given the lower factor of that sum. It keeps its digits when the matrix is small."""
    roots = jnp.diagonal(factor)
    small = roots < 1.5
    excess = jnp.diagonal(matrix) - (jnp.where(small[:, None], jnp.tril(factor, -1), 0) ** 2).sum(1)
    return (jnp.where(small, 1, 2) * log1p(jnp.where(small, excess, roots - 1))).sum()


def matrix_normal_draw(law: Any, column_factor: Array, noise: Array) -> Array:
    """A Gaussian matrix with the law's `loc` and row precision, from standard draws and its columns' factor."""
    return law.loc + linalg.matmul(linalg.solve_upper(law.precision_tril.T, noise), column_factor.T).reshape(
        law.loc.shape
    )


class TwoDimensions(Distribution):
    """Shapes for a law with a p × q `loc`, a p × p `precision_matrix` and a q × q `scale`."""

    @property
    def _dimension(self) -> Any:
        return self._parts["loc"].shape[-2:]

    @classmethod
    def _parameter_shapes(cls, dimension: Any) -> dict[str, Shape]:
        p, q = dimension if isinstance(dimension, tuple) else (dimension, dimension)
        return {"loc": (p, q), "precision_matrix": (p, p), "df": (), "scale": (q, q)}

    @classmethod
    def _check_event_shapes(cls, shapes: dict[str, Shape]) -> None:
        expected = cls._parameter_shapes(tuple(shapes["loc"]))
        if any(shape != expected[name] for name, shape in shapes.items()):
            raise ValueError(
                f"{cls.__name__} needs loc to be p × q, precision_matrix p × p and scale q × q, but they are {shapes}"
            )


class MatrixStudentT(TwoDimensions):
    """`MatrixStudentT(df, loc, precision_matrix | precision_tril, scale | scale_tril)`, on p × q matrices.

    p(B) ∝ det(Ψ + (B − M)ᵀ Λ (B − M))^(−(ν + p + q − 1) / 2), with row precision Λ and column scale Ψ.
    Entry (i, j) is Student's t with ν degrees of freedom and squared scale (Λ⁻¹)ᵢᵢ Ψⱼⱼ / ν.

    >>> print(ef.MatrixStudentT(4.0, np.zeros((1, 2)), [[0.25]], np.eye(2)).variance())
    [[2. 2.]]
    """

    df: Array = parameter(domains.positive)
    loc: Array = parameter(domains.real_matrix)
    precision_matrix: Array = parameter(Factored("precision_tril"))
    scale: Array = parameter(Factored("scale_tril"))
    precision_tril: Array
    scale_tril: Array
    support = domains.real_matrix

    def _event_shape(self) -> Shape:
        return self._dimension

    @property
    def _shapes(self) -> Array:
        return (self.df + jnp.arange(self._dimension[1])) / 2

    def _log_normalizer(self) -> Array:
        p, q = self._dimension
        volume = p * linalg.log_det_from_factor(self.scale_tril) - q * linalg.log_det_from_factor(self.precision_tril)
        return (volume + p * q * math.log(math.pi)) / 2 - log_gamma_ratio(self._shapes, p / 2).sum()

    def _log_prob(self, x: Array) -> Array:
        p, q = self._dimension
        whitened = linalg.solve_lower(self.scale_tril, linalg.matmul((x - self.loc).T, self.precision_tril))
        factor = factors.lower_factor(jnp.concatenate([whitened, jnp.eye(q)], 1))
        growth = log_det_beyond_identity(factors.gram(whitened), factor)
        return -(self.df + p + q - 1) / 2 * growth - self._log_normalizer()

    def _mean(self) -> Array:
        return jnp.where(self.df > 1, self.loc, jnp.nan)

    def _variance(self) -> Array:
        squares = jnp.outer((linalg.invert_lower(self.precision_tril) ** 2).sum(0), (self.scale_tril**2).sum(1))
        finite = squares / jnp.where(self.df > 2, self.df - 2, 1)
        return jnp.where(self.df > 2, finite, jnp.where(self.df > 1, jnp.inf, jnp.nan))

    def _mode(self) -> Array:
        return self.loc

    _centre = _mode

    def _entropy(self) -> Array:
        p, q = self._dimension
        return (self.df + p + q - 1) / 2 * digamma_difference(self._shapes, p / 2).sum() + self._log_normalizer()

    def _sample(self, key: Array, shape: Shape) -> Array:
        first, second = jax.random.split(key)
        columns = InverseWishart._of(self.df + self._dimension[1] - 1, scale_tril=self.scale_tril)
        noise = draws.normal(second, shape + self._dimension)
        return vectorize(matrix_normal_draw, (self, columns._sample_factor(first, shape), noise), (0, 2, 2))
