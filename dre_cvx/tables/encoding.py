"""Tables to matrices. Columns and category levels are matched by name, at fit and at prediction."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._utils import Array, Frozen, Indices, Mask, counted, quantile, quoted, require_room
from .._utils.sparse_rows import SparseRows, is_matrix, is_worth_keeping_sparse, norm_of
from ..errors import DataWarning, warn
from ..libraries import nw
from ..storage import Stored
from . import frames
from .columns import comparable, identifies, on_identifiers, require_same_kind
from .frames import Column, Kind, as_frame, as_rows, is_series, read_column, require_finite
from .levels import MISSING, require_distinct_spelling, spellings


def matched(X_p: Any, X_q: Any, limit: float) -> tuple[Any, Any]:
    """Both samples as new matrices of one width, or as narwhals frames with the same columns in one order."""
    p, q = as_frame(X_p, "X_p"), as_frame(X_q, "X_q")
    if p is not None and q is not None:
        if is_series(X_p) and is_series(X_q):
            q = q.rename({q.columns[0]: p.columns[0]})
        if fault := frames.lacks(q, p.columns, "X_q", "X_p") + frames.lacks(p, q.columns, "X_p", "X_q"):
            raise ValueError(f"{fault}Columns are matched by name; dre.fit's ignore= leaves some out.")
        return _as_coarse(p, q), _as_coarse(q[:, p.columns], p)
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
    own, theirs = frame.schema, other.schema
    finer = (k for k in own if theirs[k] == nw.Float32 and own[k] in (nw.Float64, nw.Int64, nw.Int32))
    rounded = [frames.series_of(frame, k).cast(nw.Float64).cast(nw.Float32).alias(k) for k in finer]
    return frame.with_columns(rounded) if rounded else frame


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
            return frames.select(frame, self.columns, "X", "the fitted samples")
        matrix = as_rows(X, "X", self.limit)
        if matrix.shape[1] != len(self.columns):
            raise ValueError(
                f"X has {counted(matrix.shape[1], 'column')} but the samples had {len(self.columns)}. "
                "Pass one row for each point, as in [[x0, x1]]."
            )
        if self.named and len(self.columns) > 1:
            warn(f"X has no column names, so they are taken to be {quoted(self.columns)}.", DataWarning)
        return matrix


@dataclass(frozen=True)
class Encoder(Frozen):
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

    @cached_property
    def features(self) -> list[tuple[str, str | None]]:
        """Each feature's column, and the level that it indicates, if it does."""
        found: list[tuple[str, str | None]] = []
        for column, kind, levels in zip(self.layout.columns, self.kinds, self.levels, strict=True):
            own = [None, MISSING] if column in (self.fills or ()) else [None]
            found += [(column, level) for level in (own if levels is None else levels) if kind != "nothing"]
        return found

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column if level is None else f"{column}={level}" for column, level in self.features)

    @cached_property
    def indicators(self) -> Mask:
        return np.array([level is not None for _, level in self.features])

    def transform(self, X: Any, lenient: bool = False) -> Array:
        """A row with a level or a missing value that neither sample had is an error, or NaN if `lenient`."""
        table, names = self.layout.align(X), self.layout.columns
        if is_matrix(table) and not set(self.kinds) <= {"numbers", "nothing"}:
            raise ValueError("The samples had categories or dates, so X must be a data frame like them.")
        is_plain = not (self.fills or self.had_empty_rows or "nothing" in self.kinds)
        if is_matrix(table) and is_plain and not (lenient and np.isnan(norm_of(table))):
            require_finite(table, "X", names)
            return table
        columns = [self._read(table, j) for j in range(len(names))]
        unknown = np.all([column.missing for column in columns], axis=0) & self.had_empty_rows
        for name, column, kind, levels in zip(names, columns, self.kinds, self.levels, strict=True):
            unseen = column.missing & (name not in (self.fills or ()) and kind != "nothing")
            if levels is not None:
                unseen = _positions(column, levels) < 0
            if (unseen & ~unknown).any():
                _require_known(name, column, unseen & ~unknown, levels, lenient)
            unknown |= unseen
        return self.encode(columns, unknown)

    def _read(self, table: Any, j: int) -> Column:
        """Column j of new rows, as the kind that it was."""
        if (kind := self.kinds[j]) == "nothing":
            return Column(kind, np.full(len(table), np.nan))
        column = read_column(table, j, "X", as_labels=kind == "labels")
        if column.kind != "nothing":
            require_same_kind(self.layout.columns[j], kind, column.kind, "the fitted samples", "X", column)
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
            stored = sparse.coo_array((values[filled], (rows[filled], places[filled])), shape)
            return SparseRows(stored, limit)
        if shape[1] > len(columns):
            require_room(*shape, limit, "An indicator for each category level")
        matrix = np.zeros(shape, order="F")
        for entry in entries:
            matrix[entry[:2]] = entry[2]
        return matrix

    def _entries(self, columns: list[Column]) -> Iterator[tuple[Any, Any, Any]]:
        """The rows, the features and the values that each column fills."""
        start = 0
        for j, (name, column) in enumerate(zip(self.layout.columns, columns, strict=True)):
            levels = self.levels[j]
            if levels is not None:
                codes = _positions(column, levels)
                yield np.flatnonzero(codes >= 0), start + codes[codes >= 0], 1.0
                start += len(levels)
            elif self.kinds[j] != "nothing":
                fill = (self.fills or {}).get(name)
                yield slice(None), start, np.where(column.missing, fill or 0.0, column.values)
                if fill is not None:
                    yield np.flatnonzero(column.missing), start + 1, 1.0
                start += 1 + (fill is not None)


def _positions(column: Column, levels: tuple[str, ...]) -> Indices:
    """Of each row's value among the levels, or −1."""
    (labels, codes), places = column.coded(), {level: k for k, level in enumerate(levels)}
    spelt = spellings(labels, levels)
    return np.array([places.get(spelt[label], -1) for label in labels])[codes]


def _require_known(
    name: str, column: Column, rows: Mask, levels: tuple[str, ...] | None, lenient: bool
) -> None:
    if new := sorted(column.tally(rows & ~column.missing)):
        require_distinct_spelling(name, [*(levels or ()), *new])
    what = f"the level {quoted(new)}" if new else f"a missing value, first at row {rows.argmax()}"
    known = "" if levels is None else f" The levels are {quoted(levels)}."
    if not lenient:
        raise ValueError(
            f"Column {name!r} of X has {what}, which neither sample had, so its ratio is unknown.{known} "
            "For NaN in such rows, pass unknown='nan' to ratio or log_ratio."
        )


def fit_encoder(
    p: Any, q: Any, a: Array, b: Array, limit: float, allow_missing: bool, drop_empty: bool, are_counts: bool
) -> tuple[Encoder, Array, Array, list[Mask]]:
    """Encode two `matched` samples. Also mark their empty rows, which, like those of weight 0, add no levels."""
    layout = Layout.of(p, limit)
    names, width = layout.columns, len(layout.columns)
    if not (layout.named or (allow_missing and np.isnan(norm_of(p) + norm_of(q)))):
        require_finite(p, "X_p", names)
        require_finite(q, "X_q", names)
        numbers: tuple[Kind, ...] = ("numbers",)
        return Encoder(layout, numbers * width, (None,) * width), p, q, []
    pairs, faults = {}, []
    for j, name in enumerate(names):
        try:
            top, bottom = read_column(p, j, "X_p", allow_missing), read_column(q, j, "X_q", allow_missing)
            if drop_empty and (top.missing[a > 0].all() or bottom.missing[b > 0].all()):
                pairs[name] = replace(top, kind="nothing"), bottom
            else:
                pairs[name] = comparable(name, top, bottom, a > 0, b > 0)
        except ValueError as fault:
            faults.append(str(fault))
    may_number_rows = layout.named and width > 1 and not are_counts
    identifiers = tuple(name for name, pair in pairs.items() if identifies(name, pair, may_number_rows))
    if faults:
        raise ValueError("\n".join(faults + on_identifiers(identifiers)))
    if not (used := [pair for pair in pairs.values() if pair[0].kind != "nothing"]):
        raise ValueError("No column has values in both samples, so there is nothing to compare.")
    empty_p, empty_q = (np.all([pair[k].missing for pair in used], axis=0) & drop_empty for k in (0, 1))
    live_p, live_q = (a > 0) & ~empty_p, (b > 0) & ~empty_q
    levels, fills, missing = dict.fromkeys(names), {}, {}
    for name, (top, bottom) in pairs.items():
        if top.kind == "labels":
            levels[name] = tuple(sorted(set(spellings(top.tally(live_p) | bottom.tally(live_q)).values())))
        rows = np.flatnonzero(top.missing & live_p), np.flatnonzero(bottom.missing & live_q)
        if len(rows[0]) or len(rows[1]):
            missing[name] = rows
            if top.kind not in ("nothing", "labels"):
                masses = b * ~bottom.missing
                fills[name] = quantile(np.nan_to_num(bottom.values), masses / masses.sum(), 0.5)
    of_p, of_q = map(list, zip(*pairs.values(), strict=True))
    learnt = fills or None, bool(empty_p.any() or empty_q.any()), missing or None, identifiers
    encoder = Encoder(layout, tuple(column.kind for column in of_p), tuple(levels.values()), *learnt)
    return encoder, encoder.encode(of_p), encoder.encode(of_q), [empty_p & (a > 0), empty_q & (b > 0)]
