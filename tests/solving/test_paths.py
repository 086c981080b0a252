import numpy as np
import pytest
from numpy.testing import assert_allclose

import dre_cvx as dre
from tests.plots.reading import line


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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "levels", "grid", "last"),
    [
        (dre.ThresholdProblem, [1], {}, {"t0": 0.1}),
        (dre.SymmetricProblem, [None], {"t0": [2, 0, 0.5]}, {"t0": 0.5}),
        (dre.SymmetricProblem, [(1, 2), dre.L1(1)], {}, {"t0": (1, 2)}),
        (dre.SymmetricProblem, [1], {"t0_q": [2, 0.5]}, {"t0": (1, 0.5)}),
        (dre.TwoSidedProblem, [1, 1], {}, {"nu_p": 0.5, "nu_q": 0.5}),
        (dre.TwoSidedProblem, [0.9, 1], {"nu_q": [1, 0.8]}, {"nu_p": 0.9, "nu_q": 0.8}),
        (dre.TwoSidedProblem, [1, 0.9], {"nu_p": [1, 0.8]}, {"nu_p": 0.8, "nu_q": 0.9}),
    ],
)
def test_paths_over_thresholds_and_shares(build, levels, grid, last, samples):
    result = dre.path(build(*samples, *levels), points=4, **grid)
    assert {name: getattr(result[-1].problem, name) for name in last} == last
    for solution in result:
        assert solution.objective == pytest.approx(dre.solve(solution.problem, "dual").objective, abs=1e-7)
    assert dre.plots.path(result).get_xlabel().startswith(repr(result).split("values of ")[1].split(":")[0])


def test_a_parameter_that_the_problem_lacks_is_named(samples):
    with pytest.raises(ValueError, match="has no nu; give a grid for t0"):
        dre.path(dre.SymmetricProblem(*samples), nu=[0.9])
    with pytest.raises(ValueError, match="nu_q takes"):
        dre.path(dre.TwoSidedProblem(*samples, 1, 1), nu_q=[1.5])


@pytest.mark.parametrize("factors", [[1, 2, 0.5], [0, 1, 1]])
def test_lambda_max_of_every_problem_is_where_the_first_coefficient_moves(factors, samples):
    penalty = dre.L1(1, factors=factors)
    for problem in (
        dre.TrimmedProblem(*samples, 0.9, penalty),
        dre.SymmetricProblem(*samples, (1, 0), penalty),
        dre.TwoSidedProblem(*samples, 0.9, 0.8, penalty),
    ):
        for multiple, moves in [(0.9999, True), (1.0001, False)]:
            near = dre.L1(multiple * dre.lambda_max(problem), factors=factors)
            assert dre.solve(problem.replace(penalty=near)).delta[np.nonzero(factors)].any() == moves


def test_the_points_after_the_first_unbounded_lambda_are_unbounded_by_themselves():
    problem = dre.TrimmedProblem([0, 1, 1, 1, 50], [0, 1], 1, dre.L1(1))
    result = dre.path(problem, lam=[0, 9.7, 9.5, 3])  # the far slope is 9.6 − λ
    assert result.unbounded.tolist() == [True, False, True, True]
    assert all(dre.path(problem, lam=[lam]).unbounded[0] for lam in (0, 3))


def test_a_path_gives_arrays_and_a_grid_marks_zero_and_no_maximiser():
    problem = dre.TrimmedProblem([0, 1, 1, 1, 50], [0, 1], 1, dre.L1(0))
    result = dre.path(problem, nu=[1, 0.8])
    assert_allclose(result.weights, [[np.nan] * 5, [0.2, 0.2, 0.2, 0.2, 0]])
    assert_allclose(result.threshold, [np.nan, np.log(1.5)])
    assert result.trimmed.tolist() == [[False] * 5, [False] * 4 + [True]]
    assert (result.trimmed_q.any(), result.weights_q.shape, dre.path(problem, nu=[1]).weights.shape) == (
        False,
        (2, 2),
        (1, 5),
    )
    # At ν = 1 the far slope is 9.6 − λ and λ_max is 10.1. At ν = 0.8, λ_max is 0.2.
    found = dre.grid(problem, nu=[0.8, 1], lam=[0.1, 0.3, 9.5, 9.7, 10.2])
    assert found.unbounded.tolist() == [[False] * 5, [True, True, True, False, False]]
    assert found.zero.tolist() == [[False, True, True, True, True], [False, False, False, False, True]]
    ax = dre.plots.grid(found)
    for label, region in [("δ = 0", found.zero), ("no maximiser", found.unbounded)]:
        marked = line(ax, label).tolist()
        assert [[[lam, nu] in marked for lam in found.lam] for nu in found.values] == region.tolist()
    symmetric = dre.SymmetricProblem([0, 1, 1, 2], [0, 1, 0, 2], 1, dre.L2(1))
    assert dre.grid(symmetric, points=3).delta.shape == (3, 3, 1)
