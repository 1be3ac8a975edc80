"""Empirical Bayes: the shared prior under which the groups' data are most probable."""

__lazy_modules__ = ["tqdm"]

import functools
import warnings
from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from tqdm import tqdm

from expfam.bayes.coordinatewise import Coordinatewise
from expfam.bayes.hierarchy import search
from expfam.bayes.hierarchy.groups import VARIES, Groups, Layout, group_axis, read_layout
from expfam.bayes.hierarchy.noise import with_noise
from expfam.bayes.hierarchy.search import Search, Verdict
from expfam.bayes.model import Model
from expfam.bayes.regression.model import LinearRegression
from expfam.core.arrays import narrow
from expfam.core.batched import spread
from expfam.core.errors import FitError, at_index, failed, is_traced, spoil

_REASONS = {
    Verdict.UNDETERMINED: "the data do not determine it: many priors give them the same evidence",
    Verdict.RUNAWAY: "the evidence keeps rising as a parameter runs to the edge of its domain",
    Verdict.UNFINISHED: "the search did not converge: the evidence may be unbounded, or not a number",
}


class PoolingWarning(UserWarning):
    """The groups differ no more than chance would make them, so the best prior pools them completely.

    >>> issubclass(ef.PoolingWarning, UserWarning)
    True
    """


def empirical_bayes[M: Model](
    model: M,
    fixed: str | Collection[str] = (),
    axis: int | None = None,
    *,
    scaled: str | Collection[str] = (),
    strict: bool = True,
    progress: bool = False,
) -> M:
    """The model under the one prior that maximises Σ log p(D_g | prior) over its groups: type-II maximum likelihood.

    The search starts from the data, so the given prior need only be of the right family. The result has first
    derivatives in the data. Where complete pooling is best, in all respects or in some, the prior is so tight that
    the evidence is within 1e-4 of that limit, and outside a transformation a `PoolingWarning` says so.

    A `LinearRegression`'s own `scale` is tuned with the prior, unless it is named in `fixed`. A regression with no
    groups learns the strength of its prior and its noise: `loc`, `alpha` and `df` are fixed, and the rest scaled.

    Args:
        model: A model batched over groups, with a prior of a named family.
        fixed: Names of parameters to leave alone.
        axis: The batch axis of the groups, if there are several. Each element of the others gets its own prior.
        scaled: Names of positive vectors or matrices that may change only by a common factor.
        strict: Where no best prior exists, raise `FitError`. Otherwise, and when traced, that prior is NaN.
        progress: Show a progress bar, outside a transformation.

    >>> groups = ef.Conjugate(ef.Normal, ef.Normal(0.0, 1.0)).observe([2.0, 12.0] * 4, scale=3.0)
    >>> ef.empirical_bayes(groups).prior
    Normal(loc=7, scale=4)
    """
    if isinstance(model, Coordinatewise):
        options: dict[str, Any] = {"scaled": scaled, "strict": strict, "progress": progress}
        tuned = empirical_bayes(model.coordinates, fixed, group_axis(model, axis), **options)
        return model._of(model.likelihood, tuned)
    is_regression = isinstance(model, LinearRegression)
    alone = is_regression and axis is None and not model.batch_shape
    model = model.broadcast((1,)) if alone else model
    layout = read_layout(model, fixed, axis, scaled, with_regression_noise=is_regression)
    groups, state, varies = _begin(model, layout)
    if failed(varies):
        raise ValueError(VARIES)
    state = _with_bar(groups, state) if progress and not is_traced(state) else _advance(groups, state, search.ROUNDS)
    tuned, verdicts = _finish(model, groups, state)
    if not is_traced(verdicts):
        _report(np.asarray(verdicts), strict)
    return tuned[0] if alone else tuned


def _with_bar(groups: Groups, state: Search) -> Search:
    with tqdm(desc="empirical Bayes", unit=" rounds") as bar:
        for until in range(1, search.ROUNDS + 1):
            state = _advance(groups, state, until)
            bar.set_postfix(log_evidence=f"{np.sum(state.value):.8g}", refresh=False)
            bar.update()
            if not np.any(state.running):
                break
    return state


def _report(verdicts: np.ndarray, strict: bool) -> None:
    faults, pooled = verdicts > Verdict.POOLED, verdicts == Verdict.POOLED
    if strict and faults.any():
        raise FitError(
            f"there is no best prior{at_index(faults)}: {_REASONS[verdicts[faults][0]]}. Add data, name a parameter "
            "in fixed=, give a hyperprior to ef.hierarchical, or pass strict=False for NaN."
        )
    if pooled.any():
        warnings.warn(
            f"complete pooling is best{at_index(pooled)}: in at least one respect the groups differ no more than by "
            "chance. The prior returned is tight enough to stand for that limit; ef.hierarchical keeps the doubt.",
            PoolingWarning,
            stacklevel=3,
        )


@functools.partial(jax.jit, static_argnums=1)
def _begin(model: Model, layout: Layout) -> tuple[Groups, Search, Array]:
    groups, varies = Groups.of(model, layout)
    return groups, jax.lax.stop_gradient(groups).map(search.begin), varies


@jax.jit
def _advance(groups: Groups, state: Search, until: Array) -> Search:
    return jax.lax.stop_gradient(groups).map(lambda one, own: search.advance(one, own, until), state)


@jax.jit
def _finish(model: Model, groups: Groups, state: Search) -> tuple[Any, Array]:
    def one(groups: Groups, state: Search) -> tuple[dict[str, Any], Array]:
        verdict = search.judge(jax.lax.stop_gradient(groups), state)
        return spoil(groups.shared_at(search.follow(groups, state)), verdict <= Verdict.POOLED.value), verdict

    shared, verdicts = groups.map(one, state)
    axis, rank = groups.layout.axis, model._batch_rank
    shared = spread(jax.tree.map(lambda leaf: jnp.expand_dims(leaf, axis), shared), rank, model.batch_shape)
    parts = with_noise(model._parts | shared)
    parts["prior"] = narrow(parts["prior"], model._dtype)
    return model._with(**parts)._flagged(tuple(i == axis for i in range(rank))), verdicts
