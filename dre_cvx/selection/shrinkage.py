"""Choose a penalty where the rows are too few for the columns."""

from contextlib import suppress

import numpy as np

from .._utils import Array
from ..errors import DREError
from ..methods.structured.passes import scatter
from ..penalties import L2
from ..problems import Problem, TrimmedProblem
from ..results import Cause, Ridge, Solution, separating_column
from ..tuning import EFFECTIVE_ROWS_A_COEFFICIENT, LEAST_OVERLAP, MOST_COLUMNS, ROWS_A_COEFFICIENT
from .cross_validation import deviations, in_fixed_order, part, pilot, rough_fit, splits

_NULL = 1e-10  # an eigenvalue of the correlations that is rounding


def too_few_rows(problem: TrimmedProblem) -> Ridge | None:
    """The reason for a penalty, if there is one before any fit."""
    return _too_few(problem, Cause.ROWS, min(k.sum() for k in problem.counts), ROWS_A_COEFFICIENT)


def too_few_effective_rows(solution: Solution) -> Ridge | None:
    problem = solution.problem
    worth = problem.effective_rows(problem.tilted(solution.delta)[1], 1)
    return _too_few(problem, Cause.EFFECTIVE_ROWS, worth, EFFECTIVE_ROWS_A_COEFFICIENT)


def _too_few(problem: Problem, cause: Cause, rows: float, each: int) -> Ridge | None:
    """Coefficients after the first count. The rank tells how many there are, however the categories were coded."""
    d = len(problem.spread)
    if rows < each * (d - 1) and d <= MOST_COLUMNS:
        live, sd = problem.program.without_weightless_rows(), deviations(problem)
        centre, columns = live.b @ live.Q, np.arange(d)
        moments = sum(
            scatter(X / sd, w, centre / sd, columns) for X, w in [(live.P, live.a), (live.Q, live.b)]
        )
        d = int(np.linalg.matrix_rank(moments, _NULL, hermitian=True)) if np.isfinite(moments).all() else d
    return Ridge(cause, float(rows), d) if rows < each * (d - 1) else None


def ridge(problem: TrimmedProblem) -> L2:
    """An L2 penalty on the standardised columns, whose strength is still to be chosen."""
    basis = problem.design.basis
    if basis is not None and basis.nodes is None:  # splines and kernels are on one scale by design
        return L2("auto")
    return L2("auto", factors=deviations(problem) ** 2)


def are_disjoint(problem: TrimmedProblem, seed: int) -> bool:
    """Whether one column, or a fit to the other rows, tells nearly every row's sample.

    With many columns, some direction separates any two samples; but it fails on rows that it has not seen.
    """
    if separating_column(problem, range(len(problem.spread))):
        return True
    problem = in_fixed_order(problem.replace(nu=1.0))[0]
    penalised, within = pilot(problem), []
    with suppress(DREError):
        for p, q in splits(problem, problem.a, 2, np.random.default_rng(seed)):
            delta, test = rough_fit(part(penalised, 1 - p, 1 - q, problem.a)), part(problem, p, q, problem.a)
            within.append(_share_within(test.P @ delta, test.Q @ delta, test.a))
    return bool(within) and bool(np.mean(within) < LEAST_OVERLAP)


def _share_within(p: Array, q: Array, a: Array) -> float:
    return float(a @ (p <= q.max()))
