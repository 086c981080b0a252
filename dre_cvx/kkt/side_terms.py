"""One side's part in the inequality of `bound`."""

import numpy as np

from .._utils import Array, Indices, Mask, SparseRows, as_csr
from .ellipsoid import Ellipsoid
from .scores import EPSILON, Scored, chunks
from .statement import Statement

STIFFEST = 1e3  # the most that a kink counts for, per unit of log-ratio; more would only cost digits
_QUICK_ROWS = 600  # or more; they bound the curvature from below as all the rows do, only less tightly
_ROWS_A_COLUMN = 3
_LONG_EPSILON = float(np.finfo(np.longdouble).eps)


class SideTerms:
    """What one side adds to g, to the rounding in r, and to Φ."""

    def __init__(
        self, point: Scored, weights: Array, delta: Array, stated: Statement, quick: bool, joint: Mask | None
    ) -> None:
        """Sparse data come with their `joint` columns. Where rows must be dense, a `few` that fill those will do."""
        side = point.side
        self.point, self.weights, self.mass = point, weights, float(weights.sum())
        per_sum, per_score = (EPSILON * (4 + np.sqrt(n)) for n in (len(weights) + len(point.u), len(delta)))
        columns = np.array([per_score * np.abs(delta), 1 / stated.spread])
        own_sizes, (own_errors, own_distances) = _absolute(side.rows, weights, columns)
        sizes, (self.errors, distances) = _absolute(side.reference.rows, self.mass * point.u, columns)
        self.distances = [own_distances, distances]  # of each row from 0, summed over the columns in spreads
        self.rounding = per_sum * (own_sizes + sizes)
        self.sizes_about_mean = 2 * sizes  # at most
        self.most_rows = (
            max(_QUICK_ROWS, 20 * int(np.count_nonzero(delta)), len(point.u) // 32) if quick else None
        )
        self.few = None
        if joint is not None:
            self.few = (
                np.arange(len(point.u)) if quick else _covering_rows(side.reference.rows, point.u, joint)
            )
            self.most_rows = max(_QUICK_ROWS, 4 * int(joint.sum()))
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
        rows = self.point.side.reference.rows
        return rows[:0] if not self.mass else rows if self.few is None else rows[self.few]

    def curve(self, budget: float) -> Array:
        """log Σ u exp(y) ≤ E/m bounds each row's move y, and then eʸ − 1 − y ≥ y²/(2 + |y|) makes it a square."""
        if self.few is not None:
            # The mean would fill in the zeros. But c y² + c' y'² ≥ (y − y')² cc'/(c + c'), with each row in two pairs.
            c, rows = (
                self._curvatures(budget, self.point.u[self.few]) / 2,
                as_csr(self.point.side.reference.rows[self.few]),
            )
            following = np.roll(np.arange(len(c)), 1)
            roots = np.sqrt(np.divide(c * c[following], c + c[following], out=0 * c, where=c > 0))
            return SparseRows(rows - rows[following], np.inf) * roots[:, None]
        part = self._thinned(len(self.point.u))
        roots = np.sqrt(self._curvatures(budget, self.point.u[part]))
        return (self.point.side.reference.rows[part] - self.point.mean) * roots[:, None]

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
        return float(blur[blur > 0] @ shape.reach(point.side.reference.rows[blur > 0], point.mean))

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
    used = np.flatnonzero(delta)
    last_row, delta, shifted = rows[last][used], delta[used], shifted[used]
    for part in chunks(np.broadcast_to(0.0, (len(near), len(used) + 1))):
        offsets = np.asarray(rows[near[part]][:, used], dtype=np.longdouble) - last_row
        margins[near[part]] = side.sign * offsets @ delta
        errors[near[part]] = _LONG_EPSILON * (4 + np.sqrt(len(delta))) * np.abs(offsets) @ np.abs(delta)
        differ = offsets[:, shifted] != 0
        errors[near[part]] += (
            EPSILON * (differ * (abs(offsets) + abs(last_row))[:, shifted]) @ abs(delta[shifted])
        )
    return margins, errors


def _covering_rows(rows: Array, u: Array, columns: Mask) -> Indices:
    """Some of the heaviest rows that are not 0 in each of `columns`, and some others, in no particular order."""
    rng, count = np.random.default_rng(0), int(columns.sum())
    order = np.argsort(-u * rng.uniform(0.5, 1, len(u)))
    filled = as_csr(rows[:, np.flatnonzero(columns)])[order].tocsc()
    places = filled.indptr[:-1, None] + np.arange(_ROWS_A_COLUMN)
    chosen = order[filled.indices[places[places < filled.indptr[1:, None]]]]
    return rng.permutation(np.union1d(chosen, rng.choice(len(u), _QUICK_ROWS + count, p=u)))


def _absolute(rows: Array, weights: Array, columns: Array) -> tuple[Array, Array]:
    """The weighted sum of |rows|, and each row's product with each of `columns`, in one pass."""
    if isinstance(rows, SparseRows):
        return weights @ (magnitudes := abs(rows)), (magnitudes @ columns.T).T.copy()
    down, across = np.zeros(rows.shape[1]), np.empty((len(columns), len(rows)))
    for part in chunks(rows):
        magnitudes = np.abs(rows[part])
        down += weights[part] @ magnitudes
        across[:, part] = columns @ magnitudes.T
    return down, across
