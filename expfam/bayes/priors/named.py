"""Jeffreys' and the flat prior as members, often improper, of a named conjugate family.

Such a prior's log density is ⟨η, t(z)⟩ in the family's statistics t. Its gradient at a few points gives η, and
shows whether there is one. The pair's link then updates η as it does any natural parameter.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from expfam.bayes.conjugate import Conjugate
from expfam.bayes.linked import Linked, Update, natural_change, no_statistics
from expfam.bayes.pair import PAIRS, Pair
from expfam.bayes.priors.chart import Chart, on_host
from expfam.bayes.priors.kernel import Kernel
from expfam.bayes.priors.kinds import Flat
from expfam.core.arrays import add, has_no_nan, inner
from expfam.core.batched import Shape
from expfam.core.errors import FitError, at_index, failed, spoil
from expfam.core.fitting import at_natural
from expfam.core.known import Known
from expfam.core.parametrized import evaluate
from expfam.core.volumes import log_det, log_volume


def _slopes(pair: Pair, prior: Any, size: int, member: Any, w: Array) -> tuple[Array, Array, Array]:
    """At free coordinates w of z: the gradients of the prior's log density in z and of t, and how z drives the rest."""
    template, known = pair.prior._template(size), pair.known
    support, shape = template.support, template._event_shape()
    chart = Chart(member._at_free(jnp.zeros_like(w), known), known)
    order = np.argsort([member._free_names(known).index(name) for name in chart.owners], kind="stable").argsort()

    def coordinates(w: Array) -> Array:
        return pair.member(member, support.from_free(w, shape))._free(known)[order]

    def log_density(w: Array) -> tuple[Array, Array]:
        u, jacobian = coordinates(w), jax.jacfwd(coordinates)(w)
        own = chart.log_flat(u) if isinstance(prior, Flat) else chart.log_jeffreys(u, prior.independent)
        base = template._log_base(support.from_free(w, shape))
        return own + log_det(jacobian) - log_volume(support, w, shape) - base, jnp.sum(jacobian)

    slope, drive = jax.grad(log_density, has_aux=True)(w)
    return slope, jax.jacfwd(lambda w: ravel_pytree(template._statistic(support.from_free(w, shape)))[0])(w).T, drive


def _rounded(eta: Any) -> Any:
    """The exponents of these priors are mostly halves, and should come out exactly so."""
    halves = (2 * eta).round() / 2
    return eta + (abs(eta - halves) < np.finfo(eta.dtype).eps ** 0.5) * (halves - eta)


class Match:
    """A pair whose prior's family includes a default prior, for members of some dimension."""

    def __init__(self, pair: Pair, prior: Any, dimension: int) -> None:
        self.pair, self._prior, likelihood = pair, prior, pair.likelihood
        self.size = dimension if any(p.rank or p.static for p in pair.prior._parameters.values()) else 0
        count = sum(likelihood._free_sizes(dimension, pair.known).values())
        width = sum(leaf.size for leaf in jax.tree.leaves(pair.prior._outline(self.size)[2]))
        self._points = np.random.default_rng(0).uniform(-1, 1, (width // count + 3, count)) / count**0.5

        def probe(shift: Array, w: Array) -> tuple[Array, Array, Array]:
            return _slopes(pair, prior, self.size, _varied(likelihood._template(dimension), pair.known, shift), w)

        shifts = np.array([0.3, 0.8] if pair.known else [0.0])
        slopes, design, drive = on_host(jax.vmap(jax.vmap(probe, (None, 0)), (0, None)), shifts, self._points)
        slopes, design = slopes.reshape(len(shifts), -1), design[0].reshape(-1, width)
        noise = float(np.finfo(slopes.dtype).eps) ** 0.5
        self._solver = np.linalg.pinv(design, noise)
        found = slopes @ self._solver.T
        self.holds = bool(np.all(np.abs(found @ design.T - slopes) < noise * (1 + np.abs(slopes))))
        self.drive = float(drive[0].mean())
        self._constant = _rounded(found[0]) if np.allclose(found[0], found[-1], noise, noise) else None

    def natural(self, member: Any) -> Any:
        """η, under the known values of a member."""
        eta = self._constant
        if eta is None:
            slopes = jax.vmap(lambda w: _slopes(self.pair, self._prior, self.size, member, w)[0])(self._points)
            eta = jnp.matmul(self._solver, slopes.ravel(), precision="highest")
        return ravel_pytree(no_statistics(self.pair.prior._template(self.size)))[1](jnp.asarray(eta))


def _varied(member: Any, known: list[str], shift: Array) -> Any:
    """The member with known values that are nothing special, and differ with the shift."""
    parts, shapes = {}, member._parameter_shapes(member._dimension)
    for name in known:
        declared = member._parameters[name]
        if declared.form.domain.discrete:
            parts[name] = member._parts[name] + 1 + jnp.round(shift)
        elif not declared.role:
            parts[name] = declared.form.from_free(declared.form.to_free(member._parts[name]) + shift, shapes[name])
    return member._with(**parts)


@functools.cache
def _match(pair: Pair, kind: Any, static: tuple, dimension: int) -> Match:
    return Match(pair, kind._assemble({}, static), dimension)


def find_match(likelihood: Any, prior: Any, dimension: int, known: set[str]) -> Match | None:
    """Of a pair over a variance and one over a precision, it is the first: the one whose value rises with the scale."""
    free = set(likelihood._free_names(known))
    pairs = [pair for (family, _), pair in PAIRS.items() if family is likelihood and set(pair.over) == free]
    matches = [
        _match(pair, prior.__class__, prior._static, dimension) for pair in pairs if _comparable(pair, dimension)
    ]
    return max((match for match in matches if match.holds), key=lambda match: match.drive, default=None)


def _comparable(pair: Pair, dimension: int) -> bool:
    """Whether the prior's values have as many free coordinates as the parameters that they stand for."""
    if not (isinstance(pair, Pair) and hasattr(pair.prior, "_template")):
        return False
    rank = any(p.rank or p.static for p in pair.prior._parameters.values())
    own = pair.prior._outline(dimension if rank else 0)[1]
    support = jax.eval_shape(lambda: _free_example(pair.prior._template(dimension if rank else 0), own))
    return support.size == sum(pair.likelihood._free_sizes(dimension, pair.known).values())


def _free_example(template: Any, shape: Any) -> Array:
    return jnp.zeros(template.support.free_size(shape))


class Named(Linked):
    """A model under `Jeffreys` or `Flat` whose posterior is of a named family. Its second fact is that family."""

    @property
    def _pair(self) -> Pair:
        return PAIRS[self._static[0]]

    def log_evidence(self) -> Array:
        improper = evaluate(_has_proper_prior, (), self) == 0
        if failed(jnp.any(improper)):
            raise FitError(
                f"{self.prior!r} is improper for {self.likelihood.__name__}, so there is no evidence. Use a proper "
                "prior, or update on a few observations and ask for log_predictive of the rest."
            )
        return super().log_evidence()

    def map(self, *, strict: bool = True, **known: Any) -> Any:
        if strict:
            self._check_proper()
        return super().map(strict=strict, **known)

    def sample(self, key: Array, shape: int | Shape = (), **known: Any) -> Any:
        self._check_proper()
        return super().sample(key, shape, **known)

    def _map(self, method: str | Callable[..., Any], *arguments: Any) -> Any:
        if method not in ("_pseudo_counts", "_map_member"):
            self._check_proper()
        return super()._map(method, *arguments)

    def _check_proper(self) -> None:
        improper = evaluate(_has_improper_posterior, (), self)
        if failed(jnp.any(improper > 0)):
            raise FitError(
                f"the posterior{at_index(improper > 0)} is still improper under {self.prior!r}: there are too few "
                "observations, or too little spread among them. Add data, or use a proper prior."
            )

    # The rest is written for one element.

    @property
    def _match(self) -> Match:
        prior = self._parts["prior"]
        return _match(self._pair, prior.__class__, prior._static, self._dimension)

    @property
    def _eta(self) -> Any:
        return self._match.natural(Kernel.of(self)._parts["member"])

    @property
    def _template(self) -> Any:
        return self._pair.prior._template(self._match.size)

    def _named_prior(self) -> Any:
        """The prior, whose parameters lie outside their domains if it is improper."""
        found = self._template._from_natural(self._eta)
        return at_natural(self._template, self._eta) if found is None else found

    def _log_prior(self, z: Any) -> Array:
        return inner(self._eta, self._template._statistic(z)) + self._template._log_base(z)

    def _updated(self) -> Update:
        # These priors are the same about any origin.
        origin = jax.lax.stop_gradient(self.statistics._origin()) if self._template._named("location") else 0.0
        change = natural_change(self._pair, self._template, self.statistics, origin)
        return Update(self._named_prior(), _proper(self._template, add(self._eta, change)), origin)

    def _posterior(self) -> Any:
        _, posterior, origin = self._updated()
        return posterior._shifted(origin)

    def _log_evidence(self) -> Array:
        return spoil(super()._log_evidence(), _has_proper_prior(self) > 0)

    def _map_member(self, given: Known) -> Any:
        kernel = Kernel.of(self._with(statistics=self.statistics._with(log_base=jnp.zeros(()))), given)
        return spoil(kernel.dressed(kernel.mode(), self._member(given)), has_no_nan(self._posterior()))


def _proper(template: Any, eta: Any) -> Any:
    found = at_natural(template, eta)
    return spoil(found, found._is_valid())


def _has_proper_prior(model: Named) -> Array:
    return has_no_nan(_proper(model._template, model._eta)) * 1.0


def _has_improper_posterior(model: Conjugate) -> Array:
    return (~has_no_nan(model._posterior()) & has_no_nan([model.statistics.count, model._parts["known"]])) * 1.0
