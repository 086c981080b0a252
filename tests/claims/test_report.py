import pickle
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

import dre_cvx as dre
from dre_cvx import claims
from dre_cvx.claims.report import Comparison, Control, Hypothesis, Report

MET, UNMET = Hypothesis("h", True, ""), Hypothesis("h", False, "")
HOLDS, FAILS = Comparison("x", 1, 2), Comparison("x", 3, 2)
STRADDLES, NAN = Comparison("x", 1.9, 2, uncertainty=0.5), Comparison("x", np.nan, 2)


@pytest.mark.parametrize(
    ("hypotheses", "tests", "controls", "verdict"),
    [
        ([MET], [HOLDS], [[FAILS]], "verified"),
        ([MET], [HOLDS], [[HOLDS, FAILS]], "verified"),
        ([MET, UNMET], [HOLDS], [[FAILS]], "does not apply"),
        ([UNMET], [FAILS], [[FAILS]], "does not apply"),
        ([MET], [HOLDS, FAILS], [[FAILS]], "failed"),
        ([MET], [FAILS], [[HOLDS]], "failed"),
        ([MET], [HOLDS], [[FAILS], [HOLDS]], "inconclusive"),
        ([MET], [HOLDS], [], "inconclusive"),
        ([MET], [], [[FAILS]], "inconclusive"),
        ([MET], [STRADDLES], [[FAILS]], "inconclusive"),
        ([MET], [HOLDS], [[Comparison("x", 2.1, 2, uncertainty=0.5)]], "inconclusive"),
        ([MET], [Comparison("x", 1.9, 2, allowance=0.5)], [[FAILS]], "inconclusive"),
        ([MET], [Comparison("x", 2.1, 2, allowance=0.5)], [[FAILS]], "inconclusive"),
        ([MET], [Comparison("x", 0, 2, allowance=np.inf)], [[FAILS]], "inconclusive"),
        ([MET], [NAN], [[FAILS]], "inconclusive"),
        ([MET], [HOLDS], [[NAN]], "inconclusive"),
    ],
)
def test_the_verdict(hypotheses, tests, controls, verdict):
    report = Report("Claim", "It is so.", hypotheses, tests, [Control("c", c) for c in controls])
    assert report.verdict == verdict
    assert report.ok == bool(report) == (verdict == "verified")
    shown = " (not refuted in 1 case)" if verdict == "verified" else ""
    assert repr(report).startswith(f"Claim: {verdict}{shown}\nIt is so.")


def test_tightness_is_measured_over_bound():
    assert (HOLDS.tightness, FAILS.tightness) == (0.5, 1.5)
    assert (Comparison("x", 0, 0).tightness, Comparison("x", 1, 0).tightness) == (0, np.inf)


def test_jupyter_gets_the_tables_and_one_picture_without_opening_a_figure():
    before, html = plt.get_fignums(), claims.lemma_3()._repr_html_()
    assert html.count("data:image/png;base64,") == 1
    assert all(word in html for word in ("Lemma 3: verified", "HYPOTHESIS", "TEST", "CONTROL"))
    assert plt.get_fignums() == before


def test_a_claim_that_does_not_apply_says_why_it_has_no_plot():
    report = claims.lemma_1([[1, 2], [2, 4], [3, 6]])
    assert "NOT MET" in report._repr_html_()
    assert "<img" not in report._repr_html_()
    with pytest.raises(ValueError, match="positive definite"):
        report.plot()


def test_a_report_survives_pickling():
    report = claims.lemma_1()
    assert repr(pickle.loads(pickle.dumps(report))) == repr(report)


def test_every_display_says_what_was_shown():
    @claims.claim("Small", cases=lambda rng: rng.random(), tries=7)
    def small(x):
        yield claims.at_most("x", x, 1)
        yield claims.control("half", claims.at_most("x", x, 0.5))

    summary, shown = claims.verify(small), "not refuted in 20 cases, nor in a search of 7 more"
    report = summary["Small"]
    assert (report.verdict, report.shown) == ("verified", shown)
    displays = [repr(report), report._repr_html_(), repr(summary), summary._repr_html_(), summary.to_html()]
    title = report.plot(Figure().subplots()).get_title().replace("\n", " ")
    assert all(shown in display for display in [*displays, title])
    assert small(0.7).shown == "not refuted in 1 case"


def test_a_failing_row_is_never_cut_from_the_table_or_the_chart():
    tests = [Comparison(f"test {k}.", 1 + 2 * (k >= 25), 2) for k in range(50)]
    report = Report("Many", "", [MET], tests)
    assert repr(report).count("FAILS") == report._repr_html_().count("FAILS") == 25
    alone = Report("Many", "", [MET], tests[:26])
    assert "test 25." in [label.get_text() for label in alone.plot().get_yticklabels()]


def test_the_page_has_an_index_and_says_how_it_was_made_and_marks_a_failure():
    @claims.claim("False <b>")
    def false():
        yield claims.at_most("x", 3, 2)

    html = claims.verify("Lemma 4", false, quick=True, seed=3).to_html()
    assert (
        f"dre_cvx {dre.__version__}, seed 3: dre.claims.verify(&#x27;Lemma 4&#x27;, false, quick=True" in html
    )
    links = dict(re.findall(r'<a href="#(.*?)">(.*?)</a>', html))
    assert [*links.values()][:2] == ["✓ Lemma 4: verified", "✗ False &lt;b&gt;: failed"]
    assert re.findall(r'<section id="(.*?)"', html) == [*links]
    assert re.findall(r"<details( open)?>", html) == ["", " open"]
