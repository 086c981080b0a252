"""The alternation loops and Algorithm 1."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dre_cvx as dre


@pytest.fixture
def contested(rng):
    X_p, X_q = rng.normal(size=(2, 150, 8))
    return dre.TrimmedProblem(X_p + 0.3, X_q, 0.75)


def test_the_bounds_enclose_the_optimum_and_meet(contested):
    history, best = dre.solve(contested, "alternation").history, dre.solve(contested).objective
    assert len(history) > 1
    assert history[0].contested == 0 < history[-1].contested < 150
    assert (history.lower <= best + 1e-9).all()
    assert (history.upper >= best - 1e-7).all()
    assert history.upper[-1] - history.lower[-1] < 1e-6 < history.upper[0] - history.lower[0]
    for step in history:
        assert step.weights.sum() == pytest.approx(0.75, abs=1e-6)
        assert step.lower == pytest.approx(contested.objective(step.delta))


def test_an_unbounded_step_does_not_end_a_bounded_problem(rng):
    X_p, X_q = rng.normal(0.7, size=100), rng.normal(size=100)
    X_p[:5] = 1000
    solution = dre.fit(X_p, X_q, 0.9, method="alternation", start=[-1.0])  # this start keeps the outliers
    assert solution.history.upper[0] == np.inf
    assert_allclose(solution.delta, dre.fit(X_p, X_q, 0.9).delta, atol=1e-5)


def test_the_plain_loop_reports_its_cycle(contested):
    with pytest.warns(dre.NotCertifiedWarning, match="cycle of length"):
        solution = dre.solve(contested, "plain_alternation")
    assert solution.history.cycle >= 2
    assert not solution.certificate.ok
    assert solution.history.lower.max() < dre.solve(contested).objective - 1e-5


def test_the_plain_loop_settles_when_the_outliers_are_clear(samples):
    solution = dre.fit(*samples, 0.95, method="plain_alternation")
    assert solution.certificate.ok
    assert solution.history.cycle is None


@pytest.mark.parametrize("penalty", [None, dre.L1(0.05), dre.L2(0.1)])
def test_algorithm_1_approaches_the_optimum_and_says_that_it_is_short(penalty, contested):
    problem = contested.replace(penalty=penalty)
    with pytest.warns(dre.NotCertifiedWarning):
        solution = dre.solve(problem, "subgradient", max_iter=1500)
    assert len(solution.history) == 1500
    assert solution.objective == pytest.approx(solution.history.lower.max())
    assert 0 < dre.solve(problem).objective - solution.objective < 1e-4
