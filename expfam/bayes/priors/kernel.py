"""Prior times likelihood, unnormalised, as a density over a family's members. Written for one element."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.bayes.conjugate import Conjugate
from expfam.bayes.heavy_tails import PROBES, Probed, along_axes
from expfam.bayes.priors.chart import Chart
from expfam.bayes.priors.kinds import Flat, Jeffreys, NaturalPrior
from expfam.core.algebra import Algebra
from expfam.core.arrays import add, scale, select
from expfam.core.averaging import average_over
from expfam.core.batched import Batched, Shape
from expfam.core.domains import Interval
from expfam.core.errors import spoil
from expfam.core.fitting import most_likely
from expfam.core.known import Known
from expfam.core.law import Law
from expfam.core.statistics import Statistics
from expfam.core.summarizing import from_aggregates
from expfam.numerics import quadrature
from expfam.numerics.averages import Estimate, average, tolerance
from expfam.numerics.elementary import log
from expfam.numerics.hermite import near_gaussian
from expfam.numerics.line import locate
from expfam.numerics.newton import maximize
from expfam.numerics.table import Table

OfMember = Callable[[Any], Any]


class Kernel(Batched):
    """Its parts are the prior, the statistics, and a member that holds the known values that ν and τ refer to."""

    @staticmethod
    def of(model: Conjugate, given: Known | None = None) -> "Kernel":
        prior, statistics, held = model._parts["prior"], model.statistics, model._parts["known"]._parts
        recorded, declared = statistics._parts["known"], model.likelihood._parameters
        stated = model._member(given)._parts
        fixed = {n: select(statistics.count > 0, recorded[n], stated[n]) for n in recorded if not declared[n].role}
        member = model._member()._standardized(recorded.keys() - held.keys())._with(**fixed)
        statistics = statistics._with(known={name: member._parts[name] for name in recorded})
        kind = OneParameter if "law" in prior._parts else Surface
        return kind._assemble({"prior": prior, "member": member, "statistics": statistics})

    @property
    def _batch_rank(self) -> int:
        return self._parts["statistics"]._batch_rank

    @property
    def _dtype(self) -> Any:
        return self._parts["prior"]._dtype

    @property
    def known(self) -> tuple[str, ...]:
        return tuple(self._parts["statistics"]._parts["known"])

    def pseudo_data(self) -> Statistics | None:
        """ν and τ, as the statistics of the data that they stand for."""
        parts, member, pivot = self._parts["prior"]._parts, self._parts["member"], None
        if "nu" not in parts:
            return None
        if "member" in parts:
            centred, origin = parts["member"]._centred()
            total, pivot = scale(centred._mean_parameters(), parts["nu"]), origin if member._has_pivot() else None
            size = member._named("size")
            member = member._with(**{size: centred._size()}) if size else member
        else:
            total = parts["tau"]
        return from_aggregates(member, self.known, parts["nu"], total, pivot, 0.0)

    def dressed(self, found: Any, member: Any) -> Any:
        """The parameters that were found, with the known values of another member."""
        return member._with(**{name: found._parts[name] for name in member._free_names(self.known)})

    def log_mass(self, factor: OfMember | None = None) -> Estimate:
        """The log of the integral, with `factor(member)` added to the log of the integrand."""
        raise NotImplementedError

    def log_terms(self) -> tuple[Any, Array]:
        """A member in the bulk, and there the terms of the log integrand that stand for ⟨θ, τ⟩ − ν A(θ)."""
        raise NotImplementedError

    def average(self, f: OfMember) -> Estimate:
        raise NotImplementedError

    def nodes(self) -> tuple[Any, Array]:
        """A batch of members, and normalised log weights."""
        raise NotImplementedError

    def probed(self) -> Probed:
        """Members across the prior's whole range, however little mass they have."""
        raise NotImplementedError

    def mode(self) -> Any:
        """The member of highest density, in the coordinates that the prior is stated in."""
        raise NotImplementedError

    def draw(self, key: Array, count: int) -> Any:
        raise NotImplementedError


class Surface(Kernel):
    """The kernel of a prior over every parameter that is not known."""

    def log_mass(self, factor: OfMember | None = None) -> Estimate:
        view = View(self)
        rule = view.rule(factor)
        dimensions = len(view.chart.origin)
        # Sampling cannot see that an integrand grows without end, but the search for its peak can.
        lost = jnp.any(jnp.isnan(rule.mode)) & (dimensions > 3)
        return Estimate(rule.log_integral, jnp.where(lost, jnp.inf, rule.error), tolerance(dimensions))

    @property
    def may_be_near_gaussian(self) -> bool:
        """With h(θ) = 1 the density is log-concave in θ, so no second peak can hide from a small rule."""
        prior, member = self._parts["prior"], self._parts["member"]
        plain = isinstance(prior, NaturalPrior) and prior.log_base_measure is None
        sizes = member._free_sizes(self._parts["statistics"]._static[1], self.known)
        return plain and sum(sizes.values()) <= 3 and not any(member._parameters[n].form.domain.periodic for n in sizes)

    def quick_log_mass(self) -> Estimate:
        view = View(self)
        promising = self._parts["prior"]._parts["nu"] + self._parts["statistics"].count >= 8
        return Estimate(*near_gaussian(view.log_density, view.chart.origin, promising), jnp.asarray(tolerance(1)))

    def log_terms(self) -> tuple[Any, Array]:
        view = View(self)
        return view.member(view.chart.origin), view.log_terms(view.chart.at(view.chart.origin))

    def average(self, f: OfMember) -> Estimate:
        view = View(self)
        return average(lambda u: f(view.member(u)), view.log_density, view.chart.origin, view.chart.periodic)

    def nodes(self) -> tuple[Any, Array]:
        view = View(self)
        rule = view.rule()
        return jax.vmap(view.member)(rule.points), rule.log_weights

    def probed(self) -> Probed:
        view = View(self)
        offset = view.chart.offset()
        return along_axes(offset, lambda u: (view.member(u - offset), view.log_density(u - offset)))

    def mode(self, in_theta: bool = False) -> Any:
        prior, view = self._parts["prior"], View(self)
        plain = isinstance(prior, NaturalPrior) and prior.log_base_measure is None
        if plain or (isinstance(prior, Flat) and not in_theta):
            return most_likely(view.pooled)
        in_variance = isinstance(prior, Jeffreys) and prior.independent and not in_theta
        spread = self._parts["member"]._named("scale")

        def log_measure(u: Array) -> Array:
            if not in_variance:
                return view.chart.log_natural(u)
            is_deviation = spread is not None and spread not in self.known
            return view.chart.log_flat(u) + (jnp.sum(log(view.chart.at(u)._parts[spread])) if is_deviation else 0)

        peak = maximize(lambda u: view.log_density(u) - log_measure(u), view.chart.origin)
        return spoil(view.member(peak.point), peak.converged)

    def draw(self, key: Array, count: int) -> Any:
        view = View(self)
        rule = view.rule()
        return jax.vmap(view.member)(quadrature.carried(rule, quadrature.draw(view.log_density, rule, key, (count,))))


class View:
    """A `Surface` in a chart about its bulk. A free location is measured from `origin`."""

    def __init__(self, kernel: Kernel, centre: Any = None) -> None:
        self._prior, member, self._data = (kernel._parts[name] for name in ("prior", "member", "statistics"))
        self._pseudo, self.pooled = kernel.pseudo_data(), self._data
        if self._pseudo is not None:
            size = self._pseudo._parts["size"] + self._data._parts["size"]
            pivot = self._data._common_pivot(self._pseudo, 1, size) if member._has_pivot() else None
            total = add(self._pseudo._about(pivot), self._data._about(pivot))
            self.pooled = self._data._with(size=size, total=total, pivot=pivot)
        self.origin = jax.lax.stop_gradient(self.pooled._origin())
        if centre is None:
            centre = most_likely(jax.lax.stop_gradient(self.pooled))
        self.chart = Chart(kernel.dressed(self._moved(centre, -self.origin), member), kernel.known)

    def member(self, u: Array) -> Any:
        return self._moved(self.chart.at(u), self.origin)

    def log_terms(self, member: Any) -> Array:
        if self._pseudo is None or not (self._data._is_sharp or member._overrides("_log_kernel", Algebra)):
            return self.pooled._log_likelihood(member, self.origin)
        data = self._data._log_likelihood(member, self.origin)
        if self._prior.log_base_measure is None:
            return data + self._pseudo._log_likelihood(member, self.origin)
        # Beside an h(θ), ν and τ need not be the statistics of any data, which a family's shortcut assumes.
        total, size = self._pseudo._about(self.origin), self._pseudo._parts["size"]
        return data + Algebra._log_kernel(member._standardized(self.chart.known), total, size)

    def log_prior(self, u: Array) -> Array:
        """log h, as a density in the chart."""
        if isinstance(self._prior, Jeffreys):
            return self.chart.log_jeffreys(u, self._prior.independent)
        if isinstance(self._prior, Flat):
            return self.chart.log_flat(u)
        base = self._prior.log_base_measure
        return self.chart.log_natural(u) + (0 if base is None else jnp.reshape(base(self.member(u)._natural()), ()))

    def log_density(self, u: Array) -> Array:
        return self.log_terms(self.chart.at(u)) + self.log_prior(u)

    def rule(self, factor: OfMember | None = None) -> quadrature.Rule:
        def log_f(u: Array) -> Array:
            return self.log_density(u) + (0 if factor is None else factor(self.member(u)))

        return quadrature.integrate(log_f, self.chart.origin, periodic=self.chart.periodic)

    def _moved(self, member: Any, offset: Any) -> Any:
        return member._shifted(offset) if member._has_pivot() else member


class OneParameter(Kernel):
    """The kernel of a scalar law over one parameter. It may have edges, several peaks, or only points."""

    @property
    def support(self) -> Any:
        own, allowed = self._parts["prior"]._parts["law"].support, self._domain
        if not (isinstance(own, Interval) and isinstance(allowed, Interval)):
            return own
        return Interval(_tighter(own.low, allowed.low, 1), _tighter(own.high, allowed.high, -1))

    def member(self, x: Array) -> Any:
        return self._parts["member"]._replace(**{self._parts["prior"]._static[1]: x})

    def log_shape(self, x: Array) -> Array:
        """The log integrand, less a constant that may be costly."""
        inside = self._domain.covers(x) if isinstance(self.support, Interval) else self._domain.contains(x)
        member = self.member(jnp.where(inside, x, self._domain.example(())))
        value = self._parts["prior"]._parts["law"]._log_shape(x) + self._parts["statistics"]._log_likelihood(member)
        return jnp.where(inside, value, -jnp.inf)

    def log_constant(self) -> Array:
        law = self._parts["prior"]._parts["law"]
        if not isinstance(law, Algebra) or law._overrides("_partition", Algebra):
            return jnp.zeros(())
        return -law._partition(law._natural())

    def log_mass(self, factor: OfMember | None = None) -> Estimate:
        found = self._integrator(factor)
        return Estimate(found.log_total + self.log_constant(), jnp.asarray(found.error), tolerance(1))

    def log_terms(self) -> tuple[Any, Array]:
        member = self.member(self._domain.example(()))
        return member, self._parts["statistics"]._log_likelihood(member)

    def average(self, f: OfMember) -> Estimate:
        return average_over(self.support, self.log_shape, lambda x: f(self.member(x)), self.support.example(()))

    def nodes(self) -> tuple[Any, Array]:
        found = self._integrator()
        log_weights = jax.nn.log_softmax(found.log_masses)
        # Far out in the tails, a member's own methods may overflow.
        alive = log_weights > 4 * math.log(jnp.finfo(log_weights.dtype).eps)
        points = jnp.where(alive, found.nodes, found.nodes[jnp.argmax(log_weights)])
        return jax.vmap(self.member)(points), jnp.where(alive, log_weights, -jnp.inf)

    def probed(self) -> Probed:
        support, points = self.support, self.support.points()
        if points is None and support.discrete:
            points = jnp.clip(np.arange(len(PROBES), dtype=float), support.low, support.high)
        elif points is None:
            points = support.from_free(jnp.asarray(PROBES), PROBES.shape)
        return jax.vmap(jax.vmap(lambda x: (self.member(x), self.log_shape(x))))(points[None])

    def mode(self) -> Any:
        member = self.member(self._shape._mode())
        return spoil(member, member._is_valid())

    def draw(self, key: Array, count: int) -> Any:
        return jax.vmap(self.member)(self._shape._sample(key, (count,)))

    @property
    def _domain(self) -> Any:
        return self._parts["member"]._keywords[self._parts["prior"]._static[1]].form.domain

    @property
    def _shape(self) -> "_Shape":
        return _Shape._assemble({"kernel": self})

    def _integrator(self, factor: OfMember | None = None) -> Any:
        def log_f(x: Array) -> Array:
            return self.log_shape(x) + (0 if factor is None else factor(self.member(x)))

        support, points = self.support, self.support.points()
        return locate(log_f, support.low, support.high, support.discrete) if points is None else Table(log_f, points)


class _Shape(Law):
    """The law of the one parameter, whose mode and draws need no normaliser."""

    @property
    def support(self) -> Any:  # type: ignore[override]
        return self._parts["kernel"].support

    @property
    def _batch_rank(self) -> int:
        return 0

    def _event_shape(self) -> Shape:
        return ()

    def _log_shape(self, x: Array) -> Array:
        return self._parts["kernel"].log_shape(x)


def _tighter(a: Any, b: Any, sign: int) -> Any:
    """The inner of two lower (+1) or upper (−1) bounds. One that is a Python number stays so."""
    if isinstance(a, int | float) and isinstance(b, int | float):
        return sign * max(sign * a, sign * b)
    return sign * jnp.maximum(sign * a, sign * b)
