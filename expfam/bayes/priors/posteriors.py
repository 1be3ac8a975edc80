"""The posteriors of a model that is normalised numerically."""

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
from expfam.core.distribution import Distribution, as_mass
from expfam.core.errors import spoil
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


def if_accurate(estimate: Estimate) -> Any:
    return spoil(estimate.value, estimate.error <= estimate.tolerance)


class Normalised(Distribution):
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


class ParameterPosterior(Normalised):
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


class NaturalPosterior(Normalised):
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
        return if_accurate(self._kernel.average(lambda member: member._natural()))

    def _covariance(self) -> Array:
        centre = jax.lax.stop_gradient(ravel_pytree(self._kernel.log_terms()[0]._natural())[0])

        def moments(member: Any) -> tuple[Array, Array]:
            gap = ravel_pytree(member._natural())[0] - centre
            return gap, jnp.outer(gap, gap)

        mean, square = if_accurate(self._kernel.average(moments))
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
