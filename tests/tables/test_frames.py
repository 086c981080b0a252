import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import dre_cvx as dre

libraries = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])


def named(frame, X, order="abc"):
    return frame({name: X[:, "abc".index(name)] for name in order})


@libraries
def test_columns_are_matched_by_name(frame, samples):
    X_p, X_q = samples
    solution, plain = dre.fit(named(frame, X_p), named(pd.DataFrame, X_q, "cab"), 0.9), dre.fit(X_p, X_q, 0.9)
    assert solution.coefficients == pytest.approx(dict(zip("abc", plain.delta, strict=True)))
    new = frame({"note": ["ignored"] * 200, "b": X_q[:, 1], "c": X_q[:, 2], "a": X_q[:, 0]})
    assert_allclose(solution.ratio(new), plain.ratio(X_q))
    with pytest.raises(ValueError, match="lacks the column 'b'"):
        solution.ratio(named(frame, X_q, "ac"))
    with pytest.warns(dre.DataWarning, match="taken to be 'a', 'b', 'c'"):
        assert_allclose(solution.ratio(X_q), plain.ratio(X_q))


def test_trimmed_rows_come_back_with_the_users_index(samples):
    X_p = pd.DataFrame(samples[0], index=[f"id{k}" for k in range(200)])
    solution = dre.fit(X_p, pd.DataFrame(samples[1]), 0.95)
    assert list(solution.trimmed_index) == list(X_p.index[:10])
    assert "id0, id1" in repr(solution.summary())


@pytest.mark.parametrize("series", [pd.Series, pl.Series])
def test_series(series):
    solution = dre.fit(series([0, 1, 1, 1]).rename("after"), series([0, 1]).rename("before"), 1)
    assert solution.coefficients == pytest.approx({"after": np.log(3)})
    assert_allclose(solution.ratio(series([0, 1])), [0.5, 1.5])


@pytest.mark.parametrize(
    "column",
    [
        lambda v: pd.DataFrame({"g": v}),
        lambda v: pd.DataFrame({"g": pd.Categorical(v, categories=["unused", *dict.fromkeys(v)])}),
        lambda v: pl.DataFrame({"g": v}),
        lambda v: pl.DataFrame({"g": v}, schema={"g": pl.Categorical}),
    ],
)
def test_a_categorys_ratio_is_the_ratio_of_its_frequencies(column):
    solution = dre.fit(column(list("aaabbc")), column(list("cccbaa")), 1)
    assert_allclose(solution.ratio(column(list("bca"))), [2, 1 / 3, 3 / 2])
    assert list(solution.coefficients) == ["g=a", "g=b", "g=c"]
    assert solution.delta.sum() == pytest.approx(0)
    with pytest.raises(ValueError, match="level 'd', which neither sample had"):
        solution.ratio(column(["d"]))


@libraries
def test_the_level_that_one_sample_lacks_is_named(frame):
    X_p, X_q = frame({"g": list("aabb")}), frame({"g": list("accc")})
    with pytest.raises(
        dre.UnboundedError, match=r"denominator\) lacks the level 'b'.*numerator\) lacks the level 'c'"
    ):
        dre.fit(X_p, X_q, 1)
    with pytest.warns(dre.DataWarning, match="lacks the level '[bc]' of column 'g'"):
        assert dre.fit(X_p, X_q, 1, dre.L2(0.1)).certificate.ok


@pytest.mark.parametrize("penalty", [dre.L1(0.02), dre.L2(0.1)])
def test_renaming_levels_changes_no_ratio(penalty):
    ratios = []
    for names in (np.array(list("abcd")), np.array(list("zxwy"))):
        X_p, X_q = (pd.DataFrame({"g": names.repeat(k)}) for k in ([8, 4, 2, 1], [2, 3, 5, 5]))
        ratios.append(dre.fit(X_p, X_q, 0.9, penalty).ratio(X_q))
    assert_allclose(*ratios, rtol=1e-7)


DAY = dt.datetime(2024, 3, 1)


@pytest.mark.parametrize(
    "column",
    [
        lambda k: pd.DataFrame({"x": [bool(v) for v in k]}),
        lambda k: pd.DataFrame({"x": pd.array(k, dtype="Int64")}),
        lambda k: pd.DataFrame({"x": pd.array([bool(v) for v in k], dtype="boolean")}),
        lambda k: pd.DataFrame({"x": pd.array(k, dtype=object)}),
        lambda k: pd.DataFrame({"x": [DAY + dt.timedelta(v) for v in k]}),
        lambda k: pd.DataFrame({"x": [DAY.date() + dt.timedelta(v) for v in k]}),
        lambda k: pd.DataFrame(
            {"x": pd.to_datetime(k, unit="D", utc=True).tz_convert(dt.timezone(dt.timedelta(hours=len(k))))}
        ),
        lambda k: pd.DataFrame({"x": pd.to_timedelta(k, unit="D")}),
        lambda k: pl.DataFrame({"x": [bool(v) for v in k]}),
        lambda k: pl.DataFrame({"x": [DAY.date() + dt.timedelta(v) for v in k]}),
        lambda k: pl.DataFrame({"x": [dt.timedelta(v) for v in k]}),
    ],
)
def test_booleans_nullables_and_dates_count_in_units_or_days(column):
    solution = dre.fit(column([0, 1, 1, 1]), column([0, 1]), 1)
    assert solution.delta == pytest.approx(np.log(3))
    assert_allclose(solution.ratio(column([1, 0, 1])), [1.5, 0.5, 1.5])


@libraries
@pytest.mark.parametrize(
    ("X_p", "X_q", "message"),
    [
        ({"x": ["1,5", "2,5"]}, {"x": ["1,5", "3"]}, "'x' holds numbers or dates written as text"),
        ({"x": ["1 200", "950"]}, {"x": ["1 300", "n/a"]}, "written as text"),
        ({"x": ["2024-01-02"]}, {"x": ["2024-01-03"]}, "written as text"),
        ({"x": ["31 Jan 2024"]}, {"x": ["Feb 1, 2024"]}, "written as text"),
        ({"x": ["a", "b\u200b"]}, {"x": ["a", "b"]}, "differ only in"),
        ({"x": ["1,5"]}, {"x": [1.5]}, "labels in X_p but numbers in X_q"),
        (
            {"x": ["Male", "female"]},
            {"x": ["male ", "female"]},
            "'Male' and 'male ', which differ only in case",
        ),
        ({"Age": [1]}, {"age ": [1]}, "'age ' and 'Age' differ only in case or spaces"),
        ({"x": [1]}, {"x": [1], "y": [1]}, r"X_p \(the numerator\) lacks the column 'y'"),
        ({"x": [1, 2]}, {"x": [1, None]}, r"'x' of X_q \(the denominator\) holds a missing value .* row 1"),
        ({"x": ["a", None]}, {"x": ["a"]}, "missing value"),
        ({"x": [1.0, np.inf]}, {"x": [1.0]}, "holds inf, first at row 1"),
        ({"x": [DAY]}, {"x": [DAY.replace(tzinfo=dt.UTC)]}, "time zone"),
        ({"x": []}, {"x": [1]}, "empty"),
    ],
)
def test_dirty_tables_get_a_message_that_names_the_cause(frame, X_p, X_q, message):
    with pytest.raises(ValueError, match=message):
        dre.fit(frame(X_p), frame(X_q), 1, missing="raise")


def test_nothing_is_matched_by_position_silently(samples):
    X_p, X_q = (named(pd.DataFrame, X) for X in samples)
    with pytest.raises(ValueError, match="two frames or two arrays"):
        dre.fit(X_p, samples[1], 1)
    with pytest.raises(ValueError, match="different indexes"):
        dre.fit(X_p, X_q, 1, sample_weight_p=X_p["a"].abs().sort_values())
    with pytest.raises(ValueError, match="more than one column named 'a'"):
        dre.fit(X_p[["a", "a"]], X_q[["a", "a"]], 1)


def test_factors_go_by_name(samples):
    X_p, X_q = (named(pd.DataFrame, X) for X in samples)
    for factors in ({"b": 0}, pd.Series({"c": 1, "a": 1, "b": 0})):
        delta = dre.fit(X_p, X_q, 0.9, dre.L1(100, factors=factors)).delta
        assert list(delta != 0) == [False, True, False]


def test_users_text_stays_text_in_html(samples):
    X_p, X_q = (pd.DataFrame(X[:, :2], columns=["<b>x</b>", "$a_$"]) for X in samples)
    solution = dre.fit(X_p, X_q, 0.9)
    for shown in (solution, solution.summary(), dre.bootstrap(solution, 20)):
        html = shown._repr_html_()
        assert "&lt;b&gt;x&lt;/b&gt;" in html
        assert "<b>" not in html
        assert "$a_$" not in html
        assert "<b>x</b>" in repr(shown)
        assert "$a_$" in repr(shown)


def test_replace_checks_weights_as_the_constructor_does():
    X = pd.DataFrame({"g": list("abc")})
    problem = dre.TrimmedProblem(X, X[:2], 1, sample_weight_p=[1, 1, 0])
    with pytest.raises(ValueError, match="different indexes"):
        problem.replace(sample_weight_q=pd.Series([1, 2], index=[1, 0]))
    with pytest.raises(ValueError, match="level that is new"):
        problem.replace(sample_weight_p=None)
