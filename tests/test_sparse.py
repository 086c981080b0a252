"""Sparse features, against the same data held dense."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder

import dre_cvx as dre
from dre_cvx._utils import SparseRows, sparse_rows
from dre_cvx.problems import Problem
from tests.kkt.trials import FAULTS, trial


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
        lambda s: s.problem.at(s.delta).hessian,
        lambda s: dre.solve(s.problem, "dual").delta,
        lambda s: dre.solve_model(dre.formulations.primal(s.problem)).value,
        lambda s: dre.solve(s.problem.replace(constraints=lambda d: [d >= 0])).delta,
        lambda s: pickle.loads(pickle.dumps(s)).log_ratio(matrices[0]),
    ]:
        assert_allclose(use(found), use(expected), atol=1e-4)


@pytest.mark.usefixtures("always")
@pytest.mark.slow
def test_the_oracle_is_not_fooled(monkeypatch):
    complete = Problem._complete
    monkeypatch.setattr(
        SparseRows, "like", lambda rows, X: SparseRows(X, 1e9) if min(X.shape) else X.toarray()
    )

    def sparsely(problem, **state):
        complete(
            problem,
            **state | {k: replace(state[k], rows=SparseRows(np.asarray(state[k].rows), 1e9)) for k in "pq"},
        )

    monkeypatch.setattr(Problem, "_complete", sparsely)
    events = [event for index in range(150) for event in trial(index, offer=index % 4 == 0)[1]]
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
