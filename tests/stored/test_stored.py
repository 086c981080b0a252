"""Results pickled by earlier releases still open, whole. `write.py` adds a file."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dre_cvx as dre
from tests.stored.write import new_rows, readings
from tests.stored.write_parts import PIECES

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


@pytest.mark.filterwarnings("ignore:Just 1 of the denominator's:dre_cvx.DataWarning")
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


# Every class that a stored object of a release can hold, by the module that it had then.
RELEASED = """
    claims.chart:Series,Chart claims.report:Hypothesis,Rate,Comparison,Control,Report claims.suite:Summary
    claims.search:Search curves:NuCurve,CVCurve custom:Custom datasets:Dataset design:Design diagnostics:Summary
    display:Table encoding:Layout,Encoder errors:UnboundedError,NotCertifiedError estimator:TrimmedDensityRatio
    features:Basis,Pairwise,Quadratic,Splines,GaussianKernel formulations:Model history:Round,History,Attempt
    inference:Bootstrap kkt.certificate:Certificate kkt.existence:Ray paths:Path penalties:L1,L2,ElasticNet
    problems:TrimmedProblem,ThresholdProblem,SymmetricProblem solution:Solution transformers:UserFeatures
    _utils.display:Table,Code _utils.sparse_rows:SparseRows fitting.estimator:TrimmedDensityRatio
    fitting.raking:Margins inference.coefficients:Coefficient,CoefficientTable inference.derivatives:Sensitivity
    inference.divergence:Divergence inference.estimates:Estimate inference.resampling:Bootstrap
    inference.two_sample:TwoSampleTest kkt.model_check:ModelCheck kkt.rays:Ray model:Model
    penalties.custom:Custom,Sum penalties.elastic_net:L1,L2,ElasticNet penalties.group_lasso:GroupL1,Grouped
    penalties.separable:Separable penalties.snapshot:Snapshot,_Trees problems.two_sided:TwoSidedProblem
    problems.paper:TrimmedProblem,ThresholdProblem,SymmetricProblem problems.pieces:Pieces
    problems.program:Program,Point problems.sides:Rule,Side,Scores results.curves:NuCurve,CVCurve
    results.diagnostics:FitSummary results.model_solution:ModelSolution results.path:Path,Grid
    results.set_aside:Row,SetAside results.solution:Solution solvers.history:Round,History,Attempt
    tables.decay:Decay tables.design:Design tables.encoding:Layout,Encoder tables.support:LeftOut,Region,Support
    tables.transformers:UserFeatures
"""


@pytest.mark.parametrize(("module", "names"), [entry.split(":") for entry in RELEASED.split()])
def test_pickle_finds_each_class_that_a_release_stored(module, names):
    for name in names.split(","):
        found = pickle.loads(f"cdre_cvx.{module}\n{name}\n.".encode())
        assert found.__name__ == (
            "FitSummary" if module == "diagnostics" else name.replace("Grouped", "Separable")
        )


@pytest.mark.slow
def test_an_old_pickle_opens_before_the_package_is_imported():
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).certificate.ok)"
    for release in ("0.1.0", "0.2.0"):
        stored = STORED[release, "dual"][0]
        assert (
            subprocess.run([sys.executable, "-c", code], input=stored, capture_output=True).stdout
            == b"True\n"
        )


def test_parts_of_a_result_stored_on_their_own():
    pytest.importorskip("pandas", "3")
    shown, texts, pieces, values = pickle.loads((HERE / "0.2.0.parts").read_bytes())
    assert list(map(repr, shown)) == texts
    for name, value in zip(PIECES, values, strict=True):
        assert_allclose(getattr(pieces, name), value, atol=1e-12)
