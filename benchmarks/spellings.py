"""How each peer spells the sweep's jobs. A maker takes the job's arguments and returns the call to time.

A spelling may be wrong for a peer: it then fails or disagrees, and the sweep leaves that peer out.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.harness import jitted, peer
from benchmarks.peers import JAX_PEERS, efax, in_torch, kl, stats, torch

UNDER_JIT = {*JAX_PEERS, "efax"}
_conjugate = peer("conjugate.models"), peer("conjugate.distributions")

_SHAPES = {"alpha": "concentration1", "beta": "concentration0"}
# Where a peer's class or keywords differ from ours: (peer or None for all, our class) -> (class, keywords).
_RENAMED = {
    (None, "Beta"): ("Beta", _SHAPES),
    ("distrax", "Beta"): ("Beta", {}),
    (None, "BetaBinomial"): ("BetaBinomial", _SHAPES),
    (None, "ChiSquare"): ("Chi2", {}),
    (None, "InverseGamma"): ("InverseGamma", {"scale": "rate"}),
    ("TFP", "InverseGamma"): ("InverseGamma", {}),
    (None, "Pareto"): ("Pareto", {"concentration": "alpha"}),
    ("TFP", "Pareto"): ("Pareto", {}),
    ("TFP", "VonMisesFisher"): ("VonMisesFisher", {"loc": "mean_direction"}),
    ("TFP", "MultivariateNormal"): ("MultivariateNormalFullCovariance", {}),
    ("distrax", "MultivariateNormal"): ("MultivariateNormalFullCovariance", {}),
    ("TFP", "DiagonalNormal"): ("MultivariateNormalDiag", {"scale": "scale_diag"}),
    ("distrax", "DiagonalNormal"): ("MultivariateNormalDiag", {"scale": "scale_diag"}),
    ("NumPyro", "Wishart"): ("Wishart", {"df": "concentration", "scale": "scale_matrix"}),
    ("NumPyro", "InverseWishart"): ("InverseWishart", {"df": "concentration", "scale": "scale_matrix"}),
    ("PyTorch", "Wishart"): ("Wishart", {"scale": "covariance_matrix"}),
}
_EFAX = {
    "Bernoulli": lambda probs: efax.BernoulliEP(probs).to_nat(),
    "Poisson": lambda rate: efax.PoissonNP(jnp.log(rate)),
    "Normal": lambda loc, scale: efax.NormalDP(loc, scale).to_nat(),
    "Exponential": lambda rate: efax.ExponentialNP(-rate),
    "Gamma": lambda concentration, rate: efax.GammaNP(-rate, concentration - 1),
    "InverseGamma": lambda concentration, scale: efax.InverseGammaNP(-scale, concentration - 1),
    "ChiSquare": lambda df: efax.ChiSquareNP(df / 2 - 1),
    "Chi": lambda df: efax.ChiNP(df / 2 - 1),
    "Rayleigh": lambda scale: efax.RayleighNP(-0.5 / scale**2),
    "Logarithmic": lambda probs: efax.LogarithmicNP(jnp.log(probs)),
    "Beta": lambda alpha, beta: efax.BetaNP(jnp.stack([alpha, beta], -1) - 1),
    "Dirichlet": lambda concentration: efax.DirichletNP(concentration - 1),
    "VonMisesFisher": lambda loc, concentration: efax.VonMisesFisherNP(loc * concentration[..., None]),
}
# SciPy's maximum-likelihood fits that are in closed form or one root: our first free parameter from x.
_SCIPY_FITS = {
    "Normal": lambda x: stats.norm.fit(x)[0],
    "LogNormal": lambda x: np.log(stats.lognorm.fit(x, floc=0)[2]),
    "HalfNormal": lambda x: stats.halfnorm.fit(x, floc=0)[1],
    "Exponential": lambda x: 1 / stats.expon.fit(x, floc=0)[1],
    "Gamma": lambda x: stats.gamma.fit(x, floc=0)[0],
    "InverseGaussian": lambda x: np.prod(stats.invgauss.fit(x, floc=0)[::2]),
    "Rayleigh": lambda x: stats.rayleigh.fit(x, floc=0)[1],
    "Beta": lambda x: stats.beta.fit(x, floc=0, fscale=1)[0],
    "VonMises": lambda x: stats.vonmises.fit(x)[1],
    "VonMisesFisher": lambda x: stats.vonmises_fisher.fit(x)[0],
    "MultivariateNormal": lambda x: stats.multivariate_normal.fit(x)[0],
}
# SciPy's laws that take a batch of parameters, where the registry's reference does not.
_SCIPY_BATCHED = {"VonMises": lambda loc, concentration: stats.vonmises(concentration, loc)}


def renamed(name, law):
    """A peer's class for one of ours, and its keywords where they differ."""
    return _RENAMED.get((name, law)) or _RENAMED.get((None, law)) or (law, {})


def _build(name, module, law, known, parameters):
    values = known | parameters
    if "exposure" in values:
        values = {"rate": values["rate"] * values["exposure"]}
    cls, keywords = renamed(name, law)
    if "total_count" in values and name != "TFP":
        values["total_count"] = int(values["total_count"])
    return getattr(module, cls)(**{keywords.get(keyword, keyword): value for keyword, value in values.items()})


def _call(name, module, build, operation, argument):
    law = build(None)
    if operation == "kl":
        return kl(module, law, build(argument))
    if operation == "sample":
        return (
            law.sample()
            if name == "PyTorch"
            else law.sample(argument)
            if name == "NumPyro"
            else law.sample(seed=argument)
        )
    if operation == "quantile":
        return (law.icdf if name in ("NumPyro", "PyTorch") else law.quantile)(argument)
    return law.entropy() if operation == "entropy" else getattr(law, operation)(argument)


def _library_makers(law, known, operation, convert=lambda parameters: parameters):
    """For the libraries that name things much as we do. `convert` maps the job's parameters to the law's."""

    def job(name, module, parameters, argument):
        def build(other):
            return _build(name, module, law, known, convert(parameters if other is None else other))

        return _call(name, module, build, operation, argument)

    def with_torch(parameters, argument):
        leaves, structure = jax.tree.flatten((parameters, None if operation == "sample" else argument))
        return in_torch(lambda module, *tensors: job("PyTorch", module, *structure.unflatten(tensors)), *leaves)[
            "PyTorch"
        ]

    makers = {
        name: lambda p, a, name=name, module=module: jitted(lambda p, a: job(name, module, p, a), p, a)
        for name, module in JAX_PEERS.items()
        if hasattr(module, renamed(name, law)[0])
    }
    return makers | ({"PyTorch": with_torch} if torch and makers else {})


def _in_scipy(frozen, operation, argument):
    """The call to time. Freezing is left out of it, as it costs more than a small job."""
    method = {"sample": "rvs", "quantile": "ppf", "log_prob": "logpmf" if hasattr(frozen, "logpmf") else "logpdf"}
    call = getattr(frozen, method.get(operation, operation))
    if operation == "sample":
        return functools.partial(call, random_state=np.random.default_rng(0))
    return call if operation == "entropy" else functools.partial(call, argument)


def of_law(law, operation):
    if operation == "fit":
        return {"SciPy": lambda _, x: lambda: _SCIPY_FITS[law.name](x)} if law.name in _SCIPY_FITS else {}
    makers = _library_makers(law.name, law.known, operation)
    reference = law.peer(law.draw(np.random.default_rng(0)))
    if operation != "kl" and (hasattr(reference, "dist") or law.name in _SCIPY_BATCHED):
        frozen = _SCIPY_BATCHED.get(law.name, law.reference)
        makers["SciPy"] = lambda p, a: _in_scipy(frozen(**law.known, **p), operation, a)
    if efax and law.name in _EFAX and operation in ("log_prob", "entropy", "kl"):

        def job(parameters, argument):
            def build(values):
                return _EFAX[law.name](**{name: v * law.known.get("exposure", 1) for name, v in values.items()})

            if operation == "kl":
                return build(parameters).kl_divergence(build(argument))
            return build(parameters).entropy() if operation == "entropy" else build(parameters).log_pdf(argument)

        makers["efax"] = lambda p, a: jitted(job, p, a)
    return makers


def _updates(models, laws):
    """conjugate-models' updates, with NumPy summing the data: our prior's first parameter afterwards."""
    return {
        "Bernoulli-Beta": lambda p, x: models.binomial_beta(n=len(x), x=x.sum(), prior=laws.Beta(**p)).alpha,
        "Binomial-Beta": lambda p, x: models.binomial_beta(n=7 * len(x), x=x.sum(), prior=laws.Beta(**p)).alpha,
        "Multinomial-Dirichlet": lambda p, x: (
            models.multinomial_dirichlet(x=x.sum(0), prior=laws.Dirichlet(*p.values())).alpha
        ),
        "Poisson-Gamma": lambda p, x: (
            models.poisson_gamma(x_total=x.sum(), n=len(x), prior=laws.Gamma(*p.values())).alpha
        ),
        "Exponential-Gamma": lambda p, x: (
            models.exponential_gamma(x_total=x.sum(), n=len(x), prior=laws.Gamma(*p.values())).alpha
        ),
        "Normal-NormalInverseGamma": lambda p, x: (
            models.normal(
                x_total=x.sum(),
                x2_total=x @ x,
                n=len(x),
                prior=laws.NormalInverseGamma(p["loc"], p["alpha"], p["beta"], nu=p["kappa"]),
            ).mu
        ),
    }


# The predictive of one row, which is also its evidence, as a law that peers have: its name and parameters.
_PREDICTIVES = {
    "Binomial-Beta": ("BetaBinomial", lambda p: p),
    "Multinomial-Dirichlet": ("DirichletMultinomial", lambda p: p),
    "Normal-Normal": ("Normal", lambda p: {"loc": p["loc"], "scale": (p["scale"] ** 2 + 0.64) ** 0.5}),
    **{
        f"Normal-{prior}": (
            "StudentT",
            lambda p: {
                "df": 2 * p["alpha"],
                "loc": p["loc"],
                "scale": (p["beta"] / p["alpha"] * (1 + 1 / p["kappa"])) ** 0.5,
            },
        )
        for prior in ("NormalGamma", "NormalInverseGamma")
    },
}
_SCIPY_PREDICTIVES = {
    "Geometric-Beta": lambda p, x: stats.betanbinom.logpmf(x, 1, p["alpha"], p["beta"]),
    "NegativeBinomial-Beta": lambda p, x: stats.betanbinom.logpmf(x, 4, p["alpha"], p["beta"]),
    "Poisson-Gamma": lambda p, x: stats.nbinom.logpmf(x, p["concentration"], p["rate"] / (p["rate"] + 1.7)),
    "Exponential-Gamma": lambda p, x: stats.lomax.logpdf(x, p["concentration"], scale=p["rate"]),
}


def of_pair(pair, operation):
    if operation == "update":
        update = _updates(*_conjugate).get(pair.name) if _conjugate[0] else None
        return {"conjugate-models": lambda p, x: lambda: update(p, x)} if update else {}
    if pair.name in _SCIPY_PREDICTIVES:
        return {"SciPy": lambda p, x: lambda: _SCIPY_PREDICTIVES[pair.name](p, x)}
    if pair.name not in _PREDICTIVES:
        return {}
    law, convert = _PREDICTIVES[pair.name]
    return _library_makers(law, {k: v for k, v in pair.known.items() if k == "total_count"}, "log_prob", convert)
