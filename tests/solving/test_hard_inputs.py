"""Small inputs of the kinds that break density-ratio packages and hand-written cvxpy."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import dre_cvx as dre

every_method = pytest.mark.parametrize("method", ["structured", "primal", "dual", "alternation"])


@every_method
def test_the_first_sample_is_the_numerator(method, rng):
    solution = dre.fit(rng.normal(1, size=1000), rng.normal(size=900), nu=1, method=method)
    assert solution.delta == pytest.approx(1, abs=0.2)
    assert "numerator 1000×1, denominator 900×1" in repr(solution)


@every_method
@pytest.mark.parametrize("nu", [0.3, 0.8, 1])
def test_the_same_sample_twice(method, nu, samples):
    solution = dre.fit(samples[1], samples[1], nu, method=method)
    assert_array_equal(solution.delta, 0)
    assert_array_equal(solution.ratio(samples[0]), 1)
    assert not solution.trimmed.any()
    assert "same feature means" in repr(solution)


@every_method
def test_separated_samples_are_unbounded(method):
    with pytest.raises(dre.UnboundedError, match=r"unbounded.*'x1'.*L2") as caught:
        dre.fit([[0, 5], [1, 6], [2, 7]], [[2, 0], [0, 1], [1, 2]], nu=1, method=method)
    assert_array_equal(caught.value.direction, [0, 1])
    assert caught.value.slope == pytest.approx(4)
    assert pickle.loads(pickle.dumps(caught.value)).slope == caught.value.slope


@every_method
@pytest.mark.parametrize("nu", [0.5, 1])
def test_a_supremum_that_is_not_attained(method, nu):
    with pytest.raises(dre.UnboundedError, match="not attained") as caught:
        dre.fit([1, 1, 1], [0, 1, 0], nu, method=method)
    assert_array_equal(caught.value.direction, [1])


@every_method
def test_a_supremum_that_is_not_attained_along_no_single_column(method, rng):
    X_p, X_q = rng.normal(size=(2, 60, 3))
    X_p[:, 0], X_q[:, 0] = 1, rng.random(60) < 0.7
    turn = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    with pytest.raises(dre.UnboundedError) as caught:
        dre.fit(X_p @ turn, X_q @ turn, 0.9, method=method)
    assert_allclose(caught.value.direction, turn[0], atol=1e-8)


@pytest.mark.parametrize("method", ["primal", "dual", "alternation"])
def test_a_solver_limited_to_two_iterations_is_never_certified(method, samples):
    with pytest.raises(dre.NotCertifiedError, match="max_iter=2") as caught:
        dre.fit(*samples, 0.9, method=method, solver="CLARABEL", solver_options={"max_iter": 2})
    assert not caught.value.solution.certificate.ok


def test_two_newton_steps_are_never_certified(samples):
    with pytest.raises(dre.NotCertifiedError):
        dre.fit(*samples, 0.9, max_iter=2)


@every_method
@pytest.mark.parametrize(("scale", "offset"), [([1e-6, 1e6, 1], 0), (1, [1.7e9, 0, 0])])
def test_units_do_not_change_the_ratio(method, scale, offset, samples):
    X_p, X_q = (X * scale + offset for X in samples)
    assert_allclose(
        dre.fit(X_p, X_q, 0.9, method=method).ratio(X_q), dre.fit(*samples, 0.9).ratio(samples[1]), rtol=1e-4
    )


@every_method
def test_sentinels_are_trimmed(method, rng):
    X_p, X_q = rng.normal(0.75, size=300), rng.normal(size=300)
    X_p[:3] = 99999
    solution = dre.fit(X_p, X_q, 0.97, method=method)
    assert solution.certificate.ok
    assert solution.trimmed[:3].all()
    assert_allclose(solution.delta, dre.fit(X_p.clip(max=10), X_q, 0.97).delta, rtol=1e-5)


@every_method
def test_constant_and_repeated_columns_change_nothing(method, samples):
    X_p, X_q = (np.column_stack([X, np.full(len(X), 7.3), X[:, 0]]) for X in samples)
    assert_allclose(
        dre.fit(X_p, X_q, 0.9, method=method).ratio(X_q), dre.fit(*samples, 0.9).ratio(samples[1]), rtol=1e-4
    )


@every_method
def test_more_columns_than_rows(method, rng):
    X_p, X_q = rng.normal(size=(2, 12, 60))
    assert dre.fit(X_p, X_q, 0.8, dre.L2(0.1), method=method).certificate.ok
    lam_max = dre.path(dre.TrimmedProblem(X_p, X_q, 0.8, dre.L1(1)), points=1).values[0]
    assert dre.fit(X_p, X_q, 0.8, dre.L1(0.95 * lam_max), method=method).delta.any()
    for penalty in (None, dre.L1(0.01)):
        with pytest.raises(dre.UnboundedError):
            dre.fit(X_p, X_q, 0.8, penalty, method=method)


@every_method
@pytest.mark.parametrize(
    ("X_p", "nu", "kept_mean"),
    [
        ([0.6, 0.7, 0.9], 0.5, (0.6 + 0.35) / 1.5),  # ν·n is not whole
        ([0.6, 0.7, 0.9], 1, 2.2 / 3),
        ([0.6, 0.7, 0.9], 0.1, 0.6),  # ν·n < 1
        ([0.8], 0.7, 0.8),
        ([0.8] * 5, 0.5, 0.8),
    ],
)
def test_small_cases_have_the_closed_form(method, X_p, nu, kept_mean):
    solution = dre.fit(X_p, [0, 1], nu, method=method)  # the tilted mean of Q is the logistic function of δ
    delta = np.log(kept_mean / (1 - kept_mean))
    assert solution.delta == pytest.approx(delta, abs=1e-5)
    assert solution.objective == pytest.approx(nu * (delta * kept_mean - np.log((1 + np.exp(delta)) / 2)))
    assert solution.weights.sum() == pytest.approx(nu)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"nu": 0}, r"nu takes .* \(0, 1\]"),
        ({"nu": 80}, "nu takes"),
        ({"nu": np.nan}, "nu takes"),
        ({"nu": "0.8"}, "nu takes"),
        ({"X_p": []}, "X_p .* is empty"),
        ({"X_q": [[0, 1]]}, "X_p and X_q need the same columns"),
        ({"X_p": [[1], [2, 3]]}, "X_p .* rectangular"),
        ({"X_p": ["1", "2"]}, "X_p .* real numbers"),
        ({"X_p": [1j, 2]}, "X_p .* real numbers"),
        ({"sample_weight_p": [1, -1]}, "sample_weight_p takes weights ≥ 0"),
        ({"sample_weight_q": [0, 0]}, "sample_weight_q is zero"),
        ({"sample_weight_q": [1]}, r"sample_weight_q must have shape \(2,\)"),
        ({"penalty": 0.1}, "penalty takes"),
        ({"penalty": dre.L1(1, factors=[1, 2])}, "factors"),
        ({"features": "cubic"}, "features takes"),
        ({"method": "newton"}, "method takes"),
        ({"solver": "NO_SUCH"}, "solver takes"),
        ({"method": "structured", "solver": "CLARABEL"}, "does not use solver"),
        ({"solver": "CLARABEL", "solver_options": {"abstol": 1}}, "solver_options"),
        ({"solver": "OSQP"}, "lacks a cone"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        dre.fit(**{"X_p": [0.2, 0.9], "X_q": [0, 1], "nu": 1, **arguments})


def test_a_negative_lambda_is_named():
    with pytest.raises(ValueError, match="lam takes a finite λ ≥ 0"):
        dre.L2(-1)


@pytest.mark.parametrize("value", [np.nan, np.inf, None])
def test_a_missing_value_is_located(value):
    with pytest.raises(ValueError, match=r"X_q \(the denominator\) .* column 'x1', first at row 2"):
        dre.fit([[0, 1]], [[0, 1], [1, 0], [1, value], [value, 0]], 1, missing="raise")


def test_a_masked_value_is_missing():
    with pytest.raises(ValueError, match="row 1"):
        dre.fit(np.ma.array([1, 2], mask=[False, True]), [0, 3], 1, missing="raise")


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.int8,
        np.bool_,
        np.float32,
        read_only,
        np.asfortranarray,
        sparse.csr_array,
        sparse.coo_matrix,
    ],
)
def test_any_container_is_read_as_float64(convert, samples):
    X_p, X_q = (1.0 * (X > 0) for X in samples)
    solution = dre.fit(convert(X_p), convert(X_q), 0.9)
    assert_array_equal(solution.ratio(convert(X_q)), dre.fit(X_p, X_q, 0.9).ratio(X_q))


@every_method
def test_the_callers_arrays_are_neither_changed_nor_kept(method, samples):
    given = [samples[0] + 1e9, samples[1] + 1e9, np.arange(200.0)]
    before = copy.deepcopy(given)
    solution = dre.fit(given[0], given[1], 0.9, sample_weight_p=given[2], method=method)
    for array, original in zip(given, before, strict=True):
        assert_array_equal(array, original)
        array[:] = 0
    assert dre.certify(solution.problem, solution.delta).ok


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))])
def test_a_clarabel_solution_can_be_copied(duplicate, samples):
    solution = dre.fit(*samples, 0.9, dre.L1(0.01), solver="CLARABEL")
    twin = duplicate(solution)
    assert_array_equal(twin.ratio(samples[0]), solution.ratio(samples[0]))
    assert twin.certificate.ok
    assert not twin.delta.flags.writeable
    assert not twin.problem.P.flags.writeable


def test_a_far_point_has_a_finite_log_ratio():
    solution = dre.fit([0, 1, 1, 1], [0, 1], 1)
    assert_allclose(solution.log_ratio([1e6, -1e6]), np.log(3) * np.array([1e6, -1e6]) - np.log(2))


@every_method
def test_weights_repeat_and_delete_rows(method, samples, rng):
    (X_p, X_q), (k_p, k_q) = samples, rng.integers(3, size=(2, 200))
    X_q[k_q == 0] = 1e12
    weighted = dre.fit(X_p, X_q, 0.85, sample_weight_p=k_p, sample_weight_q=k_q, method=method)
    repeated = dre.fit(X_p.repeat(k_p, axis=0), X_q.repeat(k_q, axis=0), 0.85)
    assert_allclose(weighted.log_ratio(X_p), repeated.log_ratio(X_p), atol=1e-4)
    assert not weighted.weights[k_p == 0].any()
    assert not weighted.trimmed[k_p == 0].any()
