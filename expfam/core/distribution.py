"""What every distribution offers. Each method is one compiled call over the whole batch."""

import functools
import inspect
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core.arrays import as_array, has_no_nan, narrow, shape_of, widen
from expfam.core.batched import Shape, vectorize
from expfam.core.describing import Columns, columns_of, describe
from expfam.core.domains import Domain, Integers, Interval, unit_interval
from expfam.core.errors import at_index, bad_value, failed, spoil
from expfam.core.highest_density import highest_density
from expfam.core.law import Law
from expfam.core.table import Table
from expfam.numerics.compiling import compiled


class Distribution(Law):
    """A batch of probability distributions, as an immutable pytree.

    Parameters broadcast to `batch_shape`, and a value x has shape `(..., *event_shape)`. A subclass declares
    parameters and a `support`, and writes `_log_prob` for one member and one value.

    >>> d = ef.Normal([0.0, 1.0], 2.0)
    >>> d.batch_shape, d.event_shape, d[1]
    ((2,), (), Normal(loc=1, scale=2))
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if inspect.isfunction(vars(cls).get("support")):
            cls.support = property(cls.support)

    @property
    def event_shape(self) -> Any:
        """The shape of one value; for a joint law, a pair of shapes."""
        return self._facts()[1]

    def log_prob(self, x: Any) -> Array:
        """log p(x): −inf outside the support, and the limit on its edge. x broadcasts against the batch.

        >>> print(ef.Exponential(1.0).log_prob([2.0, -1.0]))
        [ -2. -inf]
        """
        return self._map_values("_log_density", x)

    def prob(self, x: Any) -> Array:
        """p(x), the density or mass.

        >>> print(ef.Bernoulli(0.25).prob(1))
        0.25
        """
        return self._map_values(_prob, x)

    def sample(self, key: Array, shape: int | Shape = ()) -> Any:
        """Draws of shape `shape + batch_shape + event_shape`.

        Continuous draws are differentiable in the parameters. Counts are integers, and −1 stands for NaN.

        >>> ef.Dirichlet([1.0, 2.0, 3.0]).sample(jax.random.key(0), (5,)).shape
        (5, 3)
        """
        return _sample(self, key, as_shape(shape))

    def mean(self) -> Any:
        """E[x], of shape `batch_shape + event_shape`; inf or NaN where it does not exist.

        >>> print(ef.Gamma(3.0, 2.0).mean())
        1.5
        """
        return self._map("_mean")

    def variance(self) -> Any:
        """Var[x] for each coordinate, of shape `batch_shape + event_shape`.

        >>> print(ef.Gamma(3.0, 2.0).variance())
        0.75
        """
        return self._map("_variance")

    def stddev(self) -> Any:
        """√Var[x] for each coordinate.

        >>> print(ef.Normal(0.0, 3.0).stddev())
        3.0
        """
        return self._map(_stddev)

    def covariance(self) -> Array:
        """Cov[x] of a vector law, of shape `(*batch_shape, d, d)`.

        >>> ef.Dirichlet([1.0, 2.0, 3.0]).covariance().shape
        (3, 3)
        """
        return self._map("_covariance")

    def mode(self) -> Any:
        """argmax p(x), edges included; NaN where a density has no single highest point.

        >>> print(ef.Beta(4.0, 2.0).mode())
        0.75
        """
        return self._map("_mode")

    def entropy(self) -> Array:
        """−E[log p(x)], in nats.

        >>> print(ef.Exponential(1.0).entropy())
        1.0
        """
        return self._map("_entropy")

    def cdf(self, x: Any) -> Array:
        """P(X ≤ x), for a scalar law.

        >>> print(ef.Normal(0.0, 1.0).cdf(0.0))
        0.5
        """
        return self._scalar("cdf")._map("_cdf", as_array(x))

    def survival(self, x: Any) -> Array:
        """P(X > x), for a scalar law. It keeps its digits where 1 − cdf(x) would round to 0.

        >>> print(f"{ef.Exponential(1.0).survival(100.0):.4g}")
        3.72e-44
        """
        return self._scalar("survival")._map(_survival, as_array(x))

    def quantile(self, q: Any) -> Array:
        """The smallest x in the support with cdf(x) ≥ q, for a scalar law.

        >>> print(ef.Poisson(3.5).quantile([0.1, 0.9]))
        [1. 6.]
        """
        return self._scalar("quantile")._map(_quantile, as_mass(q, "q"))

    def median(self) -> Array:
        """The quantile at ½.

        >>> print(ef.Normal(2.0, 1.0).median())
        2.0
        """
        return self.quantile(0.5)

    def interval(self, mass: Any = 0.95) -> tuple[Array, Array]:
        """`(low, high)`, with mass (1 − `mass`) / 2 beyond each.

        >>> print(np.round(ef.Normal(0.0, 1.0).interval(0.95), 2))
        [-1.96  1.96]
        """
        return self._scalar("interval")._map(_interval, as_mass(mass, "mass"))

    def hdi(self, mass: Any = 0.95) -> tuple[Array, Array]:
        """`(low, high)` of the highest-density region: no value outside is more probable than one inside.

        A discrete law's holds at least `mass`. Where the region is not one interval, as for a U-shaped or
        two-peaked density, it is an error; under a transformation, NaN.

        >>> print(np.round(ef.Exponential(1.0).hdi(0.9), 4))
        [0.     2.3026]
        """
        low, high, in_pieces = self._scalar("hdi")._map(highest_density, as_mass(mass, "mass"))
        if failed(jnp.any(in_pieces > 0)):
            raise ValueError(
                f"the highest-density region of this {type(self).__name__}{at_index(in_pieces > 0)} is not one "
                "interval, as the density has several peaks. Use interval(mass) for equal tails."
            )
        return low, high

    def summary(self, mass: float = 0.95, *, labels: Any = None) -> Table:
        """Mean, deviation and central interval, with a row for each batch element and coordinate.

        The table prints in a terminal and in a notebook, and has `to_frame()`. `labels` name the first axis
        of their length, or are a mapping from axes to names.

        >>> ef.Normal([0.0, 10.0], 2.0).summary(labels=["a", "b"])
           mean  stddev      2.5%    97.5%
        a     0       2  -3.91993  3.91993
        b    10       2   6.08007  13.9199
        """
        return describe(self, mass, labels)

    #: For a joint law, what each of its `marginals()` is a law of.
    _part_names: Any = ()

    def _described(self, mass: float) -> dict[str, Columns]:
        return columns_of(self, mass)

    def _facts(self) -> tuple[Any, Any, bool]:
        """The event's rank and shape and whether it is whole, which a support may take parameters to say."""
        if isinstance(support := type(self).__dict__.get("support"), Interval | Integers):
            return 0, (), support.whole
        leaves, structure = jax.tree.flatten(self)
        rank = self._batch_rank
        return _traced_facts(structure, tuple((shape_of(x)[rank:], np.iscomplexobj(x)) for x in leaves))

    def _scalar(self, wanted: str) -> "Distribution":
        if self._facts()[0] != 0:
            raise ValueError(f"{wanted} is for scalar laws, and {type(self).__name__} is not one")
        return self

    def _map_values(self, method: Any, x: Any) -> Any:
        rank, shape, _ = self._facts()
        return self._map(method, as_values(x, rank, shape), ranks=(rank,))


@functools.cache
def _traced_facts(structure: Any, leaves: tuple[tuple[Shape, bool], ...]) -> tuple[Any, Any, bool]:
    facts = []

    def read(*values: Array) -> None:
        law = jax.tree.unflatten(structure, values)
        facts.append((law._event_rank(), law._event_shape(), law.support.whole))

    kinds = (jnp.result_type(float), jnp.result_type(complex))
    jax.eval_shape(read, *(jax.ShapeDtypeStruct(shape, kinds[is_complex]) for shape, is_complex in leaves))
    return facts[0]


def as_values(x: Any, rank: Any, event_shape: Any = None, name: str = "x") -> Any:
    """x as an array, or a tuple of them for a joint law, checked to end in the event's axes."""
    if isinstance(rank, tuple):
        if not isinstance(x, tuple | list) or len(x) != len(rank):
            raise ValueError(f"{name} must be a tuple of {len(rank)} arrays for a joint law")
        shapes = event_shape or (None,) * len(rank)
        return tuple(as_values(*part, f"{name}[{i}]") for i, part in enumerate(zip(x, rank, shapes, strict=True)))
    x = as_array(x, name)
    shape = shape_of(x)
    if rank and (len(shape) < rank or (event_shape is not None and shape[-rank:] != event_shape)):
        ending = f"{rank} event axes" if event_shape is None else f"the event shape {event_shape}"
        raise ValueError(f"{name} has shape {shape}, which does not end in {ending}")
    return x


def as_shape(shape: int | Shape) -> Shape:
    return (int(shape),) if isinstance(shape, int | np.integer) else tuple(map(operator.index, shape))


def as_mass(value: Any, name: str) -> Any:
    value = as_array(value, name)
    if not isinstance(value, jax.core.Tracer):
        good = unit_interval.contains(value)
        if not isinstance(good, jax.core.Tracer) and not np.all(good):
            raise bad_value(name, value, good, "a probability, from 0 to 1")
    return value


def _prob(law: Law, x: Any) -> Array:
    return jnp.exp(law._log_density(x))


def _stddev(law: Law) -> Any:
    return jax.tree.map(jnp.sqrt, law._variance())


def _survival(law: Law, x: Array) -> Array:
    return law._all_tails(x)[1]


def _quantile(law: Law, p: Array) -> Array:
    return spoil(law._quantile(p, 1 - p), unit_interval.contains(p))


def _interval(law: Law, mass: Array) -> tuple[Array, Array]:
    tails = jnp.stack([1 - mass, 1 + mass]) / 2
    low, high = spoil(jax.vmap(law._quantile)(tails, tails[::-1]), unit_interval.contains(mass))
    return low, high


@compiled(2)
def _sample(law: Distribution, key: Array, shape: Shape) -> Any:
    shape += law.batch_shape
    values = widen(law)._sample(key, shape)
    values = spoil(values, jnp.broadcast_to(vectorize(lambda one: has_no_nan(one._checked_leaves()), (law,)), shape))
    if not law._facts()[2]:
        return _narrowed(law, values)
    integer = jnp.result_type(int)
    return jnp.where(jnp.abs(values) < float(jnp.iinfo(integer).max), values, -1).astype(integer)


def _narrowed(law: Distribution, draws: Any) -> Any:
    """Draws in the law's dtype, which stay inside its support."""
    if law._dtype is None or law._dtype == jnp.result_type(float):
        return narrow(draws, law._dtype)
    support = getattr(type(law), "support", None)
    if isinstance(support, Domain):
        return support.narrowed(draws, law._dtype)
    return jax.tree.map(lambda part: Domain().narrowed(part, law._dtype), draws)
