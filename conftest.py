"""Settings that the tests and the examples in docstrings and docs share."""

import gc
import itertools
import os

import jax
import jax.numpy as jnp
import matplotlib.pyplot
import numpy as np
import pytest

import expfam as ef

_TESTS_RUN = itertools.count(1)


def pytest_addoption(parser):
    parser.addoption("--optimized", action="store_true", help="compile as users do, which takes twice as long")


def pytest_configure(config):
    matplotlib.use("agg")
    gc.set_threshold(100_000)  # tracing makes many objects, and each collection walks all of JAX's caches
    if not config.getoption("--optimized"):
        # Compiling is nearly all of the suite's time.
        jax.config.update("jax_disable_most_optimizations", True)
        jax.config.update("jax_traceback_in_locations_limit", 0)
        os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_cpu_parallel_codegen_split_count=1"


@pytest.fixture(autouse=True)
def _example_setting(doctest_namespace):
    doctest_namespace.update(ef=ef, jax=jax, jnp=jnp, np=np)
    yield
    matplotlib.pyplot.close("all")
    if next(_TESTS_RUN) % 100 == 0:
        jax.clear_caches()  # each compiled program holds memory maps, of which a process may have only so many
