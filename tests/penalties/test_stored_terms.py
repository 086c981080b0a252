"""Custom terms in a pickle, where cvxpy's numbers for its objects start again in each process."""

import pickle
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.lin_ops.lin_utils import ID_COUNTER
from numpy.testing import assert_allclose

import dre_cvx as dre

ROWS = [3.0], [1.0]  # the objective is 2δ − R(δ)
SCRIPT = SimpleNamespace()  # a script's globals


def split_ridge(u, delta):
    """δ²/2, so δ = 2."""
    return cp.sum_squares(u) + cp.sum_squares(delta - u)


def script_penalty(delta):
    """With `script_link` it is lam·δ²/4, so δ = 4/lam."""
    return SCRIPT.lam * cp.sum_squares(SCRIPT.u)


def script_link(delta):
    return [delta == 2 * SCRIPT.u]


@pytest.fixture
def count_from():
    """Number cvxpy's next objects as another process might."""
    count = ID_COUNTER.count
    yield lambda first: setattr(ID_COUNTER, "count", count + first)
    ID_COUNTER.count += 10_000


@pytest.mark.slow
def test_no_overlap_of_numbers_changes_a_stored_problem_or_model(count_from):
    count_from(60)
    problem = dre.TrimmedProblem(*ROWS, 1, partial(split_ridge, cp.Variable(1)))
    stored = pickle.dumps(dre.solve(problem)), pickle.dumps(dre.formulations.primal(problem))
    for first in range(20, 62):
        count_from(first)
        mine = cp.Variable(1, name="mine")
        problem = pickle.loads(stored[0]).problem
        assert dre.solve(problem).delta == pytest.approx(2, abs=1e-5)
        capped = problem.replace(constraints=lambda d, mine=mine: [d == mine, mine <= 1])
        assert dre.solve(capped).objective == pytest.approx(1.5, abs=1e-6)
        count_from(first + 1)
        model = pickle.loads(stored[1])
        assert dre.solve_model(model.with_term(cp.sum_squares(mine - 7))).delta == pytest.approx(2, abs=1e-5)


PREAMBLE = """
import functools, pickle, sys, cvxpy as cp, dre_cvx as dre
from cvxpy.lin_ops.lin_utils import ID_COUNTER
def split_ridge(u, delta):
    return cp.sum_squares(u) + cp.sum_squares(delta - u)
"""
STORE = """
ID_COUNTER.count = 60
pickle.dump(dre.fit([3.0], [1.0], 1, functools.partial(split_ridge, cp.Variable(1))), sys.stdout.buffer)
"""
SOLVE_AGAIN = """
stored = sys.stdin.buffer.read()
for ID_COUNTER.count in range(20, 62):
    print(dre.solve(pickle.loads(stored).problem).delta[0])
"""


@pytest.mark.slow
def test_a_new_process_solves_it_again():
    output = b""
    for code in (STORE, SOLVE_AGAIN):
        output = subprocess.check_output([sys.executable, "-c", PREAMBLE + code], input=output)
    assert_allclose(np.array(output.split(), dtype=float), np.full(42, 2), atol=1e-5)


def _stored(lam, then):
    SCRIPT.lam, SCRIPT.u = lam, cp.Variable(1)
    solution = dre.fit(*ROWS, 1, script_penalty, constraints=script_link)
    SCRIPT.lam = then
    return pickle.dumps(solution)


def test_a_problem_keeps_its_parameters_values_and_a_model_follows_the_new_scripts():
    stored = _stored(lam := cp.Parameter(nonneg=True, value=2), lam)
    SCRIPT.lam, SCRIPT.u = cp.Parameter(nonneg=True, value=4), cp.Variable(1)
    problem = pickle.loads(stored).problem
    with pytest.warns(dre.DataWarning, match="has changed"):
        assert dre.solve(problem).delta == pytest.approx(2, abs=1e-5)
    assert dre.solve_model(dre.formulations.primal(problem)).delta == pytest.approx(1, abs=1e-5)


def test_hooks_still_share_a_variable_when_only_one_had_to_be_stored():
    stored = _stored(2, then=8)
    SCRIPT.u = cp.Variable(1)
    assert dre.solve(pickle.loads(stored).problem).delta == pytest.approx(2, abs=1e-5)


@pytest.mark.filterwarnings("error::dre_cvx.DataWarning")
def test_a_hook_that_now_gives_other_terms_is_named_and_restoring_it_works():
    stored, SCRIPT.lam = _stored(2, then=2), 8
    with pytest.warns(dre.DataWarning, match="no longer give the terms that were stored"):
        dre.solve(pickle.loads(stored).problem)
    SCRIPT.lam = 2
    assert dre.solve(pickle.loads(stored).problem).delta == pytest.approx(2, abs=1e-5)
