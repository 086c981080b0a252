"""The objective as a landscape over two coefficients."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._utils import Array
from ..problems import Problem, Scores
from ..results import Solution
from ..solving import certified
from .style import FIT, TRIMMED, TRUTH, axes, literal, with_legend

_POINTS, _MOST_ROWS, _MOST_STEPS = 81, 100, 12


def surface(solution: Solution, *, ax: Axes | None = None) -> Axes:
    """The objective's contours over two coefficients, with its kinks, its maximum and an alternation's steps.

    On a kink, a row changes from kept to trimmed. They are drawn for a side of at most 100 rows.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.plots.surface(dre.fit([[1, 0], [0, 1]], [[0, 0]], 0.5, dre.L2(0.25))).get_xlabel()
    'δ of x0'
    """
    problem = solution.problem
    if len(solution.delta) != 2:
        raise ValueError(f"plots.surface needs a fit with two features, not {len(solution.delta)}.")
    best = solution.delta if solution.certificate.ok else certified(problem).delta
    steps = solution.history.delta[:_MOST_STEPS] if "alternation" in solution.method else np.empty((0, 2))
    if (cycle := solution.history.cycle) and len(steps) == len(solution.history):
        steps = np.vstack([steps, steps[-cycle]])
    marks = np.vstack([[0, 0], best, steps])
    reach = (
        (0.75 if len(steps) else 1.5) * (np.max(np.ptp(marks, axis=0) * problem.spread) or 1) / problem.spread
    )
    centre = (marks.min(axis=0) + marks.max(axis=0)) / 2 if len(steps) else best
    x, y = np.linspace(centre - reach, centre + reach, _POINTS).T
    points = [[problem.program.at(np.array([a, b])) for a in x] for b in y]

    ax, heights = axes(ax, (5.6, 5.0)), np.array([[point.value for point in row] for row in points])
    levels = np.unique(np.quantile(heights[np.isfinite(heights)], np.linspace(0, 1, 13) ** 0.6))
    if len(levels) > 1:
        field = ax.contourf(x, y, heights, levels, cmap="Blues", alpha=0.6)
        ax.contour(x, y, heights, levels, colors=FIT, linewidths=0.5, linestyles="-")
        ax.figure.colorbar(field, ax=ax, label="objective", ticks=MaxNLocator(6), spacing="proportional")
    if _draw_kinks(ax, problem, x, y, points):
        ax.plot([], [], color=TRIMMED, lw=1.2, label="kink")
    for start, end in pairwise(steps):
        ax.annotate(
            "", end, start, arrowprops={"arrowstyle": "->", "connectionstyle": "arc3,rad=0.2", "lw": 1.5}
        )
    if len(steps):
        ax.plot(*steps.T, "o", color=TRUTH, label="the loop's steps")
    ax.plot(*best, "*", color="white", mec=TRUTH, ms=15, label="the maximum")
    first, second = (f"δ of {literal(name)}" for name in problem.feature_names)
    ax.set(xlabel=first, ylabel=second)
    return with_legend(ax)


def _draw_kinks(ax: Axes, problem: Problem, x: Array, y: Array, points: list[list[Any]]) -> bool:
    drawn = False
    for k, side in enumerate(problem.program.sides):
        if side.trims and len(side.masses) <= _MOST_ROWS:
            margins = np.array([[_margins(point.sides[k]) for point in row] for row in points])
            for margin in np.moveaxis(margins, 2, 0):
                if margin.min() < 0 < margin.max():
                    drawn = bool(ax.contour(x, y, margin, [0], colors=TRIMMED, linewidths=1.2))
    return drawn


def _margins(scores: Scores) -> Array:
    """Numbers that change sign just where a row starts to lose weight, or has lost it all."""
    side, own = scores.side, scores.own[scores.side.masses > 0]
    if side.t0 is not None:
        return own - scores.threshold
    order = np.argsort(own)
    kept = np.cumsum(side.masses[side.masses > 0][order])
    ranks = np.searchsorted(kept, side.nu + np.array([1e-12, -1e-12]), "left") + np.array([0, 1])
    cuts = (own[order][ranks.clip(max=len(own) - 1)] + own[order][(ranks - 1).clip(min=0)]) / 2
    return np.concatenate(
        [np.where(0 < rank < len(own), own - cut, 1) for rank, cut in zip(ranks, cuts, strict=True)]
    )
