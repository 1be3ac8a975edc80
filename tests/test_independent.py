"""Vectors of independent coordinates: as laws, in fits, and in conjugate models."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import expfam as ef
from tests.own_family import Gaps

RNG = np.random.default_rng(0)
X, BITS, LABELS = RNG.normal(size=(12, 3)), RNG.integers(0, 2, (12, 3)), np.arange(12) % 2
LOC, SCALE = np.array([0.5, -1.0, 2.0]), np.array([1.0, 0.5, 3.0])
Pixels = ef.independent(ef.Bernoulli)


def test_a_diagonal_normal_is_a_multivariate_one():
    p, peer = ef.DiagonalNormal(LOC, SCALE), stats.multivariate_normal(LOC, np.diag(SCALE**2))
    assert (p.batch_shape, p.event_shape) == ((), (3,))
    assert_allclose(p.log_prob(X), peer.logpdf(X))
    assert_allclose(p.log_likelihood(ef.DiagonalNormal.summarize(X)), peer.logpdf(X).sum())
    assert_allclose(p.entropy(), peer.entropy())
    assert_allclose(p.covariance(), peer.cov)
    assert_allclose(p.kl_divergence(ef.DiagonalNormal(np.zeros(3), SCALE)), np.sum((LOC / SCALE) ** 2) / 2)
    assert p.broadcast((2,)).sample(jax.random.key(0), 5).shape == (5, 2, 3)


def test_the_algebra_and_its_inverses():
    p = ef.DiagonalNormal(LOC, SCALE)
    theta = p.natural_parameters()
    hessian = jax.jit(jax.hessian(lambda flat: p.log_partition((flat[:3], flat[3:]))))(jnp.concatenate(theta))
    assert_allclose(p.fisher_information(), hessian)
    assert_allclose(p.unconstrained(), np.r_[LOC, np.log(SCALE)])
    family = ef.DiagonalNormal
    for q in (family.from_natural(theta), family.from_unconstrained(p.unconstrained())):
        assert_allclose([q.loc, q.scale], [LOC, SCALE])


def test_coordinates_may_be_vectors_pairs_or_a_users_own():
    c, x = np.array([[1.0, 2.0, 3.0], [4.0, 1.5, 2.0]]), np.array([[0.2, 0.3, 0.5], [0.6, 0.1, 0.3]])
    p = ef.independent(ef.Dirichlet)(c)
    assert p.event_shape == (2, 3)
    assert_allclose(p.log_prob(x), sum(map(stats.dirichlet.logpdf, x, c)))
    assert_allclose(type(p).from_unconstrained(np.log(c).ravel(), dimension=3).concentration, c)
    assert ef.independent(ef.NormalGamma)(LOC, 1.0, 2.0, 2.0).event_shape == ((3,), (3,))
    assert_allclose(ef.independent(Gaps).fit(np.abs(X)).rate, 1 / np.abs(X).mean(0))


def test_classes_are_cached_and_pickle():
    model = ef.Conjugate(Pixels, ef.Beta(1, 1), event_shape=3)
    family, member, copy = pickle.loads(pickle.dumps((ef.independent(Gaps), Pixels([0.5, 0.1]), model)))
    assert family is ef.independent(Gaps)
    assert repr(member) == "independent(Bernoulli)(probs=[0.5, 0.1])"
    assert jax.tree.structure(copy) == jax.tree.structure(model)


def test_weights_for_each_component_under_jit():
    weights = RNG.uniform(size=(12, 3)) * [1, 1, 0]

    @jax.jit
    def step(x, weights):
        statistics = ef.DiagonalNormal.summarize(x, weights=weights)
        return statistics.count, ef.DiagonalNormal.fit(statistics, strict=False)

    count, fit = step(X + 1e9, weights)
    assert fit.batch_shape == (3,)
    assert_allclose(count, weights.sum(0))
    spreads = [np.sqrt(np.diag(np.cov(X.T, aweights=w, bias=True))) for w in weights.T[:2]]
    assert_allclose(fit.scale, [*spreads, [np.nan] * 3], 1e-6)


def test_known_values_and_masks():
    counts, trials = np.array([[1, 2], [0, 5], [3, 3]]), np.array([4, 8])
    family = ef.independent(ef.Binomial)
    assert_allclose(family.fit(counts, total_count=trials).probs, counts.mean(0) / trials)
    masked = np.ma.masked_array(counts, counts == 0)
    assert_allclose(family.fit(masked, total_count=[[4], [5], [6]]).probs, [0.4, 0.5])
    with pytest.raises(ValueError, match="2 coordinates"):
        family.fit(counts, total_count=[4, 5, 6])


def test_ten_thousand_coordinates_are_fitted_one_at_a_time():
    x = RNG.gamma(3.0, size=(8, 10_000))
    shape = np.asarray(ef.independent(ef.Gamma).fit(x).concentration)
    assert_allclose(np.log(shape) - special.digamma(shape), np.log(x.mean(0)) - np.log(x).mean(0), 1e-9)


def test_naive_bayes_under_each_way_to_state_the_prior():
    ones = np.array([BITS[k::2].sum(0) for k in range(2)])
    for prior, shapes in [
        (ef.independent(ef.Beta)(np.full(3, 2.0), 1.0), {}),
        (ef.Beta(np.full(3, 2.0), 1.0), {"batch_shape": 2}),
        (ef.Beta(2.0, 1.0), {"event_shape": (3,)}),
    ]:
        model = ef.Conjugate(Pixels, prior, **shapes).update(BITS, groups=LABELS)
        assert (model.batch_shape, model.event_shape, model.prior.batch_shape) == ((2,), (3,), ())
        assert_allclose(model.posterior.alpha, 2 + ones)
        assert_allclose(model.log_evidence(), (special.betaln(2 + ones, 7 - ones) - special.betaln(2, 1)).sum(-1))
        expected = stats.bernoulli((2 + ones) / 9).logpmf(BITS[:, None]).sum(-1)
        assert_allclose(model.predictive().log_prob(BITS[:, None]), expected)
    assert_allclose(model.map().probs, (1 + ones) / 7)
    assert_allclose(model.pool().posterior.alpha, 2 + ones.sum(0))


def test_one_cluster_changes_under_scan():
    start = ef.Conjugate(ef.DiagonalNormal, ef.NormalGamma(0.0, 1.0, 2.0, 2.0), event_shape=3, batch_shape=2)

    def move(model, row):
        return model.at[0].remove(row[0]).at[row[1]].observe(row[0]), None

    moved = jax.lax.scan(move, start.update(X, groups=0 * LABELS), (X, LABELS))[0]
    predictive = moved.predictive()
    for k in range(2):
        own = X[k::2]
        beta = 2 + (6 * own.var(0) + 6 / 7 * own.mean(0) ** 2) / 2
        peer = stats.t(10, own.sum(0) / 7, np.sqrt(beta / 5 * 8 / 7))
        assert_allclose(predictive.log_prob(X[0])[k], peer.logpdf(X[0]).sum())


def test_bad_input_is_refused():
    model = ef.Conjugate(Pixels, ef.Beta(1, 1), event_shape=3)
    for message, call in {
        "no batch axis": lambda: Pixels(0.5),
        "event_shape=": lambda: ef.Conjugate(Pixels, ef.Beta(1, 1)),
        "does not end in": lambda: model.update(BITS[:, :1]),
        "observe": lambda: model.update(BITS[0]),
        "ambiguous": lambda: model.broadcast((12,)).update(BITS),
        r"x\[0, 2\] is 2": lambda: model.update([[0, 1, 2]]),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_other_priors_and_streams():
    point = ef.Conjugate(Pixels, ef.Point(Pixels([0.5, 0.2, 0.9])))
    assert_allclose(
        point.log_predictive(iter([BITS[:6], BITS[6:]])), stats.bernoulli([0.5, 0.2, 0.9]).logpmf(BITS).sum()
    )
    assert_allclose(ef.Conjugate(Pixels, ef.Jeffreys(), event_shape=3).update(BITS).posterior.alpha, 0.5 + BITS.sum(0))


def test_mixtures_of_diagonal_normals_far_from_zero():
    x = 1e9 + X + 40 * LABELS[:, None]
    components = ef.Mixture.fit(ef.DiagonalNormal, x, 2, key=jax.random.key(0), num_starts=2).components
    order = np.argsort(components.loc[:, 0])
    assert_allclose(components.scale[order], [X[k::2].std(0) for k in range(2)], 1e-6)
