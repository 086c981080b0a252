"""Whom an answer is about, as strata: each is a share of that population, with the weights that stand for it."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from .._utils import Array
from ..errors import DREError, NotCertifiedError
from ..objective import Sample
from ..problems import Problem, TrimmedProblem
from ..results import Cause, Decisions, Ridge, Solution
from ..selection import on_shared_columns, on_shared_rows, pilot
from ..solving import certified
from ..tables import LeftOut, Region
from .influence import require_solution

_ALL = (slice(None), slice(None))
_BALANCED = 1e-6  # a difference of means, relative to the column


class Stratum(NamedTuple):
    """Its `rows` in each table, and as the samples `p` and `q`; the latter is reweighted."""

    share: float
    rows: tuple[Any, ...]
    p: Sample
    q: Sample
    fit: Solution | None  # None if the weights are no fit's, and count as fixed


class Population(NamedTuple):
    """The `strata`, the bulk first; and the `adjustment` by which the bulk makes up for the others' imbalance."""

    strata: list[Stratum]
    is_whole: bool
    adjustment: Array | float = 0.0

    def masses(self, sample: int) -> Array:
        total = self.adjustment + 0 * self.strata[0].q.masses if sample else 0 * self.strata[0].p.masses
        for stratum in self.strata:
            total[stratum.rows[sample]] += stratum.share * (stratum.p, stratum.q)[sample].masses
        return total

    def is_balanced(self, problem: Problem) -> bool:
        target, reached = self.masses(0) @ problem.P, self.masses(1) @ problem.Q
        return bool(np.allclose(reached, target, rtol=_BALANCED, atol=_BALANCED * problem.spread))


def population_of(solution: Solution, whom: str | None, caller: str) -> Population:
    require_solution(solution, caller)
    if whom not in (None, "matched", "kept"):
        raise ValueError(f"population takes 'matched' or 'kept', not {whom!r}.")
    problem, support, automatic = solution.problem, solution.support, solution.decisions.outliers is not None
    if whom != "matched" and not automatic:
        return Population([_fitted(1.0, _ALL, solution)], is_whole=False)
    if not isinstance(problem, TrimmedProblem):
        raise ValueError(
            f"population='matched' needs a TrimmedProblem's solution, not a {type(problem).__name__}'s."
        )
    bulk = problem.on_support(support) if support.left_out and support.given else problem
    if whom == "kept":
        if solution.trimmed[bulk.a > 0].any():  # then the noise in the threshold counts too
            if not solution.decisions.ridge:
                return Population([_fitted(1.0, _ALL, solution)], is_whole=False)
            bulk = bulk.reweighted(solution.weights * (bulk.a > 0), bulk.b)
        return Population([_fitted(1.0, _ALL, _balanced(solution, bulk))], is_whole=False)

    total, fits = 1 - support.unmatched, solution.decisions.fits or [None] * len(support.left_out)
    strata = [_fitted(support.shares[0, 0] / total, _ALL, _balanced(solution, bulk))]
    missed = 0 * problem.spread
    for group, fit in zip(support.left_out, fits, strict=True):
        if fit and not fit.decisions.ridge:
            strata.append(_fitted(group.shares[0] / total, group.rows, fit))
        elif group.matched and group.shares[0]:
            stratum, imbalance = _nearly_balanced(solution, group, fit)
            strata.append(stratum)
            missed = missed + stratum.share * imbalance
    return Population(strata, True, _making_up(strata[0], missed) if missed.any() else 0.0)


def _fitted(share: float, rows: tuple[Any, ...], fit: Solution) -> Stratum:
    p, q = fit.problem.undecayed
    return Stratum(share, rows, p, q.reweighted(fit.problem.tilted(fit.delta).u), fit)


def _balanced(fit: Solution, problem: Problem) -> Solution:
    """The untrimmed fit of `problem`, without any ridge that `fit` added; with one only where there is no other."""
    ridge = fit.decisions.ridge
    if not (ridge or fit.problem.program.trims) and np.array_equal(problem.a > 0, fit.problem.a > 0):
        return fit
    problem = problem.replace(nu=1.0)
    plain = problem.replace(penalty=None) if ridge else problem
    with suppress(NotCertifiedError):
        shared, exact = on_shared_rows(on_shared_columns(plain) if ridge else plain, start=fit.delta)
        # Nobody else is left out.
        if isinstance(exact, Solution) and np.array_equal(shared.a > 0, problem.a > 0):
            return exact
    steadied = certified(problem if ridge else pilot(problem))
    return replace(steadied, decisions=Decisions(ridge=ridge or Ridge(Cause.NO_MAXIMISER)))


def _nearly_balanced(solution: Solution, group: LeftOut, fit: Solution | None) -> tuple[Stratum, Array]:
    """A group with too few rows to balance all columns balances its far one. Also what it misses in the others."""
    problem, imbalance = solution.problem, 0 * solution.problem.spread
    p, q = map(Sample.take, problem.given, group.rows)
    u = fit.problem.tilted(fit.delta).u if fit else q.masses
    if problem.design.basis is None:  # whose features are out of all proportion out there
        far = cast(Region, group.region).columns
        u = _tilted(q.rows[:, far[:1]], u, p.mean[far[:1]])
        imbalance = p.mean - u @ q.rows
        imbalance[far] = 0
    share = group.shares[0] / (1 - solution.unmatched)
    return Stratum(share, group.rows, p, q.reweighted(u), None), imbalance


def _making_up(bulk: Stratum, missed: Array) -> Array | float:
    assert bulk.fit is not None
    if (problem := bulk.fit.problem).penalty is not None or problem.constraints is not None:
        return 0.0
    q = bulk.q
    return bulk.share * (_tilted(q.rows, q.masses, q.mean + missed / bulk.share) - q.masses)


def _tilted(rows: Array, weights: Array, target: Array) -> Array:
    """The nearest weights that give the rows this mean; or the same ones, if there are none."""
    with suppress(DREError):
        problem = TrimmedProblem(target[None], rows, 1.0, sample_weight_q=weights)
        return problem.tilted(certified(problem).delta).u
    return weights
