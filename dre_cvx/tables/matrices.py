"""Arrays, lists and sparse matrices as float64 matrices."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from .._utils import Array, SparseRows, is_worth_keeping_sparse, require_room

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
    require_entries(matrix.shape, label)
    return matrix.reshape(len(matrix), -1)


def as_rows(X: Any, name: str, limit: float) -> Any:
    """`as_matrix` that also takes a sparse matrix, which stays so if it is large."""
    if isinstance(X, SparseRows):
        return X
    if sparse.issparse(X):
        if is_worth_keeping_sparse(X.shape, X.nnz) and X.dtype.kind in "biuf":
            rows = SparseRows(X.tocsr(copy=True), limit)
            rows.csr.eliminate_zeros()
            if np.isfinite(rows.csr.data).all():
                return rows
        columns = X.shape[-1] if X.ndim > 1 else 1
        require_room(X.shape[0], columns, limit, f"Made dense, {ROLES.get(name, name)}")
        X = X.toarray()
    return as_matrix(X, name)


def require_entries(shape: tuple[int, ...], label: str) -> None:
    if 0 in shape:
        raise ValueError(f"{label} is empty (shape {shape}); it needs at least one row and one column.")


def has_nan(matrix: Array) -> bool:
    return math.isnan(matrix.min())  # one pass and no n×d temporary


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
