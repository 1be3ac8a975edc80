"""A power of a Gamma variable whose rate is uncertain."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core import domains
from expfam.core.batched import Shape
from expfam.core.distribution import Distribution
from expfam.core.parameters import parameter
from expfam.families.beta import Beta, log_beta_density
from expfam.families.gamma import Pair, at_zero
from expfam.families.gamma_powers import log_gamma_bend
from expfam.families.heavy_tailed import draw_log_odds
from expfam.families.image import Image
from expfam.numerics.elementary import log, log1p, log_ratio
from expfam.numerics.incomplete_beta import beta_quantile, beta_tails
from expfam.numerics.special import log_beta, log_gamma_ratio


def _reach(like: Array) -> float:
    """Log odds beyond this come close to overflow, and the tails there are exactly exponential."""
    return 0.75 * math.log(jnp.finfo(like.dtype).max)


class _LogOdds(Distribution):
    """log(u / (1 − u)) for a u that is Beta(α, β)."""

    alpha: Array = parameter(domains.positive)
    beta: Array = parameter(domains.positive)
    support = domains.real

    def _split(self, y: Array) -> tuple[Array, Pair, Array]:
        """Whether y is far out, u and 1 − u if it is not, and the log density if it is."""
        far = jnp.abs(y) > _reach(y)
        near = jnp.where(far, 0, y)
        log_density = jnp.where(y < 0, self.alpha, -self.beta) * y - log_beta(self.alpha, self.beta)
        return far, (jax.nn.sigmoid(near), jax.nn.sigmoid(-near)), jnp.where(far, log_density, -jnp.inf)

    def _log_prob(self, y: Array) -> Array:
        far, shares, log_density = self._split(y)
        return jnp.where(far, log_density, log_beta_density(self.alpha, self.beta, *shares))

    def _tails(self, y: Array) -> Pair:
        far, shares, log_density = self._split(y)
        lower, upper = beta_tails(self.alpha, self.beta, *shares)
        log_beyond = log_density - log(jnp.where(y < 0, self.alpha, self.beta))
        beyond, rest = jnp.exp(log_beyond), -jnp.expm1(log_beyond)
        lower = jnp.where(far, jnp.where(y < 0, beyond, rest), lower)
        return lower, jnp.where(far, jnp.where(y < 0, rest, beyond), upper)

    def _quantile(self, p: Array, q: Array) -> Array:
        a, b, log_smaller, log_larger = self.alpha, self.beta, log(jnp.minimum(p, q)), log1p(-jnp.minimum(p, q))
        low = (jnp.where(p < q, log_smaller, log_larger) + log(a) + log_beta(a, b)) / a
        high = -(jnp.where(p < q, log_larger, log_smaller) + log(b) + log_beta(a, b)) / b
        far = (low < -_reach(p)) | (high > _reach(p))
        share, rest = beta_quantile(*(jnp.where(far, 0.5, value) for value in (a, b, p, q)))
        return jnp.where(far, jnp.where(high > _reach(p), high, low), log(share / rest))

    def _sample(self, key: Array, shape: Shape) -> Array:
        return draw_log_odds(key, self.alpha, self.beta, shape)


class GeneralizedBetaPrime(Image):
    """`GeneralizedBetaPrime(alpha, beta, scale, power)`: (x / s)ᵏ is `BetaPrime(α, β)`, for x > 0.

    With k = 1 it is the compound gamma law, with α = 1 Burr's type XII, and with α = ½ and k = 2 the half-t.

    >>> print(ef.GeneralizedBetaPrime(1.0, 1.0, 3.0, 2.0).cdf(6.0).round(9))
    0.8
    """

    alpha: Array = parameter(domains.positive)
    beta: Array = parameter(domains.positive)
    scale: Array = parameter(domains.positive, default=1.0)
    power: Array = parameter(domains.positive, default=1.0)
    support = domains.positive

    def _base(self) -> _LogOdds:
        return _LogOdds._of(self.alpha, self.beta)

    def _to_base(self, x: Array) -> Array:
        return self.power * log_ratio(x, self.scale)

    def _from_base(self, y: Array) -> Array:
        return self.scale * jnp.exp(y / self.power)

    def _log_prob(self, x: Array) -> Array:
        inside = jnp.where(x > 0, x, 1)
        edge = at_zero(self.alpha * self.power - 1, -log(self.scale) - log_beta(self.alpha, self.beta))
        return jnp.where(x > 0, self._base()._log_prob(self._to_base(inside)) - log(inside), edge) + log(self.power)

    def _mean(self) -> Array:
        finite = self.beta * self.power > 1
        step = jnp.where(finite, 1 / self.power, 0)
        mean = self.scale * jnp.exp(log_gamma_ratio(self.alpha, step) + log_gamma_ratio(self.beta, -step))
        return jnp.where(finite, mean, jnp.inf)

    def _variance(self) -> Array:
        finite = self.beta * self.power > 2
        step = jnp.where(finite, 1 / self.power, 0)
        bend = log_gamma_bend(self.alpha + step, step) + log_gamma_bend(self.beta - step, step)
        return jnp.where(finite, self._mean() ** 2 * jnp.expm1(bend), jnp.inf)

    def _mode(self) -> Array:
        odds = (self.alpha * self.power - 1) / (self.beta * self.power + 1)
        return jnp.where(odds > 0, self._from_base(log(jnp.where(odds > 0, odds, 1))), 0)

    def _entropy(self) -> Array:
        share = Beta._of(self.alpha, self.beta)
        log_u, log_v = share._mean_parameters()
        slope = 1 / self.power
        return share._entropy() + (slope - 1) * log_u - (slope + 1) * log_v + log_ratio(self.scale, self.power)
