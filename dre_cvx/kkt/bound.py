"""How far δ can be from a maximiser. docs/methods.md has the argument in full.

For feasible weights, f(δ + v) ≤ f(δ) + g + r·v − Φ(v), where g is their slack, r the gradient's residual and Φ ≥ 0
is convex. While Φ(v) ≤ E, v lies in an ellipsoid. If g + r·v < E all over that ellipsoid, no point outside it is as
good as δ: so a maximiser exists, lies inside, and is better by less than E.

Each term of Φ is a *curve*, which is at least a square, or a *kink*, whose square a budget E makes a *spring*.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._utils import Array, Indices, Mask, SparseRows, joined, rows_of
from .._utils.sparse_rows import centred
from .arithmetic import EPSILON, Position, Scored, chunks
from .ellipsoid import Ellipsoid, NullSpace, ellipsoid, null_space
from .losses import Exponential

_WIDE, _WIDEST = 100, 3000  # columns, past which those that the penalty holds well are bounded one by one
_ROOM = 1e-3  # of l1, for a kink to hold its column well
_STIFFEST = 1e3  # the most that a kink counts for, per unit of log-ratio; more would only cost digits
_CANCELS = 1e-10  # of the terms, for a slope along a null direction to count as 0
_QUICK_BUDGET = 1e-14  # about the most that a converged fit needs
_LEAST_BUDGET, _LEAST_CONIC_BUDGET = 1e-200, 1e-20  # where the search starts
_MOST_BUDGETS = 8
_QUICK_ROWS = 600  # or more; they bound the curvature from below as all the rows do, only less tightly
_LONG_EPSILON = float(np.finfo(np.longdouble).eps)


@dataclass(frozen=True)
class Bound:
    """Every maximiser is within `radius` times `shape` of δ, apart from `null` directions, which cost nothing."""

    gap: float
    radius: float
    shape: Ellipsoid
    null: NullSpace | None

    def delta_errors(self, width: int) -> Array:
        errors = self.radius * self.shape.widths
        return (errors if self.null is None else np.where(self.null.free, np.inf, errors))[:width]

    def score_errors(self, rows: Array, centre: Array) -> Array:
        """How far (row − centre)·δ can move, null directions apart."""
        return self.radius * self.shape.reach(rows, centre)

    def is_free(self, rows: Array, centre: Array) -> Mask:
        """Whether a null direction moves it."""
        if self.null is None or not self.null.free.any():
            return np.zeros(len(rows), dtype=bool)
        # A null direction is found about a reference row, and the sparse ones' mean has no part along it.
        return abs(self.null.parts(centred(rows, centre))).sum(axis=1) != 0


class Inequality:
    """The inequality above at one δ, with an allowance for the rounding in g and in r.

    A `quick` one takes Φ from a sample of the rows, which proves less, and gives up on a singular problem.
    """

    def __init__(self, at: Position, weights: list[Array], quick: bool) -> None:
        self.at, self.quick, gradient = at, quick, at.gradient(weights)
        self.penalty = penalty = _PenaltyTerms(at, gradient, quick)
        self.sides = [_SideTerms(at, *pair, quick) for pair in zip(at.points, weights, strict=True)]
        self.g: Any = sum(side.g for side in self.sides) + penalty.g
        self.r = penalty.padded(gradient) - penalty.subgradient
        self.rounding = penalty.padded(sum(side.rounding for side in self.sides))
        self.rounding += 4 * EPSILON * penalty.sizes
        self.estimate = self.g  # of the gap, for when nothing can be proved

    def bound(self) -> Bound | None:
        """Raise the budget E until the ellipsoid that it gives closes the argument."""
        if not np.isfinite([self.g, *self.r]).all():
            return None
        null = None if self.quick else self._null_space()
        if not (self.quick or (null and self._is_level(null))):
            return None
        least = _LEAST_BUDGET if self.at.conic is None else _LEAST_CONIC_BUDGET
        is_rough = self.quick or self.at.stated.is_sparse
        budget = max(100 * self.g, _QUICK_BUDGET) if is_rough else max(4 * self.g, least)
        for attempt in range(1 if self.quick else _MOST_BUDGETS):
            if not budget < np.inf or (shape := self._ellipsoid(budget, null)) is None:
                return None
            pull = shape.along(self.r) + self.rounding @ shape.widths
            pull += sum(side.pull_of_rounding(shape) for side in self.sides)
            radius = 1.01 * (pull + np.sqrt(pull**2 + 2 * self.g))  # x, where g + pull·x < E = x²/2
            if attempt == 0:
                self.estimate = self.g + pull**2 / 4
            if (gap := radius**2 / 2) <= budget:
                return Bound(gap, radius, shape, null) if self.penalty.curves_hold(shape, radius) else None
            budget = 4 * gap
        return None

    def _ellipsoid(self, budget: float, null: NullSpace | None) -> Ellipsoid | None:
        """Of rows whose squares sum to at most 2E wherever Φ(v) ≤ E ≤ budget: E for the curves, and E for the kinks."""
        stiffness = 1 / (2 * np.sqrt(budget))  # the kinks sum to at most 2E
        parts = [rows for side in self.sides for rows in (*side.curves(budget), side.springs(stiffness))]
        rows = self._stacked([*parts, *self.penalty.curves, stiffness * self.penalty.conic_kinks])
        basis = None if null is None else null.basis
        return ellipsoid(rows, self.penalty.diagonal(stiffness), self.penalty.lone, basis)

    def _null_space(self) -> NullSpace | None:
        """Of the rows as they are, unweighted: a row whose weight has all but vanished still varies."""
        parts = [rows for side in self.sides for rows in (*side.seen(), side.springs(np.inf))]
        rows = self._stacked([*parts, *self.penalty.curves, self.penalty.conic_kinks])
        scale = self.penalty.padded(self.at.stated.spread, 1.0)
        return null_space(rows, self.penalty.diagonal(1.0) > 0, self.penalty.lone, scale)

    def _stacked(self, parts: list[Array]) -> Array:
        return joined([self.penalty.padded(rows) for rows in parts], axis=0)

    def _is_level(self, null: NullSpace) -> bool:
        """Whether r·v = 0 along the null directions. Only the terms that see them count towards the tolerance."""
        if not null.free.any():
            return True
        slope, sizes = -null.parts(self.penalty.subgradient[None])[0], self.penalty.sizes
        terms = np.concatenate([sizes[null.blank], sizes / null.scale @ np.abs(null.probes)])
        for each in self.sides:
            side, kept = each.point.side, each.weights > 0
            parts = null.parts(side.rows[kept], side.centre)
            slope += side.sign * each.weights[kept] @ parts
            terms += each.weights[kept] @ np.abs(parts)
        return bool((np.abs(slope) <= _CANCELS * terms).all())


class _SideTerms:
    """What one side adds to g, to the rounding in r, and to Φ."""

    def __init__(self, at: Position, point: Scored, weights: Array, quick: bool) -> None:
        side, delta, reference = point.side, at.delta, point.side.reference.rows
        self.point, self.weights, self.mass = point, weights, float(weights.sum())
        self.is_sparse, self.by_columns = at.stated.is_sparse, quick or at.stated.is_sparse

        # The rounding of a sum over the rows and of a score, relative to their terms.
        per_sum, per_score = (EPSILON * (4 + np.sqrt(n)) for n in (len(weights) + len(point.u), len(delta)))
        per_sum += abs(point.u.sum() - 1)
        columns = np.array([per_score * np.abs(delta), 1 / at.stated.spread])
        own_sizes, (own_errors, own_lengths) = _absolute_sums(side.rows, weights, columns)
        self.sizes, (self.errors, lengths) = _absolute_sums(reference, self.mass * point.u, columns)
        self.lengths = [own_lengths, lengths]  # of the rows and the reference rows, in the 1-norm of spreads
        self.rounding = per_sum * (own_sizes + self.sizes)

        margins, spare = point.margins, side.masses - weights
        if side.nu is None and delta.any():  # the normaliser's error
            own_errors += point.u @ self.errors + per_sum + EPSILON * abs(point.threshold)
        if side.nu not in (None, 1):
            last = int(np.abs(margins).argmin())
            if not side.trimming:
                margins, own_errors = _margins_from(last, at, point, own_errors)
            self.rounding += abs(self.mass - side.nominal_mass) * np.abs(side.rows[last] - point.mean)
        self.g = self.mass * side.normaliser.slack(point.points, side.reference.masses, self.errors)
        self.tied, self.own_errors = np.zeros(0, dtype=int), own_errors
        if side.trimming:
            self.g += side.trimming.slack(-margins, side.masses, own_errors)
        elif side.nu != 1:
            above, below = np.maximum(margins + own_errors, 0), np.maximum(own_errors - margins, 0)
            self.g += weights @ above + spare @ below
            self.tied = np.flatnonzero((weights > 0) & (spare > 0))

        # Φ may leave out any rows. Sparse ones are needed for their rare columns.
        may_thin = quick and not self.is_sparse
        enough = max(20 * np.count_nonzero(delta), len(point.u) // 32) if may_thin else np.inf
        self.tied = self.tied[_thinned(len(self.tied), enough)]
        self.used = _thinned(len(point.u), enough) if self.mass else slice(0)
        self.own = _thinned(len(weights), enough) if self.mass and side.trimming else slice(0)

    def curves(self, budget: float) -> Iterator[Array]:
        """The normaliser's term of Φ, and a smooth trimming's, are at least the sum of these rows' squares."""
        point, side, used, own = self.point, self.point.side, self.used, self.own
        if not self.mass:
            return
        b, errors = side.reference.masses[used], self.errors[used]
        c = side.normaliser.curvatures(point.points[used], b, errors, budget / self.mass)
        centre = point.mean if isinstance(side.normaliser, Exponential) else None  # else c moves as it likes
        yield _centred(side.reference.rows[used], self.mass * c, centre)
        if side.trimming:
            c = side.trimming.curvatures(-point.margins[own], side.masses[own], self.own_errors[own], budget)
            if side.nu is None:  # it moves with the normaliser, which tops its tangent by E/m at most
                c /= 2 + 200 * budget * c.sum() / self.mass**2
            yield _centred(side.rows[own], c, None if side.nu else point.mean)

    def seen(self) -> Iterator[Array]:
        """The rows of those curves, as they are: all but those that are known to lie on a straight part."""
        point, side = self.point, self.point.side
        reference, rows = side.reference.rows[self.used], side.rows[self.own]
        yield reference[point.u[self.used] > 0] if side.normaliser.stops else reference
        if side.trimming and side.trimming.stops:
            rows = rows[(self.weights > 0)[self.own] & (self.weights < side.masses)[self.own]]
        if len(rows):
            yield self._from_threshold(rows, 0)

    def springs(self, stiffness: float) -> Array:
        """A tied row whose weight has room both ways loses that room times its distance from the threshold."""
        side, tied = self.point.side, self.tied
        if not len(tied):
            return np.zeros((0, side.rows.shape[1]))
        room = np.minimum(self.weights[tied], side.masses[tied] - self.weights[tied])
        rows = self._from_threshold(rows_of(side.rows, tied), room.argmax())
        if side.nu or self.is_sparse:  # each difference spends some of the roomiest row's kink
            room = room / np.linalg.norm(room / room.max())
        if len(rows) > len(tied):  # and that row itself spends it again
            room = np.append(room, room.max()) / np.sqrt(2)
        most = len(rows) ** -0.5 if self.is_sparse else _STIFFEST  # a Gram matrix has half the digits
        return rows * np.minimum(stiffness * room, most)[:, None]

    def _from_threshold(self, rows: Array, k: Any) -> Array:
        """A share's threshold moves, so only differences from row k are held. A fixed one holds that row too."""
        if not (self.point.side.nu or self.is_sparse):  # the same span, which would fill in sparse rows
            return rows - self.point.mean
        held = [] if self.point.side.nu else [(rows[k] - self.point.mean)[None]]
        return joined([rows - rows[k], *held], axis=0)

    def pull_of_rounding(self, shape: Ellipsoid) -> float:
        """Rounding in the scores moves u, and with it r. This bounds m Σ u_j error_j |y_j| over the ellipsoid."""
        point = self.point
        if self.by_columns:  # which is looser, and needs no pass over the rows
            largest = self.errors.max(where=point.u > 0, initial=0)
            return largest * 2 * self.sizes @ shape.widths[: len(point.mean)]
        blur = self.mass * point.u * self.errors
        return blur[blur > 0] @ shape.reach(point.side.reference.rows[blur > 0], point.mean)


class _PenaltyTerms:
    """What the penalty adds to g, to r and to Φ. Its columns are δ's, and then the conic form's own variables."""

    def __init__(self, at: Position, gradient: Array, quick: bool) -> None:
        stated, delta, conic, at_kink = at.stated, at.delta, at.conic, at.penalty.halfwidth > 0
        self.stated, self.width = stated, len(delta) if conic is None else len(conic.slope)
        self.subgradient, self.kinks = at.penalty.nearest(gradient)
        self.lasso = np.clip(self.subgradient - at.penalty.smooth, -stated.l1, stated.l1)  # its part of that
        self.g = at_kink @ ((stated.lasso_slope(delta) - self.lasso) * delta)
        self.sizes = self.padded(2 * stated.l2 * np.abs(delta) + np.abs(self.lasso))
        self.lasso_value = self.lasso @ delta
        self.curves = [self._curves_of(block) for block in stated.blocks if not at_kink[block[0]]]
        self.conic_kinks = np.zeros((0, self.width))
        if conic is not None:
            self.g += conic.gap
            self.subgradient = np.concatenate([self.subgradient, conic.slope[len(delta) :]])
            self.sizes += conic.sizes
            self.curves.append(conic.curves)
            self.conic_kinks = conic.kinks

        ridge, rows = stated.l2 > 0, sum(len(point.u) + len(point.margins) for point in at.points)
        most = (0 if quick else _WIDEST) if stated.is_sparse else rows  # ridge columns to bound jointly
        well_held = (self.kinks > _ROOM * stated.l1) | (ridge & (ridge.sum() > most))
        self.lone = self.padded(well_held & (len(delta) > _WIDE))

    def diagonal(self, stiffness: float) -> Array:
        """The ridge, and the springs of the coefficients at 0."""
        most = np.where(self.lone[: len(self.kinks)], np.inf, _STIFFEST * self.stated.spread)
        return self.padded(np.hypot(np.sqrt(self.stated.l2), np.minimum(stiffness * self.kinks, most)))

    def _curves_of(self, block: Indices) -> Array:
        """Where y = l1 ∘ δ is not 0, ‖y + h‖ exceeds its tangent by at least ‖h⊥‖² / (2‖y + h‖).

        While all the L1 terms stay below twice their value at δ, so does each ‖y + h‖. That makes it a square.
        For the unit vector e along y and its largest e_j, the squares of e_j h_k − e_k h_j sum to at most ‖h⊥‖².
        """
        l1 = self.stated.l1[block]
        e = self.lasso[block] / l1
        j = np.abs(e).argmax()
        across = e[j] * np.eye(len(e))
        across[:, j] = -e
        rows = np.zeros((len(block) - 1, self.width))
        rows[:, block] = np.delete(across, j, axis=0) * l1
        return rows / np.sqrt(4 * self.lasso_value)

    def curves_hold(self, shape: Ellipsoid, radius: float) -> bool:
        """Whether the L1 terms do stay below that all over the ellipsoid, so that the curves were valid."""
        if not (self.stated.blocks and self.curves):
            return True
        return bool(radius * shape.along(self.lasso) + radius**2 < self.lasso_value)

    def padded(self, values: Any, fill: float = 0) -> Any:
        """With entries for the conic form's own variables."""
        if not (missing := self.width - values.shape[-1]):
            return values
        return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, missing)], constant_values=fill)


def _centred(rows: Array, c: Array, centre: Array | None) -> Array:
    """Rows whose squares sum to at most Σ c y², with y measured from the `centre`; or else from any point."""
    if not isinstance(rows, SparseRows):
        centred = rows - (c @ rows / (c.sum() or 1) if centre is None else centre)
        return np.multiply(centred, np.sqrt(c)[:, None], out=centred)
    # The mean would fill in the zeros. But c y² + c' y'² ≥ (y − y')² cc'/(c + c'), with each row in two pairs.
    order, other = np.random.default_rng(0).permutation(len(c)), np.empty(len(c), dtype=int)
    other[order] = np.roll(order, 1)  # a table may be sorted
    paired = np.divide(c * c[other], c + c[other], out=np.zeros(len(c)), where=c > 0)
    return SparseRows(rows.csr - rows.csr[other], np.inf) * np.sqrt(paired / 2)[:, None]


def _margins_from(last: int, at: Position, point: Scored, errors: Array) -> tuple[Array, Array]:
    """The margins and their errors, with those in doubt measured afresh from the row `last`, on the threshold.

    Its repeats are then exactly on it too. The bound goes with the square root of these errors, so they are worth
    the longest float that the machine has.
    """
    side, margins, errors = point.side, point.margins.copy(), errors + errors[last]
    rows = side.rows if side.uncentred is None else side.uncentred
    in_doubt, used = np.flatnonzero(np.abs(margins) < errors), np.flatnonzero(at.delta)
    X, width = (rows.csr, 1) if isinstance(rows, SparseRows) else (rows, len(used))
    per_product = _LONG_EPSILON * (4 + np.sqrt(len(used))) * np.abs(at.delta[used])
    per_origin = EPSILON * np.abs(at.delta * at.stated.shifted)[used]
    for part in np.array_split(in_doubt, 1 + len(in_doubt) * width // 40_000):
        offsets = X[part][:, used].astype(np.longdouble) - X[[last]][:, used][0 * part]
        margins[part] = side.sign * (offsets @ at.delta[used])
        errors[part] = abs(offsets) @ (per_product + per_origin)
        errors[part] += (offsets != 0) @ (per_origin * np.abs(rows[last][used]))
    return margins, errors


def _thinned(count: int, enough: Any) -> slice:
    """An odd stride does not fall into step with rows that alternate."""
    return slice(None, None, int(count // max(enough, _QUICK_ROWS)) | 1)


def _absolute_sums(rows: Array, weights: Array, columns: Array) -> tuple[Array, Array]:
    """The weighted sum of |rows|, and the product of |rows| with each of `columns`, in one pass."""
    if isinstance(rows, SparseRows):
        magnitudes = abs(rows)
        return weights @ magnitudes, (magnitudes @ columns.T).T.copy()
    down, across = np.zeros(rows.shape[1]), np.empty((len(columns), len(rows)))
    for part in chunks(rows):
        magnitudes = np.abs(rows[part])
        down += weights[part] @ magnitudes
        across[:, part] = columns @ magnitudes.T
    return down, across
