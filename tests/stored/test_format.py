"""What is stored now is plain data behind one loader, and a later format is refused."""

import copy
import io
import pickle
import subprocess
import sys
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

import dre_cvx as dre
from dre_cvx import storage
from tests.stored import terms, write, write_claims

DAYS = pd.date_range("2024-03-01", periods=4)
INDEXES = {
    "range": pd.RangeIndex(10, 2, -2, name="row"),
    "text": pd.Index(["a", "b", None, "d"]),
    "nullable": pd.Index([1, None, 3, 4], dtype="Int64"),
    "mixed": pd.Index([1, "b", (2, 3), 4.5], dtype=object),
    "days": DAYS,
    "zoned": DAYS.tz_localize(ZoneInfo("Asia/Tokyo")),
    "durations": DAYS - DAYS[0],
    "periods": pd.period_range("2024Q1", periods=4, freq="Q"),
    "intervals": pd.interval_range(0, 4, closed="left"),
    "categories": pd.CategoricalIndex(list("baab"), categories=list("bca"), ordered=True),
    "levels": pd.MultiIndex.from_arrays([list("aabb"), DAYS], names=["site", "day"]),
}


def names_in(stored):
    """Every class and function that a pickle refers to."""
    found = set()

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            found.add(f"{module}.{name}")
            return super().find_class(module, name)

    Reader(io.BytesIO(stored)).load()
    return {name for name in found if not name.startswith(("numpy.", "builtins.", "zoneinfo."))}


@pytest.mark.filterwarnings("ignore::dre_cvx.DataWarning")
def test_a_result_names_only_the_loader_and_the_users_own_objects():
    results = {name: pickle.loads(stored) for name, (stored, _) in write.results().items()}
    dirty = results["pandas dirty"]
    parts = [dirty.summary(), dirty.groups, dirty.set_aside, dirty.history, dirty.problem.at(dirty.delta)]
    others = [
        dre.margins({"x": 1.0}),
        dre.claims.kkt_conditions(n=60, d=2),
        write_claims.every_dataset(),
    ]
    own = {f"{terms.__name__}.{name}" for name in ("fused", "ball", "with_tanh", "age_and_plan")}
    expected = {"dre_cvx.storage.load", "sklearn.preprocessing._data.RobustScaler", *own}
    assert names_in(pickle.dumps([results, parts, others])) == expected


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_row_labels_come_back_as_they_were(index):
    table = pd.DataFrame({"x": [0, 1, 1, 50.0]}, index=index)
    solution = dre.fit(table, pd.DataFrame({"x": [0, 1, 1, 0.0]}, index=index), nu=0.75)
    stored = pickle.dumps((solution, solution.set_aside))
    again, rows = pickle.loads(stored)
    pd.testing.assert_index_equal(dre.balancing_weights(again).index, index, exact=True)
    assert getattr(dre.balancing_weights(again).index, "freq", None) == getattr(index, "freq", None)
    assert rows[0].label == index[3]
    assert names_in(stored) == {"dre_cvx.storage.load"}


def _codes(frame):
    column = frame["plan"]
    return np.asarray(column.cat.codes if isinstance(frame, pd.DataFrame) else column.to_physical())[:, None]


@pytest.mark.parametrize(
    "frame",
    [
        lambda values: pd.DataFrame({"plan": pd.Categorical(values, ["plus", "basic"])}),
        lambda values: pl.DataFrame({"plan": pl.Series(values, dtype=pl.Enum(["plus", "basic"]))}),
    ],
)
def test_a_users_function_sees_the_same_column_types(frame):
    solution = dre.fit(frame(["basic", "plus", "plus", "plus"]), frame(["basic", "plus"]), 1, features=_codes)
    stored = pickle.dumps(solution)
    assert pickle.loads(stored).ratio({"plan": ["basic"]}) == pytest.approx(0.5)
    assert names_in(stored) == {"dre_cvx.storage.load", f"{__name__}._codes"}


class Halved(dre.L2):
    def expression(self, delta):
        return super().expression(delta) / 2


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_users_subclass_stays_itself(duplicate):
    problem = duplicate(dre.TrimmedProblem(pd.Series([3.0]), pd.Series([1.0]), 1, Halved(1.0)))
    assert type(problem.penalty) is Halved
    assert dre.solve(problem).delta == pytest.approx(2)


def test_a_newer_format_is_refused(samples, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(storage, "FORMAT", storage.FORMAT + 1)
        stored = pickle.dumps(dre.fit(*samples, nu=0.8))
    with pytest.raises(dre.DREError, match=r"newer dre_cvx.*Upgrade"):
        pickle.loads(stored)


def _in_a_new_process(code, given=b""):
    return subprocess.run([sys.executable, "-c", code], input=given, capture_output=True, check=True).stdout


@pytest.mark.slow
def test_a_kind_that_loads_on_first_use_opens_in_a_new_process():
    stored = pickle.dumps(dre.TrimmedDensityRatio(0.75))
    assert (
        _in_a_new_process("import pickle, sys; print(pickle.load(sys.stdin.buffer).nu)", stored) == b"0.75\n"
    )


def test_a_default_fit_imports_no_heavy_library():
    loaded = _in_a_new_process(
        "import sys, dre_cvx as d; d.fit([0, 1, 1], [0, 1], 1); print(*sys.modules)"
    ).split()
    assert b"dre_cvx.kkt" in loaded
    assert not {b"cvxpy", b"matplotlib", b"sklearn"} & set(loaded)
