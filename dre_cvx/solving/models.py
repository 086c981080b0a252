"""The search for a point of a cvxpy model that meets its KKT conditions, and the tests that follow it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np

from .._utils import Array, Mask, listing
from ..conic import Outcome, Setup, Status, setups
from ..conic.compiled import Compiled
from ..equations import Named
from ..errors import DREError, InfeasibleError, NotCertifiedError, UnboundedError
from ..kkt import ModelCheck, model_check
from ..methods import Attempt
from ..objective import Program
from ..results import ModelSolution

_AIM = 1e-3  # of the tolerance, as δ is less accurate than the residuals
_PATIENCE = 3  # attempts that pass the tolerance but miss that aim
_INVOLVED = 1e-4  # of the largest move, for a variable to be part of a ray
_SOONER = (1e-9, 1e-7, 1e-5, 1e-3, 1e-1)  # tolerances at which to stop a run again
_WORSE = 300  # a ratio of residuals that is no accident
_AT_ZERO = 1e-2  # a threshold that t ≥ 0 may be holding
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

    @property
    def _moments(self) -> Mask:
        """The rows of a dual's constraints on the moments."""
        names = self.compiled.names[0]
        return np.array([name.rpartition(".")[2].startswith("moments") for name in names], dtype=bool)

    def receding_direction(self) -> Array | None:
        """A direction in which δ, or some variable, gains for ever. It is NaN if that is not quite proved."""
        rows, columns = self.compiled.units
        variables, moments = self.compiled.names[1], self._moments
        scaled = self.compiled.scaled, self.point.x / columns, self.point.y * rows
        if found := model_check.receding_point(*scaled):
            step = found.step * columns
            step = step[variables == "delta"] if step[variables == "delta"].any() else step
        elif moments.any() and (found := model_check.receding_multipliers(*scaled, moments)):
            step = (found.step / rows)[moments]
        else:
            return None
        return step / np.linalg.norm(step) if found.exact else np.nan * step

    def has_settled(self) -> bool:
        """For cones that the LP holds still: the same run, stopped sooner, shows whether it has come to rest."""
        compiled = self.compiled
        if not any(cone.curved for cone in compiled.form.cones):
            return True
        for tolerance in _SOONER:
            sooner = compiled.solve(self.setup.loosened(tolerance), self.scaled)
            if sooner and _check(compiled, sooner, self.check.tol).worst >= _WORSE * self.check.worst:
                return not model_check.runs_off(compiled.form, compiled.units[0], sooner.x, self.point.x)
        return False

    def is_held_by_its_threshold(self) -> bool:
        """Whether (8) as printed would do better without t ≥ 0."""
        compiled = self.compiled
        t = self.point.x[compiled.names[1] == "t"]
        if not (len(t) == 1 and abs(t[0]) < _AT_ZERO):
            return False
        unheld = _without(compiled.model, "threshold")
        try:
            free = search(unheld, compiled.factor, self.setup.solver, None, self.check.tol)
        except DREError as error:
            return isinstance(error, UnboundedError)
        held, freed = (each.compiled.form.value(each.point.x) for each in (self, free))
        return held - freed > _WORSE * max(self.check.worst, free.check.worst, 1e-11) * (1 + abs(held))

    def implied_delta(self, program: Program) -> dict[str, Array]:
        """A user's "moments" may have its sides swapped, or be an inequality. Its pull on the rows still shows δ."""
        variables, moments = self.compiled.names[1], self._moments
        if not (moments.any() and {"w", "u"} <= {*variables}):
            return {}
        pull = self.compiled.form.A.T @ (self.point.y * moments)  # Pδ on w, and −Qδ on u
        rows = np.vstack([X - X[0] for X in (np.asarray(program.P), -np.asarray(program.Q))]) / program.spread
        scores = np.concatenate([pull[variables == name] - pull[variables == name][0] for name in "wu"])
        beta, _, rank, _ = np.linalg.lstsq(rows, scores)
        is_implied = rank == len(beta) and np.allclose(rows @ beta, scores)
        return {"delta": beta / program.spread} if is_implied else {}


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
    for name in list(model.constraint_dict):
        rest = _without(model, name)  # the objective stays, since its domain is a constraint too
        point = Compiled(rest, 1, "CLARABEL").solve(setups("CLARABEL", None)[0], scaled=True)
        if point and point.status is Status.INFEASIBLE:
            model = rest
    return tuple(model.constraint_dict)


def _without(model: Named, name: str) -> Named:
    kept = {other: constraint for other, constraint in model.constraint_dict.items() if other != name}
    return Named(model.objective, kept)
