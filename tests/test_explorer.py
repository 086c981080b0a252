"""The explorer, driven through its sliders and read through its widgets."""

import re
import sys
from html import unescape

import ipywidgets as widgets
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import dre_cvx as dre
from dre_cvx.explorer import controls, screen

TINY = [0, 1, 1, 1, 50], [0, 1]  # δ = log 3 at ν = 0.8, 0 at ν = 0.4, and unbounded at ν = 1


def find(widget, kind):
    if isinstance(widget, kind):
        return [widget]
    return [found for child in getattr(widget, "children", ()) for found in find(child, kind)]


def slider(view, word):
    (match,) = [s for s in view.children[0].children if word in s.description]
    return match


def stops(view):
    return [value for _, value in slider(view, "λ").options]


def html(view):
    return "".join(widget.value for widget in find(view, widgets.HTML))


def picture(view):
    return "".join(re.findall(r"<svg viewBox.*?</div></div>", html(view), re.DOTALL))


def marks(view):
    """The numbers in each mark's path, by its label."""
    found = re.findall(r'data-label="(.*?)" d="(.*?)"', picture(view))
    return {unescape(label): np.array(re.findall(r"-?[\d.]+", path), float) for label, path in found}


def type_in(view, word, text):
    (box := view.children[1].children[view.children[0].children.index(slider(view, word))]).value = text
    return box.value, find(view, widgets.Label)[0].value


def shows(view, solution):
    """Whether the view has a picture, and this solution's coefficients and certificate."""
    cells = [f">{value:.4g}</td>" for value in solution.delta]
    return picture(view) and all(part in html(view) for part in [*cells, solution.certificate._repr_html_()])


def gaussians(d, scale=1.0):
    X_p, X_q = np.random.default_rng(0).normal(size=(2, 200, d))
    return scale * (X_p + 1), scale * X_q


def test_each_slider_changes_the_picture_and_the_fit():
    view = dre.explore(seed=3)
    lam, pictures = stops(view)[20], {picture(view)}
    assert "1000 in all, hold 0.0% of" in html(view)
    for word, value in [("position", 2.0), ("outliers' share", 0.1), ("ν", 0.9), ("λ", lam)]:
        slider(view, word).value = value
        pictures.add(picture(view))
    data = dre.datasets.outlier_setting(2.0, outlier_share=0.1, seed=3)
    assert shows(view, dre.fit(data.X_p, data.X_q, 0.9, dre.L1(lam)))
    assert len(pictures) == 5


def test_the_outlier_setting_reaches_both_surprises():
    view = dre.explore(nu=1)
    slider(view, "position").value, slider(view, "outliers' share").value = 10, 0.5
    assert "No maximiser exists" in html(view)
    slider(view, "λ").value = stops(view)[-1]
    assert "λ below λ_max" in html(view)


def test_the_picture_has_the_fit_the_truth_and_the_trimmed_share_on_still_axes():
    view, data = dre.explore(nu=0.7), dre.datasets.outlier_setting()
    drawn, texts = marks(view), re.findall("<text.*?</text>", picture(view))
    for label, ratio in [
        ("true ratio", data.ratio),
        ("estimated ratio", dre.fit(data.X_p, data.X_q, 0.7).ratio),
    ]:
        across, down = (
            drawn[label].reshape(-1, 2).T
        )  # 420 pixels for x from −5 to 11, and 230 for six decades
        np.testing.assert_allclose(3 - 6 * down / 230, np.log10(ratio(16 * across / 420 - 5)), atol=0.002)
    kept, trimmed = (
        drawn[f"numerator, {fate}"].reshape(-1, 5) @ [0, 1, -1, 0, 0] for fate in ("kept", "trimmed")
    )
    assert trimmed.sum() / kept.sum() == pytest.approx(0.3 / 0.7, rel=0.01)
    slider(view, "position").value = -2
    assert re.findall("<text.*?</text>", picture(view)) == texts


def test_where_all_rows_tie_the_words_and_the_picture_agree():
    view = dre.explore(nu=0.3)
    assert "Trimmed 0 of 5000" in html(view)
    assert [label for label in marks(view) if "numerator" in label] == ["numerator, tied on the threshold"]
    assert "of the kept weight" not in html(view)


def test_it_opens_on_the_answer_of_fit():
    new, old = frames(["age", "pay", "rent"])
    new.iloc[:4, 0], new.iloc[5, 1], old.iloc[:3, 2] = 999, np.nan, -99
    old.iloc[9, 1] = np.nan
    solution = dre.fit(new, old)
    for view in dre.explore(new, old), dre.explore(solution):
        assert slider(view, "ν").value == solution.problem.nu
        assert f" {solution.trimmed.sum()} of 200 numerator rows" in html(view)
        assert all(f">{value:.4g}</td>" in html(view) for value in solution.delta)
    assert "L2" in slider(dre.explore(*np.random.default_rng(0).normal(size=(2, 40, 20))), "λ").description


@pytest.mark.parametrize("nu", [1, 0.98])
def test_far_rows_are_marked_whether_kept_or_trimmed(nu):
    data = dre.datasets.diabetes()
    assert "(4 far out, drawn at the edge)" in picture(dre.explore(data.X_p, data.X_q, nu=nu))


def test_a_typed_value_is_used_exactly():
    view = dre.explore()
    for word, text, shown in [
        ("ν", "0.8125", "0.8125"),
        ("λ", "1.234e-2", "0.01234"),
        ("outliers' share", "0.125", "0.125"),
        ("position", "6.25", "6.25"),
        ("position", " −0.123456789", "-0.123456789"),
    ]:
        assert type_in(view, word, text) == (shown, "")
    data = dre.datasets.outlier_setting(-0.123456789, outlier_share=0.125)
    assert shows(view, dre.fit(data.X_p, data.X_q, 0.8125, dre.L1(0.01234)))


@pytest.mark.parametrize(
    ("word", "text", "said"),
    [
        ("ν", "1.5", "“ν, share kept” cannot be “1.5”. Try a number from 0.01 to 1."),
        ("ν", "0,6", "Try a number"),
        ("ν", "", "Try a number"),
        ("λ", "-1", "“λ, L1 penalty” cannot be"),
        ("λ", "inf", "Try a number"),
        ("outliers' share", "1", "from 0 to 0.5"),
    ],
)
def test_a_bad_typed_value_is_explained_and_changes_nothing(word, text, said):
    view = dre.explore()
    before, value = html(view), slider(view, word).value
    shown, status = type_in(view, word, text)
    assert said in status
    assert (float(shown), html(view)) == (value, before)


@pytest.mark.parametrize(("share", "nu"), [(0.2, 0.3), (0.2, 0.8), (0.2, 1), (0.5, 1)])
def test_it_speaks_as_its_sliders_do(share, nu):
    view = dre.explore(nu=nu)
    slider(view, "outliers' share").value = share
    said = html(view) + type_in(view, "ν", "2")[1] + type_in(view, "λ", "-1")[1]
    assert not re.search(r"\b(nu|lam)\b|'auto'", unescape(said))


def test_zero_is_explained_once():
    view = dre.explore(*TINY, nu=0.4)
    assert html(view).count("A ν above 0.4 would change that") == 1
    assert shows(view, dre.fit(*TINY, nu=0.4))


def test_no_maximiser_leaves_nothing_stale_and_the_view_recovers():
    view = dre.explore(*TINY, nu=0.8)
    before = picture(view), html(view)
    slider(view, "ν").value = 1
    assert "No maximiser exists" in html(view)
    assert not picture(view)
    assert "certified" not in html(view)
    slider(view, "ν").value = 0.8
    assert (picture(view), html(view)) == before


def test_the_view_can_start_with_no_maximiser():
    assert "No maximiser exists" in html(dre.explore(*TINY, nu=1))


@pytest.mark.parametrize("error", [dre.NotCertifiedError, MemoryError, KeyboardInterrupt])
def test_any_failure_replaces_the_answer(monkeypatch, error):
    def fail(*args, **kwargs):
        raise error("<i>why</i>")

    view = dre.explore(*TINY, nu=0.8)
    monkeypatch.setattr(screen, "certified", fail)
    if issubclass(error, dre.DREError):
        slider(view, "ν").value = 0.7
    else:
        with pytest.raises(error):
            slider(view, "ν").value = 0.7
    assert "&lt;i&gt;why" in html(view)
    assert "KKT" not in html(view)
    assert not picture(view)
    assert not find(view, widgets.Label)[0].value


@pytest.mark.filterwarnings("error")
def test_warnings_appear_in_place_for_as_long_as_they_hold():
    X_q = np.append(np.linspace(-1, 1, 199), 30)
    view = dre.explore(X_q[:-1] + 20, X_q, nu=1)
    for nu in (0.9, 0.8):
        slider(view, "ν").value = nu
        assert html(view).count("so the fit rests on them") == 1
    slider(view, "λ").value = stops(view)[-1]
    assert "DataWarning" not in html(view)


def frames(columns):
    return [pd.DataFrame(X, columns=columns) for X in gaussians(len(columns))]


@pytest.mark.parametrize(
    ("samples", "features", "label"),
    [
        (gaussians(1), None, "x0"),
        (gaussians(2), "quadratic", "x0"),
        (gaussians(5), None, "score: log-ratio"),
        (frames(["age"]), None, "age"),
        (frames(["age"]), "splines", "age"),
        (frames(["age", "pay"]), None, "age"),
        (frames(["age"]), lambda frame: frame[["age"]] ** 3, "age"),
        (frames(["age", "pay"]), lambda frame: frame[["pay"]] * 2, "age"),
        ([pd.DataFrame({"kind": list(kinds)}) for kinds in ("abbb", "ab")], None, "score: log-ratio"),
        (([1, 1, 2, 9], [0.01, 1, 2, 9]), np.log, "score: log-ratio"),  # undefined at the edge of the plot
        ([sparse.csr_array(X) for X in gaussians(3)], None, "score: log-ratio"),
    ],
)
def test_the_picture_suits_the_samples(samples, features, label):
    view = dre.explore(*samples, nu=0.95, penalty=dre.L2(0.1), features=features)
    assert len(view.children[0].children) == 2
    assert shows(view, dre.fit(*samples, 0.95, dre.L2(0.1), features=features))
    assert f' against {label}"' in picture(view)
    assert "Warning" not in html(view)


def test_weights_and_the_penalty_are_used_as_given():
    samples, weights = gaussians(3), np.arange(200)
    given = {
        "nu": 0.91234,
        "penalty": dre.ElasticNet(0.01234, l1_ratio=0.3, factors=[0, 1, 5]),
        "sample_weight_p": weights,
        "sample_weight_q": weights[::-1],
    }
    view = dre.explore(*samples, **given)
    assert shows(view, dre.fit(*samples, **given))
    assert ("0.91234", 0.91234) in slider(view, "ν").options  # so the browser has nothing to round


@pytest.mark.parametrize("kind", [dre.L1, dre.L2, dre.ElasticNet])
@pytest.mark.parametrize("scale", [1e-4, 1.0, np.array([1.0, 1e4])])
def test_lambda_runs_from_no_effect_to_no_delta(kind, scale):
    samples = gaussians(2, scale)
    zero, least, *_, most = controls._lambda_stops(dre.TrimmedProblem(*samples, nu=0.9), kind(0))
    free, light, heavy = (dre.fit(*samples, 1, kind(lam)).delta * scale for lam in (zero, least, most))
    assert zero == 0
    np.testing.assert_allclose(light, free, rtol=0.05)
    assert np.abs(heavy[-1]) < 0.1 * np.abs(free[-1])


def test_equal_samples_still_get_a_slider():
    view = dre.explore([0, 1, 2], [0, 1, 2], nu=1)
    assert "the same feature means" in html(view)
    assert len(stops(view)) > 10


@pytest.mark.parametrize("columns", [["$a_$"], ["<b>x</b>", "$a_$"], ["<b>x</b>", "$a_$", "c"]])
def test_names_stay_text_in_answers_and_errors(columns):
    X_p, X_q = frames(columns)
    for view in dre.explore(X_p, X_q, nu=1), dre.explore(X_p + 20, X_q, nu=1):
        assert "<b>" not in html(view)
        assert "$a_$" not in re.sub(
            "<svg viewBox.*</svg>", "", html(view), flags=re.DOTALL
        )  # MathJax skips SVG
        text = unescape(html(view).replace("<span>$</span>", "$"))
        assert any(name in text for name in columns)


def test_pyplot_gets_no_figure():
    before = plt.get_fignums()
    dre.explore(*TINY)
    assert plt.get_fignums() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X_p": [0, 1]}, "both X_p and X_q"),
        ({"X_q": [0, 1]}, "both X_p and X_q"),
        ({"sample_weight_q": [1, 2]}, "your own samples"),
        ({"nu": 1.5}, "nu takes"),
        ({"penalty": lambda delta: 0}, "slider for λ needs"),
        ({"penalty": dre.L1("auto")}, "chosen by dre.fit"),
        ({"penalty": dre.L1(1, factors=[0])}, "factor is 0"),
        ({"seed": None}, "seed takes"),
        ({"X_p": [0, np.inf], "X_q": [0, 1]}, "X_p"),
    ],
)
def test_bad_arguments_raise_at_the_call(arguments, message):
    with pytest.raises(ValueError, match=message):
        dre.explore(**arguments)


def test_missing_ipywidgets_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    with pytest.raises(ImportError, match="`notebooks` extra"):
        dre.explore()


@pytest.mark.parametrize(
    ("build", "levels", "word", "changed"),
    [
        (dre.ThresholdProblem, [1.0], "t0", {"t0": 0.75}),
        (dre.SymmetricProblem, [1.0], "t0_q", {"t0": (1.0, 0.75)}),
        (dre.TwoSidedProblem, [0.9, 0.9, dre.GroupL1(0.1, [[0, 1]])], "ν_q", {"nu_q": 0.75}),
    ],
)
def test_any_problem_gets_a_slider_for_each_side(build, levels, word, changed):
    problem = build(*gaussians(2), *levels)
    view = dre.explore(problem)
    slider(view, word).value = 0.75
    solution = dre.solve(problem.replace(**changed))
    assert shows(view, solution)
    assert (f"trimmed {solution.trimmed_q.sum()} of 200 denominator" in html(view)) == (
        len(problem.rules) == 2
    )
    with pytest.raises(ValueError, match="a problem alone"):
        dre.explore(problem, nu=0.5)
