"""A feature map must not change what the data mean."""

import pickle
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from dateutil import tz
from numpy.testing import assert_allclose
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, StandardScaler, TargetEncoder

import dre_cvx as dre

pytestmark = pytest.mark.filterwarnings("ignore::dre_cvx.DataWarning")


def same(X):
    return X


@pytest.mark.parametrize("dead", [0, 7])
@pytest.mark.parametrize("output", ["default", "pandas"])
def test_a_target_encoder_is_cross_fitted_as_in_a_pipeline(dead, output):
    labels = pd.DataFrame({"c": [f"level {k}" for k in np.random.default_rng(0).integers(300, size=1000)]})
    encoder = TargetEncoder(cv=5).set_output(transform=output)
    if encoder.get_params().get("shuffle") is True:
        encoder.set_params(random_state=0)
    else:
        encoder.set_params(cv=StratifiedKFold(5, shuffle=True, random_state=0))
    weights = np.r_[np.zeros(dead), np.ones(500 - dead)]
    ours = dre.fit(labels[:500], labels[500:], 1, features=encoder, sample_weight_p=weights)
    piped = make_pipeline(encoder, dre.TrimmedDensityRatio()).fit(labels[dead:], np.arange(dead, 1000) < 500)
    assert_allclose(ours.delta, piped[-1].coef_, atol=1e-8)
    assert abs(ours.delta[0]) < 1
    assert "fit_transform" in repr(ours.summary())


def test_a_pipeline_that_does_not_cross_fit_gets_no_remark():
    X_p, X_q = np.random.default_rng(0).normal(size=(2, 60, 2))
    steps = make_pipeline(StandardScaler(), PolynomialFeatures(include_bias=False))
    assert not dre.fit(X_p, X_q, 1, features=steps).problem.design.remarks


def test_categories_with_different_levels_stay_categories():
    X_p = pd.DataFrame({"c": pd.Categorical([1] * 15 + [2] * 70 + [3] * 15)})
    X_q = pd.DataFrame({"c": pd.Categorical([1, 2, 3] * 33 + [4])})
    solution = dre.fit(X_p, X_q, 1, dre.L2(1e-3), features=same)
    assert_allclose(solution.ratio(pd.DataFrame({"c": [1, 2, 3]})), [0.46, 2.11, 0.46], atol=0.01)


HOURS_P, HOURS_Q = [0, 1, 2, 2, 3, 3], [0, 0, 1, 2, 3, 1]
FLAGS_P, FLAGS_Q = [True] * 4 + [False] * 2, [1, 0, 0, 1, 0, 0]
WORDS_P, WORDS_Q = list("aabbcc"), list("cbaaaa")


def instants(hours, zone=UTC):
    return [datetime(2020, 1, 1, tzinfo=zone) + timedelta(hours=h) for h in hours]


def days(numbers):
    return [date(2020, 1, 1 + k) for k in numbers]


def midnights(numbers):
    return instants([24 * k for k in numbers], None)


def spans(hours):
    return [timedelta(hours=h) for h in hours]


TYPED_DIFFERENTLY = {
    "polars booleans": (pl.Series(FLAGS_P), pl.Series(FLAGS_Q)),
    "pandas booleans": (pd.Series(FLAGS_P), pd.Series(FLAGS_Q)),
    "nullable booleans": (pd.Series([*FLAGS_P, None], dtype="boolean"), pd.Series([*FLAGS_Q, None])),
    "polars zones": (
        pl.Series(instants(HOURS_P)),
        pl.Series(instants(HOURS_Q)).dt.convert_time_zone("Asia/Tokyo"),
    ),
    "pandas zones": (pd.Series(instants(HOURS_P)), pd.Series(instants(HOURS_Q)).dt.tz_convert("Asia/Tokyo")),
    "dateutil": (
        pd.Series(instants(HOURS_P)).dt.tz_convert(tz.gettz("Europe/Paris")),
        pd.Series(instants(HOURS_Q)),
    ),
    "fixed offset": (
        pd.Series(instants(HOURS_P)),
        pd.Series(instants(HOURS_Q)).dt.tz_convert(tz.tzoffset(None, 3600)),
    ),
    "objects": (pd.Series(instants(HOURS_P), dtype=object), pd.Series(instants(HOURS_Q))),
    "polars units": (pl.Series(instants(HOURS_P)).dt.cast_time_unit("ms"), pl.Series(instants(HOURS_Q))),
    "pandas units": (pd.Series(instants(HOURS_P)).dt.as_unit("s"), pd.Series(instants(HOURS_Q))),
    "polars dates": (pl.Series(days(HOURS_P)), pl.Series(midnights(HOURS_Q))),
    "pandas dates": (pd.Series(days(HOURS_P)), pd.Series(midnights(HOURS_Q))),
    "polars durations": (pl.Series(spans(HOURS_P)).dt.cast_time_unit("ms"), pl.Series(spans(HOURS_Q))),
    "enums": (
        pl.Series(WORDS_P, dtype=pl.Enum(list("abc"))),
        pl.Series(WORDS_Q, dtype=pl.Enum(list("dcba"))),
    ),
    "enum and text": (pl.Series(list("112233"), dtype=pl.Enum(list("123"))), pl.Series(list("321111"))),
    "category and text": (pd.Series(list("112233"), dtype="category"), pd.Series(list("321111"))),
    "two libraries": (
        pd.Series(HOURS_P, dtype="category"),
        pl.Series(list(map(str, HOURS_Q)), dtype=pl.Categorical),
    ),
    "two libraries' zones": (
        pd.Series(instants(HOURS_P)),
        pl.Series(instants(HOURS_Q)).dt.convert_time_zone("Asia/Tokyo"),
    ),
}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("case", TYPED_DIFFERENTLY)
def test_the_identity_map_changes_nothing(case, order):
    X_p, X_q = (series.to_frame("c") for series in TYPED_DIFFERENTLY[case][::order])
    plain, mapped = dre.fit(X_p, X_q, 1), pickle.loads(pickle.dumps(dre.fit(X_p, X_q, 1, features=same)))
    assert plain.delta.any()
    for X in (X_p, X_q):
        assert_allclose(mapped.log_ratio(X), plain.log_ratio(X), atol=1e-6)


def test_new_rows_reach_the_map_in_the_types_it_was_fitted_on():
    def table(hours, words):
        return pd.DataFrame({"t": instants(hours), "c": pd.Categorical(words)})

    def codes(X):
        return np.column_stack([X["t"].dt.hour, X["c"].cat.codes])

    solution = dre.fit(X := table(HOURS_P, WORDS_P), table(HOURS_Q, WORDS_Q), 1, dre.L2(0.1), features=codes)
    elsewhere = pd.DataFrame({"t": X["t"].dt.tz_convert("Asia/Tokyo"), "c": WORDS_P})[4:]
    reordered = X.assign(c=X["c"].cat.reorder_categories(list("cba")))[4:]
    in_polars = pl.DataFrame({"t": instants(HOURS_P), "c": WORDS_P})[4:]
    for new in (elsewhere, reordered, in_polars):
        assert_allclose(solution.ratio(new), solution.ratio(X)[4:])


@pytest.mark.parametrize("library", [pd, pl])
def test_dates_with_and_without_a_zone_are_refused_with_a_map_too(library):
    tables = (library.DataFrame({"t": instants(HOURS_P, zone)}) for zone in (UTC, None))
    with pytest.raises(ValueError, match="time zone in X_p but dates in X_q"):
        dre.fit(*tables, 1, features=same)


@pytest.mark.parametrize("features", ["splines", "quadratic", "gaussian"])
def test_a_column_that_is_constant_in_the_denominator_has_no_units(features):
    def log_ratios(c):
        return dre.fit(
            X := c * np.array([0, 1, 1, 0]), np.zeros(5), 1, dre.L2(0.1), features=features
        ).log_ratio(X)

    assert_allclose(log_ratios(1000), log_ratios(1), atol=1e-6)


@pytest.mark.parametrize(
    "features",
    [
        lambda X: X[[0, 1]],
        lambda X: X[["0", "1"]],
        FunctionTransformer(lambda X: X[[0, 1]]),
        lambda X: X.iloc[:, :2],
    ],
)
def test_integer_column_names(features):
    P, Q = np.random.default_rng(0).normal(size=(2, 50, 3))
    solution = dre.fit(pd.DataFrame(P), pd.DataFrame(Q), 1, features=features)
    assert_allclose(solution.ratio(pd.DataFrame(Q)), dre.fit(P[:, :2], Q[:, :2], 1).ratio(Q[:, :2]))


@pytest.mark.parametrize("labels", [[2020, 2021], [0, "a"], pd.MultiIndex.from_product([["a"], [1, 2]])])
def test_a_transformer_takes_labels_that_are_not_text(labels, rng):
    P, Q = rng.normal(size=(2, 50, 2))
    X_p, X_q = (pd.DataFrame(X, columns=labels) for X in (P, Q))
    features = make_column_transformer((StandardScaler(), make_column_selector(dtype_include="number")))
    solution = dre.fit(X_p, X_q, 1, features=features)
    assert list(solution.coefficients) == [f"standardscaler__{label}" for label in labels]
    assert_allclose(solution.ratio(X_q), dre.fit(P, Q, 1).ratio(Q))


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_column_of_lists_does_not_excuse_a_nan_that_the_map_makes(rng):
    X_p, X_q = (pd.DataFrame({"x": rng.normal(1, size=50), "tags": [["a"]] * 50}) for _ in "pq")
    with pytest.raises(ValueError, match="holds a missing value"):
        dre.fit(X_p, X_q, features=lambda X: np.log(X[["x"]]))


def test_categorical_booleans_meet_plain_ones_at_prediction():
    X_p, X_q = (
        pd.DataFrame({"c": pd.Categorical(np.array(flags, dtype=bool))}) for flags in (FLAGS_P, FLAGS_Q)
    )
    assert_allclose(dre.fit(X_p, X_q, 1).ratio(pd.DataFrame({"c": [True, False]})), [2, 0.5])


def test_masked_weights_are_named():
    with pytest.raises(ValueError, match="sample_weight_p has masked entries"):
        dre.fit([0, 1, 1], [0, 1], 1, sample_weight_p=np.ma.array([1, 2, 3], mask=[0, 1, 0]))


def test_a_grid_search_reaches_into_the_penalty_and_the_basis():
    X = np.random.default_rng(0).normal(size=(400, 1)) + (y := np.arange(400) % 2)[:, None]
    base = dre.TrimmedDensityRatio(penalty=dre.L2(1), features=dre.features.Splines())
    grid = {"penalty__lam": [0.01, 100], "features__knots": [3]}
    best = GridSearchCV(base, grid, cv=StratifiedKFold(3), error_score="raise").fit(X, y).best_estimator_
    assert (best.penalty.lam, len(best.coef_), base.get_params()["penalty__lam"]) == (0.01, 4, 1)
    with pytest.raises(ValueError, match="penalty='if_needed' has no parameter 'lam'"):
        dre.TrimmedDensityRatio().set_params(penalty__lam=1)
