"""What every plot shares: colours that colour-blind readers can tell apart, axes, legends and literal text."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

# The palette of Okabe and Ito.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
SKY, PURPLE, BLACK, GREY = "#56B4E9", "#CC79A7", "#000000", "#888888"
CYCLE = (BLUE, ORANGE, GREEN, VERMILION, SKY, PURPLE, BLACK)

NUMERATOR, DENOMINATOR, TRIMMED, TRIMMED_Q = ORANGE, SKY, VERMILION, GREEN
FIT, TRUTH = BLUE, BLACK


def axes(ax: Axes | None, size: tuple[float, float] = (6.0, 3.6)) -> Axes:
    """Return `ax`, or the axes of a new figure."""
    if ax is None:
        ax = plt.subplots(figsize=size, layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def with_legend(ax: Axes, **placing: Any) -> Axes:
    """Add the usual small, frameless legend."""
    ax.legend(frameon=False, fontsize="small", **placing)
    return ax


def literal(text: object) -> str:
    """Users' text, escaped so that matplotlib shows it as typed."""
    return str(text).replace("$", r"\$")
