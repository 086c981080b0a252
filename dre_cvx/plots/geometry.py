"""The objective as a landscape over two coefficients, and a method's way up it."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._utils import Array
from ..objective import Scores
from ..results import Solution
from ..solving import certified
from .layers import checked
from .style import FIT, GREY, TRIMMED, TRUTH, axes, finished, literal

_POINTS, _MOST_ROWS, _MOST_STEPS = 61, 100, 12
_ARROW = {"arrowstyle": "->", "connectionstyle": "arc3,rad=0.2", "lw": 1.5}


def surface(solution: Solution, *, ax: Axes | None = None) -> Axes:
    """The objective's contours over two coefficients, with its kinks, its maximum and an alternation's steps.

    On a kink, a row changes from kept to trimmed. They are drawn for a side of at most 100 rows.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.plots.surface(dre.fit([[1, 0], [0, 1]], [[0, 0]], 0.5, dre.L2(0.25))).get_xlabel()
    'δ of x0'
    """
    problem = checked(solution).problem
    if len(solution.delta) != 2:
        raise ValueError(f"plots.surface needs a fit with two features, not {len(solution.delta)}.")
    best = solution.delta if solution.certificate.ok else certified(problem).delta
    steps = solution.history.delta[:_MOST_STEPS] if "alternation" in solution.method else np.empty((0, 2))
    if (cycle := solution.history.cycle) and len(steps) == len(solution.history):
        steps = np.vstack([steps, steps[-cycle]])
    marks = np.vstack([[0, 0], best, steps])
    extent = np.max(np.ptp(marks, axis=0) * problem.spread) or 1  # in spreads, so that it suits both axes
    reach = (0.75 if len(steps) else 1.5) * extent / problem.spread
    centre = (marks.min(axis=0) + marks.max(axis=0)) / 2 if len(steps) else best
    x, y = np.linspace(centre - reach, centre + reach, _POINTS).T
    points = [problem.program.at(np.array([a, b])) for b in y for a in x]

    ax, heights = axes(ax, (5.6, 5.0)), np.reshape([point.value for point in points], (_POINTS, _POINTS))
    levels = np.unique(np.quantile(heights[np.isfinite(heights)], np.linspace(0, 1, 13) ** 0.6))
    if len(levels) > 1:
        field = ax.contourf(x, y, heights, levels, cmap="Blues", alpha=0.6)
        ax.contour(x, y, heights, levels, colors=FIT, linewidths=0.5, linestyles="-")
        ax.figure.colorbar(field, ax=ax, label="objective", ticks=MaxNLocator(6), spacing="proportional")
    meshes = zip(*(point.sides for point in points), strict=True)  # one for each side
    kinks = [margin for mesh in meshes for margin in _kinks(mesh)]
    for margin in kinks:
        ax.contour(x, y, margin, [0], colors=TRIMMED, linewidths=1.2)
    if kinks:
        ax.plot([], [], color=TRIMMED, lw=1.2, label="kink")
    for start, end in pairwise(map(tuple, steps)):
        ax.annotate("", end, start, arrowprops=_ARROW)
    if len(steps):
        ax.plot(*steps.T, "o", color=TRUTH, label="the loop's steps")
    ax.plot(*best, "*", color="white", mec=TRUTH, ms=15, label="the maximum")
    first, second = (f"δ of {literal(name)}" for name in problem.feature_names)
    return finished(ax, xlabel=first, ylabel=second)


def bounds(solution: Solution, *, ax: Axes | None = None) -> Axes:
    """The lower and upper bound of each round of the alternation, or the objective of another method.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.plots.bounds(dre.fit([0, 1, 1, 1, 5], [0, 1], nu=0.8, method="alternation")).get_xlabel()
    'round'
    """
    history, ax = checked(solution).history, axes(ax)
    rounds, few = np.arange(1, len(history) + 1), len(history) <= 60
    if np.isfinite(history.upper).any():
        ax.fill_between(rounds, history.lower, history.upper, color=GREY, alpha=0.15, lw=0)
        ax.plot(rounds, history.upper, "v-" if few else "-", color=TRIMMED, label="upper: the δ-step's value")
    ax.plot(rounds, history.lower, "^-" if few else "-", color=FIT, label="lower: the objective at δ")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return finished(ax, xlabel="round", ylabel="objective" + " of (9)" * bool(solution.problem.program.share))


def _kinks(mesh: Sequence[Scores]) -> list[Array]:
    """From one side's scores at each point, the margins that change sign within the picture."""
    side = mesh[0].side
    if not side.is_kinked or len(side.masses) > _MOST_ROWS:
        return []
    margins = np.transpose([_margins(scores) for scores in mesh]).reshape(-1, _POINTS, _POINTS)
    return [margin for margin in margins if margin.min() < 0 < margin.max()]


def _margins(scores: Scores) -> Array:
    """Numbers that change sign just where a row starts to lose weight, or has lost it all."""
    side, own = scores.side, scores.own[scores.side.masses > 0]
    if side.t0 is not None:
        return own - scores.threshold
    order = np.argsort(own)
    kept = np.cumsum(side.masses[side.masses > 0][order])
    in_full, in_part = np.searchsorted(kept, side.nu + 1e-12), np.searchsorted(kept, side.nu - 1e-12) + 1
    cuts = np.concatenate([[own.min() - 1], (own[order[:-1]] + own[order[1:]]) / 2, [own.max() + 1]])
    return np.concatenate([own - cut for cut in cuts.take([in_full, in_part], mode="clip")])
