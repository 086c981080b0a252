"""Pictures with a place for each feature: its balance, its coefficient, or the rows set aside for it."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .. import results
from .._utils import SD_PER_MAD, Array, counted, spaced_rows
from ..inference import CoefficientTable
from ..problems import Problem
from ..results import ModelSolution, Solution
from .layers import as_fit, checked
from .style import ABOVE, DENOMINATOR, FIT, GREY, NUMERATOR, TRIMMED, TRIMMED_Q, axes, finished, literal

_MOST_FEATURES, _MOST_COLUMNS, _MOST_POINTS = 40, 12, 500
_LONGEST = 32  # characters of a name
_SAMPLES = (("numerator", NUMERATOR, TRIMMED, "x", -0.18), ("denominator", DENOMINATOR, TRIMMED_Q, "+", 0.18))


def balance(solution: Solution | ModelSolution, *, ax: Axes | None = None) -> Axes:
    """Each feature's standardised mean difference before and after reweighting.

    Of more than 40 features it shows those with the largest of either, and says so.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.plots.balance(dre.fit([0, 1, 1, 1], [0, 1], nu=1)).get_yticklabels()[0].get_text()
    'x0'
    """
    pairs = results.balance(fit := as_fit(solution))
    shown = np.argsort(np.abs(pairs).max(axis=0))[-_MOST_FEATURES:]
    shown = shown[np.argsort(np.abs(pairs[0, shown]))]
    (before, after), places = pairs[:, shown], range(len(shown))
    names = [fit.design.names[k] for k in shown]
    ax = _line_for_each(names, pairs.shape[1], "numerator mean − denominator mean (sd)", ax)
    ax.hlines(places, before, after, color=GREY, lw=0.7)
    ax.plot(before, places, "o", color=NUMERATOR, label="as given")
    ax.plot(after, places, "D", color=FIT, ms=5, label="under the fit's weights")
    return finished(ax, legend=ABOVE)


def coefficients(table: CoefficientTable, *, ax: Axes | None = None) -> Axes:
    """The intervals of a `coefficient_table`; at most the 40 with the least p-values.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> table = dre.coefficient_table(dre.fit([0, 1, 1, 1] * 50, [0, 1] * 50, nu=1))
    >>> dre.plots.coefficients(table).get_yticklabels()[0].get_text()
    'x0'
    """
    checked(table, CoefficientTable, "dre.coefficient_table(solution)")
    tested = [name for name, row in table.items() if np.isfinite(row.pvalue)]
    names = sorted(tested, key=lambda name: table[name].pvalue)[:_MOST_FEATURES]
    labels, risk = [f"{name} {table[name].note}".strip() for name in names], 1 - table.level
    ax = _line_for_each(labels, len(tested), f"coefficient, with its {100 * table.level:g}% interval", ax)
    ax.invert_yaxis()
    for is_discovery, colour, face in [(True, FIT, FIT), (False, GREY, "white")]:
        places = [y for y, name in enumerate(names) if (table[name].qvalue <= risk) == is_discovery]
        if rows := [table[names[y]] for y in places]:
            label = f"q-value {'≤' if is_discovery else '>'} {risk:.3g}"
            estimates, halves = [row.estimate for row in rows], [row.high - row.estimate for row in rows]
            ax.errorbar(estimates, places, xerr=halves, fmt="o", ms=4, label=label, color=colour, mfc=face)
    return finished(ax, legend=ABOVE)


def edges(solution: Solution | ModelSolution, *, ax: Axes | None = None) -> Axes:
    """The matrix of changed edges, for pairwise or quadratic features.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> data = dre.datasets.markov_network(nodes=6)
    >>> len(dre.plots.edges(dre.fit(data.X_p, data.X_q, data.nu, dre.L1(0.05), features="pairwise")).images)
    1
    """
    fit: Any = as_fit(solution)
    matrix, nodes = fit.edges, fit.design.basis.nodes
    ax, limit = axes(ax, (5.0, 4.0)), np.abs(matrix).max() or 1.0
    image = ax.imshow(matrix, cmap="RdBu_r", vmin=-limit, vmax=limit)
    ax.figure.colorbar(image, ax=ax, label="δ of the product", shrink=0.8)
    if len(matrix) <= _MOST_FEATURES:
        labels = [_short(str(node)) for node in nodes]
        ax.set_xticks(range(len(labels)), labels, rotation=90)
        ax.set_yticks(range(len(labels)), labels)
    return finished(ax, xlabel="column", ylabel="column")


def set_aside(solution: Solution, *, ax: Axes | None = None) -> Axes:
    """The rows of `solution.set_aside` beside the kept ones, in each column at fault; at most the 12 commonest.

    The scale is in robust standard deviations, and logarithmic past 3. The farthest values are written out.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.plots.set_aside(dre.fit([0, 1, 1, 1, 50], [0, 1], nu=0.8)).get_yticklabels()[0].get_text()
    'x0 (1 row)'
    """
    problem, rows = checked(solution).problem, [row for row in solution.set_aside if row.column]
    columns = Counter(row.column for row in rows).most_common(_MOST_COLUMNS)
    ax, labels = axes(ax, (6.4, 1.6 + 0.6 * max(len(columns), 1))), []
    masses = problem.a * ~solution.trimmed, problem.b * ~solution.trimmed_q
    kept = [spaced_rows(each, _MOST_POINTS) if each.any() else slice(0) for each in masses]
    for y, (column, count) in enumerate(columns):
        out = [[r.position for r in rows if (r.column, r.table) == (column, name)] for name, *_ in _SAMPLES]
        k = _feature_at_fault(problem, str(column), out)
        p, q = (X[:, k] + problem.origin[k] for X in (problem.P, problem.Q))
        median, sd = np.median(q[problem.b > 0]), SD_PER_MAD * problem.spread[k]
        for sample, values in enumerate([p, q]):
            _strip(ax, y, sample, values[kept[sample]], values[out[sample]], median, sd)
        labels.append(f"{_short(problem.feature_names[k])} ({counted(count)})")
    ax.set_yticks(range(len(labels)), labels)
    ax.set_xscale("symlog", linthresh=3, linscale=1.5)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set(xlabel="distance from the denominator's median (sd)", xmargin=0.16)
    ax.set(ylabel="column", ylim=(max(len(labels), 1) - 0.5, -0.5))
    if not columns:
        ax.text(0.5, 0.5, "No row was set aside for its values.", ha="center", transform=ax.transAxes)
    handles = {str(line.get_label()): line for line in ax.lines}
    return finished(ax, [handles[label] for label in sorted(handles)], legend=ABOVE | {"markerscale": 1.5})


def _line_for_each(names: Sequence[str], total: int, xlabel: str, ax: Axes | None) -> Axes:
    """Axes with some of the `total` names down the side, and a line at 0."""
    ax = axes(ax, (7.0, 1.4 + 0.22 * len(names)))
    ax.axvline(0, color=GREY, lw=1)
    ax.set_yticks(range(len(names)), map(_short, names))
    ylabel = "feature" if len(names) == total else f"the {len(names)} most marked of {total} features"
    ax.set(xlabel=xlabel, ylabel=ylabel, ylim=(-0.7, len(names) - 0.3))
    return ax


def _short(name: str) -> str:
    """Without its middle, as long names tend to differ at an end."""
    half = _LONGEST // 2
    return literal(name if len(name) <= _LONGEST else f"{name[:half]}…{name[1 - half :]}")


def _strip(ax: Axes, y: int, sample: int, kept: Array, out: Array, median: float, sd: float) -> None:
    """One sample's values in one column."""
    (name, colour, far_colour, marker, shift), rng = _SAMPLES[sample], np.random.default_rng(0)

    def draw(values: Array, marker: str, fate: str, **style: Any) -> None:
        heights = y + shift + rng.uniform(-0.08, 0.08, len(values))
        ax.plot((values - median) / sd, heights, marker, label=f"{name}, {fate}", **style)

    draw(kept, ".", "kept", color=colour, ms=2, alpha=0.5)
    if not len(out):
        return
    draw(out[:: len(out) // _MOST_POINTS + 1], marker, "set aside", color=far_colour, ms=5)
    for offset, value, side in [(-7, out.min(), "right"), (7, out.max(), "left")]:
        if np.sign(offset) * (x := (value - median) / sd) > 3:
            placing: Any = {"textcoords": "offset points", "ha": side, "va": "center"}
            ax.annotate(f"{value:.6g}", (x, y + shift), (offset, 0), **placing)


def _feature_at_fault(problem: Problem, column: str, out: list[list[int]]) -> int:
    """Of that column's features, the one in which these rows are farthest from the denominator's."""
    named = {column, *column.split(", ")}
    own = np.flatnonzero([bool({name, source} & named) for name, source in problem.design.sources.items()])
    own = own if len(own) else np.arange(len(problem.spread))
    far = np.vstack([each.rows[rows][:, own] for each, rows in zip(problem.pair, out, strict=True) if rows])
    distances = np.abs(far - problem.q.mean[own]).mean(axis=0) / problem.spread[own]
    return int(own[distances.argmax()])
