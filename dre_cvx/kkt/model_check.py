"""The conic KKT conditions of any model: minimise ½ xᵀPx + c·x with s = b − Ax in the cones."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._utils import Array, Displayed, Frozen, Table
from ..penalties import Cone, ConicForm
from .cones import lifted, lifted_dual

CONDITIONS = ("feasibility", "multiplier", "complementarity")
_RAY = 1e-7  # of its gain: how far a direction may leave the cones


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
        return [
            f"Check at tolerance {self.tol:g}: {self.verdict}",
            Table(["constraint", *CONDITIONS], rows),
            Table(
                ["variable", "stationarity"], [[name, f"{r:.1e}"] for name, r in self.stationarity.items()]
            ),
            NOT_THE_ORACLE,
        ]


NOT_THE_ORACLE = "This is a check of the model as you changed or wrote it, and not the oracle's certificate."


def check_model(
    form: ConicForm,
    names: tuple[np.ndarray, np.ndarray],
    units: tuple[Array, Array],
    x: Array,
    y: Array,
    tol: float,
) -> ModelCheck:
    """Each residual is relative to its own terms, plus those of a variable or a multiplier of unit size."""
    slack, (row_units, column_units) = form.b - form.A @ x, units
    outside, wrong_sign = _outside(form, slack, lifted), _outside(form, y, lifted_dual)
    size = 1 + abs(x @ (form.P @ x)) + abs(form.c @ x)
    sizes = _shared(form, np.abs(form.b) + abs(form.A) @ np.abs(x), np.max) + row_units
    prices = _shared(form, np.abs(y), np.max) + 1 / row_units
    pulls = abs(form.P) @ np.abs(x) + np.abs(form.c) + abs(form.A.T) @ np.abs(y) + 1 / column_units
    gaps = np.abs(_shared(form, y * slack, np.mean)) / size
    constraints = {}
    for name in dict.fromkeys(names[0]):
        rows = names[0] == name
        residuals = (outside / sizes)[rows].max(), (wrong_sign / prices)[rows].max(), gaps[rows].sum()
        constraints[name] = dict(zip(CONDITIONS, map(float, residuals), strict=True))
    # A gradient that is small for its terms may still be worth much of the objective, if the variable is large.
    slope = np.abs(form.slope(x, y))
    misses = np.maximum(slope / pulls, slope * np.abs(x) / size)
    return ModelCheck(
        tol, constraints, {name: float(misses[names[1] == name].max()) for name in dict.fromkeys(names[1])}
    )


def is_ray(form: ConicForm, units: tuple[Array, Array], x: Array) -> bool:
    """Whether the objective falls along x for ever, with the constraints met to within rounding."""
    misses = np.append(_outside(form, -(form.A @ x), lifted) / units[0], np.abs(form.P @ x) * units[1])
    return bool(misses.max(initial=0) < _RAY * -(form.c @ x))


def is_contradiction(form: ConicForm, units: tuple[Array, Array], y: Array) -> bool:
    """Farkas: whether the constraints, weighted by y, add up to 0 ≤ a negative number."""
    misses = np.append(_outside(form, y, lifted_dual) * units[0], np.abs(form.A.T @ y) * units[1])
    return bool(misses.max(initial=0) < _RAY * -(form.b @ y))


def _outside(form: ConicForm, values: Array, lift: Callable[[Cone, Array], Array]) -> Array:
    if not np.isfinite(values).all():
        return np.full(len(values), np.inf)
    return np.abs(np.concatenate([[], *(lift(cone, values[cone.rows]) for cone in form.cones)]) - values)


def _shared(form: ConicForm, values: Array, summary: Callable[[Array], Any]) -> Array:
    """With one value for all the rows of each curved cone."""
    values = values.copy()
    for cone in form.cones:
        if cone.curved:
            values[cone.rows] = summary(values[cone.rows])
    return values
