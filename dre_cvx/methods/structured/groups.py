"""A side's rows as the Newton step sees it: single rows near the threshold, and the rest in groups.

A group's rows share one weight, so they act as their mean. That can only overstate the trimmed sum, and it is
exact once no group straddles the threshold. Groups split until that holds, which also deals with heavy ties and
with δ = 0, where every row is on the threshold and yet a few groups are enough.
"""

import numpy as np
from scipy import sparse

from ..._utils import Array, Indices, SparseRows

_ROUNDING = 1e-14  # a margin this small for the margins' size contradicts no fraction
_WHOLE = 1e-9  # a fraction this close to 0 or 1 is that


class Groups:
    def __init__(self, rows: Array, masses: Array, margins: Array, singles: int) -> None:
        self._rows, self._masses, self._singles = rows, masses, singles
        keys = (margins > 0).astype(np.intp)
        self._regroup(keys, nearest(margins, singles))

    def _regroup(self, keys: Indices, singles: Indices) -> None:
        n = len(keys)
        keys[singles] = keys.max() + 1 + np.arange(len(singles))
        self.labels = (np.cumsum(np.bincount(keys) > 0) - 1)[keys]
        self.masses: Array = np.bincount(self.labels, self._masses).astype(float)
        members = sparse.csc_array((self._masses, self.labels, np.arange(n + 1)), shape=(len(self.masses), n))
        rows = self._rows
        sums = rows.like(members.tocsr() @ rows.csr) if isinstance(rows, SparseRows) else members @ rows
        self.means = sums / self.masses[:, None]

    def weights(self, fractions: Array) -> Array:
        return self._masses * fractions[self.labels]

    def split(self, margins: Array, fractions: Array, tied: float) -> Array | None:
        """Separate the rows whose margins, if larger than `tied`, contradict their group's fraction.

        Return the old fractions on the new groups, or None if no group had to split.
        """
        if len(self.masses) == len(margins):
            return None
        slack = tied + _ROUNDING * np.abs(margins).mean()
        shared = np.bincount(self.labels) > 1
        above = (shared & (fractions > _WHOLE))[self.labels] & (margins > slack)
        below = (shared & (fractions < 1 - _WHOLE))[self.labels] & (margins < -slack)
        strays = np.flatnonzero(above | below)
        if len(strays) == 0:
            return None
        old_labels, count = self.labels, len(self.masses)
        if len(strays) <= 2 * self._singles:
            self._regroup(old_labels.copy(), np.union1d(strays, nearest(margins, self._singles // 2)))
        else:
            self._regroup(3 * old_labels + above + 2 * below, strays[:0])
        if len(self.masses) == count:
            return None
        inherited = np.empty(len(self.masses))
        inherited[self.labels] = fractions[old_labels]
        return inherited


def nearest(margins: Array, count: int) -> Indices:
    """The `count` rows closest to the threshold."""
    if count >= len(margins):
        return np.arange(len(margins))
    distances = np.abs(margins)
    return np.flatnonzero(distances <= np.partition(distances, count - 1)[count - 1])[:count]
