"""Tables to matrices. Columns and category levels are matched by name, at fit and at prediction."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._utils import Array, Mask, listing
from ..errors import DataWarning, warn
from .frames import Column, Kind, as_frame, as_labels, is_series, plain, read_column, select
from .matrices import ROLES, dense, require_finite, require_room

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

    No level is dropped as a baseline, so a penalty treats them all alike.
    """

    layout: Layout
    kinds: tuple[Kind, ...]
    levels: tuple[tuple[str, ...] | None, ...]
    notes: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(
            name
            for column, levels in zip(self.layout.columns, self.levels, strict=True)
            for name in ([column] if levels is None else [f"{column}={level}" for level in levels])
        )

    @property
    def indicators(self) -> Mask:
        widths = [1 if levels is None else len(levels) for levels in self.levels]
        return np.repeat([levels is not None for levels in self.levels], widths)

    def transform(self, X: Any) -> Array:
        table = self.layout.align(X)
        if isinstance(table, np.ndarray):
            if set(self.kinds) != {"numbers"}:
                raise ValueError("The samples had categories or dates, so X must be a data frame like them.")
            require_finite(table, "X", self.layout.columns)
            return table
        columns = [read_column(table, name, "X") for name in self.layout.columns]
        for j, name in enumerate(self.layout.columns):
            if (levels := self.levels[j]) is None:
                _require_same_kind(name, self.kinds[j], columns[j].kind, "the fitted samples", "X")
                continue
            columns[j] = Column("labels", as_labels(columns[j].values.tolist()))
            if unseen := sorted(set(columns[j].values).difference(levels)):
                _require_distinct_spelling(name, [*levels, *unseen])
                raise ValueError(
                    f"Column {name!r} of X has the level {listing(list(map(repr, unseen)))}, which neither "
                    f"sample had, so its ratio is unknown. The levels are {listing(list(map(repr, levels)))}."
                )
        return self.encode(columns)

    def encode(self, columns: list[Column]) -> Array:
        n, width, start = len(columns[0].values), len(self.indicators), 0
        if width > len(columns):
            require_room(n, width, self.layout.limit, "An indicator for each category level")
        matrix = np.zeros((n, width))
        for column, levels in zip(columns, self.levels, strict=True):
            if levels is None:
                matrix[:, start] = column.values
            else:
                position = {level: k for k, level in enumerate(levels)}
                codes = np.array([position.get(value, -1) for value in column.values])
                matrix[codes >= 0, start + codes[codes >= 0]] = 1
            start += 1 if levels is None else len(levels)
        return matrix


def fit_encoder(p: Any, q: Any, a: Array, b: Array, limit: float) -> tuple[Encoder, Array, Array]:
    """Encode two `matched` samples. Only rows of positive weight contribute levels."""
    layout = Layout.of(p, limit)
    if not layout.named:
        require_finite(p, "X_p", layout.columns)
        require_finite(q, "X_q", layout.columns)
        return Encoder(layout, ("numbers",) * p.shape[1], (None,) * p.shape[1]), p, q
    of_p = [read_column(p, name, "X_p") for name in layout.columns]
    of_q = [read_column(q, name, "X_q") for name in layout.columns]
    levels, notes = [], []  # type: list[tuple[str, ...] | None], list[str]
    for name, top, bottom in zip(layout.columns, of_p, of_q, strict=True):
        _require_same_kind(name, top.kind, bottom.kind, "X_p", "X_q")
        if top.kind != "labels":
            levels.append(None)
            continue
        in_p, in_q = Counter(top.values[a > 0]), Counter(bottom.values[b > 0])
        levels.append(tuple(sorted(in_p | in_q)))
        if not (top.declared or bottom.declared):
            _require_real_labels(name, in_p + in_q)
        if not (top.declared and bottom.declared and in_p.keys() == in_q.keys()):
            _require_distinct_spelling(name, sorted(in_p | in_q))
        for sample, lacking in [("X_q", in_p.keys() - in_q.keys()), ("X_p", in_q.keys() - in_p.keys())]:
            if lacking:
                level = listing(list(map(repr, sorted(lacking))))
                notes.append(f"{ROLES[sample]} lacks the level {level} of column {name!r}.")
    encoder = Encoder(layout, tuple(column.kind for column in of_p), tuple(levels), tuple(notes))
    return encoder, encoder.encode(of_p), encoder.encode(of_q)


def _require_same_kind(name: str, first: Kind, second: Kind, first_source: str, second_source: str) -> None:
    if first != second:
        text = " Text such as '1,5' or '1 200' is read as labels." if "labels" in (first, second) else ""
        raise ValueError(
            f"Column {name!r} holds {first} in {first_source} but {second} in {second_source}.{text} "
            "Give it one type."
        )


def _require_real_labels(name: str, counts: Counter[str]) -> None:
    written = [level for level in counts if _WRITTEN_NUMBER.fullmatch(level)]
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
