"""Integrals over ℝᵏ about the integrand's mode, and draws from the normalised integrand."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.numerics.frozen import frozen
from expfam.numerics.grid import NODES_PER_AXIS, Grid, fit_grid
from expfam.numerics.importance import Proposal, fit_proposal, sampling_error
from expfam.numerics.linalg import cholesky, invert_lower
from expfam.numerics.newton import maximize
from expfam.numerics.panels import finite_or_impossible


class _Frame(NamedTuple):
    """u = origin + root z, with angles squeezed into one turn. In z the peak is standard normal."""

    origin: Array
    root: Array
    periodic: Array | None

    def place(self, z: Array) -> tuple[Array, Array]:
        """u for one z, and log |du/dz|."""
        step = sum(column * z[j] for j, column in enumerate(self.root.T))
        log_jacobian = jnp.sum(jnp.log(jnp.diagonal(self.root)))
        if self.periodic is not None:
            turn = jnp.abs(step) / np.pi
            log_jacobian += jnp.sum(jnp.where(self.periodic, 2 * (math.log(2) - jnp.logaddexp(turn, -turn)), 0))
            step = jnp.where(self.periodic, np.pi * jnp.tanh(step / np.pi), step)
        return self.origin + step, log_jacobian


class Rule(NamedTuple):
    """A normalised integrand as weighted points: E[g(u)] = Σ exp(`log_weights`) g(`points`).

    `points` has shape (M, k) and carries no gradient; `log_weights` (M,), `log_integral` and `mode` do.
    `error` estimates the error of `log_integral`, and is large where the integral diverges. `mode` is NaN if
    none was found.
    """

    points: Array
    log_weights: Array
    log_integral: Array
    error: Array
    mode: Array
    frame: _Frame
    proposal: Grid | Proposal


def integrate(
    log_f: Callable[[Array], Array],
    start: Array,
    *,
    periodic: np.ndarray | None = None,
    nodes: int | None = None,
    emphasis: Callable[[Array], Array] | None = None,
) -> Rule:
    """∫ exp(log_f(u)) du, for an integrand with one peak, which is searched for from `start`, of shape (k,).

    Up to three dimensions the rule is a fitted grid, with `nodes` along each axis; above that, quasi-Monte
    Carlo. `periodic` marks the coordinates that are angles, which are integrated over one turn. `emphasis` is a
    vector function whose mean is wanted: the rule then reaches as far as that needs.

    >>> from expfam.numerics.quadrature import integrate
    >>> rule = integrate(lambda u: jnp.sum(5 * u - jnp.exp(u)), jnp.zeros(1))
    >>> print(jnp.exp(rule.log_integral).round(6), rule.error < 1e-6)
    24.0 True
    """
    peak = maximize(log_f, start)
    origin, curvature = jax.lax.stop_gradient((peak.point, peak.curvature))
    k, dtype = len(origin), origin.dtype
    angles = None if periodic is None or not np.any(periodic) else jnp.asarray(periodic)
    if angles is not None:
        curvature += jnp.diag(angles.astype(dtype)) * (2 / np.pi**2)  # that of the squeeze
    # A lower triangular root of the covariance, so that the grid's lines run along the axes of u.
    root = invert_lower(cholesky(curvature[::-1, ::-1])).T[::-1, ::-1]
    frame = _Frame(origin, jnp.where(jnp.all(jnp.isfinite(root)), root, jnp.eye(k, dtype=dtype)), angles)
    fixed = frozen(log_f, origin)
    if emphasis is not None:
        fixed = _emphasised(fixed, frozen(emphasis, origin), frame)

    proposal: Grid | Proposal
    if k in NODES_PER_AXIS:
        proposal, error = fit_grid(_in_frame(fixed, frame), k, nodes or NODES_PER_AXIS[k], dtype)
        z, log_widths = proposal.nodes()
        log_masses = proposal.log_masses.ravel()
    else:
        proposal = fit_proposal(_in_frame(fixed, frame), frame.root)
        z, log_widths = proposal.nodes()
        log_masses = log_widths + _in_frame(fixed, frame)(z)
        error = sampling_error(jax.nn.softmax(log_masses))

    # Nodes without mass move to the peak, where the integrand and its derivatives are surely finite.
    top = jnp.max(log_masses)
    alive = log_masses - top > 4 * np.log(jnp.finfo(dtype).eps)
    points, log_jacobians = jax.vmap(frame.place)(jnp.where(alive[:, None], z, 0))
    terms = jnp.where(alive, log_widths + log_jacobians + (jax.vmap(log_f)(points).astype(dtype) - top), -jnp.inf)
    log_sum = jnp.log(jnp.sum(jnp.exp(terms)))
    error = jnp.where(jnp.isfinite(error) & jnp.isfinite(log_sum), error + jnp.finfo(dtype).eps * jnp.abs(top), jnp.inf)
    mode = jnp.where(peak.converged, peak.point, jnp.nan)
    return Rule(points, terms - log_sum, top + log_sum, error, mode, frame, proposal)


def _emphasised(log_f: Callable[[Array], Array], g: Callable[[Array], Array], frame: _Frame) -> Callable[..., Array]:
    """`log_f` with a smooth factor that is near 1 in the bulk, and grows as |g| does outside it."""
    steps = jnp.concatenate([frame.root.T, -frame.root.T])
    sizes = 30 * jnp.max(jnp.abs(jax.vmap(g)(frame.origin[None] + steps)), 0)
    sizes = jnp.where((sizes > 0) & jnp.isfinite(sizes), sizes, 1)
    return lambda u: log_f(u) + jnp.log1p(jnp.mean((g(u) / sizes) ** 2)) / 2


def carried(rule: Rule, draws: Array) -> Array:
    """Draws (M, k) with derivatives: they move with the rule's mean and covariance, as a location family's would."""
    weights = jnp.exp(rule.log_weights)
    mean = jnp.matmul(weights, rule.points, precision="highest")[None]
    gaps = rule.points - mean
    root = cholesky(jnp.matmul(gaps.T * weights[None], gaps, precision="highest"))
    white = jax.lax.stop_gradient(jnp.matmul(draws - mean, invert_lower(root).T, precision="highest"))
    moved = mean + jnp.matmul(white, root.T, precision="highest")
    return draws + (moved - jax.lax.stop_gradient(moved))


def draw(log_f: Callable[[Array], Array], rule: Rule, key: Array, shape: tuple[int, ...] = ()) -> Array:
    """Independent draws from the integrand of `rule`, of shape `shape + (k,)` and with no gradient.

    Each ends its own short Metropolis chain, whose independent proposals are already close to the target.
    """
    count, origin = math.prod(shape), rule.frame.origin
    target = _in_frame(frozen(log_f, origin), rule.frame)

    def step(state: tuple[Array, Array], key: Array) -> tuple[tuple[Array, Array], None]:
        proposing, accepting = jax.random.split(key)
        z, log_density = rule.proposal.propose(proposing, count)
        log_ratio = target(z) - log_density
        accept = log_ratio + jax.random.exponential(accepting, (count,), origin.dtype) > state[1]
        return (jnp.where(accept[:, None], z, state[0]), jnp.where(accept, log_ratio, state[1])), None

    start = jnp.full((count, len(origin)), jnp.nan, origin.dtype), jnp.full(count, -jnp.inf, origin.dtype)
    (z, _), _ = jax.lax.scan(step, start, jax.random.split(key, 6 if isinstance(rule.proposal, Grid) else 32))
    return jax.vmap(rule.frame.place)(z)[0].reshape(*shape, len(origin))


def _in_frame(log_f: Callable[[Array], Array], frame: _Frame) -> Callable[[Array], Array]:
    """The log integrand at many points z."""

    def at(z: Array) -> Array:
        u, log_jacobian = frame.place(z)
        return finite_or_impossible(log_f(u).astype(z.dtype) + log_jacobian)

    return jax.vmap(at)
