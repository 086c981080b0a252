"""Certified solutions along a grid of a share, a threshold or λ."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from .._utils import Array, Mask, as_count, as_number, as_vector, counted, with_progress
from ..errors import DREError, NotCertifiedError, NotCertifiedWarning, UnboundedError, warn
from ..methods import Options, zero
from ..penalties import L1, Separable, Snapshot, Tunable
from ..problems import Problem
from ..results import Grid, Path, Solution, why_zero
from .attempts import certified, require_problem

_RIDGE_SPAN, _LASSO_SPAN = 1e-5, 1e-2  # a default grid's last λ over its first
_NUMBERS_A_POINT, _ALWAYS_ALLOWED = 125, 1000


def path(
    problem: Problem,
    *,
    nu: ArrayLike | None = None,
    lam: ArrayLike | None = None,
    t0: ArrayLike | None = None,
    nu_p: ArrayLike | None = None,
    nu_q: ArrayLike | None = None,
    t0_p: ArrayLike | None = None,
    t0_q: ArrayLike | None = None,
    points: int = 50,
    tol: float = 1e-6,
    progress: bool = True,
) -> Path:
    """Solve over a grid of one parameter, starting each point from its neighbour and certifying it.

    With no grid given, a built-in penalty gets a geometric grid of λ from λ_max down to λ_max/100. Otherwise the
    shares go from 1 down to 0.5, or t0 from 5 down to 0.1. For (9), ::

        λ_max = min_w ‖Σ w_i (p_i − mean q)‖∞

    is the least λ at which an L1 penalty gives δ = 0. L2 never does; its grid runs from where δ is negligible
    down by a factor of 10⁵.

    Parameters
    ----------
    problem : any of the four problems
        It supplies the data, the kind of penalty, and the parameters that do not vary.
    nu, lam, t0, nu_p, nu_q, t0_p, t0_q : array_like, optional
        The grid, in any order. Give at most one. With two sides, `nu` and `t0` set both. For a penalty of your
        own, `lam` multiplies it.
    points : int, default 50
        The length of a default grid.
    tol : float, default 1e-6
        The oracle's tolerance.
    progress : bool, default True

    Returns
    -------
    Path
        A point with no maximiser is marked, and does not stop the rest. Nor does one that cannot be certified,
        which also gets a warning.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> result = dre.path(dre.TrimmedProblem([0, 1, 1, 1, 50], [0, 1], nu=1), nu=[1, 0.8])
    >>> result.unbounded, result.delta.round(4).ravel()
    (array([ True, False]), array([   nan, 1.0986]))
    """
    require_problem(problem, "path")
    grids = {"nu": nu, "lam": lam, "t0": t0, "nu_p": nu_p, "nu_q": nu_q, "t0_p": t0_p, "t0_q": t0_q}
    default = "lam" if isinstance(problem.penalty, Tunable) else _trimming(problem)
    result = _path(problem, *_axis(problem, grids, default, points), tol, progress)
    _warn_of(result.failed)
    return result


def grid(
    problem: Problem,
    *,
    nu: ArrayLike | None = None,
    t0: ArrayLike | None = None,
    lam: ArrayLike | None = None,
    points: int = 20,
    tol: float = 1e-6,
    progress: bool = True,
) -> Grid:
    """Solve at every pair of a share (or threshold) and λ. `plots.grid` maps where δ = 0 or has no maximiser.

    Parameters
    ----------
    problem : any of the four problems
        It needs a penalty.
    nu, t0, lam : array_like, optional
        The two grids. The defaults are those of `path`, with λ's taken at the largest share or threshold.
    points, tol, progress
        As for `path`.

    Returns
    -------
    Grid

    Examples
    --------
    >>> import dre_cvx as dre
    >>> result = dre.grid(dre.TrimmedProblem([0, 1, 1, 1, 50], [0, 1], 1, dre.L1(1)), nu=[1, 0.8], lam=[0.01, 1])
    >>> result.unbounded.tolist(), result.zero.tolist()
    ([[True, True], [False, False]], [[False, False], [False, True]])
    """
    require_problem(problem, "grid")
    if problem.penalty is None or (lam is None and not isinstance(problem.penalty, Tunable)):
        raise ValueError("grid needs a penalty, such as dre.L1(1); for your own, pass lam too.")
    parameter, values = _axis(problem, {"nu": nu, "t0": t0}, _trimming(problem), points)
    _, strengths = _axis(varied(problem, parameter, values.max()), {"lam": lam}, "lam", points, len(values))
    rows = [varied(problem, parameter, value) for value in values]
    paths = [_path(row, "lam", strengths, tol, False) for row in with_progress(rows, "grid", show=progress)]
    result = Grid(parameter, values, tuple(paths))
    _warn_of(result.failed)
    return result


def _trimming(problem: Problem) -> str:
    return "t0" if "t0" in problem.parameters else "nu"


def _axis(
    problem: Problem, grids: dict[str, Any], default: str, points: int, repeats: int = 1
) -> tuple[str, Array]:
    """The one parameter that was given a grid, and its values; or else the `default` one."""
    given = [name for name, stops in grids.items() if stops is not None]
    if len(given) > 1:
        raise ValueError(f"Give a grid for one parameter, not for {' and '.join(given)}.")
    name = given[0] if given else default
    size = np.size(grids[name]) if given else as_count(points, "points")
    if size * repeats > _ALWAYS_ALLOWED:  # each point keeps its solution, with a weight for each row
        numbers = _NUMBERS_A_POINT + (len(problem.P) + len(problem.Q) + len(problem.spread)) // 2
        problem.program.require_room(size * repeats, numbers, "fewer points")
    if np.ndim(grids[name]) > 1:
        raise ValueError(f"{name} takes a list of numbers; to vary one side, use nu_p, nu_q, t0_p or t0_q.")
    if given:
        return name, as_vector(grids[name], max(size, 1), name)
    if name == "lam":
        return name, lambda_grid(problem, size)
    return name, np.geomspace(5, 0.1, size) if name == "t0" else np.linspace(1, 0.5, size)


def _path(problem: Problem, parameter: str, values: Array, tol: float, progress: bool) -> Path:
    """Solve from the largest value down, starting each time from the last answer."""
    varied(problem, parameter, values.min())  # a value out of range is refused before any work
    solutions: list[Solution | None] = [None] * len(values)
    failed, options = np.zeros(len(values), dtype=bool), Options(progress=False)
    for k in with_progress(np.argsort(-values, kind="stable"), "path", show=progress):
        try:
            solutions[k] = found = certified(varied(problem, parameter, values[k]), options=options, tol=tol)
            options = replace(options, start=found.delta)
        except NotCertifiedError:
            failed[k] = True
        except UnboundedError as error:
            if parameter == "lam" and error.slope > 0 and isinstance(problem.program.R, Separable):
                break  # the same direction is steeper at each smaller λ
    rows = len(problem.P), len(problem.Q)
    return Path(parameter, values, tuple(solutions), problem.feature_names, rows, failed)


def _warn_of(failed: Mask) -> None:
    if failed.any():
        some = f"{failed.sum()} of {counted(failed.size, 'point')}"
        warn(f"{some} could not be certified, and stayed empty; see .failed.", NotCertifiedWarning)


def varied(problem: Problem, parameter: str, value: float) -> Problem:
    """The problem with one parameter changed. "nu" stands for all of its shares."""
    if parameter == "lam":
        return with_lambda(problem, value)
    if levels := [name for name in problem.parameters if parameter in (name, name.partition("_")[0])]:
        return problem.replace(**dict.fromkeys(levels, value))
    pair = [rule.t0 for rule in problem.rules]
    if parameter in ("t0_p", "t0_q") and len(pair) == 2 and None not in pair:
        return problem.replace(t0=(value, pair[1]) if parameter == "t0_p" else (pair[0], value))
    choices = " or ".join(problem.parameters)
    raise ValueError(f"A {type(problem).__name__} has no {parameter}; give a grid for {choices}.")


def with_lambda(problem: Problem, lam: float) -> Any:
    """The problem with its penalty at the strength λ. A user's own counts as having the strength 1."""
    if problem.penalty is None:
        raise ValueError("A grid of lam needs a problem with a penalty, such as penalty=dre.L1(1).")
    if isinstance(problem.penalty, Tunable):
        return problem.replace(penalty=replace(problem.penalty, lam=lam))
    lam = as_number(lam, "lam", "a finite λ ≥ 0", lambda v: 0 <= v < np.inf)
    return problem.replace(penalty=cast(Snapshot, problem.terms[0]).times(lam))


def lambda_max(problem: Problem) -> float:
    """The least λ at which the problem's L1, elastic-net or group penalty zeroes every coefficient that it can.

    For (9) under L1 that is min_w ‖Σ w_i (p_i − mean q)‖∞, over the weights of (9). Features with a factor of 0
    are fitted first.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> round(dre.lambda_max(dre.TrimmedProblem([0, 1, 1, 1], [0, 1], nu=1, penalty=dre.L1(1))), 6)  # ¾ − ½
    0.25
    """
    require_problem(problem, "lambda_max")
    penalty = L1(1) if problem.penalty is None else problem.penalty
    if not (isinstance(penalty, Tunable) and (unit := penalty.unit(problem.design.sources)).kinks.any()):
        raise ValueError("lambda_max needs dre.L1, dre.ElasticNet or dre.GroupL1; for others, see dre.path.")
    if problem.constraints is not None:
        raise ValueError("lambda_max knows nothing of constraints; pass problem.replace(constraints=None).")
    held = np.zeros(len(unit.kinks))
    if not unit.kinks.all():
        # No gradient exceeds the columns' range on each side, so this penalty holds the others at 0.
        extremes = np.vstack([end(X, axis=0) for X in (problem.P, problem.Q) for end in (np.min, np.max)])
        firm = L1(4.0, factors=np.ptp(extremes, axis=0) * (unit.kinks > 0))
        held = certified(problem.replace(penalty=firm)).delta
    return zero.lambda_max(problem.program, unit, held)


def lambda_grid(problem: Problem, points: int) -> Array:
    """A falling geometric grid that starts where the penalty leaves nothing of δ."""
    assert isinstance(problem.penalty, Tunable)
    unit = problem.penalty.unit(problem.design.sources)
    by_kink, by_curvature = unit.strengths(problem.spread)
    if not (len(by_kink) or len(by_curvature)):
        raise ValueError("Every penalty factor is 0, so λ has no effect.")
    if not len(by_kink):  # ten times the curvature that the data supply
        top = 10 * problem.program.nominal_mass * by_curvature.sum() / np.sqrt(len(by_curvature))
        return np.geomspace(top, _RIDGE_SPAN * top, points)
    top = lambda_max(problem.replace(constraints=None))
    if not top:
        why = f" {why_zero(problem.replace(penalty=None, constraints=None))}" if unit.kinks.all() else ""
        raise DREError(f"λ_max is 0, so there is no default grid; pass one.{why}")
    return np.geomspace(top, _LASSO_SPAN * top, points) * (1 + zero.ACCURACY)  # δ = 0 at the first point
