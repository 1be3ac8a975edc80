"""Domains, the distribution and family bases, statistics, fitting, and the reading of data."""
