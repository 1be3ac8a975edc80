"""Student's t law, and the law whose logarithm follows it."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core import domains
from expfam.core.batched import Shape
from expfam.core.distribution import Distribution
from expfam.core.parameters import parameter
from expfam.families.image import Image
from expfam.numerics import draws
from expfam.numerics.elementary import log, log1p, rsqrt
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

    def _log_height(self) -> Array:
        """The log density of z at 0."""
        return -log_beta(self.df / 2, 0.5) - log(self.df) / 2

    def _log_tail_factor(self) -> Array:
        """log c, where the far tail is c (|z| / √ν)^(−ν). It serves where z² could overflow."""
        return self._log_height() - log(self.df) / 2

    def _bend(self, z: Array) -> Array:
        """The mass between 0 and a small z falls short of z times the height by this share."""
        return z * z * (1 + 1 / self.df) / 6

    def _log_prob(self, x: Array) -> Array:
        w = (x - self.loc) / (self.scale * jnp.sqrt(self.df))
        far = jnp.abs(w) > 1 / jnp.finfo(w.dtype).eps
        fall = jnp.where(far, 2, 1) * log1p(jnp.where(far, jnp.abs(w), w * w))
        return self._log_height() - log(self.scale) - (self.df + 1) / 2 * fall

    def _mean(self) -> Array:
        return jnp.where(self.df > 1, self.loc, jnp.nan)

    def _variance(self) -> Array:
        finite = self.scale**2 * self.df / (self.df - 2)
        return jnp.where(self.df > 2, finite, jnp.where(self.df > 1, jnp.inf, jnp.nan))

    def _mode(self) -> Array:
        return self.loc

    def _entropy(self) -> Array:
        return (self.df + 1) / 2 * digamma_difference(self.df / 2, 0.5) - self._log_height() + log(self.scale)

    # In the centre a series replaces the incomplete beta function, whose slope in z² is infinite there.

    def _tails(self, x: Array) -> tuple[Array, Array]:
        z = (x - self.loc) / self.scale
        size = jnp.where(z < 0, -z, z)
        w, eps = size * rsqrt(self.df), jnp.finfo(z.dtype).eps
        central, far = self._bend(size) < eps**0.5 / 4, w > 1 / eps
        square, small = jnp.where(central | far, 1, w) ** 2, jnp.where(central, size, 0)
        beyond = beta_tails(self.df / 2, 0.5, 1 / (1 + square), square / (1 + square))[0] / 2
        beyond = jnp.where(central, 0.5 - small * jnp.exp(self._log_height()) * (1 - self._bend(small)), beyond)
        beyond = jnp.where(far, jnp.exp(self._log_tail_factor() - self.df * log(jnp.where(far, w, 1))), beyond)
        return jnp.where(z < 0, beyond, 1 - beyond), jnp.where(z < 0, 1 - beyond, beyond)

    def _quantile(self, p: Array, q: Array) -> Array:
        beyond, eps = jnp.where(p < q, p, q), float(jnp.finfo(p.dtype).eps)
        small = (0.5 - beyond) * jnp.exp(-self._log_height())
        log_w = (self._log_tail_factor() - log(beyond)) / self.df
        central, far = self._bend(small) < eps**0.5 / 4, log_w > -math.log(eps)
        mass = jnp.where(central | far, 0.5, 2 * beyond)
        x, y = beta_quantile(jnp.where(central | far, 1, self.df / 2), 0.5, mass, 1 - mass)
        size = jnp.sqrt(self.df) * jnp.where(far, jnp.exp(log_w), jnp.sqrt(y / x))
        size = jnp.where(central, small * (1 + self._bend(small)), size)
        return self.loc + jnp.where(p < q, -self.scale, self.scale) * size

    def _sample(self, key: Array, shape: Shape) -> Array:
        first, second = jax.random.split(key)
        widening = jnp.sqrt(self.df / 2) * rsqrt(draws.gamma(first, self.df / 2, shape))
        return self.loc + self.scale * widening * draws.normal(second, shape)


class LogStudentT(Image):
    """`LogStudentT(df, loc, scale)`: log x is `StudentT`. It is a LogNormal whose spread is uncertain.

    Its mean is infinite, and so is its density at 0: summarise it by quantiles.

    >>> print(ef.LogStudentT(4.0, 0.0, 2.0).median())
    1.0
    """

    df: Array = parameter(domains.positive)
    loc: Array = parameter(domains.real, default=0.0)
    scale: Array = parameter(domains.positive, default=1.0)
    support = domains.positive

    def _base(self) -> StudentT:
        return StudentT._of(self.df, self.loc, self.scale)

    def _to_base(self, x: Array) -> Array:
        return log(x)

    def _from_base(self, y: Array) -> Array:
        return jnp.exp(y)

    def _log_prob(self, x: Array) -> Array:
        y = log(jnp.where(x > 0, x, 1))
        return jnp.where(x > 0, self._base()._log_prob(y) - y, jnp.inf)

    def _mean(self) -> Array:
        return jnp.full_like(self.loc, jnp.inf)

    _variance = _mean

    def _mode(self) -> Array:
        return jnp.zeros_like(self.loc)

    def _entropy(self) -> Array:
        return self._base()._entropy() + self._base()._mean()
