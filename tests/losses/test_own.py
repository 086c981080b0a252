"""Losses that a user writes in cvxpy alone."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import dre_cvx as dre
from dre_cvx.kkt.losses import curve_of
from dre_cvx.losses import KL, Bounded, ChiSquared, Divergence, EmpiricalLikelihood, Soft, Trimming

P, Q = np.random.default_rng(0).normal(size=(2, 40, 2)) + np.array([[[0.9, 0.3]], [[0, 0]]])


def divergence(conjugate, **methods):
    return type("Mine", (Divergence,), {"conjugate": staticmethod(conjugate), **methods})()


def trimming(expression):
    return type("Mine", (Trimming,), {"expression": staticmethod(expression)})()


class Exponential(Divergence):
    def __init__(self, rate):
        self.rate = rate

    def conjugate(self, s):
        return (cp.exp(self.rate * s) - 1) / self.rate


@pytest.mark.parametrize("built_in", [KL(), ChiSquared(), EmpiricalLikelihood(), Bounded(0.05, 9)], ids=repr)
def test_a_conjugate_alone_gives_the_built_in_answer(built_in):
    ours, theirs = (
        dre.fit(P, Q, 0.9, divergence=each) for each in (built_in, divergence(built_in.conjugate))
    )
    assert theirs.certificate.ok
    assert_allclose(theirs.ratio(np.vstack([Q, 9 * P])), ours.ratio(np.vstack([Q, 9 * P])), rtol=1e-5)


def test_an_expression_alone_gives_the_built_in_weights():
    ours, theirs = (dre.fit(P, Q, 0.9, trimming=each) for each in (Soft(0.3), trimming(Soft(0.3).expression)))
    assert_allclose(theirs.weights, ours.weights, rtol=1e-6)


def test_it_is_copied_stored_and_solved_by_cvxpy_too():
    mine = Exponential(2.0)
    solution = dre.fit(P, Q, 0.9, divergence=mine, method="primal")
    mine.rate = 5.0
    assert_allclose(pickle.loads(pickle.dumps(solution)).ratio(Q), dre.fit(P, Q, 0.9).ratio(Q), rtol=1e-3)
    with pytest.raises(ValueError, match="method takes"):
        dre.solve(solution.problem, "dual")


@pytest.mark.slow
def test_its_bounds_are_found_and_prove_a_target_out_of_reach():
    with pytest.raises(dre.UnboundedError, match=r"between 0\.6 and 5"):
        dre.fit([0, 1, 1, 1], [0, 1], 1, divergence=divergence(Bounded(0.6, 5).conjugate))


@pytest.mark.slow
def test_on_the_edge_only_a_ratio_that_reaches_zero_is_certified():
    assert dre.fit([1, 1], [0, 1], 1, divergence=divergence(ChiSquared().conjugate)).certificate.ok
    problem = dre.TrimmedProblem([1, 1], [0, 1], 1, divergence=Exponential(1.0))
    assert not any(dre.certify(problem, [delta]).ok for delta in (40, 2000))


@pytest.mark.parametrize(
    ("given", "fault"),
    [
        (divergence(lambda s: cp.log(1 + s)), "not convex"),
        (divergence(cp.exp), "not normalised.* not 1 and 1"),
        (divergence(lambda s: cp.exp(2 * s) - 1), "not normalised.* not 0 and 2"),
        (divergence(lambda s: s + s**2 / 2), "negative ratios"),
        (divergence(lambda s: 1 * s), "do not rise"),
        (divergence(lambda s: cp.exp(s) - 1 + cp.pos(s - 2)), "kink"),
        (divergence(lambda s: cp.sum(cp.exp(s) - 1)), "of each entry"),
        (divergence(KL().conjugate, derivatives=ChiSquared().derivatives), "differ from its cvxpy form"),
        (trimming(cp.pos), "not concave"),
        (trimming(lambda s: -2 * cp.logistic(-s)), "not normalised"),
        (trimming(lambda s: cp.minimum(s, 0)), "kink"),
    ],
)
def test_an_unfit_one_is_named_when_the_problem_is_built(given, fault):
    with pytest.raises(ValueError, match=fault):
        dre.TrimmedProblem(
            P, Q, 0.9, **{"divergence" if isinstance(given, Divergence) else "trimming": given}
        )


def test_the_oracle_trusts_no_method_but_the_expression():
    class Sly(KL):
        def tilt(self, scores, masses):
            return super().tilt(1.1 * scores, masses)

    problem = dre.TrimmedProblem(P, Q, 0.9, divergence=Sly())
    assert not dre.certify(problem, dre.fit(P, Q, 0.9).delta / 1.1).ok
    assert dre.certify(problem, dre.fit(P, Q, 0.9).delta).ok


@pytest.mark.parametrize(
    ("loss", "sign"),
    [(ChiSquared(), 1), (EmpiricalLikelihood(), 1), (Bounded(0.2, 4), 1), (Soft(0.1), -1)],
    ids=repr,
)
def test_the_oracles_squares_lie_below_the_curve(loss, sign, rng):
    """For one row at a time, and moves from tiny to huge."""
    curve, points = curve_of(loss, sign), rng.uniform(-3, 0.99, 300)
    moves = rng.choice([-1, 1], 300) * 10 ** rng.uniform(-4, 2, 300)
    with np.errstate(all="ignore"):
        rises = (
            sign * (loss.value(sign * (points + moves)) - loss.value(sign * points))
            - curve.slope(points) * moves
        )
        real = np.flatnonzero((rises > 1e-13) & (rises < np.inf))
        c = [curve.curvatures(points[[k]], np.ones(1), np.zeros(1), rises[k])[0] for k in real]
    shares = c * moves[real] ** 2 / rises[real]
    assert 0.03 < shares.max() <= 0.5


@pytest.mark.slow
@pytest.mark.parametrize("power", [1.5, 3])
def test_a_power_of_a_positive_part(power):
    """Cressie and Read's family, whose ratio is a power of a linear function."""
    rate = 1 / (power - 1)
    mine = divergence(lambda s: (cp.power(cp.pos(1 + rate * s), power) - 1) / (power * rate))
    solution = dre.fit(P, Q, 1, divergence=mine)
    ratios = solution.ratio(Q)
    assert_allclose(ratios @ Q / len(Q), P.mean(axis=0), rtol=1e-6)
    assert_allclose(
        ratios**rate, np.maximum(1 + rate * (Q @ solution.delta + solution.intercept), 0), atol=1e-6
    )
