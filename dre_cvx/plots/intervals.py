"""Coefficients with their intervals."""

import numpy as np
from matplotlib.axes import Axes

from ..inference import CoefficientTable
from .style import FIT, GREY, axes, literal, with_legend

_MOST_FEATURES = 25


def coefficients(table: CoefficientTable, *, ax: Axes | None = None) -> Axes:
    """The intervals of a `coefficient_table`; at most the 25 with the least p-values.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> table = dre.coefficient_table(dre.fit([0, 1, 1, 1] * 50, [0, 1] * 50, nu=1))
    >>> dre.plots.coefficients(table).get_yticklabels()[0].get_text()
    'x0'
    """
    if not isinstance(table, CoefficientTable):
        raise TypeError(
            f"plots.coefficients takes the result of dre.coefficient_table, not {type(table).__name__}."
        )
    tested = [name for name, row in table.items() if np.isfinite(row.pvalue)]
    names = sorted(tested, key=lambda name: table[name].pvalue)[:_MOST_FEATURES]
    ax, rate = axes(ax, (6.0, 1.4 + 0.25 * len(names))), 1 - table.level
    ax.axvline(0, color=GREY, lw=1)
    for found, colour, face in [(True, FIT, FIT), (False, GREY, "white")]:
        if shown := [
            (y, table[name]) for y, name in enumerate(names) if (table[name].qvalue <= rate) == found
        ]:
            places, rows = zip(*shown, strict=True)
            label = f"q-value {'≤' if found else '>'} {rate:.3g}"
            halves = [row.high - row.estimate for row in rows]
            ax.errorbar(
                [row.estimate for row in rows],
                places,
                xerr=halves,
                fmt="o",
                ms=4,
                label=label,
                color=colour,
                mfc=face,
            )
    ax.set_yticks(range(len(names)), [literal(f"{name} {table[name].note}".strip()) for name in names])
    ax.set(
        xlabel=f"coefficient, with its {100 * table.level:g}% interval",
        ylabel="feature",
        ylim=(len(names) - 0.3, -0.7),
    )
    return with_legend(ax, loc="lower left", bbox_to_anchor=(0, 1), ncols=2) if names else ax
