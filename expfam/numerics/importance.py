"""Quasi-Monte Carlo importance sampling, for integrals in more dimensions than a grid can cover."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.numerics.elementary import log, log1p, rsqrt

_LATTICE = 8191  # a prime
_SHIFTS = 8
_ROUNDS = 6

_matmul = partial(jnp.matmul, precision="highest")


@cache
def _generator(k: int) -> np.ndarray:
    """A rank-1 lattice's generating vector, chosen a component at a time for a small worst-case error."""
    rng, steps = np.random.default_rng(0), np.arange(_LATTICE)
    kernel = 1 + 2 * np.pi**2 / k * ((steps / _LATTICE - 0.5) ** 2 - 1 / 12)
    chosen, product = [1], kernel
    while len(chosen) < k:
        candidates = rng.integers(2, _LATTICE, 32)
        factors = kernel[np.outer(candidates, steps) % _LATTICE]
        best = np.argmin(factors @ product)
        chosen.append(int(candidates[best]))
        product = product * factors[best]
    return np.array(chosen, np.int32)


def _normal_points(shifts: Array) -> Array:
    """One copy of the lattice for each row of `shifts`, carried to standard normal points."""
    k, eps = shifts.shape[-1], jnp.finfo(shifts.dtype).eps
    lattice = (jnp.arange(_LATTICE, dtype="int32")[:, None] * _generator(k)[None, :]) % _LATTICE
    uniform = (lattice[None].astype(shifts.dtype) / _LATTICE + shifts[:, None, :]) % 1
    return jax.scipy.special.ndtri(jnp.clip(uniform, eps, 1 - eps)).reshape(-1, k)


class Proposal(NamedTuple):
    """A normal law, stretched radially into power-law tails, skewed along each axis, then mapped linearly."""

    stretch: Array
    skew: Array
    offset: Array
    matrix: Array

    def shaped(self, z: Array) -> tuple[Array, Array]:
        """Standard normal points (M, k) after the stretch and the skew, and their log density."""
        k, square = z.shape[-1], jnp.sum(z**2, -1)
        log_factor = self.stretch * (square / k - 1)
        y = z * jnp.exp(log_factor)[:, None]
        damping, skew = rsqrt(1 + y**2 / 9), self.skew[None, :]
        slopes = 1 + skew * y * damping * (1 + damping**2) / 2
        log_jacobian = k * log_factor + log1p(2 * self.stretch * square / k) + jnp.sum(log(slopes), -1)
        return y + skew * y**2 * damping / 2, -(square + k * float(np.log(2 * np.pi))) / 2 - log_jacobian

    def carry(self, z: Array) -> tuple[Array, Array]:
        """The proposal's points for standard normal ones, and their log density."""
        y, log_density = self.shaped(z)
        return self.offset[None, :] + _matmul(y, self.matrix.T), log_density - jnp.linalg.slogdet(self.matrix)[1]

    def propose(self, key: Array, count: int) -> tuple[Array, Array]:
        return self.carry(jax.random.normal(key, (count, len(self.skew)), self.skew.dtype))

    def error_of(self, terms: Array) -> Array:
        """Three standard errors of a sum (M,) over the nodes, whose terms may have either sign."""
        return 3 * jnp.std(jnp.sum(terms.reshape(_SHIFTS, -1), 1), ddof=1) * _SHIFTS**0.5

    def nodes(self) -> tuple[Array, Array]:
        """Points (M, k) and their log weights (M,)."""
        shifts = np.random.default_rng(1).random((_SHIFTS, len(self.skew)))
        points, log_density = self.carry(_normal_points(jnp.asarray(shifts, self.skew.dtype)))
        return points, -log_density - float(np.log(len(points)))


def sampling_error(weights: Array) -> Array:
    """A bound on the relative error, from normalised weights at the nodes: three standard errors."""
    between_shifts = jnp.std(jnp.sum(weights.reshape(_SHIFTS, -1), 1), ddof=1) * _SHIFTS**0.5
    return 3 * jnp.maximum(between_shifts, jnp.max(weights))


def fit_proposal(log_f: Callable[[Array], Array], frame: Array) -> Proposal:
    """Match a proposal's moments to an integrand that is roughly standard normal at its peak.

    `log_f` maps points (M, k) to (M,) values, finite or −inf. `frame` (k, k) carries its coordinates to those
    that the problem was stated in, along which its skew is expected to lie.
    """
    k, dtype = len(frame), frame.dtype
    frame = frame / jnp.linalg.norm(frame, axis=1, keepdims=True)

    def aligned(root: Array) -> Array:
        """The square root of root rootᵀ whose columns lie closest to the problem's own axes."""
        stated = _matmul(frame, root)
        left, _, right = jnp.linalg.svd(stated / jnp.linalg.norm(stated, axis=1, keepdims=True))
        return _matmul(root, _matmul(left, right).T)

    def adapt(old: Proposal, shifts: Array) -> tuple[Proposal, None]:
        z = _normal_points(shifts)
        points, log_density = old.carry(z)
        log_ratio = log_f(points) - log_density
        weights = jax.nn.softmax(log_ratio)
        # Where a few points hold all the weight, move only part of the way to them.
        trust = 1 / (1 + 2 * k * jnp.sum(weights**2))
        weights = trust * weights + (1 - trust) / len(z)
        mean = _matmul(weights, points)
        centred = points - mean[None, :]
        root = aligned(jnp.linalg.cholesky(_matmul(centred.T * weights[None, :], centred)))
        white = _matmul(centred, jnp.linalg.inv(root).T)
        log_radius = log(jnp.sum(white**2, -1))
        spread = jnp.sqrt(_matmul(weights, (log_radius - _matmul(weights, log_radius)) ** 2))
        stretch = jnp.clip(((1 + 2 * old.stretch) * spread / jnp.std(log_radius) - 1) / 2 + 0.02, 0.04, 0.4)
        new = old._replace(stretch=stretch, skew=jnp.clip(_matmul(weights, white**3) / 2.8, -0.45, 0.45))
        y = new.shaped(z)[0]
        matrix = root / jnp.std(y, 0, keepdims=True)
        return new._replace(offset=mean - _matmul(matrix, jnp.mean(y, 0)), matrix=matrix), None

    zeros = jnp.zeros(k, dtype)
    start = Proposal(jnp.full((), 0.1, dtype), zeros, zeros, 1.1 * jnp.eye(k, dtype=dtype))
    return jax.lax.scan(adapt, start, jnp.asarray(np.random.default_rng(2).random((_ROUNDS, 2, k)), dtype))[0]
