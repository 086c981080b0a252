"""The ratio as a weight: the final weights, and the means of outcomes under them."""

from typing import Any

import numpy as np

from .._utils import Array
from ..errors import DataWarning, warn
from ..results import Solution
from ..tables import read_outcome
from .estimates import Estimate
from .influence import Influence


def balancing_weights(solution: Solution) -> Any:
    """The final weight of each denominator row: its sample weight times its ratio, scaled to average 1.

    Parameters
    ----------
    solution : Solution

    Returns
    -------
    ndarray of shape (n_q,), or a Series with the denominator's index if that was a pandas object
        Rows that `fit` set aside have 0.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.balancing_weights(dre.fit([0, 1, 1, 1], [0, 1, 1], nu=1, sample_weight_q=[1, 1, 2])).round(6)
    array([0.75, 0.75, 1.5 ])
    """
    if not isinstance(solution, Solution):
        raise TypeError(
            f"balancing_weights takes the result of dre.fit or dre.solve, not {type(solution).__name__}."
        )
    u, index = solution.problem.tilted(solution.delta)[1], solution.problem.design.indexes[1]
    if index is None:
        return len(u) * u
    import pandas as pd

    return pd.Series(len(u) * u, index=index, name="weight")


def reweighted_mean(solution: Solution, y_q: Any) -> Estimate:
    """What the mean of an outcome, seen only in the denominator, would be in the numerator: Σ u_j y_j.

    The standard error allows for the weights being estimated, and for the numerator being a sample. At ν = 1, if β and
    e are the slope and the residuals of y on the features under u, its square is about ::

        Σ u_j² e_j² + βᵀ Cov(p) β / n_p

    Parameters
    ----------
    solution : Solution
    y_q : array_like or Series of shape (n_q,)

    Returns
    -------
    Estimate

    Examples
    --------
    >>> import dre_cvx as dre
    >>> mean = dre.reweighted_mean(dre.fit([0, 1, 1, 1] * 100, [0, 1] * 100, nu=1), [10, 20] * 100)
    >>> round(mean.estimate, 3), round(mean.standard_error, 3)  # 10·√(¼·¾/400)
    (17.5, 0.217)
    """
    at = Influence(solution, "reweighted_mean")
    mean, slope, moves = _reweighted(at, y_q)
    return _estimate(at, "Reweighted mean", mean, slope, [0, moves])


def effect(solution: Solution, y_p: Any, y_q: Any) -> Estimate:
    """The kept numerator's mean outcome less the reweighted denominator's: Σ w_i y_i / Σ w_i − Σ u_j y_j.

    With the treated as the numerator, this is the average effect on the treated, provided that the features hold all
    that confounds it. The standard error allows for both samples, and for the weights being estimated.

    Parameters
    ----------
    solution : Solution
    y_p, y_q : array_like or Series of shapes (n_p,) and (n_q,)

    Returns
    -------
    Estimate

    Examples
    --------
    >>> import dre_cvx as dre
    >>> solution = dre.fit([0, 1, 1, 1] * 100, [0, 1] * 100, nu=1)
    >>> round(dre.effect(solution, [12, 21, 22, 23] * 100, [10, 20] * 100).estimate, 6)
    2.0
    """
    at = Influence(solution, "effect")
    if at.problem.design.exact_target:
        raise ValueError(
            "Margins have no rows to hold y_p. Take dre.reweighted_mean from the target's own mean."
        )
    kept, kept_slope, moves_p, by_threshold = _kept(at, y_p)
    mean, slope, moves_q = _reweighted(at, y_q)
    tied = "Many rows tie on the threshold, and share their weight evenly here; other shares fit as well."
    moves = [moves_p, by_threshold - moves_q]
    return _estimate(at, "Effect", kept - mean, kept_slope - slope, moves, *[tied] * at.has_atom)


def _reweighted(at: Influence, y_q: Any) -> tuple[float, Array, Array]:
    """The mean, its slope in δ, and how each denominator row moves it."""
    problem = at.problem
    u, y = problem.tilted(at.solution.delta)[1], read_outcome(y_q, problem.design.indexes[1], problem.b, "q")
    moves = u * (y - u @ y)
    return float(u @ y), moves @ problem.Q, moves


def _kept(at: Influence, y_p: Any) -> tuple[float, Array, Array, Any]:
    """The same for the kept rows' mean; and how each denominator row moves that, through a fixed threshold."""
    problem, scores, edge = at.problem, at.sides[0], at.edges[0]
    a, y = (
        problem.design.support.undecayed(problem.a, 0),
        read_outcome(y_p, problem.design.indexes[0], problem.a, "p"),
    )
    w = np.divide(at.weights[0] * a, problem.a, out=0 * a, where=a > 0)
    if not (mass := w.sum()):
        raise ValueError("Every numerator row is trimmed, so there is no mean to take. Raise t0.")
    mean = centre = float(w @ y / mass)
    slope, by_threshold = np.zeros(len(problem.spread)), 0 * scores.u
    if edge is not None:
        (y_there, y_rest), (x_there, x_rest) = (
            edge.at_threshold(values[edge.rows]) for values in (y, problem.P)
        )
        slope = -edge.density * y_rest @ x_rest
        if scores.side.t0 is None:
            centre = mean if at.follows_the_rows else y_there
        else:
            slope -= edge.density * (y_there - mean) * (x_there - scores.mean)
            by_threshold = edge.density * (y_there - mean) * (scores.u - problem.b)
    return mean, slope / mass, (w * (y - centre) - a * mass * (mean - centre)) / mass, by_threshold / mass


def _estimate(
    at: Influence, title: str, value: float, slope: Array, moves: list[Any], *more: str
) -> Estimate:
    problem, error, notes = at.problem, at.error(slope, moves), [*more, *at.doubts()]
    given, weights = problem.design.weights[0], at.weights[0]
    kept = np.average(np.divide(weights, problem.a, out=0 * weights, where=problem.a > 0), weights=given)
    if kept < 1 - 1e-9:
        notes.insert(
            0, f"It is about the {100 * kept:.4g}% of the numerator that was kept; see solution.set_aside."
        )
    if at.undoes_ridge:
        value += float(slope @ at.step)
        notes.append(
            "A regression on the features corrects it for the imbalance that dre.fit's ridge leaves."
        )
    elif problem.penalty is not None:
        notes.append("A penalty leaves the features unbalanced, and the interval ignores the bias from that.")
        if abs(bias := slope @ at.step) > error / 2:
            notes[-1] += f" Without it the estimate would be about {value + bias:.4g}."
            warn(notes[-1], DataWarning)
    return Estimate(value, np.nan if at.is_stuck else error, tuple(notes), title)
