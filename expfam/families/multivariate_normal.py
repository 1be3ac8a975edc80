"""The Gaussian law of a vector."""

from collections.abc import Collection
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core import domains
from expfam.core.arrays import as_array, shape_of
from expfam.core.batched import Shape, vectorize
from expfam.core.distribution import Distribution, as_values
from expfam.core.errors import at_index, bad_value, failed, is_traced, spoil
from expfam.core.family import ExponentialFamily
from expfam.core.fitting import failures
from expfam.core.forms import Factored
from expfam.core.parameters import parameter
from expfam.core.summation import Groups
from expfam.families import unequal_noise
from expfam.families.gamma import Pair
from expfam.families.normal import HALF_LOG_2PI, Normal
from expfam.numerics import draws, factors, linalg, scatter

_NARROW = 8  # up to this dimension, scattering each row's outer product beats sorting the rows


class MultivariateNormal(ExponentialFamily):
    """`MultivariateNormal(loc, covariance_matrix | precision_matrix | scale_tril)`, with mean μ and covariance Σ.

    h(x) = (2π)^(−d/2), φ(x) = (x, x xᵀ), θ = (Σ⁻¹μ, −Σ⁻¹ / 2), A(θ) = −θ₁ᵀθ₂⁻¹θ₁ / 4 − ½ log det(−2θ₂).
    `loc` has shape `(*batch, d)` and the matrix `(*batch, d, d)`. All three forms read back, whichever was given.

    >>> ef.MultivariateNormal.fit([[0.0, 0.0], [2.0, 2.0], [0.0, 2.0], [2.0, 4.0]])
    MultivariateNormal(loc=[1, 2], covariance_matrix=[[1, 1], [1, 2]])
    """

    loc: Array = parameter(domains.real_vector, role="location")
    covariance_matrix: Array = parameter(Factored("scale_tril", "precision_matrix"))
    scale_tril: Array
    precision_matrix: Array
    support = domains.real_vector

    def natural_parameters(self) -> Pair:
        return linalg.cholesky_solve(self.scale_tril, self.loc), -self.precision_matrix / 2

    def log_base_measure(self, x: Array) -> Any:
        return -len(x) * HALF_LOG_2PI

    def sufficient_statistics(self, x: Array) -> Pair:
        return x, jnp.outer(x, x)

    def log_partition(self, theta: Pair) -> Array:
        factor = linalg.cholesky(-2 * factors.symmetrized(theta[1]))
        return (factors.squared_distance(factor, theta[0]) - linalg.log_det_from_factor(factor)) / 2

    @property
    def coordinates(self) -> Normal:
        """The marginal law of each coordinate, of batch shape `(*batch_shape, d)`.

        >>> ef.MultivariateNormal([0.0, 1.0], [[4.0, 1.0], [1.0, 9.0]]).coordinates
        Normal(loc=[0, 1], scale=[2, 3])
        """
        return Normal._of(self.mean(), self.stddev())

    def marginal(self, indices: Any) -> Self:
        """The law of the coordinates at `indices`, in that order.

        >>> ef.MultivariateNormal([1.0, 2.0], [[4.0, 1.0], [1.0, 9.0]]).marginal([1])
        MultivariateNormal(loc=[2], covariance_matrix=[[9]])
        """
        return self._map("_marginal", _coordinates(indices, self._dimension), ranks=(1,))

    def condition(self, indices: Any, values: Any) -> Self:
        """The law of the other coordinates, in their order, given that those at `indices` equal `values`.

        `values` has shape `(..., len(indices))` and broadcasts against the batch.

        >>> ef.MultivariateNormal([0.0, 0.0], [[4.0, 2.0], [2.0, 3.0]]).condition([0], [2.0])
        MultivariateNormal(loc=[1], covariance_matrix=[[2]])
        """
        given = _coordinates(indices, self._dimension)
        rest = np.setdiff1d(np.arange(self._dimension), given)
        if not len(rest):
            raise ValueError("indices name every coordinate, which leaves none to have a law; use log_prob")
        values = finite_vectors(values, given.shape, "values")
        return self._map("_condition", np.concatenate([given, rest]), values, ranks=(1, 1))

    def affine(self, matrix: Any, offset: Any = None) -> Self:
        """The law N(Aμ + b, AΣAᵀ) of Ax + b, for A of shape `(..., m, d)` with independent rows.

        >>> ef.MultivariateNormal([1.0, 2.0], np.eye(2)).affine([[3.0, 4.0]], [1.0])
        MultivariateNormal(loc=[12], covariance_matrix=[[25]])
        """
        matrix, offset = _affine_map(matrix, offset, self._dimension)
        advice = "so the image has no density; ef.affine_moments gives its mean and covariance"
        if matrix.shape[-2] > self._dimension:
            raise ValueError(f"matrix has shape {matrix.shape}, with more rows than columns, {advice}")
        image = self._map("_affine", matrix, offset, ranks=(2, 1))
        if not is_traced(image) and failed(jnp.any(singular := failures(image) & ~failures(self))):
            raise ValueError(f"the rows of matrix{at_index(singular)} are linearly dependent, {advice}")
        return image

    def _marginal(self, indices: Array) -> Self:
        indices = indices.astype(int)
        return self._of(self.loc[indices], scale_tril=factors.lower_factor(self.scale_tril[indices]))

    def _condition(self, order: Array, values: Array) -> Self:
        return self._marginal(order)._given_first(values)

    def _given_first(self, values: Array) -> Self:
        """The law of the last coordinates given the first, which the factor's blocks hold as they are."""
        k, factor = len(values), self.scale_tril
        surprise = linalg.solve_lower(factor[:k, :k], values - self.loc[:k])
        rest = self._of(self.loc[k:] + linalg.matmul(factor[k:, :k], surprise), scale_tril=factor[k:, k:])
        return spoil(rest, domains.real_vector.contains(values))

    def _affine(self, matrix: Array, offset: Array) -> Self:
        factor = factors.lower_factor(linalg.matmul(matrix, self.scale_tril))
        sizes = jax.lax.stop_gradient(jnp.sum(linalg.matmul(jnp.abs(matrix), jnp.abs(self.scale_tril)), 1))
        inflation = jnp.sum(jnp.abs(linalg.invert_lower(factor)) * sizes[None], 1)
        image = self._of(linalg.matmul(matrix, self.loc) + offset, scale_tril=factor)
        independent = jnp.all(inflation * 8 * jnp.finfo(factor.dtype).eps < 1)
        return spoil(image, independent & domains.real_vector.contains(offset))

    # Shortcuts: they solve with the factor, where the derived forms would invert it and factor the inverse.

    def _from_natural(self, theta: Pair) -> Self:
        factor = factors.inverse_factor(-2 * theta[1])
        return self._replace(loc=linalg.matmul(factor, linalg.matmul(factor.T, theta[0])), scale_tril=factor)

    def _tilted(self, change: Pair) -> Self:
        factor = factors.add_to_inverse(self.scale_tril, -2 * change[1])
        pull = linalg.cholesky_solve(self.scale_tril, self.loc) + change[0]
        return self._replace(loc=linalg.matmul(factor, linalg.matmul(factor.T, pull)), scale_tril=factor)

    def _from_mean(self, mean: Pair) -> Self:
        return self._replace(loc=mean[0])._from_mean_given(mean, ("loc",))

    def _from_mean_given(self, mean: Pair, known: Collection[str]) -> Self:
        if "loc" not in known:
            return self._replace(loc=mean[0])
        factor = factors.resolved_factor(self._scatter(mean, 1.0), jnp.diagonal(mean[1]))
        return self._replace(scale_tril=factor)

    def _scatter(self, total: Pair, size: Any) -> Array:
        """Σ (x − μ)(x − μ)ᵀ."""
        cross = jnp.outer(total[0] - size * self.loc / 2, self.loc)
        return total[1] - (cross + cross.T)

    @classmethod
    def _summed(cls, summarizer: Any, columns: dict[str, Array], weights: Array, groups: Groups, fixed: Any) -> Any:
        spreads = [column for keyword, column in columns.items() if keyword not in ("x", "loc")]
        if fixed or "loc" in columns or not spreads or len(spreads[0]) == 1:
            return None
        template = cls._template(summarizer.dimension)
        held, good = summarizer._known_by_row(template, columns)
        return unequal_noise.of_rows(template, columns["x"], held["covariance_matrix"], good, weights, groups)

    def _across_known(self, first: Any, second: Any, sign: int, usual: Any, agree: Array) -> tuple[Any, Array]:
        if list(usual._parts["known"]) != ["covariance_matrix"]:
            return usual, agree
        return unequal_noise.of_two(first, second, sign, usual, agree)

    def _total(self, x: Array, weights: Array, groups: Groups) -> Pair | None:
        if not groups.shape:
            return linalg.matmul(weights, x), scatter.outer_sum(x, weights)
        if x.shape[1] <= _NARROW:
            return None
        codes = jnp.broadcast_to(groups.codes, weights.shape)
        return groups.sum(weights[:, None] * x), scatter.grouped_outer_sum(x, weights, codes, *groups.shape)

    def _log_kernel(self, total: Pair, size: Array) -> Array:
        # The mean's share is whitened as a vector: in one matrix with the squares it would swamp them.
        factor = self.scale_tril
        loc, sums = linalg.solve_lower(factor, self.loc), linalg.solve_lower(factor, total[0])
        squares = linalg.inner(self.precision_matrix, total[1]) + linalg.matmul(size * loc - 2 * sums, loc)
        return -(squares + size * linalg.log_det_from_factor(factor)) / 2

    def _log_prob(self, x: Array) -> Array:
        distance = factors.squared_distance(self.scale_tril, x - self.loc)
        return self._log_base(x) - (distance + linalg.log_det_from_factor(self.scale_tril)) / 2

    def _mean_parameters(self) -> Pair:
        return self.loc, self.covariance_matrix + jnp.outer(self.loc, self.loc)

    def _mean(self) -> Array:
        return self.loc

    _mode = _mean

    def _variance(self) -> Array:
        return jnp.sum(self.scale_tril**2, 1)

    def _covariance(self) -> Array:
        return self.covariance_matrix

    def _entropy(self) -> Array:
        return linalg.log_det_from_factor(self.scale_tril) / 2 + self._dimension * (HALF_LOG_2PI + 0.5)

    def _kl(self, other: Self) -> Array:
        distance = factors.squared_distance(other.scale_tril, self.loc - other.loc)
        return (factors.log_det_divergence(self.scale_tril, other.scale_tril) + distance) / 2

    def _sample(self, key: Array, shape: Shape) -> Array:
        noise = draws.normal(key, (*shape, self._dimension))
        return vectorize(lambda law, z: law.loc + linalg.matmul(law.scale_tril, z), (self, noise), (0, 1))


def affine_moments(d: Distribution, matrix: Any, offset: Any = None) -> Pair:
    """The mean A E[z] + b and covariance A Cov[z] Aᵀ of Az + b, for any vector law and A of shape `(..., m, d)`.

    >>> mean, covariance = ef.affine_moments(ef.Dirichlet([1.0, 1.0, 2.0]), [[1.0, 1.0, 0.0]])
    >>> print(mean, covariance.round(9))
    [0.5] [[0.05]]
    """
    if not isinstance(d, Distribution) or d._facts()[0] != 1:
        raise ValueError(f"d must be the law of a vector, but is {d!r}")
    return d._map(_affine_moments, *_affine_map(matrix, offset, *d.event_shape), ranks=(2, 1))


def _affine_moments(law: Distribution, matrix: Array, offset: Array) -> Pair:
    covariance = linalg.matmul(matrix, linalg.matmul(law._covariance(), matrix.T))
    return linalg.matmul(matrix, law._mean()) + offset, factors.symmetrized(covariance)


def finite_vectors(values: Any, shape: Shape, name: str) -> Any:
    """An argument that ends in `shape`, checked to be finite if it is concrete."""
    values = as_values(values, 1, shape, name)
    if not is_traced(values) and not np.all(good := np.isfinite(values)):
        raise bad_value(name, values, good, "finite")
    return values


def _affine_map(matrix: Any, offset: Any, dimension: int) -> tuple[Any, Any]:
    matrix = finite_vectors(as_values(matrix, 2, name="matrix"), (dimension,), "matrix")
    rows, offset = matrix.shape[-2:-1], as_array(0.0 if offset is None else offset, "offset")
    return matrix, finite_vectors(offset if shape_of(offset) else offset + np.zeros(rows, matrix.dtype), rows, "offset")


def _coordinates(indices: Any, dimension: int) -> np.ndarray:
    """Distinct positions from an integer, a sequence of them, a mask or a slice."""
    if is_traced(indices):
        raise ValueError("indices set a shape, so they must be concrete: close over them, or make them static")
    try:
        chosen = np.atleast_1d(np.arange(dimension)[indices if isinstance(indices, slice) else np.asarray(indices)])
    except IndexError as error:
        raise ValueError(f"indices is {indices}, but must pick some of {dimension} coordinates: {error}") from None
    if chosen.ndim != 1 or not 0 < len(chosen) == len(set(chosen)):
        raise ValueError(f"indices is {indices}, but must be a flat list of one or more coordinates, none repeated")
    return chosen
