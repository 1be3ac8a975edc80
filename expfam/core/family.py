"""The base of every exponential family: four functions in, the rest out."""

import functools
import math
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core import building, divergences, fitting
from expfam.core.algebra import Algebra
from expfam.core.arrays import all_of, as_array, shape_of
from expfam.core.batched import vectorize
from expfam.core.errors import FitError, at_index, failed, spoil
from expfam.core.known import Known
from expfam.core.parametrized import evaluate
from expfam.core.statistics import Statistics
from expfam.core.streams import fold
from expfam.core.summarizing import (
    Summarizer,
    read_data,
    stated_dimension,
)
from expfam.core.summation import accumulate
from expfam.numerics.compiling import compiled

#: The most numbers that `fisher_information` returns: 8 GiB in float64.
LARGEST_FISHER = 2**30


def _batched_natural(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self: self._map(function)


def _batched_in_x(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, x: self._map_values(function, x)


def _batched_in_theta(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: "ExponentialFamily", theta: Any) -> Array:
        theta, ranks = building.like_statistic(type(self), self._dimension, theta, "theta")
        return self._map(function, theta, ranks=(ranks,))

    return method


# Each of the four: the name under which the engine calls it for one member, and how the public one batches.
_FOUR = {
    "natural_parameters": ("_natural", _batched_natural),
    "log_base_measure": ("_log_base", _batched_in_x),
    "sufficient_statistics": ("_statistic", _batched_in_x),
    "log_partition": ("_partition", _batched_in_theta),
}


class ExponentialFamily(Algebra):
    """p(x | θ) = h(x) exp(⟨θ, φ(x)⟩ − A(θ)).

    A subclass declares its parameters and `support`, and writes four functions for one member and one
    observation. θ and φ(x) are arrays, or pytrees of arrays with one structure. On a scalar support,
    `log_partition` may be left out.

    >>> class Rayleigh(ef.ExponentialFamily):
    ...     scale: jax.Array = ef.parameter(ef.positive)
    ...     support = ef.positive
    ...     def natural_parameters(self): return -0.5 / self.scale**2
    ...     def log_base_measure(self, x): return jnp.log(x)
    ...     def sufficient_statistics(self, x): return x**2
    ...     def log_partition(self, theta): return -jnp.log(-2 * theta)
    >>> Rayleigh.fit([1.0, 3.0, 4.0, 2.0])
    Rayleigh(scale=1.93649)
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name, (private, batched) in _FOUR.items():
            function = getattr(cls, name)
            if function is not getattr(ExponentialFamily, name) and not hasattr(function, "for_one"):
                setattr(cls, private, function)
                method = functools.wraps(function)(batched(function))
                method.for_one = function  # type: ignore[attr-defined]
                setattr(cls, name, method)

    def natural_parameters(self) -> Any:
        """θ. Each leaf has shape `batch_shape` followed by its own."""
        raise NotImplementedError(f"{type(self).__name__} must define natural_parameters")

    def log_base_measure(self, x: Any) -> Any:
        """log h(x)."""
        raise NotImplementedError(f"{type(self).__name__} must define log_base_measure")

    def sufficient_statistics(self, x: Any) -> Any:
        """φ(x), shaped like θ."""
        raise NotImplementedError(f"{type(self).__name__} must define sufficient_statistics")

    def log_partition(self, theta: Any) -> Any:
        """A(θ) = log ∫ h(x) exp⟨θ, φ(x)⟩ dx."""
        return _batched_in_theta(Algebra._partition)(self, theta)

    _natural, _log_base, _statistic = natural_parameters, log_base_measure, sufficient_statistics  # type: ignore[assignment]

    def mean_parameters(self) -> Any:
        """∇A(θ) = E[φ(x)], shaped like θ.

        >>> print(*ef.Normal(1.0, 2.0).mean_parameters())
        1.0 5.0
        """
        return self._map("_mean_parameters")

    def fisher_information(self) -> Array:
        """∇²A(θ) = Cov[φ(x)], of shape `(*batch_shape, k, k)` over the flattened θ.

        A result of more than 2³⁰ numbers is refused.

        >>> print(ef.Poisson(3.0).fisher_information().round(9))
        [[3.]]
        """
        width = Summarizer(type(self), self._dimension).width()
        if math.prod(self.batch_shape) * width**2 > LARGEST_FISHER:
            raise ValueError(
                f"a Fisher information of shape {(*self.batch_shape, width, width)} would not fit in memory: "
                f"the limit is {LARGEST_FISHER} numbers. Use jax.jvp of jax.grad of log_partition for its products."
            )
        return self._map("_fisher_information")

    def kl_divergence(self, other: Self) -> Array:
        """KL(self ‖ other) = A(θ′) − A(θ) − ⟨θ′ − θ, ∇A(θ)⟩, for members with the same known parameters.

        >>> print(ef.Normal(0.0, 1.0).kl_divergence(ef.Normal(2.0, 1.0)))
        2.0
        """
        return self._against(divergences.kl, other)

    def cross_entropy(self, other: Self) -> Array:
        """−E[log other(x)] = entropy + KL.

        >>> print(ef.Exponential(1.0).cross_entropy(ef.Exponential(1.0)))
        1.0
        """
        return self._against(divergences.cross_entropy, other)

    def log_likelihood(self, statistics: Statistics) -> Array:
        """log p(D | θ) = Σ log h + ⟨θ, φ(D)⟩ − N A(θ), over the broadcast batch.

        >>> print(ef.Exponential(1.0).log_likelihood(ef.Exponential.summarize([1.0, 2.0])))
        -3.0
        """
        check_statistics(type(self), statistics, self._dimension)
        value, conflict = self._map(_log_likelihood, statistics)
        if failed(jnp.any(conflict > 0)):
            raise ValueError(f"the statistics{at_index(conflict > 0)} were made under other known values")
        statistics._check_determined()
        return value

    def unconstrained(self) -> Array:
        """Free coordinates of the parameters that are not known, of shape `(*batch_shape, k)`.

        >>> print(ef.Normal(3.0, 1.0).unconstrained())
        [3. 0.]
        """
        return self._map("_free")

    @classmethod
    def from_unconstrained(cls, u: Any, **known: Any) -> Self:
        """The member at free coordinates of shape `(*batch, k)`: every finite vector gives one.

        >>> ef.Gamma.from_unconstrained(np.zeros(2))
        Gamma(concentration=1, rate=1)
        """
        u, dimension = as_array(u, "u"), stated_dimension(cls, known)
        held, length = building.held_known(cls, known), (shape_of(u) or (-1,))[-1]
        candidates = range(cls._dimension_of_statistic(u) and 1, length + 2) if dimension is None else [dimension]
        for dimension in candidates:
            if sum(cls._free_sizes(dimension, held._parts).values()) == length:
                return evaluate(building.bound(building.at_free, dimension), (0, 1), held, u)
        raise ValueError(f"u has shape {shape_of(u)}, whose last axis is not as long as {cls.__name__} needs")

    @classmethod
    def from_natural(cls, theta: Any, **known: Any) -> Self:
        """The member with natural parameters θ, which may be batched. It is differentiable.

        >>> ef.Normal.from_natural((2.0, -0.5))
        Normal(loc=2, scale=1)
        """
        members = building.from_statistic(cls, building.at_natural, theta, "theta", known)
        if failed(_any_failure(members)):
            place = at_index(fitting.failures(members))
            raise ValueError(f"theta{place} is not the natural parameter of any {cls.__name__}")
        return members

    @classmethod
    def from_mean_parameters(cls, mu: Any, *, strict: bool = True, **known: Any) -> Self:
        """The member with ∇A(θ) = `mu`, which may be batched. It is differentiable. Failure is as for `fit`.

        >>> ef.Beta.from_mean_parameters(ef.Beta(2.0, 5.0).mean_parameters())
        Beta(alpha=2, beta=5)
        """
        members = building.from_statistic(cls, building.at_mean, mu, "mu", known)
        if strict and failed(_any_failure(members)):
            raise FitError(f"mu{at_index(fitting.failures(members))} is not the mean of φ under any {cls.__name__}")
        return members

    @classmethod
    def summarize(cls, x: Any, **options: Any) -> Statistics:
        """N and φ(D) of data of shape `(N, *batch, *event)`.

        Args:
            x: A list, or a NumPy, JAX, pandas or polars array. The mask of a masked array counts. Or an
                iterator of such chunks, read in constant memory; `progress=True` shows a bar.
            **options: `weights` (frequencies) and `where` (a mask), of shape `(N,)` or `(N, *batch)`.
                `groups`, as codes with `num_groups` or as labels with `levels`, adds a leading batch axis.
                A parameter's name makes it known: one value, or laid out like `weights`.

        >>> ef.Poisson.summarize([3, 1, 4], groups=["a", "b", "a"], levels=["a", "b"])
        Statistics(Poisson, count=[2, 1], total=[7, 1])
        """
        return _summarize(cls, x, options, with_base=True)

    @classmethod
    def statistics(
        cls, count: Any, total: Any = None, *, mean: Any = None, variance: Any = None, **known: Any
    ) -> Statistics:
        """`Statistics` from N and φ(D), which may be batched.

        A Gaussian may give `mean` and `variance` instead of `total`: the variance, or covariance matrix, with
        divisor N. Where Σ log h does not follow from these, asking for an evidence is an error.

        >>> ef.Normal.fit(ef.Normal.statistics(10, mean=1e9, variance=4.0))
        Normal(loc=1e+09, scale=2)
        """
        moments = mean is not None and variance is not None and cls._has_pivot()
        if moments == (total is not None) or (not moments and (mean is not None or variance is not None)):
            raise ValueError("give total, or for a Gaussian both mean and variance")
        build, values = (building.of_moments, (mean, variance)) if moments else (building.of_totals, total)
        made = building.from_statistic(cls, build, values, "total", known, as_array(count, "count"), exact=True)
        if failed(jnp.any(jnp.isnan(made.count))):
            raise ValueError(f"no data of {cls.__name__} have the count and total{at_index(jnp.isnan(made.count))}")
        return made

    @classmethod
    def fit(cls, x: Any, *, strict: bool = True, **options: Any) -> Self:
        """The maximum-likelihood member, which solves ∇A(θ) = φ(D) / N. It is differentiable in data and weights.

        `x` is `Statistics`, or data with the options of `summarize`. A known value that varied by observation
        comes back as its unit: one trial, unit exposure or scale, zero location. Where no finite estimate
        exists, `FitError` is raised; with `strict=False`, or under a transformation, that element is NaN.

        >>> ef.Gamma.fit([0.5, 1.2, 3.0, 2.3], concentration=2.0)
        Gamma(concentration=2, rate=1.14286)
        """
        if isinstance(x, Statistics):
            check_statistics(cls, x, stated_dimension(cls, options))
            statistics = x._under(Known.of(cls, options))
        else:
            statistics = _summarize(cls, x, options, with_base=False)
        members, fault = _fit(statistics)
        if strict and failed(fault):
            raise FitError(
                f"{cls.__name__} has no maximum-likelihood estimate for these data"
                f"{at_index(fitting.failures(members))}: there are too few rows, or too little spread among them "
                "(as when columns are collinear). Add data, fix a parameter, use a prior, or pass strict=False for NaN."
            )
        return members

    def _against(self, function: Callable[..., Any], other: Self) -> Array:
        if type(other) is not type(self) or other._dimension != self._dimension:
            raise ValueError(f"other must be a {type(self).__name__} of the same event shape, but is {other!r}")
        if not any(self._parameters[name].known for name in self._parts):
            return self._map(function, other)
        if failed(divergences.known_differ(self, other)):
            raise ValueError(f"{self!r} and {other!r} differ in a known parameter, so they are of different families")
        return self._map(function, other)


def check_statistics(family: type, statistics: Any, dimension: int | None) -> None:
    if not isinstance(statistics, Statistics):
        raise TypeError(
            f"expected the Statistics that {family.__name__}.summarize(x) gives, not {type(statistics).__name__}"
        )
    if statistics.family is not family or dimension not in (None, statistics._static[1]):
        raise ValueError(f"statistics {statistics._kind()} do not fit this {family.__name__}")


def _summarize(family: type[Algebra], x: Any, options: dict[str, Any], with_base: bool) -> Statistics:
    def step(data: tuple, options: dict[str, Any], start: Statistics | None) -> Statistics:
        rows, dimension = read_data(family, data[0], options, None if start is None else start._static[1])
        return accumulate(Summarizer(family, dimension, with_base), rows, start, fixed={})

    return fold(step, (x,), options, None)


@compiled()
def _fit(statistics: Statistics) -> tuple[Any, Array]:
    members = vectorize(fitting.most_likely, (statistics,), tiled=True)
    return members, _any_failure(members)


@jax.jit
def _any_failure(members: Algebra) -> Array:
    return jnp.any(fitting.failures(members))


def _log_likelihood(member: Algebra, statistics: Statistics) -> tuple[Array, Array]:
    agree = jnp.asarray(True)
    for name, recorded in statistics._parts["known"].items():
        own, is_size = member._parts[name], member._parameters[name].role == "size"
        agree &= all_of(jnp.equal, own, recorded) | (is_size and own == 1) | (statistics._parts["count"] == 0)
    return spoil(statistics._log_likelihood(member), agree), 1.0 - agree
