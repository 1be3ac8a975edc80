"""The samplers' laws against SciPy. Each sampler is compiled once, with its cases along the last axis."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, special, stats

from expfam.numerics import draws
from expfam.numerics.draws.bits import philox
from expfam.numerics.draws.counts import hat

KEY = jax.random.key(0)
N = 40_000
LEVEL = 1e-4
NAN = np.nan


def assert_uniform(columns):
    p_values = [stats.kstest(column, "uniform").pvalue for column in np.reshape(columns, (len(columns), -1)).T]
    assert min(p_values) > LEVEL, p_values


def assert_counts_follow(counts, law):
    """A chi-square test on cells cut at the law's normal quantiles, and at every small count."""
    assert np.all(counts == np.floor(counts))
    cuts = np.unique(np.floor([*(law.mean() + law.std() * np.linspace(-4, 4, 41)), *range(30)]))
    cuts = cuts[np.minimum(law.cdf(cuts), law.sf(cuts)) * len(counts) > 5]
    expected = np.diff([0, *law.cdf(cuts), 1]) * len(counts)
    observed = np.bincount(np.searchsorted(cuts, counts), minlength=len(expected))
    assert stats.chisquare(observed, expected).pvalue > LEVEL, law.args


def assert_mean(samples, expected):
    error = np.mean(samples, 0) - expected
    assert np.all(np.abs(error) < 4.5 * np.std(samples, 0) / np.sqrt(len(samples))), error


def with_slopes(sample, parameter):
    parameter = jnp.asarray(parameter, float)
    return map(np.asarray, jax.jvp(sample, (parameter,), (jnp.ones_like(parameter),)))


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
def test_philox_gives_the_known_answers_of_random123(dtype):
    key = np.array([[0, 0], [0xFFFFFFFF] * 2, [0xA4093822, 0x299F31D0]], dtype)
    counter = np.array([[0] * 4, [0xFFFFFFFF] * 4, [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344]], dtype)
    assert np.transpose(jax.jit(philox)(list(key.T), list(counter.T))).tolist() == [
        [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8],
        [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ]


def test_uniform_exponential_and_normal():
    shape = (10 * N,)
    assert_uniform(draws.uniform(KEY, shape))
    assert_uniform(stats.expon.cdf(draws.exponential(KEY, shape)))
    assert_uniform(stats.norm.cdf(draws.normal(KEY, shape)))


def test_gamma_and_its_gradient():
    a = np.array([0.05, 0.5, 1, 1.01, 2.5, 30, 500, 1e5, 1e15])
    x, slope = with_slopes(lambda a: draws.gamma(KEY, a, (N, a.size)), a)
    assert_uniform(special.gammainc(a[:-1], x[:, :-1]))
    assert_uniform(stats.norm.cdf((x[:, -1] - 1e15) / 1e15**0.5))
    assert_mean(slope[:, :-1], 1)
    # Each draw from 1 up moves as its quantile does; at 1e15 that is a + z √a.
    x, slope, a = x[:200, 2:], slope[:200, 2:], a[2:]
    level, step = special.gammainc(a[:-1], x[:, :-1]), 1e-5 * a[:-1]
    above, below = (special.gammaincinv(a[:-1] + h, level) for h in (step, -step))
    np.testing.assert_allclose(slope[:, :-1], (above - below) / (2 * step), rtol=1e-7)
    np.testing.assert_allclose(slope[:, -1], 1 + (x[:, -1] - 1e15) / 2e15, rtol=1e-7)


def test_log_gamma_where_the_draws_underflow():
    a = np.array([1e-8, 1e-3, 0.3, 4.0])
    x, slope = with_slopes(lambda a: draws.log_gamma(KEY, a, (N, 4)), a)
    assert_uniform(np.where(x < -40, np.exp(a * x) / special.gamma(a + 1), special.gammainc(a, np.exp(x))))
    assert_mean(slope, special.polygamma(1, a))


def test_beta_and_its_gradient():
    a, b = np.array([[0.5, 0.5], [2, 3], [0.05, 7], [1, 1e15], [3e5, 7e5], [1e-3, 1e-3]]).T
    x, slope = with_slopes(lambda a: draws.beta(KEY, a, b, (N, 6)), a)
    assert np.all((x > 0) & (x < 1))
    assert_uniform(special.betainc(a[:-1], b[:-1], x[:, :-1]))
    assert_mean(slope, b / (a + b) ** 2)
    cuts = np.array([1e-300, 1e-100, 1e-10, 0.5, 1 - 1e-10])
    assert_mean(x[:, -1:] < cuts, special.betainc(1e-3, 1e-3, cuts))


def test_dirichlet():
    a = np.array([[0.3, 2, 5], [1e-3, 2e-3, 1e-3], [1, NAN, 1]])
    x = np.asarray(draws.dirichlet(KEY, a, (N, 3)))
    np.testing.assert_allclose(x[:, :2].sum(-1), 1, rtol=1e-15)
    assert_uniform(special.betainc(a[0], a[0].sum() - a[0], x[:, 0]))
    assert_mean(x[:, 1] < 1e-100, special.betainc(a[1], a[1].sum() - a[1], 1e-100))
    assert np.isnan(x[:, 2]).all()


def test_the_hat_bounds_every_mass():
    u = np.linspace(-0.4999, 0.4999, 4001)[:, None, None]
    mean = np.concatenate([np.arange(10, 30, 0.25), np.geomspace(30, 1e7, 20)])[None, :, None]
    n = np.ceil(mean / np.array([0.5, 0.45, 0.3, 0.1, 1e-2, 1e-6]))
    distance, height = map(np.asarray, jax.jit(hat)(u, mean * (1 - mean / n), mean / n))
    ratio = stats.binom.pmf(np.floor(mean + distance + 0.5), n, mean / n) / height
    assert ratio.max() < 1
    assert ratio.mean(0).min() > 0.65


def test_poisson():
    rates = [0.01, 1, 9.99, 10, 10.5, 47.3, 1e4]
    x = np.asarray(draws.poisson(KEY, np.array([*rates, 1e15, 1e24, 0, np.inf, NAN, -1]), (N, 13)))
    for counts, rate in zip(x.T, rates, strict=False):
        assert_counts_follow(counts, stats.poisson(rate))
    huge = np.array([1e15, 1e24])
    assert_uniform(stats.norm.cdf((x[:, 7:9] - huge) / huge**0.5))
    assert_mean(x[:, 7] % 2, 0.5)
    np.testing.assert_array_equal(x[:, 9:], np.tile([0, np.inf, NAN, NAN], (N, 1)))


def test_binomial():
    laws = [(1, 0.3), (19, 0.5), (20, 0.5), (12, 0.9), (100, 0.73), (1e6, 2e-5), (1e9, 0.4), (1e15, 3e-15)]
    edges = [(7, 0), (7, 1), (0, 0.5), (NAN, 0.5), (7, NAN), (2.5, 0.5), (7, 1.5)]
    n, p = np.array([*laws, *edges, (1e15, 0.3), (1e15, 1)]).T
    q = np.append(1 - p[:-1], 2e-17)
    x = np.asarray(draws.binomial(KEY, n, p, q, (N, n.size)))
    for counts, law in zip(x.T, laws, strict=False):
        assert_counts_follow(counts, stats.binom(*law))
    np.testing.assert_array_equal(x[:, 8:15], np.tile([0, 7, 0, NAN, NAN, NAN, NAN], (N, 1)))
    assert_uniform(stats.norm.cdf((x[:, -2] - 3e14) / (0.21e15) ** 0.5))
    assert_counts_follow(1e15 - x[:, -1], stats.poisson(0.02))


@pytest.mark.parametrize("size", [5, 301])
def test_categorical(size):
    probs = np.random.default_rng(0).uniform(0.2, 1, (5, size))
    probs[0, ::2] = probs[1, 1::2] = probs[2] = 0
    probs[3, 2], probs[4, -1] = NAN, -0.1
    x = np.asarray(draws.categorical(KEY, probs, (N, 5)))
    for indices, weights in zip(x.T[:2], probs, strict=False):
        counts = np.bincount(indices.astype(int), minlength=size)
        assert not counts[weights == 0].any()
        assert stats.chisquare(counts[weights > 0], N * weights[weights > 0] / weights.sum()).pvalue > LEVEL
    assert np.isnan(x[:, 2:]).all()


def test_multinomial_has_binomial_margins():
    n, probs = np.array([7, 1e12, 5]), np.array([[0.1, 0, 0.2, 0.3, 0.4]] * 2 + [[0.5, NAN, 0.5, 0, 0]])
    x = np.asarray(draws.multinomial(KEY, n, probs, (N, 3)))
    assert np.all(x[:, :2].sum(-1) == n[:2])
    assert not x[:, :2, 1].any()
    assert np.isnan(x[:, 2]).all()
    for row in range(2):
        for cells in [0], [2], [3], [4], [0, 3], [2, 4]:
            assert_counts_follow(x[:, row, cells].sum(-1), stats.binom(n[row], probs[row, cells].sum()))


def test_multinomial_with_many_categories():
    probs = np.random.default_rng(0).dirichlet(np.full(20_001, 5.0))
    counts = np.asarray(draws.multinomial(KEY, 1e15, probs, ()))
    assert counts.sum() == 1e15
    assert_uniform(stats.norm.cdf((counts - 1e15 * probs) / np.sqrt(1e15 * probs * (1 - probs))))


def test_von_mises():
    concentration = np.array([0, 1e-3, 1, 8, 40, 1e15, NAN, -1])
    x = np.asarray(draws.von_mises(KEY, concentration, (N, 8)))
    assert_uniform(x[:, 0] / (2 * np.pi) + 0.5)
    assert_uniform(stats.vonmises.cdf(x[:, 1:5], concentration[1:5]))
    assert_uniform(stats.norm.cdf(x[:, 5] * 1e15**0.5))
    assert np.isnan(x[:, 6:]).all()


def test_sphere_cosine_and_its_gradient():
    moderate = [(2, 0), (2, 1), (2, 15), (3, 1e-3), (3, 40), (10, 5), (500, 10), (5000, 0), (5000, 4000)]
    d, k = np.array([*moderate, (2, 1e15), (5000, 1e15)]).T
    x, slope = with_slopes(lambda k: draws.sphere_cosine(KEY, d, k, (N, d.size)), k)
    grid = np.linspace(0, np.pi, 40_001)
    for i in range(len(moderate)):
        weight = special.softmax(special.xlogy(d[i] - 2, np.sin(grid)) + k[i] * np.cos(grid))
        weight /= integrate.simpson(weight, x=grid)
        score = np.cos(grid) - integrate.simpson(weight * np.cos(grid), x=grid)
        angle = np.arccos(1 - x[:, i])
        cdf, cdf_slope, density = (
            np.interp(angle, grid, values)
            for values in (*integrate.cumulative_simpson([weight, weight * score], x=grid, initial=0), weight)
        )
        assert_uniform(cdf)
        np.testing.assert_allclose(slope[:200, i], (-np.sin(angle) * cdf_slope / density)[:200], rtol=1e-4)
    # At a huge concentration, κ (1 − cos θ) is Gamma((d − 1) / 2).
    assert_uniform(special.gammainc((d[-2:] - 1) / 2, 1e15 * x[:, -2:]))
    np.testing.assert_allclose(slope[:, -2:], -x[:, -2:] / 1e15, rtol=1e-7)


def test_a_draw_does_not_depend_on_the_lanes():
    few, many = (draws.gamma(KEY, 2.5, (size,)) for size in (3000, 500_001))
    np.testing.assert_allclose(many[:3000], few, rtol=1e-12)
    assert_uniform(stats.gamma(2.5).cdf(many))
