import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

import dre_cvx as dre
from docs.methods_table import PROBLEMS

DELTA = np.array([0.7, -0.4, 0.2])


@pytest.mark.parametrize("build", PROBLEMS)
def test_the_pieces_against_their_definitions_and_differences(build, samples):
    (P, Q), problem = samples, build(*samples, *PROBLEMS[build])
    at, steps = problem.at(DELTA), 1e-6 * np.eye(3)
    assert_allclose(at.scores, P @ DELTA - logsumexp(Q @ DELTA, b=1 / 200))
    assert_allclose(at.u, softmax(Q @ DELTA))
    assert_allclose(at.weights, (at.scores <= at.threshold + 1e-12) / 200, atol=1e-12)
    assert_allclose(
        at.gradient,
        [(problem.objective(DELTA + h) - problem.objective(DELTA - h)) / 2e-6 for h in steps],
        atol=1e-8,
    )
    held = at.weights if at.weights_q is None else (at.weights, at.weights_q)
    slopes = [
        problem.at(DELTA + 100 * h, held).gradient - problem.at(DELTA - 100 * h, held).gradient for h in steps
    ]
    assert_allclose(at.hessian, np.array(slopes) / 2e-4, atol=1e-7)
    if len(problem.rules) == 2:
        assert_allclose(at.scores_q, -Q @ DELTA - logsumexp(-P @ DELTA, b=1 / 200))
        assert_allclose(at.u_q, softmax(-P @ DELTA))


def test_a_solutions_weights_make_the_gradient_the_penaltys(samples):
    solution = dre.fit(*samples, 0.83, dre.L2(0.1))
    at = solution.problem.at(solution.delta, solution.weights)
    assert_allclose(at.gradient, 0.2 * solution.delta, atol=1e-8)
    assert (at.objective, at.threshold) == pytest.approx((solution.objective, solution.threshold))
    assert "gradient" in repr(at)


def test_a_constant_column_is_said_to_cancel(samples):
    X_p, X_q = (np.column_stack([X, np.ones(200)]) for X in samples)
    with pytest.warns(dre.DataWarning, match="'x3' is constant, so the normaliser cancels it"):
        solution = dre.solve(dre.SymmetricProblem(X_p, X_q, 1, dre.L2(0.1)))
    assert repr(solution.summary()).count("is constant") == 1
    assert "'x3' is constant" in repr(dre.fit(X_p, X_q, 0.9))
    X_q[7, 3] = 2
    assert "constant" not in repr(dre.fit(X_p, X_q, 0.9, dre.L2(0.1)))
