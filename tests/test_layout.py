"""Imports point one way."""

import ast
from pathlib import Path

import expfam

LEVELS = {"numerics": 0, "core": 1, "families": 2, "laws": 2, "bayes": 3}
ROOT = Path(expfam.__file__).parent


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (f"{alias.name}." for alias in node.names)


def test_no_package_imports_one_above_it():
    upward = [
        (str(path.relative_to(ROOT)), name)
        for package, level in LEVELS.items()
        for path in (ROOT / package).rglob("*.py")
        for name in imported(path)
        if name.startswith("expfam.") and LEVELS.get(name.split(".")[1], len(LEVELS)) > level
    ]
    assert upward == []
