"""Triangular factors of a Gram matrix ZᵀZ, to the accuracy of a QR decomposition of Z.

A factor has no derivative where Z loses rank, but the Gram matrix always has. So the two travel together:
values come from the factor, and derivatives from the Gram matrix.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from expfam.bayes.regression.entries import closed, diagonal, opened, transposed, upper_where_needed
from expfam.core.summation import Groups
from expfam.numerics import linalg
from expfam.numerics.control import where_needed

_CHOLESKY_ERROR = 2e-12  # the relative error that the shortcut through the Gram matrix may cost


def gram_of(rows: Array) -> Array:
    return linalg.matmul(rows.T, rows)


def upper_factor(gram: Array, by_qr: Callable[..., Array], sizes: Array | None = None, rows: tuple = ()) -> Array:
    """The upper R with RᵀR = gram, without derivatives. Leading axes are groups.

    Cholesky's method is many times as fast as `by_qr(*rows)`, and is used where it keeps its digits. `sizes` are the
    sums of squares whose rounding the Gram matrix carries, if they exceed its diagonal.
    """
    gram = stop_gradient(gram)
    lower = jnp.vectorize(linalg.cholesky, signature="(n,n)->(n,n)")(gram)
    sizes = diagonal(gram) if sizes is None else stop_gradient(sizes)
    # The least eigenvalue of a correlation matrix is at least its determinant over e.
    determinant = jnp.prod(diagonal(lower) ** 2 / sizes, -1)
    accurate = determinant * _CHOLESKY_ERROR > jnp.finfo(gram.dtype).eps
    return upper_where_needed(~accurate, by_qr, transposed(lower), *rows)


def triangularize(*blocks: Array) -> Array:
    """The R of the QR decomposition of stacked rows, however few, without derivatives."""
    rows = stop_gradient(jnp.concatenate(blocks))
    return linalg.triangularize(jnp.pad(rows, ((0, max(rows.shape[1] - len(rows), 0)), (0, 0))))


def triangularize_groups(rows: Array, groups: Groups) -> Array:
    """Each group's R by modified Gram-Schmidt, whose steps are sums within groups: one pass for each column."""

    def step(rest: Array, j: Array) -> tuple[Array, Array]:
        column, index = rest[:, j, None], jnp.arange(rows.shape[1])
        products = groups.sum(column * rest)
        square = jnp.where(products[:, j, None] > 0, products[:, j, None], 1)
        rest = jnp.where(index > j, rest - column * groups.spread(products / square), 0)
        return rest, products / jnp.sqrt(square)

    return jnp.swapaxes(jax.lax.scan(step, stop_gradient(rows), jnp.arange(rows.shape[1]))[1], 0, 1)


def downdate(whole: Array, part: Array, sizes: Array) -> tuple[Array, Array, Array]:
    """The factor of wholeᵀwhole − partᵀpart, and whether that is semidefinite, and zero, but for rounding.

    `sizes` are the sums of squares of everything that has passed through the columns.
    """
    whole, part, sizes = stop_gradient((whole, part, sizes))
    eps, norms = jnp.finfo(whole.dtype).eps, jnp.sqrt(jnp.where(sizes > 0, sizes, 1))
    # The difference is taken in a basis where `whole` is near the identity, so no condition number is squared.
    basis = triangularize(whole, jnp.diag(jnp.sqrt(eps) * norms))
    found, lost = _difference(whole, part, basis, norms)
    # Where `whole` lacks rank, that basis magnifies rounding by 1 / √eps, and clipping it spills into directions
    # that hold data. In the columns' own units, clipping loses no more than the rounding.
    return where_needed(lost > 256 * eps, lambda: _difference(whole, part, jnp.diag(norms), norms)[0], found)


def _difference(whole: Array, part: Array, basis: Array, norms: Array) -> tuple[tuple[Array, Array, Array], Array]:
    """`downdate`, by clipping eigenvalues in an upper triangular basis; and how much that lost, relative to `norms`."""
    eps = jnp.finfo(whole.dtype).eps
    before, removed = (linalg.solve_lower(basis.T, factor.T).T for factor in (whole, part))
    shares, directions = jnp.linalg.eigh(gram_of(before) - gram_of(removed))
    stretch = jnp.linalg.norm(norms[:, None] * linalg.solve_upper(basis, directions), axis=0)
    held = jnp.linalg.norm(linalg.matmul(before, directions), axis=0)
    kept = jnp.where(shares > 16 * eps * (1 + stretch * held), shares, 0)
    rows, allowance = linalg.matmul(directions.T, basis), eps**0.7 * stretch**2
    factor = triangularize(jnp.sqrt(kept)[:, None] * rows)
    lost = jnp.sum(jnp.abs(shares - kept)[:, None] * (rows / norms[None]) ** 2)
    return (factor, jnp.all(shares >= -allowance), jnp.all(jnp.abs(shares) <= allowance)), lost


def has_full_rank(factor: Array) -> Array:
    """Whether columns scaled to unit length are further from dependent than rounding could have left them."""
    factor = stop_gradient(factor)
    inverse = linalg.invert_lower((factor / jnp.linalg.norm(factor, axis=0, keepdims=True)).T)
    return jnp.linalg.norm(inverse) < jnp.finfo(factor.dtype).eps ** -0.8


def _factor_slope(factor: Array, change: Array) -> Array:
    whitened = linalg.solve_lower(factor.T, linalg.solve_lower(factor.T, change).T)
    return linalg.matmul((jnp.triu(whitened + whitened.T) - jnp.diag(diagonal(whitened))) / 2, factor)


@jax.custom_jvp
def following(factor: Array, gram: Array) -> Array:
    """A factor of full rank, with the derivatives that it has as a function of its Gram matrix."""
    return factor


@following.defjvp
def _following_slope(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    factor = following(*primals)
    return factor, _factor_slope(factor, tangents[1])


class Solution(NamedTuple):
    """Least squares of the columns Y on the columns X."""

    root: Array  # upper, with rootᵀroot = XᵀX
    coefficients: Array
    scatter: Array  # the Gram matrix of the residuals


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def least_squares(factor: Array, gram: Array, features: int) -> Solution:
    """The solution from the factor of [X Y], with the derivatives of its Gram matrix. Only X needs full rank."""
    entries, x, y = opened(factor), slice(features), slice(features, None)
    root = closed(entries[x, x])
    return Solution(root, linalg.solve_upper(root, closed(entries[x, y])), gram_of(closed(entries[y, y])))


@least_squares.defjvp
def _least_squares_slope(features: int, primals: tuple, tangents: tuple) -> tuple[Solution, Solution]:
    root, coefficients, scatter = solution = least_squares(*primals, features)
    to_residuals = jnp.concatenate([-coefficients, jnp.eye(len(scatter), dtype=root.dtype)])
    pull = linalg.matmul(tangents[1], to_residuals)
    return solution, Solution(
        _factor_slope(root, tangents[1][:features, :features]),
        linalg.cholesky_solve(root.T, pull[:features]),
        linalg.matmul(to_residuals.T, pull),
    )
