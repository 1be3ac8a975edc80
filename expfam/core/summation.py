"""One pass over rows that checks them and adds them to a summary, in blocks of bounded size."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core.arrays import aligned_empty, shape_of, wide_codes, widen
from expfam.core.batched import HOST_SIZE, Shape, vectorize
from expfam.core.data import Rows, on_host
from expfam.core.domains import integers, nonnegative
from expfam.core.errors import bad_value, failed, is_traced, spoil
from expfam.core.sharding import call_sharded
from expfam.core.streams import with_progress
from expfam.core.summary import CONFLICT, combine, is_spoilt
from expfam.numerics.compiling import compiled
from expfam.numerics.scatter import cell_sums
from expfam.numerics.tiling import is_one_cpu

_CPU_BLOCK = 2**19  # numbers in a block: its temporaries stay in the cache, and are never paged in afresh
_ACCELERATOR_BLOCK = 2**27  # there, blocks only bound memory
_LEAST_PADDED = 256  # numbers; shorter data share one compilation
_TINY = 16  # numbers; XLA runs a program this small in the calling thread, which spares a wait for another
_WIDE_ROW = 4096  # numbers; rows this wide are few, and copying costs more than it saves
_IN_RANGE: Any = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


class Groups(NamedTuple):
    """Sums over the leading axis of rows, within groups if there are any."""

    codes: Any
    shape: Shape  # (num_groups,) or ()
    side_by_side: int = 1  # the batch elements that one CPU sums in this call
    plain: bool = False  # every row counts once

    def sum(self, values: Any) -> Any:
        """Add up each leaf of a tree."""
        if not self.shape:
            return jax.tree.map(lambda leaf: jnp.sum(leaf, 0), values)
        # On a CPU, XLA gives each scatter one core, and runs those of several leaves side by side.
        return jax.tree.map(lambda leaf: cell_sums(leaf, (self.codes,), self.shape, **_IN_RANGE), values)

    def max(self, values: Array) -> Array:
        return jax.ops.segment_max(values, self.codes, self.shape[0]) if self.shape else jnp.max(values, 0)

    def spread(self, per_group: Any) -> Any:
        """Each row's entry of a tree with one for each group; without groups, one entry for all rows."""
        return jax.tree.map(
            lambda leaf: jnp.asarray(leaf).at[self.codes].get(**_IN_RANGE) if self.shape else leaf[None], per_group
        )


class Reducer(Protocol):
    """What to sum. It is hashable, and sees one batch element."""

    def __call__(self, columns: dict[str, Array], weights: Array, groups: Groups, fixed: Any) -> Any:
        """The summary, of batch shape `groups.shape`, of columns that lead with N or 1 rows.

        A row that is hidden has a weight of −1, and may hold anything. A bad row that is not hidden must
        make the count NaN. `fixed` leads with `groups.shape`.
        """

    def checks(self, row: dict[str, Array], fixed: Any) -> dict[tuple[str, str], Array]:
        """For one row, whether each column is as it must be, keyed by its name and those words."""

    def width(self) -> int:
        """How many numbers one element's summary holds."""


class _Plan(NamedTuple):
    reducer: Reducer
    ranks: tuple[tuple[str, int], ...]
    batch_rank: int
    num_groups: int | None
    fixed_rank: int


def accumulate(reducer: Reducer, rows: Rows, start: Any = None, fixed: Any = None, fixed_rank: int = 0) -> Any:
    """`start` plus the summary of the rows. `fixed` is a tree of a model's values, with its batch axes."""
    plan = _Plan(reducer, rows.ranks, len(rows.batch_shape), rows.num_groups, fixed_rank)
    columns, ranks = rows.columns, dict(rows.ranks)
    long = [name for name, column in columns.items() if _has_rows(column, ranks[name])]
    row_size = max((math.prod(columns[name].shape[1:]) for name in long), default=1) or 1
    block = _block_length(
        row_size + ("groups" in columns), reducer.width() * math.prod(rows.batch_shape) * (rows.num_groups or 1)
    )
    # Under a trace, Python's loop over blocks would be unrolled into the caller's program.
    if rows.length == 0 or (long and all(map(on_host, columns.values())) and not is_traced(start, fixed)):
        total = start
        blocks = _host_blocks(columns, long, rows.length, row_size, block)
        for piece, window in with_progress(list(blocks), rows.progress, "block"):
            total, fault = _absorb(plan, total, piece, fixed, window)
    else:
        total, fault = _absorb_whole(plan, block, start, columns, fixed)
    if failed(fault) and not is_traced(columns, fixed) and not (start and failed(jnp.any(is_spoilt(start)))):
        raise _explanation(plan, rows, long, block, fixed)
    return total


def _has_rows(column: Any, rank: int) -> bool:
    return len(shape_of(column)) > rank and len(column) != 1


def _block_length(row_size: int, summary_size: int) -> int:
    """A power of two, long enough that adding one block's summary to the rest costs little beside it."""
    numbers = _CPU_BLOCK if jax.default_backend() == "cpu" else _ACCELERATOR_BLOCK
    return 1 << math.ceil(math.log2(max(numbers / row_size, 2 * summary_size / row_size, 64)))


def _host_blocks(
    columns: dict[str, Any], long: list[str], length: int, row_size: int, block: int
) -> Iterator[tuple[dict[str, Any], np.ndarray | None]]:
    """Blocks of a few fixed lengths, so that new data seldom compile, each with the window of rows to use."""
    views = {name: np.asarray(columns[name]) if length else np.zeros(columns[name].shape) for name in long}
    if length <= block:
        least = _TINY if length * row_size <= _TINY else _LEAST_PADDED
        padded = 1 << math.ceil(math.log2(max(length, least / row_size, 2)))
        if padded > length and (row_size < _WIDE_ROW or length == 0):
            for name, view in views.items():
                allocate = aligned_empty if view.size >= HOST_SIZE else np.empty
                views[name] = allocate((padded, *view.shape[1:]), view.dtype)
                views[name][:length], views[name][length:] = view, 0
        yield columns | views, np.array([0, length])
        return
    # JAX reads a block in place, with no copy, if it starts on a 64-byte boundary.
    lead = views[long[0]]
    aligned = next((i for i in range(64) if (lead.ctypes.data + i * lead.strides[0]) % 64 == 0), 0)
    cuts = sorted({0, *range(aligned, length, block), length})
    for begin, end in zip(cuts, cuts[1:], strict=False):  # noqa: RUF007
        offset = min(begin, length - block)
        piece = {name: view[offset : offset + block] for name, view in views.items()}
        yield columns | piece, None if end - begin == block else np.array([begin - offset, end - offset])


def _aligned(plan: _Plan, columns: dict[str, Any], fixed: Any) -> tuple[dict[str, Array], Any]:
    """Columns as (rows or 1, *batch, *event), and fixed values as (groups or 1, *batch, *event)."""
    batch_rank = max(plan.batch_rank, plan.fixed_rank - (plan.num_groups is not None))
    ranks = dict(plan.ranks)

    def column(value: Array, rank: int) -> Array:
        value = value if value.ndim > rank else value[None]
        return jnp.expand_dims(value, range(1, 2 + batch_rank + rank - value.ndim))

    fixed = jax.tree.map(lambda leaf: jnp.expand_dims(leaf, range(1 + batch_rank - plan.fixed_rank)), fixed)
    aligned = {name: column(jnp.asarray(value), ranks[name]) for name, value in columns.items()}
    return aligned, widen(fixed)


def _row_checks(plan: _Plan, row: dict[str, Array]) -> dict[tuple[str, str], Array]:
    """The checks on the columns that say how to read rows. "where" comes first, and is never hidden."""
    checks = {}
    if "where" in row:
        checks["where", "true or false"] = (row["where"] == 0) | (row["where"] == 1)
    if "weights" in row:
        checks["weights", "finite and not negative"] = nonnegative.contains(row["weights"])
    if plan.num_groups is not None:
        codes = integers(0, plan.num_groups - 1)
        checks["groups", f"{codes}, as num_groups is {plan.num_groups}"] = codes.contains(wide_codes(row["groups"]))
    return checks


def _summarize(plan: _Plan, window: Array | None, columns: dict[str, Any], fixed: Any) -> Any:
    columns, fixed = _aligned(plan, columns, fixed)
    ranks = dict(plan.ranks)
    batch_rank = columns[plan.ranks[0][0]].ndim - plan.ranks[0][1] - 1
    length = max(map(len, columns.values()))
    side_by_side = math.prod(columns[plan.ranks[0][0]].shape[1 : 1 + batch_rank]) if is_one_cpu() else 1

    unweighted = not columns.keys() & {"weights", "where"}

    def one(columns: dict[str, Array], fixed: Any) -> Any:
        position = jnp.arange(length, dtype=jnp.int32 if length < 2**31 else int)
        visible = jnp.ones(length, bool) if window is None else (position >= window[0]) & (position < window[1])
        checks: dict[str, Any] = {name: good for (name, _), good in _row_checks(plan, columns).items()}
        visible &= columns.pop("where", 1) != 0
        weights = spoil(widen(columns.pop("weights", jnp.ones(1))), checks.get("weights", True))
        weights = jnp.where(visible, jnp.where(checks.get("where", True), weights, jnp.nan), -1)
        if plan.num_groups is None:
            groups = Groups(None, (), side_by_side, unweighted and window is None)
            return plan.reducer(widen(columns), weights, groups, jax.tree.map(lambda leaf: leaf[0], fixed))

        # Two spare groups take the rows outside the window, which then need no weight, and those in no group.
        count = plan.num_groups
        codes = jnp.where(checks["groups"], columns.pop("groups").astype(jnp.int32), count + 1)
        codes = jnp.where(visible, codes, count) if unweighted else codes
        groups = Groups(codes, (count + 2,), side_by_side, unweighted)
        fixed = jax.tree.map(lambda leaf: jnp.take(leaf, jnp.arange(count + 2), 0, mode="clip"), fixed)
        summary = plan.reducer(widen(columns), jnp.ones(length) if unweighted else weights, groups, fixed)
        # A row in no group could belong to any.
        placed = summary._parts["count"][-1] == 0 if unweighted else jnp.all(checks["groups"] | ~visible)
        return spoil(jax.tree.map(lambda leaf: leaf[:count], summary), placed)

    fixed_ranks = jax.tree.map(lambda leaf: leaf.ndim - batch_rank - 1, fixed)
    summary = vectorize(one, (columns, fixed), (ranks, fixed_ranks), start=1)
    return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, batch_rank, 0), summary) if plan.num_groups else summary


@compiled(0)
def _absorb(plan: _Plan, total: Any, columns: dict[str, Any], fixed: Any, window: Any) -> tuple[Any, Array]:
    return _added(total, _summarize(plan, window, columns, fixed))


def _added(total: Any, summary: Any) -> tuple[Any, Array]:
    if total is not None:
        total._check_compatible(summary)
        summary = combine(total, summary, 1)[0]
    return summary, jnp.any(is_spoilt(summary))


@compiled(0, 1)
def _absorb_whole(plan: _Plan, block: int, total: Any, columns: dict[str, Any], fixed: Any) -> tuple[Any, Array]:
    """The same for traced or device data. Rows that may be sharded stay whole: blocks would gather them."""
    ranks = dict(plan.ranks)
    long = {name: column for name, column in columns.items() if _has_rows(column, ranks[name])}
    length = max(map(len, long.values()), default=1)
    if length <= 2 * block or jax.device_count() > 1:
        leaves, structure = jax.tree.flatten((columns, fixed))
        axes = [range(1, jnp.ndim(columns[name]) - ranks[name]) for name in sorted(columns)]
        summary = call_sharded(
            lambda *leaves: _summarize(plan, None, *jax.tree.unflatten(structure, leaves)),
            leaves,
            axes + [range(0)] * (len(leaves) - len(axes)),
            max(plan.batch_rank + (plan.num_groups is not None), plan.fixed_rank),
        )
        return _added(total, summary)

    def step(total: Any, begin: Array) -> tuple[Any, Array]:
        offset = jnp.minimum(begin, length - block)
        piece = {name: jax.lax.dynamic_slice_in_dim(column, offset, block) for name, column in long.items()}
        return _absorb(plan, total, columns | piece, fixed, jnp.stack([begin - offset, block]))

    blank = jax.eval_shape(step, total, 0)[0]
    blank = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), blank)
    total = blank if total is None else total.broadcast(blank.batch_shape)
    total, faults = jax.lax.scan(step, total, jnp.arange(0, length, block))
    return total, faults[-1]


@functools.partial(jax.jit, static_argnums=0)
def _all_checks(plan: _Plan, columns: dict[str, Any], fixed: Any) -> list[dict[tuple[str, str], Array]]:
    columns, fixed = _aligned(plan, columns, fixed)
    if plan.num_groups is not None:
        codes = columns["groups"].ravel().astype(int)
        fixed = jax.tree.map(lambda leaf: jnp.take(leaf, codes, 0, mode="clip"), fixed)
    rank = columns[plan.ranks[0][0]].ndim - plan.ranks[0][1]

    def one(row: dict[str, Array], fixed: Any) -> list[dict[tuple[str, str], Array]]:
        data = {name: value for name, value in row.items() if name not in ("weights", "where", "groups")}
        checks = _row_checks(plan, row) | plan.reducer.checks(data, fixed)
        return [{key: good | (row.get("where", 1) == 0)} for key, good in checks.items()]

    return vectorize(one, (widen(columns), fixed), (dict(plan.ranks), jax.tree.map(lambda v: v.ndim - rank, fixed)))


def _explanation(plan: _Plan, rows: Rows, long: list[str], block: int, fixed: Any) -> ValueError:
    """Find the first bad value. This second pass runs only once the first has failed."""
    ranks = dict(plan.ranks)
    for begin in range(0, rows.length, block):
        piece = rows.columns | {name: rows.columns[name][begin : begin + block] for name in long}
        for check in _all_checks(plan, piece, fixed):
            (((name, expected), good),) = check.items()
            if not np.all(good):
                own = shape_of(piece[name])[: len(shape_of(piece[name])) - ranks[name]]
                flags = _reduced_to(np.asarray(good), own)
                flags = np.concatenate([np.ones((begin, *own[1:]), bool), flags]) if name in long else flags
                advice = "Correct it, or hide its row with where=." if name != "where" and own else ""
                return bad_value(name, rows.columns[name], flags, expected, advice)
    return ValueError(
        f"the data overflow, or some of them {CONFLICT}: only trial counts, exposures and a Gaussian's "
        "known mean or spread may vary by observation"
    )


def _reduced_to(good: Any, shape: Shape) -> Any:
    """Flags over (rows, *batch), gathered to the axes that one column has."""
    if not shape:
        return good.all()
    good = good.all(tuple(range(1, 1 + good.ndim - len(shape))))
    return good.all(tuple(axis for axis, size in enumerate(shape) if size == 1), keepdims=True)
