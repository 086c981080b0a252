import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import dre_cvx as dre

Y = np.repeat([1, 0], 200)


@pytest.mark.filterwarnings("ignore::dre_cvx.DataWarning")
@parametrize_with_checks([dre.TrimmedDensityRatio(), dre.TrimmedDensityRatio(nu=0.8)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_a_pipeline_scales_both_samples_alike_and_pickles(samples):
    model = make_pipeline(StandardScaler(), dre.TrimmedDensityRatio(0.9, penalty=None)).fit(
        np.vstack(samples), Y
    )
    assert_allclose(
        pickle.loads(pickle.dumps(model)).predict(samples[1]), dre.fit(*samples, 0.9).ratio(samples[1])
    )


def test_a_grid_search_rejects_a_crushing_penalty(samples):
    grid, folds = {"penalty": [dre.L2(100), dre.L2(0.01)]}, StratifiedKFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(dre.TrimmedDensityRatio(0.85), grid, cv=folds).fit(np.vstack(samples), Y)
    assert search.best_params_ == {"penalty": dre.L2(0.01)}


def test_frames_are_matched_by_name(samples):
    X = pd.DataFrame(np.vstack(samples), columns=list("abc")).assign(g=list("uv") * 200)
    model = dre.TrimmedDensityRatio("auto").fit(X, Y == 1)
    assert_allclose(model.predict(X[list("gcba")]), model.predict(X))
    assert model.solution_.trimmed[:10].all()
    assert list(model.feature_names_in_) == list("abcg")


def test_importance_weights_correct_covariate_shift(rng):
    train, target = rng.normal(size=(20_000, 1)), rng.normal(0.7, size=(20_000, 1))
    weights = (
        dre.TrimmedDensityRatio().fit(np.vstack([target, train]), np.repeat([1, 0], 20_000)).predict(train)
    )
    slope = LinearRegression().fit(train, train[:, 0] ** 2, sample_weight=weights).coef_
    assert slope == pytest.approx(2 * 0.7, abs=0.15)  # the best line through x² under N(μ, 1) has slope 2μ


def test_the_default_does_not_depend_on_units_and_survives_separation(samples):
    X = np.vstack(samples)
    assert_allclose(*(dre.TrimmedDensityRatio(0.9).fit(X * unit, Y).predict(X * unit) for unit in (1, 1e-4)))
    with pytest.warns(dre.DataWarning, match="No maximiser"):
        assert dre.TrimmedDensityRatio().fit([[5], [6], [0], [1]], [1, 1, 0, 0]).coef_ > 0


def test_the_score_uses_the_decay_weights(samples):
    X = np.vstack(samples)
    X[-5:, 0] = 999
    good, crushed = (
        dre.TrimmedDensityRatio(penalty=dre.L2(lam), decay=True).fit(X, Y) for lam in (1e-3, 100)
    )
    assert good.score(X, Y) > crushed.score(X, Y) > 0


def test_a_dict_is_a_table_and_a_column_can_hold_the_weights():
    X, y = {"x": [0, 1, 0, 1], "count": [1, 3, 2, 2]}, [1, 1, 0, 0]
    model = dre.TrimmedDensityRatio().fit(X, y, sample_weight="count")
    assert np.allclose(model.predict({"x": [0, 1]}), [0.5, 1.5])
    assert np.isclose(model.score(X, y, sample_weight="count"), 0.25 * np.log(0.5) + 0.75 * np.log(1.5))
