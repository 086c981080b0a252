"""The fitted ratio over the two samples."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._utils import Array
from ..results import ModelSolution, Solution
from . import layers
from .style import FIT, NUMERATOR, TRIMMED_Q, TRUTH, axes, finished, literal

_MOST_POINTS = 2000


def ratio(solution: Solution | ModelSolution, *, ax: Axes | None = None) -> Axes:
    """The ratio over the samples, for data of one or two numeric columns.

    In one dimension it is a curve on a log scale over the two histograms. In two it is a map of the log-ratio
    under the rows.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.plots.ratio(dre.fit([0, 1, 1, 1, 5], [0, 1], nu=0.8)).get_ylabel()
    'ratio p/q'
    """
    fit = layers.as_fit(solution)
    (X_p, X_q), ax = layers.inputs(fit.problem), axes(ax)
    ax.set_xlabel(literal(fit.problem.design.columns[0]))
    return _curve(ax, fit, X_p[:, 0], X_q[:, 0]) if X_p.shape[1] == 1 else _map(ax, fit, X_p, X_q)


def scores(solution: Solution | ModelSolution, *, ax: Axes | None = None) -> Axes:
    """Each sample's log-ratios against the threshold, for data of any dimension.

    Where the model holds, the outline of the reweighted denominator follows the kept rows.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.plots.scores(dre.fit([0, 1, 1, 1, 5], [0, 1], nu=0.8)).get_xlabel()
    'score: log-ratio'
    """
    fit, ax = layers.as_fit(solution), axes(ax)
    z_p, z_q = layers.log_ratios(fit)
    span = layers.window(z_p, z_q[fit.problem.b > 0])
    edges = _histograms(ax, fit, (z_p, z_q), span)
    ax.stairs(layers.reweighted(fit, edges), edges, color=FIT, lw=1.5, label="denominator × ratio")
    for (at, label), style in zip(layers.thresholds(fit, span), ("--", ":"), strict=False):
        ax.axvline(at, color=TRUTH, ls=style, lw=1, label=label)
    return finished(ax, xlabel=layers.score_label(fit), ylabel="density", xlim=span)


def _curve(ax: Axes, solution: Solution, p: Array, q: Array) -> Axes:
    span = layers.window(p, q)
    back = ax.inset_axes((0, 0, 1, 1), zorder=0, sharex=ax)
    back.set_axis_off()
    _histograms(back, solution, (p, q), span)
    back.margins(y=0.8)
    x = np.linspace(*span, 300)
    logs = solution.log_ratio(x)
    heights = np.where(np.isfinite(logs), np.exp(logs.clip(-50, 50)), np.nan)  # a log scale has no 0
    if len(solution.groups) > 1:  # between the groups there are no rows, and nothing to draw
        heights[~solution.supported(x)] = np.nan
    curve = ax.plot(x, heights, color=FIT, lw=2, label="estimated ratio")
    return finished(ax, [*curve, *back.patches], yscale="log", ylabel="ratio p/q", xlim=span)


def _map(ax: Axes, solution: Solution, X_p: Array, X_q: Array) -> Axes:
    spans = [*map(layers.window, X_p.T, X_q.T)]
    x, y, z, limit = layers.log_ratio_map(solution, spans, 80)
    field = ax.contourf(x, y, z, limit * np.arange(-6, 7) / 6, cmap="PuOr_r", alpha=0.4, extend="both")
    ax.figure.colorbar(field, ax=ax, label="log-ratio", format="%.2g")
    cut_p, cut_q = solution.trimmed, solution.trimmed_q
    for rows, marker, colour, label in [
        (X_q[~cut_q], ".", FIT, "denominator, kept" if cut_q.any() else "denominator"),
        (X_q[cut_q], "1", TRIMMED_Q, "denominator, trimmed"),
        (X_p[~cut_p], "+", NUMERATOR, "numerator, kept"),
        (X_p[cut_p], "x", TRUTH, "numerator, trimmed"),
    ]:
        if len(rows):
            shown = rows[:: len(rows) // _MOST_POINTS + 1].clip(*np.transpose(spans))
            label += layers.at_the_edge(rows, *spans)
            ax.plot(*shown.T, marker, color=colour, label=label, ms=3, mew=0.7, alpha=0.7, clip_on=False)
    ax.set(xlim=spans[0], ylim=spans[1], ylabel=literal(solution.problem.design.columns[1]))
    return finished(ax, legend={"markerscale": 2})


def _histograms(ax: Axes, solution: Solution, samples: tuple[Array, Array], span: layers.Window) -> Array:
    """Draw both samples, each with its layers stacked. Return the bin edges."""
    edges, stacks = layers.histograms(solution, samples, span)
    for layer, label, feet, tops in stacks:
        hatched: dict[str, Any] = {"edgecolor": "white", "hatch": ("/", "\\")[layer.sample] * 4}
        style = hatched if layer.fate == "trimmed" else {"alpha": 0.5}
        ax.stairs(tops, edges, baseline=feet, fill=True, facecolor=layer.colour, lw=0, label=label, **style)
    return edges
