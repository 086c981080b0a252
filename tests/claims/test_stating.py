"""Claims of one's own."""

import re

import numpy as np
import pytest

import dre_cvx as dre
from dre_cvx.claims import at_most, claim, control, equal, given, given_maximiser, rate, verify
from dre_cvx.cli import main
from tests.claims.statements import problems
from tests.plots.reading import line


@claim(
    "Swapping",
    "Swapping the samples of (13) negates δ.",
    cases=lambda rng: rng.normal(size=(2, 30)),
    runs=6,
    tries=4,
)
def swapping(samples):
    yield given("the first value is positive", samples[0, 0] > 0)
    one, other = (dre.solve(dre.SymmetricProblem(*pair, None)).delta for pair in (samples, samples[::-1]))
    yield equal("δ", one, -other)
    yield control("no change of sign", equal("δ", one, other))


def test_an_equality_over_cases_has_a_report_and_a_chart():
    report = swapping()
    met = sum(np.random.default_rng(np.random.SeedSequence(0, spawn_key=(k,))).normal() > 0 for k in range(6))
    assert (report.verdict, report.reason) == ("verified", "")
    assert 0 < report.measurements["cases that meet the hypotheses"] == met < 6
    ax = report.plot()
    assert line(ax, "as claimed")[0, 0] < 0.01
    assert line(ax, "control")[0, 0] > 1
    assert repr(swapping(n_jobs=2)) == repr(report) != repr(swapping(seed=1))
    assert swapping(np.array([[1, 2, 4], [0, 3, 2]])).ok
    assert verify(swapping, "Lemma 1", quick=True)["swapping"].ok


def _error(nu):
    def error(n, rng):
        data = dre.datasets.outlier_setting(n=n, seed=rng)
        return dre.fit(data.X_p, data.X_q, nu).delta - data.delta

    return error


def test_a_rate():
    @claim("Root n")
    def root_n(seed=0):
        yield rate("n", _error(0.8), [200, 2000, 20_000], -0.5, runs=25, seed=seed)
        yield control("ν too large", rate("n", _error(0.85), [200, 2000, 20_000], -0.5, runs=4, seed=seed))

    report = root_n()
    assert report.ok
    assert report.plot().get_xscale() == "log"


def _raises(problem):
    yield at_most("x", 0, 1)
    yield control("c", at_most("x", 1, 0))
    raise KeyError("$<b>$")


def _never(problem):
    yield given("ν > 1", problem.nu > 1)


def _unbounded(problem):
    yield equal("δ", dre.fit([5], [0, 1], 1).delta, 0)


def _unbounded_later(problem):
    yield at_most("x", 0, 1)
    yield control("c", at_most("x", 1, 0))
    yield from _unbounded(problem)


def _unbounded_after_failing(problem):
    yield at_most("x", 1, 0)
    yield from _unbounded(problem)


def _skips_some(problem):
    if problem.P[0, 0] < 1:
        yield at_most("the first value", problem.P[0, 0], 1)
        yield control("c", at_most("x", 1, 0))


def _bad_measurement(problem):
    yield {"name": "abc"}


def _no_control(problem):
    yield at_most("x", 0, 1)


def _weak_control(problem):
    yield at_most("x", 0, 1)
    yield control("the same again", at_most("x", 0, 1))


def _nan(problem):
    yield at_most("x", [0, np.nan], 1)
    yield control("c", at_most("x", 1, 0))


def _one_case_fails(problem):
    yield at_most("the first value", problem.P[0, 0], 2)
    yield control("c", at_most("x", 1, 0))


def _bare_bool(problem):
    yield problem.nu < 1


@pytest.mark.parametrize(
    ("steps", "verdict", "reason"),
    [
        (_raises, "error", "KeyError"),
        (_bare_bool, "error", "A claim yields given"),
        (_never, "does not apply", "ν > 1 (20 of 20 cases left out)"),
        (_unbounded, "inconclusive", "20 of 20 cases had no maximiser"),
        (_unbounded_later, "inconclusive", "20 of 20 cases had no maximiser"),
        (_unbounded_after_failing, "failed", "x is 1, over 0"),
        (_skips_some, "inconclusive", "of 20 cases yielded no test"),
        (_bad_measurement, "error", "takes one number"),
        (_no_control, "inconclusive", "there is no control"),
        (_weak_control, "inconclusive", "'the same again' breaks no test"),
        (_nan, "inconclusive", "x is nan"),
        (_one_case_fails, "failed", "the first value is"),
    ],
)
def test_every_other_verdict_gives_its_reason(steps, verdict, reason):
    summary = verify(claim("Mine", cases=problems)(steps), progress=False)
    assert (summary.ok, summary["Mine"].verdict) == (False, verdict)
    assert reason in summary["Mine"].reason
    assert reason in repr(summary)
    assert verdict != "error" or "<b>" not in summary.to_html()


def test_only_the_authors_own_hypothesis_leaves_out_a_case_with_no_maximiser():
    def apart(rng):
        return dre.TrimmedProblem(rng.normal(1.8, size=8), rng.normal(size=8), 1)

    def bounded(problem):
        yield at_most("|δ|", abs(dre.solve(problem).delta), 1e6)
        yield control("a bound of 0", at_most("|δ|", abs(dre.solve(problem).delta), 0))

    def if_any(problem):
        yield given_maximiser(problem)
        yield from bounded(problem)

    drawn = [apart(np.random.default_rng(stream)) for stream in np.random.SeedSequence(0).spawn(60)]
    none = sum(problem.P.mean() >= problem.Q.max() for problem in drawn)
    silent, stated = (claim("Bounded", cases=apart, runs=60, tries=0)(f)() for f in (bounded, if_any))
    assert silent.verdict == "inconclusive"
    assert f"{none} of 60 cases had no maximiser" in silent.reason
    assert "given_maximiser" in silent.reason
    assert stated.shown == f"not refuted in {60 - none} cases"
    assert f"{none} of 60 cases left out" in repr(stated)
    assert [given_maximiser(*drawn[:k]).met for k in (1, 60)] == [drawn[0].P.mean() < drawn[0].Q.max(), False]
    with pytest.raises(TypeError, match="takes one or more problems"):
        given_maximiser([1, 2])


def test_the_report_says_what_its_search_could_not_judge():
    def overlapping(rng):
        return dre.TrimmedProblem(rng.normal(1, size=99), rng.normal(size=99), 1)

    @claim("Bounded", cases=overlapping, runs=2, tries=15)
    def bounded(problem):
        size = abs(dre.solve(problem).delta)
        yield at_most("|δ|", size, 1e6)
        yield control("a bound of 0", at_most("|δ|", size, 0))

    report = bounded()
    assert f"No verdict on {15 - report.searched} cases; first: It had no maximiser" in repr(report)


def test_a_claim_without_cases_raises_when_called_and_is_reported_by_verify():
    broken = claim("Broken")(_raises)
    with pytest.raises(KeyError):
        broken(None)
    assert [report.verdict for report in verify(broken, "Lemma 1", quick=True)] == ["error", "verified"]
    with pytest.raises(TypeError, match="has to yield"):
        claim("Returns")(lambda: True)
    with pytest.raises(TypeError, match="not a claim"):
        verify(_raises)


def test_the_command_takes_a_file_and_writes_one_page(tmp_path, capsys):
    (file := tmp_path / "mine.py").write_text(
        "from dre_cvx.claims import *\n"
        "@claim('A <b> $x$', cases=lambda rng: rng.random())\n"
        "def small(x):\n"
        "    yield at_most('$x_$', x, 1)\n"
        "    yield control('half', at_most('x', x, 0.5))\n"
        "family = [small]\ndel small\n",
        encoding="utf-8",
    )
    page = tmp_path / "out.html"
    assert main(["verify", "--quick", "--n-jobs", "1", str(file), "Lemma 1", "--html", str(page)]) == 0
    assert capsys.readouterr().out.startswith("2 of 2 claims verified")
    html = page.read_text(encoding="utf-8")
    assert [source[:15] for source in re.findall(r'(?:src|href)="([^#].*?)"', html)] == [
        "data:image/png;"
    ] * 2
    assert "seed 0: dre-cvx verify --quick --n-jobs 1" in html
    assert "A &lt;b&gt;" in html
    file.write_text(file.read_text(encoding="utf-8").replace("x, 1)", "x, 0.7)"), encoding="utf-8")
    assert main(["verify", "--n-jobs", "1", str(file)]) == 1
    for text, words in [("x = 1", "defines no function"), ("1 / 0", "raised ZeroDivisionError")]:
        file.write_text(text, encoding="utf-8")
        with pytest.raises(SystemExit):
            main(["verify", str(file)])
        assert words in capsys.readouterr().err
