"""The course runs, its own assertions hold, and the committed files are fit to read without a kernel."""

import re

import nbformat
import pytest
from nbclient.exceptions import CellExecutionError
from nbformat.v4 import new_code_cell, new_notebook, new_output

from notebooks.refresh import FOLDER, WIDGET, executed, faults

each_notebook = pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)

PRIVATE = re.compile(r"\._[a-z]|\b(?:dre|dre_cvx)\.(?:kkt|solvers)\b")


@pytest.mark.slow
@each_notebook
def test_runs_and_its_assertions_hold(path):
    assert faults(executed(path)) == []


@each_notebook
def test_is_committed_small_and_clean_with_its_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert faults(notebook) == []
    assert "widgets" not in notebook.metadata
    assert "image/png" in path.read_text(encoding="utf-8")
    assert path.stat().st_size < 400_000


@each_notebook
def test_uses_only_the_public_api(path):
    cells = nbformat.read(path, as_version=4).cells
    assert [cell.source for cell in cells if cell.cell_type == "code" and PRIVATE.search(cell.source)] == []


def test_the_contents_list_every_notebook():
    listed = set(re.findall(r"\((\w+\.ipynb)\)", (FOLDER / "README.md").read_text(encoding="utf-8")))
    present = {path.name for path in FOLDER.glob("*.ipynb")}
    assert len(present) >= 10
    assert present <= listed


@pytest.mark.parametrize(
    ("output", "fault"),
    [
        (new_output("error", ename="ValueError", evalue="", traceback=[]), "raised ValueError"),
        (new_output("stream", name="stderr", text="DataWarning"), "wrote to stderr"),
        (new_output("stream", name="stdout", text="see /home/someone/data.csv"), "local path"),
        (new_output("display_data", data={"text/html": r"<p>C:\Users\someone</p>"}), "local path"),
        (new_output("display_data", data={WIDGET: {"model_id": "0"}}), "stores a widget"),
    ],
)
def test_a_faulty_output_is_found(output, fault):
    (found,) = faults(new_notebook(cells=[new_code_cell("1", execution_count=1, outputs=[output])]))
    assert fault in found


def test_a_cell_that_was_not_run_is_found():
    assert faults(new_notebook(cells=[new_code_cell("1")])) == ["cell 0 has not been run"]


@pytest.mark.slow
def test_a_false_assertion_stops_a_notebook(tmp_path):
    nbformat.write(new_notebook(cells=[new_code_cell("assert 1 > 2")]), tmp_path / "false.ipynb")
    with pytest.raises(CellExecutionError, match="AssertionError"):
        executed(tmp_path / "false.ipynb")
