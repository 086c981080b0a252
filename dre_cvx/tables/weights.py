"""A number for each row, such as a weight, as users give it: by position, by index or by a column's name."""

from typing import Any

import numpy as np

from .._utils import Array, as_masses, as_vector, listing
from .frames import as_frame, index_of, read_column
from .matrices import as_matrix

WHICH_WEIGHTS = (
    "They are whole numbers, but each row was taken as one observation. Pass frequency_weights=True to dre.fit if a "
    "weight of k stands for k of them, or frequency_weights=False if it does not."
)


def without_weight_columns(X_p: Any, X_q: Any, weight_p: Any, weight_q: Any) -> tuple[Any, Any, Any, Any]:
    """Read the weights that are given as a column's name. Such a column is a feature of neither table."""
    tables, weights = [X_p, X_q], [weight_p, weight_q]
    if not (names := {name for name in weights if isinstance(name, str)}):
        return X_p, X_q, weight_p, weight_q
    for k, sample in enumerate("pq"):
        frame = as_frame(tables[k], f"X_{sample}")
        if isinstance(name := weights[k], str):
            if frame is None or name not in frame.columns:
                found = "has no column names" if frame is None else f"has {listing(frame.columns)}"
                raise ValueError(f"sample_weight_{sample} names the column {name!r}, but X_{sample} {found}.")
            column = read_column(frame, [name], 0, f"X_{sample}", gaps=False)
            if column.kind != "numbers":
                raise ValueError(
                    f"sample_weight_{sample} takes numbers, but column {name!r} holds {column.kind}."
                )
            weights[k] = column.values
        if frame is not None:
            tables[k] = frame.drop(names & set(frame.columns)).to_native()
    return tables[0], tables[1], weights[0], weights[1]


def row_masses(weights: Any, own: Any, rows: int, sample: str) -> Array:
    """`as_masses` for the sample "p" or "q", whose index is `own`."""
    _require_aligned(weights, own, rows, f"sample_weight_{sample}")
    return as_masses(weights, rows, f"sample_weight_{sample}")


def read_outcome(y: Any, own: Any, masses: Array, sample: str) -> Array:
    """An outcome for each row. Rows of weight 0 need none, and get 0."""
    _require_aligned(y, own, len(masses), name := f"y_{sample}")
    if isinstance(y, str):
        raise ValueError(f"{name} takes the outcome's values, such as table[{y!r}], and not a column's name.")
    table = as_matrix(y, name) if (frame := as_frame(y, name)) is None else frame
    if table.shape != (len(masses), 1):
        raise ValueError(
            f"{name} takes one number for each of X_{sample}'s {len(masses)} rows, but has shape {np.shape(y)}."
        )
    column = read_column(table, getattr(table, "columns", [name]), 0, name, gaps=True)
    if column.kind not in ("numbers", "nothing"):
        raise ValueError(f"{name} takes numbers, but holds {column.kind}.")
    if len(missing := np.flatnonzero(column.gaps & (masses > 0))):
        raise ValueError(
            f"{name} has {len(missing)} missing values, first at row {missing[0]}. Fill them, or fit without them."
        )
    return np.where(masses > 0, column.values, 0.0)


def _require_aligned(values: Any, own: Any, rows: int, name: str) -> None:
    given = index_of(values)
    if own is not None and given is not None and len(given) == rows and not own.equals(given):
        raise ValueError(
            f"{name} and X_{name[-1]} have different indexes. Reindex it, or pass an array to match them by position."
        )


def as_given(weights: Any, rows: int, sample: str, counted: bool | None) -> Array | None:
    if weights is None:
        return None
    given = as_vector(weights, rows, f"sample_weight_{sample}")
    if counted and len(broken := np.flatnonzero(given % 1)):
        raise ValueError(
            f"With frequency_weights=True, sample_weight_{sample} takes whole numbers, but row {broken[0]} has "
            f"{given[broken[0]]}. For weights of any other kind, pass frequency_weights=False."
        )
    return given
