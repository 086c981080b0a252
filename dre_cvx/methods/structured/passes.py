"""The passes over the data: the objective at a point, along a line, and its curvature."""

from typing import Any, cast

import numpy as np

from ..._utils import Array, Indices
from ...objective import Point, Scores

_ROUNDING = 1e-14  # of the objective, relative to its terms
_RISING = 1e-9  # a far slope, relative to the scores, that is not rounding
ENOUGH = 0.1  # of the gain that the model promises, for a step to be taken (Armijo's rule)
_SHORTEN, _SHORTEST, _LONGEST = 0.3, 1e-12, 1e3  # step lengths
_STALE = 0.05  # scores that moved within a range r change the covariance by a factor of at most exp(r)
_VERY_STALE = 1.0  # for a step that is rough anyway
_SECANT_TRUST = 1.25  # a secant that disagrees with the matrix by more than this factor is rounding
_STILL = 1e-20  # a squared step that is too short for a secant


def escapes(point: Point) -> bool:
    """Whether the objective grows without bound along δ itself. A fixed threshold caps its side's term."""
    program = cast(Any, point.program)
    if any(rule.t0 is not None for rule in program.rules):
        return False
    far_value = 0.0
    for scores in point.sides:
        far_normaliser = program.divergence.far_slope(scores.reference, scores.side.reference.masses)
        far_value += scores.value - scores.side.nu * (far_normaliser - scores.log_normaliser)
    return far_value - program.R.far_slope(point.delta) > _RISING * (np.abs(point.delta) @ program.spread)


def line_search(
    start: Point, step: Array, gain: float, full: Point | None = None, cost: float | None = None
) -> tuple[Point, float]:
    """Search along `step`, whose model promises `gain`. Return the new point and the step length.

    Custom terms rise by `cost` over the whole step, and so by at most its share over a part.
    """
    at, wanted = start.program.at, ENOUGH * gain + (cost or 0)
    sizes = sum(abs(s.value + s.side.nu * s.log_normaliser) for s in start.sides)
    noise = _ROUNDING * (1 + sizes + abs(start.value))
    point, length = full or at(start.delta + step), 1.0
    while not point.value >= start.value + length * wanted - noise:
        length *= _SHORTEN
        if length < _SHORTEST:
            return start, 0.0
        point = at(start.delta + length * step)
    # Far more than promised means that the curvature is falling away, as in an exponential tail.
    while (
        cost is None and 1 <= length < _LONGEST and point.value - start.value > 1.2 * gain > _LONGEST * noise
    ):
        further = at(start.delta + 2 * length * step)
        if not further.value > point.value + noise:
            break
        point, length = further, 2 * length
    return point, length


class Curvature:
    """Cov_u of the reference rows. While u hardly moves, a secant (BFGS) update stands in for another pass."""

    def __init__(self) -> None:
        self._width = -1
        self._scores = self._delta = self._mean = self._matrix = np.zeros(0)

    def at(self, scores: Scores, delta: Array, columns: Indices, rough: bool) -> Array:
        stale = _VERY_STALE if rough else _STALE
        if len(columns) != self._width or np.ptp(scores.reference - self._scores) > stale:
            self._width, self._scores = len(columns), scores.reference
            self._matrix = scores.hessian(columns)
        else:
            step = scores.side.sign * (delta - self._delta)[columns]
            change = (scores.mean - self._mean)[columns]
            expected = self._matrix @ step
            seen, believed = change @ step, expected @ step
            if believed > _STILL and 1 / _SECANT_TRUST < seen / believed < _SECANT_TRUST:
                self._matrix += change * (change / seen)[:, None] - expected * (expected / believed)[:, None]
        self._delta, self._mean = delta, scores.mean
        return self._matrix
