"""Finite mixtures of any distributions."""

import math
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri

from expfam.core import domains
from expfam.core.arrays import shape_of
from expfam.core.batched import broadcast_shapes, spread, vectorize
from expfam.core.distribution import Distribution
from expfam.core.forms import Probabilities, Shares
from expfam.core.parameters import parameter, show
from expfam.core.parametrized import answer_dtype
from expfam.core.sweep import sweep
from expfam.laws import mixture_draws, mixture_shape
from expfam.laws.mixture_components import gathered, log_sum, weighted_mean
from expfam.laws.mixture_fit import fit_mixture
from expfam.numerics.roots import invert_tails


class Mixture(Distribution):
    """`Mixture(weights | logits, components)`: p(x) = Σₖ wₖ pₖ(x).

    Args:
        weights: Shares that sum to 1, of shape `(*batch, K)`.
        components: A distribution of batch shape `(*batch, K)`, or a list of K distributions of batch shape
            `batch`, which may be of different families.
        logits: Log weights, up to a constant, in place of `weights`.

    >>> d = ef.Mixture([0.25, 0.75], ef.Normal([0.0, 4.0], 1.0))
    >>> print(d.mean(), d.variance())
    3.0 4.0
    """

    weights: Array = parameter(Probabilities())

    def __init__(self, weights: Any = None, components: Any = None, *, logits: Any = None) -> None:
        super().__init__(weights, logits=logits)
        shares, components = self._parts["weights"], gathered(components)
        *own, size = shape_of(shares.weight)
        listed = isinstance(components, tuple)
        count = len(components) if listed else components.batch_shape[-1]
        if count != size:
            raise ValueError(f"there are {size} weights, but {count} components along the last batch axis")
        shapes = [law.batch_shape for law in components] if listed else [components.batch_shape[:-1]]
        shape = broadcast_shapes(tuple(own), *shapes)
        if listed:
            components = tuple(spread(law, law._batch_rank, shape) for law in components)
        else:
            components = spread(components, components._batch_rank - 1, shape)
        self.__dict__["_parts"] = {"weights": spread(shares, len(own), shape), "components": components}

    @classmethod
    def _of_logits(cls, logits: Array, components: Any) -> Self:
        """A mixture from values that the engine computed: neither checked nor broadcast."""
        return cls._assemble({"weights": Shares(jnp.ones_like(logits), logits), "components": components})

    @classmethod
    def fit(
        cls,
        family: Any,
        x: Any,
        num_components: int,
        *,
        key: Array | None = None,
        start: "Mixture | None" = None,
        num_starts: int = 10,
        tolerance: float = 1e-10,
        max_iterations: int = 2000,
        strict: bool = True,
        report: bool = False,
        progress: bool = False,
        **options: Any,
    ) -> Any:
        """The most likely mixture of an exponential family that EM finds, with the heaviest component first.

        A start whose component empties, or shrinks onto a few rows, is discarded. If all are, `FitError` is
        raised; with `strict=False`, or under a transformation, that element is NaN.

        Args:
            family: The components' family: the class, not a member.
            x: Data of shape `(N, *batch, *event)`. Each batch element is fitted apart.
            num_components: K.
            key: Draws the starts, which take turns among k-means, seeds, slices and shells.
            start: A mixture to begin from, in place of `key`. Its components keep their order.
            num_starts: How many starts to try.
            tolerance: A start ends once three iterations raise the mean log-likelihood by less.
            max_iterations: For each start. If the best is still rising by then, there is a warning.
            strict: Whether failure is an error.
            report: Return `(mixture, report)`, where the `FitReport` says how each start ended.
            progress: Show a bar over the starts, outside `jit`.
            **options: `weights`, `where` and known values, as for `summarize`.

        >>> x = [0, 1, 2, 1, 0, 2, 99, 101]
        >>> ef.Mixture.fit(ef.Poisson, x, 2, key=jax.random.key(0))
        Mixture(weights=[0.75, 0.25], components=Poisson(rate=[1, 100]))
        """
        limits: dict[str, Any] = {"num_starts": num_starts, "tolerance": tolerance, "max_iterations": max_iterations}
        guess, runs = fit_mixture(
            family, x, num_components, key, start, **limits, strict=strict, progress=progress, options=options
        )
        return (cls._of_logits(*guess), runs) if report else cls._of_logits(*guess)

    @property
    def components(self) -> Any:
        """The components along their last batch axis, or a tuple of them if their families differ."""
        return self._parts["components"]

    def responsibilities(self, x: Any) -> Array:
        """P(component k | x) = wₖ pₖ(x) / p(x), along a new last axis. It is NaN where p(x) is 0.

        >>> print(ef.Mixture([0.25, 0.75], ef.Normal([0.0, 4.0], 1.0)).responsibilities(2.0).round(9))
        [0.25 0.75]
        """
        return self._map_values("_responsibilities", x)

    def marginals(self) -> tuple["Mixture", ...]:
        """For components that are joint laws, the mixture that each part of their value follows.

        >>> ef.Mixture([0.5, 0.5], ef.NormalGamma(0.0, 1.0, [2.0, 3.0], 1.0)).marginals()[1]
        Mixture(weights=[0.5, 0.5], components=Gamma(concentration=[2, 3], rate=[1, 1]))
        """
        laws = self.components
        parts = zip(*(law.marginals() for law in laws), strict=True) if isinstance(laws, tuple) else laws.marginals()
        return tuple(self._with(components=part) for part in parts)

    @property
    def coordinates(self) -> "Mixture":
        """For components of one family of vectors, the mixture that each coordinate follows, along a last axis.

        >>> ef.Mixture([0.5, 0.5], ef.Dirichlet([[1.0, 2.0], [3.0, 4.0]])).coordinates[0]
        Mixture(weights=[0.5, 0.5], components=Beta(alpha=[1, 3], beta=[2, 4]))
        """
        rank, scalars = self._batch_rank, self.components.coordinates.broadcast()
        return Mixture(self.weights[..., None, :], jax.tree.map(lambda x: jnp.swapaxes(x, rank, rank + 1), scalars))

    @property
    def _part_names(self) -> tuple[str, ...]:
        return self._kinds()[0]._part_names

    def __repr__(self) -> str:
        if not all(isinstance(leaf, Array | np.ndarray) for leaf in self._parts["weights"]):
            return f"Mixture({self._parts})"
        return f"Mixture(weights={show(self.weights)}, components={self.components!r})"

    @property
    def _batch_rank(self) -> int:
        return len(shape_of(self._parts["weights"].weight)) - 1

    @property
    def _dtype(self) -> Any:
        dtype = answer_dtype([self.components])
        return answer_dtype([self._parts["weights"]]) if dtype is None else dtype

    def _checked_leaves(self) -> Any:
        return self._parts["weights"], [law._checked_leaves() for law in self._kinds()]

    def _kinds(self) -> tuple[Any, ...]:
        return self.components if isinstance(self.components, tuple) else (self.components,)

    _sample = mixture_draws.sample

    # The rest is written for one mixture.

    def _each(self, function: Callable[[Any], Any]) -> Any:
        """`function` of each component, along a new first axis."""
        if isinstance(self.components, tuple):
            return jax.tree.map(lambda *values: jnp.stack(values), *map(function, self.components))
        values = vectorize(lambda law: jax.tree.map(jnp.asarray, function(law)), (self.components,))
        return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (self._dimension, *leaf.shape[1:])), values)

    def _average(self, values: Any) -> Any:
        return weighted_mean(self._parts["weights"].p, values)

    def _representatives(self) -> list[Any]:
        """One member of each family among the components."""
        laws = self.components
        return list(laws) if isinstance(laws, tuple) else [jax.tree.map(lambda leaf: leaf[0], laws)]

    @property
    def support(self) -> Any:  # type: ignore[override]
        """The least interval that holds every scalar component's support."""
        first = self._representatives()[0].support
        if first.event_rank != 0 or first.periodic:
            return first
        low, high = self._end("low", min), self._end("high", max)
        if not first.discrete:
            return domains.Interval(low, high)
        return domains.Integers(*(int(e) if isinstance(e, float) and math.isfinite(e) else e for e in (low, high)))

    def _end(self, side: str, pick: Any) -> Any:
        """The `min` or `max` of the components' "low" or "high" ends: a Python float, if their families decide it."""
        ends = [getattr(law.support, side) for law in self._representatives()]
        fixed = [float(end) for end in ends if isinstance(end, int | float)]
        if len(fixed) == len(ends) or pick(-math.inf, math.inf) in fixed:
            return pick(fixed)
        each = self._each(lambda law: jnp.asarray(getattr(law.support, side), float))
        return jnp.min(each) if pick is min else jnp.max(each)

    def _event_shape(self) -> Any:
        return self._representatives()[0]._event_shape()

    def _weighted(self, logs: Array) -> Array:
        log_weights = self._parts["weights"].log_p
        return jnp.where(log_weights == -jnp.inf, -jnp.inf, log_weights + logs)

    def _log_joint(self, x: Any) -> Array:
        return self._weighted(self._each(lambda law: law._log_density(x)))

    def _log_density(self, x: Any) -> Array:
        return log_sum(self._log_joint(x))

    _log_prob = _log_density

    def _responsibilities(self, x: Any) -> Array:
        return jax.nn.softmax(self._log_joint(x))

    def _tails(self, x: Array) -> tuple[Array, Array]:
        return self._average(self._each_tails(x))

    def _each_tails(self, x: Array) -> tuple[Array, Array]:
        support = self.support
        if not support.periodic:
            return self._each(lambda law: law._all_tails(x))

        def unwound(law: Any) -> Array:
            """Mass from the start of the first component's circle, which need not be this one's."""
            turns, rest = jnp.divmod(jnp.stack([support.low, x]) - law.support.low, 2 * math.pi)
            return jnp.diff(turns + jax.vmap(law._all_tails)(law.support.low + rest)[0])[0]

        below = self._each(unwound)
        return below, 1 - below

    def _beside(self, anchor: Array, offset: Array) -> tuple[Array, Array, Array]:
        below, above, logs = self._each(lambda law: law._beside(anchor, offset))
        return self._average(below), self._average(above), log_sum(self._weighted(logs))

    def _quantile(self, p: Array, q: Array) -> Array:
        support = self.support
        if support.discrete:
            return super()._quantile(p, q)
        guess = self._centre() if support.periodic else self._mean() + jnp.sqrt(self._variance()) * ndtri(p)
        return invert_tails(lambda x: (*self._tails(x), self._log_prob(x)), p, q, support.low, support.high, guess)

    def _means(self) -> Any:
        if self._representatives()[0].support.periodic:
            raise NotImplementedError("angles do not average as numbers do: read the moments of .components")
        return self._each(lambda law: law._mean())

    def _mean(self) -> Any:
        return self._average(self._means())

    def _gaps(self) -> Any:
        """Each component's mean less the mixture's. An infinite mean has an infinite variance to show for it."""
        means = self._means()
        return jax.tree.map(lambda own, mean: jnp.where(jnp.isinf(mean), 0, own - mean), means, self._average(means))

    def _variance(self) -> Any:
        within = self._each(lambda law: law._variance())
        return self._average(jax.tree.map(lambda own, gap: own + (gap * gap.conj()).real, within, self._gaps()))

    def _covariance(self) -> Array:
        within, gaps = self._each(lambda law: law._covariance()), self._gaps()
        return self._average(within + gaps[:, :, None] * gaps[:, None, :])

    _mode = mixture_shape.mode
    _peaks = mixture_shape.scalar_peaks

    def _entropy(self) -> Array:
        if self._event_rank() != 0 or self.support.periodic:
            raise NotImplementedError("the entropy of a mixture has no closed form, and is found only on a line")
        return sweep(mixture_shape.Entropy(), self._of_logits(jnp.zeros(1), (self,)))

    def _centre(self) -> Any:
        heaviest = jnp.argmax(self._parts["weights"].p)
        return jax.tree.map(lambda leaf: leaf[heaviest], self._each(lambda law: law._centre()))
