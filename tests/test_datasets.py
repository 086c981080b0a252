import pickle

import numpy as np
import pytest
from scipy import stats

import dre_cvx as dre
from dre_cvx import datasets

GENERATORS = [
    datasets.outlier_setting,
    datasets.truncated_setting,
    datasets.cube,
    datasets.truncated_cube,
    datasets.markov_network,
]


@pytest.mark.parametrize("generate", GENERATORS)
def test_the_seed_decides_the_data_which_are_frozen_and_pickle(generate):
    data, again, other = (generate(n=50, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(data.X_p, again.X_p)
    assert np.array_equal(data.X_q, again.X_q)
    assert not np.array_equal(data.X_q, other.X_q)
    assert np.array_equal(pickle.loads(pickle.dumps(data)).ratio(data.X_q), data.ratio(data.X_q))
    with pytest.raises(ValueError, match="read-only"):
        data.X_p[0] = 0


@pytest.mark.parametrize(
    "generate",
    [
        datasets.outlier_setting,
        lambda n: datasets.truncated_setting(0.3, n=n),
        lambda n: datasets.cube(n, 4, k=3),
        lambda n: datasets.truncated_cube(n, 4, k=3, nu=0.3),
        lambda n: datasets.truncated_cube(n, 1, k=1),
        lambda n: datasets.markov_network(4, n=n),
    ],
)
def test_the_true_ratio_turns_the_denominator_into_the_good_rows(generate):
    data = generate(n=100_000)

    def moments(X):
        i, j = np.triu_indices(X.shape[1])
        return np.column_stack([np.ones(len(X)), X, X[:, i] * X[:, j]])

    good, reweighted = moments(data.X_p[~data.outliers]), data.ratio(data.X_q)[:, None] * moments(data.X_q)
    error = np.hypot(stats.sem(good), stats.sem(reweighted))
    assert (np.abs(good.mean(axis=0) - reweighted.mean(axis=0)) < 5 * error).all()


def test_the_papers_sizes():
    data = datasets.outlier_setting(b=6, seed=0)
    assert (data.X_p.shape, data.X_q.shape, data.outliers.sum(), data.nu) == ((5000, 1), (5000, 1), 1000, 0.8)
    assert np.abs(data.X_p[data.outliers] - 6).max() <= 0.4
    data = datasets.truncated_setting(nu=0.5, seed=0)
    assert data.X_p.shape == data.X_q.shape == (5000, 1)
    assert data.X_q.max() <= 0
    assert np.array_equal(data.outliers, data.X_p[:, 0] > 0)


def test_true_ratios_against_scipys_densities():
    x, cut = np.array([-2, -0.3, 0.5]), stats.norm.ppf(0.7)
    assert datasets.outlier_setting().ratio(x) == pytest.approx(stats.norm.pdf(x) / stats.norm.pdf(x, -0.75))
    data, q = datasets.truncated_setting(0.7), stats.truncnorm(-np.inf, cut + 0.5, -0.5)
    assert data.ratio(x) == pytest.approx(stats.norm.pdf(x) / (0.7 * q.pdf(x)))
    assert np.isnan(data.ratio([cut + 0.01])).all()


def test_the_cut_of_the_cube():
    cut = np.log(np.exp(-1) + 0.3 * 2 * np.sinh(1))  # the tilted law's inverse CDF
    assert datasets._cube_cut(1, 0.3) == pytest.approx((cut, (cut + 1) / 2), abs=1e-6)
    data = datasets.truncated_cube(100_000, 5, k=5, nu=0.3, leak=0.05)
    assert data.outliers.mean() == pytest.approx(0.7, abs=5 * np.sqrt(0.21 / 100_000))
    assert np.isnan(data.ratio(data.X_q)).sum() == 5000


def test_the_markov_networks_delta_is_in_the_order_of_its_features():
    data = datasets.markov_network()
    features = dre.TrimmedProblem(data.X_p, data.X_q, data.nu, features=data.features).Q
    assert np.ptp(data.log_ratio(data.X_q) - features @ data.delta) < 1e-10
    assert set(data.delta) == {0, -0.45}
    assert data.nu == 491 / 501
    assert data.X_p[data.outliers].tolist() == [[10] * 10 + [-10] * 10]


@pytest.mark.parametrize("nu", [0.7, 0.8, 0.9, 1])
@pytest.mark.parametrize("b", [-3, -1, 0, 1, 2, 6])
def test_the_closed_form_is_the_fit_to_endless_data(b, nu):
    """A fine grid weighted by the densities stands in for the population."""
    x, box = np.linspace(-10, 10, 8001), b + np.linspace(-0.399, 0.399, 400)
    weights = np.concatenate([0.8 * stats.norm.pdf(x) / stats.norm.pdf(x).sum(), np.full(400, 0.2 / 400)])
    fit = dre.fit(
        np.concatenate([x, box]), x, nu=nu, sample_weight_p=weights, sample_weight_q=stats.norm.pdf(x, -0.75)
    )
    assert fit.delta[0] == pytest.approx(datasets.outlier_limit(b, nu), abs=1e-5)


def _mean_and_error(samples, nu):
    deltas = [dre.fit(data.X_p, data.X_q, nu=nu).delta[0] for data in samples]
    return np.mean(deltas), 5 * stats.sem(deltas)


@pytest.mark.parametrize(("b", "nu"), [(0, 0.8), (1, 0.8), (2, 0.8), (6, 0.8), (0, 1), (3, 1), (6, 1)])
def test_fits_at_the_papers_size_scatter_about_the_closed_form(b, nu):
    mean, error = _mean_and_error([datasets.outlier_setting(b, seed=seed) for seed in range(20)], nu)
    assert mean == pytest.approx(datasets.outlier_limit(b, nu), abs=error)


def test_truncated_fits_scatter_about_the_truth():
    mean, error = _mean_and_error([datasets.truncated_setting(seed=seed) for seed in range(20)], 0.5)
    assert mean == pytest.approx(0.5, abs=error)


def test_diabetes_corrupts_only_what_it_says():
    clean, data = datasets.diabetes(corrupted=0), datasets.diabetes(corrupted=4)
    assert np.argwhere(clean.X_p != data.X_p).tolist() == [[row, 1] for row in range(4)]
    assert np.flatnonzero(data.outliers).tolist() == [0, 1, 2, 3]
    assert data.nu == 217 / 221


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: datasets.outlier_setting(np.nan), "b takes"),
        (lambda: datasets.outlier_setting(n=0), "n takes"),
        (lambda: datasets.outlier_setting(outlier_share=1), "outlier_share takes"),
        (lambda: datasets.outlier_limit(-4), "at least −3.75"),
        (lambda: datasets.truncated_setting(0), "nu takes"),
        (lambda: datasets.cube(d=1), "d takes a whole number of at least 2"),
        (lambda: datasets.truncated_cube(leak=1), "leak takes"),
        (lambda: datasets.truncated_cube(d=50, k=50, leak=0.1), "cannot leak"),
        (lambda: datasets.markov_network(1), "nodes takes"),
        (lambda: datasets.diabetes(221), "corrupted takes"),
        (lambda: datasets.cube(10, 3).ratio([0, 0, 0]), "one row for each point"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
