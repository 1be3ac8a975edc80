"""Meta-learning and natural gradients."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import expfam as ef
from expfam import meta


def linear(weights, row):
    x, y = row
    return -((y - x @ weights) ** 2) / 2 - np.log(2 * np.pi) / 2


def regressions(seed, count, sizes=(1, 6)):
    """Support and query sets of unequal size, from lines scattered about one mean."""
    rng, support, query = np.random.default_rng(seed), [], []
    for weights in rng.normal([3.0, -2.0], 0.8, (count, 2)):
        for sets in (support, query):
            x = rng.normal(size=(rng.integers(*sizes), 2))
            sets.append((x, x @ weights + rng.normal(size=len(x))))
    return support, query


def test_inner_steps_are_the_mode_under_the_matching_gaussian_prior():
    # Grant et al. (2018), after Santos (1996): along an eigenvector of XᵀX with eigenvalue λ, k steps of size α
    # are a prior variance of ((1 − αλ)⁻ᵏ − 1) / λ.
    support, _ = regressions(0, 5, sizes=(3, 9))
    start, size, steps, tasks = np.array([0.5, -1.0]), 0.03, 7, meta.stack(support)
    values, vectors = np.linalg.eigh([x.T @ x for x, _ in support])
    variances = ((1 - size * values) ** -steps - 1) / values
    prior = ef.MultivariateNormal(start, np.einsum("tik,tk,tjk->tij", vectors, variances, vectors))
    x, y = tasks.data
    model = ef.LinearRegression(prior, scale=1.0).update(x.swapaxes(0, 1), y.T, where=tasks.mask.T)
    adapted = meta.adapt(linear, start, tasks, step_size=size, steps=steps)
    assert_allclose(adapted, model.map().coefficients, rtol=1e-10)


def test_the_gradient_goes_through_the_inner_step_and_ignores_padding():
    support, query = regressions(1, 4)
    support[2] = (np.zeros((0, 2)), np.zeros(0))
    start, size, exact, first_order = np.array([0.5, -1.0]), 0.1, 0, 0
    for (x, y), (new_x, new_y) in zip(support, query, strict=True):
        outer = new_x.T @ (new_x @ (start + size * x.T @ (y - x @ start)) - new_y) / sum(len(y) for _, y in query)
        exact, first_order = exact + outer - size * x.T @ x @ outer, first_order + outer
    stacked = [meta.stack(sets) for sets in (support, query)]
    stacked = [meta.Tasks((x, np.where(mask, y, np.nan)), mask) for (x, y), mask in stacked]
    for flag, expected in ((False, exact), (True, first_order)):
        gradient = jax.grad(meta.maml_loss, 1)(linear, start, *stacked, step_size=size, first_order=flag)
        assert_allclose(gradient, expected, rtol=1e-12)


@pytest.mark.slow
def test_what_is_learned_beats_no_adaptation_and_no_pooling_on_new_tasks():
    old, new = ([meta.stack(sets) for sets in regressions(seed, 300)] for seed in (2, 3))
    vague = ef.LinearRegression(ef.MultivariateNormal(np.zeros(2), 10 * np.eye(2)), scale=1.0)
    learned = meta.learn_prior(vague, *old, optax.adam(0.1), 300).value
    assert_allclose(learned.prior.loc, [3, -2], atol=0.2)
    assert_allclose(learned.prior.covariance_matrix, 0.64 * np.eye(2), atol=0.3)

    def loss(weights, support, query):
        return meta.maml_loss(linear, weights, support, query, step_size=0.07, steps=5)

    start = meta.train(loss, np.zeros(2), optax.adam(0.05), 300, *old, batch_size=64, key=jax.random.key(0)).value
    x, y = (np.concatenate([tasks.data[i][tasks.mask] for tasks in old]) for i in (0, 1))
    no_adaptation = meta.maml_loss(linear, np.linalg.lstsq(x, y)[0], *new, step_size=0.0, steps=0)
    exact, no_pooling = (jax.jit(meta.predictive_loss)(model, *new) for model in (learned, vague))
    assert exact < min(no_adaptation, no_pooling) - 0.1
    assert exact < loss(start, *new) < min(no_adaptation, loss(np.zeros(2), *new)) - 0.1


def test_predictive_loss_with_known_values_by_row():
    support = meta.stack([{"x": [1, 2], "total_count": [4, 5]}, {"x": [], "total_count": []}])
    query = meta.stack([{"x": [3], "total_count": [6]}, {"x": [0], "total_count": [2]}])
    loss = jax.jit(meta.predictive_loss)(ef.Conjugate(ef.Binomial, ef.Beta(2.0, 3.0)), support, query)
    assert_allclose(loss, -stats.betabinom.logpmf([3, 0], [6, 2], [5, 2], [9, 3]).mean(), rtol=1e-12)


def test_training_shows_progress_and_reports_divergence(capsys):
    trained = meta.train(jnp.square, 1.0, optax.sgd(0.25), 4, progress=True)
    assert_allclose(trained.losses, 0.25 ** np.arange(4))
    assert "4/4" in capsys.readouterr().err
    with pytest.raises(ef.FitError, match="from step 1"):
        meta.train(jnp.square, 1.0, optax.sgd(1e200), 4)


def test_bad_tasks_are_named():
    with pytest.raises(ValueError, match=r"tasks\[1\] has shapes"):
        meta.stack([([1.0], [2.0]), ([1.0], [2.0, 3.0])])
    with pytest.raises(ValueError, match=r"tasks\[1\] has rows of shape"):
        meta.stack([np.ones((2, 3)), np.ones((1, 2))])
    with pytest.raises(ValueError, match="numbers of tasks differ"):
        meta.maml_loss(linear, 0.0, meta.stack([[1.0]]), meta.stack([[1.0], [2.0]]), step_size=0.1)
    with pytest.raises(ValueError, match="needs key="):
        meta.train(jnp.square, 1.0, optax.sgd(0.1), 4, np.ones(3), batch_size=2)


def natural(family, u, gradient, **options):
    transformation = ef.natural_gradient(family, **options)
    return jax.jit(transformation.update)(gradient, transformation.init(u), u)[0]


def test_natural_gradients_against_textbook_information():
    u, gradient = np.log([[0.5, 2.0], [30.0, 1e-3]]), np.array([[1.0, -2.0], [0.3, 0.7]])
    information = np.array([[[a**2 * special.polygamma(1, a), -a], [-a, a]] for a in np.exp(u[:, 0])])
    expected = np.linalg.solve(information + 0.1 * np.eye(2), gradient[..., None])[..., 0]
    assert_allclose(natural(ef.Gamma, u, gradient, damping=0.1), expected, rtol=1e-10)
    far = {"q": np.array([1e9, np.log(1e-3)])}
    assert_allclose(natural(ef.Normal, far, {"q": np.ones(2)})["q"], [1e-6, 0.5], rtol=1e-12)
    assert_allclose(natural(ef.Binomial, np.zeros(1), np.ones(1), total_count=8), [0.5], rtol=1e-12)
    # A categorical's θ is redundant, and its information in free coordinates is diag(p) − p pᵀ.
    p = special.softmax([1.0, -1.0, 0.0])[:2]
    step = natural(ef.Categorical, np.array([1.0, -1.0]), gradient[0])
    assert_allclose((np.diag(p) - np.outer(p, p)) @ step, gradient[0], rtol=1e-10)


def test_natural_descent_does_not_depend_on_the_scale():
    scales = np.array([1e-6, 1.0, 1e6])
    target, start = ef.Normal(3 * scales, 2 * scales), ef.Normal(0.0, scales).unconstrained()
    optimizer = optax.chain(ef.natural_gradient(ef.Normal), optax.sgd(0.5))
    u = meta.train(lambda u: ef.Normal.from_unconstrained(u).kl_divergence(target).sum(), start, optimizer, 50).value
    assert_allclose([u[:, 0], np.exp(u[:, 1])], [3 * scales, 2 * scales], rtol=1e-9)
    with pytest.raises(ValueError, match="depends on the parameters"):
        optimizer.update(start, optimizer.init(start))
