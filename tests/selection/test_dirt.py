"""Gross errors in either table, trimming on evidence, the automatic ridge, and counts."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dre_cvx as dre

pytestmark = pytest.mark.filterwarnings("error::dre_cvx.DataWarning")


def gaussians(rng, n=2000, d=3, shift=0.4):
    return rng.normal(shift, size=(n, d)), rng.normal(size=(n, d))


@pytest.mark.parametrize("n", [600, 20_000])
@pytest.mark.parametrize(
    "codes", [(999, None), (-999, None), (None, 999), (None, -999), (999, 999), (-1e200, 99)]
)
def test_codes_give_the_fit_without_their_rows(codes, n, rng):
    tables, bad = gaussians(rng, n), []
    for X, code in zip(tables, codes, strict=True):
        bad.append(rng.random(n) < 0.05 * (code is not None))
        X[bad[-1], rng.integers(0, 3, bad[-1].sum())] = code or 0
    solution = pickle.loads(pickle.dumps(dre.fit(*tables)))
    assert_allclose(
        solution.delta, dre.fit(*(X[~rows] for X, rows in zip(tables, bad, strict=True)), 1).delta, atol=1e-6
    )
    assert_array_equal(solution.trimmed, bad[0])
    assert_array_equal(solution.trimmed_q, bad[1])
    ratio = solution.ratio(tables[1])
    assert ratio.mean() == pytest.approx(1)
    shared = codes[0] == codes[1]
    assert ratio[bad[1]].sum() / n == pytest.approx(bad[0].mean() * shared)
    assert solution.unmatched == pytest.approx(bad[0].mean() * (not shared))
    for row in solution.set_aside:
        assert abs(tables[row.table == "denominator"][row.position, int(row.column[1])]) > 90


def test_errors_of_units_in_a_count_are_not_hidden_by_the_gaps_among_them(rng):
    clean = [rng.poisson(mean, (3000, 2)) + 1.0 for mean in (2.2, 2)]
    solution = dre.fit(*(np.vstack([X, X[:300] * [1000, 1]]) for X in clean))
    assert_allclose(solution.delta, dre.fit(*clean, 1).delta, atol=1e-6)


def test_the_steps_of_a_column_of_mostly_whole_numbers_are_no_gaps():
    values = [53, 54, 55, 56, 57, 57.1, 58, 59, 60, 61, 62]  # much as the diamonds' tables, in percent
    counts = [60, 240, 550, 730, 500, 5, 30, 10, 5, 2, 1], [5, 20, 70, 260, 470, 5, 800, 650, 420, 230, 130]
    tables = [np.repeat(values, each) for each in counts]
    with pytest.warns(dre.DataWarning, match="No ν makes"):
        assert_allclose(dre.fit(*tables).delta, dre.fit(*tables, 1).delta)


def test_errors_that_trimming_can_remove_are_trimmed(rng):
    X_p, X_q = gaussians(rng)
    X_p[:100, 0] = 999
    solution = dre.fit(X_p, X_q)
    assert solution.problem.nu == solution.nu_curve.chosen == pytest.approx(0.95)
    assert solution.problem.a.min() > 0


@pytest.mark.parametrize("sample", [0, 1])
def test_a_cluster_that_no_single_column_shows(sample, rng):
    tables = gaussians(rng, d=12, shift=0.2)
    tables[sample][:100] += 3.5 * (2 * sample - 1)
    solution = dre.fit(*tables)
    assert_array_equal(np.flatnonzero([solution.trimmed, solution.trimmed_q][sample]), np.arange(100))


@pytest.mark.parametrize("features", ["quadratic", "splines", np.cbrt])
def test_the_screen_comes_before_an_expansion(features, rng):
    X_p, X_q = gaussians(rng, d=1)
    X_q[:100] = 9999
    found, clean = (dre.fit(X_p, X, penalty=dre.L2(0.01), features=features) for X in (X_q, X_q[100:]))
    assert_allclose(found.ratio(X_q), [*[0] * 100, *clean.ratio(X_q[100:]) / 0.95], rtol=1e-5)


def test_each_choice_can_be_turned_off(rng):
    X_p, X_q = gaussians(rng)
    X_q[:20, 0] = -999
    assert not dre.fit(X_p, X_q, 1).set_aside
    assert not dre.fit(X_p, X_q, screen=False).trimmed_q.any()
    few = gaussians(rng, 100, 15, 0.1)
    assert [dre.fit(*few, "auto", penalty).problem.penalty is None for penalty in ("auto", None)] == [
        False,
        True,
    ]
    assert dre.fit(*few, 1).problem.penalty is None


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::dre_cvx.DataWarning")
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.lognormal(10, 1.5, n),
        lambda rng, n: rng.pareto(1.2, n),
        lambda rng, n: rng.standard_t(2, n),
        lambda rng, n: rng.negative_binomial(0.3, 0.05, n),
        lambda rng, n: rng.poisson(0.05, n),
        lambda rng, n: rng.uniform(100, 200, n) * (rng.random(n) < 0.25),
        lambda rng, n: rng.choice([0, 1, 2, 5], n),
        lambda rng, n: rng.choice([0, 1], n, p=[0.99, 0.01]),
    ],
)
def test_skewed_and_heavy_tailed_columns_survive(draw, rng):
    lost = [len(dre.fit(draw(rng, 1000), draw(rng, 1000)).set_aside) for _ in range(20)]
    assert np.mean(np.array(lost) == 0) >= 0.8
    assert max(lost) <= 20


def test_a_real_shift_survives(rng):
    solution = dre.fit(*gaussians(rng, d=1, shift=1.5))
    assert not solution.trimmed_q.any()
    assert solution.delta == pytest.approx(1.5, abs=0.2)
    doses = [rng.choice([0, 1, 2, 50], 2000, p=[(1 - high) / 3] * 3 + [high]) for high in (0.3, 0.05)]
    assert dre.fit(*doses).ratio([50]) == pytest.approx(np.mean(doses[0] == 50) / np.mean(doses[1] == 50))


def test_a_rare_flag_or_a_mostly_missing_column_is_no_cluster(rng):
    X_p, X_q = gaussians(rng, shift=0)
    for X in (X_p, X_q):
        X[:, 1], X[:, 2] = rng.random(2000) < 0.12, np.where(rng.random(2000) < 0.79, np.nan, X[:, 2])
    assert not dre.fit(X_p[:, 1:], X_q[:, 1:]).set_aside
    X_q[:9, 1] = 999
    assert list(dre.fit(X_p, X_q).trimmed_index_q) == list(range(9))


def test_a_wrong_model_is_not_trimmed(rng):
    with pytest.warns(dre.DataWarning, match="nothing is trimmed"):
        assert not dre.fit(rng.normal(0.2, 1.4, 3000), rng.normal(size=3000)).set_aside


def test_many_clean_columns_get_a_ridge_and_ratios_that_hold_up(rng):
    X_p, X_q, fresh = (
        rng.normal(0.1, size=(200, 132)),
        rng.normal(size=(1000, 132)),
        rng.normal(size=(2000, 132)),
    )
    solution = dre.fit(X_p, X_q)
    assert not solution.set_aside
    assert "200 rows, too few for 132" in repr(solution)
    truth = 0.1 * fresh.sum(axis=1) - 0.66
    assert np.std(solution.log_ratio(fresh) - truth) < 0.7 * np.std(truth)
    units = np.geomspace(1e-4, 1e4, 132)
    assert_allclose(dre.fit(X_p * units, X_q * units).ratio(fresh * units), solution.ratio(fresh), rtol=1e-4)


def test_rare_levels_are_shrunk_and_a_common_one_is_set_aside(rng):
    X_p, X_q = (
        pd.DataFrame({"g": [f"g{k}" for k in rng.integers(0, 40, 120)], "x": rng.normal(size=120)})
        for _ in "pq"
    )
    X_p.loc[:19, "g"] = "new"
    assert list(dre.fit(X_p, X_q).trimmed_index) == list(range(20))


def test_wide_samples_that_are_disjoint_stay_unbounded(rng):
    X_p, X_q = gaussians(rng, 60, 40, shift=2)
    with pytest.raises(dre.UnboundedError):
        dre.fit(X_p, X_q)
    assert dre.fit(X_p - 1.9, X_q).certificate.ok


def test_decay_gives_the_ratio_itself(rng):
    X_p, X_q = gaussians(rng, 50_000, d=1, shift=1)
    X_q[:500] = 999
    solution = dre.fit(X_p, X_q, 1, decay=True)
    ratio = solution.ratio(X_q)
    assert_allclose(solution.ratio([0, 1]), np.exp([-0.5, 0.5]), rtol=0.03)
    assert solution.trimmed_q[:500].all()
    assert ratio[~solution.trimmed_q].mean() == pytest.approx(1)
    assert solution.summary().effective_sample_size == pytest.approx(ratio.sum() ** 2 / (ratio @ ratio))
    low, high = dre.bootstrap(solution, 20).ratio_interval([0], 0.9)[0]
    assert low < solution.ratio([0]) < high


@pytest.fixture
def ages(rng):
    rows = [
        np.append(rng.normal(45, 10, 9000), np.full(1000, 80)).round(),
        rng.normal(40, 10, 10_000).round(),
    ]
    return rows, [dict(zip(["age", "n"], np.unique(x, return_counts=True), strict=True)) for x in rows]


@pytest.mark.parametrize("dirty", [False, True])
@pytest.mark.slow
def test_counts_are_rows(dirty, ages):
    rows, counts = ages
    if dirty:
        rows[1] = np.append(rows[1], [999] * 50)
        counts[1] = {"age": [*counts[1]["age"], 999], "n": [*counts[1]["n"], 50]}
    named = {"sample_weight_p": "n", "sample_weight_q": "n"}
    expected, found = dre.fit(*rows), dre.fit(*counts, **named, frequency_weights=True)
    assert found.problem.nu == pytest.approx(expected.problem.nu) == pytest.approx(0.9, abs=0.01)
    assert found.coefficients == pytest.approx({"age": expected.delta[0]})
    assert found.summary().effective_sample_size == pytest.approx(expected.summary().effective_sample_size)
    if dirty:  # the same with a group, so it stands for both
        assert_allclose(*(dre.bootstrap(fit, 200).delta.std() for fit in (found, expected)), rtol=0.25)
    tuned = dre.fit(*counts, penalty=dre.L2("auto"), **named, frequency_weights=True)
    assert tuned.delta == pytest.approx(found.delta, rel=0.05)


def test_whole_weights_of_unstated_kind_warn_only_where_it_matters(ages, rng):
    named = {"sample_weight_p": "n", "sample_weight_q": "n"}
    with pytest.warns(dre.DataWarning, match="frequency_weights=True"):
        solution = dre.fit(*ages[1], **named)
    with pytest.warns(dre.DataWarning, match="frequency_weights=True"):
        dre.bootstrap(solution, 5)
    assert dre.fit(*ages[1], **named, frequency_weights=False).delta == solution.delta
    assert dre.fit(*gaussians(rng), sample_weight_q=rng.integers(1, 3, 2000)).problem.nu == 1


def test_weights_by_name_and_tables_as_dicts():
    table = {"x": [0, 1], "n": [1, 3], "label": ["a", "b"]}
    assert_allclose(
        dre.fit({"x": [0, 1], "n": [1, 3]}, {"x": [0, 1]}, 1, sample_weight_p="n").ratio({"x": [0, 1]}),
        [0.5, 1.5],
    )
    for options, words in [
        ({"sample_weight_p": "m"}, "names the column 'm', but X_p has x, n"),
        ({"sample_weight_q": "label"}, "holds labels"),
        ({"sample_weight_p": [1, 0.5], "frequency_weights": True}, "whole numbers, but row 1"),
        ({"frequency_weights": "n"}, "True or False"),
    ]:
        with pytest.raises(ValueError, match=words):
            dre.fit(table, table, 1, **options)
    with pytest.raises(ValueError, match="columns of one length"):
        dre.fit({"x": [0, 1], "y": [0]}, table)


def test_the_estimator_takes_the_same_options(ages):
    X, n = (np.concatenate([table[key] for table in ages[1]]) for key in ("age", "n"))
    y = np.arange(len(X)) < len(ages[1][0]["n"])
    model = dre.TrimmedDensityRatio("auto", frequency_weights=True).fit(X[:, None], y, sample_weight=n)
    assert_allclose(model.coef_, dre.fit(*ages[0]).delta)


def test_the_summary_leads_with_the_shift_and_its_columns(rng):
    X_p, X_q = (pd.DataFrame(X, columns=[*"abc"]) for X in gaussians(rng, 20_000, shift=[0, 1, 0.5]))
    X_q.loc[:11, "a"] = 999
    lines = repr(dre.fit(X_p * [1, 1e4, 1], X_q * [1, 1e4, 1]).summary()).splitlines()
    assert "normals 1.1 sd apart" in lines[1]
    ranked = re.findall(r"(\w) \(([\d.]+)\)", lines[2])
    assert [name for name, _ in ranked] == [*"bca"]
    assert [float(size) for _, size in ranked] == pytest.approx([1 / 2, 0.5**2 / 2, 0], abs=0.02)
    assert any(line.startswith("Set aside 12 of the denominator's rows, in a") for line in lines)


def test_the_plot_shows_each_row_in_its_column(rng):
    X_p, X_q = (pd.DataFrame(X, columns=["$a_$", "b", "c"]).assign(g="u") for X in gaussians(rng))
    X_p.loc[:4, "$a_$"], X_q.loc[:8, "c"], X_q.loc[20:21, "g"] = -999, 777, "v"
    ax = dre.plots.set_aside(dre.fit(X_p, X_q))
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_yticklabels()][:2] == ["c (9 rows)", r"\$a_\$ (5 rows)"]
    assert [len(line.get_xdata()) for line in ax.lines if "set aside" in line.get_label()] == [9, 5, 2]
    assert {text.get_text() for text in ax.texts} == {"777", "-999"}
    assert "No row" in dre.plots.set_aside(dre.fit([0, 1, 1], [0, 1], 1)).texts[0].get_text()


@pytest.mark.slow
def test_a_wide_fit_does_not_trim_the_rows_that_it_pushed_out(rng):
    fits = [dre.fit(rng.normal(0.1, size=(200, 132)), rng.normal(size=(1000, 132))) for _ in range(4)]
    assert min(fit.problem.nu for fit in fits) >= 0.99
    assert "the true one may be much larger" in repr(fits[0].summary())


def test_the_neighbours_of_a_common_value_are_no_gross_errors(rng):
    years = np.repeat([0, 3, 7, 10, 12, 14, 16, 17], [15, 59, 352, 78, 170, 30, 31, 18])  # of schooling
    for _ in range(5):
        assert not dre.fit(*np.array_split(rng.permutation(years), 2)).set_aside


def test_a_code_that_is_trimmed_as_one_tie_is_listed(rng):
    new, old = np.append(rng.normal(45, 10, 9000).round(), [90] * 1000), rng.normal(40, 10, 10_000).round()
    solution = dre.fit(new, old, nu=0.901)
    assert not solution.trimmed[9000:].any()
    assert {row.position for row in solution.set_aside} >= set(range(9000, 10_000))
