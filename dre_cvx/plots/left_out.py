"""The rows that a fit left out, in their columns."""

from collections import Counter
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._utils import Array, Indices, spaced_rows
from .._utils.quantiles import SD_PER_MAD
from ..results import Solution
from .style import DENOMINATOR, GREY, NUMERATOR, TRIMMED, TRIMMED_Q, axes, literal, with_legend

_MOST_COLUMNS, _MOST_POINTS = 12, 500
_SAMPLES = (("numerator", NUMERATOR, TRIMMED, "x", -0.18), ("denominator", DENOMINATOR, TRIMMED_Q, "+", 0.18))


def set_aside(solution: Solution, *, ax: Axes | None = None) -> Axes:
    """The rows of `solution.set_aside` beside the kept ones, in each column at fault; at most the 12 commonest.

    The scale is in robust standard deviations, and logarithmic past 3. The farthest values are written out.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.plots.set_aside(dre.fit([0, 1, 1, 1, 50], [0, 1], nu=0.8)).get_yticklabels()[0].get_text()
    'x0 (1 row)'
    """
    problem, rows = solution.problem, [row for row in solution.set_aside if row.column]
    columns = Counter(row.column for row in rows).most_common(_MOST_COLUMNS)
    ax, labels = axes(ax, (6.4, 1.6 + 0.6 * max(len(columns), 1))), []
    kept = [
        spaced_rows(w * ~out if (w * ~out).any() else w, _MOST_POINTS)
        for w, out in [(problem.a, solution.trimmed), (problem.b, solution.trimmed_q)]
    ]
    for y, (column, count) in enumerate(columns):
        out = [[r.position for r in rows if (r.column, r.table) == (column, name)] for name, *_ in _SAMPLES]
        k = _feature_at_fault(solution, str(column), out, kept[1])
        samples = [X[:, k] + problem.origin[k] for X in (problem.P, problem.Q)]
        unit = np.median(samples[1][kept[1]]), SD_PER_MAD * problem.spread[k]
        for sample, values in enumerate(samples):
            _strip(ax, y, sample, values[kept[sample]], values[out[sample]], *unit)
        labels.append(literal(f"{problem.feature_names[k]} ({count} row{'s' * (count > 1)})"))
    ax.set_yticks(range(len(labels)), labels)
    ax.set_xscale("symlog", linthresh=3, linscale=1.5)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.margins(x=0.16)
    ax.set(
        xlabel="distance from the denominator's median (sd)",
        ylabel="column",
        ylim=(max(len(labels), 1) - 0.5, -0.5),
    )
    if not columns:
        ax.text(
            0.5, 0.5, "No row was set aside for its values.", color=GREY, ha="center", transform=ax.transAxes
        )
        return ax
    handles = {str(line.get_label()): line for line in ax.lines}
    return with_legend(
        ax,
        handles=[handles[k] for k in sorted(handles)],
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=2,
        markerscale=1.5,
    )


def _strip(ax: Axes, y: int, sample: int, kept: Array, out: Array, median: float, sd: float) -> None:
    """One sample's values in one column."""
    (name, colour, far_colour, marker, shift), rng = _SAMPLES[sample], np.random.default_rng(0)

    def draw(values: Array, **style: Any) -> None:
        ax.plot((values - median) / sd, y + shift + rng.uniform(-0.08, 0.08, len(values)), ls="", **style)

    draw(kept, marker=".", color=colour, ms=2, alpha=0.5, label=f"{name}, kept")
    if len(out):
        draw(
            out[:: len(out) // _MOST_POINTS + 1],
            marker=marker,
            color=far_colour,
            ms=5,
            label=f"{name}, set aside",
        )
        for sign, value, side in [(-1, out.min(), "right"), (1, out.max(), "left")]:
            if sign * (z := (value - median) / sd) > 3:
                ax.annotate(
                    f"{value:.6g}",
                    (z, y + shift),
                    (7 * sign, 0),
                    textcoords="offset points",
                    ha=side,
                    va="center",
                )


def _feature_at_fault(solution: Solution, column: str, out: list[list[int]], usual: Indices) -> int:
    """Of that column's features, the one in which these rows are farthest from the usual ones."""
    problem = solution.problem
    named = {column, *column.split(", ")}
    own = np.flatnonzero([bool({name, source} & named) for name, source in problem.design.sources.items()])
    own = own if len(own) else np.arange(len(problem.spread))
    rows = np.vstack(
        [X[positions][:, own] for X, positions in zip((problem.P, problem.Q), out, strict=True) if positions]
    )
    distances = (
        np.abs(rows - np.asarray(problem.Q[usual][:, own]).mean(axis=0)).mean(axis=0) / problem.spread[own]
    )
    return int(own[distances.argmax()])
