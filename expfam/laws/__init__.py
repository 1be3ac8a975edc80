"""Distributions that are not exponential families."""
