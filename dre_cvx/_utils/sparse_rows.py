"""A large, mostly zero matrix that reads like an ndarray, so that one piece of code serves both."""

import copy
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import sparse
from scipy.linalg.blas import dgemm

from ..storage import Stored
from .checks import Array, Indices, require_room

SMALL = 1_000_000  # entries, up to which a dense matrix is as good
SMALL_PART = 100_000  # the same, for a part of a sparse one
_DENSITY = 0.1


class SparseRows(Stored, NDArrayOperatorsMixin):
    """Products, slices, scaling and extremes keep it sparse. All else sees a dense copy, if that fits `limit`."""

    ndim, dtype = 2, np.dtype(float)
    __hash__ = object.__hash__

    def __init__(self, matrix: Any, limit: float) -> None:
        is_ready = isinstance(matrix, sparse.csr_array) and matrix.dtype == float
        self.csr, self.limit = matrix if is_ready else sparse.csr_array(matrix, dtype=float), limit
        self.csr.sum_duplicates()
        self.shape: tuple[int, int] = self.csr.shape
        self.size = self.shape[0] * self.shape[1]

    @cached_property
    def _csc(self) -> Any:
        return self.csr.tocsc()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_csc"}

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<{self.shape[0]}×{self.shape[1]} matrix, kept sparse in .csr; numpy.asarray makes it dense>"

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        require_room(*self.shape, self.limit, "This step needs the sparse features dense, which")
        return np.asarray(self.csr.toarray(), dtype=dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __getitem__(self, key: Any) -> Any:
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        if np.isscalar(columns):
            (places, values), column = self.stored(columns), np.zeros(len(self))
            column[places] = values
            return column[rows]
        if np.isscalar(rows):
            return self.csr[[rows]].toarray()[0, columns]
        if not (isinstance(rows, slice) or isinstance(columns, slice)):
            return np.asarray(self)[key]
        if isinstance(columns, slice) and columns == slice(None):
            return self.like(self.csr[rows])
        is_narrow = isinstance(rows, slice) and rows == slice(None) and np.size(columns) < self.shape[1]
        return self.like(self._csc[:, columns] if is_narrow else self.csr[key])

    def like(self, matrix: Any) -> Any:
        """A SciPy matrix as one of these, or as an ndarray if it is small or full."""
        entries = matrix.shape[0] * matrix.shape[1]
        stays = entries > SMALL_PART and matrix.nnz < entries / 2
        return SparseRows(matrix, self.limit) if stays else matrix.toarray(order="F")

    def stored(self, column: Any) -> tuple[Indices, Array]:
        """The rows in which a column is not 0, and its values there."""
        part = slice(*self._csc.indptr[column % self.shape[1] :][:2])
        return self._csc.indices[part], self._csc.data[part]

    def __matmul__(self, other: Any) -> Any:
        product = self.csr @ other
        return product.toarray() if sparse.issparse(product) else product

    dot = __matmul__

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(out, SparseRows) for out in options.get("out", ())):
            del options["out"]  # it is immutable, so `x *= y` makes another
        if method == "__call__" and not options and (result := self._kept_sparse(ufunc, *inputs)) is not None:
            return result
        dense = (np.asarray(x) if isinstance(x, SparseRows) else x for x in inputs)
        return getattr(ufunc, method)(*dense, **options)

    def _kept_sparse(self, ufunc: Any, first: Any, second: Any = None) -> Any:
        if ufunc is np.matmul and isinstance(first, np.ndarray):
            return (self.csr.T @ first.T).T
        if ufunc in (np.absolute, np.negative, np.square):
            return self._with(ufunc(self.csr.data))
        if ufunc is np.multiply and first is not self:
            first, second = second, first
        if first is not self or isinstance(second, SparseRows):
            return None
        second, (n, d) = np.asarray(second), self.shape
        if ufunc in (np.multiply, np.divide) and second.shape in ((), (d,), (n, 1)):
            if second.ndim == 1:  # a factor for each column
                second = second[self.csr.indices]
            elif second.ndim == 2:
                second = second[:, 0].repeat(np.diff(self.csr.indptr))
            return self._with(ufunc(self.csr.data, second))
        moves_few_columns = second.shape == (d,) and np.count_nonzero(second) < _DENSITY * d
        if ufunc in (np.add, np.subtract) and moves_few_columns:
            shift = sparse.csr_array(np.ones((n, 1))) @ sparse.csr_array(ufunc(0, second)[None])
            return self.like(self.csr + shift)
        return None

    def _with(self, data: Array) -> "SparseRows":
        other = copy.copy(self.csr)  # it shares the indices, and knows them to be in order
        other.data = data
        return SparseRows(other, self.limit)

    def max(self, axis: int | None = None, **options: Any) -> Any:
        if options or axis is None:
            return np.asarray(self).max(axis, **options) if options else self.csr.max()
        return self.csr.max(axis=axis).toarray().ravel()

    def min(self, axis: int | None = None, **options: Any) -> Any:
        return np.asarray(self).min(axis, **options) if options else -(-self).max(axis)

    def sum(self, axis: int | None = None, **options: Any) -> Any:
        return np.asarray(self).sum(axis, **options) if options else self.csr.sum(axis)

    def moment(self, power: int, weights: Array, centre: Array) -> Array:
        """Σ_i w_i |x_i − centre|^power in each column, with the centring left implicit."""
        columns, w = self.csr.indices, weights.repeat(np.diff(self.csr.indptr))
        distances = np.abs(np.where(w > 0, self.csr.data - centre[columns], 0))
        on_zeros = np.maximum(weights.sum() - np.bincount(columns, w, len(centre)), 0)
        return np.bincount(columns, w * distances**power, len(centre)) + on_zeros * np.abs(centre) ** power


def is_matrix(X: Any) -> bool:
    return isinstance(X, np.ndarray | SparseRows)


def norm_of(X: Any) -> float:
    """The root of the sum of squares: one quick pass that bounds every entry, and is NaN if any is."""
    entries = X.csr.data if isinstance(X, SparseRows) else X.ravel(order="K")
    return math.sqrt(np.einsum("i,i", entries, entries))  # BLAS would wake its threads


def product(X: Any, v: Array) -> Array:
    """X·v. Where v is mostly 0, as under a lasso, only the other columns are read."""
    if isinstance(X, SparseRows) or np.count_nonzero(v) >= _DENSITY * len(v):
        return X.dot(v)
    return X[:, v != 0].dot(v[v != 0])


def gram_of(X: Any, weights: Array) -> Array:
    """Σ w_i x_i x_iᵀ, with w ≥ 0. Any full rows of a sparse matrix are left to BLAS."""
    roots = X * np.sqrt(weights)[:, None]
    if not isinstance(roots, SparseRows):
        return roots.T @ roots
    is_full = np.diff(roots.csr.indptr) > _DENSITY * X.shape[1]
    full, rest = roots.csr[is_full].toarray(), roots.csr[~is_full]
    total = (rest.T @ rest).toarray(order="F")
    return (dgemm(1, full.T, full, 1, total, overwrite_c=True) if len(full) else total).T


def centred(X: Any, centre: Array) -> Any:
    """For where a centre only saves digits: sparse rows keep their zeros instead."""
    return X if isinstance(X, SparseRows) else X - centre


def least_squares(A: Any, b: Array, rcond: float | None = None) -> Any:
    """The shortest x that brings Ax nearest to b. A sparse matrix, or an operator, is only multiplied by."""
    if isinstance(A, np.ndarray):
        return np.linalg.lstsq(A, b, rcond)[0]
    return sparse.linalg.lsmr(getattr(A, "csr", A), b, atol=1e-15, btol=1e-15, maxiter=1000)[0]


def rows_of(X: Any, which: Any) -> Any:
    """A new matrix of the rows that a mask, a slice or their positions select."""
    rows = np.arange(len(X))[which]
    if isinstance(X, SparseRows):
        return X[rows]
    return X.T.take(rows, axis=-1).T  # by column again, and several times faster than indexing


def added_up(rows: Any, weights: Array, groups: Indices, count: int) -> Any:
    """The weighted sum of the rows in each of so many groups."""
    adding = sparse.csc_array((weights, groups, np.arange(len(rows) + 1)), (count, len(rows)))
    return rows.like(adding.tocsr() @ rows.csr) if isinstance(rows, SparseRows) else adding @ rows


def is_worth_keeping_sparse(shape: tuple[int, ...], stored: int) -> bool:
    return len(shape) == 2 and shape[0] * shape[1] > SMALL and stored < _DENSITY * shape[0] * shape[1]


def joined(blocks: Sequence[Any], axis: int) -> Any:
    """Blocks of rows (axis 0) or of columns (axis 1) as one matrix, which is sparse if any of them is."""
    if (model := next((block for block in blocks if isinstance(block, SparseRows)), None)) is None:
        return np.concatenate(blocks, axis)
    stack = sparse.hstack if axis else sparse.vstack
    return model.like(stack([as_csr(block) for block in blocks], format="csr"))


def as_csr(X: Any) -> Any:
    return X.csr if isinstance(X, SparseRows) else sparse.csr_array(X)
