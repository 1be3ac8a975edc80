"""Figures for teaching and checking. Each function draws on `ax`, or the current Axes, and returns it.

This module needs matplotlib, the `plot` extra, and is loaded when `ef.plot` is first used.
"""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse
from matplotlib.ticker import MaxNLocator

import expfam as ef
from expfam.core.arrays import as_array
from expfam.core.distribution import as_mass

_POINTS = 400
_TAIL = 0.001  # the mass that a view leaves out on each side


def density(law: Any, mass: float | None = 0.95, *, ax: Axes | None = None, **style: Any) -> Axes:
    """The density or mass function of one scalar law, with its central interval of that `mass` shaded.

    >>> ef.plot.density(ef.Beta(9.0, 3.0), label="posterior").get_ylabel()
    'density'
    """
    ax = ax or plt.gca()
    view, interval = _extent(_single(law), mass)
    _draw_law(ax, law, _grid(law, *view), interval, style)
    return _finished(ax)


def update(model: Any, *, ax: Axes | None = None) -> Axes:
    """The prior, likelihood and posterior of a model with one scalar unknown. The likelihood is scaled to fit.

    >>> len(ef.plot.update(ef.Conjugate(ef.Bernoulli, ef.Beta(2, 2)).update([1, 1, 0])).lines)
    3
    """
    ax, posterior = ax or plt.gca(), _single(model.posterior)
    prior = model.prior if isinstance(model.prior, ef.Distribution) else None
    (low, high), interval = _extent(posterior, 0.95, _TAIL**2)  # wide, as the likelihood lies to one side
    z = _grid(posterior, low, high)
    if prior is not None:
        # A vague prior would squeeze the posterior into a line, so it may widen the view only so far.
        reach = high - low
        wider = np.clip(_extent(prior, None)[0], low - reach, high + reach)
        z = np.sort(np.append(z[::2], _grid(prior, min(wider[0], low), max(wider[1], high))[::2]))
        log_prior = np.asarray(prior.log_prob(z))
        ax.plot(z, np.exp(log_prior), ls="--", label="prior")
        # By Bayes' rule the likelihood is proportional to posterior over prior.
        log_ratio = np.asarray(posterior.log_prob(z)) - log_prior
        likelihood = np.exp(log_ratio - np.nanmax(log_ratio))
        ax.plot(z, likelihood / np.trapezoid(likelihood, z), ls=":", lw=2, label="likelihood, scaled")
    _draw_law(ax, posterior, z, interval, {"label": "posterior"})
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
    (low, high), _ = _extent(law, None)
    _draw_law(ax, law, _grid(law, min(low, x.min()), max(high, x.max())), None, {"label": "predictive"})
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
    top = np.quantile(heights, 0.9 if np.max(shares[np.argmax(heights)]) > 0.99 else 1)
    across, up = (shares @ corners).T
    ax.tricontourf(across, up, np.minimum(heights / top, 0.999), np.linspace(0, 1, 13), cmap="Blues")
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
    ax.set_ymargin(0.2)  # room for the legend
    ax.set_xlabel("groups, by raw estimate")
    if labels is None:
        ax.set_xticks([])
    else:
        ax.set_xticks(place, np.asarray(labels)[order], rotation=45, ha="right")
    return _finished(ax, from_zero=False, legend="upper left")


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
    return law._facts()[2]


# A law is asked for its quantiles once, and always for as many points, since each new shape compiles again.


def _extent(law: Any, mass: float | None, tail: float = _TAIL) -> tuple[tuple[float, float], np.ndarray | None]:
    """The range that shows most of a law, with a heavy tail cut short, and its central interval of that mass."""
    tails = np.array([tail, 0.25, 0.25 if mass is None else (1 - float(as_mass(mass, "mass"))) / 2])
    (first, lower, low), (last, upper, high) = np.asarray(law.quantile(np.stack([tails, 1 - tails])))
    reach = 5 * max(upper - lower, _is_counted(law))
    view = max(first, lower - reach), min(last, upper + reach)
    return view, None if mass is None else np.array([low, high])


def _grid(law: Any, low: float, high: float) -> np.ndarray:
    points = np.linspace(low, high, _POINTS)
    return np.round(points) if _is_counted(law) else points


def _draw_law(ax: Axes, law: Any, x: np.ndarray, interval: np.ndarray | None, style: dict[str, Any]) -> None:
    heights, counted = np.exp(np.asarray(law.log_prob(x))), _is_counted(law)
    x, distinct = np.unique(x, return_index=True)
    heights = heights[distinct]
    dotted = counted and len(x) <= 80
    if dotted:
        style = {"marker": "o", "markersize": 4, "linestyle": "none"} | normalize_kwargs(style, Line2D)
    (line,) = ax.plot(x, heights, **style)
    low, high = (np.inf, -np.inf) if interval is None else interval
    inside = (x >= low) & (x <= high)
    if dotted:
        ax.vlines(x, 0, heights, color=line.get_color(), lw=np.where(inside, 4, 1), alpha=0.4)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    elif interval is not None:
        ax.fill_between(x, heights, where=inside.tolist(), color=line.get_color(), alpha=0.2, lw=0)
    ax.set_ylabel("probability" if counted else "density")


def _finished(ax: Axes, from_zero: bool = True, legend: Any = "best") -> Axes:
    if from_zero:
        tallest = max(other.dataLim.y1 for other in ax.get_shared_y_axes().get_siblings(ax))
        ax.set_ylim(bottom=0, top=1.06 * tallest, auto=None)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc=legend, frameon=False)
    return ax
