"""Users' terms in the structured solver, and the snapshot that a problem takes of them."""

import pickle
from functools import partial
from importlib import import_module

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import dre_cvx as dre
from dre_cvx.conic import Setup
from dre_cvx.methods.structured.terms import Terms

MODELS = {
    "fused": {"penalty": lambda d: 0.05 * cp.tv(d)},
    "nuclear": {"penalty": lambda d: 0.1 * cp.normNuc(cp.reshape(d, (2, 3), order="F"))},
    "monotone": {"constraints": lambda d: [cp.diff(d) <= 0]},
    "ball": {"constraints": lambda d: [cp.norm(d) <= 0.4]},
}


@pytest.fixture
def six(rng):
    X_p, X_q = rng.normal(size=(2, 400, 6))
    X_p[:20] += 5
    return X_p + np.repeat([0.6, 0.1], 3), X_q


@pytest.mark.parametrize("name", MODELS)
def test_fit_path_and_bootstrap_compile_once_and_need_no_conic_model(name, six, monkeypatch):
    reference, compiled = dre.fit(*six, 0.9, method="primal", **MODELS[name]), []
    snapshot = import_module("dre_cvx.penalties.snapshot")
    honest = snapshot.conic_form
    monkeypatch.setattr(snapshot, "conic_form", lambda *a: compiled.append(1) or honest(*a))
    monkeypatch.setattr("dre_cvx.equations.Named", None)
    solution = dre.fit(*six, 0.9, **MODELS[name])
    assert_allclose(solution.delta, reference.delta, atol=1e-5)
    result = dre.path(solution.problem, nu=[0.95, 0.9, 0.7, 0.3])
    assert_allclose(result.delta[1], reference.delta, atol=1e-5)
    assert not result.delta[-1].any()
    assert np.isfinite(dre.bootstrap(solution, 5).delta).all()
    assert len(compiled) == 1


def _lasso(delta):
    return cp.norm1(delta)


def test_a_grid_of_lambda_multiplies_a_penalty_of_ones_own(six):
    own, built_in = (
        dre.path(dre.TrimmedProblem(*six, 0.9, R), lam=[0.3, 0.1, 0]) for R in (_lasso, dre.L1(1))
    )
    assert_allclose(own.delta, built_in.delta, atol=1e-6)
    again = pickle.loads(pickle.dumps(own[1].problem))
    assert_allclose(dre.solve(again).delta, built_in.delta[1], atol=1e-6)


def test_a_stall_falls_back_on_the_conic_model_and_is_recorded(six, monkeypatch):
    """Newton's method is mended once the conic model has run, whose answer needs its multipliers."""
    honest, run = Terms.solve, Setup.run

    def stall(*_):
        raise FloatingPointError

    monkeypatch.setattr(Terms, "solve", stall)
    monkeypatch.setattr(Setup, "run", lambda *a: monkeypatch.setattr(Terms, "solve", honest) or run(*a))
    solution = dre.fit(*six, 0.9, **MODELS["fused"])
    assert solution.certificate.ok
    assert (solution.attempts[0].method, solution.attempts[0].status) == ("structured", "solver_error")
    assert solution.method == "primal"


def _ridge(strength, delta):
    return strength[0] * cp.sum_squares(delta)


def _floor(limit, delta):
    return [delta >= limit[0]]


def _huber(knee, delta):
    return cp.sum(cp.huber(delta, knee[0]))


def _perspective(strength, delta):
    scale = cp.Variable(nonneg=True)
    return cp.perspective(strength[0] * cp.sum_squares(delta), scale) + 0.1 * scale


def _set_parameter(held):
    held[0].value = 0.9


def _set_number(held):
    held[0] = 0.9


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The cvxpy parameter")
@pytest.mark.parametrize("argument", ["penalty", "constraints", "huber", "perspective"])
@pytest.mark.parametrize("change", [_set_parameter, _set_number])
def test_a_problem_keeps_the_values_that_it_was_built_with(argument, change, samples):
    held = [cp.Parameter(nonneg=True, value=0.1) if change is _set_parameter else 0.1]
    function = {"penalty": _ridge, "constraints": _floor, "huber": _huber, "perspective": _perspective}[
        argument
    ]
    hook = {"constraints" if function is _floor else "penalty": partial(function, held)}
    solution = dre.fit(*samples, 0.9, **hook)
    change(held)
    for problem in (
        solution.problem,
        solution.problem.replace(nu=0.9),
        pickle.loads(pickle.dumps(solution)).problem,
    ):
        assert problem.objective(solution.delta) == pytest.approx(solution.objective)
        assert dre.certify(problem, solution.delta).ok
        assert_allclose(dre.solve(problem, "primal").delta, solution.delta, atol=1e-5)
    assert not dre.certify(solution.problem.replace(**hook), solution.delta).ok


def test_solving_after_a_parameter_has_changed_says_so(samples):
    lam = cp.Parameter(nonneg=True, name="lam")
    build = partial(dre.TrimmedProblem, *samples, 0.9, partial(_ridge, [lam]))
    with pytest.raises(ValueError, match="lam needs a value"):
        build()
    lam.value = 0.1
    problem = build()
    assert b"cvxpy" not in pickle.dumps(dre.fit(*samples, 0.9, partial(_ridge, [0.1])))
    lam.value = 2
    with pytest.warns(dre.DataWarning, match="lam has changed"):
        dre.solve(problem)


def test_a_model_follows_its_parameters(samples):
    lam = cp.Parameter(nonneg=True, value=0.1)
    model = dre.formulations.primal(dre.TrimmedProblem(*samples, 0.9, partial(_ridge, [lam])))
    for lam.value in (0.1, 2):
        assert model.solve() == pytest.approx(-dre.fit(*samples, 0.9, dre.L2(lam.value)).objective, abs=1e-8)
    assert model.solver_stats.num_iters > 0


def test_a_penaltys_own_variables_have_their_values(samples):
    part = cp.Variable(3)
    solution = dre.fit(*samples, 0.9, lambda d: 0.1 * cp.norm1(part) + cp.sum_squares(d - part))
    assert_allclose(part.value, np.sign(solution.delta) * (np.abs(solution.delta) - 0.05).clip(0), atol=1e-5)
    assert solution.problem.objective(solution.delta) == pytest.approx(solution.objective)
