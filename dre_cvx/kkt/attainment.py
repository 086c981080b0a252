"""Whether a model's optimum is attained. Residuals cannot say: far out they are small even if it is not.

An exponential cone holds s₁ exp(s₀/s₁) ≤ s₂. Its directions without end form a polyhedron, as do its dual's. So with
every other curved cone held still, a linear programme finds any direction in which the optimum recedes.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._utils import Array, Mask
from ..penalties import ConicForm

_GROWTH = 0.05  # a vanishing weight's logarithm grows by about 15% as the residuals fall 300-fold
_VANISHED = 1e-4  # of its price: an exponential that the solver has driven towards 0
_ROUNDING = 1e-12  # of a row's terms


class Recession(NamedTuple):
    step: Array
    exact: bool  # False if it holds only to the LP's tolerance


def receding_point(form: ConicForm, x: Array, y: Array) -> Recession | None:
    """A step that costs nothing, stays feasible, and shrinks an exponential with a price: it betters every point."""
    slack, first = form.b - form.A @ x, _first_rows(form)
    signs, wanted = np.ones(len(y)), np.zeros(len(y), dtype=bool)
    most = np.where(_rows(form, "nonneg"), np.inf, 0)
    signs[first], most[first], most[first + 2] = -1, np.inf, np.inf  # s₀ may fall, and s₂ rise
    wanted[first] = slack[first + 2] < _VANISHED * np.minimum(y[first + 2], slack[first + 1])
    return _raising(-sparse.diags_array(signs) @ form.A, np.zeros(len(y)), most, wanted, form.c, form.P)


def receding_multipliers(form: ConicForm, x: Array, y: Array, rows: Mask) -> Recession | None:
    """Likewise for the multipliers of some `rows`: a proof that they hold a weight at 0, at an infinite price."""
    slack, first, free = form.b - form.A @ x, _first_rows(form), _rows(form, "zero")
    least, most = np.where(free, -np.inf, 0), np.where(free | _rows(form, "nonneg"), np.inf, 0)
    most[first + 1] = most[first + 2] = np.inf
    wanted, each = np.zeros(len(y), dtype=bool), sparse.eye_array(len(y), format="csr")
    wanted[first + 1] = np.maximum(slack[first + 1], y[first + 2]) < _VANISHED * slack[first + 2]
    pinned = np.where(rows, 0, least), np.where(rows, 0, most)
    while others := _raising(each, *pinned, wanted, form.b, form.A.T):
        if not others.exact:
            return others
        wanted &= others.step < _VANISHED  # other constraints hold these at 0, as u₁ = 0 would
    return _raising(each, least, most, wanted, form.b, form.A.T)


def runs_off(form: ConicForm, units: Array, earlier: Array, later: Array) -> bool:
    """Whether any curved cone's slack grew between two points of a solver's path, which converges if it can."""
    slacks = [np.abs(form.b - form.A @ x) / units for x in (earlier, later)]
    sizes = ([slack[cone.rows].max() for slack in slacks] for cone in form.cones if cone.curved)
    return any(now - then > _GROWTH * (1 + now) for then, now in sizes)


def _raising(
    moves: Any, least: Array, most: Array, wanted: Mask, cost: Array, still: Any
) -> Recession | None:
    """A step of no `cost` that raises a `wanted` one of the `moves`, keeps all in range, and is 0 under `still`."""
    from scipy.optimize import LinearConstraint, milp

    if not wanted.any():
        return None
    limits, zeros = sparse.vstack([moves, cost[None], still]), np.zeros(still.shape[0])
    least, most = np.r_[least, -np.inf, zeros], np.r_[np.where(wanted, 1, most), 0, zeros]
    ranges = LinearConstraint(limits, least, most)
    found = milp(-(wanted @ moves), constraints=ranges, bounds=(-np.inf, np.inf))
    if found.x is None:  # it has an optimum, so the solver has failed
        return Recession(np.full(moves.shape[1], np.nan), False)
    if found.fun > -0.5:
        return None
    misses = np.abs((values := limits @ found.x) - values.clip(least, most))
    return Recession(found.x, bool((misses <= _ROUNDING * (abs(limits) @ np.abs(found.x))).all()))


def _rows(form: ConicForm, kind: str) -> Mask:
    return np.repeat([c.kind == kind for c in form.cones], [c.rows.stop - c.rows.start for c in form.cones])


def _first_rows(form: ConicForm) -> Any:
    return np.flatnonzero(_rows(form, "exp"))[::3]
