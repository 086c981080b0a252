"""Changed models, and the check of their own KKT conditions."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import dre_cvx as dre
from dre_cvx import formulations
from dre_cvx.conic import clarabel_to, solvers
from dre_cvx.kkt.model_check import check_model
from dre_cvx.solving.models import search
from tests.methods.corpus import FORMULATIONS, model_outcome


def table_d(seed=0):
    rng = np.random.default_rng(seed)
    X_p = rng.normal(size=(300, 3)) + np.array([1, 0.5, 0])
    X_p[:20] += 6
    return dre.TrimmedProblem(X_p, rng.normal(size=(300, 3)), 0.9, dre.L2(0.02))


@pytest.mark.parametrize("seed", range(3))
def test_a_bare_solve_of_the_dual_passes_the_oracle(seed):
    model = formulations.dual(problem := table_d(seed))
    assert model.solve() == pytest.approx(dre.solve(problem).objective, abs=1e-9)
    assert model.status == "optimal"
    assert dre.certify(problem, model.constraint_dict["moments"].dual_value).ok


def _floored(model):
    return cp.sum(model.var_dict["w"][:100]) >= 0.32


def _by_method(model):
    return model.with_constraints(group=_floored(model))


def _by_editing(model):
    model.solve()
    model.constraint_dict["group"] = _floored(model)
    return model


def _by_adding(model):
    return cp.Problem(cp.Minimize(0), [_floored(model)]) + model


@pytest.mark.parametrize("change", [_by_method, _by_editing, _by_adding])
def test_a_floor_on_a_groups_weight_is_two_trimmed_sums(change):
    problem, delta = table_d(), cp.Variable(3)
    z = problem.P @ delta - cp.log_sum_exp(problem.Q @ delta) + np.log(300)
    kept = (cp.sum_smallest(z[:100], 96) + cp.sum_smallest(z[100:], 174)) / 300  # the floor binds
    value = cp.Problem(cp.Maximize(kept - 0.02 * cp.sum_squares(delta))).solve(solver="CLARABEL")
    model = change(formulations.dual(problem))
    found = dre.solve_model(model)
    assert found.value == pytest.approx(value, abs=1e-6)
    assert model.solve(solver="CLARABEL", max_step_fraction=0.8) == pytest.approx(value, abs=1e-5)
    assert_allclose(found.delta, delta.value, atol=1e-3)
    assert {"moments", "cap", "added0" if change is _by_adding else "group"} <= found.check.constraints.keys()
    assert "not the oracle's certificate" in repr(found)
    assert repr(pickle.loads(pickle.dumps(found))) == repr(found)


def test_a_multiplier_is_the_slope_of_the_value_and_the_old_model_stays():
    model = formulations.dual(table_d())
    low, high = (
        dre.solve_model(model.with_constraints(group=cp.sum(model.var_dict["w"][:100]) >= f))
        for f in (0.3211, 0.3212)
    )
    assert (high.value - low.value) / 1e-4 == pytest.approx(low.multipliers["group"], rel=1e-2)
    assert "group" not in model.constraint_dict
    assert low.variables["w"][:100].sum() == pytest.approx(0.3211)


@pytest.mark.parametrize("solver", [name for name in ("CLARABEL", "ECOS") if name in cp.installed_solvers()])
def test_terms_on_slacks_and_new_variables(solver, samples):
    model, part = formulations.primal(dre.TrimmedProblem(*samples, 0.9)), cp.Variable(3, name="part")
    split = model.with_term(0.1 * cp.norm1(part)).with_term(cp.sum_squares(model.var_dict["delta"] - part))
    found = dre.solve_model(split, solver)
    assert_allclose(found.delta, dre.fit(*samples, 0.9, lambda d: cp.sum(cp.huber(d, 0.05))).delta, atol=1e-4)
    assert {attempt.solver for attempt in found.attempts} == {solver}
    doubled = model.with_term(np.full(200, 1 / 200) @ model.var_dict["epsilon"])  # twice the criterion at ν/2
    assert dre.solve_model(doubled, solver).value == pytest.approx(
        -2 * dre.fit(*samples, 0.45).objective, abs=1e-6
    )


def test_the_check_names_what_a_point_breaks():
    found = search(_by_method(formulations.dual(table_d())), 1, None, None, 1e-6)
    (rows, columns), x, y = found.compiled.names, found.point.x, found.point.y

    def failed(x, y):
        return check_model(found.compiled.form, (rows, columns), found.compiled.units, x, y, 1e-6).failed

    assert failed(x, y) == ()
    assert "feasibility of group" in failed(np.where(columns == "w", 0.999 * x, x), y)
    assert "multiplier of cap" in failed(x, np.where(rows == "cap", -y, y))
    assert "complementarity of floor" in failed(x, np.where(rows == "floor", y + 0.01, y))
    assert "stationarity in w" in failed(x, np.where(rows == "mass", 1.001 * y, y))
    assert failed(np.nan * x, y)


def test_a_loose_answer_is_retried_and_a_stopped_solver_is_an_error(monkeypatch):
    with pytest.raises(dre.NotCertifiedError, match="KKT conditions") as caught:
        dre.solve_model(formulations.dual(table_d()), "CLARABEL", solver_options={"max_iter": 2})
    assert not caught.value.solution.check.ok
    monkeypatch.setattr(solvers, "_SETUPS", [clarabel_to(1e-2), *solvers._SETUPS])
    first, *_, last = dre.solve_model(formulations.primal(table_d())).attempts
    assert (first.status, first.verdict[:10], "hold" in last.verdict) == ("optimal", "NOT solved", True)


def test_contradictions_and_rays_are_named():
    model = formulations.dual(table_d())
    impossible = model.with_constraints(group=cp.sum(model.var_dict["w"][:100]) >= 0.5)
    with pytest.raises(dre.InfeasibleError) as caught:
        dre.solve_model(impossible)
    assert caught.value.constraints == ("cap", "group")
    assert (impossible.solve(), impossible.status) == (np.inf, "infeasible")
    with pytest.raises(dre.UnboundedError, match="epsilon"):
        dre.solve_model(formulations.primal(table_d()).without_constraints("slack"))


def test_a_supremum_that_is_not_attained_is_never_passed_silently():
    model = formulations.primal(dre.TrimmedProblem([1, 1, 1], [0, 1, 0], 1))
    with pytest.raises(dre.UnboundedError, match="not attained"):
        dre.solve_model(model)
    with pytest.raises(dre.UnboundedError, match="not attained"):
        dre.solve_model(model.with_constraints(sign=model.var_dict["delta"] >= 0))
    with pytest.warns(dre.NotCertifiedWarning, match="not attained"):
        model.solve()


def test_nor_is_that_of_a_delta_step():
    problem = dre.TrimmedProblem([1, 1, 0, 0], [0, 1, 0], 0.5)
    with pytest.raises(dre.UnboundedError, match="not attained"):
        dre.solve_model(formulations.delta_step(problem, [0.25, 0.25, 0, 0]))


def test_an_unsolved_model_pickles_whatever_its_penalty():
    problem = table_d().replace(penalty=lambda delta: 0.02 * cp.sum_squares(delta))
    model = pickle.loads(pickle.dumps(formulations.primal(problem)))
    assert -model.solve() == pytest.approx(dre.solve(table_d()).objective)


def test_scaling_a_dual_leaves_delta():
    model = formulations.dual(table_d())
    for scaled in (100 * model, model / 4, -model):
        assert_allclose(dre.solve_model(scaled).delta, dre.solve(table_d()).delta, atol=1e-5)


def test_the_symmetric_model_of_a_threshold_problem_is_16(samples):
    found = dre.solve_model(formulations.symmetric(dre.ThresholdProblem(*samples, 1)))
    assert_allclose(found.delta, dre.solve(dre.SymmetricProblem(*samples, 1)).delta, atol=1e-5)


def test_bad_changes():
    model = formulations.dual(table_d())
    w = model.var_dict["w"]
    for change, words in [
        (lambda: model.with_constraints(floor=w >= 1e-3), "'floor' already"),
        (lambda: model.with_constraints(x=cp.norm(w) >= 1), "x takes a cvxpy constraint that is convex"),
        (lambda: model.with_constraints(x=True), "x takes"),
        (lambda: model.with_constraints(x=formulations.dual(table_d()).var_dict["w"] >= 0), "named 'w'"),
        (lambda: model + formulations.dual(table_d()), "Two variables are named"),
        (
            lambda: dre.solve_model(model.with_constraints(x=w[0] >= cp.Parameter(name="f"))),
            "f needs a value",
        ),
        (lambda: model.without_constraints("caps"), "no constraint 'caps'"),
        (lambda: model.with_term(w), "scalar"),
        (lambda: model.with_term(-cp.norm(w)), "minimised, so .* convex"),
        (lambda: dre.solve_model(model, "SCS"), "CLARABEL or ECOS"),
    ]:
        with pytest.raises(ValueError, match=words):
            change()
    with pytest.raises(TypeError, match=r"call dre\.solve"):
        dre.solve_model(table_d())
    assert list((2 * model - -model).constraint_dict) == list(model.constraint_dict)


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMULATIONS)
def test_a_slice_of_the_awkward_corpus(name):
    assert [index for index in range(9) if not model_outcome(index, name)[0]] == []
