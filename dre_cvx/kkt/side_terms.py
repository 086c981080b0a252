"""One side's part in the inequality of `bound`."""

import numpy as np

from .._utils import Array, Mask
from .ellipsoid import Ellipsoid
from .scores import EPSILON, Scored, chunks
from .statement import Statement

STIFFEST = 1e3  # the most that a kink counts for, per unit of log-ratio; more would only cost digits
_QUICK_ROWS = 600  # or more; they bound the curvature from below as all the rows do, only less tightly
_LONG_EPSILON = float(np.finfo(np.longdouble).eps)


class SideTerms:
    """What one side adds to g, to the rounding in r, and to Φ."""

    def __init__(self, point: Scored, weights: Array, delta: Array, stated: Statement, quick: bool) -> None:
        side = point.side
        self.point, self.weights, self.mass = point, weights, float(weights.sum())
        per_sum, per_score = (EPSILON * (4 + np.sqrt(n)) for n in (len(weights) + len(point.u), len(delta)))
        columns = np.array([per_score * np.abs(delta), 1 / stated.spread])
        own_sizes, (own_errors, own_distances) = _absolute(side.rows, weights, columns)
        sizes, (self.errors, distances) = _absolute(side.reference, self.mass * point.u, columns)
        self.distances = [own_distances, distances]  # of each row from 0, summed over the columns in spreads
        self.rounding = per_sum * (own_sizes + sizes)
        self.sizes_about_mean = 2 * sizes  # at most
        self.most_rows = (
            max(_QUICK_ROWS, 20 * int(np.count_nonzero(delta)), len(point.u) // 32) if quick else None
        )
        margins, spare = point.margins, side.masses - weights
        self.tied = np.flatnonzero((weights > 0) & (spare > 0) & (side.nu != 1))
        self.slack = 0.0
        if side.nu == 1:
            return
        if side.nu is not None:
            last = int(np.abs(margins).argmin())
            margins, own_errors = _margins_from(last, point, delta, own_errors, stated.shifted)
            self.rounding += abs(self.mass - side.nu) * np.abs(side.rows[last] - point.mean)
        elif delta.any():  # the normaliser's error
            own_errors += point.u @ self.errors + per_sum + EPSILON * abs(point.threshold)
        above, below = np.maximum(margins + own_errors, 0), np.maximum(own_errors - margins, 0)
        self.slack = float(weights @ above + spare @ below)

    @property
    def varying(self) -> Array:
        return self.point.side.reference[: None if self.mass else 0]

    def curve(self, budget: float) -> Array:
        """log Σ u exp(y) ≤ E/m bounds each row's move y, and then eʸ − 1 − y ≥ y²/(2 + |y|) makes it a square."""
        part = self._thinned(len(self.point.u))
        roots = np.sqrt(self._curvatures(budget, self.point.u[part]))
        return (self.point.side.reference[part] - self.point.mean) * roots[:, None]

    def _curvatures(self, budget: float, u: Array) -> Array:
        if not self.mass:
            return 0 * u
        excess = np.expm1(budget / self.mass)
        farthest = excess / u + np.sqrt(2 * excess / u)
        return budget / excess * u / (2 + farthest)

    def pull_of_rounding(self, shape: Ellipsoid) -> float:
        """A bound on m Σ u_j error_j |y_j| over the ellipsoid."""
        point, blur = self.point, self.mass * self.point.u * self.errors
        if self.most_rows is not None:  # column by column, which is looser and needs no pass over the rows
            largest = self.errors.max(where=point.u > 0, initial=0)
            return float(largest * self.sizes_about_mean @ shape.widths[: len(point.mean)])
        return float(blur[blur > 0] @ shape.reach(point.side.reference[blur > 0], point.mean))

    def springs(self, spring: float) -> Array:
        """A tied row whose weight has room both ways loses that room times its distance from the threshold."""
        side, tied = self.point.side, self.tied[self._thinned(len(self.tied))]
        room = np.minimum(self.weights[tied], side.masses[tied] - self.weights[tied])
        centre = self.point.mean
        if side.nu is not None and len(tied):  # the threshold moves too, so only differences are held
            centre = side.rows[tied[room.argmax()]]
            room = room / np.linalg.norm(room / room.max())
        return (side.rows[tied] - centre) * np.minimum(spring * room, STIFFEST)[:, None]

    def _thinned(self, count: int) -> slice:
        # An odd stride does not fall into step with rows that alternate.
        return slice(None, None, 1 if self.most_rows is None else count // self.most_rows | 1)


def _margins_from(
    last: int, point: Scored, delta: Array, errors: Array, shifted: Mask
) -> tuple[Array, Array]:
    """The margins and their errors, with those in doubt measured afresh from the row `last`, on the threshold.

    Its repeats are then exactly on it too. The bound goes with the square root of these errors, so they are worth
    the longest float that the machine has.
    """
    side, margins, errors = point.side, point.margins.copy(), errors + errors[last]
    near = np.flatnonzero(np.abs(margins) < errors)
    rows = side.rows if side.uncentred is None else side.uncentred
    for part in chunks(rows[near]):
        offsets = rows[near[part]].astype(np.longdouble) - rows[last]
        margins[near[part]] = side.sign * offsets @ delta
        errors[near[part]] = _LONG_EPSILON * (4 + np.sqrt(len(delta))) * np.abs(offsets) @ np.abs(delta)
        differ = offsets[:, shifted] != 0
        errors[near[part]] += (
            EPSILON * (differ * (abs(offsets) + abs(rows[last]))[:, shifted]) @ abs(delta[shifted])
        )
    return margins, errors


def _absolute(rows: Array, weights: Array, columns: Array) -> tuple[Array, Array]:
    """The weighted sum of |rows|, and each row's product with each of `columns`, in one pass."""
    down, across = np.zeros(rows.shape[1]), np.empty((len(columns), len(rows)))
    for part in chunks(rows):
        magnitudes = np.abs(rows[part])
        down += weights[part] @ magnitudes
        across[:, part] = columns @ magnitudes.T
    return down, across
