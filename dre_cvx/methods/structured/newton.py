"""The loop: replace log N by its quadratic model, keep the kinks exact, solve that, and search the line.

Far from the optimum, the many kinks of the trimmed sum act like curvature, and `approach` treats them so. Near
it, `finish` keeps the few that matter. Under L1, both work on the columns that are non-zero or want to be.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Any, cast

import numpy as np

from ..._utils import Array, Indices, Mask, counted, tuned_for, with_progress
from ...conic import ConicForm, Status, Witness
from ...objective import Point, Program, Rule, Scores
from ...penalties import Separable, split
from ..conditioning import Walls, has_sentinels, reduce
from ..history import Round
from ..proposals import Candidate, Options
from ..sentinels import behind_walls
from .first_order import proximal_ascent
from .step import Groups, Step, StepModel, kink_curvature
from .terms import Terms

_MOST_STEPS, _APPROACH_STEPS = 300, 12
_MOST_CONIC_STEPS = 40  # after which the whole conic model is the better bet
_STATIONARY = 5e-10  # in spreads; far below the oracle's tolerance, as a Newton step costs little
_POLISHED = 1e-14  # likewise, where the objective may be flat
_NO_GAIN, _ROUNDING = 1e-15, 1e-14  # of the objective, and of its terms
_TIED, _CONIC_TIED = 1e-10, 1e-8  # a margin that the step's solver cannot tell from 0
_NO_MASS, _CLEARANCE = 1e-7, 3e-4  # weights that only the damping needs, and a margin in log-ratio
_STRAIGHT = 1e-12  # of a threshold: a bend that costs the objective only rounding
_SHORT_OF = 0.4  # of a fixed threshold
_RISING = 1e-9  # a far slope, relative to the scores, that is not rounding
_FAR_OUT, _RUN_OFF = 10, 1e4  # log-ratios per spread: worth a test for escape, and too much for custom terms
_ENOUGH = 0.1  # of the gain that the model promises, for a step to be taken (Armijo's rule)
_SHORTEN, _SHORTEST, _LONGEST = 0.3, 1e-12, 1e3  # step lengths
_NEAR, _BLOCKED = 1e-2, 0.05  # a gain and a step length at which the kinks stop acting like curvature
_COLD_DAMPING, _WARM_DAMPING, _LEAST_DAMPING = 1e-4, 1e-7, 1e-13  # in squared spreads
_EASING = 0.03  # of the damping, after a full step
_STALE, _VERY_STALE = 0.025, 0.65  # relative changes in the rows' curvatures
_CHEAP = 50_000  # products, for a Hessian to cost less than the steps that a stale one adds
_MANY_ROWS = 40_000  # from here on, a seventeenth of the rows gives the starting point
_ADMITTED, _WIDEST = 15, 3000  # columns at once: the fewest, and the most


def structured(program: Program, options: Options, stationary: float = _STATIONARY) -> Iterator[Candidate]:
    """From any start that was given, and then from none."""
    if options.start is not None:
        yield _solved(program, options, stationary)
    yield _solved(program, replace(options, start=None), stationary)


def polish(program: Program, delta: Array) -> Candidate:
    """Newton's method from δ, in the origin and the units of the rows that carry weight there."""
    return _solved(program, Options(start=delta, progress=False), _POLISHED, near=delta)


def _solved(program: Program, options: Options, stationary: float, near: Array | None = None) -> Candidate:
    built_in, custom = split(program.R, len(program.spread))
    if custom is not None and custom.form is None:
        return Candidate(None, Status.FAILED, "the custom terms are too large")
    rotatable = np.full(len(program.spread), custom is None)
    condition = behind_walls if has_sentinels(program) else reduce
    conditioned = condition(replace(program, R=built_in), rotatable, near)
    form = None if custom is None else cast(ConicForm, custom.form).rescaled(conditioned.scale)
    run_off = _RUN_OFF if near is None else np.inf  # the oracle has looked for a ray before any polish
    task = _Task(conditioned.program, conditioned.walls, form, stationary, options.progress, run_off)
    start = None if options.start is None else conditioned.from_user(options.start)
    try:
        run = _maximise(task, start, options.max_iter)
    except FloatingPointError:
        return Candidate(None, Status.FAILED)
    if program.rules[0].t0 is not None and sum(run.kept_masses()) <= _NO_MASS and run.point.delta.any():
        run.clear_the_thresholds()
    delta, weights = conditioned.restored(run.point.delta, run.weights(), run.forces)
    witness = Witness(delta, weights, delta, np.zeros(0))
    if run.terms is not None:
        witness = replace(witness, x=np.append(delta, run.terms.x[len(delta) :]), y=run.terms.y)
    rounds = [Round(conditioned.to_user(beta), value) for beta, value in run.trace]
    detail = f"stopped after {counted(len(rounds) - 1, 'step')}" if run.status is Status.OUT_OF_STEPS else ""
    return Candidate(delta, run.status, detail, witness, rounds=rounds)


@dataclass(frozen=True)
class _Task:
    """Maximise a program whose R is built in, less the terms of any `form`, within any `walls`."""

    program: Program
    walls: Walls | None
    form: ConicForm | None
    stationary: float
    show: bool
    run_off: float


def _maximise(task: _Task, start: Array | None = None, steps: int | None = None) -> "_Newton":
    """The finished run. Raise FloatingPointError if it cannot even start."""
    program, steps = task.program, steps or (_MOST_STEPS if task.form is None else _MOST_CONIC_STEPS)
    with tuned_for(program.entries), np.errstate(all="ignore"):  # a step that overflows is rejected
        start = _first_guess(task) if start is None else start
        if program.is_sparse and not (program.trims or task.form or task.walls):
            start = proximal_ascent(program, start, task.stationary, _escapes)
        run = _Newton(task, start)
        with suppress(FloatingPointError):
            run.approach(min(steps - 1, _APPROACH_STEPS))
        run.pool()
        with suppress(FloatingPointError):
            run.status = run.finish(steps + 1 - len(run.trace))
    return run


def _first_guess(task: _Task) -> Array:
    """A few of many rows give it; but they would miss the rare columns of sparse data."""
    program, zero = task.program, np.zeros(len(task.program.spread))
    if len(program.P) + len(program.Q) < _MANY_ROWS or program.is_sparse:
        return zero
    # An odd stride does not fall into step with rows that alternate.
    p, q = (each.take(slice(None, None, min(17, len(each.masses) // 1000) | 1)) for each in program.pair)
    rough = replace(task, program=replace(program, p=p, q=q), stationary=_NEAR / 10)
    run = _maximise(rough, steps=_APPROACH_STEPS)
    return run.point.delta if run.status is Status.CONVERGED else zero


def _escapes(point: Point) -> bool:
    """Whether the objective grows without bound along δ itself. A fixed threshold caps its side's term."""
    program, far_value = point.program, 0.0
    if any(rule.t0 is not None for rule in program.rules):
        return False
    for scores in point.sides:
        far_normaliser = program.divergence.far_slope(scores.reference, scores.side.reference.masses)
        far_value += scores.value - scores.side.nu * (far_normaliser - scores.log_normaliser)
    far_penalty = cast(Separable, program.R).far_slope(point.delta)
    return bool(far_value - far_penalty > _RISING * (np.abs(point.delta) @ program.spread))


class _Newton:
    """One run. Its `trace` holds δ and the objective after each step."""

    def __init__(self, task: _Task, start: Array) -> None:
        self.task, self.program, self.R = task, task.program, cast(Separable, task.program.R)
        self.terms = None if task.form is None else Terms(task.form, start, self.program.spread)
        self.point = self.program.at(start if self.terms is None else self.terms.x[: len(start)])
        self.damping = _WARM_DAMPING if start.any() else _COLD_DAMPING
        self.working = self._in_use()
        self.forces, self.groups = np.zeros(len(task.walls.offsets) if task.walls else 0), dict[int, Groups]()
        self._hessians: list[Any] = [(None, (), None)] * len(self.point.sides)
        self._steps = with_progress(count(), "Newton steps", show=task.show)
        self.status, self.trace = Status.FAILED, [(self.point.delta, self.value)]

    @property
    def value(self) -> float:
        return self.point.value - (0 if self.terms is None else self.terms.value)

    def weights(self) -> list[Array]:
        """Only a kinked side has `groups`. Any other's weights follow from δ."""
        return [self.groups.get(k, scores).weights() for k, scores in enumerate(self.point.sides)]

    def kept_masses(self) -> list[float]:
        sides = enumerate(self.point.sides)
        return [self.groups[k].kept_mass if k in self.groups else each.weights().sum() for k, each in sides]

    @property
    def singles(self) -> int:
        """How many rows near a threshold get a hinge of their own. Up to d + 1 end up on the thresholds."""
        free = int(np.count_nonzero((self.point.delta != 0) | (self.R.kinks == 0)))
        return (30 + 4 * free) // len(self.point.sides)

    @property
    def has_escaped(self) -> bool:
        reach = float(np.abs(self.point.delta) @ self.program.spread)
        return reach > (_FAR_OUT if self.terms is None else self.task.run_off) and _escapes(self.point)

    def approach(self, steps: int) -> None:
        """Steps on the trimmed sums as if they were smooth, until few rows change sides."""
        from_zero = self.damping == _COLD_DAMPING
        kinked = [side for side in self.program.sides if side.is_kinked]
        for _ in islice(self._steps, steps):
            before, singles = self.point, self.singles
            few_rows = all(len(side.masses) <= 2 * singles for side in kinked)
            if (few_rows and not (from_zero and kinked)) or self.has_escaped:
                return
            weights = [scores.weights() for scores in before.sides]
            masses = [float(w.sum()) for w in weights]
            gradient = sum(map(Scores.gradient, before.sides, weights), 0 * before.delta)
            if len(columns := self._admit_columns(gradient)) == 0:
                return
            hessian = self._hessian(columns, masses, _VERY_STALE)
            for scores, mass in zip(before.sides, masses, strict=True):
                if scores.side.is_kinked and not from_zero:
                    hessian += kink_curvature(scores, mass, columns, singles)
            step = self._model(columns, gradient, hessian, []).step([])
            self.forces = step.forces
            length, from_zero = self._leave_zero(step) if from_zero else self._search(step), False
            crossed = max(
                np.count_nonzero((was.own > was.threshold) != (now.own > now.threshold))
                for was, now in zip(before.sides, self.point.sides, strict=True)
            )
            has_arrived = crossed < self.singles / 2 and step.gain < _NEAR
            if has_arrived or length < _BLOCKED or not self.point.delta.any():
                return

    def pool(self) -> None:
        kinked = ((k, scores) for k, scores in enumerate(self.point.sides) if scores.side.is_kinked)
        self.working = self._in_use()
        self.groups = {k: Groups(scores, self.point.delta, self.singles) for k, scores in kinked}

    def finish(self, steps: int) -> Status:
        """Steps with exact kinks, until the weights make δ stationary."""
        weights_fit = not (self.groups or self.terms or self.task.walls)  # at this δ, as (20) asks
        idle_steps, least_residual = 0, np.inf
        for _ in islice(self._steps, steps):
            value, width = self.value, self.working.sum()
            smooth = (scores for scores in self.point.sides if not scores.side.is_kinked)
            pull = sum(map(Scores.gradient, smooth), np.zeros(len(self.working)))
            gradient = pull + sum(groups.gradient(scores) for scores, groups in self._trimming(self.point))
            residual = self._residual(gradient).max() if weights_fit else np.inf
            if self.has_escaped:
                return Status.ESCAPED
            if residual <= self.task.stationary:
                return Status.CONVERGED
            if idle_steps >= 3:
                return Status.STALLED
            columns = self._admit_columns(gradient)
            hessian = self._hessian(columns, self.kept_masses(), _STALE)
            step, ahead = self._exact_step(self._model(columns, pull, hessian, self._trimming(self.point)))
            if self._adopt(step, ahead):  # the model was too coarse, so its step is only worth a try
                weights_fit = False
                if self._gains_enough(step, ahead):
                    self._move(ahead, 1.0)
                continue
            weights_fit = self._search(step, ahead) == 1 and not any(self._bends(step, ahead))
            gained = self.value - value > _NO_GAIN * (1 + abs(value))
            progressed = gained or len(columns) > width or residual < least_residual / 2
            idle_steps = 0 if progressed else idle_steps + 1
            least_residual = min(least_residual, residual)
        return Status.OUT_OF_STEPS

    def clear_the_thresholds(self) -> None:
        """Where no row has a loss, rounding can confirm that only at a δ which clears the fixed thresholds well."""
        higher = tuple(Rule(t0=cast(float, rule.t0) + _CLEARANCE) for rule in self.program.rules)
        task = replace(self.task, program=replace(self.program, rules=higher))
        with suppress(FloatingPointError):
            clear = _maximise(task, self.point.delta)
            point = self.program.at(clear.point.delta)
            has_loss = any(scores.value < 0 for scores in point.sides)
            if not has_loss and point.value >= self.point.value - _NO_GAIN:
                self.point, self.terms, self.forces = point, clear.terms, 0 * self.forces
                if self.terms is not None:
                    self.terms.y[np.abs(self.terms.y) <= _NO_MASS] = 0
                self.trace.append((point.delta, self.value))
                self.pool()

    def _trimming(self, point: Point) -> list[tuple[Scores, Groups]]:
        return [(point.sides[k], groups) for k, groups in self.groups.items()]

    def _model(self, columns: Indices, pull: Array, hessian: Array, grouped: list) -> StepModel:
        limits = self.task.walls, self.forces, self.terms
        return StepModel(self.point, columns, pull, hessian, grouped, self.damping, *limits)

    def _exact_step(self, model: StepModel) -> tuple[Step, Point]:
        """And where it ends. A fixed threshold bends away from its tied rows, and a second try allows for that."""
        step = model.step([0.0] * len(model.grouped))
        ahead = self.program.at(self.point.delta + step.change)
        bends = self._bends(step, ahead)
        if any(bends) and self.terms is None and not self._gains_enough(step, ahead):
            second = model.step(bends)._replace(gain=step.gain)
            if self._gains_enough(second, further := self.program.at(self.point.delta + second.change)):
                return second, further
        return step, ahead

    def _bends(self, step: Step, ahead: Point) -> list[float]:
        """For each kinked side, how far a fixed threshold ends above where the step put it."""
        bends = []
        for (scores, _), expected in zip(self._trimming(ahead), step.thresholds, strict=True):
            bend = scores.threshold - expected
            matters = scores.side.t0 is not None and bend > _STRAIGHT * (1 + abs(expected))
            bends.append(bend if matters else 0.0)
        return bends

    def _gains_enough(self, step: Step, ahead: Point) -> bool:
        return ahead.value - step.cost > self.point.value + _ENOUGH * step.gain

    def _adopt(self, step: Step, ahead: Point) -> bool:
        """Take the step's weights, and say whether any group had to split."""
        self.forces = step.forces
        tied, has_split = _TIED if self.terms is None else _CONIC_TIED, False
        for k, (scores, groups) in enumerate(self._trimming(ahead)):
            has_split |= groups.adopt(step.fractions[k], scores.own - step.thresholds[k], tied)
        return has_split

    def _leave_zero(self, step: Step) -> float:
        """δ = 0 is one great kink, which a line search might never leave. So go a spread, or short of any t0."""
        reach = min([1.0, *(_SHORT_OF * t0 for _, t0 in self.program.rules if t0 is not None and t0 > 0)])
        longest = 1 / max(1, float(np.linalg.norm(step.change * self.program.spread)) / reach)
        for length in (longest, _SHORTEN * longest):  # the kink may cost a little, but a pole costs much
            ahead = self.program.at(self.point.delta + length * step.change)
            if ahead.value > self.point.value - _ENOUGH * length * step.gain:
                break
        self._move(ahead, length)
        self.damping = _EASING * _COLD_DAMPING
        return 1.0

    def _search(self, step: Step, ahead: Point | None = None) -> float:
        """Move along the step as far as it gains enough. A part of it has at most that part of its cost."""
        start, wanted = self.point, _ENOUGH * step.gain + step.cost
        sizes = sum(abs(scores.value + scores.side.nu * scores.log_normaliser) for scores in start.sides)
        noise = _ROUNDING * (1 + sizes + abs(start.value))
        point, length = ahead or self.program.at(start.delta + step.change), 1.0
        while length and not point.value >= start.value + length * wanted - noise:
            length = length * _SHORTEN if length > _SHORTEST else 0.0
            point = self.program.at(start.delta + length * step.change) if length else start
        # Far more than promised means that the curvature is falling away, as in an exponential tail.
        is_free = not (self.terms or self.task.walls)
        may_go_on = is_free and point.value - start.value > 1.2 * step.gain > _LONGEST * noise
        while may_go_on and 1 <= length < _LONGEST:
            further = self.program.at(start.delta + 2 * length * step.change)
            if may_go_on := further.value > point.value + noise:
                point, length = further, 2 * length
        self._move(point, length)
        return length

    def _move(self, point: Point, length: float) -> None:
        self.point = point
        if self.terms is not None:
            self.terms.move(point.delta, length)
        self.trace.append((point.delta, self.value))
        self.damping *= _EASING if length >= 1 else 3 / max(length, _EASING)
        self.damping = min(max(self.damping, _LEAST_DAMPING), 1)

    def _hessian(self, columns: Indices, masses: list[float], stale: float) -> Array:
        """A pass over the rows is saved while their curvatures stay within `stale` of those at the last one."""
        self.program.require_room(len(columns), len(columns))
        total = np.zeros((len(columns), len(columns)))
        for k, (scores, mass) in enumerate(zip(self.point.sides, masses, strict=True)):
            (then, those, hessian), now = self._hessians[k], scores.curvatures
            is_worth_saving = len(now) * len(columns) ** 2 > _CHEAP and np.array_equal(those, columns)
            if not is_worth_saving or (abs(now - then) > stale * np.minimum(now, then)).any():
                then, those, hessian = self._hessians[k] = now, columns, scores.hessian(columns)
            total += mass * hessian
            if scores.smooth:
                total += scores.trimming_hessian(scores.side.rows, scores.densities, columns)
        return total

    def _residual(self, gradient: Array) -> Array:
        """Each column's distance from stationarity, in units of its spread."""
        delta = self.point.delta
        if self.task.walls:
            gradient = gradient + self.forces @ self.task.walls.normals
        if self.terms is not None:  # an interior point leaves a little where the kinks of R would have 0
            gradient = gradient - self.terms.slope[: len(delta)]
            delta = delta * (np.abs(delta) * self.program.spread > _CONIC_TIED)
        return self.R.distance(gradient, delta) / (self.program.nominal_mass * self.program.spread)

    def _in_use(self) -> Mask:
        return (self.R.kinks == 0) | (self.R.norms(self.point.delta) != 0) | (self.terms is not None)

    def _admit_columns(self, gradient: Array) -> Indices:
        """The coefficients that are not 0, and as many again of those that most want to move."""
        if not self.groups:  # with exact kinks, a column at 0 may be what holds the tied rows' weights
            self.working = self._in_use()
        if not self.working.all():
            wants = np.where(self.working, 0, self._residual(gradient))
            most = max(_ADMITTED, np.count_nonzero(self.point.delta))
            new = min(np.count_nonzero(wants > _STATIONARY), most)
            # On a few of its columns, a dense elastic net would run far out and have to come back.
            is_dense = self.R.curvatures.all() and np.mean(self.working | (wants > 0)) > 0.5
            if is_dense and len(wants) <= _WIDEST:
                new = len(wants)
            self.working[np.argsort(-wants)[:new]] = True
            self.working = self.R.norms(1.0 * self.working) > 0  # whole blocks
        return self.working.nonzero()[0]
