"""Every row that a fit left out, and why."""

from typing import Any, NamedTuple

import numpy as np

from .._utils import Array, Displayed, Indices, Mask, Table, listing
from ..problems import Problem, Scores
from ..tables import FAR_OUT
from .diagnostics import by_source

SAMPLES = ("numerator", "denominator")
_TIED = "it ties on the threshold with rows that lose most of their weight"
_MANY = 0.05  # of a sample, for its far rows to be more than a few errors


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


def set_aside(problem: Problem, delta: Array, trimmed: list[Mask], tied: Indices) -> SetAside:
    """The rows that the problem leaves out, those that each side has `trimmed`, and the numerator's `tied` ones."""
    groups = [(g.sample, g.rows, g.reason, [g.column] * len(g.rows)) for g in problem.design.support.left_out]
    sides = problem.program.at(delta).sides
    for k, (scores, mask) in enumerate(zip(sides, trimmed, strict=False)):
        rows = np.flatnonzero(mask)
        groups.append(
            (k, rows, f"its ratio is too {('high', 'low')[k]}", _largest(problem, delta, scores, rows))
        )
    groups.append((0, tied, _TIED, _largest(problem, delta, sides[0], tied)))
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
    notes += far_rows_differ(problem)
    if problem.design.support.fences:
        notes.append("Rows like those of the denominator that are not trusted get the ratio 0.")
    return [*notes, "solution.set_aside lists them."] if notes else []


def far_rows_differ(problem: Problem) -> list[str]:
    """A sentence, if the screen took many rows, and more from one sample than chance allows."""
    design, far = problem.design, np.zeros(2)
    counts = design.counts(*(np.ones(len(w)) for w in (problem.a, problem.b)))
    for group in design.support.left_out:
        far[group.sample] += counts[group.sample][group.rows].sum() * (group.reason == FAR_OUT)
    sizes = np.array([k.sum() for k in counts])
    (p, q), pooled = far / sizes, far.sum() / sizes.sum()
    sentence = (
        f"Those far rows are {p:.1%} of the numerator and {q:.1%} of the denominator. If they are real, that is itself "
        "a shift, which is left out here; dre.fit(..., screen=False) keeps them."
    )
    return [sentence] * bool(max(p, q) > _MANY and (p - q) ** 2 > 9 * pooled * np.sum(1 / sizes))
