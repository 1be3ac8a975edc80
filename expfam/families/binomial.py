"""Successes in one trial or in several."""

import math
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
from expfam.families.stepwise import WITH_CLOSED_TAILS, Stepwise, Term
from expfam.numerics import bell, draws
from expfam.numerics.control import corrected
from expfam.numerics.elementary import deviance, softplus
from expfam.numerics.incomplete_beta import beta_tails
from expfam.numerics.kernels import beta_kernel
from expfam.numerics.special import log_factorial_excess, log_gamma


def times_log(count: Array, logarithm: Array) -> Array:
    """count × logarithm, in which 0 × −∞ is 0."""
    return count * jnp.where((count == 0) & (logarithm == -jnp.inf), 0, logarithm)


def zero_where(certain: Array, log_mass: Array) -> Array:
    """A log mass with exactly 0, and its own slopes, where equal terms might not cancel to the last bit."""
    return corrected(certain, 0.0, log_mass)


def _log_floor(share: Array) -> float:
    """The log of a share so small that its product with a number of trials could underflow."""
    limits = jnp.finfo(jnp.result_type(share))
    return math.log(limits.tiny / limits.eps)


def count_deviance(count: Array, trials: Any, share: Array, log_share: Array, gap: Array | None = None) -> Array:
    """The deviance of a count from trials × share, also where the share underflows but its log does not."""
    floor = _log_floor(share)
    lost = (log_share < floor) & (log_share > -jnp.inf) & (count > 0)
    beyond = count * jnp.where(lost, floor - log_share, 0)
    return deviance(count, trials * jnp.where(lost, math.exp(floor), share), gap) + beyond


def _within_range(chance: Chance) -> tuple[Chance, Array]:
    """Past a tilt at which p or q nears underflow, its log is linear: the chance there, and the tilt beyond it."""
    reach, tilt = -_log_floor(chance.tilt), jnp.where(jnp.isinf(chance.tilt), 0, chance.tilt)
    beyond = jnp.where(tilt > reach, tilt - reach, jnp.where(tilt < -reach, tilt + reach, 0))
    return Chance(chance.weight, jnp.where(beyond == 0, chance.tilt, jnp.sign(beyond) * reach)), beyond


def binomial_deviance(chance: Chance, successes: Array, failures: Array, gap: Array | None = None) -> Array:
    """How far the log-likelihood of these counts is below its maximum. `gap` is the successes less their mean."""
    held, beyond = _within_range(chance)
    trials, gap = successes + failures, successes * held.q - failures * held.p if gap is None else gap
    within = deviance(successes, trials * held.p, gap) + deviance(failures, trials * held.q, -gap)
    return within + beyond * jnp.where(beyond > 0, failures, -successes)


def log_binomial(chance: Chance, successes: Array, failures: Array, factor: Any = 1.0) -> Array:
    """The log mass of these counts, which need not be whole, plus log `factor`, which is 1 if either count is 0."""
    (held, beyond), trials = _within_range(chance), successes + failures
    mixed = beta_kernel(successes, failures, held.p, held.q, factor / (trials + 1))
    # The log mass of trials that are all alike may be tiny, and the kernel would round it.
    alike = times_log(trials, chance.log_of(failures == 0))
    mixed -= beyond * jnp.where(beyond > 0, failures, -successes)
    return jnp.where((successes == 0) | (failures == 0), alike, mixed)


def chance_gap(own: Chance, other: Chance) -> Array:
    """p − p′, from the exact difference of the probabilities or of the logits. It carries no gradient."""
    step = other.tilt - own.tilt
    plain = jnp.where(own.p < 0.5, own.p - other.p, other.q - own.q)
    by_logits = (own.weight == other.weight) & (jnp.abs(step) < 1)
    return jax.lax.stop_gradient(jnp.where(by_logits, -own.p * other.q * jnp.expm1(step), plain))


def chance_kl(own: Chance, other: Chance) -> Array:
    """The KL divergence between single trials."""
    return binomial_deviance(other, own.p, own.q, chance_gap(own, other))


class _Trials(ExponentialFamily):
    """What Bernoulli and Binomial share. The shortcuts keep p = 0 and 1, where θ is infinite."""

    logits: Array

    @property
    def _chance(self) -> Chance:
        return self._parts["probs"]

    def natural_parameters(self) -> Array:
        return self.logits

    def sufficient_statistics(self, x: Array) -> Array:
        return x

    def log_partition(self, theta: Array) -> Array:
        return self._size() * softplus(theta)

    def _from_natural(self, theta: Array) -> Self:
        return self._replace(logits=theta)

    def _from_mean(self, mean: Array) -> Self:
        return self._replace(probs=mean)

    def _mean_parameters(self) -> Array:
        return self._size() * self._chance.p

    def _variance(self) -> Array:
        return self._size() * self._chance.p * self._chance.q

    def _mode(self) -> Array:
        return jnp.maximum(jnp.ceil((self._size() + 1) * self._chance.p) - 1, 0)

    def _kl(self, other: Self) -> Array:
        return self._size() * chance_kl(self._chance, other._chance)


class Bernoulli(_Trials):
    """One trial that succeeds with chance p: `Bernoulli(probs)` or `Bernoulli(logits=...)`.

    h(x) = 1, φ(x) = x, θ = log(p / (1 − p)), A(θ) = log(1 + e^θ), for x in {0, 1}.

    >>> ef.Bernoulli.fit([1, 0, 1, 1])
    Bernoulli(probs=0.75)
    """

    probs: Array = parameter(Probability())
    support = domains.boolean

    def log_base_measure(self, x: Array) -> Any:
        return 0.0

    def _log_prob(self, x: Array) -> Array:
        return self._chance.log_of(x == 1)

    def _masses(self) -> Array:
        return jnp.stack([self._chance.q, self._chance.p])

    def _log_kernel(self, total: Array, size: Array) -> Array:
        log_p, log_q = self._chance.logs
        return times_log(total, log_p) + times_log(size - total, log_q)

    def _entropy(self) -> Array:
        log_p, log_q = self._chance.logs
        return -times_log(self._chance.p, log_p) - times_log(self._chance.q, log_q)

    def _sample(self, key: Array, shape: Shape) -> Array:
        return jnp.where(draws.uniform(key, shape) < self._chance.p, 1.0, 0.0)


class Binomial(Stepwise, _Trials):
    """The successes in n = `total_count` trials, which is known: `Binomial(total_count, probs)`, or `logits=`.

    h(x) = C(n, x), φ(x) = x, θ = log(p / (1 − p)), A(θ) = n log(1 + e^θ), for x in {0, …, n}.

    >>> ef.Binomial.fit([3, 5], total_count=10)
    Binomial(total_count=10, probs=0.4)
    """

    total_count: Array = parameter(domains.nonnegative_integer, known=True, role="size")
    probs: Array = parameter(Probability())
    _longest_walks = WITH_CLOSED_TAILS

    @property
    def support(self) -> domains.Domain:  # type: ignore[override]
        return domains.integers(0, self.total_count)

    def log_base_measure(self, x: Array) -> Array:
        return log_gamma(self.total_count + 1) - log_gamma(x + 1) - log_gamma(self.total_count - x + 1)

    def _log_peak(self, x: Array) -> Array:
        n = self.total_count
        value = log_factorial_excess(n) - log_factorial_excess(x) - log_factorial_excess(n - x)
        return zero_where((x == 0) | (x == n), value)

    def _log_kernel(self, total: Array, size: Array) -> Array:
        return -binomial_deviance(self._chance, total, jnp.where(size < total, 0, size - total))

    def _log_prob(self, x: Array) -> Array:
        return log_binomial(self._chance, x, self.total_count - x)

    def _log_first(self) -> Array:
        return times_log(self.total_count, self._chance.log_of(False))

    def _ratio(self, k: Array) -> Array:
        return (self.total_count - k) * (self._chance.p / self._chance.q) * (1 / (k + 1))

    def _reach(self) -> Array:
        return jnp.minimum(self.total_count, bell.reach(self._mean()))

    def _expect(self, f: Term) -> Array:
        return bell.expect(self._log_prob, f, self._mean(), self._variance(), self.total_count)

    def _entropy(self) -> Array:
        """That of the rarer outcome's count: only the first mass of a walk keeps its digits near 1."""
        chance = self._chance
        rarer = select(chance.p < 0.5, chance, Chance(1 - chance.weight, -chance.tilt))
        return Stepwise._entropy(self._with(probs=rarer))

    def _tails(self, x: Array) -> tuple[Array, Array]:
        failures = jnp.where(x < self.total_count, self.total_count - x, 1)
        return beta_tails(failures, x + 1, self._chance.q, self._chance.p)

    def _sample(self, key: Array, shape: Shape) -> Array:
        return draws.binomial(key, self.total_count, self._chance.p, self._chance.q, shape)
