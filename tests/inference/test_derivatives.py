"""Derivatives from the KKT conditions, against one-sided differences of certified fits."""

from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import dre_cvx as dre
from dre_cvx.problems import Problem, Rule

STEP = 1e-6


def data(discrete=False, n=120):
    rng = np.random.default_rng(0)
    X_p, X_q = rng.normal(size=(2, n, 4))
    X_p += [1, 0.5, 0, 0]
    X_p[:8] += 5
    return (np.round(X_p), np.round(X_q)) if discrete else (X_p, X_q)


PROBLEMS = {
    "ν·n whole": (dre.TrimmedProblem, 112 / 120),
    "ν·n whole, in the bulk": (dre.TrimmedProblem, 0.8),
    "ν·n not whole": (dre.TrimmedProblem, 0.853),
    "threshold": (dre.ThresholdProblem, 0.7),
    "symmetric": (dre.SymmetricProblem, (1.0, 0.5)),
    "two-sided": (dre.TwoSidedProblem, 0.85, 0.913),
}
PENALTIES = [
    None,
    dre.L1(0.1),
    dre.L2(0.05),
    dre.ElasticNet(0.1, factors=[0, 1, 2, 1]),
    dre.GroupL1(0.15, [[0, 1], [2, 3]]),
]


def moved(problem, parameter, step, row=None):
    if parameter == "lam":
        return problem.replace(penalty=replace(problem.penalty, lam=problem.penalty.lam + step))
    if row is not None:
        masses = (problem.a if parameter.endswith("p") else problem.b).copy()
        masses[row] *= np.exp(step)
        return problem.replace(**{parameter: masses})
    if parameter == "t0_q":
        return problem.replace(t0=np.add(problem.t0, [0, step]))
    names = [name for name in problem.parameters if name.startswith(parameter)]
    return problem.replace(**{name: np.add(getattr(problem, name), step) for name in names})


def assert_differences(solution, parameter, rows=(None,), step=STEP):
    found = dre.sensitivity(solution, parameter)
    for row in rows:
        for sign, slope, value in [
            (-1, found.left, found.objective_left),
            (1, found.right, found.objective_right),
        ]:
            other = dre.solve(moved(solution.problem, parameter, sign * step, row))
            slope, value = (slope, value) if row is None else (slope[row], value[row])
            differences = sign * (other.delta - solution.delta) / step
            assert_allclose(slope, differences, atol=3e-3 * np.abs(differences).max() + 3e-9 / step)
            assert value == pytest.approx(
                sign * (other.objective - solution.objective) / step, rel=1e-3, abs=1e-5
            )


@pytest.mark.slow
@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
@pytest.mark.parametrize("name", PROBLEMS)
def test_against_differences(name, penalty, discrete):
    build, *levels = PROBLEMS[name]
    solution = dre.solve(build(*data(discrete), *levels, penalty))
    for parameter in [
        *solution.problem.parameters,
        *["lam"] * bool(penalty),
        *["nu"] * (len(levels) == 2),
        *["t0_q"] * (name == "symmetric"),
    ]:
        assert_differences(solution, parameter)
    assert_differences(solution, "sample_weight_p", [0, 50, *solution.certificate.on[:1]], 1e-4)
    assert_differences(solution, "sample_weight_q", [3], 1e-4)


def test_the_value_has_a_kink_between_the_bulk_and_the_outliers():
    rng = np.random.default_rng(0)
    X_p = rng.normal(size=(300, 3)) + np.array([1, 0.5, 0])
    X_p[:20] += 6
    solution = dre.fit(X_p, rng.normal(size=(300, 3)), 280 / 300, dre.L2(0.02), method="dual")
    found = dre.sensitivity(solution, "nu")
    assert (round(found.objective_left, 2), round(found.objective_right, 2)) == (4.11, 7.82)
    assert np.isnan(found.delta).all()
    assert "from the left" in repr(found)


@pytest.mark.parametrize("penalty", [dre.L1(1), dre.GroupL1(1, [[0, 1], [2, 3]])])
def test_at_lambda_max_delta_moves_one_way_only(penalty):
    problem = dre.TrimmedProblem(*data(), 1, penalty)
    solution = dre.solve(problem.replace(penalty=replace(penalty, lam=dre.lambda_max(problem))))
    assert_differences(solution, "lam")
    found = dre.sensitivity(solution, "lam")
    assert found.left.any()
    assert not found.right.any()


def test_a_parameter_at_its_end_has_one_derivative_and_delta_0_stays():
    solution = dre.fit(*data(), 1, dre.L2(0))
    in_nu, in_lam = (dre.sensitivity(solution, name) for name in ("nu", "lam"))
    assert np.isnan([*in_nu.right, in_nu.objective_right, *in_lam.left]).all()
    assert_allclose(in_nu.left, (solution.delta - dre.fit(*data(), 1 - 1e-7).delta) / 1e-7, rtol=1e-3)
    flat = dre.fit(*data(), 0.1)
    assert not flat.delta.any()
    for name in ("nu", "sample_weight_p"):
        assert_allclose(dre.sensitivity(flat, name).delta, 0, atol=1e-9)


def test_influence_foretells_dropping_a_row_in_any_units_and_with_repeated_columns():
    X_p, X_q = (X[8:, [0, 1, 2, 0]] * [1e-5, 1, 1e5, 1] for X in data(n=2000))
    weights = np.append(0, np.ones(len(X_p) - 1))
    solution = dre.fit(X_p, X_q, 1, sample_weight_p=weights)
    found = dre.sensitivity(solution, "sample_weight_p")
    without = dre.fit(X_p[2:], X_q, 1)
    assert not found.delta[0].any()
    expected = X_q @ (solution.delta - without.delta)
    assert_allclose(X_q @ found.delta[1], expected, atol=0.01 * np.abs(expected).max())
    assert "dropped" in repr(found)


def test_nearly_collinear_columns_change_no_derivative_of_a_log_ratio():
    (X_p, X_q), mix = data(), np.eye(4)
    mix[:, 3] = [1, 1, 0, 1e-6]
    plain, mixed = (dre.sensitivity(dre.fit(X_p @ M, X_q @ M, 0.853), "nu") for M in (np.eye(4), mix))
    assert_allclose(mix @ mixed.delta, plain.delta, rtol=1e-4)


def test_what_it_cannot_do_is_named():
    with pytest.raises(
        ValueError, match=r"one of 'nu', 'sample_weight_p', 'sample_weight_q', 'P', 'Q' here, not 'lam'"
    ):
        dre.sensitivity(dre.fit(*data(), 0.9), "lam")
    with pytest.raises(ValueError, match="built-in penalties only"):
        dre.sensitivity(dre.fit(*data(), 0.9, lambda d: 0.1 * cp.norm(d)), "nu")


@dataclass(frozen=True, repr=False, eq=False)
class Mixed(Problem):
    """A share on side p, and a threshold on side q."""

    nu: float
    t0: float
    penalty: object = None

    @property
    def rules(self):
        return Rule(nu=self.nu), Rule(t0=self.t0)


@pytest.mark.parametrize("parameter", ["nu", "t0"])
def test_a_parameter_moves_only_the_side_whose_rule_has_it(parameter, samples):
    problem, step = Mixed(*samples, 0.903, 1.0), 1e-6
    here, there = (
        dre.solve(problem),
        dre.solve(problem.replace(**{parameter: getattr(problem, parameter) + step})),
    )
    slope = (there.objective - here.objective) / step
    assert dre.sensitivity(here, parameter).objective_right == pytest.approx(slope, rel=1e-3)
