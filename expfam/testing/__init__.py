"""Checks for a family or a conjugate pair, yours or the library's. They need no test framework."""

from expfam.testing.conjugate import check_conjugate
from expfam.testing.family import check_family
from expfam.testing.stripping import without_shortcuts

__all__ = ["check_conjugate", "check_family", "without_shortcuts"]
