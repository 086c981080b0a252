"""Find gross errors by one rule for both samples: values that a gap sets apart from all the rest.

A rule that looks only at x multiplies p and q alike, so it leaves the true δ as it is.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from .._utils import Array, Indices, SparseRows, as_csr, spaced_rows
from .gaps import Tally, cuts
from .support import Region

_LEVEL = 0.02  # the chance of a false alarm, shared among the columns
_ONCE_DIRTY = 10  # times that, in a table that has shown some errors
_SAMPLED, _END = (
    10_000,
    0.004,
)  # rows that stand for a long column, and the share at each end that is kept whole
_CHUNK = 4096  # rows
_MOST_COLUMNS = 300  # to be looked at together
_UNUSUAL = 12  # times a sparse column's geometric mean
_DISTINCT_DECILES = 5
_CLUSTER = 5  # rows, at least, to be far in several columns at once

Found = tuple[Region, list[Indices]]  # and each sample's rows that it is the first to hold


def gross_errors(P: Array, Q: Array, counts: list[Array], columns: Indices) -> list[Found]:
    """The half-spaces that hold them, in `columns` one by one and then together. A count of 0 deletes a row."""
    level, samples = _LEVEL / (2 * len(columns) + 2), _Samples((P, Q), [k.copy() for k in counts])
    few = len(columns) <= _MOST_COLUMNS / (10 if isinstance(P, SparseRows) else 1)
    suspects = _with_unusual_values(P, Q, columns) if isinstance(P, SparseRows) and not few else columns
    # Errors may hide lesser ones. And once a table has shown some, it takes less to believe in more.
    if samples.screen_columns(suspects, level) and samples.has_rows:
        samples.screen_columns(suspects, _ONCE_DIRTY * level)
    if few and len(columns) > 1 and samples.has_rows:
        samples.screen_clusters(columns, level)
    return samples.found if samples.has_rows else []


class _Samples:
    """Both samples' rows that are still trusted, and what has been `found`."""

    def __init__(self, matrices: tuple[Array, Array], counts: list[Array]) -> None:
        self.matrices, self.counts, self.found = matrices, counts, list[Found]()

    @property
    def has_rows(self) -> bool:
        return all(k.any() for k in self.counts)

    def screen_columns(self, columns: Indices, level: float) -> bool:
        tallies = zip(
            *(_tallies(X, k, columns) for X, k in zip(self.matrices, self.counts, strict=True)), strict=True
        )
        ends = [(k, *cut) for k, pair in zip(columns, tallies, strict=True) for cut in cuts(pair, level)]
        regions = [
            Region(np.array([k]), np.array([sign], dtype=float), cut, -np.inf) for k, sign, cut in ends
        ]
        bounds = np.full((2, self.matrices[0].shape[1]), np.inf)
        for k, sign, cut in ends:
            bounds[int(sign > 0), k] = cut
        self._remove(regions, [_outside(X, -bounds[0], bounds[1]) for X in self.matrices] if ends else [])
        return bool(ends)

    def screen_clusters(self, columns: Indices, level: float) -> None:
        """Look along the direction in which each sample's farthest rows lie."""
        pairs = list(zip(self.matrices, self.counts, strict=True))
        some = [np.asarray(X[spaced_rows(k, _SAMPLED)][:, columns]) for X, k in pairs]
        deciles = np.quantile(np.vstack(some), np.linspace(0.1, 0.9, 9), axis=0)
        # A column of a few values makes clusters of its own, so it has no say.
        measured = np.count_nonzero(np.diff(deciles, axis=0), axis=0) >= _DISTINCT_DECILES
        middle, scale = deciles[4], np.where(measured, deciles[-1] - deciles[0], np.inf)
        for standard in ((X - middle) / scale for X in some):
            radii = np.linalg.norm(standard, axis=1)
            if not (np.isfinite(radii).all() and radii.any() and self.has_rows):
                continue
            farthest = standard[np.argsort(-radii)[: max(_CLUSTER, len(radii) // 100)]]
            normal = np.linalg.svd(farthest, full_matrices=False)[2][0] / scale
            scores = [X @ np.bincount(columns, normal, X.shape[1]) for X in self.matrices]
            tallies = [
                next(_tallies(z[:, None], k, np.zeros(1, dtype=int)))
                for z, k in zip(scores, self.counts, strict=True)
            ]
            for sign, cut in cuts(tallies, level):
                rows = [np.flatnonzero(sign * z > cut) for z in scores]
                many = sum(k[own].sum() for k, own in zip(self.counts, rows, strict=True)) >= _CLUSTER
                # In many columns, any few rows stand apart along their own direction; but not past their radius.
                if many and cut - sign * normal @ middle > np.median(radii):
                    self._remove([Region(columns, sign * normal, cut, -np.inf)], rows)

    def _remove(self, regions: list[Region], candidates: list[Indices]) -> None:
        near = [X[rows] for X, rows in zip(self.matrices, candidates, strict=False)]
        for region in regions:
            inside = [
                rows[region.holds(X) & (k[rows] > 0)]
                for X, rows, k in zip(near, candidates, self.counts, strict=True)
            ]
            self.found.append((region, inside))
            for k, rows in zip(self.counts, inside, strict=True):
                k[rows] = 0


def _with_unusual_values(P: Array, Q: Array, columns: Indices) -> Indices:
    sizes = abs(sparse.vstack([as_csr(P), as_csr(Q)], format="csr"))
    stored = np.maximum(np.bincount(sizes.indices, minlength=sizes.shape[1]), 1)
    usual = np.exp(np.bincount(sizes.indices, np.log(sizes.data), len(stored)) / stored)
    return np.intersect1d(columns, sizes.indices[sizes.data > _UNUSUAL * usual[sizes.indices]])


def _outside(X: Array, low: Array, high: Array) -> Indices:
    """The rows with a value outside these bounds; for sparse data, all the rows."""
    return (
        np.arange(len(X))
        if isinstance(X, SparseRows)
        else np.unique(_cells_outside(X, low, high) // X.shape[1])
    )


def _cells_outside(X: Array, low: Array, high: Array) -> Indices:
    parts = ((start, X[start : start + _CHUNK]) for start in range(0, len(X), _CHUNK))
    return np.concatenate(
        [start * X.shape[1] + np.flatnonzero((part < low) | (part > high)) for start, part in parts]
    )


def _tallies(X: Array, counts: Array, columns: Indices) -> Iterator[Tally]:
    """Each column's values, and how many rows each stands for.

    A sparse column's zeros come as one. Of a long column only the ends are kept whole, and the rest is thinned.
    """
    if isinstance(X, SparseRows):
        for rows, values in map(X.stored, columns):
            yield np.append(values, 0), np.append(counts[rows], counts.sum() - counts[rows].sum())
    elif len(X) < 3 * _SAMPLED or counts.max() > 1:
        yield from ((X[:, k], counts) for k in columns)
    else:
        some = X[spaced_rows(counts, _SAMPLED)]
        low, high = np.quantile(some, [_END, 1 - _END], axis=0)
        rows, places = np.divmod(_cells_outside(X, low, high), X.shape[1])
        for k in columns:
            ends, inner = rows[places == k], some[(some[:, k] >= low[k]) & (some[:, k] <= high[k]), k]
            each = (counts.sum() - counts[ends].sum()) / len(inner)
            yield np.append(X[ends, k], inner), np.append(counts[ends], np.full(len(inner), each))
