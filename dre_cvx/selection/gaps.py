"""Where a gap in one variable is too wide for chance.

Heavy tails have wide gaps too. But if x_(i) is the i-th farthest value, the spacings i·log(x_(i)/x_(i+1)) of any
smooth tail are close to independent exponentials (Rényi's representation). So the inner ones say how wide an outer
one may be.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from .._utils import Array
from ..tuning import EVIDENCE, FAR, FEW, MOST_FAR, STRAGGLERS, TAIL_ROWS, USUAL_TAIL


class Gap(NamedTuple):
    """The rows with sign·x > cut are `ratio` times as far from the median as those inside."""

    sign: int
    cut: float
    ratio: float


class Tally:
    """A variable's distinct `values` in rising order, with their `counts` of rows."""

    def __init__(self, values: Array, counts: Array) -> None:
        self.values, which = np.unique(values[counts > 0], return_inverse=True)
        self.counts = np.bincount(which, counts[counts > 0]).astype(float)
        self.median = float(self.values[_middle(self.counts)])

    def gaps(self, level: float, least: float = FAR) -> Iterator[Gap]:
        """Those of at `least` that ratio which chance would give less often than `level`, outermost first."""
        if len(self.values) < 3:
            return
        offsets, off_median = self.values - self.median, self.values != self.median
        distances, counts = np.abs(offsets[off_median]), self.counts[off_median]
        order = np.argsort(distances, kind="stable")
        # Nothing within the usual distance is far, even from a median that most rows hold.
        usual = distances[order[min(_middle(counts[order]), (len(order) - 1) // 2)]]
        for sign in (1, -1):
            end = (sign * offsets > 0)[::-sign]
            distances_here = np.append(np.maximum(sign * offsets[::-sign][end], usual), usual)
            tail = _Tail(distances_here, self.counts[::-sign][end], rounding=distances[order[0]])
            room = MOST_FAR * self.counts.sum()
            while found := tail.outermost(room, least, level):
                beyond, distance, ratio = found
                yield Gap(sign, sign * self.median + distance, ratio)
                room -= tail.ranks[beyond - 1]
                tail = _Tail(tail.distances[beyond:], tail.counts[beyond:], tail.rounding)


class _Tail:
    """One end's falling `distances` from the median, and the `ranks`: how many rows lie at least that far out."""

    def __init__(self, distances: Array, counts: Array, rounding: float) -> None:
        self.distances, self.counts, self.ranks, self.rounding = (
            distances,
            counts,
            np.cumsum(counts),
            rounding,
        )

    def outermost(self, room: float, least: float, level: float) -> tuple[int, float, float] | None:
        """How many values lie beyond the first gap, a distance within it, and its ratio."""
        distances, ranks = self.distances, self.ranks
        inner = np.searchsorted(ranks, ranks + 1 + np.floor(STRAGGLERS * ranks))
        ratios = distances[:-1] / (distances[inner] + self.rounding)
        wide = np.flatnonzero((ratios >= least) & (ranks <= room))
        # Neighbours share a gap, so the one with the most evidence speaks for them.
        for run in np.split(wide, np.flatnonzero(np.diff(wide) > 1) + 1) if len(wide) else ():
            spanned = ranks[inner[run] - 1] - ranks[run] + 1
            spacings = ranks[run] * np.log(ratios[run]) / spanned
            best = int(np.argmax(spacings * np.sqrt(spanned)))
            first = run[best]
            index, rows = self._index(inner[first], ranks[first])
            excess = spacings[best] / index
            if excess > EVIDENCE and fdtrc(2 * spanned[best], 2 * rows, excess) < level:
                return *self._cut(first, inner[first]), float(ratios[first])
        return None

    def _index(self, start: int, beyond: float) -> tuple[float, float]:
        """Hill's estimate of the tail's weight inside a gap, and the number of spacings that it rests on."""
        skipped = self.ranks[start - 1]
        last = min(skipped + max(TAIL_ROWS, beyond), (skipped + self.ranks[-1]) / 2)
        stop = max(int(np.searchsorted(self.ranks, last)), start)
        spacings = -np.diff(np.log(self.distances[start : stop + 1] + self.rounding))
        rows = self.ranks[stop - 1] - skipped + FEW
        return (self.ranks[start:stop] @ spacings + FEW * USUAL_TAIL) / rows, rows

    def _cut(self, first: int, last: int) -> tuple[int, float]:
        """In the widest step among the stragglers, and near its inner side."""
        far, near = self.distances[first:last], self.distances[first + 1 : last + 1]
        k = int(np.argmax(far / (near + self.rounding)))
        return first + k + 1, float(min(far[k] / 2 + near[k] / 2, FAR * (near[k] + self.rounding)))


def _middle(counts: Array) -> int:
    return int(np.searchsorted(np.cumsum(counts), counts.sum() / 2))
