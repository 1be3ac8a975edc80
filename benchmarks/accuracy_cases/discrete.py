"""Laws of counts."""

import functools
from itertools import product

from benchmarks import exact as e
from benchmarks.accuracy_cases.shared import (
    CHANCES,
    COARSE_PAIRS,
    PAIRS,
    SHARES,
    SINGLES,
    SIZES,
    STICKS,
    TRIALS,
    TRIPLES,
    Law,
    counts,
    stick_weights,
    tallies,
)
from benchmarks.exact import exp, lgamma, log, log_choose, mp


def log_binomial(n, p, x):
    return log_choose(x, n - x) + x * log(p) + (n - x) * log(1 - p)


def log_poisson(m, x):
    return x * log(m) - m - lgamma(x + 1)


def chance_kl(p, q):
    return e.shares_kl([p, 1 - p], [q, 1 - q])


def log_negative_binomial(r, p, x):
    return log_choose(r - 1, x) + r * log(p) + x * log(1 - p)


def negative_binomial_entropy(r, p):
    return e.total_about(
        e.surprise(functools.partial(log_negative_binomial, r, p)), max(r - 1, 0) * (1 - p) / p, 0, mp.inf
    )


def log_logarithmic(p, x):
    return x * log(p) - log(x) - log(-log(1 - p))


def multinomial_entropy(n, p):
    """−log p is a sum over the counts, so its mean needs only their marginals."""

    def share(chance):
        mean = n * chance
        # The term less its tangent at the mean is small, and the tangent's mean is known.
        bend = _bend(lambda x: lgamma(x + 1), mean)
        return (
            lgamma(mean + 1) - mean * log(chance) + e.mean_of(bend, functools.partial(log_binomial, n, chance), mean, n)
        )

    return sum(map(share, p)) - lgamma(n + 1)


def _bend(f, x):
    """f less a line that touches it at x."""
    value, slope = f(x), f(x + 1) - f(x)
    return lambda y: f(y) - value - slope * (y - x)


def coarse(formula):
    """A formula that takes long, for only those members whose two shapes are on the coarse grid."""
    return lambda n, a, b, *x: formula(n, a, b, *x) if (a, b) in COARSE_PAIRS else mp.nan


def log_beta_binomial(n, a, b, x):
    return log_choose(x, n - x) + e.log_urn([a, b], [x, n - x])


def _beta_binomial_peak(n, a, b):
    return n * a / (a + b) if min(a, b) > 1 else n * (a > b)


def beta_binomial_entropy(n, a, b):
    return e.total_about(e.surprise(functools.partial(log_beta_binomial, n, a, b)), _beta_binomial_peak(n, a, b), 0, n)


def beta_binomial_cdf(n, a, b, x):
    def mass(k):
        return exp(log_beta_binomial(n, a, b, k))

    return e.total_about(mass, min(x, _beta_binomial_peak(n, a, b)), 0, x, n)


def log_beta_negative_binomial(r, a, b, x):
    return log_choose(r - 1, x) + e.log_urn([a, b], [r, x])


def _beta_negative_binomial_peak(r, a, b):
    return max(r - 1, 0) * max(b - 1, 0) / (a + 1)


def beta_negative_binomial_entropy(r, a, b):
    """Far enough out, the mass is a power of x."""
    log_mass, far = functools.partial(log_beta_negative_binomial, r, a, b), mp.nint(1e15 * (r + 1) * (b + 1))
    beyond = far * exp(log_mass(far)) / a * (1 + 1 / a - log_mass(far))
    return e.total_about(e.surprise(log_mass), _beta_negative_binomial_peak(r, a, b), 0, far, mp.inf) + beyond


def beta_negative_binomial_cdf(r, a, b, x):
    def mass(k):
        return exp(log_beta_negative_binomial(r, a, b, k))

    return e.total_about(mass, min(x, _beta_negative_binomial_peak(r, a, b)), 0, x, mp.inf)


def urn_entropy(n, a):
    if tuple(a[:2]) not in COARSE_PAIRS:
        return mp.nan

    def share(own):
        def term(x):
            return lgamma(x + 1) - lgamma(own + x) + lgamma(own)

        rest, mean = sum(a) - own, n * own / sum(a)
        if min(own, rest) > 1:
            level, spread = term(mean), _bend(term, mean)
        else:  # the mass is at the ends, so take the chord away
            level, spread = term(n) * mean / n, lambda x: term(x) - term(n) * x / n
        return level + e.mean_of(
            spread, functools.partial(log_beta_binomial, n, own, rest), _beta_binomial_peak(n, own, rest), n
        )

    return sum(map(share, a)) - lgamma(n + 1) + lgamma(sum(a) + n) - lgamma(sum(a))


def log_stick_urn(a, b, x):
    return sum(e.log_urn([a[k], b[k]], [x[k], sum(x[k + 1 :])]) for k in range(len(a)))


def _peak_count(rate, dispersion):
    return mp.floor(rate ** (1 / dispersion))


@functools.cache
def _conway_maxwell_partition(rate, dispersion):
    """The log of the normaliser. It is NaN for members whose counts are beyond 2⁵³."""
    if (peak := _peak_count(rate, dispersion)) > 9e15:
        return mp.nan
    return log(e.total_about(lambda x: exp(x * log(rate) - dispersion * lgamma(x + 1)), peak, 0, mp.inf))


def log_conway_maxwell(rate, dispersion, x):
    return x * log(rate) - dispersion * lgamma(x + 1) - _conway_maxwell_partition(rate, dispersion)


def conway_maxwell_kl(rate, dispersion, *other):
    """Near members sum the deviance, which the normalisers' errors move only to second order."""
    if mp.isnan(_conway_maxwell_partition(*other)):
        return mp.nan

    def gap(x):
        return log_conway_maxwell(*other, x) - log_conway_maxwell(rate, dispersion, x)

    count, factorial = _conway_maxwell_means(rate, dispersion)
    direct = (other[1] - dispersion) * factorial - log(other[0] / rate) * count - gap(0)
    return direct if direct > 1e-2 else _conway_maxwell_mean(rate, dispersion, lambda x: mp.expm1(d := gap(x)) - d)


def _conway_maxwell_mean(rate, dispersion, f):
    return e.mean_of(f, functools.partial(log_conway_maxwell, rate, dispersion), _peak_count(rate, dispersion), mp.inf)


@functools.cache
def _conway_maxwell_means(rate, dispersion):
    """E[x] and E[log x!], each by way of its small distance from a line through the peak."""
    peak = _peak_count(rate, dispersion)
    shift, bend = (
        _conway_maxwell_mean(rate, dispersion, f) for f in (lambda x: x - peak, _bend(lambda x: lgamma(x + 1), peak))
    )
    return peak + shift, lgamma(peak + 1) + log(peak + 1) * shift + bend


def conway_maxwell_cdf(rate, dispersion, x):
    return e.total_about(
        lambda k: exp(log_conway_maxwell(rate, dispersion, k)), min(x, _peak_count(rate, dispersion)), 0, x, mp.inf
    )


def conway_maxwell_counts(rate, dispersion):
    peak = rate ** (1 / dispersion)
    return counts(peak, (peak + 1) / dispersion, 9e15)


LAWS = [
    Law(
        "Bernoulli",
        "probs",
        list(product(CHANCES)),
        lambda p: [0.0, 1.0],
        lambda p, x: log(p if x else 1 - p),
        lambda p: -p * log(p) - (1 - p) * log(1 - p),
        chance_kl,
        lambda p, x: 1 if x else 1 - p,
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
        lambda p, x: sum(p[: int(x) + 1]),
        discrete=True,
    ),
    Law(
        "Multinomial",
        "total_count probs",
        list(product(TRIALS, SHARES)),
        tallies,
        lambda n, p, x: log_choose(*x) + e.dot(x, map(log, p)),
        multinomial_entropy,
        lambda n, p, _, q: n * e.shares_kl(p, q),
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
        log_negative_binomial,
        negative_binomial_entropy,
        lambda r, p, _, q: r / p * chance_kl(p, q),
        lambda r, p, x: e.odds_tails(r, x + 1, p / (1 - p))[0],
        known="successes",
        discrete=True,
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
        log_logarithmic,
        lambda p: e.total_about(e.surprise(functools.partial(log_logarithmic, p)), 1, 1, mp.inf),
        lambda p, q: log(log(1 - q) / log(1 - p)) - log(p / q) * p / (1 - p) / log(1 - p),
        lambda p, x: 1 - e.total(lambda k: exp(log_logarithmic(p, k)), x + 1, mp.inf),
        discrete=True,
    ),
    Law(
        "BetaNegativeBinomial",
        "successes alpha beta",
        [(r, *shapes) for r in (1e-8, 4.0, 1e15) for shapes in PAIRS],
        lambda r, a, b: counts(r * b / a, r * b / a),
        log_beta_negative_binomial,
        coarse(beta_negative_binomial_entropy),
        cdf=coarse(beta_negative_binomial_cdf),
        discrete=True,
    ),
    Law(
        "BetaBinomial",
        "total_count alpha beta",
        [(n, *shapes) for n in (10.0, 1e4, 1e15) for shapes in PAIRS],
        lambda n, a, b: counts(n * a / (a + b), n * a * b / (a + b) ** 2, n),
        log_beta_binomial,
        coarse(beta_binomial_entropy),
        cdf=coarse(beta_binomial_cdf),
        discrete=True,
    ),
    Law(
        "DirichletMultinomial",
        "total_count concentration",
        list(product((10.0, 1e4, 1e15), TRIPLES)),
        tallies,
        lambda n, a, x: log_choose(*x) + e.log_urn(a, x),
        urn_entropy,
        discrete=True,
    ),
    Law(
        "GeneralizedDirichletMultinomial",
        "total_count alpha beta",
        [(n, *shapes) for n in (10.0, 1e4, 1e15) for shapes in STICKS],
        lambda n, a, b: tallies(n, stick_weights(a, b)),
        lambda n, a, b, x: log_choose(*x) + log_stick_urn(a, b, x),
        discrete=True,
    ),
    Law(
        "ConwayMaxwellPoisson",
        "rate dispersion",
        [
            *product([1e-8, 1e-3, 0.7], [1e-8, 1e-3, 0.7, 1e4, 1e15]),
            *((m**v, v) for m in SIZES[3:] for v in (1e-3, 0.7, 9.0)),
        ],
        conway_maxwell_counts,
        log_conway_maxwell,
        lambda m, v: e.total_about(
            e.surprise(functools.partial(log_conway_maxwell, m, v)), _peak_count(m, v), 0, mp.inf
        ),
        conway_maxwell_kl,
        conway_maxwell_cdf,
        discrete=True,
        extent=lambda m, v: max(m ** (1 / v), 1),
    ),
]
