"""Bayesian comparison and averaging of models."""

import dataclasses
from collections.abc import Hashable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core.arrays import as_array
from expfam.core.batched import broadcast_shapes
from expfam.core.domains import nonnegative
from expfam.core.errors import at_index, bad_value, failed, first_index, is_traced, spoil
from expfam.core.parametrized import ArgumentError
from expfam.core.table import Table
from expfam.laws.mixture import Mixture


def compare(models: Mapping[Any, Any], prior: Any = None) -> "Comparison":
    """P(model | D) ∝ P(model) p(D | model), for models that have seen the same data.

    Args:
        models: Models by name. Each needs `log_evidence()` and `statistics.count`. Their batches broadcast, and
            each element is compared apart. A point hypothesis is a model whose prior is `ef.Point`.
        prior: Prior weights, by name or in the models' order. They need not sum to 1, and are equal by default.

    >>> flips = [1] * 9 + [0]
    >>> ef.compare({
    ...     "fair": ef.Conjugate(ef.Bernoulli, ef.Point(ef.Bernoulli(0.5))).update(flips),
    ...     "bent": ef.Conjugate(ef.Bernoulli, ef.Beta(1, 1)).update(flips),
    ... })
    model  prior  log evidence  log Bayes factor  probability
    fair     0.5      -6.93147          -2.23099    0.0970018
    bent     0.5      -4.70048                 0     0.902998
    """
    if not isinstance(models, Mapping) or not models:
        raise TypeError(f"compare takes a mapping from names to models, such as {{'a': model}}, not {models!r}")
    for name, model in models.items():
        if not (hasattr(model, "log_evidence") and hasattr(model, "statistics")):
            raise TypeError(f"models[{name!r}] is {model!r}, but must be a model, such as ef.Conjugate(...).update(x)")
    names, weights = tuple(models), _prior_weights(prior, tuple(models))
    evidences = [model.log_evidence() for model in models.values()]
    counts = [model.statistics.count for model in models.values()]
    broadcast_shapes(*map(jnp.shape, [*evidences, *counts, *weights]))
    log_evidence, log_prior, counted, unequal, impossible = _weigh(evidences, counts, weights)
    if failed(jnp.any(unequal)):
        seen = np.asarray(jax.lax.stop_gradient(counted))[first_index(unequal)]
        listed = ", ".join(f"{name!r} {count:.12g}" for name, count in zip(names, seen, strict=True))
        raise ValueError(
            f"the models have seen different numbers of observations{at_index(unequal)}: {listed}. "
            "Evidences compare only on the same data."
        )
    if failed(jnp.any(impossible)):
        raise ValueError(f"no model{at_index(impossible)} has both prior weight and a chance of giving these data")
    return Comparison(tuple(models.values()), log_evidence, log_prior, names)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` returns. It is a pytree, and prints as a table.

    >>> priors = {"even": ef.Beta(1, 1), "hopeful": ef.Beta(3, 1)}
    >>> result = ef.compare({name: ef.Conjugate(ef.Bernoulli, prior).update([1]) for name, prior in priors.items()})
    >>> print(result.best, f"{result.probabilities['even']:.1f} {result.log_bayes_factor('hopeful', 'even'):.4f}")
    hopeful 0.4 0.4055
    >>> print(f"{result.predictive().prob(1):.4f}")
    0.7467
    """

    _models: tuple[Any, ...]
    _log_evidence: Array  # this and the next hold the models along the last axis
    _log_prior: Array
    names: tuple[Hashable, ...] = dataclasses.field(metadata={"static": True})

    @property
    def probabilities(self) -> dict[Any, Array]:
        """P(model | D), by name."""
        return self._by_name(jax.nn.softmax(self._logits))

    @property
    def log_evidence(self) -> dict[Any, Array]:
        """log p(D | model), by name."""
        return self._by_name(self._log_evidence)

    @property
    def best_index(self) -> Array:
        """The position in `names` of the most probable model, or −1 for NaN. Unlike `best`, it works under jit."""
        return spoil(jnp.argmax(self._logits, -1), ~jnp.any(jnp.isnan(self._logits), -1))

    @property
    def best(self) -> Any:
        """The name of the most probable model, or None for NaN; for a batch, an array of names."""
        index = self.best_index
        if is_traced(index):
            raise ValueError("a name cannot be traced: under a JAX transformation, use best_index")
        return np.fromiter((*self.names, None), object)[np.asarray(index)]

    def log_bayes_factor(self, a: Hashable, b: Hashable) -> Array:
        """log p(D | a) − log p(D | b). The prior weights play no part in it."""
        _check_names((a, b), self.names, "log_bayes_factor")
        evidence = self.log_evidence
        return evidence[a] - evidence[b]

    def predictive(self, *arguments: Any, **known: Any) -> Mixture:
        """The model average Σ P(model | D) p(x | D, model), as a `Mixture` of the models' predictives.

        The arguments go to each model's `predictive`. One that differs among them, such as a design matrix,
        is given as a mapping by name. A known value goes to the models whose likelihood has that parameter.
        """
        for keyword in known:
            if not any(_takes(model, keyword) for model in self._models):
                raise ArgumentError(f"{keyword} is not a parameter of any model's likelihood")
        for value in (*arguments, *known.values()):
            if isinstance(value, Mapping):
                _check_names(value, self.names, "predictive")

        def predictive(name: Hashable, model: Any) -> Any:
            given = {k: _own(value, name) for k, value in known.items() if _takes(model, k)}
            positional = [_own(value, name) for value in arguments]
            if any(value is None for value in positional):
                raise ArgumentError(f"predictive was given a mapping with no entry for {name!r}")
            return model.predictive(*positional, **{k: value for k, value in given.items() if value is not None})

        return Mixture(logits=self._logits, components=list(map(predictive, self.names, self._models)))

    def table(self) -> Table:
        """The results, with each Bayes factor against the highest evidence. `.to_frame()` gives them to pandas."""
        evidence, batch = np.asarray(self._log_evidence), self._log_evidence.shape[:-1]
        columns = {
            "prior": np.exp(np.asarray(self._log_prior)),
            "log evidence": evidence,
            "log Bayes factor": evidence - evidence.max(-1, keepdims=True),
            "probability": jax.nn.softmax(self._logits),
        }
        rows = [f"{list(index)} {name}" if batch else name for index in np.ndindex(batch) for name in self.names]
        return Table({title: np.ravel(values) for title, values in columns.items()}, rows, "model")

    def __repr__(self) -> str:
        concrete = isinstance(self._log_evidence, Array | np.ndarray) and not is_traced(self._log_evidence)
        return repr(self.table()) if concrete else f"Comparison({list(self.names)})"

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()

    @property
    def _logits(self) -> Array:
        return self._log_prior + self._log_evidence

    def _by_name(self, values: Array) -> dict[Any, Array]:
        return dict(zip(self.names, jnp.unstack(values, axis=-1), strict=True))


def _own(value: Any, name: Hashable) -> Any:
    return value.get(name) if isinstance(value, Mapping) else value


def _takes(model: Any, keyword: str) -> bool:
    return not hasattr(model, "likelihood") or keyword in model.likelihood._keywords


def _check_names(given: Any, names: tuple, place: str) -> None:
    for name in given:
        if name not in names:
            raise ValueError(f"{place} was given the name {name!r}, but the models are {list(names)}")


def _prior_weights(prior: Any, names: tuple) -> list[Any]:
    if prior is None:
        return [1.0] * len(names)
    if hasattr(prior, "keys"):
        _check_names(prior.keys(), names, "prior")
        prior = [prior[name] for name in names if name in prior]
    if not np.iterable(prior) or len(prior := list(prior)) != len(names):
        raise ValueError(f"prior must have one weight for each of the models {list(names)}")
    weights = [as_array(weight, "prior") for weight in prior]
    for name, weight in zip(names, weights, strict=True):
        if not is_traced(weight) and not np.all(good := nonnegative.contains(np.asarray(weight))):
            raise bad_value(f"prior[{name!r}]", weight, good, "finite and not negative")
    return weights


@jax.jit
def _weigh(evidences: list[Array], counts: list[Array], weights: list[Array]) -> tuple[Array, ...]:
    evidence, count, weight = jnp.broadcast_arrays(
        *(jnp.stack(jnp.broadcast_arrays(*values), -1) for values in (evidences, counts, weights))
    )
    weight = spoil(weight.astype(evidence.dtype), nonnegative.contains(weight))
    log_prior = jnp.log(weight / jnp.sum(weight, -1, keepdims=True))
    # Fractional weights summed in another order differ by rounding.
    rounding = jnp.minimum(jnp.finfo(count.dtype).eps ** 0.6 * count[..., :1], 0.25)
    unequal = jnp.any(jnp.abs(count - count[..., :1]) > rounding, -1)
    impossible = jnp.all((weight == 0) | (evidence == -jnp.inf), -1)
    return spoil(evidence, ~unequal), log_prior, count, unequal, impossible
