"""Declaring a conjugate pair: one affine link from the prior's statistics to the likelihood's θ and A."""

import dataclasses
import inspect
from collections.abc import Callable, Collection
from typing import Any

from expfam.core.family import ExponentialFamily

PAIRS: dict[tuple[type, type], "Pair"] = {}


@dataclasses.dataclass(frozen=True, eq=False)
class Pair:
    """What `conjugate_pair` was told."""

    likelihood: type[ExponentialFamily]
    prior: type[ExponentialFamily]
    over: tuple[str, ...]
    link: Callable[..., tuple[Any, Any]]
    parameters: Callable[..., dict[str, Any]] | None
    predictive: Callable[..., Any] | None
    pseudo_counts: Callable[..., tuple[Any, Any]] | None
    dimension: Callable[[Any], int] | None

    @property
    def known(self) -> list[str]:
        return [n for n, p in self.likelihood._parameters.items() if n not in self.over and not p.static]

    def member(self, known: Any, z: Any) -> Any:
        """The likelihood that a value of the prior stands for, with the known values of the member `known`."""
        return known._replace(**(call(self.parameters, z, known) if self.parameters else {self.over[0]: z}))


def call(function: Callable[..., Any], first: Any, member: Any) -> Any:
    """Call one of a pair's functions with the known values that its signature names."""
    names = list(inspect.signature(function).parameters)[1:]
    return function(first, **{name: getattr(member, name) for name in names if name in member._keywords})


def conjugate_pair(
    likelihood: type[ExponentialFamily],
    prior: type[ExponentialFamily],
    *,
    over: str | Collection[str],
    link: Callable[..., tuple[Any, Any]],
    parameters: Callable[..., dict[str, Any]] | None = None,
    predictive: Callable[..., Any] | None = None,
    pseudo_counts: Callable[..., tuple[Any, Any]] | None = None,
    dimension: Callable[[Any], int] | None = None,
) -> None:
    """Declare that `prior` is conjugate to `likelihood`. The update, evidence and predictives then follow.

    Each function is written for one model, and after its first argument names any known parameters it needs.

    Args:
        likelihood: The family of the data.
        prior: The family of the prior, whose value is z and whose sufficient statistics are t(z).
        over: The likelihood's parameters that z determines. The others are known.
        link: `link(t)` gives the likelihood's `(θ, A)`, and is affine in t. It is for one trial, unit exposure,
            and a known Gaussian mean of 0 or scale of 1: the engine standardises the data to those.
        parameters: `parameters(z)` gives the likelihood's parameters by keyword, if z is not simply `over`.
        predictive: `predictive(posterior)` gives the predictive as a named law, if it is one.
        pseudo_counts: `pseudo_counts(prior)` gives `(ν₀, τ₀)` for h(θ) = 1. Without it they are 0, and h(θ) is
            the prior.
        dimension: `dimension(prior)` gives the length of the likelihood's vectors, if not that of the prior's.

    >>> class Waiting(ef.Exponential): ...
    >>> ef.conjugate_pair(Waiting, ef.Gamma, over="rate", link=lambda t: (-t[1], -t[0]))
    >>> ef.Conjugate(Waiting, ef.Gamma(1.0, 1.0)).update([0.5, 2.0]).posterior
    Gamma(concentration=3, rate=3.5)
    """
    over = (over,) if isinstance(over, str) else tuple(over)
    if not set(over) <= set(likelihood._free_names()):
        raise ValueError(f"over is {over}, but {likelihood.__name__} estimates {likelihood._free_names()}")
    if parameters is None and len(over) > 1:
        raise ValueError("a prior over several parameters needs parameters=, to say which value is which")
    PAIRS[likelihood, prior] = Pair(likelihood, prior, over, link, parameters, predictive, pseudo_counts, dimension)


def find_pair(likelihood: type[ExponentialFamily], prior: type) -> Pair:
    if (likelihood, prior) in PAIRS:
        return PAIRS[likelihood, prior]
    named = [f"{p.prior.__name__} (over {' and '.join(p.over)})" for p in PAIRS.values() if p.likelihood is likelihood]
    raise PairError(
        f"{prior.__name__} is not a conjugate prior for {likelihood.__name__}. "
        f"Use {', '.join([*named, 'NaturalPrior', 'Jeffreys'])} or Flat."
    )


class PairError(TypeError, ValueError):
    """The prior is not conjugate to the likelihood."""
