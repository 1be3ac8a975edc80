"""Student's t law."""

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core import domains
from expfam.core.batched import Shape
from expfam.core.distribution import Distribution
from expfam.core.parameters import parameter
from expfam.numerics import draws
from expfam.numerics.elementary import log, log1p
from expfam.numerics.incomplete_beta import beta_quantile, beta_tails
from expfam.numerics.special import digamma_difference, log_beta


class StudentT(Distribution):
    """`StudentT(df, loc, scale)`: p(x) ∝ (1 + z² / ν)^(−(ν + 1) / 2), with z = (x − loc) / scale.

    >>> print(ef.StudentT(4.0, 1.0, 2.0).variance())
    8.0
    """

    df: Array = parameter(domains.positive)
    loc: Array = parameter(domains.real, default=0.0)
    scale: Array = parameter(domains.positive, default=1.0)
    support = domains.real

    def _log_normalizer(self) -> Array:
        return log_beta(self.df / 2, 0.5) + log(self.df) / 2 + log(self.scale)

    def _log_prob(self, x: Array) -> Array:
        z = (x - self.loc) / self.scale
        return -(self.df + 1) / 2 * log1p(z * z / self.df) - self._log_normalizer()

    def _mean(self) -> Array:
        return jnp.where(self.df > 1, self.loc, jnp.nan)

    def _variance(self) -> Array:
        finite = self.scale**2 * self.df / (self.df - 2)
        return jnp.where(self.df > 2, finite, jnp.where(self.df > 1, jnp.inf, jnp.nan))

    def _mode(self) -> Array:
        return self.loc

    def _entropy(self) -> Array:
        return (self.df + 1) / 2 * digamma_difference(self.df / 2, 0.5) + self._log_normalizer()

    def _tails(self, x: Array) -> tuple[Array, Array]:
        z = (x - self.loc) / self.scale
        beyond = beta_tails(self.df / 2, 0.5, self.df / (self.df + z * z), z * z / (self.df + z * z))[0] / 2
        return jnp.where(z < 0, beyond, 1 - beyond), jnp.where(z < 0, 1 - beyond, beyond)

    def _quantile(self, p: Array, q: Array) -> Array:
        x, y = beta_quantile(self.df / 2, 0.5, 2 * jnp.minimum(p, q), jnp.abs(p - q))
        return self.loc + self.scale * jnp.sign(p - q) * jnp.sqrt(self.df * y / x)

    def _sample(self, key: Array, shape: Shape) -> Array:
        first, second = jax.random.split(key)
        widening = jnp.sqrt(self.df / 2) * jax.lax.rsqrt(draws.gamma(first, self.df / 2, shape))
        return self.loc + self.scale * widening * draws.normal(second, shape)
