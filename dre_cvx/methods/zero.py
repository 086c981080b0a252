"""Where δ = 0 stops being the answer: the least such λ, and the largest such ν.

δ = 0 is optimal unless the sides' slope along some direction v exceeds R(v). Any such v bounds λ_max from below and
ν_max from above. Moving to that bound and looking again (Dinkelbach's method) ends in a few solves, so neither
needs an LP over the rows.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from .._utils import Array
from ..objective import Point, Program, Rule, Sample, trimmed_sum
from ..penalties import Separable
from .proposals import Options
from .structured import structured

ACCURACY = 1e-6  # relative; the last step usually lands exactly
_NEGLIGIBLE = 1e-9  # in spreads: a λ that counts as 0; and a tenth of it, a direction that does


def lambda_max(program: Program, unit: Separable, held: Array | None = None) -> float:
    """The least λ at which λ times the kinks of `unit` zeroes every coefficient that has one.

    If some have none, `held` is the best δ with the others at 0.
    """
    program, kinked = program.without_weightless_rows(), unit.kinks > 0
    held = held if held is not None and held.any() else None
    ridge = (kinked | (held is None)) * program.spread**2 / 2  # it keeps each direction finite
    if held is None and program.share is not None:
        program = _linearised(program)
    program = replace(program, R=replace(unit, l2=ridge))
    point = program.at(np.zeros(len(kinked)) if held is None else held)
    pulls = np.divide(point.gradient(), unit.kinks, out=0 * ridge, where=kinked)
    extents = np.maximum(*(np.abs(rows).max(axis=0) for rows in (program.P, program.Q)))

    def bound_along(v: Array) -> float:
        is_noise = np.abs(v * extents)[kinked].max() <= _NEGLIGIBLE / 10
        return 0.0 if is_noise else _slope(point, v) / replace(unit, l2=0 * ridge).far_slope(v)

    def bound_at(lam: float) -> float:
        """Along the direction in which δ moves at this λ."""
        R = replace(unit, l1=lam * unit.l1, l2=ridge)
        return bound_along(_best(replace(program, R=R), held) - point.delta)

    lam, shrink = unit.norms(pulls).max(), 0.5  # λ_max is no larger
    floor = _NEGLIGIBLE * np.min(program.spread[kinked] / unit.kinks[kinked])
    steepest = np.divide(pulls, lam * unit.kinks, out=0 * ridge, where=(unit.norms(pulls) == lam) & (lam > 0))
    least = max(bound_along(steepest), floor)
    while True:
        just_above = least * (1 + ACCURACY)
        lam, shrink = max(lam * shrink, just_above), shrink**1.5  # from above, where directions are sparse
        least = max(least, bound_at(lam))
        if least <= lam == just_above:
            return float(least) if least > 2 * floor else 0.0


def nu_max(program: Program, R: Separable) -> float:
    """For (9): the largest ν at which δ = 0 is optimal."""
    if not program.trimming.is_kinked:  # every row keeps the share ν at 0, so the slope there is ν times this
        pulls = np.divide(program.p.mean - program.q.mean, R.kinks, out=0 * R.kinks, where=R.kinks > 0)
        return 1 / R.norms(pulls).max() if R.kinks.all() else 0.0
    flat, R = _linearised(program.without_weightless_rows()), replace(R, l2=0 * R.l2)
    gaps = (flat.a @ flat.P - flat.Q[0]) / flat.spread  # a first direction that costs no solve
    nu = _nu_bound(flat, R, np.where(np.abs(gaps) > _NEGLIGIBLE, gaps / flat.spread, 0))
    while True:
        v = _best(replace(flat, rules=(Rule(nu * (1 - ACCURACY)),), R=replace(R, l2=flat.spread**2 / 2)))
        if np.abs(v * flat.spread).max() <= _NEGLIGIBLE / 10:
            return nu
        last, nu = nu, _nu_bound(flat, R, v)
        if not 0 < nu < last * (1 - ACCURACY):
            return min(nu, last)


def _nu_bound(flat: Program, R: Separable, v: Array) -> float:
    """The ν above which the objective rises from 0 along v."""
    scores = flat.P @ v - flat.Q[0] @ v
    scores[np.abs(scores) <= _NEGLIGIBLE * np.abs(v * flat.spread).max()] = 0  # else rounding would rise
    return largest_share(scores, flat.a, R.far_slope(v))


def largest_share(scores: Array, masses: Array, price: float) -> float:
    """The largest ν whose trimmed sum is at most `price`."""
    order = np.argsort(scores)
    shares, sums = (np.append(0, np.cumsum(x[order])) for x in (masses, masses * scores))
    rising = slice(len(sums) - 1 - np.argmin(sums[::-1]), None)
    return float(np.interp(price, sums[rising], shares[rising]))


def _linearised(program: Program) -> Program:
    """(9) with log N replaced by its tangent at 0."""
    return replace(program, q=Sample(program.q.mean[None], np.ones(1)))


def _best(program: Program, start: Array | None = None) -> Array:
    found = next(structured(program, Options(start=start, progress=False)))
    return 0 * program.spread if found.delta is None else found.delta


def _slope(point: Point, v: Array) -> float:
    """The sides' derivative along v. Rows tied on a threshold are kept or trimmed as v moves them."""
    slope: Any = 0.0
    for scores in point.sides:
        side, margins = scores.side, scores.own - scores.threshold
        moves = side.sign * (side.rows @ v - scores.mean @ v)
        below, tied = margins < -_NEGLIGIBLE, np.abs(margins) <= _NEGLIGIBLE
        slope += scores.weights() @ moves if scores.smooth else side.masses[below] @ moves[below]
        if scores.smooth:
            continue
        if side.t0 is not None:
            slope += side.masses[tied] @ np.minimum(moves[tied], 0)
        else:
            mass = side.masses[tied].sum()
            left = float(np.clip((side.nu - side.masses[below].sum()) / mass, 1e-12, 1))
            slope += mass * trimmed_sum(moves[tied], side.masses[tied] / mass, left)[0]
    return float(slope)
