"""The allowances for rounding, against the same quantities in arbitrary precision.

Rounding seldom comes near its allowance. So each is also held to the first-order model of docs/methods.md: a sum of n
terms is off by at most (4 + √n)ε times the sum of their sizes.
"""

from dataclasses import replace

import gmpy2
import numpy as np
import pytest
from numpy.testing import assert_allclose

import dre_cvx as dre
from dre_cvx.kkt import oracle, statement_of
from dre_cvx.kkt.arithmetic import position, score
from dre_cvx.kkt.bound import Inequality
from dre_cvx.kkt.ellipsoid import ellipsoid
from tests.kkt.exact import exact, sides_of
from tests.kkt.hostile import Case
from tests.kkt.planted import array, form, judged, sparsely, witness_at

pytestmark = pytest.mark.filterwarnings("ignore::dre_cvx.DataWarning")


@pytest.fixture(autouse=True)
def _precise():
    with gmpy2.context(precision=200):
        yield


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("offset", [0, -20])
@pytest.mark.parametrize("rule", [(0.5, None), (None, 0.25)])
def test_the_allowances_cover_the_rounding_in_the_value_and_the_slack(rule, offset, seed):
    """Five rows are within rounding of the threshold, and half kept, so the slack is rounding alone."""
    rng = np.random.default_rng(seed)
    P, Q = rng.normal(offset, 1, (2, 8, 3))
    delta, eighths = array([30.1, -20.3, -9.7]), np.full(8, 1 / 8)
    log_normaliser = np.log(np.exp(Q @ delta).mean())
    margins = array([-1, 0, 0, 0, 0, 0, 0, 1])
    P += np.outer(log_normaliser + 0.25 + margins - P @ delta, delta) / (delta @ delta)
    w = (1 - margins) / 16
    problem = dre.TrimmedProblem(P, Q, 0.5) if rule[0] else dre.ThresholdProblem(P, Q, 0.25)
    (side,) = sides_of(Case(problem.P, problem.Q, eighths, eighths, [rule]))
    z, _, _ = side.at(exact(delta))
    value = side.value(exact(delta))
    at = position(statement_of(problem), delta, 1e-6)
    assert abs(at.value - value) <= at.doubt < 1e-10
    for each in (at, at.centred()):
        assert w @ (z - (rule[1] or 0)) - value <= Inequality(each, [w], quick=False).g < 1e-11


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("heads", [1, 3, 7, 29, 2**20 - 1])
@pytest.mark.parametrize(("low", "step"), [(0, 1), (-9, 0.5), (20, 4)])
def test_the_nearest_floats_to_a_maximiser_are_not_taken_for_it(low, step, heads, sparse):
    rows = [low, low + step]
    problem = dre.TrimmedProblem(rows, rows, 1, sample_weight_p=[1, heads])
    best = gmpy2.log(gmpy2.mpfr(problem.a[1]) / problem.a[0]) / step
    for delta in float(best) * (1 + 2.0**-52 * array([-4, 0, 4])):
        found = judged(problem, [delta], sparse=sparse)
        assert abs(delta - best) <= found.delta_error[0] < 1e-3


EPS = 2.0**-52
P, Q, DELTA = array([[-3, 1], [-5, 3], [9, -9]]), array([[-1, 2], [-3, 4]]), array([-2, -2])
MEAN, SCORE_ERROR = Q.mean(axis=0), (4 + np.sqrt(2)) * EPS  # the scores are 4, 4 and 0 over −2 and −2
SUM_ERROR = (4 + np.sqrt(5)) * EPS


def inequality(problem, weights, sparse=False, quick=False, **changes):
    stated = replace(statement_of(problem), **changes)
    at = position(sparsely(stated) if sparse else stated, DELTA, 1e-6, DELTA, np.zeros(0))
    return Inequality(at, [array(weights)], quick)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("lost", [0, 1e-12])
def test_the_gradients_allowance(lost, sparse):
    w, problem = array([0.1, 0.1 - lost, 1 / 3]), dre.TrimmedProblem(P, Q, 0.2 + 1 / 3, dre.ElasticNet(6))
    proof = inequality(problem, w, sparse, custom=form([-7, 7]))
    sums = SUM_ERROR * (w @ np.abs(P) + w.sum() * np.abs(MEAN))
    of_mass = abs(w.sum() - problem.nu) * np.abs(P[0] - MEAN)
    assert_allclose(proof.rounding, sums + of_mass + 4 * EPS * (2 * 3 * 2 + 3 + 7))


@pytest.mark.parametrize("t0", [6, -6])
def test_the_slack_on_a_fixed_threshold_is_the_scores_and_the_normalisers_error(t0):
    problem = dre.ThresholdProblem(P + array([0, (6 - t0) / 2]), Q, t0)
    own, normaliser = SCORE_ERROR * 2 * np.abs(problem.P[:2]).sum(), SCORE_ERROR * 2 * 5 + SUM_ERROR + 6 * EPS
    assert_allclose(inequality(problem, [0.1, 0.1, 1 / 3]).g, (own + 2 * normaliser) / 3)


@pytest.mark.parametrize("shifted", [[False, False], [True, False]])
def test_the_slack_of_tied_rows_is_the_error_of_their_difference(shifted):
    proof = inequality(dre.TrimmedProblem(P, Q, 0.2 + 1 / 3), [0.1, 0.1, 1 / 3], shifted=np.array(shifted))
    product = (4 + np.sqrt(2)) * np.finfo(np.longdouble).eps * (2 + 2) * 2
    assert proof.g == pytest.approx((product + shifted[0] * EPS * (2 + 3) * 2) / 3, rel=1e-3, abs=0)


def test_a_column_with_an_origin_is_marked():
    assert list(statement_of(dre.TrimmedProblem(P + array([1e9, 0]), Q + array([1e9, 0]), 1)).shifted) == [
        True,
        False,
    ]


@pytest.mark.parametrize("quick", [False, True])
def test_the_pull_of_the_scores_errors(quick):
    (side,) = inequality(dre.TrimmedProblem(P, Q, 0.5), [0.1, 0.4 - 1 / 3, 1 / 3], quick=quick).sides
    shape = ellipsoid(np.eye(2), np.zeros(2), np.zeros(2, dtype=bool), None)
    errors = SCORE_ERROR * array([6, 14])
    expected = errors[1] * 2 * np.abs(MEAN).sum() if quick else errors.mean() * np.sqrt(2)
    assert side.pull_of_rounding(shape) == pytest.approx(0.5 * expected * 1.01, rel=1e-9, abs=0)


def test_that_pull_widens_the_bound():
    """Nothing else does, as the gradient's sums are small beside the scores' terms."""
    rows = array([[1, 1], [-1, -1]])
    assert judged(dre.TrimmedProblem(rows, rows, 1), [1e6, -1e6]).log_ratio_error > 4 * SCORE_ERROR * 2e6


def test_the_doubt_in_the_objective():
    problem, x = dre.TrimmedProblem(P, Q, 1 / 3), DELTA + array([1e-15, -2e-15])
    at_most = form([1, 0], [0, -1], [1], [("nonneg", 1)])
    stated, y = replace(statement_of(problem), custom=form([1, -3])), np.zeros(0)
    at = position(stated, DELTA, 1e-6, x, y)
    terms = 2 / 3 + 4 + (1 + 2) + 2 * (18 / 3 + 5)  # the side, R, the normaliser, and the scores that count
    assert at.doubt == pytest.approx(16 * EPS * terms + 2 * np.abs(x - DELTA) @ [1, 3], rel=1e-6, abs=0)
    outside = position(replace(stated, custom=at_most), DELTA, 1e-6, x, array([5]))
    assert outside.doubt == pytest.approx(2 * 5)


def test_a_carried_bound_pays_for_both_doubts_and_for_the_step():
    rows, step = array([[0, 0], [-3, -3]]), array([1e6, -1e6])
    problem, witness = dre.TrimmedProblem(rows, rows, 1), witness_at([0, 0], [[0.5, 0.5]])
    found = judged(problem, step, witness=witness)
    assert found.log_ratio_error == pytest.approx(1e-13 * 6e6, rel=1e-3)
    at = [position(statement_of(problem), delta, 1e-6) for delta in (0 * step, step)]
    assert found.gap == pytest.approx(at[0].doubt + at[1].doubt, rel=1e-9, abs=0)


def test_the_normalisers_error_counts_beside_a_coefficient_of_zero():
    at = position(statement_of(dre.ThresholdProblem([[0, 0]], [[-1, 0]], 1)), array([1, 0]), 1e-6)
    assert Inequality(at, [array([0.5])], quick=False).g > SCORE_ERROR


def test_the_normalisers_drift_allows_for_its_largest_log_ratio():
    problem = dre.TrimmedProblem([1], [0, 1], 1, sample_weight_q=[1, 1e-15])
    point = position(statement_of(problem), array([100]), 1e-6).points[0]
    drift = point.side.normaliser.drift(point.points, problem.b, array([0, 1e-300]), 1)
    assert drift == pytest.approx(4 * EPS * (1 + np.log(1e15)), rel=0.25, abs=0)


def test_the_distance_between_log_ratios_allows_for_each_of_its_terms():
    side = statement_of(dre.TrimmedProblem([0], [0, -1], 1)).sides[0]
    point, candidate = score(side, array([2])), score(side, array([-2]))
    (distance,) = oracle._distances(
        array([[-0.5]]), point, candidate, array([-4])
    )  # its log-ratio is as it was
    assert distance == pytest.approx(1e-13 * (2 + 2 + 1), rel=0.01, abs=0)


def test_a_carried_bound_keeps_its_digits_behind_an_offset():
    problem, best = dre.TrimmedProblem([0, 1, 1, 1], [0, 1], 1), np.log([3])
    sides = [side.mapped(lambda X: X + 1e9) for side in statement_of(problem).sides]
    found = judged(problem, best + 1e-3, witness=witness_at(best, [problem.a]), sides=sides)
    assert found.log_ratio_error == pytest.approx(np.log((1 + 3 * np.exp(1e-3)) / 4), rel=0, abs=1e-12)
