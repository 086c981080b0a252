"""Checks of arguments, whose errors name the argument and what it takes."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]


def as_vector(values: ArrayLike, length: int, name: str) -> Array:
    """Return a new finite float64 vector of the given length."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries. Say what they stand for, as with {name}.filled(0).")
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
