"""The test of two tables, against other libraries' tests and known changes."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.preprocessing import TargetEncoder
from statsmodels.stats.multivariate import test_mvmean_2indep as hotelling

import dre_cvx as dre

pytestmark = pytest.mark.filterwarnings("error::dre_cvx.DataWarning")


@pytest.fixture
def tables(rng):
    return [pd.DataFrame(rng.normal(50, 10, (1000, 5)), columns=[*"abcde"]) for _ in "pq"]


def found(result, column, kind):
    return next(change for change in result.changes if change[:2] == (column, kind))


def test_the_bulk_gets_hotellings_test(rng):
    X_p, X_q = rng.normal(size=(2, 800, 4))
    X_p[:, 2] += 0.2
    result = dre.two_sample_test(
        np.vstack([X_p, np.full((9, 4), 999)]), np.vstack([X_q, np.full((9, 4), -99)])
    )
    assert result.method == "asymptotic"
    assert result.bulk_pvalue == pytest.approx(hotelling(X_p, X_q).pvalue)
    assert tuple(result) == (result.statistic, pytest.approx(result.bulk_pvalue / 0.7))
    holm = sm.stats.multipletests(stats.ttest_ind(X_p, X_q).pvalue, method="holm")[1]
    assert [found(result, f"x{k}", "mean").pvalue for k in range(4)] == pytest.approx(
        (holm / 0.7).clip(max=1)
    )
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


@pytest.mark.parametrize(
    ("change", "kind", "size"),
    [
        (lambda x, rng: x + 5, "mean", 0.5),
        (lambda x, rng: x.mean(), "spread", 0),
        (lambda x, rng: 3 * x - 100, "spread", 3),
        (lambda x, rng: np.nan, "missing", 1),
        (lambda x, rng: x.where(x.index % 20 > 0), "missing", 0.05),
        (lambda x, rng: x * np.where(rng.random(1000) < 0.3, 100, 1), "far rows", 0.3),
    ],
)
def test_a_change_is_found_and_named_with_its_size(change, kind, size, tables, rng):
    result = dre.two_sample_test(tables[0].assign(c=change(tables[0].c, rng)), tables[1])
    assert result.pvalue < 1e-4
    assert [name for name, pvalue in result.columns.items() if pvalue < 0.01] == ["c"]
    assert result.changes[0][:2] == ("c", kind)
    assert result.changes[0].size == pytest.approx(size, rel=0.25, abs=1e-9)
    assert f"c       {kind}" in repr(result)


def test_a_change_of_shape_alone_is_hotellings_test_of_the_deciles(rng):
    p, q = rng.choice([-1.0, 1.0], 1000) * rng.normal(0.95, 0.3, 1000), rng.normal(size=1000)
    deciles = np.searchsorted(np.sort(np.append(p, q))[199:-1:200], [p, q])
    expected = hotelling(*np.eye(10)[deciles, 1:]).pvalue
    change = found(dre.two_sample_test(p, q), "x0", "shape")
    assert change.pvalue == pytest.approx(2 * expected / 0.3, rel=1e-6, abs=0)  # the least of two tests
    assert change.size == pytest.approx(stats.ks_2samp(p, q).statistic)


def test_a_far_segment_that_grows_or_moves_is_a_change(rng):
    def table(share, centre=3000):
        return np.where(rng.random(2000) < share, rng.normal(centre, 300, 2000), rng.gamma(2, 10, 2000))

    p, q = table(0.1), table(0.05)
    result, counts = dre.two_sample_test(p, q), [np.bincount(x > 1000) for x in (p, q)]
    assert result.pvalue < 1e-6 < 0.05 < result.bulk_pvalue
    assert result.pvalue == pytest.approx(4 * stats.fisher_exact(counts).pvalue / 0.3, rel=1e-6, abs=0)
    moved = dre.two_sample_test(table(0.05, 3500), q)
    assert moved.changes[0].kind == "far values"
    assert moved.pvalue < 1e-6


def test_gaps_in_a_single_column_are_a_change_and_empty_rows_of_a_table_are_not(tables):
    new, old = tables
    assert dre.two_sample_test(new.a.where(new.index % 10 > 0), old.a).changes[0].kind == "missing"
    assert dre.two_sample_test(new.reindex(range(1200)), old).pvalue == pytest.approx(
        dre.two_sample_test(new, old).pvalue
    )


def test_empty_rows_are_named(tables):
    assert "Set aside 200 of the numerator's rows: empty" in repr(
        dre.two_sample_test(tables[0].reindex(range(1200)), tables[1])
    )


def test_counts_are_tested_as_their_rows(rng):
    rows = [np.append(rng.poisson(mean, 3000), [999] * far) for mean, far in [(9.2, 40), (9, 20)]]
    counts = [dict(zip("xn", np.unique(x, return_counts=True), strict=True)) for x in rows]
    weights = {"sample_weight_p": "n", "sample_weight_q": "n"}
    counted, plain = (
        dre.two_sample_test(*counts, **weights, frequency_weights=True),
        dre.two_sample_test(*rows),
    )
    for kind in ("mean", "spread", "shape", "far rows"):
        assert found(counted, "x", kind)[2:] == pytest.approx(found(plain, "x0", kind)[2:])
    with pytest.warns(dre.DataWarning, match="frequency_weights=True"):
        dre.two_sample_test(*counts, **weights)


@pytest.mark.slow
@pytest.mark.parametrize(("n", "d", "bias"), [(60, 1, 0.5), (200, 5, 1.0)])
def test_survey_weights_undo_a_biased_draw(n, d, bias, rng):
    """The numerator is drawn off centre, and its weights make it standard normal again."""
    draws = [(rng.normal(bias * np.eye(d)[0], size=(n, d)), rng.normal(size=(n, d))) for _ in range(200)]
    tests = (dre.two_sample_test(p, q, sample_weight_p=np.exp(-bias * p[:, 0])) for p, q in draws)
    rejected = sum(test.bulk_pvalue < 0.05 for test in tests)
    assert stats.binomtest(rejected, len(draws), 0.05, "greater").pvalue > 0.01
    assert np.median([dre.two_sample_test(p, q).pvalue for p, q in draws[:9]]) < 0.05


def test_the_divergence_includes_the_groups(rng):
    p, q = (np.where(rng.random(20_000) < share, 999, rng.normal(size=20_000)) for share in (0.2, 0.05))
    low, high = dre.two_sample_test(p, q).divergence.interval(0.99)
    assert low < stats.entropy([0.2, 0.8], [0.05, 0.95]) < high < 1.3 * low


def test_a_rare_level_is_permuted_and_agrees_with_fishers_exact_test():
    tables = [{"g": ["rare"] * k + ["usual"] * (60 - k), "same": [1] * 60} for k in (7, 1)]
    result = dre.two_sample_test(*tables)
    assert result.method == "permutation"
    assert result.pvalue == pytest.approx(stats.fisher_exact([[7, 53], [1, 59]]).pvalue, abs=0.02)
    assert result.columns == {"g": result.pvalue, "same": 1}
    assert dre.two_sample_test(*tables).pvalue == result.pvalue != dre.two_sample_test(*tables, seed=1).pvalue


def test_features_widen_what_the_test_sees_and_leak_no_label(rng):
    X_p, X_q = rng.normal(0, 1.4, 500), rng.normal(size=500)
    quadratic, linear = (dre.two_sample_test(X_p, X_q, features=each) for each in ("quadratic", None))
    assert quadratic.bulk_pvalue <= 1e-3 < linear.bulk_pvalue
    labels = [pd.DataFrame({"g": [f"g{k}" for k in rng.integers(0, 100, 300)]}) for _ in "pq"]
    assert dre.two_sample_test(*labels, features=TargetEncoder()).pvalue > 0.001


@pytest.mark.parametrize("shift", [0, 0.3])
@pytest.mark.slow
def test_the_divergence_is_corrected_for_optimism(shift, rng):
    found = [
        dre.two_sample_test(*rng.normal([[[shift]], [[0]]], size=(2, 400, 10))).divergence for _ in range(40)
    ]
    truth = 5 * shift**2
    assert np.mean([each.estimate for each in found]) == pytest.approx(truth, abs=0.012 + truth / 15)
    assert np.mean([low <= truth <= high for low, high in (each.interval() for each in found)]) >= 0.85


def test_disjoint_and_wide_samples_are_tested_too(rng):
    result = dre.two_sample_test(rng.normal(20, size=50), rng.normal(size=50))
    assert result.pvalue <= 0.001
    assert np.isnan(result.divergence.estimate)
    assert dre.two_sample_test(*rng.normal([[[0.3]], [[0]]], size=(2, 20, 200))).pvalue < 0.01


@pytest.mark.parametrize("table", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_a_copy_in_single_precision_is_no_change(table, rng):
    rows = rng.choice([0.1, 0.2, 0.3, 0.7], (1000, 2))
    result = dre.two_sample_test(table(rows.astype(np.float32)), table(rows))
    assert result.pvalue == 1
    assert repr(result).startswith("Two-sample test")
