"""How far δ can be from a maximiser. docs/methods.md has the argument in full.

For feasible weights, f(δ + v) ≤ f(δ) + g + r·v − Φ(v), where g is their slack, r the gradient's residual and Φ ≥ 0
is convex. While Φ(v) ≤ E, v lies in an ellipsoid. If g + r·v < E all over that ellipsoid, no point outside it is as
good as δ: so a maximiser exists, lies inside, and is better by less than E.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from .._utils import Array, Mask, SparseRows, joined
from ..penalties import ConicForm
from .block_terms import BlockTerms
from .ellipsoid import Ellipsoid, NullSpace, ellipsoid, null_space
from .position import Position
from .scores import EPSILON
from .side_terms import STIFFEST, SideTerms
from .statement import Statement

_WIDE = 100  # columns, past which those that the penalty holds well are bounded one by one
_ROOM = 1e-3  # of l1, for a kink to hold its column well
_CANCELS = 1e-10  # of the terms, for a slope along a null direction to count as 0
_QUICK_BUDGET = 1e-14  # about the most that a converged fit needs
_LEAST_BUDGET, _LEAST_CONIC_BUDGET = 1e-200, 1e-20  # where the search starts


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
        if self.null is None or not self.null.free.any():
            return np.zeros(len(rows), dtype=bool)
        # A null direction is found about a reference row, and the sparse ones' mean has no part along it.
        return (
            np.count_nonzero(self.null.parts(rows if isinstance(rows, SparseRows) else rows - centre), axis=1)
            > 0
        )


class Inequality:
    """The inequality above at one δ, with an allowance for the rounding in g and in r.

    A `quick` one takes Φ from a sample of the rows, which proves less, and gives up on a singular problem.
    """

    def __init__(self, stated: Statement, at: Position, weights: list[Array], quick: bool) -> None:
        points, delta, penalty, conic = at.points, at.delta, at.penalty, at.conic
        self.stated, self.points, self.weights, self.conic, self.quick = stated, points, weights, conic, quick
        gradient = np.sum([point.gradient(w) for point, w in zip(points, weights, strict=True)], axis=0)
        self.subgradient, self.kinks = penalty.nearest(gradient)
        self.width = len(delta) if conic is None else len(conic.slope)
        joint = ~self._lone_columns()[: len(delta)] if stated.is_sparse else None
        self.terms = [
            SideTerms(point, w, delta, stated, quick, joint) for point, w in zip(points, weights, strict=True)
        ]
        at_kink = np.clip(self.subgradient - penalty.smooth, -stated.l1, stated.l1)
        lasso_slack = (penalty.halfwidth > 0) @ ((stated.lasso_slope(delta) - at_kink) * delta)
        self.blocks = BlockTerms(stated, delta, at_kink, penalty.halfwidth > 0)
        self.g: Any = sum(term.slack for term in self.terms) + lasso_slack
        self.r = gradient - self.subgradient
        self.sizes = 2 * stated.l2 * np.abs(delta) + np.abs(at_kink)
        self.rounding = sum(term.rounding for term in self.terms)
        if conic is not None:
            self.g += conic.gap
            self.r = np.concatenate([self.r, -conic.slope[len(delta) :]])
            self.subgradient = np.concatenate([self.subgradient, conic.slope[len(delta) :]])
            self.sizes = self._padded(self.sizes) + conic.sizes
        self.rounding = self._padded(self.rounding) + 4 * EPSILON * self.sizes
        self.estimate = self.g  # of the gap, for when nothing can be proved

    def bound(self) -> Bound | None:
        """Raise the budget E until the ellipsoid that it gives closes the argument."""
        if not np.isfinite([self.g, *self.r]).all():
            return None
        lone = self._lone_columns()
        null = None if self.quick else self._null_space(lone)
        if null is not None and not self._is_level(null):
            return None
        basis = None if null is None else null.basis
        least = _LEAST_BUDGET if self.conic is None else _LEAST_CONIC_BUDGET
        ceiling = max(100 * self.g, _QUICK_BUDGET) if self.quick else max(4 * self.g, least)
        for attempt in range(1 if self.quick else 8):
            if not ceiling < np.inf or (shape := ellipsoid(*self._curvature(ceiling), lone, basis)) is None:
                return None
            # Exponents that are off by rounding move u, and with it r.
            pull = shape.reach(self.r[None], 0 * self.r)[0] + self.rounding @ shape.widths
            pull += np.sum([term.pull_of_rounding(shape) for term in self.terms])
            radius = 1.01 * (pull + np.sqrt(pull**2 + 2 * self.g))  # x, where g + pull·x < E = x²/2
            if attempt == 0:
                self.estimate = self.g + pull**2 / 4
            if radius**2 / 2 <= ceiling:
                return Bound(radius**2 / 2, radius, shape, null) if self.blocks.hold(shape, radius) else None
            ceiling = 2 * radius**2
        return None

    def _curvature(self, budget: float) -> tuple[Array, Array]:
        """Rows and a diagonal with ‖·v‖² ≤ 2E wherever Φ(v) ≤ E ≤ budget: E for the curves, and E for the kinks."""
        spring = 1 / (2 * np.sqrt(budget))  # the kinks sum to at most 2E
        rows = [
            self._padded(block) for term in self.terms for block in (term.curve(budget), term.springs(spring))
        ]
        if self.conic is not None:
            rows += [self._conic_root, spring * self.conic.kinks]
        rows += self.blocks.curves
        lone = self._lone_columns()[: len(self.kinks)]
        springs = np.minimum(spring * self.kinks, np.where(lone, np.inf, STIFFEST * self.stated.spread))
        return joined(rows, axis=0), self._padded(np.hypot(np.sqrt(self.stated.l2), springs))

    @cached_property
    def _conic_root(self) -> Array:
        """Rows whose squares sum to ½ zᵀPz."""
        P = cast(ConicForm, self.stated.custom).P / 2
        roots = np.sqrt(P.diagonal())
        used = roots > 0
        values, vectors = np.linalg.eigh(P[np.ix_(used, used)] / np.outer(roots[used], roots[used]))
        real = values > _CANCELS
        rows = np.zeros((real.sum(), len(P)))
        rows[:, used] = (vectors[:, real] * np.sqrt(values[real])).T * roots[used]
        return rows

    def _lone_columns(self) -> Mask:
        ridge = self.stated.l2 > 0
        outnumber = ridge.sum() > sum(len(point.u) + len(point.margins) for point in self.points)
        lone = (self.kinks > _ROOM * self.stated.l1) | (ridge & (outnumber or self.stated.is_sparse))
        return self._padded(lone & (len(lone) > _WIDE))

    def _null_space(self, lone: Mask) -> NullSpace:
        """Of the rows as they are, unweighted: a row whose weight has all but vanished still varies."""
        rows = [self._padded(block) for term in self.terms for block in (term.varying, term.springs(np.inf))]
        if self.conic is not None:
            rows += [self._conic_root, self.conic.kinks]
        rows += self.blocks.curves
        held = self._padded((self.stated.l2 > 0) | (self.kinks > 0))
        scale = np.concatenate([self.stated.spread, np.ones(self.width - len(self.kinks))])
        found = null_space(np.asarray(joined(rows, axis=0)[:, ~lone]), held[~lone], scale[~lone])
        return found.among(~lone)

    def _is_level(self, null: NullSpace) -> bool:
        """Whether r·v = 0 along the null directions. Only the terms that see them count towards the tolerance."""
        if not null.free.any():
            return True
        if any(
            t.few is not None and t.mass and null.parts(t.point.side.reference.rows).any() for t in self.terms
        ):
            return False  # the few rows missed a direction
        slope = -null.parts(self.subgradient[None])[0]
        terms = np.concatenate([self.sizes[null.blank], self.sizes / null.scale @ np.abs(null.probes)])
        for point, w in zip(self.points, self.weights, strict=True):
            parts = null.parts(point.side.rows[w > 0], point.side.centre)
            slope += point.side.sign * w[w > 0] @ parts
            terms += w[w > 0] @ np.abs(parts)
        return bool((np.abs(slope) <= _CANCELS * terms).all())

    def _padded(self, values: Any) -> Any:
        """With zeros for the conic form's own variables."""
        missing = self.width - values.shape[-1]
        return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, missing)]) if missing else values
