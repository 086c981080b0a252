"""Results pickled by earlier releases still open, whole. `write.py` adds a file."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dre_cvx as dre
from tests.stored.write import new_rows, readings

HERE = Path(__file__).parent
STORED = {
    (file.stem, name): entry
    for file in sorted(HERE.glob("*.results"))
    for name, entry in pickle.loads(file.read_bytes()).items()
}

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def opened(release, name):
    """A library cannot open its own objects from a later version, so the oldest ones allowed skip a few."""
    stored = STORED[release, name][0]
    for held, library, version in [(b"BSpline", "scipy", "1.17"), (b"StringDtype", "pandas", "3")]:
        if held in stored:
            pytest.importorskip(library, version)
    return pickle.loads(stored)


def solution_of(result):
    if isinstance(result, dre.Path):
        return result[-1]
    return getattr(result, "solution", getattr(result, "solution_", result))


@pytest.mark.parametrize(("release", "name"), STORED)
def test_a_stored_result_reads_as_it_did_and_survives_another_trip(release, name):
    result, expected = opened(release, name), STORED[release, name][1]
    for twin in (result, pickle.loads(pickle.dumps(result))):
        found = readings(twin, new_rows(name))
        for key, value in expected.items():
            if isinstance(value, str):
                assert found[key] == value
            else:
                assert_allclose(
                    np.asarray(found[key], float), np.asarray(value, float), atol=1e-12, err_msg=key
                )
        assert repr(twin)


@pytest.mark.parametrize(
    ("release", "name"), [key for key, (_, read) in STORED.items() if "log_ratio" in read]
)
def test_a_stored_problem_is_solved_again(release, name):
    solution = solution_of(opened(release, name))
    problem, X = solution.problem, new_rows(name)
    assert dre.certify(problem, solution.delta).ok
    again = dre.solve(problem.replace(penalty=problem.penalty))
    assert_allclose(again.log_ratio(X), solution.log_ratio(X), atol=1e-4)
    with pytest.raises((ValueError, TypeError), match=r"read-only|item assignment"):
        problem.P[0, 0] = 1
    assert list(solution.trimmed_index_q) == list(again.trimmed_index_q)
    assert len(solution.set_aside) == solution.trimmed.sum() + solution.trimmed_q.sum()


def test_results_stored_together():
    stored = pickle.loads((HERE / "0.1.0.pickle").read_bytes())
    for solution, expected in zip(stored["solutions"], stored["log_ratios"], strict=True):
        assert_allclose(solution.log_ratio([-1, 0, 1]), expected)
        assert dre.certify(solution.problem, solution.delta).ok
        assert "certified" in repr(solution.summary())
    assert "2 certified" in repr(stored["path"])
    assert stored["path"].weights.shape == stored["path"].trimmed.shape == (2, len(stored["path"][0].weights))
    assert not stored["bootstrap"].held_q.any()
    assert stored["estimator"].get_params()["numerator"] is None
    assert stored["bootstrap"].ratio_interval([0], level=0.5).shape == (1, 2)
    assert stored["estimator"].predict([[0]]) > 0
