"""Each reason that a message gives is true, and each remedy that it names works."""

import re
from collections import Counter
from contextlib import suppress

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import linprog

import dre_cvx as dre
from dre_cvx.results import separating_column

pytestmark = pytest.mark.filterwarnings("ignore::dre_cvx.DataWarning")
NUMBER = r"(\d[\d.]*(?:e[-+]\d+)?)"


def number(pattern, text):
    return (found := re.search(pattern + NUMBER, text)) and float(found[1].rstrip("."))


def problems(rng, shift, count):
    """Small problems of every kind, under every built-in penalty, and what solving them gives."""
    for k in range(count):
        X_q = rng.normal(size=(8, 2)).round(k % 2)
        X_p = (
            X_q[::-1] if k % 11 == 0 else (rng.normal(size=(8, 2)) + shift * rng.normal(size=2)).round(k % 2)
        )
        kind = rng.choice([dre.L1, dre.L1, dre.L2, dre.ElasticNet, dre.GroupL1])
        penalty = kind(rng.choice([0, 0.02, 0.3, 5]), factors=[1, rng.choice([0, 1, 1, 2])])
        nu, t0 = rng.choice([0.25, 0.5, 0.9, 1], 2), rng.choice([-1, 0, 1], 2)
        make, levels = [
            (dre.TrimmedProblem, nu[:1]),
            (dre.TwoSidedProblem, nu),
            (dre.ThresholdProblem, t0[:1]),
            (dre.SymmetricProblem, [tuple(t0)]),
        ][rng.choice(4, p=[0.4, 0.2, 0.2, 0.2])]
        problem = make(X_p, X_q, *levels, penalty)
        try:
            yield problem, dre.solve(problem)
        except dre.DREError as error:
            yield problem, error


def at_strength(problem, lam):
    return problem.replace(penalty=type(problem.penalty)(lam, factors=problem.penalty.factors))


def at_level(problem, level):
    return problem.replace(**dict.fromkeys(problem.parameters, level))


def is_zero(problem):
    with suppress(dre.UnboundedError):
        return not dre.solve(problem).delta.any()
    return False


def test_where_neither_a_share_nor_a_strength_is_enough_alone():
    data = dre.datasets.outlier_setting()
    note = dre.fit(data.X_p, data.X_q, 0.4, dre.L1(2)).notes[-1]
    assert "can be chosen to match" in note
    assert "under a small enough λ" in note
    assert dre.fit(data.X_p, data.X_q, 1.01 * number("ν above ", note), dre.L1(1e-4)).delta.any()


@pytest.mark.parametrize("method", ["structured", "primal"])
def test_a_ridge_in_tiny_units_is_not_said_to_match_the_means(method, samples):
    X_p, X_q = (1e-7 * X for X in samples)
    solution = dre.fit(X_p, X_q, 1, dre.L2(1), method=method)
    assert not any("δ = 0" in note for note in solution.notes)
    assert solution.delta == pytest.approx((X_p.mean(axis=0) - X_q.mean(axis=0)) / 2, abs=1e-8)


@pytest.mark.slow
def test_what_is_said_of_zero(rng):
    seen = Counter()
    for problem, found in problems(rng, 0.5, 200):
        if not isinstance(found, dre.Solution) or found.delta.any():
            continue
        note, P, Q = found.notes[-1], problem.P, problem.Q
        assert ("same feature means" in note) == np.allclose(P.mean(axis=0), Q.mean(axis=0))
        if "can be chosen to match" in note:
            matched = np.c_[P - Q.mean(axis=0), np.ones(8)].T
            assert linprog(np.zeros(8), A_eq=matched, b_eq=[0, 0, problem.nu], bounds=(0, 1 / 8)).success
        untrimmed = at_level(problem, 1)
        if "same feature means" in note:
            assert is_zero(at_strength(untrimmed, 0))
            seen["same"] += 1
        if lam := number("λ below λ_max = ", note):
            assert (is_zero(at_strength(problem, 0.99 * lam)), is_zero(at_strength(problem, 1.01 * lam))) == (
                0,
                1,
            )
            seen["λ"] += 1
        eased = at_strength(problem, 1e-7) if "small enough λ" in note else problem
        if nu := number("ν above ", note):
            assert not is_zero(at_level(eased, min(1.001 * nu, 1)))
            assert is_zero(at_level(eased, 0.999 * nu))
            seen["ν"] += 1
        if re.search("ν of 1|t0 above 0", note):
            assert not is_zero(at_level(eased, 1))
            seen["level"] += 1
        seen["both"] += eased is not problem
    assert min(seen[remedy] for remedy in ("same", "λ", "ν", "both", "level")) >= 5


def falls(problem, direction):
    return problem.objective(1e7 * direction) < problem.objective(1e6 * direction) - 1e-3


@pytest.mark.slow
def test_what_is_said_of_no_maximiser(rng):
    seen = Counter()
    for problem, found in problems(rng, 2, 150):
        if not isinstance(found, dre.UnboundedError):
            continue
        text, v = str(found), found.direction
        for name, X, Y, sign, rule in zip(
            ["numerator", "denominator"],
            [problem.P, problem.Q],
            [problem.Q, problem.P],
            [1, -1],
            problem.rules,
            strict=False,
        ):
            lead = np.sort(sign * X @ v - (sign * Y @ v).max()) @ np.clip(8 * rule.nu - np.arange(8), 0, 1)
            assert lead > 0 or f"the {name}'s kept rows lie, on average, beyond" not in text
            assert abs(lead) < 1e-7 or f"the {name}'s kept rows lie, on average, at" not in text
        kind = type(problem.penalty)
        for words, penalty in [
            ("An L2 penalty", dre.L2(0.01)),
            ("Or raise λ", kind(100, factors=problem.penalty.factors)),
        ]:
            if words in text:
                assert dre.solve(problem.replace(penalty=penalty)).certificate.ok
                seen[words] += 1
        if shares := re.search("lower nu(_p and nu_q)?,", text):
            assert falls(at_level(problem, 0.01), v)
            seen[shares[0]] += 1
        if "drop those columns" in text:
            assert not v.all()
            seen["drop"] += 1
    assert len(seen) == 5


def test_no_share_is_advised_if_every_row_is_out_there_and_no_row_is_blamed_for_a_falling_penalty():
    with pytest.raises(dre.UnboundedError) as caught:
        dre.fit([5, 6, 7], [0, 1, 2], 1)
    assert not re.search("lower nu|drop those", str(caught.value))
    with pytest.raises(dre.UnboundedError, match="the penalty falls"):
        dre.fit([0, 1], [0, 1, 2], 1, lambda d: -5 * cp.sum(d))


@pytest.mark.parametrize(
    ("X_q", "column"), [([-1, 0, 1], None), ([-1, 0, 1, 1, -1, 0], None), ([2, 3], "x0")]
)
def test_a_value_in_both_samples_means_that_its_column_does_not_separate_them(X_q, column):
    assert separating_column(dre.TrimmedProblem([0, 0, 0], X_q, 1, features="quadratic"), [0, 1]) == column


def test_what_is_said_when_there_is_no_default_grid():
    problem = dre.TrimmedProblem([0, 1, 2, 3], [0, 1, 2], 0.5, dre.L1(9))
    with pytest.raises(dre.DREError, match="λ_max is 0") as caught:
        dre.path(problem)
    assert dre.path(problem.replace(nu=1.01 * number("ν above ", str(caught.value))), points=2).delta.any()
    assert not dre.path(problem, lam=[1, 0]).delta.any()
    with pytest.raises(dre.DREError, match="same feature means"):
        dre.path(dre.TrimmedProblem([0, 2], [1], 1, dre.L1(1)))


def test_the_remedies_for_a_call_that_cannot_be_answered(samples):
    plain, own = (dre.TrimmedProblem(*samples, 0.9, R) for R in (None, lambda d: cp.norm1(d)))
    held = plain.replace(penalty=dre.L1(1), constraints=lambda d: [d >= 0])
    undecided = dre.TrimmedProblem([0, 2, 0], [0, 1], 1, sample_weight_p=[1, 1, 1e-17])
    model = dre.formulations.primal(plain)
    clash = model.with_constraints(high=model.var_dict["delta"] >= 1, low=model.var_dict["delta"] <= 0)
    for call, words, remedy in [
        (lambda: dre.solve(plain, max_iter=1), "leave out max_iter", lambda: dre.solve(plain)),
        (lambda: dre.solve(undecided), "L2", lambda: dre.solve(undecided.replace(penalty=dre.L2(0.01)))),
        (
            lambda: dre.solve(plain, "dual", max_conic_size=9),
            "method='structured'",
            lambda: dre.solve(plain, "structured", max_conic_size=9),
        ),
        (lambda: dre.path(plain, t0=[1]), "a grid for nu", lambda: dre.path(plain, nu=[1])),
        (
            lambda: dre.path(plain, lam=[1]),
            "dre.L1",
            lambda: dre.path(plain.replace(penalty=dre.L1(1)), lam=[1]),
        ),
        (lambda: dre.grid(own, nu=[1]), "pass lam too", lambda: dre.grid(own, nu=[1], lam=[1])),
        (
            lambda: dre.lambda_max(held),
            "constraints=None",
            lambda: dre.lambda_max(held.replace(constraints=None)),
        ),
        (lambda: dre.solve_model(model, "SCS"), r"model\.solve", lambda: model.solve(solver="SCS")),
        (
            lambda: dre.solve_model(clash),
            "high.*low together; loosen one",
            lambda: dre.solve_model(clash.without_constraints("low")),
        ),
    ]:
        with pytest.raises((ValueError, dre.DREError), match=words):
            call()
        assert remedy() is not None
