import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import dre_cvx as dre
from dre_cvx.conic import clarabel_to, solvers

CVXPY_METHODS = ["primal", "dual", "alternation"]


def assert_methods_agree(problem):
    reference = dre.solve(problem, "structured")
    for method in CVXPY_METHODS:
        solution = dre.solve(problem, method)
        assert solution.certificate.ok
        assert solution.method == method
        assert_allclose(solution.delta, reference.delta, atol=2e-5)
        assert solution.objective == pytest.approx(reference.objective, abs=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("b", [0, 6])
def test_the_outlier_experiment_at_full_size(b):
    data = dre.datasets.outlier_setting(b)
    assert_methods_agree(dre.TrimmedProblem(data.X_p, data.X_q, 0.8))


@pytest.mark.slow
def test_the_markov_network_demo():
    data, penalty = dre.datasets.markov_network(), dre.L1(0.7 * np.log(20) / np.sqrt(500))
    assert_methods_agree(dre.TrimmedProblem(data.X_p, data.X_q, data.nu, penalty, features="pairwise"))


def test_the_diabetes_example():
    data = dre.datasets.diabetes()
    assert_methods_agree(dre.TrimmedProblem(data.X_p, data.X_q, data.nu))


@pytest.mark.parametrize("solver", ["clarabel", "SCS"])
def test_a_named_solver_is_the_only_one_used(solver, samples):
    solution = dre.fit(*samples, 0.8, solver=solver)
    assert solution.method == "primal"
    assert {attempt.solver for attempt in solution.attempts} == {solver.upper()}


def test_ecos_is_the_default_and_clarabel_stands_in(samples, monkeypatch):
    expected = "ECOS" if "ECOS" in cp.installed_solvers() else "CLARABEL"
    assert dre.fit(*samples, 0.8, method="primal").attempts[0].solver == expected
    monkeypatch.setattr(solvers, "_installed", lambda: ["CLARABEL", "SCS"])
    assert dre.fit(*samples, 0.8, method="primal").attempts[0].solver == "CLARABEL"


def test_a_false_optimal_is_rejected_retried_and_recorded(samples, monkeypatch):
    monkeypatch.setattr(solvers, "_SETUPS", [clarabel_to(1e-2), *solvers._SETUPS])
    first, *_, last = dre.fit(*samples, 0.8, solver="CLARABEL").attempts
    assert first.status == "optimal"
    assert first.verdict.startswith("NOT certified")
    assert last.verdict.startswith("certified")


@pytest.mark.parametrize("method", CVXPY_METHODS)
def test_a_large_model_is_refused_before_it_is_built(method, samples, monkeypatch):
    assert dre.fit(*samples, 0.8, method=method, max_conic_size=9200).certificate.ok
    monkeypatch.setattr("dre_cvx.equations.Named", None)
    with pytest.raises(dre.TooLargeError, match="max_conic_size"):
        dre.fit(*samples, 0.8, method=method, max_conic_size=9199)
    with pytest.raises(dre.TooLargeError):
        dre.fit(np.zeros(300_000), np.zeros(300_000), 0.8, method=method)
