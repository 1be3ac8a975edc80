"""The model whose normalisers are integrals. Each public method is built from one compiled integration."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.bayes.conjugate import Conjugate
from expfam.bayes.priors.kernel import Kernel, OneParameter, Surface
from expfam.bayes.priors.posteriors import NaturalPosterior, ParameterPosterior, draw_members
from expfam.bayes.priors.predictive import NumericalPredictive
from expfam.core.arrays import add, all_of, has_no_nan, inner, narrow, widen
from expfam.core.batched import Shape, vectorize
from expfam.core.errors import FitError, at_index, failed, first_index, is_traced, spoil
from expfam.core.known import Known
from expfam.core.statistics import Statistics
from expfam.numerics.averages import Estimate


@functools.partial(jax.jit, static_argnums=0)
def in_full(function: Callable[..., Any], *arguments: Any) -> Any:
    """Map a function over the batch, and keep the widest precision: its results are yet to be subtracted."""
    return vectorize(function, widen(arguments))


class Numerical(Conjugate):
    """A model under `NaturalPrior`, or under `Jeffreys` or `Flat` where the posterior has no name."""

    @property
    def posterior(self) -> Any:
        """p(θ | D): a law of θ, or of the one parameter that the prior is over."""
        kernel = in_full(_posterior_kernel, self)
        kind = ParameterPosterior if isinstance(kernel, OneParameter) else NaturalPosterior
        return kind._assemble({"kernel": self._narrowed(kernel), "log_mass": _checked_mass(kernel)})

    def integration_error(self) -> Array:
        """The estimated error of `log_normalizer()`, for each batch element. It is large where that diverges.

        The error of an evidence is at most this plus that of the model without data.

        >>> print(ef.Conjugate(ef.Poisson, ef.NaturalPrior(1.0, 1.0)).integration_error() < 1e-6)
        True
        """
        return _log_mass(in_full(_posterior_kernel, self)).error

    def log_normalizer(self) -> Array:
        return narrow(_checked_mass(in_full(_posterior_kernel, self)) + in_full(_textbook_offset, self), self._dtype)

    def log_evidence(self) -> Array:
        self.statistics._check_determined()
        before, after = in_full(_around_data, self)
        # A prior that the whole batch shares is integrated once.
        held, recorded = self._parts["known"]._parts, self.statistics._parts["known"]
        alike = all(self._copied()) and not held and all(self.likelihood._parameters[n].role for n in recorded)
        mass = _shared_log_mass(before) if alike and np.prod(self.batch_shape) > 1 else _log_mass(before)
        return narrow(_log_ratio(_log_mass(after), mass, "prior", self.statistics.count), self._dtype)

    def log_predictive(self, x: Any, **options: Any) -> Array:
        new = self._read((x,), options)
        new._check_determined()
        return self._log_predictive(new)

    def expected_log_prob(self, x: Any, **known: Any) -> Array:
        return self._if_proper(super().expected_log_prob(x, **known))

    def sample(self, key: Array, shape: int | Shape = (), **known: Any) -> Any:
        members = super().sample(key, shape, **known)
        return spoil(members, jnp.broadcast_to(self._is_proper(), members.batch_shape))

    def map(self, *, strict: bool = True, **known: Any) -> Any:
        prior = self._parts["prior"]
        if "nu" in prior._parts and prior.log_base_measure is None:
            return super().map(strict=strict, **known)  # proper from the start
        proper = self._is_proper(strict)
        members = super().map(strict=strict, **known)
        return spoil(members, jnp.broadcast_to(proper, members.batch_shape))

    def predictive(self, **known: Any) -> Any:
        given = self._next_known(known)
        kernel, member = in_full(_for_next, self, given)
        log_mass = _checked_mass(kernel)
        return NumericalPredictive._assemble({"kernel": self._narrowed(kernel), "member": member, "log_mass": log_mass})

    def _narrowed(self, kernel: Kernel) -> Kernel:
        """The kernel with its prior back in the dtype that sets that of the answers."""
        return kernel._with(prior=narrow(kernel._parts["prior"], self._dtype))

    def _is_proper(self, strict: bool = True) -> Array:
        return ~jnp.isnan(_checked_mass(in_full(_posterior_kernel, self), strict))

    def _if_proper(self, values: Array) -> Array:
        return spoil(values, jnp.broadcast_to(self._is_proper(), values.shape))

    # For one element, which the methods above can also take.

    def _posterior(self) -> Any:
        return self.posterior

    def _log_normalizer(self) -> Array:
        return self.log_normalizer()

    def _log_evidence(self) -> Array:
        return self.log_evidence()

    def _log_predictive(self, new: Statistics) -> Array:
        anchored = self._with(statistics=_without_base(self.statistics))
        after = anchored._holding(anchored.statistics + new)
        # Without known values, the kernel before the new data is the same for all of them.
        if new._parts["known"]:
            before, after = in_full(_around_more, anchored, after)
        else:
            before, after = in_full(_posterior_kernel, self), in_full(Kernel.of, after)
        return narrow(_log_ratio(_log_mass(after), _log_mass(before), "posterior", new.count), self._dtype)

    def _predictive(self, given: Known) -> Any:
        kernel, member = _for_next(self, given)
        return NumericalPredictive._assemble({"kernel": kernel, "member": member, "log_mass": _checked_mass(kernel)})

    def _pseudo_counts(self) -> tuple[Array, Any]:
        held, pseudo = self._parts["known"]._parts, Kernel.of(self).pseudo_data()
        seen = self.statistics._in_terms_of(held)
        return seen if pseudo is None else add(seen, pseudo._in_terms_of(held))

    def _expected_log_likelihood(self, new: Statistics) -> Array:
        members, log_weights = _posterior_kernel(self).nodes()
        values = jax.vmap(new._log_likelihood)(members)
        return jnp.sum(jnp.exp(log_weights) * values)

    def _expectation(self, f: Callable[[Any], Any], given: Known) -> Estimate:
        kernel, member = _for_next(self, given)
        return kernel.average(lambda found: f(kernel.dressed(found, member)))

    def _map_member(self, given: Known) -> Any:
        kernel, member = _for_next(self, given)
        return kernel.dressed(kernel.mode(), member)

    def _sample(self, given: Known, key: Array, shape: Shape) -> Any:
        kernels, members = vectorize(_for_next, (self, given))
        return vectorize(Kernel.dressed, (kernels, draw_members(kernels, key, shape + kernels.batch_shape), members))


def _without_base(statistics: Statistics) -> Statistics:
    """A posterior has no use for Σ log h, which aggregates may have left open."""
    return statistics._with(log_base=0 * statistics._parts["count"])


def _posterior_kernel(model: Conjugate, given: Known | None = None) -> Kernel:
    return Kernel.of(model._with(statistics=_without_base(model.statistics)), given)


def _for_next(model: Conjugate, given: Known) -> tuple[Kernel, Any]:
    return _posterior_kernel(model, given), model._member(given)


def _around_data(model: Conjugate) -> tuple[Kernel, Kernel]:
    after = Kernel.of(model)
    statistics = after._parts["statistics"]
    nothing = jax.tree.map(jnp.zeros_like, statistics)._with(known=statistics._parts["known"])
    return after._with(statistics=nothing), after


def _around_more(model: Conjugate, later: Conjugate) -> tuple[Kernel, Kernel]:
    """The kernels before and after more data, under the known values that the later one has seen."""
    after = Kernel.of(later)
    return after._with(statistics=model.statistics._with(known=after._parts["statistics"]._parts["known"])), after


def _textbook_offset(model: Conjugate) -> Array:
    """⟨θ, τ⟩ − ν A(θ) less the terms that stand for it in the kernel: a constant."""
    (member, terms), (nu, tau) = _posterior_kernel(model).log_terms(), model._pseudo_counts()
    theta = member._natural()
    return inner(theta, tau) - nu * member._partition(theta) - terms


def _log_mass(kernels: Kernel) -> Estimate:
    """A large batch first tries a rule that is many times faster, and that suffices once there are some data."""
    if not (isinstance(kernels, Surface) and kernels.may_be_near_gaussian and np.prod(kernels.batch_shape) >= 32):
        return _fitted_log_mass(kernels)
    quick, enough = _quick_log_mass(kernels)
    return _either(enough, lambda: quick, lambda: _fitted_log_mass(kernels))


def _either(flag: Array, chosen: Callable[[], Estimate], otherwise: Callable[[], Estimate]) -> Estimate:
    """On a concrete flag, the branch that is not taken is not compiled."""
    return jax.lax.cond(flag, chosen, otherwise) if is_traced(flag) else (chosen if flag else otherwise)()


@jax.jit
def _quick_log_mass(kernels: Surface) -> tuple[Estimate, Array]:
    found = vectorize(Surface.quick_log_mass, (kernels,))
    return found, jnp.all(found.error < found.tolerance / 2)


@jax.jit
def _fitted_log_mass(kernels: Kernel) -> Estimate:
    def one(kernel: Kernel) -> Estimate:
        found = kernel.log_mass()
        sound = has_no_nan([kernel._parts["prior"], kernel._parts["member"], kernel._parts["statistics"].count])
        return Estimate(spoil(found.value, sound), spoil(found.error, sound), jnp.asarray(found.tolerance))

    return vectorize(one, (kernels,))


def _shared_log_mass(kernels: Kernel) -> Estimate:
    first, same = _first(kernels)

    def once() -> Estimate:
        return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, kernels.batch_shape), _log_mass(first))

    return _either(same, once, lambda: _fitted_log_mass(kernels))


@jax.jit
def _first(kernels: Kernel) -> tuple[Kernel, Array]:
    first = jax.tree.map(lambda leaf: leaf[(0,) * kernels._batch_rank], kernels)
    return first, jnp.all(vectorize(lambda a, b: all_of(jnp.equal, a, b), (kernels, first)))


def _accurate(mass: Estimate, answer: Array) -> Array:
    """Whether the error is within the tolerance, or within the rounding of an answer that is itself huge."""
    rounding = 64 * jnp.finfo(answer.dtype).eps * jnp.abs(answer)
    return mass.error <= mass.tolerance + jnp.where(mass.error < 0.1, jnp.nan_to_num(rounding, posinf=0), 0)


def _refuse(mass: Estimate, accurate: Array, what: str) -> None:
    if is_traced(accurate):
        return
    missed = ~np.asarray(accurate) & ~np.isnan(np.asarray(mass.error))
    if missed.any():
        error, allowed = (np.broadcast_to(part, missed.shape)[first_index(missed)] for part in mass[1:])
        raise FitError(
            f"the {what}{at_index(missed)} is improper, or too irregular to normalise: its integral has an estimated "
            f"error of {error:.1g}, and the tolerance is {allowed:g}. "
            + ("An evidence needs a proper prior." if what == "prior" else "Add data, or use a firmer prior.")
        )


def _checked_mass(kernels: Kernel, strict: bool = True) -> Array:
    mass = _log_mass(kernels)
    value, accurate = _judged(mass)
    if strict and failed(~jnp.all(accurate)):
        _refuse(mass, accurate, "posterior")
    return value


@jax.jit
def _judged(mass: Estimate) -> tuple[Array, Array]:
    accurate = _accurate(mass, mass.value)
    return spoil(mass.value, accurate), accurate


def _log_ratio(after: Estimate, before: Estimate, what: str, count: Array) -> Array:
    value, first, second = _compared(after, before, count)
    _refuse(before, first, what)
    _refuse(after, second, "posterior")
    return value


@jax.jit
def _compared(after: Estimate, before: Estimate, count: Array) -> tuple[Array, Array, Array]:
    value = after.value - before.value
    first, second = _accurate(before, value), _accurate(after, value)
    return spoil(value - jax.lax.stop_gradient(jnp.where(count == 0, value, 0)), first & second), first, second
