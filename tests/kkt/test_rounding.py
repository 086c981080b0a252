"""The allowances for rounding, against the same quantities in arbitrary precision."""

import gmpy2
import numpy as np
import pytest

import dre_cvx as dre
from dre_cvx.kkt import statement_of
from dre_cvx.kkt.arithmetic import position
from dre_cvx.kkt.bound import Inequality
from tests.kkt.exact import exact, sides_of
from tests.kkt.hostile import Case
from tests.kkt.planted import array, judged, witness_at

pytestmark = pytest.mark.filterwarnings("ignore::dre_cvx.DataWarning")


@pytest.fixture(autouse=True)
def _precise():
    with gmpy2.context(precision=200):
        yield


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("offset", [0, -20])
@pytest.mark.parametrize("rule", [(0.5, None), (None, 0.25)])
def test_the_allowances_cover_the_rounding_in_the_value_and_the_slack(rule, offset, seed):
    """Five rows are within rounding of the threshold, and half kept, so the slack is rounding alone."""
    rng = np.random.default_rng(seed)
    P, Q = rng.normal(offset, 1, (2, 8, 3))
    delta, eighths = array([30.1, -20.3, -9.7]), np.full(8, 1 / 8)
    log_normaliser = np.log(np.exp(Q @ delta).mean())
    margins = array([-1, 0, 0, 0, 0, 0, 0, 1])
    P += np.outer(log_normaliser + 0.25 + margins - P @ delta, delta) / (delta @ delta)
    w = (1 - margins) / 16
    problem = dre.TrimmedProblem(P, Q, 0.5) if rule[0] else dre.ThresholdProblem(P, Q, 0.25)
    (side,) = sides_of(Case(problem.P, problem.Q, eighths, eighths, [rule]))
    z, _, _ = side.at(exact(delta))
    value = side.value(exact(delta))
    at = position(statement_of(problem), delta, 1e-6, witness=witness_at(delta, [w]))
    assert abs(at.value - value) <= at.doubt < 1e-10
    for each in (at, at.centred()):
        assert w @ (z - (rule[1] or 0)) - value <= Inequality(each, [w], quick=False).g < 1e-11


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("heads", [1, 3, 7, 29, 2**20 - 1])
@pytest.mark.parametrize(("low", "step"), [(0, 1), (-9, 0.5), (20, 4)])
def test_the_nearest_floats_to_a_maximiser_are_not_taken_for_it(low, step, heads, sparse):
    rows = [low, low + step]
    problem = dre.TrimmedProblem(rows, rows, 1, sample_weight_p=[1, heads])
    best = gmpy2.log(gmpy2.mpfr(problem.a[1]) / problem.a[0]) / step
    for delta in float(best) * (1 + 2.0**-52 * array([-4, 0, 4])):
        found = judged(problem, [delta], sparse=sparse)
        assert abs(delta - best) <= found.delta_error[0] < 1e-3
