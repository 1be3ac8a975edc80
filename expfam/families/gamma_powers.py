"""Laws in which a power of x is Gamma: chi-square, chi, half-normal, Rayleigh and Weibull."""

import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import erfc

from expfam.core import domains
from expfam.core.algebra import fisher_by_tilting
from expfam.core.batched import Shape
from expfam.core.family import ExponentialFamily
from expfam.core.parameters import parameter
from expfam.families.gamma import Exponential, Gamma, Pair, at_zero, log_gamma_density
from expfam.families.image import Image, within_range
from expfam.families.normal import HALF_LOG_2PI, scale_kl
from expfam.numerics import draws
from expfam.numerics.elementary import deviance, expm1_excess, log, log1p, log_ratio, xlogy
from expfam.numerics.gaussian import erf, score
from expfam.numerics.special import (
    digamma,
    excess_divergence,
    gamma_entropy,
    log_gamma,
    log_gamma_ratio,
)

Form = tuple[Any, Any, Any, Any]
_LOG_2 = math.log(2)


def log_gamma_bend(middle: Array, step: Array) -> Array:
    """log Γ(m + d) − 2 log Γ(m) + log Γ(m − d), as a sum of terms that are all positive."""
    above, below = middle + step, middle - step
    excess = excess_divergence(above, middle, step) + excess_divergence(below, middle, -step)
    return excess + deviance(above, middle, step) + deviance(below, middle, -step)


class _GammaPower(Image, ExponentialFamily):
    """(x / s)ᵏ is Gamma with concentration a and rate b, where `_form()` is (a, b, s, k) and k > 0."""

    support = domains.positive

    def _form(self) -> Form:
        raise NotImplementedError

    def _base(self) -> Any:
        a, b, _, _ = self._form()
        return Exponential._of(b) if type(a) is int else Gamma._of(a, b)

    def _to_base(self, x: Array) -> Array:
        _, _, s, k = self._form()
        return (x / s) ** k if type(k) is int else jnp.exp(k * log_ratio(x, s))

    def _from_base(self, y: Array) -> Array:
        _, _, s, k = self._form()
        if type(k) is int:
            return s * (y if k == 1 else jnp.sqrt(y))
        return s * jnp.exp(log(y) / k)  # XLA's power is a scalar call

    def _log_prob(self, x: Array) -> Array:
        (a, b, s, k), inside = self._form(), jnp.where(x > 0, x, 1)
        y, log_x = b * self._to_base(inside), log(inside)
        stretch = log_x - log(s) if type(k) is int else log_ratio(inside, s)
        if type(a) is int:
            constant = a * math.log(b) - math.lgamma(a) + log(k) - log(s)
            return jnp.where(x > 0, (a * k - 1) * stretch - y + constant, at_zero(a * k - 1, constant))
        # Only a = 1 / k has a finite edge, and k is here a Python number.
        edge = at_zero(a * k - 1, math.log(b) / k - math.lgamma(1 / k) - log(s))
        return jnp.where(x > 0, log_gamma_density(a, y, math.log(b) + k * stretch) - log_x, edge) + log(k)

    def _mean(self) -> Array:
        a, b, s, k = self._form()
        return s * jnp.exp(log_gamma_ratio(a, 1 / k) - math.log(b) / k)

    def _variance(self) -> Array:
        a, _, _, k = self._form()
        return self._mean() ** 2 * jnp.expm1(log_gamma_bend(a + 1 / k, 1 / k))

    def _mode(self) -> Array:
        a, b, _, k = self._form()
        return jnp.where(a * k > 1, self._from_base(jnp.where(a * k > 1, (a - 1 / k) / b, 1)), 0)

    def _entropy(self) -> Array:
        a, b, s, k = self._form()
        return gamma_entropy(a) + (1 / k - 1) * digamma(a) - math.log(b) / k - log(k) + log(s)

    def _kl(self, other: Self) -> Array:
        """Either the concentration is fixed or the scale is."""
        (a, _, s, k), (c, _, t, _) = self._form(), other._form()
        if type(a) not in (int, float):
            return excess_divergence(c, a) + deviance(c, a)
        return 2 * a * scale_kl(s, t) if type(k) is int else a * expm1_excess(k * log_ratio(s, t))


def _inverse_digamma(y: Array) -> Array:
    """Newton's method from the two asymptotes of ψ: a tenth of the general solver's time to compile."""
    a = jnp.where(y < -2.22, -1 / (jnp.minimum(y, -2) + np.euler_gamma), jnp.exp(y) + 0.5)

    def step(_: int, a: Array) -> Array:
        value, slope = jax.jvp(digamma, (a,), (a,))
        return a - a * (value - y) / slope

    return jax.lax.fori_loop(0, 6, step, a)


class ChiSquare(_GammaPower):
    """`ChiSquare(df)`: the sum of the squares of ν standard Gaussians, for any real ν > 0.

    h(x) = exp(−x / 2), φ(x) = log x, θ = ν / 2 − 1, A(θ) = log Γ(θ + 1) + (θ + 1) log 2, for x > 0.

    >>> print(ef.ChiSquare(1.0).quantile(0.95).round(3))
    3.841
    """

    df: Array = parameter(domains.positive)

    def natural_parameters(self) -> Array:
        return self.df / 2 - 1

    def log_base_measure(self, x: Array) -> Array:
        return -x / 2

    def sufficient_statistics(self, x: Array) -> Array:
        return log(x)

    def log_partition(self, theta: Array) -> Array:
        return log_gamma(theta + 1) + (theta + 1) * _LOG_2

    def _form(self) -> Form:
        return self.df / 2, 0.5, 1.0, 1

    def _from_natural(self, theta: Array) -> Self:
        return self._replace(df=2 * (theta + 1))

    def _from_mean(self, mean: Array) -> Self:
        return self._replace(df=2 * _inverse_digamma(mean - _LOG_2))

    def _mean_parameters(self) -> Array:
        return digamma(self.df / 2) + _LOG_2

    _fisher_information = fisher_by_tilting

    def _mean(self) -> Array:
        return self.df

    def _variance(self) -> Array:
        return 2 * self.df


class Chi(_GammaPower):
    """`Chi(df)`: the length of a vector of ν standard Gaussians, for any real ν > 0.

    h(x) = exp(−x² / 2), φ(x) = log x, θ = ν − 1, A(θ) = log Γ(ν / 2) + (ν / 2 − 1) log 2, for x > 0.

    >>> print(ef.Chi(5.0).mode())
    2.0
    """

    df: Array = parameter(domains.positive)

    def natural_parameters(self) -> Array:
        return self.df - 1

    def log_base_measure(self, x: Array) -> Array:
        return -(x**2) / 2

    def sufficient_statistics(self, x: Array) -> Array:
        return log(x)

    def log_partition(self, theta: Array) -> Array:
        return log_gamma((theta + 1) / 2) + (theta - 1) / 2 * _LOG_2

    def _form(self) -> Form:
        return self.df / 2, 0.5, 1.0, 2

    def _from_natural(self, theta: Array) -> Self:
        return self._replace(df=theta + 1)

    def _from_mean(self, mean: Array) -> Self:
        return self._replace(df=2 * _inverse_digamma(2 * mean - _LOG_2))

    def _mean_parameters(self) -> Array:
        return (digamma(self.df / 2) + _LOG_2) / 2

    _fisher_information = fisher_by_tilting

    # At a small ν, much of the mass lies where x² underflows. There the cdf is xᵛ / c, with this log c.

    def _log_constant(self) -> Array:
        return log_gamma_ratio(1.0, self.df / 2) + self.df / 2 * _LOG_2

    def _tails(self, x: Array) -> Pair:
        near = x < jnp.finfo(x.dtype).eps
        lower, upper = super()._tails(jnp.where(near, 1, x))
        log_lower = jnp.where(near, self.df * log(x) - self._log_constant(), 0)
        return jnp.where(near, jnp.exp(log_lower), lower), jnp.where(near, -jnp.expm1(log_lower), upper)

    def _quantile(self, p: Array, q: Array) -> Array:
        log_x = (jnp.where(p < q, log(p), log1p(-jnp.minimum(q, 0.5))) + self._log_constant()) / self.df
        near = log_x < math.log(jnp.finfo(p.dtype).eps)
        usual = Chi._of(jnp.where(near, 1, self.df))._base()._quantile(p, q)
        return jnp.where(near, jnp.exp(log_x), jnp.sqrt(usual))

    def _sample(self, key: Array, shape: Shape) -> Array:
        return within_range(jnp.exp((draws.log_gamma(key, self.df / 2, shape) + _LOG_2) / 2))


class _Radius(_GammaPower):
    """The distance from the origin of a Gaussian with one scale σ: φ(x) = x² and θ = −1 / (2σ²)."""

    scale: Array = parameter(domains.positive)

    def natural_parameters(self) -> Array:
        return -0.5 / self.scale**2

    def sufficient_statistics(self, x: Array) -> Array:
        return x**2

    def log_partition(self, theta: Array) -> Array:
        return -self._form()[0] * log(-2 * theta)

    def _from_natural(self, theta: Array) -> Self:
        return self._replace(scale=jnp.sqrt(-0.5 / theta))

    def _from_mean(self, mean: Array) -> Self:
        return self._replace(scale=jnp.sqrt(mean / (2 * self._form()[0])))

    def _slack(self, total: Array, size: Array) -> Array:
        return total


class HalfNormal(_Radius):
    """`HalfNormal(scale)`: the absolute value of a Gaussian with mean 0 and standard deviation σ.

    h(x) = √(2 / π), φ(x) = x², θ = −1 / (2σ²), A(θ) = −½ log(−2θ), for x ≥ 0.

    >>> ef.HalfNormal.fit([1.0, 7.0])
    HalfNormal(scale=5)
    """

    def log_base_measure(self, x: Array) -> Any:
        return _LOG_2 - HALF_LOG_2PI

    def _form(self) -> Form:
        return 0.5, 0.5, self.scale, 2

    # The error function needs no search, and never squares a tiny x.

    def _log_prob(self, x: Array) -> Array:
        return self._log_base(x) - log(self.scale) - (x / self.scale) ** 2 / 2

    def _tails(self, x: Array) -> Pair:
        z = x / self.scale * math.sqrt(0.5)
        return erf(z), erfc(z)

    def _quantile(self, p: Array, q: Array) -> Array:
        return self.scale * score(p / 2, q / 2)

    def _sample(self, key: Array, shape: Shape) -> Array:
        return self.scale * jnp.abs(draws.normal(key, shape))


class Rayleigh(_Radius):
    """`Rayleigh(scale)`: the length of a vector of two Gaussians, each with mean 0 and standard deviation σ.

    h(x) = x, φ(x) = x², θ = −1 / (2σ²), A(θ) = −log(−2θ), for x > 0.

    >>> print(ef.Rayleigh(3.0).mode())
    3.0
    """

    def log_base_measure(self, x: Array) -> Array:
        return log(x)

    def _form(self) -> Form:
        return 1, 0.5, self.scale, 2


class Weibull(_GammaPower):
    """`Weibull(scale, concentration)`: a lifetime with P(X > x) = exp(−(x / λ)ᵏ). The shape k is known.

    h(x) = k xᵏ⁻¹, φ(x) = xᵏ, θ = −λ⁻ᵏ, A(θ) = −log(−θ), for x > 0.

    >>> ef.Weibull.fit([1.0, 7.0], concentration=2.0)
    Weibull(scale=5, concentration=2)
    """

    scale: Array = parameter(domains.positive)
    concentration: Array = parameter(domains.positive, known=True)

    def natural_parameters(self) -> Array:
        return -(self.scale**-self.concentration)

    def log_base_measure(self, x: Array) -> Array:
        return log(self.concentration) + xlogy(self.concentration - 1, x)

    def sufficient_statistics(self, x: Array) -> Array:
        return x**self.concentration

    def log_partition(self, theta: Array) -> Array:
        return -log(-theta)

    def _form(self) -> Form:
        return 1, 1.0, self.scale, self.concentration

    def _from_natural(self, theta: Array) -> Self:
        return self._from_mean(-1 / theta)

    def _from_mean(self, mean: Array) -> Self:
        return self._replace(scale=jnp.where(mean > 0, mean, jnp.nan) ** (1 / self.concentration))

    def _slack(self, total: Array, size: Array) -> Array:
        return total
