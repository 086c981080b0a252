"""Choose ν: fit, read the best ν off that fit's scores, and repeat until it stays put.

The trimmed objective cannot choose ν, since it only ever prefers the outliers. Goodness of fit can.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..api import certified
from ..curves import MISFIT_LIMIT, NuCurve
from ..diagnostics import denominator_weights
from ..errors import UnboundedError
from ..problems import TrimmedProblem
from ..samples import Array, Mask
from ..solution import Solution
from ..solvers import Options
from .misfit import Misfit

LEAST_NU = 0.2
_MOST_FITS = 8
_MOST_ROWS, _MOST_FEATURES = 5000, 30  # for the check of single features
_SETTLED = 0.003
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
    p, q = (np.flatnonzero(w > 1e-12 * w.max()) for w in (solution.weights, u))
    p, q = p[:: len(p) // _MOST_ROWS + 1], q[:: len(q) // _MOST_ROWS + 1]
    a, b = solution.weights[p] / solution.weights[p].sum(), u[q] / u[q].sum()
    misfits = []
    for j in range(min(len(solution.delta), _MOST_FEATURES)):
        top, bottom = problem.P[p, j], problem.Q[q, j]
        sign = 1 if a @ top >= b @ bottom else -1  # Misfit tilts upwards only
        misfits.append(Misfit(sign * top, sign * bottom, a, b)(np.ones(1))[0])
    return problem.feature_names[int(np.argmax(misfits))] if max(misfits) > 3 * MISFIT_LIMIT else None


def _settle(problem: TrimmedProblem) -> Solution:
    live = problem._without_weightless_rows()
    beyond = np.zeros(len(live.a), dtype=bool)  # rows past the denominator along some ray
    nu, ceiling, direction = 1.0, 1.0, live.a @ live.P - live.b @ live.Q
    visited: list[tuple[float, Solution]] = []
    while len(visited) < _MOST_FITS:
        try:
            start = visited[-1][1].delta if len(visited) > 1 else None
            solution = certified(problem._with(nu=nu), options=Options(start=start, progress=False))
        except UnboundedError as error:
            beyond |= _escaping_rows(live, error.direction, beyond)
            ceiling = float(live.a[~beyond].sum())
            if not LEAST_NU <= ceiling < nu - 1e-10:
                raise
            nu = _rounded_down(ceiling)
            continue
        direction = solution.delta if solution.delta.any() else direction
        curve, misfit = _read(live, direction, ceiling)
        solution = replace(solution, nu_curve=replace(curve, chosen=nu))
        # Stop only at or below the reading: one far outlier too many spoils a fit, one row too few does not.
        if -1e-10 <= curve.chosen - nu <= _SETTLED:
            return solution
        visited.append((misfit(np.array([nu]))[0] if nu <= curve.covered + 1e-10 else np.inf, solution))
        # A fit that kept rows beyond the denominator points at them, and says little about the other rows.
        # So drop the isolated ones first, then the rest of them, before trusting the curve.
        cautious = [
            share
            for share in (misfit.connected, curve.covered)
            if LEAST_NU <= share < nu - 1e-10 and len(visited) <= 3
        ]
        nu = _rounded_down(cautious[0] if cautious else curve.chosen)
        if any(abs(nu - fit.nu_curve.chosen) < 1e-12 for _, fit in visited if fit.nu_curve):
            break
    return min(reversed(visited), key=lambda entry: entry[0])[1]


def _escaping_rows(problem: TrimmedProblem, ray: Array, known: Mask) -> Mask:
    """The rows past every denominator row along a ray; only the isolated ones, if there are new such."""
    reach = problem.Q @ ray
    lead = problem.P @ ray - reach.max() - 1e-9 * np.abs(ray) @ problem._spread
    isolated = lead > np.ptp(reach)
    return isolated if (isolated & ~known).any() else lead > 0


def _rounded_down(nu: float) -> float:
    """So that the rounding in a sum of masses keeps no sliver of an outlier."""
    return math.floor(nu * 1e9 + 0.01) / 1e9


def _read(problem: TrimmedProblem, direction: Array, ceiling: float) -> tuple[NuCurve, Misfit]:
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
