"""Counts whose chances are Beta or Dirichlet: the laws of Pólya's urn.

The mass is the likelihood times the prior over the posterior, at the posterior's mean. Written in deviances
and the excess of log Γ, it has no large terms to cancel.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core import domains
from expfam.core.arrays import select
from expfam.core.batched import Shape
from expfam.core.distribution import Distribution
from expfam.core.parameters import parameter
from expfam.families.beta import Beta, Dirichlet, log_all_alike
from expfam.families.heavy_tailed import above, draw_log_odds
from expfam.families.multinomial import Multinomial
from expfam.families.stepwise import Stepwise, Term, by_marginals
from expfam.numerics import draws, short
from expfam.numerics.elementary import deviance, log, log1p
from expfam.numerics.line import Line
from expfam.numerics.shortcuts import mended
from expfam.numerics.special import (
    digamma,
    digamma_difference,
    log_beta,
    log_factorial_excess,
    log_gamma_excess,
    log_gamma_ratio,
)
from expfam.numerics.table import Table

_NEARLY_SURE = -0.01


def _category_term(x: Array, a: Array, n: Array, total: Array) -> Array:
    """The part of the log mass from a category with count x of n, and concentration a of `total`."""
    share, gap = (a + x) / (total + n), x * (total / (total + n)) - a * (n / (total + n))
    excess = log_gamma_excess(a + x) - log_gamma_excess(a) - log_factorial_excess(x)
    return excess - deviance(x, n * share, gap) - deviance(a, total * share, -gap)


def _shared_term(n: Array, total: Array) -> Array:
    return log_factorial_excess(n) + log_gamma_excess(total) - log_gamma_excess(total + n)


def _rough_beta_binomial(x: Array, y: Array, a: Array, b: Array) -> tuple[Array, Array]:
    """Where all fall in one category almost surely, the log mass is tiny, and the deviances would round it."""
    n, total = x + y, a + b
    value = _category_term(x, a, n, total) + _category_term(y, b, n, total) + _shared_term(n, total)
    return value, ((x == 0) | (y == 0)) & (value > _NEARLY_SURE)


def _log_beta_binomial(x: Array, y: Array, a: Array, b: Array, rough: bool) -> Array:
    """The log mass of x successes and y failures, which need not be whole."""

    def all_alike(x: Array, y: Array, a: Array, b: Array) -> Array:
        return log_all_alike(jnp.where(y == 0, a, b), jnp.where(y == 0, b, a), x + y)

    if rough:  # a sum calls this in many places, and a loop over the terms compiles each of them once
        counts, shapes = jnp.stack([x, y, x + y]), jnp.stack([a, b, a + b])
        terms = jax.lax.map(lambda pair: _category_term(pair[0], pair[1], x + y, a + b), (counts, shapes))
        return terms[0] + terms[1] - terms[2]
    return mended(_rough_beta_binomial, all_alike, x, y, a, b)


class _BetaCounts(Stepwise):
    def _integrator(self, wanted: str, log_density: Callable[[Array], Array] | None = None) -> Line | Table:
        """Sums need no care for a mass near 1, and compile faster without it."""
        return super()._integrator(wanted, log_density or (lambda x: self._log_mass(x, rough=True)))

    def _log_mass(self, x: Array, rough: bool) -> Array:
        raise NotImplementedError

    def _log_prob(self, x: Array) -> Array:
        return self._log_mass(x, rough=False)


class BetaBinomial(_BetaCounts):
    """`BetaBinomial(total_count, alpha, beta)`: the successes in n trials whose one chance is Beta(α, β).

    p(x) = C(n, x) B(α + x, β + n − x) / B(α, β), for x in {0, …, n}.

    >>> print(ef.BetaBinomial(4, 1.0, 1.0).prob(3).round(9))
    0.2
    """

    total_count: Array = parameter(domains.nonnegative_integer)
    alpha: Array = parameter(domains.positive)
    beta: Array = parameter(domains.positive)

    @property
    def support(self) -> domains.Domain:  # type: ignore[override]
        return domains.integers(0, self.total_count)

    def _log_mass(self, x: Array, rough: bool) -> Array:
        return _log_beta_binomial(x, self.total_count - x, self.alpha, self.beta, rough)

    def _ratio(self, k: Array) -> Array:
        left = self.total_count - k
        return jnp.where(left > 0, left * (self.alpha + k) / ((k + 1) * (self.beta + (left - 1))), 0)

    def _entropy(self) -> Array:
        """That of the rarer outcome's count: only the first mass of a walk keeps its digits near 1."""
        return Stepwise._entropy(self._of_the_rarer())

    def _of_the_rarer(self) -> "BetaBinomial":
        a, b = self.alpha, self.beta
        return self._replace(alpha=jnp.where(a > b, b, a), beta=jnp.where(a > b, a, b))

    def _all_tails(self, x: Array, tails: Callable[[Array], Any] | None = None) -> tuple[Array, Array]:
        """Those of the rarer outcome's count: near a huge n, the nodes of an integral would be rounded."""
        if tails is not None:
            return super()._all_tails(x, tails)
        flipped = self.alpha > self.beta
        pair = Stepwise._all_tails(self._of_the_rarer(), jnp.where(flipped, self.total_count - 1 - jnp.floor(x), x))
        return select(flipped, pair[::-1], pair)

    def _mean(self) -> Array:
        return self.total_count * self.alpha / (self.alpha + self.beta)

    def _variance(self) -> Array:
        n = self.total_count
        return n * (self.alpha + self.beta + n) * Beta._of(self.alpha, self.beta)._variance()

    def _mode(self) -> Array:
        n, a, b = self.total_count, self.alpha - 1, self.beta - 1
        peak = jnp.clip(jnp.ceil((n * a - b) / jnp.where(a + b > 0, a + b, 1)), 0, n)
        return jnp.where(a + b > 0, peak, jnp.where(a > b, n, 0))

    def _sample(self, key: Array, shape: Shape) -> Array:
        first, second = jax.random.split(key)
        logit = draw_log_odds(first, self.alpha, self.beta, shape)
        return draws.binomial(second, self.total_count, jax.nn.sigmoid(logit), jax.nn.sigmoid(-logit), shape)


class BetaNegativeBinomial(_BetaCounts):
    """`BetaNegativeBinomial(successes, alpha, beta)`: the failures before r successes whose chance is Beta(α, β).

    p(x) = C(x + r − 1, x) B(α + r, β + x) / B(α, β), for x in {0, 1, …}.

    >>> print(ef.BetaNegativeBinomial(2.0, 4.0, 6.0).mean())
    4.0
    """

    successes: Array = parameter(domains.positive)
    alpha: Array = parameter(domains.positive)
    beta: Array = parameter(domains.positive)
    support = domains.nonnegative_integer

    def _log_mass(self, x: Array, rough: bool) -> Array:
        return _log_beta_binomial(self.successes, x, self.alpha, self.beta, rough) - log1p(x / self.successes)

    def _ratio(self, k: Array) -> Array:
        return (self.successes + k) / (k + 1) * ((self.beta + k) / (self.alpha + self.beta + self.successes + k))

    def _mean(self) -> Array:
        return self.successes * self.beta / above(self.alpha, 1)

    def _variance(self) -> Array:
        spare = above(self.alpha, 1)
        return self._mean() * (self.successes + spare) * (self.beta / spare + 1) / above(self.alpha, 2)

    def _mode(self) -> Array:
        return jnp.maximum(jnp.ceil((self.successes - 1) * (self.beta - 1) / (self.alpha + 1)) - 1, 0) * (self.beta > 1)

    def _entropy(self) -> Array:
        """At a small α the tail outlasts the floats. There −log p is a constant plus a term whose mean is known."""
        r, a, b, line = self.successes, self.alpha, self.beta, self._integrator("entropy")
        power = jnp.where(a < 0.1, a + 1, 0)

        def rest(x: Array) -> Array:
            return -self._log_prob(x) - power * digamma_difference(a + r, b + x)

        limit = jnp.where(a < 0.1, log_beta(a, b) + (a + 1) * digamma(a + r) - log_gamma_ratio(r, a), 0)
        found = jnp.exp(line.log_total) * line.expect(lambda x: rest(x) - limit)[0]
        return power * digamma_difference(a, b) + limit + found

    def _sample(self, key: Array, shape: Shape) -> Array:
        first, second, third = jax.random.split(key, 3)
        log_rate = draws.log_gamma(first, self.successes, shape) - draw_log_odds(second, self.alpha, self.beta, shape)
        return draws.poisson(third, jnp.exp(log_rate), shape)


class DirichletMultinomial(Distribution):
    """`DirichletMultinomial(total_count, concentration)`: the counts in n trials whose chances are Dirichlet(α).

    p(x) = n! Γ(Σα) / Γ(Σα + n) × Π Γ(αₖ + xₖ) / (Γ(αₖ) xₖ!), for K counts that sum to n.

    >>> print(ef.DirichletMultinomial(8, [1.0, 1.0, 2.0]).mean())
    [2. 2. 4.]
    """

    total_count: Array = parameter(domains.nonnegative_integer)
    concentration: Array = parameter(domains.positive_vector)

    @property
    def support(self) -> domains.Domain:  # type: ignore[override]
        return domains.Counts(self.total_count)

    def _shares(self) -> Dirichlet:
        return Dirichlet._of(self.concentration)

    def _log_prob(self, x: Array) -> Array:
        def rough(x: Array, a: Array, n: Array) -> tuple[Array, Array]:
            total = short.total(a)
            value = short.total_of(lambda x, a: _category_term(x, a, n, total), x, a) + _shared_term(n, total)
            return value, ~short.every(lambda count: count != n, x) & (value > _NEARLY_SURE)

        def all_alike(x: Array, a: Array, n: Array) -> Array:
            return log_all_alike(jnp.sum(a * (x == n)), jnp.sum(a * (x != n)), n)

        return mended(rough, all_alike, x, self.concentration, self.total_count)

    def _mean(self) -> Array:
        return self.total_count * self._shares()._mean()

    def _variance(self) -> Array:
        return self.total_count * (self.total_count + jnp.sum(self.concentration)) * self._shares()._variance()

    def _covariance(self) -> Array:
        return self.total_count * (self.total_count + jnp.sum(self.concentration)) * self._shares()._covariance()

    def _mode(self) -> Array:
        """A trial gains most where (αₖ − 1) / (xₖ + 1) is largest, as in a Multinomial with those chances."""
        a = self.concentration
        weights = jnp.where(jnp.any(a > 1), above(a, 1), jnp.arange(len(a)) == jnp.argmax(a))
        return Multinomial._of(self.total_count, weights / jnp.sum(weights))._mode()

    def _entropy(self) -> Array:
        return by_marginals(DirichletMultinomial._entropy_from, self)

    def _entropy_from(self, expect: Callable[[BetaBinomial, Term], Array]) -> Array:
        """−log p is a sum over the counts, so its mean needs only their beta-binomial marginals."""
        n, total = self.total_count, jnp.sum(self.concentration)

        all_others = self._shares()._others()
        # Where one category nearly surely takes all, the terms cancel. Then split off the trials that it misses.
        sure = BetaBinomial._of(n, all_others.min(), self.concentration.max())._log_first() > -0.01
        sure &= jnp.any(self.concentration > all_others)

        def share_of(a: Array, others: Array) -> Array:
            major, marginal = a > others, BetaBinomial._of(n, a, others)._of_the_rarer()

            def term(k: Array, log_p: Array) -> Array:
                some = jnp.where(k > 0, k, 1)
                log_ways = jnp.where(k > 0, -log_beta(marginal.alpha, some) - log(some), 0)
                usual = _category_term(jnp.where(major, n - k, k), a, n, total)
                return jnp.where(sure, jnp.where(major, log_p - log_ways, log_ways), usual)

            return expect(marginal, term)

        return -jnp.sum(jax.vmap(share_of)(self.concentration, all_others)) - jnp.where(sure, 0, _shared_term(n, total))

    def _sample(self, key: Array, shape: Shape) -> Array:
        first, second = jax.random.split(key)
        return draws.multinomial(second, self.total_count, draws.dirichlet(first, self.concentration, shape), shape)
