"""Weighted quantiles and moments, and the scale of a column that outliers cannot move."""

import math

import numpy as np

from .checks import Array, Indices
from .sparse_rows import SparseRows, gram_of

_ROUNDING = 1e-12  # taken off a share, so that rounding in ν·n cannot reach into the next row
_TOP = 11
_NULL = 1e-11  # an eigenvalue, over the largest
_IN_CACHE = 30_000  # entries
SD_PER_MAD = 1.4826  # for a Gaussian


def quantile(scores: Array, masses: Array, share: float) -> float:
    """The score of the last row kept when the lowest `share` of the mass is kept."""
    if share == 1:
        return float(scores[masses > 0].max())
    share *= 1 - _ROUNDING
    if masses.min() == masses.max():
        rank = min(math.ceil(share / masses[0]), len(scores)) - 1
        return float(np.partition(scores, rank)[rank])
    order = np.argsort(scores)
    return float(scores[order[np.searchsorted(np.cumsum(masses[order])[:-1], share)]])


def robust_scale(X: Array, masses: Array) -> tuple[Array, Array]:
    """Each column's weighted median, and its median non-zero distance from it; 0 for a constant column."""
    median = _quantiles(X, masses, np.full(X.shape[1], 0.5))
    distances = np.abs(X - median)
    at_median = np.minimum(masses @ (distances == 0), 1)
    return median, _quantiles(distances, masses, (1 + at_median) / 2)


def _quantiles(X: Array, masses: Array, shares: Array) -> Array:
    """`quantile` of each column. One sort does them all where the masses are equal."""
    if masses.min() < masses.max():
        return np.array([quantile(column, masses, share) for column, share in zip(X.T, shares, strict=True)])
    ranks = np.ceil(shares * (1 - _ROUNDING) * len(X)).astype(int) - 1
    return np.sort(X.T, axis=1)[np.arange(X.shape[1]), ranks]


def reach(rising: Array, counts: Array) -> float:
    """How far a population reaches: past its sample's highest value by twice the mean excess of the highest ten."""
    top, tally = rising[::-1][:_TOP], np.cumsum(counts[::-1][:_TOP])
    highest = top[np.searchsorted(tally, np.arange(1, min(_TOP, tally[-1]) + 1))]
    return float(highest[0] + 2 * np.mean(highest - highest[-1]))


def spaced_rows(masses: Array, count: int = 200) -> Indices:
    """At most `count` evenly spaced rows of positive mass."""
    live = np.flatnonzero(masses > 0)
    return live[:: -(-len(live) // count)]


def by_hash(X: Array) -> Indices:
    """The rows in an order that their values decide, whatever their own order or the columns'."""
    if isinstance(X, SparseRows):
        sums = np.append(np.uint64(0), X.csr.data.view(np.uint64).cumsum())
        hashes = np.diff(sums[X.csr.indptr])
    else:
        hashes = np.einsum("ij->i", X.view(np.uint64))  # which is exact
    bits = len(X).bit_length()
    keys = np.sort(hashes >> bits << bits | np.arange(len(X), dtype=np.uint64))  # faster than argsort
    return (keys & (2**bits - 1)).view(np.int64)


def scatter(rows: Array, weights: Array, centre: Array, columns: Indices | None = None) -> Array:
    """Σ w_i (x_i − centre)(x_i − centre)ᵀ in some `columns` or in all, in pieces that stay in cache."""
    pick = slice(None) if columns is None or len(columns) == len(centre) else columns
    centre = centre[pick]
    if isinstance(rows, SparseRows):  # centred afterwards
        pair = np.array([(weights @ rows)[pick] - weights.sum() * centre / 2, centre])
        return gram_of(rows[:, pick], weights) - pair.T @ pair[::-1]
    total, step = np.zeros((len(centre), len(centre))), max(512, _IN_CACHE // max(len(centre), 1))
    for start in range(0, len(rows), step):
        piece = rows[start : start + step, pick] - centre
        piece *= np.sqrt(weights[start : start + step])[:, None]
        total += piece.T @ piece
    return total


def inverse_root(H: Array, usual: Array | float = 0.0) -> tuple[Array, Array]:
    """R with RRᵀ = H⁻¹ where H is not singular, and its null directions. A diagonal far below the `usual` is 0."""
    scale = np.sqrt(np.where(H.diagonal() > _NULL * usual, H.diagonal(), np.where(usual > 0, usual, 1)))
    values, vectors = np.linalg.eigh(H / np.outer(scale, scale))
    axes, seen = vectors / scale[:, None], values > _NULL * values.max(initial=1)
    return axes[:, seen] / np.sqrt(values[seen]), axes[:, ~seen]


def squared_lengths(rows: Array, centre: Array, root: Array) -> Array:
    """‖(x_i − centre)·root‖², in pieces."""
    step, origin = max(1000, 10 * _IN_CACHE // max(len(root), 1)), centre @ root
    pieces = (rows[start : start + step] @ root - origin for start in range(0, len(rows), step))
    return np.concatenate([np.einsum("ij,ij->i", each, each) for each in pieces])
