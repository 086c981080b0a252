"""The search for a point of a cvxpy model that meets its KKT conditions, and the tests that follow it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np

from .._utils import listing
from ..conic import Outcome, Setup, Status, setups
from ..conic.compiled import Compiled
from ..equations import Named
from ..errors import InfeasibleError, NotCertifiedError, UnboundedError
from ..kkt import ModelCheck, model_check
from ..methods import Attempt
from ..results import ModelSolution

_AIM = 1e-3  # of the tolerance, as δ is less accurate than the residuals
_PATIENCE = 3  # attempts that pass the tolerance but miss that aim
_INVOLVED = 1e-4  # of the largest move, for a variable to be part of a ray
_SOONER = (1e-9, 1e-7, 1e-5, 1e-3, 1e-1)  # tolerances at which to stop a run again
_WORSE = 300  # a ratio of residuals that is no accident
HOLD = "Hold it with a term or a constraint, such as an L2 penalty."


@dataclass(frozen=True)
class Checked:
    """One run's point, and its check."""

    compiled: Compiled
    setup: Setup
    scaled: bool
    point: Outcome
    check: ModelCheck
    attempts: tuple[Attempt, ...] = ()

    def is_attained(self) -> bool:
        """An LP looks for a way to improve for ever along exponential cones. For any other curved cone, the same
        run, stopped sooner, shows whether it has come to rest."""
        compiled, (rows, columns) = self.compiled, self.compiled.units
        scaled = compiled.scaled, self.point.x / columns, self.point.y * rows
        moments = np.array([name.rpartition(".")[2].startswith("moments") for name in compiled.names[0]])
        if model_check.point_recedes(*scaled) or model_check.multipliers_recede(*scaled, moments):
            return False
        for tolerance in _SOONER:
            sooner = compiled.solve(self.setup.loosened(tolerance), self.scaled)
            if sooner and _check(compiled, sooner, self.check.tol).worst >= _WORSE * self.check.worst:
                return not model_check.runs_off(compiled.form, rows, sooner.x, self.point.x)
        return not any(cone.curved for cone in compiled.form.cones)


def search(
    model: Named, factor: float, solver: str | None, options: Mapping[str, Any] | None, tol: float
) -> Checked:
    """The best run. Raise if there is none, or if a solver proves that there is no optimum.

    It tries `solve`'s solvers and settings, Clarabel's first as they reach further; on scaled data, then as they are.
    """
    tries = sorted(setups(solver, options), key=lambda setup: setup.solver)
    if tries[0].solver not in ("CLARABEL", "ECOS"):
        raise ValueError(f"solver takes CLARABEL or ECOS here; for another, call model.solve({solver=}).")
    compiled_for = cache(partial(Compiled, model, factor))
    attempts, runs = list[Attempt](), list[Checked]()
    for scaled, setup in product((True, False), tries):
        compiled = compiled_for(setup.solver)
        if (point := compiled.solve(setup, scaled)) is None:
            continue
        if point.status in (Status.INFEASIBLE, Status.UNBOUNDED):
            if not any(run.check for run in runs):
                _raise_if_proved(compiled, point)
            verdict = "its evidence for that fails"
        else:
            runs.append(Checked(compiled, setup, scaled, point, _check(compiled, point, tol)))
            verdict = runs[-1].check.verdict
        settings = f"{setup}, scaled" if scaled else str(setup)
        attempts.append(Attempt("model", setup.solver, settings, str(point.status), verdict))
        passed = [run.check.worst for run in runs if run.check]
        if len(passed) >= _PATIENCE or min(passed, default=1) <= _AIM * tol:
            break
    if not any(run.check.worst < np.inf for run in runs):
        raise not_solved(attempts, None)
    return replace(min(runs, key=lambda run: run.check.worst), attempts=tuple(attempts))


def not_solved(attempts: Iterable[Attempt], found: ModelSolution | None) -> NotCertifiedError:
    log = "".join(f"\n  {attempt}" for attempt in attempts)
    return NotCertifiedError(f"No attempt meets the model's KKT conditions. Scaling may help.{log}", found)


def _check(compiled: Compiled, point: Outcome, tol: float) -> ModelCheck:
    return model_check.check_model(compiled.form, compiled.names, compiled.units, point.x, point.y, tol)


def _raise_if_proved(compiled: Compiled, point: Outcome) -> None:
    form, units = compiled.form, compiled.units
    if point.status is Status.INFEASIBLE and model_check.is_contradiction(form, units, point.y):
        names = _contradicting(compiled.model)
        message = f"No point satisfies the constraints {listing(names)} together; loosen one."
        raise InfeasibleError(message, names)
    if point.status is Status.UNBOUNDED and model_check.is_ray(form, units, point.x):
        variables, moves = compiled.names[1], np.abs(point.x) / units[1]
        moving = variables[moves > _INVOLVED * moves.max()]
        names = tuple(name for name in compiled.model.var_dict if name in moving)
        ray = point.x[variables == "delta"] if "delta" in names else point.x
        gain, length = -form.c @ point.x * compiled.factor, np.linalg.norm(ray)
        message = f"The model is unbounded: its objective improves for ever along {listing(names)}."
        raise UnboundedError(f"{message} {HOLD}", ray / length, float(gain / length))


def _contradicting(model: Named) -> tuple[str, ...]:
    """Constraints that contradict each other, none of which can be spared. A solver's proof would use them all."""
    kept = model.constraint_dict
    for name in model.constraint_dict:
        rest = {other: constraint for other, constraint in kept.items() if other != name}
        compiled = Compiled(Named(model.objective, rest), 1, "CLARABEL")  # the objective's domain counts too
        point = compiled.solve(setups("CLARABEL", None)[0], scaled=True)
        kept = rest if point and point.status is Status.INFEASIBLE else kept
    return tuple(kept)
