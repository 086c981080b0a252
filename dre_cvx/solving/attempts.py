"""Run the methods, have the oracle judge each candidate, and never return a bad one silently."""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from .._utils import Array, as_number, blas_threads_for
from ..errors import NotCertifiedError, NotCertifiedWarning, TooLargeError, warn
from ..kkt import Certificate, examine, find_ray
from ..problems import Problem, Program
from ..results import Solution, no_maximiser
from ..solvers import Attempt, Candidate, History, Method, Options, Status, plan

MAX_CONIC_SIZE = 10_000_000
_EXACT_NOISE, _CONIC_NOISE = 1e-12, 1e-6  # in log-ratio: what a method leaves of a coefficient that is 0
_NO_BETTER = 1e-9  # a conic solver's accuracy in the objective


def certified(
    problem: Problem,
    method: str = "auto",
    options: Options | None = None,
    tol: float = 1e-6,
    max_conic_size: float = MAX_CONIC_SIZE,
) -> Solution:
    """`solve` for the package's own loops: the same proof, without the advice about the data."""
    tol = as_number(tol, "tol", "a tolerance in (0, 1)", lambda v: 0 < v < 1)
    attempts: list[Attempt] = []
    statuses: list[Status] = []
    rejected: list[Solution] = []
    with blas_threads_for(problem.program.entries):
        for used, candidate in _candidates(problem.program, method, options or Options(), max_conic_size):
            verdict, hints, ray = "no answer", [], None
            if candidate.delta is not None:
                delta, certificate = _judge(problem, candidate, tol)
                verdict, hints, ray = certificate.verdict, [delta], certificate.ray
            said = candidate.detail or str(candidate.status)
            attempts.append(Attempt(used.name, candidate.solver, candidate.settings, said, verdict))
            statuses.append(candidate.status)
            if candidate.delta is not None:
                history = History(tuple(candidate.rounds), candidate.cycle)
                solution = Solution(
                    problem, delta, certificate, used.name, candidate.solver, history, tuple(attempts)
                )
                if certificate.ok:
                    return solution
                rejected.append(solution)
            if ray := ray or (find_ray(problem, hints) if len(attempts) == 1 else None):
                raise no_maximiser(problem, ray)
            if rejected and not rejected[-1].certificate.failed and candidate.status is Status.OPTIMAL:
                break  # nothing fails, and another solve would be just as impossible to check
    return _give_up(problem, used, rejected, attempts, statuses)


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


def _judge(problem: Problem, candidate: Candidate, tol: float) -> tuple[Array, Certificate]:
    """Certify the tidiest version of a candidate that passes: exact zeros, and exact weights off the threshold."""
    weightings = [None] if candidate.weights is None else [None, candidate.weights]
    tried = []
    for delta in _tidied(problem.program, candidate):
        for weights in weightings[::-1] if candidate.exact_weights else weightings:
            certificate = examine(problem, delta, weights, tol)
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


def _shortfall(certificate: Certificate) -> float:
    return float(np.nan_to_num(np.max(list(certificate.residuals.values())), nan=np.inf))


def _give_up(
    problem: Problem,
    method: Method,
    rejected: list[Solution],
    attempts: list[Attempt],
    statuses: list[Status],
) -> Solution:
    """Return an approximate or unchecked answer with a warning; raise for any other."""
    log = "".join(f"\n  {attempt}" for attempt in attempts)
    best = min(rejected, key=lambda solution: _shortfall(solution.certificate), default=None)
    if best is not None:
        best = replace(best, attempts=tuple(attempts))
        only_unchecked = not best.certificate.failed and {Status.OPTIMAL, Status.INACCURATE} & set(statuses)
        if only_unchecked or not method.exact:
            warn(f"This answer is not certified.{log}", NotCertifiedWarning)
            return best
    custom = not hasattr(problem.program.R, "far_slope")
    if custom and statuses[-1] is Status.INFEASIBLE:
        advice = "The solver finds that no δ satisfies the constraints; check them."
    elif custom and statuses[-1] is Status.UNBOUNDED:
        advice = (
            "The solver finds the custom model unbounded, which the oracle cannot confirm; add an L2 term."
        )
    else:
        advice = "Lift any iteration limit, try another method or solver, or add an L2 penalty."
    raise NotCertifiedError(f"No answer could be certified. {advice}{log}", best)
