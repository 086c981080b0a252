import os
import subprocess
import sys
from functools import partial, wraps

import matplotlib.image
import pytest

import dre_cvx as dre
from dre_cvx.claims import suite
from dre_cvx.claims.report import Comparison, Control, Hypothesis, Report
from dre_cvx.cli import main


def test_verify_prints_one_row_for_each_claim(capsys):
    assert main(["verify", "--quick", "Lemma 1", "lemma_2"]) == 0
    title, _, *rows = capsys.readouterr().out.splitlines()
    assert title == "2 of 2 claims verified"
    assert [row.split()[:3] for row in rows] == [["Lemma", "1", "verified"], ["Lemma", "2", "verified"]]
    assert all("not refuted in 1 case" in row for row in rows)


def test_an_equation_is_found_by_its_number(capsys):
    assert main(["verify", "--quick", "33"]) == 0
    out = capsys.readouterr().out
    assert out.startswith("(33): verified")
    assert "(34)" not in out


def test_details_prints_the_reports(capsys):
    assert main(["verify", "--quick", "--details", "--seed", "3", "Lemma 4"]) == 0
    assert repr(dre.claims.lemma_4(seed=3)) in capsys.readouterr().out


@pytest.mark.parametrize(
    ("met", "measured", "control", "verdict"),
    [(True, 3, 3, "failed"), (True, 1, 1, "inconclusive"), (False, 1, 3, "does not apply")],
)
def test_any_other_verdict_exits_non_zero_with_its_report(
    monkeypatch, capsys, met, measured, control, verdict
):
    tests, controls = [Comparison("x", measured, 2)], [Control("c", [Comparison("x", control, 2)])]
    report = Report("Lemma 1", "It is so.", [Hypothesis("h", met, "")], tests, controls)
    monkeypatch.setitem(suite.CHECKS, "Lemma 1", (lambda seed: report, {}))
    assert main(["verify", "--quick", "Lemma 1", "Lemma 4"]) == 1
    out = capsys.readouterr().out
    assert f"Lemma 1: {verdict}" in out
    assert "1 of 2 claims verified" in out


def test_the_options_reach_every_check(monkeypatch):
    calls = []

    def check(seed, n_jobs, progress, n=1):
        calls.append((seed, n_jobs, n))
        return dre.claims.lemma_1()

    monkeypatch.setattr(
        suite, "CHECKS", {"A": (check, {"n": 2}), "B": (wraps(check)(partial(check)), {"n": 3})}
    )
    assert main(["verify", "--seed", "5", "--n-jobs", "3"]) == main(["verify", "--quick"]) == 0
    assert calls == [(5, 3, 2), (5, 3, 3), (0, -1, 1), (0, -1, 1)]


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ([], "required"),
        (["verify", "Lemma", "1"], "Quote a name"),
        (["verify", "--seed", "-1"], "at least 0"),
        (["verify", "--n-jobs", "0"], "at least 1"),
        (["verify", "41"], "(13) to (40)"),
        (["verify", "--html", "no/such/folder/claims.html"], "a folder that exists"),
        (["figures"], "DIR"),
    ],
)
def test_bad_arguments(capsys, argv, message):
    with pytest.raises(SystemExit) as stop:
        main(argv)
    assert stop.value.code == 2
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_figures_writes_pictures_into_a_new_directory(tmp_path, capsys):
    directory = tmp_path / "new" / "figures"
    assert main(["figures", str(directory)]) == 0
    files = sorted(directory.iterdir())
    assert sorted(capsys.readouterr().out.splitlines()) == list(map(str, files))
    assert len({file.read_bytes() for file in files}) == 8
    for pixels in map(matplotlib.image.imread, files):
        assert pixels.std() > 0.05
        assert pixels[[0, -1]].min() == pixels[:, [0, -1]].min() == 1  # nothing is cut off at an edge


def test_figures_reports_a_directory_that_it_cannot_make(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert main(["figures", str(tmp_path / "file")]) == 1
    assert str(tmp_path / "file") in capsys.readouterr().err.replace("\\\\", "\\")


def test_demo(capsys):
    assert main(["demo"]) == 0
    out = capsys.readouterr().out
    assert "certified" in out
    assert "NOT certified" not in out


@pytest.mark.slow
def test_a_console_without_greek_still_gets_the_table():
    code = "import sys; from dre_cvx.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", code, "verify", "--quick", "Lemma 4"]
    done = subprocess.run(command, capture_output=True, env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0
    assert b"1 of 1 claim verified" in done.stdout
