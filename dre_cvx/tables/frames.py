"""Reading one table: arrays become float matrices, and narwhals makes any frame's columns numbers or labels."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np
from scipy import sparse

from .._utils import Array, Mask, quoted, require_room
from .._utils.sparse_rows import SparseRows, is_matrix, is_worth_keeping_sparse, norm_of
from ..libraries import nw, pd
from ..storage import Stored
from .levels import MISSING, label_of, plain, spellings

Kind = Literal["numbers", "dates", "dates with a time zone", "durations", "labels", "nothing"]
ROLES = {"X_p": "X_p (the numerator)", "X_q": "X_q (the denominator)"}

_MICROSECONDS_PER_DAY = 86_400e6
_ROWS_IN_CACHE = 1000
_FILL = "Fill or drop them; no row is dropped for you."


@dataclass(frozen=True)
class Column(Stored):
    """Numbers, dates and durations in days, or labels as their positions in `levels`. No value is NaN."""

    kind: Kind
    values: Array
    levels: tuple[str, ...] = ()
    declared: bool = False  # whether the user marked these labels as categorical

    @property
    def missing(self) -> Mask:
        return np.isnan(self.values)

    def coded(self) -> tuple[list[str], np.ndarray]:
        """Its labels, of which the last is `MISSING`, and each row's position among them."""
        if self.kind == "labels":
            return [*self.levels, MISSING], np.nan_to_num(self.values, nan=len(self.levels)).astype(int)
        distinct, codes = np.unique(np.append(self.values, np.nan), return_inverse=True)
        return [*map(label_of, distinct[:-1].tolist()), MISSING], codes[:-1]

    def spelt(self, known: Iterable[str] = ()) -> np.ndarray:
        """Each row's label, in the `known` spelling of its value."""
        labels, codes = self.coded()
        return np.array(list(map(spellings(labels, known).get, labels)), dtype=object)[codes]

    def tally(self, rows: Mask) -> Counter[str]:
        """How many of these rows have each label, if any do."""
        labels, codes = self.coded()
        totals = Counter[str]()
        for code, total in enumerate(np.bincount(codes[rows]).tolist()):
            totals[labels[code]] += total
        return +totals


def as_matrix(X: Any, name: str) -> Array:
    """Return a new float64 matrix, stored by column as most work goes down the columns. A vector is one column."""
    label = ROLES.get(name, name)
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(float), np.nan)
    try:
        raw = np.asarray(X)
        if raw.dtype.kind not in "biufO":
            raise TypeError(f"its type is {raw.dtype}")
        matrix = np.empty(raw.shape, order="F")
        for start in range(0, len(raw) if raw.ndim else 0, _ROWS_IN_CACHE):
            matrix[start : start + _ROWS_IN_CACHE] = raw[start : start + _ROWS_IN_CACHE]
    except (TypeError, ValueError) as error:
        fault = f"{label} must be a rectangular table of real numbers, but {error}."
        raise ValueError(f"{fault} Pass a data frame to use categories or dates.") from error
    if matrix.ndim not in (1, 2):
        raise ValueError(f"{label} must have shape (rows,) or (rows, columns), not {matrix.shape}.")
    _require_entries(matrix.shape, label)
    return matrix.reshape(len(matrix), -1)


def as_rows(X: Any, name: str, limit: float) -> Any:
    """`as_matrix` that also takes a sparse matrix, which stays so if it is large."""
    if isinstance(X, SparseRows):
        return X
    if sparse.issparse(X):
        if is_worth_keeping_sparse(X.shape, X.nnz) and X.dtype.kind in "biuf":
            csr = X.tocsr(copy=True)
            csr.sum_duplicates()  # in its own type, in which True and True are True
            csr.eliminate_zeros()
            if np.isfinite(csr.data).all():
                return SparseRows(csr, limit)
        columns = X.shape[-1] if X.ndim > 1 else 1
        require_room(X.shape[0], columns, limit, f"Made dense, {ROLES.get(name, name)}")
        X = X.toarray()
    return as_matrix(X, name)


def _require_entries(shape: tuple[int, ...], label: str) -> None:
    if 0 in shape:
        raise ValueError(f"{label} is empty, of shape {shape}. Give a row, and a column that is not ignored.")


def require_finite(matrix: Array, name: str, columns: Sequence[str]) -> None:
    """Raise an error that locates the first NaN or infinity."""
    if math.isfinite(norm_of(matrix)):
        return
    if len(bad := np.argwhere(~np.isfinite(matrix))):
        row, column = bad[0]
        what = f"{ROLES.get(name, name)} holds {matrix[row, column]} in column {columns[column]!r}"
        raise ValueError(f"{what}, first at row {row} ({len(bad)} in all). {_FILL}")


def as_frame(X: Any, name: str) -> Any:
    """`X` as a narwhals frame with string column names, or None if it is not a frame or a Series."""
    if is_matrix(X) or isinstance(X, list | tuple) or sparse.issparse(X):
        return None
    label = ROLES.get(name, name)
    if isinstance(X, Mapping):
        try:
            X = pd.DataFrame(dict(X))
        except ValueError as error:
            raise ValueError(f"As a dict, {label} takes columns of one length: {error}.") from error
    if nw.dependencies.is_pandas_like_dataframe(X):
        names = [str(column) for column in X.columns]
        if repeated := [column for column, count in Counter(names).items() if count > 1]:
            raise ValueError(f"{label} has more than one column named {quoted(repeated)}; rename them.")
        X = X.set_axis(names, axis=1)
    elif type(X).__name__ == "RecordBatch":
        X = nw.from_arrow(X, backend="pyarrow")
    frame = nw.from_native(X, allow_series=True, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise ValueError(f"{label} is a lazy frame; collect it first.")
    if isinstance(frame, nw.Series):
        frame = frame.alias("x0" if frame.name in (None, "") else str(frame.name)).to_frame()
    if not isinstance(frame, nw.DataFrame):
        return None
    _require_entries(frame.shape, label)
    return frame


def is_series(X: Any) -> bool:
    return len(getattr(X, "shape", ())) == 1


def index_of(X: Any) -> Any:
    """A pandas object's row labels; None for anything else."""
    index = getattr(X, "index", None)
    return index if hasattr(index, "equals") else None


def series_of(frame: Any, column: str) -> Any:
    """Under a plain name, as polars takes one such as ^a$ for a pattern."""
    return frame.get_column(column).alias("x")


def lacks(frame: Any, columns: Sequence[str], name: str, source: str) -> str:
    """A sentence on the columns that it lacks, if any."""
    present = set(frame.columns)
    missing = [column for column in columns if column not in present]
    lookalikes = {plain(column): column for column in present.difference(columns)}
    hints = [
        f" {lookalikes[plain(column)]!r} and {column!r} differ only in case or spaces; rename one."
        for column in missing
        if plain(column) in lookalikes
    ]
    sentence = f"{ROLES.get(name, name)} lacks the column {quoted(missing)} of {source}.{''.join(hints[:3])} "
    return sentence if missing else ""


def select(frame: Any, columns: Sequence[str], name: str, source: str) -> Any:
    """The named columns in that order, or an error that names the missing ones."""
    if fault := lacks(frame, columns, name, source):
        raise ValueError(f"{fault}Columns are matched by name.")
    return frame[:, list(columns)]


def read_column(
    table: Any, key: int | str, name: str, allow_missing: bool = True, as_labels: bool = False
) -> Column:
    """A matrix's column by its position, or a frame's by that or its name. An infinite value is always an error."""
    title = f"x{key}" if is_matrix(table) else key if isinstance(key, str) else table.columns[key]
    where = f"Column {title!r} of {ROLES.get(name, name)}"
    if is_matrix(table):
        column = Column("numbers", table[:, key])
    else:
        series = series_of(table, title)
        null, values = series.is_null().to_numpy(), np.full(len(series), np.nan)
        known = series.drop_nulls() if null.any() else series
        column = _labels(known.to_list(), True) if as_labels or null.all() else _read(known, where)
        values[~null] = column.values
        column = replace(column, values=values)
    if len(bad := np.flatnonzero(np.isinf(column.values) if allow_missing else ~np.isfinite(column.values))):
        row, index = bad[0], None if is_matrix(table) else index_of(table.to_native())
        what = "a missing value (NaN or null)" if column.missing[row] else column.values[row]
        label = "" if index is None or str(index[row]) == str(row) else f", labelled {index[row]}"
        raise ValueError(f"{where} holds {what}, first at row {row}{label} ({len(bad)} in all). {_FILL}")
    return replace(column, kind="nothing") if column.missing.all() else column


def read_any(table: Any, key: int | str) -> Column:
    """A column that is no feature, so that nothing in it is an error: as labels, unless floats can hold it exactly."""
    with suppress(ValueError):
        if not (np.abs((column := read_column(table, key, "X")).values) >= 2**53).any():
            return column
    with suppress(TypeError, ValueError):  # such as lists
        return read_column(table, key, "X", as_labels=True)
    return Column("nothing", np.full(len(table), np.nan))


def _read(series: Any, where: str) -> Column:
    if series.implementation.is_pandas_like() and getattr(series.to_native().dtype, "tz", None):
        # narwhals does not know every library's time zones.
        series = nw.from_native(series.to_native().dt.tz_convert("UTC"), series_only=True)
    if series.dtype == nw.Date:
        series = series.cast(nw.Datetime("us"))
    if (dtype := series.dtype) == nw.Datetime:
        kind: Kind = "dates with a time zone" if dtype.time_zone else "dates"
        return Column(kind, series.dt.timestamp("us").to_numpy() / _MICROSECONDS_PER_DAY)
    if dtype == nw.Duration:
        return Column("durations", np.asarray(series.to_numpy()) / np.timedelta64(1, "D"))
    if dtype == nw.Boolean or (dtype.is_numeric() and dtype not in (nw.Int128, nw.UInt128)):  # not in NumPy
        return Column("numbers", np.array(series.to_numpy(), dtype=float))
    values, declared = series.to_list(), dtype in (nw.Categorical, nw.Enum)
    types = set(map(type, values))
    if declared or all(issubclass(each, str) for each in types):
        return _labels(values, declared)
    if all(issubclass(each, date) for each in types):  # as pandas keeps plain dates, and mixed zones
        return _moments(values, where)
    if odd := [value for value in values if not isinstance(value, Real | Decimal | np.bool_)]:
        raise ValueError(
            f"{where} holds {', '.join(sorted(each.__name__ for each in types))}, such as {quoted(odd[:3])}. "
            "Convert it to numbers, datetimes or a categorical."
        )
    return Column("numbers", np.array(values, dtype=float))


def _labels(values: list[Any], declared: bool) -> Column:
    places = {value: k for k, value in enumerate(each for each in dict.fromkeys(values) if each == each)}
    codes = np.array(list(map(places.get, values)), dtype=float)  # NaN where it is none of them
    return Column("labels", codes, tuple(map(label_of, places)), declared)


def _moments(values: list[Any], where: str) -> Column:
    zoned = {getattr(value, "tzinfo", None) is not None for value in values}
    if len(zoned) > 1:
        raise ValueError(f"{where} holds dates with and without a time zone. Give them all one, or none.")
    if True in zoned:
        values = [value.astimezone(UTC).replace(tzinfo=None) for value in values]
    days = np.array(values, dtype="datetime64[us]").astype(np.int64) / _MICROSECONDS_PER_DAY
    return Column("dates with a time zone" if True in zoned else "dates", days)
