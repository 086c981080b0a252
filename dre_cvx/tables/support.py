"""The rows that a problem leaves out, and the regions where the ratio is therefore 0 or infinite."""

from dataclasses import dataclass

import numpy as np

from .._utils import Array, Indices, Mask


@dataclass(frozen=True, eq=False)
class LeftOut:
    sample: int  # 0 for the numerator
    rows: Indices
    reason: str
    column: str | None = None


@dataclass(frozen=True, eq=False)
class Region:
    """The rows with normal·x > level, where only one sample has any."""

    columns: Indices
    normal: Array
    level: float
    log_ratio: float  # +inf or −inf

    def holds(self, rows: Array) -> Mask:
        return rows[:, self.columns] @ self.normal > self.level


@dataclass(frozen=True, eq=False)
class Support:
    """`share` is that of the denominator's weight outside the regions, over which the ratio has to make up its mean."""

    left_out: tuple[LeftOut, ...] = ()
    regions: tuple[Region, ...] = ()
    share: float = 1.0

    def mask(self, sample: int, rows: int) -> Mask:
        out = np.zeros(rows, dtype=bool)
        for group in self.left_out:
            if group.sample == sample:
                out[group.rows] = True
        return out

    def offsets(self, rows: Array) -> Array:
        """What to add to each row's log-ratio. Where regions overlap, the one that was found first decides."""
        offsets = np.full(len(rows), -np.log(self.share))
        for region in reversed(self.regions):
            offsets[region.holds(rows)] = region.log_ratio
        return offsets
