"""Failures before a first success or before several, and the logarithmic law that is their limit."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core import domains
from expfam.core.arrays import select
from expfam.core.batched import Shape
from expfam.core.family import ExponentialFamily
from expfam.core.forms import Chance, Probability
from expfam.core.parameters import parameter
from expfam.families.binomial import binomial_deviance, chance_gap, chance_kl, log_binomial, times_log, zero_where
from expfam.families.continuous_bernoulli import log_exprel
from expfam.families.gamma import Pair, exponential_quantile
from expfam.families.stepwise import WITH_CLOSED_TAILS, Stepwise
from expfam.numerics import bell, draws
from expfam.numerics.curvature import taylor_remainder
from expfam.numerics.elementary import known_difference, log, log1mexp, log1p
from expfam.numerics.elementwise import polynomial
from expfam.numerics.incomplete_beta import beta_tails
from expfam.numerics.shortcuts import mended
from expfam.numerics.special import log_factorial_excess, log_gamma, log_gamma_ratio

_SOME_CHANCE = domains.Interval(0.0, 1.0, (False, True))


class _PowerSeries(ExponentialFamily):
    """A count with φ(x) = x and one chance as its parameter."""

    @property
    def _chance(self) -> Chance:
        return self._parts["probs"]

    def sufficient_statistics(self, x: Array) -> Array:
        return x


class _Failures(_PowerSeries):
    """What Geometric and NegativeBinomial share. The shortcuts keep p = 1, where θ is infinite."""

    support = domains.nonnegative_integer

    def natural_parameters(self) -> Array:
        return self._chance.logs[1]

    def log_partition(self, theta: Array) -> Array:
        return -self._size() * log1mexp(theta)

    def _from_natural(self, theta: Array) -> Self:
        return self._replace(logits=log1mexp(theta) - theta)

    def _from_mean(self, mean: Array) -> Self:
        """Logits keep the digits of a tiny 1 − p, but have no slope where it is 0."""
        by_logits = self._replace(logits=-log(jnp.where(mean > 0, mean, 1)))
        return select(mean > 0, by_logits, self._replace(probs=1 / (1 + mean)))

    def _mean_parameters(self) -> Array:
        return self._size() * self._chance.q / self._chance.p

    def _variance(self) -> Array:
        return self._mean_parameters() / self._chance.p

    def _mode(self) -> Array:
        return jnp.maximum(jnp.ceil((self._size() - 1) * self._chance.q / self._chance.p) - 1, 0)

    def _kl(self, other: Self) -> Array:
        return self._size() * chance_kl(self._chance, other._chance) / self._chance.p


class Geometric(_Failures):
    """The failures before the first success, whose chance is p: `Geometric(probs)`, or `logits=`.

    h(x) = 1, φ(x) = x, θ = log(1 − p), A(θ) = −log(1 − e^θ), for x in {0, 1, …}.

    >>> ef.Geometric.fit([0, 4, 5])
    Geometric(probs=0.25)
    """

    probs: Array = parameter(Probability(_SOME_CHANCE))

    def log_base_measure(self, x: Array) -> Any:
        return 0.0

    def _log_kernel(self, total: Array, size: Array) -> Array:
        log_p, log_q = self._chance.logs
        return times_log(size, log_p) + times_log(total, log_q)

    def _log_prob(self, x: Array) -> Array:
        return self._log_kernel(x, jnp.ones_like(x))

    def _entropy(self) -> Array:
        return -self._log_prob(self._mean_parameters())

    def _tails(self, x: Array) -> Pair:
        log_survival = (x + 1) * self._natural()
        return -jnp.expm1(log_survival), jnp.exp(log_survival)

    def _quantile(self, p: Array, q: Array) -> Array:
        """A level above a step by rounding alone belongs to that step, so that the quantile of cdf(k) is k."""
        decay = -self._natural()
        steps = exponential_quantile(p, q) / decay
        rounding = jnp.finfo(p.dtype).eps * (4 * steps + p / (q * decay))
        found = jnp.maximum(jnp.ceil(steps - jnp.minimum(rounding, 0.5)) - 1, 0)
        return jax.lax.stop_gradient(jnp.where(q == 0, jnp.where(decay == jnp.inf, 0, jnp.inf), found))

    def _sample(self, key: Array, shape: Shape) -> Array:
        return jnp.floor(draws.exponential(key, shape) / -self._natural())


class NegativeBinomial(Stepwise, _Failures):
    """The failures before r = `successes`, each of chance p: `NegativeBinomial(successes, probs)`, or `logits=`.

    h(x) = C(x + r − 1, x), φ(x) = x, θ = log(1 − p), A(θ) = −r log(1 − e^θ), for x in {0, 1, …}. r is known,
    and may be any positive number. The mean is r (1 − p) / p.

    >>> ef.NegativeBinomial.fit([4, 8], successes=2)
    NegativeBinomial(successes=2, probs=0.25)
    """

    successes: Array = parameter(domains.positive, known=True, role="size")
    probs: Array = parameter(Probability(_SOME_CHANCE))
    _longest_walks = (WITH_CLOSED_TAILS[0], 4096)  # its general entropy is a quadrature

    def log_base_measure(self, x: Array) -> Array:
        return log_gamma_ratio(self.successes, x) - log_gamma(x + 1)

    def _log_peak(self, x: Array) -> Array:
        r = self.successes
        value = log_factorial_excess(r + x) - log_factorial_excess(r) - log_factorial_excess(x) - log1p(x / r)
        return zero_where(x == 0, value)

    def _log_kernel(self, total: Array, size: Array) -> Array:
        return -binomial_deviance(self._chance, size, total)

    def _log_prob(self, x: Array) -> Array:
        return log_binomial(self._chance, self.successes, x, self.successes / (self.successes + x))

    def _log_first(self) -> Array:
        return self.successes * self._chance.log_of(True)

    def _ratio(self, k: Array) -> Array:
        return (self.successes + k) * self._chance.q * (1 / (k + 1))

    def _reach(self) -> Array:
        """The rate of the Poisson that it is a mixture of is Gamma, and so has a reach of its own."""
        return bell.reach(self._mean()) + (9 * jnp.sqrt(self.successes) + 40) / -self._natural()

    def _tails(self, x: Array) -> Pair:
        return beta_tails(self.successes, x + 1, self._chance.p, self._chance.q)

    def _sample(self, key: Array, shape: Shape) -> Array:
        first, second = jax.random.split(key)
        rate = draws.gamma(first, self.successes, shape) * (self._chance.q / self._chance.p)
        return draws.poisson(second, rate, shape)


class Logarithmic(Stepwise, _PowerSeries):
    """`Logarithmic(probs)`, or `logits=`: Fisher's log-series law of species' abundances, p(x) ∝ pˣ / x.

    h(x) = 1 / x, φ(x) = x, θ = log p, A(θ) = log(−log(1 − e^θ)), for x in {1, 2, …}.

    >>> print(ef.Logarithmic(0.5).mean().round(4))
    1.4427
    """

    probs: Array = parameter(Probability(domains.Interval(0.0, 1.0)))
    support = domains.positive_integer
    _longest_walks = NegativeBinomial._longest_walks

    def natural_parameters(self) -> Array:
        return self._chance.logs[0]

    def log_base_measure(self, x: Array) -> Array:
        return -log(x)

    def log_partition(self, theta: Array) -> Array:
        return log(-log1mexp(theta))

    # With L = −log(1 − p), the mean is (eᴸ − 1) / L and p(1) = (1 − e⁻ᴸ) / L. Both are near 1 for a small p.

    def _surplus(self) -> Array:
        """L / p − 1."""
        p = self._chance.p
        small = p < 0.05
        series = p * polynomial([1 / k for k in range(2, 15)], p)
        return jnp.where(small, series, -self._chance.log_of(False) / jnp.where(small, 1, p) - 1)

    def _log_first(self) -> Array:
        return -log1p(self._surplus())

    def _ratio(self, k: Array) -> Array:
        return self._chance.p * (k / (k + 1))

    def _reach(self) -> Array:
        return 3 + 40 / -self._natural()

    def _from_natural(self, theta: Array) -> Self:
        return self._replace(logits=theta - log1mexp(theta))

    def _from_mean(self, mean: Array) -> Self:
        target = log(mean)

        def step(_: int, total: Array) -> Array:
            value, slope = jax.value_and_grad(log_exprel)(total)
            return total - (value - target) / slope

        total = jax.lax.fori_loop(0, 4, step, target + log1p(target))
        return self._replace(logits=total + log1mexp(-total))

    def _log_prob(self, x: Array) -> Array:
        return (x - 1) * self._natural() - log(x) + self._log_first()

    def _mean_parameters(self) -> Array:
        return jnp.exp(log_exprel(-self._chance.logs[1]))

    def _variance(self) -> Array:
        return -jnp.expm1(self._log_first()) * self._mean_parameters() / self._chance.q

    def _mode(self) -> Array:
        return jnp.ones_like(self._chance.p)

    def _kl(self, other: Self) -> Array:
        return mended(Logarithmic._direct_kl, Logarithmic._kl_by_curvature, self, other)

    def _direct_kl(self, other: Self) -> tuple[Array, Array]:
        """The divergence, and whether the two are so near that it cancels."""
        step, surplus = other._natural() - self._natural(), self._surplus()
        beyond_one = (self._chance.p - self._chance.q * surplus) / (self._chance.q * (1 + surplus))
        value = self._log_first() - other._log_first() - step * beyond_one
        return value, jnp.abs(step) < 0.02 * jnp.minimum(1, -self._natural())

    def _kl_by_curvature(self, other: Self) -> Array:
        theta, near = self._natural(), self._direct_kl(other)[1]
        exact = jax.lax.stop_gradient(log1p(-chance_gap(self._chance, other._chance) / self._chance.p))
        step = jnp.where(near, known_difference(other._natural(), theta, exact), 0)
        return step**2 * taylor_remainder(lambda t: self._from_natural(theta + t * step)._variance(), step, 3)

    def _tails(self, x: Array) -> Pair:
        """The terms beyond x sum to the limit of Iₚ(x + 1, b) / b as b → 0."""
        b = float(jnp.finfo(x.dtype).eps) / 1024
        upper = beta_tails(x + 1, b, self._chance.p, self._chance.q)[0] / b / -self._chance.logs[1]
        return 1 - upper, upper

    def _sample(self, key: Array, shape: Shape) -> Array:
        """Kemp (1981): x − 1 is geometric, with a chance of success (1 − p)ᵘ for a uniform u."""
        first, second = jax.random.split(key)
        decay = -log1mexp(draws.uniform(first, shape) * self._chance.logs[1])
        return 1 + jnp.floor(draws.exponential(second, shape) / decay)
