"""Certified solutions along a grid of ν or λ."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from . import display
from .api import certified
from .errors import DREError, UnboundedError
from .explanations import lambda_max
from .frozen import Frozen
from .penalties import L1, Penalty
from .problems import TrimmedProblem
from .samples import Array, Mask, as_count, as_vector
from .solution import Solution
from .solvers import Options
from .solvers.structured.zero import ACCURACY


@dataclass(frozen=True, repr=False, eq=False)
class Path(Frozen, display.Displayed):
    """The result of `path`: a sequence with a `Solution` for each value, or None where there is no maximiser.

    Attributes
    ----------
    parameter : {"nu", "lam"}
    values : ndarray of shape (points,)
    solutions : tuple of Solution or None
    delta : ndarray of shape (points, d)
        NaN where there is no maximiser.
    objective : ndarray of shape (points,)
        Likewise.
    unbounded : ndarray of bool
    feature_names : tuple of str
    """

    parameter: Literal["nu", "lam"]
    values: Array
    solutions: tuple[Solution | None, ...]
    feature_names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.solutions)

    def __iter__(self) -> Iterator[Solution | None]:
        return iter(self.solutions)

    def __getitem__(self, index: int) -> Solution | None:
        return self.solutions[index]

    @property
    def unbounded(self) -> Mask:
        return np.array([solution is None for solution in self])

    @property
    def delta(self) -> Array:
        return np.array([np.full(len(self.feature_names), np.nan) if s is None else s.delta for s in self])

    @property
    def objective(self) -> Array:
        return np.array([np.nan if solution is None else solution.objective for solution in self])

    def _blocks(self) -> list[str | display.Table]:
        symbol = {"nu": "ν", "lam": "λ"}[self.parameter]
        rows = [
            [value, "no maximiser", "", ""]
            if s is None
            else [value, s.objective, np.count_nonzero(s.delta), s.trimmed.sum()]
            for value, s in zip(self.values, self, strict=True)
        ]
        proved = sum(s is not None and s.certificate.ok for s in self)
        return [
            f"Path over {len(self)} values of {symbol}: {proved} certified, {self.unbounded.sum()} with no maximiser",
            display.Table([symbol, "objective", "non-zero δ", "trimmed rows"], rows),
        ]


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
    if not isinstance(problem, TrimmedProblem):
        raise TypeError(f"path takes a dre.TrimmedProblem, not {type(problem).__name__}.")
    if nu is not None and lam is not None:
        raise ValueError("path takes a grid for nu or for lam, not both.")
    penalty: Any = problem.penalty
    if lam is not None and not isinstance(penalty, Penalty):
        raise ValueError("A grid of lam needs a problem with a built-in penalty, such as penalty=dre.L1(1).")
    parameter: Literal["nu", "lam"] = "lam" if nu is None and isinstance(penalty, Penalty) else "nu"
    grid = lam if parameter == "lam" else nu
    if grid is None:
        points = as_count(points, "points")
        grid = lambda_grid(problem, points) if parameter == "lam" else np.linspace(1, 0.5, points)
    values = as_vector(grid, max(np.size(grid), 1), parameter)
    problems = [
        problem.replace(nu=value)
        if parameter == "nu"
        else problem.replace(penalty=replace(penalty, lam=value))
        for value in values
    ]

    solutions: list[Solution | None] = [None] * len(values)
    done: list[tuple[float, Array]] = []
    for k in display.progress(np.argsort(-values, kind="stable"), "path", show=progress):
        try:
            start = extrapolate(done, values[k])
            solution = certified(problems[k], options=Options(start=start, progress=False), tol=tol)
        except UnboundedError:
            continue
        solutions[k] = solution
        done.append((values[k], solution.delta))
    return Path(parameter, values, tuple(solutions), problem.feature_names)


def extrapolate(done: list[tuple[float, Array]], value: float) -> Array | None:
    """Guess δ at `value` from the last two solutions. A coefficient stops at zero."""
    if len(done) < 2 or done[-1][0] == done[-2][0]:
        return done[-1][1] if done else None
    (earlier, older), (latest, newer) = done[-2:]
    guess = newer + (newer - older) * min((value - latest) / (latest - earlier), 2)
    return np.where(guess * newer > 0, guess, 0)


def lambda_grid(problem: TrimmedProblem, points: int) -> Array:
    """A falling geometric grid that starts where the penalty leaves nothing of δ."""
    assert isinstance(problem.penalty, Penalty)
    l1, l2 = replace(problem.penalty, lam=1.0)._coefficients(problem.feature_names)
    if not (l1.any() or l2.any()):
        raise ValueError("Every penalty factor is 0, so λ has no effect.")
    if not l1.any():  # ten times the curvature that the data supply, at most Σ spread²
        top = (
            10
            * problem.nu
            * np.sum(problem._spread[l2 > 0] ** 2 / l2[l2 > 0])
            / np.sqrt(np.count_nonzero(l2))
        )
        return np.geomspace(top, 1e-5 * top, points)
    held = None
    if not l1.all():  # the free features are fitted with the others held at zero
        reach = np.ptp(
            np.vstack([f(X, axis=0) for X in (problem.P, problem.Q) for f in (np.min, np.max)]), axis=0
        )
        held = certified(problem.replace(penalty=L1(2.0, factors=reach * (l1 > 0)))).delta
    top = lambda_max(problem, l1, held)
    if top <= 1e-9 * np.median(problem._spread):
        raise DREError(f"At nu={problem.nu:.4g}, λ_max is 0: every λ gives δ = 0. Raise nu, or pass a grid.")
    return np.geomspace(top, 0.01 * top, points) * (1 + ACCURACY)  # δ = 0 at the first point
