import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import dre_cvx as dre
from dre_cvx import formulations

penalties = pytest.mark.parametrize(
    "penalty", [None, dre.L1(0.05), dre.L2(0.1), dre.ElasticNet(0.1, factors=[0, 1, 2])]
)


def solved(model):
    assert model.value is None
    model.solve(solver="CLARABEL")
    return model


@penalties
def test_8_and_9_have_one_delta_and_opposite_values(penalty, samples):
    problem = dre.TrimmedProblem(*samples, 0.8, penalty)
    truth = dre.solve(problem, "structured")
    for build in (formulations.criterion, formulations.primal):
        model = solved(build(problem))
        assert -model.value == pytest.approx(truth.objective, abs=1e-6)
        assert_allclose(model.var_dict["delta"].value, truth.delta, atol=1e-3)
        assert_allclose(model.constraint_dict["hinge"].dual_value, truth.weights, atol=1e-4)
    dual = solved(formulations.dual(problem))
    assert dual.value == pytest.approx(truth.objective, abs=1e-6)
    assert_allclose(dual.constraint_dict["moments"].dual_value, truth.delta, atol=1e-3)


def test_the_delta_step_bounds_the_optimum_and_meets_it_at_the_right_weights(samples):
    problem = dre.TrimmedProblem(*samples, 0.8)
    truth, even = dre.solve(problem), np.full(200, 0.8 / 200)
    assert solved(formulations.delta_step(problem, even)).value > truth.objective + 0.1
    for model in (
        formulations.delta_step(problem, truth.weights),
        formulations.delta_step(problem, even, even > 0),
    ):
        assert solved(model).value == pytest.approx(truth.objective, abs=1e-6)


@penalties
def test_6_at_the_threshold_of_8_has_its_delta(penalty, samples):
    trimmed = dre.fit(*samples, 0.8, penalty)
    problem = dre.ThresholdProblem(*samples, trimmed.threshold, penalty)
    assert dre.certify(problem, trimmed.delta).ok
    assert_allclose(dre.solve(problem).delta, trimmed.delta, atol=1e-4)


@pytest.mark.parametrize("t0", [None, 0.5, 1.0])
def test_the_symmetric_problem_against_a_direct_search(t0, samples):
    problem = dre.SymmetricProblem(*samples, t0, dre.L2(0.1))
    solution = dre.solve(problem)
    options = {"xatol": 1e-9, "fatol": 1e-13}
    search = minimize(
        lambda d: -problem.objective(d), [0.5, -0.5, 0.1], method="Nelder-Mead", options=options
    )
    assert_allclose(solution.delta, search.x, atol=1e-4)
    assert solution.objective == pytest.approx(-search.fun, abs=1e-7)
    mirrored = dre.solve(dre.SymmetricProblem(*samples[::-1], t0, dre.L2(0.1)))
    assert_allclose(mirrored.delta, -solution.delta, atol=1e-4)
    assert_allclose(mirrored.certificate.weights_q, solution.weights, atol=1e-4)


@pytest.mark.filterwarnings("ignore::dre_cvx.DataWarning")
def test_under_a_fixed_threshold_separated_samples_have_a_maximiser():
    assert dre.solve(dre.ThresholdProblem([5, 6, 7], [0, 1, 2], t0=1)).objective == pytest.approx(0, abs=1e-7)
    assert dre.solve(dre.SymmetricProblem([5, 6, 7], [0, 1, 2])).objective == pytest.approx(0, abs=1e-7)
    assert dre.solve(
        dre.ThresholdProblem([1, 1, 1], [0, 1, 0], t0=1)
    ).certificate.ok  # log 3 > 1 is within reach


@pytest.mark.parametrize(
    "problem",
    [
        dre.ThresholdProblem([1, 1, 1], [0, 1, 0], t0=2),
        dre.SymmetricProblem([1, 1, 2], [0, 1, 0]).replace(t0=2),
        dre.SymmetricProblem([5, 6, 7], [0, 1, 2], t0=None),
    ],
)
def test_the_other_problems_can_lack_a_maximiser(problem):
    with pytest.raises(dre.UnboundedError) as caught:
        dre.solve(problem)
    values = [problem.objective(step * caught.value.direction) for step in (1, 3, 9)]
    assert values[0] < values[1] < values[2]


def test_no_model_drops_or_changes_a_side(samples):
    both, shares = dre.SymmetricProblem(*samples, (1, 2)), dre.TwoSidedProblem(*samples, 0.8, 0.9)
    for build, problem in [
        (formulations.fixed_threshold, both),
        (formulations.criterion, both),
        (formulations.symmetric, shares),
    ]:
        with pytest.raises(ValueError, match=r"formulations\.primal takes any problem"):
            build(problem)
    one = dre.ThresholdProblem(*samples, 1)
    for build, problem in [
        (formulations.symmetric, both),
        (formulations.primal, both),
        (formulations.fixed_threshold, one),
    ]:
        assert -solved(build(problem)).value == pytest.approx(dre.solve(problem).objective, abs=1e-6)


@pytest.mark.parametrize("build", [dre.ThresholdProblem, dre.SymmetricProblem])
def test_the_delta_step_bounds_the_threshold_problems_too(build, samples):
    problem = build(*samples, 1.0)
    truth, sides = dre.solve(problem), len(problem.rules)
    best, halved = ([w * share for w in (truth.weights, truth.weights_q)][:sides] for share in (1, 0.5))
    best, halved = (best, halved) if sides == 2 else (*best, *halved)
    assert solved(formulations.delta_step(problem, best)).value == pytest.approx(truth.objective, abs=1e-6)
    assert solved(formulations.delta_step(problem, halved)).value > truth.objective + 0.1


def test_the_delta_step_refuses_weights_that_would_bound_nothing(samples):
    problem = dre.TrimmedProblem(*samples, 0.9)
    with pytest.raises(ValueError, match="a mask is not a weight"):
        formulations.delta_step(problem, ~dre.solve(problem).trimmed)
    with pytest.raises(ValueError, match=r"sum to ν = 0\.9, not 0\.5"):
        formulations.delta_step(problem, 0.5 * problem.a)
    with pytest.raises(ValueError, match="takes the pair"):
        formulations.delta_step(dre.TwoSidedProblem(*samples, 1, 1), problem.a)


def test_a_threshold_that_every_row_clears_is_explained(samples):
    with pytest.warns(dre.DataWarning, match="do not determine δ"):
        dre.solve(dre.ThresholdProblem([5, 6, 7], [0, 1, 2], t0=1))
    assert "A t0 above 0 would change that" in repr(dre.solve(dre.ThresholdProblem(*samples, t0=-1)))
