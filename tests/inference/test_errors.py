"""Standard errors, tests, weights and raking, against closed forms, other libraries and repeated draws."""

import pickle
import warnings
from functools import partial

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import dre_cvx as dre
from dre_cvx.inference.coefficients import approximate_inverse
from tests.inference import studies as study

pytestmark = pytest.mark.filterwarnings("error::dre_cvx.DataWarning")
COUNTS = np.array([[200, 500, 300], [600, 250, 150]])


@pytest.fixture
def levels():
    return [pd.DataFrame({"g": np.repeat([*"abc"], counts)}) for counts in COUNTS]


def test_contrasts_are_log_odds_ratios_as_in_logistic_regression(levels):
    table = pickle.loads(pickle.dumps(dre.coefficient_table(dre.fit(*levels), 0.9)))
    X = sm.add_constant(pd.get_dummies(pd.concat(levels).g, drop_first=True, dtype=float))
    peer = sm.Logit(np.repeat([1, 0], 1000), X).fit(disp=False)
    frame = table.to_frame()[1:]
    assert_allclose(frame.estimate, peer.params[1:])
    assert_allclose(frame.standard_error, peer.bse[1:], rtol=0.01)
    assert_allclose(frame[["low", "high"]], peer.conf_int(0.1)[1:], rtol=0.01)
    assert [row.note for row in table.values()] == ["baseline", "against g=a", "against g=a"]
    assert "90% intervals" in table._repr_html_()


def test_counts_have_the_errors_of_their_rows(levels):
    cells = {"g": [*"abc"]}
    counted = dre.fit(
        cells, cells, sample_weight_p=COUNTS[0], sample_weight_q=COUNTS[1], frequency_weights=True
    )
    assert_allclose(dre.standard_errors(counted), dre.standard_errors(dre.fit(*levels)))


@pytest.mark.parametrize(
    ("solve", "draw"),
    [
        (study.at(1), study.weighted),
        (study.at(0.85), study.contaminated),
        (study.at(0.9), study.categorical),
        (study.at(0.7), study.truncated),
        (study.at(1, penalty=dre.L2(0.2)), study.clean),
        (study.at(0.8, kind=dre.ThresholdProblem), study.contaminated),
        (study.at(0.8, kind=dre.SymmetricProblem), study.contaminated),
        (study.at(0.95, 0.9, kind=dre.TwoSidedProblem), study.clean),
        (dre.fit, study.contaminated),
        (partial(dre.fit, nu=1, decay=True), study.contaminated),
    ],
)
@pytest.mark.slow
def test_the_errors_are_the_spread_over_fresh_draws(solve, draw, rng):
    warnings.simplefilter("ignore", dre.DataWarning)
    estimates, errors = np.moveaxis([study.answers(solve, draw, 1500, rng) for _ in range(120)], 2, 0)
    assert_allclose(np.median(errors, axis=0), estimates.std(axis=0), rtol=0.25)


def test_a_free_coefficient_and_a_poor_approximation_are_named(rng):
    X_p, X_q, _ = study.clean(rng, 500)
    doubled = dre.fit(*(np.column_stack([X, 1e3 * X[:, 0], np.ones(500)]) for X in (X_p, X_q)), 1)
    assert [row.note for row in dre.coefficient_table(doubled).values()] == ["free", "", "", "free", "free"]
    assert_allclose(dre.standard_errors(doubled)[1:3], dre.standard_errors(dre.fit(X_p, X_q, 1))[1:])
    with pytest.warns(dre.DataWarning, match="holds δ at 0.*bootstrap"):
        assert np.isnan(dre.standard_errors(dre.fit(X_p, X_q, 0.3))).all()
    with pytest.warns(dre.DataWarning, match="worth only.*bootstrap"):
        dre.standard_errors(dre.fit(X_p, X_q[:25], 1))
    with pytest.raises(ValueError, match=r"dre\.bootstrap"):
        dre.standard_errors(dre.fit(X_p, X_q, 1, lambda d: 0.1 * cp.norm1(d)))
    with pytest.raises(ValueError, match="level takes"):
        dre.coefficient_table(doubled, 95)


@pytest.mark.parametrize("penalty", [dre.L1(0.05), dre.GroupL1(0.05)])
def test_debiasing_undoes_the_shrinkage(penalty, rng):
    X_p, X_q, _ = study.categorical(rng, 20_000)
    plain, shrunk = (dre.fit(X_p, X_q, 1, each) for each in (None, penalty))
    expected, found = (dre.coefficient_table(fit).to_frame() for fit in (plain, shrunk))
    assert np.abs(shrunk.delta - plain.delta).max() > 3 * 0.06
    assert_allclose(found.estimate, expected.estimate, atol=0.06)
    assert_allclose(found.standard_error, expected.standard_error, rtol=0.3)


def test_debiased_intervals_cover_with_more_columns_than_rows(rng):
    assert 0.92 <= np.mean([study.debiased_shares(study.sparse_shift, rng)[1] for _ in range(5)]) <= 0.98


@pytest.mark.parametrize(("n", "d"), [(300, 60), (3000, 3)])
def test_a_lasso_that_nearly_zeroes_a_trimmed_fit_does_not_shrink_its_errors(n, d, rng):
    """Near δ = 0, the error of a unit normal's shift is that of a difference of means, √(2/n)."""
    X_p, X_q = rng.normal(size=(2, n, d))
    X_p[:, 0] += 1
    lam = dre.lambda_max(dre.TrimmedProblem(X_p, X_q, 0.9, dre.L1(1)))
    errors = dre.standard_errors(dre.fit(X_p, X_q, 0.9, dre.L1(0.98 * lam)))
    assert_allclose(errors, np.sqrt(2 / n), rtol=0.35)
    with pytest.warns(dre.DataWarning, match="holds δ at 0"):
        assert np.isnan(dre.standard_errors(dre.fit(X_p, X_q, 0.9, dre.L1(1.02 * lam)))).all()


def test_a_vanishing_lasso_has_the_errors_of_no_penalty(rng):
    X_p, X_q, _ = study.clean(rng, 5000)
    plain, shrunk = (dre.standard_errors(dre.fit(X_p, X_q, 0.85, R)) for R in (None, dre.L1(1e-7)))
    assert_allclose(shrunk, plain, rtol=0.01)


def test_debiasing_is_exact_among_neighbours():
    """The inverse of a chain's covariance is tridiagonal, so a column's two neighbours hold all of its row."""
    chain = 0.6 ** np.abs(np.subtract.outer(range(50), range(50)))
    assert_allclose(approximate_inverse(chain, rows=100), np.linalg.inv(chain), atol=1e-9)


def test_a_repeated_column_is_free_under_the_lasso(rng):
    X_p, X_q = rng.normal(size=(2, 500, 3))[..., [0, 1, 2, 0]]
    errors = dre.standard_errors(dre.fit(X_p + 0.3, X_q, 1, dre.L1(0.05)))
    assert list(np.isinf(errors)) == [True, False, False, True]


@pytest.mark.slow
def test_the_bootstrap_keeps_the_coefficients_that_a_lost_level_spares(rng):
    X_p, X_q = (
        pd.DataFrame({"x": rng.normal(m, size=400), "g": [*"ab"] * 199 + ["rare"] * 2}) for m in (0.5, 0)
    )
    solution = dre.fit(X_p, X_q, 1)
    with pytest.warns(dre.DataWarning, match="intervals of g=rare"):
        draws = dre.bootstrap(solution, 200)
    low, high = draws.delta_interval().T
    assert list(np.isfinite(high - low)) == [True, True, True, False]
    assert (high - low)[0] == pytest.approx(3.92 * dre.standard_errors(solution)[0], rel=0.2)
    ends = draws.ratio_interval(X_q.iloc[[0, -1]])
    assert ends[0, 0] < solution.ratio(X_q[:1]) < ends[0, 1] < 2 * ends[0, 0]
    assert list(ends[1]) == [0, np.inf]


@pytest.mark.slow
def test_post_stratification_has_its_textbook_variance(levels, rng):
    y_p, y_q = (rng.normal(table.g.map({"a": 0, "b": 3, "c": 1})) for table in levels)
    shares, cells = COUNTS[0] / 1000, pd.Series(y_q).groupby(levels[1].g)
    within, mean = shares**2 @ (cells.var() / cells.size()), shares @ cells.mean()
    solution, known = (
        dre.fit(*levels),
        dre.fit(dre.margins({"g": dict(zip("abc", shares, strict=True))}), levels[1]),
    )
    for found, estimate, variance in [
        (dre.reweighted_mean(solution, y_q), mean, within + shares @ (cells.mean() - mean) ** 2 / 1000),
        (dre.reweighted_mean(known, pl.Series(y_q)), mean, within),
        (
            dre.effect(solution, y_p, y_q),
            y_p.mean() - mean,
            within + np.var(y_p - levels[0].g.map(cells.mean())) / 1000,
        ),
    ]:
        assert found.estimate == pytest.approx(estimate)
        assert found.interval() == pytest.approx(
            stats.norm.interval(0.95, estimate, np.sqrt(variance)), abs=1e-3
        )
    assert np.std(dre.bootstrap(known, 200).delta, axis=0) == pytest.approx(
        dre.standard_errors(known), rel=0.15
    )


def test_outcomes_are_checked_and_the_subject_is_named(rng):
    X_p, X_q = (pd.Series(rng.normal(m, size=500), index=np.arange(500) + 7) for m in (0.5, 0))
    X_p.iloc[:25] = 999
    solution = dre.fit(X_p, X_q)
    assert repr(dre.effect(solution, X_p, X_q)).startswith("5% of the numerator has no counterpart")
    for y, words in [
        (X_q[:-1], r"each of X_q's rows \(500\)"),
        (X_q[::-1], "different indexes"),
        (X_q.where(X_q.index != 10), "missing values, first at row 3"),
        (X_q.astype("Float64").where(X_q.index != 10), "missing"),
        (pd.Series(["a"] * 500, X_q.index), "holds labels"),
        (np.ma.masked_greater(X_q.to_numpy(), 2), "missing"),
    ]:
        with pytest.raises(ValueError, match=words):
            dre.reweighted_mean(solution, y)


@pytest.fixture
def survey(rng):
    columns = {
        "sex": rng.choice([*"fm"], 300),
        "area": rng.choice([1, 2, 3], 300),
        "age": rng.normal(40, 9, 300),
    }
    return pd.DataFrame(
        columns | {"design": rng.uniform(1, 3, 300), "id": np.arange(300)}, index=np.arange(300)[::-1]
    )


def test_raking_is_iterative_proportional_fitting(survey):
    survey.loc[5, "area"] = 4  # one respondent
    targets = {"sex": {"f": 0.3, "m": 0.7}, "area": pd.Series([0.5, 0.2, 0.29, 0.01], [1, 2, 3, 4])}
    expected = survey.design.copy()
    for name in [*targets] * 100:
        expected *= survey[name].map(targets[name]) / expected.groupby(survey[name]).transform("sum")
    solution = pickle.loads(pickle.dumps(dre.fit(dre.margins(targets), survey, sample_weight_q="design")))
    assert solution.certificate.ok
    pd.testing.assert_series_equal(
        dre.balancing_weights(solution), 300 * expected, check_names=False, rtol=1e-7
    )
    assert_allclose(solution.ratio(survey) * survey.design / survey.design.mean(), 300 * expected)


def test_means_gaps_flags_and_a_share_of_zero(survey):
    survey = survey.assign(sex=survey.sex.where(survey.id > 20), old=survey.age > 50)
    targets = {"age": 45, "sex": {"f": 0.9, "m": 0, None: 0.1}, "old": {True: 0.3, False: 0.7}}
    w = dre.balancing_weights(dre.fit(dre.margins(targets), survey))
    columns = survey.age, survey.sex == "m", survey.sex.isna(), survey.old
    assert [np.average(x, weights=w) for x in columns] == pytest.approx([45, 0, 0.1, 0.3])


@pytest.mark.parametrize(
    ("targets", "options", "error", "words"),
    [
        ({"sex": {"F": 0.5, "m": 0.5}}, {}, ValueError, "nobody with the level 'F' of 'sex'. It has 'f'"),
        ({"sex": {"f": 1}}, {}, ValueError, "lacks the survey's level 'm'"),
        ({"sex": 0.5}, {}, ValueError, "is a mean"),
        ({"Age": 45}, {}, ValueError, "lacks the column 'Age'"),
        ({"age": 45}, {"nu": 0.9}, ValueError, "nu does not apply"),
        ({"age": 450}, {}, dre.UnboundedError, "450 of 'age' is out of reach"),
        ({"age": 45, "twice": 70}, {}, dre.UnboundedError, "'age', 'twice' are out of reach"),
    ],
)
def test_bad_margins_are_named(targets, options, error, words, survey):
    with pytest.raises(error, match=words):
        dre.fit(dre.margins(targets), survey.assign(twice=2 * survey.age), **options)


def test_the_plot_draws_each_interval(levels):
    table = dre.coefficient_table(dre.fit(*(X.rename(columns={"g": "$g_$"}) for X in levels)))
    ax = dre.plots.coefficients(table)
    ax.figure.canvas.draw()
    drawn = sorted(segment[:, 0].tolist() for segment in ax.collections[0].get_segments())
    assert_allclose(drawn, table.to_frame()[1:][["low", "high"]].sort_values("low"))


@pytest.mark.parametrize("others", [{}, {"vote": {"yes": 0.4, "no": 0.4, None: 0.2}}])
def test_a_share_of_gaps_is_met_where_whole_rows_are_empty(others, rng):
    table = pd.DataFrame(
        {"sex": rng.choice(["f", "m", None], 500), "vote": rng.choice(["yes", "no", None], 500)}
    )
    targets = {"sex": {"f": 0.5, "m": 0.4, None: 0.1}} | others
    solution = dre.fit(dre.margins(targets), table)
    weights = dre.balancing_weights(solution)
    for name, shares in targets.items():
        assert_allclose(weights[table[name].isna()].sum() / 500, shares[None], rtol=1e-6)
    assert_allclose(solution.ratio(table), weights)


def test_arguments_of_the_wrong_kind_are_named(survey, levels):
    target = dre.margins({"age": 45.0})
    with pytest.raises(ValueError, match="give λ a number"):
        dre.fit(target, survey, penalty=dre.L2("auto"))
    with pytest.raises(TypeError, match="needs rows"):
        dre.two_sample_test(target, survey)
    with pytest.raises(ValueError, match="holds labels"):
        dre.reweighted_mean(dre.fit(*levels), "g")


def test_the_bias_of_a_ridge_is_undone_if_fit_added_it_and_is_named_if_not(rng):
    X_p, X_q, _ = study.wide(rng, 1500)
    beta = rng.normal(size=X_p.shape[1])
    added = dre.fit(X_p, X_q)
    assert added.problem.penalty is not None
    assert_allclose(dre.reweighted_mean(added, X_q @ beta).estimate, X_p.mean(axis=0) @ beta)
    with pytest.warns(dre.DataWarning, match=f"would be about {X_p[:, 0].mean():.4g}"):
        own = dre.reweighted_mean(solution := dre.fit(X_p, X_q, 1, dre.L2(1)), X_q[:, 0])
    assert_allclose(own.estimate, np.average(X_q[:, 0], weights=dre.balancing_weights(solution)))
