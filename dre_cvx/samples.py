"""Checks that turn users' numbers into clean float64 arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]

ROLES = {"X_p": "X_p (the numerator)", "X_q": "X_q (the denominator)"}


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
    if matrix.size == 0:
        raise ValueError(
            f"{label} is empty (shape {matrix.shape}); it needs at least one row and one column."
        )
    return matrix.reshape(len(matrix), -1)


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


def as_vector(values: ArrayLike, length: int, name: str) -> Array:
    """Return a new finite float64 vector of the given length."""
    try:
        vector = np.array(values, dtype=np.float64, ndmin=1)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be {length} numbers, but {error}.") from error
    if vector.shape != (length,):
        raise ValueError(f"{name} must have shape ({length},), not {vector.shape}.")
    if not np.isfinite(vector).all():
        raise ValueError(f"{name} must be finite, but entry {np.argmin(np.isfinite(vector))} is not.")
    return vector


def as_masses(weights: ArrayLike | None, length: int, name: str) -> Array:
    """Return sample weights that sum to 1; equal ones by default."""
    if weights is None:
        return np.full(length, 1 / length)
    masses = as_vector(weights, length, name)
    if masses.min() < 0:
        raise ValueError(f"{name} takes weights ≥ 0, but row {masses.argmin()} has {masses.min()}.")
    if masses.max() == 0:
        raise ValueError(f"{name} is zero in every row; at least one weight must be positive.")
    masses /= masses.max()
    return masses / masses.sum()


def as_number(value: Any, name: str, takes: str, valid: Callable[[float], bool] = math.isfinite) -> float:
    """Return `value` as a float, or raise an error that says what `name` takes."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real) or not valid(float(value)):
        raise ValueError(f"{name} takes {takes}, not {value!r}.")
    return float(value)


def as_count(value: Any, name: str, least: int = 1) -> int:
    """Return `value` as an int of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} takes a whole number of at least {least}, not {value!r}.")
    return int(value)


def location_and_spread(P: Array, Q: Array, a: Array, b: Array) -> tuple[Array, Array]:
    """Each column's median and median non-zero distance from it, on a few hundred evenly spaced rows.

    Outliers move neither, and indicator columns get a spread of 1, as does a constant column.
    """
    rows = np.sort(np.vstack([P[spaced_rows(a)], Q[spaced_rows(b)]]).T, axis=1)
    n = rows.shape[1]
    median = rows[:, n // 2]
    distances = np.sort(np.abs(rows - median[:, None]), axis=1)
    zeros = np.count_nonzero(distances == 0, axis=1)
    spread = distances[np.arange(len(rows)), (zeros + n - 1) // 2]
    for j in np.flatnonzero(spread == 0):  # rare values may all have been missed
        column = np.abs(np.concatenate([P[a > 0, j], Q[b > 0, j]]) - median[j])
        spread[j] = np.median(column[column > 0]) if column.any() else 1.0
    return median, spread


def spaced_rows(masses: Array, count: int = 200) -> Indices:
    """At most `count` evenly spaced rows of positive mass."""
    if masses.min() > 0:
        return np.arange(0, len(masses), -(-len(masses) // count))
    live = np.flatnonzero(masses)
    return live[:: -(-len(live) // count)]
