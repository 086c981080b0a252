"""What the pictures of a fit share: the window, and the rows by what became of them."""

from typing import NamedTuple, TypeVar

import numpy as np

from .._utils import Array, Mask
from ..results import Answer, ModelSolution, Solution
from .style import DENOMINATOR, NUMERATOR, PURPLE, TRIMMED, TRIMMED_Q

T = TypeVar("T")
Window = tuple[float, float]
_ROUNDING = 1e-9  # in a sum of weights
_TIED = 1e-6  # in a log-ratio


class Layer(NamedTuple):
    """Each row's share that met one fate."""

    sample: int
    label: str
    shares: Array | Mask
    colour: str
    is_out: bool = False


def checked(result: T, kind: type = Solution, source: str = "dre.fit or dre.solve") -> T:
    if not isinstance(result, kind):
        raise TypeError(f"This plot takes the result of {source}, not {type(result).__name__}.")
    return result


def as_fit(solution: Solution | ModelSolution) -> Answer:
    return solution.as_fit() if isinstance(solution, ModelSolution) else checked(solution)


def by_fate(fit: Answer) -> list[Layer]:
    """The denominator's layers, and then the numerator's."""
    found = []
    for k, name, weights, colour, cut_colour in [
        (1, "denominator", fit.weights_q, DENOMINATOR, TRIMMED_Q),
        (0, "numerator", fit.weights, NUMERATOR, TRIMMED),
    ]:
        masses, given, tied = fit.problem.pair[k].masses, fit.problem.given[k].masses, tied_rows(fit, k)
        decided = (masses > 0) & ~tied
        kept = np.divide(weights, masses, out=np.zeros(len(masses)), where=decided).clip(0, 1)
        others = [
            Layer(k, f"{name}, tied on the threshold", tied, colour if k else PURPLE),
            Layer(k, f"{name}, trimmed", decided - kept, cut_colour, is_out=True),
            Layer(k, f"{name}, set aside", (masses == 0) & (given > 0), cut_colour, is_out=True),
        ]
        is_whole = k == 1 and kept @ given > 1 - _ROUNDING
        layers = [Layer(k, name if is_whole else f"{name}, kept", kept, colour), *others]
        found += [layer for layer in layers if layer.shares @ given > _ROUNDING]
    return found


def tied_rows(fit: Answer, k: int) -> Mask:
    """Those of the kth sample's that lose weight on the threshold, if they could share it in many ways."""
    sides, masses = fit.problem.program.at(fit.delta).sides, fit.problem.pair[k].masses
    if k >= len(sides) or not sides[k].side.is_kinked:
        return np.zeros(len(masses), bool)
    tied = (np.abs(sides[k].own - sides[k].threshold) <= _TIED) & (masses > 0)
    lost = (masses - (fit.weights, fit.weights_q)[k]) @ tied
    return tied & (tied.sum() > len(fit.delta) + 1 and lost > 1e-6)


def window(p: Array, q: Array) -> Window:
    """The range of the data, cut short of values so far out that the rest would shrink to a line."""
    low, high = np.quantile(q, [0.02, 0.98])
    low, high = min(low, np.quantile(p, 0.25)), max(high, np.quantile(p, 0.5))
    span = (high - low) or 1.0
    start, stop = max(min(p.min(), q.min()), low - 3 * span), min(max(p.max(), q.max()), high + 3 * span)
    return start - 0.03 * span, stop + 0.03 * span


def at_the_edge(rows: Array, *spans: Window) -> str:
    """For a label: how many of the rows lie outside the picture."""
    (low, high), rows = np.transpose(spans), rows.reshape(-1, len(spans))
    count = np.count_nonzero(((rows < low) | (rows > high)).any(axis=1))
    return f" ({count} far out, drawn at the edge)" if count else ""
