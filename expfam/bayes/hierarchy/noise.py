"""A regression's known noise as a hyperparameter. Its statistics hold the rows already divided by it."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from expfam.bayes.hierarchy.coordinates import Slot
from expfam.core.batched import Shape
from expfam.core.known import Known
from expfam.families.normal import Normal
from expfam.numerics.elementary import log

#: The factor that multiplies the noise scale.
NOISE = Slot("noise", "scale", Normal._parameters["scale"].form, (), scaled=True)


def unit_noise(batch_shape: Shape) -> Known:
    return Known._assemble({"scale": jnp.ones(batch_shape)}, Normal)


def with_noise(parts: dict[str, Any]) -> dict[str, Any]:
    """A model's parts, with the factor under "noise", if there is one, worked into the others."""
    if "noise" not in parts:
        return parts
    factor: Array = parts["noise"]._parts["scale"]
    known, held = parts["known"], parts["statistics"]._parts
    inverse = 1 / factor[..., None, None]
    statistics = parts["statistics"]._with(
        gram=held["gram"] * inverse**2,
        factor=held["factor"] * inverse,
        removed=held["removed"] * inverse[..., 0] ** 2,
        log_scale=held["log_scale"] + held["count"] * log(factor),
    )
    return {
        "prior": parts["prior"],
        "known": known._with(scale=known._parts["scale"] * factor),
        "statistics": statistics,
    }
