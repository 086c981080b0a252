"""Given δ alone, find the weights: (20) fixes all but those of the rows on the threshold."""

from dataclasses import dataclass

import numpy as np

from .._utils import Array, Indices
from .pooled_lp import Block, weigh_rows
from .scores import Scored, chunks

SAME_MASS = 1e-11  # relative: weights whose sum is further from ν are not feasible


@dataclass(frozen=True)
class Ties:
    """Weights that satisfy (18)-(20), and the rows on which they may still move."""

    settled: list[Array]  # for each side, the weights off the threshold, with 0 on it
    rows: list[Indices]  # for each side, the rows on the threshold
    blocks: list[Block]  # what those rows can add to the gradient
    gradient: Array  # of the settled weights

    def complete(self, tied_weights: list[Array]) -> list[Array]:
        weights = [settled.copy() for settled in self.settled]
        for w, rows, block, tied in zip(weights, self.rows, self.blocks, tied_weights, strict=True):
            w[rows] = np.clip(tied, 0, block.masses)
        return weights


def find_ties(points: list[Scored], band: float, spread: Array | None = None) -> Ties:
    """Count rows within `band` of the threshold as tied.

    Given the columns' `spread`, the band widens for far rows, whose scores magnify any error in δ.
    """
    settled, rows, blocks = [], [], []
    for point in points:
        side = point.side
        reach: Array | float = band
        if spread is not None:
            sizes = np.concatenate(
                [np.abs((side.rows[k] - point.mean) / spread).max(1) for k in chunks(side.rows)]
            )
            reach = band * np.maximum(sizes / 10, 1)
        tied = np.flatnonzero((np.abs(point.margins) <= reach) & (side.nu != 1))
        weights = side.masses * ((point.margins < -reach) | (side.nu == 1))
        masses = side.masses[tied]
        left = None if side.nu is None else float(np.clip(side.nu - weights.sum(), 0, masses.sum()))
        tied_rows = side.rows if len(tied) == len(weights) else side.rows[tied]
        settled.append(weights)
        rows.append(tied)
        blocks.append(Block(tied_rows, point.mean, side.sign, masses, total=left))
    return Ties(settled, rows, blocks, np.sum(list(map(Scored.gradient, points, settled)), axis=0))


def even_weights(ties: Ties, target: Array, columns: Indices, scale: Array) -> list[Array]:
    """The most even tie weights, by least squares, whose gradient is `target` in `columns`.

    This settles rows in general position, and gives equal rows equal weights. It ignores the bounds on the
    weights, so the caller has to check the result.
    """
    shares, slopes, wanted = [], [], target - ties.gradient
    for block in ties.blocks:
        mass, rows = block.masses.sum(), block.sign * (block.rows[:, columns] - block.centre[columns])
        shares.append(block.masses * (0.5 if block.total is None or not mass else block.total / mass))
        wanted[columns] -= shares[-1] @ rows
        if block.total is not None and mass:
            rows = rows - rows[0]  # so that equal rows cancel exactly, and no rounding is taken for a slope
            rows -= block.masses @ rows / mass  # a change that keeps Σ w
        slopes.append(rows * np.sqrt(block.masses)[:, None] / scale[columns])
    system, right = np.vstack(slopes).T, (wanted / scale)[columns]
    finite = np.isfinite(system).all() and np.isfinite(right).all()
    change = np.linalg.lstsq(system, right, rcond=None)[0] if finite else np.zeros(system.shape[1])
    changes = np.split(change, np.cumsum([len(share) for share in shares])[:-1])
    return ties.complete(
        [w + np.sqrt(b.masses) * c for w, b, c in zip(shares, ties.blocks, changes, strict=True)]
    )


def best_weights(ties: Ties, target: Array, halfwidth: Array, scale: Array) -> list[Array] | None:
    """The tie weights whose gradient comes closest to the box ``target ± halfwidth``."""
    found = weigh_rows(ties.blocks, ties.gradient - target, halfwidth, scale, scale, good_enough=1e-12)
    return None if found is None else ties.complete(found.weights)


def with_exact_mass(point: Scored, weights: Array) -> Array:
    """The weights with their sum put right, on the rows nearest to the threshold."""
    side = point.side
    if side.nu is None or abs(missing := side.nu - weights.sum()) <= SAME_MASS * side.nu:
        return weights
    order = np.argsort(np.abs(point.margins))
    room = (side.masses - weights if missing > 0 else weights)[order]
    changed = weights.copy()
    changed[order] += np.sign(missing) * np.clip(abs(missing) - np.append(0, np.cumsum(room)[:-1]), 0, room)
    return np.clip(changed, 0, side.masses)
