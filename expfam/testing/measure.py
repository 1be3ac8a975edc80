"""A distribution as weighted points, found from its density alone.

This is NumPy on purpose: a check should not lean on the integrators that the engine's own answers come from.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from expfam.core import domains
from expfam.core.distribution import Distribution
from expfam.testing.comparing import BLOCK, flat, in_blocks, on_host, rows

DRAWS = 2**16
#: How many standard errors a random estimate may be off by. Chance alone does that twice in a billion times.
SIGMAS = 6.0
_MOST_TERMS = 2**21
_MOST_DIMENSIONS = 30
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(10)
_DISTANCES = 2.0 ** np.arange(-400, 401)
_TAIL_DF = 5  # of the Student-t proposal

LogDensity = Callable[[Any], np.ndarray]


class Measure(NamedTuple):
    """Points `x` and their masses, which sum to the integral of the density."""

    x: Any
    masses: np.ndarray
    #: For a rule, how many times its own share each point may stand for beyond the rule's ends. None for draws.
    beyond: np.ndarray | None = None
    #: On a scalar support, ascending values and the mass up to each.
    cuts: np.ndarray | None = None
    below: np.ndarray | None = None
    #: Doubt about the total that the masses do not show.
    doubt: float = 0.0

    def total(self) -> tuple[float, float]:
        """The integral, and a bound on its error."""
        if self.beyond is not None:
            return self.masses.sum(), self.beyond @ self.masses
        return self.masses.sum(), self.doubt + SIGMAS * np.std(self.masses) * math.sqrt(len(self.masses))

    def expect(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means of the columns of `values`, and bounds on their errors."""
        shares = (self.masses / self.masses.sum())[:, None]
        terms = np.where(shares > 0, shares * values, 0)
        mean, rounding = terms.sum(0), 1e-9 * np.abs(terms).sum(0)
        spread = np.abs(terms - shares * mean)
        if self.beyond is not None:
            return mean, rounding + self.beyond @ spread
        return mean, rounding + SIGMAS * (np.sqrt(np.sum(spread**2, 0)) + spread.max(0))

    def typical(self, count: int) -> Any:
        """Points drawn by their mass."""
        return rows(self.x, np.random.default_rng(0).choice(len(self.masses), count, p=self.masses / self.masses.sum()))


def log_density_of(law: Distribution) -> LogDensity:
    return lambda x: in_blocks(law.log_prob, x)


def draws_of(law: Distribution) -> Any:
    return on_host(law.sample(jax.random.key(0), (DRAWS,)))


def measure_of(law: Distribution) -> Measure:
    """By quadrature or a sum on a scalar or finite support; else by importance sampling, or the law's draws."""
    support, exact = law.support, log_density_of(law)

    def log_density(x: Any) -> np.ndarray:
        """Far out, a sound formula may overflow. A NaN that matters shows up as missing mass."""
        values = exact(x)
        return np.where(values < np.inf, values, -np.inf)

    if support.points() is not None:
        x = np.asarray(support.points())
        masses = np.exp(log_density(x))
        return Measure(x, masses, np.zeros(len(x)), x, np.cumsum(masses))
    if support.event_rank == 0 and hasattr(support, "low"):
        rule = _sum if support.discrete else _quadrature
        return rule(log_density, float(support.low), float(support.high))
    if support.discrete:
        return _lattice(law, log_density)
    return _importance(law, log_density)


def _peak(log_density: LogDensity, low: float, high: float, whole: bool) -> float:
    """Where the density is highest: the best of points at every scale, then of ever closer ones about it."""
    grid = _ladder([low, 0.0, high], low, high)
    for _ in range(8):
        grid = np.unique(np.round(grid)) if whole else grid
        best = int(np.argmax(log_density(grid)))
        peak, grid = grid[best], np.linspace(grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)], 257)
    return float(peak)


def _ladder(anchors: list[float], low: float, high: float) -> np.ndarray:
    """Points at doubling distances from each finite anchor, as near the support's ends as floats tell apart."""
    points = np.concatenate([a + sign * np.append(0, _DISTANCES) for a in anchors for sign in (-1, 1)])
    points = points[np.isfinite(points)]
    margin = 1e-14 * np.abs(points)
    return np.unique(points[(points - low > margin) & (high - points > margin)])


def _quadrature(log_density: LogDensity, low: float, high: float) -> Measure:
    """Gauss-Legendre panels, each halved until that changes nothing and it holds little of the mass."""

    def rule(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        halves = np.diff(edges)[:, None] / 2
        x = edges[:-1, None] + halves * (1 + _NODES)
        return x, halves * _WEIGHTS * np.exp(log_density(x.ravel())).reshape(x.shape)

    edges = _ladder([low, _peak(log_density, low, high, False), high], low, high)
    for remaining in reversed(range(40)):
        middles = (edges[:-1] + edges[1:]) / 2
        x, masses = rule(edges)
        whole = masses.sum(1)
        halved = rule(np.sort(np.append(edges, middles)))[1].reshape(len(middles), -1).sum(1)
        coarse = (np.abs(whole - halved) > 1e-12 * whole.sum()) | (whole > whole.sum() / 256)
        if not (coarse.any() and remaining and len(edges) < 20_000):
            break
        edges = np.unique(np.append(edges, middles[coarse]))
    # The outermost doubling stands for all those beyond it, which a power tail of index 0.01 makes 150.
    ends = (edges[0], low), (edges[-1], high)
    first, last = (2 * end - bound if np.isfinite(bound) else end / 2 for end, bound in ends)
    beyond = 200.0 * ((x <= first) | (x >= last))
    return Measure(x.ravel(), masses.ravel(), beyond.ravel(), edges[1:], np.cumsum(masses.sum(1)))


def _sum(log_density: LogDensity, low: float, high: float) -> Measure:
    """Every whole number in a window about the mode, widened until its outer half holds nothing."""
    peak = low if high - low < BLOCK else _peak(log_density, low, high, True)
    reach = BLOCK
    while True:
        x = np.arange(max(low, peak - reach), min(high, peak + reach) + 1)
        masses = np.exp(log_density(x))
        outer = ((x < peak - reach / 2) & (x[0] > low)) | ((x > peak + reach / 2) & (x[-1] < high))
        if masses[outer].sum() <= 1e-20 * masses.sum() or 2 * reach >= _MOST_TERMS:
            return Measure(x, masses, 200.0 * outer, x, np.cumsum(masses))
        reach *= 4


def _lattice(law: Distribution, log_density: LogDensity) -> Measure:
    """Arrays of whole numbers: all of them if they are few, and otherwise the law's own draws."""
    support, shape = law.support, law.event_shape
    entry = domains.integers(0, support.total) if isinstance(support, domains.Counts) else support.entry
    low, values = float(entry.low), float(entry.high - entry.low + 1)
    if math.prod(shape) * math.log(values) <= math.log(DRAWS):
        x = low + np.indices((int(values),) * math.prod(shape)).reshape(math.prod(shape), -1).T.reshape(-1, *shape)
        masses = np.exp(log_density(x))
        return Measure(x, masses, np.zeros(len(x)))
    # The values never drawn have about the mass of those drawn once (Good, 1953).
    x = draws_of(law)
    distinct, counts = np.unique(x, axis=0, return_counts=True)
    once, twice = np.sum(counts == 1), np.sum(counts == 2)
    total = np.exp(log_density(distinct)).sum() + once / DRAWS
    return Measure(x, np.full(DRAWS, total / DRAWS), doubt=SIGMAS * math.sqrt(1 + once + 2 * twice) / DRAWS)


@jax.jit
def _placed(law: Distribution, u: jax.Array) -> tuple[Any, jax.Array]:
    """The values at rows of free coordinates, and the Jacobians of their real entries."""

    def entries(u: jax.Array) -> tuple[jax.Array, Any]:
        x = law.support.from_free(u, law._event_shape())
        parts = [part for z in jax.tree.leaves(x) for part in ((z.real, z.imag) if jnp.iscomplexobj(z) else (z,))]
        return jnp.concatenate([jnp.ravel(part) for part in parts]), x

    return jax.vmap(jax.jacfwd(entries, has_aux=True))(u)[::-1]


def _chart(law: Distribution) -> tuple[int, Callable[[np.ndarray], tuple[Any, np.ndarray]]]:
    """The number of free coordinates, and the map from them to a value and the log of the volume it stands for."""
    support, shape = law.support, law.event_shape
    size = support.free_size(shape)
    if size > _MOST_DIMENSIONS:
        raise ValueError(f"a value has {size} dimensions: check a member with at most {_MOST_DIMENSIONS}")
    if isinstance(support, domains.Sphere):
        # The direction of a standard Gaussian vector is uniform.
        def projected(u: np.ndarray) -> tuple[Any, np.ndarray]:
            square, half = np.sum(u**2, 1), shape[0] / 2
            return u / np.sqrt(square)[:, None], (1 - half) * math.log(2) - math.lgamma(half) - square / 2

        return shape[0], projected

    # A density is over the entries that the earlier ones leave open: all shares but one, or a triangle.
    jacobian = in_blocks(lambda u: _placed(law, u), np.random.default_rng(0).uniform(-1, 1, (1, size)))[1][0]
    ranks = [np.linalg.matrix_rank(jacobian[: end + 1], 1e-10) for end in range(len(jacobian))]
    independent = np.flatnonzero(np.diff([0, *ranks]))
    reach = np.pi if getattr(support, "entry", support).periodic else np.inf

    def placed(u: np.ndarray) -> tuple[Any, np.ndarray]:
        x, jacobians = in_blocks(lambda u: _placed(law, u), u)
        volume = np.linalg.slogdet(jacobians[:, independent])[1]
        return x, np.where((np.abs(u) < reach).all(1) & np.isfinite(volume), volume, -np.inf)

    return size, placed


def _effective_share(log_weights: np.ndarray) -> float:
    weights = np.exp(log_weights - log_weights.max())
    return weights.mean() ** 2 / np.mean(weights**2)


def _importance(law: Distribution, log_density: LogDensity) -> Measure:
    """Draws from a Student-t in free coordinates, which is moved onto the density by tempered steps."""
    (size, place), rng = _chart(law), np.random.default_rng(0)
    centre, factor = np.zeros(size), np.eye(size)
    df, log_gamma = _TAIL_DF, math.lgamma
    constant = log_gamma((df + size) / 2) - log_gamma(df / 2) - size / 2 * math.log(df * math.pi)

    def propose(count: int) -> tuple[np.ndarray, Any, np.ndarray]:
        z = rng.normal(size=(count, size)) / np.sqrt(rng.chisquare(df, (count, 1)) / df)
        proposal = constant - (df + size) / 2 * np.log1p(np.sum(z**2, 1) / df) - np.linalg.slogdet(factor)[1]
        u = centre + z @ factor.T
        x, volume = place(u)
        return u, x, log_density(x) + volume - proposal

    settled = 0
    for _ in range(200):
        u, _, log_weights = propose(BLOCK)
        power = next((p for p in 0.5 ** np.arange(60) if _effective_share(p * log_weights) > 0.08), None)
        if power is None:
            break
        weights = np.exp(power * (log_weights - log_weights.max()))
        centre = np.average(u, 0, weights)
        factor = np.linalg.qr((u - centre) * np.sqrt(weights / weights.sum())[:, None]).R.T
        settled += power == 1
        if settled == 3:
            _, x, log_weights = propose(DRAWS)
            return Measure(x, np.exp(log_weights) / DRAWS)
    raise AssertionError(
        "the density could not be integrated: either its mass is not finite, or it has too many dimensions "
        "or too extreme parameters to check"
    )


def features(*trees: Any) -> np.ndarray:
    """Real columns from trees of rows."""
    columns = flat(trees, 1)
    return np.concatenate([columns.real, columns.imag], 1) if np.iscomplexobj(columns) else columns
