"""Figures for teaching and checking. Each function draws on `ax`, or the current Axes, and returns it.

This module needs matplotlib, the `plot` extra, and is loaded when `ef.plot` is first used.
"""

from typing import Any

import jax
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse
from matplotlib.ticker import MaxNLocator

import expfam as ef
from expfam.core.arrays import as_array

_POINTS = 400
_SHOWN_MASS = 0.995


def density(law: Any, mass: float | None = 0.95, *, ax: Axes | None = None, **style: Any) -> Axes:
    """The density or mass function of one scalar law, with its central interval of that `mass` shaded.

    >>> ef.plot.density(ef.Beta(9.0, 3.0), label="posterior").get_ylabel()
    'density'
    """
    ax = ax or plt.gca()
    _draw_law(ax, _single(law), _grid(law), mass, style)
    return _finished(ax)


def update(model: Any, *, ax: Axes | None = None) -> Axes:
    """The prior, likelihood and posterior of a model with one scalar unknown. The likelihood is scaled to fit.

    >>> len(ef.plot.update(ef.Conjugate(ef.Bernoulli, ef.Beta(2, 2)).update([1, 1, 0])).lines)
    3
    """
    ax, posterior = ax or plt.gca(), _single(model.posterior)
    prior = model.prior if isinstance(model.prior, ef.Distribution) else None
    z = _grid(posterior)
    if prior is not None:
        # A vague prior would squeeze the posterior into a line, so it may widen the view only so far.
        reach = 3 * (z[-1] - z[0])
        low, high = np.clip(prior.interval(_SHOWN_MASS), z[0] - reach, z[-1] + reach)
        z = np.union1d(z, np.linspace(min(low, z[0]), max(high, z[-1]), _POINTS))
        ax.plot(z, prior.prob(z), ls="--", label="prior")
        # By Bayes' rule the likelihood is proportional to posterior over prior.
        log_ratio = np.asarray(posterior.log_prob(z) - prior.log_prob(z))
        likelihood = np.exp(log_ratio - np.nanmax(log_ratio))
        ax.plot(z, likelihood / np.trapezoid(likelihood, z), ls=":", lw=2, label="likelihood, scaled")
    _draw_law(ax, posterior, z, 0.95, {"label": "posterior"})
    return _finished(ax)


def predictive(model: Any, x: Any, *, ax: Axes | None = None, **known: Any) -> Axes:
    """A model's posterior predictive, or any scalar law, over a histogram of the data x.

    >>> ef.plot.predictive(ef.Conjugate(ef.Poisson, ef.Gamma(1, 1)).update([2, 4]), [2, 4]).get_ylabel()
    'probability'
    """
    ax, x = ax or plt.gca(), np.asarray(as_array(x), float)
    law = _single(model if isinstance(model, ef.Distribution) else model.predictive(**known))
    bins: Any = np.arange(x.min() - 0.5, x.max() + 1) if _is_counted(law) and np.ptp(x) < 60 else "auto"
    ax.hist(x, bins, density=True, color="0.82", label="data")
    _draw_law(ax, law, _grid(law, x.min(), x.max()), None, {"label": "predictive"})
    return _finished(ax)


def ellipses(law: Any, masses: Any = (0.5, 0.95), *, ax: Axes | None = None, **style: Any) -> Axes:
    """The ellipses that hold these masses of a two-dimensional Gaussian, or of each in a batch.

    >>> len(ef.plot.ellipses(ef.MultivariateNormal([0.0, 0.0], [[2.0, 1.0], [1.0, 1.0]])).patches)
    2
    """
    if law.event_shape != (2,):
        raise ValueError(f"ellipses needs two dimensions, not the event shape {law.event_shape}: take a marginal")
    ax = ax or plt.gca()
    centres, covariances = np.reshape(law.mean(), (-1, 2)), np.reshape(law.covariance(), (-1, 2, 2))
    for centre, covariance in zip(centres, covariances, strict=True):
        (mark,) = ax.plot(*centre, "+", **style)
        variances, axes = np.linalg.eigh(covariance)
        angle = np.degrees(np.arctan2(axes[1, 0], axes[0, 0]))
        for mass in np.atleast_1d(masses):
            width, height = 2 * np.sqrt(-2 * np.log1p(-mass) * variances)
            ax.add_patch(Ellipse(centre, width, height, angle=angle, fill=False, lw=1.5, color=mark.get_color()))
    ax.autoscale_view()
    return _finished(ax, from_zero=False)


def simplex(law: Any, labels: Any = ("0", "1", "2"), *, ax: Axes | None = None) -> Axes:
    """The density of three shares, such as a Dirichlet's, on a triangle whose corners are `labels`.

    >>> len(ef.plot.simplex(ef.Dirichlet([2.0, 3.0, 5.0])).texts)
    3
    """
    if law.event_shape != (3,) or law.batch_shape:
        raise ValueError(f"simplex needs one law of three shares, not {law!r}")
    ax, steps = ax or plt.gca(), 90
    cells = np.array([(i, j, steps - i - j) for i in range(steps + 1) for j in range(steps + 1 - i)])
    shares = (cells + 0.2) / (steps + 0.6)  # off the edges, where the density may be infinite
    corners = np.array([[0, 0], [1, 0], [0.5, np.sqrt(0.75)]])
    heights = np.asarray(law.prob(shares))
    top = np.quantile(heights, 0.9 if np.max(shares[np.argmax(heights)]) > 0.99 else 1) * (1 + 1e-9)
    ax.tricontourf(*(shares @ corners).T, np.minimum(heights, top), np.linspace(0, top, 13), cmap="Blues")
    ax.fill(*corners.T, fill=False, color="0.3")
    for corner, label, lift in zip(corners, labels, (-0.07, -0.07, 0.06), strict=True):
        ax.text(corner[0], corner[1] + lift, str(label), ha="center", va="center")
    ax.set(aspect="equal", xlim=(-0.12, 1.12), ylim=(-0.14, 1.0))
    ax.set_axis_off()
    return ax


def shrinkage(raw: Any, posterior: Any, mass: float = 0.95, *, labels: Any = None, ax: Axes | None = None) -> Axes:
    """Each group's raw estimate beside its posterior mean and interval, in the order of the raw estimates.

    >>> ef.plot.shrinkage([0.0, 0.5], ef.Beta([2.0, 7.0], [9.0, 11.0])).get_xlabel()
    'groups, by raw estimate'
    """
    ax, raw, posterior = ax or plt.gca(), np.asarray(as_array(raw, "raw")), getattr(posterior, "posterior", posterior)
    if raw.ndim != 1 or raw.shape != posterior.batch_shape:
        raise ValueError(f"raw has shape {raw.shape}, but must have one entry for each of {posterior.batch_shape}")
    order, place = np.argsort(raw), np.arange(len(raw))
    mean, low, high = (np.asarray(values)[order] for values in (posterior.mean(), *posterior.interval(mass)))
    size = 5 if len(raw) < 80 else 2
    (dots,) = ax.plot(place, mean, "o", ms=size, label=f"posterior mean and {100 * mass:g}% interval")
    ax.vlines(place, low, high, color=dots.get_color(), alpha=0.4)
    ax.plot(place, raw[order], "x", ms=size, color="0.2", label="raw estimate")
    ax.set_xlabel("groups, by raw estimate")
    if labels is None:
        ax.set_xticks([])
    else:
        ax.set_xticks(place, np.asarray(labels)[order], rotation=45, ha="right")
    return _finished(ax, from_zero=False)


def regression(model: Any, x: Any, X: Any, mass: float = 0.95, *, ax: Axes | None = None, **known: Any) -> Axes:
    """A regression's predictive mean and band against x, where row i of X holds the features at x[i].

    >>> model = ef.LinearRegression(ef.MultivariateNormal([0.0], [[1.0]]), scale=1.0)
    >>> len(ef.plot.regression(model, [0.0, 1.0], [[0.0], [1.0]]).collections)
    1
    """
    ax, x, law = ax or plt.gca(), np.asarray(as_array(x)), model.predictive(X, **known)
    order = np.argsort(x)
    centre, low, high = (np.asarray(values)[order] for values in (law.loc, *law.interval(mass)))
    (line,) = ax.plot(x[order], centre, label="predictive mean")
    ax.fill_between(x[order], low, high, color=line.get_color(), alpha=0.2, lw=0, label=f"{100 * mass:g}% band")
    return _finished(ax, from_zero=False)


def _single(law: Any) -> Any:
    if law.batch_shape or law.event_shape != ():
        raise ValueError(f"this plot needs one scalar law, not {law!r}: index its batch, or take a marginal")
    return law


def _is_counted(law: Any) -> bool:
    return np.issubdtype(jax.eval_shape(law.sample, jax.random.key(0)).dtype, np.integer)


def _grid(law: Any, low: float = np.inf, high: float = -np.inf) -> np.ndarray:
    """Points over most of the law's mass, and from `low` to `high`. A heavy tail is cut short."""
    first, lower, upper, last = np.asarray(law.quantile(0.5 + np.array([-1, -0.5, 0.5, 1]) * _SHOWN_MASS / 2 * 1.004))
    reach = 5 * max(upper - lower, _is_counted(law))
    low, high = min(low, max(first, lower - reach)), max(high, min(last, upper + reach))
    points = np.linspace(low, high, _POINTS)
    return np.unique(np.round(points)) if _is_counted(law) else points


def _draw_law(ax: Axes, law: Any, x: np.ndarray, mass: float | None, style: dict[str, Any]) -> None:
    heights, counted = np.asarray(law.prob(x)), _is_counted(law)
    dotted = counted and len(x) <= 80
    (line,) = ax.plot(x, heights, **({"marker": "o", "ms": 4, "ls": "none"} if dotted else {}) | style)
    low, high = (np.inf, -np.inf) if mass is None else map(float, law.interval(mass))
    inside = (x >= low) & (x <= high)
    if dotted:
        ax.vlines(x, 0, heights, color=line.get_color(), lw=np.where(inside, 4, 1), alpha=0.4)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    elif mass is not None:
        ax.fill_between(x, heights, where=inside.tolist(), color=line.get_color(), alpha=0.2, lw=0)
    ax.set_ylabel("probability" if counted else "density")


def _finished(ax: Axes, from_zero: bool = True) -> Axes:
    if from_zero:
        ax.set_ylim(bottom=0, top=1.06 * ax.dataLim.y1, auto=None)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False)
    return ax
