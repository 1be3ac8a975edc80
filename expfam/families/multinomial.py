"""Which of K categories comes up, in one trial or in several."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core import domains
from expfam.core.arrays import as_array, namespace
from expfam.core.batched import Shape
from expfam.core.errors import is_traced
from expfam.core.family import ExponentialFamily
from expfam.core.forms import Probabilities, Shares
from expfam.core.parameters import parameter
from expfam.core.summation import Groups
from expfam.families.binomial import Binomial, count_deviance, times_log, zero_where
from expfam.families.stepwise import Term, by_marginals
from expfam.numerics import draws, short
from expfam.numerics.scatter import cell_sums
from expfam.numerics.special import log_factorial_excess, log_gamma


class _Categories(ExponentialFamily):
    """What Categorical and Multinomial share. The shortcuts keep zero probabilities, and cost O(K)."""

    logits: Array

    @property
    def _shares(self) -> Shares:
        return self._parts["probs"]

    def natural_parameters(self) -> Array:
        return self.logits

    def log_partition(self, theta: Array) -> Array:
        return self._size() * jax.nn.logsumexp(theta)

    def _from_natural(self, theta: Array) -> Self:
        return self._replace(logits=theta)

    def _from_mean(self, mean: Array) -> Self:
        return self._replace(probs=jnp.where(domains.simplex.contains(mean), mean, jnp.nan))

    def _mean_parameters(self) -> Array:
        return self._size() * self._shares.p

    def _fisher_information(self) -> Array:
        p = self._shares.p
        return self._size() * jnp.fill_diagonal(-jnp.outer(p, p), p * self._complements(), inplace=False)

    def _complements(self) -> Array:
        """1 − p, which for the largest share is the sum of the others."""
        p = self._shares.p
        return jnp.where(p > 0.75, jnp.sum(jnp.where(p > 0.75, 0, p)), 1 - p)

    def _kl(self, other: Self) -> Array:
        own, theirs = jax.lax.stop_gradient((self._shares, other._shares))
        step = jnp.where(theirs.tilt == own.tilt, 0, theirs.tilt - own.tilt)
        near = short.every(lambda a, b, step: (a == b) & (jnp.abs(step) < 0.01), own.weight, theirs.weight, step)
        drift = own.total_of(lambda p, _, step: p * step, step)
        mean = own.total_of(lambda p, _, step: p * jnp.expm1(step - drift), step)
        mine, others = self._shares.entries(), other._shares.entries()

        def term(weight: Array, tilt: Array, other_weight: Array, other_tilt: Array, step: Array) -> Array:
            (p, _), (other_p, other_log_p) = mine(weight, tilt), others(other_weight, other_tilt)
            # Between close logits, p − p′ comes from their exact difference.
            gap = jnp.where(near, p * (mean - jnp.expm1(step - drift)) / (1 + mean), p - other_p)
            return count_deviance(p, 1.0, other_p, other_log_p, jax.lax.stop_gradient(gap))

        return self._size() * short.total_of(term, *self._shares, *other._shares, step)

    def _slack(self, total: Array, size: Array) -> tuple[Array, Array]:
        return total, -jnp.abs(size - jnp.sum(total))


class Categorical(_Categories):
    """One of the categories 0, …, K − 1: `Categorical(probs)` or `Categorical(logits=...)`.

    h(x) = 1, φ(x) = the one-hot vector of x, θ = log p (K entries, up to a constant), A(θ) = log Σ e^θ.
    Data do not show K, so `fit` and `summarize` take `num_categories`; without it, K is the largest x plus 1.

    >>> ef.Categorical.fit([0, 2, 2, 2], num_categories=3)
    Categorical(probs=[0.25, 0, 0.75])
    """

    probs: Array = parameter(Probabilities())
    _dimension_keyword = "num_categories"

    @property
    def support(self) -> domains.Domain:  # type: ignore[override]
        return domains.integers(0, self._dimension - 1)

    def log_base_measure(self, x: Array) -> Any:
        return 0.0

    def sufficient_statistics(self, x: Array) -> Array:
        return jnp.where(jnp.arange(self._dimension) == x, 1.0, 0.0)

    @classmethod
    def _dimension_of_data(cls, x: Any) -> int:
        if is_traced(x):
            raise ValueError("under a JAX transformation, Categorical needs num_categories=")
        return int(np.max(np.asarray(x), where=np.isfinite(np.asarray(x)), initial=0)) + 1

    def _log_prob(self, x: Array) -> Array:
        return self._shares.log_p_at(x.astype(int))

    def _masses(self) -> Array:
        return self._shares.p

    def _log_kernel(self, total: Array, size: Array) -> Array:
        return self._shares.total_of(lambda _, log_p, count: times_log(count, log_p), total)

    def _entropy(self) -> Array:
        return -self._shares.total_of(times_log)

    def _total(self, x: Array, weights: Array, groups: Groups) -> Array:
        cells = (groups.codes, x.astype(int)) if groups.shape else (x.astype(int),)
        return cell_sums(weights, cells, (*groups.shape, self._dimension))

    def _sample(self, key: Array, shape: Shape) -> Array:
        return draws.categorical(key, self._shares.p, shape)


class Multinomial(_Categories):
    """The counts of K categories in n = `total_count` trials: `Multinomial(total_count, probs)`, or `logits=`.

    h(x) = n! / Π xₖ!, φ(x) = x, θ = log p (K entries, up to a constant), A(θ) = n log Σ e^θ. Data give their
    own n.

    >>> ef.Multinomial.fit([[1, 0, 3], [1, 2, 1]])
    Multinomial(total_count=4, probs=[0.25, 0.25, 0.5])
    """

    total_count: Array = parameter(domains.nonnegative_integer, known=True, role="size")
    probs: Array = parameter(Probabilities())

    @property
    def support(self) -> domains.Domain:  # type: ignore[override]
        return domains.Counts(self.total_count)

    def log_base_measure(self, x: Array) -> Array:
        return log_gamma(self.total_count + 1) - jnp.sum(log_gamma(x + 1))

    def sufficient_statistics(self, x: Array) -> Array:
        return x

    @classmethod
    def _known_from_data(cls, x: Any) -> dict[str, Any]:
        x = as_array(x)
        xp = namespace(x)
        # A bad row then fails the check on x itself, which names it.
        total = xp.floor(xp.abs(xp.sum(x, -1, dtype=jnp.result_type(float))))
        return {"total_count": xp.where(xp.isfinite(total), total, 0)}

    def _log_peak(self, x: Array) -> Array:
        value = log_factorial_excess(self.total_count) - short.total_of(log_factorial_excess, x)
        return zero_where(~short.every(lambda count: count != self.total_count, x), value)

    def _log_kernel(self, total: Array, size: Array) -> Array:
        return -self._shares.total_of(lambda p, log_p, count: count_deviance(count, size, p, log_p), total)

    def _variance(self) -> Array:
        return self.total_count * self._shares.p * self._complements()

    _covariance = _Categories._fisher_information

    def _entropy(self) -> Array:
        return by_marginals(Multinomial._entropy_from, self)

    def _entropy_from(self, expect: Callable[[Binomial, Term], Array]) -> Array:
        """−log p is a sum over the counts, so its mean needs only their binomial marginals."""
        n = self.total_count

        def share_of(p: Array, log_p: Array, rest: Array, largest: Array) -> Array:
            # The largest share is summed over the trials that it misses, and takes the term that it nearly cancels.
            def term(k: Array, _: Array) -> Array:
                x, gap = jnp.where(largest, n - k, k), jnp.where(largest, n * rest - k, k - n * p)
                shared = log_factorial_excess(x) - jnp.where(largest, log_factorial_excess(n), 0)
                return zero_where(largest & (k == 0), shared) + count_deviance(x, n, p, log_p, gap)

            return expect(Binomial._of(n, jnp.where(largest, rest, p)), term)

        p = self._shares.p
        return jnp.sum(jax.vmap(share_of)(p, self._shares.log_p, self._complements(), jnp.arange(len(p)) == p.argmax()))

    def _mode(self) -> Array:
        """Every count is at least ⌊n p⌋ at the mode; the few trials left go where each gains most."""
        n, p = self.total_count, self._shares.p

        def place(trial: Array, x: Array) -> Array:
            return x.at[jnp.argmax(p / (x + 1))].add(jnp.sum(x) < n)

        return jax.lax.fori_loop(0, self._dimension, place, jnp.floor(n * p))

    def _sample(self, key: Array, shape: Shape) -> Array:
        return draws.multinomial(key, self.total_count, self._shares.p, shape)
