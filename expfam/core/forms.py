"""Parameters that are not held as they are stated: probabilities and covariance matrices.

A probability is held as a weight and a tilt, p ∝ weight × exp(tilt). `probs` fill the weight and `logits`
the tilt. Either alone would lose an edge: probabilities underflow, and logits have no slope at p = 0.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core import domains
from expfam.core.arrays import namespace
from expfam.core.batched import Shape
from expfam.core.parameters import Form
from expfam.numerics import factors, linalg, short
from expfam.numerics.control import corrected
from expfam.numerics.elementary import log, log1p, log_ratio_by, log_share
from expfam.numerics.elementwise import fusable


def _filled(like: Any, value: float) -> Any:
    return value if type(like) is float else namespace(like).full_like(like, value)


def _log_or_impossible(x: Array) -> Array:
    """log x, whose slope at 0 is 0 so that a term which is not used cannot spoil a gradient."""
    return jnp.where(x == 0, -jnp.inf, log(jnp.where(x == 0, 1, x)))


class Chance(NamedTuple):
    """A probability p and its complement q, each accurate near 0, and their logarithms."""

    weight: Array
    tilt: Array

    @property
    def _shrink(self) -> Array:
        """The factor on the side that the tilt is against."""
        return jnp.exp(jnp.where(self.tilt < 0, self.tilt, -self.tilt))

    def _sides(self) -> tuple[Array, Array]:
        for_p = self.weight * jnp.where(self.tilt < 0, self._shrink, 1)
        return for_p, (1 - self.weight) * jnp.where(self.tilt < 0, 1, self._shrink)

    @property
    def p(self) -> Array:
        for_p, for_q = self._sides()
        return fusable(for_p / (for_p + for_q))

    @property
    def q(self) -> Array:
        for_p, for_q = self._sides()
        return fusable(for_q / (for_p + for_q))

    def log_of(self, success: Any) -> Array:
        """log p where `success` holds and log q elsewhere, from one logarithm."""
        own, other = (jnp.where(side, self.weight, 1 - self.weight) for side in (success, jnp.logical_not(success)))
        against = (self.tilt < 0) == success
        rest = jnp.where(against, (other - own) + own * self._shrink, other * self._shrink)
        # A small probability that is given as such would be lost in other − own.
        rest = corrected(self.tilt == 0, other, rest)
        return jnp.where(against, jnp.where(success, self.tilt, -self.tilt), 0) + log_share(own, rest)

    @property
    def logs(self) -> tuple[Array, Array]:
        """log p and log q."""
        return self.log_of(True), self.log_of(False)

    @property
    def logit(self) -> Array:
        return log_ratio_by(self.weight, 1 - self.weight, 2 * self.weight - 1) + self.tilt


class Shares(NamedTuple):
    """Probabilities that sum to 1 along the last axis, and their logarithms."""

    weight: Array
    tilt: Array

    def entries(self) -> Callable[[Array, Array], tuple[Array, Array]]:
        """The map from a weight and a tilt to p and log p, for one law."""
        top = jax.lax.stop_gradient(short.reduced(jnp.maximum, lambda tilt: tilt, self.tilt))

        def leaning(tilt: Array) -> Array:
            return jnp.where(tilt == jnp.inf, 0, tilt - top)

        def mass(weight: Array, tilt: Array) -> Array:
            return weight * jnp.exp(leaning(tilt))

        total = short.total_of(mass, *self)
        # The logarithm of a share near 1 comes from the sum of the others.
        others = short.total_of(lambda *entry: jnp.where(mass(*entry) > 0.75 * total, 0, mass(*entry)), *self)
        near_one = log1p(-jnp.minimum(others / total, 0.5))

        def entry(weight: Array, tilt: Array) -> tuple[Array, Array]:
            plain = _log_or_impossible(weight / total) + leaning(tilt)
            return fusable(mass(weight, tilt) / total), jnp.where(mass(weight, tilt) > 0.75 * total, near_one, plain)

        return entry

    def _all(self) -> tuple[Array, Array]:
        return jnp.vectorize(lambda *one: Shares(*one).entries()(*one), signature="(k),(k)->(k),(k)")(*self)

    @property
    def p(self) -> Array:
        return self._all()[0]

    @property
    def log_p(self) -> Array:
        return self._all()[1]

    def log_p_at(self, index: Array) -> Array:
        """log p of one category, for one law."""
        if len(self.weight) > short.LONGEST:
            return self.log_p[index]
        return self.entries()(*(jax.lax.select_n(index.astype(jnp.int32), *leaf) for leaf in self))[1]

    def total_of(self, term: Callable[..., Array], *vectors: Array) -> Array:
        """Σ term(p, log p, *entries) for one law, in one loop."""
        entry = self.entries()
        return short.total_of(lambda weight, tilt, *rest: term(*entry(weight, tilt), *rest), *self, *vectors)


@functools.partial(jax.jit, static_argnums=1)
def _read(held: Any, name: str) -> Array:
    return getattr(held, name)


class _Logit(Form):
    def hold(self, value: Any) -> Chance:
        return Chance(_filled(value, 0.5), value)

    def read(self, held: Chance) -> Array:
        return _read(held, "logit")


class Probability(Form):
    """`probs` or `logits`, held as a `Chance`."""

    def __init__(self, domain: domains.Domain = domains.unit_interval) -> None:
        super().__init__(domain)
        ends = getattr(domain, "closed", (False, False))
        self.alternatives = {"logits": _Logit(domains.Interval(-math.inf, math.inf, ends))}

    def hold(self, value: Any) -> Chance:
        return Chance(value, _filled(value, 0.0))

    def read(self, held: Chance) -> Array:
        return _read(held, "p")

    def valid(self, held: Chance) -> Array:
        return self.alternatives["logits"].domain.contains(held.logit)

    def from_free(self, u: Array, shape: Shape) -> Chance:
        return self.alternatives["logits"].hold(u.reshape(shape))

    def to_free(self, held: Chance) -> Array:
        return jnp.ravel(held.logit)


class _SomeFinite(domains.Domain):
    event_rank = 1

    def contains(self, x: Any) -> Any:
        return (x == x).all(-1) & (x > -math.inf).any(-1) & ((x == math.inf).sum(-1) < 2)

    def __str__(self) -> str:
        return "a vector with no NaN, at most one inf, and not all -inf"


class _Logits(Form):
    def hold(self, value: Any) -> Shares:
        return Shares(_filled(value, 1.0), value)

    def read(self, held: Shares) -> Array:
        return _read(held, "log_p")


class Probabilities(Form):
    """`probs` or `logits` along the last axis, held as `Shares`. Logits read back as log p."""

    def __init__(self) -> None:
        super().__init__(domains.simplex)
        self.alternatives = {"logits": _Logits(_SomeFinite())}

    def hold(self, value: Any) -> Shares:
        return Shares(value, _filled(value, 0.0))

    def read(self, held: Shares) -> Array:
        return _read(held, "p")

    def from_free(self, u: Array, shape: Shape) -> Shares:
        return self.alternatives["logits"].hold(jnp.append(u, 0))

    def to_free(self, held: Shares) -> Array:
        return held.log_p[:-1] - held.log_p[-1]


def _for_each_matrix(function: Any) -> Any:
    return jax.jit(jnp.vectorize(function, signature="(n,n)->(n,n)"))


factor_of = _for_each_matrix(linalg.cholesky)
matrix_of = _for_each_matrix(factors.gram)
factor_of_inverse = _for_each_matrix(factors.inverse_factor)
inverse_of = _for_each_matrix(factors.inverse_gram)


class _Inverse(Form):
    def hold(self, value: Array) -> Array:
        return factor_of_inverse(value)

    def read(self, held: Array) -> Array:
        return inverse_of(held)


class Factored(Form):
    """A positive definite matrix held as its lower Cholesky factor, which the keyword `factor` gives."""

    def __init__(self, factor: str, inverse: str | None = None) -> None:
        super().__init__(domains.positive_definite)
        inverted = {inverse: _Inverse(domains.positive_definite)} if inverse else {}
        self.alternatives = {**inverted, factor: Form(domains.lower_triangular)}

    def hold(self, value: Array) -> Array:
        return factor_of(value)

    def hold_checked(self, value: Array) -> tuple[Array, Array]:
        return domains.positive_definite.factored(value)

    def witness(self, held: Array) -> Array:
        """A spoilt factor ends in NaN. Reading all of it would keep XLA from fusing it into a density's loop."""
        return held.reshape(*held.shape[:-2], -1)[..., -1]

    def read(self, held: Array) -> Array:
        return matrix_of(held)

    def valid(self, held: Array) -> Array:
        return domains.lower_triangular.contains(held)

    def from_free(self, u: Array, shape: Shape) -> Array:
        return domains.lower_triangular.from_free(u, shape)

    def to_free(self, held: Array) -> Array:
        return domains.lower_triangular.to_free(held)

    def example(self, shape: Shape) -> Array:
        return jnp.eye(shape[0])
