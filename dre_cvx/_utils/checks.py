"""Checks of arguments, whose errors name what each takes; and of sizes, before their memory is taken."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import TooLargeError

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]

_COPIES = 5  # of a matrix, while it is factorised
_BYTES_A_COLUMN = 400  # for its name, its scales and the solver's vectors
FEWER_FEATURES = "fewer features, or an L1 penalty that keeps few"


def as_vector(values: ArrayLike, length: int, name: str) -> Array:
    """Return a new finite float64 vector of the given length."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries. Say what they stand for, as with {name}.filled(0).")
    try:
        vector = np.array(values, dtype=np.float64, ndmin=1)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numbers, {length} in all, but {error}.") from error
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


def require_room(rows: int, columns: int, limit: float, what: str) -> None:
    """For a matrix of features."""
    if (needed := max(8 * rows, _BYTES_A_COLUMN) * columns) > limit:
        raise TooLargeError(
            f"{what} would take {rows:,} rows × {columns:,} columns = {needed / 1e9:.3g} GB, over the "
            f"limit of {limit / 1e9:.3g} GB. Use fewer rows or columns, or raise max_feature_bytes."
        )


def require_working_room(rows: int, columns: int, limit: float, remedy: str = FEWER_FEATURES) -> None:
    """For a matrix that a solver makes several copies of."""
    if (needed := 8 * _COPIES * rows * columns) > limit:
        raise TooLargeError(
            f"This needs about {needed / 1e9:.3g} GB for matrices of {rows:,} × {columns:,}, over the limit of "
            f"{limit / 1e9:.3g} GB. Use {remedy}; or raise max_feature_bytes."
        )
