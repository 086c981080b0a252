"""`solve`: run a method, have the oracle judge each candidate, and never return a bad one silently."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .diagnostics import concerns
from .errors import DataWarning, NotCertifiedError, NotCertifiedWarning, TooLargeError, warn
from .explanations import no_maximiser
from .history import Attempt, History
from .kkt import Certificate, certify, find_ray
from .problems import Problem, TrimmedProblem
from .samples import Array, as_count, as_number, as_vector
from .solution import Solution
from .solvers import ESCAPED, Candidate, Options
from .threads import blas_threads_for

MAX_CONIC_SIZE = 10_000_000

# Each method's module, which is imported only when needed, and the options that it takes.
_CONIC = {"solver", "solver_options"}
_METHODS = {
    "structured": ("structured", {"max_iter", "start"}),
    "primal": ("conic", _CONIC),
    "dual": ("conic", _CONIC),
    "alternation": ("alternation", _CONIC | {"max_iter", "start"}),
    "plain_alternation": ("alternation", _CONIC | {"max_iter", "start"}),
    "subgradient": ("subgradient", {"max_iter", "start", "step_size"}),
}
_APPROXIMATE = {"plain_alternation", "subgradient"}


def solve(
    problem: Problem,
    method: str = "auto",
    solver: str | None = None,
    *,
    tol: float = 1e-6,
    solver_options: Mapping[str, Any] | None = None,
    max_iter: int | None = None,
    start: ArrayLike | None = None,
    step_size: float | None = None,
    max_conic_size: float = MAX_CONIC_SIZE,
    progress: bool = True,
) -> Solution:
    """Maximise a problem's objective, and certify the answer.

    Parameters
    ----------
    problem : TrimmedProblem, ThresholdProblem or SymmetricProblem
    method : str, default "auto"
        - "structured": Newton's method on NumPy, for the built-in penalties. By far the fastest.
        - "primal": one conic solve of (8). The only method for (7) and (13)-(16).
        - "dual": one conic solve of (9).
        - "alternation": the loop over the weights, around the cvxpy δ-subproblem.
        - "plain_alternation": the same loop without its memory. It cycles; for teaching.
        - "subgradient": the paper's Algorithm 1, which is approximate.
        - "auto": "structured" where it applies and no solver is named; "primal" otherwise, or if that fails.
    solver : str, optional
        A cvxpy solver. By default ECOS, then Clarabel if ECOS is absent or its answer is rejected.
    tol : float, default 1e-6
        The oracle's tolerance.
    solver_options : mapping, optional
        Settings for the cvxpy solver, under its own names. No other solver is then tried.
    max_iter : int, optional
        The most Newton steps (300), alternation rounds (50) or subgradient steps (2000).
    start : array_like, optional
        A δ for those iterative methods to start from.
    step_size : float, optional
        Algorithm 1's step k has size ``step_size / √k`` on standardised columns. The default is 0.5.
    max_conic_size : float, default 1e7
        A cvxpy method is refused if (n_p + n_q)·(d + 20) is larger. The default needs about 2 GB.
    progress : bool, default True
        Show a progress bar for a loop that takes more than two seconds.

    Returns
    -------
    Solution

    Raises
    ------
    UnboundedError
        If there is no maximiser.
    NotCertifiedError
        If the oracle rejects every attempt.
    TooLargeError
        If a conic model would exceed `max_conic_size`.

    Warns
    -----
    NotCertifiedWarning
        If an approximate method stops short, or the oracle cannot check part of a custom model.
    DataWarning
        If a few denominator rows carry most of the normaliser, one sample lacks a category level, or
        every row clears a fixed threshold.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> problem = dre.TrimmedProblem([0, 1, 1, 1, 5], [0, 1], nu=0.8)
    >>> [dre.solve(problem, method).delta.round(4).item() for method in ("structured", "primal", "dual")]
    [1.0986, 1.0986, 1.0986]
    """
    if not isinstance(problem, Problem):
        raise TypeError(
            f"solve takes a problem, not {type(problem).__name__}. For two samples, call dre.fit."
        )
    options = Options(
        solver,
        solver_options,
        None if max_iter is None else as_count(max_iter, "max_iter"),
        None if start is None else as_vector(start, problem.P.shape[1], "start"),
        None
        if step_size is None
        else as_number(step_size, "step_size", "a size > 0", lambda v: 0 < v < np.inf),
        progress,
    )
    solution = certified(problem, method, options, tol, max_conic_size)
    for concern in concerns(problem, solution.delta, solution.weights):
        warn(concern, DataWarning)
    return solution


def certified(
    problem: Problem,
    method: str = "auto",
    options: Options | None = None,
    tol: float = 1e-6,
    max_conic_size: float = MAX_CONIC_SIZE,
) -> Solution:
    """`solve` for the package's own loops: the same proof, without the advice about the data."""
    with blas_threads_for(problem):
        return _first_certified(problem, method, options or Options(), tol, max_conic_size)


def _first_certified(problem: Problem, method: str, options: Options, tol: float, limit: float) -> Solution:
    attempts: list[Attempt] = []
    rejected: list[Solution] = []
    for name, candidate in _candidates(problem, method, options, limit):
        verdict, hints, ray = "no answer", [], None
        if candidate.delta is not None:
            delta, certificate = _judge(problem, candidate, tol)
            verdict, hints, ray = certificate.verdict, [delta], certificate._ray
        attempts.append(Attempt(name, candidate.solver, candidate.settings, candidate.status, verdict))
        if candidate.delta is not None:
            history = History(tuple(candidate.rounds), candidate.cycle)
            solution = Solution(problem, delta, certificate, name, candidate.solver, history, tuple(attempts))
            if certificate.ok:
                return solution
            rejected.append(solution)
        if ray := ray or (find_ray(problem, hints) if len(attempts) == 1 else None):
            raise no_maximiser(problem, ray)
        if rejected and not rejected[-1].certificate.failed and candidate.status == "optimal":
            break  # nothing fails, and another solve would be just as impossible to check
    return _give_up(problem, rejected, attempts)


def _candidates(
    problem: Problem, method: str, options: Options, limit: float
) -> Iterator[tuple[str, Candidate]]:
    size = (len(problem.P) + len(problem.Q)) * (problem.P.shape[1] + 20)
    limit = as_number(limit, "max_conic_size", "a size > 0", lambda v: v > 0)
    for k, name in enumerate(_plan(problem, method, options)):
        module, takes = _METHODS[name]
        if "solver" in takes and size > limit:
            if k > 0:
                return
            raise TooLargeError(
                f"The conic model has size (n_p + n_q)·(d + 20) = {size:,}, over the limit of {limit:,.0f}. Use "
                "method='structured' if it applies, or fewer rows; or raise max_conic_size, at about 200 bytes "
                "of memory for each unit."
            )
        for candidate in getattr(import_module(f".solvers.{module}", __package__), name)(problem, options):
            yield name, candidate


def _plan(problem: Problem, method: str, options: Options) -> list[str]:
    """The methods to try, after checking that they suit the problem and the options."""
    given = {name for name, value in vars(options).items() if value is not None} - {"progress"}
    if not isinstance(problem, TrimmedProblem):
        available = ["primal"]
    elif problem._custom is not None:
        available = ["primal", "alternation", "plain_alternation"]
    else:
        available = list(_METHODS)
    if method == "auto":
        fast = "structured" in available and not given & _CONIC
        plan = ["structured", "primal"] if fast else ["primal"]
        given -= {"start"}  # only ever a hint
        if fast and "max_iter" in given:
            plan = ["structured"]
    elif method in available:
        plan = [method]
    else:
        raise ValueError(f"method takes 'auto' or, for this problem, one of {available}, not {method!r}.")
    if unused := given - _METHODS[plan[0]][1]:
        raise ValueError(
            f"method {plan[0]!r} does not use {min(unused)}; it takes {sorted(_METHODS[plan[0]][1])}."
        )
    return plan


def _judge(problem: Problem, candidate: Candidate, tol: float) -> tuple[Array, Certificate]:
    """Certify the tidiest version of a candidate that passes: exact zeros, and exact weights off the threshold."""
    delta = candidate.delta
    assert delta is not None
    sizes = np.abs(delta) * problem._spread
    noise = 1e-12 if candidate.exact_weights else 1e-6
    kinked = (problem._l1 > 0) | (problem._custom is not None) | (sizes.max() <= noise)
    tidy = np.where(kinked & (sizes <= noise), 0.0, delta)
    points = [tidy] if np.array_equal(tidy, delta) else [tidy, delta]
    if (
        tidy.any()
        and not candidate.exact_weights
        and problem.objective(0 * delta) >= problem.objective(delta) - 1e-9
    ):
        points.insert(0, np.zeros(len(delta)))
    weightings = [None] if candidate.weights is None else [None, candidate.weights]
    tried = []
    for point in points:
        for weights in weightings[::-1] if candidate.exact_weights else weightings:
            tried.append((point, certify(problem, point, weights, tol=tol)))
            certificate = tried[-1][1]
            if certificate.ok or certificate._ray or candidate.status == ESCAPED:
                return tried[-1]
    return min(tried, key=lambda pair: _shortfall(pair[1]))


def _shortfall(certificate: Certificate) -> float:
    return float(np.nan_to_num(np.max(list(certificate.residuals.values())), nan=np.inf))


def _give_up(problem: Problem, rejected: list[Solution], attempts: list[Attempt]) -> Solution:
    """Return an approximate or unchecked answer with a warning; raise for any other."""
    log = "".join(f"\n  {attempt}" for attempt in attempts)
    best = min(rejected, key=lambda solution: _shortfall(solution.certificate), default=None)
    if best is not None:
        best = replace(best, attempts=tuple(attempts))
        unchecked = not best.certificate.failed and any(a.status.startswith("optimal") for a in attempts)
        if best.method in _APPROXIMATE or unchecked:
            warn(f"This answer is not certified.{log}", NotCertifiedWarning)
            return best
    if problem._custom is not None and attempts[-1].status.startswith("infeasible"):
        advice = "The solver finds that no δ satisfies the constraints; check them."
    elif problem._custom is not None and attempts[-1].status.startswith("unbounded"):
        advice = (
            "The solver finds the custom model unbounded, which the oracle cannot confirm; add an L2 term."
        )
    else:
        advice = "Lift any iteration limit, try another method or solver, or add an L2 penalty."
    raise NotCertifiedError(f"No answer could be certified. {advice}{log}", best)
