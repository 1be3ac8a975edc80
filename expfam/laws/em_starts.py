"""First guesses at which component each row belongs to. They differ in kind, since each kind has data it fails on."""

import jax
import jax.numpy as jnp
from jax import Array

from expfam.numerics import draws, linalg

KINDS = ("k-means", "spread seeds", "slices", "random seeds", "shells")
_LLOYD_ROUNDS = 10


def first_labels(key: Array, kind: Array, features: Array, weights: Array, size: int) -> Array:
    """A component for each row of `features`, by the start at position `kind` of `KINDS`."""
    shares = weights / jnp.sum(weights)
    features = features - linalg.matmul(shares, features)
    spread = jnp.sqrt(linalg.matmul(shares, features**2))
    z = features / jnp.where(spread > 0, spread, 1)

    def by_seeds() -> Array:
        centres = _seeds(key, z, shares, size, apart=kind != KINDS.index("random seeds"))
        rounds = jnp.where(kind == KINDS.index("k-means"), _LLOYD_ROUNDS, 0)
        return _nearest(z, jax.lax.fori_loop(0, rounds, lambda _, old: _recentred(z, shares, old), centres))

    def by_order() -> Array:
        """Bands along a random direction, or at a distance from the mean, which parts components by their spread."""
        first, second = jax.random.split(key)
        along = linalg.matmul(z, draws.normal(first, z.shape[1:]))
        order = jnp.argsort(jnp.where(kind == KINDS.index("shells"), jnp.sum(z**2, 1), along))
        passed = jnp.cumsum(shares[order]) - shares[order] / 2
        cuts = (jnp.arange(1, size) + 0.8 * (draws.uniform(second, (size - 1,)) - 0.5)) / size
        return jnp.zeros(len(z), int).at[order].set(jnp.sum(passed[:, None] > cuts, 1))

    return jax.lax.cond((kind == KINDS.index("slices")) | (kind == KINDS.index("shells")), by_order, by_seeds)


def _seeds(key: Array, z: Array, shares: Array, size: int, apart: Array) -> Array:
    """Distinct rows; `apart`, each is drawn by its squared distance from the rest (Arthur and Vassilvitskii, 2007)."""

    def add(distance: Array, level: Array) -> tuple[Array, Array]:
        running = jnp.cumsum(shares * jnp.where(apart & (distance < jnp.inf), distance, distance > 0))
        seed = z[jnp.argmax(running >= level * running[-1])]
        return jnp.minimum(distance, jnp.sum((z - seed) ** 2, 1)), seed

    return jax.lax.scan(add, jnp.full(len(z), jnp.inf), draws.uniform(key, (size,)))[1]


def _nearest(z: Array, centres: Array) -> Array:
    return jnp.argmin(jnp.sum(centres**2, 1) - 2 * linalg.matmul(z, centres.T), 1)


def _recentred(z: Array, shares: Array, centres: Array) -> Array:
    members = jax.nn.one_hot(_nearest(z, centres), len(centres), axis=0) * shares
    mass = jnp.sum(members, 1, keepdims=True)
    return jnp.where(mass > 0, linalg.matmul(members, z) / jnp.where(mass > 0, mass, 1), centres)
