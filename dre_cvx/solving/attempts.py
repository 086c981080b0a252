"""Run the methods, have the oracle judge each candidate, and never return a bad one silently."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .._utils import Array, as_number, tuned_for
from ..conic import Status, Witness
from ..errors import NotCertifiedError, NotCertifiedWarning, TooLargeError, warn
from ..kkt import Certificate, Overflow, Ray, Statement, examine, find_ray, statement_of
from ..methods import METHODS, Attempt, Candidate, History, Method, Options
from ..methods.structured import far_variables, polish, structured, variables_at
from ..objective import Program
from ..penalties import Separable, split
from ..problems import Problem
from ..results import Solution, no_maximiser
from ..watching import watched

MAX_CONIC_SIZE = 10_000_000
_WIDE, _ROWS_A_COLUMN = 50, 5
_NEWTON_NOISE, _CONIC_NOISE = 1e-11, 1e-6  # in log-ratio: what a method leaves of a coefficient that is 0
_FINISHED = {Status.OPTIMAL, Status.INACCURATE, Status.CONVERGED, Status.STALLED}


def certified(
    problem: Problem,
    method: str = "auto",
    options: Options | None = None,
    tol: float = 1e-6,
    max_conic_size: float = MAX_CONIC_SIZE,
) -> Solution:
    """`solve` for the package's own loops: the same proof, without the advice about the data."""
    program, options = problem.program, options or Options()
    limited = bool(options.max_iter or options.solver_options)  # by the user, so no polish goes further
    _require_room(program)
    with tuned_for(program.entries), np.errstate(all="ignore"):  # the oracle rejects NaN
        trial = _Trial(problem, tol)
        for used in _affordable(_plan(program, method, options), program, max_conic_size):
            may_polish = used.exact
            for candidate in used.run(program, options):
                if solution := trial.judged(used, candidate):
                    return solution
                if len(trial.attempts) == 1:
                    trial.raise_if_unbounded([candidate.delta])
                was_stopped = limited and candidate.status is Status.OUT_OF_STEPS
                if may_polish and candidate.delta is not None and not was_stopped:
                    may_polish = False  # another would end at about the same point
                    if solution := trial.judged(used, _polished(program, candidate, candidate.delta)):
                        return solution
        if used.exact and not limited:  # where the scales are extreme, no method may have come near
            from_zero = _polished(program, replace(candidate, detail="from δ = 0"), 0 * program.spread)
            if solution := trial.judged(used, from_zero):
                return solution
            free = trial.judge.stated.l2 == 0  # a ray lies in these columns, and the others only hide it
            without_ridge = program.with_rows(program.P * free, program.Q * free)
            trial.raise_if_unbounded([next(structured(without_ridge, Options(progress=False))).delta])
        trial.raise_if_unbounded([solution.delta for solution in trial.rejected])
        return trial.give_up(used, limited)


def require_problem(
    problem: object, caller: str, remedy: str = "Pass one, such as solution.problem."
) -> None:
    if not isinstance(problem, Problem):
        raise TypeError(f"{caller} takes a problem, not {type(problem).__name__}. {remedy}")


def _require_room(program: Program) -> None:
    """Columns with no penalty are worked on together, and so are dense ones under a ridge, in the rows' span."""
    R, d = program.R, len(program.spread)
    free, ridge = map(np.count_nonzero, R.rotatable()) if isinstance(R, Separable) else (0, 0)
    if program.is_sparse:
        program.require_room(int(free), int(free))
    elif free + ridge:
        program.require_room(min(int(free + ridge), len(program.P) + len(program.Q)), d)


def _plan(program: Program, name: str, options: Options) -> list[Method]:
    """The methods to try, in order. Each takes the program, and reads every option that was given."""
    given = {option for option, value in vars(options).items() if value is not None} - {"progress"}
    named = [method for method in METHODS if method.name == name or (name == "auto" and method.automatic)]
    if not (chosen := [method for method in named if method.takes(program)]):
        names = [method.name for method in METHODS if method.takes(program)]
        raise ValueError(f"method takes 'auto' or, for this problem, one of {names}, not {name!r}.")
    if name == "auto":
        given -= {"start"}  # only ever a hint
        rows, d = len(program.P) + len(program.Q), len(program.spread)
        if d > _WIDE and rows < _ROWS_A_COLUMN * d and split(program.R, d)[1] is not None:
            chosen.reverse()  # each of Newton's conic steps would be about as large as the whole model
    if suited := [method for method in chosen if given <= method.options]:
        return suited
    nearest = min(chosen, key=lambda method: len(given - method.options))
    unused = min(given - nearest.options)
    raise ValueError(f"method {nearest.name!r} does not use {unused}; it takes {sorted(nearest.options)}.")


def _affordable(methods: list[Method], program: Program, limit: float) -> list[Method]:
    size = (len(program.P) + len(program.Q)) * (len(program.spread) + 20)
    if size <= as_number(limit, "max_conic_size", "a size > 0", lambda v: v > 0):
        return methods
    if in_numpy := [method for method in methods if "solver" not in method.options]:
        return in_numpy
    raise TooLargeError(
        f"The conic model has size (n_p + n_q)·(d + 20) = {size:,}, over the limit of {limit:,.0f}. Use "
        "method='structured' if it applies, or fewer rows; or raise max_conic_size, at about 200 bytes "
        "of memory for each unit."
    )


def _polished(program: Program, candidate: Candidate, start: Array) -> Candidate:
    """Newton's answer, with the candidate's record."""
    better, detail = polish(program, start), f"{candidate.detail or candidate.status}, then polished"
    return replace(candidate, delta=better.delta, witness=better.witness, detail=detail)


class Judge:
    """The oracle for one problem. A solver supplies evidence, and has no other say."""

    def __init__(self, problem: Problem, tol: float) -> None:
        self.problem, self.program = problem, problem.program
        self.tol = as_number(tol, "tol", "a tolerance in (0, 1)", lambda v: 0 < v < 1)

    @cached_property
    def stated(self) -> Statement:
        return statement_of(self.problem)  # it may copy the rows, so not while the method holds its own copy

    def certificate(
        self, delta: Array, weights: list[Array] | None = None, witness: Witness | None = None
    ) -> Certificate:
        """Where δ does not prove itself, Newton's method finds a `witness`: multipliers, and a better point."""
        if witness is not None:
            return self._examined(delta, weights or witness.weights, witness)
        alone = examine(self.stated, delta, weights, self.tol)
        if alone.ok or alone.ray or (witness := polish(self.program, delta).witness) is None:
            return alone
        helped = self._examined(delta, weights or witness.weights, witness)
        return helped if self.stated.custom or not helped.failed else alone

    def _examined(self, delta: Array, weights: list[Array], witness: Witness) -> Certificate:
        form, spread, x = self.stated.custom, self.stated.spread, None
        if form is not None:
            slope = np.abs(form.slope(witness.x, witness.y)[: len(delta)] / spread).max()
            is_there = np.array_equal(delta, witness.delta)
            x = witness.x if is_there else variables_at(form, delta, spread, slope)
        return examine(self.stated, delta, weights, self.tol, witness, x)

    def ray(self, hints: list[Array]) -> Ray | None:
        form: Any = self.stated.custom  # without one, there is nothing to complete
        return find_ray(self.stated, hints, complete=lambda v: far_variables(form, v, self.stated.spread))


class _Trial:
    """The candidates for one problem, and what the oracle said of each."""

    def __init__(self, problem: Problem, tol: float) -> None:
        self.problem, self.judge = problem, Judge(problem, tol)
        self.attempts, self.statuses, self.rejected = list[Attempt](), list[Status](), list[Solution]()

    def judged(self, method: Method, candidate: Candidate) -> Solution | None:
        """The solution if this candidate is certified. Raise if it shows that there is no maximiser."""
        best, verdict = None, "no answer"
        try:
            if candidate.delta is not None:
                best = self._best_version(candidate.delta, candidate.witness)
                verdict = best[1].verdict
        except Overflow:
            verdict = "the log-ratio overflows"
        solver, settings = (candidate.setup.solver, str(candidate.setup)) if candidate.setup else (None, "")
        said = candidate.detail or str(candidate.status)
        self.attempts.append(Attempt(method.name, solver, settings, said, verdict))
        self.statuses.append(candidate.status)
        if best is None:
            return None
        if best[1].ray:
            raise no_maximiser(self.problem, best[1].ray)
        history = History(tuple(candidate.rounds), candidate.cycle)
        solution = Solution(self.problem, *best, method.name, solver, history, tuple(self.attempts))
        if solution.certificate.ok:
            return watched(solution)
        self.rejected.append(solution)
        return None

    def _best_version(self, delta: Array, witness: Witness | None) -> tuple[Array, Certificate]:
        """δ without its noise if that passes, and otherwise as it is. A sentinel may hold δ near 0."""
        tidy = _without_noise(self.problem.program, delta, _NEWTON_NOISE if witness else _CONIC_NOISE)
        certificate = self.judge.certificate(tidy, witness=witness)
        if certificate.ok or certificate.ray or np.array_equal(tidy, delta):
            return tidy, certificate
        return delta, self.judge.certificate(delta, witness=witness)

    def raise_if_unbounded(self, hints: list[Array | None]) -> None:
        if ray := self.judge.ray([hint for hint in hints if hint is not None]):
            raise no_maximiser(self.problem, ray)

    def give_up(self, method: Method, limited: bool) -> Solution:
        """Return an approximate or unchecked answer with a warning; raise for any other."""
        log = "".join(f"\n  {attempt}" for attempt in self.attempts)
        stated, R = self.judge.stated, self.problem.program.R
        may_not_exist = all(solution.certificate.gap == np.inf for solution in self.rejected)
        if best := min(self.rejected, key=_shortfall, default=None):
            best = replace(best, attempts=tuple(self.attempts))
            is_only_unchecked = _FINISHED & {*self.statuses} and not best.certificate.failed
            may_be_right = stated.custom or stated.unknown or not may_not_exist
            if not method.exact or (is_only_unchecked and may_be_right):
                warn(f"This answer is not certified.{log}", NotCertifiedWarning)
                return watched(best)
        if stated.custom and self.statuses[-1] is Status.INFEASIBLE:
            advice = "The solver finds that no δ satisfies the constraints; check them."
        elif isinstance(R, Separable) and R.curvatures.any():
            advice = "It may help to raise λ, or to tame the features' extreme values, as with a logarithm."
        elif may_not_exist and not limited:
            advice = "Whether a maximiser exists could not be decided; an L2 penalty would make sure of one."
        else:
            advice = "It may help to try another method or solver, or to add an L2 penalty."
        advice = "First leave out max_iter and solver_options. " * limited + advice
        raise NotCertifiedError(f"No answer could be certified. {advice}{log}", best)


def _without_noise(program: Program, delta: Array, noise: float) -> Array:
    """With exact zeros at the penalty's kinks. A coefficient that a strong ridge keeps tiny is no noise."""
    ridge_slopes = np.abs(delta) * getattr(program.R, "curvatures", 0) / program.spread
    tiny = np.abs(delta) * program.spread + ridge_slopes <= noise
    kinked = getattr(program.R, "kinks", np.inf) > 0  # an unknown penalty may have kinks anywhere
    return np.where(tiny & (kinked | tiny.all()), 0.0, delta)


def _shortfall(solution: Solution) -> tuple[float, float]:
    certificate = solution.certificate
    worst = float(np.nan_to_num(np.max(list(certificate.residuals.values())), nan=np.inf))
    return max(worst, certificate.tol), certificate.relative_error
