"""The oracle's view of a problem at one δ.

Every problem is a sum of one or two *sides*. A side scores some rows against a normaliser over reference
rows, and keeps either a share of them or those under a fixed threshold.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._utils import Array, SparseRows
from ..objective import Sample

EPSILON = float(np.finfo(float).eps)
_ROUNDING = 1e-12  # taken off a share, so that rounding in ν·n cannot reach into the next row


@dataclass(frozen=True)
class Side:
    sample: Sample
    reference: Sample
    sign: int  # +1 scores p against q; −1 scores q against p
    nu: float | None  # the share kept, or None under a fixed threshold
    t0: float | None
    uncentred: Array | None = None  # the rows as they were, if centring has rounded them
    centre: Array | float = 0.0

    @property
    def rows(self) -> Array:
        return self.sample.rows

    @property
    def masses(self) -> Array:
        return self.sample.masses

    def mapped(self, change: Callable[[Array], Array]) -> Side:
        """With a change to the rows of both samples."""
        sample, reference = (Sample(change(each.rows), each.masses) for each in (self.sample, self.reference))
        return replace(self, sample=sample, reference=reference)

    @property
    def nominal_mass(self) -> float:
        return self.nu or 1.0


@dataclass(frozen=True)
class Scored:
    """A side at one δ."""

    side: Side
    margins: Array  # score minus threshold
    threshold: float
    log_normaliser: float
    log_ratios: Array  # of the reference rows
    u: Array  # the tilted reference weights
    mean: Array  # the reference rows' mean under u

    @property
    def value(self) -> float:
        return (self.side.nu or 0.0) * self.threshold + float(self.side.masses @ np.minimum(self.margins, 0))

    def centred(self, delta: Array) -> Scored:
        """The same side, measured from its heaviest reference row. That keeps the digits of a flat objective."""
        side, centre = self.side, self.side.reference.rows[self.u.argmax()]
        return score(
            replace(side.mapped(lambda rows: rows - centre), uncentred=side.rows, centre=centre), delta
        )

    def gradient(self, weights: Array) -> Array:
        return self.side.sign * (weights @ self.side.rows - weights.sum() * self.mean)

    def misplacement(self, weights: Array) -> float:
        """Σ w_i z_i minus its least value. It is zero exactly when (20) holds, and needs no tie tolerance."""
        above = weights @ np.maximum(self.margins, 0)
        return float(above - (self.side.masses - weights) @ np.minimum(self.margins, 0))

    def term_sizes(self, weights: Array) -> Array:
        """For each column, the summed size of the terms that cancel in the gradient."""
        kept = _absolute_moment(self.side.rows, weights, self.mean)
        return kept + weights.sum() * _absolute_moment(self.side.reference.rows, self.u, self.mean)


def score(side: Side, delta: Array) -> Scored:
    log_ratios = side.reference.rows.dot(side.sign * delta)
    peak = log_ratios.max()
    log_ratios -= peak
    u = side.reference.masses * np.exp(log_ratios)
    total = u.sum()
    u /= total
    log_total = float(np.log(total)) if delta.any() else 0.0
    log_ratios -= log_total
    log_normaliser = float(peak + log_total)
    margins = side.rows.dot(side.sign * delta)
    cut = last_kept(margins, side.masses, side.nominal_mass) if side.t0 is None else side.t0 + log_normaliser
    margins -= cut
    threshold = cut - log_normaliser if side.t0 is None else side.t0
    return Scored(side, margins, threshold, log_normaliser, log_ratios, u, u @ side.reference.rows)


def last_kept(scores: Array, masses: Array, share: float) -> float:
    """The least t with a mass of `share` at or below it."""
    if share == 1:
        return float(scores.max())
    share *= 1 - _ROUNDING
    if np.ptp(masses) == 0:
        rank = int(share * len(scores))
        return float(np.partition(scores, rank)[rank])
    order = np.argsort(scores)
    return float(scores[order[np.count_nonzero(np.cumsum(masses[order])[:-1] < share)]])


def chunks(matrix: Array) -> Iterator[slice]:
    """Row ranges whose temporaries stay in cache."""
    step = 4096 if isinstance(matrix, SparseRows) else max(256, 40_000 // matrix.shape[1])
    return (slice(start, start + step) for start in range(0, len(matrix), step))


def _absolute_moment(rows: Array, weights: Array, centre: Array) -> Array:
    if isinstance(rows, SparseRows):
        return rows.moment(1, weights, centre)
    total = np.zeros(rows.shape[1])
    for part in chunks(rows):
        deviations = rows[part] - centre
        total += weights[part] @ np.abs(deviations, out=deviations)
    return total
