"""Where δ = 0 stops being the answer: the least such λ, and the largest such ν.

δ = 0 is optimal unless the sides' slope along some direction v exceeds R(v). Any such v bounds λ_max from below and
ν_max from above. Moving to that bound and looking again (Dinkelbach's method) ends in a few solves, so neither
needs an LP over the rows.
"""

from dataclasses import replace

import numpy as np

from .._utils import Array
from ..objective import Point, Program, Rule, Sample, kept_weights
from ..penalties import Separable
from .proposals import Options
from .structured import structured

ACCURACY = 1e-6  # relative; the last step usually lands exactly
_NEGLIGIBLE = 1e-9  # in spreads: a λ that counts as 0; and a tenth of it, a direction that does


def lambda_max(program: Program, unit: Separable, held: Array) -> float:
    """The least λ at which λ times the kinks of `unit` zeroes every coefficient that has one.

    `held` is the best δ with those coefficients at 0.
    """
    program, kinked = program.without_weightless_rows(), unit.kinks > 0
    if not held.any() and program.share is not None:
        program = _linearised(program)
    lasso = replace(unit, l2=0 * held)
    ridge = (kinked | ~held.any()) * program.spread**2 / 2  # it keeps each direction finite
    point = replace(program, R=lasso).at(held)
    extents = np.maximum(*(np.abs(rows).max(axis=0) for rows in (program.P, program.Q)))
    floor = _NEGLIGIBLE * np.min(program.spread[kinked] / unit.kinks[kinked])

    def bound_along(v: Array) -> float:
        is_noise = np.abs(v * extents)[kinked].max() <= _NEGLIGIBLE / 10
        return floor if is_noise else max(_slope(point, v) / lasso.value(v), floor)

    pulls = np.divide(point.gradient(), unit.kinks**2, out=0 * held, where=kinked)
    sizes = unit.norms(pulls * unit.kinks)
    bound = bound_along(pulls * (sizes == sizes.max()))  # the steepest direction costs no solve
    while True:
        lam = bound * (1 + ACCURACY)
        R = replace(unit, l1=lam * unit.l1, l2=ridge)
        if (higher := bound_along(_best(replace(program, R=R), held) - held)) <= lam:
            return float(bound) if bound > 2 * floor else 0.0
        bound = higher


def nu_max(program: Program) -> float:
    """For (9) with no penalty: the largest ν at which δ = 0 is optimal."""
    ridge = Separable(0 * program.spread, program.spread**2 / 2)
    flat = replace(_linearised(program.without_weightless_rows()), R=ridge)
    nu = 1.0
    while True:
        v = _best(replace(flat, rules=(Rule(nu * (1 - ACCURACY)),)), 0 * flat.spread)
        size = np.abs(v * flat.spread).max()
        if size <= _NEGLIGIBLE / 10:
            return nu
        scores = flat.P @ v - flat.Q[0] @ v
        lower = _largest_share(scores * (np.abs(scores) > _NEGLIGIBLE * size), flat.a)
        if not 0 < lower < nu * (1 - ACCURACY):
            return min(lower, nu)
        nu = lower


def _largest_share(scores: Array, masses: Array) -> float:
    """The largest ν whose trimmed sum is at most 0."""
    order = np.argsort(scores)
    shares, sums = (np.append(0, np.cumsum(x[order])) for x in (masses, masses * scores))
    rising = slice(len(sums) - 1 - np.argmin(sums[::-1]), None)
    return float(np.interp(0, sums[rising], shares[rising]))


def _linearised(program: Program) -> Program:
    """(9) with log N replaced by its tangent at 0."""
    return replace(program, q=Sample(program.q.mean[None], np.ones(1)))


def _best(program: Program, start: Array) -> Array:
    found = next(structured(program, Options(start=start if start.any() else None, progress=False)))
    return start if found.delta is None else found.delta


def _slope(point: Point, v: Array) -> float:
    """The sides' derivative along v. Rows tied on a threshold are kept or trimmed as v moves them."""
    slope = 0.0
    for scores in point.sides:
        side, margins = scores.side, scores.own - scores.threshold
        moves = side.sign * (side.rows @ v - scores.mean @ v)
        order = np.where(np.abs(margins) <= _NEGLIGIBLE, moves, np.copysign(np.inf, margins))
        if not side.is_kinked:
            weights = scores.weights()
        elif side.t0 is None:
            weights = kept_weights(order, side.masses, side.nu)
        else:
            weights = side.masses * (order < 0)
        slope += float(weights @ moves)
    return slope
