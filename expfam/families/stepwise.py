"""Laws of counts in which each mass is the one before times a cheap ratio.

While the counts are small, adding the masses up is many times as fast as the general methods. Those take the
elements that are left, and give all the derivatives.
"""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from expfam.core.distribution import Distribution
from expfam.core.law import Law
from expfam.numerics.elementary import log
from expfam.numerics.shortcuts import shortcut
from expfam.numerics.walk import walk

Term = Callable[[Array, Array], Array]
#: The `_longest_walks` of a law whose tails are an incomplete gamma or beta function.
WITH_CLOSED_TAILS = (64, 512)


class Stepwise(Distribution):
    #: How many terms cost as much as the general cdf, and as a general quantile or mean.
    _longest_walks: ClassVar[tuple[int, int]] = (4096, 4096)

    def _ratio(self, k: Array) -> Array:
        """p(k + 1) / p(k), which is 0 at the end of the support and finite beyond it."""
        raise NotImplementedError

    def _reach(self) -> Array:
        """A count beyond which the mass is lost in rounding."""
        return jnp.asarray(self.support.high, float)

    def _expect(self, f: Term) -> Array:
        """E[f(x, log p(x))], however wide the law is."""
        return self._integrator("mean").expect(lambda x: f(x, self._log_prob(x)))[0]

    def _expect_by_walk(self, f: Term) -> Array:
        """The same, or NaN if the law is too wide."""
        low, log_first, reach = self.support.low, self._log_first(), self._reach()

        def term(k: Array, mass: Array, _: Array) -> Array:
            return jnp.where((k <= reach) & (mass > 0), mass * f(k, jnp.where(k == low, log_first, log(mass))), 0)

        return self._walk(term, lambda k, _: k <= reach, reach, self._longest_walks[1])

    def _log_first(self) -> Array:
        return self._log_prob(jnp.asarray(self.support.low, float))

    def _walk(self, term: Callable[..., Array], wanted: Callable[..., Array], needed: Array, longest: int) -> Array:
        """`walk` from the least count, for a member that is thought to need no more than `longest` terms."""
        low, log_first = self.support.low, self._log_first()
        able = (needed < longest) & (log_first > 0.9 * math.log(jnp.finfo(log_first.dtype).tiny))
        total = walk(
            jnp.exp(log_first),
            lambda k: self._ratio(k + low),
            lambda k, *masses: term(k + low, *masses),
            lambda k, below: able & wanted(k + low, below),
            longest,
        )
        return jnp.where(able, total, jnp.nan)

    def _entropy(self) -> Array:
        return shortcut(lambda law: -law._expect_by_walk(_log_mass), lambda law: -law._expect(_log_mass), self)

    def _cdf(self, x: Array) -> Array:
        return shortcut(Stepwise._cdf_by_walk, Law._cdf, self, x)

    def _cdf_by_walk(self, x: Array) -> Array:
        last, done = jnp.where(x >= self.support.high, -1, x), x >= self.support.high
        total = self._walk(
            lambda k, mass, _: jnp.where(k <= last, mass, 0), lambda k, _: k <= last, last, self._longest_walks[0]
        )
        return jnp.where(done, 1, jnp.where(_is_resolved(total), total, jnp.nan))

    def _quantile(self, p: Array, q: Array) -> Array:
        return shortcut(Stepwise._quantile_by_walk, Law._quantile, self, p, q)

    def _quantile_by_walk(self, p: Array, q: Array) -> Array:
        # A level above a step by rounding alone belongs to that step, so that the quantile of cdf(k) is k.
        eps = jnp.finfo(p.dtype).eps
        level = jnp.where((p > 0) & _is_resolved(p), p * (1 - eps * (32 - 4 * self._log_first())), jnp.nan)
        passed = self._walk(
            lambda k, mass, below: below + mass < level,
            lambda k, below: below < level,
            2 * self._mode(),
            self._longest_walks[1],
        )
        return jnp.where(level > 0, self.support.low + passed, jnp.nan)


def by_marginals(formula: Callable[..., Array], law: Law) -> Array:
    """`formula(law, expect)`, where `expect(marginal, f)` gives a mean under a `Stepwise` law."""

    def general(law: Law) -> Array:
        return formula(law, lambda marginal, f: marginal._expect(f))

    return shortcut(lambda law: formula(law, Stepwise._expect_by_walk), general, law)


def _log_mass(_: Any, log_p: Array) -> Array:
    return log_p


def _is_resolved(cdf: Array) -> Array:
    """Whether the mass above is far larger than the rounding in a running sum."""
    return cdf < 1 - jnp.finfo(cdf.dtype).eps ** 0.6
