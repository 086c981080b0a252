"""A report's plot as plain data, so that reports pickle and matplotlib loads only when one is drawn."""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from html import escape
from itertools import cycle
from textwrap import fill
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from ..storage import Stored

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ROLES = ("measured", "bound", "control")


@dataclass(frozen=True, eq=False)
class Series(Stored):
    """Bounds are drawn as black lines, measurements in cool colours, and controls in warm ones."""

    role: str
    label: str
    x: ArrayLike
    y: ArrayLike
    joined: bool


@dataclass(frozen=True, eq=False)
class Chart(Stored):
    xlabel: str
    ylabel: str
    series: Sequence[Series]
    # For Axes.set. Also "linthresh", for a symmetric log scale; and "rows", which names y = 0, 1, … from the top.
    options: Mapping[str, Any]

    @property
    def size(self) -> tuple[float, float]:
        return 7.5, 1.8 + 0.42 * len(self.options["rows"]) if "rows" in self.options else 5.0

    def draw(self, title: str, ax: Axes | None) -> Axes:
        from ..plots import style

        ax, options = style.axes(ax, self.size), dict(self.options)
        cool, warm = (style.BLUE, style.GREEN, style.SKY), (style.VERMILION, style.ORANGE, style.PURPLE)
        looks: dict[str, Any] = {
            "measured": cycle({"color": c, "marker": m} for c, m in zip(cool, "osD", strict=True)),
            "control": cycle({"color": c, "marker": m} for c, m in zip(warm, "x+1", strict=True)),
            "bound": cycle({"color": style.BLACK, "linestyle": s, "zorder": 1} for s in ("--", ":", "-.")),
        }
        for series in self.series:
            look = {"linestyle": "-" if series.joined else "none", **next(looks[series.role])}
            prefix, size = ("control: ", 7) if series.role == "control" else ("", 4)
            label = style.literal(prefix + series.label)
            ax.plot(series.x, series.y, label=label, markersize=size, linewidth=1.2, **look)
        ax.set_title(style.literal(fill(title, 48 if "rows" in options else 75)))
        if "linthresh" in options:
            ax.set_yscale("symlog", linthresh=options.pop("linthresh"))
        if rows := options.pop("rows", None):
            ax.set_yticks(range(len(rows)), [style.literal(fill(row, 42)) for row in rows])
            ax.set(xscale="log", ylim=(len(rows) - 0.5, -0.5))
            ax.grid(axis="y", alpha=0.3)
        labels = {"xlabel": style.literal(self.xlabel), "ylabel": style.literal(self.ylabel)}
        return style.finished(ax, **labels | options)

    def html(self, title: str) -> str:
        from ..plots.style import png

        picture = base64.b64encode(png(partial(self.draw, title), self.size, dpi=80)).decode()
        description = escape(f"{title}: {self.ylabel} against {self.xlabel}")
        return f'<img alt="{description}" src="data:image/png;base64,{picture}">'
