"""Conjugate models, priors, regression, comparison and hierarchies."""
