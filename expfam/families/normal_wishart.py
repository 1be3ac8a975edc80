"""Joint laws of a multivariate Gaussian's mean and its precision or covariance matrix."""

from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core import domains
from expfam.core.batched import Shape, vectorize
from expfam.core.forms import Factored
from expfam.core.parameters import parameter
from expfam.families.gamma import Pair
from expfam.families.normal import HALF_LOG_2PI, resolved_variance
from expfam.families.normal_gamma import Four
from expfam.families.wishart import Factor, InverseWishart, MatrixDegrees, Wishart, factor_in
from expfam.laws.multivariate_student_t import MultivariateStudentT
from expfam.numerics import draws, factors, linalg
from expfam.numerics.elementary import deviance, log, rsqrt


class _LocationAndMatrix(MatrixDegrees):
    """(μ, X), with precision Λ = X ** `_power` Wishart, and μ Gaussian with precision κ Λ.

    The shortcuts are those of the two factors, which do not cancel.
    """

    loc: Array = parameter(domains.real_vector, role="location")
    kappa: Array = parameter(domains.positive)
    df: Array = parameter(domains.positive)
    scale: Array = parameter(Factored("scale_tril"))
    scale_tril: Array
    support = domains.Product(domains.real_vector, domains.positive_definite)

    _power: ClassVar[int]
    _spread_family: ClassVar[Any]
    _tilts_about_any_origin = True

    def natural_parameters(self) -> Four:
        (power, rate), weighted = self._spread._natural(), self.kappa * self.loc
        return power + self._power / 2, rate - jnp.outer(weighted, self.loc) / 2, weighted, -self.kappa / 2

    def log_base_measure(self, x: Pair) -> Any:
        return -self._dimension * HALF_LOG_2PI

    def sufficient_statistics(self, x: Pair) -> Four:
        log_det, precision = self._spread._statistic(x[1])
        return log_det, precision, linalg.matmul(precision, x[0]), self._distance(factor_in(x[1]), x[0])

    def log_partition(self, theta: Four) -> Array:
        return self._spread._partition(self._spread_natural(theta)) - self._dimension / 2 * log(-2 * theta[3])

    def marginals(self) -> tuple[MultivariateStudentT, Any]:
        """The Student-t law of the location, and the law of the matrix.

        >>> ef.NormalInverseWishart([0.0, 1.0], 2.0, 5.0, 8 * np.eye(2)).marginals()[0]
        MultivariateStudentT(df=4, loc=[0, 1], scale=[[1, 0], [0, 1]])
        """
        return self._map("_marginals")

    def _marginals(self) -> tuple[MultivariateStudentT, Any]:
        return self._student(1 / self.kappa), self._spread

    def _student(self, multiple: Array) -> MultivariateStudentT:
        """The law of a Gaussian about `loc` whose covariance is this multiple of Λ⁻¹."""
        return self._spread._student(self.loc, multiple)

    @property
    def _spread(self) -> Any:
        return self._spread_family._of(self.df, scale_tril=self.scale_tril)

    def _with_spread(self, spread: Any, **values: Array) -> Self:
        return self._replace(df=spread.df, scale_tril=spread.scale_tril, **values)

    def _spread_natural(self, theta: Four) -> Pair:
        return theta[0] - self._power / 2, theta[1] - jnp.outer(theta[2], theta[2] / theta[3]) / 4

    def _distance(self, factor: Array, gap: Array) -> Array:
        """gapᵀ (L Lᵀ) ** `_power` gap."""
        return linalg.squared_norm(linalg.matmul(factor.T, gap) if self._power > 0 else linalg.solve_lower(factor, gap))

    def _from_natural(self, theta: Four) -> Self:
        spread = self._spread._from_natural(self._spread_natural(theta))
        return self._with_spread(spread, loc=-0.5 * theta[2] / theta[3], kappa=-2 * theta[3])

    def _tilted(self, change: Four) -> Self:
        """The gap between the two locations enters the factor on its own, since its square may swamp the rest."""
        count, sums = -2 * change[3], change[2]
        centre = jax.lax.stop_gradient(sums / jnp.where(count == 0, 1, count))
        # The remainder is zero but for rounding. It carries the derivatives, even at a count of zero.
        gap, remainder, kappa = self.loc - centre, sums - count * centre, self.kappa + count
        cross = jnp.outer(centre, sums + remainder) + jnp.outer(remainder / kappa, remainder + 2 * self.kappa * gap)
        spread = self._spread._tilted((change[0], change[1] + factors.symmetrized(cross) / 2))
        share = self.kappa / kappa
        loc = centre + share * gap + remainder / kappa
        return self._with_spread(spread._with_square(gap, share * count), loc=loc, kappa=kappa)

    def _pull(self, change: Four) -> tuple[Array, Array]:
        """How far `_tilted` moves the location, and whether that is less than halfway to the data."""
        count = -2 * change[3]
        return (change[2] - count * self.loc) / (self.kappa + count), count < self.kappa

    def _from_mean(self, mean: Four) -> Self:
        loc = linalg.cholesky_solve(linalg.cholesky(mean[1]), mean[2])
        kappa = self._dimension / resolved_variance(mean[3], linalg.matmul(loc, mean[2]))
        return self._with_spread(self._spread._from_mean(mean[:2]), loc=loc, kappa=kappa)

    def _guess(self, mean: Four) -> Self:
        return self._from_mean(mean)

    def _mean_parameters(self) -> Four:
        log_det, precision = self._spread._mean_parameters()
        square = self.df * self._distance(self.scale_tril, self.loc) + self._dimension / self.kappa
        return log_det, precision, linalg.matmul(precision, self.loc), square

    def _log_prob(self, x: Pair) -> Array:
        factor = factor_in(x[1])
        log_det = self._dimension * log(self.kappa) + self._power * linalg.log_det_from_factor(factor)
        given = (log_det - self.kappa * self._distance(factor, x[0] - self.loc)) / 2 + self._log_base(x)
        return self._spread._log_prob(Factor(factor)) + given

    def _mean(self) -> Pair:
        return tuple(part._mean() for part in self._marginals())  # type: ignore[return-value]

    def _variance(self) -> Pair:
        return tuple(part._variance() for part in self._marginals())  # type: ignore[return-value]

    def _mode(self) -> Pair:
        spare = self.df + 1 - self._power * (self._dimension + 1)
        return self.loc, jnp.where(spare > 0, spare, jnp.nan) ** self._power * self.scale

    def _centre(self) -> Pair:
        return self.loc, self._spread._centre()

    def _held_centre(self) -> tuple[Array, Factor]:
        return self.loc, self._spread._held_centre()

    def _entropy(self) -> Array:
        given = self._dimension * (HALF_LOG_2PI + (1 - log(self.kappa)) / 2)
        return self._spread._entropy() + given - self._power * self._spread._mean_log_det() / 2

    def _kl(self, other: Self) -> Array:
        widths = self._dimension * deviance(1.0, other.kappa / self.kappa, (self.kappa - other.kappa) / self.kappa)
        apart = other.kappa * self.df * self._distance(self.scale_tril, self.loc - other.loc)
        return self._spread._kl(other._spread) + (widths + apart) / 2

    def _sample(self, key: Array, shape: Shape) -> Pair:
        def one(law: Self, factor: Array, z: Array) -> Pair:
            noise = linalg.solve_upper(factor.T, z) if self._power > 0 else linalg.matmul(factor, z)
            return law.loc + noise * rsqrt(law.kappa), factors.definite_gram(factor)

        first, second = jax.random.split(key)
        drawn = self._spread._sample_factor(first, shape), draws.normal(second, (*shape, self._dimension))
        return vectorize(one, (self, *drawn), (0, 2, 1))


class NormalWishart(_LocationAndMatrix):
    """`NormalWishart(loc, kappa, df, scale | scale_tril)`: pairs (μ, Λ), Λ ~ Wishart(ν, S) and μ ~ N(m, (κ Λ)⁻¹).

    h = (2π)^(−d/2), φ = (log det Λ, Λ, Λμ, μᵀΛμ), θ = ((ν − d) / 2, −(S⁻¹ + κ m mᵀ) / 2, κ m, −κ / 2),
    A = log Γ_d(ν / 2) + (ν / 2) log det 2S − (d / 2) log κ.

    >>> print(*ef.NormalWishart([1.0], 2.0, 3.0, [[4.0]]).mean())
    [1.] [[12.]]
    """

    _part_names = "location", "precision"
    _power, _spread_family = 1, Wishart


class NormalInverseWishart(_LocationAndMatrix):
    """`NormalInverseWishart(loc, kappa, df, scale | scale_tril)`: (μ, Σ), Σ ~ InverseWishart(ν, S), μ ~ N(m, Σ / κ).

    h = (2π)^(−d/2), φ = (log det Σ, Σ⁻¹, Σ⁻¹μ, μᵀΣ⁻¹μ), θ = (−(ν + d + 2) / 2, −(S + κ m mᵀ) / 2, κ m, −κ / 2),
    A = log Γ_d(ν / 2) − (ν / 2) log det(S / 2) − (d / 2) log κ.

    >>> print(*ef.NormalInverseWishart([1.0], 2.0, 4.0, [[4.0]]).mean())
    [1.] [[2.]]
    """

    _part_names = "location", "covariance"
    _power, _spread_family = -1, InverseWishart
