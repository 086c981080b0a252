"""Gaps, and samples that overlap only in part."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import dre_cvx as dre

libraries = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
pytestmark = pytest.mark.filterwarnings("error::dre_cvx.DataWarning")


@pytest.fixture
def tables(rng):
    return [
        pd.DataFrame(
            {"x": rng.normal(mean, size=600), "g": rng.choice([*"abc"], 600, p=p)},
            index=np.arange(600) + 1000,
        )
        for mean, p in [(0.5, [0.5, 0.3, 0.2]), (0, [0.3, 0.3, 0.4])]
    ]


@libraries
@pytest.mark.parametrize(
    "values", [["u", "v"], [0.0, 1.0], [False, True], list(np.array([0, 1], "datetime64[D]").tolist())]
)
def test_a_gap_is_a_level_of_its_own(frame, values):
    def table(counts):
        column = [value for value, count in zip([*values, None], counts, strict=True) for _ in range(count)]
        return frame({"x": column, "other": [0.0] * len(column)})

    solution = dre.fit(table([3, 2, 5]), table([5, 4, 1]), 1)
    assert_allclose(solution.ratio(table([1, 1, 1])), [0.6, 0.5, 5])
    assert_allclose(pickle.loads(pickle.dumps(solution)).ratio(table([0, 0, 1])), 5)
    assert "missing in 'x' (5 and 1)" in repr(solution)
    with pytest.raises(ValueError, match="missing value"):
        dre.TrimmedProblem(table([3, 2, 5]), table([5, 4, 1]), 1)


@pytest.mark.parametrize("features", [None, "quadratic", np.negative])
def test_an_array_with_gaps_is_the_one_with_indicators_by_hand(features, samples):
    X_p, X_q = samples
    X_p[20:50, 1], X_q[:12, 1] = np.nan, np.nan
    fill = np.sort(X_q[12:, 1])[93]
    by_hand = [np.column_stack([np.nan_to_num(X, nan=fill), np.isnan(X[:, 1])]) for X in samples]
    solution = dre.fit(X_p, X_q, 0.9, features=features)
    assert solution.certificate.ok
    if features != "quadratic":
        assert_allclose(solution.ratio(X_q), dre.fit(*by_hand, 0.9).ratio(by_hand[1]), rtol=1e-6)
    assert solution.ratio(X_q).mean() == pytest.approx(1)
    X_q[0, 0] = np.inf
    with pytest.raises(ValueError, match=r"holds -?inf, first at row 0"):
        dre.fit(X_p, X_q, 0.9, features=features)


def test_empty_rows_and_columns_give_the_clean_tables_result(tables):
    clean = dre.fit(*tables, 0.95)
    dirty = [
        X.reindex([*X.index, 5, 6]).assign(blank=None, old=value)
        for X, value in zip(tables, [np.nan, 3.0], strict=True)
    ]
    dirty[1].loc[[5, 6], "old"] = np.nan
    solution = dre.fit(*dirty, 0.95)
    assert solution.coefficients == pytest.approx(clean.coefficients)
    assert_allclose(solution.ratio(dirty[1]), [*clean.ratio(tables[1]), np.nan, np.nan])
    assert [row[:3] for row in solution.set_aside[:4]] == [
        (table, label, "empty") for table in ("numerator", "denominator") for label in (5, 6)
    ]
    assert "'blank', 'old' is empty" in repr(solution)
    assert list(solution.trimmed_index_q) == [5, 6]


@pytest.mark.parametrize(
    ("value", "column", "nu"), [("new", "g", "auto"), (None, "g", 0.98), (np.nan, "x", 1)]
)
def test_rows_that_only_the_denominator_has_get_0_and_the_rest_are_rescaled(value, column, nu, tables):
    X_p, X_q = tables
    X_q.loc[1000:1004, column] = value
    solution, without = dre.fit(X_p, X_q, nu), dre.fit(X_p, X_q[5:], nu)
    assert_allclose(solution.ratio(X_q), [*[0] * 5, *without.ratio(X_q[5:]) * 600 / 595], rtol=1e-6)
    assert solution.certificate.ok
    assert list(solution.trimmed_index_q) == [1000, 1001, 1002, 1003, 1004]
    assert {row.column for row in solution.set_aside if row.table == "denominator"} == {column}
    assert "Set aside 5 of the denominator's rows" in repr(solution.summary())
    assert dre.bootstrap(solution, 40).ratio_interval(X_q[:1]).tolist() == [[0, 0]]
    with pytest.raises(dre.UnboundedError):
        dre.fit(X_p, X_q, nu, partial_overlap=False)


def test_the_zero_is_the_limit_of_a_vanishing_ridge(tables):
    X_p, X_q = tables
    X_q.loc[1000:1099, "g"] = "new"
    solution = dre.fit(X_p, X_q)
    with pytest.warns(dre.DataWarning, match="lacks the level 'new'"):
        limit = dre.fit(X_p, X_q, solution.problem.nu, dre.L2(1e-8))
    assert_allclose(solution.ratio(X_q), limit.ratio(X_q), atol=1e-4)


def test_rows_that_only_the_numerator_has_are_set_aside_and_named(tables):
    X_p, X_q = tables
    X_p.loc[1010:1039, "g"] = "new"
    solution, without = dre.fit(X_p, X_q), dre.fit(X_p[X_p.g != "new"], X_q)
    assert_allclose(solution.ratio(X_q), without.ratio(X_q), rtol=1e-6)
    assert np.isinf(solution.ratio(X_p[10:40])).all()
    listed = pd.DataFrame(solution.set_aside)
    assert list(listed.label[listed.reason == "the denominator has none like it"]) == list(range(1010, 1040))
    assert sorted(listed.label) == list(solution.trimmed_index)
    assert repr(solution).startswith("5% of the numerator has no counterpart in the denominator (g=new)")


@pytest.mark.filterwarnings("ignore:No ν makes")
def test_a_face_of_several_columns(rng):
    X_p, X_q = (np.column_stack([X, X.sum(axis=1) + 6]) for X in rng.integers(0, 20, (2, 400, 2)))
    X_q[7, 2] += 1  # a mistyped total
    solution = dre.fit(X_p, X_q)
    assert list(solution.trimmed_index_q) == [7]
    assert solution.ratio(X_q)[7] == 0
    assert solution.ratio(X_q).mean() == pytest.approx(1)


@pytest.mark.filterwarnings("ignore:No ν makes")
def test_a_numerator_row_off_that_face_does_not_inflate_the_coefficients(rng):
    X_p, X_q = (np.column_stack([X, X.sum(axis=1) + 6]) for X in rng.integers(0, 20, (2, 400, 2)))
    X_p[7, 2] += 1
    solution = dre.fit(X_p, X_q)
    assert [row.reason for row in solution.set_aside] == ["the denominator has none like it"]
    assert_allclose(solution.delta, dre.fit(np.delete(X_p, 7, axis=0), X_q, 1).delta, atol=1e-3)


def test_the_column_at_fault_for_a_trimmed_row(tables):
    X_p, X_q = tables
    X_p.loc[1003, "x"] = 999
    (row,) = dre.fit(X_p, X_q, 599 / 600).set_aside
    assert row == ("numerator", 1003, "its ratio is too high", "x", 3)


def test_what_cannot_be_fitted_is_named(tables):
    X_p, X_q = tables
    with pytest.raises(ValueError, match="'id' is an identifier"):
        dre.fit(X_p.assign(id=[f"p{k}" for k in range(600)]), X_q.assign(id=[f"q{k}" for k in range(600)]))
    for top, bottom in [("new", "old"), (2026, 2025), (np.arange(600) / 7, np.arange(600, 1200) / 7)]:
        with pytest.raises(dre.UnboundedError, match="'batch' alone separates"):
            dre.fit(X_p.assign(batch=top), X_q.assign(batch=bottom))
    with pytest.raises(dre.UnboundedError):
        dre.fit([5, 6, 7], [0, 1, 2])


def test_a_separating_column_is_named_when_the_ray_runs_along_another(tables):
    X_p, X_q = (
        X.assign(maker=[f"{name}{k % 20}" for k in range(600)]) for X, name in zip(tables, "pq", strict=True)
    )
    problem = dre.TrimmedProblem(X_p.assign(x=X_p.x + 3), X_q, 1, dre.L1(1, factors={"x": 0}))
    with pytest.raises(dre.UnboundedError, match=r"along 'x'.*'maker' alone separates"):
        dre.solve(problem)


@pytest.mark.parametrize("features", [None, "quadratic"])
def test_a_level_first_seen_at_prediction(features, tables):
    solution, new = (
        dre.fit(*tables, 1, features=features),
        pd.DataFrame({"x": [0, 0, np.nan], "g": ["a", "z", "a"]}),
    )
    assert_allclose(solution.ratio(new, unknown="nan"), [*solution.ratio(new[:1]), np.nan, np.nan])
    for rows, words in [(new[:2], "the level 'z'"), (new[2:], "a missing value")]:
        with pytest.raises(ValueError, match=f"{words}.*neither sample had"):
            solution.ratio(rows)


def test_a_long_table_of_coefficients_is_ranked_in_comparable_units(rng):
    X_p, X_q = rng.normal(size=(2, 2000, 45))
    X_p[:, 30] += 1
    solution = dre.fit(*(X * np.where(np.arange(45) == 30, 1e4, 1) for X in (X_p, X_q)), 1)
    for shown in (solution, solution.summary()):
        assert repr(shown).partition("  feature")[2].splitlines()[1].split()[0] == "x30"
        assert "them all" in repr(shown)


def test_the_estimator_says_which_label_is_the_numerator(tables):
    X, y = pd.concat(tables), np.repeat(["new", "old"], 600)
    with pytest.warns(dre.DataWarning, match="'old' as the numerator"):
        dre.TrimmedDensityRatio().fit(X, y)
    X.iloc[[0, 700], 0] = np.nan
    model = dre.TrimmedDensityRatio(numerator="new").fit(X, y)
    assert_allclose(model.predict(X), dre.fit(X[:600], X[600:], 1).ratio(X))
    assert list(model.classes_) == ["old", "new"]
    assert "y = 'new'" in repr(model.solution_)
    with pytest.raises(ValueError, match="numerator takes one of"):
        dre.TrimmedDensityRatio(numerator="New").fit(X, y)


@libraries
def test_a_function_passes_gaps_on_but_may_not_make_them(frame):
    X_p, X_q = (frame({"x": [None, *x], "y": [1.0, 0, 1, 0, 1]}) for x in ([1.0, 2, 3, 2], [0.0, 3, 1, 2]))
    assert "x=(missing)" in dre.fit(X_p, X_q, 1, dre.L2(1), features=lambda X: X).coefficients
    with pytest.raises(ValueError, match="holds nan"):
        dre.fit(X_p, X_q, 1, dre.L2(1), features=lambda X: np.where(X.to_numpy() > 2, np.nan, X.to_numpy()))


@pytest.mark.filterwarnings("ignore:No ν makes")
def test_a_table_of_counts_by_age_group_is_neither_numbers_nor_an_identifier():
    groups, counts = pd.DataFrame({"age": [f"{k}-{k + 9}" for k in range(10, 80, 10)]}), np.arange(1, 8)
    assert_allclose(dre.fit(groups, groups, 1, sample_weight_p=counts).ratio(groups), counts / 4)
    assert dre.fit(groups, groups, sample_weight_p=counts).certificate.ok


def test_hundreds_of_levels_that_one_table_lacks(rng):
    p, q = (
        {"g": pd.Categorical(np.append(rng.integers(0, 5, 8000), np.arange(300) + first))}
        for first in (100, 500)
    )
    solution = dre.fit(p, q, penalty=None)
    assert solution.unmatched == pytest.approx(300 / 8300)
    assert_allclose(
        solution.ratio(q),
        [*dre.fit(*({"g": X["g"][:8000]} for X in (p, q))).ratio({"g": q["g"][:8000]}) * 83 / 80, *[0] * 300],
        rtol=1e-6,
    )
