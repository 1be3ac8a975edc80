"""A compiled training loop for any optax optimiser."""

__lazy_modules__ = ["optax", "tqdm"]

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from tqdm import tqdm

from expfam.core.arrays import all_of
from expfam.core.errors import FitError, failed, is_traced, spoil

_REFRESHES = 50  # of a progress bar


class Trained(NamedTuple):
    """What was learned, and the loss before each step.

    >>> import optax
    >>> ef.meta.train(lambda x: x**2, 1.0, optax.sgd(0.5), 2).losses
    Array([1., 0.], dtype=float64)
    """

    value: Any
    losses: Array


def train(
    loss: Callable[..., Array],
    params: Any,
    optimizer: Any,
    steps: int,
    *data: Any,
    batch_size: int | None = None,
    key: Array | None = None,
    progress: bool = False,
) -> Trained:
    """Minimise `loss(params, *data)` with an optax optimiser, which may be one that searches along lines.

    With `batch_size` and a `key`, each step sees that many tasks, drawn along the first axis of every leaf of
    `data`. Divergence raises `FitError`, or when traced gives NaN. `progress` shows a bar outside a transformation.

    >>> import optax
    >>> print(ef.meta.train(lambda x: (x - 3) ** 2, 0.0, optax.lbfgs(), 5).value.round(6))
    3.0
    """
    if not (isinstance(steps, int | np.integer) and steps >= 1):
        raise ValueError(f"steps is {steps!r}, but must be a positive Python integer")
    if batch_size is not None:
        counts = {np.shape(leaf)[:1] for leaf in jax.tree.leaves(data)}
        if key is None or len(counts) != 1 or not 1 <= batch_size <= sum(*counts):
            raise ValueError(f"batch_size={batch_size} needs key=, and data whose first axes all hold that many tasks")
    params = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf, float)), params)
    carry, indices = (params, optax.with_extra_args_support(optimizer).init(params)), np.arange(steps)
    run = functools.partial(_run, loss, optimizer, batch_size, data, key)
    if progress and not is_traced(carry, data, key):
        carry, losses = _with_bar(run, carry, indices)
    else:
        carry, losses = run(carry, indices)
    finite = all_of(jnp.isfinite, (carry[0], losses))
    if failed(~finite):
        step = np.argmin(np.append(jnp.isfinite(losses), False))
        raise FitError(f"training is not finite from step {step} on: check the data, or lower the step sizes")
    return Trained(spoil(carry[0], finite), losses)


def _with_bar(run: Callable[..., Any], carry: Any, indices: np.ndarray) -> tuple[Any, Array]:
    length, losses = -(-len(indices) // _REFRESHES), []
    with tqdm(total=len(indices), desc="training", unit=" steps") as bar:
        for start in range(0, len(indices), length):
            carry, own = run(carry, indices[start : start + length])
            losses.append(own)
            if not is_traced(own):  # the loss may close over what is being traced
                bar.set_postfix(loss=f"{np.asarray(own)[-1]:.6g}", refresh=False)
            bar.update(len(own))
    return carry, jnp.concatenate(losses)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _run(
    loss: Callable[..., Array],
    optimizer: Any,
    batch_size: int | None,
    data: tuple,
    key: Any,
    carry: Any,
    indices: Array,
) -> tuple[Any, Array]:
    update = optax.with_extra_args_support(optimizer).update

    def step(carry: Any, index: Array) -> tuple[Any, Array]:
        (params, state), seen = carry, data
        if batch_size is not None:
            count = len(jax.tree.leaves(data)[0])
            chosen = jax.random.choice(jax.random.fold_in(key, index), count, (batch_size,), replace=False)
            seen = jax.tree.map(lambda leaf: leaf[chosen], data)
        value, gradient = jax.value_and_grad(loss)(params, *seen)
        change, state = update(gradient, state, params, value=value, grad=gradient, value_fn=lambda p: loss(p, *seen))
        return (optax.apply_updates(params, change), state), value

    return jax.lax.scan(step, carry, indices)
