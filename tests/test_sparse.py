"""Sparse features, against the same data held dense."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import brentq
from sklearn.preprocessing import OneHotEncoder

import dre_cvx as dre
from dre_cvx._utils import SparseRows, sparse_rows
from tests.kkt.trials import FAULTS, sparse_trial


@pytest.fixture
def always(monkeypatch):
    """Keep even small matrices sparse."""
    monkeypatch.setattr(sparse_rows, "SMALL", 0)
    monkeypatch.setattr(sparse_rows, "SMALL_PART", 0)


@pytest.fixture
def matrices(rng):
    return [rng.exponential(scale, (900, 30)) * (rng.random((900, 30)) < 0.06) for scale in (1.3, 1)]


@pytest.mark.usefixtures("always")
def test_it_reads_like_the_array(matrices, rng):
    dense = matrices[0] - matrices[1]
    rows, v, w = SparseRows(dense, 1e9), rng.normal(size=30), rng.random(900)
    one = np.eye(30)[3]
    for use in [
        lambda X: X @ v,
        lambda X: w @ X,
        lambda X: np.abs(X / v).max(axis=1),
        lambda X: (w[:, None] * X - one).min(axis=0),
        lambda X: X - v,
        lambda X: X[w > 0.5][:, v > 0],
        lambda X: X[5:9, [1, -1]],
        lambda X: X[[1, 2], [3, 4]],
        lambda X: X[:, -2] + X[7].sum() + X[3, 4],
        lambda X: X.T.mean(axis=1) + X.sum(axis=0) + np.median(X),
        lambda X: pickle.loads(pickle.dumps(X)),
    ]:
        assert_allclose(use(rows), use(dense), atol=1e-12)
    assert_allclose(rows.moment(1, w, v), w @ np.abs(dense - v))
    with pytest.raises(dre.TooLargeError, match="dense"):
        np.asarray(SparseRows(dense, 100))


@pytest.mark.usefixtures("always")
@pytest.mark.parametrize(
    "penalty", [None, dre.L1(0.005), dre.L2(0.01), dre.GroupL1(0.01, [[0, 1], [2, 3, 4]])]
)
@pytest.mark.parametrize(
    "build",
    [
        lambda *a: dre.TrimmedProblem(*a[:2], 1, a[2]),
        lambda *a: dre.TrimmedProblem(*a[:2], 0.97, a[2]),
        lambda *a: dre.ThresholdProblem(*a[:2], 1.0, a[2]),
        lambda *a: dre.TwoSidedProblem(*a[:2], 0.98, 0.99, a[2]),
    ],
)
def test_every_problem_gives_the_dense_answer(build, penalty, matrices):
    problem = build(*map(sparse.csr_matrix, matrices), penalty)
    assert isinstance(problem.P, SparseRows)
    found, expected = dre.solve(problem), dre.solve(build(*matrices, penalty))
    assert found.method == "structured"
    assert_allclose(found.delta, expected.delta, atol=1e-7)
    assert_allclose(found.ratio(sparse.coo_array(matrices[1])), expected.ratio(matrices[1]), rtol=1e-6)
    assert found.summary().balance_after == pytest.approx(expected.summary().balance_after, abs=1e-6)
    assert found.set_aside == expected.set_aside
    assert not dre.certify(problem, 1.01 * found.delta).ok


@pytest.mark.usefixtures("always")
def test_everything_else_takes_it(matrices):
    found, expected = (dre.fit(*X, 0.97, dre.L2(0.01)) for X in (map(sparse.csc_array, matrices), matrices))
    for use in [
        lambda s: dre.bootstrap(s, 5).delta,
        lambda s: dre.path(s.problem, lam=[1, 0.1]).delta,
        lambda s: dre.sensitivity(s, "lam").right,
        lambda s: dre.sensitivity(s, "sample_weight_q").right,
        lambda s: dre.standard_errors(s),
        lambda s: s.problem.at(s.delta).hessian,
        lambda s: dre.solve(s.problem, "dual").delta,
        lambda s: dre.solve_model(dre.formulations.primal(s.problem)).value,
        lambda s: dre.solve(s.problem.replace(constraints=lambda d: [d >= 0])).delta,
        lambda s: pickle.loads(pickle.dumps(s)).log_ratio(matrices[0]),
    ]:
        assert_allclose(use(found), use(expected), atol=1e-4)


@pytest.mark.slow
def test_the_oracle_is_not_fooled():
    cases = [*range(150), 1930, 3070, 104231]  # in the last three, a sentinel would swamp a Gram matrix
    events = [event for index in cases for event in sparse_trial(index, offer=index % 4 == 0)[1]]
    assert not set(events) & set(FAULTS)
    assert events.count("undecided") <= 3


@pytest.mark.parametrize("features", [None, OneHotEncoder()])
def test_many_levels_give_their_shares_and_stay_sparse(features, rng):
    codes = [rng.integers(0, 300, 20_000) for _ in "pq"]
    tables = [pd.DataFrame({"g": pd.Categorical(k)}) for k in codes]
    solution = dre.fit(*tables, features=features, max_feature_bytes=2e7)  # under half of one sample, dense
    assert_allclose(
        solution.ratio(tables[1]), (np.bincount(codes[0]) / np.bincount(codes[1]))[codes[1]], rtol=1e-6
    )


def test_many_levels_with_dirt_gaps_and_a_vanished_level(rng):
    X_p, X_q = (
        pd.DataFrame({"t": 2e9 + rng.normal(mean, size=9000), "g": rng.integers(0, 150, 9000)})
        for mean in (0.5, 0)
    )
    X_q.loc[:4, "g"], X_q.loc[5:9, "t"], X_p.loc[:30, "t"], X_q.loc[10:40, "t"] = 150, 0, np.nan, np.nan
    X_p, X_q = (X.astype({"g": "category"}) for X in (X_p, X_q))
    solution = dre.fit(X_p, X_q)
    assert isinstance(solution.problem.P, SparseRows)
    assert_array_equal(solution.trimmed_index_q, np.arange(10))
    assert solution.coefficients["t"] == pytest.approx(0.5, abs=0.06)
    assert np.isnan(solution.ratio(X_p.assign(g="new"), unknown="nan")).all()
    assert dre.fit(X_p, X_q, features="quadratic").coefficients["t^2"] == pytest.approx(0, abs=0.05)
    with pytest.raises(dre.UnboundedError, match="g=150"):
        dre.fit(X_p, X_q[:5].pipe(lambda few: pd.concat([few, X_q[10:]])), 1)


def test_a_wide_matrix_is_never_made_dense(rng):
    X_p, X_q = (sparse.random_array((5000, 3000), density=0.004, rng=rng, format="csr") for _ in "pq")
    X_q.data[7] = 1e4
    for nu, penalty in [(1, dre.L1(2e-3)), (0.999, dre.L1(1.5e-3)), ("auto", dre.L2(0.1))]:
        solution = dre.fit(X_p, X_q, nu, penalty, max_feature_bytes=3e7)
        assert solution.certificate.ok
        assert solution.delta.any()
        assert "KL divergence" in repr(solution.summary())
    assert [row.column for row in solution.set_aside] == [f"x{X_q.indices[7]}"]


@pytest.mark.slow
def test_trimming_among_thousands_of_levels_is_certified(rng):
    """Each level ties a row at the threshold. With no penalty, its kept mass is ν times its reweighted share."""
    p, q = (
        pd.DataFrame({"x": rng.normal(mean, size=40_000), "g": pd.Categorical(rng.integers(0, 2000, 40_000))})
        for mean in (0.5, 0)
    )
    p.loc[:4000, "x"] += 3
    solution = dre.fit(p, q, 0.9, progress=False)
    assert solution.certificate.ok
    kept, ratios = np.bincount(p.g, solution.weights), np.bincount(q.g, solution.ratio(q))
    assert_allclose(kept, 0.9 * ratios / ratios.sum(), atol=1e-8)


ROOM = {"max_feature_bytes": 1.2e7}  # enough for matrices of levels by levels, but not of rows by levels


@pytest.fixture
def levels(rng):
    """Two tables of 300 levels, and each one's shares of them."""
    tables = [pd.DataFrame({"g": pd.Categorical(rng.integers(0, 300, 12_000))}) for _ in "pq"]
    return tables, *(np.bincount(table.g) / len(table) for table in tables)


@pytest.mark.parametrize("code", [None, 999, 1e36])
def test_trimming_caps_the_ratios_of_levels_although_most_rows_tie(code, levels, rng):
    """A level keeps min(p, c·q), where c makes that sum to ν. A code in both tables holds a number's slope at 0."""
    (X_p, X_q), p, q = levels
    if code:
        X_p, X_q = (X.assign(x=rng.normal(mean, size=len(X))) for X, mean in [(X_p, 0.5), (X_q, 0)])
        X_p.loc[:120, "x"] = X_q.loc[:120, "x"] = code
    solution = dre.fit(X_p, X_q, 0.9, **ROOM)
    cap = brentq(lambda c: np.minimum(p, c * q).sum() - 0.9, 0, 10, xtol=1e-14)
    kept = np.minimum(p, cap * q)
    assert len(solution.certificate.on) > 5000
    assert_allclose(np.bincount(X_p.g, solution.weights), kept, rtol=1e-6)
    assert_allclose(np.bincount(X_q.g, solution.ratio(X_q)) / len(X_q), kept / 0.9, rtol=1e-6)


def test_a_fixed_threshold_caps_the_ratios_of_levels(levels):
    """The ratio is min(exp(t0), c·p/q), where c makes it average 1."""
    (X_p, X_q), p, q = levels
    solution = dre.solve(dre.ThresholdProblem(X_p, X_q, 0.2, **ROOM))
    c = brentq(lambda c: q @ np.minimum(np.exp(0.2), c * p / q) - 1, 0, 10, xtol=1e-14)
    assert_allclose(solution.ratio(X_q), np.minimum(np.exp(0.2), c * p / q)[X_q.g], rtol=1e-7)


@pytest.mark.parametrize(
    "problem", [partial(dre.TrimmedProblem, nu=0.9), partial(dre.ThresholdProblem, t0=0.2)]
)
def test_the_oracle_shares_a_levels_weight_evenly_among_its_tied_rows(problem, levels):
    (X_p, X_q), p, _ = levels
    solution = dre.solve(problem(X_p, X_q, **ROOM))
    certificate = dre.certify(solution.problem, solution.delta)
    assert certificate.ok
    even = np.bincount(X_p.g, solution.weights) / p / len(X_p)
    assert_allclose(certificate.weights, even[X_p.g], rtol=1e-6)


@pytest.mark.slow
def test_errors_under_many_ties_are_those_of_dense_rows(levels, monkeypatch):
    found = dre.standard_errors(dre.fit(*levels[0], 0.9, **ROOM))
    monkeypatch.setattr(sparse_rows, "SMALL", np.inf)
    assert_allclose(found, dre.standard_errors(dre.fit(*levels[0], 0.9)), rtol=1e-5)


@pytest.mark.parametrize(
    "build",
    [
        partial(dre.TrimmedProblem, nu=0.9),
        partial(dre.TrimmedProblem, nu=0.9, divergence=dre.losses.Bounded(0.1, 10)),
        partial(dre.ThresholdProblem, t0=1),
        partial(dre.ThresholdProblem, t0=1, trimming=dre.losses.Soft(0.2)),
        partial(dre.SymmetricProblem, t0=1),
    ],
)
@pytest.mark.filterwarnings("ignore:.*lacks the level")
def test_many_rare_levels_have_no_maximiser_and_the_ray_shows_it(build, rng):
    shares = 1 / np.arange(1, 301) ** 1.6
    tables = [
        pd.DataFrame({"g": pd.Categorical(rng.choice(300, 12_000, p=shares / shares.sum()))}) for _ in "pq"
    ]
    problem = build(*(table.assign(x=rng.normal(k, size=12_000)) for k, table in enumerate(tables)), **ROOM)
    assert isinstance(problem.P, SparseRows)
    with pytest.raises(dre.UnboundedError) as raised:
        dre.solve(problem)
    best = dre.solve(problem.replace(penalty=dre.L2(1e-3))).delta
    assert problem.objective(best + raised.value.direction) > problem.objective(best)


def test_a_direction_that_mixes_columns_is_found_among_many_levels(levels, rng):
    """Neither x nor z separates the tables, but their sum does."""
    X_p, X_q = (table.assign(x=rng.normal(size=len(table))) for table in levels[0])
    X_p, X_q = (X.assign(z=sign * rng.random(len(X)) - X.x) for X, sign in [(X_p, 1), (X_q, -1)])
    problem = dre.TrimmedProblem(X_p, X_q, 0.9, **ROOM)
    with pytest.raises(dre.UnboundedError) as raised:
        dre.solve(problem)
    far = problem.objective(1e6 * raised.value.direction) / 1e6
    assert far == pytest.approx(raised.value.slope, rel=1e-3)


def test_a_ridge_on_over_a_thousand_levels_is_certified_beside_a_fill_value(rng):
    X_p, X_q = (
        pd.DataFrame({"x": rng.normal(mean, size=16_000), "g": pd.Categorical(np.arange(16_000) % 1001)})
        for mean in (0.5, 0)
    )
    X_p.loc[:160, "x"] = X_q.loc[:160, "x"] = 1e36
    assert dre.fit(X_p[:15_000], X_q, 0.99, dre.L2(1e-3), progress=False).certificate.ok


@pytest.mark.usefixtures("always")
def test_the_test_and_the_decay_of_a_sparse_table_are_those_of_the_dense_one(matrices):
    kept_sparse = list(map(sparse.csr_array, matrices))
    found, expected = (dre.two_sample_test(*tables) for tables in (kept_sparse, matrices))
    assert found.statistic == pytest.approx(expected.statistic)
    assert found.columns == pytest.approx(expected.columns)
    found, expected = (dre.fit(*tables, 1, decay=True) for tables in (kept_sparse, matrices))
    assert_allclose(found.problem.b, expected.problem.b)
    assert_allclose(found.delta, expected.delta, atol=1e-7)


@pytest.mark.parametrize("call", [lambda fit: dre.sensitivity(fit, "nu"), dre.coefficient_table])
def test_work_that_needs_dense_matrices_is_refused_past_the_limit(call, levels):
    solution = dre.fit(*levels[0], 1, max_feature_bytes=5e6)
    with pytest.raises(dre.TooLargeError, match="raise max_feature_bytes"):
        call(solution)


def test_a_fixed_threshold_holds_a_level_that_only_its_tied_rows_have(rng):
    """Its coefficient rises until its ratio meets the threshold, and then only a faint penalty pulls it back."""
    P, Q = (np.eye(200)[rng.integers(1, 200, 6000)] for _ in "pq")
    P[:600], level = np.eye(200)[0], np.eye(200)[0]
    problem = dre.ThresholdProblem(sparse.csr_array(P), sparse.csr_array(Q), 1.0, dre.L1(0.02))
    solution = dre.solve(problem)
    assert_allclose(solution.delta, level, atol=1e-9)
    assert solution.certificate.delta_error.max() < 1e-3
    faint = problem.replace(penalty=dre.L1(0.02, factors={"x0": 5e-8}))
    weights = np.where(P[:, 0], 1e-9 / 600, 1 / 6000)
    assert not dre.certify(faint, 20 * level, weights).ok


@pytest.mark.usefixtures("always")
def test_a_wide_elastic_net_under_a_fixed_threshold_gives_the_dense_answer(rng):
    matrices = [rng.exponential(scale, (25, 400)) * (rng.random((25, 400)) < 0.06) for scale in (1.3, 1)]
    found, expected = (
        dre.solve(dre.ThresholdProblem(*X, 1, dre.ElasticNet(0.002, 0.02)), "structured")
        for X in (map(sparse.csr_array, matrices), matrices)
    )
    assert len(found.attempts) == 1
    assert_allclose(found.delta, expected.delta, atol=1e-6)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.usefixtures("always")
def test_levels_of_one_ratio_near_a_fixed_threshold_have_finite_errors(kind):
    """Their scores differ by rounding, which is no slope. Trimming can only narrow the log odds ratio's error."""
    counts = np.array([[90, 60, 30, 30, 40], [60, 40, 20, 120, 100]])
    P, Q = (kind(np.eye(50)[np.repeat([0, 1, 2, 3, 49], each)][:, :49]) for each in counts)
    errors = dre.standard_errors(dre.solve(dre.ThresholdProblem(P, Q, 1.0)))[:3]
    untrimmed = np.sqrt((1 / counts[:, :3] + 1 / counts[:, 4:]).sum(axis=0))
    assert ((untrimmed / 2 < errors) & (errors < 1.05 * untrimmed)).all()


def test_the_column_of_a_ray_is_named_behind_many_constant_ones(rng):
    P, Q = (np.c_[np.zeros((300, 60)), rng.normal(size=(300, 3)), rng.random(300) < k] for k in (0, 0.1))
    with pytest.raises(dre.UnboundedError) as raised:
        dre.fit(P, Q, 0.95)
    assert_array_equal(raised.value.direction, -np.eye(64)[-1])
