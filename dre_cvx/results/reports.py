"""What is shown of a solution: its report, its notes and its summary."""

from typing import Any

import numpy as np

from .._utils import Table, listing
from . import words
from .diagnostics import (
    FitSummary,
    by_effect,
    concerns,
    constant_columns,
    divergence_by_column,
    mean_differences,
    shift,
)
from .explanations import why_zero
from .groups import Groups, percent, reweighted

Solution = Any  # whose module imports this one
_LISTED = 8
_VISIBLE_WEIGHT = 1e-6  # less is a solver's noise


def notes(solution: Solution) -> tuple[str, ...]:
    problem = solution.problem
    found = [
        *words.on_tables(problem.design),
        *words.on_left_out(problem.design.support),
        *["solution.set_aside lists them."] * bool(problem.design.support.left_out),
        *words.on_decisions(solution.decisions),
        *constant_columns(problem),
    ]
    given_up = 2 - solution.weights.sum() - solution.weights_q.sum()
    if solution.certificate.ok and not solution.delta.any():
        is_whole = solution.support.shares[0, 1] == 1
        found.append(why_zero(problem) if is_whole else "δ = 0, so the ratio is flat within the bulk.")
    elif problem.rules[0].t0 is not None and given_up < _VISIBLE_WEIGHT:
        found.append("No row exceeds t0, so this is the untrimmed fit. A lower t0 would trim.")
    return tuple(found)


def summarise(solution: Solution) -> FitSummary:
    problem, support, groups = solution.problem, solution.support, solution.groups
    kept, u = reweighted(problem, support, groups)
    before, after = (
        dict(zip(problem.feature_names, each.tolist(), strict=True))
        for each in mean_differences(problem, support, kept, u)
    )
    size, carried_by = problem.effective_rows(u, 1), divergence_by_column(groups)
    rows = problem.design.counts(*(support.given or (problem.a, problem.b)))[1].sum()
    worth = f"The reweighted denominator is worth {size:.1f} of its {rows:.0f} rows (effective sample size)."
    said = dict.fromkeys([*solution.notes, *concerns(problem, solution.delta, solution.certificate)])
    *opening, stated = _opening(solution)
    opening += shift(problem, solution.delta, solution.weights, carried_by)
    return FitSummary(
        solution.coefficients,
        before,
        after,
        solution.trimmed_index,
        size,
        (*opening, *_regions(groups), _trimming(solution), *said, worth),
        (stated, _value(solution)),
        solution.trimmed_index_q,
        by_effect(problem, solution.delta),
        sum(carried_by.values()),
        carried_by,
    )


def report(solution: Solution) -> list[str | Table]:
    """The verdict, the coefficients and the trimmed rows."""
    rows, cut = list(solution.coefficients.items()), []
    if len(rows) > Table.limit:
        rows = [rows[k] for k in by_effect(solution.problem, solution.delta)]
        cut = ["Those are the largest, per standard deviation; solution.coefficients has them all."]
    return [
        *_opening(solution),
        Table(["feature", "δ"], rows),
        *cut,
        *_regions(solution.groups),
        f"{_value(solution)} {_trimming(solution)}",
    ]


def _regions(groups: Groups) -> list[Table]:
    return [groups.table()] if len(groups) > 1 else []


def _opening(solution: Solution) -> list[str]:
    how = f"{solution.method} with {solution.solver}" if solution.solver else solution.method
    title = f"Density ratio p/q, {solution.certificate.verdict}"
    return [*words.unmatched(solution.groups), title, f"{solution.problem!r}, method {how}."]


def _value(solution: Solution) -> str:
    return f"Objective {solution.objective:.6g}, threshold {solution.threshold:.4g}."


def _trimming(solution: Solution) -> str:
    rows, tied = solution.trimmed_index, solution.certificate.on
    cut = np.sum(solution.problem.a[tied] - solution.weights[tied])
    verb = "Left out" if solution.problem.design.support.mask(0, len(solution.weights)).any() else "Trimmed"
    text = (
        f"{verb} {len(rows)} of {len(solution.weights)} numerator rows{': ' * bool(len(rows))}{_some(rows)}."
    )
    if len(rows):
        text += f" δ rests on {percent(solution.kept)} of the numerator."
    if cut > _VISIBLE_WEIGHT:
        text += f" Rows on the threshold ({len(tied)}) give up {100 * cut:.3g}% of the total weight"
        text += "; other ways to share that may be as good." if len(tied) > len(solution.delta) + 1 else "."
    if (threshold := solution.threshold_q) is not None:
        rows = solution.trimmed_index_q
        text += (
            f" At the threshold {threshold:.4g} on q/p, trimmed {len(rows)} of {len(solution.weights_q)} "
            f"denominator rows{': ' * bool(len(rows))}{_some(rows)}."
        )
    return text


def _some(rows: Any) -> str:
    return listing(rows, _LISTED) + ", all in solution.set_aside" * (len(rows) > _LISTED)
