"""Every row that a fit left out, and why."""

from collections.abc import Iterable
from itertools import product, repeat
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._utils import Displayed, Indices, Table, counted
from ..objective import Scores
from ..storage import stored
from .answer import Answer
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
        rows = [[row.table, str(row.label), row.reason, row.column or ""] for row in self]
        table = Table(["table", "label", "reason", "column"], rows, note="Index it, or make a frame of it.")
        return [f"{counted(len(self))} set aside", table]


def set_aside(solution: Answer) -> SetAside:
    """The rows that the problem leaves out, those that each side trims, and those that are tied and mostly trimmed."""
    problem, found = solution.problem, list[Row]()

    def add(sample: int, rows: Indices, reason: str, columns: Iterable[str | None]) -> None:
        index = problem.design.indexes[sample]
        labels = rows if index is None else index[rows]
        for label, column, position in zip(labels.tolist(), columns, rows.tolist(), strict=False):
            found.append(Row(SAMPLES[sample], label, reason, column, position))

    for group, sample in product(problem.support.left_out, (0, 1)):
        add(sample, group.rows[sample], why_left_out(group.reason, sample), repeat(group.column))
    sides = problem.program.at(solution.delta).sides
    for sample, scores in enumerate(sides):
        rows = np.flatnonzero((solution.trimmed_q if sample else solution.trimmed) & (scores.side.masses > 0))
        add(sample, rows, f"its ratio is too {'low' if sample else 'high'}", _largest(solution, scores, rows))
    # A repeated code is trimmed as one: its rows sit on the threshold, and none is above it.
    tied = solution.certificate.on
    are_many = solution.delta.any() and problem.p.counts[tied].sum() > len(solution.delta) + 1
    if are_many and solution.weights[tied].sum() < problem.a[tied].sum() / 2:
        add(0, tied, _TIED, _largest(solution, sides[0], tied))
    return SetAside(found)


def _largest(solution: Answer, scores: Scores, rows: Indices) -> list[str | None]:
    """For each row, the source column whose features add most to its score."""
    delta, used = scores.side.sign * solution.delta, np.flatnonzero(solution.delta)
    if not len(used):
        return [None] * len(rows)
    names, which = np.unique(np.array(list(solution.design.sources.values()))[used], return_inverse=True)
    parts = sparse.csr_array((delta[used], (used, which)), shape=(len(delta), len(names)))
    return names[(scores.side.rows[rows] @ parts - scores.mean @ parts).argmax(axis=1)].tolist()
