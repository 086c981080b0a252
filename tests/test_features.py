import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import norm
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

import dre_cvx as dre

short_names = pytest.mark.parametrize("features", ["quadratic", "pairwise", "splines", "gaussian"])


@pytest.mark.parametrize(
    ("features", "penalty"), [("quadratic", None), ("splines", None), ("gaussian", dre.L2(1e-3))]
)
def test_a_curved_ratio_is_recovered(features, penalty, rng):
    X_p, X_q, x = rng.normal(0.5, 0.7, 40_000), rng.normal(size=40_000), np.linspace(-0.5, 1.5, 9)
    solution = dre.fit(X_p, X_q, 1, penalty, features=features)
    assert_allclose(solution.ratio(x), norm.pdf(x, 0.5, 0.7) / norm.pdf(x), rtol=0.1)


def test_edges_are_the_change_in_the_precision_matrix():
    data = dre.datasets.markov_network(nodes=6, n=50_000)
    solution = dre.fit(data.X_p[:-1], data.X_q, 1, features="pairwise")
    assert_allclose(solution.edges[np.triu_indices(6)], data.delta, atol=0.08)
    assert_array_equal(solution.edges, solution.edges.T)
    assert data.delta.any()
    assert solution.edges[1, 3] == solution.coefficients["x1*x3"]


@short_names
def test_outliers_move_no_scale_or_centre(features, samples):
    X_p, X_q = samples
    clean = dre.TrimmedProblem(X_p, X_q, 1, features=features)
    X_p[:60] = 1e4
    assert_array_equal(dre.TrimmedProblem(X_p, X_q, 1, features=features).Q, clean.Q)


def test_a_far_denominator_row_is_no_kernel_centre(rng):
    X_q = np.append(rng.normal(size=30), 1e4)
    problem = dre.TrimmedProblem([0.0], X_q, 1, features="gaussian")
    assert problem.Q.shape[1] == 31
    assert not (problem.Q + problem.origin)[-1, 1:].any()


@short_names
def test_weights_are_repeated_rows_for_the_features_too(features, samples, rng):
    (X_p, X_q), k = samples, rng.integers(3, size=200)
    weighted = dre.fit(X_p, X_q, 0.9, dre.L2(0.1), features=features, sample_weight_q=k)
    repeated = dre.fit(X_p, rng.permutation(X_q.repeat(k, axis=0)), 0.9, dre.L2(0.1), features=features)
    assert_allclose(pickle.loads(pickle.dumps(weighted)).log_ratio(X_q), repeated.log_ratio(X_q), atol=1e-6)


def test_kernel_centres_follow_their_seed(samples):
    first, again, other = (
        dre.TrimmedProblem(*samples, 1, features=dre.features.GaussianKernel(20, seed=seed)).P
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_transformer_is_fitted_once_on_both_samples_and_left_alone(samples):
    scaler = StandardScaler()
    solution = dre.fit(*samples, 0.9, dre.L2(0.1), features=scaler)
    by_hand = list(map(StandardScaler().fit(np.vstack(samples)).transform, samples))
    assert_allclose(solution.ratio(samples[1][:3]), dre.fit(*by_hand, 0.9, dre.L2(0.1)).ratio(by_hand[1][:3]))
    assert not hasattr(scaler, "mean_")


def test_quadratic_spans_what_scikit_learns_polynomials_do(samples):
    ours, theirs = (dre.fit(*samples, 0.9, features=f) for f in ("quadratic", PolynomialFeatures()))
    assert_allclose(ours.log_ratio(samples[1]), theirs.log_ratio(samples[1]), atol=1e-6)
    assert "x0 x1" in theirs.coefficients


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_transformers_and_callables_see_the_users_frame(frame, samples):
    X_p, X_q = (frame({"x": X[:, 0], "g": np.where(X[:, 1] > 0, "up", "down").tolist()}) for X in samples)
    expected = dre.fit(X_p, X_q, 0.9).ratio(X_q)
    columns = make_column_transformer((StandardScaler(), ["x"]), (OneHotEncoder(), ["g"]))
    for features in (
        columns,
        lambda df: df[["g", "x"]],
        lambda df: np.column_stack([df["x"], df["g"] == "up"]),
    ):
        assert_allclose(dre.fit(X_p, X_q[["g", "x"]], 0.9, features=features).ratio(X_q), expected, rtol=1e-6)
    assert list(dre.fit(X_p, X_q, 0.9, features="quadratic").coefficients) == ["x", "x^2", "g=down", "g=up"]


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (lambda X: X - X.mean(axis=0), "depending on the other rows"),
        (lambda X: X[1:], "one row for each row"),
        (lambda X: X - X[0], "depending on the other rows"),
        (lambda X: np.where(X > 6, np.nan, X), "holds nan in column"),
    ],
)
def test_a_faulty_callable_is_named(features, message, samples):
    with pytest.raises(ValueError, match=message):
        dre.fit(*samples, 0.9, features=features)


@pytest.mark.parametrize(
    ("X", "features"),
    [
        (np.zeros((2000, 5000)), "pairwise"),  # 400 GB
        (np.zeros((200_000, 30)), PolynomialFeatures(4)),
        (sparse.csr_array((10**6, 10**5)), None),
        (pd.DataFrame({"id": [f"user {k}" for k in range(30_000)]}), None),
    ],
)
def test_a_huge_expansion_is_refused(X, features):
    with pytest.raises(dre.TooLargeError, match="max_feature_bytes"):
        dre.fit(X, X, 1, features=features)
