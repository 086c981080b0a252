"""What the proof takes from the oracle's curves, against their definitions in 120 digits."""

import cvxpy as cp
import gmpy2
import numpy as np
import pytest
from gmpy2 import exp, log, mpfr
from numpy.testing import assert_allclose
from scipy.optimize import linprog, minimize_scalar

from dre_cvx.kkt.losses import curve_of
from dre_cvx.losses import KL, Bounded, ChiSquared, Divergence, EmpiricalLikelihood, Soft, Trimming


def bounded(s, L=0.25, U=4):
    k, odds = mpfr(U - L) / ((1 - L) * (U - 1)), mpfr(1 - L) / (U - 1)
    return L * s + (U - L) / k * log((1 + odds * exp(k * s)) / (1 + odds))


EXACT = {
    "KL": (KL(), 1, lambda s: exp(s) - 1),
    "chi squared": (ChiSquared(), 1, lambda s: (max(1 + s, 0) ** 2 - 1) / 2),
    "empirical likelihood": (EmpiricalLikelihood(), 1, lambda s: -log(1 - s) if s < 1 else mpfr("inf")),
    "bounded": (Bounded(0.25, 4), 1, bounded),
    "soft": (Soft(0.5), -1, lambda s: log(1 + exp(2 * s)) / 2),
}
DIVERGENCES = list(EXACT)[:4]
POINTS, MASSES = np.array([-3, -0.999, -0.4, 0, 0.3, 0.9]), np.array([0.1, 0.2, 0.3, 0.25, 0.1, 0.05])


@pytest.fixture(autouse=True)
def digits():
    with gmpy2.context(precision=400), np.errstate(all="ignore"):
        yield


def curve(name):
    return curve_of(*EXACT[name][:2])


def slope(g, s):
    return (g(mpfr(s) + mpfr(1e-25)) - g(mpfr(s) - mpfr(1e-25))) / (2 * mpfr(1e-25))


@pytest.mark.parametrize("name", EXACT)
def test_values_and_slopes(name):
    g, points = EXACT[name][2], np.append(POINTS, -40)
    assert_allclose(curve(name).value(points), [float(g(mpfr(s))) for s in points], rtol=1e-12, atol=1e-15)
    assert_allclose(curve(name).slopes(points), [float(slope(g, s)) for s in points], rtol=1e-12)
    limits = {"bounded": (0.25, 4), "soft": (0, 1)}.get(name, (0, np.inf))
    assert (curve(name).low, curve(name).high) == limits
    assert curve(name).is_bounded == (name in ("bounded", "soft"))
    assert curve(name).stops == (not curve(name).is_strict) == (name == "chi squared")


def test_there_is_no_value_past_the_pole():
    past, found = np.array([1, 1.5]), curve("empirical likelihood")
    assert (found.value(past) == np.inf).all()
    assert (found.slope(past) == np.inf).all()


@pytest.mark.parametrize("name", DIVERGENCES)
@pytest.mark.parametrize("offset", [0, -700, 1e4])
def test_the_normaliser_is_the_least_over_the_intercept(name, offset):
    g = EXACT[name][2]

    def total(c):
        return float(sum(b * g(mpfr(s) + c) for s, b in zip(POINTS, MASSES, strict=True)) - c)

    least = minimize_scalar(
        total, bounds=(-2, 0.099 if name == DIVERGENCES[2] else 2), options={"xatol": 1e-10}
    )
    normaliser, c, points, u = curve(name).tilt(POINTS + offset, MASSES)
    assert normaliser - offset == pytest.approx(least.fun, abs=1e-10)
    assert c + offset == pytest.approx(least.x, abs=1e-6)
    assert_allclose(points, POINTS + least.x, atol=1e-6)
    assert u.sum() == pytest.approx(1, abs=1e-15 * (4 + 100 * abs(offset)))


def test_a_total_out_of_reach_has_no_shift():
    assert np.isnan(curve("soft").shift(POINTS, MASSES, 1.5))


@pytest.mark.parametrize("name", list(EXACT)[1:])
@pytest.mark.parametrize("limit", [1e-24, 1e-14, 1e-6, 1])
@pytest.mark.parametrize("point", [-3, -0.999, 0.3, 0.9999])
def test_each_square_is_under_the_curve_wherever_that_is_within_the_limit(name, limit, point):
    g, found, at = EXACT[name][2], curve(name), (np.array([point]), np.array([0.01]), np.array([1e-13]))
    (c,), slack, tangent = found.curvatures(*at, limit), found.slack(*at), slope(g, point)
    for y in np.outer([-1, 1], np.geomspace(1e-13, 1e3, 90)).ravel():
        excess = 0.01 * (g(mpfr(point) + y) - g(mpfr(point)) - tangent * y)
        assert excess > limit or 2 * c * y**2 <= excess + slack + 1e-45


@pytest.mark.parametrize("name", list(EXACT)[1:])
def test_a_small_limit_leaves_a_fortieth_of_the_second_derivative(name):
    g, points = EXACT[name][2], np.tile([-0.4, 0.3], 2000)
    second = [float((slope(g, mpfr(s) + 1e-9) - slope(g, s)) / 1e-9) for s in points[:2]]
    found = curve(name).curvatures(points, np.full(4000, 0.5), 0 * points, 1e-20)
    assert_allclose(found, np.tile(second, 2000) * 0.5 / 40, rtol=1e-3)


@pytest.mark.parametrize("error", [0, 1e-6])
def test_the_slack_pays_for_the_rounding_of_a_score(error):
    """The slope of χ² is 1, so a rung η costs 2η²."""
    slack = curve("chi squared").slack(np.array([-0.5]), np.array([0.1]), np.array([error]))
    assert slack == pytest.approx(0.1 * 2 * (1.5e-10 + 2 * error) ** 2, rel=1e-5, abs=0)


def test_a_slope_that_is_taken_for_zero_is_paid_for():
    points, found = np.array([-1 + 5e-8, -1 + 2e-7]), curve("chi squared")
    assert list(found.slopes(points) > 0) == [False, True]
    assert found.slack(points, np.ones(2), np.zeros(2)) == pytest.approx(5e-8**2 / 2, rel=0.2, abs=0)


@pytest.mark.parametrize("name", DIVERGENCES)
@pytest.mark.parametrize("size", [1e-9, 1e-5, 1e-2])
def test_the_drift_covers_the_intercepts_move_and_little_more(name, size, rng):
    found, moves = curve(name), size * rng.uniform(0.1, 1, len(POINTS))
    points = found.tilt(POINTS, MASSES)[2]
    shifts = [abs(found.tilt(points + sign * moves, MASSES)[1]) for sign in (1, -1)]
    drift = found.drift(points, MASSES, moves, np.inf)
    assert max(shifts) - 1e-14 <= drift <= 2.001 * moves.max()
    if name != "KL":  # whose intercept is minus its normaliser
        assert drift >= max(shifts) + moves.max() - 1e-14


@pytest.mark.parametrize("loss", [Bounded(0, 1.1), Bounded(0.9, 9)], ids=["concave", "convex"])
def test_the_drift_is_the_larger_of_the_two_ways(loss):
    found, moves = curve_of(loss, 1), np.array([0.5, 0, 0.5, 0, 0, 0])
    points = found.tilt(POINTS / 20, MASSES)[2]
    up, down = (abs(found.tilt(points + sign * moves, MASSES)[1]) for sign in (1, -1))
    assert abs(up - down) > 0.01
    assert found.drift(points, MASSES, moves, 0) == pytest.approx(max(up, down))


def test_near_a_pole_the_error_is_that_of_the_ratio():
    errors = curve("empirical likelihood").in_ratio(np.array([-5, 0.999]), np.full(2, 1e-8))
    assert_allclose(errors, [1e-8, 1e-8 * 1000**2 / 1001], rtol=1e-4)


@pytest.mark.parametrize(("low", "high"), [(0.25, 4), (0, 1.5), (0.9, 50)])
def test_far_out_the_weights_are_the_best_that_the_bounds_allow(low, high, rng):
    rows, v = rng.normal(size=(len(MASSES), 2)), rng.normal(size=2)
    best = linprog(-rows @ v, A_eq=[np.ones(len(rows))], b_eq=[1], bounds=np.outer(MASSES, [low, high]))
    assert_allclose(curve_of(Bounded(low, high), 1).foremost(rows, MASSES, v), best.x, atol=1e-12)


@pytest.mark.parametrize("name", EXACT)
def test_a_users_own_is_read_from_its_expression_alone(name):
    (loss, sign, _), known = EXACT[name], curve(name)
    base, method = (Divergence, "conjugate") if sign > 0 else (Trimming, "expression")
    own = type(type(loss).__name__, (base,), {method: lambda self, s: loss.expression(s), "value": None})
    found = curve_of(own(), sign)
    assert_allclose([found.value(POINTS), found.slope(POINTS)], [known.value(POINTS), known.slope(POINTS)])
    assert (found.low, found.high) == pytest.approx((known.low, known.high))
    assert (found.stops, found.is_strict) == (known.stops, False)


def test_a_subclass_of_a_built_in_loss_is_a_users_own():
    class Doubled(KL):
        def conjugate(self, s):
            return (cp.exp(2 * s) - 1) / 2

    assert curve_of(Doubled(), 1).slope(np.ones(1)) == pytest.approx(np.exp(2))
