"""Every call of a conic solver. It leaves the process as it found it: its warning filters, and what Ctrl-C does."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._utils import Array
from ..libraries import clarabel, cp, ecos
from .form import Cone, ConicForm


class Status(StrEnum):
    """How a solver or a method says that it ended. It steers what is tried next, and proves nothing."""

    OPTIMAL = "optimal"
    INACCURATE = "optimal_inaccurate"
    UNBOUNDED = "unbounded"
    INFEASIBLE = "infeasible"
    OUT_OF_STEPS = "user_limit"
    FAILED = "solver_error"
    CONVERGED = "converged"
    STALLED = "stalled at the limit of rounding"
    ESCAPED = "the iterates escape to infinity"  # such a δ is only a hint of the direction


_STATUSES: dict[str | int, Status] = {
    **{str(status): status for status in Status},  # cvxpy's words
    **{f"{status}_inaccurate": status for status in (Status.INFEASIBLE, Status.UNBOUNDED)},
    **dict.fromkeys(["Solved", 0], Status.OPTIMAL),  # Clarabel's words and ECOS's numbers
    **dict.fromkeys(["AlmostSolved", 10], Status.INACCURATE),
    **dict.fromkeys(["PrimalInfeasible", "AlmostPrimalInfeasible", 1], Status.INFEASIBLE),
    **dict.fromkeys(["DualInfeasible", "AlmostDualInfeasible", 2], Status.UNBOUNDED),
}
_TOLERANCES = {
    "ECOS": ("abstol", "reltol", "feastol"),
    "CLARABEL": ("tol_gap_abs", "tol_gap_rel", "tol_feas"),
}
_COMPILING = ("canon_backend", "enforce_dpp", "ignore_dpp")  # options that are cvxpy's, not the solver's
# ECOS and SCS take over Ctrl-C while they run. Two at once could put back each other's handler, and not Python's.
_INTERRUPTED, _SIGNALS = {"ECOS": ("exitFlag", -4), "SCS": ("status_val", -5)}, Lock()


class Outcome(NamedTuple):
    """A solver's point and multipliers for a conic form; or its evidence that there is no optimum."""

    status: Status
    x: Array
    y: Array
    seconds: float
    iterations: int


@dataclass(frozen=True)
class Setup:
    """A solver with its settings."""

    solver: str
    settings: Mapping[str, Any]
    is_only_solver: bool = False

    def __str__(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.settings.items()) or "defaults"

    def loosened(self, tol: float) -> "Setup":
        """The same run of ECOS or Clarabel, which stops sooner."""
        return replace(self, settings={**self.settings, **dict.fromkeys(_TOLERANCES[self.solver], tol)})

    @np.errstate(all="ignore")
    def run(self, problem: Any) -> Status:
        """``problem.solve``, in its three documented steps, with no warning about accuracy: the caller judges that."""
        options = dict(self.settings)
        verbose = options.pop("verbose", False)
        compiling = {name: options.pop(name) for name in _COMPILING if name in options}
        try:
            data, chain, inverses = problem.get_problem_data(self.solver, solver_opts=options, **compiling)
        except cp.SolverError:
            self._refuse_if_only_solver()
            return Status.FAILED
        raw = self._guarded(lambda: chain.solve_via_data(problem, data, False, verbose, options))
        return Status.FAILED if raw is None else unpack(problem, raw, chain, inverses)

    def solve(self, form: ConicForm) -> Outcome | None:
        """A sparse form, by Clarabel or ECOS. Far bounds come in only if the answer without them nears one."""
        solve = self._by_ecos if self.solver == "ECOS" else self._by_clarabel
        relaxed, far = form.relaxed()
        if far.any() and (found := solve(relaxed)) and found.status is not Status.UNBOUNDED:
            nearest_bound = form.b[far & (relaxed.b > 0)].min()
            if np.abs(form.A @ found.x)[far].sum() < nearest_bound / 2:
                return found._replace(y=found.y * ~far)
        return solve(form)

    def _by_clarabel(self, form: ConicForm) -> Outcome | None:
        def call() -> Any:
            settings = clarabel.DefaultSettings()
            for name, value in {"verbose": False, **self.settings}.items():
                setattr(settings, name, value)
            P, A = sparse.triu(form.P, format="csc"), sparse.csc_array(form.A)
            cones = list(map(_clarabels, form.cones))
            return clarabel.DefaultSolver(P, form.c, A, form.b, cones, settings).solve()

        if (raw := self._guarded(call)) is None:
            return None
        status = _STATUSES.get(str(raw.status), Status.FAILED)
        return Outcome(status, np.array(raw.x), np.array(raw.z), raw.solve_time, raw.iterations)

    def _by_ecos(self, form: ConicForm) -> Outcome | None:
        """For a form with no P, whose cones are in cvxpy's order."""
        if any(cone.kind in ("psd", "pow") for cone in form.cones):
            self._refuse_if_only_solver()
            return None
        kinds = ("zero", "nonneg", "soc", "exp")
        zero, nonneg, soc, exp = ([cone.size for cone in form.cones if cone.kind == kind] for kind in kinds)
        order, equal, first_exp = np.arange(len(form.b)), sum(zero), len(form.b) - sum(exp)
        order[first_exp:] = order[first_exp:].reshape(-1, 3)[:, [0, 2, 1]].ravel()  # as ECOS orders that cone
        A, b = sparse.csr_matrix(form.A)[order], form.b[order]
        cones = A[equal:].tocsc(), b[equal:], {"l": sum(nonneg), "q": soc, "e": len(exp)}
        equalities = (A[:equal].tocsc(), b[:equal]) if equal else ()
        settings = {"verbose": False, **self.settings}
        raw = self._guarded(lambda: ecos.solve(form.c, *cones, *equalities, **settings))
        info, y = raw["info"], np.append(raw["y"], raw["z"])[order]
        status = _STATUSES.get(info["exitFlag"], Status.FAILED)
        return Outcome(status, raw["x"], y, info["timing"]["runtime"], info["iter"])

    def _guarded(self, call: Callable[[], Any]) -> Any:
        """The solver's own result, or None if it gives up. A panic's class is Rust's, which cannot be imported."""
        try:
            with _SIGNALS if self.solver in _INTERRUPTED else nullcontext():
                raw = call()
        except (TypeError, AttributeError) as error:
            raise ValueError(f"solver_options holds a setting that {self.solver} rejects: {error}") from error
        except BaseException as error:
            if type(error).__name__ not in ("PanicException", "SolverError"):
                raise
            return None
        if self.solver in _INTERRUPTED:
            field, code = _INTERRUPTED[self.solver]
            if raw["info"][field] == code:
                raise KeyboardInterrupt
        return raw

    def _refuse_if_only_solver(self) -> None:
        if self.is_only_solver:
            raise ValueError(f"solver {self.solver} lacks a cone that this model needs; try CLARABEL.")


def clarabel_to(tol: float, **settings: Any) -> Setup:
    return Setup("CLARABEL", dict.fromkeys(_TOLERANCES["CLARABEL"], tol) | settings)


_SETUPS = [
    Setup("ECOS", {}),  # these pass on most data; asked for more, it often runs to its limit
    Setup("ECOS", {"max_iters": 60}).loosened(1e-11),
    clarabel_to(1e-12, max_step_fraction=0.9),
    clarabel_to(1e-14, max_step_fraction=0.7, max_iter=500),
    clarabel_to(1e-14, max_step_fraction=0.8, max_iter=500, equilibrate_enable=False),
    Setup("SCS", {"eps_abs": 1e-9, "eps_rel": 1e-9}),
]


def setups(solver: str | None, options: Mapping[str, Any] | None) -> list[Setup]:
    """What to try, in order: tighter tolerances, then the other solver unless the user chose one."""
    wanted = ["ECOS", "CLARABEL"] if solver is None else [str(solver).upper()]
    if not (names := [name for name in wanted if name in _installed()]):
        raise ValueError(f"solver takes one of the installed {', '.join(_installed())}, not {solver!r}.")
    if solver is None and options is None:
        return [setup for setup in _SETUPS if setup.solver in names]
    # Option names belong to one solver, and the user's values hold in every setup.
    name, given = names[0], dict(options or {})
    if name == "SCS" and "eps" in given:  # cvxpy would let it override the other two
        given = dict.fromkeys(("eps_abs", "eps_rel"), given.pop("eps")) | given
    ours = [setup.settings for setup in _SETUPS if setup.solver == name] or [{}]
    merged = [Setup(name, {**settings, **given}, is_only_solver=True) for settings in ours]
    return [setup for k, setup in enumerate(merged) if setup not in merged[:k]]


@np.errstate(all="ignore")
def unpack(problem: Any, raw: Any, chain: Any, inverses: Any) -> Status:
    """``problem.unpack_results``, without its warnings."""
    solution = chain.invert(raw, inverses)
    stats = cp.problems.problem.SolverStats
    problem._solver_stats = stats.from_dict(solution.attr, chain.solver.name())  # noqa: SLF001
    if (status := _STATUSES.get(solution.status, Status.FAILED)) is not Status.FAILED:
        problem.unpack(solution)
    return status


@cache
def _installed() -> list[str]:
    return cp.installed_solvers()


def _clarabels(cone: Cone) -> Any:
    match cone.kind:
        case "zero":
            return clarabel.ZeroConeT(cone.size)
        case "nonneg":
            return clarabel.NonnegativeConeT(cone.size)
        case "soc":
            return clarabel.SecondOrderConeT(cone.size)
        case "psd":
            return clarabel.PSDTriangleConeT(int(np.sqrt(2 * cone.size)))
        case "exp":
            return clarabel.ExponentialConeT()
    return clarabel.PowerConeT(cone.powers[0]) if cone.size == 3 else clarabel.GenPowerConeT(cone.powers, 1)
