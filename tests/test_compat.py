"""Programs and pickles of earlier releases keep working, and those of later ones are refused."""

import pickle
import subprocess
import sys
from importlib import import_module

import pytest

import dre_cvx as dre
from dre_cvx import _compat


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("api", "solve"),
        ("paths", "path"),
        ("paths", "Path"),
        ("solution", "Solution"),
        ("estimator", "TrimmedDensityRatio"),
        ("fitting", "fit"),
        ("inference", "bootstrap"),
        ("penalties", "L1"),
        ("problems", "SymmetricProblem"),
        ("kkt", "certify"),
    ],
)
def test_a_released_name_imports_from_its_released_module(module, name):
    assert getattr(import_module(f"dre_cvx.{module}"), name) is getattr(dre, name)


def test_a_former_module_is_an_attribute_and_an_unknown_one_is_not():
    assert dre.diagnostics.Summary is type(dre.fit([0, 1, 1], [0, 1], nu=1).summary())
    with pytest.raises(ModuleNotFoundError):
        import_module("dre_cvx.nothing")


@pytest.mark.parametrize("kind", ["problem", "solution", "path", "bootstrap", "estimator"])
def test_a_newer_format_is_refused(kind, samples, monkeypatch):
    solution = dre.fit(*samples, nu=0.8)
    result = {
        "problem": lambda: solution.problem,
        "solution": lambda: solution,
        "path": lambda: dre.path(solution.problem, points=2),
        "bootstrap": lambda: dre.bootstrap(solution, 2),
        "estimator": dre.TrimmedDensityRatio,
    }[kind]()
    with monkeypatch.context() as later:
        later.setattr(_compat, "FORMAT", _compat.FORMAT + 1)
        stored = pickle.dumps(result)
    with pytest.raises(dre.DREError, match=r"newer dre_cvx.*Upgrade"):
        pickle.loads(stored)


def test_a_default_fit_imports_no_heavy_library():
    code = "import sys, dre_cvx as d; d.fit([0, 1, 1], [0, 1], 1); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "dre_cvx.kkt" in loaded
    assert not {"cvxpy", "matplotlib", "sklearn"} & set(loaded)
