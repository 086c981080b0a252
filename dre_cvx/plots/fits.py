"""Pictures of one solution."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._utils import Array
from ..results import Solution
from .layers import (
    Window,
    at_the_edge,
    colour_limit,
    density,
    histograms,
    inputs,
    log_ratio_map,
    log_ratios,
    reweighted,
    thresholds,
    window,
)
from .style import FIT, GREY, NUMERATOR, TRIMMED, TRIMMED_Q, TRUTH, axes, literal, with_legend

_MOST_POINTS = 2000
_MOST_FEATURES = 25


def ratio(solution: Solution, *, ax: Axes | None = None) -> Axes:
    """The ratio over the samples, for data of one or two numeric columns.

    In one dimension it is a curve on a log scale over the two histograms. In two it is a map of the log-ratio
    under the rows.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.plots.ratio(dre.fit([0, 1, 1, 1, 5], [0, 1], nu=0.8)).get_ylabel()
    'ratio p/q'
    """
    X_p, X_q = inputs(solution.problem)
    ax, columns = axes(ax), solution.problem.design.columns
    ax.set_xlabel(literal(columns[0]))
    windows = [window(p, q) for p, q in zip(X_p.T, X_q.T, strict=True)]
    if len(columns) == 1:
        x = np.linspace(*windows[0], 300)
        back = ax.inset_axes((0, 0, 1, 1), zorder=0, sharex=ax)
        back.set_axis_off()
        _histograms(back, solution, (X_p[:, 0], X_q[:, 0]), windows[0])
        back.margins(y=0.8)
        curve = np.exp(solution.log_ratio(x).clip(-50, 50))
        if len(solution.groups) > 1:  # between the groups there are no rows, and nothing to draw
            curve[~solution.supported(x)] = np.nan
        ax.plot(x, curve, color=FIT, lw=2, label="estimated ratio")
        ax.set(yscale="log", ylabel="ratio p/q", xlim=windows[0])
        handles = [*ax.get_legend_handles_labels()[0], *back.get_legend_handles_labels()[0]]
        return with_legend(ax, handles)

    x, y = np.meshgrid(*(np.linspace(*span, 80) for span in windows))
    z, limit = log_ratio_map(solution, x, y), colour_limit(solution)
    field = ax.contourf(x, y, z, np.linspace(-limit, limit, 13), cmap="PuOr_r", alpha=0.4, extend="both")
    ax.figure.colorbar(field, ax=ax, label="log-ratio", format="%.2g")
    cut_q = solution.trimmed_q
    for rows, marker, colour, label in [
        (X_q[~cut_q], ".", FIT, "denominator" + ", kept" * bool(cut_q.any())),
        *[(X_q[cut_q], "1", TRIMMED_Q, "denominator, trimmed")] * bool(cut_q.any()),
        (X_p[~solution.trimmed], "+", NUMERATOR, "numerator, kept"),
        (X_p[solution.trimmed], "x", TRUTH, "numerator, trimmed"),
    ]:
        inside = rows.clip(*np.transpose(windows))
        label += at_the_edge(np.sum((inside != rows).any(axis=1)))
        shown = inside[:: len(rows) // _MOST_POINTS + 1].T
        ax.plot(*shown, marker, color=colour, label=label, ms=3, mew=0.7, alpha=0.7, clip_on=False)
    ax.set(xlim=windows[0], ylim=windows[1], ylabel=literal(columns[1]))
    return with_legend(ax, markerscale=2)


def scores(solution: Solution, *, ax: Axes | None = None) -> Axes:
    """Each sample's log-ratios against the threshold, for data of any dimension.

    Where the model holds, the outline of the reweighted denominator follows the kept rows.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.plots.scores(dre.fit([0, 1, 1, 1, 5], [0, 1], nu=0.8)).get_xlabel()
    'score: log-ratio'
    """
    ax = axes(ax)
    z_p, z_q = log_ratios(solution)
    span = window(z_p, z_q[solution.problem.b > 0])
    edges = _histograms(ax, solution, (z_p, z_q), span)
    ax.stairs(
        density(z_q, reweighted(solution), edges), edges, color=FIT, lw=1.5, label="denominator × ratio"
    )
    for (at, label), style in zip(thresholds(solution, span), ("--", ":"), strict=False):
        ax.axvline(at, color=TRUTH, ls=style, lw=1, label=label)
    ax.set(xlabel="score: log-ratio", ylabel="density", xlim=span)
    return with_legend(ax)


def balance(solution: Solution, *, ax: Axes | None = None) -> Axes:
    """Each feature's standardised mean difference before and after reweighting; at most the 25 largest.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.plots.balance(dre.fit([0, 1, 1, 1], [0, 1], nu=1)).get_yticklabels()[0].get_text()
    'x0'
    """
    summary = solution.summary()
    before, after = summary.balance_before, summary.balance_after
    names = sorted(before, key=lambda name: abs(before[name]))[-_MOST_FEATURES:]
    ax, rows = axes(ax, (6.0, 1.4 + 0.25 * len(names))), range(len(names))
    ax.axvline(0, color=GREY, lw=1)
    ax.hlines(rows, [before[name] for name in names], [after[name] for name in names], color=GREY, lw=0.7)
    ax.plot([before[name] for name in names], rows, "o", color=NUMERATOR, label="as given")
    ax.plot([after[name] for name in names], rows, "D", color=FIT, ms=5, label="trimmed and reweighted")
    ax.set_yticks(rows, [literal(name) for name in names])
    ax.set(xlabel="numerator mean − denominator mean (sd)", ylabel="feature", ylim=(-0.7, len(names) - 0.3))
    return with_legend(ax, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)


def edges(solution: Solution, *, ax: Axes | None = None) -> Axes:
    """The matrix of changed edges, for pairwise or quadratic features.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> data = dre.datasets.markov_network(nodes=6)
    >>> len(dre.plots.edges(dre.fit(data.X_p, data.X_q, data.nu, dre.L1(0.05), features="pairwise")).images)
    1
    """
    matrix, basis = solution.edges, solution.problem.design.basis
    assert basis is not None
    assert basis.nodes is not None
    ax, limit = axes(ax, (5.0, 4.0)), np.abs(matrix).max() or 1.0
    image = ax.imshow(matrix, cmap="RdBu_r", vmin=-limit, vmax=limit)
    ax.figure.colorbar(image, ax=ax, label="δ of the product", shrink=0.8)
    if len(matrix) <= _MOST_FEATURES:
        labels = [literal(node) for node in basis.nodes]
        ax.set_xticks(range(len(labels)), labels, rotation=90)
        ax.set_yticks(range(len(labels)), labels)
    ax.set(xlabel="column", ylabel="column")
    return ax


def bounds(solution: Solution, *, ax: Axes | None = None) -> Axes:
    """The lower and upper bound of each round of the alternation, or the objective of another method.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.plots.bounds(dre.fit([0, 1, 1, 1, 5], [0, 1], nu=0.8, method="alternation")).get_xlabel()
    'round'
    """
    ax, history = axes(ax), solution.history
    rounds, few = np.arange(1, len(history) + 1), len(history) <= 60
    if np.isfinite(history.upper).any():
        ax.fill_between(rounds, history.lower, history.upper, color=GREY, alpha=0.15, lw=0)
        ax.plot(rounds, history.upper, "v-" if few else "-", color=TRIMMED, label="upper: the δ-step's value")
    ax.plot(rounds, history.lower, "^-" if few else "-", color=FIT, label="lower: the objective at δ")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="round", ylabel="objective" + " of (9)" * bool(solution.problem.program.share))
    return with_legend(ax)


def _histograms(ax: Axes, solution: Solution, samples: tuple[Array, Array], span: Window) -> Array:
    """Draw both samples, each with its layers stacked. Return the bin edges."""
    edges, stacks = histograms(solution, samples, span)
    for layer, label, feet, tops in stacks:
        style: dict[str, Any] = {"facecolor": layer.colour, "lw": 0, "label": label}
        if layer.fate == "trimmed":
            style |= {"edgecolor": "white", "hatch": "/\\"[layer.sample] * 4}
        else:
            style["alpha"] = 0.5
        ax.stairs(tops, edges, baseline=feet, fill=True, **style)
    return edges
