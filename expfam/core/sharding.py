"""Letting the compiler place intermediate values when the inputs' shardings are part of their types."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.sharding import AxisType, NamedSharding, PartitionSpec


def call_sharded(function: Callable[..., Any], leaves: Sequence[Any], batch_axes: Sequence[range], rank: int) -> Any:
    """`function(*leaves)`, whose results have `rank` batch axes, split as the leaves' `batch_axes` are.

    On a mesh with explicit axes, JAX asks each scatter and each `vmap` for a sharding. Code written for one
    element has none to give, so it runs with those axes automatic.
    """
    mesh, spec = None, [None] * rank
    for leaf, axes in zip(leaves, batch_axes, strict=True):
        sharding = jax.typeof(leaf).sharding
        if AxisType.Explicit in sharding.mesh.axis_types and any(sharding.spec):
            mesh = sharding.mesh
            for position, axis in enumerate(axes, rank - len(axes)):
                spec[position] = spec[position] or sharding.spec[axis]
    if mesh is None:
        return function(*leaves)
    with jax.sharding.use_abstract_mesh(mesh):
        return jax.sharding.auto_axes(function, out_sharding=NamedSharding(mesh, PartitionSpec(*spec)))(*leaves)
