"""Shares made by breaking a stick. Nearly everything is that of the breaks, which are independent Betas."""

from collections.abc import Collection
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core import domains
from expfam.core.algebra import fisher_by_tilting, tilted_affinely
from expfam.core.batched import Shape
from expfam.core.family import ExponentialFamily
from expfam.core.fitting import match
from expfam.core.parameters import parameter
from expfam.families.beta import Beta, log_beta_density
from expfam.families.gamma import Pair
from expfam.numerics import draws
from expfam.numerics.elementary import log, log1p, softplus, xlogy
from expfam.numerics.special import log_beta


def log_shares(log_taken: Array, log_left: Array) -> Array:
    """log x from the logs of the fractions that each break takes and leaves, along the last axis."""
    zero = jnp.zeros_like(log_taken[..., :1])
    return jnp.concatenate([log_taken, zero], -1) + jnp.concatenate([zero, jnp.cumsum(log_left, -1)], -1)


def _shares(taken: Array, left: Array) -> Array:
    return jnp.append(taken, 1) * jnp.append(1, jnp.cumprod(left))


def _fractions(x: Array) -> Pair:
    """What each break takes and leaves, both accurate near 0. Once nothing is left, they are ½."""
    rest = jax.lax.cumsum(x, reverse=True)
    some = rest[:-1] > 0
    whole = jnp.where(some, rest[:-1], 1)
    return jnp.where(some, x[:-1] / whole, 0.5), jnp.where(some, rest[1:] / whole, 0.5)


def _log_fraction(own: Array, other: Array) -> Array:
    small = own < 0.5
    return jnp.where(small, log(jnp.where(small, own, 1)), log1p(-jnp.where(small, 0, other)))


class GeneralizedDirichlet(ExponentialFamily):
    """`GeneralizedDirichlet(alpha, beta)`: K shares that sum to 1, from K − 1 entries of each parameter.

    Share k takes a fraction vₖ ~ Beta(αₖ, βₖ) of what the earlier shares left, and the last takes the rest.
    h(x) = 1, φ(x) = (log v, log(1 − v)), θ = (αₖ − 1, βₖ − (K − k)) for k = 1 … K − 1, A(θ) = Σ log B(αₖ, βₖ).

    >>> print(ef.GeneralizedDirichlet([1.0, 1.0], [1.0, 3.0]).mean())
    [0.5   0.125 0.375]
    """

    alpha: Array = parameter(domains.positive_vector)
    beta: Array = parameter(domains.positive_vector)
    support = domains.simplex

    def natural_parameters(self) -> Pair:
        return self.alpha - 1, self.beta - (self._later() + 1)

    def log_base_measure(self, x: Array) -> Any:
        return 0.0

    def sufficient_statistics(self, x: Array) -> Pair:
        taken, left = _fractions(x)
        return _log_fraction(taken, left), _log_fraction(left, taken)

    def log_partition(self, theta: Pair) -> Array:
        return jnp.sum(log_beta(theta[0] + 1, theta[1] + (self._later() + 1)))

    def _later(self) -> np.ndarray:
        """How many breaks follow each."""
        return np.arange(self._dimension - 1.0, -1, -1)

    def _breaks(self) -> Beta:
        return Beta._of(self.alpha, self.beta)

    def _event_shape(self) -> Shape:
        return (self._dimension + 1,)

    @classmethod
    def _dimension_of_data(cls, x: Any) -> int:
        return x.shape[-1] - 1

    # Shortcuts: they cost O(K), where the derived fit costs O(K³), and have Beta's digits.

    _tilted, _fisher_information = tilted_affinely, fisher_by_tilting

    def _from_natural(self, theta: Pair) -> Self:
        return self._replace(alpha=theta[0] + 1, beta=theta[1] + (self._later() + 1))

    def _from_mean(self, mean: Pair) -> Self:
        return self._from_mean_given(mean, ())

    def _from_mean_given(self, mean: Pair, known: Collection[str]) -> Self:
        found = jax.vmap(lambda one, own: match(one, own, known))(self._breaks(), mean)
        return self._replace(alpha=found.alpha, beta=found.beta)

    def _log_nearly_sure(self, change: Pair) -> Array:
        return jnp.sum(jax.vmap(Beta._log_nearly_sure)(self._breaks(), change))

    def _mean_parameters(self) -> Pair:
        return jax.vmap(Beta._mean_parameters)(self._breaks())

    def _log_prob(self, x: Array) -> Array:
        a, b, theta, (taken, left) = self.alpha, self.beta, self._natural(), _fractions(x)
        inside = (taken > 0) & (left > 0)
        v, w = jnp.where(inside, taken, 0.5), jnp.where(inside, left, 0.5)
        usual = log_beta_density(a, b, v, w) - log(v) - (self._later() + 1) * log(w)
        return jnp.sum(jnp.where(inside, usual, xlogy(theta[0], taken) + xlogy(theta[1], left) - log_beta(a, b)))

    def _mean(self) -> Array:
        return _shares(self.alpha / (self.alpha + self.beta), self.beta / (self.alpha + self.beta))

    def _log_moment_ratios(self) -> Pair:
        """log(E[xⱼ xₖ] / (E[xⱼ] E[xₖ])) for each j: at k = j, and at any later k."""
        a, b, total = self.alpha, self.beta, self.alpha + self.beta
        left = log1p(a / (b * (total + 1)))
        return log_shares(log1p(b / (a * (total + 1))), left), log_shares(-log1p(1 / total), left)

    def _variance(self) -> Array:
        return self._mean() ** 2 * jnp.expm1(self._log_moment_ratios()[0])

    def _covariance(self) -> Array:
        mean = self._mean()
        above = jnp.triu(jnp.outer(mean * jnp.expm1(self._log_moment_ratios()[1]), mean), 1)
        return above + above.T + jnp.diag(self._variance())

    def _mode(self) -> Array:
        """A negative power makes the density unbounded on a face, which only the first break can make a point."""
        (first, second), a, b = self._natural(), self.alpha, self.beta - self._later()
        taken, left = jax.vmap(jax.vmap(Beta._mode))(Beta._of(jnp.stack([a, b]), jnp.stack([b, a])))
        flat = jnp.isnan(taken)
        taken, left = jnp.where(flat, 0.5, taken), jnp.where(flat, 0.5, left)
        x = _shares(taken, left)
        single = (jnp.all(first >= 0) & jnp.all(second[1:] >= 0)) | (self._dimension == 1)
        return jnp.where(single & ~jnp.any(flat & (x[:-1] > 0)), x, jnp.nan)

    def _entropy(self) -> Array:
        return jnp.sum(jax.vmap(Beta._entropy)(self._breaks()) + self._later() * self._mean_parameters()[1])

    def _kl(self, other: Self) -> Array:
        return jnp.sum(jax.vmap(Beta._kl)(self._breaks(), other._breaks()))

    def _sample(self, key: Array, shape: Shape) -> Array:
        both = jnp.stack(jnp.broadcast_arrays(self.alpha, self.beta), -2)
        logs = draws.log_gamma(key, both, (*shape, 2, self._dimension))
        odds = logs[..., 0, :] - logs[..., 1, :]
        x = jnp.exp(log_shares(-softplus(-odds), -softplus(odds)))
        return jnp.where(x == 0, jnp.finfo(x.dtype).tiny, x)
