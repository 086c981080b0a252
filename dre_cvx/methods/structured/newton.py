"""The outer loop: replace log N by its quadratic model, keep the kinks exact, solve, search the line.

Far from the optimum, the many kinks of the trimmed sum act like curvature, and `approach` treats them so. Near
it, `finish` keeps the few that matter. Under L1, both work on the columns that are non-zero or want to be.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import cast

import numpy as np

from ..._utils import Array, Indices, blas_threads_for, with_progress
from ...objective import Point, Program, Rule, Scores
from ...penalties import ConicForm, Separable, Witness
from ..proposals import Status
from .first_order import proximal_ascent
from .model import Hinged, Step, StepModel
from .passes import ENOUGH, escapes, line_search
from .sides import SideState

MOST_STEPS = 300
_APPROACH_STEPS = 12
STATIONARY = 5e-10  # in spreads; far below the oracle's tolerance, as a Newton step costs little
_NO_GAIN = 1e-15  # relative to the objective: rounding
_TIED, _CONIC_TIED = 1e-10, 1e-8  # a margin that the step's solver cannot tell from 0
_STRAIGHT = 1e-14  # of a threshold: rounding
_NO_MASS, _CLEARANCE = 1e-7, 3e-4  # weights that only the damping needs, and a margin in log-ratio
_SHORT_OF = 0.4  # of a fixed threshold
_RUN_OFF = 1e4  # a log-ratio per spread that custom terms do not hold
_NEAR, _BLOCKED = 1e-2, 0.05  # a gain and a step length at which the kinks stop acting like curvature
_COLD_DAMPING, _WARM_DAMPING, _LEAST_DAMPING = 1e-4, 1e-7, 1e-13  # in squared spreads
_EASING = 0.03  # of the damping, after a full step
_MANY_ROWS = 40_000  # from here on, a seventeenth of the rows gives the starting point
_WIDEST = 3000  # columns, to be admitted at once
_LONG_WORK = 10**7  # entries of the data, for a progress bar


@dataclass(frozen=True)
class Result:
    status: Status
    weights: list[Array]
    trace: list[tuple[Array, float]]  # δ and the objective after each step
    witness: Witness | None = None


def maximise(
    program: Program,
    start: Array | None,
    max_iter: int,
    show: bool,
    form: ConicForm | None = None,
    stationary: float = STATIONARY,
) -> Result:
    """The programme's R is built in, and `form` holds any other terms."""
    with blas_threads_for(program.entries), np.errstate(all="ignore"):  # a step that overflows is rejected
        try:
            start = _first_guess(program, form) if start is None else start
            if program.is_sparse and not program.trims and form is None:
                start = proximal_ascent(program, cast(Separable, program.R), start, stationary)
            run = _Newton(program, start, form)
        except FloatingPointError:
            return Result(Status.FAILED, [], [])
        try:
            run.approach(min(max_iter - 1, _APPROACH_STEPS))
            status = run.finish(
                max_iter + 1 - len(run.trace), show and program.entries > _LONG_WORK, stationary
            )
        except FloatingPointError:
            status = Status.FAILED
    weights = [side.weights(scores) for side, scores in run.both()]
    witness = None if run.terms is None else Witness(run.point.delta, weights, run.terms.x, run.terms.y)
    return Result(status, weights, run.trace, witness)


def cleared(program: Program, result: Result) -> Result:
    """Where no row has a loss, rounding can confirm that only at a δ which clears the fixed thresholds well."""
    delta = result.trace[-1][0]
    if sum(map(np.sum, result.weights)) > _NO_MASS or not delta.any():
        return result
    higher = tuple(Rule(t0=cast(float, rule.t0) + _CLEARANCE) for rule in program.rules)
    point = program.at(maximise(replace(program, rules=higher), delta, MOST_STEPS, show=False).trace[-1][0])
    if point.value < -_NO_GAIN:
        return result
    return Result(result.status, [0 * w for w in result.weights], [*result.trace, (point.delta, point.value)])


def _first_guess(program: Program, form: ConicForm | None) -> Array:
    zero = np.zeros(len(program.spread))
    if (
        len(program.P) + len(program.Q) < _MANY_ROWS or program.is_sparse
    ):  # a few rows would miss the rare columns
        return zero
    # An odd stride does not fall into step with rows that alternate.
    p, q = (
        each.take(slice(None, None, min(17, len(each.rows) // 1000) | 1)) for each in (program.p, program.q)
    )
    thinned = replace(program, p=p, q=q)
    run = _Newton(thinned, _first_guess(thinned, form), form)
    with blas_threads_for(thinned.entries), suppress(FloatingPointError):
        if program.trims:
            run.approach(_APPROACH_STEPS)
        else:
            run.finish(4, show=False)
    return zero if run.has_escaped else run.point.delta


class _Newton:
    def __init__(self, program: Program, start: Array, form: ConicForm | None) -> None:
        self.program, self.R, self.terms = program, cast(Separable, program.R), None
        if form is not None:
            from .terms import Terms

            self.terms = Terms(form, start, program.spread)
        self.damping = _WARM_DAMPING if start.any() else _COLD_DAMPING
        self.point = program.at(start if self.terms is None else self.terms.x[: len(start)])
        self.trace = [(self.point.delta, self.value)]
        self.sides = [SideState(scores) for scores in self.point.sides]
        self.working = (self.R.kinks == 0) | (self.R.norms(start) != 0) | (form is not None)
        self.from_zero = not start.any()

    def both(self) -> Iterator[tuple[SideState, Scores]]:
        return zip(self.sides, self.point.sides, strict=True)

    @property
    def value(self) -> float:
        custom = 0 if self.terms is None else self.terms.form.value(self.terms.x) + self.terms.form.offset
        return self.point.value - custom

    @property
    def singles(self) -> int:
        """How many rows near a threshold get a hinge of their own. Up to d + 1 end up on the thresholds."""
        free = int(np.count_nonzero((self.point.delta != 0) | (self.R.kinks == 0)))
        return (30 + 4 * free) // len(self.sides)

    @property
    def _first_reach(self) -> float:
        """In spreads. The model at δ = 0 knows nothing of a fixed threshold, so few scores should get that far."""
        return min([1.0, *(_SHORT_OF * t0 for _, t0 in self.program.rules if t0 is not None and t0 > 0)])

    @property
    def has_escaped(self) -> bool:
        if self.terms is None:
            return escapes(self.point)
        return bool(np.abs(self.point.delta * self.program.spread).max() > _RUN_OFF) and escapes(self.point)

    def approach(self, steps: int) -> None:
        """Newton steps on the trimmed sums as if they were smooth, until few rows change sides."""
        for _ in range(steps if self.program.trims else 0):
            before, singles = self.point, self.singles
            for side, scores in self.both():
                side.sort(scores)
            gradient = self._gradient()
            columns = self._admit_columns(gradient)
            few_rows = all(len(side.masses) <= 2 * singles for side in self.program.sides if side.trims)
            if len(columns) == 0 or self.has_escaped or few_rows:
                return
            hessian = self._hessian(columns)
            for side, scores in () if self.from_zero else self.both():
                hessian += side.kink_curvature(scores, columns, singles)
            step = StepModel(before, columns, hessian, self.damping, gradient, self.terms).step([])
            if self.from_zero:  # δ = 0 is one great kink, which a line search might never leave
                length = 1 / max(
                    1, float(np.linalg.norm(step.delta * self.program.spread)) / self._first_reach
                )
                self._move(self.program.at(before.delta + length * step.delta), length)
                length, self.from_zero = 1, False
            else:
                length = self._move(*line_search(before, step.delta, step.gain, cost=step.cost))
            crossed = max(
                np.count_nonzero((was.own > was.threshold) != (now.own > now.threshold))
                for was, now in zip(before.sides, self.point.sides, strict=True)
            )
            if (
                length < _BLOCKED
                or (crossed < self.singles / 2 and step.gain < _NEAR)
                or not self.point.delta.any()
            ):
                return

    def finish(self, steps: int, show: bool, stationary: float = STATIONARY) -> Status:
        """Newton steps with exact kinks, until the weights make δ stationary."""
        self.from_zero = False
        for side, scores in self.both():
            side.pool(scores, self.point.delta, self.singles)
        exact = (
            not self.program.trims and self.terms is None
        )  # whether the weights satisfy (20) at the current δ
        idle_steps, least_residual = 0, np.inf
        for _ in with_progress(iter(range(steps)), "Newton steps", show=show):
            value, gradient, width = self.value, self._gradient(), self.working.sum()
            if self.has_escaped:
                return Status.ESCAPED
            residual = self._residual(gradient).max() if exact else np.inf
            if residual <= stationary:
                return Status.CONVERGED
            if idle_steps >= 3:
                return Status.STALLED
            columns = self._admit_columns(gradient)
            step, ahead = self._exact_step(columns)
            if self._adopt(step, ahead):  # the model was too coarse, so its step is only worth a try
                exact = False
                if self._is_enough(step, ahead):
                    self._move(ahead, 1.0)
                continue
            length = self._move(*line_search(self.point, step.delta, step.gain, ahead, step.cost))
            trimming = (side for side in self.sides if side.groups)
            exact = length == 1 and not any(map(SideState.is_bent, trimming, self._bends(step, ahead)))
            gained = self.value - value > _NO_GAIN * (1 + abs(value))
            progressed = gained or len(columns) > width or residual < least_residual / 2
            idle_steps = 0 if progressed else idle_steps + 1
            least_residual = min(least_residual, residual)
        return Status.OUT_OF_STEPS

    def _exact_step(self, columns: Indices) -> tuple[Step, Point]:
        """The step with the groups' kinks kept, and where it ends."""
        pull = sum(
            (side.gradient(scores) for side, scores in self.both() if not side.groups), 0 * self.point.delta
        )
        hinged = [Hinged(scores, side.groups, side.fractions) for side, scores in self.both() if side.groups]
        model = StepModel(self.point, columns, self._hessian(columns), self.damping, pull, self.terms)
        step = model.step(hinged)
        ahead = self.program.at(self.point.delta + step.delta)
        if self.terms is None and any(bends := self._bends(step, ahead)) and not self._is_enough(step, ahead):
            # A fixed threshold bends away from the rows tied on it. Allowing for that saves many short steps.
            bent = [
                replace(side, guess=f, bend=b)
                for side, f, b in zip(hinged, step.fractions, bends, strict=True)
            ]
            second = replace(model.step(bent), gain=step.gain)
            if self._is_enough(second, further := self.program.at(self.point.delta + second.delta)):
                return second, further
        return step, ahead

    def _bends(self, step: Step, ahead: Point) -> list[float]:
        """For each side that trims, how far a fixed threshold ends above where the model put it."""
        bends = []
        for scores, threshold in zip((s for s in ahead.sides if s.side.trims), step.thresholds, strict=True):
            bend = scores.threshold - threshold
            bends.append(
                bend if scores.side.t0 is not None and bend > _STRAIGHT * (1 + abs(threshold)) else 0.0
            )
        return bends

    def _is_enough(self, step: Step, ahead: Point) -> bool:
        return ahead.value - (step.cost or 0) > self.point.value + ENOUGH * step.gain

    def _adopt(self, step: Step, ahead: Point) -> bool:
        """Take the step's weights, and say whether any group had to split."""
        trimming = (
            (side, scores) for side, scores in zip(self.sides, ahead.sides, strict=True) if side.groups
        )
        tied, split = _TIED if self.terms is None else _CONIC_TIED, False
        for (side, scores), threshold, fractions in zip(
            trimming, step.thresholds, step.fractions, strict=True
        ):
            split |= side.adopt(fractions, scores.own - threshold, tied)
        return split

    def _move(self, point: Point, length: float) -> float:
        self.point = point
        if self.terms is not None:
            self.terms.move(point.delta, length)
        self.trace.append((point.delta, self.value))
        self.damping *= _EASING if length >= 1 or self.from_zero else 3 / max(length, _EASING)
        self.damping = min(max(self.damping, _LEAST_DAMPING), 1)
        return length

    def _gradient(self) -> Array:
        return reduce(add, (side.gradient(scores) for side, scores in self.both()))

    def _hessian(self, columns: Indices) -> Array:
        self.program.require_room(len(columns), len(columns))
        return reduce(add, (side.hessian(scores, self.point.delta, columns) for side, scores in self.both()))

    def _residual(self, gradient: Array) -> Array:
        """Each column's distance from stationarity, in units of its spread."""
        delta, units = self.point.delta, self.program.nominal_mass * self.program.spread
        if self.terms is not None:  # an interior point leaves a little where the kinks of R would have 0
            gradient = gradient - self.terms.slope[: len(delta)]
            delta = delta * (np.abs(delta) * self.program.spread > _CONIC_TIED)
        return self.R.distance(gradient, delta) / units

    def _admit_columns(self, gradient: Array) -> Indices:
        """Add the zero coefficients that most want to move, at most doubling the non-zero ones."""
        if not self.working.all():
            wants = np.where(self.working, 0, self._residual(gradient))
            count = min(np.count_nonzero(wants > STATIONARY), max(30, np.count_nonzero(self.point.delta)))
            if len(wants) <= _WIDEST and self.R.newton_model(gradient)[1].all() and np.mean(wants > 0) > 0.5:
                count = len(
                    wants
                )  # a dense elastic net; on a few columns, δ would run far out and have to come back
            self.working[np.argsort(-wants)[:count]] = True
            self.working = self.R.norms(1.0 * self.working) > 0  # whole blocks
        return np.flatnonzero(self.working)
