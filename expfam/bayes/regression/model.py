"""The Bayesian linear model."""

import functools
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.bayes.model import Model
from expfam.bayes.priors import Jeffreys
from expfam.bayes.regression import laws
from expfam.bayes.regression.posterior import under_jeffreys, updated
from expfam.bayes.regression.predictors import read_features
from expfam.bayes.regression.statistics import Layout, RegressionStatistics
from expfam.core.arrays import as_array, has_no_nan, narrow, shape_of, widen
from expfam.core.averaging import accepted, judged
from expfam.core.batched import Shape
from expfam.core.data import read_rows, split_options
from expfam.core.distribution import as_shape
from expfam.core.errors import FitError, at_index, failed, is_traced, spoil
from expfam.core.known import Known
from expfam.core.parameters import show
from expfam.core.parametrized import ArgumentError, as_size, evaluate
from expfam.core.summation import accumulate
from expfam.families.matrix_normal import MatrixNormalInverseWishart, MultivariateNormalInverseGamma
from expfam.families.multivariate_normal import MultivariateNormal
from expfam.families.normal import Normal

_LACKS = {
    "rows": "there are too few rows for the number of features. Add data",
    "rank": "the columns of X are collinear. Drop a column",
    "spread": "an output is zero in every row, which leaves no noise. Add data",
}


class LinearRegression(Model):
    """y = X b + Gaussian noise, with a conjugate prior. X is used as given: no intercept is added.

    `update(X, y)` takes X of shape `(N, *batch, p)` and y of shape `(N, *batch)`, or `(N, *batch, q)` for
    several outputs, with the options of `Conjugate.update`. Under known noise, `scale=` may differ by row.

    Args:
        prior: A `MultivariateNormal` over b, for known noise; a `MultivariateNormalInverseGamma` over b and the
            noise variance; a `MatrixNormalInverseWishart`, for several outputs; or `Jeffreys`.
        scale: The noise's standard deviation, if it is known.
        batch_shape: Makes a batch of models, which then keeps its shape through updates.
        num_features: p under `Jeffreys`, where otherwise the first data set it.
        num_outputs: q under `Jeffreys`, for several outputs.

    >>> model = ef.LinearRegression(ef.MultivariateNormal([0.0], [[1.0]]), scale=1.0)
    >>> model.update([[1.0], [1.0], [1.0]], [2.0, 3.0, 3.0]).posterior
    MultivariateNormal(loc=[2], covariance_matrix=[[0.25]])
    """

    _arity = 2

    def __new__(
        cls,
        prior: Any,
        scale: Any = None,
        *,
        batch_shape: int | Shape = (),
        num_features: int | None = None,
        num_outputs: int | None = None,
    ) -> Any:
        features = None if num_features is None else as_size("num_features", num_features)
        outputs = None if num_outputs is None else as_size("num_outputs", num_outputs)
        if isinstance(prior, Jeffreys):
            layout = Layout(features or 0, outputs, scale is not None)
        elif isinstance(prior, MultivariateNormal | MultivariateNormalInverseGamma):
            layout = Layout(prior._dimension, None, isinstance(prior, MultivariateNormal))
        elif isinstance(prior, MatrixNormalInverseWishart):
            layout = Layout(*prior._dimension, False)  # type: ignore[call-arg]
        else:
            raise TypeError(
                "the prior must be a MultivariateNormal, MultivariateNormalInverseGamma, MatrixNormalInverseWishart "
                f"or Jeffreys(), not {prior!r}"
            )
        if features not in (None, layout.features) or outputs not in (None, layout.outputs):
            raise ValueError(f"num_features or num_outputs disagrees with the prior's event shape {prior.event_shape}")
        if scale is not None and (layout.outputs or not layout.known_noise):
            raise ArgumentError("the prior is over the noise, so scale cannot be given as known")
        known = Known.of(Normal, {"scale": scale})
        return cls._start(layout[1:], prior, known, RegressionStatistics._blank(layout), as_shape(batch_shape))

    @property
    def posterior(self) -> Any:
        """p(coefficients, noise | D), of the prior's family; under `Jeffreys`, of the family that it is a limit of."""
        return self._from_posterior(_itself)

    def log_evidence(self) -> Array:
        """log p(y | X) for all the data so far, for each batch element.

        >>> model = ef.LinearRegression(ef.MultivariateNormal([0.0], [[1.0]]), scale=3.0).update([[4.0]], [1.0])
        >>> print(f"{model.log_evidence():.6f} {ef.Normal(0.0, 5.0).log_prob(1.0):.6f}")
        -2.548376 -2.548376
        """
        if self._is_improper:
            raise ValueError(
                f"{self.prior!r} is improper, so there is no evidence. Use a proper prior, or log_predictive."
            )
        return evaluate("_log_evidence", (), self)

    def log_predictive(self, *data: Any, **options: Any) -> Array:
        """log p(y′ | X′, D) for a whole new data set, jointly. It is read as `update` reads it.

        >>> model = ef.LinearRegression(ef.MultivariateNormal([0.0], [[1.0]]), scale=3.0)
        >>> print(f"{model.log_predictive([[4.0]], [1.0]):.6f}")
        -2.548376
        """
        return self._from_posterior(_log_predictive, self._read(data, options))

    def predictive(self, X: Any, *, scale: Any = None) -> Any:
        """p(y | x, D) for each row x of X: a `Normal`, a `StudentT` or a `MultivariateStudentT`.

        X, of shape `(..., p)`, and a known `scale` broadcast against the model's batch.

        >>> ef.LinearRegression(ef.MultivariateNormal([1.0], [[1.0]]), scale=3.0).predictive([[4.0], [0.0]])
        Normal(loc=[4, 0], scale=[5, 3])
        """
        X = read_features(X, self._sized()._layout.features, self.batch_shape)
        return self._from_posterior(laws.predictive, self._scale(scale, needed=True), X, ranks=(0, 1))

    def expected_log_prob(self, X: Any, y: Any, **known: Any) -> Array:
        """E[log p(y | x, coefficients, noise)] under the posterior. X and y broadcast against the batch.

        >>> model = ef.LinearRegression(ef.MultivariateNormal([0.0], [[1.0]]), scale=1.0)
        >>> print(f"{model.expected_log_prob([1.0], 0.0):.4f}")
        -1.4189
        """
        return self._from_posterior(laws.expected_log_likelihood, self._summarize((X, y), known, True, None))

    def map(self, *, strict: bool = True, scale: Any = None) -> Any:
        """The `LinearPredictor` or `MultiOutputPredictor` at the joint mode of coefficients and noise variance.

        An improper posterior raises `FitError`, or with `strict=False` gives NaN. A known scale that is neither
        given nor held is 1.

        >>> ef.LinearRegression(ef.Jeffreys(), scale=0.5).update([[1.0], [2.0]], [3.0, 6.0]).map()
        LinearPredictor(coefficients=[3], scale=0.5)
        """
        return self._from_posterior(laws.at_mode, self._scale(scale), error=FitError if strict else None)

    def sample(self, key: Array, shape: int | Shape = (), *, scale: Any = None) -> Any:
        """Predictors, as `map` returns one, at posterior draws. Their batch shape is `shape + batch_shape`.

        >>> model = ef.LinearRegression(ef.MultivariateNormal(np.zeros(2), np.eye(2)), scale=1.0)
        >>> model.sample(jax.random.key(0), (4,)).coefficients.shape
        (4, 2)
        """
        return _sample(self.posterior, self._scale(scale), key, as_shape(shape))

    def expectation(self, f: Callable[[Any], Any], *, tolerance: float | None = None, scale: Any = None) -> Any:
        """The posterior mean of `f(predictor)`. `f` sees one predictor, as `map` returns it, and may return a pytree.

        The method and its `tolerance` are those of `Conjugate.expectation`, and so is the `FitError`.

        >>> model = ef.LinearRegression(ef.MultivariateNormal([3.0], [[4.0]]), scale=1.0)
        >>> print(model.expectation(lambda fit: fit.coefficients**2).round(6))
        [13.]
        """
        return accepted(*self._from_posterior(_mean_of(f, tolerance), self._scale(scale)))

    def merge(self, other: Self) -> Self:
        """Add the data that another model has seen. The prior is this model's, and counts once.

        >>> model = ef.LinearRegression(ef.Jeffreys(), scale=1.0)
        >>> print(model.merge(model.update([[2.0]], [6.0])).posterior.loc)
        [3.]
        """
        if isinstance(other, LinearRegression) and self._static[0] == other._static[0]:
            if not other._layout.features:
                return self.broadcast(other.batch_shape)
            if not self._layout.features:
                return self._holding(other.statistics)
        return super().merge(other)

    @property
    def at(self) -> Any:
        """`model.at[i].observe(x, y)`, `.update`, `.remove` and `.set` change one element, as for `Conjugate`.

        >>> arms = ef.LinearRegression(ef.Jeffreys(), batch_shape=2, num_features=1)
        >>> print(arms.at[1].observe([1.0], 2.0).statistics.count)
        [0. 1.]
        """
        if not self._layout.features:
            raise ValueError("one element cannot set the number of features: give LinearRegression num_features=")
        return super().at

    def __repr__(self) -> str:
        scale = "".join(f", scale={show(value)}" for value in self._parts["known"]._parts.values())
        prior = repr(self.prior) if self._is_improper else type(self._parts["prior"]).__name__
        sizes = zip(("num_features", "num_outputs"), self._layout[:2], strict=True)
        shown = "".join(f", {name}={size}" for name, size in sizes if size)
        return f"LinearRegression({prior}{scale}{shown}, count={show(self.statistics._parts['count'])})"

    @property
    def _layout(self) -> Layout:
        return self.statistics._static

    @property
    def _is_improper(self) -> bool:
        return isinstance(self._parts["prior"], Jeffreys)

    def _sized(self, error: type[ValueError] = ValueError) -> Self:
        if not self._layout.features:
            raise error(f"the posterior is improper: there are no data yet under {self.prior!r}")
        return self

    def _check_scale(self, scale: Any, needed: bool) -> None:
        if scale is not None and not self._layout.known_noise:
            raise ArgumentError(
                "the prior is over the noise, so scale cannot be given as known. Known noise needs a "
                "MultivariateNormal prior, or LinearRegression(Jeffreys(), scale=...); see also weights=."
            )
        if needed and self._layout.known_noise and scale is None and not self._parts["known"]._parts:
            raise ArgumentError("this prior is not over the noise, so give it as scale=, here or to LinearRegression")

    def _scale(self, scale: Any, needed: bool = False) -> Known:
        """The noise scale that was given, or else the one that is held."""
        self._check_scale(scale, needed)
        return self._parts["known"] if scale is None else Known.of(Normal, {"scale": scale})

    def _summarize(self, data: tuple, options: dict[str, Any], single: bool, start: Any) -> Any:
        if len(data) == 1 and isinstance(data[0], RegressionStatistics) and not options:
            summary = data[0]
            RegressionStatistics._blank(self._layout.sized(summary._static.features))._check_compatible(summary)
            return start + summary if start and start._static.features else summary
        if len(data) != 2:
            raise TypeError(f"expected X and y, not {len(data)} arrays; weights and the rest go by keyword")
        reading, known = split_options(options)
        scale = known.pop("scale", None)
        if known:
            raise ArgumentError(f"{next(iter(known))} is not an option: weights, where, groups and scale are")
        self._check_scale(scale, needed=True)
        start = start if start and start._static.features else None
        layout = start._static if start else self._layout
        X = data[0] if isinstance(data[0], np.ma.MaskedArray) else as_array(data[0], "X")
        if not single and len(shape_of(X)) == 1:
            raise ValueError("X needs rows and columns: use X[:, None] for one feature, or observe(x, y) for one row")
        given = {"X": (X, 1), "y": (data[1], int(layout.outputs is not None))}
        rows = read_rows(
            given, {} if scale is None else {"scale": (scale, 0)}, self.batch_shape, single=single, **reading
        )
        layout = layout.sized(shape_of(rows.columns["X"])[-1])
        for name, size in (("X", max(layout.features, 1)), ("y", layout.outputs)):
            if size and shape_of(rows.columns[name])[-1] != size:
                raise ValueError(f"{name} has shape {np.shape(given[name][0])}, but must have {size} columns")
        held = self._parts["known"]
        fixed = held._parts if scale is None else {}
        return accumulate(layout, rows, start, fixed, held._batch_rank if fixed else 0)

    def _from_posterior(
        self, function: Callable[..., Any], *arguments: Any, ranks: tuple = (), error: Any = ValueError
    ) -> Any:
        """A function of one posterior, as one compiled call over the batch."""
        self._sized(error or FitError)
        result, lacks = evaluate(_of_posterior(function), (0, *ranks) if ranks else (), self, *arguments)
        if error and not is_traced(lacks):
            for name, reason in _LACKS.items():
                if name in lacks and failed(np.any(flags := np.asarray(lacks[name]) > 0)):
                    place = at_index(flags) if flags.shape == self.batch_shape else ""
                    raise error(f"the posterior{place} is improper: {reason}, or use a proper prior.")
        return result

    # The rest is written for one element.

    def _is_sound(self) -> Array:
        return has_no_nan([self._parts["prior"], self._parts["known"], self.statistics._parts["count"]])

    def _log_evidence(self) -> Array:
        return spoil(updated(self._parts["prior"], self.statistics)[1], self._is_sound())


@functools.lru_cache(maxsize=1024)
def _of_posterior(function: Callable[..., Any]) -> Callable[..., Any]:
    def one(model: LinearRegression, *arguments: Any) -> tuple[Any, dict[str, Array]]:
        prior, sound = model._parts["prior"], model._is_sound()
        if model._is_improper:
            posterior, has = under_jeffreys(prior.independent, model.statistics)
        else:
            posterior, has = updated(prior, model.statistics)[0], {}
        result = jax.tree.map(jnp.asarray, function(posterior, *arguments))
        return spoil(result, sound), {name: 1.0 * (sound & ~flag) for name, flag in has.items()}

    return one


@functools.lru_cache(maxsize=1024)
def _mean_of(f: Callable[[Any], Any], tolerance: float | None) -> Callable[..., Any]:
    return lambda posterior, known: judged(laws.expectation(f, posterior, known), tolerance)


def _itself(posterior: Any) -> Any:
    return posterior


def _log_predictive(posterior: Any, new: RegressionStatistics) -> Array:
    return updated(posterior, new)[1]


@functools.partial(jax.jit, static_argnums=3)
def _sample(posterior: Any, known: Known, key: Array, shape: Shape) -> Any:
    wide = widen(posterior.broadcast(known.batch_shape))
    return narrow(laws.at_draws(wide, widen(known), key, shape + wide.batch_shape), posterior._dtype)
