"""What a regression keeps of its data, and the pass over rows that makes it."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient

from expfam.bayes.regression import qr
from expfam.bayes.regression.entries import diagonal
from expfam.core import domains
from expfam.core.errors import spoil
from expfam.core.parameters import show
from expfam.core.summary import Summary, remaining
from expfam.core.summation import Groups
from expfam.numerics import scatter
from expfam.numerics.elementary import log

_NARROW = 8  # the most columns whose products are written out


class Layout(NamedTuple):
    """The kind of regression. It is also the `Reducer` of its rows."""

    features: int  # 0 until the first data show it
    outputs: int | None  # None where y is a scalar
    known_noise: bool

    @property
    def columns(self) -> int:
        return self.features + (self.outputs or 1)

    def sized(self, features: int) -> "Layout":
        return self._replace(features=self.features or features)

    def width(self) -> int:
        return self.columns**2

    def checks(self, row: dict[str, Array], fixed: Any) -> dict[tuple[str, str], Array]:
        checks = {(name, "finite"): jnp.all(jnp.isfinite(row[name])) for name in ("X", "y")}
        if "scale" in row:
            checks["scale", str(domains.positive)] = domains.positive.contains(row["scale"])
        return checks

    def __call__(self, columns: dict[str, Array], weights: Array, groups: Groups, fixed: Any) -> "RegressionStatistics":
        scale = columns.get("scale", groups.spread(fixed).get("scale"))

        data = columns["X"], columns["y"], weights, scale

        def by_qr(*data: Any) -> Array:
            blocks, precisions = _visible(*stop_gradient(data))
            rows = jnp.column_stack(blocks) * jnp.sqrt(precisions)[:, None]
            return qr.triangularize_groups(rows, groups) if groups.shape else qr.triangularize(rows)

        counts = jnp.where(weights < 0, 0, weights)
        logs = jnp.zeros_like(counts) if scale is None else counts * log(jnp.where(weights < 0, 1, scale))
        count, log_scale = groups.sum((counts, logs))
        gram = _gram(*_visible(*data), groups)
        sizes = diagonal(gram)
        if groups.shape:
            factor = qr.upper_factor(gram, lambda: by_qr(*data))
        else:
            factor = qr.upper_factor(gram, by_qr, rows=data) if len(weights) >= self.columns else by_qr(*data)
        count = spoil(count, jnp.isfinite(sizes.sum(-1) + log_scale))
        parts = {"count": count, "log_scale": log_scale, "gram": gram, "factor": factor}
        return RegressionStatistics._assemble(parts | {"removed": jnp.zeros_like(sizes)}, self)


def _visible(x: Array, y: Array, weights: Array, scale: Array | None) -> tuple[list[Array], Array]:
    """X and y, and their rows' precisions. Not even a gradient sees a hidden row."""
    hidden = weights < 0
    blocks = [jnp.where(hidden[:, None] if block.ndim > 1 else hidden, 0, block) for block in (x, y)]
    return blocks, jnp.where(hidden, 0, weights) / (1 if scale is None else jnp.where(hidden, 1, scale) ** 2)


def _gram(blocks: list[Array], precisions: Array, groups: Groups) -> Array:
    rows = jnp.column_stack(blocks)
    if rows.shape[1] > _NARROW:
        if not groups.shape:
            return scatter.outer_sum(rows, precisions)
        return scatter.grouped_outer_sum(rows, precisions, jnp.broadcast_to(groups.codes, len(rows)), *groups.shape)
    if groups.shape:
        return groups.sum(precisions[:, None, None] * (rows[:, :, None] * rows[:, None, :]))
    return _narrow_gram(blocks, precisions)


@jax.custom_jvp
def _narrow_gram(blocks: list[Array], precisions: Array) -> Array:
    """All the sums in one loop over the rows: for a batch, several times as fast as a matrix product for each."""
    # Under `vmap`, giving a vector a second axis would transpose it.
    columns = [column for block in blocks for column in (jnp.unstack(block, axis=1) if block.ndim > 1 else [block])]
    index = range(len(columns))
    pairs = [(i, j) for i in index for j in range(i + 1)]
    terms = [precisions * columns[i] * columns[j] for i, j in pairs]
    zeros = [jnp.zeros((), precisions.dtype)] * len(pairs)
    sums = jax.lax.reduce(terms, zeros, lambda a, b: list(map(jnp.add, a, b)), (0,))
    entries = [sums[pairs.index((max(i, j), min(i, j)))][None] for i in index for j in index]
    return jnp.concatenate(entries).reshape(len(index), -1)


@_narrow_gram.defjvp
def _narrow_gram_slope(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    return jax.jvp(lambda blocks, weights: scatter.outer_sum(jnp.column_stack(blocks), weights), primals, tangents)


class RegressionStatistics(Summary):
    """N, and the triangular factor of the rows [X y], each times √weight and over its known noise scale.

    They support `+`, `-` and scaling, and a model's `update` takes them in place of data.

    >>> ef.LinearRegression(ef.Jeffreys()).update([[3.0], [4.0]], [0.0, 5.0]).statistics.factor
    Array([[5., 4.],
           [0., 3.]], dtype=float64)
    """

    # "log_scale" is Σ w log σ. "removed" is each column's sum of squares that `remove` took out: its rounding stays.

    @classmethod
    def _blank(cls, layout: Layout) -> Self:
        size = layout.columns
        shapes = {"count": (), "log_scale": (), "gram": (size, size), "factor": (size, size), "removed": (size,)}
        return cls._assemble({name: np.zeros(shape, jnp.result_type(float)) for name, shape in shapes.items()}, layout)

    @property
    def factor(self) -> Array:
        """The upper R of the QR decomposition of [X y]. It carries no derivatives."""
        return jnp.asarray(self._parts["factor"])

    @property
    def total(self) -> Array:
        """φ(D) = [X y]ᵀ[X y] = RᵀR."""
        return jnp.asarray(self._parts["gram"])

    def __repr__(self) -> str:
        return f"RegressionStatistics(num_features={self._static.features}, count={show(self._parts['count'])})"

    def _kind(self) -> str:
        features, outputs, known_noise = self._static
        noise = "known" if known_noise else "unknown"
        return f"of {features} features, {f'{outputs} outputs' if outputs else 'a scalar y'} and {noise} noise"

    def _plus(self, other: Self, sign: int) -> Self:
        own, others = self._parts, other._parts
        parts = {name: own[name] + sign * others[name] for name in ("count", "log_scale", "gram")}
        removed = own["removed"] + others["removed"]
        if sign > 0:
            factor = qr.upper_factor(parts["gram"], lambda: qr.triangularize(own["factor"], others["factor"]))
            return self._with(**parts, factor=factor, removed=removed)
        removed += stop_gradient(diagonal(others["gram"]))
        sizes = removed + diagonal(own["gram"])
        factor, possible, is_zero = qr.downdate(own["factor"], others["factor"], sizes)
        count = remaining(own["count"], others["count"])
        left = {"count": count, "log_scale": parts["log_scale"], "gram": qr.gram_of(factor)}
        left = jax.tree.map(lambda v: jnp.where(count == 0, 0, v), left | {"factor": factor, "removed": removed})
        left = stop_gradient(left)
        left |= {name: left[name] + (plain - stop_gradient(plain)) for name, plain in parts.items()}
        return spoil(self._with(**left), jnp.where(count == 0, is_zero, possible & (count > 0)))

    def _times(self, factor: Array) -> Self:
        scaled = {name: factor * part for name, part in self._parts.items()}
        return self._with(**scaled | {"factor": jnp.sqrt(stop_gradient(factor)) * self._parts["factor"]})
