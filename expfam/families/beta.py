"""Laws of proportions: Beta and Dirichlet.

The shortcuts write log Γ(a) as a log a − a plus a small excess, so that nothing cancels at large a.
"""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core import domains
from expfam.core.algebra import fisher_by_tilting, tilted_affinely
from expfam.core.arrays import select
from expfam.core.batched import Shape
from expfam.core.family import ExponentialFamily
from expfam.core.fitting import solve
from expfam.core.parameters import parameter
from expfam.families.gamma import Pair, at_zero, log_gamma_density
from expfam.numerics import draws, short
from expfam.numerics.control import corrected, where_needed
from expfam.numerics.dirichlet_divergence import beta_kl, dirichlet_kl
from expfam.numerics.elementary import log, log1p
from expfam.numerics.elementwise import fusable
from expfam.numerics.incomplete_beta import beta_quantile, beta_tails
from expfam.numerics.kernels import beta_kernel, gamma_kernel
from expfam.numerics.special import (
    digamma,
    digamma_difference,
    gamma_entropy,
    log_beta,
    log_gamma,
    trigamma,
)

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(3)


def log_all_alike(a: Array, others: Array, n: Array) -> Array:
    """log E[pⁿ] for p ~ Beta(a, others), where that is above −0.01: an integral of ψ keeps its digits."""
    short, long = jnp.where(others < n, others, n), jnp.where(others < n, n, others)
    return -short * jnp.sum(_WEIGHTS / 2 * digamma_difference(a + short * (_NODES + 1) / 2, long))


def _shared_entropy(total: Array, size: int) -> Array:
    """A Dirichlet's entropy less that of the `size` Gammas that it normalises."""
    return -gamma_entropy(total) - (size - 1) * digamma(total)


def _start(geometric_means: Array, shortfall: Array, size: int) -> Array:
    """Concentrations from exp E[log x] and 1 − their sum, by ψ(a) ≈ log(a − ½)."""
    return 0.5 + geometric_means * (size - 1) / (2 * shortfall)


def _newton_step(at: Pair, mean: Pair) -> Pair:
    """One step towards the Beta with this E[φ]. A step down is taken in 1 / a, which keeps a positive."""
    a, b = at
    miss_a, miss_b = (target - digamma(own) + digamma(a + b) for target, own in zip(mean, at, strict=True))
    slope_a, slope_b, slope = trigamma(a), trigamma(b), trigamma(a + b)
    scale, shared = fusable(1 / (slope_a * slope_b - slope * (slope_a + slope_b))), slope * (miss_b - miss_a)
    up_a, up_b = scale * (slope_b * miss_a + shared), scale * (slope_a * miss_b - shared)
    return jnp.where(up_a < 0, a * a / (a - up_a), a + up_a), jnp.where(up_b < 0, b * b / (b - up_b), b + up_b)


def log_beta_density(a: Array, b: Array, x: Array, y: Array) -> Array:
    """The log density of log(x / y), where x is Beta(a, b) and y = 1 − x."""
    return beta_kernel(a, b, x, y, jnp.where(a < b, a, b) * (jnp.where(a < b, b, a) / (a + b)) / (a + b + 1))


class Beta(ExponentialFamily):
    """`Beta(alpha, beta)`: a proportion with mean α / (α + β).

    h(x) = 1, φ(x) = (log x, log(1 − x)), θ = (α − 1, β − 1), A(θ) = log B(α, β), for 0 < x < 1.

    >>> print(ef.Beta(2.0, 6.0).mean())
    0.25
    """

    alpha: Array = parameter(domains.positive)
    beta: Array = parameter(domains.positive)
    support = domains.unit_interval

    def natural_parameters(self) -> Pair:
        return self.alpha - 1, self.beta - 1

    def log_base_measure(self, x: Array) -> Any:
        return 0.0

    def sufficient_statistics(self, x: Array) -> Pair:
        return log(x), log1p(-x)

    def log_partition(self, theta: Pair) -> Array:
        return log_beta(theta[0] + 1, theta[1] + 1)

    _tilted, _fisher_information = tilted_affinely, fisher_by_tilting

    def _from_natural(self, theta: Pair) -> Self:
        return self._replace(alpha=theta[0] + 1, beta=theta[1] + 1)

    def _guess(self, mean: Pair) -> Self:
        shortfall = -jnp.expm1(jnp.maximum(*mean)) - jnp.exp(jnp.minimum(*mean))
        return self._replace(alpha=_start(jnp.exp(mean[0]), shortfall, 2), beta=_start(jnp.exp(mean[1]), shortfall, 2))

    def _from_mean(self, mean: Pair) -> Self:
        """Unguarded Newton steps, ten times as fast as the general solver, which takes what they leave."""
        fixed = jax.lax.stop_gradient(mean)
        start = self._guess(fixed)
        before, (a, b) = jax.lax.fori_loop(
            0, 5, lambda _, at: (at[1], _newton_step(at[1], fixed)), ((start.alpha, start.beta),) * 2
        )
        settled = (jnp.abs(a / before[0] - 1) + jnp.abs(b / before[1] - 1) < 1e-4) & (a + b < 1e4 * jnp.minimum(a, b))
        settled &= a + b < jnp.finfo(a.dtype).eps ** -0.33
        # Two more steps, with derivatives, give the implicit ones to second order.
        at, target = select(settled, ((a, b), mean), ((1.0, 1.0), (-1.0, -1.0)))
        quick = self._replace(
            **dict(zip(("alpha", "beta"), _newton_step(_newton_step(at, target), target), strict=True))
        )
        return where_needed(~settled, lambda: solve(self, mean), quick)

    def _log_nearly_sure(self, change: Pair) -> Array:
        return Dirichlet._of(jnp.stack([self.alpha, self.beta]))._log_nearly_sure(jnp.stack(change))

    def _mean_parameters(self) -> Pair:
        return -digamma_difference(self.alpha, self.beta), -digamma_difference(self.beta, self.alpha)

    def _mean(self) -> Array:
        return self.alpha / (self.alpha + self.beta)

    def _variance(self) -> Array:
        total = self.alpha + self.beta
        return (self.alpha / total) * (self.beta / total) / (total + 1)

    def _mode(self) -> Array:
        a, b = self.alpha - 1, self.beta - 1
        inside = (a > 0) & (b > 0)
        edge = jnp.where((a <= 0) & (b >= 0) & (a != b), 0.0, jnp.where((b <= 0) & (a >= 0) & (a != b), 1.0, jnp.nan))
        return jnp.where(inside, a / jnp.where(inside, a + b, 1), edge)

    def _centre(self) -> Array:
        return jnp.minimum(self._mean(), 1 - jnp.finfo(self.alpha.dtype).eps)

    def _log_prob(self, x: Array) -> Array:
        a, b, inside = self.alpha, self.beta, (x > 0) & (x < 1)
        near, far = jnp.where(x > 0, b, a), jnp.where(x > 0, a, b)
        x = jnp.where(inside, x, 0.5)
        value = jnp.where(inside, log_beta_density(a, b, x, 1 - x) - log(x * (1 - x)), at_zero(near - 1, log(far)))
        return corrected((a == 1) & (b == 1), 0.0, value)

    def _log_ratio(self, other: Self, x: Array) -> Array:
        """The logarithms of x cancel."""
        return log_beta_density(self.alpha, self.beta, x, 1 - x) - log_beta_density(other.alpha, other.beta, x, 1 - x)

    def _entropy(self) -> Array:
        a, b = self.alpha, self.beta
        return corrected((a == 1) & (b == 1), 0.0, gamma_entropy(a) + gamma_entropy(b) + _shared_entropy(a + b, 2))

    def _kl(self, other: Self) -> Array:
        return beta_kl((self.alpha, self.beta), (other.alpha, other.beta))

    def _tails(self, x: Array) -> Pair:
        return beta_tails(self.alpha, self.beta, x)

    def _beside(self, anchor: Array, offset: Array) -> tuple[Array, Array, Array]:
        a, b, before, after = self.alpha, self.beta, anchor + offset <= 0, (1 - anchor) - offset <= 0
        outside = before | after
        x, y = jnp.where(outside, 0.5, anchor + offset), jnp.where(outside, 0.5, (1 - anchor) - offset)
        below, above = beta_tails(a, b, x, y)
        # Many nodes share one log B, which makes the textbook form twice as fast where it holds 11 digits.
        plain = (a - 1) * log(x) + (b - 1) * log(y) - log_beta(a, b)
        value = where_needed(a + b > 1e4, lambda: log_beta_density(a, b, x, y) - log(x * y), plain)
        return jnp.where(outside, after, below), jnp.where(outside, before, above), jnp.where(outside, -jnp.inf, value)

    def _quantile(self, p: Array, q: Array) -> Array:
        return beta_quantile(self.alpha, self.beta, p, q)[0]

    def _sample(self, key: Array, shape: Shape) -> Array:
        return draws.beta(key, self.alpha, self.beta, shape)


class Dirichlet(ExponentialFamily):
    """`Dirichlet(concentration)`: K shares that sum to 1, with mean α / Σα.

    h(x) = 1, φ(x) = log x, θ = α − 1, A(θ) = Σ log Γ(αₖ) − log Γ(Σα).

    >>> print(ef.Dirichlet([1.0, 1.0, 2.0]).mean())
    [0.25 0.25 0.5 ]
    """

    concentration: Array = parameter(domains.positive_vector)
    support = domains.simplex

    def natural_parameters(self) -> Array:
        return self.concentration - 1

    def log_base_measure(self, x: Array) -> Any:
        return 0.0

    def sufficient_statistics(self, x: Array) -> Array:
        return log(x)

    def log_partition(self, theta: Array) -> Array:
        return jnp.sum(log_gamma(theta + 1)) - log_gamma(jnp.sum(theta + 1))

    _tilted, _fisher_information = tilted_affinely, fisher_by_tilting

    def _from_natural(self, theta: Array) -> Self:
        return self._replace(concentration=theta + 1)

    def _guess(self, mean: Array) -> Self:
        return self._replace(concentration=_start(jnp.exp(mean), 1 - jnp.sum(jnp.exp(mean)), len(mean)))

    @property
    def coordinates(self) -> Beta:
        """The Beta law of each share, of batch shape `(*batch_shape, K)`.

        >>> ef.Dirichlet([1.0, 2.0, 3.0]).coordinates
        Beta(alpha=[1, 2, 3], beta=[5, 4, 3])
        """
        return self._map("_coordinates")

    def _coordinates(self) -> Beta:
        return Beta._of(self.concentration, self._others())

    def _others(self) -> Array:
        """Σα − αₖ. For the largest α it is summed afresh, as the difference could cancel."""
        a = self.concentration
        major = a > 0.75 * jnp.sum(a)
        return jnp.where(major, jnp.sum(jnp.where(major, 0, a)), jnp.sum(a) - a)

    def _log_nearly_sure(self, change: Array) -> Array:
        a, seen = self.concentration, change != 0
        value = log_all_alike(jnp.sum(a * seen), jnp.sum(a * ~seen), jnp.sum(change))
        return jnp.where(jnp.any(seen), jnp.where(jnp.sum(seen) == 1, value, jnp.nan), 0)

    def _mean_parameters(self) -> Array:
        return -digamma_difference(self.concentration, self._others())

    def _mean(self) -> Array:
        return self.concentration / jnp.sum(self.concentration)

    def _variance(self) -> Array:
        return self._coordinates()._variance()

    def _covariance(self) -> Array:
        between = -jnp.outer(self._mean(), self._mean()) / (jnp.sum(self.concentration) + 1)
        return jnp.fill_diagonal(between, self._variance(), inplace=False)

    def _mode(self) -> Array:
        """With an α below 1 the density is unbounded along a whole face, which is one point only for K = 2."""
        if self._dimension == 2:
            x = Beta._of(*self.concentration)._mode()
            return jnp.stack([x, 1 - x])
        excess = self.concentration - 1
        return jnp.where(jnp.all(excess >= 0), excess / jnp.sum(excess), jnp.nan)

    def _log_prob(self, x: Array) -> Array:
        total = short.total(self.concentration)
        # The shares of independent Gammas do not depend on their sum.
        size = total + 1

        def term(a: Array, x: Array) -> Array:
            inside = jnp.where(x > 0, x, 1)
            return jnp.where(
                x > 0,
                log_gamma_density(a, size * inside, log(size) + log(inside)) - log(inside),
                at_zero(a - 1, log(size)),
            )

        return short.total_of(term, self.concentration, x) - gamma_kernel(total, size)

    def _entropy(self) -> Array:
        shared = _shared_entropy(short.total(self.concentration), self._dimension)
        return short.total_of(gamma_entropy, self.concentration) + shared

    def _kl(self, other: Self) -> Array:
        return dirichlet_kl(self.concentration, other.concentration)

    def _sample(self, key: Array, shape: Shape) -> Array:
        return draws.dirichlet(key, self.concentration, shape)
