"""The mathematics of one distribution, each piece derived numerically until a subclass knows better.

These methods see one member and one value, in the widest precision. `Distribution` batches them.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core.arrays import has_no_nan, select
from expfam.core.batched import Shape, vectorize
from expfam.core.parametrized import Parametrized
from expfam.numerics import draws
from expfam.numerics.gaussian import standard_quantile
from expfam.numerics.line import Line, locate
from expfam.numerics.roots import invert_steps, invert_tails
from expfam.numerics.table import Table

#: An integral whose estimated relative error is larger is taken to diverge.
DIVERGENT = 1e-4


class Law(Parametrized):
    """A support and `_log_prob` are enough for a scalar law; every other method here is a default."""

    support: Any

    def _log_prob(self, x: Any) -> Array:
        """The log density at a value in the support or on its edge."""
        raise NotImplementedError(f"{type(self).__name__} has no density")

    def _log_shape(self, x: Any) -> Array:
        """The log density up to a constant, where that costs less."""
        return self._log_prob(x)

    def _log_ratio(self, other: Any, x: Any) -> Array:
        """This log density less another member's, strictly inside the support."""
        return self._log_prob(x) - other._log_prob(x)

    def _tails(self, x: Array) -> tuple[Array, Array]:
        """P(X ≤ x) and P(X > x), for x inside the support and below its upper end."""
        return self._tails_along(self._integrator("cdf"), x)

    def _cdf(self, x: Array) -> Array:
        """P(X ≤ x) for every x, where that costs less than both tails."""
        return self._all_tails(x)[0]

    def _masses(self) -> Array | None:
        """The mass at each point of a finite support, for a law that holds them."""
        return None

    def _tails_along(self, integrator: Line | Table, x: Array) -> tuple[Array, Array]:
        """A tail may outlast the floats. Where the density is normalised, the mass not found is that far above."""
        lower, upper = integrator.tails(x)
        if self._overrides("_log_shape", Law) or isinstance(integrator, Table):
            return lower, upper
        outlasts = (integrator.error > 1e-9) & jnp.isfinite(self.support.low) & jnp.isinf(self.support.high)
        log_found = jnp.where(outlasts & (integrator.log_total < 0), integrator.log_total, 0)
        return lower * jnp.exp(log_found), upper * jnp.exp(log_found) - jnp.expm1(log_found)

    def _quantile(self, p: Array, q: Array) -> Array:
        """The value with mass p below and q = 1 − p above."""
        support, guess, offset = self.support, self._example(), 0.0
        tails: Callable[[Array], tuple[Array, Array]] = self._tails
        if not self._overrides("_tails", Law):
            integrator = self._integrator("quantile")
            if isinstance(integrator, Table):
                return integrator.quantile(p)
            tails = functools.partial(self._tails_along, integrator)
            guess, offset = integrator.mode, integrator.log_total  # type: ignore[assignment]
        if support.discrete:
            if self._overrides("_tails", Law):
                mean, spread = self._mean(), jnp.sqrt(self._variance())
            else:  # about the mode, from the sums in hand
                variance, error = integrator.expect(lambda x: (x - integrator.mode) ** 2)
                mean, spread = guess, jnp.where(error < DIVERGENT, jnp.sqrt(variance), 1 + jnp.abs(guess))
            high = jnp.where(spread == 0, jnp.round(mean), support.high)  # a law that is sure has one value
            spread = jnp.where(jnp.isfinite(spread), spread, 1)
            guess = mean + spread * standard_quantile(jnp.maximum(p, 1e-300), jnp.maximum(q, 1e-7))
            guess = jnp.where(jnp.isfinite(guess), guess, self._example())
            return invert_steps(lambda k: self._all_tails(k, tails), p, support.low, high, guess, spread)
        log_density = self._log_prob if self._overrides("_tails", Law) else self._log_shape
        return invert_tails(lambda x: (*tails(x), log_density(x) - offset), p, q, support.low, support.high, guess)

    def _sample(self, key: Array, shape: Shape) -> Any:
        """Draws of shape `shape + event_shape`. Unlike the other methods it sees the whole batch."""
        return vectorize(lambda law, u: law._quantile(u, 1 - u), (self, draws.uniform(key, shape)), tiled=True)

    def _mean(self) -> Any:
        mean, error = self._integrator("mean").expect(lambda x: x)
        one_sided = jnp.isfinite(self.support.low) | jnp.isfinite(self.support.high)
        return jnp.where(error < DIVERGENT, mean, jnp.where(one_sided, jnp.sign(mean) * jnp.inf, jnp.nan))

    def _variance(self) -> Any:
        if self._event_rank() == 1:
            return jnp.diagonal(self._covariance())
        integrator = self._integrator("variance")
        mean = integrator.expect(lambda x: x)[0]
        variance, error = integrator.expect(lambda x: (x - mean) ** 2)
        return jnp.where(error < DIVERGENT, variance, jnp.inf)

    def _covariance(self) -> Array:
        raise NotImplementedError(f"{type(self).__name__} has no covariance matrix; see variance()")

    def _mode(self) -> Any:
        mode = self._integrator("mode").mode
        if self.support.discrete:
            return mode
        # The search carries no gradient. A Newton step of zero length attaches the implicit one.
        inside = (mode > self.support.low) & (mode < self.support.high)
        slope, bend = jax.value_and_grad(jax.grad(self._log_shape))(jnp.where(inside, mode, self._example()))
        step = slope / jax.lax.stop_gradient(jnp.where(inside & (bend < 0), bend, -jnp.inf))
        return mode - (step - jax.lax.stop_gradient(step))

    def _entropy(self) -> Array:
        integrator = self._integrator("entropy")
        offset = integrator.log_total
        entropy, error = integrator.expect(lambda x: offset - self._log_shape(x))
        return jnp.where(error < DIVERGENT, entropy, jnp.nan)

    def _centre(self) -> Any:
        """A value strictly inside the support where the density is high."""
        return self._mean()

    def _peaks(self) -> Array:
        """Points at or near the peaks of a scalar law, the highest first."""
        return jnp.reshape(self._mode(), 1)

    def _beside(self, anchor: Array, offset: Array) -> tuple[Array, Array, Array]:
        """Both tails and the log density at anchor + offset. A law overrides it to keep what that sum would round."""
        return *self._all_tails(anchor + offset), self._log_density(anchor + offset)

    def _held_centre(self) -> Any:
        """`_centre` in any form that keeps more digits and that the law's own methods and its pairs accept."""
        return self._centre()

    def _event_shape(self) -> Any:
        return jax.tree.map(lambda rank: (self._dimension,) * rank, self._event_rank())

    def _event_rank(self) -> Any:
        return self.support.event_rank

    def _example(self) -> Any:
        return self.support.example(self._event_shape())

    def _overrides(self, method: str, base: type) -> bool:
        return getattr(type(self), method) is not getattr(base, method)

    def _integrator(self, wanted: str, log_density: Callable[[Array], Array] | None = None) -> Line | Table:
        support, masses = self.support, None if log_density else self._masses()
        log_density = log_density or self._log_shape
        if support.event_rank != 0:
            raise NotImplementedError(
                f"the {wanted} of {type(self).__name__} has no closed form here, "
                "and is found numerically only on a scalar support"
            )
        points = support.points()
        if points is not None:
            return Table(log_density, points, masses)
        return locate(log_density, support.low, support.high, support.discrete)

    def _log_density(self, x: Any) -> Array:
        """`_log_prob` extended to every x. Values outside never reach it, so gradients stay finite."""
        inside = self.support.covers(x)
        value = self._log_prob(select(inside, x, self._example()))
        return jnp.where(inside, value, jnp.where(has_no_nan(x), -jnp.inf, jnp.nan))

    def _all_tails(self, x: Array, tails: Callable[[Array], Any] | None = None) -> tuple[Array, Array]:
        """`_tails` extended to every x."""
        support = self.support
        x = jnp.floor(x) if support.whole else x
        before = (x < support.low if support.discrete else x <= support.low) | (x == -jnp.inf)
        after = x >= support.high
        lower, upper = (tails or self._tails)(jnp.where(before | after, self._example(), x))
        lower = jnp.where(before, 0, jnp.where(after, 1, lower))
        upper = jnp.where(before, 1, jnp.where(after, 0, upper))
        return select(x == x, (lower, upper), (jnp.nan, jnp.nan))
