"""One conic solve for each candidate. This is the only module that calls cvxpy's ``solve``."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import cvxpy as cp
import numpy as np

from .. import formulations
from ..formulations import Model
from ..history import Round
from ..problems import Problem, SymmetricProblem, ThresholdProblem, TrimmedProblem
from ..samples import Array
from . import Candidate, Options
from .conditioning import on_all_rows, standardise


def _clarabel(tol: float, **more: Any) -> dict[str, Any]:
    return {"tol_gap_abs": tol, "tol_gap_rel": tol, "tol_feas": tol, **more}


# ECOS's defaults pass the oracle on most data. Asked for more, it often runs to its iteration limit.
_LADDERS: dict[str, list[dict[str, Any]]] = {
    "ECOS": [{}, {"abstol": 1e-11, "reltol": 1e-11, "feastol": 1e-11, "max_iters": 60}],
    "CLARABEL": [
        _clarabel(1e-12, max_step_fraction=0.9),
        _clarabel(1e-14, max_step_fraction=0.7, max_iter=500),
        _clarabel(1e-14, max_step_fraction=0.8, max_iter=500, equilibrate_enable=False),
    ],
    "SCS": [{"eps": 1e-9}],
}

_installed = cache(cp.installed_solvers)


@dataclass(frozen=True)
class Rung:
    """A solver with its settings."""

    solver: str
    settings: Mapping[str, Any]
    named: bool = True  # False if another solver may follow

    def run(self, model: Model) -> str:
        """Solve in place and return the status, which is recorded but never trusted."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="Solution may be inaccurate")
            warnings.filterwarnings("ignore", category=RuntimeWarning)
            try:
                model.solve(solver=self.solver, warm_start=False, **self.settings)
            except cp.SolverError as error:
                if "cannot solve" in str(error) and self.named:
                    raise ValueError(
                        f"solver {self.solver} lacks a cone that this model needs; try CLARABEL."
                    ) from error
                return "solver_error"
            except TypeError as error:
                raise ValueError(
                    f"solver_options holds a setting that {self.solver} rejects: {error}"
                ) from error
        return str(model.status)

    def run_in_box(self, model: Model, radius: float) -> Array | None:
        """The best δ with no entry above `radius`, for a model that is unbounded without that."""
        delta = model.var_dict["delta"]
        status = self.run(Model(model.objective, model.constraint_dict | {"box": cp.abs(delta) <= radius}))
        return value_of(delta.value, status)

    def candidate(self, delta: Array | None, status: str, **more: Any) -> Candidate:
        settings = ", ".join(f"{name}={value}" for name, value in self.settings.items()) or "defaults"
        return Candidate(delta, status, solver=self.solver, settings=settings, **more)


def ladder(options: Options) -> list[Rung]:
    """What to try, in order: tighter tolerances, then the other solver unless the user named one."""
    if options.solver is None:
        solvers = [name for name in ("ECOS", "CLARABEL") if name in _installed()]
    else:
        solvers = [str(options.solver).upper()]
        if solvers[0] not in _installed():
            raise ValueError(
                f"solver takes one of the installed {', '.join(_installed())}, not {options.solver!r}."
            )
    if options.solver_options is None:
        return [
            Rung(name, settings, len(solvers) == 1)
            for name in solvers
            for settings in _LADDERS.get(name, [{}])
        ]
    # Option names belong to one solver, and the user's values hold on every rung.
    rungs = [Rung(solvers[0], {**base, **options.solver_options}) for base in _LADDERS.get(solvers[0], [{}])]
    return [rung for k, rung in enumerate(rungs) if rung not in rungs[:k]]


def value_of(array: Any, status: str) -> Array | None:
    """A variable's or multiplier's value, if the solver left a usable one."""
    usable = status in cp.settings.SOLUTION_PRESENT and array is not None and np.isfinite(array).all()
    return np.atleast_1d(np.asarray(array, dtype=float)) if usable else None


def primal(problem: Problem, options: Options) -> Iterator[Candidate]:
    conditioned = standardise(problem)
    model = _primal_model(conditioned.problem)
    for rung in ladder(options):
        status = rung.run(model)
        beta = value_of(model.var_dict["delta"].value, status)
        if problem._custom is not None and status.startswith("unbounded"):
            beta = rung.run_in_box(model, 1e4)  # shows the oracle which way to look
        if beta is None:
            yield rung.candidate(None, status)
            continue
        delta = conditioned.to_user(beta)
        weights: Any = None
        if "hinge" in model.constraint_dict:
            weights = on_all_rows(model.constraint_dict["hinge"].dual_value, problem.a)
        if "hinge_q" in model.constraint_dict:
            weights = weights, on_all_rows(model.constraint_dict["hinge_q"].dual_value, problem.b)
        yield rung.candidate(delta, status, weights=weights, rounds=[Round(delta, problem.objective(delta))])


def dual(problem: TrimmedProblem, options: Options) -> Iterator[Candidate]:
    conditioned = standardise(problem)
    model = formulations.dual(conditioned.problem)
    for rung in ladder(options):
        status = rung.run(model)
        beta = value_of(model.constraint_dict["moments"].dual_value, status)
        if beta is None:
            yield rung.candidate(None, status)
            continue
        delta, weights = conditioned.to_user(beta), on_all_rows(model.var_dict["w"].value, problem.a)
        rounds = [Round(delta, problem.objective(delta), float(model.solution.opt_val))]
        yield rung.candidate(delta, status, weights=weights, rounds=rounds)


def _primal_model(problem: Problem) -> Model:
    if isinstance(problem, ThresholdProblem):
        return formulations.fixed_threshold(problem)
    if isinstance(problem, SymmetricProblem):
        return formulations.symmetric(problem)
    assert isinstance(problem, TrimmedProblem)
    # With nothing to trim, τ is free to drift upwards; the weights are known, so use them.
    return formulations.delta_step(problem, problem.a) if problem.nu == 1 else formulations.primal(problem)
