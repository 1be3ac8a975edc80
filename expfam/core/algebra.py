"""What follows from h, φ, A and θ for one member of an exponential family.

A family may override any method here with a shortcut. The methods that return None or raise have no derived
form: they are the shortcuts that the fitting and the statistics look for.
"""

import functools
from collections.abc import Callable, Collection
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from expfam.core.arrays import add, inner
from expfam.core.distribution import Distribution
from expfam.core.domains import Domain, Interval
from expfam.core.law import DIVERGENT, Law
from expfam.core.parameters import Role
from expfam.numerics.control import where_needed
from expfam.numerics.curvature import taylor_remainder
from expfam.numerics.frozen import frozen
from expfam.numerics.shortcuts import mended

_MOST_PROBED = 500  # statistics that log h is regressed on


class Algebra(Distribution):
    # The four functions as the family wrote them, for one member and one observation.
    _natural: Callable[[], Any]
    _log_base: Callable[[Any], Array]
    _statistic: Callable[[Any], Any]

    #: The keyword that gives `_dimension` where data do not show it.
    _dimension_keyword: ClassVar[str | None] = None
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

    # Shapes, and members that stand for the whole family.

    @classmethod
    def _template(cls, dimension: int) -> Self:
        """A member with arbitrary parameters, on which to call what depends only on the known ones."""
        shapes, parts, static = cls._parameter_shapes(dimension), {}, []
        for name, declared in cls._parameters.items():
            if declared.static:
                static.append((name, dimension))
            elif declared.default is not None or declared.role == "size":
                parts[name] = declared.form.hold(jnp.full(shapes[name], declared.default or 1.0, float))
            else:
                parts[name] = declared.form.example(shapes[name])
        return cls._assemble(parts, tuple(static))

    @classmethod
    @functools.cache
    def _outline(cls, dimension: int) -> tuple[Any, Any, Any]:
        """The event's rank and shape, and the shapes of φ."""
        facts = []

        def statistic() -> Any:
            template = cls._template(dimension)
            facts.extend([template._event_rank(), template._event_shape()])
            return jax.tree.map(jnp.asarray, template._statistic(template._example()))

        shapes = jax.eval_shape(statistic)
        return facts[0], facts[1], shapes

    @classmethod
    def _data_rank(cls) -> Any:
        return cls.support.event_rank if isinstance(cls.support, Domain) else cls._outline(2)[0]

    @classmethod
    def _dimension_of_data(cls, x: Any) -> int:
        if not any(declared.rank or declared.static for declared in cls._parameters.values()):
            return 0
        parts = zip(jax.tree.leaves(x), jax.tree.leaves(cls._data_rank()), strict=True)
        sizes = [part.shape[-1] for part, rank in parts if rank]
        return sizes[0] if sizes else cls._dimension_of_statistic(cls._outline(1)[2])

    @classmethod
    def _dimension_of_statistic(cls, statistic: Any) -> int:
        """The dimension that a θ, a mean or a total implies. It may have batch axes."""
        if not any(declared.rank or declared.static for declared in cls._parameters.values()):
            return 0
        return max(map(np.shape, jax.tree.leaves(statistic)), key=len)[-1]

    @classmethod
    def _known_from_data(cls, x: Any) -> dict[str, Any]:
        """Known values that the data themselves show."""
        return {}

    @classmethod
    def _named(cls, role: Role) -> str | None:
        return next((name for name, declared in cls._parameters.items() if declared.role == role), None)

    def _size(self) -> Any:
        name = self._named("size")
        return 1.0 if name is None else self._parts[name]

    def _standardized(self, names: Collection[str]) -> Self:
        """The member with those of these known parameters that may vary by observation at their unit."""
        varying = [self._parameters[name] for name in names if self._parameters[name].role]
        return self._with(**{p.name: jnp.full_like(self._parts[p.name], p.unit) for p in varying})

    # Free coordinates.

    @classmethod
    def _free_names(cls, known: Collection[str] = ()) -> list[str]:
        return [name for name, declared in cls._parameters.items() if not (declared.known or name in known)]

    @classmethod
    def _free_sizes(cls, dimension: int, known: Collection[str] = ()) -> dict[str, int]:
        shapes = cls._parameter_shapes(dimension)
        return {name: cls._parameters[name].form.domain.free_size(shapes[name]) for name in cls._free_names(known)}

    def _free_flags(self, flag: str, known: Collection[str] = ()) -> np.ndarray:
        """For each free coordinate, whether its domain is "logarithmic", or "periodic"."""
        sizes = self._free_sizes(self._dimension, known)
        return np.repeat([getattr(self._parameters[name].form.domain, flag) for name in sizes], [*sizes.values()])

    def _free(self, known: Collection[str] = ()) -> Array:
        forms = {name: self._parameters[name].form for name in self._free_names(known)}
        return jnp.concatenate([form.to_free(self._parts[name]) for name, form in forms.items()])

    def _at_free(self, u: Array, known: Collection[str] = ()) -> Self:
        shapes, start, parts = self._parameter_shapes(self._dimension), 0, {}
        for name, size in self._free_sizes(self._dimension, known).items():
            parts[name] = self._parameters[name].form.from_free(u[start : start + size], shapes[name])
            start += size
        return self._with(**parts)

    # Location families, whose φ is (y, y²) in a coordinate y, are evaluated about a pivot.

    @classmethod
    def _has_pivot(cls) -> bool:
        return cls._named("location") is not None and not isinstance(cls._data_rank(), tuple)

    def _coordinate(self, x: Any) -> Array:
        return x

    def _moments(self, y: Array) -> Any:
        """φ in terms of the coordinate. Its first leaf is y itself."""
        return self._statistic(y)

    @classmethod
    def _place(cls, location: Any) -> Any:
        """A location as a value of the coordinate, which is real though the location may be complex."""
        return location

    def _location(self) -> Any:
        name = self._named("location")
        return 0.0 if name is None else self._place(self._parts[name])

    def _shifted(self, offset: Any) -> Self:
        name = self._named("location")
        return self if name is None else self._with(**{name: self._parts[name] + offset})

    def _centred(self) -> tuple[Self, Any]:
        """The member moved to the origin, and where it was."""
        origin = jax.lax.stop_gradient(self._location()) if self._has_pivot() else 0.0
        return (self._shifted(-origin) if self._has_pivot() else self), origin

    def _translated(self, total: Any, size: Array, offset: Array) -> Any:
        """Σφ(y + offset) from Σφ(y). For a quadratic φ, Taylor's series in y ends after the cross term."""
        first = jax.tree.leaves(total)[0]
        at_offset, slope = jax.jvp(self._moments, (offset,), (first,))
        slope_at_zero = jax.jvp(self._moments, (jnp.zeros_like(offset),), (first,))[1]
        return add(add(total, at_offset, size), add(slope, slope_at_zero, -1))

    # The density.

    def _exponent(self, theta: Any, x: Any) -> Array:
        return _pairing(theta, self._statistic(x)) + self._log_base(x)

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
            return _pairing(theta, statistic) + self._log_base(x)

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
        return _pairing(theta, total) - size * self._partition(theta)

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
        return centred._partition(theta) - _pairing(theta, mean) - self._summed_base(mean, 1.0)

    def _kl(self, other: Self) -> Array:
        """The Bregman divergence of A, or its integral form where the differences would cancel."""
        if self._overrides("_log_peak", Algebra):
            return -other._log_kernel(self._mean_parameters(), self._size())
        centred, origin = self._centred()
        theta = _floats(centred._natural())
        target = _floats((other._shifted(-origin) if self._has_pivot() else other)._natural())
        return mended(_bregman, _bregman_by_curvature, self, theta, target)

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


def _step(theta: Any, target: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(a == b, 0, a - b), target, theta)


def _bregman_and_noise(member: Algebra, theta: Any, target: Any) -> tuple[Array, Array]:
    (here, mean), there = jax.value_and_grad(member._partition)(theta), member._partition(target)
    noise = 8 * jnp.finfo(here.dtype).eps * (jnp.abs(here) + jnp.abs(there) + _magnitude(theta, mean))
    return there - here - _pairing(_step(theta, target), mean), noise


def _bregman(member: Algebra, theta: Any, target: Any) -> tuple[Array, Array]:
    direct, noise = _bregman_and_noise(member, theta, target)
    return direct, direct < 1e10 * noise


def _bregman_by_curvature(member: Algebra, theta: Any, target: Any) -> Array:
    (direct, noise), step = _bregman_and_noise(member, theta, target), _step(theta, target)

    def bend(t: Array) -> Array:
        return inner(step, jax.jvp(jax.grad(member._partition), (add(theta, step, t),), (step,))[1])

    value = taylor_remainder(bend, direct, 5)
    # A rule too coarse for a long step shows itself by disagreeing with the direct form.
    return jnp.where(jnp.abs(value - direct) <= 4 * noise, value, direct)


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


def _pairing(theta: Any, statistic: Any) -> Array:
    """⟨θ, φ⟩, in which 0 × ∞ is 0."""

    def finite(a: Array, b: Array) -> Array:
        return jnp.where(jnp.isinf(a) & (b == 0), 0, a)

    return inner(jax.tree.map(finite, theta, statistic), jax.tree.map(finite, statistic, theta))


def _magnitude(theta: Any, mean: Any) -> Array:
    return _pairing(*jax.tree.map(jnp.abs, (theta, mean)))
