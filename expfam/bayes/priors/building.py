"""Making the model for a natural, Jeffreys or flat prior, once the likelihood shows what its numbers mean."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.bayes.conjugate import Conjugate, build
from expfam.bayes.priors.kernel import Kernel
from expfam.bayes.priors.kinds import Default, Jeffreys, NaturalPrior
from expfam.bayes.priors.named import Named, find_match
from expfam.bayes.priors.numerical import Numerical, in_full
from expfam.core.arrays import all_of, as_array, has_no_nan, shape_of
from expfam.core.batched import Shape, broadcast_shapes, spread
from expfam.core.building import like_statistic
from expfam.core.distribution import as_shape
from expfam.core.errors import at_index, failed
from expfam.core.fitting import most_likely
from expfam.core.parametrized import ArgumentError
from expfam.core.summarizing import stated_dimension


@build.register
def _(prior: Default, likelihood: Any, batch_shape: Shape, event_shape: Any, known: dict) -> Conjugate:
    if isinstance(prior, Jeffreys) and prior.independent and not likelihood._named("location"):
        raise ValueError(f"independent=True is for a location and a spread, which {likelihood.__name__} has not")
    dimension, names = _dimension(likelihood, event_shape, known), _known_names(likelihood, known)
    match = find_match(likelihood, prior, dimension, names)
    if match is None:
        return Numerical._create((likelihood,), prior, dimension, (), batch_shape, event_shape, known)
    facts = likelihood, match.pair.prior
    return Named._create(facts, prior, dimension, match.pair.known, batch_shape, event_shape, known)


@build.register
def _(prior: NaturalPrior, likelihood: Any, batch_shape: Shape, event_shape: Any, known: dict) -> Conjugate:
    names, needed = _known_names(likelihood, known), []
    if "law" in prior._parts:
        dimension, needed = _dimension(likelihood, event_shape, known), _others(likelihood, prior._static[1], names)
    elif "member" in prior._parts:
        member = prior._parts["member"]
        if type(member) is not likelihood:
            raise ValueError(f"the prior is around a {type(member).__name__}, not a {likelihood.__name__}")
        own = [n for n, p in likelihood._parameters.items() if p.known and not (p.static or p.role or n in names)]
        dimension, known = member._dimension, {name: getattr(member, name) for name in own} | known
    else:
        prior, dimension = _shaped(prior, likelihood)
    model = Numerical._create((likelihood,), prior, dimension, needed, batch_shape, event_shape, known)
    if "nu" in prior._parts and prior.log_base_measure is None:
        outside = in_full(_has_no_mode, model)
        if failed(jnp.any(outside)):
            raise ValueError(
                f"tau / nu{at_index(outside)} is not the mean of φ under any {likelihood.__name__} with a finite θ, "
                "so the prior is improper. NaturalPrior.around(d, nu) gives one that is."
            )
    return model


def _known_names(likelihood: Any, known: dict) -> set[str]:
    names = {likelihood._keywords[k].name for k, v in known.items() if k in likelihood._keywords and v is not None}
    if not likelihood._free_names(names):
        raise ArgumentError(f"every parameter of {likelihood.__name__} is given as known, so a prior is over nothing")
    return names


def _dimension(likelihood: Any, event_shape: Any, known: dict) -> int:
    """The length of the likelihood's vectors, where the prior does not show it."""
    stated, declared = stated_dimension(likelihood, dict(known)), likelihood._keywords
    if stated is not None or not any(p.rank or p.static for p in declared.values()):
        return stated or 0
    for keyword, value in known.items():
        if keyword in declared and declared[keyword].rank and shape_of(as_array(value, keyword)):
            return shape_of(as_array(value, keyword))[-1]
    if event_shape is None or not as_shape(event_shape):
        keyword = likelihood._dimension_keyword or "event_shape"
        raise ArgumentError(f"this prior does not show the size of a {likelihood.__name__}: give Conjugate {keyword}=")
    return likelihood._dimension_of_data(np.zeros(as_shape(event_shape)))


def _others(likelihood: Any, keyword: str, known: set[str]) -> list[str]:
    """The parameters that a prior over one of them leaves to be known."""
    free = likelihood._free_names(known)
    choices = [k for k, declared in likelihood._keywords.items() if declared.name in free and not declared.rank]
    if keyword not in choices:
        raise ArgumentError(
            f"the prior is over {keyword!r}, but the unknown scalar parameters of {likelihood.__name__} are {choices}"
        )
    return [name for name in likelihood._free_names() if name != likelihood._keywords[keyword].name]


def _shaped(prior: NaturalPrior, likelihood: Any) -> tuple[NaturalPrior, int]:
    """The prior with τ in the structure of θ, and ν and τ broadcast to one batch; and the dimension."""
    nu, tau = prior._parts["nu"], prior._parts["tau"]
    structure: Any = jax.tree.structure(likelihood._outline(2)[2])
    if structure.num_nodes == 1:
        tau = as_array(tau, "tau")
    elif shape_of(tau)[:1] == (structure.num_leaves,):
        tau = tuple(tau)
    dimension = likelihood._dimension_of_statistic(tau) if any(map(shape_of, jax.tree.leaves(tau))) else 0
    if not dimension and any(p.rank for p in likelihood._parameters.values()):
        raise ValueError(f"tau must be shaped like the θ of {likelihood.__name__}, which is not a scalar")
    tau, ranks = like_statistic(likelihood, dimension, tau, "tau")
    leaves = [nu, *jax.tree.leaves(tau)]
    batches = [shape_of(leaf)[: len(shape_of(leaf)) - rank] for leaf, rank in zip(leaves, (0, *ranks), strict=True)]
    shape = broadcast_shapes(*batches)
    nu, *leaves = (spread(leaf, len(own), shape) for leaf, own in zip(leaves, batches, strict=True))
    return prior._with(nu=nu, tau=structure.unflatten(leaves)), dimension


def _has_no_mode(model: Conjugate) -> Array:
    kernel = Kernel.of(model)
    pseudo = kernel.pseudo_data()
    assert pseudo is not None
    return ~all_of(jnp.isfinite, most_likely(pseudo)._natural()) & has_no_nan(kernel._parts)
