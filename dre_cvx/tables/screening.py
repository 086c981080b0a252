"""Find gross errors by one rule for both samples: values that a gap sets apart from all the rest.

A rule that looks only at x multiplies p and q alike, so it leaves the true δ as it is. Heavy tails have wide gaps
too. But if x_(i) is the i-th farthest value, the spacings i·log(x_(i)/x_(i+1)) of any smooth tail are close to
independent exponentials (Rényi's representation), so the inner ones say how wide an outer one may be by chance.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from .._utils import Array, Indices, Mask, spaced_rows
from .support import Region

_LEVEL = 0.02  # the chance of a false alarm, shared among the columns
_ONCE_DIRTY = 10  # times that, in a table that has shown some errors
_FAR = 3.0  # a gap, as a ratio of distances from the median
_FAR_IF_ALONE = 1.6  # the same, if one sample has nearly all the rows beyond it
_MOST, _MOST_IF_ALONE = 0.15, 0.4  # of a sample; more than that is part of the population
_ALONE = 20  # times the other sample's share
_DEEP = 4  # how much thinner than the tail inside it a gap has to be
_ABSURD = 100  # a gap that needs no other rows off the median to judge it by
_SPACINGS, _PRIOR_SPACINGS, _PRIOR_TAIL = 30, 10, 0.3  # for Hill's estimate of a tail's weight
_SAMPLED = 10_000  # rows a side, for a first look at a long column
_CLUSTER = 5  # rows, at least, to be far in several columns at once


@dataclass(frozen=True)
class _Samples:
    """Both samples, with the positions of the rows to look at, and how many rows each stands for."""

    matrices: tuple[Array, Array]
    rows: tuple[Indices | slice, Indices | slice]
    counts: list[Array] | None

    def along(self, columns: Indices, normal: Array) -> list[Array]:
        if len(columns) == 1:
            return [X[rows, columns[0]] * normal[0] for X, rows in zip(self.matrices, self.rows, strict=True)]
        full = np.bincount(columns, normal, self.matrices[0].shape[1])
        return [(X @ full)[rows] for X, rows in zip(self.matrices, self.rows, strict=True)]


def gross_errors(P: Array, Q: Array, counts: list[Array], columns: Indices) -> list[Region]:
    """The half-spaces that hold them, in `columns` one by one and then together. A count of 0 deletes a row."""
    level, matrices, found = _LEVEL / (2 * len(columns) + 2), (P, Q), list[Region]()
    suspects = _suspects(matrices, counts, columns, level)
    # Errors may hide lesser ones. And once a table has shown some, it takes less to believe in more.
    for each in (level, _ONCE_DIRTY * level):
        samples = _samples(matrices, counts)
        new = [region for k in suspects for region in _regions(samples, np.array([k]), np.ones(1), each)]
        for region in new:
            counts = [k * ~region.holds(X) for k, X in zip(counts, matrices, strict=True)]
        found += new
        if not all(k.any() for k in counts):
            return []
        if not new:
            break
    if len(columns) > 1 and isinstance(P, np.ndarray):
        found += _far_clusters(matrices, counts, columns, level)
    return found


def _samples(matrices: tuple[Array, Array], counts: list[Array]) -> _Samples:
    p, q = (slice(None) if k.min() > 0 else np.flatnonzero(k) for k in counts)
    repeats = max(k.max() for k in counts) > 1
    return _Samples(matrices, (p, q), [counts[0][p], counts[1][q]] if repeats else None)


def _suspects(matrices: tuple[Array, Array], counts: list[Array], columns: Indices, level: float) -> Indices:
    """Of long columns, only those with a gap among some of the rows, or with a value far beyond those rows."""
    if (
        max(map(len, counts)) < 3 * _SAMPLED
        or max(k.max() for k in counts) > 1
        or not isinstance(matrices[0], np.ndarray)
    ):
        return columns
    some = [X[spaced_rows(k, _SAMPLED)] for X, k in zip(matrices, counts, strict=True)]
    low, middle, high = np.quantile(np.vstack(some), [0, 0.5, 1], axis=0)
    room = (middle - 1.6 * (middle - low), middle + 1.6 * (high - middle))
    far = np.any([(X.min(axis=0) < room[0]) | (X.max(axis=0) > room[1]) for X in matrices], axis=0)
    return columns[[far[k] or any(_cuts([X[:, k] for X in some], None, level**0.25)) for k in columns]]


def _far_clusters(
    matrices: tuple[Array, Array], counts: list[Array], columns: Indices, level: float
) -> Iterator[Region]:
    """Look along the direction in which each sample's farthest rows lie."""
    some = [X[spaced_rows(k, _SAMPLED)][:, columns] for X, k in zip(matrices, counts, strict=True)]
    low, middle, high = np.quantile(np.vstack(some), [0.1, 0.5, 0.9], axis=0)
    scale = np.where(high > low, high - low, np.inf)
    for standard in ((X - middle) / scale for X in some):
        radii = np.linalg.norm(standard, axis=1)
        farthest = standard[np.argsort(-radii)[: max(_CLUSTER, len(radii) // 100)]]
        if not (np.isfinite(radii).all() and radii.any()):
            continue
        normal = np.linalg.svd(farthest, full_matrices=False)[2][0] / scale
        for region in _regions(_samples(matrices, counts), columns, normal, level):
            # In many columns, any few rows stand apart along their own direction; but no farther than their radius.
            beyond = region.level - region.normal @ middle > np.median(radii)
            if beyond and sum(k @ region.holds(X) for k, X in zip(counts, matrices, strict=True)) >= _CLUSTER:
                yield region


def _regions(samples: _Samples, columns: Indices, normal: Array, level: float) -> list[Region]:
    cuts = _cuts(samples.along(columns, normal), samples.counts, level)
    return [Region(columns, sign * normal, cut, -np.inf) for sign, cut in cuts]


def _cuts(values: list[Array], counts: list[Array] | None, level: float) -> Iterator[tuple[int, float]]:
    """For each end of one variable that has gross errors: its sign, and the value of sign·x at which they begin."""
    if counts is None:
        distinct, tally = np.unique(np.concatenate(values), return_counts=True)
    else:
        distinct, which = np.unique(np.concatenate(values), return_inverse=True)
        tally = np.bincount(which, np.concatenate(counts))
    if len(distinct) < 3:
        return
    middle = int(np.searchsorted(np.cumsum(tally), tally.sum() / 2))
    for sign in (1, -1):
        end = _End(
            sign * distinct[::-sign], tally[::-sign], len(distinct) - 1 - middle if sign > 0 else middle
        )
        for cut, ratio in end.gaps(level):
            beyond = [sign * x > cut for x in values]
            few, many = sorted(map(_share, beyond, counts or [None, None]))
            if many < _MOST_IF_ALONE if many > _ALONE * few else many <= _MOST and ratio >= _FAR:
                yield sign, cut
                break


def _share(rows: Mask, counts: Array | None) -> float:
    return float(np.average(rows, weights=counts))


class _End:
    """A variable's distinct `values` from one end inwards, with their `tally`, and the position of the median."""

    def __init__(self, values: Array, tally: Array, middle: int) -> None:
        self.values, self.tally, self.middle = values, tally, middle
        self.distances, self.ranks = values[: middle + 1] - values[middle], np.cumsum(tally[: middle + 1])

    def gaps(self, level: float) -> Iterator[tuple[float, float]]:
        """From the innermost: the middle of each gap that is too wide for chance, and its ratio of distances.

        A gap may hold a straggler for every ten rows beyond it.
        """
        outer = self.ranks[:-1]
        inner = np.searchsorted(self.ranks, outer + 1 + outer // 10).clip(max=self.middle)
        wide = self.distances[:-1] >= _FAR_IF_ALONE * self.distances[inner]
        candidates = np.flatnonzero(wide & (outer < _MOST_IF_ALONE * self.tally.sum()))
        # Neighbours share a gap, so the widest of each run speaks for it.
        for run in (
            np.split(candidates, np.flatnonzero(np.diff(candidates) > 1) + 1)[::-1] if len(candidates) else ()
        ):
            ratios = self.distances[run] / np.maximum(self.distances[inner[run]], self.distances[-2])
            for i in run[::-1] if len(run) < 10 else run[[np.argmax(ratios)]]:
                if ratio := self._ratio_if_unlikely(i, inner[i], level):
                    yield self._cut(i, inner[i]), ratio

    def _cut(self, i: int, inner: int) -> float:
        """Among the stragglers: at the innermost wide step, or else at the widest."""
        far, near = self.distances[i:inner], self.distances[i + 1 : inner + 1]
        k = i + np.flatnonzero(near / far <= max((near / far).min(), 1 / _FAR_IF_ALONE))[-1]
        return float(self.values[k] / 2 + self.values[k + 1] / 2)

    def _ratio_if_unlikely(self, i: int, inner: int, level: float) -> float | None:
        if len(inside := self.values[inner:]) < 2:
            return None
        beyond, skipped = self.ranks[i], self.ranks[inner - 1]
        off_median = self.tally[inner:].sum() - self.tally[self.middle]
        # Rounded values stand for the intervals around them.
        below = np.cumsum(self.tally[inner:])
        usual = np.unique(inside[np.searchsorted(below, np.linspace(1, below[-1], 50))])
        blur = np.median(np.diff(usual)) / 2
        edge = self.distances[inner] + blur
        ratio = (self.distances[i] - blur) / edge
        if ratio < (_FAR_IF_ALONE if off_median > beyond else _ABSURD):
            return None
        # Hill's estimate, from spacings that lie inside the gap but in the outer half of this end.
        wanted = min(_SPACINGS + 2 * beyond, (self.ranks[self.middle - 1] - skipped) / 2)
        last = max(inner, int(np.searchsorted(self.ranks, skipped + wanted)))
        spacings = -np.diff(np.log(self.distances[inner : last + 1] + blur))
        count = _PRIOR_SPACINGS + max(self.ranks[last - 1] - skipped, 0)
        tail = (self.ranks[inner:last] @ spacings + _PRIOR_SPACINGS * _PRIOR_TAIL) / count
        spanned = skipped - beyond + 1
        excess = beyond * np.log(ratio) / spanned / tail
        return float(ratio) if excess > _DEEP and fdtrc(2 * spanned, 2 * count, excess) < level else None
