"""The course runs, its own assertions hold, and the committed files are fit to read without a kernel."""

import re
from functools import partial

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pytest
from checks import check
from nbclient.exceptions import CellExecutionError
from nbformat.v4 import new_code_cell, new_notebook, new_output
from trials import figure_faults

import dre_cvx as dre
from notebooks.refresh import FOLDER, WIDGET, executed, faults

each_notebook = pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)

LESSONS = sorted(FOLDER.glob("[01]*.ipynb"))[1:]
PRIVATE = re.compile(r"\._[a-z]|\b(?:dre|dre_cvx)\.(?:kkt|methods)\b")


@pytest.mark.slow
@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_runs_and_its_assertions_hold(path):
    assert faults(executed(path)) == []


def test_the_page_of_reports_runs(monkeypatch, capsys):
    """On two claims, as `tests/claims` and lesson 7 run and draw every one."""
    monkeypatch.setattr(dre.claims, "verify", partial(dre.claims.verify, "Lemma 1", "Lemma 4"))
    others = [nbformat.read(path, as_version=4) for path in {*FOLDER.glob("*.ipynb")} - {*LESSONS}]
    exec("\n".join(cell.source for page in others for cell in page.cells if cell.cell_type == "code"), {})
    assert capsys.readouterr().out.count(": verified") == 2


@each_notebook
def test_is_committed_small_and_clean_with_its_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert faults(notebook) == []
    assert "widgets" not in notebook.metadata
    assert path.stat().st_size < 800_000


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_has_its_aims_pictures_and_exercises(path):
    cells = nbformat.read(path, as_version=4).cells
    assert all(part in cells[0].source for part in ["You will learn", "You need", "Time:"])
    assert "image/png" in path.read_text(encoding="utf-8")
    exercises = [k for k, cell in enumerate(cells) if "exercise" in cell.metadata.get("tags", ())]
    assert len(exercises) >= 2
    for k in exercises:  # a cell each, since a double click opens a cell's source
        folded = [
            re.findall("<details>\\s*<summary>(.*)</summary>", cell.source) for cell in cells[k + 1 : k + 3]
        ]
        assert folded == [["Hint"], ["Solution"]]


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_an_explorers_cell_runs_on_a_fresh_kernel(path):
    for cell in nbformat.read(path, as_version=4).cells:
        if cell.cell_type == "code" and "dre.explore(" in cell.source:
            exec(cell.source, {})


@each_notebook
def test_no_number_is_broken_across_lines(path):
    """Jupyter wraps a printed row that is too long for its column, wherever the column ends."""
    cells = nbformat.read(path, as_version=4).cells
    printed = "".join(output.get("text", "") for cell in cells for output in cell.get("outputs", []))
    rows = [line for line in printed.splitlines() if re.search(r"\S {2,}\S", line)]
    assert [row for row in rows if len(row) > 90] == []


@each_notebook
def test_links_stay_within_the_course(path):
    text = "\n".join(
        cell.source for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "markdown"
    )
    prose = re.sub(r"(?s)```.*?```|`.*?`|\$\$.*?\$\$|\$.*?\$", "", text)
    assert set(re.findall(r"\]\((?!https?:)([^)#]+)", prose)) <= {
        each.name for each in FOLDER.glob("*.ipynb")
    }


@each_notebook
def test_uses_only_the_public_api(path):
    cells = nbformat.read(path, as_version=4).cells
    assert [cell.source for cell in cells if cell.cell_type == "code" and PRIVATE.search(cell.source)] == []


def test_the_contents_list_every_notebook():
    listed = set(
        re.findall(r"\((\w+\.ipynb)\)", (FOLDER / "00_start_here.ipynb").read_text(encoding="utf-8"))
    )
    present = {path.name for path in FOLDER.glob("*.ipynb")}
    assert len(present) >= 10
    assert present - listed == {"00_start_here.ipynb"}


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


@pytest.mark.parametrize(
    ("attempt", "said"),
    [
        (..., "Replace each"),
        (None, "no answer"),
        (0.1, "too low"),
        (5, "too high"),
        ("<b>", "should be one number"),
    ],
)
def test_a_check_says_what_is_wrong_and_not_what_is_right(attempt, said):
    mark = check("11.1", attempt)
    assert not mark
    assert said in repr(mark)
    assert not re.search(r"0\.[56]|<b>", mark._repr_html_().split(">", 1)[1])


def unfilled(solution):
    rows = ...
    return rows.sum()


@pytest.mark.parametrize(
    ("name", "attempt", "said"),
    [
        ("8.2", unfilled, "Replace each"),
        ("8.2", lambda solution: solution.treshold, "solution.treshold"),
        ("8.2", lambda: 1, "should be a function of a solution"),
        ("4.3", lambda solution: np.count_nonzero(np.round(300 * solution.weights, 6) % 1), "correct"),
        ("5.3", -1, "upside down"),
        ("5.3", 0.4, "too low"),
        ("5.3", 2.3, "too high"),
    ],
)
def test_a_check_names_the_slip(name, attempt, said):
    assert said in repr(check(name, attempt))


@pytest.mark.parametrize(
    ("width", "title", "legend", "fault"),
    [
        (6, "", {"loc": "upper left"}, ""),
        (12, "", {"loc": "upper left"}, "too wide"),
        (6, "", {"loc": "center"}, "covers something"),
        (6, "", {"loc": "upper left", "fontsize": 6}, "too small"),
        (6, "a title that is a great deal too long for it", {"loc": "upper left"}, "runs into"),
    ],
)
def test_an_unfit_figure_is_found(width, title, legend, fault):
    figure, axes = plt.subplots(1, 2, figsize=(width, 4), dpi=100)
    for ax in axes:
        ax.plot([0, 1], label="x")
        ax.set_title(title)
    axes[0].legend(**legend)
    found = figure_faults(figure)
    assert len(found) == bool(fault)
    assert all(fault in each for each in found)
