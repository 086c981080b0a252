"""The appendix's numbered steps: each is found, and the examples that docs/claims.md gives against some are right."""

from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import logsumexp

import dre_cvx as dre
from dre_cvx import claims
from dre_cvx.claims import curvature, losses, rates, samples, svm
from dre_cvx.claims.suite import CHECKS, STEPS
from dre_cvx.objective import Pieces


@pytest.fixture(autouse=True)
def _no_search(monkeypatch):
    monkeypatch.setattr(samples, "searched", lambda report, *_: report)


def test_the_map_has_every_equation_and_both_assumptions():
    assert set(STEPS) == {*(f"({number})" for number in range(13, 41)), "Assumption 6", "Assumption 7"}


def test_a_step_is_found_by_any_spelling_and_holds_only_its_own_tests():
    summary = claims.verify("(33)", 33, "34", quick=True)
    assert [report.claim for report in summary] == ["(33)", "(34)"]
    assert [len(summary[33].tests), len(summary["(33)"].controls), summary.ok] == [1, 1, True]


def test_a_mistake_fails_its_own_step_and_not_its_neighbours(monkeypatch):
    monkeypatch.setattr(Pieces, "threshold", property(lambda at, old=Pieces.threshold: 9 * old.fget(at)))
    steps = claims.verify(*range(32, 41), quick=True)
    assert [report.claim for report in steps if not report.ok] == ["(35)"]


def test_a_gradient_that_is_not_centred_fails_29(monkeypatch):
    right = rates.gradient_at_truth
    monkeypatch.setattr(rates, "gradient_at_truth", lambda *how: right(*how) + 0.1)
    assert rates.tails(runs=40, progress=False).step("(29)").verdict == "failed"


@pytest.mark.slow
def test_a_width_that_is_off_fails_the_rate_of_soft_trimming(monkeypatch):
    monkeypatch.setattr(losses, "Soft", lambda width: dre.losses.Soft(width**0.5))
    assert losses.soft_trimming(n=1000, runs=4).verdict == "failed"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "module", "attribute", "mistake"),
    [
        ("(15)", svm, "symmetric", lambda problem: dre.formulations.symmetric(problem.replace(t0=0.9))),
        ("(23)", Pieces, "hessian", property(lambda at, old=Pieces.hessian: old.fget(at) / 1000)),
        ("Assumption 6", Pieces, "hessian", property(lambda at, old=Pieces.hessian: old.fget(at) * 10)),
        ("Each loss's dual", losses, "dual", lambda problem: dre.formulations.dual(problem.replace(nu=0.8))),
        ("Logistic regression", losses, "Bounded", lambda low, high: dre.losses.Bounded(low, 2 * high)),
        ("Least squares", losses, "ChiSquared", dre.losses.EmpiricalLikelihood),
    ],
)
def test_a_planted_mistake_fails(monkeypatch, name, module, attribute, mistake):
    monkeypatch.setattr(module, attribute, mistake)
    assert claims.verify(name, quick=True, progress=False)[name].verdict == "failed"


def test_the_losses_of_theorem_1_multiply_to_its_bound():
    report = claims.theorem_1(n=2000, d=5)
    error, sharpest = report.tests[2], report.tests[-1]
    bounds = report.plot().lines[0].get_xdata()
    assert [bounds[0], bounds[-1]] == pytest.approx([error.measured, error.bound])
    assert error.measured < sharpest.bound < 2 * error.measured


@pytest.mark.slow
def test_theorem_1_applies_with_more_columns_than_rows_and_says_what_is_estimated():
    report = claims.theorem_1(n=400, d=600)
    assert report.ok
    assert "can only be estimated" in repr(report)
    assert "says nothing" in repr(report)


def test_the_estimate_on_the_cone_is_the_least_variance_on_S_or_along_e():
    Q, truth = np.random.default_rng(0).normal(size=(60, 70)), np.r_[1, -1, np.zeros(68)]
    weights, covariance = np.full(60, 1 / 60), np.cov(Q.T, ddof=0)
    on_S = np.linalg.eigvalsh(covariance[:2, :2])[0]
    assert curvature.least_variance(Q, weights, truth, 0 * truth) == (pytest.approx(on_S), False)
    Q[:, 2] = Q[:, 0]  # so that the cone holds a direction with no variance
    assert curvature.least_variance(Q, weights, truth, truth + np.eye(70)[2] - np.eye(70)[0]) == (0, False)


def test_24_is_false_for_L_as_printed():
    problem, lam = dre.TrimmedProblem([np.tanh(1)], [-1, 1], 1), 0.1  # δ* = 1, where ∇L = 0
    delta = dre.solve(problem.replace(penalty=dre.L1(lam))).delta
    e = delta[0] - 1
    assert problem.at(delta).gradient[0] * e + lam / 2 * abs(e) == pytest.approx(-lam / 2 * abs(e))
    assert e < 0


def test_32_is_false_without_the_normalisers_gradient():
    """The one row, at 0, is past the population's cut, so w* = 0; the sample gives it ν."""
    at = dre.TrimmedProblem([0], [1], 0.5).at([1])
    assert abs(at.gradient[0]) == 0.5 > 0  # the bound is ‖0‖∞


def test_assumption_7_fails_for_the_papers_gaussians():
    """log ∫ exp(a(r − 1)) q, over ever more of the line, at a = 0.1."""
    x = np.arange(-10, 30, 0.01)
    logs = 0.1 * np.expm1(0.75 * x + 0.75**2 / 2) - (x + 0.75) ** 2 / 2
    assert logsumexp(logs[x < 5]) < 10 < 1e6 < logsumexp(logs)


def test_proposition_1_is_false_for_a_penalty_that_is_not_least_at_0():
    problem = dre.TrimmedProblem([0], [1], 0.5, lambda delta: cp.sum_squares(delta - 1))
    assert dre.solve(problem).delta == pytest.approx(0.75, abs=1e-5)
    with pytest.warns(dre.DataWarning, match="t ≥ 0 changes"):
        assert dre.solve_model(dre.formulations.criterion(problem)).delta == pytest.approx(0.5, abs=1e-5)


def test_the_manuals_map_has_a_verified_row_for_each_step():
    rows = (Path(__file__).parents[2] / "docs" / "claims.md").read_text(encoding="utf-8").splitlines()
    for label, name in STEPS.items():
        assert any(row.startswith(f"| {label} | {CHECKS[name][0].__name__} | verified |") for row in rows)
