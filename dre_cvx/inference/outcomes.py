"""The ratio as a weight: the final weights, and the means of outcomes under them."""

from typing import Any, Literal

import numpy as np

from .._utils import Array
from ..errors import DataWarning, warn
from ..results import Solution, percent, unmatched
from ..tables import Reason, read_outcome
from .estimates import Estimate
from .means import NOISE, Mean, stratum_mean
from .population import Population, population_of

Whom = Literal["matched", "kept"] | None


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
    if whom.is_whole and not own_terms and not whom.is_balanced(problem):
        warn(
            "No weights can balance every feature, so these only come near; see solution.groups.", DataWarning
        )
    if index is None:
        return len(u) * u
    import pandas as pd

    return pd.Series(len(u) * u, index=index, name="weight")


def reweighted_mean(solution: Solution, y_q: Any, *, population: Whom = None) -> Estimate:
    """What the mean of an outcome, seen only in the denominator, would be in the numerator: Σ u_j y_j.

    The standard error allows for the weights being estimated, and for the numerator being a sample. At ν = 1, if β and
    e are the slope and the residuals of y on the features under u, its square is about ::

        Σ u_j² e_j² + βᵀ Cov(p) β / n_p

    After ``nu="auto"``, a regression corrects it if the weights leave a column's shape unbalanced enough to matter.

    Parameters
    ----------
    solution : Solution
    y_q : array_like or Series of shape (n_q,)
    population : {"matched", "kept"}, optional
        As for `balancing_weights`.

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
    return _estimate(solution, population, "reweighted_mean", None, y_q)


def effect(solution: Solution, y_p: Any, y_q: Any, *, population: Whom = None) -> Estimate:
    """The numerator's mean outcome less its `reweighted_mean`: Σ w_i y_i / Σ w_i − Σ u_j y_j.

    With the treated as the numerator, this is the average effect on the treated, provided that the features hold all
    that confounds it. The standard error allows for both samples, and for the weights being estimated.

    Parameters
    ----------
    solution : Solution
    y_p, y_q : array_like or Series of shapes (n_p,) and (n_q,)
    population : {"matched", "kept"}, optional
        As for `balancing_weights`.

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
    if isinstance(solution, Solution) and solution.problem.design.exact_target:
        raise ValueError(
            "Margins have no rows to hold y_p. Take dre.reweighted_mean from the target's own mean."
        )
    return _estimate(solution, population, "effect", y_p, y_q)


def _estimate(solution: Solution, population: Whom, caller: str, y_p: Any, y_q: Any) -> Estimate:
    whom = population_of(solution, population, caller)
    y_p, y_q = (_read(y_p, solution, whom, 0) if caller == "effect" else None), _read(y_q, solution, whom, 1)
    found, notes = _mean(whom, y_p, y_q, caller), []
    for doubt in found.doubts:
        warn(doubt, DataWarning)
    given, kept = solution.problem.given[0].masses, percent(solution.kept)
    faded = float(given @ solution.support.mask(0, len(given), Reason.FADED)) * whom.is_whole
    if faded:
        notes.append(
            f"It leaves out the {percent(faded)} of the numerator to which decay=True left no weight."
        )
    is_trimmed = solution.kept < (1 - solution.unmatched) * (1 - faded) - 1e-9
    if is_trimmed and not whom.is_whole:
        notes.append(f"It is about the {kept} of the numerator that was kept; see solution.set_aside.")
    elif is_trimmed:
        other = _mean(population_of(solution, "kept", caller), y_p, y_q, caller)
        if not abs(other.value - found.value) <= NOISE * np.sqrt(other.variance) + 1e-9 * abs(found.value):
            notes.append(
                f"It includes the rows that δ leaves out. For the {kept} that were kept it would be {other.value:.4g}; "
                "if the others are errors, pass population='kept'."
            )
    said = tuple(dict.fromkeys([*notes, *found.doubts, *found.notes]))
    title, lead = caller.replace("_", " ").capitalize(), tuple(unmatched(solution.groups))
    return Estimate(found.value, found.variance**0.5, said, title, unmatched=solution.unmatched, _lead=lead)


def _mean(whom: Population, y_p: Array | None, y_q: Array, caller: str) -> Mean:
    """Σ π_k m_k over the strata. The shares π are estimates too."""
    parts = [stratum_mean(stratum, y_p, y_q, caller, whom.is_whole) for stratum in whom.strata]
    shares, sizes = np.transpose([(stratum.share, stratum.p.effective_size()) for stratum in whom.strata])
    values, variances = np.transpose([(part.value, part.variance) for part in parts])
    variance = shares**2 @ (variances + (values - shares @ values) ** 2 / sizes)
    value = shares @ values + np.sum(whom.adjustment * y_q) * (1 if y_p is None else -1)
    notes = [note for part in parts for note in part.notes]
    return Mean(float(value), float(variance), notes, [doubt for part in parts for doubt in part.doubts])


def _read(y: Any, solution: Solution, whom: Population, sample: int) -> Array:
    """Only the rows of the population, and of δ's fit in the denominator, need an outcome."""
    needed = np.abs(whom.masses(sample)) + (solution.problem.b if sample else 0)
    return read_outcome(y, solution.problem.design.indexes[sample], needed, "pq"[sample])
