"""A ratio that is shared without its data."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import dre_cvx as dre

pytestmark = pytest.mark.filterwarnings("ignore::dre_cvx.DataWarning")


@pytest.fixture
def tables(rng):
    """With a far segment, a code and a level that one table lacks, missing values, dates and an outcome."""
    found = []
    for shift in (0.3, 0):
        X = pd.DataFrame(
            {"x": rng.normal(shift, size=600), "g": rng.choice([*"ab"], 600), "secret": 123456.0}
        )
        X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 99, 600), "D")
        X.loc[:59, "x"] += 100
        X.loc[70:79, "x"] = np.nan
        found.append(X.set_axis([f"person {k}" for k in range(600)]))
    found[0].iloc[90:95, 0], found[1].iloc[100:120, 1] = -999, "old"
    return found


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nu": 0.9, "penalty": dre.L2(0.1), "decay": True},
        *(
            {"features": name, "penalty": dre.L2(0.1)}
            for name in ("quadratic", "pairwise", "splines", "gaussian")
        ),
        {"divergence": dre.losses.ChiSquared(), "trimming": dre.losses.Soft(0.2)},
        {"divergence": dre.losses.EmpiricalLikelihood()},
        {"divergence": dre.losses.Bounded(0.1, 9), "nu": 1, "penalty": dre.L2(0.1)},
    ],
    ids=str,
)
def test_the_export_gives_the_same_ratios_and_holds_no_rows(options, tables):
    solution = dre.fit(*tables, ignore="secret", **options)
    text, rows = solution.to_json(), pd.concat([*tables, tables[0][:1].assign(g="new")])
    ratio = dre.load_ratio(text)
    assert_array_equal(ratio.log_ratio(rows, unknown="nan"), solution.log_ratio(rows, unknown="nan"))
    assert ratio.to_json() == text
    assert len(text) < (20_000 if options.get("features") == "gaussian" else 4000)
    assert not any(word in text for word in ("secret", "123456", "person", "Infinity", "NaN"))


def test_margins_arrays_and_files(tables, samples, tmp_path):
    survey = tables[1][120:]
    raked = dre.fit(dre.margins({"x": {"mean": 0.1, "sd": 1, "median": 0}, "g": {"a": 40, "b": 60}}), survey)
    for solution, rows in [(raked, survey), (dre.solve(dre.SymmetricProblem(*samples, 1.0)), samples[1])]:
        (file := tmp_path / "ratio.json").write_text(solution.to_json())
        assert_array_equal(dre.load_ratio(file).ratio(rows), solution.ratio(rows))
    assert "x2" in repr(dre.load_ratio(str(file)))


def test_what_cannot_be_exported_or_loaded_is_named(samples):
    with pytest.raises(ValueError, match="are code"):
        dre.fit(*samples, 0.9, features=np.tanh).to_json()
    with pytest.warns(dre.DataWarning, match="holds those rows"):
        dre.fit(*samples, 0.9, dre.L2(1), features="gaussian").to_json()
    text = dre.fit(*samples, 0.9).to_json()
    for broken in (
        text[:-9],
        "{}",
        text.replace('"KL"', '"TrimmedDensityRatio"'),
        text.replace('"x1", ', "", 1),
    ):
        with pytest.raises(ValueError, match="load_ratio takes"):
            dre.load_ratio(broken)
    with pytest.raises(dre.DREError, match="newer dre_cvx"):
        dre.load_ratio(json.dumps(json.loads(text) | {"dre_cvx": 99}))
