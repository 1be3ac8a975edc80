"""Student's t law of a vector."""

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core import domains
from expfam.core.batched import Shape, vectorize
from expfam.core.distribution import Distribution
from expfam.core.forms import Factored
from expfam.core.parameters import parameter
from expfam.laws.student_t import StudentT
from expfam.numerics import draws, linalg
from expfam.numerics.elementary import log, log1p, rsqrt
from expfam.numerics.special import digamma_difference, log_gamma_ratio


class MultivariateStudentT(Distribution):
    """`MultivariateStudentT(df, loc, scale | scale_tril)`: p(x) ∝ (1 + q / ν)^(−(ν + d) / 2).

    q = (x − loc)ᵀ S⁻¹ (x − loc). `scale` is the shape matrix S, so the covariance is S ν / (ν − 2).

    >>> print(ef.MultivariateStudentT(4.0, np.zeros(2), np.eye(2)).variance())
    [2. 2.]
    """

    df: Array = parameter(domains.positive)
    loc: Array = parameter(domains.real_vector)
    scale: Array = parameter(Factored("scale_tril"))
    scale_tril: Array
    support = domains.real_vector

    @property
    def coordinates(self) -> StudentT:
        """The marginal law of each coordinate, of batch shape `(*batch_shape, d)`.

        >>> ef.MultivariateStudentT(3.0, [0.0, 1.0], [[4.0, 1.0], [1.0, 9.0]]).coordinates
        StudentT(df=[3, 3], loc=[0, 1], scale=[2, 3])
        """
        return StudentT(self.df[..., None], self.loc, jnp.linalg.norm(self._parts["scale"], axis=-1))

    def _log_normalizer(self) -> Array:
        half = self._dimension / 2
        volume = half * log(jnp.pi * self.df) + linalg.log_det_from_factor(self.scale_tril) / 2
        return volume - log_gamma_ratio(self.df / 2, half)

    def _log_prob(self, x: Array) -> Array:
        z, limits = linalg.solve_lower(self.scale_tril, x - self.loc), jnp.finfo(self.loc.dtype)
        # Far out, where draws at a small df land, the logarithm is of the length, whose square could overflow.
        far, shrink = linalg.squared_norm(z) > self.df / limits.eps**2, 2.0 ** -(limits.maxexp // 2 + 8)
        square = linalg.squared_norm(z * (jnp.where(far, shrink, 1) * rsqrt(self.df)))
        fall = jnp.where(far, 2, 1) * log1p(jnp.where(far, jnp.sqrt(jnp.where(far, square, 1)) / shrink, square))
        return -(self.df + len(x)) / 2 * fall - self._log_normalizer()

    def _mean(self) -> Array:
        return jnp.where(self.df > 1, self.loc, jnp.nan)

    def _covariance(self) -> Array:
        finite = self.scale * (self.df / jnp.where(self.df > 2, self.df - 2, 1))
        infinite = jnp.eye(self._dimension, dtype=bool) & (self.df > 1)
        return jnp.where(self.df > 2, finite, jnp.where(infinite, jnp.inf, jnp.nan))

    def _mode(self) -> Array:
        return self.loc

    _centre = _mode

    def _entropy(self) -> Array:
        half = self._dimension / 2
        return (self.df / 2 + half) * digamma_difference(self.df / 2, half) + self._log_normalizer()

    def _sample(self, key: Array, shape: Shape) -> Array:
        first, second = jax.random.split(key)
        widening = jnp.sqrt(self.df / 2) * rsqrt(draws.gamma(first, self.df / 2, shape))
        noise = widening[..., None] * draws.normal(second, (*shape, self._dimension))
        return vectorize(lambda law, z: law.loc + linalg.matmul(law.scale_tril, z), (self, noise), (0, 1))
