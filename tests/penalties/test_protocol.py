"""A class of the user's own is a penalty like any other."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import dre_cvx as dre
from dre_cvx.penalties import Tunable


class Ridge(dre.Penalty):
    def expression(self, delta):
        return 0.1 * cp.sum_squares(delta)


class FullRidge(Ridge):
    def conjugate(self):
        g = cp.Variable(3)
        return g, cp.sum_squares(g) / 0.4, {}

    def prox(self, delta, rates):
        return delta / (1 + 0.2 * rates)


@pytest.mark.parametrize(
    "penalty",
    [
        dre.L1(0.3),
        dre.L2(0.3),
        dre.ElasticNet(0.3, 0.2, factors=[1, 0, 2]),
        Ridge(),
        dre.GroupL1(0.3, [[0, 2]]),
    ],
)
def test_the_value_is_that_of_the_expression(penalty):
    delta = np.array([1.0, -2.0, 0.5])
    assert isinstance(penalty, dre.Penalty)
    fixed = dre.TrimmedProblem(np.eye(3), np.eye(3), 1, penalty).program.R
    assert fixed.value(delta) == pytest.approx(penalty.value(delta))


@pytest.mark.filterwarnings("ignore::dre_cvx.NotCertifiedWarning")
@pytest.mark.parametrize(
    ("penalty", "method", "accuracy"),
    [
        (Ridge(), "auto", 1e-5),
        (Ridge(), "alternation", 1e-5),
        (FullRidge(), "dual", 1e-5),
        (FullRidge(), "subgradient", 1e-2),
    ],
)
def test_a_penalty_gets_the_methods_that_it_can_serve(penalty, method, accuracy, samples):
    X_p, X_q = (X * [3, 1, 0.5] for X in samples)
    expected = dre.fit(X_p, X_q, 0.8, dre.L2(0.1)).delta
    assert_allclose(dre.fit(X_p, X_q, 0.8, penalty, method=method).delta, expected, atol=accuracy)


def test_the_other_methods_are_refused(samples):
    with pytest.raises(
        ValueError, match=r"\['structured', 'primal', 'alternation', 'plain_alternation'\], not 'dual'"
    ):
        dre.fit(*samples, 0.8, Ridge(), method="dual")


def test_nu_is_chosen_under_a_penalty_of_ones_own(samples):
    assert dre.fit(*samples, penalty=Ridge()).problem.nu == dre.fit(*samples, penalty=dre.L2(0.1)).problem.nu


def test_a_built_in_penalty_with_new_mathematics_is_not_taken_for_the_old(samples):
    class Disguised(dre.L1):
        expression = Ridge.expression

    problem = dre.TrimmedProblem(*samples, 0.8, Disguised(0.1))
    assert not dre.certify(problem, dre.fit(*samples, 0.8, dre.L1(0.1)).delta).ok
    assert dre.certify(problem, dre.fit(*samples, 0.8, dre.L2(0.1)).delta).ok


@dataclass(frozen=True, repr=False)
class Huber(Tunable):
    width: float = 1.0

    def expression(self, delta):
        return self.lam * cp.sum(cp.huber(delta, self.width))


def test_a_tunable_penalty_has_the_value_of_its_own_expression():
    assert Huber(0.1).value(np.array([3.0])) == pytest.approx(0.1 * (2 * 3 - 1))


def test_a_tunable_penalty_shows_its_name_and_has_its_strength_set(samples):
    problem = dre.TrimmedProblem(*samples, 0.9, Huber(0.05, width=50))  # so wide that it is a ridge
    assert "Huber(0.05, width=50)" in repr(problem)
    ridge = dre.fit(*samples, 0.9, dre.L2(1))
    assert dre.path(problem, lam=[1]).delta[0] == pytest.approx(ridge.delta, abs=1e-6)
    few = [X[10:50] for X in samples]
    assert dre.fit(*few, 1, Huber("auto", width=50), folds=2).problem.penalty.lam > 0
