import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

import dre_cvx as dre
from benchmarks.corpus import SIZE, awkward_problem
from benchmarks.reliability import outcome, wrong
from dre_cvx import kkt
from dre_cvx.methods import local, structured
from dre_cvx.methods.structured import zero
from dre_cvx.methods.structured.hinge_qp import HingeQP
from dre_cvx.penalties import Separable


@pytest.mark.parametrize("seed", range(5))
def test_the_hinge_qp_against_cvxpy(seed):
    rng = np.random.default_rng(seed)
    root, c, A, offset, cap = (rng.normal(size=shape) for shape in [(8, 5), 5, (40, 5), 40, 40])
    A[20:], offset[20:] = A[:20], offset[:20]  # dependent rows
    x = cp.Variable(5)
    value = c @ x - cp.sum_squares(root @ x) / 2 - np.abs(cap) @ cp.neg(A @ x + offset)
    cp.Problem(cp.Maximize(value)).solve(solver="CLARABEL")
    assert_allclose(HingeQP(root.T @ root, c, A, offset, np.abs(cap)).solve().x, x.value, atol=1e-6)


@pytest.mark.parametrize("nu", [0.5, 0.83, 1])
@pytest.mark.parametrize("penalty", [None, dre.L1(0.05), dre.L2(0.05), dre.ElasticNet(0.05)])
@pytest.mark.parametrize("discrete", [False, True])
def test_residuals_reach_1e_8(nu, penalty, discrete, rng):
    X_p, X_q = rng.normal(size=(2, 3000, 6))
    X_p[:, :2] += 0.8
    if discrete:
        X_p, X_q = X_p > 0, X_q > 0
    solution = dre.fit(X_p, X_q, nu, penalty, sample_weight_p=rng.random(3000), tol=1e-8)
    assert [attempt.method for attempt in solution.attempts] == ["structured"]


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


def test_auto_polishes_then_falls_back_to_cvxpy_and_says_so(samples, monkeypatch):
    honest = structured.maximise
    monkeypatch.setattr(
        structured, "maximise", lambda problem, start, _, *rest: honest(problem, start, 1, *rest)
    )
    polished = dre.fit(*samples, 0.8)
    assert [attempt.status for attempt in polished.attempts] == [
        "stopped after 1 steps",
        "stopped after 1 steps, then polished",
    ]
    monkeypatch.setattr(local, "polish", lambda *_: None)
    solution = dre.fit(*samples, 0.8)
    assert solution.certificate.ok
    assert (solution.attempts[0].method, solution.method) == (
        "structured",
        "primal",
    )


def test_the_limits_of_zero_against_linear_programmes(rng):
    X_p, X_q = rng.normal(size=(2, 400, 3))
    problem, factors = dre.TrimmedProblem(X_p + 0.4, X_q, 0.8, dre.L1(0.05)), np.array([1, 2, 0.5])
    assert zero.lambda_max_by_ascent(problem.program, Separable(factors, 0 * factors)) == pytest.approx(
        kkt.lambda_max_by_lp(problem, factors), rel=1e-6
    )
    A = (X_p + 0.4 - X_q.mean(axis=0)).T
    most = -linprog(-np.ones(400), np.vstack([A, -A]), np.full(6, 0.05), bounds=(0, 1 / 400)).fun
    assert zero.nu_max(problem.program, problem.program.R) == pytest.approx(most, rel=1e-6)


def test_the_largest_share_for_zero_when_many_rows_sit_on_the_denominators_mean(rng):
    for _ in range(60):
        X_p = np.c_[0.5 + 2 * (rng.random(40) < 0.3), rng.standard_cauchy(40)]
        X_q = np.c_[[0, 1], rng.random(2)]
        most = -linprog(-np.ones(40), None, None, (X_p - X_q.mean(axis=0)).T, [0, 0], (0, 1 / 40)).fun
        program = dre.TrimmedProblem(X_p, X_q, 0.5).program
        assert zero.nu_max(program, program.R) == pytest.approx(most, rel=1e-5)


def test_the_summary_of_zero_names_values_that_do_change_it(rng):
    X_p, X_q = rng.normal(size=(2, 400, 2))
    problem = dre.TrimmedProblem(X_p + 0.5, X_q, 0.8, dre.L1(0.3))
    text = repr(dre.solve(problem))
    lam, nu = float(text.split("λ_max = ")[1].split()[0]), float(text.split("ν above ")[1].split()[0])
    for factor, moves in [(0.999, True), (1.001, False)]:
        assert dre.solve(problem.replace(penalty=dre.L1(factor * lam))).delta.any() == moves
        assert dre.solve(problem.replace(nu=nu / factor)).delta.any() == moves


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::dre_cvx.DataWarning")
@pytest.mark.parametrize("start", range(0, SIZE, 60))
def test_the_whole_corpus_without_cvxpy(start):
    for index in range(start, start + 60):
        problem = awkward_problem(index)[1]
        ours = outcome(problem, "structured")
        assert ours is not None, index
        assert not wrong(problem, ours, [outcome(problem, "primal")] if index % 5 == 0 else []), index
