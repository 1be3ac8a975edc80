"""Each notebook runs from the top in a fresh kernel, draws its figures, and prints no warning."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted(Path(__file__).parent.glob("*.ipynb"))


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def figures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs(path):
    stored, notebook = nbformat.read(path, 4), nbformat.read(path, 4)
    NotebookClient(notebook, timeout=300).execute()
    assert figures(notebook) == figures(stored) > 0
    for output in outputs(stored) + outputs(notebook):
        assert output.output_type != "error", output
        assert output.get("name") != "stderr", output.text
