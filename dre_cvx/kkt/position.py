"""The whole problem at one δ."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._utils import Array
from ..penalties import Witness
from .scores import EPSILON, Scored, score
from .statement import Statement
from .stationarity import ConicSubgradient, Subdifferential, conic_subgradient


class Overflow(ValueError):
    """δ cannot be examined at all."""


@dataclass(frozen=True)
class Position:
    delta: Array
    points: list[Scored]
    penalty: Subdifferential
    conic: ConicSubgradient | None
    value: float  # the objective, without any constant of the custom terms
    doubt: float  # how far `value` may be off

    def centred(self) -> Self:
        return replace(self, points=[point.centred(self.delta) for point in self.points])


def position(
    stated: Statement, delta: Array, tol: float, x: Array | None = None, witness: Witness | None = None
) -> Position:
    """Custom terms need a `witness`, and `x`: their form's variables at δ, or as near to it as they allow."""
    points = [score(side, delta) for side in stated.sides]
    terms: list[Any] = [
        *(point.value for point in points),
        -stated.lasso_slope(delta) @ delta,
        -stated.l2 @ delta**2,
    ]
    if not np.isfinite(terms).all():
        raise Overflow("delta is so large that the log-ratio overflows; check its units.")
    conic, slope, doubt = None, np.zeros(len(delta)), 0.0
    if stated.custom is not None and witness is not None and x is not None:
        conic = conic_subgradient(stated.custom, x, witness.y, stated.spread)
        slope = conic.slope[: len(delta)]
        terms.append(-stated.custom.value(x))
        doubt = 2 * float(conic.violation_cost + conic.sizes[: len(delta)] @ np.abs(x[: len(delta)] - delta))
    for point in points if witness else ():  # only then are two positions' values compared
        side, kept = point.side, point.side.masses * (point.margins <= 1)
        sizes = kept @ np.abs(side.rows) + point.u @ np.abs(side.reference.rows)
        doubt += 16 * EPSILON * float(sizes @ np.abs(delta))
    doubt += 16 * EPSILON * (np.abs(terms).sum() + sum(1 + abs(point.log_normaliser) for point in points))
    return Position(
        delta, points, Subdifferential.at(stated, delta, tol, slope), conic, float(sum(terms)), float(doubt)
    )
