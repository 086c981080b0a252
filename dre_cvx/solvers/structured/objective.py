"""The passes over the data: the objective at a point, along a line, and its curvature."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...problems import TrimmedProblem
from ...samples import Array, Indices
from ...trimming import tilt, trimmed_sum


@dataclass(frozen=True)
class Point:
    problem: TrimmedProblem
    delta: Array
    p_scores: Array  # Pδ
    q_scores: Array  # Qδ
    threshold: float  # on Pδ
    kept: float  # the trimmed sum of Pδ
    u: Array
    value: float

    @classmethod
    def at(cls, problem: TrimmedProblem, delta: Array) -> Point:
        p_scores, q_scores = problem.P.dot(delta), problem.Q.dot(delta)
        kept, threshold = trimmed_sum(p_scores, problem.a, problem.nu)
        log_normaliser, u = tilt(q_scores, problem.b)
        value = kept - problem.nu * log_normaliser - problem._l1 @ np.abs(delta) - problem._l2 @ delta**2
        return cls(problem, delta, p_scores, q_scores, threshold, kept, u, float(value))

    @cached_property
    def mean(self) -> Array:
        return self.u @ self.problem.Q

    @property
    def escapes(self) -> bool:
        """Whether the objective grows without bound along δ itself."""
        problem, delta = self.problem, self.delta
        slope = self.kept - problem.nu * self.q_scores.max() - problem._l1 @ np.abs(delta)
        return slope > 1e-9 * (np.abs(delta) @ problem._spread) and not (problem._l2 * delta).any()

    def towards(self, step: Array, gain: float, first: Point | None = None) -> tuple[Point, float]:
        """Search along `step`, whose model promises `gain`. Return the new point and the step length."""
        noise = 1e-14 * (1 + abs(self.kept) + abs(self.value))
        point, length = first or Point.at(self.problem, self.delta + step), 1.0
        while not point.value >= self.value + 0.1 * length * gain - noise:
            length *= 0.3
            if length < 1e-12:
                return self, 0.0
            point = Point.at(self.problem, self.delta + length * step)
        # Far more than promised means that the curvature is falling away, as in an exponential tail.
        while length >= 1 and point.value - self.value > 1.2 * gain > 1e3 * noise and length < 1e3:
            further = Point.at(self.problem, self.delta + 2 * length * step)
            if not further.value > point.value + noise:
                break
            point, length = further, 2 * length
        return point, length


def scatter(rows: Array, weights: Array, centre: Array, columns: Indices) -> Array:
    """Σ w_i (x_i − centre)(x_i − centre)ᵀ in `columns`, in pieces that stay in cache."""
    pick = slice(None) if len(columns) == rows.shape[1] else columns
    total, step = np.zeros((len(columns), len(columns))), max(512, 30_000 // max(len(columns), 1))
    for start in range(0, len(rows), step):
        piece = rows[start : start + step, pick] - centre[pick]
        piece *= np.sqrt(weights[start : start + step])[:, None]
        total += piece.T @ piece
    return total


class Curvature:
    """ν Cov_u(Q). While u hardly moves, a secant (BFGS) update stands in for another pass over Q."""

    def __init__(self) -> None:
        self._columns: Indices | None = None
        self._scores = self._delta = self._mean = self._matrix = np.zeros(0)

    def at(self, point: Point, columns: Indices) -> Array:
        if self._columns is None or len(columns) != len(self._columns) or self._stale(point):
            self._columns, self._scores = columns, point.q_scores
            self._matrix = scatter(point.problem.Q, point.u, point.mean, columns)
        else:
            step, change = (point.delta - self._delta)[columns], (point.mean - self._mean)[columns]
            expected = self._matrix @ step
            seen, believed = change @ step, expected @ step
            if believed > 1e-20 and 0.8 < seen / believed < 1.25:  # anything else is rounding
                self._matrix += change * (change / seen)[:, None] - expected * (expected / believed)[:, None]
        self._delta, self._mean = point.delta, point.mean
        return point.problem.nu * self._matrix

    def _stale(self, point: Point) -> bool:
        """Scores that moved within a range r change the covariance by a factor of at most exp(r)."""
        moved = point.q_scores - self._scores
        return bool(moved.max() - moved.min() > 0.05)
