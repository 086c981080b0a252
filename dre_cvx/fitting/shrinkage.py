"""Choose a penalty where the rows are too few for the columns."""

from contextlib import suppress

import numpy as np

from .._utils import Array
from ..errors import DREError
from ..penalties import L2
from ..problems import TrimmedProblem
from ..results import Solution, separating_column
from .cross_validation import part, pilot, rough_fit, splits

_ROWS_A_COLUMN = 10
_EFFECTIVE_ROWS_A_COLUMN = 2
_ROWS_A_FOLD = 3  # for cross-validation to mean anything
_LEAST_OVERLAP = 0.02  # of the held-out numerator
_INDICATOR_VARIANCE = 0.25  # for every level alike, so that the rare ones shrink most


def can_tune(problem: TrimmedProblem, folds: int) -> bool:
    return bool(min(k.sum() for k in problem.counts) >= _ROWS_A_FOLD * folds)


def too_few_rows(problem: TrimmedProblem) -> str | None:
    """The reason for a penalty, if there is one before any fit."""
    rows, free = min(k.sum() for k in problem.counts), problem.design.free_coefficients
    if rows < _ROWS_A_COLUMN * (free - 1):
        return f"{rows:.0f} rows are too few for {free} coefficients"
    return None


def too_few_effective_rows(solution: Solution) -> str | None:
    problem = solution.problem
    rows, free = (
        problem.effective_rows(problem.tilted(solution.delta)[1], 1),
        problem.design.free_coefficients,
    )
    if rows < _EFFECTIVE_ROWS_A_COLUMN * (free - 1):
        return f"the reweighted denominator would be worth {rows:.1f} rows, too few for {free} coefficients"
    if (kept := problem.counts[0] @ ~solution.trimmed) < _ROWS_A_COLUMN * (
        free - 1
    ) and problem.program.trims:
        return f"trimming would leave {kept:.0f} rows, too few for {free} coefficients"
    return None


def ridge(problem: TrimmedProblem) -> L2:
    """An L2 penalty on the standardised columns, whose strength is still to be chosen."""
    basis = problem.design.basis
    if basis is not None and basis.nodes is None:  # splines and kernels are on one scale by design
        return L2("auto")
    indicators = problem.design.encoder.indicators
    if basis is not None:
        indicators = np.arange(len(problem.spread)) >= len(basis.names)
    variances = np.maximum(problem.program.variances(), problem.spread**2 / 100)
    return L2("auto", factors=np.where(indicators, _INDICATOR_VARIANCE, variances))


def are_disjoint(problem: TrimmedProblem, seed: int) -> bool:
    """Whether one column, or a fit to the other rows, tells nearly every row's sample.

    With many columns, some direction separates any two samples; but it fails on rows that it has not seen.
    """
    if separating_column(problem, range(len(problem.spread))):
        return True
    penalised, within = pilot(problem.replace(nu=1.0)), []
    with suppress(DREError):
        for p, q in splits(problem, problem.a, 2, np.random.default_rng(seed)):
            delta, test = rough_fit(part(penalised, 1 - p, 1 - q, problem.a)), part(problem, p, q, problem.a)
            within.append(_share_within(test.P @ delta, test.Q @ delta, test.a))
    return bool(within) and bool(np.mean(within) < _LEAST_OVERLAP)


def _share_within(p: Array, q: Array, a: Array) -> float:
    return float(a @ (p <= q.max()))
