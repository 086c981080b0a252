import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import linprog

import dre_cvx as dre
from dre_cvx._utils import parallel
from dre_cvx.methods import zero
from dre_cvx.methods.structured import hinge_qp, newton
from tests.methods.corpus import SIZE, awkward_problem, outcome, wrong


@pytest.mark.parametrize("large", [0, np.inf])
@pytest.mark.parametrize("seed", range(5))
def test_the_hinge_qp_against_cvxpy(seed, large, monkeypatch):
    monkeypatch.setattr(hinge_qp, "_LARGE_SYSTEM", large)
    rng = np.random.default_rng(seed)
    root, c, A, offset, cap = (rng.normal(size=shape) for shape in [(8, 5), 5, (40, 5), 40, 40])
    A[20:], offset[20:] = A[:20], offset[:20]  # dependent rows
    x = cp.Variable(5)
    value = c @ x - cp.sum_squares(root @ x) / 2 - np.abs(cap) @ cp.neg(A @ x + offset)
    cp.Problem(cp.Maximize(value)).solve(solver="CLARABEL")
    assert_allclose(hinge_qp.HingeQP(root.T @ root, c, A, offset, np.abs(cap)).solve().x, x.value, atol=1e-6)


@pytest.mark.parametrize("progress", [True, False])
def test_slow_steps_show_one_bar_however_small_the_data(progress, rng, monkeypatch, capsys):
    monkeypatch.setattr(parallel, "_PATIENCE", 0)
    dre.fit(*rng.normal([[[1]], [[0]]], size=(2, 500, 2)), 0.9, progress=progress)
    shown = capsys.readouterr().err
    assert shown.count("Newton steps: 1it") == progress
    assert shown.endswith("\r") == progress  # it is cleared


@pytest.mark.parametrize("nu", [0.5, 0.83, 1])
@pytest.mark.parametrize("penalty", [None, dre.L1(0.05), dre.L2(0.05), dre.ElasticNet(0.05)])
@pytest.mark.parametrize("discrete", [False, True])
def test_residuals_reach_1e_8(nu, penalty, discrete, rng):
    X_p, X_q = rng.normal(size=(2, 3000, 6))
    X_p[:, :2] += 0.8
    if discrete:
        X_p, X_q = X_p > 0, X_q > 0
    solution = dre.fit(X_p, X_q, nu, penalty, sample_weight_p=rng.random(3000), tol=1e-8)
    assert len(solution.attempts) == 1
    assert max(solution.certificate.residuals.values()) <= 1e-8


def test_l1_gives_exact_zeros_where_the_conic_solver_has_them(rng):
    X_p, X_q = rng.normal(size=(2, 150, 80))
    X_p[:, :3] += 1
    problem = dre.TrimmedProblem(X_p, X_q, 0.9, dre.L1(0.3))
    delta = dre.solve(problem, "structured").delta
    assert 3 <= np.count_nonzero(delta) < 30
    assert_array_equal(delta == 0, np.abs(dre.solve(problem, "primal").delta) < 1e-5)


@pytest.mark.parametrize("penalty", [dre.ElasticNet(0.6, l1_ratio=0.8), dre.L2(1.0)])
def test_wide_data_need_no_square_matrix(penalty, rng):
    X_p, X_q = rng.normal(size=(2, 50, 6000))
    tracemalloc.start()
    solution = dre.fit(X_p, X_q, 0.9, penalty, method="structured")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert solution.delta.any()
    assert peak < 8 * 6000**2 / 4


def test_a_fixed_threshold_that_bends_away_from_many_tied_rows_takes_few_steps(rng):
    X_p, X_q = rng.normal(size=(2, 30, 100))
    solution = dre.solve(dre.ThresholdProblem(X_p + (np.arange(100) < 4), X_q, 1, dre.L2(0.001)))
    assert (len(solution.attempts), len(solution.history) < 100) == (1, True)


def test_auto_falls_back_on_cvxpy_and_says_so(samples, monkeypatch):
    expected = dre.fit(*samples, 0.8).delta
    monkeypatch.setattr(newton, "_MOST_STEPS", 1)
    solution = dre.fit(*samples, 0.8)
    assert [(attempt.method, attempt.status) for attempt in solution.attempts[:2]] == [
        ("structured", "stopped after 1 step"),
        ("structured", "stopped after 1 step, then polished"),
    ]
    assert solution.method == "primal"
    assert_allclose(solution.delta, expected, atol=1e-5)


@pytest.mark.parametrize("fill", [9.97e36, -1e15, 1e300])
@pytest.mark.parametrize("sample", [0, 1])
@pytest.mark.parametrize(
    "penalty", [None, dre.L1(0.05), dre.GroupL1(0.05, [[0, 1]]), lambda d: 0.1 * cp.sum_squares(d)]
)
def test_a_sentinel_is_a_constraint_on_the_sign_of_its_coefficient(fill, sample, penalty, samples):
    """Trimmed or weightless, its row is as good as absent. The first attempt has to find that."""
    rows, sign = [X.copy() for X in samples], np.sign(fill) * (-1) ** sample
    rows[sample][0, 0] = fill
    solution = dre.fit(*rows, 0.9, penalty)
    assert len(solution.attempts) == 1
    delta = cp.Variable(3)
    P, Q = (X[1:] if k == sample else X for k, X in enumerate(rows))
    R = solution.problem.program.R.expression(delta)
    value = cp.sum_smallest(P @ delta, 180) / 200 - 0.9 * cp.log_sum_exp(Q @ delta) - R
    cp.Problem(cp.Maximize(value), [sign * delta[0] >= 0]).solve(solver="CLARABEL")
    assert_allclose(solution.delta, delta.value, atol=1e-3)


@pytest.mark.slow
def test_a_sentinel_in_sparse_rows(rng):
    X_p, X_q = (sparse.random_array((3000, 400), density=0.02, rng=rng).tolil() for _ in "pq")
    X_p[0, 0] = -9.97e36
    solution = dre.fit(X_p.tocsr(), X_q.tocsr(), 0.99, dre.L2(0.01))
    assert solution.trimmed[0]
    assert_allclose(
        solution.delta, dre.fit(X_p.toarray(), X_q.toarray(), 0.99, dre.L2(0.01)).delta, atol=1e-6
    )


def test_lambda_max_is_that_of_a_linear_programme(rng):
    X_p, X_q = rng.normal(size=(2, 400, 3))
    factors, A = np.array([[1], [2], [0.5]]), (X_p + 0.6 - X_q.mean(axis=0)).T
    limits, bounds = np.block([[A, -factors], [-A, -factors]]), [(0, 1 / 400)] * 400 + [(0, None)]
    least = linprog(np.eye(401)[-1], limits, np.zeros(6), [[1] * 400 + [0]], [0.8], bounds).fun
    problem = dre.TrimmedProblem(X_p + 0.6, X_q, 0.8, dre.L1(1, factors=factors.ravel()))
    assert 0 < dre.lambda_max(problem) == pytest.approx(least, rel=1e-6)


def test_the_largest_share_for_zero_when_many_rows_sit_on_the_denominators_mean(rng):
    for _ in range(20):
        X_p = np.c_[0.5 + 2 * (rng.random(40) < 0.3), rng.standard_cauchy(40)]
        X_q = np.c_[[0, 1], rng.random(2)]
        most = -linprog(-np.ones(40), None, None, (X_p - X_q.mean(axis=0)).T, [0, 0], (0, 1 / 40)).fun
        program = dre.TrimmedProblem(X_p, X_q, 0.5).program
        assert zero.nu_max(program) == pytest.approx(most, rel=1e-5)


def test_the_summary_of_zero_names_values_that_do_change_it(rng):
    X_p, X_q = rng.normal(size=(2, 400, 2))
    problem = dre.TrimmedProblem(X_p + 0.5, X_q, 0.8, dre.L1(0.3))
    plain = problem.replace(nu=0.5, penalty=None)
    lam = float(repr(dre.solve(problem)).split("λ_max = ")[1].split()[0])
    nu = float(repr(dre.solve(plain)).split("ν above ")[1].split()[0])
    for factor, moves in [(0.999, True), (1.001, False)]:
        assert dre.solve(problem.replace(penalty=dre.L1(factor * lam))).delta.any() == moves
        assert dre.solve(plain.replace(nu=nu / factor)).delta.any() == moves


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::dre_cvx.DataWarning")
@pytest.mark.parametrize("start", range(0, SIZE, 60))
def test_the_whole_corpus_without_cvxpy(start):
    for index in range(start, start + 60):
        problem = awkward_problem(index)[1]
        ours = outcome(problem, "structured")
        assert ours is not None, index
        assert not wrong(problem, ours, [outcome(problem, "primal")] if index % 20 == 0 else []), index
