"""Priors that suit any family: the natural conjugate prior, Jeffreys' prior and the flat prior."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from expfam.core.arrays import as_array, shape_of
from expfam.core.batched import Batched, broadcast_shapes, spread
from expfam.core.distribution import Distribution
from expfam.core.errors import bad_value, is_traced, spoil
from expfam.core.family import ExponentialFamily
from expfam.core.parameters import show
from expfam.core.parametrized import answer_dtype


class NaturalPrior(Batched):
    """p(θ) ∝ h(θ) exp(⟨θ, τ⟩ − ν A(θ)): the conjugate prior of any family, normalised numerically.

    It is a density in θ, or in the minimal θ where the statistics are redundant.

    Args:
        nu: ν, the number of observations that the prior is worth. It must be positive if h(θ) = 1.
        tau: τ, the sum of φ over them, shaped like θ after any batch axes.
        log_base_measure: log h(θ), for one θ. By default h(θ) = 1.

    >>> model = ef.Conjugate(ef.Poisson, ef.NaturalPrior(nu=1.0, tau=1.0)).update([0])
    >>> print(f"{model.log_evidence():.4f}")
    -0.6931
    """

    # The parts are nu and tau; or nu and the member of `around`; or the law of `over`.
    # `_static` holds log h, and the name that `over` was given.

    def __init__(self, nu: Any, tau: Any, log_base_measure: Callable[[Any], Any] | None = None) -> None:
        if not (log_base_measure is None or callable(log_base_measure)):
            raise TypeError(f"log_base_measure must be a function of θ, not {log_base_measure!r}")
        tau = jax.tree.map(lambda part: _finite(part, "tau"), tau, is_leaf=_is_array_like)
        self.__dict__.update(_parts={"nu": _count(nu, log_base_measure), "tau": tau}, _static=(log_base_measure, None))

    @classmethod
    def around(cls, d: ExponentialFamily, nu: Any) -> Self:
        """The prior that is worth ν observations from `d`: τ = ν E_d[φ], so that its mode in θ is `d`.

        >>> print(ef.NaturalPrior.around(ef.Poisson(3.0), 2.0).tau)
        6.0
        """
        if not isinstance(d, ExponentialFamily):
            raise TypeError(f"d must be a member of an exponential family, such as ef.Gamma(3.0, 1.0), not {d!r}")
        nu = _count(nu, None)
        shape = broadcast_shapes(shape_of(nu), d.batch_shape)
        return cls._assemble({"nu": spread(nu, len(shape_of(nu)), shape), "member": d.broadcast(shape)}, (None, None))

    @classmethod
    def over(cls, name: str, law: Distribution) -> Self:
        """Any scalar law as the prior of the parameter `name`. The likelihood's other parameters are known.

        The law is restricted to the values that the parameter may take. The posterior is a law of that parameter.

        >>> model = ef.Conjugate(ef.Poisson, ef.NaturalPrior.over("rate", ef.Exponential(1.0))).update([2, 3])
        >>> print(f"{model.posterior.mean():.6g}")
        2
        """
        if not (isinstance(law, Distribution) and law.event_shape == ()):
            raise ValueError(f"law must be a distribution of one scalar, such as ef.Gamma(2.0, 1.0), not {law!r}")
        return cls._assemble({"law": law}, (None, name))

    @property
    def nu(self) -> jax.Array:
        """ν, of shape `batch_shape`. It is 0 for a prior made by `over`, whose law is its h."""
        return jnp.asarray(self._parts["nu"]) if "nu" in self._parts else jnp.zeros(self.batch_shape)

    @property
    def tau(self) -> Any:
        """τ, shaped like θ after `batch_shape`. It is 0 for a prior made by `over`."""
        if "member" in self._parts:
            return self._parts["member"]._map(_pseudo_total, self._parts["nu"])
        return jax.tree.map(jnp.asarray, self._parts.get("tau", self.nu))

    @property
    def log_base_measure(self) -> Callable[[Any], Any] | None:
        """log h(θ), or None if none was given."""
        return self._static[0]

    @property
    def _batch_rank(self) -> int:
        return self._parts["law"]._batch_rank if "law" in self._parts else len(shape_of(self._parts["nu"]))

    @property
    def _dtype(self) -> Any:
        return answer_dtype(list(self._parts.values()))

    def __repr__(self) -> str:
        parts = self._parts
        if "law" in parts:
            return f"NaturalPrior.over({self._static[1]!r}, {parts['law']!r})"
        if "member" in parts:
            return f"NaturalPrior.around({parts['member']!r}, nu={show(parts['nu'])})"
        tau = [show(leaf) for leaf in jax.tree.leaves(parts["tau"])]
        text = tau[0] if len(tau) == 1 else f"({', '.join(tau)})"
        base = "" if self.log_base_measure is None else ", log_base_measure=..."
        return f"NaturalPrior(nu={show(parts['nu'])}, tau={text}{base})"


class Default(Batched):
    """A prior that the likelihood determines, and which so holds no numbers."""

    _batch_rank = 0
    _dtype = None


class Jeffreys(Default):
    """p(θ) ∝ √det ∇²A(θ), the prior that is the same however the family is parametrised.

    With `independent=True`, a Gaussian's location and spread each get their own, which is 1 / σ² on the mean and
    variance. The posterior is of a named family where one exists.

    >>> ef.Conjugate(ef.Bernoulli, ef.Jeffreys()).update([1, 1, 0]).posterior
    Beta(alpha=2.5, beta=1.5)
    """

    def __init__(self, independent: bool = False) -> None:
        self.__dict__.update(_parts={}, _static=(bool(independent),))

    @property
    def independent(self) -> bool:
        """Whether location and spread have separate priors."""
        return self._static[0]

    def __repr__(self) -> str:
        return "Jeffreys(independent=True)" if self.independent else "Jeffreys()"


class Flat(Default):
    """The prior that is uniform in the constructor's positional parameters, so that `map()` is the MLE.

    >>> ef.Conjugate(ef.Poisson, ef.Flat()).update([2, 5]).posterior
    Gamma(concentration=8, rate=2)
    """

    def __init__(self) -> None:
        self.__dict__.update(_parts={}, _static=())

    def __repr__(self) -> str:
        return "Flat()"


def _pseudo_total(member: Any, nu: jax.Array) -> Any:
    return jax.tree.map(lambda mean: nu * mean, member._mean_parameters())


def _is_array_like(value: Any) -> bool:
    """A list is an array, unless it holds parts of different ranks, as a tuple may."""
    return isinstance(value, list) and len({len(shape_of(as_array(part, "tau"))) for part in value}) == 1


def _finite(value: Any, name: str) -> Any:
    value = as_array(value, name)
    if not is_traced(value) and not np.all(np.isfinite(value)):
        raise bad_value(name, value, np.isfinite(value), "finite")
    return value if jnp.issubdtype(jnp.result_type(value), jnp.inexact) else value * 1.0


def _count(nu: Any, log_base_measure: Any) -> Any:
    nu = _finite(nu, "nu")
    if log_base_measure is not None:
        return nu
    if is_traced(nu):
        return spoil(nu, nu > 0)
    if not np.all(np.asarray(nu) > 0):
        raise bad_value("nu", nu, np.asarray(nu) > 0, "positive", "With h(θ) = 1 the prior is otherwise improper.")
    return nu
