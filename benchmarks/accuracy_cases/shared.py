"""The form of a case, the sizes that are swept, and values to try at each."""

import math
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

from benchmarks import exact as e

SIZES = [1e-8, 1e-3, 0.7, 30.0, 1e4, 1e9, 1e15]
SINGLES, PAIRS = list(product(SIZES)), list(product(SIZES, SIZES))
SCALED = list(product(SIZES, [1e-8, 1e-3, 3.0, 1e15]))
CHANCES = [1e-15, 1e-8, 1e-3, 0.3, 0.999, 1 - 1e-12]
TRIALS = [1.0, 10.0, 1e4, 1e9, 1e15]
TRIPLES = [(a, b, 2 * b) for a, b in PAIRS]
# Powers of two, so that the shares sum to 1 exactly.
SHARES = [(1 - 3 * s, s, 2 * s) for s in (2.0**-50, 2.0**-27, 2.0**-9, 0.25)]
AXIS, TRIL = (0.6, 0.0, 0.8), ((1.5, 0.0), (0.375, 0.75))
LOCATED = list(product([1.5, 1e9], SIZES))
STICKS = [((a, b), (b, 2 * a)) for a, b in PAIRS]
# For laws whose references are long sums or integrals.
COARSE_PAIRS = list(product([1e-8, 0.7, 1e4, 1e15], repeat=2))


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
    #: A member's typical count, where that can be huge though every argument is of ordinary size.
    extent: Callable | None = None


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


def stick_weights(a, b):
    """Mean shares under a generalized Dirichlet."""
    left = b[0] / (a[0] + b[0])
    return a[0] / (a[0] + b[0]), left * a[1] / (a[1] + b[1]), left * b[1] / (a[1] + b[1])


def scaled(matrix, factor):
    return tuple(tuple(entry * factor for entry in row) for row in matrix)


def vector_at(loc, tril, z):
    """loc + L z."""
    return tuple(m + e.dot(row, z) for m, row in zip(loc, tril, strict=True))
