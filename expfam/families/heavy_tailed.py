"""Positive laws whose tails fall as a power of x: Pareto, Lévy and beta prime."""

import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core import domains
from expfam.core.algebra import fisher_by_tilting, tilted_affinely
from expfam.core.batched import Shape
from expfam.core.family import ExponentialFamily
from expfam.core.parameters import parameter
from expfam.families.beta import Beta, log_beta_density
from expfam.families.gamma import Exponential, Pair, at_zero
from expfam.families.gamma_powers import HalfNormal
from expfam.families.image import Image, within_range
from expfam.families.normal import HALF_LOG_2PI
from expfam.numerics import draws
from expfam.numerics.elementary import log, log1p, log_ratio, rsqrt
from expfam.numerics.incomplete_beta import beta_quantile, beta_tails
from expfam.numerics.special import log_beta


def above(value: Array, bound: float) -> Array:
    """value − bound, and 0 where that is not positive: a moment divided by it is then infinite."""
    return jnp.where(value > bound, value - bound, 0)


def draw_log_odds(key: Array, alpha: Array, beta: Array, shape: Shape) -> Array:
    """log(p / (1 − p)) for p drawn from Beta(α, β), with the digits of both ends."""
    first, second = jax.random.split(key)
    return draws.log_gamma(first, alpha, shape) - draws.log_gamma(second, beta, shape)


class Pareto(Image, ExponentialFamily):
    """`Pareto(scale, concentration)`: P(X > x) = (m / x)^α. The least value m = `scale` is known.

    h(x) = 1 / x, φ(x) = log(x / m), θ = −α, A(θ) = −log(−θ), for x ≥ m.

    >>> print(ef.Pareto(2.0, 3.0).mean())
    3.0
    """

    scale: Array = parameter(domains.positive, known=True)
    concentration: Array = parameter(domains.positive)

    @property
    def support(self) -> domains.Domain:  # type: ignore[override]
        return domains.Interval(self.scale, math.inf, (True, False))

    def natural_parameters(self) -> Array:
        return -self.concentration

    def log_base_measure(self, x: Array) -> Array:
        return -log(x)

    def sufficient_statistics(self, x: Array) -> Array:
        return log_ratio(x, self.scale)

    def log_partition(self, theta: Array) -> Array:
        return -log(-theta)

    def _base(self) -> Exponential:
        return Exponential._of(self.concentration)

    def _to_base(self, x: Array) -> Array:
        return self._statistic(x)

    def _from_base(self, y: Array) -> Array:
        return self.scale * jnp.exp(y)

    def _from_natural(self, theta: Array) -> Self:
        return self._replace(concentration=-theta)

    def _from_mean(self, mean: Array) -> Self:
        return self._replace(concentration=1 / mean)

    def _slack(self, total: Array, size: Array) -> Array:
        return total

    def _log_prob(self, x: Array) -> Array:
        return log(self.concentration) - log(self.scale) - (self.concentration + 1) * self._to_base(x)

    def _mean(self) -> Array:
        return self.scale * self.concentration / above(self.concentration, 1)

    def _variance(self) -> Array:
        return (self.scale / (self.concentration - 1)) ** 2 * self.concentration / above(self.concentration, 2)

    def _mode(self) -> Array:
        return self.scale

    def _entropy(self) -> Array:
        return log(self.scale) - log(self.concentration) + 1 + 1 / self.concentration

    def _kl(self, other: Self) -> Array:
        return self._base()._kl(other._base())


class Levy(Image, ExponentialFamily):
    """`Levy(scale)`: c / z² for a standard Gaussian z, the time at which Brownian motion first reaches √c.

    h(x) = 1 / √(2π x³), φ(x) = 1 / x, θ = −c / 2, A(θ) = −½ log(−2θ), for x > 0.

    >>> ef.Levy.fit([1.0, 3.0])
    Levy(scale=1.5)
    """

    scale: Array = parameter(domains.positive)
    support = domains.positive
    _increasing = False

    def natural_parameters(self) -> Array:
        return -self.scale / 2

    def log_base_measure(self, x: Array) -> Array:
        return -1.5 * log(x) - HALF_LOG_2PI

    def sufficient_statistics(self, x: Array) -> Array:
        return 1 / x

    def log_partition(self, theta: Array) -> Array:
        return -log(-2 * theta) / 2

    def _base(self) -> HalfNormal:
        return HalfNormal._of(rsqrt(self.scale))

    def _to_base(self, x: Array) -> Array:
        return rsqrt(x)

    def _from_base(self, y: Array) -> Array:
        return y**-2

    def _from_natural(self, theta: Array) -> Self:
        return self._replace(scale=-2 * theta)

    def _from_mean(self, mean: Array) -> Self:
        return self._replace(scale=1 / mean)

    def _slack(self, total: Array, size: Array) -> Array:
        return total

    def _log_prob(self, x: Array) -> Array:
        inside = jnp.where(x > 0, x, 1)
        return jnp.where(x > 0, self._log_base(inside) + (log(self.scale) - self.scale / inside) / 2, -jnp.inf)

    def _mean(self) -> Array:
        return jnp.full_like(self.scale, jnp.inf)

    _variance = _mean

    def _mode(self) -> Array:
        return self.scale / 3

    def _entropy(self) -> Array:
        return log(self.scale) + (1 + 3 * np.euler_gamma + math.log(16 * math.pi)) / 2

    def _kl(self, other: Self) -> Array:
        return Exponential._of(self.scale)._kl(Exponential._of(other.scale)) / 2


class BetaPrime(ExponentialFamily):
    """`BetaPrime(alpha, beta)`: the odds u / (1 − u) of a u that is Beta(α, β).

    h(x) = 1, φ(x) = (log(x / (1 + x)), −log(1 + x)), θ = (α − 1, β + 1), A(θ) = log B(α, β), for x > 0.

    >>> print(ef.BetaPrime(3.0, 7.0).mean())
    0.5
    """

    alpha: Array = parameter(domains.positive)
    beta: Array = parameter(domains.positive)
    support = domains.positive

    def natural_parameters(self) -> Pair:
        return self.alpha - 1, self.beta + 1

    def log_base_measure(self, x: Array) -> Any:
        return 0.0

    def sufficient_statistics(self, x: Array) -> Pair:
        return -log1p(1 / x), -log1p(x)

    def log_partition(self, theta: Pair) -> Array:
        return log_beta(theta[0] + 1, theta[1] - 1)

    _tilted, _fisher_information = tilted_affinely, fisher_by_tilting

    # The shortcuts are the Beta's, given both u and 1 − u so that a huge x keeps its digits.

    def _share(self) -> Beta:
        return Beta._of(self.alpha, self.beta)

    def _from_natural(self, theta: Pair) -> Self:
        return self._replace(alpha=theta[0] + 1, beta=theta[1] - 1)

    def _from_mean(self, mean: Pair) -> Self | None:
        found = self._share()._from_mean(mean)
        return None if found is None else self._with(**found._parts)

    def _guess(self, mean: Pair) -> Self:
        return self._with(**self._share()._guess(mean)._parts)

    def _slack(self, total: Pair, size: Array) -> Pair:
        return -total[0], -total[1]

    def _mean_parameters(self) -> Pair:
        return self._share()._mean_parameters()

    def _log_prob(self, x: Array) -> Array:
        inside = jnp.where(x > 0, x, 1)
        # The reciprocal of the largest floats underflows. Out there the density is a power.
        reach = float(jnp.finfo(x.dtype).max) / 8
        odds, beyond = jnp.minimum(inside, reach), jnp.where(inside > reach, log(inside) - math.log(reach), 0)
        value = log_beta_density(self.alpha, self.beta, odds / (1 + odds), 1 / (1 + odds))
        value -= log(inside) + self.beta * beyond
        return jnp.where(x > 0, value, at_zero(self.alpha - 1, log(self.beta)))

    def _mean(self) -> Array:
        return self.alpha / above(self.beta, 1)

    def _variance(self) -> Array:
        return self._mean() * (self.alpha / above(self.beta, 1) + 1) / above(self.beta, 2)

    def _mode(self) -> Array:
        return above(self.alpha, 1) / (self.beta + 1)

    def _centre(self) -> Array:
        return self.alpha / self.beta

    def _entropy(self) -> Array:
        return self._share()._entropy() - 2 * self._mean_parameters()[1]

    def _kl(self, other: Self) -> Array:
        return self._share()._kl(other._share())

    def _tails(self, x: Array) -> Pair:
        return beta_tails(self.alpha, self.beta, x / (1 + x), 1 / (1 + x))

    def _quantile(self, p: Array, q: Array) -> Array:
        share, rest = beta_quantile(self.alpha, self.beta, p, q)
        return share / rest

    def _sample(self, key: Array, shape: Shape) -> Array:
        return within_range(jnp.exp(draw_log_odds(key, self.alpha, self.beta, shape)))
