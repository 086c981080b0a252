"""Whom an answer is about, as strata: each is a share of that population, with the fit that reweights to it."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._utils import Array
from ..errors import NotCertifiedError
from ..fitting import on_shared_columns, on_shared_rows, pilot
from ..problems import Problem
from ..results import Cause, Decisions, Ridge, Solution
from ..solving import certified
from ..tables import Design

_ALL = slice(None)


class Stratum(NamedTuple):
    """`a` and `u` are the masses of its `rows` in each table, the denominator's after reweighting."""

    share: float
    rows: tuple[Any, Any]
    a: Array
    u: Array
    design: Design
    fit: Solution | None  # None if its ratio is flat


def strata(solution: Solution, population: str | None, caller: str) -> list[Stratum]:
    """The bulk first."""
    if not isinstance(solution, Solution):
        raise TypeError(f"{caller} takes the result of dre.fit or dre.solve, not {type(solution).__name__}.")
    if population not in (None, "matched", "kept"):
        raise ValueError(f"population takes 'matched' or 'kept', not {population!r}.")
    problem, support, automatic = solution.problem, solution.support, solution.decisions.outliers is not None
    if not automatic:
        if population == "matched" and problem.program.trims:
            raise ValueError("population='matched' needs a fit with nu='auto', or one that trims nothing.")
        return [_stratum(1.0, (_ALL, _ALL), solution)]
    if population == "kept":
        kept = problem.reweighted(solution.weights, problem.b)
        return [
            _stratum(1.0, (_ALL, _ALL), _balanced(solution, kept) if solution.decisions.ridge else solution)
        ]
    bulk, *groups = (group for group in solution.groups if group.matched and group.share_p)
    total = 1 - solution.unmatched
    whole = problem.on_support(support) if support.left_out else problem
    found = [_stratum(bulk.share_p / total, (_ALL, _ALL), _balanced(solution, whole))]
    for group in groups:
        share, (p, q) = group.share_p / total, (group.rows_p, group.rows_q)
        if group.solution is not None:
            found.append(_stratum(share, (p, q), _balanced(group.solution, group.solution.problem)))
        elif support.given:
            a, b = support.given[0][p], support.given[1][q]
            found.append(Stratum(share, (p, q), a / a.sum(), b / b.sum(), problem.design.on_rows(p, q), None))
    return found


def _stratum(share: float, rows: tuple[Any, Any], fit: Solution) -> Stratum:
    a = fit.problem.design.support.undecayed(fit.problem.a, 0)
    return Stratum(share, rows, a, fit.problem.tilted(fit.delta)[1], fit.problem.design, fit)


def _balanced(fit: Solution, problem: Problem) -> Solution:
    """The untrimmed fit of `problem`, without any ridge that `fit` added; with one only where there is no other."""
    ridge = fit.decisions.ridge
    if not (ridge or fit.problem.program.trims) and np.array_equal(problem.a > 0, fit.problem.a > 0):
        return fit
    problem = problem.replace(nu=1.0)
    plain = problem.replace(penalty=None) if ridge else problem
    with suppress(NotCertifiedError):
        shared, exact = on_shared_rows(on_shared_columns(plain) if ridge else plain, start=fit.delta)
        if isinstance(exact, Solution) and np.array_equal(
            shared.a > 0, problem.a > 0
        ):  # nobody else is left out
            return exact
    steadied = certified(problem if ridge else pilot(problem))
    return replace(steadied, decisions=Decisions(ridge=ridge or Ridge(Cause.NO_MAXIMISER)))
