"""`solve` and `certify`: one problem, and one answer to it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._utils import as_count, as_number, as_vector, tuned_for
from ..errors import DataWarning, warn
from ..kkt import Certificate
from ..methods import Options
from ..penalties import following
from ..problems import Problem
from ..results import Solution, concerns
from .attempts import MAX_CONIC_SIZE, Judge, certified, require_problem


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
    problem : TrimmedProblem, ThresholdProblem, SymmetricProblem or TwoSidedProblem
    method : str, default "auto"
        - "structured": Newton's method on NumPy, with small conic steps for your own terms. By far the fastest.
        - "primal": one conic solve of the slack form: (7), (8) or (16).
        - "dual": one conic solve over the weights, as in (9). It needs a built-in penalty.
        - "alternation": the loop over the weights, around the cvxpy δ-subproblem.
        - "plain_alternation": the same loop without its memory. It cycles; for teaching.
        - "subgradient": the paper's Algorithm 1, which is approximate. It needs a built-in penalty.
        - "auto": "structured"; but "primal" if a solver is named, or if that fails.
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
        If the oracle rejects every attempt, or cannot decide whether a maximiser exists.
    TooLargeError
        If a conic model would exceed `max_conic_size`.

    Warns
    -----
    NotCertifiedWarning
        If an approximate method stops short, or the oracle cannot check that an answer is near the maximiser.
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
    require_problem(problem, "solve", "For two samples, call dre.fit.")
    if max_iter is not None:
        max_iter = as_count(max_iter, "max_iter")
    if step_size is not None:
        step_size = as_number(step_size, "step_size", "a size > 0", lambda v: 0 < v < np.inf)
    first = None if start is None else as_vector(start, len(problem.spread), "start")
    options = Options(solver, solver_options, max_iter, first, step_size, progress)
    R = problem.program.R if problem.warn_of_changed_parameters() else following(problem.program.R)
    solution = certified(problem, method, options, tol, max_conic_size)
    R.value(solution.delta)  # leaves a penalty's own cvxpy variables at their optimum
    for concern in concerns(problem, solution.delta, solution.certificate):
        warn(concern, DataWarning)
    return solution


def certify(problem: Problem, delta: ArrayLike, weights: Any = None, *, tol: float = 1e-6) -> Certificate:
    """Judge any candidate, from anywhere, against the optimality conditions.

    With m the mean of the denominator's rows under u ∝ b·exp(Qδ), they are ::

        (18)  Σ w_i = ν        (19)  0 ≤ w_i ≤ a_i
        (20)  w_i = a_i where z_i < t,  w_i = 0 where z_i > t
        stationarity:  Σ w_i (p_i − m) ∈ ∂R(δ)

    Small residuals say little where the objective is flat. So it also proves that a maximiser exists, and bounds
    how far δ and the log-ratios are from it.

    Parameters
    ----------
    problem : any of the four problems
    delta : array_like of shape (d,)
    weights : array_like of shape (n_p,), optional
        The weights of (9), which are the multipliers of (8) or (7). For a problem with two sides, the pair
        (α, β). By default the oracle finds the best ones for this δ.
    tol : float, default 1e-6
        The largest residual that passes.

    Returns
    -------
    Certificate

    Examples
    --------
    >>> import numpy as np, dre_cvx as dre
    >>> problem = dre.TrimmedProblem([0, 1, 1, 1, 50], [0, 1], nu=0.8)
    >>> dre.certify(problem, [np.log(3)]).ok
    True
    >>> dre.certify(problem, [np.log(3) + 1e-7]).delta_error > 1e-7
    array([ True])
    >>> dre.certify(problem, [1.01 * np.log(3)]).failed
    ('stationarity', 'gap')
    """
    require_problem(problem, "certify", "Build one, such as dre.TrimmedProblem(...).")
    delta = as_vector(delta, problem.P.shape[1], "delta")
    given = None if weights is None else problem.program.per_side(weights, "weights")
    with tuned_for(problem.program.entries), np.errstate(all="ignore"):  # the oracle rejects NaN
        judge = Judge(problem, tol)
        certificate = judge.certificate(delta, given)
        is_open = judge.stated.custom and certificate.gap == np.inf  # such a ray needs a solver too
        return replace(certificate, ray=judge.ray([delta])) if is_open else certificate
