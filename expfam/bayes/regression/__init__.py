"""Bayesian linear regression, on triangular factors."""

from expfam.bayes.regression.model import LinearRegression
from expfam.bayes.regression.predictors import LinearPredictor, MultiOutputPredictor

__all__ = ["LinearPredictor", "LinearRegression", "MultiOutputPredictor"]
