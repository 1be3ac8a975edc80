"""Settings that the tests and the examples in docstrings and docs share."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import expfam as ef


@pytest.fixture(autouse=True)
def _example_names(doctest_namespace):
    doctest_namespace.update(ef=ef, jax=jax, jnp=jnp, np=np)
