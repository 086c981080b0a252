"""The parts of the proof that sparse rows have in a form of their own, against their definitions."""

import numpy as np
import pytest

import dre_cvx as dre
from dre_cvx._utils import SparseRows
from dre_cvx.kkt import statement_of
from dre_cvx.kkt.arithmetic import position
from dre_cvx.kkt.bound import Inequality
from dre_cvx.kkt.oracle import _spreads_out
from tests.kkt.trials import held_sparse


def springs_and_kinks(P, Q, weights, moves):
    """Under a fixed threshold at δ = 0, where every row ties: for each move, the springs' length and the kinks' sum."""
    problem = dre.ThresholdProblem(P, Q, 0)
    at = position(statement_of(problem), np.zeros(P.shape[1]), 1e-6)
    springs = np.asarray(Inequality(at, [weights], quick=False).sides[0].springs(1.0))
    room = np.minimum(weights, problem.a - weights)
    return np.linalg.norm(springs @ moves, axis=0), room @ np.abs((P - Q.mean(axis=0)) @ moves)


@pytest.mark.parametrize("rows", [1, 2, 6])
def test_springs_hold_what_the_kinks_hold_and_no_more(rows, rng):
    P, Q, moves = rng.normal(size=(rows, 3)), rng.normal(1, size=(9, 3)), rng.normal(size=(3, 2000))
    given = P, Q, rng.uniform(0.1, 0.9, rows) / rows, moves
    dense = springs_and_kinks(*given)
    with held_sparse():
        kept_sparse = springs_and_kinks(*given)
    for springs, kinks in (dense, kept_sparse):
        assert (springs <= (1 + 1e-12) * kinks).all()
        assert (springs >= kinks / (10 * rows)).all()


def test_no_sparse_row_is_taken_to_be_farther_out_than_it_is(rng):
    spread = np.array([1e-2, 1, 1e2])
    rows = spread * rng.normal(size=(500, 3)) * 10 ** rng.uniform(0, 6, (500, 3))
    mean = spread * np.array([-2e4, 1, 3])
    true = np.abs((rows - mean) / spread).max(axis=1)
    found = _spreads_out(SparseRows(rows, np.inf), mean, spread)
    assert (found <= (1 + 1e-12) * true).all()
    assert (found >= (1 - 1e-12) * true - 4e4).all()
