"""Textbook formulas in mpmath, at a precision that outlasts their cancellation. The tests use them too."""

import functools
import itertools

import mpmath
import numpy as np

mp = mpmath.mp.clone()
mp.dps = 90
log, lgamma, psi, exp = mp.log, functools.lru_cache(1024)(mp.loggamma), mp.digamma, mp.exp
HALF, LOG_2PI = mp.mpf(0.5), log(2 * mp.pi)
_RULE = list(zip(*(part.tolist() for part in np.polynomial.legendre.leggauss(12)), strict=True))
_HEAD = 40
_GREGORY = [sum(w / 2 * mp.binomial((u + 1) / 2, k) for u, w in _RULE) for k in range(1, 13)]


def lifted(value):
    """A float, or nested sequences of them, as exact numbers."""
    return [lifted(part) for part in value] if isinstance(value, list | tuple) else mp.mpmathify(value)


def unit_sum(x):
    total = sum(x)
    return [part / total for part in x]


def dot(x, y):
    return sum(a * b for a, b in zip(x, y, strict=True))


def unit_length(x):
    length = mp.sqrt(dot(x, x))
    return [part / length for part in x]


def log_beta(*a):
    return sum(map(lgamma, a)) - lgamma(sum(a))


def log_choose(*x):
    """The log of the number of ways to arrange these counts."""
    return lgamma(sum(x) + 1) - sum(lgamma(part + 1) for part in x)


def _odds_cdf(a, b, odds):
    """The mass of a Beta below these odds, which are not far above the mean's."""
    normalizer, start = log_beta(a, b), log(odds)

    def density(t):
        return exp(a * t - (a + b) * log(1 + exp(t)) - normalizer)

    x = odds / (1 + odds)
    if min(a, b) > 1e5:  # nearly Gaussian in the log odds
        width = 2 / (mp.sqrt(a * b / (a + b)) + abs(a - (a + b) * x))
        return width * sum(w * density(start - width * (2 * k + 1 + u)) for k in range(10) for u, w in _RULE)
    fraction, c, d, k = mp.mpf(1), mp.mpf(1), mp.mpf(0), 0  # DLMF 8.17.22, by Lentz's method
    while k < 4 or abs(c * d - 1) > 1e-70:
        k += 1
        m = k // 2
        term = (-(a + m) * (a + b + m) if k % 2 else m * (b - m)) * x / ((a + k - 1) * (a + k))
        c, d = 1 + term / c, 1 / (1 + term * d)
        fraction *= c * d
    return density(start) / a / fraction


def odds_tails(a, b, odds):
    """The masses of a Beta below and above x, where x / (1 − x) is `odds`."""
    if odds * (b + 1) < a + 1:
        return (lower := _odds_cdf(a, b, odds)), 1 - lower
    return 1 - (upper := _odds_cdf(b, a, 1 / odds)), upper


def gamma_tails(a, x):
    """A Gamma is a Beta whose other shape is endless. mpmath's own function does not converge at a huge shape."""
    if a <= 1e5:
        upper = mp.gammainc(a, x, regularized=True) if x > a + 1 else None
        return (1 - upper, upper) if upper is not None else (lower := mp.gammainc(a, 0, x, regularized=True), 1 - lower)
    return odds_tails(a, mp.mpf(1e40), x / 1e40)


def normal_cdf(z):
    return mp.ncdf(z) if abs(z) < 1e4 else mp.mpf(z > 0)


def student_cdf(df, z):
    beyond = odds_tails(df / 2, HALF, df / (z * z))[0] / 2 if z else HALF
    return beyond if z < 0 else 1 - beyond


def log_normal(loc, scale, x):
    return -(((x - loc) / scale) ** 2 + LOG_2PI) / 2 - log(scale)


def normal_kl(m, s, n, t):
    return log(t / s) + (s * s + (m - n) ** 2) / (2 * t * t) - HALF


def log_student(df, z):
    return -(df + 1) / 2 * log(1 + z * z / df) - log_beta(df / 2, HALF) - log(df) / 2


def log_gamma_density(a, b, x):
    return a * log(b * x) - b * x - lgamma(a) - log(x)


def gamma_entropy(a, b):
    return a - log(b) + lgamma(a) + (1 - a) * psi(a)


def gamma_kl(a, b, c, d):
    return (a - c) * psi(a) - lgamma(a) + lgamma(c) + c * log(b / d) + a * (d - b) / b


def log_beta_prime(a, b, x):
    return (a - 1) * log(x) - (a + b) * log(1 + x) - log_beta(a, b)


def log_dirichlet(a, x):
    return dot([part - 1 for part in a], map(log, unit_sum(x))) - log_beta(*a)


def dirichlet_means(a):
    return [psi(part) - psi(sum(a)) for part in a]


def dirichlet_entropy(a):
    return log_beta(*a) - dot([part - 1 for part in a], dirichlet_means(a))


def dirichlet_kl(a, c):
    return log_beta(*c) - log_beta(*a) + dot(a, dirichlet_means(a)) - dot(c, dirichlet_means(a))


def log_urn(a, x):
    """The log chance of one sequence with these counts, under a Dirichlet."""
    return log_beta(*(part + count for part, count in zip(a, x, strict=True))) - log_beta(*a)


def shares_kl(p, q):
    return sum(a * log(a / b) for a, b in zip(unit_sum(p), unit_sum(q), strict=True))


def count_entropy(log_mass, variance, mean, high=mp.inf):
    """A sum over the counts that matter, or the Gaussian limit, which is off by less than 1 / variance."""
    if variance > 1e10:
        return (LOG_2PI + 1 + log(variance)) / 2
    stride = max(int(mp.sqrt(variance) / 2), 1) if variance > 200 else 1
    reach = int((10 * mp.sqrt(variance) + 12) / stride)
    counts = (mp.nint(mean) + stride * k for k in range(-reach, reach + 1))
    return -stride * sum(exp(term) * term for term in (log_mass(x) for x in counts if 0 <= x <= high))


def surprise(log_density):
    """The integrand of an entropy."""
    return lambda x: -(value := log_density(x)) * exp(value)


def panel(f, low, high):
    return (high - low) / 2 * sum(w * f((low + high + (high - low) * u) / 2) for u, w in _RULE)


def integral(f, start, stop, guide=None, stretch=None):
    """|∫ f| from a start at or past the peak of `guide`, in panels as wide as that allows, until nothing is left.

    `stretch` is a pair of maps: from x to the coordinate that panels are laid in, and from that to x and its slope.
    """
    into, back = stretch or (lambda x: x, lambda t: (t, 1))

    def along(g, t):
        x, slope = back(t)
        return g(x) * slope

    t, end, found, nudge = into(start), into(stop), 0, mp.mpf(1e-20)
    side = 1 if end > t else -1
    while t != end:
        before, here, after = (log(abs(along(guide or f, t + k * nudge))) for k in (-1, 0, 1))
        if here + log(min(abs(end - t), 200)) < log(abs(found)) - 45 and _is_spent(guide or f, stop, found):
            break
        pace = (abs(after - before) / 2 + 2 * mp.sqrt(abs(after + before - 2 * here))) / nudge
        step = 5 / max(pace, 2.5 if stretch else 8)
        reached = end if step > abs(end - t) else t + side * step
        found, t = found + side * panel(functools.partial(along, f), t, reached), reached
    return found


def _is_spent(f, stop, found):
    """Whether there is no second peak at the far end."""
    return mp.isinf(stop) or abs(f(stop)) < 1e-20 * abs(found)


def _gregory(values):
    """A sum from the first of these values on, less the integral from there."""
    correction = 0
    for coefficient in _GREGORY:
        correction, values = correction + coefficient * values[0], [b - a for a, b in itertools.pairwise(values)]
    return correction


def total(f, start, stop, high=mp.inf, guide=None):
    """Σ f over the whole numbers from a start at or past the peak to `stop`, for an f that is smooth on [0, high].

    Terms near the two ends are added one by one, and the rest by Gregory's formula.
    """
    side, found = 1 if stop > start else -1, 0
    if abs(stop - start) <= 2 * (_HEAD + len(_GREGORY)):
        return sum(f(start + side * k) for k in range(int(abs(stop - start)) + 1))
    for end, step in ((start, side), (stop, -side)):
        if mp.isfinite(end) and not (end == stop and _is_spent(guide or f, stop, found)):
            values = [f(end + step * k) for k in range(_HEAD + len(_GREGORY))]
            found += sum(values[:_HEAD]) + _gregory(values[_HEAD:])
            if end == start and abs(values[-1]) < 1e-60 * abs(found) and _is_spent(guide or f, stop, found):
                return found

    def back(t):
        x = exp(t) if mp.isinf(high) else (high + 2) / (1 + exp(-t))
        return x - 1, x * (1 - x / (high + 2))

    stretch = (lambda x: log(x + 1) - (0 if mp.isinf(high) else log(high + 1 - x))), back
    return found + integral(f, start + side * _HEAD, stop - side * _HEAD, guide, stretch)


def total_about(f, peak, low, high, end=None, guide=None):
    """Σ f from `low` to `high`, outwards from the peak. `end` is the support's, where that is not `high`."""
    peak, end = mp.floor(peak), high if end is None else end
    return total(f, peak, low, end, guide) + (total(f, peak + 1, high, end, guide) if peak < high else 0)


def mean_of(f, log_mass, peak, high):
    """E[f(x)] on 0, …, `high`. f may cross zero, so the panels follow the mass."""
    return total_about(
        lambda x: exp(log_mass(x)) * f(x), peak, 0, high, guide=lambda x: exp(log_mass(x)) * mp.hypot(1, f(x))
    )


@functools.lru_cache(64)
def sphere_partition(d, kappa):
    kappa, order = mp.mpf(kappa), mp.mpf(d) / 2 - 1
    return log((2 * mp.pi) ** (order + 1) * mp.besseli(order, kappa, maxterms=10**6) / kappa**order)


def sphere_cosine(d, kappa):
    return mp.besseli(d / 2, kappa, maxterms=10**6) / mp.besseli(d / 2 - 1, kappa, maxterms=10**6)


def sphere_kl(d, kappa, other, cosine):
    return sphere_partition(d, other) - sphere_partition(d, kappa) - (other * cosine - kappa) * sphere_cosine(d, kappa)


def sphere_evidence(loc, strength, kappa, rows):
    d, rows = len(loc), list(map(unit_length, rows))
    pull = [strength * m + kappa * sum(column) for m, *column in zip(unit_length(loc), *rows, strict=True)]
    after = sphere_partition(d, mp.sqrt(dot(pull, pull)))
    return after - sphere_partition(d, strength) - len(rows) * sphere_partition(d, kappa)


def log_gamma_moment(a, b, power, decay):
    """log E[λ^power exp(−decay λ)] under a Gamma."""
    return lgamma(a + power) - lgamma(a) + a * log(b) - (a + power) * log(b + decay)


def normal_gamma_evidence(loc, kappa, a, b, rows):
    n, mean = len(rows), sum(rows) / len(rows)
    squares = sum((x - mean) ** 2 for x in rows) + kappa * n / (kappa + n) * (mean - loc) ** 2
    return log_gamma_moment(a, b, n * HALF, squares / 2) + (log(kappa / (kappa + n)) - n * LOG_2PI) / 2
