"""`Mixture.fit`: reading the data, running EM from several starts, and reporting how each went."""

import functools
import operator
import warnings
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core.arrays import narrow, widen
from expfam.core.batched import broadcast_shapes, vectorize
from expfam.core.errors import FitError, at_index, failed, is_traced, spoil
from expfam.core.family import ExponentialFamily
from expfam.core.parametrized import answer_dtype
from expfam.core.streams import is_stream, with_progress
from expfam.core.summarizing import Summarizer, read_data
from expfam.core.summation import accumulate
from expfam.core.table import Table
from expfam.laws.em import Guess, Problem, Run
from expfam.laws.em_starts import KINDS


class FitReport(NamedTuple):
    """How each start of `Mixture.fit` ended, along the last axis. It prints as a table."""

    log_likelihood: Array  #: NaN for a start that collapsed
    iterations: Array
    converged: Array
    collapsed: Array
    best: Array  #: the start that was kept, or −1 if all collapsed

    def table(self) -> Table:
        """One row for each start. `.to_frame()` gives it to pandas."""
        shape = np.shape(self.converged)
        columns = {name.replace("_", " "): np.ravel(getattr(self, name)) for name in self._fields[:-1]}
        columns["kept"] = np.ravel(np.arange(shape[-1]) == np.asarray(self.best)[..., None])
        return Table(columns, [list(i) if shape[:-1] else i[0] for i in np.ndindex(shape)], "start")

    def __repr__(self) -> str:
        concrete = isinstance(self.best, Array | np.ndarray) and not is_traced(self)
        return repr(self.table()) if concrete else f"FitReport{tuple(self)}"

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()


class _Plan(NamedTuple):
    family: Any
    dimension: int
    size: int
    ranks: tuple[tuple[str, int], ...]
    batch_rank: int


def fit_mixture(
    family: Any,
    x: Any,
    size: int,
    key: Array | None,
    start: Any,
    *,
    num_starts: int,
    tolerance: float,
    max_iterations: int,
    strict: bool,
    progress: bool,
    options: dict[str, Any],
) -> tuple[Guess, FitReport]:
    if not (isinstance(family, type) and issubclass(family, ExponentialFamily)):
        raise TypeError(f"the components' family must be an exponential family, such as ef.Normal, not {family!r}")
    for name, value in (("num_components", size), ("num_starts", num_starts), ("max_iterations", max_iterations)):
        if not isinstance(value, int | np.integer) or value < 1:
            raise ValueError(f"{name} is {value}, but must be a positive Python integer")
    if not is_traced(tolerance) and not tolerance >= 0:
        raise ValueError(f"tolerance is {tolerance}, but must not be negative")
    if (key is None) == (start is None):
        raise ValueError("give key=jax.random.key(0) for random starts, or start=, a Mixture to begin from; not both")
    if is_stream(x) or options.get("groups") is not None:
        raise ValueError("EM reads every row many times, so it takes no stream or groups=; use a batch and where=")
    rows, dimension = read_data(family, x, options)
    if not rows.length:
        raise FitError("x has no rows to fit a mixture to")
    count = accumulate(Summarizer(family, dimension, with_base=False), rows, fixed={}).count  # it checks every value
    plan = _Plan(family, dimension, operator.index(size), rows.ranks, len(rows.batch_shape))
    run = functools.partial(_run, plan, rows.columns, count, tolerance, max_iterations)
    if key is None:
        _check_start(start, plan, rows.batch_shape)
        runs = run(start)
    else:
        key = key if jnp.issubdtype(key.dtype, jax.dtypes.prng_key) else jax.random.wrap_key_data(key)
        starts = jax.random.split(key, num_starts), np.arange(num_starts) % len(KINDS)
        if progress and not is_traced(rows.columns, key):
            singles = [jax.tree.map(operator.itemgetter(slice(i, i + 1)), starts) for i in range(num_starts)]
            each = [jax.block_until_ready(run(single)) for single in with_progress(singles, True, "start")]
            runs = jax.tree.map(lambda *leaves: jnp.concatenate(leaves, plan.batch_rank), *each)
        else:
            runs = run(starts)
    guess, report, unsettled = _keep_best(runs, start is None)
    if strict and failed(jnp.any(report.best < 0)):
        raise FitError(
            f"every start collapsed{at_index(report.best < 0)}: a {family.__name__} component emptied, or shrank onto "
            "a few rows. Use fewer components or more starts, fix a parameter, or pass strict=False for NaN."
        )
    if failed(jnp.any(unsettled)):
        warnings.warn(
            f"the best start{at_index(unsettled)} was still rising after {max_iterations} iterations. "
            "Raise max_iterations, or use fewer components.",
            RuntimeWarning,
            stacklevel=3,
        )
    data = [column for name, column in rows.columns.items() if name.split("[")[0] == "x"]
    return narrow(guess, answer_dtype(data)), report


def _check_start(start: Any, plan: _Plan, batch_shape: tuple[int, ...]) -> None:
    components: Any = getattr(start, "components", None)
    if type(components) is not plan.family or (start._dimension, components._dimension) != (plan.size, plan.dimension):
        raise ValueError(f"start must be a Mixture of {plan.size} {plan.family.__name__} that fit x, but is {start!r}")
    broadcast_shapes(start.batch_shape, batch_shape)


@functools.partial(jax.jit, static_argnums=0)
def _run(plan: _Plan, columns: dict[str, Any], count: Array, tolerance: Any, max_iterations: Any, starts: Any) -> Run:
    """Every start's run, along the axis after the batch. `starts` is a mixture, or keys and kinds."""
    ranks = dict(plan.ranks)

    def rows_last(column: Any, rank: int) -> Array:
        column = widen(column if jnp.ndim(column) > rank else jnp.asarray(column)[None])
        column = jnp.expand_dims(column, range(1, 2 + plan.batch_rank + rank - column.ndim))
        return jnp.moveaxis(column, 0, plan.batch_rank)

    def one(columns: dict[str, Array], count: Array, given: Any = None) -> Run:
        length = max(map(len, columns.values()))
        weights = jnp.where(columns.pop("where", 1) != 0, columns.pop("weights", 1.0), jnp.zeros(length))
        problem = Problem(plan.family, plan.dimension, plan.size, columns, spoil(weights, count > 0))
        threshold = jnp.where(tolerance > 0, jnp.maximum(tolerance, 4 * jnp.finfo(count.dtype).eps), 0)
        if given is None:
            return jax.lax.map(lambda start: problem.climb(problem.start(*start), threshold, max_iterations), starts)
        guess = problem.under_known(given._parts["weights"].log_p, given._each(lambda member: member))
        return jax.tree.map(lambda leaf: leaf[None], problem.climb(guess, threshold, max_iterations))

    columns = {name: rows_last(column, ranks[name]) for name, column in columns.items()}
    if isinstance(starts, tuple):
        return vectorize(one, (columns, count), ({n: r + 1 for n, r in ranks.items()}, 0))
    return vectorize(one, (columns, count, widen(starts)), ({n: r + 1 for n, r in ranks.items()}, 0, 0))


@functools.partial(jax.jit, static_argnums=1)
def _keep_best(runs: Run, ordered: bool) -> tuple[Guess, FitReport, Array]:
    def one(runs: Run) -> tuple[Guess, FitReport, Array]:
        best, any_sound = jnp.argmax(jnp.where(runs.collapsed, -jnp.inf, runs.log_likelihood)), ~jnp.all(runs.collapsed)
        guess = jax.tree.map(lambda leaf: leaf[best], runs.guess)
        if ordered:
            order = jnp.argsort(-guess.log_weights)
            guess = jax.tree.map(lambda leaf: leaf[order], guess)
        heights = spoil(runs.log_likelihood, ~runs.collapsed)
        report = FitReport(heights, runs.iterations, runs.converged, runs.collapsed, spoil(best, any_sound))
        return spoil(guess, any_sound), report, any_sound & ~runs.converged[best]

    batch_rank = runs.converged.ndim - 1
    return vectorize(one, (runs,), (jax.tree.map(lambda leaf: leaf.ndim - batch_rank, runs),))
