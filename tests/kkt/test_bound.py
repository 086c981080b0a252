"""A certified δ is within its own bounds of a maximiser that is known in closed form."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import dre_cvx as dre

pytestmark = pytest.mark.filterwarnings("ignore::dre_cvx.DataWarning")
every_method = pytest.mark.parametrize("method", ["structured", "primal", "dual", "alternation"])


def assert_within_bounds(solution, truth, tight=1e-3):
    certificate = solution.certificate
    assert certificate.ok
    assert (abs(solution.delta - truth) <= certificate.delta_error + 4e-16 * np.abs(truth)).all()
    assert (certificate.delta_error <= tight * np.abs(truth)).all()


@every_method
@pytest.mark.parametrize("sentinel", [99, 1e9, 1e11, 9.97e36, 1e300])
def test_trimmed_rows_do_not_set_the_scale(method, sentinel):
    problem = dre.TrimmedProblem([0] * 740 + [1] * 60 + [sentinel] * 200, [0] * 970 + [1] * 30, 0.8)
    assert_within_bounds(dre.solve(problem, method), np.log(60 / 740 * 970 / 30))
    assert not dre.certify(problem, [0]).ok


def test_a_numerator_that_is_mostly_sentinels_keeps_its_digits(rng):
    solution = dre.fit([0, 1, 1, 1, *(1e20 + 1e6 * rng.random(36))], [0, 1], 0.1)
    assert_within_bounds(solution, np.log(3))


@pytest.mark.parametrize("sample", [0, 1])
@pytest.mark.parametrize("sentinel", [1e5, 1e12, 9.97e36, 1e300])
def test_a_sentinel_on_the_wrong_side_holds_its_coefficient_at_zero(sample, sentinel, rng):
    X = rng.normal(size=(2, 100, 2)) + np.array([0.7, 0])[:, None, None]
    X[sample, 0, 0] = sentinel if sample else -sentinel
    solution = dre.fit(*X, 0.9)
    rest = [np.delete(rows[:, 1], 0) if k == sample else rows[:, 1] for k, rows in enumerate(X)]
    assert solution.certificate.ok
    assert -1e-3 < solution.delta[0] < 0
    assert solution.delta[1] == pytest.approx(dre.fit(*rest, 0.9 if sample else 90 / 99).delta[0], abs=1e-3)


def test_a_constant_in_the_objective_excuses_nothing():
    data = dre.datasets.outlier_setting(b=6, n=500)
    problem = dre.TrimmedProblem(data.X_p, data.X_q, 0.8, lambda d: 0.01 * cp.sum_squares(d) + 1e7)
    assert "complementarity" in dre.certify(problem, [2.5727], 0.8 * problem.a).failed
    assert dre.solve(problem).delta == pytest.approx(0.8603, abs=1e-4)


@every_method
@pytest.mark.parametrize("weight", [1e-9, 1e-12, 1e-15])
def test_a_flat_objective_is_solved_to_its_maximiser(method, weight):
    problem = dre.TrimmedProblem([0, 1], [0, 1], 1, sample_weight_p=[weight, 1])
    assert_within_bounds(dre.solve(problem, method), -np.log(weight))


@pytest.mark.parametrize("delta", [18.7, 20.3, 21.3, 1000])
def test_a_small_gradient_is_not_enough(delta):
    certificate = dre.certify(dre.TrimmedProblem([0, 1], [0, 1], 1, sample_weight_p=[1e-9, 1]), [delta])
    assert certificate.residuals["stationarity"] < 1e-7
    assert not certificate.ok
    assert certificate.delta_error >= abs(delta - np.log(1e9))
    assert certificate.direction is None


@pytest.mark.parametrize("penalty", [dre.L2(0.1), lambda d: 0.1 * cp.sum_squares(d)])
def test_large_units_under_a_ridge_have_a_maximiser_and_a_finite_gap(penalty):
    solution = dre.fit([5e6, 6e6, 7e6], [0, 1e6, 2e6], 1, penalty)
    assert_within_bounds(solution, 2e7)
    assert solution.certificate.gap < 1e-12 * solution.objective
    assert "within a relative" in solution.certificate.verdict


@pytest.mark.parametrize("unit", [1e3, 1e9])
def test_large_units_within_a_ball(unit):
    X_p, X_q = unit * np.array([[5, 6, 7], [0, 1, 2]])
    assert_within_bounds(dre.fit(X_p, X_q, 1, constraints=lambda d: [cp.norm(d) <= 1]), 1.0)


PROBLEMS = {
    "trimmed": lambda p, q: dre.TrimmedProblem(p, q, 0.8),
    "L1": lambda p, q: dre.TrimmedProblem(p, q, 0.8, dre.L1(0.1)),
    "threshold": lambda p, q: dre.ThresholdProblem(p, q, 1.0, dre.L2(0.1)),
    "symmetric": lambda p, q: dre.SymmetricProblem(p, q, 1.0),
    "constrained": lambda p, q: dre.TrimmedProblem(p, q, 0.8, constraints=lambda d: [cp.norm(d) <= 0.5]),
    "tall": lambda p, q: dre.TrimmedProblem(np.tile(p, (100, 1)), np.tile(q, (100, 1)), 1),
    "wide ridge": lambda p, q: dre.TrimmedProblem(p.reshape(4, 150), q.reshape(4, 150), 0.8, dre.L2(1)),
    "wide lasso": lambda p, q: dre.TrimmedProblem(
        np.cos(p @ TURN + 1), np.cos(q @ TURN + 1), 0.8, dre.L1(0.05)
    ),
}
TURN = np.random.default_rng(1).normal(size=(3, 250))


@pytest.mark.parametrize("size", [1e-9, 1e-7, 1e-5])
@pytest.mark.parametrize("name", PROBLEMS)
def test_the_bounds_cover_a_known_error(name, size, samples, rng):
    best = dre.solve(PROBLEMS[name](*samples))
    problem, ours = best.problem, best.certificate
    delta = best.delta * (1 - size * rng.random(len(best.delta)))
    theirs = dre.certify(problem, delta)
    assert (abs(delta - best.delta) <= theirs.delta_error + ours.delta_error).all()
    rows = np.vstack([problem.P[ours.weights > 0], problem.Q])
    moved = rows @ (delta - best.delta) - theirs.log_normaliser + ours.log_normaliser
    assert abs(moved).max() <= theirs.log_ratio_error + ours.log_ratio_error < 1e6 * size + 1e-3


def test_collinear_coefficients_are_free_and_the_ratios_are_bounded(rng):
    new, old = (
        pd.DataFrame({"c": rng.choice(list("abc"), 300, p=p), "x": rng.normal(size=300)})
        for p in ([0.2, 0.3, 0.5], None)
    )
    certificate = dre.fit(new, old, 1).certificate
    assert certificate.free == ("c=a", "c=b", "c=c")
    assert list(np.isinf(certificate.delta_error)) == [True, True, True, False]
    assert certificate.log_ratio_error < 1e-6
    assert "the coefficients of c=a, c=b, c=c are free" in certificate.verdict


def test_a_coefficient_that_only_the_kinks_hold(rng):
    X_p, X_q = rng.normal(size=(2, 200, 2))
    X_p[:, 0], X_q[:, 1] = X_p[:, 0] + 0.8, 0
    solution, other = (dre.fit(X_p, X_q, 0.8, method=method) for method in ("structured", "dual"))
    assert solution.certificate.delta_error.max() < 1e-6
    assert_allclose(solution.delta, other.delta, atol=1e-5)


def test_ratios_that_are_not_unique_have_no_bound_and_say_so():
    solution = dre.fit([[0, -1], [1, 1], [1, -1], [1, 1]], [[0, 0], [1, 0]], 1)
    assert solution.certificate.verdict.startswith("certified optimal, but no bound")
    assert solution.certificate.log_ratio_error == np.inf
    assert solution.certificate.gap < 1e-12
    assert not dre.certify(solution.problem, solution.delta * 1.01).ok


def test_the_verdict_rounds_its_bound_up(samples):
    certificate = dre.fit(*samples, 0.8).certificate
    shown = float(certificate.verdict.removeprefix("certified: log-ratios within "))
    assert certificate.log_ratio_error <= shown <= 2 * certificate.log_ratio_error


def test_sides_with_different_shares_are_each_held_to_their_own(samples):
    class Uneven(dre.TrimmedProblem):
        rules = (dre.problems.Rule(nu=0.8), dre.problems.Rule(nu=0.95))

    solution = dre.solve(Uneven(*samples, 0.8))
    weights = solution.weights, solution.certificate.weights_q
    assert_allclose([w.sum() for w in weights], [0.8, 0.95])
    assert "mass" in dre.certify(solution.problem, solution.delta, (weights[0], 0.99 * weights[1])).failed


@pytest.mark.parametrize("lam", [1e-2, 1e-4])
def test_far_more_columns_than_rows_under_a_slight_ridge(lam, rng):
    X_p, X_q = rng.normal(size=(2, 50, 1000))
    assert len(dre.fit(X_p + 0.1, X_q, 0.9, dre.L2(lam)).attempts) == 1


def test_a_gap_that_is_carried_from_a_witness_is_the_true_shortfall():
    problem = dre.TrimmedProblem([3.0], [1.0], 1, lambda d: 0.5 * cp.sum_squares(d))  # 2δ − δ²/2
    assert 0.5 <= dre.certify(problem, [1.0]).gap <= 0.5 + 1e-9


def test_the_tail_of_a_narrow_kernel_is_not_taken_for_sentinels(rng):
    kernel = dre.features.GaussianKernel(width=0.1)
    made = dre.TrimmedProblem(rng.normal(0.3, size=300), rng.normal(size=300), 1, features=kernel)
    solution = dre.fit(made.P, made.Q, 1, dre.L2(0.1))
    assert solution.problem.spread.min() < 1e-12
    assert len(solution.attempts) == 1


def test_a_zero_that_was_tidied_has_no_minus_sign(samples):
    assert not np.signbit(dre.fit(samples[1], samples[1], 0.8).delta).any()
