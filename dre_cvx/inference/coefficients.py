"""Standard errors, intervals and p-values for δ."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

from .._utils import Array, Displayed, Frozen, Indices, Table, scatter, with_progress
from ..errors import DataWarning, warn
from ..libraries import pd
from ..problems import Problem
from ..results import Solution, unmatched
from ..storage import stored
from ..tuning import ROWS_A_COEFFICIENT
from .estimates import SHRUNKEN, critical_value, shown
from .influence import Influence, require_solution
from .sampling import Sampling, Survey

_UNSEEN = 1e-6  # relative: a contrast's part along a null direction that is rounding
_CONSTANT = 1e-11  # a variance, in squared spreads
_COLLINEAR = 1e-10  # an eigenvalue, over the largest
_MOST_STEPS, _SETTLED = 500, 1e-4


@stored
class Coefficient(NamedTuple):
    estimate: float
    standard_error: float
    low: float
    high: float
    pvalue: float
    qvalue: float
    note: str


@dataclass(frozen=True, repr=False, eq=False)
class CoefficientTable(Frozen, Displayed, Mapping[str, Coefficient]):
    """The result of `coefficient_table`: by feature name, a row with these attributes. See also `to_frame`.

    Attributes
    ----------
    estimate, standard_error, low, high : float
    pvalue : float
        Two-sided, for a coefficient of 0.
    qvalue : float
        Benjamini and Hochberg's. Taking the rows with ``qvalue <= α`` holds the false discovery rate at α.
    note : str
        "against" a category's baseline level, "baseline", "free" if the data do not determine it, or empty.
    """

    _rows: dict[str, Coefficient]
    level: float
    notes: tuple[str, ...]
    _lead: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> Coefficient:
        return self._rows[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def to_frame(self) -> Any:
        """The table as a pandas frame, indexed by feature."""
        return pd.DataFrame(self.values(), index=pd.Index(list(self), name="feature"))

    def _blocks(self) -> list[str | Table]:
        names, cut = list(self), []
        if len(names) > (limit := 2 * Table.limit):
            names.sort(key=lambda name: np.nan_to_num(self[name].pvalue, nan=2))
            cut = ["Those have the least p-values; .to_frame() has them all."]
        rows = [[name, *self[name][:4], *map(shown, self[name][4:6]), self[name].note] for name in names]
        rows = [["" if str(cell) == "nan" and k else cell for k, cell in enumerate(row)] for row in rows]
        header = ["feature", "estimate", "standard error", "from", "to", "p-value", "q-value", ""]
        title = f"Coefficients with {100 * self.level:g}% intervals"
        return [*self._lead, title, Table(header, rows, limit), *cut, *self.notes]


def standard_errors(
    solution: Solution,
    *,
    clusters_p: Any = None,
    clusters_q: Any = None,
    strata_p: Any = None,
    strata_q: Any = None,
) -> Array:
    """The sandwich standard error of each coefficient, for any problem under a built-in penalty or none. ::

        cov(δ) = H⁻¹ (V_p + V_q) H⁻¹

    H is the objective's curvature, and V the variance that each sample gives its gradient. Under a given ν they allow
    for the noise in the threshold. Where ``nu="auto"`` trims just the rows beyond the
    denominator, their number adds none.

    Parameters
    ----------
    solution : Solution
    clusters_p, clusters_q, strata_p, strata_q : array_like or str, optional
        Each row's cluster, or primary sampling unit, and its stratum: as labels, or as the name of a category or of
        a column that `fit` was told to ignore. V is then the variance of the clusters' totals within strata, as if
        they were drawn with replacement. A cluster that both samples have, in one stratum, ties them together.

    Returns
    -------
    ndarray of shape (d,)
        For a category's level, that of its difference from the levels' mean. Infinite for a coefficient that the data
        leave free. Under L1, `GroupL1` or a ridge that `fit` added, those of the debiased estimates in
        `coefficient_table`.

    Warns
    -----
    DataWarning
        Where the normal approximation is poor. If a trimmed fit has δ = 0, the errors are NaN.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.standard_errors(dre.fit([0] * 250 + [1] * 750, [0, 1] * 500, nu=1)).round(3)  # of a log odds ratio
    array([0.097])
    """
    fit = _Normal(solution, Survey(clusters_p, clusters_q, strata_p, strata_q), "standard_errors")
    contrasts = np.eye(len(solution.delta))
    for levels in fit.categories:
        contrasts[np.ix_(levels, levels)] -= 1 / len(levels)
    return fit.errors(contrasts)


def coefficient_table(
    solution: Solution,
    level: float = 0.95,
    *,
    clusters_p: Any = None,
    clusters_q: Any = None,
    strata_p: Any = None,
    strata_q: Any = None,
) -> CoefficientTable:
    """Each coefficient by name, with its standard error, interval, p-value and q-value.

    A category's levels are given against its commonest one. Under L1 or `GroupL1` the estimates are debiased, ::

        δ + Θ·gradient(δ),    Θ ≈ H⁻¹

    so that they are near normal about the true δ even with more columns than rows, if that δ is sparse.

    Parameters
    ----------
    solution : Solution
    level : float, default 0.95
    clusters_p, clusters_q, strata_p, strata_q : array_like or str, optional
        As for `standard_errors`.

    Returns
    -------
    CoefficientTable

    Examples
    --------
    >>> import dre_cvx as dre
    >>> tables = ({"plan": ["basic"] * k + ["plus"] * (1000 - k)} for k in (250, 600))
    >>> row = dre.coefficient_table(dre.fit(*tables))["plan=plus"]
    >>> round(row.estimate, 3), round(row.standard_error, 3), row.note
    (1.504, 0.098, 'against plan=basic')
    """
    fit = _Normal(solution, Survey(clusters_p, clusters_q, strata_p, strata_q), "coefficient_table")
    names, freedom = solution.problem.feature_names, fit.influence.sampling.freedom
    z = critical_value(level, freedom)
    contrasts, notes = np.eye(len(names)), np.full(len(names), "", dtype=object)
    for levels in fit.categories:
        contrasts[levels, levels[0]] -= 1
        notes[levels], notes[levels[0]] = f"against {names[levels[0]]}", "baseline"
    estimates, errors = contrasts @ fit.estimate, fit.errors(contrasts)
    notes[np.isinf(errors)] = "free"
    tested = (errors > 0) & np.isfinite(errors)
    pvalues, qvalues = np.full((2, len(names)), np.nan)
    pvalues[tested] = 2 * scipy.special.stdtr(freedom, -np.abs(estimates[tested]) / errors[tested])
    qvalues[tested] = scipy.stats.false_discovery_control(pvalues[tested])
    ends = estimates - z * errors, estimates + z * errors
    cells = np.column_stack([estimates, errors, *ends, pvalues, qvalues]).tolist()
    rows = {name: Coefficient._make([*cells[k], notes[k]]) for k, name in enumerate(names)}
    return CoefficientTable(rows, level, tuple(fit.notes), tuple(unmatched(solution.groups)))


class _Normal:
    """The `estimate` of δ is about normal, and moves by `inverse` times the gradient's noise."""

    def __init__(self, solution: Solution, survey: Survey, caller: str) -> None:
        require_solution(solution, caller)
        self.influence = at = Influence(solution, Sampling.of(solution.problem, survey))
        self.categories, self.notes = _categories(solution.problem), at.doubts()
        for doubt in self.notes:
            warn(doubt, DataWarning)
        self.estimate, self.inverse, self.null = solution.delta, at.root @ at.root.T, at.null
        if at.R.kinks.any():
            self.inverse, self.null = _debiasing(at, [levels[0] for levels in self.categories])
            self.notes.append("The estimates are debiased, which takes the true δ to be sparse.")
        elif at.undoes_ridge:
            self.notes.append("The estimates undo the ridge that dre.fit added, unlike solution.delta.")
        elif at.R.l2.any():
            self.notes.append(SHRUNKEN)
        if at.R.kinks.any() or at.undoes_ridge:
            self.estimate = self.estimate + self.inverse @ at.gradient

    def errors(self, contrasts: Array) -> Array:
        if self.influence.is_stuck:
            return np.full(len(contrasts), np.nan)
        moves, spread = contrasts @ self.inverse, self.influence.problem.spread
        errors = np.sqrt(np.einsum("ij,ij->i", moves @ self.influence.noise, moves).clip(0))
        null = self.null / np.abs(self.null * spread[:, None]).max(axis=0, initial=0)
        free = np.abs(contrasts @ null).max(axis=1, initial=0) > _UNSEEN * (np.abs(contrasts) @ (1 / spread))
        return np.where(free, np.inf, errors)


def _categories(problem: Problem) -> list[Indices]:
    """Each category's levels that carry weight, commonest first."""
    shares = problem.b @ problem.Q
    live = (levels[shares[levels] > 0] for levels in problem.design.categories)
    return [levels[np.argsort(-shares[levels], kind="stable")] for levels in live if len(levels)]


def _debiasing(at: Influence, baselines: list[int]) -> tuple[Array, Array]:
    """Θ ≈ H⁻¹, whose step Θ·gradient undoes a lasso; and the directions that it leaves free.

    docs/inference.md says why H is not the curvature at δ.
    """
    problem, delta, H = at.problem, at.solution.delta, at.smooth
    constant = H.diagonal() <= _CONSTANT * problem.spread**2
    used = ~constant & ~np.isin(range(len(delta)), baselines)
    block, rows = np.ix_(used, used), problem.q.effective_size(at.sides[0].u)
    if rows > ROWS_A_COEFFICIENT * used.sum() and delta.any() and at.edge and not at.has_atom:
        gradient, size = at.gradient[used], delta @ H @ delta
        growth = gradient @ np.linalg.lstsq(H[block], gradient)[0] + 2 * at.gradient @ delta
        H = H + np.sqrt(size / (size + max(growth, 0))) * (at.curvature - H)
    elif rows <= ROWS_A_COEFFICIENT * used.sum() and all(w.any() for w in at.weights):
        pairs, more = zip(problem.pair, at.weights, strict=False), problem.p.effective_size(at.weights[0]) - 1
        of_kept = sum(scatter(sample.rows, w, w @ sample.rows / w.sum()) for sample, w in pairs)
        H, rows = (rows * H + more * of_kept) / (rows + more), rows + more
    inverse = np.zeros_like(H)
    inverse[block] = approximate_inverse(H[block], rows) if used.any() else 0
    free = constant | used & (inverse.diagonal() == 0)
    return inverse, np.eye(len(used))[:, free]


def approximate_inverse(H: Array, rows: float) -> Array:
    """Row k is that of the exact inverse among column k and the few others that explain it, and 0 elsewhere.

    This is the nodewise regression of van de Geer, Bühlmann, Ritov and Dezeure (2014), which Kim, Liu and Kolar (2021)
    carry over to density ratios. The lassos only select: their shrinkage would leave a bias among correlated columns.
    A column that the others explain exactly gets a row of zeros.
    """
    scale, d = np.sqrt(H.diagonal()), len(H)
    C, inverse = H / np.outer(scale, scale), np.zeros_like(H)
    values = np.linalg.eigvalsh(C)
    if rows > ROWS_A_COEFFICIENT * d and values[0] > 1e-6:
        return np.linalg.inv(C) / np.outer(scale, scale)
    for k, chosen in enumerate(_neighbours(C, 1 / values[-1], np.sqrt(2 * np.log(d) / rows))):
        unit, block = np.flatnonzero(chosen) == k, C[np.ix_(chosen, chosen)]
        row = np.linalg.lstsq(block, unit, rcond=_COLLINEAR)[0]
        inverse[k, chosen] = row if np.allclose(block @ row, unit, atol=1e-4) else 0
    return inverse / np.outer(scale, scale)


def _neighbours(C: Array, rate: float, kink: float) -> Array:
    """Row k marks k and what a lasso of it on the others selects. They share C, so they step together."""
    residuals = ahead = np.eye(len(C))
    for step in with_progress(range(_MOST_STEPS), "debiasing"):
        moved = ahead - rate * ahead @ C
        moved -= moved.clip(-rate * kink, rate * kink)
        np.fill_diagonal(moved, 1)
        if np.abs(moved - residuals).max() < _SETTLED:
            break
        residuals, ahead = moved, moved + step / (step + 3) * (moved - residuals)
    return moved != 0
