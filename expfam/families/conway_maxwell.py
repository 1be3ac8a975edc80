"""Counts that may be more or less dispersed than a Poisson's."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from expfam.core import domains
from expfam.core.arrays import select
from expfam.core.family import ExponentialFamily
from expfam.core.law import DIVERGENT
from expfam.core.parameters import parameter
from expfam.families.gamma import Pair
from expfam.numerics.control import corrected, where_needed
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

    def _poisson(self) -> Pair:
        """The masses are those of a Poisson to the power ν: its mean near λ^(1/ν), and the slope that is left."""
        rate, power, log_rate = self.rate, self.dispersion, log(self.rate)
        mean = jax.lax.stop_gradient(jnp.clip(rate ** (1 / power), 1, jnp.finfo(rate.dtype).max ** 0.5))
        return mean, jnp.where(log_rate > 1, log_ratio(rate, mean**power), log_rate - power * log(mean))

    def _log_shape(self, x: Array) -> Array:
        mean, slope = self._poisson()
        # Under a huge ν the first two counts must keep their exact ratio, λ.
        bend = jnp.where(mean < 2, log_gamma(x + 1) - (x - 1) * log(mean), deviance(x, mean) + log_factorial_excess(x))
        return slope * (x - mean) - self.dispersion * bend

    def _below_mode(self, x: Array, mode: Array) -> Array:
        return corrected(x == mode, 0.0, self._log_shape(x) - self._log_shape(mode))

    def _vastness(self) -> Pair:
        """Whether the counts are too large for floats to tell apart, and if so log λ^(1/ν) less log of that mean."""
        mean, slope = self._poisson()
        vast = mean * jnp.finfo(mean.dtype).eps > 0.5
        return vast, jnp.where(vast, slope / self.dispersion, 0)

    @jax.jit  # traced once for all its uses
    def _terms(self) -> _Terms:
        """A vast member is Gaussian, so Laplace's method gives its normaliser. Its rule is of no use."""
        (vast, drift), mean, power = self._vastness(), self._poisson()[0], self.dispersion
        summed = self._replace(rate=jnp.where(vast, 1, self.rate))
        line: Any = summed._integrator("normaliser")
        heights = jnp.exp(line.log_weights + summed._below_mode(line.nodes, line.mode))
        others = jnp.where(line.error < DIVERGENT, jnp.sum(jnp.where(line.nodes == line.mode, 0, heights)), jnp.nan)
        width = (log(2 * jnp.pi * mean / power) + (1 - power) * drift) / 2
        width += power * mean * deviance(1.0, jnp.exp(drift), -jnp.expm1(drift))
        mode, log_top = select(vast, (mean, -width), (line.mode, -log1p(others)))
        return _Terms(line.nodes, heights / (1 + others), mode, log_top)

    def _log_prob(self, x: Array) -> Array:
        terms = self._terms()
        return terms.log_top + self._below_mode(x, terms.mode)

    def _mean(self) -> Array:
        (counts, masses, mode, _), (vast, drift) = self._terms(), self._vastness()
        return mode + jnp.where(vast, mode * jnp.expm1(drift), jnp.sum(masses * (counts - mode)))

    def _variance(self) -> Array:
        (counts, masses, mode, _), (vast, drift) = self._terms(), self._vastness()
        gaps = jnp.where(vast, 0, counts - mode)
        summed = jnp.sum(masses * (gaps - jnp.sum(masses * gaps)) ** 2)
        return jnp.where(vast, mode * jnp.exp(drift) / self.dispersion, summed)

    def _entropy(self) -> Array:
        (counts, masses, mode, log_top), (vast, drift) = self._terms(), self._vastness()
        gaussian = (log(2 * jnp.pi * mode / self.dispersion) + drift + 1) / 2
        return jnp.where(vast, gaussian, -log_top - jnp.sum(masses * self._below_mode(counts, mode)))

    def _kl(self, other: Self) -> Array:
        """With δ = log(q / p), near members sum p (e^δ − 1 − δ), half by the rule of each. No term is negative."""
        both = jax.tree.map(lambda *leaves: jnp.stack(leaves), self, other)
        counts, masses, (mode, other_mode), (log_top, other_top) = jax.vmap(ConwayMaxwellPoisson._terms)(both)
        factorials = jnp.where(mode < 2, log_gamma(counts + 1), log_gamma_ratio(mode + 1, counts - mode))
        gap = log_ratio(other.rate, self.rate) * (counts - mode) - (other.dispersion - self.dispersion) * factorials
        gap += other_top + other._below_mode(mode, other_mode) - log_top
        direct = -jnp.sum(masses[0] * jnp.where(masses[0] > 0, gap[0], 0))
        # Σ (q − p) is 0, which corrects the rounding of the two normalisers.
        gap -= jnp.sum(masses * jnp.tanh(gap / 2))
        growth = jnp.expm1(jnp.clip(gap, -1, 1))
        share = deviance(1.0, 1 + growth, -growth) / (2 + growth)
        share = jnp.where(jnp.abs(gap) < 1, share, jnp.tanh(gap / 2) - gap * jax.nn.sigmoid(-gap))
        value = jnp.where(direct < 0.1, jnp.sum(masses * share), direct)
        same = (self.rate == other.rate) & (self.dispersion == other.dispersion)
        return corrected(same, 0.0, where_needed(self._vastness()[0], lambda: self._vast_kl(other), value))

    def _vast_kl(self, other: Self) -> Array:
        """The leading terms in the mean μ: one for the centres, and one for the widths."""
        log_mean, ratio = log(self.rate) / self.dispersion, other.dispersion / self.dispersion
        step = (log_ratio(other.rate, self.rate) - (other.dispersion - self.dispersion) * log_mean) / other.dispersion
        apart = jnp.where(step > -1, deviance(1.0, jnp.exp(step), -jnp.expm1(step)), jnp.expm1(step) - step)
        return other.dispersion * jnp.exp(log_mean) * apart + deviance(1.0, ratio) / 2
