"""The bound's size, against the argument of docs/methods.md worked by hand.

A bound that covers one known error may still have lost the margin that another problem needs. So these tests hold it to
the argument's own figure. Where Φ is the curve ½ vᵀHv and δ is off by e, the pull is √2‖e‖ in H's norm, and the radius
is twice that. Where Φ is a kink s|v| and the slack is g, the radius is √(2g) and the spring s/(4√g).
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import eigvalsh, pinvh

import dre_cvx as dre
from dre_cvx._utils import SparseRows
from dre_cvx.kkt import bound, oracle, statement_of
from dre_cvx.kkt.arithmetic import position
from dre_cvx.kkt.bound import Inequality
from tests.kkt.planted import (
    AXES,
    RADIUS,
    array,
    form,
    judged,
    log_ratios,
    planted,
    sparsely,
    tilted,
    witness_at,
)

pytestmark = pytest.mark.filterwarnings("ignore::dre_cvx.DataWarning")
BEST, ERROR = array([0.3, -0.2, 0.1]), array([1, 2, -3])


def length(rows, matrix):
    return np.sqrt(np.einsum("...j,jk,...k", rows, matrix, rows))


def assert_curved(certificate, problem, best, error, H, rtol=2e-3):
    radius = RADIUS * 2 * np.sqrt(2) * AXES * length(error, H)
    inverse, centre = 2 * AXES**2 * pinvh(H), tilted(problem.Q, problem.b, best)[0]
    rows = np.vstack([problem.P[certificate.weights > 0], problem.Q]) - centre
    assert certificate.gap == pytest.approx(radius**2 / 2, rel=2 * rtol, abs=0)
    assert_allclose(certificate.delta_error, radius * np.sqrt(inverse.diagonal()), rtol)
    assert_allclose(certificate.log_ratio_error, radius * length(rows, inverse).max(), rtol)
    sizes = np.abs(log_ratios(problem, best))[np.r_[certificate.weights, problem.b] > 0].clip(1)
    assert_allclose(certificate.relative_error, (radius * length(rows, inverse) / sizes).max(), rtol)


@pytest.mark.parametrize("size", [1e-9, 3e-6])  # the quick bound, and the thorough one
@pytest.mark.parametrize(("l1", "l2"), [(0, 0), (0.3, 0), (0, 0.7), (0.4, 0.4)])
def test_a_smooth_maximum(l1, l2, size):
    penalty = dre.ElasticNet(2 * l1) if l1 and l2 else dre.L1(l1) if l1 else dre.L2(l2)
    problem, w = planted(BEST, penalty, l1 * np.sign(BEST) + 2 * l2 * BEST)
    H = tilted(problem.Q, problem.b, BEST)[1] + 2 * l2 * np.eye(3)
    assert_curved(judged(problem, BEST + size * ERROR, [w]), problem, BEST, size * ERROR, H)


def test_a_share_scales_the_curve():
    problem, w = planted(BEST, nu=0.6)
    H = 0.6 * tilted(problem.Q, problem.b, BEST)[1]
    assert_curved(judged(problem, BEST + 3e-6 * ERROR, [w]), problem, BEST, 3e-6 * ERROR, H)


@pytest.mark.parametrize("size", [1e-9, 3e-6])
def test_two_sides_add_their_curves(size):
    problem = dre.SymmetricProblem([0, 1, 1, 1], [0, 0, 0, 1], None)  # each side is greatest at log 9
    H, best = array([[2 * 3 / 16]]), np.log([9])
    assert_curved(judged(problem, best + size), problem, best, array([size]), H)


def test_a_custom_square_is_a_curve():
    P = array([[4, 1, 0], [1, 0.25, 0], [0, 0, 0]])
    problem, w = planted(BEST, slope=P @ BEST + 0.2)
    delta, custom = BEST + 3e-6 * ERROR, form([0.2] * 3, P=P, offset=7)
    found = judged(problem, delta, [w], witness=witness_at(delta, [w]), x=delta, custom=custom)
    assert_curved(found, problem, BEST, 3e-6 * ERROR, tilted(problem.Q, problem.b, BEST)[1] + P)
    assert found.objective == pytest.approx(
        problem.objective(delta) - delta @ P @ delta / 2 - 0.2 * sum(delta) - 7
    )


@pytest.mark.parametrize("best", [[3.0, 4.0], [-4.0, 3.0], [2.0, 0.0]])
def test_a_group_curves_across_its_direction(best):
    """With Q constant the group and a slight square are all that curve. The proof gives the group ‖h⊥‖²/4R."""
    best, unit = array(best), array(best) / np.linalg.norm(best)
    problem = dre.TrimmedProblem([0.5 * unit + 2e-3 * best], [[0, 0]], 1, dre.GroupL1(0.5, [[0, 1]]))
    l1 = statement_of(problem).l1[0]
    problem = dre.TrimmedProblem([l1 * unit + 2e-3 * best], [[0, 0]], 1, problem.penalty)
    across = np.eye(2) - np.outer(unit, unit)
    true, proved = (2e-3 * np.eye(2) + share * l1 * across / np.linalg.norm(best) for share in (1, 0.5))
    error = array([1e-6, 2e-6])
    found = judged(problem, best + error, l2=np.full(2, 1e-3))
    pull = AXES * length(true @ error, 2 * np.linalg.inv(proved))
    assert_allclose(
        found.delta_error, 2 * RADIUS * pull * AXES * np.sqrt(2 * np.linalg.inv(proved).diagonal()), 1e-3
    )


def test_a_groups_curve_is_not_trusted_far_out():
    problem = dre.TrimmedProblem([[1, 0]], [[0, 0]], 1, dre.GroupL1(1, [[0, 1]]))
    changes = {
        "l1": np.full(2, 0.8),
        "l2": np.full(2, 0.1),
    }  # δ* = (1, 0), and the radius along it is about 4 errors
    assert judged(problem, [1.25, 0], **changes).gap < np.inf
    assert judged(problem, [1.28, 0], **changes).gap == np.inf


def assert_kinked(certificate, slack, kink):
    assert certificate.gap == pytest.approx(RADIUS**2 * slack, rel=1e-4)
    assert certificate.delta_error[0] == pytest.approx(
        RADIUS * AXES * 4 * np.sqrt(2) * slack / kink, rel=1e-4
    )


@pytest.mark.parametrize("delta", [1e-3, -1e-3])
@pytest.mark.parametrize("pull", [0.3, -0.3])
def test_a_zero_under_l1_is_a_kink(delta, pull):
    problem = dre.TrimmedProblem([pull], [0], 1, dre.L1(0.8))
    assert_kinked(judged(problem, [delta], tol=0.1), -problem.objective([delta]), 0.5)


def test_a_group_at_zero_is_a_kink():
    problem = dre.TrimmedProblem([[0.3, 0.4]], [[0, 0]], 1, dre.GroupL1(2, [[0, 1]]))
    found = judged(problem, [1e-3, 0], tol=0.1)
    assert_kinked(found, -problem.objective([1e-3, 0]), statement_of(problem).l1[0] - 0.5)


@pytest.mark.parametrize("delta", [1e-3, -1e-3])
def test_rows_tied_under_a_share_are_a_kink(delta):
    """Their rooms are 0.2 and 0.1 about the row with the most, and are shared out as the threshold moves too."""
    problem = dre.TrimmedProblem([-2, 1], [0], 0.6)
    assert_kinked(
        judged(problem, [delta], [[0.2, 0.4]]), -problem.objective([delta]), 3 * 0.1 / np.sqrt(1.25)
    )


@pytest.mark.parametrize("delta", [1e-3, -1e-3])
def test_a_row_on_a_fixed_threshold_is_a_kink(delta):
    problem = dre.ThresholdProblem([2], [0], 1.0, dre.L1(1.5))  # min(2δ − 1, 0) − 1.5|δ| peaks at 1/2
    slack = problem.objective([0.5]) - problem.objective([0.5 + delta])
    assert_kinked(judged(problem, [0.5 + delta], [[0.75]]), slack, 2 * 0.25)


def test_a_constraint_is_a_kink():
    problem, at_most_one = dre.TrimmedProblem([3], [0], 1), form([0], [2], [2], [("nonneg", 1)])
    found = judged(problem, [0.999], witness=witness_at([0.999], [[1]], [1.5]), x=[0.999], custom=at_most_one)
    assert_kinked(found, 3e-3, 3)


def test_a_forms_own_variables_have_to_be_stationary_too():
    """R = min s² over s = δ, and the objective is 2δ − δ²."""
    problem, custom = (
        dre.TrimmedProblem([2], [0], 1),
        form([0, 0], [1, -1], [0], [("zero", 1)], [[0, 0], [0, 2]]),
    )
    for delta in (1, 1 + 1e-5, 0.99):
        found = judged(
            problem, [delta], witness=witness_at([delta] * 2, [[1]], [2], 1), x=[delta] * 2, custom=custom
        )
        assert abs(delta - 1) <= found.delta_error[0] <= 5 * abs(delta - 1) + 1e-6
        assert found.ok == (delta > 0.999)


@pytest.mark.parametrize("delta", [-30, -3, 0, 1, 1.2, 2, 5, 30])
def test_far_from_the_maximiser_a_bound_is_true_or_absent(delta):
    problem, best = dre.TrimmedProblem([0, 1, 1, 1], [0, 1], 1), np.log([3])
    found = judged(problem, [delta])
    assert found.delta_error[0] >= abs(delta - best[0])
    assert (
        found.log_ratio_error >= np.abs(log_ratios(problem, array([delta])) - log_ratios(problem, best)).max()
    )
    assert found.gap >= problem.objective(best) - problem.objective([delta])
    assert (found.gap < np.inf) == (delta in (1, 1.2))
    assert not found


def test_the_normaliser_drifts_by_no_more_than_the_gap_or_the_moves_allow():
    for ridge in (1e-4, 1, 300):
        problem, w = planted([0.4], dre.L2(ridge), 0.8 * ridge, nu=0.5, Q=array([[0], [1]]))
        found, mean = judged(problem, [0.402], [w]), tilted(problem.Q, problem.b, array([0.402]))[0]
        moves = found.delta_error * np.abs(np.r_[problem.P[w > 0, 0], problem.Q[:, 0]] - mean)
        heads = mean[0] - problem.Q[0, 0]
        drift = min(found.gap / 0.5, np.log(np.exp(moves[-2:]) @ [1 - heads, heads]))
        assert found.log_ratio_error - moves.max() == pytest.approx(drift, rel=1e-6)


@pytest.mark.parametrize("size", [1e-8, 1e-5, -0.3])
@pytest.mark.parametrize("error", [ERROR, ERROR * [1, 0, 1]])
def test_a_bound_is_carried_from_a_witness(error, size):
    problem, w = planted(BEST)
    delta = BEST + size * error
    found = judged(problem, delta, [w], witness=witness_at(BEST, [w]))
    errors = np.abs(log_ratios(problem, delta) - log_ratios(problem, BEST))
    for proved, truth in [
        (found.delta_error, np.abs(delta - BEST)),
        (found.gap, problem.objective(BEST) - problem.objective(delta)),
        (found.log_ratio_error, errors.max()),
        (found.relative_error, (errors / np.abs(log_ratios(problem, delta)).clip(1)).max()),
    ]:
        assert np.all(truth < proved)
        assert np.all(proved < truth + 1e-11)


def test_a_worse_witness_takes_nothing_off_the_gap():
    problem, w = planted(BEST)
    worse = BEST + 1e-4 * ERROR
    carried, there = judged(problem, BEST, [w], witness=witness_at(worse, [w])), judged(problem, worse, [w])
    assert there.gap < carried.gap < there.gap + 1e-12
    assert_allclose(carried.delta_error, there.delta_error + 1e-4 * np.abs(ERROR))
    assert carried.log_ratio_error > there.log_ratio_error


def test_collinear_columns_are_bounded_in_what_they_share():
    single = planted(BEST)[0]
    problem = dre.TrimmedProblem(
        *(np.c_[X, 3 * X[:, 0], 0 * X[:, 0]] for X in (single.P, single.Q)), 1, sample_weight_q=single.b
    )
    delta = BEST + 3e-6 * ERROR
    found, expected = judged(problem, np.r_[delta - [3, 0, 0], 1, 5]), judged(single, delta)
    assert found.free == ("x0", "x3", "x4")
    assert_allclose(found.delta_error[1:3], expected.delta_error[1:], 1e-4)
    assert_allclose([found.gap, found.log_ratio_error], [expected.gap, expected.log_ratio_error], 1e-4)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("mixed", [0, 1])
@pytest.mark.parametrize(("tilt", "level"), [(0, True), (1e-8, False), (-1e-8, False)])
def test_a_direction_that_nothing_holds_has_to_be_level(tilt, level, mixed, sparse):
    P, Q = array([[0, -3], [1, 1], [1, 1], [1, 1 + tilt]]), array([[0, 0], [1, 0]])
    turn = array([[1, mixed], [0, 1]])
    found = judged(dre.TrimmedProblem(P @ turn, Q @ turn, 1), [np.log(3), 0], sparse=sparse)
    assert found.ok == level
    assert found.log_ratio_error == found.relative_error == np.inf


@pytest.mark.parametrize(("l1", "level"), [(0.5, True), (0.5 + 1e-8, False)])
def test_the_penaltys_slope_counts_along_such_a_direction(l1, level):
    assert (judged(dre.TrimmedProblem([0.5], [0], 1, dre.L1(l1)), [2]).gap < np.inf) == level


def wide(penalty, slope_at_zero, l2=0.0, n=20):
    best = np.r_[BEST, np.zeros(101)]
    slope = np.where(best, 0.3 * np.sign(best) * bool(slope_at_zero), slope_at_zero) + 2 * l2 * best
    return *planted(best, penalty, slope, n=n), best


@pytest.mark.parametrize("size", [1e-10, 1e-7])
def test_columns_that_l1_holds_leave_the_others_bound_as_it_was(size):
    problem, w, best = wide(dre.L1(0.3), 0.1)
    found, H = (
        judged(problem, best + size * np.pad(ERROR, (0, 101)), [w]),
        tilted(problem.Q, problem.b, best)[1][:3, :3],
    )
    alone = 4 * RADIUS * AXES**2 * length(size * ERROR, H) * np.sqrt(np.linalg.inv(H).diagonal())
    assert_allclose(found.delta_error[:3], alone, 1e-3)
    assert found.delta_error[3:].max() < 1e-3 * alone.min()


@pytest.mark.parametrize("size", [1e-13, 1e-6])
def test_more_columns_than_rows_under_a_ridge(size):
    problem, w, best = wide(dre.L2(0.1), 0, 0.1, n=8)
    error = size * np.cos(np.arange(104))
    found, H = judged(problem, best + error, [w]), tilted(problem.Q, problem.b, best)[1] + 0.2 * np.eye(104)
    assert found.ok or size > 1e-9
    least = 4 * length(error, H) * np.sqrt(np.linalg.inv(H).diagonal())
    assert (least <= found.delta_error).all()
    assert size < 1e-9 or (found.delta_error <= 3 * least).all()


@pytest.mark.parametrize("quick", [True, False])
@pytest.mark.parametrize("n", [2, 3, 40])
def test_sparse_rows_give_no_more_curvature_than_there_is(n, quick, stays_sparse):
    """Two rows of equal weight give all of it."""
    Q = (np.arange(n) % 3 == 1)[:, None] * 2.0
    problem = dre.TrimmedProblem(Q, Q, 1)
    size = 1e-9 if quick else 1e-5
    dense, sparse = (judged(problem, [size], sparse=each).delta_error[0] for each in (False, True))
    assert dense * (1 - 1e-4) <= sparse <= dense * (1.001 if n == 2 else 2)


@pytest.mark.parametrize("size", [1e-10, 1e-7])
def test_many_rows_are_sampled_and_bounded_column_by_column(size):
    best = np.resize(BEST, 20) / 4
    problem, w = planted(best, n=2600)
    error, (mean, H) = size * np.cos(np.arange(20)), tilted(problem.Q, problem.b, best)
    found = judged(problem, best + error, [w])
    radius, rows = 4 * length(error, H), np.vstack([problem.P, problem.Q]) - mean
    least = radius * np.sqrt(np.linalg.inv(H).diagonal())
    assert (least <= found.delta_error).all()
    assert (found.delta_error <= 20 * least).all()
    assert radius * length(rows, np.linalg.inv(H)).max() <= found.log_ratio_error < 1e-4
    assert size > 1e-9 or found.log_ratio_error >= (np.abs(rows) @ found.delta_error).max()


@pytest.mark.parametrize(
    "build",
    [
        lambda p, q: dre.TrimmedProblem(p, q, 0.7, dre.ElasticNet(0.4)),
        lambda p, q: dre.ThresholdProblem(p, q, 0.2, dre.GroupL1(0.2, [[0, 1]])),
        lambda p, q: dre.TwoSidedProblem(p, q, 0.7, 0.7, dre.L1(0.1)),
    ],
)
def test_the_inequality_holds_for_any_weights_and_any_step(build, rng):
    problem = build(*rng.normal(size=(2, 10, 3)))
    at = position(statement_of(problem), BEST, 1e-6)
    weights = [np.full(10, 0.07)] * len(problem.rules)
    proof = Inequality(at, weights, quick=False)
    room = [
        at.value + proof.g + proof.r @ v - problem.objective(BEST + v) for v in rng.normal(0, 0.3, (12, 3))
    ]
    assert min(room) >= 0
    kept = sum(
        w @ (p.margins + p.threshold * bool(p.side.nu)) for w, p in zip(weights, at.points, strict=True)
    )
    assert proof.g == pytest.approx(kept - problem.replace(penalty=None).objective(BEST))


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("mixed", [0, 1])
@pytest.mark.parametrize(("tilt", "level"), [(1e-12, True), (1e-8, False)])
def test_being_level_is_relative_to_the_terms_in_any_unit(tilt, level, mixed, unit, sparse):
    P, Q = array([[0, -3], [1, 1], [1, 1], [1, 1 + tilt]]), array([[0, 0], [1, 0]])
    turn = unit * array([[1, mixed], [0, 1]])
    problem = dre.TrimmedProblem(P @ turn, Q @ turn, 1)
    assert (judged(problem, [np.log(3) / unit, 0], tol=1e-30, sparse=sparse).gap < np.inf) == level


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize(("tilt", "level"), [(1e-12, True), (1e-8, False)])
def test_so_it_is_where_only_the_penalty_sees_the_direction(tilt, level, unit):
    rows, delta = unit * array([[0, 0], [1, 1]]), np.full(2, np.log(0.65 / 0.35) / 2 / unit)
    problem = dre.TrimmedProblem(rows, rows, 1, sample_weight_p=[1, 3])
    assert (judged(problem, delta, tol=1e-30, l1=unit * array([0.1, 0.1 + tilt])).gap < np.inf) == level


def test_an_exact_ray_outranks_a_slope_that_counts_as_level():
    found = judged(dre.TrimmedProblem([-1, 1 + 1e-11], [0], 1), [0])
    assert found.failed == ("maximiser",)


def test_a_side_that_keeps_nothing_holds_nothing():
    found = judged(dre.ThresholdProblem([[5, 5], [6, 7]], [[0, 0], [1, 0], [0, 1]], 0.1), [-0.1, 1])
    assert found.free == ("x0", "x1")


def test_sparse_columns_that_are_only_nearly_collinear_are_not_free(stays_sparse):
    Q = array([[0, 0], [1, 1], [2, 2], [3, 3 + 1e-7]])
    at = position(sparsely(statement_of(dre.TrimmedProblem(Q, Q, 1))), np.zeros(2), 1e-6)
    assert Inequality(at, [np.full(4, 0.25)], quick=False).bound() is None


@pytest.mark.parametrize("excess", [-1e-9, 0, 1e-9, 1e-5, 0.5])
@pytest.mark.parametrize("grouped", [False, True])
def test_a_zero_at_the_edge_of_its_range_is_held_by_the_curves_alone(grouped, excess):
    """Under λ‖δ‖ + ‖δ‖²/2 the maximiser is the gradient's excess over λ."""
    pull = array([0.6, 0.8] if grouped else [1, 0])
    problem = dre.TrimmedProblem(
        [(1 + excess) * pull], [[0, 0]], 1, dre.GroupL1(1, [[0, 1]]) if grouped else None
    )
    found = judged(problem, [0, 0], l1=np.ones(2), l2=np.full(2, 0.5))
    assert found.delta_error[0] == pytest.approx(4 * RADIUS * AXES**2 * abs(excess), rel=1e-3, abs=1e-13)


def test_a_custom_slope_moves_the_range_of_a_zero():
    problem, at_zero = (
        dre.TrimmedProblem([1.5], [0], 1, dre.L1(1)),
        {"witness": witness_at([0], [[1]]), "x": [0]},
    )
    assert judged(problem, [0], custom=form([1]), **at_zero)
    assert not judged(problem, [0], custom=form([-1]), **at_zero)


def test_a_larger_group_curves_by_no_more_than_that():
    best = array([1, -2, 2])
    problem = dre.TrimmedProblem([best / 3 + 2e-3 * best], [[0, 0, 0]], 1, dre.GroupL1(1, [[0, 1, 2]]))
    across, error = (np.eye(3) - np.outer(best, best) / 9) / 3, 1e-7 * ERROR
    found = judged(problem, best + error, l1=np.ones(3), l2=np.full(3, 1e-3))
    inverse = 2 * np.linalg.inv(2e-3 * np.eye(3) + across / 2)
    least = 2 * length((2e-3 * np.eye(3) + across) @ error, inverse) * np.sqrt(inverse.diagonal())
    assert (least <= found.delta_error).all()
    assert (found.delta_error <= 2 * least).all()


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_the_bound_by_columns_covers_the_farthest_corner(unit, monkeypatch):
    monkeypatch.setattr(oracle, "_MANY_ENTRIES", 0)
    made = planted(BEST)[0]
    problem = dre.TrimmedProblem(unit * (made.P - 9), unit * (made.Q - 9), 1, sample_weight_q=made.b)
    found, mean = judged(problem, (BEST + 1e-11 * ERROR) / unit), tilted(problem.Q, problem.b, BEST / unit)[0]
    corners = (np.abs(np.vstack([problem.P, problem.Q])) + np.abs(mean)) @ (1 / problem.spread)
    assert_allclose(found.log_ratio_error, corners.max() * max(found.delta_error * problem.spread), 1e-3)


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_the_bound_by_columns_covers_the_one_by_rows_where_most_coefficients_are_zero(unit, monkeypatch, rng):
    P, Q = unit * rng.normal(size=(2, 150, 120))
    P[:, :3] += unit
    problem = dre.TrimmedProblem(P, Q, 1, dre.L1(0.4 * unit))
    delta = dre.solve(problem).delta
    by_columns = judged(problem, delta).log_ratio_error
    monkeypatch.setattr(oracle, "_MANY_ENTRIES", np.inf)
    assert 0 < judged(problem, delta).log_ratio_error < by_columns < 1e-6


def test_a_flat_objective_keeps_its_digits_about_the_heaviest_row():
    problem = dre.TrimmedProblem([0, 1], [0, 1], 1, sample_weight_p=[1e-15, 1])
    assert judged(problem, [np.log(1e15)]).log_ratio_error < 1e-9


@pytest.mark.parametrize(
    ("price", "turn", "tol", "ok"),
    [
        (1, 0, 1e-4, True),
        (1, 1e-4, 0.1, True),
        (1, 1e-2, 0.1, False),
        (0.999, 0, 1e-4, False),
        (0.999, 0, 1e-3, True),
    ],
)
def test_a_curved_cone_excuses_the_bound_only_near_a_stationary_witness(price, turn, tol, ok):
    """Within the unit ball, the first column pulls by a mere 1e-3, and the second not at all."""
    ball, x = form([0, 0], [[0, 0], [-1, 0], [0, -1]], [1, 0, 0], [("soc", 3)]), array([1 - 1e-6, 0])
    problem, delta = dre.TrimmedProblem([[1e-3, 1], [1e-3, -1]], [[0, 0]], 1), x - turn
    witness = witness_at(x, [[0.5, 0.5]], 1e-3 * price * array([1, -1, 0]))
    found = judged(problem, delta, tol=tol, witness=witness, x=delta, custom=ball, spread=np.ones(2))
    assert (found.ok, found.failed) == (ok, ())
    assert not ok or found.log_ratio_error == np.inf


def test_a_flat_cone_excuses_nothing():
    at_most_one, witness = form([0], [1], [1], [("nonneg", 1)]), witness_at([0.99], [[1]], [1])
    found = judged(
        dre.TrimmedProblem([1], [0], 1), [0.99], tol=0.1, witness=witness, x=[0.99], custom=at_most_one
    )
    assert (found.ok, found.failed) == (False, ())


@pytest.mark.parametrize(("weights", "level"), [([1, 2], True), ([2, 1], False)])
def test_rows_pull_along_a_free_direction_by_their_weights(weights, level):
    problem = dre.TrimmedProblem([-2, 1], [0], 1, sample_weight_p=weights)
    assert (judged(problem, [0]).gap < np.inf) == level


@pytest.mark.parametrize("offset", [0, 30])
def test_sparse_rows_claim_no_more_curvature_than_they_have(offset, rng, stays_sparse):
    rows, c = offset + rng.normal(size=(12, 2)), rng.uniform(1, 1.1, 12) * (np.arange(12) > 0)
    paired = np.asarray(bound._centred(SparseRows(rows, 1e9), c, None))
    scatter = c.sum() * np.cov(rows.T, aweights=c, ddof=0)
    shares = eigvalsh(paired.T @ paired, scatter)
    assert 0.1 < shares.min() <= shares.max() <= 1
