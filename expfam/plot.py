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
    """The prior, likelihood and posterior of a model with one scalar unknown.

    The likelihood, and a prior that is no distribution, are scaled to an area of 1 over the view.

    >>> len(ef.plot.update(ef.Conjugate(ef.Bernoulli, ef.Beta(2, 2)).update([1, 1, 0])).lines)
    3
    """
    ax, posterior = ax or plt.gca(), _single(model.posterior)
    is_law = isinstance(model.prior, ef.Distribution)
    (low, high), interval = _extent(posterior, 0.95, _TAIL**2)  # wide, as the likelihood lies to one side
    # The view widens for the prior and the likelihood's peak, but not so far that the posterior becomes a line.
    reach, peak = high - low, np.mean(_extent(model.forget(1e3).posterior, None)[0])
    wanted = [low, high, *(_extent(model.prior, None)[0] if is_law else ())]
    if not low <= peak <= high:
        wanted += list(np.clip([peak - reach / 2, peak + reach / 2], posterior.support.low, posterior.support.high))
    wider = np.clip([min(wanted), max(wanted)], low - reach, high + reach)
    z = np.sort(np.append(_grid(posterior, low, high)[::2], _grid(posterior, *wider)[::2]))
    with np.errstate(invalid="ignore"):  # beyond the support, a ratio of densities is 0 / 0
        log_posterior = np.asarray(posterior.log_prob(z))
        # Seeing the data a second time multiplies the posterior by the likelihood, under any prior.
        log_likelihood = np.asarray(model.forget(2.0).posterior.log_prob(z)) - log_posterior
        prior = np.exp(np.asarray(model.prior.log_prob(z))) if is_law else _scaled(z, log_posterior - log_likelihood)
    ax.plot(z, _without_poles(z, prior), ls="--", label="prior" if is_law else "prior, scaled")
    ax.plot(z, _scaled(z, log_likelihood), ls=":", lw=2, label="likelihood, scaled")
    _draw_law(ax, posterior, z, interval, {"label": "posterior"})
    return _finished(ax)


def predictive(model: Any, x: Any, *, ax: Axes | None = None, **known: Any) -> Axes:
    """A model's posterior predictive, or any scalar law, over a histogram of the data x.

    >>> ef.plot.predictive(ef.Conjugate(ef.Poisson, ef.Gamma(1, 1)).update([2, 4]), [2, 4]).get_ylabel()
    'probability'
    """
    ax, x = ax or plt.gca(), np.asarray(as_array(x), float)
    law = _single(model if isinstance(model, ef.Distribution) else model.predictive(**known))
    x = x[~np.isnan(x)]
    (low, high), _ = _extent(law, None)
    lower, upper = np.quantile(x, [0.25, 0.75])
    reach = 10 * max(upper - lower, _is_counted(law)) or np.inf
    shown = x[(x >= min(low, lower - reach)) & (x <= max(high, upper + reach))]
    edges: Any = np.histogram_bin_edges(shown, "auto")
    if _is_counted(law):  # each bar holds as many whole numbers as the next
        width = 1 if np.ptp(shown) < 60 else np.ceil(edges[1] - edges[0])
        edges = np.arange(shown.min() - 0.5, shown.max() + width, width)
    label = "data" if len(shown) == len(x) else f"data ({len(x) - len(shown)} out of view)"
    ax.hist(shown, edges, weights=np.full(len(shown), 1 / (len(x) * (edges[1] - edges[0]))), color="0.82", label=label)
    _draw_law(ax, law, _grid(law, min(low, shown.min()), max(high, shown.max())), None, {"label": "predictive"})
    return _finished(ax)


def ellipses(law: Any, masses: Any = (0.5, 0.95), *, ax: Axes | None = None, **style: Any) -> Axes:
    """The ellipses that hold these masses of a two-dimensional Gaussian or Student-t, or of each in a batch.

    >>> len(ef.plot.ellipses(ef.MultivariateNormal([0.0, 0.0], [[2.0, 1.0], [1.0, 1.0]])).patches)
    2
    """
    if law.event_shape != (2,):
        raise ValueError(f"ellipses needs two dimensions, not the event shape {law.event_shape}: take a marginal")
    is_student = isinstance(law, ef.MultivariateStudentT)
    if not (is_student or isinstance(law, (ef.MultivariateNormal, ef.DiagonalNormal, ef.IsotropicNormal))):
        raise ValueError(f"ellipses needs a Gaussian or a Student-t, not a {type(law).__name__}")
    ax, law, depths = ax or plt.gca(), law.broadcast(), -2 * np.log1p(-np.atleast_1d(as_mass(masses, "masses")))
    centres, shapes = (
        np.reshape(law.loc, (-1, 2)),
        np.reshape(law.scale if is_student else law.covariance(), (-1, 2, 2)),
    )
    degrees = np.reshape(law.df, (-1, 1)) if is_student else None
    squared_radii = np.tile(depths, (len(centres), 1)) if degrees is None else degrees * np.expm1(depths / degrees)
    for centre, shape, squares in zip(centres, shapes, squared_radii, strict=True):
        (mark,) = ax.plot(*centre, "+", **style)
        variances, axes = np.linalg.eigh(shape)
        angle = np.degrees(np.arctan2(axes[1, 0], axes[0, 0]))
        for square in squares:
            width, height = 2 * np.sqrt(square * variances)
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
        room = ax.get_position().width * ax.figure.bbox.width * 72 / ax.figure.dpi / len(raw)  # in points
        slant = {"rotation": 45, "ha": "right"} if room > 16 else {"rotation": 90, "fontsize": min(10, 0.85 * room)}
        ax.set_xticks(place, np.asarray(labels)[order], **slant)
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
    found = np.asarray(law.quantile(np.r_[tails, 1 - tails, np.linspace(_TAIL, 1 - _TAIL, 41)]))
    (first, lower, low, last, upper, high), cuts = found[:6], found[6:]
    spread = max(upper - lower, _is_counted(law))
    dense = np.diff(cuts) <= spread  # slices of equal mass that can be seen, as those of a second peak can
    shown = np.r_[lower - 5 * spread, upper + 5 * spread, cuts[:-1][dense] - 2 * spread, cuts[1:][dense] + 2 * spread]
    view = max(first, shown.min()), min(last, shown.max())
    return view, None if mass is None else np.array([low, high])


def _grid(law: Any, low: float, high: float) -> np.ndarray:
    points = np.linspace(low, high, _POINTS)
    return np.round(points) if _is_counted(law) else points


def _without_poles(x: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """NaN where a density soars at an end of the view, which would flatten the rest of the figure."""
    if np.all(x == np.round(x)):  # masses have no poles
        return heights
    inner = np.abs(x - (x[0] + x[-1]) / 2) <= 0.495 * np.ptp(x)
    return np.where(heights > 1.5 * np.nanmax(heights[inner]), np.nan, heights)


def _scaled(x: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """The curve with these logs, up to a constant, whose area is 1."""
    logs = np.where(np.isfinite(logs), logs, np.nan)
    heights = _without_poles(x, np.exp(logs - np.nanmax(logs)))
    return heights / np.trapezoid(np.nan_to_num(heights), x)


def _draw_law(ax: Axes, law: Any, x: np.ndarray, interval: np.ndarray | None, style: dict[str, Any]) -> None:
    heights, counted = np.exp(np.asarray(law.log_prob(x))), _is_counted(law)
    x, distinct = np.unique(x, return_index=True)
    heights = _without_poles(x, heights[distinct])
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
