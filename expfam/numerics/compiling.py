"""Compiling the calls that users make outside `jit`."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import get_opaque_trace_state

# XLA fills only half of an AVX-512 register unless asked, and special functions then take twice as long.
# It is asked only of the release whose answers were checked, as others have miscompiled `arctan` with it.
_WHOLE_REGISTERS = {"xla_cpu_prefer_vector_width": 512} if jax.__version_info__[:2] == (0, 12) else {}

with jax.core.eval_context():
    _UNTRACED = get_opaque_trace_state()


def compiled(*static_argnums: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`jax.jit`, with compiler options of our own when the call is the outermost. Only that one may have any."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        nested = jax.jit(function, static_argnums=static_argnums)
        outermost = jax.jit(function, static_argnums=static_argnums, compiler_options=_WHOLE_REGISTERS)

        @functools.wraps(function)
        def call(*arguments: Any) -> Any:
            return (outermost if get_opaque_trace_state() == _UNTRACED else nested)(*arguments)

        return call

    return decorate
