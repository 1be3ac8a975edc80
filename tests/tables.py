"""What the table-driven tests share.

Compiling is nearly all their cost. So the tests of one entry run in one process, and call the library with the
shapes and dtypes that its checker uses.
"""

import jax
import numpy as np
import pytest

from expfam.core.domains import Sphere
from expfam.testing.comparing import flat, on_host, rows
from expfam.testing.measure import draws_of, measure_of
from expfam.testing.stripping import has_shortcut

BATCH = 2
STEP = 1e-5


def each(argument, registry):
    cases = [pytest.param(entry, id=name, marks=pytest.mark.xdist_group(name)) for name, entry in registry.items()]
    return pytest.mark.parametrize(argument, cases)


def close(actual, expected, rtol=1e-9, atol=1e-11):
    """Trees of arrays agree, and hold no NaN."""
    np.testing.assert_allclose(flat(on_host(actual)), flat(on_host(expected)), rtol, atol, equal_nan=False)


def member_of(law, parameters):
    return on_host(law.make(parameters))


def sample_of(member, count):
    """Draws, by the programs that the checker has compiled already."""
    return (
        rows(draws_of(member), slice(count)) if has_shortcut(member, "_sample") else measure_of(member).typical(count)
    )


def joined(*pieces):
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *pieces)


def slope_towards(law, parameters, target, function, gradient):
    """The derivative of `function` on a path towards other valid parameters: by differences, and from `gradient`."""

    def at(name, t):
        value = parameters[name] + t * (target[name] - parameters[name])
        on_sphere = not law.build and isinstance(law.cls._parameters[name].form.domain, Sphere)
        return value / np.linalg.norm(value) if on_sphere else value

    ahead, behind = ({name: at(name, t) for name in parameters} for t in (STEP, -STEP))
    change = sum(np.sum(np.real(gradient[name] * (ahead[name] - behind[name]))) for name in parameters)
    return change / (2 * STEP), (function(ahead) - function(behind)) / (2 * STEP)
