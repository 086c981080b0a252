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
    assert [attempt.method for attempt in solution.attempts][-1] == method.replace("auto", "structured")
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


def test_a_custom_supremum_that_is_not_attained_has_its_direction():
    problem = dre.TrimmedProblem([1, 1, 1], [0, 1, 0], 1, constraints=lambda d: [d >= 0])
    assert dre.certify(problem, [25.0]).direction == 1
    with pytest.raises(dre.UnboundedError, match="not attained"):
        dre.solve(problem)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ({"constraints": lambda d: [d <= 1e15]}, 1e15),
        ({"constraints": lambda d: [cp.sum_squares(d) <= 1e6]}, 1e3),
        ({"penalty": lambda d: 1e-12 * cp.sum_squares(d)}, 2e12),
        ({"penalty": lambda d: 5 * cp.sum(cp.pos(d - 1e6))}, 1e6),
    ],
)
def test_a_term_that_stops_the_rise_only_far_out_is_not_unbounded(model, expected):
    assert dre.fit([5, 6, 7], [0, 1, 2], 1, **model).delta == pytest.approx(expected, rel=1e-6)


def own_variable(d):
    u = cp.Variable(3)
    return 0.05 * cp.norm1(u) + cp.norm1(d - u)


def arrow(d):
    column = cp.reshape(d, (3, 1), order="F")
    return [cp.bmat([[0.3 * np.eye(3), column], [column.T, np.full((1, 1), 0.3)]]) >> 0]


BALL = {"constraints": lambda d: [cp.sum_squares(d) <= 0.09]}
SAME_MODELS = {
    "a norm without a subgradient": (
        {"constraints": lambda d: [cp.norm(d, "inf") <= 0.5]},
        {"constraints": lambda d: [d <= 0.5, d >= -0.5]},
    ),
    "a second-order cone": ({"constraints": lambda d: [cp.SOC(cp.Constant(0.3), d)]}, BALL),
    "a matrix inequality": ({"constraints": arrow}, BALL),
    "a matrix norm": ({"constraints": lambda d: [cp.normNuc(cp.reshape(d, (3, 1), order="F")) <= 0.3]}, BALL),
    "a variable in a constraint": (
        {"constraints": lambda d: [d == cp.Variable(3, nonneg=True)]},
        {"constraints": lambda d: [d >= 0]},
    ),
    "a variable in the penalty": ({"penalty": own_variable}, {"penalty": dre.L1(0.05)}),
    "exponential cones": (
        {"constraints": lambda d: [cp.exp(d) <= np.exp(0.5)]},
        {"constraints": lambda d: [d <= 0.5]},
    ),
    "a power cone": (
        {"constraints": lambda d: [cp.PowCone3D(cp.Constant(0.25), cp.Constant(1.0), d[0], 0.5)]},
        {"constraints": lambda d: [d[0] <= 0.5]},
    ),
    "a constraint that does not bind": ({"constraints": lambda d: [cp.norm1(d) <= 100]}, {}),
    "a large constant": ({"penalty": lambda d: 0.05 * cp.sum_squares(d) + 1e12}, {"penalty": dre.L2(0.05)}),
}


@pytest.mark.parametrize("name", SAME_MODELS)
def test_any_convex_term_is_certified_and_agrees_with_another_way_to_write_it(name, samples):
    ours, other = (dre.fit(*samples, 0.9, **model) for model in SAME_MODELS[name])
    assert ours.certificate.log_ratio_error < 1e-4
    assert (
        abs(ours.delta - other.delta) <= ours.certificate.delta_error + other.certificate.delta_error
    ).all()
    assert dre.certify(ours.problem, other.delta).ok
    assert dre.certify(ours.problem, 0.99 * other.delta).failed


def test_where_only_curved_cones_hold_delta_the_verdict_says_that_no_bound_is_known():
    solution = dre.fit([[12.0, 9.0]], [[0, 0], [1, -1]], 1, lambda d: 0.1 * cp.sum(cp.abs(d) ** 1.5))
    gradient = np.array([12.0, 9.0]) - [1, -1]  # the second denominator row takes all the weight
    assert_allclose(solution.delta, (gradient / 0.15) ** 2, rtol=1e-5)
    assert "no bound on the log-ratios is known" in solution.certificate.verdict


def test_a_term_that_is_not_convex_is_named_without_its_matrices(samples, rng):
    M = rng.normal(size=(40, 3))
    for model in [
        {"penalty": lambda d: cp.norm1(d) - cp.norm1(M @ d)},
        {"constraints": lambda d: cp.norm1(M @ d) >= 1},
    ]:
        with pytest.raises(ValueError, match=r"norm1\(<40×3 array> @ delta\)") as caught:
            dre.fit(*samples, 0.9, **model)
        assert len(str(caught.value)) < 120


def test_a_form_past_the_limit_is_said_to_be_unchecked(samples):
    problem = dre.TrimmedProblem(*samples, 0.9, lambda d: cp.norm1(np.ones((5001, 3)) @ d))
    assert "over 5000 variables" in dre.certify(problem, np.zeros(3)).unchecked[0]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"penalty": lambda d: -cp.norm(d)}, "must be convex"),
        ({"penalty": lambda d: cp.abs(d)}, "scalar"),
        ({"constraints": lambda d: [cp.norm(d) >= 1]}, "must be convex"),
        ({"constraints": lambda d: [d == cp.Variable(3, integer=True)]}, "integer"),
        ({"constraints": lambda d: [True]}, "cvxpy constraints"),
        ({"constraints": lambda d: [d >= 0], "method": "dual"}, "method takes"),
    ],
)
def test_a_bad_model_is_named(model, message, samples):
    with pytest.raises(ValueError, match=message):
        dre.fit(*samples, 0.9, **model)


def test_a_cone_that_ecos_lacks_goes_to_clarabel(samples):
    solution = dre.fit(*samples, 0.9, constraints=lambda d: [cp.bmat([[0.1, d[0]], [d[0], 0.1]]) >> 0])
    assert solution.delta[0] == pytest.approx(0.1, abs=1e-5)
