"""What goes with a table's rows and is no feature: sample weights, outcomes, clusters and strata."""

from typing import Any

import numpy as np

from .._utils import Array, Mask, as_masses, as_vector, listing, quoted
from ..objective import Sample
from .columns import no_numbers
from .frames import Column, as_frame, index_of, read_any, read_column
from .samples import Samples

WHICH_WEIGHTS = (
    "They are whole numbers, but each row was taken as one observation. Pass frequency_weights=True to dre.fit if a "
    "weight of k stands for k of them, or frequency_weights=False if it does not."
)


def as_names(given: Any) -> list[str]:
    """Of columns, from one name or several."""
    several = np.iterable(given) and not isinstance(given, str)
    return [] if given is None else list(map(str, given if several else [given]))


def set_apart(X: Any, weights: Any, names: list[str], sample: str) -> tuple[Any, Any, dict[str, Column]]:
    """The table without any of these columns; the weights, if one of them holds those; and the columns."""
    frame = as_frame(X, table := f"X_{sample}") if names else None
    columns = [] if frame is None else frame.columns
    if isinstance(weights, str):
        if weights not in columns:
            found = listing(columns) or "no column names"
            raise ValueError(f"sample_weight_{sample} names the column {weights!r}, but {table} has {found}.")
        if (column := read_column(frame, weights, table, allow_missing=False)).kind != "numbers":
            raise ValueError(f"sample_weight_{sample} takes numbers, but {weights!r} holds {column.kind}.")
        weights = column.values
    aside = {name: read_any(frame, name) for name in names if name in columns}
    rest = [name for name in columns if name not in names]
    return (frame[:, rest].to_native() if frame is not None and aside else X), weights, aside


def require_found(names: list[str], *aside: dict[str, Column]) -> None:
    if unknown := sorted(set(names).difference(*aside)):
        raise ValueError(f"No table has the column {quoted(unknown)}. Only a frame's columns have names.")


def weighted(rows: Any, weights: Any, counted: bool | None, index: Any, sample: str) -> Sample:
    """The sample "p" or "q", whose rows have this `index`, under a user's weights."""
    _require_aligned(weights, index, len(rows), name := f"sample_weight_{sample}")
    given = None if weights is None else as_vector(weights, len(rows), name)
    if counted and given is not None and len(broken := np.flatnonzero(given % 1)):
        raise ValueError(
            f"With frequency_weights=True, {name} takes whole numbers, but row {broken[0]} has "
            f"{given[broken[0]]}. For weights of any other kind, pass frequency_weights=False."
        )
    return Sample(rows, as_masses(given, len(rows), name), given, counted)


def read_beside(values: Any, samples: Samples, k: int, name: str, needed: Mask) -> Column:
    """A value for each row of sample k that is `needed`, given as such or as a column's name."""
    design, X, table = samples.design, samples.pair[k].rows, f"X_{'pq'[k]}"
    if not isinstance(values, str):
        _require_aligned(values, design.indexes[k], len(X), name)
        frame, shape = as_frame(values, name), np.shape(values)
        if frame is None and shape in ((len(X),), (len(X), 1)):
            cells = np.ma.ravel(values if isinstance(values, np.ndarray) else np.array(values, dtype=object))
            frame = as_frame({name: cells if np.ma.is_masked(cells) else cells.data}, name)
        if frame is None or frame.shape != (len(X), 1):
            raise ValueError(f"{name} takes a value for each of {table}'s rows ({len(X)}), not {shape}.")
        column = read_any(frame, 0)
    elif values in design.aside[k]:
        column = design.aside[k][values]
    elif values in design.columns and (own := design.levels.get(values)):
        column = Column("labels", X[:, list(own)] @ np.arange(float(len(own))), tuple(own.values()))
    else:
        raise ValueError(
            f"{name} names the column {values!r}, which is not among those of {table} that were ignored. Pass its "
            f"values, or fit with ignore=[{values!r}]."
        )
    if len(missing := np.flatnonzero(column.missing & needed)):
        where = f"first at row {missing[0]} ({len(missing)} in all)"
        raise ValueError(f"{name} has missing values, {where}. Fill them, or fit without them.")
    return column


def read_outcome(y: Any, samples: Samples, k: int, needed: Mask) -> Array:
    """An outcome for each row. Those that are not `needed` get 0."""
    if (column := read_beside(y, samples, k, name := f"y_{'pq'[k]}", needed)).kind != "numbers":
        cells = f", such as {quoted(no_numbers([*column.levels]), 3)}" if column.levels else ""
        raise ValueError(f"{name} takes finite numbers, but holds {column.kind}{cells}.")
    return np.where(needed, column.values, 0.0)


def _require_aligned(values: Any, own: Any, rows: int, name: str) -> None:
    given = index_of(values)
    if own is not None and given is not None and len(given) == rows and not own.equals(given):
        raise ValueError(
            f"{name} and X_{name[-1]} have different indexes. Reindex it, or pass an array to match them by position."
        )
