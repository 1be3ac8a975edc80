"""Inference under a named prior, derived from the pair's link. Everything here is written for one element."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from expfam.bayes.conjugate import Conjugate, build
from expfam.bayes.pair import Pair, call, find_pair
from expfam.bayes.predictive import Predictive
from expfam.core.algebra import Algebra
from expfam.core.arrays import add, has_no_nan, inner, select
from expfam.core.averaging import average_under
from expfam.core.batched import Shape, vectorize
from expfam.core.distribution import Distribution
from expfam.core.errors import spoil
from expfam.core.fitting import tilted
from expfam.core.known import Known
from expfam.core.parametrized import ArgumentError
from expfam.core.statistics import Statistics
from expfam.numerics.averages import Estimate
from expfam.numerics.control import corrected, where_needed
from expfam.numerics.elementary import log


class Update(NamedTuple):
    """A prior and its posterior, with their locations measured from `origin`."""

    prior: Any
    posterior: Any
    origin: Any


def linked_kernel(pair: Pair, statistics: Statistics, t: Any, origin: Any) -> Array:
    """⟨θ, φ(D)⟩ − N A(θ), as the affine function of the prior's statistics that the link makes it."""
    theta, partition = call(pair.link, t, statistics._member())
    return inner(theta, statistics._about(origin)) - statistics._parts["size"] * partition


def no_statistics(prior: Any) -> Any:
    return jax.tree.map(lambda leaf: jnp.zeros(leaf.shape), type(prior)._outline(prior._dimension)[2])


def natural_change(pair: Pair, prior: Any, statistics: Statistics, origin: Any) -> Any:
    """The link's transpose of (φ(D), N)."""
    return jax.grad(lambda t: linked_kernel(pair, statistics, t, origin))(no_statistics(prior))


def _update(pair: Pair, prior: Any, statistics: Statistics) -> Update:
    """The one update: the prior's natural parameters gain the link's transpose of (φ(D), N)."""

    def about(origin: Any) -> Update:
        moved = prior._shifted(-origin)
        return Update(moved, tilted(moved, natural_change(pair, prior, statistics, origin)), origin)

    if _takes_squares(pair, prior):
        return Update(prior, _tilted_by_parts(pair, prior, statistics), 0.0)
    if not (pair.likelihood._has_pivot() and prior._named("location")):
        return about(0.0)
    own = jax.lax.stop_gradient(prior._location())
    if prior._tilts_about_any_origin:
        moved, posterior, origin = about(jnp.where(statistics._parts["size"] > 0, statistics._origin(), own))
        # Measured from distant data, a tight posterior's location would be rounded by more than its width.
        step, tight = moved._pull(natural_change(pair, prior, statistics, origin))
        at_own = prior._shifted(-own)
        from_own = Update(at_own, posterior._replace(loc=at_own.loc + step), own)
        return select(tight, from_own, Update(moved, posterior, origin))
    # About the posterior's own location every square is added and none subtracted, so find that first.
    rough = about(statistics._origin())
    found = jax.lax.stop_gradient(rough.origin + rough.posterior._location())
    # That is rounded as the data's location is, which may be coarser than a tight prior's whole width.
    return about(jnp.where(jnp.abs(found - own) < 1e-4 * jnp.abs(rough.origin - own), own, found))


def _takes_squares(pair: Pair, prior: Any) -> bool:
    """Whether the prior is over a Gaussian's covariance alone, and can take in one outer product as a vector."""
    return pair.likelihood._has_pivot() and hasattr(prior, "_with_square")


def _tilted_by_parts(pair: Pair, prior: Any, statistics: Statistics) -> Any:
    """The scatter about the data's mean, and then the mean's own square, which is huge if the known loc is far."""
    size, pivot, (sums, squares) = (statistics._parts[name] for name in ("size", "pivot", "total"))
    step = jax.lax.stop_gradient(sums / jnp.where(size > 0, size, 1))
    # The remainder is zero but for rounding. It carries the derivatives, even at a size of zero.
    cross = jnp.outer(sums - size * step, pivot)
    within = statistics._with(pivot=None, total=(sums, squares - size * jnp.outer(step, step) + (cross + cross.T)))
    return tilted(prior, natural_change(pair, prior, within, 0.0))._with_square(pivot + step, size)


def _log_likelihood(pair: Pair, prior: Any, statistics: Statistics, z: Any, origin: Any) -> Array:
    """log p(D | z)."""
    member = pair.member(statistics._member(), z)
    if _takes_squares(pair, prior):
        # With no location known, the squares stay about the data's mean.
        statistics = statistics._with(known={})
    return statistics._log_likelihood(member, origin)


def _exactly(condition: Array, exact: Any, computed: Any) -> Any:
    """`exact` where the condition holds, with the derivatives of `computed` throughout."""
    return jax.tree.map(lambda e, c: corrected(condition, e, c), exact, computed)


def _log_evidence(pair: Pair, prior: Any, statistics: Statistics) -> Array:
    """Bayes' rule at the posterior's centre, where no two large terms cancel as the normalisers would."""
    prior, posterior, origin = _update(pair, prior, statistics)
    z = jax.lax.stop_gradient(posterior._held_centre())
    value = _log_likelihood(pair, prior, statistics, z, origin) + prior._log_ratio(posterior, z)
    if statistics._member().support.discrete and prior._overrides("_log_nearly_sure", Algebra):
        exact = _if_nearly_sure(pair, *jax.lax.stop_gradient((prior, statistics, value)))
        value = _exactly(jnp.isfinite(value), exact, value)
    return _exactly(statistics._parts["count"] == 0, 0.0, value)


def _if_nearly_sure(pair: Pair, prior: Any, statistics: Statistics, value: Array) -> Array:
    """Counts that were almost certain have a tiny log evidence, which the terms of Bayes' rule would round."""
    constant, change = jax.value_and_grad(lambda t: linked_kernel(pair, statistics, t, 0.0))(no_statistics(prior))

    def careful() -> Array:
        found = prior._log_nearly_sure(change)
        return jnp.where(jnp.isnan(found), value, found)

    without_base = statistics._parts["log_base"] + constant == 0
    return where_needed(without_base & (value > -0.01) & (statistics._parts["count"] > 0), careful, value)


class Linked(Conjugate):
    """A model whose prior is of a named conjugate family."""

    @property
    def _pair(self) -> Pair:
        return find_pair(self.likelihood, type(self._parts["prior"]))

    def _named_prior(self) -> Any:
        return self._parts["prior"]

    def _log_prior(self, z: Any) -> Array:
        return self._named_prior()._log_prob(z)

    def _updated(self) -> Update:
        return _update(self._pair, self._named_prior(), self.statistics)

    def _posterior(self) -> Any:
        prior, (_, posterior, origin) = self._named_prior(), self._updated()
        return _exactly(self.statistics._parts["count"] == 0, prior, posterior._shifted(origin))

    def _pseudo_counts(self) -> tuple[Array, Any]:
        pair, held = self._pair, self._parts["known"]._parts
        seen = self.statistics._in_terms_of(held)
        if pair.pseudo_counts is None:
            return seen
        return add(seen, call(pair.pseudo_counts, self._named_prior(), self._textbook_member()))

    def _textbook_member(self) -> Any:
        """The known values that ν and τ refer to: the model's, and the unit of any that come with the data."""
        return self._member()._standardized(set(self._pair.known) - set(self._parts["known"]._parts))

    def _log_normalizer(self) -> Array:
        pair, posterior, (nu, tau) = self._pair, self._posterior(), self._pseudo_counts()
        z = jax.lax.stop_gradient(posterior._held_centre())

        def natural(z: Any) -> Any:
            return pair.member(self._textbook_member(), z)._natural()

        # Where h(θ) is not 1 it is the prior's own factor, which its log density at τ = τ₀ gives.
        theta, member = natural(z), self._textbook_member()
        value = inner(theta, tau) - nu * member._partition(theta) - posterior._log_prob(z)
        if pair.pseudo_counts is None:
            return value + self._log_prior(z)
        if jnp.ndim(jax.tree.leaves(z)[0]) == 0 and not isinstance(z, tuple):
            slopes = jax.tree.leaves(jax.jvp(natural, (z,), (jnp.ones_like(z),))[1])
            return value + log(sum(slope**2 for slope in slopes)) / 2
        at_zero = call(pair.link, no_statistics(posterior), member)
        return posterior._partition(posterior._natural()) + inner(at_zero[0], tau) - nu * at_zero[1]

    def _log_evidence(self) -> Array:
        return _log_evidence(self._pair, self._named_prior(), self.statistics)

    def _log_predictive(self, new: Statistics) -> Array:
        if not (self.likelihood._has_pivot() and self._named_prior()._named("location")):
            return _log_evidence(self._pair, self._posterior(), new)
        # Moving the posterior back from its origin would round its location.
        _, posterior, origin = self._updated()
        return _log_evidence(self._pair, posterior, new._with(pivot=new._parts["pivot"] - origin))

    def _predictive(self, given: Known) -> Any:
        if self._pair.predictive is None:
            return Predictive._of_model(self, given)
        return call(self._pair.predictive, self._posterior(), self._member(given))

    def _expected_log_likelihood(self, new: Statistics) -> Array:
        """The log-likelihood is affine in t(z), so its mean is its value at some z plus the slope's share."""
        pair, (_, posterior, origin) = self._pair, self._updated()
        z = jax.lax.stop_gradient(posterior._held_centre())
        gap = add(posterior._mean_parameters(), posterior._statistic(z), -1)
        if _takes_squares(pair, posterior):  # the centre has the mean precision, and huge squares would find rounding
            gap = gap[0], _exactly(jnp.asarray(True), 0.0, gap[1])
        return _log_likelihood(pair, posterior, new, z, origin) + inner(
            natural_change(pair, posterior, new, origin), gap
        )

    def _expectation(self, f: Callable[[Any], Any], given: Known) -> Estimate:
        (_, posterior, origin), known = self._updated(), self._member(given)
        moves = bool(self.likelihood._has_pivot() and posterior._named("location"))

        def of_value(z: Any) -> Any:
            member = self._pair.member(known, z)
            return f(member._shifted(origin) if moves else member)

        return average_under(posterior, of_value)

    def _map_member(self, given: Known) -> Any:
        mode = self._posterior()._mode()
        member = self._pair.member(self._member(given), mode)
        return spoil(member, has_no_nan(mode) & member._is_valid())

    def _sample(self, given: Known, key: Array, shape: Shape) -> Any:
        posterior = self.posterior

        def member(model: Linked, given: Known, z: Any) -> Any:
            return model._pair.member(model._member(given), z)

        return vectorize(member, (self, given, posterior.sample(key, shape)), (0, 0, posterior._facts()[0]))


@build.register
def _(prior: Distribution, likelihood: Any, batch_shape: Shape, event_shape: Any, known: dict) -> Linked:
    pair = find_pair(likelihood, type(prior))
    for keyword in known.keys() & likelihood._keywords.keys():
        if likelihood._keywords[keyword].name in pair.over:
            raise ArgumentError(f"a {type(prior).__name__} prior is over {keyword}, so it cannot be given as known")
    dimension = pair.dimension(prior) if pair.dimension else prior._dimension
    return Linked._create((likelihood,), prior, dimension, pair.known, batch_shape, event_shape, known)
