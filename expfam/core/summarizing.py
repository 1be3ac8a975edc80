"""From a family's data, or from aggregates of them, to `Statistics`."""

import functools
import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core.algebra import Algebra
from expfam.core.arrays import all_of, as_array, select, shape_of
from expfam.core.batched import Shape, vectorize
from expfam.core.data import Rows, read_rows, split_options
from expfam.core.domains import real_vector
from expfam.core.errors import spoil
from expfam.core.parametrized import ArgumentError
from expfam.core.statistics import Statistics
from expfam.core.summation import Groups
from expfam.core.wide_batches import WIDE_BATCH, WIDEST_SUMMARY, pivoted_sums
from expfam.numerics.control import corrected, where_needed
from expfam.numerics.elementary import log
from expfam.numerics.elementwise import once


def check_known(family: type[Algebra], keywords: Collection[str], held: Collection[str] = ()) -> None:
    """Refuse keywords that name no parameter, and the absence of a value that the family cannot do without."""
    names = {family._declared(keyword).name for keyword in keywords} | set(held)
    for name, declared in family._parameters.items():
        if declared.known and not declared.static and declared.default is None and name not in names:
            raise ArgumentError(f"{family.__name__} never estimates {name}: give it as {name}=")


def stated_dimension(family: type[Algebra], known: dict[str, Any]) -> int | None:
    """Take the keyword that sets the family's dimension, if it was given, out of `known`."""
    static = [name for name, declared in family._parameters.items() if declared.static]
    stated = [known.pop(keyword) for keyword in (family._dimension_keyword, *static) if keyword in known]
    if stated and not (int(stated[0]) == stated[0] and stated[0] > 0):
        raise ValueError(f"{family._dimension_keyword or static[0]} is {stated[0]}, but must be a positive integer")
    return int(stated[0]) if stated else None


def read_data(
    family: type[Algebra],
    x: Any,
    options: dict[str, Any],
    dimension: int | None = None,
    held: Collection[str] = (),
    model_shape: Shape = (),
    single: bool = False,
) -> tuple[Rows, int]:
    """A family's data with their known values, and the dimension. A model passes what it holds already."""
    reading, known = split_options(options)
    stated, rank = stated_dimension(family, known), family._data_rank()
    if None not in (stated, dimension) and stated != dimension:
        raise ValueError(f"the model has dimension {dimension}, but {stated} was given")
    dimension = dimension if stated is None else stated
    joint = isinstance(rank, tuple)
    if joint and not (isinstance(x, tuple | list) and len(x) == len(rank)):
        raise ValueError(f"x must be a tuple of {len(rank)} arrays, as {family.__name__} is a joint law")
    if rank and not joint and dimension and isinstance(x, list | tuple) and not x:
        x = as_array(x).reshape(0, *family._outline(dimension)[1])
    data = {f"x[{i}]": part for i, part in enumerate(zip(x, rank, strict=True))} if joint else {"x": (x, rank)}
    known = {keyword: value for keyword, value in known.items() if value is not None}
    shown = {name: value for name, value in family._known_from_data(x).items() if name not in held}
    known = shown | known
    check_known(family, known, held)
    ranked = {keyword: (value, family._keywords[keyword].rank) for keyword, value in known.items()}
    rows = read_rows(data, ranked, model_shape, single=single, **reading)

    values = observation_in(rows.columns)
    dimension = family._dimension_of_data(values) if dimension is None else dimension
    shapes = family._parameter_shapes(dimension)
    events = family._outline(dimension)[1]
    expected = dict(zip(data, events if joint else [events], strict=True))
    for name, event in (expected | {k: shapes[family._keywords[k].name] for k in known}).items():
        if event and shape_of(rows.columns[name])[-len(event) :] != event:
            raise ValueError(f"{name} has shape {shape_of(rows.columns[name])}, which does not end in {event}")
    return rows, dimension


def observation_in(columns: dict[str, Any]) -> Any:
    return columns["x"] if "x" in columns else tuple(columns[name] for name in sorted(columns) if "[" in name)


def _over_rows(function: Callable[..., Any], *arguments: Any, tiled: bool = False) -> Any:
    """Map over the leading axis, along which a leaf of length 1 is shared."""
    return vectorize(function, arguments, jax.tree.map(lambda leaf: leaf.ndim - 1, arguments), tiled=tiled)


def _weighted(weights: Array, values: Any) -> Any:
    return jax.tree.map(lambda leaf: weights.reshape(-1, *[1] * (leaf.ndim - 1)) * leaf, values)


class Summarizer(NamedTuple):
    """The `Reducer` of a family's statistics. A fit has no use for `log_base`, which may cost the most."""

    family: type[Algebra]
    dimension: int
    with_base: bool = True

    @functools.cache  # noqa: B019
    def width(self) -> int:
        return sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(self.family._outline(self.dimension)[2]))

    def checks(self, row: dict[str, Array], fixed: Any) -> dict[tuple[str, str], Array]:
        keywords, x = self.family._keywords, observation_in(row)
        known = {keyword: value for keyword, value in row.items() if keyword in keywords}
        member = self.family._template(self.dimension)._with(**fixed)._replace(**known)
        checks = {(k, str(keywords[k].form.domain)): keywords[k].form.domain.contains(v) for k, v in known.items()}
        name = self.family.__name__
        if "x" in row:
            checks["x", f"{member.support} (the support of {name})"] = member.support.covers(x)
        else:
            for i, part in enumerate(member.support.parts):
                checks[f"x[{i}]", str(part)] = part.covers(x[i])
        finite = all_of(jnp.isfinite, (member._statistic(x), member._log_base(x)))
        return checks | {(min(row.keys() - known.keys()), f"a value where {name} has a finite φ and log h"): finite}

    def __call__(self, columns: dict[str, Array], weights: Array, groups: Groups, fixed: Any) -> Statistics:
        if (own := self.family._summed(self, columns, weights, groups, fixed)) is not None:
            return own
        family, template = self.family, self.family._template(self.dimension)
        by_row, good = self._known_by_row(template, columns)
        held = groups.spread(fixed) | by_row
        if not held and self._suits_wide_batch(template, groups) and len(columns["x"]) == len(weights):
            sums = pivoted_sums(template, columns["x"], weights)
            parts: dict[str, Any] = sums | {"log_base": sums["count"] * _constant_base(template), "known": {}}
            made = Statistics._assemble(parts, (family, self.dimension))
            return made._spoilt_unless(all_of(jnp.isfinite, sums["total"]))

        def each(method: Callable[..., Any], *arguments: Any, tiled: bool = False) -> Any:
            return _over_rows(lambda own, *rest: method(template._with(**own), *rest), held, *arguments, tiled=tiled)

        counted = template._overrides("_log_peak", Algebra)

        def usable(member: Algebra, x: Any) -> tuple[Any, Array]:
            inside = member.support.covers(x)
            if counted:  # at a size of zero there can be no events
                inside &= (member._size() > 0) | all_of(lambda events: events == 0, member._statistic(x))
            return select(inside, x, member._example()), inside

        x, steady = observation_in(columns), jnp.asarray(True)
        if groups.plain:
            # A bad row spoils its whole group by way of the count, so none need be masked.
            weights, sound = jnp.ones_like(weights), each(usable, x)[1] & good
            tally, steady = (jnp.where(sound, weights, jnp.nan), steady) if groups.shape else (weights, jnp.all(sound))
        else:
            # Hidden rows are replaced before any arithmetic, so that not even a gradient sees them.
            hidden = weights < 0
            x = _over_rows(lambda hide, x: select(hide, jax.tree.map(lambda _: jnp.nan, x), x), hidden, x)
            x, inside = each(usable, x)
            tally = weights = jnp.where(hidden, 0, jnp.where(inside & good, weights, jnp.nan))

        declared = {n: template._parts[n] for n, p in family._parameters.items() if p.known and not p.static}
        known = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, groups.shape + leaf.shape), declared) | fixed
        for name, values in by_row.items():
            known[name], same = _common_value(family, name, values, weights, groups, template)
            steady &= same

        spread = held.get(family._named("scale") or "")
        sizes = weights * each(Algebra._size) if spread is None else weights / spread**2
        counts = {"count": tally} | ({"size": sizes} if spread is not None or family._named("size") else {})
        statistic: Callable[..., Any]
        if family._has_pivot():
            y = each(family._coordinate, x) - family._place(held.get(family._named("location") or "", 0.0))
            sums, first = groups.sum((counts, _weighted(sizes, y)))
            size = sums.get("size", sums["count"])
            size = size.reshape(size.shape + (1,) * (y.ndim - 1))
            pivot = jax.lax.stop_gradient(first / jnp.where(size > 0, size, 1))
            # A use of the rounded value stops a fused multiply-add from taking y about an unrounded pivot.
            pivot = jnp.where(jnp.isfinite(pivot), pivot, 0)
            values, statistic, factors, counts = y - groups.spread(pivot), family._moments, sizes, {}
        else:
            values, statistic, factors, pivot, sums = x, family._statistic, weights, None, {}

        total = template._total(values, factors, groups)
        terms = counts | ({"total": _weighted(factors, each(statistic, values))} if total is None else {})
        sums = {"total": total} | sums | (groups.sum(terms) if terms else {})
        parts = {"size": sums["count"], "log_base": jnp.zeros_like(sums["count"])} | sums
        made = Statistics._assemble(parts | {"pivot": pivot, "known": known}, (family, self.dimension))

        if self.with_base:
            made = made._with(log_base=self._log_base(made, each, x, weights, groups, spread))
        # Sound counts have a finite likelihood. Left unread, it is dropped from a program that needs no evidence.
        witnesses = ("count", "total") if counted else ("count", "total", "log_base")
        finite = vectorize(lambda s: all_of(jnp.isfinite, [s._parts[name] for name in witnesses]), (made,))
        return made._spoilt_unless(finite & steady)

    def _suits_wide_batch(self, template: Algebra, groups: Groups) -> bool:
        if groups.shape or groups.side_by_side < WIDE_BATCH or self.width() > WIDEST_SUMMARY:
            return False
        all_free = len(self.family._free_names()) == len(self.family._parameters)
        return template.support is real_vector and template._has_pivot() and all_free and template._has_constant_base()

    def _known_by_row(self, template: Algebra, columns: dict[str, Array]) -> tuple[dict[str, Any], Array]:
        """The leaves of the known values among the columns, with harmless ones in place of the bad."""
        held, good = {}, jnp.asarray(True)
        for keyword in sorted(columns.keys() & self.family._keywords.keys()):
            declared = self.family._keywords[keyword]
            valid = declared.form.domain.contains(columns[keyword])
            example = declared.form.read(template._parts[declared.name])
            values = jax.vmap(lambda ok, value, example=example: jnp.where(ok, value, example))(valid, columns[keyword])
            held[declared.name], good = declared.form.hold(values), good & valid
        return held, good

    def _log_base(
        self, made: Statistics, each: Callable[..., Any], x: Any, weights: Array, groups: Groups, spread: Any
    ) -> Array:
        family, template = self.family, self.family._template(self.dimension)

        def at_best_member() -> Array:
            best = vectorize(Statistics._best_member, (made,))
            if made._is_sharp:
                return at(best)
            best = jax.lax.stop_gradient(best)
            return corrected(True, at(best), at(vectorize(Statistics._inside, (made, best))))

        def at(best: Any) -> Array:
            free = groups.spread({name: best._parts[name] for name in family._free_names()})
            alone = groups.side_by_side == 1
            terms = each(lambda member, free, x: member._with(**free)._log_prob(x), free, x, tiled=alone)
            # Rounding can leave that member short of the peak, as with a chance near 1.
            shortfall = vectorize(Statistics._log_kernel, (made, best))
            return groups.sum(weights * jnp.where(jnp.isinf(terms) & (weights == 0), 0, terms)) - shortfall

        if template._overrides("_log_peak", Algebra):
            return once(groups.sum(weights * each(family._log_peak, x))) if len(weights) == 1 else at_best_member()
        if made._is_sharp:
            # The totals give it without a second pass, but lose as many digits as the concentration has.
            concentration = made._parts["known"]["concentration"]
            plain = vectorize(lambda s: s.count * _constant_base(template) + s._plain_kernel(s._best_member()), (made,))
            return where_needed(concentration * jnp.finfo(plain.dtype).eps > 1e-13, at_best_member, plain)
        if template._has_constant_base() and spread is None:
            return made._parts["count"] * vectorize(lambda s: _constant_base(s._member()), (made,))
        terms = each(family._log_base, x)
        if spread is not None:
            terms -= math.prod(made._parts["pivot"].shape[len(groups.shape) :]) * log(spread)
        return groups.sum(weights * terms)


def _constant_base(member: Algebra) -> Array:
    return member._log_base(member._example())


def _common_value(
    family: type[Algebra], name: str, values: Any, weights: Array, groups: Groups, template: Algebra
) -> tuple[Any, Array]:
    """A known parameter's value in each group, and whether the rows may be summed under it."""
    if len(jax.tree.leaves(values)[0]) == 1:
        return jax.tree.map(lambda v: jnp.broadcast_to(v[0], groups.shape + v.shape[1:]), values), jnp.asarray(True)

    def highest(sign: int, leaf: Array) -> Array:
        return sign * groups.max(jnp.where(weights.reshape(-1, *[1] * (leaf.ndim - 1)) > 0, sign * leaf, -jnp.inf))

    def settle(high: Any, low: Any) -> tuple[Any, Array]:
        declared, empty = family._parameters[name], all_of(jnp.less, high, low)
        same = empty | all_of(jnp.equal, high, low)
        value = select(empty, template._parts[name], high)
        return (jnp.where(same, value, declared.unit), jnp.asarray(True)) if declared.role else (value, same)

    ends = [jax.tree.map(functools.partial(highest, sign), values) for sign in (1, -1)]
    return (jax.vmap(settle) if groups.shape else settle)(*ends)


def from_aggregates(
    member: Algebra, known: Collection[str], count: Array, total: Any, pivot: Any = None, log_base: Any = None
) -> Statistics:
    """One element's statistics from N and φ(D), taken about `pivot` if there is one, under a member's known values."""
    family, first = type(member), jax.tree.leaves(total)[0]
    if family._has_pivot() and pivot is None:
        pivot = jnp.zeros_like(first)
    declared = {name: member._parts[name] for name in member._parts if family._parameters[name].known}
    parts = {
        "count": count,
        "size": count * member._size(),
        "total": total,
        "pivot": pivot,
        "known": declared,
    }
    made = Statistics._assemble(parts, (family, member._dimension))
    if log_base is None:
        is_open = member._overrides("_log_peak", Algebra)
        log_base = jnp.nan if is_open else member._summed_base(made._about(0.0), count)
    made = made._with(log_base=jnp.where(count == 0, 0, log_base))
    return made._given({name: member._parts[name] for name in known})


def checked_aggregates(made: Statistics) -> Statistics:
    """Spoil statistics that no data could have."""
    count, size, total = (made._parts[name] for name in ("count", "size", "total"))
    magnitude = jax.tree.map(jnp.abs, total)
    centred = made._plus(made._times(jnp.asarray(0.0)), 1)
    possible = centred._after_removal(made, magnitude)[1] & all_of(jnp.isfinite, (count, size, total))
    return spoil(made, possible)
