"""Highest-density intervals and comparisons of arms, against closed forms and SciPy."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

import expfam as ef


def close(actual, expected, atol=1e-9, rtol=0.0):
    assert_allclose(actual, expected, atol=atol, rtol=rtol)


def beta_beats_power(a, b, c):
    """P(Beta(a, b) > Beta(c, 1)) = E[X^c], for a whole number c or modest a and b."""
    if float(c).is_integer() and c < 100:
        return np.prod((a + np.arange(c)) / (a + b + np.arange(c)))
    return np.exp(special.betaln(a + c, b) - special.betaln(a, b))


@pytest.mark.slow
def test_beta_pairs_at_any_sharpness_and_with_singular_ends():
    shapes = [0.001, 0.01, 0.3, 1.0, 2.5, 91.0, 3000.0]
    cases = [*itertools.product(shapes, shapes, [0.002, 0.5, 3.0, 700.0]), (3e12, 7e12, 2.0), (1e9, 0.5, 3.0)]
    a, b, c = np.array(cases).T
    expected, ones = np.array([beta_beats_power(*case) for case in cases]), np.ones_like(c)
    # The second half is the first, mirrored.
    found = ef.prob_greater(ef.Beta(np.r_[a, ones], np.r_[b, c]), ef.Beta(np.r_[c, b], np.r_[ones, a]))
    close(found, np.tile(expected, 2))


@pytest.mark.slow
def test_normal_pairs_and_their_gradients():
    loc = np.array([0.3, 0.3, -4.0, 1e9 + 2.0**-10, 40.0, 1e-9])
    scale, other_loc = np.array([1.0, 1e-6, 2.0, 1e-3, 1.0, 1e-9]), np.array([0, 0, 1, 1e9, 0, 0])
    other_scale = np.array([2.0, 1.0, 1e6, 2e-3, 1.0, 3e-9])

    def chance(loc, scale):
        return ef.prob_greater(ef.Normal(loc, scale), ef.Normal(other_loc, other_scale))

    spread = np.hypot(scale, other_scale)
    z = (loc - other_loc) / spread
    found, (by_loc, by_scale) = jax.jit(
        lambda *at: (chance(*at), jax.grad(lambda *at: chance(*at).sum(), (0, 1))(*at))
    )(loc, scale)
    close(found, stats.norm.cdf(z))
    close(by_loc * spread, stats.norm.pdf(z), atol=1e-7)
    close(by_scale * spread, -stats.norm.pdf(z) * z * scale / spread, atol=1e-7)


@pytest.mark.slow
def test_heavy_tails():
    loc, scale = np.array([0.5, 1e6, -3.0]), np.array([2.0, 1.0, 1e-6])
    found = ef.prob_greater(ef.StudentT(1.0, loc, scale), ef.StudentT(1.0))
    close(found, stats.cauchy.cdf(loc / (scale + 1)))


def test_different_families_and_supports():
    low, high = np.array([-1.0, 0.5, -3.0]), np.array([2.0, 0.5 + 1e-6, -1.0])
    start = np.maximum(low, 0)
    expected = np.where(high > 0, (high - start) + np.exp(-2 * start) * np.expm1(-2 * (high - start)) / 2, 0)
    close(ef.prob_greater(ef.Uniform(low, high), ef.Exponential(2.0)), expected / (high - low))


def test_a_narrow_spike_in_a_mixture_is_not_missed():
    weights, loc, scale = np.array([0.6, 0.399, 0.001]), np.array([0.0, 1.7, 50.0]), np.array([1.0, 1e-6, 1e-3])
    found = ef.prob_greater(ef.Mixture(weights, ef.Normal(loc, scale)), ef.Normal(1.0, 20.0))
    close(found, weights @ stats.norm.cdf((loc - 1) / np.hypot(scale, 20)))


@pytest.mark.slow
def test_many_arms_along_an_axis():
    # The largest of Beta(aₖ, 1) is arm k with chance aₖ / Σa, and is Beta(Σa, 1).
    a = np.stack([np.geomspace(0.001, 1e4, 200), np.ones(200), np.geomspace(1e-4, 1e-2, 200)], 1)
    arms, total = ef.Beta(a, 1.0), a.sum(0)
    close(ef.prob_best(arms, axis=0), a / total)
    close(ef.expected_loss(arms, axis=0), total / (total + 1) - a / (a + 1))


@pytest.mark.slow
def test_expected_loss_of_two_normals_and_its_gradient():
    gap, scale = np.array([0.5, 0.0, 3.0, 1e-9]), np.array([[1.0, 2.0], [1e-6, 1.0], [0.5, 0.5], [1e-9, 1e-9]])

    def loss(gap):
        return ef.expected_loss(ef.Normal(jnp.stack([gap, 0 * gap], 1), scale), axis=1)

    spread = np.hypot(*scale.T)
    least = spread * stats.norm.pdf(gap / spread) - gap * stats.norm.sf(gap / spread)
    found, slope = jax.jit(lambda gap: jax.jvp(loss, (gap,), (np.ones(4),)))(gap)
    close(found, np.stack([least, least + gap], 1), atol=0, rtol=1e-7)
    close(slope[:, 0], -stats.norm.sf(gap / spread), atol=1e-7)


def test_expected_loss_under_heavy_tails():
    # The smaller of two Paretos is a Pareto whose concentration is their sum.
    a = np.array([[1.01, 3.0], [1.5, 2.0], [0.5, 3.0]])
    smaller = (a.sum(1) / (a.sum(1) - 1))[:, None]
    expected = np.where(a[:, ::-1] > 1, a[:, ::-1] / (a[:, ::-1] - 1) - smaller, np.inf)
    close(ef.expected_loss(ef.Pareto(1.0, a), axis=1), expected, rtol=1e-8)


@pytest.mark.slow
def test_counts_at_any_size():
    rate = np.array([[3.0, 2.5], [0.01, 40.0], [1e4, 1.01e4], [1e8, 1e8 + 1e4]])
    difference, arms = stats.skellam(*rate.T), ef.Poisson(rate)
    close(ef.prob_greater(arms[:, 0], arms[:, 1]), difference.sf(0), atol=1e-8)


@pytest.mark.slow
def test_arms_that_tie_share_the_win():
    probs = np.array([[0.2, 0.5, 0.3], [0.5, 0.0, 0.5], [0.1, 0.8, 0.1]])
    wins, loss = np.zeros(3), np.zeros(3)
    for x in map(np.array, itertools.product(range(3), repeat=3)):
        chance = probs[np.arange(3), x].prod()
        wins += chance * (x == x.max()) / np.sum(x == x.max())
        loss += chance * (x.max() - x)
    close(ef.prob_best(ef.Categorical(probs)), wins)
    close(ef.expected_loss(ef.Categorical(probs)), loss)


def test_a_count_against_a_continuous_law():
    expected = 0.3 * stats.norm.cdf(1, 0.6, 0.5) + 0.7 * stats.norm.cdf(0, 0.6, 0.5)
    close(ef.prob_greater(ef.Bernoulli(0.3), ef.Normal(0.6, 0.5)), expected)


def test_a_list_of_arms_of_different_families():
    peers = [stats.norm(1, 0.5), stats.expon(), stats.uniform(0.5, 1.0)]

    def wins(k):
        def density(x):
            return np.prod([peer.pdf(x) if j == k else peer.cdf(x) for j, peer in enumerate(peers)])

        return integrate.quad(density, 0.5, 40, points=[1.5, 4], epsabs=1e-12)[0]

    close(ef.prob_best([ef.Normal(1.0, 0.5), ef.Exponential(1.0), ef.Uniform(0.5, 1.5)]), [wins(k) for k in range(3)])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ef.prob_best(ef.Beta(np.ones((2, 3)), 1.0)), ValueError, "axis="),
        (lambda: ef.prob_best(ef.Beta(1.0, 1.0)), ValueError, "batch axis"),
        (lambda: ef.expected_loss(ef.Dirichlet(np.ones((2, 3)))), ValueError, "scalar"),
        (lambda: ef.prob_best([ef.Poisson(1.0), ef.Normal(0.0, 1.0)]), ValueError, "all discrete"),
        (lambda: ef.prob_best(ef.Conjugate(ef.Bernoulli, ef.Beta([1, 2], 1))), TypeError, "posterior"),
        (lambda: ef.Beta(2.0, 2.0).hdi(1.5), ValueError, "mass is 1.5"),
        (lambda: ef.Dirichlet([1.0, 2.0]).hdi(), ValueError, "scalar"),
    ],
)
def test_bad_questions_are_refused(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_hdi_of_betas():
    a = np.array([2.0, 91.0, 1.01, 3e6, 3.0, 1.0, 0.01, 1.0, 0.5, 0.9])
    b = np.array([5.0, 11.0, 4.0, 7e6, 1.0, 3.0, 5.0, 1.0, 0.5, 0.2])
    low, high = np.array(jax.jit(lambda d: d.hdi(0.9))(ef.Beta(a, b)))
    peer = stats.beta(a, b)
    close((peer.cdf(high) - peer.cdf(low))[:8], 0.9)
    close(peer.logpdf(low)[:4], peer.logpdf(high)[:4], atol=1e-7)
    assert (high[4], low[5], low[6]) == (1, 0, 0)
    close([low[7], high[7]], [0.05, 0.95])
    assert np.isnan([low[8:], high[8:]]).all()


def test_hdi_is_differentiable_inside_and_on_an_edge():
    close(jax.jacrev(lambda s: jnp.stack(ef.Normal(1.0, s).hdi(0.9)))(2.0), stats.norm.ppf([0.05, 0.95]))
    close(jax.jacfwd(lambda r: jnp.stack(ef.Exponential(r).hdi(0.9)))(2.0), [0, np.log(0.1) / 4])


@pytest.mark.slow
def test_hdi_of_counts_is_the_fewest_most_probable_values():
    n, p = np.array([10, 10, 10, 1, 1000, 7])[:, None], np.array([0.5, 0.03, 1.0, 0.7, 0.2, 0.81])[:, None]
    mass = np.array([0.05, 0.4, 0.8, 0.95])
    low, high = np.array(ef.Binomial(n, p).hdi(mass))
    for i, j in np.ndindex(low.shape):
        masses = stats.binom.pmf(np.arange(n[i, 0] + 1), n[i, 0], p[i, 0]).round(13)
        order = np.argsort(-masses, kind="stable")
        kept = order[: np.searchsorted(np.cumsum(masses[order]), mass[j]) + 1]
        assert (low[i, j], high[i, j]) == (kept.min(), kept.max())


def test_hdi_of_a_mixture_is_given_only_while_it_is_one_interval():
    d = ef.Mixture([0.7, 0.3], ef.Normal([0.0, 10.0], 1.0))
    half = optimize.brentq(lambda x: 0.7 * (2 * stats.norm.cdf(x) - 1) - 0.2, 0, 1, xtol=1e-14)
    close(d.hdi(0.2), [-half, half])
    with pytest.raises(ValueError, match="not one interval"):
        d.hdi(0.9)
