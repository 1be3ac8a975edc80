"""The posteriors and the predictive of a model that is normalised numerically."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from expfam.bayes.priors.describing import parameter_columns
from expfam.bayes.priors.kernel import Kernel, View
from expfam.core import domains
from expfam.core.arrays import all_of, has_no_nan, select
from expfam.core.batched import Shape, vectorize
from expfam.core.building import like_statistic
from expfam.core.describing import Columns
from expfam.core.distribution import Distribution, as_mass, as_values
from expfam.core.errors import FitError, at_index, failed, spoil
from expfam.core.fitting import at_natural
from expfam.core.law import Law
from expfam.numerics.averages import Estimate


def draw_members(kernels: Kernel, key: Array, shape: Shape) -> Any:
    """Members of batch shape `shape`, which ends in the batch shape of the kernels."""
    rank = kernels._batch_rank
    own, batch = shape[: len(shape) - rank], shape[len(shape) - rank :]
    index = np.arange(math.prod(batch)).reshape(batch)
    drawn = vectorize(lambda kernel, i: kernel.draw(jax.random.fold_in(key, i), math.prod(own)), (kernels, index))
    return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, rank, 0).reshape(shape + leaf.shape[rank + 1 :]), drawn)


def _if_accurate(estimate: Estimate) -> Any:
    return spoil(estimate.value, estimate.error <= estimate.tolerance)


class _Normalised(Distribution):
    """A law whose parts include a kernel and the log of its mass."""

    @property
    def _kernel(self) -> Any:
        return self._parts["kernel"]

    @property
    def _batch_rank(self) -> int:
        return self._kernel._batch_rank

    @property
    def _dtype(self) -> Any:
        return self._kernel._dtype

    def _checked_leaves(self) -> Any:
        return self._parts["log_mass"]

    def __repr__(self) -> str:
        family, prior = type(self._kernel._parts["member"]).__name__, self._kernel._parts["prior"]
        return f"{type(self).__name__}({family}, {prior!r}, {self._kernel._parts['statistics']!r})"


class ParameterPosterior(_Normalised):
    """The posterior of the one parameter that `NaturalPrior.over` named: a scalar law like any other."""

    @property
    def support(self) -> Any:  # type: ignore[override]
        return self._kernel.support

    def _event_shape(self) -> Shape:
        return ()

    def _log_prob(self, x: Array) -> Array:
        return self._kernel.log_shape(x) + (self._kernel.log_constant() - self._parts["log_mass"])

    def _described(self, mass: float) -> dict[str, Columns]:
        return {self._kernel._parts["prior"]._static[1]: super()._described(mass)[""]}


class NaturalPosterior(_Normalised):
    """p(θ | D). Its values are shaped like θ, and its density is in the minimal θ.

    Where some parameters are known, θ lies on the line or surface that they leave. `summary()` is of the
    likelihood's own parameters.
    """

    support = domains.real

    @property
    def _member(self) -> Any:
        return self._kernel._parts["member"]

    def _event_shape(self) -> Any:
        return jax.tree.map(lambda leaf: leaf.shape, self._member._outline(self._member._dimension)[2])

    def _event_rank(self) -> Any:
        return jax.tree.map(lambda leaf: leaf.ndim, self._member._outline(self._member._dimension)[2])

    def _map_values(self, method: Any, x: Any) -> Any:
        theta, ranks = like_statistic(type(self._member), self._member._dimension, x, "theta")
        return self._map(method, theta, ranks=(ranks,))

    def _log_density(self, x: Any) -> Array:
        known = {name: self._member._parts[name] for name in self._kernel.known}
        found = at_natural(self._member, x)
        slack = jnp.finfo(jnp.result_type(float)).eps ** 0.4
        inside = has_no_nan(found) & all_of(
            lambda a, b: jnp.abs(a - b) <= slack * (1 + jnp.abs(b)), {name: found._parts[name] for name in known}, known
        )
        view = View(self._kernel, select(inside, found, self._member))
        value = view.log_density(view.chart.origin) - view.chart.log_natural(view.chart.origin)
        return jnp.where(inside, value - self._parts["log_mass"], jnp.where(has_no_nan(x), -jnp.inf, jnp.nan))

    def _described(self, mass: float) -> dict[str, Columns]:
        return parameter_columns(self._kernel, float(as_mass(mass, "mass")))

    def _mode(self) -> Any:
        return self._kernel.dressed(self._kernel.mode(in_theta=True), self._member)._natural()

    def _mean(self) -> Any:
        return _if_accurate(self._kernel.average(lambda member: member._natural()))

    def _covariance(self) -> Array:
        centre = jax.lax.stop_gradient(ravel_pytree(self._kernel.log_terms()[0]._natural())[0])

        def moments(member: Any) -> tuple[Array, Array]:
            gap = ravel_pytree(member._natural())[0] - centre
            return gap, jnp.outer(gap, gap)

        mean, square = _if_accurate(self._kernel.average(moments))
        return square - jnp.outer(mean, mean)

    def _variance(self) -> Any:
        return ravel_pytree(self._member._natural())[1](jnp.diagonal(self._covariance()))

    def _entropy(self) -> Array:
        view = View(self._kernel)
        rule = view.rule()
        heights = jax.vmap(lambda u: view.log_density(u) - view.chart.log_natural(u))(rule.points)
        return jnp.sum(jnp.exp(rule.log_weights) * (rule.log_integral - heights))

    def _tails(self, x: Array) -> tuple[Array, Array]:
        """By way of the chart's one coordinate, along which θ rises or falls. Beyond its range, θ has no member."""
        view, line, rises = self._along_chart()
        found = at_natural(self._member, x)
        inside = has_no_nan(found)
        u = select(inside, found, self._member)._free() - view.member(view.chart.origin)._free()
        lower, upper = line._tails(u[0])
        beyond = (x > view.chart.theta(view.chart.origin)[0]) * 1.0
        return select(inside, select(rises, (lower, upper), (upper, lower)), (beyond, 1 - beyond))

    def _quantile(self, p: Array, q: Array) -> Array:
        view, line, rises = self._along_chart()
        return view.member(line._quantile(*select(rises, (p, q), (q, p)))[None])._natural()

    def _along_chart(self) -> tuple[View, Law, Array]:
        view = View(self._kernel)
        slope = jax.jvp(view.chart.theta, (view.chart.origin,), (view.chart.origin + 1,))[1]
        return view, _OnLine._assemble({}, view.log_density), slope[0] > 0

    def _sample(self, key: Array, shape: Shape) -> Any:
        return vectorize(lambda member: member._natural(), (draw_members(self._kernel, key, shape),))


class _OnLine(Law):
    """The law of a chart's one coordinate."""

    support = domains.real

    def _event_shape(self) -> Shape:
        return ()

    def _log_shape(self, x: Array) -> Array:
        return self._static(x[None])


class NumericalPredictive(_Normalised):
    """p(x | D). Each density is an integral of its own, so the tails are as accurate as the bulk."""

    @property
    def support(self) -> Any:  # type: ignore[override]
        return self._parts["member"].support

    def log_prob(self, x: Any) -> Array:
        """log p(x | D). An integral that misses its tolerance is an error."""
        value = super().log_prob(x)
        given = self._checked_leaves(), as_values(x, self._facts()[0])
        if failed(jnp.any(jnp.isnan(value))) and failed(has_no_nan(given)):
            raise FitError(f"the predictive density{at_index(jnp.isnan(value))} misses its tolerance")
        return value

    def _dressed(self, found: Any) -> Any:
        return self._kernel.dressed(found, self._parts["member"])

    def _event_shape(self) -> Any:
        return self._parts["member"]._event_shape()

    def _log_prob(self, x: Any) -> Array:
        return _if_accurate(self._kernel.log_mass(lambda m: self._dressed(m)._log_prob(x))) - self._parts["log_mass"]

    def _mean(self) -> Any:
        mean = self._kernel.average(lambda member: self._dressed(member)._mean())
        return select(mean.error < 1e2 * mean.tolerance, _if_accurate(mean), self._missing_mean(mean.value))

    def _missing_mean(self, rough: Any) -> Any:
        bounded_below = self._event_rank() == 0 and jnp.isfinite(self.support.low)
        return jax.tree.map(lambda _: jnp.where(bounded_below, jnp.inf, jnp.nan), rough)

    def _variance(self) -> Any:
        return self._spread("_variance", lambda gap: gap**2)

    def _covariance(self) -> Array:
        return self._spread("_covariance", lambda gap: jnp.outer(gap, gap))

    def _spread(self, method: str, square: Any) -> Any:
        """The mean of the members' spreads plus the spread of their means."""
        centre = jax.lax.stop_gradient(self._dressed(self._kernel.log_terms()[0])._mean())

        def moments(found: Any) -> tuple[Any, Any]:
            member = self._dressed(found)
            gap = jax.tree.map(jnp.subtract, member._mean(), centre)
            return gap, jax.tree.map(lambda own, g: own + square(g), getattr(member, method)(), gap)

        found = self._kernel.average(moments)
        spread = jax.tree.map(lambda gap, second: second - square(gap), *_if_accurate(found))
        return jax.tree.map(lambda leaf: jnp.where(found.error < 1e2 * found.tolerance, leaf, jnp.inf), spread)

    @property
    def _blend(self) -> Law:
        members, log_weights = self._kernel.nodes()
        parts = {"members": jax.vmap(self._dressed)(members), "log_weights": log_weights}
        return _Blend._assemble(parts | {"member": self._parts["member"]})

    def _tails(self, x: Array) -> tuple[Array, Array]:
        return self._blend._tails(x)

    def _quantile(self, p: Array, q: Array) -> Array:
        return self._blend._quantile(p, q)

    def _mode(self) -> Any:
        return self._blend._mode()

    def _entropy(self) -> Array:
        return self._blend._entropy()

    def _sample(self, key: Array, shape: Shape) -> Any:
        first, second = jax.random.split(key)
        members = vectorize(NumericalPredictive._dressed, (self, draw_members(self._kernel, first, shape)))
        return members._sample(second, shape)


class _Blend(Law):
    """The mixture of the members at a rule's nodes, for searches that would otherwise integrate at every step."""

    @property
    def support(self) -> Any:  # type: ignore[override]
        return self._parts["member"].support

    def _event_shape(self) -> Any:
        return self._parts["member"]._event_shape()

    def _mixed(self, f: Any) -> Any:
        weights = jnp.exp(self._parts["log_weights"])
        return jax.tree.map(lambda values: jnp.sum(weights * values), jax.vmap(f)(self._parts["members"]))

    def _log_prob(self, x: Array) -> Array:
        return jax.nn.logsumexp(self._parts["log_weights"] + jax.vmap(lambda m: m._log_prob(x))(self._parts["members"]))

    def _tails(self, x: Array) -> tuple[Array, Array]:
        return self._mixed(lambda member: member._tails(x))

    # These two only guide the search for a discrete quantile.

    def _mean(self) -> Array:
        return self._mixed(lambda member: member._mean())

    def _variance(self) -> Array:
        return self._mixed(lambda member: member._variance())
