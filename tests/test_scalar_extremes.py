"""The scalar catalogue on its edges, and against mpmath from 1e-8 to 1e15.

Each law's cases are one batch in one compiled call. Every expected value is a textbook formula in mpmath.
"""

import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import expfam as ef
from benchmarks.exact import HALF, exp, lgamma, log, log_beta, log_beta_prime, log_choose, log_student, mp, psi

INF, NAN = np.inf, np.nan
SIZES = [1e-8, 1e-3, 0.7, 30.0, 1e4, 1e9, 1e15]
PAIRS = list(itertools.product(SIZES, SIZES))
CHANCES = [1e-15, 1e-8, 1e-3, 0.3, 0.999, 1 - 1e-12]


def exact(formula, cases):
    return np.array([float(formula(*map(mp.mpf, case))) for case in cases])


def agree(found, formula, cases, ordinary=1e-10):
    """Within 1e-7, relative; within `ordinary` where every argument is of ordinary size."""
    size = np.abs(np.array(cases, float))
    tolerance = np.where(((size == 0) | ((size >= 1e-3) & (size <= 1e4))).all(1), ordinary, 1e-7)
    found, expected = np.asarray(found), exact(formula, cases)
    good = np.isclose(found, expected, rtol=tolerance, atol=1e-300)
    assert good.all(), [(cases[i], found[i], expected[i]) for i in np.flatnonzero(~good)[:6]]


def columns(cases):
    return np.array(cases, float).T


def around(centre, spread):
    return [centre * 0.1, centre + spread, centre * 30]


def counts(mean, spread):
    return sorted({0.0, 1.0, *(float(np.floor(min(x, 1e15))) for x in around(mean, spread))})


def log_chi_square(df, x):
    return (df / 2 - 1) * log(x) - x / 2 - lgamma(df / 2) - df / 2 * log(2)


def log_exprel(theta):
    return log(mp.expm1(theta) / theta)


def continuous_mean(theta):
    return -1 / mp.expm1(-theta) - 1 / theta


def continuous_bernoulli(theta):
    return ef.ContinuousBernoulli(logits=theta)


LOGITS = [sign * size for size in [*SIZES, 1.0, 800.0] for sign in (-1, 1)]
DENSITIES = {
    "Geometric": (lambda p, x: log(p) + x * log(1 - p), [(p, x) for p in CHANCES for x in counts(1 / p, 0)]),
    "NegativeBinomial": (
        lambda r, p, x: log_choose(r - 1, x) + r * log(p) + x * log(1 - p),
        [(r, p, x) for r in SIZES for p in CHANCES for x in counts(r * (1 - p) / p, (r * (1 - p)) ** 0.5 / p)],
    ),
    "Logarithmic": (
        lambda p, x: x * log(p) - log(x) - log(-log(1 - p)),
        list(itertools.product(CHANCES, [1, 2, 1e4, 1e15])),
    ),
    "ChiSquare": (log_chi_square, [(df, x) for df in SIZES for x in around(df, df**0.5)]),
    "Chi": (
        lambda df, x: log_chi_square(df, x * x) + log(2 * x),
        [(df, x) for df in SIZES for x in [*around(df**0.5, 1), 1e-200]],
    ),
    "Weibull": (
        lambda s, k, x: log(k / x) + k * log(x / s) - (x / s) ** k,
        [(s, k, s * np.exp(z / max(k, 1))) for s, k in PAIRS for z in (-9, 0.5)],
    ),
    "Pareto": (
        lambda m, a, x: log(a / x) - a * log(x / m),
        [(m, a, m * (1 + z / a)) for m, a in PAIRS for z in (0.5, 40)],
    ),
    "InverseGaussian": (
        lambda m, c, x: log(c / (2 * mp.pi * x**3)) / 2 - c * (x - m) ** 2 / (2 * m * m * x),
        [(m, c, x) for m, c in PAIRS for x in around(m, (m**3 / c) ** 0.5)],
    ),
    "BetaPrime": (log_beta_prime, [(a, b, x) for a, b in PAIRS for x in around(a / b, a / b * min(a, b) ** -0.5)]),
    "GeneralizedBetaPrime": (
        lambda a, b, s, k, x: log_beta_prime(a, b, (x / s) ** k) + log(k / x) + k * log(x / s),
        [(a, b, 3, 2, x) for a, b in PAIRS for x in [3 * (a / b * (1 + min(a, b) ** -0.5)) ** 0.5, 1e-200, 1e200]],
    ),
    "Lomax": (
        lambda a, s, x: log(a / s) - (a + 1) * log(1 + x / s),
        [(a, s, x) for a, s in PAIRS for x in around(s / a, 0)],
    ),
    "StudentT": (log_student, list(itertools.product([*SIZES, 1e30], [0, 1e-9, -2, 1e5, 1e200]))),
    "BetaBinomial": (
        lambda n, a, b, x: log_choose(x, n - x) + log_beta(a + x, b + n - x) - log_beta(a, b),
        [
            (n, a, b, min(x, n))
            for a, b in PAIRS
            for n in (1, 10, 1e4, 1e15)
            for x in [*counts(n * a / (a + b), (n * a * b) ** 0.5 / (a + b)), n]
        ],
    ),
    "BetaNegativeBinomial": (
        lambda r, a, b, x: log_choose(r - 1, x) + log_beta(a + r, b + x) - log_beta(a, b),
        [(r, a, b, x) for a, b in PAIRS for r in SIZES for x in counts(r * b / a, (r * b / a) ** 0.5)],
    ),
}


@pytest.mark.parametrize("name", DENSITIES)
def test_log_prob(name):
    formula, cases = DENSITIES[name]
    *parameters, x = columns(cases)
    agree(getattr(ef, name)(*parameters).log_prob(x), formula, cases)


def test_dirichlet_multinomial_log_prob():
    def formula(a, b, c, x, y, z):
        ways = log_choose(x, y) + log_choose(x + y, z)
        return ways + log_beta(a + x, b + y) + log_beta(a + b + x + y, c + z) - log_beta(a, b) - log_beta(a + b, c)

    draws = [(0, 0, 5), (3, 0, 0), (1, 2, 3), (1e14, 2e14, 2e14 + 1e7), (1, 1e15, 0)]
    cases = [(a, b, b, *x) for a, b in PAIRS for x in draws]
    alpha, x = np.split(np.array(cases), 2, 1)
    agree(ef.DirichletMultinomial(x.sum(1), alpha).log_prob(x), formula, cases)


def chi_square_entropy(df):
    return df / 2 + log(2) + lgamma(df / 2) + (1 - df / 2) * psi(df / 2)


ENTROPIES = {
    "Geometric": (lambda p: -log(p) - (1 - p) / p * log(1 - p), [(p,) for p in CHANCES]),
    "ChiSquare": (chi_square_entropy, [(df,) for df in SIZES]),
    "Chi": (lambda df: chi_square_entropy(df) - (psi(df / 2) + 3 * log(2)) / 2, [(df,) for df in SIZES]),
    "InverseGaussian": (
        lambda m, c: (1 + log(2 * mp.pi * m**3 / c) - 3 * exp(2 * c / m) * mp.e1(2 * c / m)) / 2,
        [*PAIRS, (1.0, 0.999)],
    ),
    "BetaPrime": (lambda a, b: log_beta(a, b) - (a - 1) * psi(a) - (b + 1) * psi(b) + (a + b) * psi(a + b), PAIRS),
    "StudentT": (
        lambda df: (df + 1) / 2 * (psi(df / 2 + HALF) - psi(df / 2)) - log_student(df, 0),
        [(df,) for df in SIZES],
    ),
}


@pytest.mark.parametrize("name", ENTROPIES)
def test_entropy(name):
    formula, cases = ENTROPIES[name]
    agree(getattr(ef, name)(*columns(cases)).entropy(), formula, cases)


def test_negative_binomial_entropy():
    """Small counts are summed, one success is geometric, and huge counts are Gaussian."""

    def formula(r, p):
        if r == 1:
            return ENTROPIES["Geometric"][0](p)
        if r * (1 - p) > 1e8:
            return log(2 * mp.pi * mp.e * r * (1 - p) / p**2) / 2
        return -sum(exp(term) * term for term in (DENSITIES["NegativeBinomial"][0](r, p, x) for x in range(150)))

    cases = [(1e-8, 0.3), (1e-3, 0.5), (1e12, 1 - 1e-12), (1, 1e-15), (1, 1e-3), (1e15, 0.5), (1e15, 1e-3), (1e9, 1e-8)]
    agree(ef.NegativeBinomial(*columns(cases)).entropy(), formula, cases)


def neighbours(values):
    return [(v, v * factor) for v in values for factor in (1 - 1e-13, 1 - 1e-6, 0.95, 0.5, 1e-3)]


DIVERGENCES = {
    "NegativeBinomial": (
        lambda p: ef.NegativeBinomial(3.0, p),
        lambda p, q: 3 * (log(p / q) + (1 - p) / p * log((1 - p) / (1 - q))),
        neighbours(CHANCES),
    ),
    "Bernoulli": (
        lambda t: ef.Bernoulli(logits=t),
        lambda t, u: log((1 + exp(u)) / (1 + exp(t))) - (u - t) / (1 + exp(-t)),
        neighbours([-30.0, -0.7, 1e-3, 30.0]),
    ),
    "Logarithmic": (
        ef.Logarithmic,
        lambda p, q: log(log(1 - q) / log(1 - p)) - log(p / q) * p / (1 - p) / log(1 - p),
        neighbours(CHANCES),
    ),
    "Chi": (ef.Chi, lambda m, n: lgamma(n / 2) - lgamma(m / 2) - (n - m) / 2 * psi(m / 2), neighbours(SIZES)),
    "Weibull": (lambda s: ef.Weibull(s, 3.0), lambda s, t: (s / t) ** 3 - 1 - 3 * log(s / t), neighbours(SIZES)),
    "InverseGaussian": (
        lambda m: ef.InverseGaussian(m, m),
        lambda m, n: (n / m - 1 - log(n / m) + (m - n) ** 2 / (m * n)) / 2,
        neighbours(SIZES),
    ),
    "ContinuousBernoulli": (
        continuous_bernoulli,
        lambda t, u: log_exprel(u) - log_exprel(t) - (u - t) * continuous_mean(t),
        [*neighbours([t for t in LOGITS if abs(t) > 1e-8]), (5.0, -5.0)],
    ),
}


@pytest.mark.parametrize("name", DIVERGENCES)
def test_kl(name):
    law, formula, cases = DIVERGENCES[name]
    own, other = map(law, columns(cases))
    agree(own.kl_divergence(other), formula, cases)
    assert_array_equal(own.kl_divergence(own), 0)


def wald_cdf(m, c, x):
    with mp.workdps(400):
        return mp.ncdf(mp.sqrt(c / x) * (x / m - 1)) + exp(2 * c / m) * mp.ncdf(-mp.sqrt(c / x) * (x / m + 1))


def student_cdf(df, z):
    if df > 1e12:
        return mp.ncdf(z)
    beyond = mp.betainc(df / 2, HALF, 0, df / (df + z * z), regularized=True) / 2
    return beyond if z < 0 else 1 - beyond


CDFS = {
    "InverseGaussian": (
        ef.InverseGaussian,
        wald_cdf,
        [(2, c, x) for c in SIZES for x in (2 / (1 + 9 / c**0.5 + 90 / c), 2, 2 + 4 / c**0.5, 2 + 90 / c + 9 / c**0.5)],
    ),
    "StudentT": (
        ef.StudentT,
        student_cdf,
        [*itertools.product([1e-3, 0.7, 30, 1e15, 1e30], [-20, -1e-3, -1e-5, 2]), (1e-3, 1e200), (0.7, -1e200)],
    ),
    "Chi": (
        ef.Chi,
        lambda df, x: mp.gammainc(df / 2, 0, x * x / 2, regularized=True),
        [(1e-8, 1e-200), (1e-3, 1e-200), (1e-3, 0.1), (0.7, 1e-200), (30, 1e-3), (1e4, 99)],
    ),
    "HalfNormal": (ef.HalfNormal, lambda s, x: mp.erf(x / s / mp.sqrt(2)), [(2, 1e-200), (2, 1), (2, 9)]),
    "Burr": (
        lambda b, k: ef.GeneralizedBetaPrime(1.0, b, 2.0, k),
        lambda b, k, x: -mp.expm1(-b * mp.log1p((x / 2) ** k)),
        [(1e-3, 2, 1e200), (1e-8, 50, 1e9), (3, 2, 1e-130), (3, 2, 1), (1e15, 3, 1e-5)],
    ),
    "ContinuousBernoulli": (
        continuous_bernoulli,
        lambda t, x: mp.expm1(t * x) / mp.expm1(t),
        [(t, (t > 1) + (-1 if t > 1 else 1) * z / max(abs(t), 1)) for t in LOGITS for z in (0.25, 0.9)],
    ),
}


@pytest.mark.parametrize("name", CDFS)
def test_tails_and_quantiles(name):
    law, cdf, cases = CDFS[name]
    *parameters, x = columns(cases)
    d, mass = law(*parameters), exact(cdf, cases)
    lower, upper, found = jax.jit(lambda d: (d.cdf(x), d.survival(x), d.quantile(mass)))(d)
    agree(lower, cdf, cases, 1e-7)
    agree(upper, lambda *case: 1 - cdf(*case), cases, 1e-7)
    resolved = mass < 1 - 1e-7  # beyond that, rounding the mass itself moves the quantile
    assert_allclose(found[resolved], x[resolved], rtol=1e-7)


def test_logarithmic_tails():
    def survival(p, x):
        return mp.quad(lambda u: (1 - exp(-u)) ** x, mp.linspace(0, -log(1 - p), 8)) / -log(1 - p)

    cases = [(1e-15, 1), (1e-3, 4), (0.3, 1), (0.3, 20), (0.999, 3000), (1 - 1e-12, 1), (1 - 1e-12, 1e11)]
    p, x = columns(cases)
    agree(ef.Logarithmic(p).survival(x), survival, cases, 1e-7)


@pytest.mark.slow
def test_a_tail_that_outlasts_the_floats():
    """With one success, P(X > x) is the mean of (1 − p)ˣ⁺¹. With β = 1 too, far masses are a power law."""

    def entropy(a):
        head = [DENSITIES["BetaNegativeBinomial"][0](1, a, 1, x) for x in range(3000)]
        start, log_factor = 3000 + (a + 1) / 2, log(a) + lgamma(a + 1)
        tail = exp(log_factor) * start**-a / a * ((a + 1) * (log(start) + 1 / a) - log_factor)
        return tail - sum(exp(term) * term for term in head)

    shapes = [1e-8, 1e-3, 0.05, 0.7]
    cases = [(a, 1, 5) for a in shapes] + [(1e15, 1e14, 3)]
    cases += itertools.product([*shapes, 1e4, 1e15], [1e-3, 30, 1e15], [0, 1e3, 1e12])
    a, b, x = columns(cases)
    cdf, entropies = jax.jit(lambda d: (d.cdf(x), d.entropy()))(ef.BetaNegativeBinomial(1.0, a, b))
    agree(cdf, lambda a, b, x: -mp.expm1(log_beta(a, b + x + 1) - log_beta(a, b)), cases, 1e-7)
    agree(entropies[:4], entropy, [(a,) for a in shapes], 1e-7)


def test_variances_that_would_cancel():
    def chi(df):
        return df - 2 * exp(2 * (lgamma(df / 2 + HALF) - lgamma(df / 2)))

    agree(ef.Chi(SIZES).variance(), chi, [(df,) for df in SIZES])
    shapes = [(k,) for k in SIZES[2:]]
    agree(ef.Weibull(1.0, SIZES[2:]).variance(), lambda k: mp.gamma(1 + 2 / k) - mp.gamma(1 + 1 / k) ** 2, shapes)


def test_means_invert_over_the_whole_range():
    found = ef.Chi.from_mean_parameters(exact(lambda df: (psi(df / 2) + log(2)) / 2, [(df,) for df in SIZES]))
    assert_allclose(found.df, SIZES, rtol=1e-10)
    logits = [-1e15, -1e4, -30, -3, -1, -1e-3, 0.7, 5, 30]
    found = ef.ContinuousBernoulli.from_mean_parameters(exact(continuous_mean, [(t,) for t in logits]))
    assert_allclose(found.logits, logits, rtol=1e-10)
    found = ef.Logarithmic.from_mean_parameters(exact(lambda p: -p / (1 - p) / log(1 - p), [(p,) for p in CHANCES[2:]]))
    assert_allclose(found.logits, exact(lambda p: log(p / (1 - p)), [(p,) for p in CHANCES[2:]]), rtol=1e-10)


@pytest.mark.parametrize(
    ("law", "expected"),
    [
        (lambda: ef.Weibull(2.0, [0.5, 1.0, 3.0]), [INF, 0.5, 0]),
        (lambda: ef.Chi([0.5, 1.0, 3.0]), [INF, (2 / np.pi) ** 0.5, 0]),
        (lambda: ef.BetaPrime([0.5, 1.0, 3.0], 4.0), [INF, 4, 0]),
        (lambda: ef.LogNormal(0.0, 1.0), 0),
        (lambda: ef.Levy(1.0), 0),
        (lambda: ef.InverseGaussian(1.0, 1.0), 0),
        (lambda: ef.NegativeBinomial(3.0, [1.0, 0.5]), [1, 0.125]),
    ],
)
def test_density_at_zero(law, expected):
    assert_allclose(law().prob(0.0), expected, rtol=1e-13)


def test_missing_moments():
    shapes = np.array([0.5, 1.0, 1.5, 2.0, 3.0])
    for d, peer in [
        (ef.Pareto(1.0, shapes), stats.pareto(shapes)),
        (ef.Lomax(shapes, 1.0), stats.lomax(shapes)),
        (ef.BetaPrime(2.0, shapes), stats.betaprime(2, shapes)),
        (ef.GeneralizedBetaPrime(2.0, shapes), stats.betaprime(2, shapes)),
        (ef.BetaNegativeBinomial(2.0, shapes, 3.0), stats.betanbinom(2, shapes, 3)),
    ]:
        assert_allclose(jax.jit(lambda d: (d.mean(), d.variance()))(d), peer.stats(), rtol=1e-12)


def test_certain_success():
    d = ef.Geometric.fit([0, 0, 0])
    assert_array_equal([d.probs, d.entropy(), d.log_prob(0), d.log_prob(1), d.quantile(0.9)], [1, 0, 0, -INF, 0])
    assert_allclose(jax.grad(lambda p: ef.Geometric(p).log_prob(0))(1.0), 1)


def test_student_quantile_has_a_slope_at_the_median():
    assert_allclose(
        jax.jit(jax.grad(ef.StudentT(3.0, 1.0, 2.0).quantile))(0.5), 1 / stats.t(3, 1, 2).pdf(1), rtol=1e-12
    )


def test_wald_draws_move_as_their_quantiles_do():
    x, slopes = jax.jvp(lambda p: ef.InverseGaussian(*p).sample(jax.random.key(0), 4), ((2.0, 5.0),), ((1.0, 0.5),))

    def slope(x):
        density = exp(DENSITIES["InverseGaussian"][0](2, 5, x))
        return -mp.diff(lambda t: wald_cdf(2 + t, 5 + t / 2, x), 0, h=mp.mpf(1e-20)) / density

    agree(slopes, slope, [(value,) for value in x.tolist()])


def test_uniform_needs_ordered_ends():
    with pytest.raises(ValueError, match=r"high\[1\] is 1"):
        ef.Uniform(2.0, [3.0, 1.0])
    assert_array_equal(jax.jit(lambda high: ef.Uniform(2.0, high).log_prob(2.0))(np.array([3.0, 1.0])), [0, NAN])
