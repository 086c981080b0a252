import numpy as np
import pytest
from numpy.testing import assert_allclose

import dre_cvx as dre


@pytest.mark.parametrize("penalty", [None, dre.L1(1), dre.L2(1), dre.ElasticNet(1, factors=[1, 2, 3])])
def test_every_point_is_certified_and_equals_a_cold_fit(penalty, samples):
    result = dre.path(dre.TrimmedProblem(*samples, 0.9, penalty), points=8)
    assert result.parameter == ("lam" if penalty else "nu")
    assert "8 certified" in repr(result)
    for solution in result:
        assert_allclose(solution.delta, dre.solve(solution.problem, "primal").delta, atol=1e-4)


@pytest.mark.parametrize("factors", [None, [1, 2, 0.5], [1, 0, 1]])
def test_the_default_grid_starts_at_lambda_max(factors, samples):
    problem, penalised = (
        dre.TrimmedProblem(*samples, 0.9, dre.L1(1, factors=factors)),
        np.array(factors or 3 * [1]) > 0,
    )
    result = dre.path(problem, points=3)
    assert not result.delta[0, penalised].any()
    assert dre.path(problem, lam=0.999 * result.values[0]).delta[0, penalised].any()


def test_unbounded_points_are_marked_and_the_order_is_the_users(samples):
    X_p, X_q = samples
    X_p[:10] *= 100
    result = dre.path(dre.TrimmedProblem(X_p, X_q, 1), nu=[0.8, 1, 0.9, 0.99])
    assert list(result.unbounded) == [False, True, False, True]
    assert result[1] is None
    assert np.isnan(result.delta[1]).all()
    assert result[2].problem.nu == 0.9


@pytest.mark.parametrize("grid", [{"nu": [0.5], "lam": [1]}, {"lam": [1]}, {"nu": [2]}, {"nu": []}])
def test_a_bad_grid_is_refused(grid, samples):
    with pytest.raises(ValueError, match=r"nu|lam"):
        dre.path(dre.TrimmedProblem(*samples, 1), **grid)
