"""The rows that a problem leaves out, and the regions where the ratio is therefore 0 or infinite."""

from dataclasses import dataclass

import numpy as np

from .._utils import Array, Indices, Mask
from .decay import Decay

FAR_OUT = "a gap sets it apart from the other values"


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

    def leading(self, rows: Array, usual: Array) -> Indices:
        """The columns that do most to put these `rows` in it, largest first."""
        parts = (rows[:, self.columns].mean(axis=0) - np.median(usual[:, self.columns], axis=0)) * self.normal
        order = np.argsort(-parts)
        return self.columns[order[: max(np.count_nonzero(parts >= parts.max() / 2), 1)]]


@dataclass(frozen=True, eq=False)
class Support:
    """`regions` are of the features, and the ratio makes up its mean on the denominator's `share` outside them.

    `fences` are of the encoded columns. They hold denominator rows that are not trusted, so their ratio is 0.
    """

    left_out: tuple[LeftOut, ...] = ()
    regions: tuple[Region, ...] = ()
    share: float = 1.0
    fences: tuple[Region | Decay, ...] = ()
    decay: Decay | None = None
    omega: tuple[Array, Array] | None = None  # its weights, which the masses include

    def mask(self, sample: int, rows: int) -> Mask:
        out = np.zeros(rows, dtype=bool)
        for group in self.left_out:
            if group.sample == sample:
                out[group.rows] = True
        return out

    def masses(self, a: Array, b: Array) -> tuple[Array, Array]:
        """Both samples' masses without the rows left out, and times any ω."""
        if not (self.left_out or self.omega):
            return a, b
        a, b = (
            w * ~self.mask(k, len(w)) * (self.omega[k] if self.omega else 1) for k, w in enumerate((a, b))
        )
        return a / a.sum(), b / b.sum()

    def offsets(self, encoded: Array, features: Array) -> Array:
        """What to add to each row's log-ratio. Where regions overlap, the one that was found first decides."""
        offsets = np.full(len(features), -np.log(self.share))
        for region in reversed(self.regions):
            offsets[region.holds(features)] = region.log_ratio
        for fence in self.fences:
            offsets[fence.holds(encoded)] = -np.inf
        return offsets

    def undecayed(self, weights: Array, sample: int) -> Array:
        """A sample's weights without ω, with the same sum."""
        if self.omega is None or not weights.any():
            return weights
        plain = np.divide(weights, self.omega[sample], out=np.zeros(len(weights)), where=weights > 0)
        return plain * (weights.sum() / plain.sum())
