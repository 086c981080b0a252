"""`solve_model`: retries and a check for a cvxpy model that the oracle does not know."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import kkt
from .._utils import Array, as_number, listing
from ..errors import (
    DataWarning,
    DREError,
    InfeasibleError,
    NotCertifiedError,
    NotCertifiedWarning,
    UnboundedError,
    warn,
)
from ..methods import Attempt, Options, Status
from ..penalties import require_continuous, require_values
from ..problems import Problem
from ..results import ModelSolution, Solution
from .attempts import certified

if TYPE_CHECKING:
    from ..methods.compiled import Proposal
    from ..model import Model

_AIM = 1e-3  # of the tolerance, as δ is less accurate than the residuals
_PATIENCE = 3  # attempts that pass the tolerance but miss that aim
_SAME_VALUE, _FLAT = 1e-5, 1e4  # a difference in the objective, and a log-ratio per spread
_INVOLVED = 1e-4  # of the largest move, for a variable to be part of a ray
_SOONER = (1e-9, 1e-7, 1e-5, 1e-3, 1e-1)  # tolerances at which to stop a run again
_WORSE = 300  # a ratio of residuals that is no accident
_AT_ZERO = 1e-2  # a threshold that t ≥ 0 may be holding
_HOLD = "Hold it with a term or a constraint, such as an L2 penalty."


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
        If the model is unbounded, or its optimum is not attained.
    NotCertifiedError
        If no attempt passes the check, the answer keeps running off as the tolerance falls, or an unchanged model
        misses its problem's certified optimum.

    Warns
    -----
    NotCertifiedWarning
        If before the change the objective was so flat that small residuals say little.
    DataWarning
        If t ≥ 0 changes the answer of `formulations.criterion`.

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
    require_continuous(model)
    if not model.is_dcp():
        raise ValueError("solve_model takes a model that is convex by cvxpy's rules.")
    before = _oracles_answer(model)
    if isinstance(before, UnboundedError) and not model.changed:
        raise before
    return _solved(model, before, solver, tol, solver_options)


def solve_in_place(model: Model) -> float:
    """``model.solve()``, which as in cvxpy sets a status where there is no optimum, and does not raise."""
    try:
        _solved(model, _oracles_answer(model))
    except DREError as error:
        if isinstance(error, NotCertifiedError) and error.solution is None:
            model.solve(solver="CLARABEL")
        if model.status not in (Status.INFEASIBLE, Status.UNBOUNDED):
            warn(str(error), NotCertifiedWarning)
    return model.value


def _oracles_answer(model: Model) -> Solution | DREError | None:
    """For the problem that the model came from, unless a parameter has changed since."""
    terms = model.origin.terms if isinstance(model.origin, Problem) else ()
    if not terms or any(getattr(term, "changed_parameters", ()) for term in terms):
        return None
    try:
        return certified(model.origin, "structured", Options(progress=False))
    except DREError as error:
        return error


@np.errstate(all="ignore")  # the check rejects NaN
def _solved(
    model: Model, before: Any, solver: str | None = None, tol: float = 1e-6, options: Any = None
) -> ModelSolution:
    require_values(model)
    check, best, attempts = _search(model, solver, tol, options)
    held_back = check and _threshold_matters(model, check, best)
    is_known = isinstance(before, Solution) and not (model.changed or held_back)  # to have that optimum
    direction = None
    if check and not is_known:
        direction = _receding(best)
        check = replace(check, settled=direction is None and _has_settled(best, check))
    found = _unpacked(model, check, best, attempts)
    if isinstance(before, UnboundedError) and not model.changed:
        raise before
    if direction is not None and np.isfinite(direction).all():
        cause = "The optimum is not attained: any δ is beaten by one further along the error's .direction."
        raise UnboundedError(f"{cause} {_HOLD}", direction, 0.0)
    if not check.settled:
        raise NotCertifiedError(f"The optimum may not be attained: δ keeps running off. {_HOLD}", found)
    if not check:
        raise _not_solved(attempts, found)
    if held_back:
        warn(
            "The constraint t ≥ 0 changes this answer, as it can unless R ≥ R(0) and δ = 0 is allowed. For the δ of "
            "(9) and dre.solve, use formulations.primal, or without_constraints('threshold').",
            DataWarning,
        )
    elif isinstance(before, Solution):
        _doubt_if_flat(model, found, before)
    return found


def _doubt_if_flat(model: Model, found: ModelSolution, before: Solution) -> None:
    """Where the objective is all but flat, points far from the optimum meet the KKT conditions to any tolerance."""
    if model.changed:
        if np.abs(before.delta * before.problem.spread).max() > _FLAT:
            doubt = "Before the change δ was huge, as with nearly collinear columns, so this may be far off."
            warn(doubt, NotCertifiedWarning)
        return
    values = [found.value, -found.value]
    if "delta" in model.var_dict:
        values.append(before.problem.objective(found.delta))
    if not np.isclose(values, before.objective, rtol=_SAME_VALUE, atol=_SAME_VALUE).any():
        doubt = "The residuals are small, but the objective is so flat that this misses the optimum."
        raise NotCertifiedError(f"{doubt} Use dre.solve.", found)


def _search(
    model: Model, solver: str | None, tol: float, options: Any
) -> tuple[Any, Proposal, list[Attempt]]:
    """The best check, and its point. Raise if there is none, or if a solver proves that there is no optimum."""
    from ..methods.compiled import proposals

    attempts: list[Attempt] = []
    checked: list[tuple[kkt.ModelCheck, Proposal]] = []
    for found in proposals(model, solver, options):
        if found.status in (Status.INFEASIBLE, Status.UNBOUNDED):
            if not any(check for check, _ in checked):
                _raise_if_proved(found)
            verdict = "its evidence for that fails"
        else:
            checked.append((_check(found, tol), found))
            verdict = checked[-1][0].verdict
        settings = found.setup.described + ", scaled" * found.scaled
        attempts.append(Attempt("model", found.setup.solver, settings, str(found.status), verdict))
        passed = [check.worst for check, _ in checked if check]
        if len(passed) >= _PATIENCE or min(passed, default=1) <= _AIM * tol:
            break
    if not any(check.worst < np.inf for check, _ in checked):
        raise _not_solved(attempts, None)
    return *min(checked, key=lambda pair: pair[0].worst), attempts


def _check(found: Proposal, tol: float) -> kkt.ModelCheck:
    compiled = found.compiled
    return kkt.check_model(compiled.form, compiled.names, compiled.units, found.x, found.y, tol)


def _receding(best: Proposal) -> Array | None:
    """A direction in which δ, or some variable, gains for ever. It is NaN if that is not quite proved."""
    (rows, columns), names, moments = best.compiled.units, best.compiled.names[1], best.compiled.moments
    point = best.compiled.scaled(rows, columns), best.x / columns, best.y * rows
    if found := kkt.receding_point(*point):
        step = found.step * columns
        step = step[names == "delta"] if step[names == "delta"].any() else step
    elif moments.any() and (found := kkt.receding_multipliers(*point, moments)):
        step = (found.step / rows)[moments]
    else:
        return None
    return step / np.linalg.norm(step) if found.exact else np.nan * step


def _has_settled(best: Proposal, check: kkt.ModelCheck) -> bool:
    """For cones that `_receding` holds still: the same run, stopped sooner, shows whether it has come to rest."""
    compiled = best.compiled
    if all(cone.kind in ("zero", "nonneg") for cone in compiled.form.cones):
        return True
    for tolerance in _SOONER:
        sooner = compiled.run(best.setup.loosened(tolerance), best.scaled)
        if sooner and _check(sooner, check.tol).worst >= _WORSE * check.worst:
            return not kkt.runs_off(compiled.form, compiled.units[0], sooner.x, best.x)
    return False


def _threshold_matters(model: Model, check: kkt.ModelCheck, best: Proposal) -> bool:
    """Whether (8) as printed would do better without t ≥ 0."""
    t = best.x[best.compiled.names[1] == "t"]
    if not (model.is_as_written("threshold") and len(t) == 1 and abs(t[0]) < _AT_ZERO):
        return False
    try:
        other, free, _ = _search(model.without_constraints("threshold"), best.setup.solver, check.tol, None)
    except DREError as error:
        return isinstance(error, UnboundedError)
    held, freed = (point.compiled.form.value(point.x) for point in (best, free))
    return held - freed > _WORSE * max(check.worst, other.worst, 1e-11) * (1 + abs(held))


def _unpacked(model: Model, check: kkt.ModelCheck, best: Proposal, attempts: list[Attempt]) -> ModelSolution:
    best.compiled.unpack(best, Status.OPTIMAL if check else Status.INACCURATE)
    variables = {variable.name(): np.array(variable.value) for variable in model.variables()}
    multipliers = {name: deepcopy(each.dual_value) for name, each in model.constraint_dict.items()}
    value, factor = float(model.solution.opt_val), model.factor * model.is_as_written("moments")
    if not factor and "delta" not in variables and (delta := _implied_delta(model, best)) is not None:
        variables["delta"] = delta
    return ModelSolution(value, variables, multipliers, check, tuple(attempts), factor)


def _implied_delta(model: Model, best: Proposal) -> Array | None:
    """A user's own "moments" may have its sides swapped, or be an inequality. Its pull on the rows still shows δ."""
    problem, columns, moments = model.origin, best.compiled.names[1], best.compiled.moments
    if not (model.factor and moments.any() and isinstance(problem, Problem) and {"w", "u"} <= {*columns}):
        return None
    pull = best.compiled.form.A.T @ (best.y * moments)  # Pδ on w, and −Qδ on u
    rows = np.vstack([(X - X[0]) / problem.spread for X in (np.asarray(problem.P), -np.asarray(problem.Q))])
    scores = np.concatenate([pull[columns == name] - pull[columns == name][0] for name in "wu"])
    beta, _, rank, _ = np.linalg.lstsq(rows, scores)
    return beta / problem.spread if rank == len(beta) and np.allclose(rows @ beta, scores) else None


def _not_solved(attempts: list[Attempt], found: ModelSolution | None) -> NotCertifiedError:
    log = "".join(f"\n  {attempt}" for attempt in attempts)
    return NotCertifiedError(f"No attempt meets the model's KKT conditions. Scaling may help.{log}", found)


def _raise_if_proved(found: Proposal) -> None:
    compiled, model = found.compiled, found.compiled.model
    if found.status is Status.INFEASIBLE and kkt.is_contradiction(compiled.form, compiled.units, found.y):
        compiled.unpack(found, found.status)
        names = _contradicting(model)
        message = f"No point satisfies the constraints {listing(names)} together; loosen one."
        raise InfeasibleError(message, names)
    if found.status is Status.UNBOUNDED and kkt.is_ray(compiled.form, compiled.units, found.x):
        compiled.unpack(found, found.status)
        columns, moves = compiled.names[1], np.abs(found.x) / compiled.units[1]
        names = tuple(name for name in model.var_dict if name in columns[moves > _INVOLVED * moves.max()])
        ray = found.x[columns == "delta"] if "delta" in names else found.x
        gain, length = -compiled.form.c @ found.x * (model.factor or 1), np.linalg.norm(ray)
        message = f"The model is unbounded: its objective improves for ever along {listing(names)}."
        raise UnboundedError(f"{message} {_HOLD}", ray / length, float(gain / length))


def _contradicting(model: Model) -> tuple[str, ...]:
    """Constraints that contradict each other, none of which can be spared. A solver's proof would use them all."""
    from ..methods.compiled import proposals
    from ..model import Model

    needed = dict(model.constraint_dict)
    for name in list(needed):
        rest = {other: constraint for other, constraint in needed.items() if other != name}
        # The objective stays, since its domain is a constraint too.
        found = next(proposals(Model(model.objective, rest), "CLARABEL", None), None)
        if found and found.status is Status.INFEASIBLE:
            needed = rest
    return tuple(needed)
