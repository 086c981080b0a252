"""Conic solves that leave the process as they found it: its warning filters, and what Ctrl-C does."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from threading import Lock
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.problems.problem import SolverStats

# ECOS and SCS take over Ctrl-C while they run. Two at once could put back each other's handler, and not Python's.
SIGNALS = Lock()
_COMPILING = ("canon_backend", "enforce_dpp", "ignore_dpp")  # options that are cvxpy's, not the solver's
_INTERRUPTED = {"ECOS": ("exitFlag", -4), "SCS": ("status_val", -5)}


def solve_quietly(problem: cp.Problem, solver: str, settings: Mapping[str, Any]) -> None:
    """``problem.solve``, in its three documented steps, with no warning about accuracy: the caller judges that."""
    options = dict(settings)
    verbose = options.pop("verbose", False)
    compiling = {name: options.pop(name) for name in _COMPILING if name in options}
    with np.errstate(all="ignore"):
        data, chain, inverses = problem.get_problem_data(solver, solver_opts=options, **compiling)
        with SIGNALS if solver in _INTERRUPTED else nullcontext(), panic_as_error():
            raw = chain.solve_via_data(problem, data, False, verbose, options)
    raise_if_interrupted(chain.solver.name(), raw)
    unpack_quietly(problem, raw, chain, inverses)


@contextmanager
def panic_as_error() -> Iterator[None]:
    """A panic in Clarabel is no ``Exception``, and its class is Rust's, which cannot be imported."""
    try:
        yield
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        raise cp.SolverError(f"The solver panicked: {error}") from None


def raise_if_interrupted(solver: str, raw: Any) -> None:
    if solver in _INTERRUPTED and raw["info"][_INTERRUPTED[solver][0]] == _INTERRUPTED[solver][1]:
        raise KeyboardInterrupt


def unpack_quietly(problem: cp.Problem, raw: Any, chain: Any, inverses: Any) -> None:
    """``problem.unpack_results``, without its warnings."""
    with np.errstate(all="ignore"):
        solution = chain.invert(raw, inverses)
        problem._solver_stats = SolverStats.from_dict(solution.attr, chain.solver.name())  # noqa: SLF001
        if solution.status in cp.settings.ERROR:
            raise cp.SolverError(f"{chain.solver.name()} failed.")
        problem.unpack(solution)
