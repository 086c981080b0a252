"""Hostile problems, judged in arbitrary precision."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import dre_cvx as dre
from tests.kkt.exact import digits_for, is_ray, maximiser, sides_of
from tests.kkt.hostile import RELATIVES, Case
from tests.kkt.trials import FAULTS, breaks_its_bounds, trial


@pytest.mark.parametrize(
    "indices",
    [
        range(50),
        range(RELATIVES, RELATIVES + 50),
        pytest.param(range(50, 600), marks=pytest.mark.slow),
        pytest.param(range(RELATIVES + 50, RELATIVES + 400), marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_no_certificate_is_fooled(indices):
    events = {index: trial(index)[1] for index in indices}
    assert {index: found for index, found in events.items() if set(found) & set(FAULTS)} == {}
    counts = Counter(event for found in events.values() for event in found)
    assert counts["undecided"] <= 0.02 * len(indices)
    assert counts["truth from MPFR"] > 0.75 * len(indices)


def test_the_judge_of_that_finds_a_closed_form_and_sees_a_false_claim():
    P, Q = np.array([[0.0], [1], [1], [1], [50]]), np.array([[0.0], [1]])
    case = Case(P, Q, np.ones(5), np.ones(2), [(0.8, None)], np.zeros(1), np.zeros(1))
    case.problem = dre.TrimmedProblem(P, Q, 0.8)
    solution = dre.solve(case.problem)
    with digits_for(case):
        sides = sides_of(case)
        truth = maximiser(case, sides, np.array([1.0]), [solution.weights])
        assert float(truth[0]) == pytest.approx(np.log(3), rel=1e-15)
        assert maximiser(case, sides, np.array([1.0]), [np.array([0.2, 0.2, 0.2, 0, 0.2])]) is None
        assert not breaks_its_bounds(case, sides, solution.delta, solution.certificate, truth)
        assert breaks_its_bounds(case, sides, solution.delta + 1e-6, solution.certificate, truth)
        assert breaks_its_bounds(
            case, sides, solution.delta, replace(solution.certificate, log_ratio_error=-1.0), truth
        )
        assert not is_ray(case, sides, np.ones(1))
