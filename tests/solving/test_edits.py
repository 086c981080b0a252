"""An edit of a model means what it says, and an optimum that is not attained is never passed."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import dre_cvx as dre
from dre_cvx import formulations

pytestmark = pytest.mark.filterwarnings("error::dre_cvx.DataWarning")
SOLVERS = [name for name in ("CLARABEL", "ECOS") if name in cp.installed_solvers()]
EDGE = [1, 1, 1], [0, 1, 0]  # every numerator row is on the denominator's edge


@pytest.fixture
def rows(rng):
    return rng.normal([1, 0.5], size=(40, 2)), rng.normal(size=(40, 2))


def replaced(model, **constraints):
    return model.without_constraints(*constraints).with_constraints(**constraints)


@pytest.mark.parametrize("offset", [0, 20, 1e4])
@pytest.mark.parametrize("penalty", [None, dre.L1(0.05), dre.L2(0.1)])
def test_a_new_mass_is_a_new_share_wherever_the_origin_is(offset, penalty, rows):
    model = formulations.dual(dre.TrimmedProblem(rows[0] + offset, rows[1] + offset, 0.9, penalty))
    found = dre.solve_model(replaced(model, mass=cp.sum(model.var_dict["w"]) == 0.81))
    truth = dre.fit(*rows, 0.81, penalty)
    assert_allclose(found.delta, truth.delta, atol=1e-4)
    assert found.value == pytest.approx(truth.objective, abs=1e-7)
    assert_allclose(found.variables["u"] / 0.81, truth.problem.at(truth.delta).u, atol=1e-5)
    assert -found.multipliers["mass"] == pytest.approx(truth.threshold, abs=1e-4)


def test_so_is_side_qs_and_one_that_a_threshold_left_free(rows):
    model = formulations.dual(dre.TwoSidedProblem(*rows, 0.9, 1))
    found = dre.solve_model(replaced(model, mass_q=cp.sum(model.var_dict["w_q"]) == 0.8))
    assert_allclose(found.delta, dre.solve(dre.TwoSidedProblem(*rows, 0.9, 0.8)).delta, atol=1e-4)
    model = formulations.dual(dre.ThresholdProblem(*rows, 1))
    found = dre.solve_model(model.with_constraints(mass=cp.sum(model.var_dict["w"]) == 0.8))
    assert_allclose(found.delta, dre.fit(*rows, 0.8).delta, atol=1e-4)


@pytest.mark.parametrize(
    "written",
    [lambda x: x == 0, lambda x: -3 * x == 0, lambda x: [x <= 0, x >= 0], lambda x: cp.abs(x) <= 1e-7],
)
def test_delta_survives_any_way_to_write_the_moments_on_the_raw_rows(written, rows):
    X_p, X_q = (X * [1, -1] + [100, 0] for X in rows)
    model = formulations.dual(problem := dre.TrimmedProblem(X_p, X_q, 0.9))
    assert_allclose(problem.P + problem.origin, X_p)
    moments = written(X_p.T @ model.var_dict["w"] - X_q.T @ model.var_dict["u"])
    assert_allclose(
        dre.solve_model(replaced(model, moments=moments)).delta, dre.solve(problem).delta, atol=1e-3
    )


def test_moments_of_other_features_imply_no_delta(rows):
    model = formulations.dual(dre.TrimmedProblem(*rows, 0.9))
    cubes = rows[0].T ** 3 @ model.var_dict["w"] == rows[1].T ** 3 @ model.var_dict["u"]
    with pytest.raises(AttributeError, match="See its multipliers"):
        _ = dre.solve_model(replaced(model, moments=cubes)).delta


@pytest.mark.parametrize("build", [formulations.dual, formulations.primal])
@pytest.mark.parametrize(
    ("combined", "times"),
    [
        (lambda m: m + m, 2),
        (lambda m: sum([m, m / 2, m.with_constraints()]), 2.5),
        (lambda m: 2 * m - -m, 3),
        (lambda m: formulations.Model(cp.Minimize(0), {}) + 4 * m, 4),
        (lambda m: cp.Problem(cp.Minimize(0)) + 4 * m, 4),
        (lambda m: -1e-10 * m, -1e-10),
        (lambda m: pickle.loads(pickle.dumps(1e10 * m)), 1e10),
    ],
)
def test_arithmetic_scales_the_value_and_leaves_delta(build, combined, times, rows):
    model = build(problem := dre.TrimmedProblem(*rows, 0.9, dre.L2(0.1)))
    found = dre.solve_model(combined(model))
    assert_allclose(found.delta, dre.solve(problem).delta, atol=1e-4)
    assert found.value / times == pytest.approx(model.solve(), rel=1e-6)


@pytest.mark.parametrize("size", [1e-5, 1e-9, 1e-14])
def test_a_tiny_objective_of_ones_own_is_not_solved_by_any_point(size, rows):
    model = formulations.primal(problem := dre.TrimmedProblem(*rows, 0.9))
    tiny = formulations.Model(size * model.objective, model.constraint_dict)
    assert_allclose(dre.solve_model(tiny).delta, dre.solve(problem).delta, atol=1e-4)


@pytest.mark.parametrize("times", [1e-9, 1e9])
def test_a_multiple_of_a_model_that_the_oracle_does_not_know(times, rows):
    model = formulations.symmetric(dre.ThresholdProblem(*rows, 1))
    assert_allclose(
        dre.solve_model(times * model).delta, dre.solve(dre.SymmetricProblem(*rows, 1)).delta, atol=1e-4
    )


def test_a_doubt_about_the_problem_before_the_edit_is_not_shown():
    problem = dre.TrimmedProblem(*1e4 * np.array(EDGE), 1, constraints=lambda d: [d <= 2])
    with pytest.raises(dre.UnboundedError, match="not attained"):
        dre.solve_model(formulations.primal(problem).without_constraints("custom0"))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("build", "make", "level"),
    [
        (formulations.primal, dre.TrimmedProblem, 1),
        (formulations.criterion, dre.TrimmedProblem, 0.9),
        (lambda problem: formulations.delta_step(problem, problem.a), dre.TrimmedProblem, 1),
        (formulations.fixed_threshold, dre.ThresholdProblem, 2),
        (formulations.symmetric, dre.ThresholdProblem, 2),
    ],
)
def test_removing_the_constraint_that_held_delta(build, make, level, solver):
    model = build(make(*EDGE, level, constraints=lambda d: [d <= 2]))
    assert dre.solve_model(model, solver).delta == pytest.approx(2, abs=1e-4)
    free = model.without_constraints("custom0")
    with pytest.raises(dre.UnboundedError, match=r"not attained.*Hold it") as caught:
        dre.solve_model(free, solver)
    assert (caught.value.direction, caught.value.slope) == (1, 0)
    with pytest.warns(dre.NotCertifiedWarning, match="not attained"):
        free.solve()
    ridge = cp.sum_squares(free.var_dict["delta"]) * (
        0.01 if isinstance(free.objective, cp.Minimize) else -0.01
    )
    assert dre.solve_model(free.with_term(ridge), solver).check.ok


def test_a_duals_delta_can_recede_too_but_a_dropped_row_is_no_sign_of_that():
    model = formulations.dual(dre.TrimmedProblem([1, 1, 1, 0], [0, 1, 0], 1))
    w, u = model.var_dict["w"], model.var_dict["u"]
    dropped = model.with_constraints(dropped=u[0] == 0)
    assert dre.solve_model(dropped).delta == pytest.approx(np.log(3), abs=1e-4)
    for start in (model, dropped):
        with pytest.raises(dre.UnboundedError, match="not attained"):
            dre.solve_model(replaced(start, mass=cp.sum(w) == 0.75).with_constraints(last=w[3] == 0))


@pytest.mark.parametrize(
    ("samples", "edit"),
    [
        (EDGE, lambda m, d: m.with_term(cp.inv_pos(d[0]))),
        (EDGE, lambda m, d: m.with_constraints(cone=cp.norm(cp.hstack([d[0], 1])) <= 2 * d[0])),
        (([2.0], [1.0]), lambda m, d: m.with_term(cp.norm(cp.hstack([d[0], 1])))),
        (([1.0], [1.0]), lambda m, d: m.with_term(cp.exp(-d[0]))),
        (([1.0], [1.0]), lambda m, d: m.with_term(-cp.log(d[0]))),
    ],
)
def test_an_optimum_that_recedes_along_another_cone_is_not_passed(samples, edit):
    model = formulations.primal(dre.TrimmedProblem(*samples, 1))
    with pytest.raises((dre.UnboundedError, dre.NotCertifiedError)) as caught:
        dre.solve_model(edit(model, model.var_dict["delta"]))
    assert not getattr(getattr(caught.value, "solution", None), "check", False)


def test_an_optimum_that_is_far_out_or_not_unique_is_attained():
    model = formulations.primal(dre.TrimmedProblem(*EDGE, 1))
    tilted = model.with_term(1e-5 * model.var_dict["delta"][0])  # 2/(2 + e^δ) = 1e-5
    assert dre.solve_model(tilted).delta == pytest.approx(np.log(2e5 - 2), abs=1e-3)
    model = formulations.fixed_threshold(dre.ThresholdProblem([5, 6, 7], [0, 1, 2], 1))
    assert dre.solve_model(model.with_constraints()).value == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize(
    ("terms", "edit"),
    [
        ({"penalty": lambda d: 5 * cp.sum_squares(d + 1)}, lambda m: m),
        ({"penalty": lambda d: 2 * cp.sum(d) + cp.sum_squares(d)}, lambda m: m),
        ({"constraints": lambda d: [d[0] <= -1]}, lambda m: m),
        ({}, lambda m: m.with_term(5 * cp.sum_squares(m.var_dict["delta"] + 1))),
    ],
)
def test_the_criterion_says_when_its_threshold_parts_it_from_9(terms, edit, rows):
    problem = dre.TrimmedProblem(*rows, 0.5, **terms)
    truth = dre.solve_model(edit(formulations.primal(problem))).delta
    model = edit(formulations.criterion(problem))
    with pytest.warns(dre.DataWarning, match=r"t ≥ 0 changes.*without_constraints\('threshold'\)"):
        assert np.abs(dre.solve_model(model).delta - truth).max() > 0.01
    with pytest.warns(dre.DataWarning, match="t ≥ 0 changes"):
        model.solve()
    assert_allclose(dre.solve_model(model.without_constraints("threshold")).delta, truth, atol=1e-4)


def test_it_says_nothing_where_t_is_0_and_they_agree(rows):
    model = formulations.criterion(dre.TrimmedProblem(*rows, 0.5, lambda d: 9 * cp.norm1(d) + 1))
    assert_allclose(dre.solve_model(model).delta, 0, atol=1e-6)


def test_a_sweep_can_be_run_again_on_a_new_model():
    lam = cp.Parameter(nonneg=True, value=0.1)
    problem = dre.TrimmedProblem([3.0], [1.0], 1, lambda d: lam * cp.sum_squares(d))
    for build in (formulations.primal, formulations.primal, formulations.criterion):
        model = build(problem)
        assert_allclose(
            [dre.solve_model(model).delta[0] for lam.value in (0.5, 1, 2)], [2, 1, 0.5], atol=1e-5
        )
    with pytest.warns(dre.DataWarning, match="has changed"):
        assert dre.solve(problem).delta == pytest.approx(10)


def test_a_parameter_in_the_bounds_of_a_variable_that_both_hooks_share():
    top = cp.Parameter(value=0.5)
    u = cp.Variable(1, bounds=[None, top])
    problem = dre.TrimmedProblem(
        [3.0], [1.0], 1, lambda d: 0.1 * cp.sum(u), constraints=lambda d: [d == 2 * u]
    )
    assert (dre.solve(problem).delta, u.value) == (pytest.approx(1), pytest.approx(0.5, abs=1e-6))
    model = formulations.primal(problem)
    assert_allclose([dre.solve_model(model).delta[0] for top.value in (1, 2)], [2, 4], atol=1e-5)
    with pytest.warns(dre.DataWarning, match="has changed"):
        assert dre.solve(problem, "primal").delta == pytest.approx(1)
