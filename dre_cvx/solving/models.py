"""`solve_model`: retries and a check for a cvxpy model that the oracle does not know."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from typing import TYPE_CHECKING, Any

import numpy as np

from .._utils import as_number, listing
from ..errors import DREError, InfeasibleError, NotCertifiedError, NotCertifiedWarning, UnboundedError, warn
from ..kkt import ModelCheck, check_model, is_contradiction, is_ray
from ..penalties import Separable, require_values
from ..problems import Problem
from ..results import ModelSolution, Solution
from ..solvers import Attempt, Options, Status
from .attempts import certified

if TYPE_CHECKING:
    from ..model import Model
    from ..solvers.compiled import Proposal

_AIM = 1e-3  # of the tolerance, as δ is less accurate than the residuals
_PATIENCE = 3  # attempts that pass the tolerance but miss that aim
_SAME_VALUE, _FLAT = 1e-5, 1e4  # a difference in the objective, and a log-ratio per spread
_INVOLVED = 1e-4  # of the largest move, for a variable to be part of a ray


def solve_model(
    model: Model,
    solver: str | None = None,
    *,
    tol: float = 1e-6,
    solver_options: Mapping[str, Any] | None = None,
) -> ModelSolution:
    """Solve a model from `dre.formulations`, changed or not, and check the answer against its own KKT conditions.

    cvxpy compiles it to  min ½ xᵀPx + c·x  with  s = b − Ax  in a cone K. A point x and multipliers y pass if ::

        s ∈ K,    y ∈ K*,    y·s = 0,    Px + c + Aᵀy = 0

    That is a check of the model, and not the oracle's certificate. Solvers, settings and scalings are tried in turn
    until one passes, and the model's variables are left at that point.

    Parameters
    ----------
    model : formulations.Model
    solver : {"CLARABEL", "ECOS"}, optional
    tol, solver_options
        As for `solve`.

    Returns
    -------
    ModelSolution

    Raises
    ------
    InfeasibleError
        If the constraints contradict each other. It names them.
    UnboundedError
        If the model is unbounded, or is an unchanged one of a problem with no maximiser.
    NotCertifiedError
        If no attempt passes the check, or an unchanged model misses its problem's certified optimum.

    Warns
    -----
    NotCertifiedWarning
        If before the change the objective was so flat that small residuals say little.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> model = dre.formulations.primal(dre.TrimmedProblem([0, 1, 1, 1, 5], [0, 1], nu=0.8))
    >>> found = dre.solve_model(model.with_constraints(gentle=model.var_dict["delta"] <= 1))
    >>> found.delta.round(4), found.multipliers["gentle"].round(4), found.check.ok  # 0.6 − 0.8e/(1 + e)
    (array([1.]), array([0.0152]), True)
    """
    from ..model import Model

    if not isinstance(model, Model):
        raise TypeError(
            f"solve_model takes a model from dre.formulations, not {type(model).__name__}. For a problem call "
            "dre.solve, and for cvxpy's own write dre.formulations.Model(objective, {name: constraint})."
        )
    tol = as_number(tol, "tol", "a tolerance in (0, 1)", lambda v: 0 < v < 1)
    _ = model.constraints  # takes up any edit of constraint_dict
    if not model.is_dcp() or model.is_mixed_integer():
        raise ValueError(
            "solve_model takes a model that is convex by cvxpy's rules, with no integer variables."
        )
    before = _oracles_answer(model)
    if isinstance(before, UnboundedError) and not model.changed:
        raise before
    found = _best(model, solver, tol, solver_options)
    if (doubt := _doubt(model, before)) and not model.changed:
        raise NotCertifiedError(doubt, found)
    if doubt:
        warn(doubt, NotCertifiedWarning)
    return found


def solve_in_place(model: Model) -> float:
    """``model.solve()``, which as in cvxpy sets a status where there is no optimum, and does not raise."""
    try:
        _best(model, None, 1e-6, None)
    except (InfeasibleError, UnboundedError):
        pass
    except NotCertifiedError as error:
        if error.solution is None:
            return model.solve(solver="CLARABEL")
        warn(str(error), NotCertifiedWarning)
    if model.status == "optimal" and (doubt := _doubt(model, _oracles_answer(model))):
        warn(doubt, NotCertifiedWarning)
    return model.value


def _oracles_answer(model: Model) -> Solution | DREError | None:
    """For the problem that the model came from; but that no longer stands for a model with live parameters."""
    if not isinstance(model.origin, Problem) or model.parameters():
        return None
    try:
        return certified(model.origin, "structured", Options(progress=False))
    except DREError as error:
        return error


def _doubt(model: Model, before: Solution | DREError | None) -> str:
    """Where the objective is all but flat, points far from the optimum meet the KKT conditions to any tolerance."""
    if isinstance(before, UnboundedError) and not model.changed:
        return str(before)
    if isinstance(before, UnboundedError) and before.slope == 0:
        return (
            "Before the change the supremum was not attained, and small residuals cannot show that it now is."
        )
    if not (isinstance(before, Solution) and isinstance(before.problem.program.R, Separable)):
        return ""
    if model.changed:
        flat = np.abs(before.delta * before.problem.spread).max() > _FLAT
        return (
            "Before the change δ was huge, as with nearly collinear columns, so this may be far off."
            if flat
            else ""
        )
    values = [model.solution.opt_val, -model.solution.opt_val]
    if "delta" in model.var_dict:
        values.append(before.problem.objective(model.var_dict["delta"].value))
    if np.isclose(values, before.objective, rtol=_SAME_VALUE, atol=_SAME_VALUE).any():
        return ""
    return (
        "The residuals are small, but the objective is so flat that this misses the optimum. Use dre.solve."
    )


def _best(model: Model, solver: str | None, tol: float, options: Mapping[str, Any] | None) -> ModelSolution:
    from ..solvers.compiled import proposals

    require_values(model)
    attempts: list[Attempt] = []
    checked: list[tuple[ModelCheck, Proposal]] = []
    with np.errstate(all="ignore"):  # the check rejects NaN
        for found in proposals(model, solver, options):
            if found.status in (Status.INFEASIBLE, Status.UNBOUNDED):
                if not any(check for check, _ in checked):
                    _raise_if_proved(found)
                verdict = "its evidence for that fails"
            else:
                compiled = found.compiled
                checked.append(
                    (check_model(compiled.form, compiled.names, compiled.units, found.x, found.y, tol), found)
                )
                verdict = checked[-1][0].verdict
            attempts.append(Attempt("model", found.solver, found.settings, str(found.status), verdict))
            passed = [check.worst for check, _ in checked if check]
            if len(passed) >= _PATIENCE or min(passed, default=1) <= _AIM * tol:
                break
    solution = None
    check, best = min(checked, key=lambda pair: pair[0].worst, default=(None, None))
    if check is not None and best is not None and check.worst < np.inf:
        best.unpack(Status.OPTIMAL if check else Status.INACCURATE)
        variables = {variable.name(): np.array(variable.value) for variable in model.variables()}
        multipliers = {
            name: deepcopy(constraint.dual_value) for name, constraint in model.constraint_dict.items()
        }
        solution = ModelSolution(
            float(model.solution.opt_val), variables, multipliers, check, tuple(attempts), model.factor
        )
        if check:
            return solution
    log = "".join(f"\n  {attempt}" for attempt in attempts)
    raise NotCertifiedError(
        f"No attempt meets the model's KKT conditions. Try scaling its data.{log}", solution
    )


def _raise_if_proved(found: Proposal) -> None:
    form, units, (_, columns) = found.compiled.form, found.compiled.units, found.compiled.names
    if found.status is Status.INFEASIBLE and is_contradiction(form, units, found.y):
        found.unpack(found.status)
        names = _contradicting(found.compiled.model)
        raise InfeasibleError(
            f"No point satisfies the constraints {listing(names)} together; loosen one.", names
        )
    if found.status is Status.UNBOUNDED and is_ray(form, units, found.x):
        found.unpack(found.status)
        moves = np.abs(found.x) / units[1]
        names = tuple(dict.fromkeys(columns[moves > _INVOLVED * moves.max()]))
        ray = found.x[columns == "delta"] if "delta" in names else found.x
        length = np.linalg.norm(ray)
        message = f"The model is unbounded: its objective improves for ever along {listing(names)}."
        raise UnboundedError(
            f"{message} Add a term or a constraint to hold them.",
            ray / length,
            float(-form.c @ found.x / length),
        )


def _contradicting(model: Model) -> tuple[str, ...]:
    """Constraints that contradict each other, none of which can be spared. A solver's proof would use them all."""
    from ..model import Model
    from ..solvers.compiled import proposals

    needed = dict(model.constraint_dict)
    for name in list(needed):
        rest = {other: constraint for other, constraint in needed.items() if other != name}
        # The objective stays, since its domain is a constraint too.
        found = next(proposals(Model(model.objective, rest), "CLARABEL", None), None)
        if found and found.status is Status.INFEASIBLE:
            needed = rest
    return tuple(needed)
