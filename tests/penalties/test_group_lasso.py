import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import SplineTransformer

import dre_cvx as dre
from tests.methods.corpus import FAMILY


@pytest.fixture
def frames(rng):
    """Only the plan's shares differ."""
    return [
        pd.DataFrame(
            {
                "age": rng.normal(size=600),
                "plan": rng.choice([*"abc"], 600, p=p),
                "a=b": rng.choice([*"wxyz"], 600),
            }
        )
        for p in ([0.6, 0.3, 0.1], [0.3, 0.3, 0.4])
    ]


def blocks(problem):
    return [[problem.feature_names[k] for k in block] for block in problem.program.R.blocks]


def test_a_closed_form():
    # It maximises δ·(3, 4) − λ‖δ‖ − ‖δ‖²/2 to second order, for a denominator of covariance I.
    Q = np.sqrt(2) * np.vstack([np.eye(2), -np.eye(2)])
    solution = dre.fit([[3e-3, 4e-3]], Q, 1, dre.GroupL1(4e-3, [[0, 1]]))
    assert_allclose(solution.delta, [6e-4, 8e-4], rtol=1e-5)


def test_a_category_is_kept_or_dropped_whole_and_its_coefficients_are_bounded(frames):
    solution = dre.fit(*frames, 1, dre.GroupL1(0.12))
    assert {name for name, value in solution.coefficients.items() if value} == {"plan=a", "plan=b", "plan=c"}
    assert solution.certificate.free == ()  # the indicators are collinear, and only the norm holds their sum
    assert solution.delta.sum() == pytest.approx(0, abs=1e-8)
    by_hand = dre.fit(
        *frames, 1, lambda d: 0.12 * (cp.abs(d[0]) + cp.norm(d[1:4]) + cp.norm(d[4:])), method="primal"
    )
    assert (
        np.abs(solution.delta - by_hand.delta)
        <= solution.certificate.delta_error + by_hand.certificate.delta_error
    ).all()
    assert not dre.certify(solution.problem, solution.delta + 0.01 * (solution.delta != 0)).ok


@pytest.mark.parametrize(
    ("features", "first"),
    [
        ("splines", [f"spline{k}(x0)" for k in range(6)]),
        ("quadratic", ["x0", "x0^2"]),
        (SplineTransformer(2, 1), ["x0_sp_0", "x0_sp_1"]),
    ],
)
def test_the_default_groups_are_the_source_columns(features, first, samples):
    found = blocks(dre.TrimmedProblem(*samples, 1, dre.GroupL1(1), features=features))
    assert (len(found), found[0]) == (3, first)


def test_groups_by_position_feature_or_column(frames):
    for groups in ([["age", "plan"]], [["age", "plan=a", "plan=b", 3]], np.arange(4)[None]):
        assert blocks(dre.TrimmedProblem(*frames, 1, dre.GroupL1(1, groups))) == [
            ["age", "plan=a", "plan=b", "plan=c"]
        ]


def test_groups_of_one_are_the_lasso_and_a_factor_of_0_frees_a_feature(samples):
    assert_allclose(dre.fit(*samples, 0.9, dre.GroupL1(0.1)).delta, dre.fit(*samples, 0.9, dre.L1(0.1)).delta)
    ours = dre.fit(*samples, 0.9, dre.GroupL1(0.1, [[0, 1, 2]], factors=[0, 2, 0.5]))
    assert_allclose(
        ours.delta,
        dre.fit(*samples, 0.9, lambda d: cp.norm(cp.multiply([0.2, 0.05], d[1:]))).delta,
        atol=1e-5,
    )
    assert_allclose(dre.fit(*samples, 0.9, dre.GroupL1(0, [[0, 1]])).delta, dre.fit(*samples, 0.9).delta)


@pytest.mark.parametrize(
    ("groups", "words"),
    [
        ([[0, 1], [1, 2]], "1 more than once"),
        ([["plan"], ["plan=a"]], "'plan=a' more than once"),
        ([[0, "age"]], "'age' more than once"),
        ([["Age"]], "'Age', but the features are age"),
        ([[0, 1], [2]], "Give names instead"),
        ([[8]], "positions 0 to 7"),
        ([[-1]], "positions 0 to 7"),
        ([0, 0, 1], "lists in a list"),
        (["age", "plan"], "lists in a list"),
        ([[]], "non-empty"),
        ([[0.5]], "positions or names"),
        ([[True, False]], "positions or names"),
    ],
)
def test_bad_groups(groups, words, frames):
    with pytest.raises(ValueError, match=f"^groups .*{words}"):
        dre.fit(*frames, 1, dre.GroupL1(0.1, groups))


@pytest.mark.slow
@pytest.mark.parametrize("factors", [None, {"age": 0}])
@pytest.mark.parametrize("kind", FAMILY)
def test_lambda_max_is_where_the_conic_model_leaves_0(kind, factors, frames):
    build, *levels = {
        "trimmed": (dre.TrimmedProblem, 0.9),
        "threshold": (dre.ThresholdProblem, 0.05),
        "symmetric": (dre.SymmetricProblem, 0.05),
        "two-sided": (dre.TwoSidedProblem, 0.9, 0.95),
    }[kind]
    frames[0]["age"] += 0.5
    problem = build(*frames, *levels, dre.GroupL1(1, factors=factors))
    top = dre.lambda_max(problem)
    for share in (0.99, 1.01):
        delta = dre.solve(problem.replace(penalty=dre.GroupL1(share * top, factors=factors)), "primal").delta
        assert (np.abs(delta[bool(factors) :]).max() > 1e-5) == (share < 1)


def test_delta_alone_is_certified_where_many_rows_tie(frames):
    problem = dre.TrimmedProblem(*(frame.drop(columns="age") for frame in frames), 0.8, dre.GroupL1(1))
    result = dre.path(problem, points=6)
    assert not result.delta[0].any()
    for solution in result:
        assert dre.certify(solution.problem, solution.delta).ok
    assert not dre.certify(result[2].problem, result[0].delta).ok


def test_cross_validation_finds_the_category(frames):
    solution = dre.fit(*frames, 1, dre.GroupL1("auto"))
    assert isinstance(solution.problem.penalty, dre.GroupL1)
    assert np.linalg.norm(solution.delta[1:4]) > 4 * np.linalg.norm(np.delete(solution.delta, [1, 2, 3]))


def test_an_unbounded_problem_has_the_slope_of_the_norm():
    with pytest.raises(dre.UnboundedError) as caught:
        dre.fit([[3, 4]], [[0, 0]], 1, dre.GroupL1(4.5, [[0, 1]]))
    assert caught.value.slope == pytest.approx(caught.value.direction @ [3, 4] - 4.5)
    assert not dre.fit([[3, 4]], [[0, 0]], 1, dre.GroupL1(5.01, [[0, 1]])).delta.any()


def test_the_prox_against_cvxpy(rng):
    R = dre.TrimmedProblem(
        np.eye(5), np.eye(5), 1, dre.GroupL1(1, [[0, 1], [2, 3]], factors=[1, 9, 5, 3, 1])
    ).program.R
    delta, rates, x = np.array([3, -1, 0.1, 0.2, 2]), rng.uniform(0.1, 1, 5), cp.Variable(5)
    cp.Problem(cp.Minimize(R.expression(x) + cp.square(x - delta) @ (0.5 / rates))).solve(solver="CLARABEL")
    assert_allclose(R.prox(delta, rates), x.value, atol=1e-4)
