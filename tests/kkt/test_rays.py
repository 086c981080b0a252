"""`UnboundedError` is raised only with a proof."""

import cvxpy as cp
import numpy as np
import pytest

import dre_cvx as dre
from dre_cvx.kkt import rays, statement_of
from dre_cvx.kkt.rays import checked_ray


def ray(problem, direction):
    return checked_ray(statement_of(problem), np.array(direction, dtype=float))


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
@pytest.mark.parametrize(
    ("X_p", "nu", "weights", "slope"),
    [
        ([2, 3], 1, None, 1.5),
        ([1, 1, 9], 2 / 3, None, 0),
        ([0, 2], 1, None, 0),  # the terms cancel exactly
        ([0, 2, 2, 0, 9], 0.8, None, 0),
        ([0, 2, 0], 1, [1, 1, 1e-17], None),  # and here all but
        ([0, 1], 1, [1e-300, 1], None),
        ([0, 1, 9], 0.5, None, None),
    ],
)
def test_the_far_slope_is_judged_exactly(X_p, nu, weights, slope, unit):
    found = ray(dre.TrimmedProblem(unit * np.array(X_p), [0, unit], nu, sample_weight_p=weights), [1])
    assert found is None if slope is None else found.slope == pytest.approx(unit * slope, abs=0)


@pytest.mark.parametrize(
    ("penalty", "slope"),
    [(dre.L1(1), 0.5), (dre.L1(1.5), 0), (dre.L1(1.5 + 1e-15), None), (dre.L2(1e-300), None)],
)
def test_the_penalty_is_paid_for(penalty, slope):
    found = ray(dre.TrimmedProblem([2, 3], [0, 1], 1, penalty), [1])
    assert found is None if slope is None else found.slope == slope


def test_a_level_direction_is_no_ray_unless_the_denominator_varies_along_it():
    assert ray(dre.TrimmedProblem([1, 1], [1, 1], 1), [1]) is None


@pytest.mark.parametrize(
    ("constraints", "allowed"),
    [
        (lambda d: [d >= 0], True),
        (lambda d: [d <= 1e300], False),
        (lambda d: [cp.SOC(d[0] + 1, d)], True),
        (lambda d: [cp.SOC(0.999 * d[0] + 1, d)], False),
    ],
)
def test_a_ray_stays_within_the_constraints(constraints, allowed):
    problem = dre.TrimmedProblem([2, 3], [0, 1], 1, constraints=constraints)
    assert (dre.certify(problem, [1.0]).direction is not None) == allowed


def test_a_threshold_has_no_maximiser_only_if_a_loss_remains():
    with pytest.raises(dre.UnboundedError, match="not attained"):  # the log-ratio of 1 is at most log 2
        dre.solve(dre.ThresholdProblem([1, 1], [0, 1], t0=0.7))
    with pytest.warns(dre.DataWarning, match="clears t0"):
        assert dre.solve(dre.ThresholdProblem([1, 1], [0, 1], t0=0.69)).objective == 0


def test_what_floating_point_cannot_settle_is_an_error_that_says_so():
    """The maximiser is near δ = 39, where the gradient is lost in the rounding of terms that cancel."""
    with pytest.raises(dre.NotCertifiedError, match="Whether a maximiser exists could not be decided"):
        dre.fit([0, 2, 0], [0, 1], 1, sample_weight_p=[1, 1, 1e-17])


def test_a_custom_square_bars_every_ray():
    assert ray(dre.TrimmedProblem([2, 3], [0, 1], 1, lambda d: 1e-9 * cp.sum_squares(d)), [1]) is None


def test_a_single_level_column_is_found_without_a_linear_programme(monkeypatch):
    monkeypatch.setattr(rays, "weigh_rows", None)
    problem = dre.TrimmedProblem([[0, 1], [1, 1]], [[0, 0], [1, 1], [0, 1]], 1)
    assert list(rays.find_ray(statement_of(problem), []).direction) == [0, 1]
