"""Hierarchical Bayes: the groups' parameters integrated out exactly, and their shared prior by quadrature."""

import functools
from collections.abc import Callable, Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.bayes.hierarchy.groups import VARIES, Groups, Layout, read_layout
from expfam.bayes.hierarchy.start import find_start
from expfam.bayes.model import Model
from expfam.core.arrays import narrow, widen
from expfam.core.batched import Batched, Shape, spread, vectorize
from expfam.core.distribution import as_shape
from expfam.core.errors import FitError, at_index, failed, first_index, is_traced, spoil
from expfam.core.parameters import show
from expfam.core.table import Table
from expfam.laws.mixture import Mixture
from expfam.laws.mixture_components import weighted_mean
from expfam.numerics import quadrature
from expfam.numerics.grid import NODES_PER_AXIS

_TERMS = 2**21  # the most pairs of a node and a group that are held at once, where there is a choice
_LOST = 1e-12  # the mass that pruning may drop
_THINNED = 1e-6  # the error that thinning may add


def hierarchical(
    model: Model,
    log_hyperprior: Callable[[Any], Any],
    fixed: str | Collection[str] = (),
    axis: int | None = None,
    *,
    nodes: int | None = None,
    tolerance: float | None = None,
    strict: bool = True,
) -> "Hierarchy":
    """Integrate over the prior that groups share: p(η | D) ∝ p(η) Π p(D_g | η), where η is its parameters.

    Args:
        model: A model batched over groups. Its prior gives the family, and the values of what is fixed.
        log_hyperprior: Takes one prior, and gives log p(η) as a density in the constructor's free parameters (of a
            symmetric matrix, the lower triangle). Passing the same function again compiles nothing.
        fixed: Names of the prior's parameters to leave alone.
        axis: The batch axis of the groups, if there are several. Each element of the others is its own hierarchy.
        nodes: Quadrature nodes along each of up to three free coordinates. More use quasi-Monte Carlo.
        tolerance: The largest estimated error of the log evidence: 1e-4, or 1e-2 for quasi-Monte Carlo.
        strict: Raise `FitError` where that is missed, as it is when p(η | D) is improper. Otherwise, and when
            traced, the answers there are NaN.

    >>> schools = ef.Conjugate(ef.Normal, ef.Normal(0.0, 1.0)).observe([2.0, -1.0, 4.0], scale=1.0)
    >>> result = ef.hierarchical(schools, lambda prior: ef.Normal(0.0, 5.0).log_prob(prior.loc), fixed="scale")
    >>> print(result.posterior.mean().round(4))
    [1.8117 0.3117 2.8117]
    """
    layout = read_layout(model, fixed, axis)
    if not callable(log_hyperprior):
        raise TypeError(f"log_hyperprior must be a function of the prior, not {log_hyperprior!r}")
    if nodes is not None and not (isinstance(nodes, int) and nodes >= 16):
        raise ValueError(f"nodes is {nodes!r}, but must be a Python integer, at least 16")
    if tolerance is None:
        on_grid = len(layout.coordinates.logarithmic()) in NODES_PER_AXIS
        tolerance = 1e-4 if on_grid and jnp.result_type(float) == np.float64 else 1e-2
    result, varies, missed = _integrate(model, layout, log_hyperprior, nodes, tolerance)
    if failed(varies):
        raise ValueError(VARIES)
    if strict and not is_traced(missed) and np.any(missed):
        raise FitError(
            f"the integral over the prior{at_index(missed)} has an estimated error of "
            f"{result.error[first_index(missed)]:.2g}, above the tolerance of {tolerance:g}. Its posterior may be "
            "improper, or be cut off by a bound: use a proper, smooth hyperprior, or more nodes=."
        )
    return result


def _log_weight(groups: Groups, log_hyperprior: Callable[[Any], Any], u: Array) -> Array:
    """The hyperprior's log density in free coordinates."""
    value = jnp.asarray(log_hyperprior(groups.shared_at(u)["prior"]))
    if value.shape:
        raise ValueError(f"log_hyperprior must give one number for one prior, but gave shape {value.shape}")
    return value + groups.layout.coordinates.log_jacobian(u, groups._parts["shared"])


def _log_joint(groups: Groups, log_hyperprior: Callable[[Any], Any], u: Array) -> Array:
    most = 256 if len(u) < 3 else 32
    return groups.in_blocks(lambda block: block.log_evidence(u), most) + _log_weight(groups, log_hyperprior, u)


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def _integrate(
    model: Model, layout: Layout, log_hyperprior: Callable[[Any], Any], nodes: int | None, tolerance: float
) -> tuple["Hierarchy", Array, Array]:
    def one(groups: Groups) -> tuple[quadrature.Rule, Array]:
        still = jax.lax.stop_gradient(groups)
        start = find_start(still, functools.partial(_log_weight, still, log_hyperprior))
        log_joint = jax.jit(functools.partial(_log_joint, groups, log_hyperprior))  # traced once, used often
        rule = quadrature.integrate(log_joint, start, nodes=nodes)
        good = (rule.error <= tolerance) & groups.is_sound()
        log_weights, log_integral = spoil((rule.log_weights, rule.log_integral), good)
        return rule._replace(log_weights=log_weights, log_integral=log_integral), ~good

    groups, varies = Groups.of(model, layout)
    rule, missed = groups.map(one)
    return Hierarchy._assemble({"groups": groups, "rule": rule}, (log_hyperprior, model._dtype)), varies, missed


class _Integrated(Batched):
    """Groups, and a quadrature rule for the posterior of their prior."""

    @property
    def _batch_rank(self) -> int:
        return self._parts["groups"]._batch_rank

    @property
    def _dtype(self) -> Any:
        return self._static[1]


class Hierarchy(_Integrated):
    """What `hierarchical` gives: a pytree whose `batch_shape` is the model's without the axis of groups.

    >>> schools = ef.Conjugate(ef.Normal, ef.Normal(0.0, 1.0)).observe([2.0, -1.0, 4.0], scale=1.0)
    >>> result = ef.hierarchical(schools, lambda prior: ef.Normal(0.0, 5.0).log_prob(prior.loc), fixed="scale")
    >>> print(f"{result.expectation(lambda prior: prior.loc):.4f} {result.new_group().mean():.4f}")
    1.6234 1.6234
    >>> print(result.predictive(scale=1.0).mean().round(4))
    [1.8117 0.3117 2.8117]
    """

    @property
    def error(self) -> Array:
        """The estimated error of the log evidence, which is also a guide to the relative error of expectations."""
        return self._parts["rule"].error

    @property
    def hyperposterior(self) -> "Hyperposterior":
        """p(η | D), the posterior of the shared prior."""
        return Hyperposterior._assemble(self._parts, self._static)

    @property
    def posterior(self) -> Mixture:
        """p(θ_g | D) = ∫ p(θ_g | D_g, η) p(η | D) dη for each group, as a mixture with the model's batch shape."""
        return _posterior(self._pruned())

    def log_evidence(self) -> Array:
        """log p(D) for all the groups together. It means something only if the hyperprior is normalised."""
        return narrow(self._parts["rule"].log_integral, self._dtype)

    def expectation(self, f: Callable[[Any], Any]) -> Any:
        """The posterior mean of `f(prior)`. `f` sees one prior, and may return a pytree of arrays."""

        def one(groups: Groups, points: Array, log_weights: Array) -> Any:
            values = jax.vmap(lambda u: widen(f(groups.shared_at(u)["prior"])))(points)
            return weighted_mean(jnp.exp(log_weights), values)

        rule = self._parts["rule"]
        return narrow(self._parts["groups"].map(one, rule.points, rule.log_weights), self._dtype)

    def predictive(self, *inputs: Any, **known: Any) -> Mixture:
        """The law of each group's next observation. The arguments are those of the model's own `predictive`."""
        return _mixed(self._pruned(), lambda model: model.predictive(*inputs, **known))

    def new_group(self) -> Mixture:
        """∫ p(θ | η) p(η | D) dη, the law of the parameter of a group not yet seen.

        It is a mixture of conjugate priors, so `ef.Conjugate(likelihood, result.new_group())` is that group's
        model, which gives its predictive and learns from its data.
        """
        return _new_group(self._pruned())

    def summary(self, mass: float = 0.95, *, labels: Any = None) -> Table:
        """The mean, deviation and central interval of each group's posterior. `labels` name the groups."""
        return self.posterior.summary(mass, labels=labels)

    def __repr__(self) -> str:
        groups = self._parts["groups"]
        return (
            f"Hierarchy({groups.size} groups, shared {type(groups._parts['shared']['prior']).__name__}, "
            f"log_evidence={show(self._parts['rule'].log_integral)}, error={show(self.error)})"
        )

    def _pruned(self) -> "_Nodes":
        """The nodes that matter. Only on concrete values can their number depend on their weights."""
        groups, rule = self._parts["groups"], self._parts["rule"]
        points, log_weights = rule.points, rule.log_weights
        if not is_traced(points, log_weights):
            points, log_weights = np.asarray(points), np.asarray(log_weights)
            if points.shape[-1] in NODES_PER_AXIS and groups.size * log_weights.shape[-1] > _TERMS:
                log_weights = _thinned(points, log_weights)
            order = np.argsort(-log_weights, -1)
            remaining = np.cumsum(np.exp(np.take_along_axis(log_weights, order, -1))[..., ::-1], -1)
            needed = max(1, np.max(np.sum(remaining > _LOST, -1)))
            # Few different lengths, and so few compilations.
            quantum = 2 ** max(4, int(np.log2(needed)) - 1)
            order = order[..., : -(-needed // quantum) * quantum]
            points = np.take_along_axis(points, order[..., None], -2)
            log_weights = np.take_along_axis(log_weights, order, -1)
        return _Nodes._assemble({"groups": groups, "points": points, "log_weights": log_weights}, self._static)


def _thinned(points: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
    """The coarsest rule of every second, third or fourth node on each axis that keeps the mass and two moments."""
    k, weights = points.shape[-1], np.exp(log_weights)[..., None]
    indices = np.indices((round(weights.shape[-2] ** (1 / k)),) * k).reshape(k, -1)
    centred = points - np.sum(weights * points, -2, keepdims=True)
    standard = centred / np.sqrt(np.sum(weights * centred**2, -2, keepdims=True))
    moments = weights * np.concatenate([np.ones_like(weights), standard, standard**2], -1)
    for stride in (4, 3, 2):
        kept = np.all(indices % stride == 0, 0)
        if np.all(np.abs(stride**k * moments[..., kept, :].sum(-2) - moments.sum(-2)) < _THINNED):
            return np.where(kept, log_weights + k * np.log(stride), -np.inf)
    return log_weights


class _Nodes(_Integrated):
    def priors(self) -> dict[str, Any]:
        """The shared parts at each node, along a last batch axis."""
        return self._parts["groups"].map(lambda one, points: jax.vmap(one.shared_at)(points), self._parts["points"])


def _mixed(nodes: _Nodes, law: Callable[[Any], Any]) -> Mixture:
    """The mixture over the nodes of a law that the whole model gives."""
    groups, log_weights = nodes._parts["groups"], nodes._parts["log_weights"]
    laws = jax.vmap(lambda shared: law(groups.model(shared)), groups._batch_rank)(nodes.priors())
    rank, shape = laws._batch_rank - 1, laws.batch_shape[1:]
    laws = narrow(jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, rank), laws), nodes._dtype)
    logits = jnp.expand_dims(log_weights, groups.layout.axis)
    return Mixture._of_logits(spread(logits, logits.ndim - 1, shape), laws)


@jax.jit
def _posterior(nodes: _Nodes) -> Mixture:
    return _mixed(nodes, lambda model: model.posterior)


@jax.jit
def _new_group(nodes: _Nodes) -> Mixture:
    return Mixture._of_logits(nodes._parts["log_weights"], narrow(nodes.priors()["prior"], nodes._dtype))


class Hyperposterior(_Integrated):
    """p(η | D): a law whose values are priors."""

    def log_prob(self, prior: Any) -> Array:
        """The log density at a prior, or a batch of them, in the constructor's parameters that are not fixed."""
        own = self._parts["groups"]._parts["shared"]["prior"]
        if type(prior) is not type(own) or prior._dimension != own._dimension:
            raise ValueError(f"prior must be a {type(own).__name__} of the same shape as the model's, not {prior!r}")
        return _log_prob(self, prior)

    def sample(self, key: Array, shape: int | Shape = ()) -> Any:
        """Independent draws of the prior, as one distribution of batch shape `shape + batch_shape`."""
        return _sample(self, key, as_shape(shape))

    def __repr__(self) -> str:
        names = ", ".join(slot.name for slot in self._parts["groups"].layout.coordinates.slots)
        return f"Hyperposterior(over {names})"


@jax.jit
def _log_prob(posterior: Hyperposterior, prior: Any) -> Array:
    def one(posterior: Hyperposterior, prior: Any) -> Array:
        groups = posterior._parts["groups"]
        coordinates, shared = groups.layout.coordinates, groups._parts["shared"]
        u = coordinates.to_free({"prior": prior})
        joint = _log_joint(groups, posterior._static[0], u) - coordinates.log_jacobian(u, shared)
        return joint - posterior._parts["rule"].log_integral

    return narrow(vectorize(one, (posterior, widen(prior))), posterior._dtype)


@functools.partial(jax.jit, static_argnums=2)
def _sample(posterior: Hyperposterior, key: Array, shape: Shape) -> Any:
    def one(groups: Groups, rule: quadrature.Rule, key: Array) -> Any:
        u = quadrature.draw(functools.partial(_log_joint, groups, posterior._static[0]), rule, key, shape)
        u = spoil(u, jnp.isfinite(rule.log_integral))
        return vectorize(lambda u: groups.shared_at(u)["prior"], (u,), (1,))

    groups, rank = posterior._parts["groups"], posterior._batch_rank
    priors = groups.map(one, posterior._parts["rule"], jax.random.split(key, groups.batch_shape))
    places = range(rank), range(len(shape), len(shape) + rank)
    return narrow(jax.tree.map(lambda leaf: jnp.moveaxis(leaf, *places), priors), posterior._dtype)
