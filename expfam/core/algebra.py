"""What follows from h, φ, A and θ for one member of an exponential family.

A family may override any method here with a shortcut. The methods that return None or raise have no derived
form: they are the shortcuts that the fitting and the statistics look for.
"""

import functools
from collections.abc import Collection
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from expfam.core.arrays import add, inner, pairing
from expfam.core.bregman import bregman
from expfam.core.declared import Declared
from expfam.core.domains import Interval
from expfam.core.law import DIVERGENT, Law
from expfam.numerics.control import where_needed
from expfam.numerics.frozen import frozen

_MOST_PROBED = 500  # statistics that log h is regressed on


class Algebra(Declared):
    #: Whether `_tilted` keeps its digits however far the location is from the origin.
    _tilts_about_any_origin: ClassVar[bool] = False

    def _partition(self, theta: Any) -> Array:
        """A(θ) as an integral or sum, for a family that leaves it out."""
        fixed, at = jax.lax.stop_gradient((self, theta))
        found = fixed._integrator("log partition", functools.partial(fixed._exponent, at))
        log_masses = jax.nn.log_softmax(found.log_masses)
        top = found.nodes[jnp.argmax(log_masses)]
        # The value is the integrator's. The derivatives are cumulants of φ about the top, so they do not cancel.
        centre = self._statistic(top)
        x = jnp.where(log_masses > np.log(jnp.finfo(top.dtype).tiny), found.nodes, top)
        rest = jax.vmap(lambda x: inner(theta, add(self._statistic(x), centre, -1)) + self._log_base(x))(x)
        change = _change(inner(theta, centre)) + _change(jax.nn.logsumexp(log_masses + _change(rest)))
        return jnp.where(found.error < DIVERGENT, found.log_total + change, jnp.inf)

    # The density.

    def _exponent(self, theta: Any, x: Any) -> Array:
        return pairing(theta, self._statistic(x)) + self._log_base(x)

    def _log_shape(self, x: Any) -> Array:
        if self._overrides("_partition", Algebra):
            return self._log_prob(x)
        return self._exponent(self._natural(), x)

    def _log_prob(self, x: Any) -> Array:
        if self._overrides("_log_peak", Algebra):
            return self._log_peak(x) + self._log_kernel(self._statistic(x), self._size())
        centred, origin = self._centred()
        theta, support = centred._natural(), self.support

        def exponent(x: Any) -> Array:
            statistic = self._moments(self._coordinate(x) - origin) if self._has_pivot() else self._statistic(x)
            return pairing(theta, statistic) + self._log_base(x)

        value = exponent(x)
        if isinstance(support, Interval):
            # On an edge, infinite terms of opposite signs leave NaN. The trend towards the edge settles it.
            def limit() -> Array:
                limits, at = jnp.finfo(x.dtype), jax.lax.stop_gradient(x)
                step = jnp.where(at == support.low, 1, -1) * (limits.eps * jnp.abs(at) + limits.tiny**0.25)
                near, nearer = jax.vmap(frozen(exponent, at))(at + jnp.array([1024.0, 1.0]) * step)
                return jnp.where(jnp.abs(nearer - near) < 1e3 * limits.eps, nearer, (nearer - near) * jnp.inf)

            value = where_needed(jnp.isnan(value) & ((x == support.low) | (x == support.high)), limit, value)
        return value - centred._partition(theta)

    def _log_kernel(self, total: Any, size: Array) -> Array:
        """⟨θ, φ(D)⟩ − size × A(θ) at a size of 1: the part of the log-likelihood that depends on θ.

        With `_log_peak` it is instead that quantity less its maximum over θ, which does not cancel.
        """
        theta = self._natural()
        return pairing(theta, total) - size * self._partition(theta)

    def _log_peak(self, x: Any) -> Array:
        """max over θ of log p(x | θ). A family of counts gives it because log h alone is huge."""
        raise NotImplementedError

    def _below_peak(self, total: Any, size: Array) -> Array:
        """`_log_kernel` less its maximum at this `concentration`, for statistics in which that is known.

        A family gives it, with `_from_mean_given`, because at a large concentration the kernel itself is huge.
        """
        raise NotImplementedError

    # Moments.

    def _mean_parameters(self) -> Any:
        return jax.grad(self._partition)(_floats(self._natural()))

    def _fisher_information(self) -> Array:
        theta, unravel = ravel_pytree(_floats(self._natural()))
        return jax.hessian(lambda flat: self._partition(unravel(flat)))(theta)

    def _position_of_x(self) -> int | None:
        """Which leaf of φ is x itself, if one is."""
        x = jax.tree.map(jnp.asarray, self._example())
        return next((i for i, leaf in enumerate(jax.tree.leaves(self._statistic(x))) if leaf is x), None)

    def _mean(self) -> Any:
        position = self._position_of_x()
        if position is None:
            return super()._mean()
        centred, origin = self._centred()
        return origin + jax.tree.leaves(centred._mean_parameters())[position]

    def _spread_of_x(self, position: int) -> Array:
        centred = self._centred()[0]
        theta, structure = jax.tree.flatten(_floats(centred._natural()))

        def along_x(entry: Array) -> Array:
            return centred._partition(jax.tree.unflatten(structure, [*theta[:position], entry, *theta[position + 1 :]]))

        return jax.hessian(along_x)(theta[position])

    def _variance(self) -> Any:
        position = self._position_of_x()
        return super()._variance() if position is None or self._event_rank() else self._spread_of_x(position)

    def _covariance(self) -> Array:
        position = self._position_of_x()
        return super()._covariance() if position is None or self._event_rank() != 1 else self._spread_of_x(position)

    # Information.

    def _has_constant_base(self) -> bool:
        traced = jax.make_jaxpr(self._log_base)(self._example()).jaxpr
        used = [*traced.outvars, *(variable for equation in traced.eqns for variable in equation.invars)]
        return not any(variable is x for variable in used for x in traced.invars)

    def _summed_base(self, total: Any, count: Any) -> Array:
        """Σ log h from φ(D) and N, where log h is affine in φ; otherwise NaN, since they do not determine it."""
        if self._has_constant_base():
            return count * self._log_base(self._example())
        flat, support, shape = ravel_pytree(total)[0], self.support, self._event_shape()
        if support.discrete or len(flat) > _MOST_PROBED:
            return jnp.asarray(jnp.nan)

        def probe(u: Array) -> tuple[Array, Array]:
            x = support.from_free(u, shape)
            return jnp.append(ravel_pytree(self._statistic(x))[0], 1), self._log_base(x)

        free = np.random.default_rng(0).uniform(-1, 1, (2 * len(flat) + 6, support.free_size(shape)))
        design, bases = jax.vmap(probe)(jnp.asarray(free))
        slopes = jnp.linalg.pinv(design) @ bases
        affine = jnp.max(jnp.abs(design @ slopes - bases)) < jnp.finfo(flat.dtype).eps ** 0.6
        return jnp.where(affine, slopes @ jnp.append(flat, count), jnp.nan)

    def _entropy(self) -> Array:
        constant = self._has_constant_base()
        if self._event_rank() == 0 and not constant:
            return Law._entropy(self)
        centred = self._centred()[0] if constant else self
        theta, mean = centred._natural(), centred._mean_parameters()
        return centred._partition(theta) - pairing(theta, mean) - self._summed_base(mean, 1.0)

    def _kl(self, other: Self) -> Array:
        if self._overrides("_log_peak", Algebra):
            return -other._log_kernel(self._mean_parameters(), self._size())
        centred, origin = self._centred()
        theta = _floats(centred._natural())
        target = _floats((other._shifted(-origin) if self._has_pivot() else other)._natural())
        return bregman(self, theta, target)

    # Shortcuts for inverting the mean map. Each is called on a member that holds the known values.

    def _from_natural(self, theta: Any) -> Self | None:
        return None

    def _from_mean(self, mean: Any) -> Self | None:
        """The member, at a size of 1, whose E[φ] is `mean`. Where none is, some parameter is invalid."""
        return None

    def _from_mean_given(self, mean: Any, known: Collection[str]) -> Self | None:
        """The most likely member when these parameters, though not declared known, are held fixed."""
        return None

    def _guess(self, mean: Any) -> Self:
        """A start for Newton's method."""
        return self

    # Shortcuts for statistics and priors.

    @classmethod
    def _summed(cls, summarizer: Any, columns: dict[str, Array], weights: Array, groups: Any, fixed: Any) -> Any:
        """The whole of a `Summarizer`'s work, for a family with a kind of statistics of its own."""
        return None

    def _across_known(self, first: Any, second: Any, sign: int, usual: Any, agree: Array) -> tuple[Any, Array]:
        """first ± second and whether it exists, for a family that can combine what the engine found in conflict."""
        return usual, agree

    def _total(self, x: Any, weights: Array, groups: Any) -> Any:
        """Σ w φ(x) over rows, without building φ for each; with a pivot, x is the coordinate about it."""
        return None

    def _slack(self, total: Any, size: Array) -> Any:
        """Linear functions of the statistics that no data can make negative."""
        if self._has_pivot():
            squares = jax.tree.leaves(total)[1]
            return jnp.diagonal(squares) if squares.ndim == 2 else squares
        position = self._position_of_x()
        if position is None or self._event_rank():
            return ()
        sums, ends = jax.tree.leaves(total)[position], jnp.array([self.support.low, self.support.high], float)
        return jnp.where(jnp.isinf(ends), 0, jnp.array([1, -1]) * (sums - size * ends))

    def _log_nearly_sure(self, change: Any) -> Any:
        """A(θ + change) − A(θ), the log chance of data that are all alike, where it is above −0.01; else NaN."""
        return None

    def _tilted(self, change: Any) -> Self | None:
        """The member at θ + change, for a change that data could make or a small one."""
        return self._from_natural(add(self._natural(), change))


def tilted_affinely(member: Any, change: Any) -> Any:
    """`_tilted` where θ is affine in the parameters. It never forms α − 1, which would round a small α away."""
    theta = _floats(member._natural())
    return add(member, jax.jvp(member._from_natural, (theta,), (change,))[1])


def fisher_by_tilting(member: Any) -> Array:
    """`_fisher_information` as the slope of the family's own mean map, which has the digits that θ rounds away."""
    theta, unravel = ravel_pytree(_floats(member._natural()))

    def mean(change: Array) -> Array:
        return ravel_pytree(tilted_affinely(member, unravel(change))._mean_parameters())[0]

    slopes = jax.jacfwd(mean)(jnp.zeros_like(theta))
    return (slopes + slopes.T) / 2


def _change(value: Array) -> Array:
    """Zero, with the derivatives of `value`."""
    return value - jax.lax.stop_gradient(value)


def _floats(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, float), tree)
