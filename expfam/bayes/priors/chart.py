"""Coordinates on the members of a family, and the densities of θ, Jeffreys' prior and the flat prior in them."""

import functools
from collections.abc import Callable, Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from expfam.core.domains import Sphere
from expfam.core.volumes import log_det, log_stretch, log_volume
from expfam.numerics.elementary import log, log1p


def on_host(function: Callable[..., Any], *arguments: np.ndarray) -> Any:
    """A function's value as NumPy arrays, even while other code is being traced."""
    return jax.tree.map(np.asarray, jax.jit(function).lower(*arguments).compile()(*arguments))


class Chart:
    """The free coordinates of the parameters that are not known, measured from a reference member.

    Scales come first, as a grid follows a funnel best that way. A direction is charted by stereographic
    projection from the pole opposite the reference, which covers the sphere once.
    """

    def __init__(self, reference: Any, known: Collection[str]) -> None:
        self.reference, self.known = reference, tuple(sorted(known))
        sizes = reference._free_sizes(reference._dimension, known)
        self._forms = {name: reference._parameters[name].form for name in sizes}
        self._shapes = reference._parameter_shapes(reference._dimension)
        names = sorted(sizes, key=lambda name: not _is_scale(self._forms[name].domain))
        self.owners = np.repeat(names, [sizes[name] for name in names])
        self.periodic = np.array([self._forms[name].domain.periodic for name in self.owners])
        self.origin = jnp.zeros(len(self.owners))

    def at(self, u: Array) -> Any:
        parts = {}
        for name, form in self._forms.items():
            if isinstance(form.domain, Sphere):
                parts[name] = form.hold(_projected(form.read(self.reference._parts[name]), self._piece(name, u) / 2))
            else:
                parts[name] = form.from_free(self._free(name, u), self._shapes[name])
        return self.reference._with(**parts)

    def offset(self) -> Array:
        """The reference's own free coordinates. A direction's are 0."""
        pieces = {name: self._piece(name, self.origin) for name in self.owners}
        held = [name for name in pieces if not isinstance(self._forms[name].domain, Sphere)]
        return jnp.concatenate(list((pieces | {name: self._free(name, self.origin) for name in held}).values()))

    def log_flat(self, u: Array) -> Array:
        """The log density of the measure that is uniform in the parameters."""
        total = jnp.zeros(())
        for name, form in self._forms.items():
            if isinstance(form.domain, Sphere):
                piece = self._piece(name, u)
                total -= len(piece) * log1p(jnp.sum(piece**2) / 4)
            else:
                total += log_volume(form.domain, self._free(name, u), self._shapes[name])
        return total

    def log_natural(self, u: Array) -> Array:
        """The log density of the measure that is uniform in minimal θ."""
        family: Any = type(self.reference)
        minimal, rows = _layout(family, self.reference._dimension, self.known)

        def theta(u: Array) -> Array:
            return self.theta(u) if minimal is None else jnp.matmul(minimal, self.theta(u), precision="highest")

        if rows is None:
            return log_stretch(jax.jacfwd(theta)(u))
        return jnp.sum(log(jnp.abs(jax.jvp(theta, (u,), (jnp.ones_like(u),))[1][rows])))

    def log_jeffreys(self, u: Array, independent: bool) -> Array:
        """Half the log determinant of the Fisher information; with `independent`, of its block for the spread."""
        unravel = ravel_pytree(self.reference._natural())[1]
        axes = np.eye(len(u))[(self.owners != self.reference._named("location")) | (not independent)]
        if not len(axes):
            return jnp.zeros(())
        theta, push = jax.linearize(self.theta, u)
        bend = jax.linearize(jax.grad(lambda flat: self.reference._partition(unravel(flat))), theta)[1]
        tangents = jax.vmap(push)(jnp.asarray(axes, u.dtype))
        return log_det(jnp.matmul(tangents, jax.vmap(bend)(tangents).T, precision="highest")) / 2

    def theta(self, u: Array) -> Array:
        return ravel_pytree(self.at(u)._natural())[0]

    def _piece(self, name: str, u: Array) -> Array:
        positions = np.flatnonzero(self.owners == name)
        return u[positions[0] : positions[-1] + 1]

    def _free(self, name: str, u: Array) -> Array:
        start = self._forms[name].to_free(self.reference._parts[name])
        return jnp.where(jnp.isfinite(start), start, 0) + self._piece(name, u)


def _is_scale(domain: Any) -> bool:
    return domain.logarithmic and not (domain.periodic or isinstance(domain, Sphere))


def _projected(pole: Array, w: Array) -> Array:
    """The point of the sphere at stereographic coordinates w about `pole`."""
    first = jnp.eye(len(pole))[0]
    pole, square = jnp.where(jnp.all(jnp.isfinite(pole)), pole, first), jnp.sum(w**2)
    point, sign = jnp.append(1 - square, 2 * w) / (1 + square), jnp.where(pole[0] < 0, -1, 1)
    mirror = first + sign * pole
    return sign * (mirror * jnp.sum(mirror * point) / mirror[0] - point)


@functools.cache
def _layout(family: Any, dimension: int, known: tuple[str, ...]) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The matrix that takes a redundant θ to the minimal one, and the entries that move if each has one coordinate."""
    count = sum(family._free_sizes(dimension).values())

    def probe(u: Array) -> tuple[Array, Any]:
        member = family._template(dimension)._at_free(u)
        chart = Chart(member, known)
        jacobian = jax.jacfwd(chart.theta)(chart.origin)
        return jacobian, member._fisher_information() if len(jacobian) > count else None

    jacobian, fisher = on_host(probe, np.random.default_rng(0).uniform(0.1, 0.5, count))
    noise = float(np.finfo(jacobian.dtype).eps) ** 0.6
    minimal = None
    if fisher is not None:
        kept = _independent(fisher, noise)
        minimal = np.linalg.solve(fisher[np.ix_(kept, kept)], fisher[kept])
        minimal = np.where(np.abs(minimal - minimal.round()) < noise**0.7, minimal.round(), minimal)
        jacobian = minimal @ jacobian
    moves = np.abs(jacobian) > noise * np.max(np.abs(jacobian), 0)
    separate = np.all(moves.sum(0) == 1) and np.all(moves.sum(1) <= 1)
    return minimal, np.flatnonzero(moves.any(1)) if separate else None


def _independent(covariance: np.ndarray, noise: float) -> list[int]:
    """The statistics that are not affine functions of those before them."""
    left, kept = covariance.copy(), []
    for i in range(len(left)):
        if left[i, i] > noise * abs(covariance[i, i]):
            kept.append(i)
            left[i:, i:] -= np.outer(left[i:, i], left[i, i:] / left[i, i])
    return kept
