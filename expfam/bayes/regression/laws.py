"""What one posterior says about the next y and about predictors, for each of the three families of posterior."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from expfam.bayes.regression import qr
from expfam.bayes.regression.predictors import LinearPredictor, MultiOutputPredictor
from expfam.bayes.regression.statistics import RegressionStatistics
from expfam.core.batched import Shape
from expfam.core.errors import spoil
from expfam.core.known import Known
from expfam.core.volumes import log_volume
from expfam.families.matrix_normal import MultivariateNormalInverseGamma
from expfam.families.multivariate_normal import MultivariateNormal
from expfam.families.normal import HALF_LOG_2PI, Normal
from expfam.laws.multivariate_student_t import MultivariateStudentT
from expfam.laws.student_t import StudentT
from expfam.numerics import linalg
from expfam.numerics.averages import Estimate, average


def _whitened(posterior: Any, x: Array) -> Array:
    """z with zᵀz = xᵀΛ⁻¹x, for a vector or the columns of a matrix."""
    if isinstance(posterior, MultivariateNormal):
        return linalg.matmul(posterior.scale_tril.T, x)
    return linalg.solve_lower(posterior.precision_tril, x)


def predictive(posterior: Any, known: Known, x: Array) -> Any:
    x = spoil(x, jnp.all(jnp.isfinite(x)))
    loc, leverage = linalg.matmul(x, posterior.loc), linalg.squared_norm(_whitened(posterior, x))
    if isinstance(posterior, MultivariateNormal):
        return Normal._of(loc, jnp.sqrt(known._parts["scale"] ** 2 + leverage))
    if isinstance(posterior, MultivariateNormalInverseGamma):
        return StudentT._of(2 * posterior.alpha, loc, jnp.sqrt(posterior.beta / posterior.alpha * (1 + leverage)))
    df = posterior.df - (len(loc) - 1)
    return MultivariateStudentT._of(df, loc, scale_tril=posterior.scale_tril * jnp.sqrt((1 + leverage) / df))


def expected_log_likelihood(posterior: Any, new: RegressionStatistics) -> Array:
    p, q = new._static.features, new._static.outputs or 1
    if isinstance(posterior, MultivariateNormal):
        noise_factor, log_scale = jnp.eye(1), new._parts["log_scale"]
    else:
        noise_factor, log_scale = posterior._noise_factor(), new.count * posterior._noise._mean_parameters()[0] / 2
    to_residuals = linalg.solve_lower(noise_factor, jnp.concatenate([-posterior.loc.reshape(p, q).T, jnp.eye(q)], 1))
    # The expected squares are those of the rows under this map.
    squared = jnp.concatenate([to_residuals, q**0.5 * _whitened(posterior, jnp.eye(p, p + q))])
    squares = jnp.sum(linalg.matmul(squared, new.factor.T) ** 2)
    squares += jnp.sum(qr.gram_of(squared) * (new.total - stop_gradient(new.total)))
    return -squares / 2 - log_scale - q * new.count * HALF_LOG_2PI


def at_mode(posterior: Any, known: Known) -> Any:
    if isinstance(posterior, MultivariateNormal):
        return LinearPredictor._of(posterior.loc, known._parts.get("scale", 1.0))
    if isinstance(posterior, MultivariateNormalInverseGamma):
        return LinearPredictor._of(posterior.loc, jnp.sqrt(posterior._mode()[1]))
    tril = posterior.scale_tril / jnp.sqrt(posterior.df + sum(posterior.loc.shape) + 1)
    return MultiOutputPredictor._of(posterior.loc, scale_tril=tril)


def expectation(f: Callable[[Any], Any], posterior: Any, known: Known) -> Estimate:
    """E[f(predictor)], over the noise's free coordinates and then standard normal ones for the coefficients.

    Those are independent, so the rule meets neither a funnel nor the conditioning of X.
    """
    size = posterior.loc.size
    if isinstance(posterior, MultivariateNormal):
        centre = at_mode(posterior, known)

        def moved(z: Array) -> Any:
            return centre._replace(coefficients=posterior.loc + linalg.matmul(posterior.scale_tril, z))

        return average(lambda z: f(moved(z)), lambda z: -linalg.squared_norm(z) / 2, jnp.zeros(size))
    noise, shape = posterior._noise, posterior._noise._event_shape()

    def predictor(u: Array) -> Any:
        factor = linalg.cholesky(jnp.atleast_2d(noise.support.from_free(u[:-size], shape)))
        white = linalg.solve_upper(posterior.precision_tril.T, u[-size:].reshape(-1, len(factor)))
        return _predictor(
            posterior, posterior.loc + linalg.matmul(white, factor.T).reshape(posterior.loc.shape), factor
        )

    def log_density(u: Array) -> Array:
        spread = noise._log_prob(noise.support.from_free(u[:-size], shape))
        return spread + log_volume(noise.support, u[:-size], shape) - linalg.squared_norm(u[-size:]) / 2

    start = jnp.concatenate([noise.support.to_free(stop_gradient(noise._centre())), jnp.zeros(size)])
    return average(lambda u: f(predictor(u)), log_density, start)


def at_draws(posterior: Any, known: Known, key: Array, shape: Shape) -> Any:
    """Unlike the others, it sees the whole batch."""
    if isinstance(posterior, MultivariateNormal):
        scale = jnp.broadcast_to(known._parts.get("scale", 1.0), shape)
        return LinearPredictor._of(posterior._sample(key, shape), scale)
    return _predictor(posterior, *posterior._sample_factored(key, shape))


def _predictor(posterior: Any, coefficients: Array, factor: Array) -> Any:
    """The predictor whose noise has this triangular factor, which is 1 × 1 for one output."""
    if isinstance(posterior, MultivariateNormalInverseGamma):
        return LinearPredictor._of(coefficients, factor[..., 0, 0])
    return MultiOutputPredictor._of(coefficients, scale_tril=factor)
