"""The distribution of greatest entropy with given means: a member of the family whose φ is the features."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core import domains
from expfam.core.arrays import as_array, shape_of
from expfam.core.errors import FitError, at_index, bad_value, failed, is_traced
from expfam.core.family import ExponentialFamily
from expfam.core.fitting import failures
from expfam.core.parameters import parameter, show
from expfam.numerics.elementary import log

_STEPS = np.linspace(-70, 70, 1401)  # the free coordinates, or logs of |x|, at which a start is sought


class Points(domains.Domain):
    """A finite set of numbers."""

    discrete = True

    def __init__(self, values: Any) -> None:
        self._values = np.unique(np.asarray(values, float))
        self.low, self.high = self._values[[0, -1]].tolist()

    @property
    def whole(self) -> bool:
        return bool(np.all(self._values == self._values.round()))

    def contains(self, x: Any) -> Any:
        values = self.points()
        return values[jnp.searchsorted(values, x)] == x

    def example(self, shape: tuple[int, ...]) -> Array:
        return jnp.full(shape, self.low)

    def points(self) -> Array:
        return jnp.asarray(self._values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Points) and np.array_equal(self._values, other._values)

    def __hash__(self) -> int:
        return hash(self._values.tobytes())

    def __str__(self) -> str:
        return f"one of {show(self._values)}"


class MaximumEntropy(ExponentialFamily):
    """p(x) ∝ exp⟨`multipliers`, features(x)⟩. `maximum_entropy` makes a subclass for each choice of features."""

    multipliers: Array = parameter(domains.real_vector)
    _features: ClassVar[tuple[Callable[[Array], Any], ...]]

    def __init__(self, multipliers: Any) -> None:
        super().__init__(multipliers)
        self.__dict__.update(vars(self._with()))

    @classmethod
    def _assemble(cls, parts: dict[str, Any], static: Any = ()) -> Self:
        """A member shows that it holds functions, so that storage can refuse it."""
        return super()._assemble(parts, (("features", cls._features),))

    def natural_parameters(self) -> Array:
        return self.multipliers

    def log_base_measure(self, x: Array) -> Any:
        return 0.0

    def sufficient_statistics(self, x: Array) -> Array:
        return _stacked(self._features, x)

    def _from_natural(self, theta: Array) -> Self:
        return self._replace(multipliers=theta)

    def _guess(self, mean: Array) -> Self:
        """Multipliers well inside the region where the density has a finite mass, which 0 need not be.

        One feature dominates at each end of the support, so it tries those that have at most two entries, on a
        coarse table, and keeps the most likely whose neighbours also fall away at both ends.
        """
        if self.support.points() is not None:
            return self._replace(multipliers=jnp.zeros_like(mean))
        x, log_widths = _coarse_table(self.support)
        gaps = jax.vmap(self._statistic)(x) - mean[None]
        usable = jnp.all(jnp.abs(gaps) < jnp.finfo(gaps.dtype).max ** 0.8, 1) & self.support.contains(x)
        gaps, log_widths = jnp.where(usable[:, None], gaps, 0), jnp.where(usable, log_widths, -jnp.inf)
        units = 1 / jnp.where(mean == 0, 1, jnp.abs(mean))
        signs = _sparse_signs(len(mean))
        candidates = jnp.concatenate([signs * units[None], signs])
        log_masses = jnp.matmul(candidates, gaps.T, precision="highest") + log_widths[None]
        totals = jax.nn.logsumexp(log_masses, 1)

        ends = jnp.stack([jnp.argmax(usable), len(x) - 1 - jnp.argmax(usable[::-1])])
        nudged = log_masses[:, ends] + 1e-3 * jnp.sum(jnp.abs(gaps[ends]) * units[None], 1)[None]
        closed = self.support.discrete & jnp.isfinite(jnp.array([[self.support.low, self.support.high]], float))
        inside = jnp.all(closed | (nudged < totals[:, None] - 8), 1)
        return self._replace(multipliers=candidates[jnp.argmin(jnp.where(inside, totals, jnp.inf))])


def _stacked(features: Sequence[Callable[[Array], Any]], x: Array) -> Array:
    values = jax.tree.leaves([feature(x) for feature in features])
    return jnp.concatenate([jnp.zeros(0), *(jnp.ravel(jnp.asarray(value, float)) for value in values)])


def _sparse_signs(size: int) -> np.ndarray:
    axes = [np.zeros(size), *np.eye(size), *-np.eye(size)]
    return np.array([np.zeros(size), *(a + b for a, b in itertools.combinations(axes, 2))])


def _coarse_table(support: Any) -> tuple[Array, Array]:
    """Ascending points whose orders of magnitude are even, and the log of the width that each stands for."""
    span = domains.Interval(support.low, support.high)
    if not span.logarithmic:
        x = jnp.concatenate([-jnp.exp(_STEPS[::-1]), jnp.exp(_STEPS)])
        widths = jnp.abs(x)
    else:
        steps = jnp.asarray(_STEPS[:: -1 if support.low == -math.inf else 1])
        x, widths = jax.jvp(lambda u: span.from_free(u, u.shape), (steps,), (jnp.ones_like(steps),))
    return jnp.round(x) if support.discrete else x, log(jnp.abs(widths))


@functools.lru_cache(maxsize=256)
def _family(features: tuple, support: domains.Domain) -> Any:
    """It is cached, so that the same features on the same support compile once."""
    return type("MaximumEntropy", (MaximumEntropy,), {"_features": features, "support": support})


def _identity(x: Array) -> Array:
    return x


def maximum_entropy(features: Any, targets: Any, support: Any) -> MaximumEntropy:
    """The distribution of greatest entropy with E[features(x)] = `targets`: p(x) ∝ exp⟨λ, features(x)⟩.

    It is differentiable in the targets. Where none has those means, `FitError` is raised.

    Args:
        features: A function of one x that gives k numbers, or a list of functions. None sets no constraint.
        targets: Of shape `(*batch, k)`, or `batch` if the one feature is a scalar.
        support: A scalar domain, such as `ef.positive` or `ef.integers(1, 6)`, or an array of points.

    >>> die = ef.maximum_entropy(lambda x: x, 4.5, np.arange(1, 7))
    >>> print(die.prob(np.arange(1, 7)).round(3))
    [0.054 0.079 0.114 0.165 0.24  0.347]
    """
    support = _as_domain(support)
    features = () if features is None else (features,) if callable(features) else tuple(features)
    targets = as_array(() if targets is None else targets, "targets")
    point = jax.ShapeDtypeStruct((), jnp.result_type(float))
    (size,), shape = jax.eval_shape(functools.partial(_stacked, features), point).shape, shape_of(targets)
    if size == 1 and shape[-1:] != (1,):
        targets, shape = np.reshape(targets, (*shape, 1)), (*shape, 1)
    if shape[-1:] != (size,):
        raise ValueError(f"targets has shape {shape}, but there are {size} features")
    if not size:
        if not (math.isfinite(support.low) and math.isfinite(support.high)):
            raise FitError(f"with no constraint, entropy has no maximum on an unbounded support (x {support})")
        return _family((_identity,), support)(np.zeros((*shape[:-1], 1)))
    if not is_traced(targets) and not np.all(np.isfinite(targets)):
        raise bad_value("targets", targets, np.isfinite(targets), "finite")
    found = _family(features, support).from_mean_parameters(targets, strict=False)
    if failed(jnp.any(failures(found))):
        raise FitError(
            f"the targets{at_index(failures(found))} cannot be met by a distribution of greatest entropy with x "
            f"{support}. They must lie strictly within the range of means that the features can have, the features "
            "must keep the mass from spreading without end, and none may be a linear function of the others."
        )
    return found


def _as_domain(support: Any) -> Any:
    if isinstance(support, domains.Domain):
        if support.event_rank != 0:
            raise ValueError(f"support must be a domain of scalars, not {support}")
        return support
    values = np.asarray(as_array(support, "support"))
    if values.ndim != 1 or not values.size:
        raise ValueError(f"support must be a scalar domain or a vector of points, but has shape {values.shape}")
    if not np.all(np.isfinite(values)):
        raise bad_value("support", values, np.isfinite(values), "finite")
    return Points(values)
