"""Conversions to and from SciPy's frozen distributions and NumPyro's. Each library is imported when needed."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

import expfam as ef
from expfam.core.errors import failed
from expfam.core.independent import Independent

# For each SciPy name: our class's name; SciPy's arguments from ours; and ours from (*shapes, loc, scale).
# Where ours take no `loc`, SciPy's must be the default, or the value in `_SCIPY_LOC`.
_SCIPY: dict[str, tuple[str, Callable[..., dict], Callable[..., tuple]]] = {
    "bernoulli": ("Bernoulli", lambda d: {"p": d.probs}, lambda p: (p,)),
    "binom": ("Binomial", lambda d: {"n": _whole(d.total_count), "p": d.probs}, lambda n, p: (n, p)),
    "poisson": ("Poisson", lambda d: {"mu": d.mean()}, lambda mu: (mu,)),
    "geom": ("Geometric", lambda d: {"p": d.probs, "loc": -1}, lambda p: (p,)),
    "nbinom": ("NegativeBinomial", lambda d: {"n": d.successes, "p": d.probs}, lambda n, p: (n, p)),
    "logser": ("Logarithmic", lambda d: {"p": d.probs}, lambda p: (p,)),
    "betabinom": (
        "BetaBinomial",
        lambda d: {"n": _whole(d.total_count), "a": d.alpha, "b": d.beta},
        lambda n, a, b: (n, a, b),
    ),
    "betanbinom": (
        "BetaNegativeBinomial",
        lambda d: {"n": _whole(d.successes), "a": d.alpha, "b": d.beta},
        lambda n, a, b: (n, a, b),
    ),
    "norm": ("Normal", lambda d: {"loc": d.loc, "scale": d.scale}, lambda loc, scale: (loc, scale)),
    "laplace": ("Laplace", lambda d: {"loc": d.loc, "scale": d.scale}, lambda loc, scale: (loc, scale)),
    "t": ("StudentT", lambda d: {"df": d.df, "loc": d.loc, "scale": d.scale}, lambda df, loc, scale: (df, loc, scale)),
    "uniform": ("Uniform", lambda d: {"loc": d.low, "scale": d.high - d.low}, lambda loc, scale: (loc, loc + scale)),
    "vonmises": ("VonMises", lambda d: {"kappa": d.concentration, "loc": d.loc}, lambda kappa, loc: (loc, kappa)),
    "lognorm": ("LogNormal", lambda d: {"s": d.scale, "scale": np.exp(d.loc)}, lambda s, scale: (np.log(scale), s)),
    "halfnorm": ("HalfNormal", lambda d: {"scale": d.scale}, lambda scale: (scale,)),
    "rayleigh": ("Rayleigh", lambda d: {"scale": d.scale}, lambda scale: (scale,)),
    "levy": ("Levy", lambda d: {"scale": d.scale}, lambda scale: (scale,)),
    "expon": ("Exponential", lambda d: {"scale": 1 / d.rate}, lambda scale: (1 / scale,)),
    "gamma": ("Gamma", lambda d: {"a": d.concentration, "scale": 1 / d.rate}, lambda a, scale: (a, 1 / scale)),
    "invgamma": ("InverseGamma", lambda d: {"a": d.concentration, "scale": d.scale}, lambda a, scale: (a, scale)),
    "chi2": ("ChiSquare", lambda d: {"df": d.df}, lambda df: (df,)),
    "chi": ("Chi", lambda d: {"df": d.df}, lambda df: (df,)),
    "invgauss": (
        "InverseGaussian",
        lambda d: {"mu": d.loc / d.concentration, "scale": d.concentration},
        lambda mu, scale: (mu * scale, scale),
    ),
    "weibull_min": ("Weibull", lambda d: {"c": d.concentration, "scale": d.scale}, lambda c, scale: (scale, c)),
    "pareto": ("Pareto", lambda d: {"b": d.concentration, "scale": d.scale}, lambda b, scale: (scale, b)),
    "lomax": ("Lomax", lambda d: {"c": d.concentration, "scale": d.scale}, lambda c, scale: (c, scale)),
    "beta": ("Beta", lambda d: {"a": d.alpha, "b": d.beta}, lambda a, b: (a, b)),
    "betaprime": ("BetaPrime", lambda d: {"a": d.alpha, "b": d.beta}, lambda a, b: (a, b)),
}
_SCIPY_LOC = {"geom": -1}

# For the rest, parameters only change their names: our class's name, and theirs for each of ours.
_SCIPY_MULTIVARIATE = {
    "multinomial": ("Multinomial", {"total_count": "n", "probs": "p"}),
    "dirichlet": ("Dirichlet", {"concentration": "alpha"}),
    "dirichlet_multinomial": ("DirichletMultinomial", {"total_count": "n", "concentration": "alpha"}),
    "multivariate_normal": ("MultivariateNormal", {"loc": "mean", "covariance_matrix": "cov"}),
    "multivariate_t": ("MultivariateStudentT", {"df": "df", "loc": "loc", "scale": "shape"}),
    "wishart": ("Wishart", {"df": "df", "scale": "scale"}),
    "invwishart": ("InverseWishart", {"df": "df", "scale": "scale"}),
    "vonmises_fisher": ("VonMisesFisher", {"loc": "mu", "concentration": "kappa"}),
}


def _same(*names: str) -> dict[str, str]:
    return {name: name for name in names}


_TWO_SHAPES = {"alpha": "concentration1", "beta": "concentration0"}
_NUMPYRO = {
    "BernoulliProbs": ("Bernoulli", _same("probs")),
    "BernoulliLogits": ("Bernoulli", _same("logits")),
    "BinomialProbs": ("Binomial", _same("total_count", "probs")),
    "BinomialLogits": ("Binomial", _same("total_count", "logits")),
    "CategoricalProbs": ("Categorical", _same("probs")),
    "CategoricalLogits": ("Categorical", _same("logits")),
    "MultinomialProbs": ("Multinomial", _same("total_count", "probs")),
    "MultinomialLogits": ("Multinomial", _same("total_count", "logits")),
    "GeometricProbs": ("Geometric", _same("probs")),
    "GeometricLogits": ("Geometric", _same("logits")),
    "Poisson": ("Poisson", _same("rate")),
    "BetaBinomial": ("BetaBinomial", _same("total_count") | _TWO_SHAPES),
    # NumPyro's chance is that of a failure, so the shapes change places.
    "BetaNegativeBinomial": (
        "BetaNegativeBinomial",
        {"successes": "n", "alpha": "concentration0", "beta": "concentration1"},
    ),
    "DirichletMultinomial": ("DirichletMultinomial", _same("total_count", "concentration")),
    **{name: (name, _same("loc", "scale")) for name in ("Normal", "LogNormal", "Laplace")},
    "HalfNormal": ("HalfNormal", _same("scale")),
    "Exponential": ("Exponential", _same("rate")),
    "Gamma": ("Gamma", _same("concentration", "rate")),
    "InverseGamma": ("InverseGamma", {"concentration": "concentration", "scale": "rate"}),
    "Chi2": ("ChiSquare", _same("df")),
    "Weibull": ("Weibull", _same("scale", "concentration")),
    "Pareto": ("Pareto", {"scale": "scale", "concentration": "alpha"}),
    "Beta": ("Beta", _TWO_SHAPES),
    "Dirichlet": ("Dirichlet", _same("concentration")),
    "VonMises": ("VonMises", _same("loc", "concentration")),
    "StudentT": ("StudentT", _same("df", "loc", "scale")),
    "Uniform": ("Uniform", _same("low", "high")),
    "MultivariateNormal": ("MultivariateNormal", _same("loc", "scale_tril")),
    "MultivariateStudentT": ("MultivariateStudentT", _same("df", "loc", "scale_tril")),
    "Wishart": ("Wishart", {"df": "concentration", "scale_tril": "scale_tril"}),
    "InverseWishart": ("InverseWishart", {"df": "concentration", "scale_tril": "scale_tril"}),
    "LKJ": ("LKJ", _same("dimension", "concentration")),
}


def to_scipy(law: Any) -> Any:
    """The frozen `scipy.stats` distribution of the same law. SciPy's multivariate laws take no batch.

    >>> print(ef.to_scipy(ef.Gamma(3.0, 2.0)).mean())
    1.5
    """
    from scipy import stats

    for name, (ours, arguments, _) in _SCIPY.items():
        if type(law) is getattr(ef, ours):
            return getattr(stats, name)(**{key: np.asarray(value)[()] for key, value in arguments(law).items()})
    if type(law) is ef.NormalInverseGamma:
        return stats.normal_inverse_gamma(*map(np.asarray, (law.loc, law.kappa, law.alpha, law.beta)))
    name, names = _counterpart(law, _SCIPY_MULTIVARIATE, "SciPy")
    if law.batch_shape:
        raise ValueError(f"SciPy's {name} takes no batch, and this one has shape {law.batch_shape}: index it first")
    values = {theirs: np.asarray(getattr(law, ours))[()] for ours, theirs in names.items()}
    return getattr(stats, name)(**values | ({"n": _whole(values["n"])} if "n" in values else {}))


def from_scipy(frozen: Any) -> Any:
    """The same law as a frozen `scipy.stats` distribution. A shift or scale that it cannot take is an error.

    >>> from scipy import stats
    >>> ef.from_scipy(stats.gamma(3, scale=0.5))
    Gamma(concentration=3, rate=2)
    """
    name = type(frozen).__name__.removesuffix("_frozen")
    if name == "normal_inverse_gamma":
        return ef.NormalInverseGamma(*frozen._shapes)  # SciPy gives them no public name
    if name in _SCIPY_MULTIVARIATE:
        ours, names = _SCIPY_MULTIVARIATE[name]
        return getattr(ef, ours)(**{own: getattr(frozen, theirs) for own, theirs in names.items()})
    name = getattr(getattr(frozen, "dist", None), "name", name)
    if name not in _SCIPY:
        raise ValueError(f"expfam has no counterpart of {name}; pass a frozen distribution, such as stats.norm(0, 1)")
    ours, _, parameters = _SCIPY[name]
    order = [*(frozen.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
    values = {"loc": 0, "scale": 1} | dict(zip(order, frozen.args, strict=False)) | frozen.kwds
    taken = parameters.__code__.co_varnames[: parameters.__code__.co_argcount]
    for key, needed in (("loc", _SCIPY_LOC.get(name, 0)), ("scale", 1)):
        if key not in taken and np.any(np.asarray(values[key]) != needed):
            raise ValueError(f"{key} is {values[key]}, but {ours} is {name} only with {key}={needed}")
    return getattr(ef, ours)(*parameters(*(np.asarray(values[key], float) for key in taken)))


def to_numpyro(law: Any) -> Any:
    """NumPyro's distribution of the same law. It works under `jit`, and is differentiable.

    >>> print(ef.to_numpyro(ef.Beta(1.0, 3.0)).mean)
    0.25
    """
    from numpyro import distributions

    if type(law) is ef.Poisson:
        return distributions.Poisson(law.mean())
    if type(law) is ef.NegativeBinomial:  # NumPyro's chance is that of a failure
        return distributions.NegativeBinomialLogits(law.successes, -law.logits)  # type: ignore[attr-defined]
    if type(law) is ef.Levy:
        return distributions.Levy(0.0, law.scale)
    if type(law) is ef.Mixture:
        laws = law.broadcast().components
        components = list(map(to_numpyro, laws)) if isinstance(laws, tuple) else to_numpyro(laws.broadcast())
        return distributions.Mixture(distributions.Categorical(law.weights), components)
    if isinstance(law, Independent):
        return to_numpyro(law.coordinates).to_event(1)
    name, names = _counterpart(law, _NUMPYRO, "NumPyro")
    values = {theirs: getattr(law, ours) for ours, theirs in names.items()}
    counts = {"total_count": values["total_count"].astype(int)} if "total_count" in values else {}
    return getattr(distributions, name)(**values | counts)


def from_numpyro(law: Any) -> Any:
    """The same law as a NumPyro distribution.

    >>> import numpyro.distributions as dist
    >>> ef.from_numpyro(dist.Gamma(3.0, 2.0))
    Gamma(concentration=3, rate=2)
    """
    name = type(law).__name__
    if name == "ExpandedDistribution":
        return from_numpyro(law.base_dist).broadcast(law.batch_shape)
    if name == "Independent" and law.reinterpreted_batch_ndims == 1:
        return ef.independent(from_numpyro(law.base_dist))
    if name == "GammaPoisson" or name.startswith("NegativeBinomial"):
        return ef.NegativeBinomial(law.concentration, logits=jnp.log(law.rate))
    if name == "Levy":
        if failed(jnp.any(shifted := jnp.asarray(law.loc) != 0)):
            raise ValueError(f"loc is {law.loc}, but Levy is NumPyro's only with loc=0")
        return ef.Levy(jnp.where(shifted, jnp.nan, law.scale))
    if name == "MixtureSameFamily":
        return ef.Mixture(law.mixing_distribution.probs, from_numpyro(law.component_distribution))
    if name == "MixtureGeneral":
        return ef.Mixture(law.mixing_distribution.probs, list(map(from_numpyro, law.component_distributions)))
    if name not in _NUMPYRO:
        raise ValueError(f"expfam has no counterpart of NumPyro's {name}")
    ours, names = _NUMPYRO[name]
    return getattr(ef, ours)(**{own: getattr(law, theirs) for own, theirs in names.items()})


def _counterpart(law: Any, table: dict[str, tuple[str, dict[str, str]]], library: str) -> tuple[str, dict[str, str]]:
    for name, (ours, names) in table.items():
        if type(law) is getattr(ef, ours):
            return name, names
    raise ValueError(f"{library} has no counterpart of {type(law).__name__}")


def _whole(count: Any) -> Any:
    if np.any(np.asarray(count) % 1):
        raise ValueError(f"SciPy needs a whole number here, not {count}")
    return np.asarray(count).astype(int)[()]
