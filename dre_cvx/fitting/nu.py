"""Choose ν: fit, read the best ν off that fit's scores, and repeat until it stays put.

The trimmed objective cannot choose ν, since it only ever prefers the outliers. Goodness of fit can.
"""

import math
from dataclasses import replace

import numpy as np

from .._utils import Array, Mask
from ..errors import UnboundedError
from ..problems import Program, TrimmedProblem
from ..results import MISFIT_LIMIT, NuCurve, Solution, denominator_weights
from ..solvers import Options
from ..solving import certified
from .misfit import Misfit

LEAST_NU = 0.2
_MOST_FITS = 8
_MOST_ROWS, _MOST_FEATURES = 5000, 30  # for the check of single features
_SETTLED = 0.003  # a change in ν that is not worth another fit
_ROUNDING = 1e-10  # in a sum of masses
_NU_STEPS = 1e9  # ν is a multiple of 1/this: coarser than that rounding, and finer than a row's mass
_NO_WEIGHT = 1e-12  # relative to the largest
_ON_THE_EDGE = 1e-9  # a lead over the denominator, in spreads
_CAUTIOUS_FITS = 3
_PRICE = 10.0  # in misfit, of trimming everything; in a small sample the curve alone is too flat to trust
_WORTH_TRIMMING = 0.3  # the fall in misfit that justifies trimming rows that the denominator covers


def choose_nu(problem: TrimmedProblem) -> Solution:
    """The fit at the chosen ν, with its curve."""
    solution = _settle(problem)
    assert solution.nu_curve is not None
    if solution.nu_curve.fits and (feature := _unmatched_feature(solution)):
        return replace(solution, nu_curve=replace(solution.nu_curve, fits=False, unmatched=feature))
    return solution


def _unmatched_feature(solution: Solution) -> str | None:
    """A feature whose distribution reweighting fails to match. The scores hide it if its δ is near 0."""
    problem, u = solution.problem, denominator_weights(solution.problem, solution.delta)
    p, q = (np.flatnonzero(w > _NO_WEIGHT * w.max()) for w in (solution.weights, u))
    p, q = p[:: len(p) // _MOST_ROWS + 1], q[:: len(q) // _MOST_ROWS + 1]
    a, b = solution.weights[p] / solution.weights[p].sum(), u[q] / u[q].sum()
    misfits = []
    for j in range(min(len(solution.delta), _MOST_FEATURES)):
        top, bottom = problem.P[p, j], problem.Q[q, j]
        sign = 1 if a @ top >= b @ bottom else -1  # Misfit tilts upwards only
        misfits.append(Misfit(sign * top, sign * bottom, a, b)(np.ones(1))[0])
    return problem.feature_names[int(np.argmax(misfits))] if max(misfits) > 3 * MISFIT_LIMIT else None


def _settle(problem: TrimmedProblem) -> Solution:
    """Alternate between a fit and the ν that it points to. If that never settles, take the least misfit."""
    live = problem.program.without_weightless_rows()
    beyond = np.zeros(len(live.a), dtype=bool)  # rows past the denominator along some ray
    direction = live.a @ live.P - live.b @ live.Q
    nu = ceiling = 1.0
    fits: dict[float, Solution] = {}
    misfits: dict[float, float] = {}
    while len(fits) < _MOST_FITS and nu not in fits:
        start = list(fits.values())[-1].delta if len(fits) > 1 else None
        try:
            solution = certified(problem.replace(nu=nu), options=Options(start=start, progress=False))
        except UnboundedError as error:
            beyond |= _escaping_rows(live, error.direction, beyond)
            ceiling = float(live.a[~beyond].sum())
            if not _is_lower(ceiling, nu):
                raise
            nu = _rounded_down(ceiling)
            continue
        if solution.delta.any():
            direction = solution.delta
        curve, misfit = _read(live, direction, ceiling)
        fits[nu] = replace(solution, nu_curve=replace(curve, chosen=nu))
        # Stop only at or below the reading: one far outlier too many spoils a fit, one row too few does not.
        if -_ROUNDING <= curve.chosen - nu <= _SETTLED:
            return fits[nu]
        misfits[nu] = misfit(np.array([nu]))[0] if nu <= curve.covered + _ROUNDING else np.inf
        # A fit that kept rows beyond the denominator points at them, and says little about the other rows.
        # So drop the isolated ones first, then the rest of them, before trusting the curve.
        cautious = [share for share in (misfit.connected, curve.covered) if _is_lower(share, nu)]
        nu = _rounded_down(cautious[0] if cautious and len(fits) <= _CAUTIOUS_FITS else curve.chosen)
    return fits[min(reversed(misfits), key=misfits.__getitem__)]


def _is_lower(share: float, nu: float) -> bool:
    return LEAST_NU <= share < nu - _ROUNDING


def _escaping_rows(problem: Program, ray: Array, known: Mask) -> Mask:
    """The rows past every denominator row along a ray; only the isolated ones, if there are new such."""
    reach = problem.Q @ ray
    lead = problem.P @ ray - reach.max() - _ON_THE_EDGE * np.abs(ray) @ problem.spread
    isolated = lead > np.ptp(reach)
    return isolated if (isolated & ~known).any() else lead > 0


def _rounded_down(nu: float) -> float:
    """So that the rounding in a sum of masses keeps no sliver of an outlier."""
    return math.floor(nu * _NU_STEPS + 0.01) / _NU_STEPS


def _read(problem: Program, direction: Array, ceiling: float) -> tuple[NuCurve, Misfit]:
    misfit = Misfit(problem.P @ direction, problem.Q @ direction, problem.a, problem.b)
    covered = min(misfit.covered, ceiling)
    if covered < LEAST_NU:  # the samples hardly overlap, so there is nothing to compare
        grid = np.linspace(LEAST_NU, 1, 81)
        return NuCurve(grid, misfit(grid), ceiling, ceiling, fits=False), misfit
    coarse = np.linspace(max(covered / 2, LEAST_NU), covered, 51)
    fine = coarse[misfit(coarse).argmin()] + np.linspace(-0.01, 0.01, 21)
    above = np.linspace(covered, 1, int(100 * (1 - covered)) + 2)
    grid = np.unique(np.concatenate([coarse, fine[fine < covered], above]))
    values = misfit(grid)
    allowed = values[grid <= covered]
    fits = bool(allowed.min() <= MISFIT_LIMIT)
    # If nothing fits, the model is at fault, and a small gain is no reason to throw rows away.
    best = np.argmin(allowed - _PRICE * grid[: len(allowed)] / covered)
    enough = allowed[best] + _WORTH_TRIMMING if fits else 2 * allowed[best]
    chosen = covered if allowed[-1] <= enough else float(grid[best])
    return NuCurve(grid, values, covered, chosen, fits), misfit
