"""The table of conjugate pairs. Importing it declares them."""

from expfam.bayes.pairs import counts, directions, multivariate_normal, normal, rates, scales, sticks

__all__ = ["counts", "directions", "multivariate_normal", "normal", "rates", "scales", "sticks"]
