"""The Wishart law and its inverse.

The shortcuts work in Bartlett's factor B, whose squared diagonal is gamma and whose other entries are
Gaussian. Each gamma term takes the form that does not cancel at large df.
"""

import math
from collections.abc import Callable, Collection
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core import domains
from expfam.core.batched import Shape, vectorize
from expfam.core.errors import bad_value, is_traced, spoil
from expfam.core.family import ExponentialFamily
from expfam.core.forms import Factored
from expfam.core.parameters import parameter
from expfam.families.gamma import Pair, log_gamma_density
from expfam.laws.multivariate_student_t import MultivariateStudentT
from expfam.numerics import draws, factors, linalg
from expfam.numerics.elementary import deviance, log, log1p, sqrt
from expfam.numerics.special import digamma_excess, excess_divergence, log_gamma_excess, log_multigamma

_LOG_2, _LOG_PI = math.log(2), math.log(math.pi)


class Factor(NamedTuple):
    """A matrix value held as its Cholesky factor, which survives twice the range of scales that the matrix does."""

    lower: Array


def factor_in(x: Array | Factor) -> Array:
    return x.lower if isinstance(x, Factor) else linalg.cholesky(x)


def least_shape(gap_at: Callable[[Array], Array], gap: Array, dimension: int) -> Array:
    """Solve gap_at(b) = gap, for a falling function that lies between 1 / (2b) and d (d + 3) / (4b)."""
    target, span = jax.lax.stop_gradient(gap), math.log(dimension * (dimension + 3) / 2)

    def bisect(step: Array, low: Array) -> Array:
        middle = low * jnp.exp(span * 0.5 ** (step + 1.0))
        return jnp.where(gap_at(middle) > target, middle, low)

    def polish(_: Array, least: Array) -> Array:
        value, slope = jax.jvp(gap_at, (least,), (least,))
        return least * slope / (slope + value - gap)

    return jax.lax.fori_loop(0, 3, polish, jax.lax.fori_loop(0, 12, bisect, 0.5 / target))


class MatrixDegrees(ExponentialFamily):
    """A family whose `df` must exceed d − 1, where d is the size of its matrix `scale`."""

    @property
    def _df_floor(self) -> int:
        return self._parts["scale"].shape[-1] - 1

    def _check_together(self) -> None:
        df, floor = self._parts["df"], self._df_floor
        good = df > floor
        if is_traced(good):
            self._parts["df"] = spoil(df, good)
        elif not np.all(good):
            raise bad_value("df", df, good, f"above {floor}, which is one less than the size of scale")

    @classmethod
    def _template(cls, dimension: int) -> Self:
        return super()._template(dimension)._raised(1)

    def _raised(self, sign: int) -> Self:
        return self._with(df=self._parts["df"] + sign * self._df_floor)

    def _free(self, known: Collection[str] = ()) -> Array:
        return ExponentialFamily._free(self._raised(-1), known)

    def _at_free(self, u: Array, known: Collection[str] = ()) -> Self:
        member = super()._at_free(u, known)
        return member if "df" in known else member._raised(1)


class _Bartlett(MatrixDegrees):
    """X, where X ** `_power` is Wishart with scale matrix S ** `_power`."""

    df: Array = parameter(domains.positive)
    scale: Array = parameter(Factored("scale_tril"))
    scale_tril: Array
    support = domains.positive_definite

    _power: ClassVar[int]

    def natural_parameters(self) -> Pair:
        rate = factors.inverse_gram(self.scale_tril) if self._power > 0 else self.scale
        return (self._power * self.df - self._dimension - 1) / 2, -rate / 2

    def log_base_measure(self, x: Array) -> Any:
        return 0.0

    def sufficient_statistics(self, x: Array | Factor) -> Pair:
        factor = factor_in(x)
        if self._power < 0:
            return linalg.log_det_from_factor(factor), factors.inverse_gram(factor)
        return linalg.log_det_from_factor(factor), factors.gram(factor) if isinstance(x, Factor) else x

    def log_partition(self, theta: Pair) -> Array:
        half = self._power * (theta[0] + (self._dimension + 1) / 2)
        log_det = linalg.log_det_from_factor(linalg.cholesky(-factors.symmetrized(theta[1])))
        return log_multigamma(half, self._dimension) - half * log_det

    @property
    def _halves(self) -> Array:
        return jnp.arange(self._dimension) / 2

    @property
    def _shapes(self) -> Array:
        """The concentration of each Bᵢᵢ² / 2."""
        return self.df / 2 - self._halves

    def _from_natural(self, theta: Pair) -> Self:
        factor = (factors.inverse_factor if self._power > 0 else linalg.cholesky)(-2 * theta[1])
        df = self._power * (2 * theta[0] + self._dimension + 1)
        return self._replace(df=spoil(df, df > self._dimension - 1), scale_tril=factor)

    def _tilted(self, change: Pair) -> Self:
        factor = (factors.add_to_inverse if self._power > 0 else factors.add)(self.scale_tril, -2 * change[1])
        return self._replace(df=self.df + 2 * self._power * change[0], scale_tril=factor)

    def _with_square(self, vector: Array, weight: Array) -> Self:
        """`_tilted` by −w v vᵀ / 2, which as a matrix would swamp the other directions if v is long."""
        add = factors.add_rank_one_to_inverse if self._power > 0 else factors.add_rank_one
        return self._replace(scale_tril=add(self.scale_tril, vector, weight))

    def _from_mean(self, mean: Pair) -> Self:
        d, halves, factor = self._dimension, self._halves, linalg.cholesky(mean[1])
        gap = linalg.log_det_from_factor(factor) - self._power * mean[0]
        # Rounding in a log determinant grows with the matrix's condition number.
        rounding = jnp.sum(linalg.invert_lower(factor) ** 2 * jnp.diagonal(mean[1])[None]) + jnp.abs(mean[0])
        gap = jnp.where(gap > 1e3 * jnp.finfo(gap.dtype).eps * rounding, gap, jnp.nan)

        def gap_at(least: Array) -> Array:
            shapes = least + halves[::-1]
            return jnp.sum(log1p(halves / shapes) - digamma_excess(shapes))

        return self._replace(df=2 * least_shape(gap_at, gap, d) + (d - 1))._with_mean(mean[1])

    def _with_mean(self, mean: Array) -> Self:
        """The member of this df in which X ** `_power` has this mean."""
        factor = (linalg.cholesky if self._power > 0 else factors.inverse_factor)(mean / self.df)
        return self._replace(scale_tril=spoil(factor, self.df > self._dimension - 1))

    def _from_mean_given(self, mean: Pair, known: Collection[str]) -> Self | None:
        return self._with_mean(mean[1]) if "df" in known else None

    def _guess(self, mean: Pair) -> Self:
        """With the scale known, E[log det X] is near d log(df − d + 1) beyond the scale's share."""
        excess = self._power * (mean[0] - linalg.log_det_from_factor(self.scale_tril)) / self._dimension
        return self._replace(df=self._dimension - 0.5 + jnp.exp(excess))

    @classmethod
    def _covariance_factor(cls, x: Array | Factor) -> Array:
        """The factor of X ** −`_power`."""
        if cls._power < 0:
            return factor_in(x)
        return factors.factor_of_inverse_gram(x.lower) if isinstance(x, Factor) else factors.inverse_factor(x)

    def _student(self, loc: Array, multiple: Any) -> MultivariateStudentT:
        """The law of a Gaussian about `loc` whose precision is X ** `_power` / `multiple`."""
        df, factor = self.df - (self._dimension - 1), self._covariance_factor(Factor(self.scale_tril))
        return MultivariateStudentT._of(df, loc, scale_tril=factor * sqrt(multiple / df))

    def _mean_log_det(self) -> Array:
        spread = jnp.sum(digamma_excess(self._shapes) + log(2 * self._shapes))
        return linalg.log_det_from_factor(self.scale_tril) + self._power * spread

    def _mean_parameters(self) -> Pair:
        return self._mean_log_det(), self.df * (
            self.scale if self._power > 0 else factors.inverse_gram(self.scale_tril)
        )

    def _centre(self) -> Array:
        return self.scale * self.df**self._power

    def _held_centre(self) -> Factor:
        return Factor(self.scale_tril * sqrt(self.df) ** self._power)

    def _log_prob(self, x: Array | Factor) -> Array:
        factor = factor_in(x)
        d, (below, above) = self._dimension, (self.scale_tril, factor)[:: self._power]
        roots = linalg.diagonal(above) / linalg.diagonal(below)
        log_y = 2 * log(roots) - _LOG_2
        gammas = jnp.sum(log_gamma_density(self._shapes, roots**2 / 2, log_y) + self._halves * log_y)
        across = jnp.sum(jnp.tril(linalg.solve_lower(below, above), -1) ** 2)
        return gammas - across / 2 - (d + 1) / 2 * linalg.log_det_from_factor(factor) - d * (d - 1) / 4 * _LOG_PI

    def _entropy(self) -> Array:
        d, a = self._dimension, self._shapes
        gammas = jnp.sum(log_gamma_excess(a) - self.df / 2 * digamma_excess(a) - self._halves * log(a))
        return gammas + (d + 1) / 2 * self._mean_log_det() + d * (d - 1) / 4 * (1 + _LOG_PI)

    def _kl(self, other: Self) -> Array:
        a, c, step = self._shapes, other._shapes, (other.df - self.df) / 2
        ratio, excess, across = factors.compare(*(self.scale_tril, other.scale_tril)[:: self._power])
        gap = jnp.where(jnp.abs(step) < c, step - a * excess, c - a * ratio)
        gammas = excess_divergence(c, a, step) + deviance(c, a * ratio, gap)
        return jnp.sum(gammas + self._halves * deviance(1.0, ratio, -excess)) + self.df / 2 * across

    def _sample_factor(self, key: Array, shape: Shape) -> Array:
        """The Cholesky factors of draws."""
        d, (first, second) = self._dimension, jax.random.split(key)
        halves = jnp.expand_dims(self._halves[:: self._power], range(self.df.ndim))
        roots = sqrt(2 * draws.gamma(first, self.df[..., None] / 2 - halves, (*shape, d)))

        def one(law: Self, roots: Array, noise: Array) -> Array:
            bartlett = jnp.tril(noise, -1) + jnp.diag(roots)
            if self._power > 0:
                return linalg.matmul(law.scale_tril, bartlett)
            return factors.within_range(linalg.solve_upper(bartlett.T, law.scale_tril.T).T)

        return vectorize(one, (self, roots, draws.normal(second, (*shape, d, d))), (0, 1, 2))

    def _sample(self, key: Array, shape: Shape) -> Array:
        return vectorize(factors.definite_gram, (self._sample_factor(key, shape),), (2,))


class Wishart(_Bartlett):
    """`Wishart(df, scale | scale_tril)`: positive definite d × d matrices with mean ν S, for ν > d − 1.

    h(X) = 1, φ(X) = (log det X, X), θ = ((ν − d − 1) / 2, −S⁻¹ / 2), A = log Γ_d(ν / 2) + (ν / 2) log det 2S.

    >>> print(ef.Wishart(3.0, np.eye(2)).mean())
    [[3. 0.]
     [0. 3.]]
    """

    _power = 1

    def _mean(self) -> Array:
        return self.df * self.scale

    def _variance(self) -> Array:
        diagonal = jnp.diagonal(self.scale)
        return self.df * (self.scale**2 + jnp.outer(diagonal, diagonal))

    def _mode(self) -> Array:
        spare = self.df - self._dimension - 1
        return jnp.where((spare >= 0) | (self._dimension == 1), jnp.where(spare > 0, spare, 0), jnp.nan) * self.scale


class InverseWishart(_Bartlett):
    """`InverseWishart(df, scale | scale_tril)`: X⁻¹ is Wishart with scale S⁻¹, so the mean is S / (ν − d − 1).

    h(X) = 1, φ(X) = (log det X, X⁻¹), θ = (−(ν + d + 1) / 2, −S / 2), A = log Γ_d(ν / 2) − (ν / 2) log det(S / 2).

    >>> print(ef.InverseWishart(5.0, np.eye(2)).mean())
    [[0.5 0. ]
     [0.  0.5]]
    """

    _power = -1

    def _moment(self, exists: Array, value: Array) -> Array:
        return jnp.where(exists, value, jnp.where(jnp.eye(self._dimension, dtype=bool), jnp.inf, jnp.nan))

    def _mean(self) -> Array:
        spare = self.df - self._dimension - 1
        return self._moment(spare > 0, self.scale / jnp.where(spare > 0, spare, 1))

    def _variance(self) -> Array:
        exists = self.df > self._dimension + 3
        k, mean = jnp.where(exists, self.df - self._dimension, 4), self._mean()
        products = jnp.outer(jnp.diagonal(mean), jnp.diagonal(mean))
        finite = ((k + 1) * mean**2 + (k - 1) * products) / k / (k - 3)
        return jnp.where(exists, finite, jnp.where(jnp.isnan(mean), jnp.nan, jnp.inf))

    def _mode(self) -> Array:
        return self.scale / (self.df + self._dimension + 1)
