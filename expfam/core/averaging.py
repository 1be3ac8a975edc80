"""The mean of any function under one distribution, found over its support."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core.domains import Product
from expfam.core.errors import FitError, at_index, failed, first_index, spoil
from expfam.core.law import Law
from expfam.core.volumes import log_volume
from expfam.numerics.averages import Estimate, average, average_on_line, average_on_points


def average_under(law: Law, f: Callable[[Any], Any]) -> Estimate:
    support, shape = law.support, law._event_shape()
    centre = jax.lax.stop_gradient(law._centre())
    if support.event_rank == 0:
        return average_over(support, law._log_shape, f, centre)
    # A joint law's spread comes last, and a grid follows its funnel best with the spread outermost.
    step = -1 if isinstance(support, Product) else 1

    def log_density(u: Array) -> Array:
        return law._log_prob(support.from_free(u[::step], shape)) + log_volume(support, u[::step], shape)

    start = support.to_free(centre)[::step]
    return average(lambda u: f(support.from_free(u[::step], shape)), log_density, jnp.nan_to_num(start))


def average_over(
    support: Any, log_density: Callable[[Array], Array], f: Callable[[Array], Any], typical: Array
) -> Estimate:
    """E[f(x)] under an unnormalised density on a scalar domain."""
    points = support.points()
    if points is not None:
        return average_on_points(f, log_density, points)
    return average_on_line(f, log_density, support.low, support.high, typical, support.discrete)


def judged(estimate: Estimate, tolerance: float | None) -> tuple[Any, Array, Array]:
    """For one element: the mean or NaN, its error, and 1 if that misses the tolerance."""
    value, error, usual = estimate
    accurate = error <= (usual if tolerance is None else tolerance)
    return spoil(value, accurate), jax.lax.stop_gradient(error), 1.0 - accurate


def accepted(value: Any, error: Array, missed: Array) -> Any:
    """A batch of `judged` posterior means, or the error for the first that missed."""
    if failed(jnp.any(missed > 0)):
        raise FitError(
            f"the posterior mean of f{at_index(missed > 0)} has an estimated relative error of "
            f"{np.asarray(error)[first_index(missed > 0)]:.1g}: it does not exist, the posterior is improper, "
            "or f jumps. Pass a larger tolerance=, or average over model.sample(key, n)."
        )
    return value
