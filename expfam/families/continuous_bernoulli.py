"""An exponential law cut to the unit interval."""

import math
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core import domains
from expfam.core.family import ExponentialFamily
from expfam.core.forms import Probability
from expfam.core.parameters import parameter
from expfam.families.gamma import Pair
from expfam.numerics.elementary import log, log_ratio_by
from expfam.numerics.elementwise import polynomial

_BERNOULLI_NUMBERS = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798)
_SERIES = [b / (2 * k * math.factorial(2 * k)) for k, b in enumerate(_BERNOULLI_NUMBERS, 1)]


def _anchor(theta: Array) -> Array:
    """Whichever of 0, ½ and 1 the mass lies about."""
    return jnp.where(jnp.abs(theta) < 1, 0.5, jnp.where(theta > 0, 1.0, 0.0))


def _about_anchor(theta: Array) -> Array:
    """log ∫₀¹ exp(θ (x − anchor)) dx, in which nothing cancels."""
    small = jnp.abs(theta) < 1
    square, size = jnp.where(small, theta, 0) ** 2, jnp.where(small, 1, jnp.abs(theta))
    return jnp.where(small, square * polynomial(_SERIES, square), log(1 - jnp.exp(-size)) - log(size))


def log_exprel(theta: Array) -> Array:
    """log((e^θ − 1) / θ), with its derivatives right at θ = 0 too."""
    return _anchor(theta) * theta + _about_anchor(theta)


class ContinuousBernoulli(ExponentialFamily):
    """`ContinuousBernoulli(probs)`, or `logits=`: p(x) ∝ λˣ (1 − λ)¹⁻ˣ. Its mean is not λ.

    h(x) = 1, φ(x) = x, θ = log(λ / (1 − λ)), A(θ) = log((e^θ − 1) / θ), for 0 ≤ x ≤ 1.

    >>> print(ef.ContinuousBernoulli(0.5).cdf(0.25))
    0.25
    """

    probs: Array = parameter(Probability(domains.Interval(0.0, 1.0)))
    logits: Array
    support = domains.unit_interval

    def natural_parameters(self) -> Array:
        return self.logits

    def log_base_measure(self, x: Array) -> Any:
        return 0.0

    def sufficient_statistics(self, x: Array) -> Array:
        return x

    def log_partition(self, theta: Array) -> Array:
        return log_exprel(theta)

    def _from_natural(self, theta: Array) -> Self:
        return self._replace(logits=theta)

    def _from_mean(self, mean: Array) -> Self:
        """Newton's method on the side nearer to 0, from Cohen's approximation to the inverse Langevin function."""
        nearer = jnp.where(mean < 0.5, mean, 1 - mean)
        nearer = jnp.where(nearer > 0, nearer, jnp.nan)
        lean = 2 * nearer - 1

        def step(_: int, theta: Array) -> Array:
            value, slope = jax.jvp(jax.grad(log_exprel), (theta,), (1 - theta,))
            return theta - (value - nearer) / slope * (1 - theta)

        theta = jax.lax.fori_loop(0, 5, step, lean * (3 - lean**2) / (2 * nearer * (1 - nearer)))
        return self._replace(logits=jnp.where(mean < 0.5, theta, -theta))

    def _log_prob(self, x: Array) -> Array:
        return self.logits * (x - _anchor(self.logits)) - _about_anchor(self.logits)

    def _mode(self) -> Array:
        return jnp.where(self.logits == 0, jnp.nan, jnp.where(self.logits > 0, 1.0, 0.0))

    def _entropy(self) -> Array:
        value, slope = jax.jvp(_about_anchor, (self.logits,), (self.logits,))
        return value - slope

    def _kl(self, other: Self) -> Array:
        """Reflected to θ ≤ 0, where A has no large linear part."""
        side = jnp.where(self.logits > 0, -1, 1)
        return ExponentialFamily._kl(*(member._replace(logits=side * member.logits) for member in (self, other)))

    def _tails(self, x: Array) -> Pair:
        rising = self.logits > 0
        decay = jnp.where(rising, -self.logits, self.logits)

        def mass(width: Array, offset: Array) -> Array:
            """Of an interval that starts `offset` from the denser end."""
            return width * jnp.exp(decay * offset + log_exprel(decay * width) - log_exprel(decay))

        return mass(x, jnp.where(rising, 1 - x, 0)), mass(1 - x, jnp.where(rising, 0, x))

    def _quantile(self, p: Array, q: Array) -> Array:
        """log(q + p e^θ) / θ, by its series near θ = 0."""
        theta = self.logits
        flat, steep = jnp.abs(theta) < 1e-4, theta > 0.9 * math.log(jnp.finfo(p.dtype).max)
        moderate = jnp.where(flat | steep, 1, theta)
        # Where e^θ would overflow, the mass is measured from the top.
        level = jnp.where(steep, p + q * jnp.exp(-jnp.abs(theta)), q + p * jnp.exp(moderate))
        logarithm = log_ratio_by(level, 1.0, jnp.where(steep, -q, p * jnp.expm1(moderate)))
        series = p + theta * p * q * (0.5 + theta * (q - p) / 6)
        x = jnp.where(flat, series, jnp.where(steep, 1, 0) + logarithm / jnp.where(flat, 1, theta))
        return jnp.where((p == 0) | (q == 0), p, x)
