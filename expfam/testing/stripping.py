"""A family as its four functions alone."""

import functools
import inspect

from expfam.core.distribution import Distribution
from expfam.core.family import ExponentialFamily
from expfam.core.independent import Independent, independent

#: What a family may write for speed or digits, though the engine can do without.
SHORTCUTS = (
    *("_log_prob", "_log_shape", "_log_kernel", "_log_peak", "_tails", "_quantile", "_sample", "_centre"),
    *("_held_centre", "_peaks", "_beside", "_cdf", "_masses", "_below_peak", "_log_nearly_sure"),
    *("_mean", "_variance", "_covariance", "_mode", "_entropy", "_kl", "_mean_parameters", "_fisher_information"),
    *("_from_natural", "_from_mean", "_from_mean_given", "_guess", "_tilted", "_total", "_slack", "_summed_base"),
    *("log_prob", "prob", "cdf", "survival", "quantile", "median", "interval", "sample"),
    *("mean", "variance", "stddev", "covariance", "mode", "entropy", "kl_divergence", "cross_entropy"),
    *("mean_parameters", "fisher_information", "from_natural", "from_mean_parameters", "fit"),
)


def has_shortcut(law: Distribution, *names: str) -> bool:
    """Whether the law's class writes any of these methods itself."""
    base = ExponentialFamily if isinstance(law, ExponentialFamily) else Distribution
    return any(inspect.getattr_static(type(law), name) is not inspect.getattr_static(base, name) for name in names)


@functools.cache
def without_shortcuts(family: type[ExponentialFamily]) -> type[ExponentialFamily]:
    """The family with only its parameters, support and four functions: the engine derives all the rest.

    >>> Plain = ef.testing.without_shortcuts(ef.Exponential)
    >>> Plain.fit([1.0, 3.0])
    PlainExponential(rate=0.5)
    """
    if issubclass(family, Independent):
        return independent(without_shortcuts(family._base))
    derived = {name: inspect.getattr_static(ExponentialFamily, name) for name in SHORTCUTS}
    return type(f"Plain{family.__name__}", (family,), derived)
