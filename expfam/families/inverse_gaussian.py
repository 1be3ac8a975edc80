"""The time at which Brownian motion with drift first reaches a level."""

import math
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import erfc

from expfam.core import domains
from expfam.core.batched import Shape
from expfam.core.family import ExponentialFamily
from expfam.core.parameters import parameter
from expfam.families.gamma import Exponential, Pair
from expfam.families.normal import HALF_LOG_2PI, resolved_variance
from expfam.numerics import draws
from expfam.numerics.elementary import log
from expfam.numerics.elementwise import elementwise, polynomial
from expfam.numerics.gaussian import standard_quantile
from expfam.numerics.roots import invert_tails

_MILLS_SERIES = [(-1) ** k * float(math.prod(range(1, 2 * k, 2))) for k in range(18)]
_EXP1_SERIES = [(-1) ** k / ((k + 1) * math.factorial(k + 1)) for k in range(24)]


def _mills(z: Array) -> Array:
    """A standard Gaussian's upper tail over its density."""
    near, far = jnp.where(z < 12, z, 0), jnp.where(z < 12, 12, z)
    direct = math.sqrt(math.pi / 2) * erfc(near * math.sqrt(0.5)) * jnp.exp(near**2 / 2)
    return jnp.where(z < 12, direct, polynomial(_MILLS_SERIES, far**-2) / far)


def _scaled_exp1(z: Array) -> Array:
    """eᶻ E₁(z), by its series or its continued fraction. JAX's `exp1` underflows from z = 700."""
    near, far = jnp.where(z < 2, z, 1), jnp.where(z < 2, 2, z)
    series = jnp.exp(near) * (near * polynomial(_EXP1_SERIES, near) - log(near) - np.euler_gamma)
    fraction = jax.lax.fori_loop(-50, 0, lambda k, rest: far - 2 * k - 1 - k * k / rest, far + 101)
    return jnp.where(z < 2, series, 1 / fraction)


def _at_score(loc: Array, concentration: Array, z: Array) -> Array:
    """The x at which √(λ / x) (x − μ) / μ = z."""
    half = jnp.abs(z) * jnp.sqrt(loc / concentration) / 2
    factor = (half + jnp.sqrt(half**2 + 1)) ** 2
    return loc * jnp.where(z < 0, 1 / factor, factor)


def _slope_in_loc(loc: Array, concentration: Array, x: Array) -> Array:
    x = _drawn(loc, concentration, x)
    root = jnp.sqrt(concentration / x)
    return 2 * (x / loc) ** 2 * root * _mills(root * (x / loc + 1))


@elementwise(_slope_in_loc, lambda m, c, x: (_drawn(m, c, x) - m * _slope_in_loc(m, c, x)) / c, None)
def _drawn(loc: Array, concentration: Array, x: Array) -> Array:
    """x, with the derivatives of the quantile that it is. The sampler's own would miss its choice of a root."""
    return x


class InverseGaussian(ExponentialFamily):
    """`InverseGaussian(loc, concentration)`, or Wald's law, with mean μ and shape λ: the variance is μ³ / λ.

    h(x) = 1 / √(2π x³), φ(x) = (x, 1 / x), θ = (−λ / (2μ²), −λ / 2), A(θ) = −2 √(θ₁θ₂) − ½ log(−2θ₂), for x > 0.

    >>> ef.InverseGaussian.fit([1.0, 3.0])
    InverseGaussian(loc=2, concentration=6)
    """

    loc: Array = parameter(domains.positive)
    concentration: Array = parameter(domains.positive)
    support = domains.positive

    def natural_parameters(self) -> Pair:
        return -self.concentration / (2 * self.loc**2), -self.concentration / 2

    def log_base_measure(self, x: Array) -> Array:
        return -1.5 * log(x) - HALF_LOG_2PI

    def sufficient_statistics(self, x: Array) -> Pair:
        return x, 1 / x

    def log_partition(self, theta: Pair) -> Array:
        return -2 * jnp.sqrt(theta[0] * theta[1]) - log(-2 * theta[1]) / 2

    def _from_natural(self, theta: Pair) -> Self:
        return self._replace(loc=jnp.sqrt(theta[1] / theta[0]), concentration=-2 * theta[1])

    def _from_mean(self, mean: Pair) -> Self:
        return self._replace(loc=mean[0], concentration=1 / resolved_variance(mean[1], 1 / mean[0]))

    def _slack(self, total: Pair, size: Array) -> Pair:
        return total

    def _log_prob(self, x: Array) -> Array:
        inside = jnp.where(x > 0, x, 1)
        apart = (inside - self.loc) / self.loc
        value = (log(self.concentration) - self.concentration * (apart / inside) * apart) / 2
        return jnp.where(x > 0, value + self._log_base(inside), -jnp.inf)

    def _mean(self) -> Array:
        return self.loc

    def _variance(self) -> Array:
        return self.loc**2 * (self.loc / self.concentration)

    def _mode(self) -> Array:
        skew = 1.5 * self.loc / self.concentration
        return self.loc / (jnp.hypot(1, skew) + skew)

    def _entropy(self) -> Array:
        mean_log = log(self.loc) - _scaled_exp1(2 * self.concentration / self.loc)
        return HALF_LOG_2PI + (1 - log(self.concentration) + 3 * mean_log) / 2

    def _kl(self, other: Self) -> Array:
        apart = other.concentration / self.loc * ((self.loc - other.loc) / other.loc) ** 2
        return (Exponential._of(self.concentration)._kl(Exponential._of(other.concentration)) + apart) / 2

    def _tails(self, x: Array) -> Pair:
        root = jnp.sqrt(self.concentration / x)
        z, middle = root * ((x - self.loc) / self.loc), root * (x / self.loc)
        density = jnp.exp(-(z**2) / 2 - HALF_LOG_2PI)
        near, far = density * _mills(jnp.where(z < 0, -z, z)), density * _mills(middle + root)
        # Where two Mills ratios would cancel, the slope between them is integrated by Gauss's two-point rule.
        close = root < 1e-3 * (1 + middle)
        nodes = middle + jnp.where(close, root, 0) * jnp.array([-1, 1]) / math.sqrt(3)
        upper = jnp.where(z < 0, 1 - near, near) - far
        upper = jnp.where(close, density * root * jnp.sum(1 - nodes * _mills(nodes)), upper)
        return jnp.where(z < 0, near + far, 1 - upper), upper

    def _quantile(self, p: Array, q: Array) -> Array:
        guess = _at_score(self.loc, self.concentration, standard_quantile(p, q))
        return invert_tails(lambda x: (*self._tails(x), self._log_prob(x)), p, q, 0.0, jnp.inf, guess)

    def _sample(self, key: Array, shape: Shape) -> Array:
        """Michael, Schucany and Haas (1976): one of the two x with a given squared score."""
        first, second = jax.random.split(key)
        larger = _at_score(self.loc, self.concentration, jnp.abs(draws.normal(first, shape)))
        x = jnp.where(draws.uniform(second, shape) * (larger + self.loc) < self.loc, larger, self.loc**2 / larger)
        return _drawn(self.loc, self.concentration, jax.lax.stop_gradient(x))
