"""Each column's origin and typical size, which outliers and sentinels cannot move."""

import numpy as np

from .._utils import Array, SparseRows, as_csr, robust_scale, spaced_rows

_FAR_FROM_ZERO = 30  # spreads; a column any further out would waste its digits on the offset
_FEW_ROWS = 0.05  # the share of a sample that may lose digits to the origin
_MUCH_WIDER = 1e3  # a ratio of spreads that chance does not explain
_NO_UNIT = 1e20  # a column whose only other values are this large holds nothing but sentinels


def origin_and_spread(P: Array, Q: Array, a: Array, b: Array) -> tuple[Array, Array]:
    median, spread = _location_and_spread(P, Q, a, b)
    origin = np.where(np.abs(median) > _FAR_FROM_ZERO * spread, median, 0.0)
    for X, masses in [(P, a), (Q, b)] if origin.any() else ():
        rows = np.asarray(X[spaced_rows(masses)])
        origin[np.mean(rows - origin + origin != rows, axis=0) > _FEW_ROWS] = 0  # the median was a sentinel
    return origin, spread


def _location_and_spread(P: Array, Q: Array, a: Array, b: Array) -> tuple[Array, Array]:
    """`robust_scale` on a few hundred evenly spaced rows. A constant column gets a spread of 1."""
    if isinstance(P, SparseRows) or isinstance(Q, SparseRows):
        return _of_sparse_columns(P, Q, a, b)
    rows = np.vstack([P[spaced_rows(a)], Q[spaced_rows(b)]])
    median, spread = robust_scale(rows, np.full(len(rows), 1 / len(rows)))
    for k in np.flatnonzero(spread == 0):  # rare values may all have been missed
        distances = np.abs(np.concatenate([P[a > 0, k], Q[b > 0, k]]) - median[k])
        spread[k] = np.median(distances[distances > 0]) if distances.any() else 1.0
    # Where a column is mostly one value, outliers may be most of the others, and set its spread.
    for k in np.flatnonzero(np.count_nonzero(rows == median, axis=0) > len(rows) / 4):
        spread[k] = _spread_of_the_bulk(P[a > 0, k], Q[b > 0, k], spread[k])
    return median, spread


def _of_sparse_columns(P: Array, Q: Array, a: Array, b: Array) -> tuple[Array, Array]:
    """A column that is mostly 0 has that median, and the median size of its other values for a spread."""
    live = [as_csr(X if w.min() > 0 else X[w > 0]) for X, w in [(P, a), (Q, b)]]
    columns = np.concatenate([X.indices for X in live], dtype=np.int64)
    stored = np.bincount(columns, minlength=P.shape[1])
    # One sort for all the columns: by column, and within it by the leading bits of the size.
    keys = columns << 32 | np.abs(np.concatenate([X.data for X in live])).view(np.int64) >> 31
    median, spread, some = np.zeros(len(stored)), np.ones(len(stored)), stored > 0
    spread[some] = (np.sort(keys)[(np.cumsum(stored) - 1 - stored // 2)[some]] % 2**32 << 31).view(float)
    if len(full := np.flatnonzero(stored > sum(X.shape[0] for X in live) / 2)):
        median[full], spread[full] = _location_and_spread(
            np.asarray(P[:, full]), np.asarray(Q[:, full]), a, b
        )
    return median, np.where(spread > 0, spread, 1.0)


def _spread_of_the_bulk(p: Array, q: Array, spread: float) -> float:
    """The denominator's spread if that is far smaller; failing that, that of the values below a wide gap."""
    centre = np.partition(q, len(q) // 2)[len(q) // 2]
    for values in (q, np.concatenate([p, q])):
        distances = np.abs(values[values != centre] - centre)
        small = distances[distances < spread / _MUCH_WIDER]
        # Values far below the spread may be rounding errors instead. The size nearer to 1 is taken for the real one.
        most = values is q and len(small) > len(distances) / 2
        if most or (len(small) and np.median(small) * spread > 1):
            return float(np.median(small))
    return 1.0 if spread > _NO_UNIT else spread
