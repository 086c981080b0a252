"""Integer terms, far bounds, far values, a solver's panic, and features that are collinear up to rounding."""

import clarabel
import cvxpy as cp
import numpy as np
import pytest
from cvxpy.transforms.partial_optimize import partial_optimize
from numpy.testing import assert_allclose
from scipy.linalg import orth
from scipy.optimize import linprog

import dre_cvx as dre


@pytest.fixture
def rows(rng):
    return rng.normal([1, 0.5], size=(30, 2)), rng.normal(size=(30, 2))


def _hidden(d):
    z = cp.Variable(2, integer=True)
    return [partial_optimize(cp.Problem(cp.Minimize(cp.norm(d - z))), [z]) <= 0.1]


@pytest.mark.parametrize(
    ("constraints", "name"),
    [
        (lambda d: [cp.FiniteSet(d, [-1, 0, 1])], r"FiniteSet\(delta"),
        (lambda d: [cp.transforms.indicator([cp.FiniteSet(d[0], [0, 1])]) <= 0], "FiniteSet"),
        (lambda d: [d == cp.Variable(2, name="on", boolean=True)], "boolean variable on"),
        (lambda d: [d == cp.Variable(2, name="k", integer=[(1,)])], "integer variable k"),
        (_hidden, "integer variable"),
    ],
)
def test_every_integer_term_is_refused_by_name(constraints, name, rows):
    model = dre.formulations.primal(dre.TrimmedProblem(*rows, 0.9))
    for call in (
        lambda: dre.fit(*rows, 0.9, constraints=constraints),
        lambda: dre.fit(*rows, 0.9, lambda d: cp.transforms.indicator(constraints(d))),
        lambda: dre.solve_model(model.with_constraints(whole=constraints(model.var_dict["delta"]))),
    ):
        with pytest.raises(ValueError, match=f"must be convex.*{name}"):
            call()


@pytest.mark.parametrize("bound", [1e12, 1e15, 1e19, np.inf])
@pytest.mark.parametrize(
    "loose",
    [
        lambda d, b: [d <= b, d >= -b],
        lambda d, b: [cp.norm(d) <= b],
        lambda d, b: [cp.sum_squares(d) <= b],
        lambda d, b: [cp.SOC(cp.Constant(b), d)],
        lambda d, b: [d == cp.Variable(2, bounds=[-b, b])],
    ],
)
def test_a_far_bound_that_does_not_bind_changes_nothing(bound, loose, rows):
    problem, truth = dre.TrimmedProblem(*rows, 0.9), dre.fit(*rows, 0.9).delta
    solution = dre.solve(problem.replace(constraints=lambda d: loose(d, bound)))
    assert solution.certificate.ok
    assert_allclose(solution.delta, truth, atol=1e-5)
    model = dre.formulations.primal(problem)
    found = dre.solve_model(model.with_constraints(far=loose(model.var_dict["delta"], bound)))
    assert_allclose(found.delta, truth, atol=1e-4)


def test_an_infinite_bound_holds_nothing_and_one_that_is_never_met_is_refused():
    with pytest.raises(dre.UnboundedError):
        dre.fit([5, 6, 7], [0, 1, 2], 1, constraints=lambda d: [d <= np.inf])
    for constraints in (lambda d: [d >= np.inf], lambda d: [d == np.inf]):
        with pytest.raises(ValueError, match="inf other than as a bound"):
            dre.fit([5, 6, 7], [0, 1, 2], 1, constraints=constraints)


@pytest.mark.parametrize("far", [1e9, -1e12, 1e12, 1e15])
@pytest.mark.parametrize("sample", [0, 1])
def test_lambda_max_with_one_far_value(far, sample, rows):
    rows[sample][0, 0] = far
    difference = rows[0].mean(axis=0) - rows[1].mean(axis=0)
    for problem, expected in [
        (dre.ThresholdProblem(*rows, 1, dre.L1(1)), np.abs(difference).max()),
        (dre.ThresholdProblem(*rows, 1, dre.GroupL1(1, [[0, 1]])), np.linalg.norm(difference)),
        (dre.TwoSidedProblem(*rows, 1, 1, dre.L1(1)), 2 * np.abs(difference).max()),
        (dre.TwoSidedProblem(*rows, 0.8, 0.8, dre.L1(1)), 0.8 * abs(far) / 30),  # it stays in a normaliser
    ]:
        assert dre.lambda_max(problem) == pytest.approx(expected, rel=1e-5)


@pytest.mark.slow
def test_lambda_max_with_a_far_value_that_is_trimmed(rng):
    """A speck of its weight lowers its column's gradient for nothing, so that is bounded only from below."""
    for _ in range(8):
        X_p, X_q = rng.normal(rng.normal(size=3), size=(30, 3)), rng.normal(size=(30, 3))
        G = np.c_[(X_p[1:] - X_q.mean(axis=0)).T, np.zeros(3)]
        A = np.vstack([G[1:], -G]) - np.eye(30)[-1]
        bounds = [(0, 1 / 30)] * 29 + [(0, None)]
        truth = linprog(np.eye(30)[-1], A, np.zeros(5), [[1] * 29 + [0]], [0.9], bounds).fun
        X_p[0, 0] = -1e12
        problem = dre.TrimmedProblem(X_p, X_q, 0.9, dre.L1(1))
        assert dre.lambda_max(problem) == pytest.approx(truth, rel=1e-5, abs=1e-7)


class PanicException(BaseException):
    """Stands for Rust's."""


@pytest.mark.parametrize(
    "solve",
    [
        lambda problem: dre.solve(problem, "primal", "CLARABEL"),
        lambda problem: dre.solve(problem, "alternation", "CLARABEL"),
        lambda problem: dre.solve(problem.replace(constraints=lambda d: [d <= 9])),
        lambda problem: dre.solve_model(dre.formulations.dual(problem)),
    ],
)
def test_a_panic_in_clarabel_is_one_failed_attempt(solve, rows, monkeypatch):
    problem, panics, solver = dre.TrimmedProblem(*rows, 0.9), [PanicException()], clarabel.DefaultSolver

    def panicking_once(*arguments):
        if panics:
            raise panics.pop()
        return solver(*arguments)

    monkeypatch.setattr(clarabel, "DefaultSolver", panicking_once)
    assert_allclose(solve(problem).delta, dre.solve(problem).delta, atol=1e-4)
    assert not panics


@pytest.mark.filterwarnings("ignore::dre_cvx.DataWarning")
def test_splines_on_counts_are_certified(rng):
    for _ in range(20):
        X_p, X_q = rng.poisson(0.7, 500), rng.poisson(0.5, 500)
        solution = dre.solve(problem := dre.TrimmedProblem(X_p, X_q, 0.9, features="splines"))
        assert solution.certificate.ok
        basis = orth((np.vstack([problem.P, problem.Q]) - problem.Q[0]).T, rcond=1e-9)  # of full rank
        plain = dre.solve(dre.TrimmedProblem(problem.P @ basis, problem.Q @ basis, 0.9))
        assert solution.objective == pytest.approx(plain.objective, abs=1e-9)


def test_a_real_step_off_the_denominators_plane_is_not_taken_for_rounding(rng):
    X_p, X_q = (np.c_[X, X[:, 0]] for X in rng.normal(size=(2, 30, 2)))
    X_p[:, 2] += 1e-8
    with pytest.raises((dre.UnboundedError, dre.NotCertifiedError)):
        dre.fit(X_p, X_q, 0.9)
