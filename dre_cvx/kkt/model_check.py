"""The conic KKT conditions of any model: minimise ½ xᵀPx + c·x with s = b − Ax in the cones.

Residuals cannot say whether the optimum is attained: far out they are small even if it is not. An exponential cone
holds s₁ exp(s₀/s₁) ≤ s₂. Its directions without end form a polyhedron, as do its dual's. So with every other curved
cone held still, a linear program finds any direction in which the optimum recedes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy
from scipy import sparse

from .._utils import Array, Displayed, Frozen, Mask, Table
from ..conic import Cone, ConicForm
from .cones import lifted, lifted_dual

Pair = tuple[np.ndarray, np.ndarray]  # an entry for each row of a form, and one for each column
CONDITIONS = ("feasibility", "multiplier", "complementarity")
_RAY = 1e-7  # of its gain: how far a direction may leave the cones
_GROWTH = 0.05  # a vanishing weight's logarithm grows by about 15% as the residuals fall 300-fold
_VANISHED = 1e-4  # of its price: an exponential that the solver has driven towards 0
_ROUNDING = 1e-12  # of a row's terms


@dataclass(frozen=True, repr=False, eq=False)
class ModelCheck(Frozen, Displayed):
    """A point and its multipliers, against the KKT conditions of the model as it is written.

    This is not the oracle's `Certificate`. It trusts the model and bounds no error. That the optimum is
    attained, it tests and does not prove.

    Attributes
    ----------
    ok : bool
        True if every residual is within `tol`, and the point has `settled`.
    constraints : dict
        By constraint name, its worst relative "feasibility", the distance of its "multiplier" from the dual cone,
        and its share of the duality gap, "complementarity".
    stationarity : dict
        By variable name, the Lagrangian's worst gradient, relative to its terms.
    settled : bool
        False if the point kept running off as the solver's tolerance fell; then "attainment" has failed.
    failed : tuple of str
    verdict : str
    """

    tol: float
    constraints: dict[str, dict[str, float]]
    stationarity: dict[str, float]
    settled: bool = True

    @property
    def _residuals(self) -> dict[str, float]:
        named = {f"{what} of {name}": r for name, row in self.constraints.items() for what, r in row.items()}
        return named | {f"stationarity in {name}": r for name, r in self.stationarity.items()}

    @property
    def worst(self) -> float:
        return float(np.nan_to_num(np.max([0, *self._residuals.values()]), nan=np.inf))

    @property
    def failed(self) -> tuple[str, ...]:
        large = tuple(name for name, residual in self._residuals.items() if not residual <= self.tol)
        return large if self.settled else (*large, "attainment")

    @property
    def ok(self) -> bool:
        return not self.failed

    def __bool__(self) -> bool:
        return self.ok

    @property
    def verdict(self) -> str:
        if self.ok:
            return f"the model's own KKT conditions hold to {self.worst:.0e}"
        sizes = {name: f" at {residual:.1e}" for name, residual in self._residuals.items()}
        return "NOT solved: " + "; ".join(f"{name} fails{sizes.get(name, '')}" for name in self.failed)

    def _blocks(self) -> list[str | Table]:
        rows = [[name, *(f"{r:.1e}" for r in row.values())] for name, row in self.constraints.items()]
        slopes = [[name, f"{r:.1e}"] for name, r in self.stationarity.items()]
        return [
            f"Check at tolerance {self.tol:g}: {self.verdict}",
            Table(["constraint", *CONDITIONS], rows),
            Table(["variable", "stationarity"], slopes),
            NOT_THE_ORACLE,
        ]


NOT_THE_ORACLE = "This is a check of the model as you changed or wrote it, and not the oracle's certificate."


def check_model(form: ConicForm, names: Pair, units: Pair, x: Array, y: Array, tol: float) -> ModelCheck:
    """Each residual is relative to its own terms, plus those of a variable or a multiplier of unit size."""
    slack, (row_units, column_units) = form.b - form.A @ x, units
    outside, wrong_sign = _outside(form, slack, lifted), _outside(form, y, lifted_dual)
    size = 1 + abs(x @ (form.P @ x)) + abs(form.c @ x)
    sizes = form.shared_in_cones(np.abs(form.b) + abs(form.A) @ np.abs(x)) + row_units
    prices = form.shared_in_cones(np.abs(y)) + 1 / row_units
    pulls = abs(form.P) @ np.abs(x) + np.abs(form.c) + abs(form.A.T) @ np.abs(y) + 1 / column_units
    gaps = np.abs(form.shared_in_cones(y * slack, np.mean)) / size
    constraints = {}
    for name in dict.fromkeys(names[0]):
        rows = names[0] == name
        residuals = (outside / sizes)[rows].max(), (wrong_sign / prices)[rows].max(), gaps[rows].sum()
        constraints[name] = dict(zip(CONDITIONS, map(float, residuals), strict=True))
    # A gradient that is small for its terms may still be worth much of the objective, if the variable is large.
    slope = np.abs(form.slope(x, y))
    misses = np.maximum(slope / pulls, slope * np.abs(x) / size)
    stationarity = {name: float(misses[names[1] == name].max()) for name in dict.fromkeys(names[1])}
    return ModelCheck(tol, constraints, stationarity)


def is_ray(form: ConicForm, units: Pair, x: Array) -> bool:
    """Whether the objective falls along x for ever, with the constraints met to within rounding."""
    misses = np.append(_outside(form, -(form.A @ x), lifted) / units[0], np.abs(form.P @ x) * units[1])
    return bool(misses.max(initial=0) < _RAY * -(form.c @ x))


def is_contradiction(form: ConicForm, units: Pair, y: Array) -> bool:
    """Farkas: whether the constraints, weighted by y, add up to 0 ≤ a negative number."""
    misses = np.append(_outside(form, y, lifted_dual) * units[0], np.abs(form.A.T @ y) * units[1])
    return bool(misses.max(initial=0) < _RAY * -(form.b @ y))


def _outside(form: ConicForm, values: Array, lift: Callable[[Cone, Array], Array]) -> Array:
    if not np.isfinite(values).all():
        return np.full(len(values), np.inf)
    return np.abs(np.concatenate([[], *(lift(cone, values[cone.rows]) for cone in form.cones)]) - values)


class Recession(NamedTuple):
    step: Array
    exact: bool  # False if it holds only to the LP's tolerance


def receding_point(form: ConicForm, x: Array, y: Array) -> Recession | None:
    """A step that costs nothing, stays feasible, and shrinks an exponential with a price: it betters every point."""
    slack, first = form.b - form.A @ x, np.flatnonzero(_rows(form, "exp"))[::3]
    signs, wanted = np.ones(len(y)), np.zeros(len(y), dtype=bool)
    most = np.where(_rows(form, "nonneg"), np.inf, 0)
    signs[first], most[first], most[first + 2] = -1, np.inf, np.inf  # s₀ may fall, and s₂ rise
    wanted[first] = slack[first + 2] < _VANISHED * np.minimum(y[first + 2], slack[first + 1])
    return _raising(-sparse.diags_array(signs) @ form.A, np.zeros(len(y)), most, wanted, form.c, form.P)


def receding_multipliers(form: ConicForm, x: Array, y: Array, rows: Mask) -> Recession | None:
    """Likewise for the multipliers of some `rows`: a proof that they hold a weight at 0, at an infinite price."""
    slack, first, free = form.b - form.A @ x, np.flatnonzero(_rows(form, "exp"))[::3], _rows(form, "zero")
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
    if not wanted.any():
        return None
    limits, zeros = sparse.vstack([moves, cost[None], still]), np.zeros(still.shape[0])
    least, most = np.r_[least, -np.inf, zeros], np.r_[np.where(wanted, 1, most), 0, zeros]
    ranges = scipy.optimize.LinearConstraint(limits, least, most)
    found = scipy.optimize.milp(-(wanted @ moves), constraints=ranges, bounds=(-np.inf, np.inf))
    if found.x is None:  # it has an optimum, so the solver has failed
        return Recession(np.full(moves.shape[1], np.nan), False)
    if found.fun > -0.5:
        return None
    misses = np.abs((values := limits @ found.x) - values.clip(least, most))
    return Recession(found.x, bool((misses <= _ROUNDING * (abs(limits) @ np.abs(found.x))).all()))


def _rows(form: ConicForm, kind: str) -> Mask:
    return np.repeat([cone.kind == kind for cone in form.cones], [cone.size for cone in form.cones])
