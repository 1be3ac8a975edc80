"""Checks of a conjugate model: its link, and the identities that tie its posterior, evidence and predictives."""

from contextlib import suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from expfam.bayes.conjugate import Conjugate
from expfam.bayes.coordinatewise import Coordinatewise
from expfam.bayes.linked import Linked
from expfam.bayes.mixed import Mixed
from expfam.bayes.pair import call
from expfam.core import domains
from expfam.core.arrays import add, inner
from expfam.core.known import Known
from expfam.testing.comparing import agree, check_each, flat, on_host, rows

ROWS, POINTS = 6, 5
#: For a named prior, and for one that is normalised numerically.
_EXACT, _NUMERICAL = 1e-8, 1e-5


def check_conjugate(model: Conjugate, **known: Any) -> None:
    """Check a model at each batch element, and raise an `AssertionError` that says what is wrong.

    It adds a few made-up rows to the data that the model has. The pair's link must give the likelihood's θ and A;
    prior × likelihood must be evidence × posterior at several points; the evidence must obey the chain rule; and
    the predictive, ν, τ and `log_normalizer` must agree with it. Use `check_family` on the two families first.

    Args:
        model: With or without data. Choose a prior with unequal parameters, where a slip cannot hide.
        **known: One value for each known parameter that the model does not hold. The default is its data's.

    >>> ef.testing.check_conjugate(ef.Conjugate(ef.Exponential, ef.Gamma(2.0, 3.0)))
    >>> class Wait(ef.Exponential): ...
    >>> ef.conjugate_pair(Wait, ef.Gamma, over="rate", link=lambda t: (-t[1], t[0]))
    >>> ef.testing.check_conjugate(ef.Conjugate(Wait, ef.Gamma(2.0, 3.0)))
    Traceback (most recent call last):
    AssertionError: Conjugate(Wait, ...): the link's A is ..., but the likelihood's is ...
    """
    if not isinstance(model, Conjugate):
        raise TypeError(f"check_conjugate takes a model made by ef.Conjugate, not {model!r}")
    if isinstance(model, Coordinatewise):
        return check_conjugate(model.coordinates, **known)
    given = model._given(known)
    if given.batch_shape:
        raise ValueError(f"give one value for each of {list(known)}, or give the batch of them to Conjugate")
    check_each(model, lambda one: _check_model(one._flagged(()), on_host(given)))


def _values(support: Any, shape: Any, count: int, seed: int) -> Any:
    """Arbitrary points well inside a support. They are not drawn from a law, which need have no sampler."""
    rng, entry = np.random.default_rng(seed), getattr(support, "entry", support)
    if not support.discrete:
        return jax.vmap(lambda u: support.from_free(u, shape))(rng.uniform(-1, 1, (count, support.free_size(shape))))
    if support.points() is not None:
        return support.points()[rng.permutation(count) % len(support.points())]
    if isinstance(support, domains.Counts):
        cuts = jnp.floor(np.sort(rng.uniform(size=(count, shape[0] - 1))) * (support.total + 1))
        return jnp.diff(cuts, prepend=0.0, append=support.total)
    low, high = jnp.maximum(entry.low, jnp.minimum(entry.high, 0) - 3), entry.high
    offsets = rng.permutation(count * int(np.prod(shape))).reshape(count, *shape)
    return (low + offsets % jnp.minimum(high - low + 1, 7)).astype(float)


@jax.jit
def _made_up(model: Conjugate, given: Known) -> tuple[Conjugate, Any, Any, Array]:
    """The model holding every known value, some rows of data, and their φ and log h."""
    member = model._member(given)
    held = {name: member._parts[name] for name in model.statistics._parts["known"]}
    x = _values(member.support, member._event_shape(), ROWS, 0)
    statistic, log_base = jax.vmap(lambda x: (member._statistic(x), jnp.asarray(member._log_base(x), float)))(x)
    return model._with(known=Known._assemble(held, model.likelihood)), x, statistic, log_base


def _check_model(model: Conjugate, given: Known) -> None:
    model, x, statistic, log_base = on_host(_made_up(model, given))
    named = type(model) is Linked
    if isinstance(model, Mixed):
        held = {
            name: model.likelihood._parameters[name].form.read(v) for name, v in model._parts["known"]._parts.items()
        }
        check_conjugate(Conjugate(model.likelihood, model.prior.components, **held))
    if named:
        _check_link(on_host(_link(model)), flat(statistic, 1))
    tolerance = _EXACT if isinstance(model, Linked) else _NUMERICAL

    def same(what: str, actual: Any, expected: Any, source: str) -> None:
        agree(what, actual, expected, source, tolerance, tolerance)

    # Most rows come first, so that an improper prior has become proper before anything is predicted.
    first, second = np.arange(ROWS) < ROWS - 2, np.arange(ROWS) >= ROWS - 2
    weights, (last, but_last) = np.linspace(0.7, 1, ROWS), (np.eye(ROWS)[-1], np.eye(ROWS)[-2])
    before = on_host(model.update(x, weights=weights * first))
    after = on_host(before.update(x, weights=1.0 * second))
    predicted = np.asarray(before.log_predictive(x, weights=1.0 * second))
    if named:
        _, old, new = (_checked_densities(stage, x) for stage in (model, before, after))
        ratio = old["posterior"] + old["rows"] @ second - new["posterior"]
        what = "log posterior + log likelihood of new rows − log new posterior"
        same(what, ratio, np.full(POINTS, predicted), "log_predictive")

    steps = [before.log_predictive(x, weights=but_last)]
    steps += [on_host(before.update(x, weights=but_last)).log_predictive(x, weights=last)]
    same("log_predictive of two rows", predicted, np.sum(steps), "that of one, plus that of the next after it")
    try:
        gained = np.asarray(after.log_evidence()) - np.asarray(before.log_evidence())
        same("the gain in log_evidence()", gained, predicted, "log_predictive of the new rows")
    except ValueError as error:
        if "improper" not in str(error):
            raise
    each = [before.log_predictive(x, weights=row) for row in np.eye(ROWS)]
    same("predictive().log_prob(x)", before.predictive().log_prob(x), each, "the ratio of normalisers")
    if named:
        step = 1e-5
        near, far = (np.asarray(after.log_predictive(x, weights=k * step * last)) for k in (1, 2))
        slope, source = (4 * near - far) / (2 * step), "the slope of log_predictive in the row's weight at 0"
        agree("expected_log_prob(x)", after.expected_log_prob(rows(x, -1)), slope, source, 1e-5, 1e-5)

    with suppress(NotImplementedError):
        nus, taus = [np.asarray(m.nu) for m in (before, after)], [flat(m.tau) for m in (before, after)]
        same("ν after two more rows", nus[1], nus[0] + 2, "ν + 2")
        same("τ after two more rows", taus[1], taus[0] + second @ flat(statistic, 1), "τ + Σ φ(x)")
        expected = np.asarray(before.log_normalizer()) + predicted - second @ log_base
        source = "the one before, plus log_predictive, less Σ log h"
        same("log_normalizer() after two more rows", after.log_normalizer(), expected, source)


def _points(model: Any) -> Any:
    prior = model._parts["prior"]
    return _values(prior.support, prior._event_shape(), POINTS, 1)


@jax.jit
def _link(model: Any) -> dict[str, Any]:
    """At several values of the prior: θ and A from the link and from the likelihood, and the link's bend."""
    pair, prior = model._pair, model._parts["prior"]
    known = model._member()._standardized(pair.known)

    def link(t: Any) -> tuple[Array, Array]:
        theta, partition = call(pair.link, t, known)
        shapes = model.likelihood._outline(model._dimension)[2]
        structures: list[Any] = [jax.tree.structure(tree) for tree in (theta, shapes)]
        if structures[0] != structures[1]:
            raise AssertionError(f"the link's θ is a {structures[0]}, but φ(x) is a {structures[1]}")
        theta = jax.tree.map(lambda leaf, like: jnp.broadcast_to(leaf, like.shape), theta, shapes)
        return ravel_pytree(theta)[0], jnp.asarray(partition, float)

    def at(z: Any) -> dict[str, Any]:
        member, t = pair.member(known, z), prior._statistic(z)
        theta = member._natural()
        line = [link(jax.tree.map(lambda leaf, k=k: k * leaf, t)) for k in (0.0, 1.0, 2.0)]
        likelihood = ravel_pytree(theta)[0], member._partition(theta)
        return {"link": line[1], "likelihood": likelihood, "bend": add(add(line[0], line[2]), line[1], -2)}

    return jax.vmap(at)(_points(model))


def _check_link(found: dict[str, Any], statistic: np.ndarray) -> None:
    (theta, partition), (right_theta, right_partition) = found["link"], found["likelihood"]
    slack = _EXACT * (1 + np.abs(flat(found["likelihood"], 1)).max())
    # A redundant θ may differ in a way that A makes up for.
    if not np.all(np.abs((theta - right_theta) @ statistic.T - (partition - right_partition)[:, None]) <= slack):
        agree("the link's θ, at several values of the prior,", theta, right_theta, "the likelihood's", slack)
        agree("the link's A", partition, right_partition, "the likelihood's", slack)
    if not np.all(np.abs(flat(found["bend"], 1)) <= slack):
        raise AssertionError("the link is not affine in the prior's statistics t")


@jax.jit
def _densities(model: Any, prior: Any, posterior: Any, x: Any, nu: Array, tau: Any) -> dict[str, Array]:
    """At several values of the prior: log densities, the log-likelihoods of the data and of each row, and the
    log density in z that ν and τ stand for, where that can be told."""
    pair, known = model._pair, model._member()

    def at(z: Any) -> dict[str, Array]:
        member = pair.member(known, z)
        found = {"prior": prior._log_prob(z), "posterior": posterior._log_prob(z)}
        found["seen"], found["rows"] = model.statistics._log_likelihood(member), jax.vmap(member._log_prob)(x)
        theta = member._natural()
        kernel = inner(theta, tau) - nu * member._partition(theta)
        if pair.pseudo_counts is None:
            found["kernel"] = kernel + found["prior"]
        elif prior._event_rank() == 0:
            slope = jax.jacfwd(lambda z: ravel_pytree(pair.member(known, z)._natural())[0])(z)
            found["kernel"] = kernel + jnp.log(jnp.linalg.norm(slope))
        return found

    return jax.vmap(at)(_points(model))


def _checked_densities(model: Any, x: Any) -> dict[str, np.ndarray]:
    """`_densities`, once they obey Bayes' identity."""
    posterior = on_host(model.posterior)
    found = on_host(_densities(model, model._parts["prior"], posterior, x, *on_host((model.nu, model.tau))))
    slack = _EXACT + 1e-12 * np.abs(flat(found, 1)).max()
    what, evidence = "log prior + log likelihood − log posterior", np.full(POINTS, np.asarray(model.log_evidence()))
    agree(what, found["prior"] + found["seen"] - found["posterior"], evidence, "log_evidence()", slack)
    if "kernel" in found:
        normalizer = np.full(POINTS, np.asarray(model.log_normalizer()))
        what = "log h(θ) + ⟨θ, τ⟩ − ν A(θ) − log posterior, with the pair's pseudo_counts,"
        agree(what, found["kernel"] - found["posterior"], normalizer, "log_normalizer()", slack)
    return found
