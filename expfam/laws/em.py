"""Expectation-maximisation for one data set and one start: weighted statistics and a fit, in a loop."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from expfam.core.arrays import has_no_nan, select
from expfam.core.fitting import most_likely
from expfam.core.independent import Independent
from expfam.core.statistics import Statistics
from expfam.core.summarizing import Summarizer, from_aggregates, observation_in
from expfam.core.summary import combine
from expfam.core.summation import Groups
from expfam.laws.em_starts import first_labels
from expfam.numerics import draws, linalg
from expfam.numerics.control import any_in_batch
from expfam.numerics.elementary import log

_BLOCK = 2**15  # rows × components in one step of a pass: what the cache holds
_STARTING_ROWS = 2**14
_BLUR = 1e-3  # the share of each row that a start gives to all components, so that none begins on an edge
_LARGEST_CANCELLATION = 1e5


class Guess(NamedTuple):
    log_weights: Array
    components: Any


class Run(NamedTuple):
    """Where one start ended."""

    guess: Guess
    log_likelihood: Array
    iterations: Array
    converged: Array
    collapsed: Array


class _Pass(NamedTuple):
    """What one reading of the rows gives: for each component, its statistics and how many rows it holds."""

    statistics: Statistics
    rows: Array
    log_likelihood: Array


class Problem:
    """Rows to explain. `columns` lead with N rows, or with 1 for a known value that they share."""

    def __init__(self, family: Any, dimension: int, size: int, columns: dict[str, Array], weights: Array) -> None:
        self.family, self.dimension, self.size, self.weights = family, dimension, size, weights
        self.template, self.summarizer = family._template(dimension), Summarizer(family, dimension, with_base=False)
        self.known = sorted(columns.keys() & family._keywords.keys())
        self.known_names = [family._keywords[keyword].name for keyword in self.known]
        # A row without weight may hold anything, so a sound one stands in for it.
        sound = jnp.argmax(weights)

        def cleaned(column: Array) -> Array:
            return column if len(column) == 1 else jax.vmap(jnp.where, (0, 0, None))(weights > 0, column, column[sound])

        self.columns = jax.tree.map(cleaned, columns)

    def start(self, key: Array, kind: Array) -> Guess:
        first, second = jax.random.split(key)
        columns, weights = self.columns, self.weights
        if len(weights) > _STARTING_ROWS:
            drawn = draws.categorical(first, weights, (_STARTING_ROWS,)).astype(int)
            columns = {name: column if len(column) == 1 else column[drawn] for name, column in columns.items()}
            weights = jnp.ones(_STARTING_ROWS)
        labels = first_labels(second, kind, self._by_row(_features, self.template, columns), weights, self.size)
        shares = (1 - _BLUR) * jax.nn.one_hot(labels, self.size, axis=0) + _BLUR / self.size
        return _refitted(self._summarized(columns, shares * weights))

    def under_known(self, log_weights: Array, components: Any) -> Guess:
        """A guess whose components all hold the known values of the whole data, and not of their own rows."""
        known = self._summarized(self.columns, jnp.broadcast_to(self.weights, (1, len(self.weights))))._known
        known = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (self.size, *leaf.shape[1:])), known)
        return Guess(log_weights, components._with(**known))

    def climb(self, guess: Guess, tolerance: Array, max_iterations: Array) -> Run:
        """EM, in which every second step is followed by a leap (SQUAREM: Varadhan and Roland, 2008).

        A leap that lowers the likelihood is dropped, so what is kept never falls.
        """
        unfinished, threshold = jnp.asarray(False), tolerance * jnp.sum(self.weights)

        def advance(state: tuple) -> tuple:
            run, trial, fallback, phase, longest, milestone = state
            seen = self._read(trial)
            following = _refitted(seen.statistics)
            sound = self._is_sound(following, seen)
            dropped = (phase == 2) & ~(sound & (seen.log_likelihood >= run.log_likelihood))
            leap, length = self._leap(run.guess, trial, following, longest)
            converged = (phase == 0) & (jnp.abs(seen.log_likelihood - milestone) < threshold)
            reached = Run(trial, seen.log_likelihood, run.iterations + 1, converged & sound, ~sound)
            advanced = (
                select(dropped, run._replace(iterations=reached.iterations), reached),
                select(dropped, fallback, select(phase == 1, leap, following)),
                following,
                (phase + 1) % 3,
                jnp.where(dropped, jnp.maximum(longest / 8, 1), jnp.where(phase == 1, 2 * length + 1, longest)),
                jnp.where(phase == 0, seen.log_likelihood, milestone),
            )
            return select(running(state), advanced, state)

        def running(state: tuple) -> Array:
            run = state[0]
            return ~run.converged & ~run.collapsed & (run.iterations < max_iterations)

        lowest = jnp.full((), -jnp.inf, self.weights.dtype)
        run = Run(guess, lowest, jnp.int32(0), unfinished, unfinished)
        state = run, guess, guess, jnp.int32(0), jnp.ones_like(lowest), lowest
        run = jax.lax.while_loop(lambda state: any_in_batch(running(state)), advance, state)[0]
        return run._replace(guess=self.under_known(*run.guess))

    def _leap(self, first: Guess, second: Guess, third: Guess, longest: Array) -> tuple[Guess, Array]:
        """Where three iterates are heading, in free coordinates, and how many steps' length away that is."""
        names = self.known_names
        if not self.family._free_names(names):
            return third, longest
        free = jax.vmap(lambda weight, member: jnp.append(member._free(names), weight))
        a, b, c = (free(*guess) for guess in (first, second, third))
        usable = jnp.isfinite(a + b + c)
        step, bend = jnp.where(usable, b - a, 0), jnp.where(usable, c - 2 * b + a, 0)
        length = jnp.sqrt(jnp.sum(step**2) / jnp.sum(bend**2))
        length = jnp.where(length > 1, jnp.minimum(length, longest), 1)
        u = a + 2 * length * step + length**2 * bend

        def moved(member: Any, u: Array, usable: Array) -> Any:
            return select(jnp.all(usable), member._at_free(u[:-1], names), member)

        leap = Guess(jax.nn.log_softmax(u[:, -1]), jax.vmap(moved)(third.components, u, usable))
        return select(length > 1, leap, third), length

    def _is_sound(self, guess: Guess, seen: _Pass) -> Array:
        """Whether no component has emptied, or shrunk onto so few rows that its density could grow without limit."""
        coordinates = sum(jnp.size(leaf) for leaf in jax.tree.leaves(self.template._example()))
        parameters = sum(self.family._free_sizes(self.dimension, self.known_names).values())
        can_shrink = parameters > coordinates and not self.template.support.discrete
        # Two rows determine a spread, and d + 1 a whole covariance: a component must hold more than that.
        determining = coordinates + 1 if parameters > 2 * coordinates else 2
        fewest = determining + 0.5 if can_shrink else 1e-6
        held = jnp.maximum(seen.rows, seen.statistics._parts["count"])
        return has_no_nan(guess) & jnp.isfinite(seen.log_likelihood) & jnp.all(held > fewest)

    def _by_row(self, function: Any, member: Any, columns: dict[str, Array]) -> Array:
        """`function(member, x)` for each row, under that row's known values."""

        def one(row: dict[str, Array]) -> Array:
            return function(member._replace(**{keyword: row[keyword] for keyword in self.known}), observation_in(row))

        length = max(map(len, columns.values()))
        shared = {name: column[0] for name, column in columns.items() if len(column) < length}
        return jax.vmap(lambda row: one(row | shared))({n: c for n, c in columns.items() if n not in shared})

    def _summarized(self, columns: dict[str, Array], weights: Array) -> Statistics:
        return jax.vmap(lambda own: self.summarizer(columns, own, Groups(None, ()), {}))(weights)

    def _read(self, guess: Guess) -> _Pass:
        if self.known or not self.family._has_pivot() or len(self.weights) * self.size <= _BLOCK:
            return self._read_in_general(guess)
        shares = jnp.exp(guess.log_weights)
        pivot = linalg.matmul(shares, jax.vmap(self.family._location)(guess.components))
        moved = jax.vmap(lambda member: member._shifted(-pivot))(guess.components)
        theta = jax.vmap(lambda member: ravel_pytree(member._natural())[0])(moved)
        partition = jax.vmap(lambda member: member._partition(member._natural()))(moved)
        sizes = jnp.abs(theta * jax.vmap(lambda member: ravel_pytree(member._mean_parameters())[0])(moved))
        cancels = any_in_batch(jnp.sum(sizes, 1) > _LARGEST_CANCELLATION)
        return jax.lax.cond(
            cancels,
            lambda: self._read_in_general(guess),
            lambda: self._read_by_products(pivot, theta, guess.log_weights - partition),
        )

    def _read_in_general(self, guess: Guess) -> _Pass:
        def block(columns: dict[str, Array], weights: Array) -> _Pass:
            logs = jax.vmap(lambda member: self._by_row(self.family._log_prob, member, columns))(guess.components)
            shares, log_density = _normalized(logs + guess.log_weights[:, None])
            rows = linalg.matmul(shares, 1.0 * (weights > 0))
            return _Pass(self._summarized(columns, shares * weights), rows, jnp.sum(weights * log_density))

        def add(a: _Pass, b: _Pass) -> _Pass:
            return _Pass(
                combine(a.statistics, b.statistics, 1)[0], a.rows + b.rows, a.log_likelihood + b.log_likelihood
            )

        return self._over_blocks(block, add)

    def _read_by_products(self, pivot: Array, theta: Array, offsets: Array) -> _Pass:
        """The same for Gaussians about one pivot, as two matrix products with φ: several times as fast."""
        template, slopes = self.template, jnp.column_stack([theta, offsets, jnp.zeros_like(offsets)])

        def block(columns: dict[str, Array], weights: Array) -> tuple[Array, Array]:
            def features(x: Array) -> Array:
                return jnp.append(ravel_pytree(template._moments(template._coordinate(x) - pivot))[0], jnp.ones(2))

            phi = jax.vmap(features, -1, -1)(jnp.moveaxis(columns["x"], 0, -1))
            shares, log_density = _normalized(linalg.matmul(slopes, phi))
            log_density += jax.vmap(template._log_base)(columns["x"])
            weighted = jnp.concatenate([phi[:-1] * weights, 1.0 * (weights > 0)[None]])
            return linalg.matmul(shares, weighted.T), jnp.sum(weights * log_density)

        sums, log_likelihood = self._over_blocks(block, lambda a, b: jax.tree.map(jnp.add, a, b))
        unravel = ravel_pytree(template._moments(pivot))[1]
        statistics = jax.vmap(lambda s: from_aggregates(template, (), s[-2], unravel(s[:-2]), pivot, 0.0))(sums)
        return _Pass(statistics, sums[:, -1], log_likelihood)

    def _over_blocks(self, block: Any, add: Any) -> Any:
        length, rows = len(self.weights), max(_BLOCK // self.size, 256)
        if length <= rows:
            return block(self.columns, self.weights)

        def at(begin: Array) -> Any:
            offset = jnp.minimum(begin, length - rows)

            def cut(column: Array) -> Array:
                return column if len(column) == 1 else jax.lax.dynamic_slice_in_dim(column, offset, rows)

            is_new = jnp.arange(rows) >= begin - offset
            return block(jax.tree.map(cut, self.columns), jnp.where(is_new, cut(self.weights), 0))

        blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(at, 0))
        return jax.lax.scan(lambda total, begin: (add(total, at(begin)), None), blank, jnp.arange(0, length, rows))[0]


def _features(member: Any, x: Any) -> Array:
    """Where a row lies, for clustering: at its coordinate in a location family, else at φ for each trial."""
    if isinstance(member, Independent):
        return jnp.ravel(jax.vmap(_features)(member.coordinates, x))
    if member._has_pivot():
        return jnp.ravel(member._coordinate(x))
    return ravel_pytree(member._statistic(x))[0] / jnp.where(member._size() > 0, member._size(), 1)


def _normalized(logs: Array) -> tuple[Array, Array]:
    """Responsibilities and the log density of each row, from log wₖ pₖ(x) with the components first."""
    top = jnp.max(logs, 0)
    masses = jnp.exp(logs - top)
    total = jnp.sum(masses, 0)
    return masses * (1 / total), top + log(total)


def _refitted(statistics: Statistics) -> Guess:
    counts = statistics._parts["count"]
    return Guess(log(counts / jnp.sum(counts)), jax.vmap(most_likely)(statistics))
