"""Where a gap in one variable is too wide for chance.

Heavy tails have wide gaps too. But if x_(i) is the i-th farthest value, the spacings i·log(x_(i)/x_(i+1)) of any
smooth tail are close to independent exponentials (Rényi's representation). So the inner ones say how wide an outer
one may be.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import fdtrc

from .._utils import Array

_FAR = 3.0  # a gap, as a ratio of distances from the median
_FAR_IF_ALONE = 1.6  # the same, if one sample has nearly all the rows beyond it
_MOST, _MOST_IF_ALONE = 0.15, 0.4  # of a sample; more than that is part of the population
_ALONE = 20  # times the other sample's share
_DEEP = 4  # how much thinner than the tail inside it a gap has to be
_ABSURD = 100  # a gap that needs no other rows off the median to judge it by
_SPACINGS, _PRIOR_SPACINGS, _PRIOR_TAIL = 30, 10, 0.3  # for Hill's estimate of a tail's weight
Tally = tuple[Array, Array]  # values, and how many rows each stands for


def cuts(samples: Sequence[Tally], level: float) -> Iterator[tuple[int, float]]:
    """For each end of one variable that has gross errors: its sign, and the value of sign·x at which they begin."""
    values, counts = map(np.concatenate, zip(*samples, strict=True))
    distinct, which = np.unique(values[counts > 0], return_inverse=True)
    tally = np.bincount(which, counts[counts > 0]).astype(float)
    if len(distinct) < 3:
        return
    middle = int(np.searchsorted(np.cumsum(tally), tally.sum() / 2))
    for sign in (1, -1):
        end = _End(
            sign * distinct[::-sign], tally[::-sign], len(distinct) - 1 - middle if sign > 0 else middle
        )
        for cut, ratio in end.gaps(level):
            few, many = sorted(k @ (sign * x > cut) / k.sum() for x, k in samples)
            if many < _MOST_IF_ALONE if many > _ALONE * few else many <= _MOST and ratio >= _FAR:
                yield sign, cut
                break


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
        blur = np.median(np.diff(usual) if len(usual) > 1 else -np.diff(inside)) / 2
        # A commonest value at the median would otherwise make its next neighbour look far.
        steps = np.abs(usual - self.values[self.middle])
        edge = max(self.distances[inner], np.median(steps[steps > 0]) if steps.any() else 0) + blur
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
