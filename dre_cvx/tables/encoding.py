"""Tables to matrices. Columns and category levels are matched by name, at fit and at prediction."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple, cast

import numpy as np

from .._utils import Array, Mask, listing, quantile
from ..errors import DataWarning, warn
from .frames import MISSING, Column, Kind, as_frame, as_labels, is_series, plain, read_column, select
from .matrices import ROLES, dense, has_nan, require_finite, require_room

IDENTIFIES = "is an identifier"
_MOSTLY, _FEW = 0.9, 5  # distinct values, as a share of the rows and as a number, that make it one
_RANGE = re.compile(r"\d{1,3} ?- ?\d{1,3}")  # such as an age group
_WRITTEN_NUMBER = re.compile(r"\s*[-+−(]?[$€£]?\s*[.,]?\d[\d\s.,'’_/:T-]*([eE][-+]?\d+)?\s*[%$€£)Z]?\s*")


def matched(X_p: Any, X_q: Any, limit: float) -> tuple[Any, Any]:
    """Both samples as new matrices of one width, or as narwhals frames with the same columns in one order."""
    p, q = as_frame(X_p, "X_p"), as_frame(X_q, "X_q")
    if p is not None and q is not None:
        if is_series(X_p) and is_series(X_q):
            return p, q.rename({q.columns[0]: p.columns[0]})
        ordered = select(q, p.columns, "X_q", "X_p")
        select(p, q.columns, "X_p", "X_q")
        return p, ordered
    if any(frame is not None and len(frame.columns) > 1 for frame in (p, q)):
        raise ValueError(
            "One sample is a data frame and the other is not, so their columns cannot be matched by name. "
            "Pass two frames or two arrays."
        )
    P, Q = dense(X_p, "X_p", limit), dense(X_q, "X_q", limit)
    if P.shape[1] != Q.shape[1]:
        raise ValueError(f"X_p and X_q need the same columns, but have {P.shape[1]} and {Q.shape[1]}.")
    return P, Q


@dataclass(frozen=True)
class Layout:
    """The columns that the samples had, and how to bring new rows into line with them."""

    columns: tuple[str, ...]
    named: bool
    limit: float

    @classmethod
    def of(cls, sample: Any, limit: float) -> Layout:
        if isinstance(sample, np.ndarray):
            return cls(tuple(f"x{j}" for j in range(sample.shape[1])), False, limit)
        return cls(tuple(sample.columns), True, limit)

    def align(self, X: Any) -> Any:
        """A new matrix, or a narwhals frame with these columns. Other columns of a frame are ignored."""
        if self.named and (frame := as_frame(X, "X")) is not None:
            if is_series(X) and len(self.columns) == 1:
                return frame.rename({frame.columns[0]: self.columns[0]})
            return select(frame, self.columns, "X", "the fitted samples")
        matrix = dense(X, "X", self.limit)
        if matrix.shape[1] != len(self.columns):
            raise ValueError(
                f"X has {matrix.shape[1]} columns but the samples had {len(self.columns)}. "
                "Pass one row for each point, as in [[x0, x1]]."
            )
        if self.named and len(self.columns) > 1:
            warn(f"X has no column names, so they are taken to be {listing(self.columns)}.", DataWarning)
        return matrix


@dataclass(frozen=True)
class Encoder:
    """Numbers stay as they are, and every level of a category gets an indicator.

    No level is dropped as a baseline, so a penalty treats them all alike. A number that had gaps has the value in
    `fills` there, and an indicator of them. A column of the kind "nothing" is left out.
    """

    layout: Layout
    kinds: tuple[Kind, ...]
    levels: tuple[tuple[str, ...] | None, ...]
    notes: tuple[str, ...] = ()
    fills: Mapping[str, float] | None = None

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
        """A row with a level or a gap that neither sample had is an error or, if `lenient`, has NaN in it."""
        table, names = self.layout.align(X), self.layout.columns
        if isinstance(table, np.ndarray) and not set(self.kinds) <= {"numbers", "nothing"}:
            raise ValueError("The samples had categories or dates, so X must be a data frame like them.")
        if isinstance(table, np.ndarray) and not (self.fills or lenient or "nothing" in self.kinds):
            require_finite(table, "X", names)
            return table
        columns, unknown = [], np.zeros(len(table), dtype=bool)
        for j, (name, kind, levels) in enumerate(zip(names, self.kinds, self.levels, strict=True)):
            if kind == "nothing":
                columns.append(Column(kind, np.zeros(len(table))))
                continue
            column = read_column(table, names, j, "X", gaps=True).like(kind)
            if levels is None:
                _require_same_kind(name, kind, column.kind, "the fitted samples", "X")
                unseen = column.gaps & (name not in (self.fills or ()))
            else:
                column = Column("labels", np.where(column.gaps, MISSING, as_labels(column.values.tolist())))
                unseen = ~np.isin(column.values, np.array(levels, dtype=object))
                _require_distinct_spelling(
                    name, [*levels, *sorted(set(column.values[unseen]))] * bool(unseen.any())
                )
            if unseen.any() and not lenient:
                raise _unseen(name, column, unseen, levels)
            columns.append(column)
            unknown |= unseen
        matrix = self.encode(columns)
        matrix[unknown] = np.nan
        return matrix

    def encode(self, columns: list[Column]) -> Array:
        n, width, start = len(columns[0].values), len(self.indicators), 0
        if width > len(columns):
            causes = "".join(f"{note} " for note in self.notes if IDENTIFIES in note)
            require_room(n, width, self.layout.limit, f"{causes}An indicator for each category level")
        matrix = np.zeros((n, width))
        for name, kind, column, levels in zip(
            self.layout.columns, self.kinds, columns, self.levels, strict=True
        ):
            if levels is not None:
                position = {level: k for k, level in enumerate(levels)}
                codes = np.array([position.get(value, -1) for value in column.values])
                matrix[codes >= 0, start + codes[codes >= 0]] = 1
                start += len(levels)
            elif kind != "nothing":
                fill = (self.fills or {}).get(name)
                matrix[:, start] = np.where(column.gaps, fill or 0.0, column.values)
                if fill is not None:
                    matrix[:, start + 1] = column.gaps
                start += 1 + (fill is not None)
        return matrix


def _unseen(name: str, column: Column, rows: Mask, levels: tuple[str, ...] | None) -> ValueError:
    what = f"a missing value, first at row {rows.argmax()}"
    if new := sorted(set(column.values[rows & ~column.gaps])):
        what = f"the level {listing(list(map(repr, new)))}"
    known = "" if levels is None else f" The levels are {listing(list(map(repr, levels)))}."
    return ValueError(
        f"Column {name!r} of X has {what}, which neither sample had, so its ratio is unknown.{known} "
        "For NaN in such rows, pass unknown='nan' to ratio or log_ratio."
    )


class Encoded(NamedTuple):
    encoder: Encoder
    P: Array
    Q: Array
    empty: tuple[Mask, Mask]  # each sample's rows that have no value at all
    remarks: tuple[str, ...]  # what was done about gaps


def fit_encoder(p: Any, q: Any, a: Array, b: Array, limit: float, gaps: bool) -> Encoded:
    """Encode two `matched` samples. Only rows of positive weight, with some value in them, contribute levels."""
    layout = Layout.of(p, limit)
    names, width = layout.columns, len(layout.columns)
    if not (layout.named or (gaps and (has_nan(p) or has_nan(q)))):
        require_finite(p, "X_p", names)
        require_finite(q, "X_q", names)
        return Encoded(
            Encoder(layout, cast(tuple[Kind, ...], ("numbers",) * width), (None,) * width),
            p,
            q,
            (a < 0, b < 0),
            (),
        )
    of_p, of_q = (
        [read_column(X, names, j, name, gaps) for j in range(width)] for X, name in [(p, "X_p"), (q, "X_q")]
    )
    blank = [
        top.gaps[a > 0].all() or bottom.gaps[b > 0].all() for top, bottom in zip(of_p, of_q, strict=True)
    ]
    if all(blank):
        raise ValueError("No column has values in both samples, so there is nothing to compare.")
    empty_p, empty_q = (
        np.all([c.gaps for c, out in zip(of, blank, strict=True) if not out], axis=0) for of in (of_p, of_q)
    )
    a, b = a * ~empty_p, b * ~empty_q
    kinds: list[Kind] = []
    levels, notes, fills, counts = [], [], {}, []
    for name, top, bottom, left_out in zip(names, of_p, of_q, blank, strict=True):
        kinds.append("nothing" if left_out else top.kind)
        _require_same_kind(name, kinds[-1], "nothing" if left_out else bottom.kind, "X_p", "X_q")
        found, lacks = _levels(name, top, bottom, a > 0, b > 0) if kinds[-1] == "labels" else (None, [])
        levels.append(found)
        notes += lacks
        if not left_out and any(missing := (int(top.gaps[a > 0].sum()), int(bottom.gaps[b > 0].sum()))):
            counts.append(f"{name!r} ({missing[0]} and {missing[1]})")
            if found is None:
                masses = b * ~bottom.gaps
                fills[name] = quantile(np.nan_to_num(bottom.values), masses / masses.sum(), 0.5)
    encoder = Encoder(layout, tuple(kinds), tuple(levels), tuple(notes), fills or None)
    remarks = [
        f"Values are missing in {listing(counts)}, counting the numerator's and the denominator's. That is a level of "
        "its own in a category; a number gets an indicator, and the denominator's median."
    ] * bool(counts)
    if any(blank):
        remarks.append(
            f"{listing(list(map(repr, compress(names, blank))))} is empty in a whole sample, and is left out."
        )
    return Encoded(encoder, encoder.encode(of_p), encoder.encode(of_q), (empty_p, empty_q), tuple(remarks))


def _levels(name: str, top: Column, bottom: Column, p: Mask, q: Mask) -> tuple[tuple[str, ...], list[str]]:
    """A category's levels among the rows `p` and `q`, and what may keep it from having a ratio."""
    in_p, in_q = Counter(top.values[p]), Counter(bottom.values[q])
    levels = tuple(sorted(in_p | in_q))
    del in_p[MISSING], in_q[MISSING]
    if not (top.declared or bottom.declared):
        _require_real_labels(name, in_p + in_q)
    if not (top.declared and bottom.declared and in_p.keys() == in_q.keys()):
        _require_distinct_spelling(name, sorted(in_p | in_q))
    distinct = all(len(counts) > max(_MOSTLY * counts.total(), _FEW) for counts in (in_p, in_q))
    if distinct and 2 * len(in_p & in_q) < len(in_p):  # a table of counts has the same levels on both sides
        return levels, [f"Column {name!r} {IDENTIFIES}, as nearly every row has a value of its own; drop it."]
    lacks = [("X_q", sorted(in_p.keys() - in_q.keys())), ("X_p", sorted(in_q.keys() - in_p.keys()))]
    return levels, [
        f"{ROLES[sample]} lacks the level {listing(list(map(repr, lacking)))} of column {name!r}."
        for sample, lacking in lacks
        if lacking
    ]


def _require_same_kind(name: str, first: Kind, second: Kind, first_source: str, second_source: str) -> None:
    if first != second:
        text = " Text such as '1,5' or '1 200' is read as labels." if "labels" in (first, second) else ""
        raise ValueError(
            f"Column {name!r} holds {first} in {first_source} but {second} in {second_source}.{text} "
            "Give it one type."
        )


def _require_real_labels(name: str, counts: Counter[str]) -> None:
    written = [level for level in counts if _WRITTEN_NUMBER.fullmatch(level) and not _RANGE.fullmatch(level)]
    if 2 * sum(counts[level] for level in written) > counts.total() or 2 * len(written) > len(counts):
        raise ValueError(
            f"Column {name!r} holds numbers or dates written as text, such as {listing(list(map(repr, written)), 3)}. "
            "Convert it, minding the decimal and thousands separators; or, if these are labels, make it categorical."
        )


def _require_distinct_spelling(name: str, levels: list[str]) -> None:
    first_seen: dict[str, str] = {}
    for level in levels:
        if (other := first_seen.setdefault(plain(level), level)) != level:
            raise ValueError(
                f"Column {name!r} has the levels {other!r} and {level!r}, which differ only in case or spaces. "
                "Spell them alike, or rename one if they do differ."
            )
