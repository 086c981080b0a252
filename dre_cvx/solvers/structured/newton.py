"""The outer loop: replace log N by its quadratic model, keep the kinks exact, solve, search the line.

Far from the optimum, the many kinks of the trimmed sum act like curvature, and `_approach` treats them so. Near
it, `_finish` keeps the few that matter. Under L1, both work on the columns that are non-zero or want to be.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ...display import progress
from ...problems import TrimmedProblem
from ...samples import Array, Indices
from ...threads import blas_threads_for
from ...trimming import kept_weights
from .. import ESCAPED
from .groups import Groups, nearest
from .model import newton_step
from .objective import Curvature, Point, scatter

_STATIONARY = 5e-10
_MANY_ROWS = 40_000  # from here on, a sixteenth of the rows gives the starting point


@dataclass(frozen=True)
class Result:
    status: str
    weights: Array
    trace: list[tuple[Array, float]]  # δ and the objective after each step


def maximise(problem: TrimmedProblem, start: Array | None, max_iter: int, show: bool) -> Result:
    with blas_threads_for(problem), np.errstate(all="ignore"):  # a step that overflows is just rejected
        run = _Newton(problem, _first_guess(problem) if start is None else start)
        try:
            if problem.nu < 1:
                run.approach(min(max_iter - 1, 12))
            status = run.finish(max_iter + 1 - len(run.trace), show)
        except FloatingPointError as error:
            status = str(error)
    return Result(status, run.weights(), run.trace)


def _first_guess(problem: TrimmedProblem) -> Array:
    zero = np.zeros(problem.P.shape[1])
    if len(problem.P) + len(problem.Q) < _MANY_ROWS:
        return zero
    # An odd stride does not fall into step with rows that alternate.
    p, q = (slice(None, None, min(17, len(m) // 1000) | 1) for m in (problem.a, problem.b))
    a, b = problem.a[p], problem.b[q]
    thinned = problem._with(P=problem.P[p].copy(), Q=problem.Q[q].copy(), a=a / a.sum(), b=b / b.sum())
    run = _Newton(thinned, _first_guess(thinned))
    with blas_threads_for(thinned), suppress(FloatingPointError):
        if problem.nu < 1:
            run.approach(12)
        else:
            run.finish(4, show=False)
    return zero if run.point.escapes else run.point.delta


class _Newton:
    def __init__(self, problem: TrimmedProblem, start: Array) -> None:
        self.problem, self.curvature = problem, Curvature()
        self.point = Point.at(problem, start)
        self.trace = [(start, self.point.value)]
        self.working = (problem._l1 == 0) | (start != 0)
        self.damping = 1e-4 if not start.any() else 1e-7
        self.groups: Groups | None = None
        self.fractions: Array | None = None

    @property
    def singles(self) -> int:
        """How many rows near the threshold get a hinge of their own. Up to d + 1 end up on it."""
        return 30 + 4 * int(np.count_nonzero((self.point.delta != 0) | (self.problem._l1 == 0)))

    def weights(self) -> Array:
        if self.groups is not None and self.fractions is not None:
            return self.groups.weights(self.fractions)
        return kept_weights(self.point.p_scores, self.problem.a, self.problem.nu, self.point.threshold)

    def approach(self, steps: int) -> None:
        """Newton steps on the trimmed sum as if it were smooth, until few rows change sides."""
        problem, n = self.problem, len(self.problem.a)
        for _ in range(steps):
            before = self.point
            gradient = self.weights() @ problem.P - problem.nu * before.mean
            columns = self._admit_columns(gradient)
            if len(columns) == 0 or before.escapes or n <= 2 * self.singles:
                return
            hessian = self.curvature.at(before, columns) + self._kink_curvature(columns)
            step = newton_step(before, columns, hessian, self.damping, gradient)
            if before.delta.any():
                length = self._move(*before.towards(step.delta, step.gain))
            else:  # δ = 0 is one great kink, which a line search might never leave
                size = float(np.linalg.norm(step.delta * problem._spread))
                length = self._move(Point.at(problem, step.delta / max(1, size)), 1.0)
            crossed = (before.p_scores > before.threshold) != (self.point.p_scores > self.point.threshold)
            settled = np.count_nonzero(crossed) < self.singles / 2 and step.gain < 1e-2
            if length < 0.05 or settled or not self.point.delta.any():
                return

    def finish(self, steps: int, show: bool) -> str:
        """Newton steps with exact kinks, until the weights make δ stationary."""
        problem, nu = self.problem, self.problem.nu
        rows, masses = problem.P, problem.a
        if nu < 1:
            self.groups = Groups(rows, masses, self.point.p_scores - self.point.threshold, self.singles)
            rows, masses = self.groups.means, self.groups.masses
            masses = kept_weights(rows @ self.point.delta, masses, nu)
        kept_mean, exact, idle, least = masses @ rows, nu == 1, 0, np.inf
        long_work = show and problem.P.size + problem.Q.size > 10**7
        for _ in progress(iter(range(steps)), "Newton steps", show=long_work):
            before = self.point
            gradient = kept_mean - nu * before.mean
            if before.escapes:
                return ESCAPED
            residual = self._residual(gradient).max() if exact else np.inf
            if residual <= _STATIONARY:
                return "converged"
            if idle >= 3:
                return "stalled at the limit of rounding"
            width, columns = self.working.sum(), self._admit_columns(gradient)
            pull = gradient if self.groups is None else -nu * before.mean
            hessian = self.curvature.at(before, columns)
            step = newton_step(before, columns, hessian, self.damping, pull, self.groups, self.fractions)
            ahead, exact = Point.at(problem, before.delta + step.delta), True
            if self.groups is not None:
                kept_mean = (self.groups.masses * step.fractions) @ self.groups.means
                finer = self.groups.split(ahead.p_scores - step.threshold, step.fractions)
                self.fractions, exact = step.fractions if finer is None else finer, finer is None
            if exact:
                exact = self._move(*before.towards(step.delta, step.gain, ahead)) == 1
                stuck = self.point.value - before.value <= 1e-15 * (1 + abs(before.value))
                idle = idle + 1 if stuck and len(columns) == width and not residual < least / 2 else 0
                least = min(least, residual)
            elif ahead.value > before.value + 0.1 * step.gain:
                self._move(ahead, 1.0)
        return f"stopped after {len(self.trace) - 1} steps"

    def _move(self, point: Point, length: float) -> float:
        self.point = point
        self.trace.append((point.delta, point.value))
        self.damping = float(
            np.clip(self.damping * (0.03 if length >= 1 else 3 / max(length, 0.03)), 1e-13, 1)
        )
        return length

    def _residual(self, gradient: Array) -> Array:
        """Each column's distance from stationarity, in units of its spread."""
        problem, delta = self.problem, self.point.delta
        excess = np.abs(gradient - 2 * problem._l2 * delta - problem._l1 * np.sign(delta))
        return np.maximum(excess - problem._l1 * (delta == 0), 0) / (problem.nu * problem._spread)

    def _admit_columns(self, gradient: Array) -> Indices:
        """Add the zero coefficients that most want to move, at most doubling the non-zero ones."""
        if not self.working.all():
            wants = np.where(self.working, 0, self._residual(gradient))
            count = min(np.count_nonzero(wants > _STATIONARY), max(30, np.count_nonzero(self.point.delta)))
            self.working[np.argsort(-wants)[:count]] = True
        return np.flatnonzero(self.working)

    def _kink_curvature(self, columns: Indices) -> Array | float:
        """The density of the scores at the threshold, times the covariance of the rows there."""
        problem, n = self.problem, len(self.problem.a)
        if not self.point.delta.any():
            return 0.0
        margins = self.point.p_scores - self.point.threshold
        band = nearest(margins, max(self.singles, min(int(n * min(problem.nu, 1 - problem.nu) / 2), 20_000)))
        reach = np.abs(margins[band]).max()
        if reach == 0:
            return 0.0
        rows, masses = problem.P[band], problem.a[band]
        return scatter(rows, masses, masses @ rows / masses.sum(), columns) / (2 * reach)
