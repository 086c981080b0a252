"""Results pickled by earlier releases still open, whole. Never rewrite a file here: add one.

python tests/stored/test_stored.py writes the current release's file.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dre_cvx as dre

HERE = Path(__file__).parent


def results():
    data = dre.datasets.outlier_setting(n=40)
    X_p, X_q = data.X_p, data.X_q
    solutions = [
        dre.fit(X_p, X_q, "auto", dre.L2("auto"), features=features, decay=True)
        for features in (None, "quadratic", dre.features.GaussianKernel(centres=3))
    ]
    solutions.append(dre.fit(X_p, X_q, 0.7, dre.ElasticNet(0.01), method="alternation"))
    solutions.append(dre.solve(dre.SymmetricProblem(X_p, X_q, penalty=dre.L1(0.01))))
    return {
        "solutions": solutions,
        "log_ratios": [solution.log_ratio([-1, 0, 1]) for solution in solutions],
        "path": dre.path(solutions[0].problem, points=2),
        "bootstrap": dre.bootstrap(solutions[0], 20),
        "estimator": dre.TrimmedDensityRatio(0.8).fit(np.vstack([X_p, X_q]), np.repeat([1, 0], 40)),
    }


@pytest.mark.parametrize("file", sorted(HERE.glob("*.pickle")), ids=lambda file: file.stem)
def test_a_stored_release(file):
    stored = pickle.loads(file.read_bytes())
    for solution, expected in zip(stored["solutions"], stored["log_ratios"], strict=True):
        assert_allclose(solution.log_ratio([-1, 0, 1]), expected)
        assert dre.certify(solution.problem, solution.delta).ok and "certified" in repr(solution.summary())
    assert "2 certified" in repr(stored["path"])
    assert stored["bootstrap"].ratio_interval([0], level=0.5).shape == (1, 2)
    assert stored["estimator"].predict([[0]]) > 0


if __name__ == "__main__":
    (HERE / f"{dre.__version__}.pickle").write_bytes(pickle.dumps(results(), protocol=5))
