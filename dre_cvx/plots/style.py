"""What every plot shares: colours that colour-blind readers can tell apart, axes, legends and literal text."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation

# The palette of Okabe and Ito.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
SKY, PURPLE, BLACK, GREY = "#56B4E9", "#CC79A7", "#000000", "#888888"
CYCLE = (BLUE, ORANGE, GREEN, VERMILION, SKY, PURPLE, BLACK)

NUMERATOR, DENOMINATOR, TRIMMED, TRIMMED_Q = ORANGE, SKY, VERMILION, GREEN
FIT, TRUTH = BLUE, BLACK


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)) -> Axes:
    """Return `ax`, or the axes of a new figure."""
    if ax is None:
        ax = plt.subplots(figsize=size, layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def with_legend(ax: Axes, handles: Any = None, labels: Any = None, **placing: Any) -> Axes:
    """Add a frameless legend outside the axes, where it can hide no data: below them, unless placed."""
    handles = ax.get_legend_handles_labels()[0] if handles is None else handles
    labels = [handle.get_label() for handle in handles] if labels is None else labels
    if "loc" not in placing:
        size = plt.rcParams["font.size"]
        room = 72 * ax.bbox.width / ax.figure.dpi / size + 6  # in ems, with the margins
        columns = max(int(room / (0.55 * max(map(len, labels), default=0) + 4)), 1)
        clear = ax.transAxes + ScaledTranslation(0, -3.2 * size / 72, ax.figure.dpi_scale_trans)
        placing |= {
            "loc": "upper center",
            "bbox_to_anchor": (0.5, 0),
            "bbox_transform": clear,
            "ncols": columns,
        }
    ax.legend(handles, labels, frameon=False, columnspacing=1.2, **placing)
    return ax


def literal(text: object) -> str:
    """Users' text, escaped so that matplotlib shows it as typed."""
    return str(text).replace("$", r"\$")
