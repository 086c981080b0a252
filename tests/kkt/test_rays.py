"""`UnboundedError` is raised only with a proof."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

import dre_cvx as dre
from dre_cvx._utils import SparseRows
from dre_cvx.kkt import rays, statement_of
from dre_cvx.kkt.rays import checked_ray
from dre_cvx.problems import Rule
from tests.kkt.planted import array, form, judged
from tests.kkt.trials import trial


def ray(problem, direction, **changes):
    return checked_ray(replace(statement_of(problem), **changes), array(direction))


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


def test_a_single_level_column_is_found_without_a_linear_programme():
    problem = dre.TrimmedProblem([[0, 1], [1, 1]], [[0, 0], [1, 1], [0, 1]], 1)
    assert list(rays.find_ray(statement_of(problem), []).direction) == [0, 1]


def test_the_slope_is_for_a_unit_step_and_sums_over_the_sides():
    found = ray(
        dre.TwoSidedProblem([[5, 0], [6, 1], [9, 9]], [[0, 0], [1, 0], [-9, 0]], 0.5, 0.4, dre.L1(0.1)),
        [3, 4],
    )
    first, second = (15 - 3) / 3 + (22 - 3) / 6, (15 - 3) / 3 + 15 * (0.4 - 1 / 3)
    assert found.slope == pytest.approx((first + second - 0.7) / 5)
    assert found.direction == pytest.approx([0.6, 0.8])


@pytest.mark.parametrize("direction", [[0, 0], [1, np.nan], [np.inf, 0], [1, 1e-9], [-1, 0]])
def test_what_is_no_direction_or_meets_a_ridge_is_no_ray(direction):
    problem = dre.TrimmedProblem([[2, 0]], [[0, 0], [1, 0]], 1, dre.L2(1, factors=[0, 1]))
    assert ray(problem, [1, 0])
    assert ray(problem, direction) is None


@pytest.mark.parametrize(("short", "is_ray"), [(0, True), (1e-15, True), (1e-11, False)])
@pytest.mark.parametrize("problem", [dre.TrimmedProblem, dre.ThresholdProblem])
@pytest.mark.parametrize("signs", [[1, 1], [1, -1]])
@pytest.mark.parametrize("offset", [0, -0.2])
def test_a_lead_over_several_columns_is_level_only_within_its_rounding(offset, signs, problem, short, is_ray):
    P, Q = ((array(X) + offset) * signs for X in ([[0.3, 0.1 - short], [0.1, 0.3]], [[0, 0], [0.2, 0.2]]))
    found = ray(problem(P, Q, 1), signs)
    assert (found is not None) == is_ray


def test_a_lead_in_one_column_is_exact():
    assert ray(dre.TrimmedProblem([1 - 2e-16, 1], [-9, -7, -5, -1, 0, 1], 1), [1]) is None


def test_the_front_is_found_behind_an_offset():
    rows = array([[1e17, 0], [1e17, 1], [1e17, -1]])
    normaliser = statement_of(dre.TrimmedProblem([0], [0], 1)).sides[0].normaliser
    assert list(normaliser.foremost(rows, np.ones(3) / 3, np.ones(2))) == [0, 1, 0]


@pytest.mark.parametrize(("l1", "slope"), [(0.9, 0.1), (1, None), (1.1, None)])
def test_a_group_is_paid_for_and_never_taken_as_exactly_level(l1, slope):
    problem = dre.TrimmedProblem([[0.6, 0.8]], [[0, 0], [-1, -1]], 1, dre.GroupL1(1, [[0, 1]]))
    found = ray(problem, [3, 4], l1=np.full(2, float(l1)))
    assert found is None if slope is None else found.slope == pytest.approx(slope)


@pytest.mark.parametrize(
    ("price", "z", "slope"),
    [
        (1, [1, 1], 0.5),
        (1.5, [2, 2], 0),
        (1.6, [1, 1], None),
        (1, [1, 1 - 1e-11], None),
        (1, [1, 1 - 1e-15], 0.5),
    ],
)
@pytest.mark.parametrize(("sign", "unit"), [(1, 1), (-1, 1e-6)])
def test_a_forms_own_variables_are_paid_for(sign, unit, price, z, slope):
    size = form([0, price], unit * array([[1, -1], [-1, -1]]), [0, 0], [("nonneg", 2)])
    found = ray(dre.TrimmedProblem([2 * sign, 3 * sign], [0, sign], 1), z * array([sign, 1]), custom=size)
    assert found is None if slope is None else found.slope == pytest.approx(slope)


@pytest.mark.parametrize(
    ("z", "is_ray"), [([1, 1], True), ([1, 1 + 1e-15], True), ([1, 1 + 1e-11], False), ([1, 0], False)]
)
def test_a_ray_runs_only_where_a_square_is_flat(z, is_ray):
    square = form([0, 0, 0], P=[[9, -9, 0], [-9, 9, 0], [0, 0, 0]])
    assert (ray(dre.TrimmedProblem([2, 3], [0, 1], 1), [*z, 0], custom=square) is not None) == is_ray


@pytest.mark.parametrize(("t0", "is_ray"), [(0.7, True), (0.69, False)])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_loss_has_to_remain_at_the_end_of_the_ray(sign, t0, is_ray):
    found = judged(dre.ThresholdProblem([sign, sign, 3 * sign], [0, sign], t0), [40 * sign])
    assert (found.direction is not None) == is_ray


@pytest.mark.parametrize("delta", [0.0, 0.5, 3.0])
def test_a_hint_that_is_not_near_the_end_proves_no_loss(delta):
    stated = statement_of(dre.ThresholdProblem([1, 2], [0, 1], 0.69))
    assert rays.find_ray(stated, [array([delta])], [array([0.5, 0.5])]) is None


@pytest.mark.parametrize("far", [1, 1e300])
def test_an_oblique_face_is_found_from_a_point_near_the_supremum(far):
    """The hint runs off along (1, 3), and also has a part within the face, which is no ray."""
    problem = dre.TrimmedProblem(
        [[3, 0], [0, 1], [2.25, 0.25], [2, 5 * far]], [[0, 0], [3, 0], [0, 1], [1, 0]], 0.75
    )
    found = rays.find_ray(statement_of(problem), [array([10.3, 29.9])])
    assert (found.slope, found.direction @ [3, -1]) == pytest.approx((0, 0), abs=1e-12)


def test_a_square_bars_a_ray_in_either_sense():
    assert ray(dre.TrimmedProblem([-2, -3], [0, -1], 1), [-1], custom=form([0], P=[[1]])) is None


def test_level_rows_do_not_pay_for_a_penalty():
    problem = dre.TrimmedProblem([[1, 0]], [[0, 0], [1, 0]], 1, dre.L1(1e-20))
    assert ray(problem, [1, 0]) is None
    assert list(ray(problem.replace(penalty=None), [2, 0]).direction) == [1, 0]


@pytest.mark.parametrize(("short", "is_ray"), [(0, True), (2.0**-50, False)])
@pytest.mark.parametrize(("kept", "copies"), [(7, 1), (7, 3), (61, 1)])
def test_terms_that_cancel_are_summed_in_fractions(kept, copies, short, is_ray):
    """The kept leads are 1, …, 1 and 1 − kept, and two far rows are trimmed."""
    leads = np.tile([1 - short, *[1] * (kept - 2), 1 - kept, 900, 900], copies)
    problem = dre.TrimmedProblem(np.c_[leads, 0 * leads], [[0, 0], [-2, 1], [-1, -5]], kept / (kept + 2))
    assert (ray(problem, [1, 1]) is not None) == is_ray


def test_a_share_that_is_no_short_fraction_is_taken_as_it_is():
    problem = dre.TrimmedProblem([-1, 1, 1], [0, -1], 2 / 3 - 1e-14)
    assert ray(problem, [1]) is None
    assert ray(problem.replace(nu=2 / 3), [1])


@pytest.mark.parametrize(
    ("offset", "gain", "shown"), [(0, 2.0**-40, 0), (0, 2.0**-30, 1), (2**20, 2.0**-30, 0)]
)
def test_a_slope_within_its_rounding_is_shown_as_none(offset, gain, shown):
    problem = dre.TrimmedProblem(
        [[offset - 1, -offset], [offset + 1 + gain, -offset]], [[0, 0], [-1, 0], [-2, 0]], 1
    )
    assert ray(problem, [1, 1]).slope == pytest.approx(shown * gain / 2 / np.sqrt(2), rel=1e-9, abs=0)


def test_beside_a_share_a_threshold_without_a_loss_gains_nothing():
    """The share's rows are level, and the other side has no loss left from δ = 1 on. So there are maximisers."""
    mixed = type("Mixed", (dre.TrimmedProblem,), {"rules": (Rule(nu=2 / 3), Rule(t0=0.1))})
    problem = mixed([0, 0, 5], [0], 2 / 3)
    assert problem.objective([1]) == problem.objective([100]) == 0
    assert ray(problem, [1]) is None


def loss_must_fall(problem, hint, weights):
    return rays._loss_must_fall(statement_of(problem), np.eye(len(hint))[0], array(hint), [array(weights)])


@pytest.mark.parametrize(("t0", "hint"), [(0.69, -40), (np.log(2) - 1e-7, 40)])
def test_no_loss_is_claimed_where_none_remains(t0, hint):
    assert not loss_must_fall(dre.ThresholdProblem([1, 1], [0, 1], t0), [hint], [0, 0])


@pytest.mark.parametrize(("excess", "remains"), [(-1e-4, False), (0.1, True)])
def test_a_loss_that_another_coefficient_can_remove_is_not_the_rays(excess, remains):
    problem = dre.ThresholdProblem([[1, 1], [1, -1]], [[1, 1], [1, -1], [0, 0]], np.log(1.5) + excess)
    assert loss_must_fall(problem, [40, 1e-3], [0.5, 0.5] if remains else [0.25, 0.25]) == remains


def test_nor_is_one_claimed_from_a_hint_that_is_short_of_the_end():
    """The bound has to hold for every δ as good as the hint, and those have too much room."""
    problem = dre.ThresholdProblem([[1, 1], [1, -1]], [[1, 1], [1, -1], [0, 0]], np.log(1.5) + 0.01)
    assert loss_must_fall(problem, [40, 0], [0.5, 0.5])
    assert not loss_must_fall(problem, [5, 0], [0.5, 0.5])


def test_under_a_threshold_custom_terms_get_no_ray():
    stated = replace(statement_of(dre.ThresholdProblem([1, 1], [0, 1], 0.7)), custom=form([0]))
    assert rays.find_ray(stated, [array([40])], [array([0.5, 0.5])], complete=lambda v: v) is None


@pytest.mark.parametrize("sign", [1, -1])
def test_a_hint_is_sharpened_onto_an_oblique_face(sign):
    units = array([sign * 1e4, 1e-3, 1])
    P, Q = (
        units * (array(X) + 1)
        for X in ([[3, 0, 0], [0, 1, 1]], [[0, 0, 1], [3, 0, 0], [0, 1, 1], [3, 0, 1], [0, 1, 0]])
    )
    found = rays.find_ray(statement_of(dre.TrimmedProblem(P, Q, 1)), [array([1e4, 3e4 + 1e-3, 1]) / units])
    assert found.direction * units / (found.direction[0] * units[0]) == pytest.approx([1, 3, 0])


@pytest.mark.parametrize("signs", [[1, 1], [-1, -1]])
def test_a_far_fronts_rounding_counts_towards_a_level_lead(signs):
    P, Q = array([[-1000 - 1e-10, -1000]]), array([[-1000, -1000], [-3000, -3000], [-5000, -5000]])
    assert ray(dre.TrimmedProblem(P * signs, Q * signs, 1), signs).slope == 0


@pytest.mark.parametrize(("short", "is_ray"), [(0, True), (2.0**-50, False)])
def test_the_front_is_exact_too(short, is_ray):
    problem = dre.TrimmedProblem([[0, 0], [2 - short, 0]], [[1, 0], [-9, -9]], 1)
    assert (ray(problem, [1, 0.5]) is not None) == is_ray


@pytest.mark.parametrize("sign", [1, -1])
def test_a_single_column_is_named_among_many_rays(sign):
    problem = dre.TrimmedProblem(
        [[0, 5 * sign, 1], [1, 6 * sign, 1]], [[0, 0, 0], [2, sign, 2]], 1, dre.L2(1, factors=[0, 0, 1])
    )
    assert list(rays.find_ray(statement_of(problem), [array([0.1, sign, 0])]).direction) == [0, sign, 0]


def test_a_hints_minor_entries_may_be_what_makes_it_a_ray():
    """The first two columns differ by 1e-7 of their size, and that difference plus the third parts the samples."""
    turn = array([[1, 1, 0], [0, 1e-7, 0], [0, 0, 1]])
    P, Q = array([[0, 1, 1], [1, 1, 1]]) @ turn, array([[-1, 3, -2], [2, -2, 3], [0, 0, 0]]) @ turn
    assert rays.find_ray(statement_of(dre.TrimmedProblem(P, Q, 1)), [array([-1e7, 1e7, 1])]).slope > 0


def test_the_search_ends_quietly_where_sparse_rows_have_no_room_to_be_dense(stays_sparse):
    stated = statement_of(dre.TrimmedProblem([[1, 0], [0, 1]], [[0, 0], [3, 0], [0, 3]], 1))
    sides = [side.mapped(lambda X: SparseRows(X, limit=1)) for side in stated.sides]
    assert rays.find_ray(replace(stated, sides=sides), []) is None


@pytest.mark.parametrize("faint", [1e-21, 1e-15])
@pytest.mark.parametrize("sentinel", [1e9, 1e225])
@pytest.mark.parametrize("length", [1e-9, 1, 1e9])
def test_collinear_columns_do_not_hide_what_a_faint_entry_does(faint, sentinel, length):
    """The maximiser is near 0. Along the direction, only the sentinel moves by more than the others' rounding."""
    rows = [[x, y, 2 * x] for x in (1, 2) for y in (-1, 0, 1)]
    problem = dre.TrimmedProblem(rows, [*rows, [0, -sentinel, 0]], 1)
    assert ray(problem, length * array([-2, faint, 1])) is None


def test_nor_do_two_faint_entries_hide_each_other():
    """The two columns always sum to 0, but the direction moves their difference."""
    rows = [[x, y, -y, 2 * x] for x in (1, 2) for y in (-1, 0, 1)]
    problem = dre.TrimmedProblem(rows, [*rows, [0, -1e225, 1e225, 0]], 1)
    assert ray(problem, [-2, 1e-21, -1e-21, 1]) is None


@pytest.mark.parametrize("index", [50839, 51714, 55578, 59879])
def test_a_sentinel_that_alone_parts_collinear_columns_has_a_ray(index):
    assert trial(index)[1] == ["unbounded"]


@pytest.mark.parametrize("order", [[0, 1, 2], [1, 0, 2], [0, 2, 1]])
def test_nor_do_they_hide_which_reference_row_is_foremost(order):
    """The numerator lies inside the denominator's hull, so there is a maximiser."""
    P, Q = array([[0, 0.5, 0]]), array([[0, 0, 0], [1, 1, 2], [-1, 1, -2]])
    assert ray(dre.TrimmedProblem(P[:, order], Q[:, order], 1), array([-2, 1e-21, 1])[order]) is None
