"""The ratio as a weight: the final weights, and the means of outcomes under them."""

from typing import Any, Literal

import numpy as np

from .._utils import with_progress
from ..errors import DataWarning, warn
from ..libraries import pd
from ..results import Solution, percent, unmatched
from ..tables import read_outcome
from .estimates import Estimate
from .means import NOISE, Mean, part_mean
from .population import Population, other_way_round, population_of
from .sampling import Sampling, Survey

Whom = Literal["matched", "kept"] | None
_BALANCED = 1e-6  # a difference of means, relative to the column
_TITLES = {"numerator": "Effect", "denominator": "Effect on the denominator", "both": "Effect on both"}


def balancing_weights(solution: Solution, *, population: Whom = None) -> Any:
    """The weight of each denominator row that makes that sample resemble the numerator, scaled to average 1.

    It is the row's sample weight times a ratio. After ``nu="auto"``, that ratio is fitted without the trimming and the
    ridge that steadied δ, so that the features' means balance exactly wherever weights can do that.

    Parameters
    ----------
    solution : Solution
    population : {"matched", "kept"}, optional
        Whom to resemble: all of the numerator but its `Solution.unmatched` share, or only the rows that δ rests on.
        The default is "matched" after ``nu="auto"``, and "kept" for a problem that you stated.

    Returns
    -------
    ndarray of shape (n_q,), or a Series with the denominator's index if that was a pandas object
        Rows that are like none of that population have 0.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.balancing_weights(dre.fit([0, 1, 1, 1], [0, 1, 1], nu=1, sample_weight_q=[1, 1, 2])).round(6)
    array([0.75, 0.75, 1.5 ])
    """
    whom = population_of(solution, population, "balancing_weights")
    problem, decisions = solution.problem, solution.decisions
    u, index = whom.masses(1).clip(0), problem.design.indexes[1]
    own_terms = problem.constraints or problem.support.decay or (problem.penalty and not decisions.ridge)
    balance = np.isclose(u @ problem.Q, whom.masses(0) @ problem.P, _BALANCED, _BALANCED * problem.spread)
    if whom.is_whole and not own_terms and not balance.all():
        warn("No weights can balance every feature, so these come near; see solution.groups.", DataWarning)
    if index is None:
        return len(u) * u
    return pd.Series(len(u) * u, index=index, name="weight")


def reweighted_mean(
    solution: Solution,
    y_q: Any,
    *,
    population: Whom = None,
    clusters_p: Any = None,
    clusters_q: Any = None,
    strata_p: Any = None,
    strata_q: Any = None,
) -> Estimate:
    """What the mean of an outcome, seen only in the denominator, would be in the numerator: Σ u_j y_j.

    The standard error allows for the weights being estimated, and for the numerator being a sample. At ν = 1, if β and
    e are the slope and the residuals of y on the features under u, its square is about ::

        Σ u_j² e_j² + βᵀ Cov(p) β / n_p

    After ``nu="auto"``, a regression corrects it if the weights leave a column's shape unbalanced enough to matter.

    Parameters
    ----------
    solution : Solution
    y_q : array_like or Series of shape (n_q,), or the name of a column that `fit` was told to ignore
    population : {"matched", "kept"}, optional
        As for `balancing_weights`.
    clusters_p, clusters_q, strata_p, strata_q : array_like or str, optional
        As for `standard_errors`.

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
    whom = population_of(solution, population, "reweighted_mean")
    sampling = Sampling.of(solution.problem, Survey(clusters_p, clusters_q, strata_p, strata_q))
    ys = [0 * solution.problem.a, -read_outcome(y_q, solution.problem, 1, whom.needs(1))]  # it is this effect
    return _estimate([whom], ys, sampling, "Reweighted mean")


def effect(
    solution: Solution,
    y_p: Any,
    y_q: Any = None,
    *,
    estimand: Literal["numerator", "denominator", "both"] = "numerator",
    population: Whom = None,
    clusters_p: Any = None,
    clusters_q: Any = None,
    strata_p: Any = None,
    strata_q: Any = None,
) -> Estimate:
    """The numerator's mean outcome less its `reweighted_mean`: Σ w_i y_i / Σ w_i − Σ u_j y_j.

    With the treated as the numerator, this is the average effect on the treated, provided that the features hold all
    that confounds it. The standard error allows for both samples, and for the weights being estimated.

    Parameters
    ----------
    solution : Solution
    y_p, y_q : array_like or Series of shapes (n_p,) and (n_q,), or names of columns that `fit` was told to ignore
        One name serves for both.
    estimand : {"numerator", "denominator", "both"}, default "numerator"
        On whom: the ATT, the ATC or the ATE. For the denominator, the numerator is reweighted to resemble it. "both"
        averages the two effects by the samples' rows, or by their total sample weights.
    population : {"matched", "kept"}, optional
        As for `balancing_weights`.
    clusters_p, clusters_q, strata_p, strata_q : array_like or str, optional
        As for `standard_errors`.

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
    if estimand not in list(_TITLES):
        raise ValueError(f"estimand takes 'numerator', 'denominator' or 'both' (the ATE), not {estimand!r}.")
    whom = population_of(solution, population, "effect")
    if solution.problem.design.exact_target:
        raise ValueError("Margins have no rows to hold y_p. Take dre.reweighted_mean from their own mean.")
    if y_q is None and not isinstance(y_q := y_p, str):
        raise TypeError("effect takes the outcomes of both samples, y_p and y_q, or one column's name.")
    sampling = Sampling.of(solution.problem, Survey(clusters_p, clusters_q, strata_p, strata_q))
    sides = [whom] if estimand != "denominator" else []
    sides += [other_way_round(whom)] if estimand != "numerator" else []
    needed = [np.any([side.needs(k) for side in sides], axis=0) for k in (0, 1)]
    ys = [read_outcome(y, solution.problem, k, needed[k]) for k, y in enumerate((y_p, y_q))]
    return _estimate(sides, ys, sampling, _TITLES[estimand])


def _estimate(sides: list[Population], ys: list[Any], sampling: Sampling, title: str) -> Estimate:
    found, whom = _mean(sides, ys, sampling), sides[0]
    for doubt in dict.fromkeys(found.doubts):
        warn(doubt, DataWarning)
    notes, sizes = [note for side in sides for note in side.notes], [side.size for side in sides]
    if len(sides) == 2:
        notes.append(f"The numerator has {percent(sizes[0] / sum(sizes))} of the two samples' weight.")
    elif not whom.side and whom.solution.kept < whom.share - 1e-9:
        other = _mean([population_of(whom.solution, "kept", title)], ys, sampling)
        if not abs(other.value - found.value) <= NOISE * other.error(sampling) + 1e-9 * abs(found.value):
            notes.append(
                f"It includes the rows that δ leaves out. For the {percent(whom.solution.kept)} that were kept it "
                f"would be {other.value:.4g}; if the others are errors, pass population='kept'."
            )
    said = tuple(dict.fromkeys([*notes, *found.doubts, *found.notes]))
    lead = tuple(line for each in sides for line in unmatched(each.solution.groups, each.side))
    lost = float(np.average([side.solution.unmatched for side in sides], weights=sizes))
    error = found.error(sampling)
    return Estimate(found.value, error, said, title, unmatched=lost, _lead=lead, _freedom=sampling.freedom)


def _mean(sides: list[Population], ys: list[Any], sampling: Sampling) -> Mean:
    """Σ π_k m_k over the parts of each side. The shares π are estimates too, which each row moves by its mass."""
    shares, means, sizes, adjustment = [], [], [], 0.0
    for whom in with_progress(sides, "estimating"):
        (y_p, y_q), own = ([-ys[1], -ys[0]], sampling.reversed()) if whom.side else (ys, sampling)
        share = whom.size * whom.share / sum(side.size * side.share for side in sides)
        adjustment -= share * np.sum(whom.adjustment * y_q)
        for part in whom.parts:
            means.append(part_mean(part, y_p, y_q, within := own.take(part.rows), whom.is_whole))
            shares.append(share * part.share)
            sizes.append(within.total(0, part.p.masses))
    values, totals, allowances, notes, doubts = zip(*means, strict=True)
    value = float(np.dot(shares, values))
    moves = shares @ (np.array(totals) + (np.array(values) - value)[:, None] * sizes)
    allowance = np.square(shares) @ allowances
    return Mean(float(value + adjustment), moves, allowance, sum(notes, ()), sum(doubts, ()))
