"""Functions cut off from differentiation, for searches whose result gets its gradient afterwards."""

from collections.abc import Callable
from typing import Any

import jax


def frozen(function: Callable[..., Any], *example: Any) -> Callable[..., Any]:
    """`function`, traced once for arguments like `example`, with no gradient to what it closes over."""
    # The wrapper is new at each call, so the conversion is never served from a cache of stale closures.
    converted, closed_over = jax.closure_convert(lambda *arguments: function(*arguments), *example)
    constants = jax.lax.stop_gradient(closed_over)
    return lambda *arguments: converted(*arguments, *constants)
