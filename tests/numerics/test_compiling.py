import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from expfam.numerics.compiling import compiled

NAMES = ("exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tan", "tanh", "arctan", "arcsin", "arcsinh", "floor")


@pytest.fixture
def optimized():
    """Only optimised code is vectorised."""
    before = jax.config.values["jax_disable_most_optimizations"]
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", before)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_our_compiler_options_leave_elementary_functions_right(optimized, dtype):
    x = np.random.default_rng(0).uniform(0.01, 0.9, 4096).astype(dtype)
    found = compiled()(lambda x: [1.5 * getattr(jnp, name)(x) for name in NAMES])(x)
    assert_allclose(found, [1.5 * getattr(np, name)(x) for name in NAMES], rtol=1e3 * np.finfo(dtype).eps)


def test_a_compiled_call_nests_in_jit_even_on_constants():
    double = compiled(1)(lambda x, times: x * times)
    assert jax.jit(lambda x: x + double(3.0, 2))(1.0) == 7
