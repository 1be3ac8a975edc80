"""Continuous laws of one number."""

import math
from itertools import pairwise, product

from benchmarks import exact as e
from benchmarks.accuracy_cases.shared import LOCATED, PAIRS, SCALED, SHARES, SINGLES, SIZES, Law, around, proportions
from benchmarks.exact import HALF, LOG_2PI, exp, log, log_beta, mp, psi


def gamma_power(name, keywords, members, shape, rate, power, known=""):
    """The law of x where x ** power is Gamma. Its shape, rate and power are functions of the arguments."""

    def parts(m):
        return shape(*m), rate(*m), power(*m)

    def values(*m):
        a, b, k = map(float, parts(e.lifted(m)))
        return [y ** (1 / k) for y in around(a / b, a)]

    def log_prob(*m):
        (a, b, k), x = parts(m[:-1]), m[-1]
        return e.log_gamma_density(a, b, x**k) + log(abs(k) * x ** (k - 1))

    def entropy(*m):
        a, b, k = parts(m)
        return e.gamma_entropy(a, b) - log(abs(k)) - (1 - mp.mpf(1) / k) * (psi(a) - log(b))

    def kl(*m):
        return e.gamma_kl(*parts(m[: len(m) // 2])[:2], *parts(m[len(m) // 2 :])[:2])

    def cdf(*m):
        a, b, k = parts(m[:-1])
        return e.gamma_tails(a, b * m[-1] ** k)[k < 0]

    return Law(name, keywords, members, values, log_prob, entropy, kl, cdf, known)


def _one(*_):
    return mp.mpf(1)


def _two(*_):
    return mp.mpf(2)


def student_entropy(df):
    return (df + 1) / 2 * (psi(df / 2 + HALF) - psi(df / 2)) - e.log_student(df, 0)


def wald_cdf(m, c, x):
    root = mp.sqrt(c / x)
    return mp.ncdf(root * (x / m - 1)) + exp(2 * c / m) * mp.ncdf(-root * (x / m + 1))


def log_exprel(t):
    return log(mp.expm1(t) / t)


def tilted_mean(t):
    return -1 / mp.expm1(-t) - 1 / t


def mixture_density(weights, locs, scales, x):
    return e.dot(weights, (exp(e.log_normal(m, s, x)) for m, s in zip(locs, scales, strict=True)))


def mixture_entropy(weights, locs, scales):
    cuts = sorted(m + s * k for m, s in zip(locs, scales, strict=True) for k in range(-10, 11))
    surprise = e.surprise(lambda x: log(mixture_density(weights, locs, scales, x)))
    return sum(e.panel(surprise, low, high) for low, high in pairwise(cuts))


LAWS = [
    gamma_power("Gamma", "concentration rate", SCALED, lambda a, b: a, lambda a, b: b, _one),
    gamma_power("InverseGamma", "concentration scale", SCALED, lambda a, b: a, lambda a, b: b, lambda *_: -1),
    Law(
        "Beta",
        "alpha beta",
        [*PAIRS, *product([1.9e4, 2.1e4], [1.9e4, 1e15]), (9e3, 1e4)],
        proportions,
        lambda a, b, x: e.log_dirichlet([a, b], [x, 1 - x]),
        lambda a, b: e.dirichlet_entropy([a, b]),
        lambda a, b, c, d: e.dirichlet_kl([a, b], [c, d]),
        lambda a, b, x: e.odds_tails(a, b, x / (1 - x))[0],
    ),
    Law(
        "Normal",
        "loc scale",
        LOCATED,
        lambda m, s: [m + z * s for z in (-30, -1, 0.3, 4)],
        e.log_normal,
        lambda m, s: log(s) + (LOG_2PI + 1) / 2,
        e.normal_kl,
        lambda m, s, x: e.normal_cdf((x - m) / s),
    ),
    gamma_power("Exponential", "rate", SINGLES, _one, lambda b: b, _one),
    gamma_power("ChiSquare", "df", SINGLES, lambda df: df / 2, lambda df: HALF, _one),
    gamma_power("Chi", "df", SINGLES, lambda df: df / 2, lambda df: HALF, _two),
    gamma_power("HalfNormal", "scale", SINGLES, lambda s: HALF, lambda s: HALF / s**2, _two),
    gamma_power("Rayleigh", "scale", SINGLES, _one, lambda s: HALF / s**2, _two),
    gamma_power("Levy", "scale", SINGLES, lambda s: HALF, lambda s: s / 2, lambda s: -1),
    gamma_power(
        "Weibull",
        "scale concentration",
        list(product([1e-8, 3.0, 1e15], SIZES[2:])),
        _one,
        lambda s, k: s**-k,
        lambda s, k: k,
        "concentration",
    )._replace(
        values=lambda s, k: [s * math.exp(z / k) for z in (-9, -1, 0.5)],
        kl=lambda s, k, t, _: (s / t) ** k - 1 - k * log(s / t),
    ),
    Law(
        "BetaPrime",
        "alpha beta",
        PAIRS,
        lambda a, b: around(a / b, min(a, b)),
        e.log_beta_prime,
        lambda a, b: log_beta(a, b) - (a - 1) * psi(a) - (b + 1) * psi(b) + (a + b) * psi(a + b),
        lambda a, b, c, d: e.dirichlet_kl([a, b], [c, d]),
        lambda a, b, x: e.odds_tails(a, b, x)[0],
    ),
    Law(
        "LogNormal",
        "loc scale",
        list(product([1.5], SIZES)),
        lambda m, s: [math.exp(m + z * min(s, 20)) for z in (-9, -1, 0.3, 4)],
        lambda m, s, x: e.log_normal(m, s, log(x)) - log(x),
        lambda m, s: m + log(s) + (LOG_2PI + 1) / 2,
        e.normal_kl,
        lambda m, s, x: e.normal_cdf((log(x) - m) / s),
    ),
    Law(
        "InverseGaussian",
        "loc concentration",
        list(product([3.0], SIZES)),
        around,
        lambda m, c, x: (log(c / x**3) - LOG_2PI - c * (x - m) ** 2 / (m * m * x)) / 2,
        lambda m, c: (1 + LOG_2PI + log(m**3 / c) - 3 * mp.exp(2 * c / m) * mp.e1(2 * c / m)) / 2,
        lambda m, c, n, d: (d / c - 1 - log(d / c) + d * (m - n) ** 2 / (m * n * n)) / 2,
        wald_cdf,
    ),
    Law(
        "Pareto",
        "scale concentration",
        list(product([1e-8, 3.0], SIZES)),
        lambda m, a: [m * (1 + z / a) for z in (0.5, 40)],
        lambda m, a, x: log(a / x) - a * log(x / m),
        lambda m, a: log(m / a) + 1 + 1 / a,
        lambda m, a, _, c: e.gamma_kl(1, a, 1, c),
        lambda m, a, x: 1 - (m / x) ** a,
        "scale",
    ),
    Law(
        "Laplace",
        "loc scale",
        LOCATED,
        lambda m, s: [m + z * s for z in (-30, -1, 0.3, 4)],
        lambda m, s, x: -abs(x - m) / s - log(2 * s),
        lambda m, s: 1 + log(2 * s),
        lambda m, s, _, t: s / t - 1 - log(s / t),
        lambda m, s, x: mp.exp((x - m) / s) / 2 if x < m else 1 - mp.exp((m - x) / s) / 2,
        "loc",
    ),
    Law(
        "StudentT",
        "df",
        SINGLES,
        lambda df: [-30.0, -1.0, 0.3, 4.0],
        e.log_student,
        student_entropy,
        cdf=e.student_cdf,
    ),
    Law(
        "Lomax",
        "concentration scale",
        SCALED,
        lambda a, s: around(s / a, 1),
        lambda a, s, x: log(a / s) - (a + 1) * log(1 + x / s),
        lambda a, s: log(s / a) + 1 + 1 / a,
        cdf=lambda a, s, x: 1 - (1 + x / s) ** -a,
    ),
    Law(
        "ContinuousBernoulli",
        "logits",
        [(sign * size,) for size in SIZES for sign in (1, -1)],
        lambda t: [*(x if t < 0 else 1 - x for x in (0.3 / (1 + abs(t)), 9 / (10 + abs(t)))), 1e-9, 0.5],
        lambda t, x: t * x - log_exprel(t),
        lambda t: log_exprel(t) - t * tilted_mean(t),
        lambda t, u: log_exprel(u) - log_exprel(t) - (u - t) * tilted_mean(t),
        lambda t, x: mp.expm1(t * x) / mp.expm1(t),
    ),
    Law(
        "Uniform",
        "low high",
        [(m, m + s) for m, s in LOCATED if m + s > m],
        lambda low, high: [low + share * (high - low) for share in (1e-3, 0.3, 0.9)],
        lambda low, high, x: -log(high - low),
        lambda low, high: log(high - low),
        cdf=lambda low, high, x: (x - low) / (high - low),
    ),
    Law(
        "LogStudentT",
        "df loc scale",
        [(df, 1.5, s) for df, s in PAIRS],
        lambda df, m, s: [math.exp(m + z * min(s, 20)) for z in (-9, -1, 0.3, 4)],
        lambda df, m, s, x: e.log_student(df, (log(x) - m) / s) - log(s * x),
        lambda df, m, s: student_entropy(df) + log(s) + m if df > 1 else mp.nan,
        cdf=lambda df, m, s, x: e.student_cdf(df, (log(x) - m) / s),
    ),
    Law(
        "LogLomax",
        "concentration scale low",
        [(*both, 1.8) for both in SCALED],
        lambda a, s, low: [low * math.exp(min(y, 600)) for y in around(s / a, 1)],
        lambda a, s, low, x: log(a / s / x) - (a + 1) * log(1 + log(x / low) / s),
        lambda a, s, low: log(low * s / a) + 1 + 1 / a + s / (a - 1) if a > 1 else mp.nan,
        cdf=lambda a, s, low, x: 1 - (1 + log(x / low) / s) ** -a,
    ),
    Law(
        "DoubleLomax",
        "concentration loc scale",
        [(a, m, s) for a, s in SCALED for m in (1.5, 1e9)],
        lambda a, m, s: [m + z * s / a for z in (-30, -1, 0.3, 4)],
        lambda a, m, s, x: log(a / s / 2) - (a + 1) * log(1 + abs(x - m) / s),
        lambda a, m, s: log(2 * s / a) + 1 + 1 / a,
        cdf=lambda a, m, s, x: (x > m) + (-1 if x > m else 1) * (1 + abs(x - m) / s) ** -a / 2,
    ),
    Law(
        "GeneralizedBetaPrime",
        "alpha beta scale power",
        [(*both, 3.0, k) for both in PAIRS for k in (0.7, 2.0)],
        lambda a, b, s, k: [s * y ** (1 / k) for y in around(a / b, min(a, b))],
        lambda a, b, s, k, x: e.log_beta_prime(a, b, (x / s) ** k) + log(k / x * (x / s) ** k),
        lambda a, b, s, k: (
            log_beta(a, b) + (1 / k - a) * psi(a) - (b + 1 / k) * psi(b) + (a + b) * psi(a + b) + log(s / k)
        ),
        cdf=lambda a, b, s, k, x: e.odds_tails(a, b, (x / s) ** k)[0],
    ),
    Law(
        "Mixture",
        "weights loc scale",
        [
            (w, (m, m + 3 * s, m - 40 * s), (s, 2 * s, s / 8))
            for w in SHARES[::2]
            for m in (1.5, 1e9)
            for s in (1e-3, 30.0, 1e15)
        ],
        lambda w, m, s: [m[0] + z * s[0] for z in (-40, -9, -1, 0.3, 4)],
        lambda *m: log(mixture_density(*m)),
        mixture_entropy,
        cdf=lambda w, m, s, x: e.dot(w, (e.normal_cdf((x - loc) / scale) for loc, scale in zip(m, s, strict=True))),
    ),
]
