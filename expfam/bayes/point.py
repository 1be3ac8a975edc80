"""A point hypothesis as a prior: all the belief is on one likelihood."""

from collections.abc import Callable, Collection
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from expfam.bayes.conjugate import Conjugate, build
from expfam.core.arrays import inner, widen
from expfam.core.batched import Batched, Shape
from expfam.core.describing import tabulate
from expfam.core.family import ExponentialFamily
from expfam.core.known import Known
from expfam.core.parametrized import ArgumentError
from expfam.core.statistics import Statistics
from expfam.core.table import Table
from expfam.numerics.averages import Estimate


class Point(Batched):
    """The prior that the likelihood is `distribution` for certain, so that the evidence is p(D | θ).

    Known values given to the model or with the data take the place of the distribution's own.

    >>> fair = ef.Conjugate(ef.Bernoulli, ef.Point(ef.Bernoulli(0.5))).update([1, 1, 0])
    >>> print(f"{jnp.exp(fair.log_evidence()):.6g}")
    0.125
    """

    def __init__(self, distribution: ExponentialFamily) -> None:
        if not isinstance(distribution, ExponentialFamily):
            raise TypeError(f"Point takes a member of the likelihood, such as ef.Bernoulli(0.5), not {distribution!r}")
        self.__dict__.update(_parts={"distribution": distribution}, _static=())

    @property
    def distribution(self) -> Any:
        """The likelihood that is held for certain."""
        return self._parts["distribution"]

    @property
    def _batch_rank(self) -> int:
        return self.distribution._batch_rank

    @property
    def _dtype(self) -> Any:
        return self.distribution._dtype

    def summary(self, mass: float = 0.95, *, labels: Any = None) -> Table:
        """A row for each parameter, whose deviation is zero.

        >>> ef.Point(ef.Poisson(2.0)).summary()
              mean  stddev  2.5%  97.5%
        rate     2       0     2      2
        """
        values = {name: getattr(self.distribution, name) for name in self.distribution._free_names()}
        parts = {name: (value, jnp.zeros_like(value), value, value) for name, value in values.items()}
        return tabulate(parts, self._batch_rank, mass, labels)

    def __repr__(self) -> str:
        return f"Point({self.distribution!r})"


class Certain(Conjugate):
    """A model whose prior is a `Point`. In ν, τ and A_c, h(θ) is that point mass."""

    def _check_known_names(self, names: Collection[str]) -> None:
        for name in set(names) - self.statistics._parts["known"].keys():
            raise ArgumentError(f"the Point fixes {name}. To give it with each call, give {name}= to Conjugate too")

    def _map_member(self, given: Known | None = None) -> Any:
        known = self._parts["known"]._parts | (given._parts if given else {})
        return self._parts["prior"].distribution._with(**known)

    _predictive = _map_member

    def _posterior(self) -> Point:
        return self._parts["prior"]

    def _pseudo_counts(self) -> tuple[Array, Any]:
        return self.statistics._in_terms_of(self._parts["known"]._parts)

    def _log_normalizer(self) -> Array:
        member, (nu, tau) = self._map_member(), self._pseudo_counts()
        theta = member._natural()
        return inner(theta, tau) - nu * member._partition(theta)

    def _log_evidence(self) -> Array:
        return self._log_predictive(self.statistics)

    def _log_predictive(self, new: Statistics) -> Array:
        member = self._map_member()
        # Known values that no role standardises are the data's own, as they are under any prior.
        own = {name: part for name, part in new._parts["known"].items() if not member._parameters[name].role}
        return jnp.where(new._parts["count"] == 0, 0.0, new._log_likelihood(member._with(**own)))

    _expected_log_likelihood = _log_predictive

    def _expectation(self, f: Callable[[Any], Any], given: Known) -> Estimate:
        return Estimate(jax.tree.map(lambda leaf: 1.0 * leaf, f(self._map_member(given))), jnp.zeros(()), 1.0)

    def _sample(self, given: Known, key: Array, shape: Shape) -> Any:
        return widen(self._map("_map_member", given)).broadcast(shape + self.batch_shape)


@build.register
def _(prior: Point, likelihood: Any, batch_shape: Shape, event_shape: Any, known: dict) -> Certain:
    member = prior.distribution
    if type(member) is not likelihood:
        raise ValueError(f"the Point must hold a {likelihood.__name__}, as the likelihood is one, but is {prior!r}")
    given = {likelihood._keywords[keyword].name for keyword in known if keyword in likelihood._keywords}
    own = {n: getattr(member, n) for n, p in likelihood._parameters.items() if p.known and not p.static}
    known = {name: value for name, value in own.items() if name not in given} | known
    return Certain._create((likelihood,), prior, member._dimension, (), batch_shape, event_shape, known)
