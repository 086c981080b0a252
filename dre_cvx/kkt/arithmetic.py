"""The oracle's own arithmetic: a problem as plain numbers, its normaliser, and all that it has to say at one δ.

Every problem is a sum of one or two *sides*, less a penalty. A side scores some rows against a normaliser over
reference rows, and keeps either a share of them or those under a fixed threshold.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np

from .._utils import Array, Indices, Mask, SparseRows, rows_of
from ..conic import MOST_VARIABLES, ConicForm
from ..objective import Program, Sample
from ..penalties import split
from .cones import EPSILON, ConicSubgradient, conic_subgradient
from .losses import Curve, curve_of

SAME_MASS = 1e-11  # relative: weights whose sum is further from ν are not feasible
_ROUNDING = 1e-12  # taken off a share, so that rounding in ν·n cannot reach into the next row
_ON_THE_EDGE = 1e-7  # of l1: a subgradient with less room than this is taken at the end of its range


class Overflow(ValueError):
    """δ cannot be examined at all."""


@dataclass(frozen=True)
class Side:
    sample: Sample
    reference: Sample
    sign: int  # +1 scores p against q; −1 scores q against p
    nu: float | None  # the share kept, or None under a fixed threshold
    t0: float | None
    normaliser: Curve
    trimming: Curve | None  # None under the hinge, and where nothing is trimmed
    uncentred: Array | None = None  # the rows as they were, if centring has rounded them
    centre: Array | float = 0.0

    @property
    def rows(self) -> Array:
        return self.sample.rows

    @property
    def masses(self) -> Array:
        return self.sample.masses

    @property
    def nominal_mass(self) -> float:
        return self.nu or 1.0

    def mapped(self, change: Callable[[Array], Array]) -> Self:
        """With a change to the rows of both samples."""
        sample, reference = (Sample(change(each.rows), each.masses) for each in (self.sample, self.reference))
        return replace(self, sample=sample, reference=reference)


@dataclass(frozen=True)
class Statement:
    """The sides, without their weightless rows, less Σ l1|δ| + Σ l2 δ² and any `custom` terms in cvxpy.

    In each of the `blocks`, the L1 terms join in one norm, ‖l1 ∘ δ‖₂.
    """

    sides: list[Side]
    masses: list[Array]  # of all the rows of each side
    l1: Array
    l2: Array
    blocks: tuple[Indices, ...]
    custom: ConicForm | None
    spread: Array
    shifted: Mask  # the columns from which an origin was taken, which may have rounded a far row
    names: tuple[str, ...]
    unknown: str | None  # what the oracle does not know of this problem's mathematics
    is_collinear: bool  # for sure, as a category's free levels are; no quick bound is then worth a try

    @property
    def is_sparse(self) -> bool:
        return any(isinstance(X, SparseRows) for X in (self.sides[0].rows, self.sides[0].reference.rows))

    def lengths(self, values: Array) -> Array:
        """For each column, the length of `values` in its block, or their size if it is in none."""
        lengths = np.abs(values)
        for block in self.blocks:
            lengths[block] = np.hypot.reduce(values[block])
        return lengths

    def lasso_slope(self, delta: Array) -> Array:
        """The gradient of the L1 terms, and 0 at their kinks. Its product with δ is their value."""
        slope = self.l1 * np.sign(delta)
        for block in self.blocks:
            y = self.l1[block] * delta[block]
            slope[block] = self.l1[block] * (y / (np.hypot.reduce(y) or 1))
        return slope


def statement_of(problem: Any) -> Statement:
    """It reads the fields of a problem's `program`, its `origin` and `design`. No method has a say in the verdict."""
    program: Program = problem.program
    p, q = _live(program.p), _live(program.q)
    normaliser, trimming = curve_of(program.divergence, +1), curve_of(program.trimming, -1)
    sides = [
        Side(*roles, nu if t0 is None else None, t0, normaliser, None if (nu, t0) == (1, None) else trimming)
        for roles, (nu, t0) in zip([(p, q, 1), (q, p, -1)], program.rules, strict=False)
    ]
    masses = [program.p.masses, program.q.masses][: len(sides)]
    R, custom = split(program.R, len(program.spread))
    form, kind, unknown = None if custom is None else custom.form, type(problem), None
    for name in ("objective", "program"):  # a subclass with its own maximises something else
        if sum(name in vars(base) for base in kind.__mro__) > 1:
            unknown = f"the objective, as {kind.__name__} redefines {name}; change its rules or penalty"
    if custom is not None and form is None:
        unknown = f"the custom terms, whose conic form has over {MOST_VARIABLES} variables"
    is_collinear = form is None and any(not (R.l1 + R.l2)[own].any() for own in problem.design.categories)
    of_columns = program.spread, problem.origin != 0, problem.feature_names
    return Statement(sides, masses, R.l1, R.l2, R.blocks, form, *of_columns, unknown, is_collinear)


def _live(sample: Sample) -> Sample:
    live = sample.masses > 0
    return sample if live.all() else Sample(rows_of(sample.rows, live), sample.masses[live])


@dataclass(frozen=True)
class Scored:
    """A side at one δ."""

    side: Side
    margins: Array  # log-ratio minus threshold
    threshold: float
    log_normaliser: float
    intercept: float
    points: Array  # the reference rows' scores plus that; for KL, their log-ratios
    u: Array  # their tilted weights
    mean: Array  # their mean under u

    @property
    def value(self) -> float:
        curve = self.side.trimming
        gains = -curve.value(-self.margins) if curve else np.minimum(self.margins, 0)
        return (self.side.nu or 0.0) * self.threshold + float(self.side.masses @ gains)

    @cached_property
    def smooth_weights(self) -> Array | None:
        """Without a kink, (20) leaves no choice: w = a ψ′(margin)."""
        return self.side.masses * self.side.trimming.slopes(-self.margins) if self.side.trimming else None

    def centred(self, delta: Array) -> "Scored":
        """The same side, measured from its heaviest reference row. That keeps the digits of a flat objective."""
        centre = self.side.reference.rows[self.u.argmax()]
        side = self.side.mapped(lambda rows: rows - centre)
        return score(replace(side, uncentred=self.side.rows, centre=centre), delta)

    def gradient(self, weights: Array) -> Array:
        return self.side.sign * (weights @ self.side.rows - weights.sum() * self.mean)

    def misplacement(self, weights: Array) -> float:
        """Σ w_i z_i minus its least value. It is zero exactly when (20) holds, and needs no tie tolerance."""
        if self.smooth_weights is not None:
            return float(np.abs(weights - self.smooth_weights).sum())
        above = weights @ np.maximum(self.margins, 0)
        return float(above - (self.side.masses - weights) @ np.minimum(self.margins, 0))

    def lost_mass(self, weights: Array) -> float:
        """How far the weights' sum is from ν, relatively."""
        return 0.0 if self.side.nu is None else abs(weights.sum() / self.side.nu - 1)

    def with_exact_mass(self, weights: Array) -> Array:
        """The weights with their sum put right, on the rows nearest to the threshold."""
        if self.smooth_weights is not None:
            return self.smooth_weights
        if self.lost_mass(weights) <= SAME_MASS:
            return weights
        missing, order = self.side.nominal_mass - weights.sum(), np.argsort(np.abs(self.margins))
        room = (self.side.masses - weights if missing > 0 else weights)[order]
        room_before = np.append(0, np.cumsum(room)[:-1])
        changed = weights.copy()
        changed[order] += np.sign(missing) * np.clip(abs(missing) - room_before, 0, room)
        return np.clip(changed, 0, self.side.masses)

    def term_sizes(self, weights: Array) -> Array:
        """For each column, the summed size of the terms that cancel in the gradient."""
        kept = _absolute_moment(self.side.rows, weights, self.mean)
        return kept + weights.sum() * _absolute_moment(self.side.reference.rows, self.u, self.mean)


def score(side: Side, delta: Array) -> Scored:
    reference, signed = side.reference, side.sign * delta
    margins = side.rows.dot(signed)
    log_normaliser, c, points, u = side.normaliser.tilt(reference.rows.dot(signed), reference.masses)
    if not delta.any():  # exactly, however the masses' sum rounds
        log_normaliser, c, points = 0.0, 0.0, np.zeros(len(u))
    cut = last_kept(margins, side.masses, side.nominal_mass) if side.t0 is None else side.t0 + log_normaliser
    if side.trimming and side.nu:
        cut = side.trimming.shift(-margins, side.masses, side.nu * (1 - _ROUNDING), cut)
    margins -= cut
    threshold = cut - log_normaliser if side.t0 is None else side.t0
    return Scored(side, margins, threshold, log_normaliser, c, points, u, u @ reference.rows)


def last_kept(scores: Array, masses: Array, share: float) -> float:
    """The least t with a mass of `share` at or below it."""
    if share == 1:
        return float(scores.max())
    share *= 1 - _ROUNDING
    if masses.min() == masses.max():
        rank = int(share * len(scores))
        return float(np.partition(scores, rank)[rank])
    order = np.argsort(scores)
    rank = int(np.count_nonzero(np.cumsum(masses[order])[:-1] < share))
    return float(scores[order[rank]])


@dataclass(frozen=True)
class Subdifferential:
    """∂R(δ): the box ``centre ± halfwidth``, or in a block its inner ellipsoid."""

    stated: Statement
    smooth: Array  # the gradient of all but the L1 terms
    centre: Array
    halfwidth: Array

    @classmethod
    def at(cls, stated: Statement, delta: Array, tol: float, custom_slope: Array | float) -> Self:
        """Entries of δ within `tol` of zero, in log-ratio, count as zero; the duality gap pays for that."""
        at_kink = stated.lengths(delta * stated.spread) <= tol
        smooth = custom_slope + 2 * stated.l2 * delta
        centre = smooth + np.where(at_kink, 0, stated.lasso_slope(delta))
        return cls(stated, smooth, centre, stated.l1 * at_kink)

    def _placed(self, gradient: Array) -> tuple[Array, Array]:
        """The point of the edge that lies towards the gradient, and how far out the gradient is, where that is 1."""
        offset = gradient - self.centre
        z = np.divide(offset, self.halfwidth, out=np.zeros(len(offset)), where=self.halfwidth > 0)
        depth = self.stated.lengths(z)
        towards = np.divide(z, depth, out=np.sign(z), where=(depth > 0) & (depth < np.inf))
        return self.centre + self.halfwidth * towards, np.where(self.halfwidth > 0, depth, np.inf)

    def nearest(self, gradient: Array) -> tuple[Array, Array]:
        """A subgradient close to the gradient, and the slope that R's kinks have left beyond it."""
        edge, depth = self._placed(gradient)
        inside = depth < 1 - _ON_THE_EDGE
        return np.where(inside, gradient, edge), self.halfwidth * np.where(inside, 1 - depth, 0)

    def distance(self, gradient: Array) -> Array:
        """How far the gradient is from a subgradient, in each column."""
        edge, depth = self._placed(gradient)
        return np.where(depth <= 1, 0, np.abs(gradient - edge))


@dataclass(frozen=True)
class Position:
    """The whole problem at one δ."""

    stated: Statement
    delta: Array
    tol: float
    points: list[Scored]
    penalty: Subdifferential
    conic: ConicSubgradient | None
    x: Array  # the conic form's variables; just δ if there is none
    terms: list[float]  # of the objective, without any constant of the custom terms

    @property
    def value(self) -> float:
        return float(sum(self.terms))

    @property
    def doubt(self) -> float:
        """How far `value` may be off, by rounding and by the custom terms' being taken at `x`."""
        sizes, width = np.abs(self.terms).sum(), len(self.delta)
        for point in self.points:
            side, kept = point.side, point.side.masses * (point.margins <= 1)
            columns = kept @ np.abs(side.rows) + point.u @ np.abs(side.reference.rows)
            sizes += 1 + abs(point.log_normaliser) + columns @ np.abs(self.delta)
        if self.conic is None:
            return 16 * EPSILON * sizes
        moved = self.conic.sizes[:width] @ np.abs(self.x[:width] - self.delta)
        return 16 * EPSILON * sizes + 2 * float(self.conic.violation_cost + moved)

    @property
    def mass(self) -> float:
        return max(side.nominal_mass for side in self.stated.sides)

    @property
    def scale(self) -> Array:
        """A typical size for the gradient in each column."""
        return self.mass * np.maximum(self.stated.spread, np.sqrt(self.stated.l2))

    def centred(self) -> Self:
        return replace(self, points=[point.centred(self.delta) for point in self.points])

    def gradient(self, weights: list[Array]) -> Array:
        return reduce(np.add, map(Scored.gradient, self.points, weights))

    def term_sizes(self, weights: list[Array]) -> Array:
        return reduce(np.add, map(Scored.term_sizes, self.points, weights))

    def stationarity(self, weights: list[Array]) -> Array:
        """Each column's residual, relative to `scale` or, if that matters, to the larger size of the summed terms.

        Those come from the rows that carry weight, so a trimmed outlier cannot inflate either.
        """
        distance = self.penalty.distance(self.gradient(weights))
        if (distance <= 1e-3 * self.tol * self.scale).all():
            return distance / self.scale
        # Where the scores are huge, their last digits move the gradient by more than `tol` of its terms.
        blur = 16 * EPSILON * max(np.abs(point.mean) @ np.abs(self.delta) for point in self.points)
        return distance / np.maximum(self.term_sizes(weights) * max(blur / self.tol, 1), self.scale)


def position(
    stated: Statement, delta: Array, tol: float, x: Array | None = None, y: Array | None = None
) -> Position:
    """Custom terms need their form's variables `x`, at δ or as near to it as they allow, and its multipliers `y`."""
    points, conic = [score(side, delta) for side in stated.sides], None
    terms = [point.value for point in points]
    terms += [-float(stated.lasso_slope(delta) @ delta), -float(stated.l2 @ delta**2)]
    if not all(map(math.isfinite, terms)):
        raise Overflow("delta is so large that the log-ratio overflows; check its units.")
    if stated.custom is not None and x is not None and y is not None:
        conic = conic_subgradient(stated.custom, x, y, stated.spread)
        terms.append(-conic.value)
    penalty = Subdifferential.at(stated, delta, tol, 0.0 if conic is None else conic.slope[: len(delta)])
    return Position(stated, delta, tol, points, penalty, conic, delta if x is None else x, terms)


def chunks(matrix: Array) -> Iterator[slice]:
    """Row ranges whose temporaries stay in cache."""
    step = 4096 if isinstance(matrix, SparseRows) else max(512, 30_000 // matrix.shape[1])
    return (slice(start, start + step) for start in range(0, len(matrix), step))


def _absolute_moment(rows: Array, weights: Array, centre: Array) -> Array:
    if isinstance(rows, SparseRows):
        return rows.moment(1, weights, centre)
    total = np.zeros(rows.shape[1])
    for part in chunks(rows):
        deviations = rows[part] - centre
        total += weights[part] @ np.abs(deviations, out=deviations)
    return total
