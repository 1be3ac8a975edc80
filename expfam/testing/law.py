"""Checks that any distribution must pass: its density against its moments, mode, cdf, quantiles and draws."""

import math
from contextlib import suppress
from typing import Any

import jax
import numpy as np

from expfam.core.distribution import Distribution
from expfam.testing.comparing import TOLERANCE, agree, flat, rows
from expfam.testing.measure import DRAWS, SIGMAS, Measure, draws_of, features, log_density_of
from expfam.testing.stripping import has_shortcut

LEVELS = np.array([0.003, 0.05, 0.25, 0.5, 0.75, 0.95, 0.997])


def check_normalized(measure: Measure, advice: str) -> None:
    total, error = measure.total()
    if measure.beyond is not None and not (total < np.inf and error <= 0.01 * total):
        raise AssertionError(
            "the density does not die away towards an end of its support: either its integral diverges, "
            "or its parameters are too extreme to check"
        )
    if not abs(total - 1) <= error + TOLERANCE:
        raise AssertionError(f"the density integrates to {total:.10g}, not 1{advice}")


def check_summaries(law: Distribution, measure: Measure) -> None:
    """The shortcuts for the moments of x, the entropy and the mode."""
    with suppress(NotImplementedError):
        if has_shortcut(law, "entropy", "_entropy"):
            entropy, error = measure.expect(-log_density_of(law)(measure.x)[:, None])
            agree("entropy()", law.entropy(), entropy[0], "−E[log p(x)]", error[0])
    with suppress(NotImplementedError):
        if has_shortcut(law, "mode", "_mode"):
            _check_mode(law, measure)
    if getattr(law.support, "entry", law.support).periodic:
        return  # the moments of an angle are a matter of convention
    x = flat(measure.x, 1)
    mean, drift = measure.expect(x)
    with suppress(NotImplementedError):
        if has_shortcut(law, "mean", "_mean"):
            _check_moment("mean()", law.mean(), "E[x]", measure, x)
    with suppress(NotImplementedError):
        if has_shortcut(law, "variance", "_variance"):
            _check_moment("variance()", law.variance(), "Var[x]", measure, np.abs(x - mean) ** 2, drift**2)
    with suppress(NotImplementedError):
        if has_shortcut(law, "covariance", "_covariance") and law.support.event_rank == 1:
            _check_moment("covariance()", law.covariance(), "Cov[x]", measure, outer(x - mean), outer(drift))


def outer(columns: np.ndarray) -> np.ndarray:
    """The products of every two columns."""
    return (columns[..., :, None] * columns[..., None, :]).reshape(*columns.shape[:-1], -1)


def _check_moment(what: str, claimed: Any, source: str, measure: Measure, values: np.ndarray, slack: Any = 0.0) -> None:
    claimed, (expected, error) = flat(claimed), measure.expect(values)
    if claimed.shape == expected.shape:
        # A moment said not to exist is wrong only if a rule shows that it converges. Draws cannot show that.
        open_ended = ~(error < 1e-6 * np.abs(expected)) if measure.beyond is not None else True
        claimed = np.where(~np.isfinite(claimed) & open_ended, expected, claimed)
    agree(what, claimed, expected, source, error + slack)


def _check_mode(law: Distribution, measure: Measure) -> None:
    mode, log_density = rows(jax.tree.map(np.asarray, law.mode()), None), log_density_of(law)
    if np.isnan(flat(mode)).any():
        return  # it says that no single point is highest
    mode = jax.tree.map(lambda at, x: at.astype(x.dtype), mode, measure.x)
    rivals = rows(measure.x, measure.masses > 1e-9 * measure.masses.max())
    if not law.support.discrete:
        near = measure.typical(512)
        rivals = jax.tree.map(lambda far, x, at: np.concatenate([far, at + 1e-3 * (x - at)]), rivals, near, mode)
    height, best = log_density(mode)[0], np.nanmax(log_density(rivals))
    if not height >= best - 1e-10 * (1 + abs(best)):
        raise AssertionError(f"the log density at mode() is {height:.10g}, but it reaches {best:.10g} elsewhere")


def tails_of(law: Distribution, x: np.ndarray) -> tuple[Any, Any]:
    """The cdf and its complement, from the one program that both come from unless the law writes its own."""
    return (law.cdf(x), law.survival(x)) if has_shortcut(law, "cdf", "survival", "_cdf") else law._map("_all_tails", x)


def check_tails(law: Distribution, measure: Measure) -> None:
    """The cdf, its complement and its inverse against the running integral of the density."""
    if measure.cuts is None or measure.below is None:
        return
    places = np.minimum(np.searchsorted(measure.below, LEVELS), len(measure.cuts) - 1)
    x, below, error = measure.cuts[places], measure.below[places], measure.total()[1] + TOLERANCE
    if has_shortcut(law, "cdf", "survival", "_tails"):
        lower, upper = tails_of(law, x)
        agree(f"cdf({x})", lower, below, "the density's integral", error)
        agree(f"survival({x})", upper, 1 - below, "the density's integral", error)
    if has_shortcut(law, "quantile", "_quantile"):
        density = np.exp(log_density_of(law)(x))
        q, slack = (below - density / 2, 0.0) if law.support.discrete else (below, error / density)
        agree(f"quantile({q})", law.quantile(q), x, "the point with that mass below it", slack)


def check_sampler(law: Distribution, measure: Measure) -> Any:
    """The draws, once the shares of them below several levels of each entry, and of log p, match the density."""
    draws, log_density = draws_of(law), log_density_of(law)
    shapes = jax.tree.map(lambda x: x.shape[1:], (draws, measure.x))
    if shapes[0] != shapes[1]:
        raise AssertionError(f"sample() gives values of shape {shapes[0]}, but the event shape is {shapes[1]}")
    heights = log_density(draws)
    if not np.all(heights > -np.inf):
        raise AssertionError(f"sample() gave {rows(draws, np.argmin(heights > -np.inf))}, which has no density")
    drawn, points = features(draws, heights), features(measure.x, log_density(measure.x))
    # A level cuts through the panels of a quadrature rule.
    coarseness = 0 if law.support.discrete or measure.beyond is None else 4 * measure.masses.max()
    for level, cuts in zip(LEVELS, np.quantile(drawn, LEVELS, 0, method="nearest"), strict=True):
        cuts = cuts + 1e-12 * (1 + np.abs(cuts))
        expected, error = measure.expect(points <= cuts)
        noise = SIGMAS * np.sqrt(np.abs(expected * (1 - expected)) / DRAWS) + SIGMAS**2 / DRAWS
        what = f"of the draws of sample(), the share below their own {level} quantile of (x, log p(x))"
        agree(what, np.mean(drawn <= cuts, 0), expected, "the density's mass there", error + noise + coarseness)
    return draws


def standard_error(values: np.ndarray) -> np.ndarray:
    """How far the means of these columns may be off by chance, with room for a long tail."""
    spread = np.abs(values - values.mean(0))
    return SIGMAS * (np.sqrt(np.mean(spread**2, 0)) / math.sqrt(len(values)) + spread.max(0) / len(values))
