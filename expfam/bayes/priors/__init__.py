"""Priors for any family. Importing this tells `Conjugate` about them."""

from expfam.bayes.priors import building
from expfam.bayes.priors.entropy import maximum_entropy
from expfam.bayes.priors.kinds import Flat, Jeffreys, NaturalPrior

__all__ = ["Flat", "Jeffreys", "NaturalPrior", "building", "maximum_entropy"]
