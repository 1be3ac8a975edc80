"""Joint laws of a Gaussian's mean and its precision or variance."""

from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core import domains
from expfam.core.algebra import fisher_by_tilting
from expfam.core.batched import Shape
from expfam.core.family import ExponentialFamily
from expfam.core.parameters import parameter
from expfam.families.gamma import Gamma, InverseGamma, Pair, concentration_from_gap
from expfam.families.normal import HALF_LOG_2PI, Normal, resolved_variance
from expfam.laws.student_t import StudentT
from expfam.numerics.elementary import deviance, log, rsqrt, sqrt
from expfam.numerics.special import log_gamma

Four = tuple[Array, Array, Array, Array]


class _LocationAndSpread(ExponentialFamily):
    """(μ, s), with precision λ = s ** `_power` Gamma(α, β), and μ Gaussian with precision κ λ.

    The shortcuts are those of the two factors, which do not cancel.
    """

    loc: Array = parameter(domains.real, role="location")
    kappa: Array = parameter(domains.positive)
    alpha: Array = parameter(domains.positive)
    beta: Array = parameter(domains.positive)
    support = domains.Product(domains.real, domains.positive)

    _power: ClassVar[int]
    _spread_family: ClassVar[Any]

    def natural_parameters(self) -> Four:
        weighted = self.kappa * self.loc
        return (
            self._power * (self.alpha + 0.5) - 1,
            -self.beta - weighted * self.loc / 2,
            weighted,
            -self.kappa / 2,
        )

    def log_base_measure(self, x: Pair) -> Any:
        return -HALF_LOG_2PI

    def sufficient_statistics(self, x: Pair) -> Four:
        precision = x[1] ** self._power
        return log(x[1]), precision, precision * x[0], precision * x[0] ** 2

    def log_partition(self, theta: Four) -> Array:
        at = self._at(theta)
        return log_gamma(at["alpha"]) - at["alpha"] * log(at["beta"]) - log(at["kappa"]) / 2

    def _at(self, theta: Four) -> dict[str, Array]:
        loc = -0.5 * theta[2] / theta[3]
        alpha = self._power * (theta[0] + 1) - 0.5
        return {"loc": loc, "kappa": -2 * theta[3], "alpha": alpha, "beta": -theta[1] - theta[2] * loc / 2}

    def marginals(self) -> tuple[StudentT, Any]:
        """The Student-t law of the location, and the law of the spread.

        >>> ef.NormalGamma(0.0, 2.0, 3.0, 6.0).marginals()
        (StudentT(df=6, loc=0, scale=1), Gamma(concentration=3, rate=6))
        """
        return self._map("_marginals")

    def _marginals(self) -> tuple[StudentT, Any]:
        return StudentT._of(2 * self.alpha, self.loc, sqrt(self.beta / self.alpha / self.kappa)), self._spread

    @property
    def _spread(self) -> Any:
        return self._spread_family._of(self.alpha, self.beta)

    def _given(self, spread: Array) -> Normal:
        return Normal._of(self.loc, rsqrt(self.kappa) * sqrt(spread) ** -self._power)

    def _from_natural(self, theta: Four) -> Self:
        return self._replace(**self._at(theta))

    def _from_mean(self, mean: Four) -> Self:
        alpha, loc = concentration_from_gap(self._power * mean[0], mean[1]), mean[2] / mean[1]
        kappa = 1 / resolved_variance(mean[3], loc * mean[2])
        return self._replace(loc=loc, kappa=kappa, alpha=alpha, beta=alpha / mean[1])

    def _mean_parameters(self) -> Four:
        mean_log, precision = self._spread._mean_parameters()
        return mean_log, precision, precision * self.loc, precision * self.loc**2 + 1 / self.kappa

    _fisher_information = fisher_by_tilting

    def _log_prob(self, x: Pair) -> Array:
        value = self._spread._log_prob(x[1]) + self._given(jnp.where(x[1] > 0, x[1], 1))._log_prob(x[0])
        # At a spread of 0 the Gaussian factor adds ½ to the power of a precision.
        power, log_factor = self.alpha - 0.5, log(self.kappa * self.beta / (2 * jnp.pi**2)) / 2
        edge = jnp.where(power == 0, log_factor, jnp.where(power > 0, -jnp.inf, jnp.inf))
        return jnp.where(x[1] > 0, value, edge if self._power > 0 else -jnp.inf)

    def _mean(self) -> Pair:
        return tuple(part._mean() for part in self._marginals())  # type: ignore[return-value]

    def _variance(self) -> Pair:
        return tuple(part._variance() for part in self._marginals())  # type: ignore[return-value]

    def _mode(self) -> Pair:
        power = self.alpha + 0.5 - self._power
        return self.loc, jnp.where(power > 0, (power / self.beta) ** self._power, jnp.nan)

    def _centre(self) -> Pair:
        return self.loc, self._spread._centre()

    def _entropy(self) -> Array:
        mean_log_precision = self._power * self._spread._mean_parameters()[0]
        return self._spread._entropy() + HALF_LOG_2PI + (1 - log(self.kappa) - mean_log_precision) / 2

    def _kl(self, other: Self) -> Array:
        apart = other.kappa * (self.alpha / self.beta) * (self.loc - other.loc) ** 2 / 2
        return self._spread._kl(other._spread) + deviance(self.kappa, other.kappa) / (2 * self.kappa) + apart

    def _sample(self, key: Array, shape: Shape) -> Pair:
        first, second = jax.random.split(key)
        spread = self._spread._sample(first, shape)
        return self._given(spread)._sample(second, shape), spread


class NormalGamma(_LocationAndSpread):
    """`NormalGamma(loc, kappa, alpha, beta)`: pairs (μ, λ), with λ ~ Gamma(α, rate β) and μ ~ N(m, 1 / (κ λ)).

    h = 1 / √(2π), φ = (log λ, λ, λ μ, λ μ²), θ = (α − ½, −β − κ m² / 2, κ m, −κ / 2),
    A = log Γ(α) − α log β − ½ log κ.

    >>> print(*ef.NormalGamma(1.0, 2.0, 3.0, 4.0).mean())
    1.0 0.75
    """

    _part_names = "location", "precision"
    _power, _spread_family = 1, Gamma


class NormalInverseGamma(_LocationAndSpread):
    """`NormalInverseGamma(loc, kappa, alpha, beta)`: pairs (μ, v), with v ~ InverseGamma(α, β) and μ ~ N(m, v / κ).

    h = 1 / √(2π), φ = (log v, 1 / v, μ / v, μ² / v), θ = (−α − 3/2, −β − κ m² / 2, κ m, −κ / 2),
    A = log Γ(α) − α log β − ½ log κ.

    >>> print(*ef.NormalInverseGamma(1.0, 2.0, 3.0, 4.0).mean())
    1.0 2.0
    """

    _part_names = "location", "variance"
    _power, _spread_family = -1, InverseGamma
