"""Conjugate pairs."""

import math
from itertools import product

from benchmarks import exact as e
from benchmarks.accuracy_cases.discrete import log_stick_urn
from benchmarks.accuracy_cases.gaussians import DEGREES, THIN, apart, gram, log_gaussian, wishart_normalizer
from benchmarks.accuracy_cases.shared import (
    AXIS,
    COARSE_PAIRS,
    PAIRS,
    STICKS,
    TRIL,
    TRIPLES,
    Pair,
    angles,
    counts,
    scaled,
    stick_weights,
    tallies,
    turned,
    vector_at,
)
from benchmarks.exact import HALF, LOG_2PI, lgamma, log, log_choose, mp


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


def exponentiated(data):
    """Those data sets whose exponentials floats can hold."""
    return [list(map(math.exp, rows)) for rows in data if max(map(abs, rows)) < 700]


def of_logarithms(evidence):
    return lambda *m: evidence(*m[:-1], list(map(log, m[-1]))) - sum(map(log, m[-1]))


def gaussian_pairs(name, locations, mapped, unmapped):
    members = [(m, *scales) for m in locations for scales in PAIRS]
    yield Pair(
        name,
        "Normal",
        "scale",
        members,
        lambda m, s, scale: mapped(gaussian_rows(m + s, scale)),
        unmapped(location_evidence),
    )
    for prior in ("Gamma", "InverseGamma"):
        members = [(*shapes, m) for m in locations for shapes in PAIRS]
        yield Pair(
            name,
            prior,
            "loc",
            members,
            lambda a, b, m: mapped(gaussian_rows(m, (b / a) ** 0.5)),
            unmapped(spread_evidence),
        )
    for prior in ("NormalGamma", "NormalInverseGamma"):
        members = [(m, k, a, a) for m in locations for k, a in PAIRS]
        yield Pair(
            name, prior, "", members, lambda m, k, a, b: mapped(gaussian_rows(m, 1)), unmapped(e.normal_gamma_evidence)
        )


def vector_rows(loc, tril):
    """Data sets about `loc`, and others thirty deviations from it."""
    return [
        [
            vector_at(loc, tril, (offset + t, offset / 2 + u))
            for t, u in zip(angles(0), (1.2, 0.1, -0.9, 0.5), strict=True)
        ]
        for offset in (0, 30)
    ]


def scatter(rows, about):
    return sum((apart(x, about) * apart(x, about).T for x in rows), mp.zeros(2))


def average(rows):
    return [sum(column) / len(rows) for column in zip(*rows, strict=True)]


def vector_location_evidence(m, tril, noise, rows):
    n, mean, covariance = len(rows), average(rows), gram(noise)
    within = sum(log_gaussian(mean, covariance, x) for x in rows) - log_gaussian(mean, covariance / n, mean)
    return within + log_gaussian(m, gram(tril) + covariance / n, mean)


def scatter_evidence(power, df, tril, n, squares):
    """log E[(det Λ / 4π²)^(n/2) exp(−tr(Λ squares) / 2)], where Λ is Wishart with scale (L Lᵀ) ** power."""
    scale = gram(tril) ** power
    return wishart_normalizer(df + n, (scale**-1 + squares) ** -1) - wishart_normalizer(df, scale) - n * LOG_2PI


def matrix_pairs(spread, joint, power):
    def joint_evidence(m, k, df, tril, rows):
        n, mean = len(rows), average(rows)
        squares = scatter(rows, mean) + k * n / (k + n) * scatter([mean], m)
        return scatter_evidence(power, df, tril, n, squares) + log(k / (k + n))

    def tril(df, size):
        """Under which covariances are near `size` squared."""
        return scaled(TRIL, (size * df**0.5) ** -power)

    def rows(loc):
        """About the stated location, and about the origin however far that is."""
        return vector_rows(loc, TRIL) + vector_rows((0, 0), TRIL)[:1]

    places = [(1.5, -2.0), (1e4, -7e3), (1e9, -7e8)]
    yield Pair(
        "MultivariateNormal",
        spread,
        "loc",
        [(df, tril(df, size), m) for df in DEGREES for size in (1e-3, 1, 1e4) for m in places],
        lambda df, _, m: rows(m),
        lambda df, tril, m, rows: scatter_evidence(power, df, tril, len(rows), scatter(rows, m)),
    )
    yield Pair(
        "MultivariateNormal",
        joint,
        "",
        [(m, k, 1 + size, tril(1 + size, 1)) for k, size in COARSE_PAIRS for m in places],
        lambda m, *_: rows(m),
        joint_evidence,
    )


def category_counts(rows):
    return [rows.count(k) for k in range(3)]


def column_sums(rows):
    return list(map(sum, zip(*rows, strict=True)))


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
        lambda a, rows: e.log_urn(a, category_counts(rows)),
        True,
    ),
    Pair(
        "Multinomial",
        "Dirichlet",
        "total_count",
        list(product(TRIPLES, (10.0, 1e4, 1e15))),
        lambda a, n: four(tallies(n, a)),
        lambda a, n, rows: sum(log_choose(*x) for x in rows) + e.log_urn(a, column_sums(rows)),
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
    *gaussian_pairs("Normal", [1.5, 1e9], lambda rows: rows, lambda evidence: evidence),
    *gaussian_pairs("LogNormal", [1.5], exponentiated, of_logarithms),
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
    Pair(
        "Geometric",
        "Beta",
        "",
        PAIRS,
        lambda a, b: four(counts(b / a, b / a)),
        lambda a, b, rows: waiting_evidence(a, b, 1, rows),
        True,
    ),
    Pair(
        "Categorical",
        "GeneralizedDirichlet",
        "",
        STICKS,
        lambda a, b: four([0.0, 1.0, 2.0]),
        lambda a, b, rows: log_stick_urn(a, b, category_counts(rows)),
        True,
    ),
    Pair(
        "Multinomial",
        "GeneralizedDirichlet",
        "total_count",
        [(*shapes, n) for n in (10.0, 1e4, 1e15) for shapes in STICKS],
        lambda a, b, n: four(tallies(n, stick_weights(a, b))),
        lambda a, b, n, rows: sum(log_choose(*x) for x in rows) + log_stick_urn(a, b, column_sums(rows)),
        True,
    ),
    Pair(
        "Weibull",
        "InverseGamma",
        "concentration",
        [(*shapes, k) for shapes in PAIRS for k in (0.7, 30.0, 1e4)],
        lambda a, b, k: [[y ** (1 / k) for y in rows] for rows in near(b / a, 1)],
        lambda a, b, k, x: rate_evidence(a, b, 1, k, x),
    ),
    Pair(
        "Laplace",
        "InverseGamma",
        "loc",
        [(*shapes, m) for shapes in PAIRS for m in (1.5, 1e9)],
        lambda a, b, m: gaussian_rows(m, b / a),
        lambda a, b, m, rows: e.log_gamma_moment(a, b, len(rows), sum(abs(x - m) for x in rows)) - len(rows) * log(2),
    ),
    Pair(
        "MultivariateNormal",
        "MultivariateNormal",
        "scale_tril",
        [((m, -2.0), scaled(THIN, s), scaled(TRIL, t)) for m in (1.5, 1e9) for s, t in COARSE_PAIRS],
        lambda m, tril, noise: vector_rows(vector_at(m, tril, (1, -0.5)), noise),
        vector_location_evidence,
    ),
    *matrix_pairs("Wishart", "NormalWishart", 1),
    *matrix_pairs("InverseWishart", "NormalInverseWishart", -1),
]
