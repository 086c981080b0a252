"""Tables to matrices. Columns and category levels are matched by name, at fit and at prediction."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import sparse

from .._utils import (
    Array,
    Indices,
    Mask,
    SparseRows,
    is_matrix,
    is_worth_keeping_sparse,
    listing,
    quantile,
    require_room,
)
from ..errors import DataWarning, warn
from ..storage import Stored
from .frames import (
    MISSING,
    Column,
    Kind,
    as_frame,
    as_labels,
    as_rows,
    has_nan,
    is_series,
    plain,
    read_column,
    require_finite,
    select,
)

_TRUTHS = {"0": "False", "1": "True"}  # plain booleans are read as numbers
_MOSTLY, _FEW = 0.9, 5  # distinct values, as a share of the rows and as a number, that make it one
_FEW_LEVELS, _PLAIN_NUMBER = 15, re.compile(r"\d{1,2}(\.\d)?")
_NO_VALUE = {"nan", "null", "none", "missing", "unknown"}
_RANGE = re.compile(r"\d{1,3} ?- ?\d{1,3}")  # such as an age group
_WRITTEN_NUMBER = re.compile(r"\s*[-+−(]?[$€£]?\s*[.,]?\d[\d\s.,'’_/:T-]*([eE][-+]?\d+)?\s*[%$€£)Z]?\s*")


def matched(X_p: Any, X_q: Any, limit: float) -> tuple[Any, Any]:
    """Both samples as new matrices of one width, or as narwhals frames with the same columns in one order."""
    p, q = as_frame(X_p, "X_p"), as_frame(X_q, "X_q")
    if p is not None and q is not None:
        if is_series(X_p) and is_series(X_q):
            q = q.rename({q.columns[0]: p.columns[0]})
        ordered = select(q, p.columns, "X_q", "X_p")
        select(p, q.columns, "X_p", "X_q")
        return _as_coarse(p, ordered), _as_coarse(ordered, p)
    if any(frame is not None and len(frame.columns) > 1 for frame in (p, q)):
        raise ValueError(
            "One sample is a data frame and the other is not, so their columns cannot be matched by name. "
            "Pass two frames or two arrays."
        )
    P, Q = as_rows(X_p, "X_p", limit), as_rows(X_q, "X_q", limit)
    if P.shape[1] != Q.shape[1]:
        raise ValueError(f"X_p and X_q need the same columns, but have {P.shape[1]} and {Q.shape[1]}.")
    single = [getattr(X, "dtype", None) == np.float32 for X in (X_p, X_q)]
    if single[0] != single[1] and isinstance(finer := Q if single[0] else P, np.ndarray):
        with np.errstate(over="ignore"):
            np.copyto(finer, rounded := finer.astype(np.float32), where=np.isfinite(rounded))
    return P, Q


def _as_coarse(frame: Any, other: Any) -> Any:
    """Rounding is no shift, so a column is compared at the precision of the coarser table."""
    import narwhals as nw

    finer = [k for k, dtype in other.schema.items() if dtype == nw.Float32 and frame.schema[k] == nw.Float64]
    return frame.with_columns(*(frame[name].cast(nw.Float32) for name in finer)) if finer else frame


@dataclass(frozen=True)
class Layout(Stored):
    """The columns that the samples had, and how to bring new rows into line with them."""

    columns: tuple[str, ...]
    named: bool
    limit: float

    @classmethod
    def of(cls, sample: Any, limit: float) -> Layout:
        if is_matrix(sample):
            return cls(tuple(f"x{j}" for j in range(sample.shape[1])), False, limit)
        return cls(tuple(sample.columns), True, limit)

    def align(self, X: Any) -> Any:
        """A new matrix, or a narwhals frame with these columns. Other columns of a frame are ignored."""
        if self.named and (frame := as_frame(X, "X")) is not None:
            if is_series(X) and len(self.columns) == 1:
                return frame.rename({frame.columns[0]: self.columns[0]})
            return select(frame, self.columns, "X", "the fitted samples")
        matrix = as_rows(X, "X", self.limit)
        if matrix.shape[1] != len(self.columns):
            raise ValueError(
                f"X has {matrix.shape[1]} columns but the samples had {len(self.columns)}. "
                "Pass one row for each point, as in [[x0, x1]]."
            )
        if self.named and len(self.columns) > 1:
            warn(f"X has no column names, so they are taken to be {listing(self.columns)}.", DataWarning)
        return matrix


@dataclass(frozen=True)
class Encoder(Stored):
    """Numbers stay as they are, and every level of a category gets an indicator.

    No level is dropped as a baseline, so a penalty treats them all alike. A missing number gets the value in
    `fills`, and an indicator says so. A column of the kind "nothing" is left out.
    """

    layout: Layout
    kinds: tuple[Kind, ...]
    levels: tuple[tuple[str, ...] | None, ...]
    fills: Mapping[str, float] | None = None
    had_empty_rows: bool = False  # if so, an empty row is no surprise, and gets NaN
    missing: Mapping[str, tuple[Indices, Indices]] | None = None  # each sample's rows, by column
    identifiers: tuple[str, ...] = ()  # the columns in which nearly every row has a label of its own

    @property
    def features(self) -> list[tuple[str, str | None]]:
        """Each feature's column, and the level that it indicates, if it does."""
        found: list[tuple[str, str | None]] = []
        for column, kind, levels in zip(self.layout.columns, self.kinds, self.levels, strict=True):
            own = [None, MISSING] if column in (self.fills or ()) else [None]
            found += [(column, level) for level in (own if levels is None else levels) if kind != "nothing"]
        return found

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column if level is None else f"{column}={level}" for column, level in self.features)

    @property
    def indicators(self) -> Mask:
        return np.array([level is not None for _, level in self.features])

    def transform(self, X: Any, lenient: bool = False) -> Array:
        """A row with a level or a missing value that neither sample had is an error, or NaN if `lenient`."""
        table, names = self.layout.align(X), self.layout.columns
        if is_matrix(table) and not set(self.kinds) <= {"numbers", "nothing"}:
            raise ValueError("The samples had categories or dates, so X must be a data frame like them.")
        is_plain = not (self.fills or self.had_empty_rows or "nothing" in self.kinds)
        if is_matrix(table) and is_plain and not (lenient and has_nan(table)):
            require_finite(table, "X", names)
            return table
        columns = [self._read(table, j) for j in range(len(names))]
        unknown = np.all([column.missing for column in columns], axis=0) & self.had_empty_rows
        for name, column, levels in zip(names, columns, self.levels, strict=True):
            if levels is None:
                unseen = column.missing & (name not in (self.fills or ()) and column.kind != "nothing")
            else:
                known = set(levels)
                unseen = np.array([value not in known for value in column.values])
                if unseen.any():
                    _require_distinct_spelling(name, [*levels, *sorted(set(column.values[unseen]))])
            if (unseen & ~unknown).any() and not lenient:
                raise _unseen(name, column, unseen & ~unknown, levels)
            unknown |= unseen
        return self.encode(columns, unknown)

    def _read(self, table: Any, j: int) -> Column:
        """Column j of new rows, as the kind that it was."""
        names, kind = self.layout.columns, self.kinds[j]
        if kind == "nothing":
            return Column.empty(len(table))
        column = read_column(table, names, j, "X", allow_missing=True).like(kind)
        if kind == "labels":
            labels = np.where(column.missing, MISSING, as_labels(column.values.tolist()))
            if column.kind == "numbers" and set(self.levels[j] or ()) <= {*_TRUTHS.values(), MISSING}:
                labels = np.array([_TRUTHS.get(label, label) for label in labels], dtype=object)
            return Column(kind, labels)
        require_same_kind(names[j], kind, column.kind, "the fitted samples", "X")
        return column

    def encode(self, columns: list[Column], unknown: Mask | None = None) -> Any:
        """`unknown` rows get a NaN in the first column."""
        shape, limit = (len(columns[0].values), len(self.indicators)), self.layout.limit
        entries = list(self._entries(columns))
        if unknown is not None:
            entries.append((np.flatnonzero(unknown), 0, np.nan))
        if is_worth_keeping_sparse(shape, shape[0] * len(entries)):
            parts = [np.broadcast_arrays(np.arange(shape[0])[rows], *rest) for rows, *rest in entries]
            rows, places, values = map(np.concatenate, zip(*parts, strict=True))
            filled = values != 0
            return SparseRows(
                sparse.coo_array((values[filled], (rows[filled], places[filled])), shape), limit
            )
        if shape[1] > len(columns):
            require_room(*shape, limit, "An indicator for each category level")
        matrix = np.zeros(shape)
        for entry in entries:
            matrix[entry[:2]] = entry[2]
        return matrix

    def _entries(self, columns: list[Column]) -> Iterator[tuple[Any, Any, Any]]:
        """The rows, the features and the values that each column fills."""
        start = 0
        for j, (name, column) in enumerate(zip(self.layout.columns, columns, strict=True)):
            levels = self.levels[j]
            if levels is not None:
                position = {level: k for k, level in enumerate(levels)}
                codes = np.array([position.get(value, -1) for value in column.values])
                yield np.flatnonzero(codes >= 0), start + codes[codes >= 0], 1.0
                start += len(levels)
            elif self.kinds[j] != "nothing":
                fill = (self.fills or {}).get(name)
                yield slice(None), start, np.where(column.missing, fill or 0.0, column.values)
                if fill is not None:
                    yield np.flatnonzero(column.missing), start + 1, 1.0
                start += 1 + (fill is not None)


def _unseen(name: str, column: Column, rows: Mask, levels: tuple[str, ...] | None) -> ValueError:
    what = f"a missing value, first at row {rows.argmax()}"
    if new := sorted(set(column.values[rows & ~column.missing])):
        what = f"the level {listing(list(map(repr, new)))}"
    known = "" if levels is None else f" The levels are {listing(list(map(repr, levels)))}."
    return ValueError(
        f"Column {name!r} of X has {what}, which neither sample had, so its ratio is unknown.{known} "
        "For NaN in such rows, pass unknown='nan' to ratio or log_ratio."
    )


def require_same_kind(name: str, first: Kind, second: Kind, first_source: str, second_source: str) -> None:
    if first != second:
        text = " Text such as '1,5' or '1 200' is read as labels." if "labels" in (first, second) else ""
        raise ValueError(
            f"Column {name!r} holds {first} in {first_source} but {second} in {second_source}.{text} "
            "Give it one type."
        )


def _require_distinct_spelling(name: str, levels: list[str]) -> None:
    first_seen: dict[str, str] = {}
    for level in levels:
        if (other := first_seen.setdefault(plain(level), level)) != level:
            raise ValueError(
                f"Column {name!r} has the levels {other!r} and {level!r}, which differ only in case or spaces. "
                "Spell them alike, or rename one if they do differ."
            )


class Encoded(NamedTuple):
    encoder: Encoder
    P: Array
    Q: Array
    empty: tuple[Mask, Mask]  # each sample's rows that have no value at all


def fit_encoder(
    p: Any, q: Any, a: Array, b: Array, limit: float, allow_missing: bool, drop_empty: bool
) -> Encoded:
    """Encode two `matched` samples. Only rows of positive weight that are not dropped contribute levels."""
    layout = Layout.of(p, limit)
    names, width = layout.columns, len(layout.columns)
    if not (layout.named or (allow_missing and (has_nan(p) or has_nan(q)))):
        require_finite(p, "X_p", names)
        require_finite(q, "X_q", names)
        numbers = cast(tuple[Kind, ...], ("numbers",) * width)
        return Encoded(Encoder(layout, numbers, (None,) * width), p, q, (a < 0, b < 0))
    of_p = [read_column(p, names, j, "X_p", allow_missing) for j in range(width)]
    of_q = [read_column(q, names, j, "X_q", allow_missing) for j in range(width)]
    blank = [
        drop_empty and (top.missing[a > 0].all() or bottom.missing[b > 0].all())
        for top, bottom in zip(of_p, of_q, strict=True)
    ]
    if all(blank):
        raise ValueError("No column has values in both samples, so there is nothing to compare.")
    empty_p, empty_q = (
        np.all([c.missing for c, out in zip(of, blank, strict=True) if not out], axis=0) & drop_empty
        for of in (of_p, of_q)
    )
    live_p, live_q = (a > 0) & ~empty_p, (b > 0) & ~empty_q
    kinds: list[Kind] = []
    levels, identifiers, fills, missing = [], [], {}, {}
    for name, top, bottom, left_out in zip(names, of_p, of_q, blank, strict=True):
        kinds.append("nothing" if left_out else top.kind)
        require_same_kind(name, kinds[-1], "nothing" if left_out else bottom.kind, "X_p", "X_q")
        found, identifies = None, False
        if kinds[-1] == "labels":
            found, identifies = _levels(name, top, bottom, live_p, live_q)
        levels.append(found)
        identifiers += [name] * identifies
        rows = np.flatnonzero(top.missing & live_p), np.flatnonzero(bottom.missing & live_q)
        if len(rows[0]) or len(rows[1]):
            missing[name] = rows
            if not left_out and found is None:
                masses = b * ~bottom.missing
                fills[name] = quantile(np.nan_to_num(bottom.values), masses / masses.sum(), 0.5)
    had_empty_rows = bool(empty_p.any() or empty_q.any())
    learnt = fills or None, had_empty_rows, missing or None, tuple(identifiers)
    encoder = Encoder(layout, tuple(kinds), tuple(levels), *learnt)
    empty = empty_p & (a > 0), empty_q & (b > 0)
    return Encoded(encoder, encoder.encode(of_p), encoder.encode(of_q), empty)


def _levels(name: str, top: Column, bottom: Column, p: Mask, q: Mask) -> tuple[tuple[str, ...], bool]:
    """A category's levels among the rows `p` and `q`, and whether they only identify the rows."""
    in_p, in_q = Counter(top.values[p]), Counter(bottom.values[q])
    levels = tuple(sorted(in_p | in_q))
    del in_p[MISSING], in_q[MISSING]
    if not (top.declared or bottom.declared):
        _require_real_labels(name, in_p + in_q)
    if not (top.declared and bottom.declared and in_p.keys() == in_q.keys()):
        _require_distinct_spelling(name, sorted(in_p | in_q))
    distinct = all(len(counts) > max(_MOSTLY * counts.total(), _FEW) for counts in (in_p, in_q))
    # A table of counts has the same on both sides.
    return levels, distinct and 2 * len(in_p & in_q) < len(in_p)


def _require_real_labels(name: str, counts: Counter[str]) -> None:
    written = [level for level in counts if _WRITTEN_NUMBER.fullmatch(level) and not _RANGE.fullmatch(level)]
    words = [each for each in counts if each.isalpha() and len(each) > 2 and each.lower() not in _NO_VALUE]
    if words and len(counts) <= _FEW_LEVELS and all(_PLAIN_NUMBER.fullmatch(level) for level in written):
        return  # such as 1, 2, 3 and "more"
    if 2 * sum(counts[level] for level in written) > counts.total() or 2 * len(written) > len(counts):
        raise ValueError(
            f"Column {name!r} holds numbers or dates written as text, such as {listing(list(map(repr, written)), 3)}. "
            "Convert it, minding the decimal and thousands separators; or, if these are labels, make it categorical."
        )
