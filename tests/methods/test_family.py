"""Every cell of the manual's table of methods, against the problem typed into cvxpy from its definition."""

import warnings
from functools import cache
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import dre_cvx as dre
from docs.methods_table import PENALTIES, PROBLEMS, cells, table
from tests.methods.corpus import FAMILY, METHODS, SIZE, awkward_relative, outcome, wrong

N = 60
P, Q = np.random.default_rng(0).normal(size=(2, N, 4))
P += [0.9, -0.6, 0, 0.1]
P[:4] += [5, -4, 0, 0]
Q[:3] -= [5, -4, 0, 0]

BY_HAND = {
    "L1": lambda d: 0.05 * cp.norm1(d),
    "L2": lambda d: 0.05 * cp.sum_squares(d),
    "ElasticNet": lambda d: 0.025 * (cp.norm1(d) + cp.sum_squares(d)),
    "GroupL1": lambda d: 0.1 * (cp.norm(d[:2]) + cp.norm(d[2:])),
    "your penalty": lambda d: 0.05 * cp.norm1(cp.diff(d)),
}


@cache
def by_hand(build, penalty):
    delta, levels = cp.Variable(4), PROBLEMS[build]
    z = P @ delta - cp.log_sum_exp(Q @ delta) + np.log(N)
    y = -Q @ delta - cp.log_sum_exp(-P @ delta) + np.log(N)
    if build in (dre.TrimmedProblem, dre.TwoSidedProblem):
        terms = [cp.sum_smallest(scores, round(nu * N)) for scores, nu in zip([z, y], levels, strict=False)]
    else:
        terms = [
            -cp.sum(cp.pos(levels[0] - scores)) for scores in [z, y][: 1 + (build is dre.SymmetricProblem)]
        ]
    R = BY_HAND.get(penalty, lambda d: 0)(delta)
    model = cp.Problem(
        cp.Maximize(sum(terms) / N - R), [cp.norm(delta) <= 0.5] * (penalty == "your constraints")
    )
    model.solve(solver="CLARABEL", max_step_fraction=0.8, tol_gap_abs=1e-10, tol_gap_rel=1e-10)
    return delta.value, model.value


def test_the_manual_has_the_registrys_table():
    assert table() in (Path(__file__).parents[2] / "docs/methods.md").read_text(encoding="utf-8")
    assert set(BY_HAND) < set(PENALTIES)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "penalty", "problems"),
    [pytest.param(*cell, id=f"{cell[0].name}-{cell[1]}") for cell in cells(P, Q)],
)
def test_each_cell(method, penalty, problems):
    for problem in problems:
        if not method.takes(problem.program):
            with pytest.raises(ValueError, match=f"not '{method.name}'"):
                dre.solve(problem, method.name)
            continue
        delta, value = by_hand(type(problem), penalty)
        limit = {"subgradient": 400, "plain_alternation": 8}.get(method.name)
        with warnings.catch_warnings(
            record=True, action="always", category=dre.NotCertifiedWarning
        ) as caught:
            solution = dre.solve(problem, method.name, max_iter=limit)
        assert solution.method == method.name
        assert solution.certificate.ok != any(w.category is dre.NotCertifiedWarning for w in caught)
        if method.exact or solution.certificate.ok:
            assert solution.certificate.ok
            assert solution.objective == pytest.approx(value, abs=1e-7)
            assert_allclose(solution.delta, delta, atol=2e-4)
        elif method.name == "subgradient":
            assert 0 < value - solution.objective < 3e-3
        else:
            assert solution.history.lower.max() - 1e-7 <= value <= solution.history.upper.min() + 1e-7


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "grouped"), [(kind, grouped) for kind in FAMILY for grouped in (False, True)][1:]
)
def test_the_awkward_corpus(kind, grouped):
    """Every 5th problem for the structured solver, and every 65th for the others."""
    for index in range(0, SIZE, 5):
        problem = awkward_relative(index, kind, grouped)
        claims = [outcome(problem, method) for method in (METHODS[:1] if index % 13 else METHODS)]
        assert all(claim is not None and not wrong(problem, claim, claims) for claim in claims), index


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_a_ray_that_large_ridge_coefficients_hide(method):
    problem = awkward_relative(311, "two-sided")
    error = outcome(problem, method)
    assert isinstance(error, dre.UnboundedError)
    assert problem.objective(1e6 * error.direction) / 1e6 == pytest.approx(error.slope, rel=1e-2)
