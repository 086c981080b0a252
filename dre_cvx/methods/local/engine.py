"""Clarabel, asked for all the accuracy that it has."""

from typing import Any

import numpy as np

from ..._utils import Array
from ...conic import Status, clarabel_to

_TOLERANCE = 1e-14  # about as much as it reaches; where it cannot, it returns its best
_MATRIX_TOLERANCE, _LOOSE_TOLERANCE = 1e-12, 1e-11  # nearer to some cones' edges, it may panic
_REGULARISATION = 1e-12  # its default of 1e-8 would be the limit of accuracy
_CENTRAL_STEP = 0.8  # near the central path, a curved cone's multipliers are far more accurate


def solve_cones(form: Any, early: bool) -> tuple[Array, Array] | None:
    """A sparse form's minimiser and multipliers. Far bounds come in only if the answer without them nears one."""
    if not all(np.isfinite(values).all() for values in (form.A.data, form.b, form.P.data, form.c)):
        return None
    cones = form.cones
    tolerance = _MATRIX_TOLERANCE if any(cone.kind == "psd" for cone in cones) else _TOLERANCE
    if early or any(len(cone.powers) > 2 for cone in cones):
        tolerance = _LOOSE_TOLERANCE
    found = clarabel_to(
        tolerance,
        iterative_refinement_abstol=_TOLERANCE / 100,
        iterative_refinement_reltol=_TOLERANCE / 100,
        static_regularization_constant=_REGULARISATION,
        max_step_fraction=_CENTRAL_STEP if early or any(cone.curved for cone in cones) else 0.99,
    ).solve(form)
    if found is None or found.status in (Status.INFEASIBLE, Status.UNBOUNDED):
        return None
    return (found.x, found.y) if np.isfinite(np.append(found.x, found.y)).all() else None
