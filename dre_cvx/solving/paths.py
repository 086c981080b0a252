"""Certified solutions along a grid of ν or λ."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .._utils import Array, as_count, as_vector, with_progress
from ..errors import DREError, UnboundedError
from ..penalties import L1, Tunable
from ..problems import Problem, TrimmedProblem
from ..results import Path, Solution, lambda_max
from ..solvers import Options
from ..solvers.structured.zero import ACCURACY
from .attempts import certified

_RIDGE_SPAN, _LASSO_SPAN = 1e-5, 1e-2  # a default grid's last λ over its first
_NEGLIGIBLE = 1e-9  # a λ_max, in spreads, that is 0


def path(
    problem: TrimmedProblem,
    *,
    nu: ArrayLike | None = None,
    lam: ArrayLike | None = None,
    points: int = 50,
    tol: float = 1e-6,
    progress: bool = True,
) -> Path:
    """Solve over a grid of ν or of λ, starting each point from its neighbours and certifying it.

    With neither grid given, a penalised problem gets a geometric grid of λ from λ_max down to λ_max/100, and
    an unpenalised one a grid of ν from 1 down to 0.5. Here ::

        λ_max = min_w ‖Σ w_i (p_i − mean q)‖∞

    is the least λ at which an L1 penalty gives δ = 0. L2 never does; its grid runs from where δ is negligible
    down by a factor of 10⁵.

    Parameters
    ----------
    problem : TrimmedProblem
        It supplies the data, the kind of penalty, and the parameter that does not vary.
    nu, lam : array_like, optional
        The grid, in any order. Give at most one.
    points : int, default 50
        The length of a default grid.
    tol : float, default 1e-6
        The oracle's tolerance.
    progress : bool, default True

    Returns
    -------
    Path
        A point with no maximiser is marked, and does not stop the rest.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> result = dre.path(dre.TrimmedProblem([0, 1, 1, 1, 50], [0, 1], nu=1), nu=[1, 0.8])
    >>> result.unbounded, result.delta.round(4).ravel()
    (array([ True, False]), array([   nan, 1.0986]))
    """
    if not isinstance(problem, Problem) or problem.program.share is None:
        raise TypeError(f"path takes a dre.TrimmedProblem, not {type(problem).__name__}.")
    if nu is not None and lam is not None:
        raise ValueError("path takes a grid for nu or for lam, not both.")
    penalty: Any = problem.penalty
    if lam is not None and not isinstance(penalty, Tunable):
        raise ValueError("A grid of lam needs a problem with a built-in penalty, such as penalty=dre.L1(1).")
    parameter: Literal["nu", "lam"] = "lam" if nu is None and isinstance(penalty, Tunable) else "nu"
    grid = lam if parameter == "lam" else nu
    if grid is None:
        points = as_count(points, "points")
        grid = lambda_grid(problem, points) if parameter == "lam" else np.linspace(1, 0.5, points)
    values = as_vector(grid, max(np.size(grid), 1), parameter)
    order = np.argsort(-values, kind="stable")
    solutions = dict(
        zip(
            order,
            with_progress(walk(problem, parameter, values[order], tol), "path", len(order), progress),
            strict=True,
        )
    )
    return Path(parameter, values, tuple(solutions[k] for k in range(len(values))), problem.feature_names)


def walk(problem: Problem, parameter: str, values: Array, tol: float = 1e-6) -> Iterator[Solution | None]:
    """Solve at each value of "nu" or "lam" in turn, starting from the last ones; None if there is no maximiser."""
    problems = [problem.replace(nu=v) if parameter == "nu" else with_lambda(problem, v) for v in values]
    done: list[tuple[float, Array]] = []
    for value, varied in zip(values, problems, strict=True):
        try:
            solution = certified(
                varied, options=Options(start=_extrapolate(done, value), progress=False), tol=tol
            )
        except UnboundedError:
            yield None
        else:
            done.append((value, solution.delta))
            yield solution


def with_lambda(problem: Problem, lam: float) -> Any:
    """The problem with its penalty at the strength λ. One that has no strength stays as it is."""
    penalty = problem.penalty
    return problem.replace(penalty=replace(penalty, lam=lam)) if isinstance(penalty, Tunable) else problem


def _extrapolate(done: list[tuple[float, Array]], value: float) -> Array | None:
    """Guess δ at `value` from the last two solutions. A coefficient stops at zero.

    A parabola would save no Newton step: a warm fit needs three to settle its kinks from any guess.
    """
    if len(done) < 2 or done[-1][0] == done[-2][0]:
        return done[-1][1] if done else None
    (earlier, older), (latest, newer) = done[-2:]
    guess = newer + (newer - older) * min((value - latest) / (latest - earlier), 2)
    return np.where(guess * newer > 0, guess, 0)


def lambda_grid(problem: TrimmedProblem, points: int) -> Array:
    """A falling geometric grid that starts where the penalty leaves nothing of δ."""
    assert isinstance(problem.penalty, Tunable)
    unit = problem.penalty.unit(problem.feature_names)
    by_kink, by_curvature = unit.strengths(problem.spread)
    if not (len(by_kink) or len(by_curvature)):
        raise ValueError("Every penalty factor is 0, so λ has no effect.")
    if not len(by_kink):  # ten times the curvature that the data supply
        top = 10 * problem.nu * by_curvature.sum() / np.sqrt(len(by_curvature))
        return np.geomspace(top, _RIDGE_SPAN * top, points)
    held = None
    if not unit.kinks.all():  # the free features are fitted with the others held at zero
        extremes = np.vstack([end(X, axis=0) for X in (problem.P, problem.Q) for end in (np.min, np.max)])
        held = certified(
            problem.replace(penalty=L1(2.0, factors=np.ptp(extremes, axis=0) * (unit.kinks > 0)))
        ).delta
    top = lambda_max(problem, unit.kinks, held)
    if top <= _NEGLIGIBLE * np.median(problem.spread):
        raise DREError(f"At nu={problem.nu:.4g}, λ_max is 0: every λ gives δ = 0. Raise nu, or pass a grid.")
    return np.geomspace(top, _LASSO_SPAN * top, points) * (1 + ACCURACY)  # δ = 0 at the first point
