"""The gamma law, its inverse, and the exponential.

The shortcuts write log Γ(a) as a log a − a plus a small excess, so that nothing cancels at large a.
"""

import math
from collections.abc import Collection
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core import domains
from expfam.core.algebra import fisher_by_tilting, tilted_affinely
from expfam.core.batched import Shape
from expfam.core.family import ExponentialFamily
from expfam.core.parameters import parameter
from expfam.numerics import draws
from expfam.numerics.elementary import deviance, log, log1p
from expfam.numerics.incomplete_gamma import gamma_quantile, gamma_tails
from expfam.numerics.kernels import gamma_kernel
from expfam.numerics.special import digamma_excess, excess_divergence, gamma_entropy, log_gamma

Pair = tuple[Array, Array]


def at_zero(power: Array, log_factor: Array) -> Array:
    """The limit at x = 0 of power × log x + log_factor."""
    return jnp.where(power == 0, log_factor, jnp.where(power > 0, -jnp.inf, jnp.inf))


def log_gamma_density(a: Array, y: Array, log_y: Array) -> Array:
    """The log density of log y, where y has concentration a and unit rate. `log_y` serves where y underflows."""
    tiny = float(jnp.finfo(y.dtype).tiny / jnp.finfo(y.dtype).eps ** 2)
    return gamma_kernel(a, jnp.where(y > tiny, y, tiny)) + a * jnp.where(y > tiny, 0, log_y - math.log(tiny))


def gamma_kl(a: Array, b: Array, c: Array, d: Array) -> Array:
    """KL(Gamma(a, b) ‖ Gamma(c, d)), from the parameters' exact differences where those are small."""
    mean = a * (d / b)
    gap = jnp.where(jnp.abs(c - a) < c, (c - a) - a * ((d - b) / b), c - mean)
    return excess_divergence(c, a) + deviance(c, mean, gap)


def concentration_from_gap(mean_log: Array, mean: Array) -> Array:
    """The a with log a − ψ(a) = log E[y] − E[log y]: Newton's method in 1 / a, from a start within 1.5%.

    It is ten times as fast as the general solver. A gap that rounding could have made gives NaN.
    """
    gap = log(mean) - mean_log
    gap = jnp.where(gap > 1e3 * jnp.finfo(gap.dtype).eps * (1 + jnp.abs(mean_log)), gap, jnp.nan)
    root = jnp.sqrt((gap - 3) ** 2 + 24 * gap)
    a = jnp.where(gap < 3, (3 - gap + root) / (12 * gap), 2 / (root + gap - 3))
    for _ in range(3):
        excess, slope = jax.jvp(digamma_excess, (a,), (a,))
        a = a * slope / (slope + excess + gap)
    return a


class Gamma(ExponentialFamily):
    """`Gamma(concentration, rate)`, with shape α and rate β: the mean is α / β.

    h(x) = 1, φ(x) = (log x, x), θ = (α − 1, −β), A(θ) = log Γ(α) − α log β, for x > 0.

    >>> ef.Gamma.fit([0.5, 1.2, 3.0, 2.2])
    Gamma(concentration=2.64029, rate=1.5306)
    """

    concentration: Array = parameter(domains.positive)
    rate: Array = parameter(domains.positive)
    support = domains.positive

    def natural_parameters(self) -> Pair:
        return self.concentration - 1, -self.rate

    def log_base_measure(self, x: Array) -> Any:
        return 0.0

    def sufficient_statistics(self, x: Array) -> Pair:
        return log(x), x

    def log_partition(self, theta: Pair) -> Array:
        return log_gamma(theta[0] + 1) - (theta[0] + 1) * log(-theta[1])

    _tilted, _fisher_information = tilted_affinely, fisher_by_tilting

    def _from_natural(self, theta: Pair) -> Self:
        return self._replace(concentration=theta[0] + 1, rate=-theta[1])

    def _from_mean(self, mean: Pair) -> Self:
        a = concentration_from_gap(*mean)
        return self._replace(concentration=a, rate=a / mean[1])

    def _from_mean_given(self, mean: Pair, known: Collection[str]) -> Self | None:
        return self._replace(rate=self.concentration / mean[1]) if "concentration" in known else None

    def _below_peak(self, total: Pair, size: Array) -> Array:
        return -deviance(self.concentration * size, self.rate * total[1])

    def _log_nearly_sure(self, change: Pair) -> Array:
        return jnp.where(change[0] == 0, -self.concentration * log1p(-change[1] / self.rate), jnp.nan)

    def _mean_parameters(self) -> Pair:
        mean = self.concentration / self.rate
        return digamma_excess(self.concentration) + log(mean), mean

    def _variance(self) -> Array:
        return self.concentration / self.rate / self.rate

    def _mode(self) -> Array:
        return jnp.maximum(self.concentration - 1, 0) / self.rate

    def _log_prob(self, x: Array) -> Array:
        a, inside, log_rate = self.concentration, jnp.where(x > 0, x, 1), log(self.rate)
        value = log_gamma_density(a, self.rate * inside, log_rate + log(inside)) - log(inside)
        return jnp.where(x > 0, value, at_zero(a - 1, log_rate))

    def _entropy(self) -> Array:
        return gamma_entropy(self.concentration) - log(self.rate)

    def _kl(self, other: Self) -> Array:
        return gamma_kl(self.concentration, self.rate, other.concentration, other.rate)

    def _tails(self, x: Array) -> Pair:
        return gamma_tails(self.concentration, self.rate * x)

    def _quantile(self, p: Array, q: Array) -> Array:
        return gamma_quantile(self.concentration, p, q) / self.rate

    def _sample(self, key: Array, shape: Shape) -> Array:
        x = draws.gamma(key, self.concentration, shape) / self.rate
        return jnp.where(x == 0, jnp.finfo(x.dtype).tiny, x)


class InverseGamma(ExponentialFamily):
    """`InverseGamma(concentration, scale)`: 1 / x is Gamma with shape α and rate β = `scale`.

    h(x) = 1, φ(x) = (log x, 1 / x), θ = (−α − 1, −β), A(θ) = log Γ(α) − α log β, for x > 0.

    >>> print(ef.InverseGamma(3.0, 4.0).mean())
    2.0
    """

    concentration: Array = parameter(domains.positive)
    scale: Array = parameter(domains.positive)
    support = domains.positive

    def natural_parameters(self) -> Pair:
        return -self.concentration - 1, -self.scale

    def log_base_measure(self, x: Array) -> Any:
        return 0.0

    def sufficient_statistics(self, x: Array) -> Pair:
        return log(x), 1 / x

    def log_partition(self, theta: Pair) -> Array:
        return log_gamma(-theta[0] - 1) + (theta[0] + 1) * log(-theta[1])

    _tilted, _fisher_information = tilted_affinely, fisher_by_tilting

    @property
    def _reciprocal(self) -> Gamma:
        return Gamma._of(self.concentration, self.scale)

    def _from_natural(self, theta: Pair) -> Self:
        return self._replace(concentration=-theta[0] - 1, scale=-theta[1])

    def _from_mean(self, mean: Pair) -> Self:
        a = concentration_from_gap(-mean[0], mean[1])
        return self._replace(concentration=a, scale=a / mean[1])

    def _from_mean_given(self, mean: Pair, known: Collection[str]) -> Self | None:
        return self._replace(scale=self.concentration / mean[1]) if "concentration" in known else None

    def _below_peak(self, total: Pair, size: Array) -> Array:
        return self._reciprocal._below_peak(total, size)

    def _mean_parameters(self) -> Pair:
        mean_log, mean = self._reciprocal._mean_parameters()
        return -mean_log, mean

    def _mean(self) -> Array:
        return jnp.where(self.concentration > 1, self.scale / (self.concentration - 1), jnp.inf)

    def _variance(self) -> Array:
        return jnp.where(self.concentration > 2, self._mean() ** 2 / (self.concentration - 2), jnp.inf)

    def _mode(self) -> Array:
        return self.scale / (self.concentration + 1)

    def _centre(self) -> Array:
        return self.scale / self.concentration

    def _log_prob(self, x: Array) -> Array:
        inside = jnp.where(x > 0, x, 1)
        value = log_gamma_density(self.concentration, self.scale / inside, log(self.scale) - log(inside))
        return jnp.where(x > 0, value - log(inside), -jnp.inf)

    def _entropy(self) -> Array:
        return self._reciprocal._entropy() + 2 * self._mean_parameters()[0]

    def _kl(self, other: Self) -> Array:
        return self._reciprocal._kl(other._reciprocal)

    def _tails(self, x: Array) -> Pair:
        return gamma_tails(self.concentration, self.scale / x)[::-1]

    def _quantile(self, p: Array, q: Array) -> Array:
        return self.scale / gamma_quantile(self.concentration, q, p)

    def _sample(self, key: Array, shape: Shape) -> Array:
        x = self.scale / draws.gamma(key, self.concentration, shape)
        return jnp.where(x == jnp.inf, jnp.finfo(x.dtype).max, x)


def exponential_quantile(p: Array, q: Array) -> Array:
    """−log q, with the digits of whichever mass is the smaller."""
    return log1p(p / q)


class Exponential(ExponentialFamily):
    """`Exponential(rate)`: the wait for an event at rate λ, with mean 1 / λ.

    h(x) = 1, φ(x) = x, θ = −λ, A(θ) = −log(−θ), for x ≥ 0.

    >>> ef.Exponential.fit([1.0, 3.0])
    Exponential(rate=0.5)
    """

    rate: Array = parameter(domains.positive)
    support = domains.positive

    def natural_parameters(self) -> Array:
        return -self.rate

    def log_base_measure(self, x: Array) -> Any:
        return 0.0

    def sufficient_statistics(self, x: Array) -> Array:
        return x

    def log_partition(self, theta: Array) -> Array:
        return -log(-theta)

    def _from_natural(self, theta: Array) -> Self:
        return self._replace(rate=-theta)

    def _from_mean(self, mean: Array) -> Self:
        return self._replace(rate=1 / mean)

    def _log_prob(self, x: Array) -> Array:
        return log(self.rate) - self.rate * x

    def _mode(self) -> Array:
        return 0 * self.rate

    def _kl(self, other: Self) -> Array:
        return deviance(1.0, other.rate / self.rate, (self.rate - other.rate) / self.rate)

    def _tails(self, x: Array) -> Pair:
        return -jnp.expm1(-self.rate * x), jnp.exp(-self.rate * x)

    def _quantile(self, p: Array, q: Array) -> Array:
        return exponential_quantile(p, q) / self.rate

    def _sample(self, key: Array, shape: Shape) -> Array:
        return draws.exponential(key, shape) / self.rate
