"""Tables as people keep them: with row numbers, in other types and spellings, and with columns that are no features."""

import io
import pickle
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import NotFittedError

import dre_cvx as dre

pytestmark = pytest.mark.filterwarnings("error::dre_cvx.DataWarning")
libraries = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])


@pytest.fixture
def table(rng):
    return pd.DataFrame({"x": rng.normal(size=600), "g": rng.choice([*"abc"], 600)})


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
@pytest.mark.parametrize("call", [dre.fit, dre.two_sample_test])
def test_saved_row_numbers_are_an_identifier(call, read, table):
    saved = read(io.StringIO(table.to_csv()))
    name = saved.columns[0]
    for halves in [(saved[:300], saved[300:]), (saved[:8], saved[8:16]), (saved, saved[:400])]:
        with pytest.raises(ValueError, match=f"{name!r} is an identifier.*ignore="):
            call(*halves)
    assert repr(call(saved[:300], saved[300:], ignore=name)) == repr(call(table[:300], table[300:]))


def test_row_numbers_are_known_by_their_values_and_measurements_are_not(table, rng):
    numbered = table.assign(case=rng.permutation(900)[:600] + 10_000)
    with pytest.raises(ValueError, match="'case' is an identifier"):
        dre.two_sample_test(numbered[numbered.g == "a"], numbered[numbered.g != "a"])
    with pytest.raises(ValueError, match="'case' is an identifier"):
        dre.fit(numbered[:300], numbered[300:], features="auto")
    with pytest.warns(dre.DataWarning, match="'case' is an identifier"):
        dre.fit(numbered[:300], numbered[300:], nu=1)
    incomes = table.assign(income=np.sort(rng.choice(10**6, 600, replace=False)))
    assert "income" in dre.two_sample_test(incomes[::2], incomes[1::2]).columns
    ages = pd.DataFrame({"age": range(18, 90), "old": np.arange(18, 90) > 64, "n": 100})
    assert dre.fit(
        ages, ages, sample_weight_p="n", sample_weight_q="n", frequency_weights=True
    ).certificate.ok


COPIES = {
    "float32": lambda X: X.astype("float32"),
    "nullable": lambda X: X.astype("Float32"),
    "polars": lambda X: pl.DataFrame(X.to_dict("list")).cast(pl.Float32),
    "back to float64": lambda X: X.astype("float32").astype(float),
    "through CSV": lambda X: pd.read_csv(io.StringIO(X.astype("float32").to_csv(index=False))),
    "fifteen digits": lambda X: pd.read_csv(io.StringIO(X.to_csv(index=False, float_format="%.15g"))),
}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("copy", COPIES)
def test_rounding_is_no_shift(copy, order, rng):
    X = pd.DataFrame(
        {"x": rng.normal(size=500), "same": 1 / 3, "few": rng.choice([0.1, 2 / 3, 0.7, -1.1], 500)}
    )
    X = X.assign(day=20240301) if copy in ("float32", "nullable", "polars") else X
    tables = (X, COPIES[copy](X))[::order]
    assert dre.two_sample_test(*tables).pvalue > 0.99
    assert_allclose(dre.fit(*tables).ratio(X), 1, atol=1e-5)


def test_values_that_one_table_tells_apart_are_not_rounded():
    near = 48.856614, 48.856615
    p, q = ({"x": np.repeat(near, counts)} for counts in ([30, 10], [20, 20]))
    assert_allclose(dre.fit(p, q, 1).ratio({"x": near}), [1.5, 0.5], rtol=1e-6)
    p, q = ({"x": pd.Categorical(X["x"])} for X in (p, q))
    assert_allclose(dre.fit(p, q, 1).ratio({"x": near}), [1.5, 0.5])


INSTANTS = pd.to_datetime(["2024-03-01 12:00", "2024-03-02 23:30"], utc=True)
WORDS = ["café", "Zoë"]
SAME_VALUES = {
    "precision": (np.array([0.1, 1 / 3]), np.array([0.1, 1 / 3], "float32")),
    "edges": (pd.cut([5, 15], [0, 10, 20]), pd.cut([5, 15], [0.0, 10.0, 20.0])),
    "zones": (INSTANTS, INSTANTS.tz_convert("Asia/Tokyo")),
    "unicode": (WORDS, [unicodedata.normalize("NFD", word) for word in WORDS]),
    "long integers": ([2**53, 2**53 + 1], [str(2**53), str(2**53 + 1)]),
    "flags": ([False, True], [0, 1]),
}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("case", SAME_VALUES)
def test_levels_are_matched_by_value(case, order):
    one, other = (pd.Series(values) for values in SAME_VALUES[case][::order])
    p, q = (
        pd.DataFrame({"c": x[rows].astype("category")}) for x, rows in [(one, [0, 1, 1, 1]), (other, [0, 1])]
    )
    for solution in dre.fit(p, q), dre.fit(p, p[:2]):
        assert len(solution.delta) == 2
        assert_allclose([solution.ratio({"c": x}) for x in (one, other)], [[0.5, 1.5]] * 2)
    raked = dre.fit(dre.margins({"c": dict(zip(one, [0.25, 0.75], strict=True))}), q)
    assert_allclose(dre.balancing_weights(raked), [0.5, 1.5])


def test_full_width_letters_are_named():
    with pytest.raises(ValueError, match="'AB' and 'ＡＢ', which differ only in"):
        dre.fit({"c": ["AB", "c"]}, {"c": ["ＡＢ", "c"]})


def test_a_record_batch_is_matched_by_name(table):
    pa = pytest.importorskip("pyarrow")
    p, q = table[:200].assign(z=table.x**2), table[200:].assign(z=table.x**2)
    batches = [pa.RecordBatch.from_pydict(X.to_dict("list")) for X in (p, q[["z", "g", "x"]])]
    assert_allclose(dre.fit(*batches, 1).ratio(batches[1]), dre.fit(p, q, 1).ratio(q))


def test_a_sparse_matrix_with_repeated_entries_is_its_array(rng):
    def matrix(n):
        columns = np.sort(rng.integers(0, 100, (n, 4)))
        return sparse.csr_array((np.ones(4 * n, bool), columns.ravel(), 4 * np.arange(n + 1)), (n, 100))

    P, Q = matrix(10_100), matrix(10_100)
    assert_allclose(dre.fit(P, Q, 1).delta, dre.fit(P.toarray(), Q.toarray(), 1).delta, atol=1e-7)
    assert P.nnz == 40_400


@pytest.mark.parametrize("features", [None, "quadratic", lambda X: X])
def test_names_that_look_like_patterns_and_long_integers(features, samples):
    def frame(X, kind):
        columns = {
            "^a$": pl.Series(X[:, 0], dtype=kind),
            "a": X[:, 1],
            "*": pl.Series((9 * X[:, 2]).round(), dtype=pl.Float64).cast(pl.Int128),
        }
        return pl.DataFrame(columns | {"^b$": np.ones(len(X))})

    X_p, X_q = frame(samples[0], pl.Float32), frame(samples[1], pl.Float64)
    plain = [np.column_stack([X[:, 0].astype("float32"), X[:, 1], (9 * X[:, 2]).round()]) for X in samples]
    solution = dre.fit(X_p, X_q, 0.9, dre.L2(0.1), features=features, ignore="^b$")
    assert_allclose(
        solution.ratio(X_q), dre.fit(*plain, 0.9, dre.L2(0.1), features=features).ratio(plain[1]), rtol=1e-5
    )


@libraries
def test_ignored_columns_are_kept_for_their_names(frame, table):
    whole = table.assign(id=[f"r{k}" for k in range(600)], y=table.x**2, tags=[[1]] * 600)
    p, q = frame(whole[:200].to_dict("list")), frame(whole[200:].assign(late=1.0).to_dict("list"))
    solution = pickle.loads(pickle.dumps(dre.fit(p, q, ignore=["id", "y", "tags", "late"])))
    plain = dre.fit(table[:200], table[200:])
    assert_allclose(solution.ratio(q), plain.ratio(q))
    assert repr(dre.effect(solution, "y")) == repr(dre.effect(plain, whole.y[:200], whole.y[200:]))
    assert dre.reweighted_mean(solution, "late").estimate == pytest.approx(1)
    for call, words in [
        (lambda: dre.effect(solution, "late"), "y_p names the column 'late'"),
        (lambda: dre.fit(p, q, ignore=["ID"]), "No table has the column 'ID'"),
        (lambda: dre.fit(p, q, ignore=q.columns), "a column that is not ignored"),
        (lambda: dre.fit([0, 1], [0, 1], ignore=[0]), "Only a frame"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()


def test_one_error_names_every_faulty_column_and_quotes_its_bad_cells(table):
    numbers = [str(k % 50) for k in range(600)]
    dirty = table.assign(
        age=["n/a", *numbers[1:]], size=[*range(599), "big"], id=[f"r{k}" for k in range(600)]
    )
    p, q = dirty[:300].assign(price=["1,5", *numbers[1:300]]), dirty[300:].assign(price=1.5)
    with pytest.raises(ValueError, match="'age'") as error:
        dre.fit(p, q)
    lines = str(error.value).splitlines()
    assert [line.split("'")[1] for line in lines] == ["age", "size", "price", "id"]
    for line, cell in zip(
        lines, ["such as 'n/a'.", "such as 'big'.", "text '1,5'.", "identifier"], strict=True
    ):
        assert cell in line
    with pytest.raises(ValueError, match=r"lacks the column 'a' of X_p.*lacks the column 'b' of X_q"):
        dre.fit(table.assign(a=1), table.assign(b=1))


def test_the_estimator_ignores_columns_and_a_failed_fit_leaves_it_unfitted(table):
    X, y = table.assign(treated=np.arange(600) < 200), np.arange(600) < 200
    model = dre.TrimmedDensityRatio(penalty=None, ignore=["treated"]).fit(X, y)
    assert_allclose(model.predict(table), dre.fit(table[y], table[~y], 1).ratio(table))
    with pytest.raises(dre.UnboundedError):
        model.set_params(ignore=None).fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)
