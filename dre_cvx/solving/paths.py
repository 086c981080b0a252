"""Certified solutions along a grid of a share, a threshold or λ."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from .._utils import Array, Mask, as_count, as_number, as_vector, counted, with_progress
from ..errors import DREError, NotCertifiedError, NotCertifiedWarning, TooLargeError, UnboundedError, warn
from ..methods import Options, zero
from ..penalties import L1, Snapshot, Tunable
from ..problems import Problem
from ..results import Grid, Path, Solution, why_zero
from .attempts import certified, require_problem

_RIDGE_SPAN, _LASSO_SPAN = 1e-5, 1e-2  # a default grid's last λ over its first
_BYTES_A_POINT, _ALWAYS_ALLOWED = 5000, 1000
_NEGLIGIBLE = 1e-9  # a λ_max, in spreads, that is 0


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
    """Solve over a grid of one parameter, starting each point from its neighbours and certifying it.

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
    given = {name: grid for name, grid in grids.items() if grid is not None}
    if len(given) > 1:
        raise ValueError(f"path takes a grid for one parameter, not for {' and '.join(given)}.")
    _require_room(problem, sum(map(np.size, given.values())) if given else as_count(points, "points"))
    if given:
        parameter, stops = given.popitem()
    elif isinstance(problem.penalty, Tunable):
        parameter, stops = "lam", lambda_grid(problem, points)
    else:
        parameter, stops = _trimming_grid(problem, points)
    result = _path(problem, parameter, _as_grid(stops, parameter), tol, progress)
    _warn_of(result.failed)
    return result


def _path(problem: Problem, parameter: str, values: Array, tol: float, progress: bool) -> Path:
    order = np.argsort(-values, kind="stable")
    walked = list(with_progress(walk(problem, parameter, values[order], tol), "path", len(order), progress))
    outcomes = [walked[k] for k in np.argsort(order)]
    solutions = tuple(each if isinstance(each, Solution) else None for each in outcomes)
    failed = np.array([each is NotCertifiedError for each in outcomes])
    return Path(parameter, values, solutions, problem.feature_names, (len(problem.P), len(problem.Q)), failed)


def _warn_of(failed: Mask) -> None:
    if failed.any():
        warn(
            f"{failed.sum()} of {counted(failed.size, 'point')} could not be certified, and stayed empty; see .failed.",
            NotCertifiedWarning,
        )


def _require_room(problem: Problem, points: int) -> None:
    """Each point keeps its solution, with a weight for each row."""
    needed = points * (_BYTES_A_POINT + 16 * (len(problem.P) + len(problem.Q) + len(problem.spread)))
    if points > _ALWAYS_ALLOWED and needed > problem.program.limit:
        raise TooLargeError(
            f"{points:,} points would keep about {needed / 1e9:.3g} GB of solutions, over the limit of "
            f"{problem.program.limit / 1e9:.3g} GB. Use fewer points, or raise max_feature_bytes."
        )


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
        raise ValueError(
            "grid needs a problem with a penalty, such as dre.L1(1); for your own, pass lam too."
        )
    if nu is not None and t0 is not None:
        raise ValueError("grid takes values for nu or for t0, not both.")
    points = as_count(points, "points")
    if nu is None and t0 is None:
        _require_room(problem, points)
        parameter, stops = _trimming_grid(problem, points)
    else:
        parameter, stops = ("nu", nu) if t0 is None else ("t0", t0)
    _require_room(problem, np.size(stops) * (points if lam is None else np.size(lam)))
    values = _as_grid(stops, parameter)
    problems = [varied(problem, parameter, value) for value in values]
    strengths = lambda_grid(problems[values.argmax()], points) if lam is None else _as_grid(lam, "lam")
    paths = (_path(row, "lam", strengths, tol, False) for row in problems)
    result = Grid(parameter, values, tuple(with_progress(paths, "grid", len(values), progress)))
    _warn_of(result.failed)
    return result


def _as_grid(stops: ArrayLike, parameter: str) -> Array:
    if np.ndim(stops) > 1:
        raise ValueError(
            f"{parameter} takes a list of numbers; to vary one side, use nu_p, nu_q, t0_p or t0_q."
        )
    return as_vector(stops, max(np.size(stops), 1), parameter)


def _trimming_grid(problem: Problem, points: int) -> tuple[str, Any]:
    if "t0" in problem.parameters:
        return "t0", np.geomspace(5, 0.1, points)
    return "nu", np.linspace(1, 0.5, points)


def varied(problem: Problem, parameter: str, value: float) -> Problem:
    """The problem with one parameter changed. "nu" stands for all of its shares."""
    if parameter == "lam" and problem.penalty is not None:
        return with_lambda(problem, value)
    if levels := [name for name in problem.parameters if parameter in (name, name.partition("_")[0])]:
        return problem.replace(**dict.fromkeys(levels, value))
    pair = [rule.t0 for rule in problem.rules]
    if parameter in ("t0_p", "t0_q") and len(pair) == 2 and None not in pair:
        return problem.replace(t0=(value, pair[1]) if parameter == "t0_p" else (pair[0], value))
    if parameter == "lam":
        raise ValueError("A grid of lam needs a problem with a penalty, such as penalty=dre.L1(1).")
    raise ValueError(
        f"A {type(problem).__name__} has no {parameter}; give a grid for {' or '.join(problem.parameters)}."
    )


def walk(
    problem: Problem, parameter: str, values: Array, tol: float = 1e-6
) -> Iterator[Solution | type[DREError]]:
    """Solve at each value in turn, starting from the last ones. Yield the solution, or the error's class."""
    for end in (values.min(), values.max()):  # a value out of range is refused before any work
        varied(problem, parameter, end)
    done: list[tuple[float, Array]] = []
    for value in values:
        options = Options(start=_extrapolate(done, value), progress=False)
        try:
            solution = certified(varied(problem, parameter, value), options=options, tol=tol)
        except (UnboundedError, NotCertifiedError) as error:
            yield type(error)
        else:
            done.append((value, solution.delta))
            yield solution


def with_lambda(problem: Problem, lam: float) -> Any:
    """The problem with its penalty at the strength λ. A user's own counts as having the strength 1."""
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
        raise ValueError(
            "lambda_max needs dre.L1, dre.ElasticNet or dre.GroupL1; for a penalty of your own, see dre.path."
        )
    if problem.constraints is not None:
        raise ValueError("lambda_max knows nothing of constraints; pass problem.replace(constraints=None).")
    held = None
    if not unit.kinks.all():
        # No gradient exceeds the columns' range on each side, so this penalty holds the others at 0.
        extremes = np.vstack([end(X, axis=0) for X in (problem.P, problem.Q) for end in (np.min, np.max)])
        firm = L1(4.0, factors=np.ptp(extremes, axis=0) * (unit.kinks > 0))
        held = certified(problem.replace(penalty=firm)).delta
    return zero.lambda_max(problem.program, unit, held)


def _extrapolate(done: list[tuple[float, Array]], value: float) -> Array | None:
    """Guess δ at `value` from the last two solutions. A coefficient stops at zero.

    A parabola would save no Newton step: a warm fit needs three to settle its kinks from any guess.
    """
    if len(done) < 2 or done[-1][0] == done[-2][0]:
        return done[-1][1] if done else None
    (earlier, older), (latest, newer) = done[-2:]
    guess = newer + (newer - older) * min((value - latest) / (latest - earlier), 2)
    return np.where(guess * newer > 0, guess, 0)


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
    if top <= _NEGLIGIBLE * np.median(problem.spread):
        why = f" {why_zero(problem.replace(penalty=None, constraints=None))}" if unit.kinks.all() else ""
        raise DREError(f"λ_max is 0, so there is no default grid; pass one.{why}")
    return np.geomspace(top, _LASSO_SPAN * top, points) * (1 + zero.ACCURACY)  # δ = 0 at the first point
