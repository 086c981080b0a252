"""Reading one table: arrays become float matrices, and narwhals makes any frame's columns numbers or labels."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np
from scipy import sparse

from .._utils import Array, Mask, SparseRows, is_matrix, is_worth_keeping_sparse, listing, require_room

Kind = Literal["numbers", "dates", "dates with a time zone", "durations", "labels", "nothing"]
MISSING = "(missing)"  # the level that stands for no value
ROLES = {"X_p": "X_p (the numerator)", "X_q": "X_q (the denominator)"}

_MICROSECONDS_PER_DAY = 86_400e6


@dataclass(frozen=True)
class Column:
    """Numbers as floats, dates and durations in days, or labels as strings. No value is NaN, or `MISSING`."""

    kind: Kind
    values: np.ndarray
    declared: bool = False  # whether the user marked these labels as categorical

    @property
    def missing(self) -> Mask:
        return self.values == MISSING if self.kind == "labels" else np.isnan(self.values)

    @classmethod
    def empty(cls, rows: int, kind: Kind = "nothing", declared: bool = False) -> "Column":
        values = np.full(rows, MISSING, dtype=object) if kind == "labels" else np.full(rows, np.nan)
        return cls(kind, values, declared)

    def like(self, kind: Kind) -> "Column":
        """A column with no values at all can be of any kind."""
        return self.empty(len(self.values), kind) if self.kind == "nothing" else self


def as_matrix(X: Any, name: str) -> Array:
    """Return a new C-ordered float64 matrix. A vector is one column."""
    label = ROLES.get(name, name)
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(float), np.nan)
    try:
        raw = np.asarray(X)
        if raw.dtype.kind not in "biufO":
            raise TypeError(f"its type is {raw.dtype}")
        matrix = np.array(raw, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{label} must be a rectangular table of real numbers, but {error}. "
            "Pass a data frame to use categories or dates."
        ) from error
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
            rows = SparseRows(X.tocsr(copy=True), limit)
            rows.csr.eliminate_zeros()
            if np.isfinite(rows.csr.data).all():
                return rows
        columns = X.shape[-1] if X.ndim > 1 else 1
        require_room(X.shape[0], columns, limit, f"Made dense, {ROLES.get(name, name)}")
        X = X.toarray()
    return as_matrix(X, name)


def _require_entries(shape: tuple[int, ...], label: str) -> None:
    if 0 in shape:
        raise ValueError(f"{label} is empty (shape {shape}); it needs at least one row and one column.")


def has_nan(matrix: Array) -> bool:
    return math.isnan(matrix.min())  # one pass and no n×d temporary


def require_finite(matrix: Array, name: str, columns: Sequence[str]) -> None:
    """Raise an error that locates the first NaN or infinity."""
    with np.errstate(over="ignore", invalid="ignore"):
        if math.isfinite(matrix.sum()):  # one pass and no n×d temporary
            return
    bad = np.argwhere(~np.isfinite(matrix))
    if len(bad):
        row, column = bad[0]
        raise ValueError(
            f"{ROLES.get(name, name)} holds {matrix[row, column]} in column {columns[column]!r}, first at "
            f"row {row} ({len(bad)} such values in all). Fill or drop them; no row is dropped for you."
        )


def as_frame(X: Any, name: str) -> Any:
    """`X` as a narwhals frame with string column names, or None if it is not a frame or a Series."""
    if is_matrix(X) or isinstance(X, list | tuple) or sparse.issparse(X):
        return None
    import narwhals as nw

    label = ROLES.get(name, name)
    if isinstance(X, Mapping):
        X = _from_columns(X, label)
    if nw.dependencies.is_pandas_like_dataframe(X):
        names = [str(column) for column in X.columns]
        if repeated := [repr(column) for column, count in Counter(names).items() if count > 1]:
            raise ValueError(f"{label} has more than one column named {listing(repeated)}; rename them.")
        X = X.set_axis(names, axis=1)
    frame = nw.from_native(X, allow_series=True, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise ValueError(f"{label} is a lazy frame; collect it first.")
    if isinstance(frame, nw.Series):
        frame = frame.alias("x0" if frame.name in (None, "") else str(frame.name)).to_frame()
    if not isinstance(frame, nw.DataFrame):
        return None
    _require_entries(frame.shape, label)
    return frame


def _from_columns(columns: Mapping[Any, Any], label: str) -> Any:
    import pandas as pd

    try:
        return pd.DataFrame(dict(columns))
    except ValueError as error:
        raise ValueError(
            f"{label} is a dict, so it takes columns of one length, as in {{'x': [1, 2]}}: {error}."
        ) from error


def is_series(X: Any) -> bool:
    return len(getattr(X, "shape", ())) == 1


def index_of(X: Any) -> Any:
    """A pandas object's row labels; None for anything else."""
    index = getattr(X, "index", None)
    return index if hasattr(index, "equals") else None


def select(frame: Any, columns: Sequence[str], name: str, source: str) -> Any:
    """The named columns in that order, or an error that names the missing ones."""
    present = set(frame.columns)
    if missing := [column for column in columns if column not in present]:
        lookalikes = {plain(column): column for column in present.difference(columns)}
        hints = [
            f" {lookalikes[plain(column)]!r} and {column!r} differ only in case or spaces; rename one."
            for column in missing
            if plain(column) in lookalikes
        ]
        raise ValueError(
            f"{ROLES.get(name, name)} lacks the column {listing(list(map(repr, missing)))} of {source}. "
            f"Columns are matched by name.{''.join(hints[:3])}"
        )
    return frame.select(list(columns))


def plain(text: str) -> str:
    """What is left of a name without its case and spaces."""
    return "".join(text.split()).casefold()


def read_column(table: Any, layout: Sequence[str], j: int, name: str, allow_missing: bool) -> Column:
    """Column j of a frame or a matrix. An infinite value is always an error."""
    where = f"Column {layout[j]!r} of {ROLES.get(name, name)}"
    if is_matrix(table):
        column = Column("numbers", table[:, j])
    else:
        series = table.get_column(layout[j])
        null = series.is_null().to_numpy()
        known = _read(series.filter(~series.is_null()) if null.any() else series, where)
        column = Column.empty(len(null), known.kind, known.declared)
        column.values[~null] = known.values
    if not allow_missing and column.missing.any():
        raise _no_value(table, where, np.flatnonzero(column.missing), "a missing value (NaN or null)")
    if column.kind != "labels" and len(bad := np.flatnonzero(np.isinf(column.values))):
        raise _no_value(table, where, bad, str(column.values[bad[0]]))
    return Column.empty(len(column.values)) if column.missing.all() else column


def _read(series: Any, where: str) -> Column:
    import narwhals as nw

    if len(series) == 0:
        return Column("numbers", np.zeros(0))
    dtype = series.dtype
    if series.implementation.is_pandas_like() and getattr(series.to_native().dtype, "tz", None):
        # narwhals does not know every library's time zones.
        series = nw.from_native(series.to_native().dt.tz_convert("UTC"), series_only=True)
        dtype = series.dtype
    if dtype == nw.Date:
        series, dtype = series.cast(nw.Datetime("us")), nw.Datetime("us")
    if dtype == nw.Datetime:
        kind: Kind = "dates with a time zone" if dtype.time_zone else "dates"
        return Column(kind, series.dt.timestamp("us").to_numpy() / _MICROSECONDS_PER_DAY)
    if dtype == nw.Duration:
        return Column("durations", np.asarray(series.to_numpy()) / np.timedelta64(1, "D"))
    if dtype in (nw.Categorical, nw.Enum):
        return Column("labels", as_labels(series.to_list()), declared=True)
    if not (dtype.is_numeric() or dtype == nw.Boolean):
        values = series.to_list()
        if all(isinstance(value, str) for value in values):
            return Column("labels", as_labels(values))
        # pandas keeps plain dates, and moments in mixed zones, as objects.
        if all(isinstance(value, date) for value in values):
            return _moments(values, where)
        if not all(isinstance(value, Real | Decimal | np.bool_) for value in values):
            types = listing(sorted({type(value).__name__ for value in values}))
            raise ValueError(f"{where} holds {types}. Convert it to numbers, datetimes or a categorical.")
    return Column("numbers", np.array(series.to_numpy(), dtype=float))


def _moments(values: list[Any], where: str) -> Column:
    zoned = {getattr(value, "tzinfo", None) is not None for value in values}
    if len(zoned) > 1:
        raise ValueError(f"{where} holds dates with and without a time zone. Give them all one, or none.")
    if True in zoned:
        values = [value.astimezone(UTC).replace(tzinfo=None) for value in values]
    days = np.array(values, dtype="datetime64[us]").astype(np.int64) / _MICROSECONDS_PER_DAY
    return Column("dates with a time zone" if True in zoned else "dates", days)


def incomplete_rows(table: Any) -> Mask:
    if is_matrix(table):
        return np.isnan(table.min(axis=1))
    incomplete = np.zeros(len(table), dtype=bool)
    for series in table.iter_columns():
        incomplete |= series.is_null().to_numpy()
        incomplete |= series.dtype.is_float() and np.isnan(series.to_numpy().astype(float))
    return incomplete


def as_labels(values: Sequence[Any]) -> np.ndarray:
    """Strings, such that the levels 1 and 1.0 match."""
    whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in values)
    return np.array([str(value) for value in whole], dtype=object)


def _no_value(frame: Any, where: str, rows: np.ndarray, what: str) -> ValueError:
    index = None if is_matrix(frame) else index_of(frame.to_native())
    label = "" if index is None or str(index[rows[0]]) == str(rows[0]) else f", labelled {index[rows[0]]}"
    return ValueError(
        f"{where} holds {what}, first at row {rows[0]}{label} ({len(rows)} in all). "
        "Fill or drop them; no row is dropped for you."
    )
