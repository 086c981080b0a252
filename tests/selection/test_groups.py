"""Far rows as groups, the record of what was decided, and displays that describe the tables as given."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import rel_entr

import dre_cvx as dre
from dre_cvx import tuning

pytestmark = pytest.mark.filterwarnings("ignore::dre_cvx.DataWarning")


@pytest.fixture
def segments(rng):
    """The second column's shift has another sign in the far segment."""
    tables = []
    for share, shift in [(0.1, 0.5), (0.05, 0)]:
        far = rng.random(4000) < share
        spend = np.where(far, rng.normal(3000, 300, 4000), rng.gamma(2, 10, 4000))
        tables.append(pd.DataFrame({"spend": spend, "age": rng.normal(shift * (1 - 2 * far))}))
    return tables


def test_a_shared_region_has_the_ratio_of_its_shares_times_its_own_fit(segments):
    new, old = segments
    solution = pickle.loads(pickle.dumps(dre.fit(new, old)))
    (bulk, far), ratios = solution.groups, solution.ratio(old)
    for group, top, bottom in [
        (bulk, new.spend < 1000, old.spend < 1000),
        (far, new.spend > 1000, old.spend > 1000),
    ]:
        alone = dre.fit(new[top], old[bottom], nu=1)
        assert (group.share_p, group.share_q) == pytest.approx((top.mean(), bottom.mean()))
        assert_allclose(ratios[bottom], alone.ratio(old[bottom]) * top.mean() / bottom.mean(), rtol=1e-6)
        assert_allclose(group.solution.delta, alone.delta, rtol=1e-6)
        assert_array_equal(group.rows_q, np.flatnonzero(bottom))
        assert group.certificate.ok
    assert solution.unmatched == 0
    assert solution.kept == pytest.approx(bulk.share_p)
    assert far.name.startswith("spend > ")


@pytest.mark.slow
def test_the_bootstrap_allows_for_the_shares_and_for_a_groups_own_fit(segments):
    solution, rows = dre.fit(*segments), pd.DataFrame({"spend": [20, 3000, 3000], "age": [0, 0, -2]})
    ends = dre.bootstrap(solution, 150).ratio_interval(rows)
    assert ((ends[:, 0] < solution.ratio(rows)) & (solution.ratio(rows) < ends[:, 1])).all()
    widths, far = np.log(ends[:, 1] / ends[:, 0]), solution.groups[1]
    assert widths[1] == pytest.approx(3.92 * np.sqrt(1 / len(far.rows_p) + 1 / len(far.rows_q)), rel=0.25)
    assert widths[0] < widths[1] < widths[2] / 1.5


@pytest.mark.parametrize(
    ("top", "bottom", "unmatched"), [(3, 3, 0), (100, 5, 0), (100, 2, 0.1), (100, 0, 0.1)]
)
def test_a_few_denominator_rows_cannot_stand_for_a_population(top, bottom, unmatched, rng):
    p, q = rng.normal(size=(2, 1000))
    p[:top], q[:bottom] = 999, 999
    solution = dre.fit(p, q)
    assert solution.unmatched == pytest.approx(unmatched)
    assert solution.ratio([999]) == pytest.approx(top / bottom if bottom else np.inf)
    assert solution.ratio(q).mean() == pytest.approx(1)
    assert solution.ratio(np.linspace(10, 900)).max() == solution.ratio([999])
    assert np.average(q, weights=dre.balancing_weights(solution)) == pytest.approx(
        p[top * bool(unmatched) :].mean()
    )


@pytest.mark.parametrize("rows", [4, 50])
def test_two_tables_with_different_codes_are_not_matched_by_them(rows, rng):
    p, q = rng.normal(size=(2, 1000))
    p[:rows], q[:50] = 999, 888
    solution = dre.fit(p, q)
    assert solution.unmatched == pytest.approx(rows / 1000)
    assert list(solution.ratio([888, 999])) == [0, np.inf]


def test_a_new_population_leads_every_display(rng):
    p, q = rng.normal(size=(2, 2000))
    p[:600] += 10
    solution = dre.fit(p, q)
    assert solution.unmatched == pytest.approx(0.3)
    estimates = dre.reweighted_mean(solution, q), dre.effect(solution, p, q)
    for shown in (
        solution,
        solution.summary(),
        *estimates,
        dre.two_sample_test(p, q),
        dre.coefficient_table(solution),
    ):
        assert repr(shown).startswith("30% of the numerator has no counterpart")
    assert estimates[0].unmatched == solution.unmatched


def test_the_rows_past_a_truncated_denominator_are_unmatched():
    data = dre.datasets.truncated_setting(nu=0.8, n=2000)
    solution = dre.fit(data.X_p, data.X_q)
    assert solution.unmatched == pytest.approx(np.mean(data.X_p > data.X_q.max()))
    assert solution.decisions.outliers.shortfall > 10


def test_a_level_that_the_new_table_lacks_carries_the_shift(rng):
    new, old = (
        pd.DataFrame({"age": rng.normal(m, 10, 1000), "plan": rng.choice([*"ab"], 1000)}) for m in (41, 40)
    )
    old.loc[:299, "plan"] = "legacy"
    summary = dre.fit(new, old).summary()
    assert summary.carried_by["plan"] == pytest.approx(-np.log(0.7), abs=0.005)
    assert summary.carried_by["plan"] > 0.97 * summary.divergence
    assert summary.balance_before["plan=legacy"] == pytest.approx(-0.3 / np.sqrt(0.3 * 0.7))
    assert summary.balance_before["age"] == pytest.approx(
        (new.age.mean() - old.age.mean()) / old.age.std(ddof=0)
    )


def test_the_parts_add_up_to_the_divergence_of_the_ratio(segments):
    new, old = (X.assign(plan=np.resize([*"aab"], 4000)) for X in segments)
    old.loc[:99, "plan"], old.loc[100:139, "age"], new.loc[:19, "age"] = "legacy", 999, 999
    solution = dre.fit(new, old)
    summary = solution.summary()
    assert len(solution.groups) == 4
    assert sum(summary.carried_by.values()) == pytest.approx(summary.divergence)
    assert summary.divergence == pytest.approx(rel_entr(solution.ratio(old), 1).mean())
    assert f"KL divergence of {summary.divergence:.3g}" in repr(summary)


def test_one_share_is_kept_whichever_step_removed_the_rest(rng):
    p, q = (
        np.r_[rng.normal(size=4000), rng.uniform(2.6, 3.4, 750), [-999] * 250],
        rng.normal(-0.75, size=5000),
    )
    solution = dre.fit(p, q)
    assert solution.kept == pytest.approx(0.95 * solution.problem.nu) == pytest.approx(0.8, abs=0.01)
    assert f"δ rests on {100 * solution.kept:.3g}% of the numerator" in repr(solution)


def test_supported_rows_lie_where_both_tables_had_data(segments):
    new, old = (X.assign(plan=np.resize([*"ab"], 4000)) for X in segments)
    old.loc[:99, "plan"] = "legacy"
    cases = [
        (20, 0, "a", True),
        (3000, 0, "b", True),
        (20, 30, "a", False),
        (3000, 30, "a", False),
        (900, 0, "a", False),
        (1e5, 0, "a", False),
        (20, 0, "legacy", False),
        (20, 0, "unseen", False),
        (3000, np.nan, "a", False),
    ]
    rows, solution = pd.DataFrame(cases, columns=[*new, "expected"]), dre.fit(new, old)
    assert list(solution.supported(rows)) == list(rows.expected)
    assert np.isnan(solution.ratio(rows[-2:], unknown="nan")).all()
    assert solution.supported(new).mean() > 0.99


def test_a_row_within_every_column_but_off_the_data_is_not_supported(rng):
    p, q = (rng.multivariate_normal(mean, [[1, 0.99], [0.99, 1]], 2000) for mean in ([0.1, 0], [0, 0]))
    assert list(dre.fit(p, q).supported([[2, 2], [2, -2]])) == [True, False]


@pytest.mark.slow
@pytest.mark.parametrize(("n", "d", "dirt"), [*product([80, 400], [12], [0, 0.1]), (15_000, 2, 0.1)])
def test_the_default_ignores_the_rows_order_and_how_a_category_is_coded(n, d, dirt, rng):
    tables = [
        pd.DataFrame(rng.normal(m, size=(n, d))).add_prefix("x").assign(g=rng.choice([*"abc"], n))
        for m in (0.2, 0)
    ]
    tables[0].loc[rng.random(n) < dirt, "x0"] += 3.5
    tables[1].loc[rng.random(n) < dirt / 4, "x1"] = 999
    tables = [X[["g", *X.columns[:-1]]] for X in tables]
    expected = dre.fit(*tables).ratio(tables[1])
    assert_allclose(
        dre.fit(*(X.sample(frac=1, random_state=1) for X in tables)).ratio(tables[1]), expected, rtol=1e-5
    )
    one_hot = [pd.get_dummies(X).to_numpy(float) for X in tables]
    assert_allclose(dre.fit(*one_hot).ratio(one_hot[1]), expected, rtol=1e-5)


@pytest.mark.parametrize(("shift", "sd", "d"), [(2, 1, 1), (3, 1, 1), (2, 1, 10), (0.3, 1.5, 1)])
@pytest.mark.slow
def test_little_overlap_or_a_wider_numerator_is_not_trimmed(shift, sd, d, rng):
    fits = [dre.fit(rng.normal(shift / d**0.5, sd, (1000, d)), rng.normal(size=(1000, d))) for _ in range(25)]
    trimmed = sum(fit.kept < 1 for fit in fits)
    assert stats.binomtest(trimmed, len(fits), 0.05, "greater").pvalue > 0.01


def test_the_record_holds_the_evidence(rng):
    data = dre.datasets.outlier_setting(b=2.5)
    trimmed, wide = dre.fit(data.X_p, data.X_q), dre.fit(*rng.normal(size=(2, 80, 12)))
    assert trimmed.decisions.outliers.found
    assert f"{trimmed.decisions.outliers.shortfall:.3g} standard errors" in repr(trimmed)
    assert trimmed.decisions.ridge is None
    assert wide.decisions.ridge[1:] == (80, 12)
    assert dre.fit(data.X_p, data.X_q, 0.8).decisions.outliers is None


def test_the_choices_rest_on_at_most_25_constants():
    assert len([name for name in vars(tuning) if name.isupper()]) <= 25


def test_the_estimators_score_on_its_own_rows_is_the_objective(rng):
    p, q = rng.normal(0.5, size=1000), rng.normal(size=1000)
    p[:300] += 10
    X, y = np.append(p, q)[:, None], np.repeat([1, 0], 1000)
    model = dre.TrimmedDensityRatio(nu="auto").fit(X, y)
    assert model.score(X, y) == pytest.approx(model.solution_.objective)


def test_a_few_counted_rows_can_be_folded(rng):
    for _ in range(5):
        p, q = rng.normal(size=(100, 3)), rng.normal(size=(8, 3))
        assert dre.fit(p, q, sample_weight_q=[2, 2, 2, 1, 1, 1, 1, 1], frequency_weights=True).cv_curve


def test_rows_too_few_to_fold_get_a_ridge_only_for_want_of_a_maximiser(rng):
    p, q = rng.normal(size=(500, 10)), rng.normal(size=(8, 10))
    assert dre.fit(p, q).decisions.ridge.cause.value == "no maximiser"
    assert dre.fit(p[:, 0], q[:, 0]).problem.penalty is None
