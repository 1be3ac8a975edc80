"""KL and cross-entropy between two members, which must share their known parameters."""

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core.algebra import Algebra
from expfam.core.arrays import all_of
from expfam.core.batched import vectorize
from expfam.core.errors import spoil
from expfam.numerics.control import corrected


def _same_known(p: Algebra, q: Algebra) -> Array:
    own, others = ({n: held for n, held in d._parts.items() if d._parameters[n].known} for d in (p, q))
    return all_of(lambda a, b: ~(jnp.abs(a - b) > 0), own, others)


@jax.jit
def known_differ(p: Algebra, q: Algebra) -> Array:
    return ~jnp.all(vectorize(_same_known, (p, q)))


def kl(p: Algebra, q: Algebra) -> Array:
    divergence = p._kl(q)
    # Rounding must not show through at the minimum, yet the derivatives there are wanted.
    at_least = (divergence < 0) | all_of(jnp.equal, p, q)
    divergence = corrected(at_least, 0.0, divergence)
    return spoil(divergence, _same_known(p, q))


def cross_entropy(p: Algebra, q: Algebra) -> Array:
    return p._entropy() + kl(p, q)
