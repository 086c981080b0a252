"""Each residual and each field of a certificate, against its definition worked by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

import dre_cvx as dre
from dre_cvx.kkt import Overflow, statement_of
from dre_cvx.kkt.arithmetic import last_kept, position, score
from dre_cvx.kkt.certificate import rounded_up
from dre_cvx.kkt.losses import curve_of
from dre_cvx.problems import Rule
from tests.kkt.planted import array, form, judged, log_ratios, planted, tilted, witness_at

pytestmark = pytest.mark.filterwarnings("ignore::dre_cvx.DataWarning")
LOG_3 = np.log([3])
COIN = dre.TrimmedProblem([0, 1, 1, 1, 50], [0, 1], 0.8)  # δ* = log 3


def test_the_normaliser_is_scipys(rng):
    scores, masses = rng.normal(900, 3, 9), rng.dirichlet(np.ones(9))
    log_normaliser, _, ratios, u = curve_of(dre.losses.KL(), 1).tilt(scores, masses)
    assert log_normaliser == pytest.approx(logsumexp(scores, b=masses), rel=1e-15)
    assert_allclose(ratios, scores - log_normaliser)
    assert_allclose(u, softmax(scores + np.log(masses)))


@pytest.mark.parametrize("light", [0.5, 1e-2, 1e-6])
def test_the_normaliser_rises_by_at_least_its_curvatures(light):
    """The bound on each row is reached in the limit of a small move, and of a light row that falls far."""
    u, shares = array([light, 1 - light]), []
    for move in np.outer([1, -1], np.geomspace(1e-2, 1e3, 12)).ravel():
        y = move * (array([1, 0]) - light)
        if (rise := np.log1p(u @ (np.expm1(y.clip(max=700)) - y))) < 20:
            shares.append(curve_of(dre.losses.KL(), 1).curvatures(0 * u, u, 0 * u, rise) @ y**2 / rise)
    assert 0.98 < max(shares) <= 1


@pytest.mark.parametrize(
    ("masses", "share", "last"),
    [
        ([1] * 10, 0.1, 0),
        ([1] * 10, 0.3, 2),
        ([1] * 10, 0.3 + 1e-10, 3),
        ([1] * 10, 0.1 * 7, 6),
        ([1] * 10, 1, 9),
        ([1, 2, 3, 4], 0.3, 1),
        ([1, 2, 3, 4], 0.3 + 1e-10, 2),
        ([1, 2, 3, 4], 0.99, 3),
        ([1, 1, 1e-20], 1, 2),
    ],
)
def test_the_last_kept_row(masses, share, last):
    assert last_kept(np.arange(len(masses))[::-1], array(masses)[::-1] / sum(masses), share) == last


def test_the_conditions_on_the_weights():
    problem = dre.TrimmedProblem([1, 2, 3, 4, 9], [0], 0.5, sample_weight_p=[1, 1, 1, 1, 0])
    found = judged(problem, [2], [[0.3, 0.1, 0.2, -0.02, 0.01]])
    assert found.residuals["mass"] == pytest.approx(0.09 / 0.5)
    assert found.residuals["bounds"] == pytest.approx((0.05 + 0.02 + 0.01) / 0.5)
    assert found.residuals["complementarity"] == pytest.approx(0.2 * 2 / (0.5 + 0.25 * 2 + 0.1 * 4 + 0.2 * 6))
    assert (found.objective, found.threshold) == (1.5, 4)
    assert_array_equal(found.weights, [0.3, 0.1, 0.2, -0.02, 0.01])
    below = judged(problem, [-2], [[0.1, 0, 0.25, 0.1, 0]]).residuals
    assert below["mass"] == pytest.approx(0.1)
    assert below["complementarity"] == pytest.approx((0.1 * 4 + 0.15 * 2) / (0.5 + 0.2 + 1.5 + 0.8))


def test_each_side_answers_for_its_own_weights():
    problem = dre.TwoSidedProblem([1, 2], [0, 3], 0.5, 0.8)
    found = judged(problem, [1], [[0.5, 0], [0.6, 0.3]])
    assert found.residuals["mass"] == pytest.approx(0.1 / 0.8)
    assert found.residuals["bounds"] == pytest.approx(0.1 / 0.8)
    assert found.objective == pytest.approx(problem.objective([1]))
    assert found.threshold_q == pytest.approx(-logsumexp([-1, -2], b=0.5))
    assert_array_equal(found.weights_q, [0.6, 0.3])
    assert (list(found.places), list(found.places_q)) == ([0, 1], [0, -1])
    assert "Denominator rows below, on and above their threshold, 1.38: 1, 1, 0." in repr(found)


def test_a_fixed_threshold_has_no_mass_to_meet():
    problem = dre.ThresholdProblem([0, 1, 5], [0, 1], 0.5, dre.ElasticNet(0.3))
    found = judged(problem, [0.7])
    assert list(found.residuals) == ["bounds", "complementarity", "stationarity", "gap"]
    assert (found.threshold, found.weights_q, found.threshold_q) == (0.5, None, None)
    assert found.objective == pytest.approx(problem.objective([0.7]))
    assert found.log_normaliser == pytest.approx(logsumexp([0, 0.7], b=0.5))


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("miss", [1e-10, 1e-7, 0.01])
def test_stationarity_is_relative_to_the_spread_or_the_terms(miss, sparse):
    delta = array([0.2, -0.1])
    Q = np.c_[np.arange(20.0) % 5, np.r_[np.arange(19) / 100, -30]]
    problem, w = planted(delta, slope=array([0, -miss]), nu=0.8, Q=Q)
    mean, u = tilted(Q, problem.b, delta)[0], softmax(Q @ delta + np.log(problem.b))
    spread, terms = 0.8 * problem.spread[1], (w @ abs(problem.P - mean) + 0.8 * u @ abs(Q - mean))[1]
    found = judged(problem, delta, [w], sparse=sparse)
    assert terms > 1.1 * spread
    assert found.residuals["stationarity"] == pytest.approx(
        miss / (spread if miss < 1e-9 else terms), rel=1e-3, abs=0
    )
    assert found.worst_feature == "x1"
    assert ("Stationarity fails most in x1." in repr(found)) == (miss > 1e-6)


def test_a_ridge_sets_the_scale_where_it_is_the_larger():
    found = judged(dre.TrimmedProblem([1], [0], 1, dre.L2(100)), [0])
    assert found.residuals["stationarity"] == pytest.approx(1 / 10)


@pytest.mark.parametrize(("pull", "passes"), [(0.999, True), (1, True), (1.0001, False), (-1.0001, False)])
@pytest.mark.parametrize("grouped", [False, True])
def test_zero_is_stationary_within_the_penaltys_ball(grouped, pull, passes):
    rows = pull * array([[0.6, 0.8] if grouped else [0.6, 1]]) + [[-1, -1], [1, 1]]
    problem = dre.TrimmedProblem(
        2 * rows, [[-1, -1], [1, 1], [1, -1], [-1, 1]], 1, dre.GroupL1(1, [[0, 1]]) if grouped else None
    )
    found = judged(problem, [0, 0], l1=np.full(2, 2.0))
    assert ("stationarity" not in found.failed) == found.ok == passes
    assert found.log_normaliser == 0


@pytest.mark.parametrize(("delta", "counts_as_zero"), [(0.9e-6, True), (1.1e-6, False)])
def test_a_coefficient_within_the_tolerance_counts_as_zero(delta, counts_as_zero):
    problem = dre.TrimmedProblem([-40, 40], [-40, 40], 1, dre.L1(1))
    assert ("stationarity" not in judged(problem, delta / problem.spread).failed) == counts_as_zero


def test_the_gap_is_relative_to_the_kept_log_ratios():
    found = judged(COIN, LOG_3 + 0.01)
    size = 0.8 + found.weights @ np.abs(log_ratios(COIN, LOG_3 + 0.01)[:5])
    assert found.residuals["gap"] == pytest.approx(found.gap / size)


@pytest.mark.parametrize("ties", [0, 2, 4])
def test_least_squares_finds_the_weights_from_delta_alone(ties):
    delta = array([0.3, -0.2, 0.1])
    problem, w = planted(delta, dre.L2(0.1), 0.2 * delta, 0.6, ties=ties)
    for error in (0, 1e-11):
        found = judged(problem, delta + error)
        assert found.ok
        assert_allclose(found.weights, w, atol=1e-6)
        if ties:
            assert_array_equal(found.places, np.sign(0.025 - w))
            assert [len(found.below), len(found.on), len(found.above)] == [12 - ties / 2, ties, 8 - ties / 2]


@pytest.mark.parametrize(("shift", "optimal"), [(0.3, True), (0.5, False)])
@pytest.mark.parametrize(
    "build", [dre.TrimmedProblem, lambda p, q, nu: dre.TrimmedProblem(p, q, nu, dre.L1(0.01))]
)
def test_weights_at_their_bounds_come_from_a_solver(build, shift, optimal):
    """The lowest 0.6 of the rows have a mean of shift − 0.4."""
    found = dre.certify(build(np.linspace(-1, 1, 5) / 1.25 + shift, [-1, 1], 0.6), [0])
    assert found.ok == optimal
    assert found.weights.sum() == pytest.approx(0.6, abs=1e-11)


@pytest.mark.parametrize("missing", [1e-7, -1e-7])
def test_weights_whose_mass_is_a_little_off_are_put_right_for_the_proof(missing):
    found = judged(COIN.replace(nu=0.7), np.log([2.5]), [[0.2, 0.17, 0.17, 0.16 - missing, 0]])
    assert found.ok
    assert found.log_ratio_error < 1e-12


def test_weightless_rows_have_no_weight_and_no_place():
    problem = dre.TrimmedProblem(
        [7, 0, 1, 1, 1, 50], [0, 1e300, 1], 0.8, sample_weight_p=[0, 1, 1, 1, 1, 1], sample_weight_q=[1, 0, 1]
    )
    found = judged(problem, LOG_3)
    assert found.ok
    assert_allclose(found.weights, [0, 0.2, 0.2, 0.2, 0.2, 0])
    assert [list(rows) for rows in (found.below, found.on, found.above)] == [[1], [2, 3, 4], [5]]


def test_an_overflow_is_refused():
    with pytest.raises(Overflow):
        judged(COIN.replace(penalty=dre.L2(1)), [1e200])


AT_MOST_ONE = form([0], [2], [2], [("nonneg", 1)])


@pytest.mark.parametrize(
    ("delta", "x", "at"), [(1, 1, 1), (1.01, 1.01, 1), (1.01, 1, 1), (1, 1, 1.01), (0.99, 1, 1)]
)
def test_a_violated_constraint_fails_wherever_it_is_seen(delta, x, at):
    problem = dre.TrimmedProblem([3], [0], 1)
    found = judged(problem, [delta], witness=witness_at([at], [[1]], [1.5]), x=[x], custom=AT_MOST_ONE)
    unit, worst = 1 / problem.spread[0], max(x, at)
    expected = max((worst - 1) / (unit + worst + 1), abs(delta - x) / (unit + delta))
    assert found.residuals["constraints"] == pytest.approx(expected)
    assert found.ok == (found.gap < np.inf) == (expected == 0)


@pytest.mark.parametrize("witness", [None, witness_at([1], [[1]], [1.5])])
def test_custom_terms_without_their_evidence_are_unchecked(witness):
    found = judged(dre.TrimmedProblem([3], [0], 1), [1], witness=witness, custom=AT_MOST_ONE)
    assert (
        found.verdict
        == "NOT certified: could not check the custom terms, for which the solver found no multipliers"
    )
    assert (found.failed, found.gap, list(found.delta_error)) == ((), np.inf, [np.inf])


def test_a_multiplier_of_the_wrong_sign_proves_nothing():
    problem = dre.TrimmedProblem([-3], [0], 1)
    assert not judged(problem, [1], witness=witness_at([1], [[1]], [-1.5]), x=[1], custom=AT_MOST_ONE)


@pytest.mark.parametrize(("error", "ok"), [(3.1e-4, True), (3.4e-4, False)])
def test_the_limit_on_the_log_ratios_is_a_thousandth(error, ok):
    """The row at 0 is 3/4 from the mean, and the bound is a little over 4 errors."""
    found = judged(dre.TrimmedProblem([0, 1, 1, 1], [0, 1], 1), LOG_3 + error, tol=0.1)
    assert (found.ok, found.failed) == (ok, ())
    flat = "NOT certified: could not check that δ is near the maximiser: the objective is so flat that the log-ratios"
    assert found.verdict == ("certified: log-ratios within 1e-3" if ok else f"{flat} may be off by 2e-3")
    assert ["accuracy", "ok" if ok else "FAILS"] in [line.split()[:3:2] for line in repr(found).splitlines()]
    assert (["maximiser", "ok"] in [line.split()[:2] for line in repr(found).splitlines()]) == ok


@pytest.mark.parametrize(
    ("far", "weight", "counts"),
    [(1e3, 1e-9, True), (1e5, 1e-9, False), (1e5, 1e-6, True), (-1e5, 1e-9, False)],
)
@pytest.mark.parametrize("sample", [0, 1])
def test_only_a_row_that_is_both_far_and_light_is_left_out_of_the_bound(sample, far, weight, counts):
    rows, weights = [[0, 1, 0, 1], [0, 1, 0, 1]], [[1, 1, 1, 1], [1, 1, 1, 1]]
    rows[sample], weights[sample] = [*rows[sample], far], [1, 1, 1, 1, 4 * weight]
    found = judged(
        dre.TrimmedProblem(*rows, 1, dre.L1(1), sample_weight_p=weights[0], sample_weight_q=weights[1]),
        [1e-12],
    )
    assert (found.log_ratio_error > 100 * found.delta_error[0]) == counts


def marks(certificate):
    """The table's verdict on each condition."""
    rows = (line.split() for line in repr(certificate).splitlines() if line.startswith("  "))
    return {row[0]: mark for row in rows for mark in ("ok", "FAILS") if mark in row[1:3]}


def test_a_rejection_names_what_fails():
    off = judged(COIN, 1.01 * LOG_3, [[0.2, 0.2, 0.2, 0.2, 0]])
    sizes = [f"{name} fails at {off.residuals[name]:.1e}" for name in ("stationarity", "gap")]
    assert off.verdict == "NOT certified: " + "; ".join(sizes)
    assert [name for name, mark in marks(off).items() if mark == "FAILS"] == [
        "stationarity",
        "gap",
        "accuracy",
    ]
    assert "Numerator rows below, on and above the threshold t = 0.4082: 1, 3, 1." in repr(off)


def test_no_maximiser_is_a_failure_with_no_accuracy():
    found = judged(dre.TrimmedProblem([1, 1], [0, 1], 1), [40])
    assert found.verdict == "NOT certified: there is no maximiser"
    assert (marks(found)["maximiser"], marks(found).get("accuracy")) == ("FAILS", None)


def test_huge_log_ratios_are_bounded_relatively():
    found = judged(dre.TrimmedProblem([3e6], [0], 1, dre.L2(1)), [1.5e6])
    assert found.verdict.startswith("certified: log-ratios within a relative")


def test_a_level_objective_has_no_bound():
    found = judged(dre.TrimmedProblem([-1, 1], [0], 1), [2])
    assert found.verdict.startswith(
        "certified optimal, but no bound on the log-ratios is known; the coefficients of x0"
    )


def test_one_free_row_is_enough_to_lose_the_bound():
    assert judged(dre.TrimmedProblem([-1, 0, 1], [0], 1), [2]).log_ratio_error == np.inf


@pytest.mark.parametrize(("bound", "shown"), [(0.0, "0"), (1.01e-7, "2e-7"), (0.5, "5e-1"), (9.1, "1e+1")])
def test_a_bound_is_shown_rounded_up(bound, shown):
    assert rounded_up(bound) == shown


@pytest.mark.parametrize("n", [7, 10, 49])
def test_the_ratio_at_zero_is_exactly_one(n):
    assert judged(dre.TrimmedProblem([0], np.arange(n), 1), [0]).log_normaliser == 0


def test_a_share_beside_a_threshold_still_has_its_mass_checked():
    mixed = type("Mixed", (dre.TrimmedProblem,), {"rules": (Rule(nu=0.5), Rule(t0=1))})
    found = judged(mixed([0, 1], [0, 1], 0.5), [0], [[0.2, 0.2], [0.6, 0.5]])
    assert (found.residuals["mass"], found.residuals["bounds"]) == pytest.approx((0.2, 0.1))


@pytest.mark.parametrize(
    ("given", "expected"),
    [([0.2, 0.1, 0.15, 0, 0], [0.2, 0.15, 0.2, 0, 0]), ([0.2, 0.2, 0.05, 0.2, 0], [0.2, 0.15, 0, 0.2, 0])],
)
def test_mass_is_put_right_from_the_threshold_outwards(given, expected):
    point = score(statement_of(dre.TrimmedProblem([0, 2, 3, 5, 9], [0], 0.55)).sides[0], np.ones(1))
    assert_allclose(point.with_exact_mass(array(given)), expected, atol=1e-16)


@pytest.mark.parametrize("sign", [1, -1])
def test_huge_scores_widen_the_scale_by_their_last_digits(sign):
    problem = dre.TrimmedProblem([[3 * sign, 3]], [[2 * sign, 2]], 1)
    at = position(statement_of(problem), array([-1e12, -1e12]), 1e-6)
    blur = 16 * 2.0**-52 * np.abs(problem.Q[0]).sum() * 1e12
    assert at.stationarity([np.ones(1)]) == pytest.approx(1e-6 / blur)


def test_the_worst_move_to_feasibility_counts():
    free, x = form([0, 0]), array([-2.5, 1])
    found = judged(
        dre.TrimmedProblem([[0, 0]], [[0, 0]], 1), [-2, 1], witness=witness_at(x, [[1]]), x=x, custom=free
    )
    assert found.residuals["constraints"] == pytest.approx(0.5 / 3)


def test_a_row_close_to_the_threshold_is_on_it_if_its_weight_says_so():
    rows = array([-1, -5e-6, -5e-6, -5e-10, 0, 0, 5e-6, 5e-6, 2e-5, 1])
    found = judged(
        dre.TrimmedProblem(rows, [0], 0.5), [1], [array([1, 1, 0.9, 1, 0, 1, 0.05, 0, 0.05, 0]) / 10]
    )
    assert list(found.places) == [-1, -1, 0, 0, 0, 0, 0, 1, 1, 1]


def proved_error(problem, delta, weights, **options):
    """The largest distance from the mean among the rows that count, as the bound shows it."""
    found = judged(problem, delta, weights, **options)
    return found.log_ratio_error / found.delta_error[0]


@pytest.mark.parametrize("unit", [1e-3, 1e3])
@pytest.mark.parametrize(("far", "counts"), [([9e3, 0], True), ([2e4, 0], False), ([2e4, 9e3], False)])
def test_a_light_row_is_far_by_its_farthest_column(far, counts, unit):
    rows = unit * array([[0, 0], [0, 0], far]) - 4e3 * unit
    problem = dre.TrimmedProblem(rows[:2], rows, 1, dre.L1(unit), sample_weight_q=[1, 1, 1e-9])
    stated = statement_of(problem)
    sides = [side.mapped(lambda X: X - problem.Q[0] + 4e3 * unit) for side in stated.sides]
    error = proved_error(problem, [1e-12 / unit, 0], None, spread=np.full(2, unit), sides=sides)
    assert (error > 100 * unit) == counts


@pytest.mark.parametrize(("weight", "counts"), [(7e-8, True), (3e-8, False)])
def test_in_a_large_sample_a_light_row_has_to_be_lighter(weight, counts):
    Q, b = np.r_[np.zeros(19_999), 1e5], np.r_[np.ones(19_999), 2e4 * weight]
    problem = dre.TrimmedProblem([0], Q, 1, dre.L1(1), sample_weight_q=b)
    assert (proved_error(problem, [1e-12], [[1]], spread=np.ones(1)) > 1e4) == counts


def test_a_denominator_row_counts_though_its_weight_underflows():
    problem = dre.TrimmedProblem([1], [0, -100], 1, dre.L2(0.05))
    assert proved_error(problem, [10 + 1e-9], [[1]]) == pytest.approx(100, rel=1e-3)


def test_with_two_sides_a_trimmed_numerator_row_counts_for_the_other_normaliser():
    problem = dre.TwoSidedProblem([1, 1, 1, 500], [0, 0], 0.75, 1, dre.L2(0.0875))
    assert proved_error(problem, [10 + 1e-9], [[0.25, 0.25, 0.25, 0], [0.5, 0.5]]) == pytest.approx(
        500, rel=1e-3
    )


def test_and_a_light_denominator_row_counts_if_the_other_side_keeps_it():
    problem = dre.TwoSidedProblem([1], [0, -1e5], 1, 1, dre.L2(2500.1))
    assert proved_error(problem, [10 + 1e-9], [[1], [0.5, 0.5]], spread=np.ones(1)) == pytest.approx(
        1e5, rel=1e-3
    )


@pytest.mark.parametrize("other", [0, 1e-9])
def test_a_row_that_only_the_candidate_keeps_counts(other):
    problem, weights = (
        dre.TrimmedProblem([[1, 0], [2, 0], [900, 0]], [[0, 0]], 2 / 3, dre.L2(1)),
        [[1 / 3, 1 / 3, 0]],
    )
    witness = witness_at([0.5, 0], weights)
    assert proved_error(problem, [-0.5, other], weights, witness=witness) == pytest.approx(900)
    assert proved_error(problem, [0.6, other], weights, witness=witness) == pytest.approx(2)


def test_and_so_does_a_sentinel_that_only_the_candidate_weighs():
    problem = dre.TrimmedProblem([0], [0, 1e5], 1, dre.L1(1), sample_weight_q=[1, 1e-9])
    found = judged(problem, [1e-4], [[1]], witness=witness_at([0], [[1]]), spread=np.ones(1))
    assert found.log_ratio_error == pytest.approx(10, rel=1e-3)


@pytest.mark.parametrize(("sample", "size"), [("p", 1), ("q", 200)])
def test_only_a_light_denominator_row_borrows_the_kept_rows_median(sample, size):
    """The light row is at (0, 50), with a log-ratio of 0. The kept rows' are 100, 200 and 300."""
    rows = {"p": [[10, 0], [20, 0], [30, 0], [900, 0], [900, 0], [900, 0]], "q": [[0, 0]]}
    weights = {name: np.ones(len(X)) for name, X in rows.items()}
    rows[sample], weights[sample] = [*rows[sample], [0, 5e3]], np.r_[weights[sample], 1e-18]
    problem = dre.TrimmedProblem(
        *rows.values(), 0.5, dre.L2(0.5), sample_weight_p=weights["p"], sample_weight_q=weights["q"]
    )
    found = judged(problem, [10, 1e-9], [problem.a * (problem.P[:, 0] < 100)], spread=np.ones(2))
    assert found.log_ratio_error / found.relative_error == pytest.approx(size, rel=1e-3)


def test_that_numerator_row_counts_where_it_has_weight_there_too():
    problem = dre.TwoSidedProblem([1, 1, 1, 500], [0, 0], 0.75, 1, dre.L1(900))
    assert proved_error(problem, [1e-12], [[0.25, 0.25, 0.25, 0], [0.5, 0.5]]) == pytest.approx(500, rel=1e-3)


def test_the_denominators_trimmed_rows_are_counted():
    assert "threshold, -3: 0, 1, 2." in repr(judged(dre.TwoSidedProblem([0], [1, 2, 3], 1, 1 / 3), [1]))
