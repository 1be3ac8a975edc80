"""Gaussian vectors, the laws of their means and covariances, and their Student-t relatives, in two dimensions.

A matrix parameter is given by its triangular factor, which is what a law holds.
"""

import functools
import math

import numpy as np

from benchmarks import exact as e
from benchmarks.accuracy_cases.shared import (
    COARSE_PAIRS,
    LOCATED,
    PAIRS,
    SIZES,
    TRIL,
    Law,
    around,
    scaled,
    vector_at,
)
from benchmarks.exact import LOG_2PI, lgamma, log, mp, psi

SCORES = [(-30.0, 2.0), (-1.0, 0.4), (0.3, 4.0)]
THIN = ((1.0, 0.0), (1.0, 2.0**-9))  # a correlation of 0.999998
DEGREES = [1 + size for size in SIZES]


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


def gram(tril):
    return mp.matrix(tril) * mp.matrix(tril).T


def trace(matrix):
    return sum(matrix[i, i] for i in range(matrix.rows))


def log_det(matrix):
    return log(mp.det(matrix))


def squares(gap, rows, columns=None):
    """tr(gapᵀ R gap C) for a vector or a matrix, and the precisions of its rows and columns."""
    product = gap.T * rows * gap
    return trace(product if columns is None else product * columns)


def apart(x, y):
    return mp.matrix(x) - mp.matrix(y)


def log_gaussian(loc, covariance, x):
    return -(squares(apart(x, loc), covariance**-1) + log_det(covariance)) / 2 - LOG_2PI


def spread_kl(own, other):
    """Between Gaussians about one point, from their covariances."""
    return (trace(own * other**-1) - log_det(own) + log_det(other)) / 2 - 1


def gaussian(name, keywords, members, tril, vector=tuple, value=tuple):
    """`tril` gives the covariance's factor from the second argument; `vector` and `value` convert to and from ℝ²."""
    return Law(
        name,
        keywords,
        members,
        lambda m, s: [value(vector_at(vector(m), tril(s), z)) for z in SCORES],
        lambda m, s, x: log_gaussian(vector(m), gram(tril(s)), vector(x)),
        lambda m, s: log_det(gram(tril(s))) / 2 + LOG_2PI + 1,
        lambda m, s, n, t: (
            spread_kl(gram(tril(s)), gram(tril(t))) + squares(apart(vector(m), vector(n)), gram(tril(t)) ** -1) / 2
        ),
    )


def diagonal(first, second):
    return (first, 0), (0, second)


def complex_tril(scale):
    half = scale / (mp.sqrt(2) if isinstance(scale, mp.mpf) else math.sqrt(2))
    return diagonal(half, half)


def wishart_normalizer(df, s):
    return df / 2 * log(4 * mp.det(s)) + log(mp.pi) / 2 + lgamma(df / 2) + lgamma((df - 1) / 2)


def wishart_log_det(df, s):
    return log(4 * mp.det(s)) + psi(df / 2) + psi((df - 1) / 2)


def log_wishart(power, df, tril, x):
    """The density of X, where X ** power is Wishart with scale (L Lᵀ) ** power."""
    s, w = gram(tril) ** power, mp.matrix(x) ** power
    return (df - 3 * power) / 2 * log_det(w) - trace(s**-1 * w) / 2 - wishart_normalizer(df, s)


def wishart_entropy(power, df, tril):
    s = gram(tril) ** power
    return wishart_normalizer(df, s) + df - (df - 3 * power) / 2 * wishart_log_det(df, s)


def wishart_kl(power, df, tril, other, other_tril):
    if other <= 1:  # no such member
        return mp.nan
    s, t = gram(tril) ** power, gram(other_tril) ** power
    normalizers = wishart_normalizer(other, t) - wishart_normalizer(df, s)
    return normalizers + (df - other) / 2 * wishart_log_det(df, s) + df * (trace(t**-1 * s) / 2 - 1)


def matrices(power, df, tril):
    """Multiples of the typical matrix, and others of another shape."""
    (a, b), (_, c) = (np.array(tril) @ np.array(tril).T * df**power).tolist()
    return [x for y in around(1, df) for x in (((a * y, b / 30), (b / 30, c)), scaled(((a, b), (b, c)), y))]


def wishart(name, power):
    formulas = (functools.partial(formula, power) for formula in (matrices, log_wishart, wishart_entropy, wishart_kl))
    return Law(name, "df scale_tril", [(df, scaled(TRIL, s)) for df in DEGREES for s in (1, 2.0**-27)], *formulas)


def normal_wishart(name, power):
    def values(m, k, df, tril):
        return [
            (vector_at(m, np.linalg.cholesky(np.linalg.matrix_power(x, -power) / k).tolist(), SCORES[1]), x)
            for x in matrices(power, df, tril)[1::2]
        ]

    def kl(m, k, df, tril, n, j, *other):
        distance = j * df * squares(apart(m, n), gram(tril) ** power)
        return wishart_kl(power, df, tril, *other) + j / k - 1 - log(j / k) + distance / 2

    return Law(
        name,
        "loc kappa df scale_tril",
        [((1.5, -2.0), k, 1 + size, TRIL) for k, size in COARSE_PAIRS],
        values,
        lambda m, k, df, tril, x: (
            log_wishart(power, df, tril, x[1]) + log_gaussian(m, mp.matrix(x[1]) ** -power / k, x[0])
        ),
        lambda m, k, df, tril: (
            wishart_entropy(power, df, tril) + LOG_2PI + 1 - log(k) - wishart_log_det(df, gram(tril) ** power) / 2
        ),
        kl,
    )


def _regression_values(m, root, a, b):
    tril = np.linalg.inv(root).T.tolist()
    return [(vector_at(m, scaled(tril, y**-0.5), SCORES[1]), 1 / y) for y in around(a / b, a)]


def _regression_kl(m, root, a, b, n, other, c, d):
    return e.gamma_kl(a, b, c, d) + spread_kl(gram(other), gram(root)) + a / b * squares(apart(m, n), gram(other)) / 2


def _coefficients(m, root, columns, scores=SCORES[1:]):
    """A 2 × 2 Gaussian matrix at these scores, given the factor of its columns' covariance."""
    return tuple(map(tuple, (m + np.linalg.inv(root).T @ scores @ np.transpose(columns)).tolist()))


def _log_matrix_normal(m, root, df, tril, x):
    rows, columns = gram(root), mp.matrix(x[1])
    given = log_det(rows) - log_det(columns) - squares(apart(x[0], m), rows, columns**-1) / 2 - 2 * LOG_2PI
    return log_wishart(-1, df, tril, x[1]) + given


def _matrix_normal_kl(m, root, df, tril, n, other, *noise):
    distance = df * squares(apart(m, n), gram(other), gram(tril) ** -1)
    return wishart_kl(-1, df, tril, *noise) + 2 * spread_kl(gram(other), gram(root)) + distance / 2


def _matrix_student_normalizer(df, root, tril):
    gammas = sum(lgamma((df + j) / 2) - lgamma((df + j) / 2 + 1) for j in (0, 1))
    return log_det(gram(tril)) - log_det(gram(root)) + 2 * log(mp.pi) + gammas


def _log_matrix_student(df, m, root, tril, x):
    growth = log_det(gram(tril) + apart(x, m).T * gram(root) * apart(x, m)) - log_det(gram(tril))
    return -(df + 3) / 2 * growth - _matrix_student_normalizer(df, root, tril)


_VECTORS = [((m, -2.0), s) for m, s in LOCATED]
_MEAN = ((1.5, -2.0), (0.25, 3.0))
LAWS = [
    gaussian(
        "MultivariateNormal",
        "loc scale_tril",
        [(m, scaled(shape, s)) for m, s in _VECTORS for shape in (TRIL, THIN)],
        lambda tril: tril,
    ),
    gaussian("DiagonalNormal", "loc scale", [(m, (s, 3.0)) for m, s in _VECTORS], lambda s: diagonal(*s)),
    gaussian("IsotropicNormal", "loc scale", _VECTORS, lambda s: diagonal(s, s)),
    gaussian(
        "ComplexNormal",
        "loc scale",
        [(complex(*m), s) for m, s in _VECTORS],
        complex_tril,
        lambda z: (z.real, z.imag),
        lambda x: complex(*x),
    ),
    wishart("Wishart", 1),
    wishart("InverseWishart", -1),
    normal_gamma("NormalGamma", 1),
    normal_gamma("NormalInverseGamma", -1),
    normal_wishart("NormalWishart", 1),
    normal_wishart("NormalInverseWishart", -1),
    Law(
        "MultivariateNormalInverseGamma",
        "loc precision_tril alpha beta",
        [(_MEAN[0], scaled(TRIL, k**0.5), a, 3.0) for k, a in COARSE_PAIRS],
        _regression_values,
        lambda m, root, a, b, x: (
            e.log_gamma_density(a, b, 1 / x[1]) - 2 * log(x[1]) + log_gaussian(m, x[1] * gram(root) ** -1, x[0])
        ),
        lambda m, root, a, b: e.gamma_entropy(a, b) - 3 * (psi(a) - log(b)) + LOG_2PI + 1 - log_det(gram(root)) / 2,
        _regression_kl,
    ),
    Law(
        "MatrixNormalInverseWishart",
        "loc precision_tril df scale_tril",
        [(_MEAN, scaled(TRIL, k**0.5), 1 + size, TRIL) for k, size in COARSE_PAIRS],
        lambda m, root, df, tril: [
            (_coefficients(m, root, np.linalg.cholesky(x)), x) for x in matrices(-1, df, tril)[1::2]
        ],
        _log_matrix_normal,
        lambda m, root, df, tril: (
            wishart_entropy(-1, df, tril)
            + 2 * (LOG_2PI + 1)
            - log_det(gram(root))
            - wishart_log_det(df, gram(tril) ** -1)
        ),
        _matrix_normal_kl,
    ),
    Law(
        "MultivariateStudentT",
        "df loc scale_tril",
        [(df, m, scaled(TRIL, s)) for df in SIZES for m, s in _VECTORS[::3]],
        lambda df, m, tril: [vector_at(m, tril, z) for z in (*SCORES, (1e200, -1e180))],
        lambda df, m, tril, x: (
            -(df / 2 + 1) * log(1 + squares(apart(x, m), gram(tril) ** -1) / df) - log_det(gram(tril)) / 2 - LOG_2PI
        ),
        lambda df, m, tril: 1 + 2 / df + log_det(gram(tril)) / 2 + LOG_2PI,
    ),
    Law(
        "MatrixStudentT",
        "df loc precision_tril scale_tril",
        [(df, _MEAN, scaled(TRIL, k**0.5), TRIL) for k, df in COARSE_PAIRS],
        lambda df, m, root, tril: [_coefficients(m, root, scaled(tril, df**-0.5), z) for z in (SCORES[:2], SCORES[1:])],
        _log_matrix_student,
        lambda df, m, root, tril: (df + 3) * (1 / df + 1 / (df + 1)) + _matrix_student_normalizer(df, root, tril),
    ),
]
