"""The subgradient of the penalty that comes nearest to the gradient, and what it costs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._utils import Array
from ..penalties import ConicForm
from .cones import holding, inside_dual, lifted
from .scores import EPSILON
from .statement import Statement

_DEEPEST = 1e-8  # relative; more would disturb stationarity
_ON_THE_EDGE = 1e-7  # of l1: a subgradient with less room than this is taken at the end of its range


@dataclass(frozen=True)
class Subdifferential:
    """∂R(δ) for R = shift·δ + Σ l1|δ| + Σ l2 δ²: the box ``centre ± halfwidth``, or in a block its inner ellipsoid."""

    stated: Statement
    smooth: Array  # the gradient of all but the L1 term
    centre: Array
    halfwidth: Array

    @classmethod
    def at(cls, stated: Statement, delta: Array, tol: float, shift: Array | float = 0.0) -> Self:
        """Entries of δ within `tol` of zero, in log-ratio, count as zero; the duality gap pays for that."""
        at_kink = stated.lengths(delta * stated.spread) <= tol
        smooth = shift + 2 * stated.l2 * delta
        return cls(
            stated, smooth, smooth + np.where(at_kink, 0, stated.lasso_slope(delta)), stated.l1 * at_kink
        )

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

    def residual(self, gradient: Array) -> Array:
        """The gradient minus a subgradient close to it."""
        edge, depth = self._placed(gradient)
        return np.where(depth <= 1, 0, gradient - edge)


@dataclass(frozen=True)
class ConicSubgradient:
    """For every feasible x + z:  R(x + z) ≥ R(x) + slope·z + ½ zᵀPz + ‖kinks·z‖ − 2 gap."""

    slope: Array
    sizes: Array  # of the terms that were summed for `slope`
    gap: float
    kinks: Array
    violation: float  # how far x is outside the cones, in log-ratio
    violation_cost: float  # at the multipliers' prices


def conic_subgradient(form: ConicForm, x: Array, y: Array, spread: Array) -> ConicSubgradient:
    """What the multipliers y prove at x, once they have been moved into the dual cones.

    The deeper they are, the more curvature they show. So they go as deep as doubles the gap.
    """
    shallow = _subgradient(form, x, y, spread, 0.0)
    terms = np.abs(y) @ np.abs(form.b - form.A @ x)
    return _subgradient(form, x, y, spread, min(shallow.gap / terms, _DEEPEST)) if terms else shallow


def _subgradient(form: ConicForm, x: Array, y: Array, spread: Array, depth: float) -> ConicSubgradient:
    y, slack = y.copy(), form.b - form.A @ x
    rounding = EPSILON * (np.abs(form.b) + abs(form.A) @ np.abs(x))
    units = np.concatenate([1 / spread, np.ones(len(x) - len(spread))])
    reach = abs(form.A) @ (units + np.abs(x)) + np.abs(form.b)  # what a unit of log-ratio does to each slack
    gap = cost = violation = 0.0
    kinks = [np.zeros((0, len(x)))]
    for cone in form.cones:
        rows = cone.rows
        y[rows] = inside_dual(cone, y[rows], depth)
        inside = lifted(cone, slack[rows])
        outside = np.abs(inside - slack[rows])
        scale = reach[rows].max() if cone.curved else reach[rows]
        violation = max(violation, np.divide(outside, scale, out=0 * outside, where=outside > 0).max())
        prices = y[rows]
        if cone.kind == "zero":  # an equality holds as stiffly as one likes, at the price of its violation
            prices = np.maximum(np.abs(prices), 1 / np.where(reach[rows] > 0, reach[rows], 1))
        gap += abs(float(prices @ inside))
        cost += float(np.abs(prices) @ (outside + rounding[rows]))
        D = np.diag(prices) if cone.kind == "zero" else holding(cone, prices, inside)
        kinks.append(D @ form.A[rows])
    sizes = abs(form.P) @ np.abs(x) + np.abs(form.c) + abs(form.A.T) @ np.abs(y)
    return ConicSubgradient(form.slope(x, y), sizes, gap + cost, np.vstack(kinks), violation, cost)
