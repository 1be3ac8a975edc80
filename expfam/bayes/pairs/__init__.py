"""The table of conjugate pairs. Importing it declares them."""

from expfam.bayes.pairs import counts, normal, rates

__all__ = ["counts", "normal", "rates"]
