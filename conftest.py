"""Settings that the tests and the examples in docstrings and docs share."""

import jax
import jax.numpy as jnp
import matplotlib.pyplot
import numpy as np
import pytest

import expfam as ef


matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _example_setting(doctest_namespace):
    doctest_namespace.update(ef=ef, jax=jax, jnp=jnp, np=np)
    yield
    matplotlib.pyplot.close("all")
