"""Laws of proportions: Beta and Dirichlet.

The shortcuts write log Γ(a) as a log a − a plus a small excess, so that nothing cancels at large a.
"""

import functools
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
from expfam.families.gamma import Pair, at_zero
from expfam.numerics import draws, short
from expfam.numerics.control import branch, where_needed
from expfam.numerics.elementary import deviance, log, log1p, xlog1py, xlogy
from expfam.numerics.elementwise import fusable
from expfam.numerics.incomplete_beta import beta_quantile, beta_tails
from expfam.numerics.special import (
    digamma,
    digamma_difference,
    digamma_excess,
    excess_divergence,
    log_beta,
    log_gamma,
    log_gamma_excess,
    trigamma,
)

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(3)


def _plain_below(a: Array) -> float:
    """The concentration up to which the textbook density keeps ten digits, or five in float32."""
    return 2e4 if a.dtype == np.float64 else 8.0


def log_all_alike(a: Array, others: Array, n: Array) -> Array:
    """log E[pⁿ] for p ~ Beta(a, others), where that is above −0.01: an integral of ψ keeps its digits."""
    short, long = jnp.where(others < n, others, n), jnp.where(others < n, n, others)
    return -short * jnp.sum(_WEIGHTS / 2 * digamma_difference(a + short * (_NODES + 1) / 2, long))


def _entropy_term(a: Array, total: Array, size: int) -> Array:
    """One concentration's share of the entropy of a Dirichlet with `size` of them."""
    shared = (total - size) * digamma_excess(total) - log_gamma_excess(total)
    return log_gamma_excess(a) + (1 - a) * digamma_excess(a) + log(a) - log(total) + shared / size


def _is_lopsided(own: Pair, other: Pair) -> Array:
    reach = jnp.finfo(own[0].dtype).eps ** 0.37
    return (own[1] < reach * own[0]) & (other[1] < reach * other[0])


def _major_divergence(own: Pair, other: Pair, step: Array, with_care: bool) -> Array:
    """The excess's divergence at the major concentration less that at the total, which may be almost the same.

    Each pair is the major concentration and the sum of the rest; `step` is the change in that sum.
    """
    (a, b), (c, d) = own, other

    def by_slope() -> Array:
        middle = functools.partial(excess_divergence, gap=(c - a) + step / 2)
        return -jax.jvp(middle, (c + d / 2, a + b / 2), (d, b))[1]

    plain = excess_divergence(c, a) - excess_divergence(c + d, a + b, (c - a) + step)
    return where_needed(_is_lopsided(own, other) & (jnp.abs(c - a) > b), by_slope, plain) if with_care else plain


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


def _lift(total: Array) -> Array:
    """A power of two to scale a deviance by, so that a small total times a tiny share does not underflow."""
    return jnp.where(total < 1, 2.0**60, 1).astype(total.dtype)


def log_beta_density(a: Array, b: Array, x: Array, y: Array) -> Array:
    """The log density of log(x / y), where x is Beta(a, b) and y = 1 − x."""
    total, gap = a + b, a * y - b * x
    excess = log_gamma_excess(total) - log_gamma_excess(a) - log_gamma_excess(b)
    lift = _lift(total)
    a, b, total, gap = a * lift, b * lift, total * lift, gap * lift
    return excess - (deviance(a, total * x, gap) + deviance(b, total * y, -gap)) / lift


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
        a, b = self.alpha, self.beta
        inside = (x > 0) & (x < 1)

        cancels = inside & (jnp.minimum(a, b) > _plain_below(a))

        def density(with_care: bool) -> Array:
            plain = xlogy(a - 1, x) + xlog1py(b - 1, -x) - log_beta(a, b)
            if not with_care:
                return plain
            safe = jnp.where(inside, x, 0.5)
            return jnp.where(cancels, log_beta_density(a, b, safe, 1 - safe) - log(safe) - log1p(-safe), plain)

        return branch(cancels, density)

    def _log_ratio(self, other: Self, x: Array) -> Array:
        """The logarithms of x cancel, and one loop without a branch does the rest."""
        return log_beta_density(self.alpha, self.beta, x, 1 - x) - log_beta_density(other.alpha, other.beta, x, 1 - x)

    def _entropy(self) -> Array:
        total = self.alpha + self.beta
        return _entropy_term(self.alpha, total, 2) + _entropy_term(self.beta, total, 2)

    def _kl(self, other: Self) -> Array:
        shapes = self.alpha, self.beta, other.alpha, other.beta

        def major_first() -> tuple[Array, Array, Array, Array]:
            return select(self.alpha > self.beta, shapes, (self.beta, self.alpha, other.beta, other.alpha))

        def divergence(with_care: bool) -> Array:
            a, b, c, d = major_first() if with_care else shapes
            x, y = a / (a + b), b / (a + b)
            near = (jnp.abs(c - a) < c) & (jnp.abs(d - b) < d)
            gap = jnp.where(near, c - a, c) * y - jnp.where(near, d - b, d) * x
            excess = _major_divergence((a, b), (c, d), d - b, with_care) + excess_divergence(d, b)
            return excess + deviance(c, (c + d) * x, gap) + deviance(d, (c + d) * y, -gap)

        return branch(_is_lopsided(major_first()[:2], major_first()[2:]), divergence)

    def _tails(self, x: Array) -> Pair:
        return beta_tails(self.alpha, self.beta, x)

    def _beside(self, anchor: Array, offset: Array) -> tuple[Array, Array, Array]:
        a, b, before, after = self.alpha, self.beta, anchor + offset <= 0, (1 - anchor) - offset <= 0
        outside = before | after
        x, y = jnp.where(outside, 0.5, anchor + offset), jnp.where(outside, 0.5, (1 - anchor) - offset)
        below, above = beta_tails(a, b, x, y)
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
        lift, log_total = _lift(total), log(total)

        def term(a: Array, x: Array) -> Array:
            inside = jnp.where(x > 0, x, 1)
            value = -deviance(a * lift, total * lift * inside) / lift - log_gamma_excess(a) - log(inside)
            return jnp.where(x > 0, value, at_zero(a - 1, log_total))

        return short.total_of(term, self.concentration, x) + log_gamma_excess(total)

    def _entropy(self) -> Array:
        total = short.total(self.concentration)
        return short.total_of(lambda a: _entropy_term(a, total, self._dimension), self.concentration)

    def _kl(self, other: Self) -> Array:
        a, c, x = self.concentration, other.concentration, self.concentration / short.total(self.concentration)
        step = jnp.where(short.reduced(jnp.logical_and, lambda a, c: jnp.abs(c - a) < c, a, c), c - a, c)
        major, gap = jnp.arange(len(a)) == jnp.argmax(a), step - short.total(step) * x

        def split(values: Array) -> Pair:
            return short.total(jnp.where(major, values, 0)), short.total(jnp.where(major, 0, values))

        def term(a: Array, c: Array, expected: Array, gap: Array, major: Array) -> Array:
            return jnp.where(major, 0, excess_divergence(c, a)) + deviance(c, expected, gap)

        terms = short.total_of(term, a, c, short.total(c) * x, jnp.where(major, -split(gap)[1], gap), major)
        return terms + _major_divergence(split(a), split(c), split(c - a)[1], with_care=True)

    def _sample(self, key: Array, shape: Shape) -> Array:
        return draws.dirichlet(key, self.concentration, shape)
