"""Rows with their weights, and the scales of their columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._utils import Array, Frozen, Indices, SparseRows, as_csr, by_hash, robust_scale, rows_of, spaced_rows

_FAR_FROM_ZERO = 30  # spreads; a column any further out would waste its digits on the offset
_ENOUGH_ENTRIES = 10_000  # of a sample: a wide one is measured on fewer rows
_FEW_ROWS = 0.05  # the share of a sample that may lose digits to the origin
_MUCH_WIDER = 1e3  # a ratio of spreads that chance does not explain
_NO_UNIT = 1e20  # a column whose only other values are this large holds nothing but sentinels


@dataclass(frozen=True, eq=False)
class Sample(Frozen):
    """`rows` of features, with `masses` that sum to 1. A row of mass 0 is left out.

    `weights` are the sample weights as they were given, if any. If they are `counted`, a weight of k stands for k
    observations; that is None if the user did not say.
    """

    rows: Array
    masses: Array
    weights: Array | None = None
    counted: bool | None = False

    @property
    def _repeats(self) -> Array | float:
        return self.weights if self.counted and self.weights is not None else 1.0

    @property
    def counts(self) -> Array:
        """How many observations each row stands for."""
        return np.where(self.masses > 0, self._repeats, 0.0)

    @property
    def size(self) -> float:
        """How many observations there are."""
        return float(self.counts.sum() if self.counted else np.count_nonzero(self.masses))

    @cached_property
    def mean(self) -> Array:
        return self.masses @ self.rows

    @property
    def variances(self) -> Array:
        if isinstance(self.rows, SparseRows):
            return self.rows.moment(2, self.masses, self.mean)
        live = self.live  # the others may overflow
        return live.masses @ (live.rows - live.mean) ** 2

    @property
    def live(self) -> Self:
        """Without the rows of mass 0."""
        return self if self.masses.min() > 0 else self.take(self.masses > 0)

    def take(self, which: Any) -> Self:
        """The rows that a mask, a slice or their positions select."""
        masses, weights = self.masses[which], None if self.weights is None else self.weights[which]
        return replace(self, rows=rows_of(self.rows, which), masses=masses / masses.sum(), weights=weights)

    def sampled(self, count: int, among: Any = True) -> Indices:
        """At most `count` rows of positive mass, `among` those of a mask. Shuffling the rows picks the same ones."""
        live = (self.masses > 0) & among
        if (total := np.count_nonzero(live)) <= count:
            return np.flatnonzero(live)
        return self._order[live[self._order]][:: -(-total // count)]

    @cached_property
    def _order(self) -> Indices:
        return by_hash(self.rows)

    def reweighted(self, weights: Array) -> Self:
        """The same observations, with masses in proportion to these weights."""
        return replace(self, masses=weights / weights.sum())

    def squares(self, weights: Array) -> Array:
        """Each row's part of Σ w², where a row's weight is shared among its observations."""
        return weights**2 / np.maximum(self._repeats, 1)

    def effective_size(self, weights: Array | None = None) -> float:
        """How many equally weighted observations it is worth under these weights, or under its masses."""
        weights = self.masses if weights is None else weights
        return float(weights.sum() ** 2 / self.squares(weights).sum())


class Pair(Frozen):
    """The numerator `p` and the denominator `q`, with the paper's names for their rows and masses."""

    p: Sample
    q: Sample

    @property
    def pair(self) -> tuple[Sample, Sample]:
        return self.p, self.q

    @property
    def P(self) -> Array:
        return self.p.rows

    @property
    def Q(self) -> Array:
        return self.q.rows

    @property
    def a(self) -> Array:
        return self.p.masses

    @property
    def b(self) -> Array:
        return self.q.masses

    @property
    def entries(self) -> int:
        return sum(X.csr.nnz if isinstance(X, SparseRows) else X.size for X in (self.P, self.Q))


def origin_and_spread(p: Sample, q: Sample) -> tuple[Array, Array]:
    """Each column's origin and typical size, which outliers and sentinels cannot move."""
    is_sparse = isinstance(p.rows, SparseRows) or isinstance(q.rows, SparseRows)
    median, spread = _of_sparse_columns(p, q) if is_sparse else _median_and_spread(p, q)
    origin = np.where(np.abs(median) > _FAR_FROM_ZERO * spread, median, 0.0)
    for sample in (p, q) if origin.any() else ():
        rows = np.asarray(sample.rows[spaced_rows(sample.masses)])
        origin[np.mean(rows - origin + origin != rows, axis=0) > _FEW_ROWS] = 0  # the median was a sentinel
    return origin, spread


def _median_and_spread(p: Sample, q: Sample) -> tuple[Array, Array]:
    """`robust_scale` on a few hundred evenly spaced rows. A constant column gets a spread of 1."""
    (P, a), (Q, b) = (p.rows, p.masses), (q.rows, q.masses)
    count = min(max(_ENOUGH_ENTRIES // P.shape[1], 40), 200)
    rows = np.vstack([rows_of(P, spaced_rows(a, count)), rows_of(Q, spaced_rows(b, count))])
    median, spread = robust_scale(rows, np.full(len(rows), 1 / len(rows)))
    for k in np.flatnonzero(spread == 0):  # rare values may all have been missed
        distances = np.abs(np.concatenate([P[a > 0, k], Q[b > 0, k]]) - median[k])
        spread[k] = np.median(distances[distances > 0]) if distances.any() else 1.0
    # Where a column is mostly one value, outliers may be most of the others, and set its spread.
    for k in np.flatnonzero(np.count_nonzero(rows == median, axis=0) > len(rows) / 4):
        spread[k] = _spread_of_the_bulk(P[a > 0, k], Q[b > 0, k], spread[k])
    return median, spread


def _of_sparse_columns(p: Sample, q: Sample) -> tuple[Array, Array]:
    """A column that is mostly 0 has that median, and the median size of its other values for a spread."""
    live, width = [as_csr(sample.live.rows) for sample in (p, q)], p.rows.shape[1]
    columns = np.concatenate([X.indices for X in live], dtype=np.int64)
    sizes = np.abs(np.concatenate([X.data for X in live]))
    # One sort orders all the columns. A key is a column's number, and then the leading 32 bits of a size.
    keys = np.sort(columns << 32 | sizes.view(np.int64) >> 31)
    stored = np.bincount(columns, minlength=width)
    middle_keys = keys[(np.cumsum(stored) - 1 - stored // 2)[stored > 0]]
    median, spread = np.zeros(width), np.ones(width)
    spread[stored > 0] = (middle_keys % 2**32 << 31).view(float)
    if len(full := np.flatnonzero(stored > sum(X.shape[0] for X in live) / 2)):
        dense = (replace(sample, rows=np.asarray(sample.rows[:, full])) for sample in (p, q))
        median[full], spread[full] = _median_and_spread(*dense)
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
