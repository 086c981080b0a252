"""For sparse data with nothing trimmed, proximal gradient steps cost far less than a Hessian, and may need none."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from ..._utils import Array
from ...objective import Program, Sample
from ...penalties import Separable

_MOST_STEPS, _MEMORY = 400, 8
_ROUNDING = 1e-14  # in the objective


def proximal_ascent(program: Program, start: Array, stationary: float, escapes: Callable[..., bool]) -> Array:
    """Steps of Barzilai and Borwein's length, on columns scaled by their variance, that may fall for a while."""
    variances = program.nominal_mass * (program.p.variances + program.q.variances) / 2
    rates = 1 / (variances + 1e-9 * program.spread**2)
    units = np.minimum(1 / rates / program.spread, program.spread)  # rare columns move δ most
    R = cast(Separable, program.R)
    if len(program.rules) == 1:  # then only the numerator's mean matters
        program = replace(program, p=Sample(program.p.mean[None], np.ones(1)))
    point, length = program.at(start), 1.0
    gradient, values = point.gradient(), [point.value]
    for _ in range(_MOST_STEPS):
        if (R.distance(gradient, point.delta) <= stationary / 10 * units).all():
            break
        ahead = program.at(R.prox(point.delta + length * rates * gradient, length * rates))
        if not ahead.value >= min(values[-_MEMORY:]) - _ROUNDING:
            length /= 4
            continue
        step, change = ahead.delta - point.delta, gradient - (gradient := ahead.gradient())
        point = ahead
        values.append(point.value)
        if not step @ change > 0 or escapes(point):
            break
        length = float(step @ (step / rates) / (step @ change))
    return point.delta
