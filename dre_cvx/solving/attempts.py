"""Run the methods, have the oracle judge each candidate, and never return a bad one silently."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from .._utils import Array, as_number, blas_threads_for
from ..errors import NotCertifiedError, NotCertifiedWarning, TooLargeError, warn
from ..kkt import Certificate, Overflow
from ..methods import Attempt, Candidate, History, Method, Options, Status, plan
from ..objective import Program
from ..problems import Problem
from ..results import Solution, no_maximiser
from ..watching import watched
from .judging import Judge

MAX_CONIC_SIZE = 10_000_000
_EXACT_NOISE, _CONIC_NOISE = 1e-11, 1e-6  # in log-ratio: what a method leaves of a coefficient that is 0
_FINISHED = (Status.OPTIMAL, Status.INACCURATE, Status.CONVERGED, Status.STALLED)
_MOST_POLISHES = 2  # they all end at about the same point
_NO_BETTER = 1e-9  # a conic solver's accuracy in the objective


def certified(
    problem: Problem,
    method: str = "auto",
    options: Options | None = None,
    tol: float = 1e-6,
    max_conic_size: float = MAX_CONIC_SIZE,
) -> Solution:
    """`solve` for the package's own loops: the same proof, without the advice about the data."""
    options = options or Options()
    _require_room(problem.program)
    with blas_threads_for(problem.program.entries), np.errstate(all="ignore"):  # the oracle rejects NaN
        trial = _Trial(Judge(problem, tol), limited=bool(options.max_iter or options.solver_options))
        for used, candidate in _candidates(problem.program, method, options, max_conic_size):
            if solution := trial.consider(used, candidate):
                return solution
        if used.exact and not trial.limited:  # where the scales are extreme, no method may have come near
            zero = np.zeros(len(problem.spread))
            if solution := trial.polished(used, replace(candidate, delta=zero, detail="from δ = 0")):
                return solution
        trial.raise_if_unbounded([solution.delta for solution in trial.rejected])
        return trial.give_up(used)


def _require_room(program: Program) -> None:
    """Columns with no penalty are worked on together, and so are dense ones under a ridge, in the rows' span."""
    rows, d, R = len(program.P) + len(program.Q), len(program.spread), program.R
    free, ridge = (int(each.sum()) for each in R.rotatable()) if hasattr(R, "rotatable") else (0, 0)
    if program.is_sparse:
        program.require_room(free, free)
    elif (together := free + ridge) > 0:
        program.require_room(min(together, rows), d)


class _Trial:
    """The candidates for one problem, and what the oracle said of each."""

    def __init__(self, judge: Judge, limited: bool) -> None:
        self.judge, self.problem = judge, judge.problem
        self.limited = limited  # by the user, so that a method which stops short is not helped along
        self.attempts: list[Attempt] = []
        self.rejected: list[Solution] = []
        self.statuses: list[Status] = []
        self.polishes = Counter[str]()  # by method

    def consider(self, method: Method, candidate: Candidate) -> Solution | None:
        """The solution if this candidate is certified, as it is or polished. Raise if there is no maximiser."""
        self.statuses.append(candidate.status)
        first, hints = len(self.statuses) == 1, [] if candidate.delta is None else [candidate.delta]
        stopped = self.limited and candidate.status is Status.OUT_OF_STEPS
        to_polish = (
            bool(hints) and method.exact and not stopped and self.polishes[method.name] < _MOST_POLISHES
        )
        # Custom terms need the polish's multipliers anyway.
        at_once = to_polish and self.judge.stated.custom and not candidate.witness
        at_once = at_once and candidate.status is not Status.UNBOUNDED
        if not hints:
            self._record(method, candidate, "no answer")
        elif solution := self.polished(method, candidate) if at_once else self._solution(method, candidate):
            return solution
        if first:
            self.raise_if_unbounded(hints)
        return self.polished(method, candidate) if to_polish and not at_once else None

    def polished(self, method: Method, candidate: Candidate) -> Solution | None:
        self.polishes[method.name] += 1
        said = replace(candidate, detail=f"{candidate.detail or candidate.status}, then polished")
        second = self.polishes[method.name] == 2
        if (witness := self.judge.polish(cast(Array, candidate.delta), interior=second)) is None:
            self._record(method, said, "no answer")
            return None
        better = replace(
            said, delta=witness.delta, weights=witness.weights, exact_weights=True, witness=witness
        )
        return self._solution(method, better)

    def raise_if_unbounded(self, hints: list[Array]) -> None:
        if ray := self.judge.ray(hints):
            raise no_maximiser(self.problem, ray)

    def _record(self, method: Method, candidate: Candidate, verdict: str) -> None:
        said = candidate.detail or str(candidate.status)
        solver, settings = (candidate.setup.solver, str(candidate.setup)) if candidate.setup else (None, "")
        self.attempts.append(Attempt(method.name, solver, settings, said, verdict))

    def _solution(self, method: Method, candidate: Candidate) -> Solution | None:
        try:
            delta, certificate = _best_version(self.judge, candidate)
        except Overflow:
            self._record(method, candidate, "the log-ratio overflows")
            return None
        if certificate.ray:
            raise no_maximiser(self.problem, certificate.ray)
        self._record(method, candidate, certificate.verdict)
        history = History(tuple(candidate.rounds), candidate.cycle)
        solution = Solution(
            self.problem,
            delta,
            certificate,
            method.name,
            self.attempts[-1].solver,
            history,
            tuple(self.attempts),
        )
        if certificate.ok:
            return watched(solution)
        self.rejected.append(solution)
        return None

    def give_up(self, method: Method) -> Solution:
        """Return an approximate or unchecked answer with a warning; raise for any other."""
        log = "".join(f"\n  {attempt}" for attempt in self.attempts)
        best = min(self.rejected, key=lambda solution: _shortfall(solution.certificate), default=None)
        stated, undecided = self.judge.stated, True
        if best is not None:
            best = replace(best, attempts=tuple(self.attempts))
            undecided = all(solution.certificate.gap == np.inf for solution in self.rejected)
            only_unchecked = {*_FINISHED} & {*self.statuses} and not best.certificate.failed
            if not method.exact or (only_unchecked and (stated.custom or stated.unknown or not undecided)):
                warn(f"This answer is not certified.{log}", NotCertifiedWarning)
                return watched(best)
        if stated.custom and self.statuses[-1] is Status.INFEASIBLE:
            advice = "The solver finds that no δ satisfies the constraints; check them."
        elif any(np.any(each) for each in getattr(self.problem.program.R, "rotatable", list)()[1:]):
            advice = "It may help to raise λ, or to tame the features' extreme values, as with a logarithm."
        elif undecided and not self.limited:
            advice = "Whether a maximiser exists could not be decided; an L2 penalty would make sure of one."
        else:
            advice = "It may help to try another method or solver, or to add an L2 penalty."
        advice = "First leave out max_iter and solver_options. " * self.limited + advice
        raise NotCertifiedError(f"No answer could be certified. {advice}{log}", best)


def _candidates(
    program: Program, name: str, options: Options, limit: float
) -> Iterator[tuple[Method, Candidate]]:
    size = (len(program.P) + len(program.Q)) * (len(program.spread) + 20)
    limit = as_number(limit, "max_conic_size", "a size > 0", lambda v: v > 0)
    for k, method in enumerate(plan(program, name, options)):
        if "solver" in method.options and size > limit:
            if k > 0:
                return
            raise TooLargeError(
                f"The conic model has size (n_p + n_q)·(d + 20) = {size:,}, over the limit of {limit:,.0f}. Use "
                "method='structured' if it applies, or fewer rows; or raise max_conic_size, at about 200 bytes "
                "of memory for each unit."
            )
        for candidate in method(program, options):
            yield method, candidate


def _best_version(judge: Judge, candidate: Candidate) -> tuple[Array, Certificate]:
    """Certify the tidiest version of a candidate that passes: exact zeros, and exact weights off the threshold."""
    weightings = [None] if candidate.weights is None else [None, candidate.weights]
    if (witness := candidate.witness) is None and judge.stated.custom is not None:
        witness = judge.polish(cast(Array, candidate.delta))
    tried = []
    for delta in _tidied(judge.problem.program, candidate):
        for weights in weightings[::-1] if candidate.exact_weights else weightings:
            certificate = judge.certificate(delta, weights, witness)
            if certificate.ok or certificate.ray or candidate.status is Status.ESCAPED:
                return delta, certificate
            tried.append((delta, certificate))
    return min(tried, key=lambda pair: _shortfall(pair[1]))


def _tidied(program: Program, candidate: Candidate) -> Iterator[Array]:
    """δ = 0 if that is as good, then δ without its noise at the penalty's kinks, then δ as it came."""
    delta = cast(Array, candidate.delta)
    noise = np.abs(delta) * program.spread <= (_EXACT_NOISE if candidate.exact_weights else _CONIC_NOISE)
    kinked = getattr(program.R, "kinks", np.inf) > 0  # an unknown penalty may have kinks anywhere
    tidy = np.where(noise & (kinked | noise.all()), 0.0, delta)
    for k in np.flatnonzero(tidy != delta):  # a sentinel may be what holds it so near to 0
        largest = max(np.abs(program.P[program.a > 0, k]).max(), np.abs(program.Q[program.b > 0, k]).max())
        tidy[k] = delta[k] if abs(delta[k]) * largest > 1 else 0.0
    zero = np.zeros(len(delta))
    if (
        tidy.any()
        and not candidate.exact_weights
        and program.at(zero).value >= program.at(delta).value - _NO_BETTER
    ):
        yield zero
    yield tidy
    if not np.array_equal(tidy, delta):
        yield delta


def _shortfall(certificate: Certificate) -> tuple[float, float]:
    worst = float(np.nan_to_num(np.max(list(certificate.residuals.values())), nan=np.inf))
    return max(worst, certificate.tol), certificate.relative_error
