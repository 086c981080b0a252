"""The outer loop: replace log N by its quadratic model, keep the kinks exact, solve, search the line.

Far from the optimum, the many kinks of the trimmed sum act like curvature, and `approach` treats them so. Near
it, `finish` keeps the few that matter. Under L1, both work on the columns that are non-zero or want to be.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import cast

import numpy as np

from ..._utils import Array, Indices, blas_threads_for, with_progress
from ...penalties import Separable
from ...problems import Point, Program, Scores, kept_weights
from ..proposals import Status
from .groups import Groups, nearest
from .model import newton_step
from .passes import ENOUGH, Curvature, escapes, line_search, scatter

MOST_STEPS = 300
_APPROACH_STEPS = 12
_STATIONARY = 5e-10  # in spreads; far below the oracle's tolerance, as a Newton step costs little
_NO_GAIN = 1e-15  # relative to the objective: rounding
_NEAR, _BLOCKED = 1e-2, 0.05  # a gain and a step length at which the kinks stop acting like curvature
_COLD_DAMPING, _WARM_DAMPING, _LEAST_DAMPING = 1e-4, 1e-7, 1e-13  # in squared spreads
_EASING = 0.03  # of the damping, after a full step
_MANY_ROWS = 40_000  # from here on, a seventeenth of the rows gives the starting point
_LONG_WORK = 10**7  # entries of the data, for a progress bar


@dataclass(frozen=True)
class Result:
    status: Status
    weights: Array
    trace: list[tuple[Array, float]]  # δ and the objective after each step


def maximise(program: Program, start: Array | None, max_iter: int, show: bool) -> Result:
    with blas_threads_for(program.entries), np.errstate(all="ignore"):  # a step that overflows is rejected
        run = _Newton(program, _first_guess(program) if start is None else start)
        try:
            if run.nu < 1:
                run.approach(min(max_iter - 1, _APPROACH_STEPS))
            status = run.finish(max_iter + 1 - len(run.trace), show and program.entries > _LONG_WORK)
        except FloatingPointError:
            status = Status.FAILED
    return Result(status, run.weights(), run.trace)


def _first_guess(program: Program) -> Array:
    zero = np.zeros(len(program.spread))
    if len(program.P) + len(program.Q) < _MANY_ROWS:
        return zero
    # An odd stride does not fall into step with rows that alternate.
    thinned = program.on_rows(
        *(slice(None, None, min(17, len(m) // 1000) | 1) for m in (program.a, program.b))
    )
    run = _Newton(thinned, _first_guess(thinned))
    with blas_threads_for(thinned.entries), suppress(FloatingPointError):
        if run.nu < 1:
            run.approach(_APPROACH_STEPS)
        else:
            run.finish(4, show=False)
    return zero if escapes(run.point) else run.point.delta


class _Newton:
    def __init__(self, program: Program, start: Array) -> None:
        self.program, self.nu = program, program.rules[0].nu
        self.R = cast(Separable, program.R)
        self.curvature = Curvature()
        self.point = program.at(start)
        self.trace = [(start, self.point.value)]
        self.working = (self.R.kinks == 0) | (start != 0)
        self.damping = _WARM_DAMPING if start.any() else _COLD_DAMPING
        self.groups: Groups | None = None
        self.fractions: Array | None = None

    @property
    def scores(self) -> Scores:
        return self.point.sides[0]

    @property
    def singles(self) -> int:
        """How many rows near the threshold get a hinge of their own. Up to d + 1 end up on it."""
        return 30 + 4 * int(np.count_nonzero((self.point.delta != 0) | (self.R.kinks == 0)))

    def weights(self) -> Array:
        if self.groups is not None and self.fractions is not None:
            return self.groups.weights(self.fractions)
        return self.scores.weights()

    def approach(self, steps: int) -> None:
        """Newton steps on the trimmed sum as if it were smooth, until few rows change sides."""
        for _ in range(steps):
            before, was = self.point, self.scores
            gradient = was.gradient()
            columns = self._admit_columns(gradient)
            if len(columns) == 0 or escapes(before) or len(was.own) <= 2 * self.singles:
                return
            hessian = self.curvature.at(before, columns) + self._kink_curvature(columns)
            step = newton_step(before, columns, hessian, self.damping, gradient)
            if before.delta.any():
                length = self._move(*line_search(before, step.delta, step.gain))
            else:  # δ = 0 is one great kink, which a line search might never leave
                size = float(np.linalg.norm(step.delta * self.program.spread))
                length = self._move(self.program.at(step.delta / max(1, size)), 1.0)
            crossed = (was.own > was.threshold) != (self.scores.own > self.scores.threshold)
            settled = np.count_nonzero(crossed) < self.singles / 2 and step.gain < _NEAR
            if length < _BLOCKED or settled or not self.point.delta.any():
                return

    def finish(self, steps: int, show: bool) -> Status:
        """Newton steps with exact kinks, until the weights make δ stationary."""
        kept_sum = self._group_rows()  # Σ w_i p_i
        exact = self.nu == 1  # whether those weights satisfy (20) at the current δ
        idle_steps, least_residual = 0, np.inf
        for _ in with_progress(iter(range(steps)), "Newton steps", show=show):
            before = self.point
            gradient = kept_sum - self.nu * self.scores.mean
            if escapes(before):
                return Status.ESCAPED
            residual = self._residual(gradient).max() if exact else np.inf
            if residual <= _STATIONARY:
                return Status.CONVERGED
            if idle_steps >= 3:
                return Status.STALLED
            width = self.working.sum()
            columns = self._admit_columns(gradient)
            pull = gradient if self.groups is None else -self.nu * self.scores.mean
            hessian = self.curvature.at(before, columns)
            step = newton_step(before, columns, hessian, self.damping, pull, self.groups, self.fractions)
            ahead = self.program.at(before.delta + step.delta)
            if self.groups is not None:
                kept_sum = (self.groups.masses * step.fractions) @ self.groups.means
                finer = self.groups.split(ahead.sides[0].own - step.threshold, step.fractions)
                self.fractions = step.fractions if finer is None else finer
                if finer is not None:  # the model was too coarse, so its step is only worth a try
                    exact = False
                    if ahead.value > before.value + ENOUGH * step.gain:
                        self._move(ahead, 1.0)
                    continue
            exact = self._move(*line_search(before, step.delta, step.gain, ahead)) == 1
            gained = self.point.value - before.value > _NO_GAIN * (1 + abs(before.value))
            progressed = gained or len(columns) > width or residual < least_residual / 2
            idle_steps = 0 if progressed else idle_steps + 1
            least_residual = min(least_residual, residual)
        return Status.OUT_OF_STEPS

    def _group_rows(self) -> Array:
        """Pool the rows that are far from the threshold, and return the kept rows' sum."""
        P, a = self.program.P, self.program.a
        if self.nu == 1:
            return a @ P
        self.groups = groups = Groups(P, a, self.scores.own - self.scores.threshold, self.singles)
        return kept_weights(groups.means @ self.point.delta, groups.masses, self.nu) @ groups.means

    def _move(self, point: Point, length: float) -> float:
        self.point = point
        self.trace.append((point.delta, point.value))
        self.damping *= _EASING if length >= 1 else 3 / max(length, _EASING)
        self.damping = min(max(self.damping, _LEAST_DAMPING), 1)
        return length

    def _residual(self, gradient: Array) -> Array:
        """Each column's distance from stationarity, in units of its spread."""
        return self.R.distance(gradient, self.point.delta) / (self.nu * self.program.spread)

    def _admit_columns(self, gradient: Array) -> Indices:
        """Add the zero coefficients that most want to move, at most doubling the non-zero ones."""
        if not self.working.all():
            wants = np.where(self.working, 0, self._residual(gradient))
            count = min(np.count_nonzero(wants > _STATIONARY), max(30, np.count_nonzero(self.point.delta)))
            self.working[np.argsort(-wants)[:count]] = True
        return np.flatnonzero(self.working)

    def _kink_curvature(self, columns: Indices) -> Array | float:
        """The density of the scores at the threshold, times the covariance of the rows there."""
        if not self.point.delta.any():
            return 0.0
        margins = self.scores.own - self.scores.threshold
        half_of_smaller_part = int(len(margins) * min(self.nu, 1 - self.nu) / 2)
        band = nearest(margins, max(self.singles, min(half_of_smaller_part, _MANY_ROWS // 2)))
        reach = np.abs(margins[band]).max()
        if reach == 0:
            return 0.0
        rows, masses = self.program.P[band], self.program.a[band]
        return scatter(rows, masses, masses @ rows / masses.sum(), columns) / (2 * reach)
