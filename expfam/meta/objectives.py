"""How well a starting point, or a prior, predicts each task's query set once it has seen its support set."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from expfam.bayes.hierarchy.groups import Names, read_layout
from expfam.bayes.model import Model
from expfam.core.arrays import narrow, widen
from expfam.core.errors import is_traced
from expfam.meta.tasks import Tasks, checked
from expfam.meta.training import Trained, train

LogLikelihood = Callable[[Any, Any], Array]


def adapt(
    log_likelihood: LogLikelihood,
    params: Any,
    support: Tasks,
    *,
    step_size: Any,
    steps: int = 1,
    first_order: bool = False,
) -> Any:
    """Each task's parameters, along a new first axis, after `steps` of φ ← φ + α ∇ Σ log p(row | φ) from `params`.

    Args:
        log_likelihood: `log_likelihood(params, row)`, one number for one row of a task's data.
        params: The shared starting point: any pytree of floats.
        support: The rows to adapt to. They are summed, so a larger task moves further, as a posterior does.
        step_size: α: a number, or a pytree like `params`. It may itself be learned.
        steps: The number of inner steps.
        first_order: Treat the inner gradients as constants when differentiating.

    >>> tasks = ef.meta.stack([[4.0], [4.0, 4.0]])
    >>> print(ef.meta.adapt(lambda loc, x: ef.Normal(loc, 1.0).log_prob(x), 0.0, tasks, step_size=0.25))
    [1. 2.]
    """
    if not (isinstance(steps, int) and steps >= 0):
        raise ValueError(f"steps is {steps!r}, but must be a Python integer, at least 0")
    return _adapt(log_likelihood, steps, first_order, params, *checked(support=support), step_size)


def maml_loss(
    log_likelihood: LogLikelihood,
    params: Any,
    support: Tasks,
    query: Tasks,
    *,
    step_size: Any,
    steps: int = 1,
    first_order: bool = False,
) -> Array:
    """−log p(row | its task's adapted parameters), averaged over all query rows: MAML (Finn et al., 2017).

    Its gradient goes through the inner steps. The arguments are those of `adapt`.

    >>> support, query = ef.meta.stack([[4.0]]), ef.meta.stack([[1.0, 3.0]])
    >>> print(ef.meta.maml_loss(lambda loc, x: -((x - loc) ** 2) / 2, 0.0, support, query, step_size=0.25))
    1.0
    """
    support, query = checked(support=support, query=query)
    adapted = adapt(log_likelihood, params, support, step_size=step_size, steps=steps, first_order=first_order)
    return _query_loss(log_likelihood, adapted, query)


def _summed(log_likelihood: LogLikelihood, params: Any, task: Tasks) -> Array:
    values = jax.vmap(log_likelihood, (None, 0))(params, task.data)
    if values.ndim != 1:
        raise ValueError(f"log_likelihood must give one number for one row, but gave shape {values.shape[1:]}")
    return jnp.sum(jnp.where(task.mask, values, 0))


@functools.partial(jax.jit, static_argnums=0)
def _query_loss(log_likelihood: LogLikelihood, adapted: Any, query: Tasks) -> Array:
    totals = jax.vmap(functools.partial(_summed, log_likelihood))(adapted, query)
    return -jnp.sum(totals) / jnp.maximum(jnp.sum(query.mask), 1)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _adapt(log_likelihood: LogLikelihood, steps: int, first_order: bool, params: Any, tasks: Tasks, sizes: Any) -> Any:
    params = jax.tree.map(lambda leaf: leaf.astype(jnp.result_type(leaf, float)), params)
    sizes = jax.tree.broadcast(sizes, params)

    def one(task: Tasks) -> Any:
        def step(own: Any, _: None) -> tuple[Any, None]:
            slopes = jax.grad(_summed, 1)(log_likelihood, own, task)
            # A task with no rows stays where it is, whatever its padding holds.
            slopes = jax.tree.map(lambda slope: jnp.where(jnp.any(task.mask), slope, 0), slopes)
            slopes = jax.lax.stop_gradient(slopes) if first_order else slopes
            return jax.tree.map(lambda x, size, slope: (x + size * slope).astype(x.dtype), own, sizes, slopes), None

        return jax.lax.scan(step, params, length=steps)[0]

    return jax.vmap(one)(tasks)


def predictive_loss(model: Model, support: Tasks, query: Tasks) -> Array:
    """−Σ log p(query | support) over the tasks, for each query row: `maml_loss` with exact inference for its steps.

    `model` has no batch axes. A task's data are x, or `(X, y)` for a regression, or a dict of those names and
    known values, such as `{"x": successes, "total_count": trials}`.

    >>> coin = ef.Conjugate(ef.Bernoulli, ef.Beta(1, 1))
    >>> print(jnp.exp(-ef.meta.predictive_loss(coin, ef.meta.stack([[1, 1]]), ef.meta.stack([[1]]))).round(6))
    0.75
    """
    _check_single(model)
    (seen, seen_options), (new, new_options) = map(_as_arguments, checked(support=support, query=query))
    updated: Any = model.update(*seen, **seen_options)
    return -jnp.sum(updated.log_predictive(*new, **new_options)) / jnp.maximum(jnp.sum(new_options["where"]), 1)


def learn_prior(
    model: Model, support: Tasks, query: Tasks, optimizer: Any, steps: int, *, fixed: Names = (), **options: Any
) -> Trained:
    """Minimise `predictive_loss` over the prior's free coordinates. The `value` is the model under the new prior.

    `fixed` names parameters of the prior to leave alone. The other options are those of `train`.

    >>> import optax
    >>> model = ef.Conjugate(ef.Normal, ef.Normal(0.0, 1.0), scale=1.0)
    >>> support, query = ef.meta.stack([[1.0], [3.0]]), ef.meta.stack([[2.0], [4.0]])
    >>> ef.meta.learn_prior(model, support, query, optax.sgd(3.0), 30, fixed="scale").value.prior
    Normal(loc=4, scale=1)
    """
    _check_single(model)
    coordinates = read_layout(model.broadcast((1,)), fixed, 0).coordinates
    shared = {"prior": widen(model._parts["prior"])}
    if not is_traced(model, support, query):
        for data, reading in map(_as_arguments, checked(support=support, query=query)):
            model.update(*data, **reading)  # names a bad datum, which in the compiled loop would only be NaN

    def loss(u: Array, support: Tasks, query: Tasks) -> Array:
        return predictive_loss(model._with(**coordinates.from_free(u, shared)), support, query)

    u, losses = train(loss, coordinates.to_free(shared), optimizer, steps, support, query, **options)
    return Trained(model._with(**narrow(coordinates.from_free(u, shared), model._dtype)), losses)


def _check_single(model: Model) -> None:
    if not isinstance(model, Model):
        raise TypeError(f"model must be a Conjugate or a LinearRegression, not {model!r}")
    if model.batch_shape:
        raise ValueError(f"all the tasks share one model, but this one has batch shape {model.batch_shape}")


def _as_arguments(tasks: Tasks) -> tuple[tuple, dict[str, Any]]:
    """The arguments of `update`, with rows first and tasks as the batch."""
    data, mask = jax.tree.map(lambda leaf: jnp.swapaxes(leaf, 0, 1), tasks)
    if not isinstance(data, dict):
        return (data if isinstance(data, tuple) else (data,)), {"where": mask}
    positional = tuple(data.pop(name) for name in ("x", "X", "y") if name in data)
    return positional, data | {"where": mask}
