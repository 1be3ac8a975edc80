"""Joint laws of a regression's coefficients and the variance or covariance of its noise."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core import domains
from expfam.core.arrays import as_array, shape_of
from expfam.core.batched import Shape, vectorize
from expfam.core.family import ExponentialFamily
from expfam.core.forms import Factored
from expfam.core.parameters import parameter
from expfam.core.parametrized import evaluate
from expfam.families.gamma import InverseGamma, Pair
from expfam.families.normal import HALF_LOG_2PI
from expfam.families.normal_gamma import Four
from expfam.families.wishart import InverseWishart, MatrixDegrees
from expfam.laws.matrix_student_t import MatrixStudentT, TwoDimensions, matrix_normal_draw
from expfam.laws.multivariate_student_t import MultivariateStudentT
from expfam.numerics import draws, factors, linalg


def _columns(coefficients: Array) -> Array:
    return coefficients.reshape(len(coefficients), -1)


def _square(spread: Array) -> Array:
    return jnp.atleast_2d(spread)


class _CoefficientsAndNoise(ExponentialFamily):
    """(B, Σ), with Σ from the law `_noise`, and B Gaussian with row precision Λ and column covariance Σ.

    A vector is one column. The shortcuts are those of the two factors, which neither cancel nor square Λ's factor.
    """

    loc: Array
    precision_matrix: Array
    precision_tril: Array

    @property
    def _noise(self) -> Any:
        raise NotImplementedError

    def _with_noise(self, noise: Any) -> Self:
        raise NotImplementedError

    def _noise_factor(self) -> Array:
        """The factor of E[Σ⁻¹]⁻¹."""
        raise NotImplementedError

    def _sample_noise_factor(self, key: Array, shape: Shape) -> Array:
        raise NotImplementedError

    def _marginals(self) -> tuple[Any, Any]:
        raise NotImplementedError

    def natural_parameters(self) -> Four:
        whitened = linalg.matmul(self.precision_tril.T, self.loc)
        power, rate = self._noise._natural()
        return (
            power - len(self.loc) / 2,
            rate - linalg.matmul(whitened.T, whitened) / 2,
            linalg.matmul(self.precision_tril, whitened),
            -self.precision_matrix / 2,
        )

    def log_base_measure(self, x: Pair) -> Any:
        return -x[0].size * HALF_LOG_2PI

    def sufficient_statistics(self, x: Pair) -> Four:
        log_det, precision = self._noise._statistic(x[1])
        weighted = linalg.matmul(_columns(x[0]), _square(precision))
        return log_det, precision, weighted.reshape(x[0].shape), linalg.matmul(weighted, _columns(x[0]).T)

    def log_partition(self, theta: Four) -> Array:
        tril, _, noise = self._split(theta)
        return self._noise._partition(noise) - _columns(theta[2]).shape[1] / 2 * linalg.log_det_from_factor(tril)

    def marginals(self) -> tuple[Any, Any]:
        """The Student-t law of the coefficients, and the law of the noise's variance or covariance.

        >>> ef.MultivariateNormalInverseGamma([1.0], [[2.0]], 3.0, 6.0).marginals()
        (MultivariateStudentT(df=6, loc=[1], scale=[[1]]), InverseGamma(concentration=3, scale=6))
        """
        return self._map("_marginals")

    def _split(self, theta: Four) -> tuple[Array, Array, Pair]:
        """Λ's factor, the location, and the θ of the noise's law."""
        tril = linalg.cholesky(-2 * factors.symmetrized(theta[3]))
        whitened = linalg.solve_lower(tril, theta[2])
        noise = theta[0] + len(tril) / 2, theta[1] + linalg.matmul(whitened.T, whitened) / 2
        return tril, linalg.solve_upper(tril.T, whitened), noise

    def _from_natural(self, theta: Four) -> Self:
        tril, loc, noise = self._split(theta)
        return self._replace(loc=loc, precision_tril=tril)._with_noise(self._noise._from_natural(noise))

    def _from_mean(self, mean: Four) -> Self:
        weighted = _columns(mean[2])
        loc = linalg.cholesky_solve(linalg.cholesky(_square(mean[1])), weighted.T).T
        spread = factors.symmetrized(mean[3] - linalg.matmul(loc, weighted.T))
        resolved = factors.resolved_factor(spread, jnp.diagonal(mean[3]))[-1, -1] > 0
        tril = factors.inverse_factor(jnp.where(resolved, spread / loc.shape[1], jnp.nan))
        member = self._replace(loc=loc.reshape(mean[2].shape), precision_tril=tril)
        return member._with_noise(self._noise._from_mean(mean[:2]))

    def _mean_parameters(self) -> Four:
        loc, (log_det, precision) = _columns(self.loc), self._noise._mean_parameters()
        weighted = linalg.matmul(loc, _square(precision))
        squares = linalg.matmul(weighted, loc.T) + loc.shape[1] * factors.inverse_gram(self.precision_tril)
        return log_det, precision, weighted.reshape(self.loc.shape), squares

    def _distance(self, coefficients: Array, noise_factor: Array) -> Array:
        """tr Σ⁻¹ (B − M)ᵀ Λ (B − M)."""
        apart = linalg.matmul(_columns(coefficients - self.loc).T, self.precision_tril)
        return jnp.sum(linalg.solve_lower(noise_factor, apart) ** 2)

    def _log_volume(self, log_det: Array) -> Array:
        """The log normaliser of B given log det Σ."""
        p, q = _columns(self.loc).shape
        return p * q * HALF_LOG_2PI + (p * log_det - q * linalg.log_det_from_factor(self.precision_tril)) / 2

    def _log_prob(self, x: Pair) -> Array:
        inside = _square(x[1])[0, 0] > 0
        factor = _square((linalg.cholesky if jnp.ndim(x[1]) else jnp.sqrt)(jnp.where(inside, x[1], 1)))
        given = -self._distance(x[0], factor) / 2 - self._log_volume(linalg.log_det_from_factor(factor))
        return jnp.where(inside, self._noise._log_prob(x[1]) + given, -jnp.inf)

    def _mean(self) -> Any:
        return tuple(part._mean() for part in self._marginals())

    def _variance(self) -> Any:
        return tuple(part._variance() for part in self._marginals())

    def _centre(self) -> Pair:
        return self.loc, self._noise._centre()

    def _entropy(self) -> Array:
        return self._noise._entropy() + self._log_volume(self._noise._mean_parameters()[0]) + self.loc.size / 2

    def _kl(self, other: Self) -> Array:
        spread = _columns(self.loc).shape[1] * factors.log_det_divergence(other.precision_tril, self.precision_tril)
        return self._noise._kl(other._noise) + (spread + other._distance(self.loc, self._noise_factor())) / 2

    def _sample_factored(self, key: Array, shape: Shape) -> Pair:
        """Draws of B, and of Σ's factor as a matrix."""
        first, second = jax.random.split(key)
        factor = self._sample_noise_factor(first, shape)
        noise = draws.normal(second, (*shape, self.precision_tril.shape[-1], factor.shape[-1]))
        return vectorize(matrix_normal_draw, (self, factor, noise), (0, 2, 2)), factor


class MultivariateNormalInverseGamma(_CoefficientsAndNoise):
    """`MultivariateNormalInverseGamma(loc, precision_matrix | precision_tril, alpha, beta)`: pairs (b, v).

    v ~ InverseGamma(α, β), and the p-vector b ~ N(m, v Λ⁻¹). `precision_tril` is Λ's lower Cholesky factor.
    h = (2π)^(−p/2), φ = (log v, 1 / v, b / v, b bᵀ / v), θ = (−α − 1 − p / 2, −β − mᵀΛm / 2, Λm, −Λ / 2),
    A = log Γ(α) − α log β − ½ log det Λ.

    >>> print(*ef.MultivariateNormalInverseGamma([1.0, 2.0], np.eye(2), 3.0, 4.0).mean())
    [1. 2.] 2.0
    """

    _part_names = "coefficient", "variance"
    loc: Array = parameter(domains.real_vector)
    precision_matrix: Array = parameter(Factored("precision_tril"))
    alpha: Array = parameter(domains.positive)
    beta: Array = parameter(domains.positive)
    support = domains.Product(domains.real_vector, domains.positive)

    @property
    def _noise(self) -> InverseGamma:
        return InverseGamma._of(self.alpha, self.beta)

    def _with_noise(self, noise: InverseGamma) -> Self:
        return self._replace(alpha=noise.concentration, beta=noise.scale)

    def _noise_factor(self) -> Array:
        return _square(jnp.sqrt(self.beta / self.alpha))

    def _marginals(self) -> tuple[MultivariateStudentT, InverseGamma]:
        tril = factors.lower_factor(linalg.invert_lower(self.precision_tril).T) * self._noise_factor()
        return MultivariateStudentT._of(2 * self.alpha, self.loc, scale_tril=tril), self._noise

    def _mode(self) -> Pair:
        return self.loc, self.beta / (self.alpha + 1 + len(self.loc) / 2)

    def _sample_noise_factor(self, key: Array, shape: Shape) -> Array:
        return jnp.sqrt(self._noise._sample(key, shape))[..., None, None]

    def _sample(self, key: Array, shape: Shape) -> Pair:
        coefficients, factor = self._sample_factored(key, shape)
        return coefficients, factor[..., 0, 0] ** 2


class MatrixNormalInverseWishart(TwoDimensions, MatrixDegrees, _CoefficientsAndNoise):
    """`MatrixNormalInverseWishart(loc, precision_matrix | precision_tril, df, scale | scale_tril)`: pairs (B, Σ).

    Σ ~ InverseWishart(ν, Ψ) is q × q, with ν > q − 1. The p × q matrix B is Gaussian about M, and
    Cov[Bᵢⱼ, Bₖₗ] = (Λ⁻¹)ᵢₖ Σⱼₗ. h = (2π)^(−pq/2), φ = (log det Σ, Σ⁻¹, B Σ⁻¹, B Σ⁻¹Bᵀ),
    θ = (−(ν + p + q + 1) / 2, −(Ψ + MᵀΛM) / 2, ΛM, −Λ / 2),
    A = log Γ_q(ν / 2) − (ν / 2) log det(Ψ / 2) − (q / 2) log det Λ.

    >>> ef.MatrixNormalInverseWishart(np.zeros((3, 2)), np.eye(3), 4.0, np.eye(2)).event_shape
    ((3, 2), (2, 2))
    """

    _part_names = "coefficient", "covariance"
    loc: Array = parameter(domains.real_matrix)
    precision_matrix: Array = parameter(Factored("precision_tril"))
    df: Array = parameter(domains.positive)
    scale: Array = parameter(Factored("scale_tril"))
    scale_tril: Array
    support = domains.Product(domains.real_matrix, domains.positive_definite)

    @classmethod
    def from_unconstrained(cls, u: Any, *, num_outputs: int) -> Self:  # type: ignore[override]
        """The member at free coordinates of shape `(*batch, k)`. k gives only p + q, so q is needed too.

        >>> ef.MatrixNormalInverseWishart.from_unconstrained(np.zeros(16), num_outputs=2).event_shape
        ((3, 2), (2, 2))
        """
        u = as_array(u, "u")
        length = (shape_of(u) or (0,))[-1]
        for p in range(1, length):
            if sum(cls._free_sizes((p, num_outputs)).values()) == length:  # type: ignore[arg-type]
                return evaluate("_at_free", (0, 1), cls._template((p, num_outputs)), u)  # type: ignore[arg-type]
        raise ValueError(f"u has shape {shape_of(u)}, whose last axis fits no {cls.__name__} of {num_outputs} outputs")

    @classmethod
    def _dimension_of_data(cls, x: Pair) -> Any:
        return x[0].shape[-2:]

    @classmethod
    def _dimension_of_statistic(cls, statistic: Any) -> Any:
        return shape_of(statistic[2])[-2:]

    def _event_shape(self) -> tuple[Shape, Shape]:
        return self._dimension, self._dimension[1:] * 2

    @property
    def _noise(self) -> InverseWishart:
        return InverseWishart._of(self.df, scale_tril=self.scale_tril)

    def _with_noise(self, noise: InverseWishart) -> Self:
        return self._replace(df=noise.df, scale_tril=noise.scale_tril)

    def _noise_factor(self) -> Array:
        return self.scale_tril / jnp.sqrt(self.df)

    def _marginals(self) -> tuple[MatrixStudentT, InverseWishart]:
        trils = {"precision_tril": self.precision_tril, "scale_tril": self.scale_tril}
        return MatrixStudentT._of(self.df - self._df_floor, self.loc, **trils), self._noise

    def _mode(self) -> Pair:
        return self.loc, self.scale / (self.df + sum(self._dimension) + 1)

    def _sample_noise_factor(self, key: Array, shape: Shape) -> Array:
        return self._noise._sample_factor(key, shape)

    def _sample(self, key: Array, shape: Shape) -> Pair:
        coefficients, factor = self._sample_factored(key, shape)
        return coefficients, vectorize(factors.definite_gram, (factor,), (2,))
