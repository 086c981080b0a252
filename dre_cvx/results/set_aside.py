"""Every row that a fit left out, and why."""

from typing import Any, NamedTuple

import numpy as np

from .._utils import Array, Displayed, Indices, Table, counted
from ..objective import Scores
from ..problems import Problem
from ..storage import stored
from .answer import Answer
from .summary import by_source
from .words import SAMPLES, why_left_out

_TIED = "it ties on the threshold with rows that lose most of their weight"


@stored
class Row(NamedTuple):
    table: str
    label: Any
    reason: str
    column: str | None
    position: int


@stored
class SetAside(Displayed, tuple[Row, ...]):
    """A tuple of rows, each with its `table`, `label`, `reason`, `column` at fault and `position`.

    ``pandas.DataFrame(solution.set_aside)`` makes a frame of it.
    """

    def _blocks(self) -> list[str | Table]:
        rows = [[row.table, str(row.label), row.reason, row.column or ""] for row in self[: Table.limit]]
        rest = len(self) - len(rows)
        more = [f"{rest} more; index it, or make a data frame of it, for the rest."] * bool(rest)
        return [f"{counted(len(self))} set aside", Table(["table", "label", "reason", "column"], rows), *more]


def set_aside(solution: Answer) -> SetAside:
    """The rows that the problem leaves out, those that each side trims, and those that are tied and mostly trimmed."""
    problem, delta, tied = solution.problem, solution.delta, _mostly_trimmed_tie(solution)
    trimmed = solution.trimmed & (problem.a > 0), solution.trimmed_q & (problem.b > 0)
    groups = [
        (k, rows, why_left_out(group.reason, k), [group.column] * len(rows))
        for group in problem.support.left_out
        for k, rows in enumerate(group.rows)
    ]
    sides = problem.program.at(delta).sides
    for k, (scores, mask) in enumerate(zip(sides, trimmed, strict=False)):
        rows = np.flatnonzero(mask)
        reason = "its ratio is too low" if k else "its ratio is too high"
        groups.append((k, rows, reason, _largest(problem, delta, scores, rows)))
    groups.append((0, tied, _TIED, _largest(problem, delta, sides[0], tied)))
    found = []
    for sample, rows, reason, columns in groups:
        labels = rows if (index := problem.design.indexes[sample]) is None else index[rows]
        found += [
            Row(SAMPLES[sample], label, reason, c, int(i))
            for label, c, i in zip(labels.tolist(), columns, rows, strict=True)
        ]
    return SetAside(found)


def _mostly_trimmed_tie(solution: Answer) -> Indices:
    """A repeated code is trimmed as one: its rows sit on the threshold, and none is above it."""
    problem, tied = solution.problem, solution.certificate.on
    is_atom = solution.delta.any() and problem.p.counts[tied].sum() > len(solution.delta) + 1
    return tied if is_atom and 2 * solution.weights[tied].sum() < problem.a[tied].sum() else tied[:0]


def _largest(problem: Problem, delta: Array, scores: Scores, rows: Indices) -> list[Any]:
    """For each row, the source column whose features add most to its score."""
    names, parts = by_source(problem, scores.side.sign * delta)
    if not names:
        return [None] * len(rows)
    return [names[k] for k in (scores.side.rows[rows] @ parts - scores.mean @ parts).argmax(axis=1)]
