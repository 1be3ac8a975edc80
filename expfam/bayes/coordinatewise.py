"""Models of vectors with independent coordinates: the coordinates' own models, along one more batch axis."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from expfam.bayes.conjugate import Conjugate, build
from expfam.bayes.pair import PairError
from expfam.core.batched import Shape
from expfam.core.coordinates import IndependentStatistics, read_coordinates, with_full_axis
from expfam.core.distribution import Distribution, as_shape
from expfam.core.independent import Independent, independent


def _joined(law: Any) -> Any:
    """Laws of the coordinates as one of vectors. A prior such as `Jeffreys` is no distribution, and stays."""
    return independent(law) if isinstance(law, Distribution) else law


def _separate(law: Any) -> Any:
    return law.coordinates if isinstance(law, Independent) else law


class Coordinatewise(Conjugate):
    """A model whose likelihood is `independent(Family)`, under any prior that `Family` takes.

    The prior is `independent(Prior)(...)`, or a `Prior` whose last batch axis is the event, or one `Prior` for
    all coordinates with `event_shape=`. Log densities sum over the coordinates; `nu` has one entry for each.
    """

    @classmethod
    def _of(cls, likelihood: Any, models: Any) -> Self:
        parts = with_full_axis(models)
        parts["prior"] = _joined(parts["prior"])
        parts["statistics"] = IndependentStatistics._of(likelihood, parts["statistics"])
        facts: Any = likelihood, type(models), models._static[0]
        return cls._assemble(parts, (facts, models._copied()[:-1]))

    @property
    def coordinates(self) -> Any:
        """The coordinates' own models, of batch shape `(*batch_shape, d)`."""
        _, kind, facts = self._static[0]
        parts = {"prior": _separate(self._parts["prior"]), "statistics": self.statistics._parts["coordinates"]}
        return kind._assemble(self._parts | parts, (facts, (*self._copied(), False)))

    @property
    def posterior(self) -> Any:
        return _joined(self.coordinates.posterior)

    @property
    def nu(self) -> Array:
        return self.coordinates.nu

    @property
    def tau(self) -> Any:
        return self.coordinates.tau

    def log_normalizer(self) -> Array:
        return self.coordinates.log_normalizer().sum(-1)

    def log_evidence(self) -> Array:
        return self.coordinates.log_evidence().sum(-1)

    def log_predictive(self, x: Any, **options: Any) -> Array:
        x, options = read_coordinates(self.likelihood, x, options, self.event_shape)
        return self.coordinates.log_predictive(x, **options).sum(-1)

    def expected_log_prob(self, x: Any, **known: Any) -> Array:
        x, known = read_coordinates(self.likelihood, x, known, self.event_shape, single=True)
        return self.coordinates.expected_log_prob(x, **known).sum(-1)

    def predictive(self, **known: Any) -> Any:
        return independent(self.coordinates.predictive(**known))

    def map(self, *, strict: bool = True, **known: Any) -> Any:
        return independent(self.coordinates.map(strict=strict, **known))

    def sample(self, key: Array, shape: int | Shape = (), **known: Any) -> Any:
        return independent(self.coordinates.sample(key, shape, **known))

    def expectation(self, f: Callable[[Any], Any], **known: Any) -> Any:
        """The posterior mean of `f` for each coordinate: `f` sees that coordinate's law, and no other."""
        return self.coordinates.expectation(f, **known)

    def _summarize(self, data: tuple, options: dict[str, Any], single: bool, start: Any) -> Any:
        if len(data) == 1:  # the coordinates' model refuses any other number
            x, options = read_coordinates(self.likelihood, data[0], options, self.event_shape, single)
            data = (x,)
        start = None if start is None else start._parts["coordinates"]
        return IndependentStatistics._of(self.likelihood, self.coordinates._summarize(data, options, single, start))


def _for_coordinates(prior: Any) -> Any:
    """The same prior with a last batch axis for the coordinates, if it holds vector laws as `Point` may."""
    parts, structure = jax.tree.flatten(prior, is_leaf=lambda part: isinstance(part, Independent))
    if isinstance(prior, Independent) or not any(isinstance(part, Independent) for part in parts):
        return _separate(prior)
    if isinstance(prior, Distribution):
        raise PairError(
            "a mixture of priors over whole vectors ties the coordinates together. Mix the priors of each "
            "coordinate, or make one model for each component and weigh them with ef.compare."
        )
    axis = prior._batch_rank
    parts = [part.coordinates if isinstance(part, Independent) else jnp.expand_dims(part, axis) for part in parts]
    return jax.tree.unflatten(structure, parts)


@build.register(Independent)
def _(prior: Any, likelihood: Any, batch_shape: Shape, event_shape: Any, known: dict) -> Any:
    if not issubclass(likelihood, Independent):
        return build.dispatch(Distribution)(prior, likelihood, batch_shape, event_shape, known)
    prior, event = _for_coordinates(prior), None if event_shape is None else as_shape(event_shape)
    own_event = (event or ())[1:] or None
    last = (event or Conjugate(likelihood._base, prior, **known).batch_shape[::-1])[:1]
    if not last:
        raise ValueError(f"the prior does not show how many coordinates {likelihood.__name__} has: give event_shape=")
    models = Conjugate(likelihood._base, prior, batch_shape=batch_shape + last, event_shape=own_event, **known)
    if models.batch_shape[-1:] != last:
        raise ValueError(f"the prior is for {models.batch_shape[-1]} coordinates, but event_shape is {event}")
    return Coordinatewise._of(likelihood, models)
