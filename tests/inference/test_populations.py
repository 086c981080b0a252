"""Whom weights, means and effects are about."""

import re
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import pytest
from causaldata import cps_mixtape, nsw_mixtape
from numpy.testing import assert_allclose

import dre_cvx as dre

pytestmark = pytest.mark.filterwarnings("ignore::dre_cvx.DataWarning")


def spend(rng, share):
    return np.where(rng.random(2000) < share, rng.normal(3000, 300, 2000), rng.gamma(2, 10, 2000))


def test_a_far_segment_keeps_its_share_in_a_mean(rng):
    p, q = spend(rng, 0.1), spend(rng, 0.05)
    solution = dre.fit(p, q)
    mean, kept = (dre.reweighted_mean(solution, q, population=whom) for whom in (None, "kept"))
    assert (mean.estimate, mean.standard_error) == pytest.approx(
        (p.mean(), p.std() / np.sqrt(2000)), rel=1e-3
    )
    assert kept.estimate == pytest.approx(p[p < 1000].mean())
    assert f"it would be {kept.estimate:.4g}" in repr(mean)
    assert "of the numerator that was kept" in repr(kept)
    assert not dre.balancing_weights(solution, population="kept")[q > 1000].any()


def test_a_far_segment_keeps_its_share_in_an_effect(rng):
    p, q = spend(rng, 0.08), spend(rng, 0.08)
    y_p = np.where(p > 1000, 0.8 * p, p + 2)
    found = dre.effect(dre.fit(p, q), y_p, q)
    assert found.estimate == pytest.approx(np.mean(y_p - p))
    assert found.standard_error == pytest.approx(np.std(y_p - p) / np.sqrt(2000), rel=1e-3)


@pytest.mark.parametrize("columns", [1, 8])
def test_the_other_values_of_a_mostly_zero_column_are_weighted(columns):
    rng = np.random.default_rng(1)
    p, q = (np.where(rng.random(1000) < share, rng.uniform(1, 25000, 1000), 0) for share in (0.1, 0.03))
    p, q = (np.column_stack([x, rng.normal(size=(1000, columns - 1))]) for x in (p, q))
    solution = dre.fit(p, q)
    assert_allclose(np.average(q, axis=0, weights=dre.balancing_weights(solution)), p.mean(axis=0))
    if columns == 1:  # there the rows are enough for a fit of their own
        assert solution.ratio(q[q > 0]).mean() == pytest.approx(np.mean(p > 0) / np.mean(q > 0))


def test_little_overlap_trims_nothing_and_covers_the_mean(rng):
    p, q = rng.normal(2, 1, 2000), rng.normal(size=2000)
    solution = dre.fit(p, q)
    low, high = dre.reweighted_mean(solution, q).interval()
    assert solution.kept == 1
    assert low < 2 < high < low + 0.1


def test_trimming_protects_delta_and_leaves_the_population_whole():
    data = dre.datasets.outlier_setting(b=2)
    p, q = data.X_p[:, 0], data.X_q[:, 0]
    solution = dre.fit(p, q)
    assert solution.kept == pytest.approx(0.8, abs=0.03)
    assert np.average(q, weights=dre.balancing_weights(solution)) == pytest.approx(p.mean())
    whole, kept = (dre.reweighted_mean(solution, q, population=whom) for whom in ("matched", "kept"))
    assert whole.estimate == pytest.approx(p.mean())
    assert "pass population='kept'" in repr(whole)
    stated = dre.fit(p, q, solution.problem.nu)
    assert kept.estimate == pytest.approx(dre.reweighted_mean(stated, q).estimate)
    assert kept.estimate == pytest.approx(np.average(p, weights=solution.weights))
    assert dre.reweighted_mean(stated, q, population="matched").estimate == pytest.approx(p.mean())
    threshold = dre.solve(dre.ThresholdProblem(p, q, 1.0))
    for whom, words in [("matched", "needs a TrimmedProblem"), ("all", "takes 'matched' or 'kept'")]:
        with pytest.raises(ValueError, match=words):
            dre.effect(threshold, p, q, population=whom)


@pytest.mark.parametrize(
    ("draw", "curve"),
    [
        (lambda rng, top: rng.lognormal(0.5 * top, 1, 2000), np.log),
        (lambda rng, top: rng.normal(0.3 * top, 1 + 0.5 * top, 2000), np.square),
        (lambda rng, top: rng.normal(0.3 * top, 1 - 0.5 * top, 2000), np.abs),
    ],
)
def test_a_curved_outcome_is_corrected_for_the_shape_that_is_left(draw, curve, rng):
    p, q = draw(rng, True), draw(rng, False)
    y_p, y_q = (curve(x) + rng.normal(0, 0.1, 2000) for x in (p, q))
    found, plain = (dre.effect(dre.fit(p, q, nu), y_p, y_q) for nu in ("auto", 1))
    assert abs(found.estimate) < 3 * found.standard_error < abs(plain.estimate)
    assert "a regression corrects it" in repr(found)


@pytest.mark.parametrize("population", ["matched", "kept"])
def test_weights_balance_exactly_whatever_ridge_steadied_delta(population, rng):
    p, q = rng.normal(0.1, size=(100, 15)), rng.normal(size=(1000, 15))
    solution = dre.fit(p, q)
    assert solution.decisions.ridge
    weights = dre.balancing_weights(solution, population=population)
    assert_allclose(np.average(q, axis=0, weights=weights), p.mean(axis=0), atol=1e-7)


def test_where_no_weights_balance_a_regression_does(rng):
    p, q = rng.normal(0.3, size=(60, 30)), rng.normal(size=(60, 30))
    solution, slope = dre.fit(p, q), rng.normal(size=30)
    with pytest.warns(dre.DataWarning, match="No weights can balance"):
        dre.balancing_weights(solution)
    with pytest.warns(dre.DataWarning, match="worth only"):
        assert dre.reweighted_mean(solution, q @ slope).estimate == pytest.approx(np.mean(p @ slope))


def test_a_rare_level_that_the_ridge_shrinks_is_still_unmatched(rng):
    new, old = (pd.DataFrame(rng.normal(size=(n, 10))).assign(g=rng.choice([*"ab"], n)) for n in (80, 120))
    new.loc[0, "g"], old.loc[0, "g"] = "only new", "only old"
    solution = dre.fit(new, old)
    assert np.isfinite(solution.log_ratio(pd.concat([new, old]))).all()
    assert solution.unmatched == pytest.approx(1 / 80)
    weights = dre.balancing_weights(solution)
    assert weights[0] == 0
    assert np.average(old[3], weights=weights) == pytest.approx(new[3][1:].mean())


def test_counts_give_the_estimates_of_their_rows(rng):
    rows = [np.append(rng.poisson(mean, 3000), [999] * far) for mean, far in [(9.5, 4), (9, 7)]]
    values, counts = zip(*(np.unique(x, return_counts=True) for x in rows), strict=True)
    counted = dre.fit(*values, sample_weight_p=counts[0], sample_weight_q=counts[1], frequency_weights=True)
    found, expected = (
        dre.reweighted_mean(counted, np.sqrt(values[1])),
        dre.reweighted_mean(dre.fit(*rows), np.sqrt(rows[1])),
    )
    assert (found.estimate, found.standard_error) == pytest.approx(
        (expected.estimate, expected.standard_error), rel=1e-3
    )


@pytest.mark.slow
def test_the_published_entropy_balancing_of_nsw_over_cps():
    """Hainmueller's 52 terms: ten covariates, their products where those say something new, and two squares."""
    idle = [{"black", "hisp"}, {"re74", "u74"}, {"re75", "u75"}, {"educ", "nodegree"}, {"re74", "re75"}]

    def terms(table):
        X = table[["age", "educ", "black", "hisp", "marr", "nodegree", "re74", "re75"]].astype(float)
        X = X.assign(u74=1.0 * (X.re74 == 0), u75=1.0 * (X.re75 == 0))
        pairs = [(i, j) for i, j in combinations_with_replacement(X, 2) if {i, j} not in idle]
        return X.assign(**{f"{i}*{j}": X[i] * X[j] for i, j in pairs if i != j or i in ("age", "educ")})

    treated, controls = nsw_mixtape.load_pandas().data.query("treat == 1"), cps_mixtape.load_pandas().data
    solution = dre.fit(terms(treated), terms(controls), progress=False)
    assert len(solution.delta) == 52
    assert solution.decisions.ridge
    stated = dre.fit(terms(treated), terms(controls), nu=1)
    found, balanced = (dre.effect(fit, treated.re78, controls.re78).estimate for fit in (solution, stated))
    assert found == pytest.approx(balanced)
    assert round(found) == 1571


@pytest.mark.parametrize("lacking", ["level", "code"])
def test_a_row_with_no_counterpart_has_none_in_a_far_group_either(lacking, rng):
    new, old = (pd.DataFrame({"x": spend(rng, 0.2), "y": rng.normal(size=2000), "g": "a"}) for _ in "pq")
    strange = new.index % 10 == 0
    new.loc[strange, "g" if lacking == "level" else "y"] = "b" if lacking == "level" else 1e15
    solution = dre.fit(new, old)
    assert solution.unmatched == pytest.approx(0.1)
    assert np.isinf(solution.ratio(new[strange])).all()
    assert dre.effect(solution, 100.0 * strange, np.zeros(2000)).estimate == 0
    assert dre.reweighted_mean(solution, old.y).estimate == pytest.approx(new.y[~strange].mean())
    assert not dre.fit(old, new).ratio(new[strange]).any()


@pytest.mark.filterwarnings("error::dre_cvx.DataWarning")
def test_the_bulk_makes_up_for_a_group_too_small_to_balance(rng):
    p, q = rng.normal(size=(400, 4)), rng.normal(size=(500, 4))
    p[:40, 0], q[:8, 0] = rng.uniform(1000, 2000, 40), np.linspace(1000, 3000, 8)
    solution, slope = dre.fit(p, q), np.array([1, 20, 30, 40])
    assert solution.groups[1].solution is None
    assert_allclose(np.average(q, axis=0, weights=dre.balancing_weights(solution)), p.mean(axis=0))
    assert dre.reweighted_mean(solution, q @ slope).estimate == pytest.approx(np.mean(p @ slope))
    assert dre.effect(solution, p @ slope, q @ slope).estimate == pytest.approx(0, abs=1e-6)


def test_several_mostly_zero_columns_stay_in_delta(rng):
    p, q = (rng.random((2, 3000, 3)) < [[[0.12]], [[0.06]]]) * rng.uniform(1, 100, (2, 3000, 3))
    assert_allclose(dre.fit(p, q).delta, dre.fit(p, q, nu=1).delta)


def test_an_estimate_names_the_rows_that_decay_faded(rng):
    p, q = rng.lognormal(0.5, 1, 2000), rng.lognormal(0, 1, 2000)
    solution = dre.fit(p, q, decay=True, screen=False)
    said = re.search(r"leaves out the ([\d.]+)% of the numerator", repr(dre.reweighted_mean(solution, q)))
    assert float(said[1]) == pytest.approx(100 * np.mean(solution.problem.a == 0), abs=0.1)


def test_a_problem_that_is_solved_again_keeps_its_groups(rng):
    p, q = rng.normal(size=(2, 1000))
    p[:100], q[:50] = 999, 999
    again = dre.solve(dre.fit(p, q).problem)
    assert dre.reweighted_mean(again, q, population="matched").estimate == pytest.approx(p.mean())
    assert "90% of the numerator that was kept" in repr(dre.reweighted_mean(again, q))


@pytest.mark.parametrize("population", ["matched", "kept"])
def test_unmatched_rows_need_no_outcome(population, rng):
    p, q = rng.normal(0.5, size=1000), rng.normal(size=1000)
    p[:300] += 10
    found = dre.effect(dre.fit(p, q), np.where(p > 6, np.nan, p + 1), q, population=population)
    assert found.estimate == pytest.approx(1)


@pytest.mark.slow
def test_an_interval_allows_for_a_bend_past_the_denominators_range(rng):
    covered = []
    for _ in range(200):
        tables = rng.normal([2.2, 0], size=(2000, 2)), rng.normal(size=(2000, 2))
        outcomes = (2 * np.maximum(X[:, 0] - 2, 0) + rng.normal(0, 0.3, len(X)) for X in tables)
        low, high = dre.effect(dre.fit(*tables), *outcomes).interval()
        covered.append(low < 0 < high)
    assert np.mean(covered) >= 0.93
