"""Users' own penalties and constraints."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import dre_cvx as dre

MODELS = {
    "group lasso": {"penalty": lambda d: 0.2 * (cp.norm(d[:2]) + cp.norm(d[2:]))},
    "signs": {"constraints": lambda d: [d >= 0]},
    "ball": {"constraints": lambda d: [cp.norm(d) <= 0.3]},
    "equality under L1": {"penalty": dre.L1(0.05), "constraints": lambda d: cp.sum(d) == 0},
    "order under L2": {"penalty": dre.L2(0.05), "constraints": lambda d: [cp.diff(d) >= 0, d[0] >= 0.1]},
    "fused": {"penalty": lambda d: 0.03 * cp.tv(d) + 0.01 * cp.sum_squares(d - 1)},
}


@pytest.fixture
def wider(samples, rng):
    return [np.column_stack([X, rng.normal(size=(200, 2))]) for X in samples]


@pytest.mark.parametrize("method", ["auto", "alternation"])
@pytest.mark.parametrize("name", MODELS)
def test_the_oracle_certifies_the_optimum_and_nothing_near_it(name, method, wider):
    solution = dre.fit(*wider, 0.9, method=method, **MODELS[name])
    assert solution.certificate.ok
    assert solution.method != "structured"
    assert solution.objective == pytest.approx(solution.problem.objective(solution.delta))
    assert dre.certify(solution.problem, solution.delta).ok
    for factor in (0.99, 1.01):
        assert dre.certify(solution.problem, factor * solution.delta).failed


def test_a_group_lasso_zeroes_the_idle_group(wider):
    delta = dre.fit(*wider, 0.9, lambda d: 0.1 * cp.norm(d[:2]) + cp.norm(d[2:])).delta
    assert not delta[2:].any()
    assert_allclose(
        delta[:2], dre.fit(*(X[:, :2] for X in wider), 0.9, lambda d: 0.1 * cp.norm(d)).delta, atol=1e-5
    )


def test_hooks_see_the_users_units(samples):
    X_p, X_q = (X * [1e3, 1, 1e-2] + 5e4 for X in samples)
    by_hand = dre.fit(X_p, X_q, 0.9, penalty=lambda d: 0.05 * cp.norm1(d))
    assert_allclose(by_hand.delta, dre.fit(X_p, X_q, 0.9, dre.L1(0.05)).delta, rtol=1e-4, atol=1e-9)
    capped = dre.fit(X_p, X_q, 0.9, constraints=lambda d: [d[0] <= 2e-4])
    assert capped.delta[0] == pytest.approx(2e-4, rel=1e-5)


def test_a_binding_sign_constraint_is_a_dropped_column(samples):
    signed = dre.fit(*samples, 0.9, constraints=lambda d: [d[1] >= 0])
    assert_allclose(signed.delta[[0, 2]], dre.fit(*(X[:, [0, 2]] for X in samples), 0.9).delta, atol=1e-5)
    assert "constraints" in dre.certify(signed.problem, dre.fit(*samples, 0.9).delta).failed


def test_a_ball_gives_separated_samples_a_maximiser():
    solution = dre.fit([5, 6, 7], [0, 1, 2], 1, constraints=lambda d: [cp.norm(d) <= 2])
    assert solution.delta == pytest.approx(2, abs=1e-5)


@pytest.mark.parametrize(
    ("constraints", "named"),
    [
        (lambda d: [cp.SOC(cp.Constant(0.3), d)], "SOC"),
        (lambda d: [d == cp.Variable(3, nonneg=True)], "variables other than δ"),
    ],
)
def test_what_cannot_be_checked_is_said_and_not_passed(constraints, named, samples):
    with pytest.warns(dre.NotCertifiedWarning, match=named):
        solution = dre.fit(*samples, 0.9, constraints=constraints)
    assert not solution.certificate.ok
    assert "could not check stationarity" in repr(solution)


@pytest.mark.parametrize("method", ["primal", "alternation"])
def test_an_unbounded_custom_model_has_a_direction_that_its_constraints_allow(method):
    X_p, X_q = [[-9, 5], [-9, 7]], [[0, 0], [1, 1], [1, 0]]
    with pytest.raises(dre.UnboundedError) as caught:
        dre.fit(X_p, X_q, 1, lambda d: cp.norm(d), constraints=lambda d: [d >= 0], method=method)
    assert list(caught.value.direction) == [0, 1]
    assert caught.value.slope == pytest.approx(6 - 1 - 1)


def test_constraints_that_nothing_satisfies_are_named():
    with pytest.raises(dre.NotCertifiedError, match="no δ satisfies"):
        dre.fit([0.5], [0, 1], 1, constraints=lambda d: [d >= 1, d <= 0])


def test_a_custom_supremum_that_is_not_attained_is_not_passed():
    problem = dre.TrimmedProblem([1, 1, 1], [0, 1, 0], 1, constraints=lambda d: [d >= 0])
    assert dre.certify(problem, [25.0]).unchecked == ("that a maximiser exists",)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"penalty": lambda d: -cp.norm(d)}, "must be convex"),
        ({"penalty": lambda d: cp.abs(d)}, "scalar"),
        ({"constraints": lambda d: [cp.norm(d) >= 1]}, "must be convex"),
        ({"constraints": lambda d: [True]}, "cvxpy constraints"),
        ({"constraints": lambda d: [d >= 0], "method": "dual"}, "method takes"),
    ],
)
def test_a_bad_model_is_named(model, message, samples):
    with pytest.raises(ValueError, match=message):
        dre.fit(*samples, 0.9, **model)


def test_a_cone_that_ecos_lacks_goes_to_clarabel(samples):
    with pytest.warns(dre.NotCertifiedWarning, match="PSD"):
        solution = dre.fit(*samples, 0.9, constraints=lambda d: [cp.bmat([[0.1, d[0]], [d[0], 0.1]]) >> 0])
    assert solution.delta[0] == pytest.approx(0.1, abs=1e-5)
