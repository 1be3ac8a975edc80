"""The table of conjugate pairs. Importing it declares them."""

from expfam.bayes.pairs import counts, multivariate_normal, normal, rates, scales

__all__ = ["counts", "multivariate_normal", "normal", "rates", "scales"]
