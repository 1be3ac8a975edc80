"""Sufficient statistics: N, φ(D), and what else a likelihood needs of the data."""

import functools
from collections.abc import Callable, Collection
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core.algebra import Algebra
from expfam.core.arrays import add, all_of, scale, select, widen
from expfam.core.batched import vectorize
from expfam.core.errors import failed, spoil
from expfam.core.known import Known
from expfam.core.parameters import show
from expfam.core.summary import Summary, is_spoilt, remaining
from expfam.numerics.control import corrected
from expfam.numerics.elementary import log


class Statistics(Summary):
    """All that a family needs to know about data: `count` is N, and `total` is φ(D) = Σ w φ(x).

    They add, subtract and scale as the data would, index along `batch_shape`, and stand in for the data in
    `fit` and `update`.

    >>> first, second = ef.Poisson.summarize([2, 0, 5]), ef.Poisson.summarize([1])
    >>> 0.5 * (first + second)
    Statistics(Poisson, count=2, total=4)
    """

    # The parts describe the data as if every known value that may vary by observation were at its unit:
    #   size      Σ w s, where s is 1, or the number of trials, the exposure or the known precision
    #   total     Σ w φ; weighted by that precision and taken about `pivot` in a location family
    #   log_base  log p(D | θ) less `_log_kernel`, below; NaN where aggregates left it open
    #   known     the known values; the unit, for one that varied

    @classmethod
    def _blank(cls, family: Any, dimension: int, known: Collection[str]) -> Self:
        """No data. It is made on the host, so that building a model compiles nothing."""
        total = jax.tree.map(lambda leaf: np.zeros(leaf.shape), family._outline(dimension)[2])
        parts = dict.fromkeys(("count", "size", "log_base"), np.zeros(())) | {"total": total}
        pivot = jax.tree.leaves(total)[0] if family._has_pivot() else None
        held = {name: _example_of(family, dimension, name) for name in known}
        return cls._assemble(parts | {"pivot": pivot, "known": held}, (family, dimension))

    @property
    def family(self) -> Any:
        """The family whose φ was summed."""
        return self._static[0]

    @property
    def total(self) -> Any:
        """φ(D), shaped like θ after `batch_shape`. Rows with their own known spreads count by precision."""
        return _textbook_total(self)

    def __repr__(self) -> str:
        total = jax.tree.leaves(self.total)
        text = ", ".join(map(show, total))
        text = f"({text})" if len(total) > 1 else text
        return f"Statistics({self.family.__name__}, count={show(self.count)}, total={text})"

    @property
    def _known(self) -> dict[str, Any]:
        return self._parts["known"]

    def _kind(self) -> str:
        family, dimension = self._static
        size = f" in dimension {dimension}" if dimension else ""
        return f"of {family.__name__}{size} with {' and '.join(self._parts['known']) or 'nothing'} known"

    def _under(self, known: Known) -> Self:
        """The same data under these known values, which must agree with those that it was made under."""
        if not known._parts:
            return self
        statistics, fault = _under(self, known)
        if failed(fault):
            raise ValueError(f"the statistics were made under another value of {' or '.join(known._parts)}")
        return statistics

    def _check_determined(self) -> None:
        if failed(_is_undetermined(self)):
            raise ValueError(
                f"a count and total do not determine Σ log h(x) for {self.family.__name__}, and so neither the "
                "likelihood nor the evidence. Summarize the data themselves; posteriors and fits need only these."
            )

    # The rest is written for one element.

    def _member(self) -> Any:
        """A member that holds the known values, standardised as the parts are."""
        known = self._parts["known"]
        return self.family._template(self._static[1])._with(**known)._standardized(known)

    def _about(self, origin: Any) -> Any:
        """The total, taken about `origin` in a location family."""
        total, size, pivot = (self._parts[name] for name in ("total", "size", "pivot"))
        return total if pivot is None else self._member()._translated(total, size, pivot - origin)

    def _origin(self) -> Any:
        """Where a member's location is best measured from."""
        pivot = self._parts["pivot"]
        if pivot is None:
            return 0.0
        return jnp.zeros_like(pivot) if self.family._named("location") in self._parts["known"] else pivot

    def _log_likelihood(self, member: Any, origin: Any = 0.0) -> Array:
        """log p(D | member), under the data's own known values. A free location is measured from `origin`."""
        known, own = self._parts["known"], self._origin()
        member = member._standardized(known)
        if self.family._has_pivot() and self.family._named("location") not in known:
            member = member._shifted(origin - own)
        if self.family._has_pivot():
            return self._parts["log_base"] + member._log_kernel(self._about(own), self._parts["size"])
        if not self._is_sharp:
            return self._parts["log_base"] + self._plain_kernel(member)
        value = self._parts["log_base"] + self._log_kernel(member)
        if member.concentration is known["concentration"]:
            return value
        # The two concentrations are equal, but `log_base` has its slope in the data's and not in the member's.
        best = self._best_member()
        zero = self._plain_kernel(best._with(concentration=member.concentration)) - self._plain_kernel(best)
        return value + (zero - jax.lax.stop_gradient(zero))

    @property
    def _is_sharp(self) -> bool:
        """Whether a known concentration makes `log_base` the log-likelihood at `_best_member`, as for counts."""
        return self.family._below_peak is not Algebra._below_peak and "concentration" in self._parts["known"]

    def _plain_kernel(self, member: Any) -> Array:
        total, size = self._parts["total"], self._parts["size"]
        value = member._log_kernel(total, size)
        if not member._overrides("_log_peak", Algebra):
            return value
        # A deviance has no slope in the statistics where there are none, so there it takes the linear form's.
        linear = Algebra._log_kernel(jax.lax.stop_gradient(select(size == 0, member, self._member())), total, size)
        return corrected(size == 0, value, jnp.where(size == 0, linear, value))

    def _at_best(self, function: Callable[[Any], Array]) -> Array:
        """A function that is the same at every member but for rounding, which is least at the most likely one."""
        if self._is_sharp:
            return function(self._best_member())
        best = jax.lax.stop_gradient(self._best_member())
        return corrected(True, function(best), function(self._inside(best)))

    def _inside(self, member: Any) -> Any:
        """The member, or if it is on an edge, where slopes in the weights are infinite, one that is not."""
        return select(all_of(jnp.isfinite, member._free()), member, self._member())

    def _log_kernel(self, member: Any) -> Array:
        """The log-likelihood less `log_base`, in a family without a pivot."""
        if not self._is_sharp:
            return self._plain_kernel(member)
        arbitrary, peaked, total, size = self._peak(member.concentration)
        unpeaked = self._plain_kernel(member) - self._plain_kernel(arbitrary)
        return jnp.where(peaked, member._below_peak(total, size), unpeaked)

    def _peak(self, concentration: Array) -> tuple[Any, Array, Any, Array]:
        """A fixed member, whether the likelihood has one peak, and the total and size, made harmless if not."""
        member = self.family._template(self._static[1])._with(concentration=concentration)
        total, size = self._parts["total"], self._parts["size"]
        peaked = (size > 0) & member._from_mean_given(self._average(), ["concentration"])._is_valid()
        return member, peaked, select(peaked, total, member._statistic(member._example())), jnp.where(peaked, size, 1)

    def _best_member(self) -> Any:
        """The most likely member, at which `log_base` is the log-likelihood of counts and of sharp statistics."""
        if self._is_sharp:
            arbitrary, peaked, total, size = self._peak(self._parts["known"]["concentration"])
            return select(peaked, arbitrary._from_mean_given(scale(total, 1 / size), ["concentration"]), arbitrary)
        member = self._member()
        return member._from_mean(select(self._parts["size"] > 0, self._average(), member._mean_parameters()))

    def _average(self, origin: Any = 0.0) -> Any:
        size = jnp.where(self._parts["size"] > 0, self._parts["size"], 1)
        # XLA divides by way of a reciprocal, which can miss exactly 1 when every trial succeeded.
        return jax.tree.map(lambda total: (mean := total / size) + _exactness(total == size, mean), self._about(origin))

    def _given(self, known: dict[str, Any]) -> Self:
        """The same data, once further parameters are known."""
        parts, family = dict(self._parts), self.family
        new = {name: value for name, value in known.items() if name not in parts["known"]}
        if family._has_pivot() and family._named("location") in new:
            parts["pivot"] = parts["pivot"] - family._place(new[family._named("location")])
        if family._named("scale") in new:
            spread = new[family._named("scale")]
            parts["size"], parts["total"] = scale((parts["size"], parts["total"]), spread**-2)
            parts["log_base"] = parts["log_base"] - parts["count"] * parts["pivot"].size * log(spread)
        given = self._assemble(parts | {"known": parts["known"] | new}, self._static)
        if given._is_sharp and not self._is_sharp:
            return given._with(log_base=parts["log_base"] + given._plain_kernel(given._best_member()))
        return given

    def _in_terms_of(self, known: dict[str, Any]) -> tuple[Array, Any]:
        """N and the textbook φ(D) of equivalent data whose known values were these."""
        family, count, total = self.family, self._parts["size"], self._parts["total"]
        if family._has_pivot():
            total = self._about(-family._place(known.get(family._named("location"), 0.0)))
        if family._named("scale") in known:
            return scale((count, total), known[family._named("scale")] ** 2)
        return count / known.get(family._named("size"), 1.0), total

    def _times(self, factor: Array) -> Self:
        return self._with(**{n: scale(self._parts[n], factor) for n in ("count", "size", "total", "log_base")})

    def _plus(self, other: Self, sign: int) -> Self:
        a, b = self._parts, other._parts
        count, size = (a[n] + b[n] if sign > 0 else remaining(a[n], b[n]) for n in ("count", "size"))
        pivot = None if a["pivot"] is None else self._common_pivot(other, sign, size)
        own, others = self._about(pivot), other._about(pivot)
        known, agree = self._common_known(other, sign)
        result = self._with(
            count=count,
            size=size,
            pivot=pivot,
            total=add(own, others, sign),
            log_base=a["log_base"] + sign * b["log_base"],
            known=known,
        )
        if sign < 0:
            result, possible = result._after_removal(self, add(*jax.tree.map(jnp.abs, (own, others))))
            agree &= possible
        if self._is_sharp or self._member()._overrides("_log_peak", Algebra):
            # Each piece's log-likelihood moves from its own best member to that of the whole.
            whole, *pieces = (result, self, other) if sign > 0 else (self, other, result)
            moved = whole._at_best(lambda at: sum(piece._log_kernel(at) for piece in pieces) - whole._log_kernel(at))
            result = result._with(log_base=result._parts["log_base"] + sign * moved)
        if sign < 0:
            result = select(count == 0, jax.tree.map(jnp.zeros_like, result)._with(known=known), result)
        result, agree = self._member()._across_known(self, other, sign, result, agree)
        return result._spoilt_unless(agree)

    def _spoilt_unless(self, good: Array) -> Self:
        return self._with(**spoil({n: self._parts[n] for n in ("count", "size", "total", "log_base")}, good))

    def _common_pivot(self, other: Self, sign: int, size: Array) -> Array:
        """The mean of the result, about which its squares do not cancel."""
        a, b = self._parts, other._parts
        base = jnp.where(a["size"] >= b["size"], a["pivot"], b["pivot"])
        sums = [jax.tree.leaves(p["total"])[0] + p["size"] * (p["pivot"] - base) for p in (a, b)]
        return jax.lax.stop_gradient(base + (sums[0] + sign * sums[1]) / jnp.where(size > 0, size, jnp.inf))

    def _common_known(self, other: Self, sign: int) -> tuple[dict[str, Any], Array]:
        a, b, known, agree = self._parts, other._parts, {}, jnp.asarray(True)
        for name, own in a["known"].items():
            declared, others = self.family._parameters[name], b["known"][name]
            own = select(a["count"] == 0, others, own)
            same = (b["count"] == 0) | all_of(jnp.equal, own, others)
            known[name] = jnp.where(same, own, declared.unit) if declared.role and sign > 0 else own
            agree &= same | bool(declared.role)
        return known, agree

    def _after_removal(self, before: Self, magnitude: Any) -> tuple[Self, Array]:
        """Clear what rounding left, and say whether some data could have these statistics."""
        count, size, total = (self._parts[name] for name in ("count", "size", "total"))
        member, eps, was = self._member(), jnp.finfo(count.dtype).eps, before._parts["size"]
        total = jax.tree.map(
            lambda t, m: jnp.where(jnp.abs(t) <= jnp.minimum(16 * eps * m, 0.25), 0, t), total, magnitude
        )
        # Earlier additions and removals left rounding of a size that is no longer known, so be generous.
        pivot = before._parts["pivot"]
        reach = sum(jnp.sum(leaf) for leaf in jax.tree.leaves(magnitude)) + was
        reach += 0 if pivot is None else was * eps**0.5 * jnp.sum(jnp.abs(pivot)) ** 2
        tolerance = eps**0.5 * reach
        tolerance = jnp.minimum(tolerance, 0.25 + 16 * eps * reach) if member.support.discrete else tolerance
        possible = (count >= 0) & (size >= 0) & all_of(lambda s: s >= -tolerance, member._slack(total, size))
        possible &= (count > 0) | all_of(lambda t: jnp.abs(t) <= tolerance, total)
        return self._with(total=total), possible


def _exactness(is_one: Array, value: Array) -> Array:
    return jax.lax.stop_gradient(jnp.where(is_one, 1 - value, 0))


@functools.cache
def _example_of(family: type[Algebra], dimension: int, name: str) -> Any:
    """Leaves of the right shape for a known value. Without data, their values are never read."""
    held = jax.eval_shape(lambda: family._template(dimension)._parts[name])
    return jax.tree.map(lambda leaf: np.ones(leaf.shape, leaf.dtype), held)


@jax.jit
def _under(statistics: Statistics, known: Known) -> tuple[Statistics, Array]:
    def one(single: Statistics, known: Known) -> tuple[Statistics, Array]:
        given = single._given(known._parts)
        recorded = {name: given._parts["known"][name] for name in known._parts}
        agree = all_of(jnp.equal, recorded, known._parts) | (single._parts["count"] == 0)
        return given._spoilt_unless(agree), agree

    result, agree = vectorize(one, (statistics, widen(known)))
    return result, ~jnp.all(agree)


@jax.jit
def _is_undetermined(statistics: Statistics) -> Array:
    return jnp.any(jnp.isnan(statistics._parts["log_base"]) & ~is_spoilt(statistics))


@jax.jit
def _textbook_total(statistics: Statistics) -> Any:
    def one(single: Statistics) -> Any:
        count, known = single._parts["count"], single._parts["known"]
        equivalent, total = single._in_terms_of(known)
        if single.family._named("scale") not in known:
            return total
        return scale(total, count / jnp.where(equivalent > 0, equivalent, 1))

    return vectorize(one, (statistics,))
