"""Learn an `Encoder` from two samples: each column's kind, its levels, and what to do about its gaps."""

import re
from collections import Counter
from typing import Any, NamedTuple, cast

import numpy as np

from .._utils import Array, Mask, listing, quantile
from .encoding import Encoder, Layout, require_distinct_spelling, require_same_kind
from .frames import MISSING, Column, Kind, read_column
from .matrices import has_nan, require_finite

_MOSTLY, _FEW = 0.9, 5  # distinct values, as a share of the rows and as a number, that make it one
_FEW_LEVELS, _PLAIN_NUMBER = 15, re.compile(r"\d{1,2}(\.\d)?")
_NO_VALUE = {"nan", "null", "none", "missing", "unknown"}
_RANGE = re.compile(r"\d{1,3} ?- ?\d{1,3}")  # such as an age group
_WRITTEN_NUMBER = re.compile(r"\s*[-+−(]?[$€£]?\s*[.,]?\d[\d\s.,'’_/:T-]*([eE][-+]?\d+)?\s*[%$€£)Z]?\s*")


class Encoded(NamedTuple):
    encoder: Encoder
    P: Array
    Q: Array
    empty: tuple[Mask, Mask]  # each sample's rows that have no value at all


def fit_encoder(p: Any, q: Any, a: Array, b: Array, limit: float, gaps: bool, drop_empty: bool) -> Encoded:
    """Encode two `matched` samples. Only rows of positive weight that are not dropped contribute levels."""
    layout = Layout.of(p, limit)
    names, width = layout.columns, len(layout.columns)
    if not (layout.named or (gaps and (has_nan(p) or has_nan(q)))):
        require_finite(p, "X_p", names)
        require_finite(q, "X_q", names)
        numbers = cast(tuple[Kind, ...], ("numbers",) * width)
        return Encoded(Encoder(layout, numbers, (None,) * width), p, q, (a < 0, b < 0))
    of_p, of_q = (
        [read_column(X, names, j, name, gaps) for j in range(width)] for X, name in [(p, "X_p"), (q, "X_q")]
    )
    blank = [
        drop_empty and (top.gaps[a > 0].all() or bottom.gaps[b > 0].all())
        for top, bottom in zip(of_p, of_q, strict=True)
    ]
    if all(blank):
        raise ValueError("No column has values in both samples, so there is nothing to compare.")
    empty_p, empty_q = (
        np.all([c.gaps for c, out in zip(of, blank, strict=True) if not out], axis=0) & drop_empty
        for of in (of_p, of_q)
    )
    live_p, live_q = (a > 0) & ~empty_p, (b > 0) & ~empty_q
    kinds: list[Kind] = []
    levels, identifiers, fills, missing = [], [], {}, {}
    for name, top, bottom, left_out in zip(names, of_p, of_q, blank, strict=True):
        kinds.append("nothing" if left_out else top.kind)
        require_same_kind(name, kinds[-1], "nothing" if left_out else bottom.kind, "X_p", "X_q")
        found, identifies = (
            _levels(name, top, bottom, live_p, live_q) if kinds[-1] == "labels" else (None, False)
        )
        levels.append(found)
        identifiers += [name] * identifies
        rows = np.flatnonzero(top.gaps & live_p), np.flatnonzero(bottom.gaps & live_q)
        if len(rows[0]) or len(rows[1]):
            missing[name] = rows
            if not left_out and found is None:
                masses = b * ~bottom.gaps
                fills[name] = quantile(np.nan_to_num(bottom.values), masses / masses.sum(), 0.5)
    had_empty_rows = bool(empty_p.any() or empty_q.any())
    encoder = Encoder(
        layout,
        tuple(kinds),
        tuple(levels),
        fills or None,
        had_empty_rows,
        missing or None,
        tuple(identifiers),
    )
    return Encoded(
        encoder, encoder.encode(of_p), encoder.encode(of_q), (empty_p & (a > 0), empty_q & (b > 0))
    )


def _levels(name: str, top: Column, bottom: Column, p: Mask, q: Mask) -> tuple[tuple[str, ...], bool]:
    """A category's levels among the rows `p` and `q`, and whether they only identify the rows."""
    in_p, in_q = Counter(top.values[p]), Counter(bottom.values[q])
    levels = tuple(sorted(in_p | in_q))
    del in_p[MISSING], in_q[MISSING]
    if not (top.declared or bottom.declared):
        _require_real_labels(name, in_p + in_q)
    if not (top.declared and bottom.declared and in_p.keys() == in_q.keys()):
        require_distinct_spelling(name, sorted(in_p | in_q))
    distinct = all(len(counts) > max(_MOSTLY * counts.total(), _FEW) for counts in (in_p, in_q))
    # A table of counts has the same on both sides.
    return levels, distinct and 2 * len(in_p & in_q) < len(in_p)


def _require_real_labels(name: str, counts: Counter[str]) -> None:
    written = [level for level in counts if _WRITTEN_NUMBER.fullmatch(level) and not _RANGE.fullmatch(level)]
    words = [
        level for level in counts if level.isalpha() and len(level) > 2 and level.lower() not in _NO_VALUE
    ]
    if words and len(counts) <= _FEW_LEVELS and all(_PLAIN_NUMBER.fullmatch(level) for level in written):
        return  # such as 1, 2, 3 and "more"
    if 2 * sum(counts[level] for level in written) > counts.total() or 2 * len(written) > len(counts):
        raise ValueError(
            f"Column {name!r} holds numbers or dates written as text, such as {listing(list(map(repr, written)), 3)}. "
            "Convert it, minding the decimal and thousands separators; or, if these are labels, make it categorical."
        )
