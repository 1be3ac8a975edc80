"""Checks of a family's four functions against one another, and of its shortcuts against them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from expfam.core.algebra import Algebra
from expfam.core.arrays import add, scale
from expfam.core.distribution import Distribution
from expfam.core.family import ExponentialFamily
from expfam.core.fitting import at_natural
from expfam.testing.comparing import agree, check_each, flat, in_blocks, on_host
from expfam.testing.law import check_normalized, check_sampler, check_summaries, check_tails, outer, standard_error
from expfam.testing.measure import Measure, log_density_of, measure_of
from expfam.testing.stripping import has_shortcut

ROWS = 12
_ROUNDING = 1e-13  # of a sum, relative to the size of its terms
_WIDEST_FISHER, _WIDEST_STATISTIC = 24, 500


def check_family(d: Distribution) -> None:
    """Check a definition at each member of `d`, and raise an `AssertionError` that says what is wrong.

    The density must integrate to 1, with ∇A = E[φ] and ∇²A = Cov[φ]; the inverse maps must lead back; and every
    shortcut, the sampler included, must agree with what it replaces. Any other distribution gets the checks that
    need only a density. On scalar and finite supports, integrals are good to about 8 digits. Elsewhere they are
    seeded random estimates, good to a few per cent. Choose moderate, unequal parameters in a few dimensions: a slip
    can hide at a rate of 1.

    >>> ef.testing.check_family(ef.Exponential([0.5, 3.0]))
    >>> class Slip(ef.Exponential):
    ...     def _mode(self): return 1 / self.rate
    >>> ef.testing.check_family(Slip(2.0))
    Traceback (most recent call last):
    AssertionError: Slip(rate=2): the log density at mode() is -0.3068528194, but it reaches 0.693... elsewhere
    """
    if not isinstance(d, Distribution):
        raise TypeError(f"check_family takes a distribution, such as ef.Gamma(2.0, 3.0), not {d!r}")
    check_each(d, _check_member)


def known_values(member: Any) -> dict[str, Any]:
    """The keywords that the family's class methods need to arrive at this member."""
    known = {name: getattr(member, name) for name, declared in member._parameters.items() if declared.known}
    known = {name: value if isinstance(value, int) else np.asarray(value) for name, value in known.items()}
    return known | ({member._dimension_keyword: member._dimension} if member._dimension_keyword else {})


def _check_member(law: Distribution) -> None:
    family = law if isinstance(law, ExponentialFamily) else None
    if family is not None:
        _check_outline(family)
    measure = measure_of(law)
    check_normalized(measure, "" if family is None else ": log_partition does not go with θ, φ, h and the support")
    if family is not None:
        _check_algebra(family, measure)
    check_summaries(law, measure)
    check_tails(law, measure)
    if has_shortcut(law, "sample", "_sample"):
        draws = check_sampler(law, measure)
        if family is not None:
            statistic = _terms(family, draws)[0]
            mean, error = flat(family.mean_parameters()), standard_error(statistic)
            agree("the mean of φ over the draws of sample()", statistic.mean(0), mean, "∇A(θ)", error)


def _check_outline(member: ExponentialFamily) -> None:
    theta = jax.eval_shape(lambda one: jax.tree.map(jnp.asarray, one._natural()), member)
    shapes = jax.tree.map(lambda leaf: leaf.shape, (theta, member._outline(member._dimension)[2]))
    if shapes[0] != shapes[1]:
        raise AssertionError(f"θ has shapes {shapes[0]}, but φ(x) has shapes {shapes[1]}")
    width = sum(leaf.size for leaf in jax.tree.leaves(theta))
    if width > _WIDEST_STATISTIC:
        raise ValueError(f"θ has {width} entries: check a member with at most {_WIDEST_STATISTIC}")


def _statistic_and_base(member: Algebra, x: Any) -> tuple[Any, Array]:
    return member._statistic(x), member._log_base(x)


def _terms(member: ExponentialFamily, x: Any) -> tuple[np.ndarray, np.ndarray]:
    """φ(x), flattened, and log h(x)."""
    statistic, log_base = in_blocks(lambda block: member._map_values(_statistic_and_base, block), x)
    return flat(statistic, 1), log_base


def _partition(member: Algebra) -> tuple[Any, Array, Any]:
    theta = jax.tree.map(lambda leaf: jnp.asarray(leaf, float), member._natural())
    return theta, *jax.value_and_grad(member._partition)(theta)


def _neighbours(member: Algebra) -> tuple[Algebra, Algebra]:
    """The member by way of its free coordinates, and another one near it."""
    u = member._free()
    return member._at_free(u), member._at_free(u + np.random.default_rng(0).uniform(0.05, 0.25, len(u)))


def _check_algebra(member: ExponentialFamily, measure: Measure) -> None:
    theta, partition, gradient = on_host(member._map(_partition))
    theta, gradient = flat(theta), flat(gradient)
    if not np.isfinite(theta).all():
        raise ValueError(f"{member!r} is on an edge of its family, where θ is infinite: check a member inside")
    x = measure.typical(64)
    statistic, log_base = _terms(member, x)
    rounding = _ROUNDING * (1 + np.abs(statistic) @ np.abs(theta) + np.abs(log_base) + abs(partition))
    formula = log_base + statistic @ theta - partition
    agree("log_prob(x)", log_density_of(member)(x), formula, "log h(x) + ⟨θ, φ(x)⟩ − A(θ)", rounding)

    statistic = _terms(member, measure.x)[0]
    mean, error = measure.expect(statistic)
    agree("∇A(θ)", gradient, mean, "E[φ(x)]", error)
    agree("mean_parameters()", flat(member.mean_parameters()), gradient, "∇A(θ)", _ROUNDING * np.abs(gradient).max())
    if len(theta) <= _WIDEST_FISHER:
        fisher, (covariance, error) = flat(member.fisher_information()), measure.expect(outer(statistic - gradient))
        agree("fisher_information()", fisher, covariance, "Cov[φ(x)]", error)
        if has_shortcut(member, "fisher_information", "_fisher_information"):
            hessian = flat(member._map(Algebra._fisher_information))
            agree("fisher_information()", fisher, hessian, "∇²A(θ)", _ROUNDING * np.abs(hessian).max())

    same, other = on_host(member._map(_neighbours))
    target, there, _ = on_host(other._map(_partition))
    step = flat(target) - theta
    rounding = _ROUNDING * (1 + abs(there) + abs(partition) + np.abs(step) @ np.abs(gradient))
    bregman = there - partition - step @ gradient
    agree(f"kl_divergence({other!r})", member.kl_divergence(other), bregman, "the Bregman divergence of A", rounding)
    _check_inverses(member, same, other, x)
    _check_statistics(member, other, measure.typical(ROWS))


def _private_inverses(member: Algebra, other: Algebra) -> dict[str, tuple[Any, Any]]:
    """For each shortcut that no public call reaches alone, the member that it finds and the right one."""
    # `_tilted` may count on a change that data could make. A short step towards another member is safe too.
    theta = member._natural()
    change = scale(add(other._natural(), theta, -1), 0.02)
    found = {"_tilted": (member._tilted(change), at_natural(member, add(theta, change)))}
    sizes = [name for name, declared in member._parameters.items() if declared.role == "size"]
    for name in member._free_names() if len(member._free_names()) > 1 else ():
        right = member._standardized([name, *sizes])
        start = other._with(**{held: right._parts[held] for held in (name, *sizes)})
        result = start._from_mean_given(right._mean_parameters(), [name])
        found[f"_from_mean_given, with {name} known,"] = result, right
    return {name: (pair[0]._natural(), pair[1]._natural()) for name, pair in found.items() if pair[0] is not None}


def _check_inverses(member: ExponentialFamily, same: Any, other: Any, x: Any) -> None:
    """Members are compared by their densities, since a redundant θ or an angle may come back as another."""
    family, known, expected = type(member), known_values(member), log_density_of(member)(x)

    def leads_back(what: str, found: Any) -> None:
        found = on_host(found)
        agree(f"{what} is {found!r}, whose log density", log_density_of(found)(x), expected, "the member's", 1e-7)

    leads_back("from_unconstrained(unconstrained())", same)
    mean = on_host(member.mean_parameters())
    leads_back("from_mean_parameters(mean_parameters())", family.from_mean_parameters(mean, strict=False, **known))
    if has_shortcut(member, "from_natural", "_from_natural"):
        try:
            found = family.from_natural(on_host(member._map(_partition))[0], **known)
        except ValueError as error:
            raise AssertionError(f"from_natural(natural_parameters()) fails: {error}") from None
        leads_back("from_natural(natural_parameters())", found)
    if has_shortcut(member, "_tilted", "_from_mean_given"):
        for name, (actual, right) in on_host(member._map(_private_inverses, other)).items():
            slack = 1e-8 * np.abs(flat(right)).max()
            agree(f"the θ that {name} finds", flat(actual), flat(right), "the right θ", slack)


def _check_statistics(member: ExponentialFamily, other: Any, x: Any) -> None:
    weights = np.linspace(0.5, 2, ROWS)
    statistics = on_host(type(member).summarize(x, weights=weights, **known_values(member)))
    statistic = _terms(member, x)[0]
    rounding = _ROUNDING * weights @ np.abs(statistic)
    agree("summarize(x).total", flat(statistics.total), weights @ statistic, "Σ φ(x)", rounding)
    for one in (member, other):
        terms = weights * log_density_of(one)(x)
        value = one.log_likelihood(statistics)
        agree("log_likelihood(summarize(x))", value, terms.sum(), "Σ log_prob(x)", 1e-9 * np.abs(terms).sum())
