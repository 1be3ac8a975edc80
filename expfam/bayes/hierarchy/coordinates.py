"""Free coordinates for the hyperparameters that groups share. Everything here is for one set of groups."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core.batched import Shape
from expfam.core.domains import LowerTriangular, Simplex, positive
from expfam.core.parameters import Form
from expfam.numerics.elementary import log


class Slot(NamedTuple):
    """One free parameter of a model's part. If `scaled`, it changes only by a common factor."""

    part: str
    name: str
    form: Form
    shape: Shape
    scaled: bool = False

    @property
    def size(self) -> int:
        return 1 if self.scaled else self.form.domain.free_size(self.shape)

    @property
    def _is_factor(self) -> bool:
        return isinstance(self.form.domain, LowerTriangular)

    @property
    def can_scale(self) -> bool:
        return self._is_factor or getattr(self.form.domain, "entry", self.form.domain) is positive

    def logarithmic(self) -> np.ndarray:
        """Which of its coordinates are logs or logits."""
        if self._is_factor:
            return np.arange(self.size) < self.shape[0]
        return np.full(self.size, self.form.domain.logarithmic)

    def to_free(self, held: Any) -> Array:
        u = self.form.to_free(held)
        return jnp.zeros(1) if self.scaled else self._rescaled(u, 1)

    def from_free(self, u: Array, given: Any) -> Any:
        if self.scaled:
            return jax.tree.map(lambda leaf: leaf * jnp.exp(u[0]), given)
        return self.form.from_free(self._rescaled(u, -1), self.shape)

    def log_jacobian(self, u: Array, given: Any) -> Array:
        """log |∂ value / ∂u|, where a symmetric matrix counts its lower triangle and a simplex all but its last."""

        def value(u: Array) -> Array:
            read = self.form.read(self.from_free(u, given))
            return read[np.tril_indices(len(read))] if self._is_factor else jnp.ravel(read)[: self.size]

        if self._is_factor or isinstance(self.form.domain, Simplex):
            return jnp.linalg.slogdet(jax.jacfwd(value)(u))[1]
        return jnp.sum(log(jnp.abs(jax.jvp(value, (u,), (jnp.ones_like(u),))[1])))

    def _rescaled(self, u: Array, sign: int) -> Array:
        """Measure a factor's entries against their column's diagonal, so that they stay finite as it turns singular."""
        if not self._is_factor:
            return u
        size = self.shape[0]
        rows, columns = np.tril_indices(size, -1)
        return jnp.concatenate([u[:size], u[size:] * jnp.exp(sign * (u[rows] - u[columns]))])


class Coordinates(NamedTuple):
    """Slots laid end to end. `shared` maps the name of each part that has slots to that part."""

    slots: tuple[Slot, ...]

    def logarithmic(self) -> np.ndarray:
        return np.concatenate([slot.logarithmic() for slot in self.slots])

    def stretches(self) -> np.ndarray:
        """For each slot that has logs, the direction that multiplies its value."""
        owner = np.repeat(np.arange(len(self.slots)), [slot.size for slot in self.slots])
        directions = (owner == np.arange(len(self.slots))[:, None]) & self.logarithmic()
        return directions[directions.any(1)].astype(float)

    def to_free(self, shared: dict[str, Any]) -> Array:
        return jnp.concatenate([slot.to_free(shared[slot.part]._parts[slot.name]) for slot in self.slots])

    def from_free(self, u: Array, shared: dict[str, Any]) -> dict[str, Any]:
        moved = dict(shared)
        for slot, own, given in self._pieces(u, shared):
            moved[slot.part] = moved[slot.part]._with(**{slot.name: slot.from_free(own, given)})
        return moved

    def log_jacobian(self, u: Array, shared: dict[str, Any]) -> Array:
        return sum((slot.log_jacobian(own, given) for slot, own, given in self._pieces(u, shared)), jnp.zeros(()))

    def _pieces(self, u: Array, shared: dict[str, Any]) -> Iterator[tuple[Slot, Array, Any]]:
        start = 0
        for slot in self.slots:
            yield slot, u[start : start + slot.size], shared[slot.part]._parts[slot.name]
            start += slot.size
