"""A likelihood with a prior: what every such model offers, whatever kind of prior it has."""

import dataclasses
import functools
from collections.abc import Callable, Collection
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from expfam.bayes.model import Model
from expfam.core.arrays import has_no_nan, narrow, select, widen
from expfam.core.averaging import accepted, judged
from expfam.core.batched import Shape
from expfam.core.distribution import as_shape
from expfam.core.errors import FitError, at_index, failed, spoil
from expfam.core.family import ExponentialFamily, check_statistics
from expfam.core.fitting import failures
from expfam.core.independent import Independent
from expfam.core.known import Known
from expfam.core.parameters import show
from expfam.core.parametrized import ArgumentError, evaluate
from expfam.core.statistics import Statistics
from expfam.core.summarizing import Summarizer, read_data, stated_dimension
from expfam.core.summary import Summary
from expfam.core.summation import accumulate
from expfam.numerics.averages import Estimate


@functools.singledispatch
def build(prior: Any, likelihood: type[ExponentialFamily], batch_shape: Shape, event_shape: Any, known: dict) -> Any:
    """The model for this kind of prior. Each kind registers its own subclass of `Conjugate` here."""
    raise TypeError(f"the prior must be a distribution or a prior such as ef.Jeffreys(), not {prior!r}")


class Conjugate(Model):
    """A Bayesian model: p(θ | D) ∝ h(θ) exp(⟨θ, τ₀ + φ(D)⟩ − (ν₀ + N) A(θ)).

    Args:
        likelihood: An exponential family: the class, not a member.
        prior: A member of a conjugate family, whose kind says what it is a prior over, or `NaturalPrior`,
            `Jeffreys`, `Flat`, `Point` or a `Mixture` of conjugate priors.
        batch_shape: Makes a batch of models, which then keeps its shape through updates.
        event_shape: The shape of one observation, where the prior does not show it.
        **known: Values of the likelihood's parameters that hold throughout.

    >>> coin = ef.Conjugate(ef.Bernoulli, ef.Beta(1, 1)).update([1, 0, 1, 1])
    >>> coin.posterior
    Beta(alpha=4, beta=2)
    >>> print(f"{jnp.exp(coin.log_evidence()):.6g}")
    0.05
    """

    # A subclass writes the methods that raise NotImplementedError, each for one element unless it says not.
    # Its facts, `_static[0]`, are a tuple that starts with the likelihood.

    def __new__(
        cls,
        likelihood: Any,
        prior: Any,
        *,
        batch_shape: int | Shape = (),
        event_shape: Any = None,
        **known: Any,
    ) -> Any:
        if not (isinstance(likelihood, type) and issubclass(likelihood, ExponentialFamily)):
            raise TypeError(f"the likelihood must be an exponential family, such as ef.Poisson, not {likelihood!r}")
        builder = build.dispatch(Independent if issubclass(likelihood, Independent) else type(prior))
        return builder(prior, likelihood, as_shape(batch_shape), event_shape, known)

    @classmethod
    def _create(
        cls,
        facts: tuple,
        prior: Any,
        dimension: int,
        needed: Collection[str],
        batch_shape: Shape,
        event_shape: Any,
        known: dict,
    ) -> Self:
        """A model with no data, in whose statistics the parameters `needed` are known, with any that are given."""
        likelihood = facts[0]
        stated, event = stated_dimension(likelihood, known), likelihood._outline(dimension)[1]
        if stated not in (None, dimension) or (event_shape is not None and as_shape(event_shape) != event):
            raise ValueError(f"the prior is for dimension {dimension} and event shape {event}, unlike those given")
        held = Known.of(likelihood, known)
        shapes = likelihood._parameter_shapes(dimension)
        for name, part in held._parts.items():
            if jnp.shape(jax.tree.leaves(part)[0])[held._batch_rank :] != shapes[name]:
                raise ValueError(f"{name} must end in the shape {shapes[name]} to match the prior")
        declared = [name for name, p in likelihood._parameters.items() if p.known and not p.static]
        blank = Statistics._blank(likelihood, dimension, sorted({*needed, *declared, *held._parts}))
        return cls._start(facts, prior, held, blank, batch_shape)

    @property
    def likelihood(self) -> Any:
        """The family of the data."""
        return self._static[0][0]

    @property
    def event_shape(self) -> Any:
        """The shape of one observation."""
        return self.likelihood._outline(self._dimension)[1]

    @property
    def posterior(self) -> Any:
        """p(θ | D), as a distribution of the prior's family, with the model's batch shape."""
        return self._map("_posterior")

    @property
    def nu(self) -> Array:
        """ν = ν₀ + N. Where trial counts or exposures come with the data, it counts trials or exposure."""
        return self._map("_pseudo_counts")[0]

    @property
    def tau(self) -> Any:
        """τ = τ₀ + φ(D), shaped like θ."""
        return self._map("_pseudo_counts")[1]

    def log_normalizer(self) -> Array:
        """A_c(ν, τ) = log ∫ h(θ) exp(⟨θ, τ⟩ − ν A(θ)) dθ, with h(θ) = 1 wherever the prior has that form.

        >>> print(ef.Conjugate(ef.Bernoulli, ef.Beta(1, 1)).log_normalizer().round(9) + 0)
        0.0
        """
        return self._map("_log_normalizer")

    def log_evidence(self) -> Array:
        """log p(D) = A_c(ν, τ) − A_c(ν₀, τ₀) + Σ log h(x), for each batch element.

        >>> print(ef.Conjugate(ef.Poisson, ef.Gamma(1.0, 1.0)).update([0]).log_evidence().round(4))
        -0.6931
        """
        self.statistics._check_determined()
        return self._map("_log_evidence")

    def log_predictive(self, x: Any, **options: Any) -> Array:
        """log p(D′ | D) for a whole new data set, jointly. It is read as `update` reads it.

        >>> print(f"{jnp.exp(ef.Conjugate(ef.Bernoulli, ef.Beta(1, 1)).log_predictive([1, 1])):.4f}")
        0.3333
        """
        new = self._read((x,), options)
        new._check_determined()
        return self._map("_log_predictive", new)

    def predictive(self, **known: Any) -> Any:
        """p(x | D) = ∫ p(x | θ) p(θ | D) dθ, the distribution of the next observation.

        Known values that the model does not hold are given here, and broadcast against its batch.

        >>> ef.Conjugate(ef.Binomial, ef.Beta(2, 3)).predictive(total_count=10)
        BetaBinomial(total_count=10, alpha=2, beta=3)
        """
        return self._map("_predictive", self._next_known(known))

    def expected_log_prob(self, x: Any, **known: Any) -> Array:
        """E[log p(x | θ)] under the posterior, for variational methods. x broadcasts against the batch.

        >>> print(ef.Conjugate(ef.Bernoulli, ef.Beta(1, 1)).expected_log_prob(1).round(9))
        -1.0
        """
        return self._map("_expected_log_likelihood", self._summarize((x,), known, True, None))

    def map(self, *, strict: bool = True, **known: Any) -> Any:
        """The likelihood at the posterior's mode, in the coordinates that the prior is stated in.

        It is the plug-in predictive. Where there is no single mode, it fails as `fit` does. A known value that
        is neither given nor held is the data's, or its unit if the data's varied.

        >>> ef.Conjugate(ef.Bernoulli, ef.Beta(2, 2)).update([1, 1]).map()
        Bernoulli(probs=0.75)
        """
        members = self._map("_map_member", self._given(known))
        if strict and failed(jnp.any(failures(members))):
            raise FitError(
                f"the posterior{at_index(failures(members))} has no single mode that is a {self.likelihood.__name__}. "
                "Add data, use predictive() or the posterior mean, or pass strict=False for NaN."
            )
        return members

    def sample(self, key: Array, shape: int | Shape = (), **known: Any) -> Any:
        """Likelihoods at posterior draws, as one distribution of batch shape `shape + batch_shape`.

        >>> ef.Conjugate(ef.Poisson, ef.Gamma(2.0, 1.0)).sample(jax.random.key(0), (4,)).batch_shape
        (4,)
        """
        return _sample(self, self._given(known), key, as_shape(shape))

    def expectation(self, f: Callable[[Any], Any], *, tolerance: float | None = None, **known: Any) -> Any:
        """The posterior mean of `f(likelihood)`. `f` sees one member, and may return a pytree of arrays.

        It is found by quadrature, to a relative `tolerance` of 1e-6, or above three dimensions by quasi-Monte
        Carlo, to 1e-2. A mean that does not exist, or that misses the tolerance, raises `FitError`.

        >>> print(ef.Conjugate(ef.Poisson, ef.Gamma(3.0, 2.0)).expectation(lambda d: d.rate).round(6))
        1.5
        """
        return accepted(*self._map(_Averaged(f, tolerance), self._given(known)))

    def __repr__(self) -> str:
        known = self._parts["known"]._parts
        values = "".join(f", {n}={show(self.likelihood._parameters[n].form.read(v))}" for n, v in known.items())
        count = show(self.statistics._parts["count"])
        return f"Conjugate({self.likelihood.__name__}, {self.prior!r}{values}, count={count})"

    @property
    def _dimension(self) -> int:
        return self.statistics._static[1]

    def _map(self, method: str | Callable[..., Any], *arguments: Any) -> Any:
        """Call a method written for one element, as one compiled call over the batch."""
        return evaluate(_on_sound_model(method), (), self, *arguments)

    def _given(self, known: dict[str, Any]) -> Known:
        given = Known.of(self.likelihood, known)
        self._check_known_names(given._parts)
        return given

    def _next_known(self, known: dict[str, Any]) -> Known:
        given = self._given(known)
        for name in self.statistics._parts["known"]:
            absent = name not in given._parts and name not in self._parts["known"]._parts
            if absent and self.likelihood._parameters[name].default is None:
                raise ArgumentError(f"the next observation's {name} is needed: call predictive({name}=...)")
        return given

    def _check_known_names(self, names: Collection[str]) -> None:
        for name in names:
            if name not in self.statistics._parts["known"]:
                raise ArgumentError(f"the prior is over {name}, so it cannot be given as known")

    def _summarize(self, data: tuple, options: dict[str, Any], single: bool, start: Summary | None) -> Any:
        if len(data) != 1:
            raise TypeError(f"expected one array of data, not {len(data)}; weights and the rest go by keyword")
        (x,), family, held = data, self.likelihood, self._parts["known"]
        if isinstance(x, Statistics):
            check_statistics(family, x, self._dimension)
            given = self._given(options)
            kept = {n: v for n, v in held._parts.items() if n not in given._parts and n not in x._parts["known"]}
            summary = x._under(given)._under(held._assemble(kept, family))
            self.statistics._check_compatible(summary)
            return summary if start is None else start + summary
        rows, _ = read_data(family, x, options, self._dimension, held._parts, self.batch_shape, single)
        names = {family._keywords[keyword].name for keyword in rows.columns if keyword in family._keywords}
        self._check_known_names(names)
        for name in self.statistics._parts["known"].keys() - names - held._parts.keys():
            if family._parameters[name].default is None:
                raise ArgumentError(f"this prior is not over {name}, so give it as {name}=, here or to Conjugate")
        fixed = {name: part for name, part in held._parts.items() if name not in names}
        return accumulate(Summarizer(family, self._dimension), rows, start, fixed, held._batch_rank if fixed else 0)

    # The rest is written for one element.

    def _member(self, given: Known | None = None) -> Any:
        """A likelihood that holds the known values: those given, else the model's, the defaults, the data's."""
        family, parts = self.likelihood, self.statistics._parts
        template = family._template(self._dimension)
        recorded = {name: part for name, part in parts["known"].items() if family._parameters[name].default is None}
        recorded = select(parts["count"] > 0, recorded, {name: template._parts[name] for name in recorded})
        return template._with(**recorded | self._parts["known"]._parts | (given._parts if given else {}))

    def _posterior(self) -> Any:
        raise NotImplementedError

    def _pseudo_counts(self) -> tuple[Array, Any]:
        raise NotImplementedError

    def _log_normalizer(self) -> Array:
        raise NotImplementedError

    def _log_evidence(self) -> Array:
        raise NotImplementedError

    def _log_predictive(self, new: Statistics) -> Array:
        raise NotImplementedError

    def _predictive(self, given: Known) -> Any:
        raise NotImplementedError

    def _expected_log_likelihood(self, new: Statistics) -> Array:
        raise NotImplementedError

    def _expectation(self, f: Callable[[Any], Any], given: Known) -> Estimate:
        raise NotImplementedError

    def _map_member(self, given: Known) -> Any:
        raise NotImplementedError

    def _sample(self, given: Known, key: Array, shape: Shape) -> Any:
        """Likelihoods of batch shape `shape + batch_shape`. It sees the whole batch."""
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class _Averaged:
    """`expectation` for one element. It compares equal for the same `f`, whose compilation is then reused."""

    f: Callable[[Any], Any]
    tolerance: float | None

    def __call__(self, model: Conjugate, given: Known) -> tuple[Any, Array, Array]:
        return judged(model._expectation(self.f, given), self.tolerance)


@functools.lru_cache(maxsize=1024)
def _on_sound_model(method: str | Callable[..., Any]) -> Callable[..., Any]:
    def checked(model: Conjugate, *arguments: Any) -> Any:
        result = getattr(model, method)(*arguments) if isinstance(method, str) else method(model, *arguments)
        sound = has_no_nan([model._parts["prior"], model._parts["known"], model.statistics._parts["count"]])
        return spoil(jax.tree.map(jnp.asarray, result), sound)

    return checked


@functools.partial(jax.jit, static_argnums=3)
def _sample(model: Conjugate, given: Known, key: Array, shape: Shape) -> Any:
    wide = widen(model.broadcast(given.batch_shape))
    return narrow(wide._sample(widen(given), key, shape), model._dtype)
