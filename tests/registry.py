"""Every family, law and conjugate pair, as plain data that feeds the table-driven tests and the benchmarks.

An entry names its class, draws lopsided parameters, and gives an independent reference for one member: SciPy's
frozen distribution, or else an object with the same method names made from a textbook formula.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
from scipy import special, stats

import expfam as ef

SIZE = 3  # the length of vectors


def uniform(low, high, *event):
    return lambda rng, batch: rng.uniform(low, high, (*batch, *event))


def shares(rng, batch):
    return rng.dirichlet([2.0, 7.0, 4.0], batch)


def direction(rng, batch):
    vector = rng.normal(size=(*batch, SIZE))
    return vector / np.linalg.norm(vector, axis=-1, keepdims=True)


def matrix(size=SIZE):
    """Positive definite, with unequal variances and no zero off the diagonal."""

    def draw(rng, batch):
        factor = np.tril(rng.uniform(0.2, 0.7, (*batch, size, size)) * rng.choice([-1, 1], (*batch, size, size)), -1)
        factor = factor + np.eye(size) * rng.uniform(0.7, 1.6, (*batch, size, 1))
        return factor @ np.swapaxes(factor, -1, -2)

    return draw


def complex_number(rng, batch):
    return rng.uniform(0.5, 2, batch) + 1j * rng.uniform(-3, -1, batch)


chance, location, spread = uniform(0.15, 0.4), uniform(0.4, 1.7), uniform(1.3, 2.9)
small, large, vector = uniform(1.4, 2.6), uniform(5.2, 8.5), uniform(-2, 3, SIZE)


@dataclass(frozen=True)
class Law:
    """`free` draws each estimated parameter, `known` holds the others, and `reference` takes them all by name."""

    name: str
    free: dict[str, Callable]
    reference: Callable
    known: dict = field(default_factory=dict)
    exponential: bool = True
    #: The constructor, where the parameters above are not simply the class's own.
    build: Callable | None = None

    @property
    def cls(self):
        return getattr(ef, self.name)

    def draw(self, rng, batch=()):
        """Valid values of the free parameters, for a batch of that shape."""
        return {name: np.asarray(draw(rng, batch)) for name, draw in self.free.items()}

    def make(self, parameters):
        return (self.build or self.cls)(**{**self.known, **parameters})

    def peer(self, parameters):
        return self.reference(**{**self.known, **parameters})

    def log_prob(self, parameters, x):
        """The reference's log density, for one member and one value."""
        peer = self.peer(parameters)
        return float(np.squeeze((peer.logpmf if hasattr(peer, "logpmf") else peer.logpdf)(x)))


def formula(logpdf, **methods):
    return SimpleNamespace(logpdf=logpdf, **methods)


def table(masses):
    return stats.rv_discrete(values=(np.arange(len(masses)), masses / masses.sum()))


def conway_maxwell_poisson(rate, dispersion):
    k = np.arange(150)
    log_masses = special.log_softmax(k * np.log(rate) - dispersion * special.gammaln(k + 1))
    return formula(lambda x: log_masses[int(x)], mean=k @ np.exp(log_masses))


def continuous_bernoulli(probs):
    """For a chance below ½ it is an exponential law cut off at 1."""
    rate = -special.logit(probs)
    return stats.truncexpon(rate, scale=1 / rate)


def generalized_dirichlet(alpha, beta):
    """Independent Beta shares of what is left of a stick."""

    def logpdf(x):
        left = 1 - np.append(0, np.cumsum(x[:-2]))
        return np.sum(stats.beta(alpha, beta).logpdf(x[:-1] / left) - np.log(left))

    def rvs(random_state):
        taken = random_state.beta(alpha, beta)
        return np.append(taken, 1) * np.append(1, np.cumprod(1 - taken))

    return formula(logpdf, rvs=rvs)


def von_mises(loc, concentration):
    peer = stats.vonmises(concentration, loc)
    return formula(peer.logpdf, entropy=peer.entropy, rvs=peer.rvs)


def complex_normal(loc, scale):
    """Circular, with E|z − loc|² = scale²."""
    parts = stats.multivariate_normal([loc.real, loc.imag], scale**2 / 2)
    return formula(lambda z: parts.logpdf([z.real, z.imag]), entropy=parts.entropy)


def inverse_wishart(df, scale):
    """SciPy 1.17's entropy is too high by (d² − 1) / 2 × log 2, so it comes from the Wishart's, by the Jacobian."""
    peer, d = stats.invwishart(float(df), scale), len(scale)
    mean_log_det = special.digamma((df - np.arange(d)) / 2).sum() - np.linalg.slogdet(scale / 2)[1]
    entropy = stats.wishart(float(df), np.linalg.inv(scale)).entropy() - (d + 1) * mean_log_det
    return formula(peer.logpdf, mean=peer.mean, var=peer.var, entropy=entropy, rvs=peer.rvs)


def lkj(dimension, concentration):
    """Lewandowski, Kurowicka and Joe (2009), equation 16."""
    rest = dimension - np.arange(1, dimension)
    shape = concentration + (rest - 1) / 2
    log_volume = np.sum(rest * ((2 * concentration - 2 + rest) * np.log(2) + special.betaln(shape, shape)))
    return formula(lambda x: (concentration - 1) * np.linalg.slogdet(x)[1] - log_volume)


def joint(spread_law, location_given):
    """Pairs (location, spread), from the spread's law and the location's given the spread."""

    def rvs(random_state):
        value = spread_law.rvs(random_state=random_state)
        return location_given(value).rvs(random_state=random_state), value

    return formula(lambda x: spread_law.logpdf(x[1]) + location_given(x[1]).logpdf(x[0]), rvs=rvs)


def gamma(concentration, rate):
    return stats.gamma(concentration, scale=1 / rate)


def normal_gamma(loc, kappa, alpha, beta):
    return joint(gamma(alpha, beta), lambda precision: stats.norm(loc, (kappa * precision) ** -0.5))


def normal_inverse_gamma(loc, kappa, alpha, beta):
    return joint(stats.invgamma(alpha, scale=beta), lambda variance: stats.norm(loc, np.sqrt(variance / kappa)))


def normal_wishart(loc, kappa, df, scale):
    return joint(stats.wishart(float(df), scale), lambda p: stats.multivariate_normal(loc, np.linalg.inv(kappa * p)))


def normal_inverse_wishart(loc, kappa, df, scale):
    return joint(stats.invwishart(float(df), scale), lambda c: stats.multivariate_normal(loc, c / kappa))


def multivariate_normal_inverse_gamma(loc, precision_matrix, alpha, beta):
    covariance = np.linalg.inv(precision_matrix)
    return joint(stats.invgamma(alpha, scale=beta), lambda v: stats.multivariate_normal(loc, v * covariance))


def matrix_normal_inverse_wishart(loc, precision_matrix, df, scale):
    rows = np.linalg.inv(precision_matrix)
    return joint(stats.invwishart(float(df), scale), lambda columns: stats.matrix_normal(loc, rows, columns))


def normal_mixture(weights, loc, scale):
    parts = [stats.Normal(mu=mu, sigma=sigma) for mu, sigma in zip(loc, scale, strict=True)]
    peer = stats.Mixture(parts, weights=weights / weights.sum())
    return formula(peer.logpdf, mean=peer.mean, var=peer.variance, cdf=peer.cdf)


def image(base, to_base, from_base, log_slope):
    """The law of x where the increasing function `to_base(x)` follows `base`."""
    return formula(
        lambda x: base.logpdf(to_base(x)) + log_slope(x),
        cdf=lambda x: base.cdf(to_base(x)),
        ppf=lambda q: from_base(base.ppf(q)),
    )


def exponential_of(base, unit=1.0):
    return image(base, lambda x: np.log(x / unit), lambda y: unit * np.exp(y), lambda x: -np.log(x))


def generalized_beta_prime(alpha, beta, scale, power):
    return image(
        stats.betaprime(alpha, beta),
        lambda x: (x / scale) ** power,
        lambda y: scale * y ** (1 / power),
        lambda x: np.log(power / x) + power * np.log(x / scale),
    )


def double_lomax(concentration, loc, scale):
    distance = stats.lomax(concentration, scale=scale)
    return formula(lambda x: distance.logpdf(abs(x - loc)) - np.log(2), mean=loc, var=lambda: distance.moment(2))


def generalized_dirichlet_multinomial(total_count, alpha, beta):
    def logpdf(x):
        return np.sum(stats.betabinom(total_count - np.append(0, np.cumsum(x[:-2])), alpha, beta).logpmf(x[:-1]))

    return formula(logpdf)


def compound_von_mises_fisher(loc, loc_concentration, concentration):
    """Bayes' rule at the direction x itself."""

    def logpdf(x):
        pull = loc_concentration * loc + concentration * x
        strength = np.linalg.norm(pull)
        prior, likelihood, posterior = (
            stats.vonmises_fisher(centre, float(kappa)).logpdf(x)
            for centre, kappa in ((loc, loc_concentration), (x, concentration), (pull / strength, strength))
        )
        return prior + likelihood - posterior

    return formula(logpdf)


def compound_von_mises(loc, loc_concentration, concentration):
    plane = compound_von_mises_fisher(np.array([np.cos(loc), np.sin(loc)]), loc_concentration, concentration)
    return formula(lambda x: plane.logpdf(np.array([np.cos(x), np.sin(x)])))


def matrix_student_t(df, loc, precision_matrix, scale):
    return formula(stats.matrix_t(loc, np.linalg.inv(precision_matrix), scale, float(df)).logpdf)


def _law(name, reference, known=None, **free):
    return Law(name, free, reference, known or {})


def _other(name, reference, known=None, build=None, **free):
    return Law(name, free, reference, known or {}, exponential=False, build=build)


_TRIALS, _SUCCESSES = {"total_count": 7.0}, {"successes": 4.0}
_SCALAR_JOINT = {"loc": location, "kappa": small, "alpha": large, "beta": spread}
_MATRIX = {"df": uniform(13.5, 17), "scale": matrix()}
_MATRIX_JOINT = _MATRIX | {"loc": uniform(-2, 3, SIZE, 2), "precision_matrix": matrix(), "scale": matrix(2)}
_STICKS = {"alpha": uniform(1.4, 3, SIZE - 1), "beta": uniform(4, 8, SIZE - 1)}

_LAWS = [
    _law("Bernoulli", lambda probs: stats.bernoulli(probs), probs=chance),
    _law("Binomial", lambda total_count, probs: stats.binom(int(total_count), probs), _TRIALS, probs=chance),
    _law("Categorical", lambda probs: table(probs), probs=shares),
    _law("Multinomial", lambda total_count, probs: stats.multinomial(int(total_count), probs), _TRIALS, probs=shares),
    _law("Poisson", lambda rate, exposure: stats.poisson(rate * exposure), {"exposure": 1.7}, rate=spread),
    _law("Geometric", lambda probs: stats.geom(probs, loc=-1), probs=chance),
    _law("NegativeBinomial", lambda successes, probs: stats.nbinom(successes, probs), _SUCCESSES, probs=chance),
    _law("Logarithmic", lambda probs: stats.logser(probs), probs=uniform(0.6, 0.85)),
    _law("ConwayMaxwellPoisson", conway_maxwell_poisson, rate=spread, dispersion=uniform(0.6, 0.9)),
    _law("Normal", lambda loc, scale: stats.norm(loc, scale), loc=location, scale=spread),
    _law("LogNormal", lambda loc, scale: stats.lognorm(scale, scale=np.exp(loc)), loc=location, scale=chance),
    _law("HalfNormal", lambda scale: stats.halfnorm(scale=scale), scale=spread),
    _law("Exponential", lambda rate: stats.expon(scale=1 / rate), rate=spread),
    _law("Gamma", gamma, concentration=large, rate=spread),
    _law(
        "InverseGamma",
        lambda concentration, scale: stats.invgamma(concentration, scale=scale),
        concentration=large,
        scale=spread,
    ),
    _law("ChiSquare", lambda df: stats.chi2(df), df=large),
    _law("Chi", lambda df: stats.chi(df), df=small),
    _law(
        "InverseGaussian",
        lambda loc, concentration: stats.invgauss(loc / concentration, scale=concentration),
        loc=spread,
        concentration=large,
    ),
    _law("Rayleigh", lambda scale: stats.rayleigh(scale=scale), scale=spread),
    _law(
        "Weibull",
        lambda scale, concentration: stats.weibull_min(concentration, scale=scale),
        {"concentration": 1.6},
        scale=spread,
    ),
    _law(
        "Pareto",
        lambda scale, concentration: stats.pareto(concentration, scale=scale),
        {"scale": 1.8},
        concentration=large,
    ),
    _law("Laplace", lambda loc, scale: stats.laplace(loc, scale), {"loc": -0.7}, scale=spread),
    _law("Levy", lambda scale: stats.levy(scale=scale), scale=spread),
    _law("BetaPrime", lambda alpha, beta: stats.betaprime(alpha, beta), alpha=small, beta=large),
    _law("Beta", lambda alpha, beta: stats.beta(alpha, beta), alpha=large, beta=small),
    _law("ContinuousBernoulli", continuous_bernoulli, probs=chance),
    _law("Dirichlet", lambda concentration: stats.dirichlet(concentration), concentration=uniform(1.3, 7, SIZE)),
    _law("GeneralizedDirichlet", generalized_dirichlet, **_STICKS),
    _law("VonMises", von_mises, loc=location, concentration=spread),
    _law(
        "VonMisesFisher",
        lambda loc, concentration: stats.vonmises_fisher(loc / np.linalg.norm(loc), float(concentration)),
        loc=direction,
        concentration=large,
    ),
    _law(
        "MultivariateNormal",
        lambda loc, covariance_matrix: stats.multivariate_normal(loc, covariance_matrix),
        loc=vector,
        covariance_matrix=matrix(),
    ),
    _law(
        "DiagonalNormal",
        lambda loc, scale: stats.multivariate_normal(loc, np.diag(scale**2)),
        loc=vector,
        scale=uniform(0.5, 2.5, SIZE),
    ),
    _law("IsotropicNormal", lambda loc, scale: stats.multivariate_normal(loc, scale**2), loc=vector, scale=spread),
    _law("ComplexNormal", complex_normal, loc=complex_number, scale=spread),
    _law("Wishart", lambda df, scale: stats.wishart(float(df), scale), df=large, scale=matrix()),
    _law("InverseWishart", inverse_wishart, **_MATRIX),
    _law("LKJ", lkj, {"dimension": SIZE}, concentration=small),
    _law("NormalGamma", normal_gamma, **_SCALAR_JOINT),
    _law("NormalInverseGamma", normal_inverse_gamma, **_SCALAR_JOINT),
    _law("NormalWishart", normal_wishart, loc=vector, kappa=small, **_MATRIX),
    _law("NormalInverseWishart", normal_inverse_wishart, loc=vector, kappa=small, **_MATRIX),
    _law(
        "MultivariateNormalInverseGamma",
        multivariate_normal_inverse_gamma,
        loc=vector,
        precision_matrix=matrix(),
        alpha=large,
        beta=spread,
    ),
    _law("MatrixNormalInverseWishart", matrix_normal_inverse_wishart, **_MATRIX_JOINT),
    _other("Uniform", lambda low, high: stats.uniform(low, high - low), low=location, high=large),
    _other("StudentT", lambda df, loc, scale: stats.t(df, loc, scale), df=large, loc=location, scale=spread),
    _other(
        "MultivariateStudentT",
        lambda df, loc, scale: stats.multivariate_t(loc, scale, float(df)),
        df=uniform(9, 12),
        loc=vector,
        scale=matrix(),
    ),
    _other(
        "BetaBinomial",
        lambda total_count, alpha, beta: stats.betabinom(int(total_count), alpha, beta),
        _TRIALS,
        alpha=small,
        beta=large,
    ),
    _other(
        "BetaNegativeBinomial",
        lambda successes, alpha, beta: stats.betanbinom(int(successes), alpha, beta),
        _SUCCESSES,
        alpha=uniform(8, 11),
        beta=small,
    ),
    _other(
        "DirichletMultinomial",
        lambda total_count, concentration: stats.dirichlet_multinomial(concentration, int(total_count)),
        _TRIALS,
        concentration=uniform(1.3, 7, SIZE),
    ),
    _other(
        "Lomax",
        lambda concentration, scale: stats.lomax(concentration, scale=scale),
        concentration=large,
        scale=spread,
    ),
    _other(
        "LogStudentT",
        lambda df, loc, scale: exponential_of(stats.t(df, loc, scale)),
        df=large,
        loc=location,
        scale=chance,
    ),
    _other(
        "LogLomax",
        lambda concentration, scale, low: exponential_of(stats.lomax(concentration, scale=scale), low),
        {"low": 1.8},
        concentration=large,
        scale=spread,
    ),
    _other("DoubleLomax", double_lomax, concentration=large, loc=location, scale=spread),
    _other("GeneralizedBetaPrime", generalized_beta_prime, alpha=small, beta=large, scale=spread, power=small),
    _other("GeneralizedDirichletMultinomial", generalized_dirichlet_multinomial, _TRIALS, **_STICKS),
    _other("CompoundVonMises", compound_von_mises, loc=location, loc_concentration=large, concentration=spread),
    _other(
        "CompoundVonMisesFisher",
        compound_von_mises_fisher,
        loc=direction,
        loc_concentration=large,
        concentration=spread,
    ),
    _other("MatrixStudentT", matrix_student_t, **_MATRIX_JOINT),
    _other(
        "Mixture",
        normal_mixture,
        build=lambda weights, loc, scale: ef.Mixture(weights, ef.Normal(loc, scale)),
        weights=shares,
        loc=vector,
        scale=uniform(0.5, 2.5, SIZE),
    ),
]
LAWS = {law.name: law for law in _LAWS}
FAMILIES = {name: law for name, law in LAWS.items() if law.exponential}


@dataclass(frozen=True)
class Pair:
    """`parameters(z)` gives the likelihood's parameters that a value of the prior stands for; `known`, the rest."""

    likelihood: Law
    prior: Law
    parameters: Callable
    known: dict
    #: The name of the predictive's class.
    predictive: str

    @property
    def name(self):
        return f"{self.likelihood.name}-{self.prior.name}"

    def make(self, prior_parameters):
        """A model with no data, batched as the parameters are."""
        return ef.Conjugate(self.likelihood.cls, self.prior.make(prior_parameters), **self.known)

    def at(self, z):
        return {**self.known, **self.parameters(z)}

    def data(self, rng, prior_parameters, count):
        """Rows from the likelihood at one draw from one prior."""
        peer = self.likelihood.peer(self.at(self.value(rng, prior_parameters)))
        return np.array([np.squeeze(peer.rvs(random_state=rng)) for _ in range(count)], float)

    def value(self, rng, prior_parameters):
        z = self.prior.peer(prior_parameters).rvs(random_state=rng)
        return z if isinstance(z, tuple) else np.squeeze(z)


def _pair(likelihood, prior, over, predictive, **known):
    parameters = (lambda z: {over: z}) if isinstance(over, str) else over
    return Pair(LAWS[likelihood], LAWS[prior], parameters, LAWS[likelihood].known | known, predictive)


def _gaussian_pairs(name, with_normal, with_others):
    return [
        _pair(name, "Normal", "loc", with_normal, scale=0.8),
        _pair(name, "Gamma", lambda z: {"scale": z**-0.5}, with_others, loc=0.6),
        _pair(name, "InverseGamma", lambda z: {"scale": z**0.5}, with_others, loc=0.6),
        _pair(name, "NormalGamma", lambda z: {"loc": z[0], "scale": z[1] ** -0.5}, with_others),
        _pair(name, "NormalInverseGamma", lambda z: {"loc": z[0], "scale": z[1] ** 0.5}, with_others),
    ]


_MEAN = np.array([0.6, -1.1, 2.0])
_COVARIANCE = np.array([[2.0, 0.5, -0.3], [0.5, 1.0, 0.2], [-0.3, 0.2, 0.6]])
_MVN, _MVT, _GBP = "MultivariateNormal", "MultivariateStudentT", "GeneralizedBetaPrime"

_PAIRS = [
    _pair("Bernoulli", "Beta", "probs", "Bernoulli"),
    _pair("Binomial", "Beta", "probs", "BetaBinomial"),
    _pair("Geometric", "Beta", "probs", "BetaNegativeBinomial"),
    _pair("NegativeBinomial", "Beta", "probs", "BetaNegativeBinomial"),
    _pair("Categorical", "Dirichlet", "probs", "Categorical"),
    _pair("Categorical", "GeneralizedDirichlet", "probs", "Categorical"),
    _pair("Multinomial", "Dirichlet", "probs", "DirichletMultinomial"),
    _pair("Multinomial", "GeneralizedDirichlet", "probs", "GeneralizedDirichletMultinomial"),
    _pair("Poisson", "Gamma", "rate", "NegativeBinomial"),
    _pair("Exponential", "Gamma", "rate", "Lomax"),
    _pair("Gamma", "Gamma", "rate", _GBP, concentration=2.5),
    _pair("InverseGamma", "Gamma", "scale", _GBP, concentration=2.5),
    _pair("Pareto", "Gamma", "concentration", "LogLomax"),
    _pair("Weibull", "InverseGamma", lambda z: {"scale": z ** (1 / LAWS["Weibull"].known["concentration"])}, _GBP),
    _pair("Rayleigh", "InverseGamma", lambda z: {"scale": z**0.5}, _GBP),
    _pair("HalfNormal", "InverseGamma", lambda z: {"scale": z**0.5}, _GBP),
    _pair("Laplace", "InverseGamma", "scale", "DoubleLomax"),
    *_gaussian_pairs("Normal", "Normal", "StudentT"),
    *_gaussian_pairs("LogNormal", "LogNormal", "LogStudentT"),
    _pair("VonMises", "VonMises", "loc", "CompoundVonMises", concentration=3.5),
    _pair("VonMisesFisher", "VonMisesFisher", "loc", "CompoundVonMisesFisher", concentration=3.5),
    _pair(_MVN, _MVN, "loc", _MVN, covariance_matrix=_COVARIANCE),
    _pair(_MVN, "Wishart", lambda z: {"covariance_matrix": np.linalg.inv(z)}, _MVT, loc=_MEAN),
    _pair(_MVN, "InverseWishart", "covariance_matrix", _MVT, loc=_MEAN),
    _pair(_MVN, "NormalWishart", lambda z: {"loc": z[0], "covariance_matrix": np.linalg.inv(z[1])}, _MVT),
    _pair(_MVN, "NormalInverseWishart", lambda z: {"loc": z[0], "covariance_matrix": z[1]}, _MVT),
]
PAIRS = {pair.name: pair for pair in _PAIRS}
