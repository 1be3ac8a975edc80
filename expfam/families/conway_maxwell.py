"""Counts that may be more or less dispersed than a Poisson's."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core import domains
from expfam.core.family import ExponentialFamily
from expfam.core.law import DIVERGENT
from expfam.core.parameters import parameter
from expfam.families.gamma import Pair
from expfam.numerics.control import corrected
from expfam.numerics.elementary import deviance, log, log1p, log_ratio
from expfam.numerics.special import log_factorial_excess, log_gamma, log_gamma_ratio


class _Terms(NamedTuple):
    """A rule for means under one member, with the most likely count and its log mass."""

    counts: Array
    masses: Array
    mode: Array
    log_top: Array


class ConwayMaxwellPoisson(ExponentialFamily):
    """`ConwayMaxwellPoisson(rate, dispersion)`: p(x) ∝ λˣ / (x!)^ν. It is Poisson at ν = 1, and narrower above.

    h(x) = 1, φ(x) = (x, log x!), θ = (log λ, −ν), for x in {0, 1, …}. A has no closed form, and is summed.

    >>> print(f"{ef.ConwayMaxwellPoisson(3.0, 1.0).mean():.9g}")
    3
    """

    rate: Array = parameter(domains.positive)
    dispersion: Array = parameter(domains.positive)
    support = domains.nonnegative_integer

    def natural_parameters(self) -> Pair:
        return log(self.rate), -self.dispersion

    def log_base_measure(self, x: Array) -> Any:
        return 0.0

    def sufficient_statistics(self, x: Array) -> Pair:
        return x, log_gamma(x + 1)

    def _from_natural(self, theta: Pair) -> Self:
        return self._replace(rate=jnp.exp(theta[0]), dispersion=-theta[1])

    def _guess(self, mean: Pair) -> Self:
        """For large counts λ ≈ μ^ν and E[log x!] − log μ! ≈ 1 / (2ν). This starts on that narrow ridge."""
        gap = mean[1] - log_gamma(mean[0] + 1)
        dispersion = jnp.where(mean[0] > 2, 0.5 / gap, 1)
        return self._replace(rate=mean[0] ** dispersion, dispersion=dispersion)

    # Shortcuts: x log λ − ν log x! cancels at large counts, and A rounds away the mass beyond a nearly sure mode.

    def _log_shape(self, x: Array) -> Array:
        """A power of a Poisson's mass, with mean near λ^(1/ν). The slope makes up for how that mean is rounded."""
        rate, power, log_rate = self.rate, self.dispersion, log(self.rate)
        mean = jax.lax.stop_gradient(jnp.where(rate > 1, rate ** (1 / power), 1))
        slope = jnp.where(log_rate > 1, log_ratio(rate, mean**power), log_rate - power * log(mean))
        # Under a huge ν the first two counts must keep their exact ratio, λ.
        bend = jnp.where(mean < 2, log_gamma(x + 1) - (x - 1) * log(mean), deviance(x, mean) + log_factorial_excess(x))
        return slope * (x - mean) - power * bend

    def _below_mode(self, x: Array, mode: Array) -> Array:
        return corrected(x == mode, 0.0, self._log_shape(x) - self._log_shape(mode))

    def _terms(self) -> _Terms:
        line = self._integrator("normaliser")
        counts, mode = line.nodes, line.mode
        heights = jnp.exp(line.log_weights + jax.vmap(self._below_mode, (0, None))(counts, mode))  # type: ignore[union-attr]
        others = jnp.where(line.error < DIVERGENT, jnp.sum(jnp.where(counts == mode, 0, heights)), jnp.nan)
        return _Terms(counts, heights / (1 + others), mode, -log1p(others))

    def _log_prob(self, x: Array) -> Array:
        terms = self._terms()
        return terms.log_top + self._below_mode(x, terms.mode)

    def _mean(self) -> Array:
        counts, masses, mode, _ = self._terms()
        return mode + jnp.sum(masses * (counts - mode))

    def _variance(self) -> Array:
        counts, masses, mode, _ = self._terms()
        return jnp.sum(masses * (counts - mode - jnp.sum(masses * (counts - mode))) ** 2)

    def _entropy(self) -> Array:
        counts, masses, mode, log_top = self._terms()
        return -log_top - jnp.sum(masses * jax.vmap(self._below_mode, (0, None))(counts, mode))

    def _kl(self, other: Self) -> Array:
        """With δ = log(q / p), near members sum p (e^δ − 1 − δ), half by the rule of each. No term is negative."""
        both = jax.tree.map(lambda *leaves: jnp.stack(leaves), self, other)
        counts, masses, (mode, other_mode), (log_top, other_top) = jax.vmap(ConwayMaxwellPoisson._terms)(both)
        factorials = jnp.where(mode < 2, log_gamma(counts + 1), log_gamma_ratio(mode + 1, counts - mode))
        gap = log_ratio(other.rate, self.rate) * (counts - mode) - (other.dispersion - self.dispersion) * factorials
        gap += other_top + other._below_mode(mode, other_mode) - log_top
        direct = -jnp.sum(masses[0] * gap[0])
        # Σ (q − p) is 0, which corrects the rounding of the two normalisers.
        gap -= jnp.sum(masses * jnp.tanh(gap / 2))
        growth = jnp.expm1(jnp.clip(gap, -1, 1))
        share = deviance(1.0, 1 + growth, -growth) / (2 + growth)
        share = jnp.where(jnp.abs(gap) < 1, share, jnp.tanh(gap / 2) - gap * jax.nn.sigmoid(-gap))
        same = (self.rate == other.rate) & (self.dispersion == other.dispersion)
        return corrected(same, 0.0, jnp.where(direct < 0.1, jnp.sum(masses * share), direct))
