"""Clarabel, asked for all the accuracy that it has."""

from contextlib import suppress
from typing import Any

import clarabel
import numpy as np
from cvxpy import SolverError

from ..._utils import Array
from ..._utils.quiet import panic_as_error
from ...penalties import Cone, ConicForm

_TOLERANCE = 1e-14  # about as much as it reaches; where it cannot, it returns its best
_MATRIX_TOLERANCE, _LOOSE_TOLERANCE = 1e-12, 1e-11  # nearer to some cones' edges, it may panic
_REGULARISATION = 1e-12  # its default of 1e-8 would be the limit of accuracy
_CENTRAL_STEP = 0.8  # near the central path, a curved cone's multipliers are far more accurate


def solve_cones(form: Any, early: bool) -> tuple[Array, Array] | None:
    """A sparse form's minimiser and multipliers. Far bounds come in only if the answer without them nears one."""
    if not all(np.isfinite(values).all() for values in (form.A.data, form.b, form.P.data, form.c)):
        return None
    relaxed, far = form.relaxed()
    found = _solved(relaxed, early) if far.any() else None
    if found and np.abs(form.A @ found[0])[far].sum() < np.abs(form.b[far & (relaxed.b > 0)]).min() / 2:
        return found[0], found[1] * ~far
    return _solved(form, early)


def _solved(form: ConicForm, early: bool) -> tuple[Array, Array] | None:
    cones = form.cones
    tolerance = _MATRIX_TOLERANCE if any(cone.kind == "psd" for cone in cones) else _TOLERANCE
    if early or any(len(cone.powers) > 2 for cone in cones):
        tolerance = _LOOSE_TOLERANCE
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = tolerance
    settings.iterative_refinement_abstol = settings.iterative_refinement_reltol = _TOLERANCE / 100
    settings.static_regularization_constant = _REGULARISATION
    if early or any(cone.curved for cone in cones):
        settings.max_step_fraction = _CENTRAL_STEP
    if (found := run_clarabel(form, settings)) is None:
        return None
    usable = "Infeasible" not in str(found.status) and np.isfinite(found.x + found.z).all()
    return (np.array(found.x), np.array(found.z)) if usable else None


def run_clarabel(form: ConicForm, settings: Any) -> Any:
    """Its result for a sparse form with P's upper triangle, or None if it panics."""
    cones = [*map(_in_its_terms, form.cones)]
    with suppress(SolverError), panic_as_error():
        return clarabel.DefaultSolver(form.P, form.c, form.A, form.b, cones, settings).solve()
    return None


def _in_its_terms(cone: Cone) -> Any:
    size = cone.rows.stop - cone.rows.start
    match cone.kind:
        case "zero":
            return clarabel.ZeroConeT(size)
        case "nonneg":
            return clarabel.NonnegativeConeT(size)
        case "soc":
            return clarabel.SecondOrderConeT(size)
        case "psd":
            return clarabel.PSDTriangleConeT(int(np.sqrt(2 * size)))
        case "exp":
            return clarabel.ExponentialConeT()
    return clarabel.PowerConeT(cone.powers[0]) if size == 3 else clarabel.GenPowerConeT(cone.powers, 1)
