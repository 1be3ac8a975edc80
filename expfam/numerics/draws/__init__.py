"""Exact samplers, each called as `name(key, *parameters, shape)`.

`shape` is the full shape of the draws without event axes, and the parameters broadcast to it. Draws have the
default float dtype, counts too. A parameter that is NaN or outside its domain gives NaN. Continuous draws are
differentiable in their parameters.

>>> from expfam.numerics import draws
>>> draws.gamma(jax.random.key(0), jnp.array([0.5, 2.0, 1e15]), (1000, 3)).shape
(1000, 3)
"""

from expfam.numerics.draws.basic import exponential, normal, uniform
from expfam.numerics.draws.categories import categorical, multinomial
from expfam.numerics.draws.counts import binomial, poisson
from expfam.numerics.draws.directions import sphere_cosine, von_mises
from expfam.numerics.draws.gammas import beta, dirichlet, gamma, log_gamma

__all__ = [
    "beta",
    "binomial",
    "categorical",
    "dirichlet",
    "exponential",
    "gamma",
    "log_gamma",
    "multinomial",
    "normal",
    "poisson",
    "sphere_cosine",
    "uniform",
    "von_mises",
]
