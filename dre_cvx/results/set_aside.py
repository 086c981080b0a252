"""Every row that a fit left out, and why."""

from typing import Any, NamedTuple

import numpy as np

from .._utils import Array, Displayed, Indices, Mask, Table, listing
from ..problems import Problem, Scores
from .diagnostics import by_source

SAMPLES = ("numerator", "denominator")


class Row(NamedTuple):
    table: str
    label: Any
    reason: str
    column: str | None
    position: int


class SetAside(Displayed, tuple[Row, ...]):
    """A tuple of rows, each with its `table`, `label`, `reason`, `column` at fault and `position`.

    ``pandas.DataFrame(solution.set_aside)`` makes a frame of it.
    """

    def _blocks(self) -> list[str | Table]:
        rows = [[row.table, str(row.label), row.reason, row.column or ""] for row in self[: Table.limit]]
        more = [f"{len(self) - len(rows)} more; index it, or make a data frame of it, for the rest."] * (
            len(self) > len(rows)
        )
        return [f"{len(self)} rows set aside", Table(["table", "label", "reason", "column"], rows), *more]


def set_aside(problem: Problem, delta: Array, trimmed: list[Mask]) -> SetAside:
    """The rows that the problem leaves out, and then those that each side has `trimmed`."""
    groups = [(g.sample, g.rows, g.reason, [g.column] * len(g.rows)) for g in problem.design.support.left_out]
    for k, (scores, mask) in enumerate(zip(problem.program.at(delta).sides, trimmed, strict=False)):
        rows = np.flatnonzero(mask)
        groups.append(
            (k, rows, f"its ratio is too {('high', 'low')[k]}", _largest(problem, delta, scores, rows))
        )
    found = []
    for sample, rows, reason, columns in groups:
        labels = rows if (index := problem.design.indexes[sample]) is None else index[rows]
        found += [
            Row(SAMPLES[sample], label, reason, c, int(i))
            for label, c, i in zip(labels.tolist(), columns, rows, strict=True)
        ]
    return SetAside(found)


def _largest(problem: Problem, delta: Array, scores: Scores, rows: Indices) -> list[Any]:
    """For each row, the source column whose features add most to its score."""
    names, parts = by_source(problem, scores.side.sign * delta)
    if not names:
        return [None] * len(rows)
    return [names[k] for k in (scores.side.rows[rows] @ parts - scores.mean @ parts).argmax(axis=1)]


def left_out_notes(problem: Problem) -> list[str]:
    """A sentence for each sample and reason."""
    merged: dict[tuple[int, str], list[Any]] = {}
    for group in problem.design.support.left_out:
        merged.setdefault((group.sample, group.reason), []).append(group)
    notes = []
    for (sample, reason), groups in merged.items():
        count, columns = (
            sum(len(g.rows) for g in groups),
            list(dict.fromkeys(g.column for g in groups if g.column)),
        )
        share, where = count / len((problem.a, problem.b)[sample]), f", in {listing(columns)}" * bool(columns)
        notes.append(
            f"Set aside {count} of the {SAMPLES[sample]}'s rows ({100 * share:.3g}%){where}: {reason}."
        )
    if problem.design.support.fences:
        notes.append("Rows like those of the denominator that are not trusted get the ratio 0.")
    return [*notes, "solution.set_aside lists them."] if notes else []
