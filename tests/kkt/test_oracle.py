import cvxpy as cp
import numpy as np
import pytest

import dre_cvx as dre
from tests.kkt.planted import judged, planted, tilted

PROBLEMS = {
    "none": lambda p, q: dre.TrimmedProblem(p, q, 0.8),
    "L1": lambda p, q: dre.TrimmedProblem(p, q, 0.8, dre.L1(0.05)),
    "elastic net": lambda p, q: dre.TrimmedProblem(p, q, 0.8, dre.ElasticNet(0.05)),
    "discrete": lambda p, q: dre.TrimmedProblem(p.round(), q.round(), 0.8),
    "scaled": lambda p, q: dre.TrimmedProblem(p * [1e-6, 1, 1e6], q * [1e-6, 1, 1e6], 0.8),
    "sentinel": lambda p, q: dre.TrimmedProblem(np.where(p > 5, 1e9, p), q, 0.8),
    "threshold": lambda p, q: dre.ThresholdProblem(p, q, 1.0, dre.L1(0.02)),
    "symmetric": lambda p, q: dre.SymmetricProblem(p, q, 1.0, dre.L2(0.1)),
    "untrimmed symmetric": lambda p, q: dre.SymmetricProblem(p, q, None),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_delta_alone_is_accepted_and_one_percent_off_is_not(name, samples):
    problem = PROBLEMS[name](*samples)
    delta = dre.solve(problem).delta
    assert dre.certify(problem, delta).ok
    for factor in (0.99, 1.01):
        certificate = dre.certify(problem, factor * delta)
        assert "stationarity" in certificate.failed
        assert "stationarity fails" in repr(certificate)


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_gap_bounds_the_true_shortfall(name, samples):
    problem = PROBLEMS[name](*samples)
    best = dre.solve(problem)
    for factor in (0.98, 0.999, 1.01):
        certificate = dre.certify(problem, factor * best.delta)
        assert certificate.objective == pytest.approx(problem.objective(factor * best.delta))
        assert best.objective - certificate.objective <= certificate.gap + 1e-9 < 0.1


def test_another_solvers_optimum_is_accepted(samples):
    X_p, X_q = samples
    delta = cp.Variable(3)
    value = (
        cp.sum_smallest(X_p @ delta, 160) / 200 - 0.8 * cp.log_sum_exp(X_q @ delta) - 0.05 * cp.norm1(delta)
    )
    cp.Problem(cp.Maximize(value)).solve(solver="SCS", eps=1e-9)
    assert dre.certify(dre.TrimmedProblem(X_p, X_q, 0.8, dre.L1(0.05)), delta.value).ok


def test_each_condition_on_the_weights_is_named(samples):
    solution = dre.fit(*samples, 0.8)
    problem, certificate, w = solution.problem, solution.certificate, solution.weights
    low, high = certificate.below[:2], certificate.above[0]
    assert "mass" in dre.certify(problem, solution.delta, 0.99 * w).failed
    moved = w.copy()
    moved[low] += [0.001, -0.001]
    assert "bounds" in dre.certify(problem, solution.delta, moved).failed
    moved = w.copy()
    moved[[low[0], high]] = moved[[high, low[0]]]
    assert "complementarity" in dre.certify(problem, solution.delta, moved).failed


def test_hard_weights_fail_at_the_optimum_where_rows_tie(samples):
    solution = dre.fit(*samples, 0.7)
    z, certificate = solution.log_ratio(samples[0]), solution.certificate
    assert len(certificate.on) > 1
    assert np.ptp(z[certificate.on]) < 1e-9
    assert z[certificate.below].max() < solution.threshold < z[certificate.above].min()
    hard = (z.argsort().argsort() < 140) / 200
    assert "stationarity" in dre.certify(solution.problem, solution.delta, hard).failed


@pytest.mark.parametrize("delta", [22.0, 40.0, 1000.0])
def test_tiny_residuals_do_not_pass_without_a_maximiser(delta):
    certificate = dre.certify(dre.TrimmedProblem([1, 1, 1], [0, 1, 0], 1), [delta])
    assert certificate.failed == ("maximiser",)
    assert certificate.direction == 1
    assert certificate.gap == np.inf


def test_one_rare_row_can_remove_the_maximiser_of_a_large_problem(rng):
    X_p, X_q = np.zeros((2, 20_000, 2))
    X_p[:, 0], X_q[:, 0], X_q[7, 1] = rng.normal(0.5, size=20_000), rng.normal(size=20_000), 1
    with pytest.raises(dre.UnboundedError, match="'x1'"):
        dre.fit(X_p, X_q, 0.9)


def test_nearly_collinear_columns_cannot_hide_an_error(samples, rng):
    X_p, X_q = (np.column_stack([X[:, 0], X[:, 0] + 1e-7 * X[:, 1]]) for X in samples)
    ignoring = np.append(dre.fit(X_p[:, 0], X_q[:, 0], 1).delta, 0)
    assert dre.certify(dre.TrimmedProblem(X_p, X_q, 1), ignoring).failed == ("gap",)
    assert dre.fit(X_p, X_q, 1).objective == pytest.approx(dre.fit(*(X[:, :2] for X in samples), 1).objective)


@pytest.mark.parametrize(("shift", "penalty"), [(0.5, None), (0.5, dre.L1(0.05)), (0.0, None)])
def test_delta_alone_is_certified_on_many_rows(shift, penalty, rng):
    X_p, X_q = rng.normal(size=(2, 50_000, 5))
    solution = dre.fit(X_p + shift, X_q, 0.8, penalty)
    assert dre.certify(solution.problem, solution.delta).ok
    assert ("δ = 0" in repr(solution)) == (shift == 0)


def test_zero_is_judged_with_every_row_tied(rng):
    X_p, X_q = rng.normal(size=(2, 20_000, 3))
    problem = dre.TrimmedProblem(X_p + 0.3 * np.eye(3)[0], X_q, 0.8)  # trimming hides a shift of up to 0.35
    assert dre.certify(problem, np.zeros(3)).ok
    assert not dre.certify(problem.replace(nu=0.9), np.zeros(3)).ok


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(([1, 2],), "delta must have shape"), (([np.nan],), "finite"), (([1], [1]), "weights")],
)
def test_a_malformed_candidate_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        dre.certify(dre.TrimmedProblem([0, 1], [0, 1], 1), *arguments)


@pytest.mark.parametrize("sentinel", [-99999, -1e9])
def test_a_sentinel_on_the_threshold_is_found_from_delta_alone(sentinel, rng):
    X_p, X_q = rng.normal(0.6, size=100), rng.normal(size=100)
    X_p[0] = sentinel
    problem = dre.ThresholdProblem(X_p, X_q, 1.0)
    assert dre.certify(problem, dre.solve(problem).delta).ok


@pytest.mark.parametrize("seed", [319, 337])
def test_a_lone_tied_rows_weight_is_found_despite_rounding(seed):
    X_p, X_q = np.random.default_rng(seed).normal(size=(2, 40, 2))
    X_p += [0.7, -0.4]
    X_p[:3] += [6, -4]
    solution = dre.fit(X_p, X_q, 0.9, dre.L2(0.05), features="quadratic")
    assert dre.certify(solution.problem, solution.delta).ok


@pytest.mark.parametrize("unit", [1, 1e-4])
def test_the_tied_rows_weights_follow_from_delta_alone(unit):
    best = np.array([0.3, -0.2, 0.1])
    problem, w = planted(best, nu=0.625, ties=3)  # no more than the plane of ties can tell apart
    w[11:14] += [0.005, -0.02, 0.015]
    P = problem.P + (tilted(problem.Q, problem.b, best)[0] - w @ problem.P / 0.625)
    problem = dre.TrimmedProblem(P * unit, problem.Q * unit, 0.625, sample_weight_q=problem.b)
    np.testing.assert_allclose(judged(problem, best / unit).weights, w, atol=1e-12)
