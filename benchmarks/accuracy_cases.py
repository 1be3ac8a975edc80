"""What the accuracy benchmark sweeps: for each law and pair, its members, its values and its exact formulas.

A formula takes the constructor's arguments in order, and then the value, the other member's arguments or the rows.
"""

import math
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

from benchmarks import exact as e
from benchmarks.exact import HALF, LOG_2PI, lgamma, log, log_beta, log_choose, mp, psi

SIZES = [1e-8, 1e-3, 0.7, 30.0, 1e4, 1e9, 1e15]
SINGLES, PAIRS = list(product(SIZES)), list(product(SIZES, SIZES))
SCALED = list(product(SIZES, [1e-8, 1e-3, 3.0, 1e15]))
CHANCES = [1e-15, 1e-8, 1e-3, 0.3, 0.999, 1 - 1e-12]
TRIALS = [1.0, 10.0, 1e4, 1e9, 1e15]
TRIPLES = [(a, b, 2 * b) for a, b in PAIRS]
# Powers of two, so that the shares sum to 1 exactly.
SHARES = [(1 - 3 * s, s, 2 * s) for s in (2.0**-50, 2.0**-27, 2.0**-9, 0.25)]
AXIS, MATRIX = (0.6, 0.0, 0.8), ((2.0, 0.5), (0.5, 1.0))


class Law(NamedTuple):
    name: str
    keywords: str
    members: list
    values: Callable
    log_prob: Callable
    entropy: Callable | None = None
    kl: Callable | None = None
    cdf: Callable | None = None
    #: The arguments that both members of a KL divergence share.
    known: str = ""
    discrete: bool = False


class Pair(NamedTuple):
    """`members` hold the prior's arguments and then the known values. The last of the `rows` is predicted."""

    likelihood: str
    prior: str
    known: str
    members: list
    rows: Callable
    evidence: Callable
    discrete: bool = False

    @property
    def name(self):
        return f"{self.likelihood}-{self.prior}"


def around(centre, concentration):
    """Far below, just below, just above and far above the centre of a positive law."""
    step = 1 + concentration**-0.5
    return [centre / 10, centre / step, centre * step, centre * 30]


def proportions(a, b):
    return [x for odds in around(a / b, min(a, b)) if 0 < (x := odds / (1 + odds)) < 1]


def counts(mean, variance, high=1e15):
    values = (0, 1, mean / 10, mean - variance**0.5, mean + 2 * variance**0.5, 30 * mean)
    return sorted({float(math.floor(min(max(x, 0), high))) for x in values})


def tallies(n, weights):
    second, third = (float(math.floor(n * w / sum(weights))) for w in weights[1:])
    moved = min(math.ceil(second**0.5), n - second - third)
    return [(n, 0, 0), (0, n, 0), (n - 1, 0, 1), (n - second - third - moved, second + moved, third)]


def simplex_points(a):
    points = [(a[0] * factor, a[1], a[2]) for factor in around(1, min(a))]
    return [tuple(part / sum(x) for part in x) for x in points]


def turned(angle):
    return (0.6 * math.cos(angle), math.sin(angle), 0.8 * math.cos(angle))


def angles(kappa):
    return [z / (1 + kappa) ** 0.5 for z in (0.3, -1.1, 0.6, 2.0)]


def log_binomial(n, p, x):
    return log_choose(x, n - x) + x * log(p) + (n - x) * log(1 - p)


def log_poisson(m, x):
    return x * log(m) - m - lgamma(x + 1)


def chance_kl(p, q):
    return e.shares_kl([p, 1 - p], [q, 1 - q])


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


def normal_gamma(name, power):
    def log_prob(m, k, a, b, x):
        precision = x[1] ** power
        return (
            e.log_gamma_density(a, b, precision)
            + log(precision / x[1])
            + e.log_normal(m, (k * precision) ** -0.5, x[0])
        )

    return Law(
        name,
        "loc kappa alpha beta",
        [(1.5, k, a, 3.0) for k, a in PAIRS],
        lambda m, k, a, b: [(m + (k * y) ** -0.5, y**power) for y in around(a / b, a)],
        log_prob,
        lambda m, k, a, b: e.gamma_entropy(a, b) + (LOG_2PI + 1 - log(k)) / 2 + (power - 1.5) * (psi(a) - log(b)),
        lambda m, k, a, b, n, j, c, d: e.gamma_kl(a, b, c, d) + (j / k - 1 - log(j / k) + j * a / b * (m - n) ** 2) / 2,
    )


def wishart_normalizer(df, s):
    return df / 2 * log(4 * mp.det(s)) + log(mp.pi) / 2 + lgamma(df / 2) + lgamma((df - 1) / 2)


def wishart_log_det(df, s):
    return log(4 * mp.det(s)) + psi(df / 2) + psi((df - 1) / 2)


def wishart_kl(df, s, other, _):
    if other <= 1:  # no such member
        return mp.nan
    return wishart_normalizer(other, s) - wishart_normalizer(df, s) + (df - other) / 2 * wishart_log_det(df, s)


def log_wishart(df, s, x):
    trace = (s[1][1] * x[0][0] - 2 * s[0][1] * x[0][1] + s[0][0] * x[1][1]) / mp.det(s)
    return (df - 3) / 2 * log(mp.det(x)) - trace / 2 - wishart_normalizer(df, s)


def _one(*_):
    return mp.mpf(1)


def _two(*_):
    return mp.mpf(2)


_LOCATED = list(product([1.5, 1e9], SIZES))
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
        "Dirichlet",
        "concentration",
        list(product(TRIPLES)),
        simplex_points,
        e.log_dirichlet,
        e.dirichlet_entropy,
        e.dirichlet_kl,
    ),
    Law(
        "Normal",
        "loc scale",
        _LOCATED,
        lambda m, s: [m + z * s for z in (-30, -1, 0.3, 4)],
        e.log_normal,
        lambda m, s: log(s) + (LOG_2PI + 1) / 2,
        e.normal_kl,
        lambda m, s, x: e.normal_cdf((x - m) / s),
    ),
    normal_gamma("NormalGamma", 1),
    normal_gamma("NormalInverseGamma", -1),
    Law(
        "Bernoulli",
        "probs",
        list(product(CHANCES)),
        lambda p: [0.0, 1.0],
        lambda p, x: log(p if x else 1 - p),
        lambda p: -p * log(p) - (1 - p) * log(1 - p),
        chance_kl,
        discrete=True,
    ),
    Law(
        "Binomial",
        "total_count probs",
        list(product(TRIALS, CHANCES)),
        lambda n, p: counts(n * p, n * p * (1 - p), n),
        log_binomial,
        lambda n, p: e.count_entropy(lambda x: log_binomial(n, p, x), n * p * (1 - p), n * p, n),
        lambda n, p, _, q: n * chance_kl(p, q),
        lambda n, p, x: e.odds_tails(x + 1, n - x, p / (1 - p))[1] if x < n else 1,
        "total_count",
        True,
    ),
    Law(
        "Categorical",
        "probs",
        list(product(SHARES)),
        lambda p: [0.0, 1.0, 2.0],
        lambda p, x: log(p[int(x)]),
        lambda p: -e.dot(p, map(log, p)),
        e.shares_kl,
        discrete=True,
    ),
    Law(
        "Multinomial",
        "total_count probs",
        list(product(TRIALS, SHARES)),
        tallies,
        lambda n, p, x: log_choose(*x) + e.dot(x, map(log, p)),
        kl=lambda n, p, _, q: n * e.shares_kl(p, q),
        known="total_count",
        discrete=True,
    ),
    Law(
        "Poisson",
        "rate",
        SINGLES,
        lambda m: counts(m, m, 9e15),
        log_poisson,
        lambda m: e.count_entropy(lambda x: log_poisson(m, x), m, m),
        lambda m, n: m * log(m / n) + n - m,
        lambda m, x: e.gamma_tails(x + 1, m)[1],
        discrete=True,
    ),
    Law(
        "NegativeBinomial",
        "successes probs",
        list(product(SIZES, CHANCES)),
        lambda r, p: counts(r * (1 - p) / p, r * (1 - p) / p**2),
        lambda r, p, x: log_choose(r - 1, x) + r * log(p) + x * log(1 - p),
        kl=lambda r, p, _, q: r / p * chance_kl(p, q),
        cdf=lambda r, p, x: e.odds_tails(r, x + 1, p / (1 - p))[0],
        known="successes",
        discrete=True,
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
        "VonMises",
        "loc concentration",
        list(product([0.5], SIZES)),
        lambda m, k: [m + t for t in angles(k)],
        lambda m, k, x: k * mp.cos(x - m) - e.sphere_partition(2, k),
        lambda m, k: e.sphere_partition(2, k) - k * e.sphere_cosine(2, k),
        lambda m, k, n, c: e.sphere_kl(2, k, c, mp.cos(m - n)),
    ),
    Law(
        "VonMisesFisher",
        "loc concentration",
        list(product([AXIS], SIZES)),
        lambda m, k: list(map(turned, angles(k))),
        lambda m, k, x: k * e.dot(e.unit_length(m), e.unit_length(x)) - e.sphere_partition(3, k),
        lambda m, k: e.sphere_partition(3, k) - k * e.sphere_cosine(3, k),
        lambda m, k, _, c: e.sphere_kl(3, k, c, 1),
        known="loc",
    ),
    Law(
        "Geometric",
        "probs",
        list(product(CHANCES)),
        lambda p: counts(1 / p, 0),
        lambda p, x: log(p) + x * log(1 - p),
        lambda p: -log(p) - (1 - p) / p * log(1 - p),
        lambda p, q: chance_kl(p, q) / p,
        lambda p, x: 1 - (1 - p) ** (x + 1),
        discrete=True,
    ),
    Law(
        "Logarithmic",
        "probs",
        list(product(CHANCES)),
        lambda p: [1.0, 2.0, 1e4, 1e15],
        lambda p, x: x * log(p) - log(x) - log(-log(1 - p)),
        kl=lambda p, q: log(log(1 - q) / log(1 - p)) - log(p / q) * p / (1 - p) / log(1 - p),
        discrete=True,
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
        _LOCATED,
        lambda m, s: [m + z * s for z in (-30, -1, 0.3, 4)],
        lambda m, s, x: -abs(x - m) / s - log(2 * s),
        lambda m, s: 1 + log(2 * s),
        lambda m, s, _, t: s / t - 1 - log(s / t),
        lambda m, s, x: mp.exp((x - m) / s) / 2 if x < m else 1 - mp.exp((m - x) / s) / 2,
        "loc",
    ),
    Law(
        "LKJ",
        "concentration",
        SINGLES,
        lambda c: [((1, t / 2), (t / 2, 1)) for t in angles(c)[:3]],
        lambda c, x: (c - 1) * log(1 - x[0][1] ** 2) - log_beta(c, HALF),
        lambda c: log_beta(c, HALF) - (c - 1) * (psi(c) - psi(c + HALF)),
        lambda c, d: e.dirichlet_kl([c, HALF], [d, HALF]),
    ),
    Law(
        "Wishart",
        "df scale",
        [(1 + size, MATRIX) for size in SIZES[1:]],
        lambda df, s: (
            [((s[0][0] * y, s[0][1] * df / 30), (s[0][1] * df / 30, s[1][1] * df)) for y in around(df, df)]
            + [tuple(tuple(entry * y for entry in row) for row in s) for y in around(df, df)]
        ),
        log_wishart,
        lambda df, s: wishart_normalizer(df, s) + df - (df - 3) / 2 * wishart_log_det(df, s),
        wishart_kl,
        known="scale",
    ),
    Law(
        "BetaNegativeBinomial",
        "successes alpha beta",
        [(r, *shapes) for r in (1e-8, 4.0, 1e15) for shapes in PAIRS],
        lambda r, a, b: counts(r * b / a, r * b / a),
        lambda r, a, b, x: log_choose(r - 1, x) + e.log_urn([a, b], [r, x]),
        discrete=True,
    ),
    Law(
        "StudentT",
        "df",
        SINGLES,
        lambda df: [-30.0, -1.0, 0.3, 4.0],
        e.log_student,
        lambda df: (df + 1) / 2 * (psi(df / 2 + HALF) - psi(df / 2)) - e.log_student(df, 0),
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
        "BetaBinomial",
        "total_count alpha beta",
        [(n, *shapes) for n in (10.0, 1e4, 1e15) for shapes in PAIRS],
        lambda n, a, b: counts(n * a / (a + b), n * a * b / (a + b) ** 2, n),
        lambda n, a, b, x: log_choose(x, n - x) + e.log_urn([a, b], [x, n - x]),
        discrete=True,
    ),
    Law(
        "DirichletMultinomial",
        "total_count concentration",
        list(product((10.0, 1e4, 1e15), TRIPLES)),
        tallies,
        lambda n, a, x: log_choose(*x) + e.log_urn(a, x),
        discrete=True,
    ),
]


def four(values):
    """Data sets of four rows: the least value throughout, the greatest throughout, and the middle ones."""
    middle = values[max(len(values) - 3, 0) :][:2]
    return [[values[0]] * 4, [values[-1]] * 4, [middle[0], middle[-1]] * 2]


def near(centre, concentration):
    """Data sets of a positive law: typical ones, and ones thirty times as large."""
    rows = [centre * math.exp(t) for t in angles(concentration)]
    return [rows, [30 * x for x in rows]]


def binomial_evidence(a, b, n, rows):
    return sum(log_choose(x, n - x) for x in rows) + e.log_urn([a, b], [sum(rows), n * len(rows) - sum(rows)])


def waiting_evidence(a, b, r, rows):
    return sum(log_choose(r - 1, x) for x in rows) + e.log_urn([a, b], [r * len(rows), sum(rows)])


def rate_evidence(a, b, k, power, rows):
    """x ** power is Gamma with shape k, and its rate is Gamma(a, b)."""
    base = sum((k * power - 1) * log(x) + log(abs(power)) - lgamma(k) for x in rows)
    return base + e.log_gamma_moment(a, b, k * len(rows), sum(x**power for x in rows))


def spread_evidence(a, b, loc, rows):
    return e.log_gamma_moment(a, b, len(rows) * HALF, sum((x - loc) ** 2 for x in rows) / 2) - len(rows) * LOG_2PI / 2


def location_evidence(m, s, scale, rows):
    n, mean = len(rows), sum(rows) / len(rows)
    within = sum(e.log_normal(mean, scale, x) for x in rows) - e.log_normal(0, scale / mp.sqrt(n), 0)
    return within + e.log_normal(m, mp.sqrt(s * s + scale**2 / n), mean)


def gaussian_rows(loc, scale):
    return [[loc + scale * (offset + t) for t in angles(0)] for offset in (0, 30)]


def on_circle(angle):
    return [mp.cos(angle), mp.sin(angle)]


_SHAPED = [(a, b, k) for (a, k), b in product(PAIRS, (1e-3, 1e9))]
CONJUGATE_PAIRS = [
    Pair(
        "Bernoulli",
        "Beta",
        "",
        PAIRS,
        lambda a, b: four([0.0, 1.0]),
        lambda a, b, x: binomial_evidence(a, b, 1, x),
        True,
    ),
    Pair(
        "Binomial",
        "Beta",
        "total_count",
        [(*shapes, n) for n in (10.0, 1e4, 1e15) for shapes in PAIRS],
        lambda a, b, n: four(counts(n * a / (a + b), n * a * b / (a + b) ** 2, n)),
        binomial_evidence,
        True,
    ),
    Pair(
        "NegativeBinomial",
        "Beta",
        "successes",
        [(*shapes, r) for r in (1e-8, 4.0, 1e15) for shapes in PAIRS],
        lambda a, b, r: four(counts(r * b / a, r * b / a)),
        waiting_evidence,
        True,
    ),
    Pair(
        "Categorical",
        "Dirichlet",
        "",
        list(product(TRIPLES)),
        lambda a: four([0.0, 1.0, 2.0]),
        lambda a, rows: e.log_urn(a, [rows.count(k) for k in range(3)]),
        True,
    ),
    Pair(
        "Multinomial",
        "Dirichlet",
        "total_count",
        list(product(TRIPLES, (10.0, 1e4, 1e15))),
        lambda a, n: four(tallies(n, a)),
        lambda a, n, rows: sum(log_choose(*x) for x in rows) + e.log_urn(a, list(map(sum, zip(*rows, strict=True)))),
        True,
    ),
    Pair(
        "Poisson",
        "Gamma",
        "",
        PAIRS,
        lambda a, b: four(counts(a / b, a / b)),
        lambda a, b, rows: e.log_gamma_moment(a, b, sum(rows), len(rows)) - sum(lgamma(x + 1) for x in rows),
        True,
    ),
    Pair("Exponential", "Gamma", "", PAIRS, lambda a, b: near(b / a, 1), lambda a, b, x: rate_evidence(a, b, 1, 1, x)),
    Pair(
        "Gamma",
        "Gamma",
        "concentration",
        _SHAPED,
        lambda a, b, k: near(k * b / a, k),
        lambda a, b, k, x: rate_evidence(a, b, k, 1, x),
    ),
    Pair(
        "InverseGamma",
        "Gamma",
        "concentration",
        _SHAPED,
        lambda a, b, k: near(a / b / k, k),
        lambda a, b, k, x: rate_evidence(a, b, k, -1, x),
    ),
    Pair(
        "Normal",
        "Normal",
        "scale",
        [(*prior, scale) for prior in _LOCATED for scale in SIZES],
        lambda m, s, scale: gaussian_rows(m + s, scale),
        location_evidence,
    ),
    *(
        Pair(
            "Normal",
            prior,
            "loc",
            [(*shapes, 1.5) for shapes in PAIRS],
            lambda a, b, m: gaussian_rows(m, (b / a) ** 0.5),
            spread_evidence,
        )
        for prior in ("Gamma", "InverseGamma")
    ),
    *(
        Pair(
            "Normal",
            prior,
            "",
            [(m, k, a, a) for k, a in PAIRS for m in (1.5, 1e9)],
            lambda m, k, a, b: gaussian_rows(m, 1),
            e.normal_gamma_evidence,
        )
        for prior in ("NormalGamma", "NormalInverseGamma")
    ),
    Pair(
        "VonMises",
        "VonMises",
        "concentration",
        [(1.5, *both) for both in PAIRS],
        lambda m, c, k: [[m + offset + t for t in angles(k)] for offset in (0, 1)],
        lambda m, c, k, rows: e.sphere_evidence(on_circle(m), c, k, list(map(on_circle, rows))),
    ),
    Pair(
        "VonMisesFisher",
        "VonMisesFisher",
        "concentration",
        [(AXIS, *both) for both in PAIRS],
        lambda m, c, k: [[turned(offset + t) for t in angles(k)] for offset in (0, 1)],
        e.sphere_evidence,
    ),
    Pair(
        "Rayleigh",
        "InverseGamma",
        "",
        PAIRS,
        lambda a, b: near((b / a) ** 0.5, 1),
        lambda a, b, x: rate_evidence(a, 2 * b, 1, 2, x),
    ),
    Pair(
        "HalfNormal",
        "InverseGamma",
        "",
        PAIRS,
        lambda a, b: near((b / a) ** 0.5, 1),
        lambda a, b, x: rate_evidence(a, 2 * b, HALF, 2, x),
    ),
    Pair(
        "Pareto",
        "Gamma",
        "scale",
        [(*shapes, 1.8) for shapes in PAIRS],
        lambda a, b, m: [[m * math.exp(min(x, 9)) for x in rows] for rows in near(b / a, 1)],
        lambda a, b, m, rows: rate_evidence(a, b, 1, 1, [log(x / m) + 1e-80 for x in rows]) - sum(map(log, rows)),
    ),
]
