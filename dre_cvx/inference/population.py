"""Whom an answer is about, in parts: each is a share of that population, with the weights that stand for it."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from .._utils import Array, Mask, inverse_root, scatter
from ..errors import DREError, NotCertifiedError
from ..objective import Sample
from ..problems import Problem, TrimmedProblem
from ..results import SAMPLES, Cause, Decisions, Ridge, Solution, percent
from ..selection import on_shared_columns, on_shared_rows, own_fit, pilot
from ..solving import certified
from ..tables import LeftOut, Reason, Region
from .influence import require_solution

_ALL = (slice(None), slice(None))


class Part(NamedTuple):
    """Its `rows` in each table, and as the samples `p` and `q`; the latter is reweighted."""

    share: float
    rows: tuple[Any, ...]
    p: Sample
    q: Sample
    fit: Solution | None  # None if the weights are no fit's, and count as fixed


class Population(NamedTuple):
    """The `parts`, the bulk first; and the `adjustment` by which the bulk makes up for the others' imbalance."""

    solution: Solution
    parts: list[Part]
    is_whole: bool
    adjustment: Array | float = 0.0
    side: int = 0  # the user's sample that it is, and that is the solution's numerator

    def masses(self, sample: int) -> Array:
        total = self.adjustment + 0 * self.parts[0].q.masses if sample else 0 * self.parts[0].p.masses
        for part in self.parts:
            total[part.rows[sample]] += part.share * (part.p, part.q)[sample].masses
        return total

    def needs(self, table: int) -> Mask:
        """The rows of a user's table that need an outcome: its own, and those that its weights were fitted to."""
        if table == self.side:
            return self.masses(0) > 0
        return (self.masses(1) != 0) | (self.solution.problem.b > 0)

    @property
    def size(self) -> float:
        """Its sample's rows, or their total weight."""
        p = self.solution.problem.p
        return len(p.rows) if p.weights is None else float(p.weights.sum())

    @property
    def share(self) -> float:
        """Of its sample."""
        given = self.solution.problem.given[0].masses
        faded = float(given @ self.solution.support.mask(0, len(given), Reason.FADED))
        return (1 - self.solution.unmatched) * (1 - faded) if self.is_whole else self.solution.kept

    @property
    def notes(self) -> list[str]:
        rest, role = 1 - self.share / (1 - self.solution.unmatched), SAMPLES[self.side]
        faded = f"It leaves out the {percent(rest)} of the {role} to which decay=True left no weight."
        kept = f"It is about the {percent(self.share)} of the {role} that was kept; see solution.set_aside."
        return [faded if self.is_whole else kept] * bool(rest > 1e-9)


def population_of(solution: Solution, whom: str | None, caller: str) -> Population:
    require_solution(solution, caller)
    if whom not in (None, "matched", "kept"):
        raise ValueError(f"population takes 'matched' or 'kept', not {whom!r}.")
    problem, support, automatic = solution.problem, solution.support, solution.decisions.outliers is not None
    if whom != "matched" and not automatic:
        return Population(solution, [_fitted(1.0, _ALL, solution)], is_whole=False)
    if not isinstance(problem, TrimmedProblem):
        raise ValueError(f"population='matched' needs a TrimmedProblem, not a {type(problem).__name__}.")
    bulk, ridge, fit = _bulk(solution), solution.decisions.ridge, solution
    trims = whom == "kept" and solution.trimmed[bulk.a > 0].any()  # then the threshold's noise counts too
    if trims and ridge:
        bulk = bulk.reweighted(solution.weights * (bulk.a > 0), bulk.b)
    if ridge or not (trims or (problem.nu == 1 and np.array_equal(bulk.a > 0, problem.a > 0))):
        fit = _balanced(bulk, ridge, solution.delta)
    if whom == "kept":
        return Population(solution, [_fitted(1.0, _ALL, fit)], is_whole=False)

    total, missed = 1 - support.unmatched, 0 * problem.spread
    parts = [_fitted(support.shares[0, 0] / total, _ALL, fit)]
    for group, own in zip(support.left_out, solution.fits[1:], strict=True):
        if own and not own.decisions.ridge:
            parts.append(_fitted(group.shares[0] / total, group.rows, own))
        elif group.matched and group.shares[0]:
            p, q, imbalance = _nearly_balanced(problem, group, own)
            parts.append(Part(group.shares[0] / total, group.rows, p, q, None))
            missed = missed + parts[-1].share * imbalance
    if not missed.any() or fit.problem.penalty is not None or problem.constraints is not None:
        return Population(solution, parts, True)
    q = parts[0].q
    root = inverse_root(scatter(q.rows, q.masses, q.mean), problem.spread**2)[0]
    tilt = root @ (missed @ root)  # the least change in the bulk's weights that moves its sum by so much
    change = q.masses * np.where(q.masses > 0, q.rows @ tilt - q.mean @ tilt, 0)
    return Population(solution, parts, True, change * (parts[0].share * q.masses + change >= 0).all())


def other_way_round(whom: Population) -> Population:
    """The denominator, with the same groups, and the weights on the numerator or its kept rows that stand for it."""
    solution, bulk = whom.solution, _bulk(whom.solution)
    if not whom.is_whole:
        kept = [bulk.support.undecayed(w, k) for k, w in enumerate((solution.weights, solution.weights_q))]
        support = replace(bulk.support, decay=None, omega=None)
        bulk = bulk.changed(support=support).reweighted(kept[0] * (bulk.a > 0), kept[1] * (bulk.b > 0))
    terms = bulk.penalty, bulk.constraints
    problem = TrimmedProblem.of(bulk.swapped(), *terms, nu=1.0, divergence=bulk.divergence)
    problem = on_shared_columns(problem.changed(origin=problem.origin + bulk.origin))
    fits: list[Any] = [None] * len(problem.support.left_out)
    for k, own in enumerate(solution.decisions.fits * whom.is_whole):
        fits[k] = own and own_fit(own.problem.swapped(), bulk.divergence)
    fit = _balanced(problem, solution.decisions.ridge, -solution.delta)
    fit = replace(fit, decisions=replace(fit.decisions, support=problem.support, fits=tuple(fits)))
    return population_of(fit, "matched" if whom.is_whole else None, "effect")._replace(side=1)


def _bulk(solution: Solution) -> Problem:
    support = solution.support
    return solution.problem.on_support(support) if support.left_out and support.given else solution.problem


def _fitted(share: float, rows: tuple[Any, ...], fit: Solution) -> Part:
    p, q = fit.problem.undecayed
    return Part(share, rows, p, q.reweighted(fit.problem.tilted(fit.delta).u), fit)


def _balanced(problem: Problem, ridge: Ridge | None, start: Array) -> Solution:
    """The untrimmed fit of `problem`, without any `ridge` that `fit` added; with one only where there is no other."""
    problem = problem.replace(nu=1.0)
    plain = problem.replace(penalty=None) if ridge else problem
    with suppress(NotCertifiedError):
        shared, exact = on_shared_rows(on_shared_columns(plain) if ridge else plain, start=start, show=True)
        # Nobody else is left out.
        if isinstance(exact, Solution) and np.array_equal(shared.a > 0, problem.a > 0):
            return exact
    steadied = certified(problem if ridge else pilot(problem))
    return replace(steadied, decisions=Decisions(ridge=ridge or Ridge(Cause.NO_MAXIMISER)))


def _nearly_balanced(problem: Problem, group: LeftOut, fit: Solution | None) -> tuple[Sample, Sample, Array]:
    """A group with too few rows to balance all columns balances its far one. Also what it misses in the others."""
    imbalance, (p, q) = 0 * problem.spread, map(Sample.take, problem.given, group.rows)
    u = fit.problem.tilted(fit.delta).u if fit else q.masses
    if problem.design.basis is None:  # whose features are out of all proportion out there
        far = cast(Region, group.region).columns
        with suppress(DREError):
            alone = TrimmedProblem(p.mean[far[:1]], q.rows[:, far[0]], 1.0, sample_weight_q=u)
            u = alone.tilted(certified(alone).delta).u
        imbalance = p.mean - u @ q.rows
        imbalance[far] = 0
    return p, q.reweighted(u), imbalance
