"""Priors for any family. Importing this tells `Conjugate` about them."""

from expfam.bayes.priors.kinds import Flat, Jeffreys, NaturalPrior

__all__ = ["Flat", "Jeffreys", "NaturalPrior"]
