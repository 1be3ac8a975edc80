"""Laws of shares, directions and correlations."""

import functools
from itertools import product

from benchmarks import exact as e
from benchmarks.accuracy_cases.shared import (
    AXIS,
    COARSE_PAIRS,
    PAIRS,
    SINGLES,
    SIZES,
    STICKS,
    TRIPLES,
    Law,
    angles,
    around,
    simplex_points,
    turned,
)
from benchmarks.exact import HALF, exp, log, log_beta, mp, psi


def angle_cdf(density, angle):
    """For a density that is even about 0."""
    beyond = e.integral(density, abs(angle), mp.pi)
    return beyond if angle < 0 else 1 - beyond


def log_compound(d, a, b, cosine):
    return (
        e.sphere_partition(d, mp.sqrt(a * a + b * b + 2 * a * b * cosine))
        - e.sphere_partition(d, a)
        - e.sphere_partition(d, b)
    )


def log_compound_angle(a, b, angle):
    return log_compound(2, a, b, mp.cos(angle))


def stick_points(a, b):
    points = [
        (a[0] * factor, b[0] * a[1] / (a[1] + b[1]), b[0] * b[1] / (a[1] + b[1])) for factor in around(1, min(*a, *b))
    ]
    return [tuple(part / sum(x) for part in x) for x in points]


def log_sticks(a, b, x):
    x = e.unit_sum(x)
    return sum(e.log_dirichlet([a[k], b[k]], [x[k], sum(x[k + 1 :])]) - log(sum(x[k:])) for k in range(2))


LAWS = [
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
        "GeneralizedDirichlet",
        "alpha beta",
        STICKS,
        stick_points,
        log_sticks,
        lambda a, b: sum(map(e.dirichlet_entropy, zip(a, b, strict=True))) + psi(b[0]) - psi(a[0] + b[0]),
        lambda a, b, c, d: sum(e.dirichlet_kl([a[k], b[k]], [c[k], d[k]]) for k in range(2)),
    ),
    Law(
        "VonMises",
        "loc concentration",
        list(product([0.5], SIZES)),
        lambda m, k: [m + t for t in angles(k)],
        lambda m, k, x: k * mp.cos(x - m) - e.sphere_partition(2, k),
        lambda m, k: e.sphere_partition(2, k) - k * e.sphere_cosine(2, k),
        lambda m, k, n, c: e.sphere_kl(2, k, c, mp.cos(m - n)),
        lambda m, k, x: angle_cdf(lambda t: exp(k * mp.cos(t) - e.sphere_partition(2, k)), x - m),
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
        "CompoundVonMises",
        "loc loc_concentration concentration",
        [(0.5, *both) for both in COARSE_PAIRS],
        lambda m, a, b: [m + t for t in angles(min(a, b))],
        lambda m, a, b, x: log_compound_angle(a, b, x - m),
        lambda m, a, b: 2 * e.integral(e.surprise(functools.partial(log_compound_angle, a, b)), 0, mp.pi),
        cdf=lambda m, a, b, x: angle_cdf(lambda t: exp(log_compound_angle(a, b, t)), x - m),
    ),
    Law(
        "CompoundVonMisesFisher",
        "loc loc_concentration concentration",
        [(AXIS, *both) for both in PAIRS],
        lambda m, a, b: list(map(turned, angles(min(a, b)))),
        lambda m, a, b, x: log_compound(3, a, b, e.dot(e.unit_length(m), e.unit_length(x))),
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
]
