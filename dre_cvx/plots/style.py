"""What every plot shares: colours that colour-blind readers can tell apart, axes, legends and literal text."""

from collections.abc import Callable
from io import BytesIO
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# The palette of Okabe and Ito.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
SKY, PURPLE, BLACK, GREY = "#56B4E9", "#CC79A7", "#000000", "#888888"
CYCLE = (BLUE, ORANGE, GREEN, VERMILION, SKY, PURPLE, BLACK)

NUMERATOR, DENOMINATOR, TRIMMED, TRIMMED_Q = ORANGE, SKY, VERMILION, GREEN
FIT, TRUTH = BLUE, BLACK
ABOVE = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 2}  # places for a legend
BESIDE = {"loc": "upper left", "bbox_to_anchor": (1, 1)}


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2), new: Any = plt.figure) -> Axes:
    """Return `ax`, or the axes of a `new` figure."""
    if ax is None:
        ax = new(figsize=size, layout="compressed").subplots()
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def png(draw: Callable[..., Any], size: tuple[float, float], **options: Any) -> bytes:
    """What ``draw(ax=...)`` draws. This bypasses pyplot, which would display the figure too."""
    ax, file = axes(None, size, new=Figure), BytesIO()
    draw(ax=ax)
    ax.figure.savefig(file, format="png", **options)  # type: ignore[union-attr]
    return file.getvalue()


def finished(ax: Axes, handles: Any = None, legend: Any = (), **settings: Any) -> Axes:
    """Apply the `settings`, and add a legend where it can hide no data: below the axes, unless `legend` places it."""
    ax.set(**settings)
    handles = ax.get_legend_handles_labels()[0] if handles is None else handles
    if labels := [handle.get_label() for handle in handles]:
        width = 72 * ax.bbox.width / ax.figure.dpi / plt.rcParams["font.size"]  # in ems, as are the others
        entry = 0.55 * max(map(len, "\n".join(labels).split("\n"))) + 4
        below = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 3.7}
        below["ncols"] = max(int((width + 6) / entry), 1)
        options = dict(legend) if "loc" in legend else below | dict(legend)
        ax.legend(handles, labels, frameon=False, columnspacing=1.2, **options)
    return ax


def literal(text: object) -> str:
    """Users' text, escaped so that matplotlib shows it as typed."""
    return str(text).replace("$", r"\$")
