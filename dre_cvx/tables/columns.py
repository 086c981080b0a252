"""One column in both tables: whether it can be compared, and what to say if not."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from .._utils import Array, Mask, quoted
from .frames import Column, Kind
from .levels import require_distinct_spelling, spellings

_MOSTLY, _FEW = 0.9, 5  # distinct labels, as a share of the rows and as a number, that make an identifier
_REPEATS = 20  # that as many measurements would show, where row numbers show none
_SAVED_INDEX = re.compile(r"(Unnamed: 0(\.\d+)?)?")  # as pandas and polars name a column with no header
_FEW_LEVELS, _PLAIN_NUMBER = 15, re.compile(r"\d{1,2}(\.\d)?")
_NO_VALUE = {"nan", "null", "none", "missing", "unknown"}
_RANGE = re.compile(r"\d{1,3} ?- ?\d{1,3}")  # such as an age group
_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_WRITTEN_NUMBER = re.compile(r"\s*[-+−(]?[$€£]?\s*[.,]?\d[\d\s.,'’_/:T-]*([eE][-+]?\d+)?\s*[%$€£)Z]?\s*")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WRITTEN_DATE = re.compile(rf"(?i)(\d\d?[ -]{_MONTH}|{_MONTH} \d\d?,?)[ -]\d\d[\d :]*")
_PROBE = 200  # rows, which show whether a pass over all of them is called for
_SINGLE = 2e-7  # float32's rounding, to binary and then to decimal


def comparable(name: str, top: Column, bottom: Column, p: Mask, q: Mask) -> tuple[Column, Column]:
    """The column in both tables, once its rows `p` and `q` have been checked."""
    require_same_kind(name, top.kind, bottom.kind, "X_p", "X_q", top, bottom)
    if top.kind == "numbers":
        x, y = (each.values[:: len(each.values) // _PROBE + 1] for each in (top, bottom))
        if (np.abs(_rounded_like(y, x) - y) > 0).any():
            bottom = replace(bottom, values=_rounded_like(bottom.values, top.values))
    if top.kind == "labels":
        in_p, in_q = top.tally(p & ~top.missing), bottom.tally(q & ~bottom.missing)
        if not (top.declared or bottom.declared):
            _require_real_labels(name, in_p + in_q)
        if not (top.declared and bottom.declared and in_p.keys() == in_q.keys()):
            require_distinct_spelling(name, sorted(set(spellings(in_p | in_q).values())))
    return top, bottom


def _rounded_like(values: Array, others: Array) -> Array:
    """A fraction takes the other table's value, if neither has another that float32 could not tell from it."""
    (own, which), theirs = np.unique(values, return_inverse=True), np.unique(np.append(others, np.nan))
    first, past = (np.searchsorted(theirs, own + sign * _SINGLE * np.abs(own)) for sign in (-1, 1))
    twins = (past - first == 1) & (own % 1 > 0)
    twins &= np.bincount(first, twins)[first] == 1
    return np.where(twins, theirs[first], own)[which]


def require_same_kind(name: str, first: Kind, second: Kind, one: str, other: str, *columns: Column) -> None:
    if first != second:
        cells = no_numbers([level for column in columns for level in column.levels])
        text = f" It has the text {quoted(cells, 3)}." if cells else ""
        raise ValueError(f"Column {name!r} holds {first} in {one} but {second} in {other}.{text} Convert it.")


def _require_real_labels(name: str, counts: Counter[str]) -> None:
    written = [level for level in counts if _WRITTEN_NUMBER.fullmatch(level) and not _RANGE.fullmatch(level)]
    written += filter(_WRITTEN_DATE.fullmatch, counts)
    words = [each for each in counts if each.isalpha() and len(each) > 2 and each.lower() not in _NO_VALUE]
    if words and len(counts) <= _FEW_LEVELS and all(_PLAIN_NUMBER.fullmatch(level) for level in written):
        return  # such as 1, 2, 3 and "more"
    if 2 * sum(counts[level] for level in written) > counts.total() or 2 * len(written) > len(counts):
        raise ValueError(
            f"Column {name!r} holds numbers or dates written as text, such as {quoted(no_numbers([*counts]), 3)}. "
            "Convert it, minding the decimal and thousands separators; or, if these are labels, make it categorical."
        )


def no_numbers(labels: list[str]) -> list[str]:
    """The cells that keep a column from being read as numbers, the worst first."""
    odd = sorted(label for label in labels if not _NUMBER.fullmatch(label)) or labels
    return sorted(odd, key=lambda label: bool(_WRITTEN_NUMBER.fullmatch(label)))


def identifies(name: str, pair: tuple[Column, Column], may_number_rows: bool) -> bool:
    """Whether its values tell only which row is which."""
    if pair[0].kind == "labels":
        p, q = (set(column.levels) for column in pair)
        distinct = all(len(each.levels) > max(_MOSTLY * np.sum(~each.missing), _FEW) for each in pair)
        return distinct and 2 * len(p & q) < len(p)  # a table of counts has the same on both sides
    are_whole = pair[0].kind == "numbers" and not any((each.values[:_PROBE] % 1 > 0).any() for each in pair)
    if not (may_number_rows and are_whole):
        return False
    numbers = [column.values[~column.missing] for column in pair]
    if _SAVED_INDEX.fullmatch(name):
        return all(2 * len(np.unique(x)) > len(x) for x in numbers)
    # n whole measurements in a range r repeat about n²/2r times, as birthdays do.
    repeats = sum(len(x) ** 2 / (2 * float(np.ptp(x)) + 2) for x in numbers)
    return repeats > _REPEATS and all(len(np.unique(x)) == len(x) for x in [numbers[0][:_PROBE], *numbers])


def on_identifiers(names: Any) -> list[str]:
    return [
        f"Column {name!r} is an identifier, as nearly every row has a value of its own; pass ignore={[*names]}."
        for name in names
    ]
