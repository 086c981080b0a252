"""The conic KKT conditions, on forms small enough to work by hand."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse

from dre_cvx.kkt import model_check
from tests.kkt.planted import array, form

# Minimise x₀² + 3x₁ with x₀ ≥ 2 and x₁ = −1. There y = (−3, 4).
QP = form([0, 3], [[0, 1], [-1, 0]], [-1, -2], [("zero", 1), ("nonneg", 1)], [[2, 0], [0, 0]])
UNITS = array([2, 4]), array([5, 10])


def checked(x, y, model=QP, rows=("fixed", "floor"), units=UNITS):
    return model_check.check_model(
        model, (np.array(rows), np.array(["a", "b"])), units, array(x), array(y), 1e-6
    )


def test_the_optimum_passes():
    check = checked([2, -1], [-3, 4])
    assert (check.ok, bool(check), check.worst, check.failed) == (True, True, 0, ())
    assert check.verdict == "the model's own KKT conditions hold to 0e+00"
    assert model_check.NOT_THE_ORACLE in repr(check)


def test_each_residual_is_relative_to_its_terms():
    check = checked([-1, -3], [-2, -0.5])  # the slacks are 2 and −3, and the objective's terms 1 + 2 + 9
    assert check.constraints == {
        "fixed": pytest.approx({"feasibility": 2 / (1 + 3 + 2), "multiplier": 0, "complementarity": 4 / 12}),
        "floor": pytest.approx(
            {"feasibility": 3 / (2 + 1 + 4), "multiplier": 0.5 / 0.75, "complementarity": 1.5 / 12}
        ),
    }
    assert check.stationarity == pytest.approx({"a": 1.5 / (2 + 0.5 + 0.2), "b": 1 * 3 / 12})
    assert check.worst == pytest.approx(2 / 3)
    assert not check
    assert check.verdict.startswith(
        "NOT solved: feasibility of fixed fails at 3.3e-01; complementarity of fixed"
    )


def test_a_name_takes_its_worst_row_and_a_curved_cone_is_one():
    ball = form([-1, 0], [[0, 0], [-1, 0], [0, -1]], [1, 0, 0], [("soc", 3)])
    check = checked([3, -4], [1, -2, 0], ball, ["ball"] * 3, (array([1, 2, 3]), UNITS[1]))
    assert check.constraints["ball"] == pytest.approx(
        {"feasibility": 4 / 5, "multiplier": 1 / 3, "complementarity": 5 / 4}
    )
    assert check.stationarity["a"] == pytest.approx(1 * 3 / 4)
    assert checked([3, -4], [1, -1.1, 0], ball, ["ball"] * 3, (np.ones(3), UNITS[1])).stationarity[
        "a"
    ] == pytest.approx(0.3 / 4)
    assert checked([0.1, 0], [2, -2, 0], ball, ["ball"] * 3, (np.ones(3), UNITS[1])).stationarity[
        "a"
    ] == pytest.approx(1 / 3.2)
    both = model_check.check_model(
        QP, (np.array(["c", "c"]), np.array(["x", "x"])), UNITS, array([-1, -3]), array([-2, -0.5]), 1e-6
    )
    assert both.stationarity == pytest.approx({"x": 1.5 / 2.7})


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_nan_and_a_point_that_has_not_settled_fail():
    lost = checked([np.nan, -1], [-3, 4])
    assert (lost.ok, lost.worst > 1e300) == (False, True)
    assert model_check.ModelCheck(1e-6, {}, {"x": 0}, settled=False).verdict == "NOT solved: attainment fails"


@pytest.mark.parametrize(("miss", "proved"), [(0, True), (0.9e-7, True), (1.1e-7, False)])
def test_a_ray_and_a_contradiction_may_miss_by_a_ten_millionth_of_their_gain(miss, proved):
    units = array([4]), array([5, 5])
    assert (
        model_check.is_ray(form([-2, 0], [0, 1], [1], [("nonneg", 1)]), units, array([1, 8 * miss])) == proved
    )
    square = form([-2, 0], [0, 0], [1], [("nonneg", 1)], [[0, 0], [0, 1]])
    assert model_check.is_ray(square, units, array([1, -0.4 * miss])) == proved
    apart, units = form([0], [1, -1, 0], [0, -2, 0], [("nonneg", 3)]), (np.full(3, 4), array([5]))
    assert model_check.is_contradiction(apart, units, array([1 - 0.4 * miss, 1, 0])) == proved
    assert model_check.is_contradiction(apart, units, array([1, 1, -0.5 * miss])) == proved


def test_nothing_is_proved_without_a_gain():
    assert not model_check.is_ray(QP, UNITS, np.zeros(2))
    assert not model_check.is_contradiction(QP, UNITS, np.zeros(2))


def exponential(c=(0, 1), extra=(), bound=(), kind="nonneg", P=None):
    """Minimise c·(x, t) with eˣ ≤ t, and perhaps one more row."""
    made = form(
        c, [*extra, -1, 0, 0, 0, 0, -1], [*bound, 0, 1, 0], [(kind, 1)] * len(bound) + [("exp", 3)], P
    )
    return replace(made, A=sparse.csr_array(made.A))


@pytest.mark.parametrize(
    ("model", "x", "recedes"),
    [
        (exponential(), -20, True),
        (exponential(), -8, False),  # nothing has vanished
        (exponential(extra=(1, 0), bound=[5]), -20, True),  # x ≤ 5
        (exponential(extra=(-1, 0), bound=[20]), -20, False),  # x ≥ −20
        (exponential(extra=(1, 0), bound=[-20], kind="zero"), -20, False),
        (exponential(extra=(1, 1), bound=[-20], kind="zero", c=(0, 0)), -20, True),  # t may rise
        (exponential(c=(-1e-3, 1)), -20, False),
        (exponential(c=(1e-3, 1)), -20, True),
        (exponential(P=[[1e-3, 0], [0, 0]]), -20, False),
    ],
)
def test_an_exponential_that_can_fall_for_ever_is_not_attained(model, x, recedes):
    y = np.r_[np.zeros(len(model.b) - 1), 1]
    found = model_check.receding_point(model, array([x, np.exp(x)]), y)
    assert (found is not None) == recedes
    assert not recedes or (found.exact and found.step[0] == pytest.approx(-1))


@pytest.mark.parametrize(
    ("target", "weight", "rows", "recedes"),
    [(0, 1e-9, [0], True), (0, 1e-3, [0], False), (1e-3, 1e-9, [0], False), (0, 1e-9, [], False)],
)
@pytest.mark.parametrize(("kind", "sign"), [("zero", 1), ("zero", -1), ("nonneg", 1)])
def test_a_weight_that_the_moments_hold_at_zero_has_no_multiplier(kind, sign, target, weight, rows, recedes):
    """Minimise t with u log u ≤ t, and u at the target."""
    made = form([0, 1], [sign, 0, 0, 1, -1, 0, 0, 0], [sign * target, 0, 0, 1], [(kind, 1), ("exp", 3)])
    model = replace(made, A=sparse.csr_array(made.A))
    found = model_check.receding_multipliers(
        model, array([weight, 0]), array([20, -1, 20, weight]), np.isin(range(4), rows)
    )
    assert (found is not None) == recedes
    assert not recedes or (found.exact and found.step[0] == pytest.approx(sign))


@pytest.mark.parametrize(
    ("earlier", "later", "runs"), [(-20, -21.1, False), (-20, -21.3, True), (-30, -20, False)]
)
def test_a_slack_that_grows_by_a_twentieth_has_not_settled(earlier, later, runs):
    model = exponential(extra=(0, 1), bound=[0])
    assert model_check.runs_off(model, np.full(4, 2.0), array([earlier, 0]), array([later, 0])) == runs


def test_a_quadratics_terms_count_by_their_sizes():
    square = form([1, 0], [0, 0], [1], [("nonneg", 1)], [[1, -1], [-1, 1]])
    check = checked([0.1, 0.1], [0], square, ["idle"], (np.ones(1), np.ones(2)))
    assert check.stationarity["a"] == pytest.approx(1 / (0.2 + 1 + 1))


def two_cones(rows, b, c):
    """An exponential cone that stays at (0, 1, 2), then this one, then three rows that are always met."""
    idle = np.zeros((3, len(c)))
    made = form(
        c, np.vstack([idle, rows, idle]), [0, 1, 2, *b, 1, 1, 1], [("exp", 3), ("exp", 3), ("nonneg", 3)]
    )
    return replace(made, A=sparse.csr_array(made.A))


@pytest.mark.parametrize(
    ("t", "price", "s1", "recedes"),
    [(5e-3, 100, 1e3, True), (5e-3, 1e3, 100, True), (5e-3, 10, 1e3, False), (5e-3, 1e3, 10, False)],
)
def test_an_exponential_has_vanished_beside_both_its_price_and_its_scale(t, price, s1, recedes):
    model = two_cones([[-1], [0], [0]], [0, s1, t], [0])
    assert (model_check.receding_point(model, array([-20]), np.eye(9)[5] * price) is not None) == recedes


def test_the_bound_on_an_exponential_may_rise_as_it_falls():
    model = two_cones([[-1], [0], [1]], [0, 1, -20], [0])
    assert model_check.receding_point(model, array([-20]), np.eye(9)[5])


@pytest.mark.parametrize(("s1", "price", "recedes"), [(5e-3, 5e-3, True), (0.05, 0, False), (0, 0.05, False)])
def test_a_weight_has_vanished_if_it_and_its_price_have(s1, price, recedes):
    """The weight is x, its cone's bound is 100, and the row after the cones says that x ≤ 0."""
    model = two_cones([[0, 0], [-1, 0], [0, -1]], [0, 0, 0], [0, 0])
    model = replace(
        model, A=model.A + sparse.csr_array(np.outer(np.eye(9)[6], [1, 0])), b=model.b - np.eye(9)[6]
    )
    found = model_check.receding_multipliers(model, array([s1, 100]), np.eye(9)[5] * price, np.arange(9) == 6)
    assert (found is not None) == recedes


def test_one_cone_that_runs_off_is_enough():
    model = two_cones([[-1], [0], [0]], [-10, 1, 0], [0])
    assert model_check.runs_off(model, np.ones(9), array([0]), array([-0.6]))
    assert not model_check.runs_off(model, np.ones(9), array([0]), array([0.6]))


@pytest.mark.parametrize(
    ("step", "exact"),
    [(None, False), ([-1, -1e-10], False), ([-1 - 1e-10, 0], False), ([-1 - 1e-13, 0], True)],
)
def test_a_step_that_holds_only_to_the_solvers_tolerance_is_marked(step, exact, monkeypatch):
    answer = SimpleNamespace(x=step and array(step), fun=-1)
    monkeypatch.setattr("scipy.optimize.milp", lambda *_, **__: answer)
    assert model_check.receding_point(exponential(), array([-20, 0]), np.eye(3)[2]).exact == exact


@pytest.mark.parametrize(
    ("held", "recedes"),
    [
        ([0, 0, 0, 0, 1, 1], True),
        ([0, 1, 0, 0, 1, 0], True),
        ([0, 0, 1, 0, 1, 0], True),
        ([0, 0, 0, 1, 1, 0], False),
    ],
)
def test_a_weight_is_held_at_zero_only_together_with_what_cannot_be_negative(held, recedes):
    """x fills two exponential cones, and held·x ≤ 0. The second cone's weight has vanished."""
    cones = [("exp", 3), ("exp", 3), ("nonneg", 1)]
    made = form(np.zeros(6), np.vstack([-np.eye(6), held]), np.zeros(7), cones)
    model, x = replace(made, A=sparse.csr_array(made.A)), array([0, 1, 1, 0, 0, 1])
    assert (model_check.receding_multipliers(model, x, np.zeros(7), np.arange(7) == 6) is not None) == recedes


def test_a_failure_of_the_solver_is_not_taken_for_attainment(monkeypatch):
    monkeypatch.setattr("scipy.optimize.milp", lambda *_, **__: SimpleNamespace(x=None))
    model = two_cones([[0], [-1], [0]], [0, 0, 1], [0])
    assert not model_check.receding_multipliers(model, np.zeros(1), np.zeros(9), np.arange(9) == 6).exact
