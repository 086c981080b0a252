"""The oracle under the other losses, on maximisers that are planted with arithmetic of the test's own."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.special import expit

import dre_cvx as dre
from dre_cvx.kkt import statement_of
from dre_cvx.kkt.arithmetic import position
from dre_cvx.kkt.bound import Inequality
from dre_cvx.kkt.losses import Curve
from dre_cvx.kkt.rays import checked_ray
from dre_cvx.losses import KL, Bounded, ChiSquared, EmpiricalLikelihood, Soft
from tests.kkt.planted import AXES, RADIUS, array, judged

pytestmark = pytest.mark.filterwarnings("ignore::dre_cvx.DataWarning")
BEST, ERROR, WIDTH = array([0.2, -0.1]), array([2e-7, -3e-7]), 0.5
# f*, its slope, its curvature, and the part of that curvature which the proof can use
DIVERGENCES = {
    KL(): (np.expm1, np.exp, np.exp, 1),
    ChiSquared(): (lambda s: s + s**2 / 2, lambda s: 1 + s, np.ones_like, 1 / 20),
    EmpiricalLikelihood(): (lambda s: -np.log(1 - s), lambda s: 1 / (1 - s), lambda s: (1 - s) ** -2, 1 / 20),
}


def scatter(rows, weights, centre=None):
    rows = rows - (weights @ rows / weights.sum() if centre is None else centre)
    return rows.T * weights @ rows


def trimmed_by(curve, problem, **changes):
    return {"sides": [replace(statement_of(problem).sides[0], trimming=curve, **changes)]}


def moved_by_two(problem):
    curve = statement_of(problem).sides[0].trimming
    return Curve(lambda s: curve.value(s - 2), lambda s: curve.slope(s - 2), 0, 1)


class Planted:
    """Soft trimming at a threshold of 0.3, with the numerator moved until `BEST` is stationary."""

    def __init__(self, divergence, fixed):
        conjugate, slope, curvature, usable = DIVERGENCES[divergence]
        P, Q = np.random.default_rng(0).normal(size=(2, 8, 2)) * array([3, 1])[:, None, None]
        c = brentq(lambda c: slope(Q @ BEST + c).mean() - 1, -0.5, 0.5, xtol=1e-16)
        u, normaliser = slope(Q @ BEST + c) / 8, conjugate(Q @ BEST + c).mean() - c
        margins = P @ BEST - 0.3
        self.weights = expit(-margins / WIDTH) / 8
        mass = self.weights.sum()
        move = u @ Q - self.weights @ P / mass
        threshold = 0.3 + move @ BEST - normaliser
        kind = dre.ThresholdProblem if fixed else dre.TrimmedProblem
        losses = {"divergence": divergence, "trimming": Soft(WIDTH)}
        self.problem = kind(P + move, Q, threshold if fixed else mass, **losses)
        self.threshold = threshold
        self.value = (not fixed) * mass * threshold - WIDTH * np.logaddexp(0, -margins / WIDTH).mean()

        of_normaliser = mass * scatter(Q, curvature(Q @ BEST + c) / 8)
        densities = self.weights * expit(margins / WIDTH) / WIDTH
        of_trimming = scatter(P + move, densities, u @ Q if fixed else None)
        self.hessian = of_normaliser + of_trimming
        self.proved = usable * of_normaliser + of_trimming / (40 if fixed else 20)


@pytest.fixture(scope="module", params=[(each, fixed) for each in DIVERGENCES for fixed in (0, 1)], ids=str)
def planted(request):
    return Planted(*request.param)


def test_the_maximiser_is_certified_with_its_weights_and_its_value(planted):
    found = judged(planted.problem, BEST)
    assert found.ok
    assert_allclose(found.weights, planted.weights, rtol=1e-10)
    assert (found.threshold, found.objective) == pytest.approx((planted.threshold, planted.value), abs=1e-10)


def test_errors_in_the_weights_do_not_cancel(planted):
    wrong = planted.weights + 1e-4 * array([1, -1, 0, 0, 0, 0, 0, 0])
    assert "complementarity" in judged(planted.problem, BEST, [wrong]).failed


def test_the_bound_is_the_arguments_own(planted):
    inverse, residual = 2 * np.linalg.inv(planted.proved), planted.hessian @ ERROR
    radius = 2 * RADIUS * AXES * np.sqrt(residual @ inverse @ residual)
    found = judged(planted.problem, BEST + ERROR)
    assert_allclose(found.delta_error, radius * AXES * np.sqrt(inverse.diagonal()), rtol=5e-3)


def test_the_rounding_of_a_narrow_trimming_is_paid_for():
    """A row on the threshold, where ψ″ is 1/4w, costs its mass times 2η²/4w for a first rung η = 1e-10."""
    problem = dre.TrimmedProblem([0, 0], [-1, 1], 0.5, trimming=Soft(1e-6))
    assert judged(problem, [0]).gap == pytest.approx(RADIUS**2 * 2e-20 / 4e-6, rel=1e-2, abs=0)
    found = judged(problem, [0], **trimmed_by(moved_by_two(problem), problem))  # there the rung is 3e-10
    assert found.gap == pytest.approx(RADIUS**2 * 18e-20 / 4e-6, rel=1e-2, abs=0)


def test_near_a_pole_the_relative_error_is_the_ratios():
    losses = {"divergence": EmpiricalLikelihood(), "sample_weight_q": [99, 1]}
    found = judged(
        dre.TrimmedProblem([0.5], [0, 1], 1, **losses), [1.96 + 1e-9]
    )  # the rare row's ratio is 50
    assert found.relative_error == pytest.approx(50**2 / 51 * found.log_ratio_error, rel=1e-3)


@pytest.mark.parametrize(("P", "free"), [([[0, 6], [0, 4]], False), ([[0, 5], [0, 5]], True)])
def test_the_trimming_alone_can_hold_a_coefficient(P, free):
    problem = dre.TrimmedProblem(P, [[-1, 5], [1, 5]], 0.5, trimming=Soft(1))
    found = judged(problem, [3e-7, 3e-7])
    assert found.ok
    assert np.isinf(found.delta_error).tolist() == [False, free]


@pytest.mark.parametrize(("last", "is_free"), [(9, True), (-9, True), (0.1, False)])
def test_only_rows_on_the_bend_of_a_trimming_hold_a_coefficient(last, is_free):
    """The second column moves two rows in opposite ways. The loss bends within ½ of the threshold."""
    huber = Curve(lambda s: (s + 0.5).clip(0, 1) ** 2 / 2 + (s - 0.5).clip(0), lambda s: (s + 0.5).clip(0, 1))
    huber = replace(huber, high=1, is_strict=False, stops=True)
    P = array([[0.1, 0], [-0.1, 0], [last, 1], [last, -1]])
    w = huber.slope(-P[:, 0]) / 4
    P[:, 0] += np.tanh(1) - w @ P[:, 0] / w.sum()
    problem = dre.TrimmedProblem(P * [1 / 20, 1], [[-1 / 20, 0], [1 / 20, 0]], w.sum(), trimming=Soft(1))
    found = judged(problem, [20 + 1e-4, 0], **trimmed_by(huber, problem))
    assert np.isinf(found.delta_error).tolist() == [False, is_free]


def test_only_rows_with_a_ratio_hold_a_coefficient():
    for far, is_free in [(-9, True), (-0.5, False)]:
        Q = array([[-0.1, 0], [0.1, 0], [far, 1], [far, -1]])
        ratios = (Q[:, 0] + brentq(lambda c, Q=Q: (Q[:, 0] + c).clip(0).mean() - 1, 0, 9)).clip(0)
        problem = dre.TrimmedProblem([ratios @ Q / 4], Q, 1, divergence=ChiSquared())
        assert np.isinf(judged(problem, [1 + 1e-5, 0]).delta_error).tolist() == [False, is_free]


def test_a_trimming_need_not_be_symmetric():
    """Moving the curve and the threshold together leaves the problem as it was."""
    problem = Planted(KL(), fixed=True).problem
    found = judged(problem, BEST + ERROR, **trimmed_by(moved_by_two(problem), problem, t0=problem.t0 + 2))
    assert_allclose(found.delta_error, judged(problem, BEST + ERROR).delta_error, rtol=1e-3)


@pytest.mark.parametrize("budget", [1e-3, 0.1])
def test_a_fixed_threshold_is_allowed_to_move_with_the_normaliser(budget):
    """By E/m beyond its tangent, which leaves 1/(2 + 200 E Σc/m²) of each square."""
    planted = Planted(KL(), fixed=True)
    at = position(statement_of(planted.problem), BEST, 1e-6)
    (point,), (terms,) = at.points, Inequality(at, [planted.weights], quick=False).sides
    c = point.side.trimming.curvatures(-point.margins, point.side.masses, terms.own_errors, budget)
    _, rows = terms.curves(budget)
    left = 1 / (2 + 200 * budget * c.sum() / planted.weights.sum() ** 2)
    assert_allclose(rows.T @ rows, left * scatter(point.side.rows, c, point.mean))


@pytest.mark.parametrize(
    ("X_p", "kind", "is_ray"),
    [
        ([1, 1, 9], dre.TrimmedProblem, True),  # only a trimmed row moves, and its loss falls for ever
        ([1, 1, 1], dre.TrimmedProblem, False),
        ([2, 2, 2], dre.ThresholdProblem, True),
        ([1, 1, 1], dre.ThresholdProblem, False),
    ],
)
@pytest.mark.parametrize("unit", [1e-3, 1])
def test_under_soft_trimming_a_level_direction_is_a_ray_if_it_moves_a_row(X_p, kind, is_ray, unit):
    problem = kind(unit * array(X_p), [unit, unit], 0.5, trimming=Soft(1))
    assert (checked_ray(statement_of(problem), array([1])) is not None) == is_ray


@pytest.mark.parametrize(("share", "slope"), [(0.75, 0), (0.875, 0.125), (0.75 - 2**-50, None)])
def test_the_most_that_a_bounded_ratio_reaches_is_judged_exactly(share, slope):
    problem = dre.TrimmedProblem([share], [0, 1], 1, divergence=Bounded(0.2, 1.5))
    found = checked_ray(statement_of(problem), array([1]))
    assert found is None if slope is None else found.slope == slope


def test_a_bounded_ratio_has_no_ray_along_a_constant():
    problem = dre.TrimmedProblem([0.1] * 3, [0.1] * 7, 1, divergence=Bounded(0.2, 1.5))
    assert checked_ray(statement_of(problem), array([1])) is None
