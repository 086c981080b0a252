"""A level's label is its text. Two labels are one level if they write one value."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from unicodedata import normalize

import numpy as np

MISSING = "(missing)"  # the level that stands for no value

_INTERVAL = re.compile(r"([\[(])([^,]+), ([^,]+)([\])])")
_INSTANT = re.compile(r"\d{4}-\d\d-\d\d( \d\d:.+)?")
_FLOAT = re.compile(r"-?\d+\.\d*[1-9](e-\d+)?")
_SINGLE_DIGITS = 12  # a float32 that is written as a float64 has more characters, unless it is exact in both


def label_of(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def plain(text: str) -> str:
    """What is left of a name without its case, its spaces, its invisible characters and its letters' width."""
    return "".join(filter(str.isprintable, normalize("NFKC", text))).replace(" ", "").casefold()


def spellings(labels: Iterable[str], known: Iterable[str] = ()) -> dict[str, str]:
    """For each label, the `known` one of the same value; failing that, the shortest."""
    first: dict[str, str] = {}
    own = {label: label for label in known}
    every = dict.fromkeys([*own, *sorted(sorted(labels), key=len)])
    return {label: first.setdefault(_value(label, every), label) for label in every} | own


def _value(label: str, others: dict[str, None]) -> str:
    if _FLOAT.fullmatch(label):
        single = str(float(np.float32(label)))
        return single if single in others and len(single) > _SINGLE_DIGITS else label
    if parts := _INTERVAL.fullmatch(label):
        low, high = (_value(end.removesuffix(".0"), others) for end in parts.group(2, 3))
        return f"{parts[1]}{low}, {high}{parts[4]}"
    if _INSTANT.fullmatch(label):
        with suppress(ValueError):
            moment = datetime.fromisoformat(label)
            return str(moment.astimezone(UTC) if moment.tzinfo else moment)
    return {"False": "0", "True": "1"}.get(label) or normalize("NFC", label)


def require_distinct_spelling(name: str, levels: Iterable[str]) -> None:
    first: dict[str, str] = {}
    for level in levels:
        if (other := first.setdefault(plain(level), level)) != level:
            raise ValueError(
                f"Column {name!r} has the levels {other!r} and {level!r}, which differ only in case, spaces or the "
                "letters' width. Spell them alike, or rename one if they do differ."
            )
