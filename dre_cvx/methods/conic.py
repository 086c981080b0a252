"""One conic solve for each candidate."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import cvxpy as cp
import numpy as np

from .. import formulations
from .._utils import Array
from .._utils.quiet import solve_quietly
from ..model import Model
from ..objective import Program
from . import Candidate, Options
from .conditioning import on_all_rows, standardise
from .history import Round
from .proposals import Status

_TOLERANCES = {
    "ECOS": ("abstol", "reltol", "feastol"),
    "CLARABEL": ("tol_gap_abs", "tol_gap_rel", "tol_feas"),
}


def _clarabel(tol: float, **more: Any) -> dict[str, Any]:
    return dict.fromkeys(_TOLERANCES["CLARABEL"], tol) | more


# ECOS's defaults pass the oracle on most data. Asked for more, it often runs to its iteration limit.
_SETTINGS: dict[str, list[dict[str, Any]]] = {
    "ECOS": [{}, {"abstol": 1e-11, "reltol": 1e-11, "feastol": 1e-11, "max_iters": 60}],
    "CLARABEL": [
        _clarabel(1e-12, max_step_fraction=0.9),
        _clarabel(1e-14, max_step_fraction=0.7, max_iter=500),
        _clarabel(1e-14, max_step_fraction=0.8, max_iter=500, equilibrate_enable=False),
    ],
    "SCS": [{"eps_abs": 1e-9, "eps_rel": 1e-9}],
}

_STATUSES = {str(status): status for status in Status} | {
    cp.UNBOUNDED_INACCURATE: Status.UNBOUNDED,
    cp.INFEASIBLE_INACCURATE: Status.INFEASIBLE,
}
_LACKS_A_CONE = ("cannot solve", "could not be reduced to a QP")  # in cvxpy's words
_WIDE_BOX = 1e4  # in standardised units

_installed = cache(cp.installed_solvers)


@dataclass(frozen=True)
class Setup:
    """A solver with its settings."""

    solver: str
    settings: Mapping[str, Any]
    named: bool = True  # False if another solver may follow

    def run(self, model: Model) -> Status:
        """Solve in place and return the status, which is recorded but never trusted."""
        try:
            solve_quietly(model, self.solver, self.settings)
        except cp.SolverError as error:
            if self.named and any(words in str(error) for words in _LACKS_A_CONE):
                raise ValueError(
                    f"solver {self.solver} lacks a cone that this model needs; try CLARABEL."
                ) from error
            return Status.FAILED
        except TypeError as error:
            raise ValueError(f"solver_options holds a setting that {self.solver} rejects: {error}") from error
        return _STATUSES.get(model.status, Status.FAILED)

    def run_in_box(self, model: Model, radius: float) -> Array | None:
        """The best δ with no entry above `radius`, for a model that is unbounded without that."""
        delta = model.var_dict["delta"]
        status = self.run(Model(model.objective, model.constraint_dict | {"box": cp.abs(delta) <= radius}))
        return value_of(delta.value, status)

    def loosened(self, tol: float) -> "Setup":
        """The same run of ECOS or Clarabel, which stops sooner."""
        return replace(self, settings={**self.settings, **dict.fromkeys(_TOLERANCES[self.solver], tol)})

    @property
    def described(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.settings.items()) or "defaults"

    def candidate(self, delta: Array | None, status: Status, **more: Any) -> Candidate:
        return Candidate(delta, status, solver=self.solver, settings=self.described, **more)


def setups(options: Options) -> list[Setup]:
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
            Setup(name, settings, len(solvers) == 1)
            for name in solvers
            for settings in _SETTINGS.get(name, [{}])
        ]
    # Option names belong to one solver, and the user's values hold in every setup.
    given = dict(options.solver_options)
    if solvers[0] == "SCS" and "eps" in given:  # cvxpy would let it override the other two
        given = dict.fromkeys(("eps_abs", "eps_rel"), given.pop("eps")) | given
    merged = [Setup(solvers[0], base | given) for base in _SETTINGS.get(solvers[0], [{}])]
    return [setup for k, setup in enumerate(merged) if setup not in merged[:k]]


def value_of(array: Any, status: Status) -> Array | None:
    """A variable's or multiplier's value, if the solver left a usable one."""
    usable = status in cp.settings.SOLUTION_PRESENT and array is not None and np.isfinite(array).all()
    return np.atleast_1d(np.asarray(array, dtype=float)) if usable else None


def primal(program: Program, options: Options) -> Iterator[Candidate]:
    conditioned = standardise(program)
    model = formulations.sum_of_sides(conditioned.program)
    for setup in setups(options):
        status = setup.run(model)
        beta = value_of(model.var_dict["delta"].value, status)
        if status is Status.UNBOUNDED and not hasattr(program.R, "far_slope"):
            beta = setup.run_in_box(model, _WIDE_BOX)  # shows the oracle which way to look
        if beta is None:
            yield setup.candidate(None, status)
            continue
        delta = conditioned.to_user(beta)
        weights = [
            on_all_rows(model.constraint_dict[f"hinge{suffix}"].dual_value, side.masses)
            if side.trims
            else side.masses
            for side, suffix in zip(program.sides, formulations.SUFFIXES, strict=False)
        ]
        yield setup.candidate(delta, status, weights=weights, rounds=[Round(delta, program.at(delta).value)])


def dual(program: Program, options: Options) -> Iterator[Candidate]:
    conditioned = standardise(program)
    model = formulations.dual(conditioned.program)
    for setup in setups(options):
        status = setup.run(model)
        beta = value_of(model.constraint_dict["moments"].dual_value, status)
        if beta is None:
            yield setup.candidate(None, status)
            continue
        delta = conditioned.to_user(beta)
        weights = [
            on_all_rows(model.var_dict[f"w{suffix}"].value, side.masses)
            for side, suffix in zip(program.sides, formulations.SUFFIXES, strict=False)
        ]
        rounds = [Round(delta, program.at(delta).value, float(model.solution.opt_val))]
        yield setup.candidate(delta, status, weights=weights, rounds=rounds)
