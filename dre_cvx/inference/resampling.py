"""Bootstrap intervals for δ and for the ratio."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from .._utils import Array, Displayed, Frozen, Mask, Table, as_count, counted, listing, tuned_for
from .._utils.parallel import monte_carlo
from ..errors import DataWarning, NotCertifiedError, NotCertifiedWarning, UnboundedError, warn
from ..losses import KL
from ..objective import Sample
from ..results import Solution, unmatched
from ..selection import on_shared_rows
from ..tables import WHICH_WEIGHTS, Region, log_share_ratios
from .estimates import SHRUNKEN, tail_share
from .influence import require_solution
from .sampling import Sampling, Survey

_BYTES_A_RUN = 32  # beside δ
_AT_ONCE = 5000  # rows
_THIN_TAIL = 0.04  # of the kept weight, within half a standard deviation of the threshold


@dataclass(frozen=True, repr=False, eq=False)
class Bootstrap(Frozen, Displayed):
    """Certified fits to resamples, from `bootstrap`. They give a `delta_interval` and a `ratio_interval`.

    Attributes
    ----------
    solution : Solution
        The fit to the samples themselves.
    delta : ndarray of shape (resamples, d)
        NaN where a resample has no maximiser: in the coefficients that run off, as when it loses a rare level, or else
        in all. Those count against both ends of an interval.
    failed : ndarray of bool
        The resamples whose fit could not be certified. They are NaN throughout.
    held, held_q : ndarray of bool
        The numerator's and the denominator's rows whose share was held fixed, as outliers.
    """

    solution: Solution
    delta: Array
    held: Mask
    _log_normalisers: Array  # minus the intercepts
    held_q: Mask
    failed: Mask
    _offsets: Array | None = None  # each resample's log π/ρ in every region
    _groups: tuple[Any, ...] = ()  # δ and minus the intercepts of the groups' own fits

    def delta_interval(self, level: float = 0.95) -> Array:
        """Percentile intervals for δ, of shape (d, 2)."""
        return _percentiles(self.delta, level)

    def ratio_interval(self, X: Any, level: float = 0.95) -> Array:
        """Pointwise percentile intervals for p(x)/q(x) at the rows of `X`, of shape (rows, 2)."""
        support, (encoded, rows) = self.solution.support, self.solution.problem.read(X)
        places, logs = support.places(encoded, rows), np.zeros((len(rows), 2))
        offsets = log_share_ratios(support.shares)[None] if self._offsets is None else self._offsets
        every = [(self.delta, self._log_normalisers), *self._groups]
        for k in np.unique(places):
            fit = self.solution.fits[k]
            for part in np.array_split(np.flatnonzero(places == k), np.sum(places == k) // _AT_ONCE + 1):
                found = np.zeros((len(part), len(self.delta)))
                if fit is not None:
                    own, (delta, shift) = encoded[part] - fit.problem.origin if k else rows[part], every[k]
                    found = fit.problem.divergence.log_ratio(own @ np.nan_to_num(delta).T - shift)
                    found[abs(own) @ (1.0 * np.isnan(delta).T) > 0] = np.nan
                logs[part] = _percentiles((found + offsets[:, k]).T, level)
        with np.errstate(over="ignore"):
            return np.exp(logs)

    def _blocks(self) -> list[str | Table]:
        problem = self.solution.problem
        rows = list(zip(problem.feature_names, self.solution.delta, *self.delta_interval().T, strict=True))
        title = f"95% bootstrap intervals from {len(self.delta)} resamples"
        notes = [SHRUNKEN] * (problem.penalty is not None)
        if count := self.held.sum() + self.held_q.sum():
            notes.append(f"The share of {counted(count, 'trimmed row')} was held fixed, as for outliers.")
        return [*unmatched(self.solution.groups), title, Table(["feature", "δ", "from", "to"], rows), *notes]


def bootstrap(
    solution: Solution,
    resamples: int = 500,
    *,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = True,
    clusters_p: Any = None,
    clusters_q: Any = None,
    strata_p: Any = None,
    strata_q: Any = None,
) -> Bootstrap:
    """Refit on resampled rows, with the shares or thresholds, λ and the features held as they are.

    A plain resample has more or fewer outliers than the 1 − ν that gets trimmed, and one too many ruins the
    fit. So trimmed rows that stand apart from the kept ones keep their share. Where the threshold cuts through the
    bulk, as with a truncated denominator, the noise in it is counted.

    Parameters
    ----------
    solution : Solution
        Of any problem, under any penalty.
    resamples : int, default 500
    clusters_p, clusters_q, strata_p, strata_q : array_like or str, optional
        As for `standard_errors`.
    seed : int, default 0
    n_jobs : int, optional
        Workers, as in joblib. The result does not depend on their number.
    progress : bool, default True

    Returns
    -------
    Bootstrap

    Notes
    -----
    Rows or clusters are drawn with their sample weights; under ``frequency_weights=True``, the observations that the
    rows count are. Each of `Solution.groups` is fitted again, and its shares move too. The intervals describe sampling
    noise around what this ν and penalty estimate, not the bias of a wrong ν, model or penalty.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> data = dre.datasets.outlier_setting(n=500)
    >>> intervals = dre.bootstrap(dre.fit(data.X_p, data.X_q, nu=0.8), resamples=100)
    >>> intervals.delta_interval().shape, intervals.ratio_interval([0, 1, 2]).shape
    ((1, 2), (3, 2))
    """
    require_solution(solution, "bootstrap")
    if solution.problem.may_be_counted:
        warn(f"These intervals would be narrower if the weights were counts. {WHICH_WEIGHTS}", DataWarning)
    runs = as_count(resamples, "resamples", least=2)
    solution.problem.program.require_room(runs, len(solution.delta) + _BYTES_A_RUN // 8, "fewer resamples")
    sampling = Sampling.of(solution.problem, Survey(clusters_p, clusters_q, strata_p, strata_q))
    held = _outliers(solution, 0), _outliers(solution, 1)
    task = partial(_resample, solution, sampling, held)
    with tuned_for(solution.problem.program.entries):  # once, and not for each fit
        draws = monte_carlo(task, runs, seed, n_jobs, "bootstrap", progress)
    offsets, *fits = map(np.array, zip(*draws, strict=True))
    (delta, log_normalisers), *groups = ((each[:, 2:], each[:, 1]) for each in fits)
    failed = fits[0][:, 0] > 0
    if (lost := np.isnan(delta[~failed])).any():
        names = listing([solution.problem.feature_names[k] for k in np.flatnonzero(lost.any(axis=0))])
        said = f"{lost.any(axis=1).sum()} of {runs} resamples have no maximiser, which widens the intervals"
        warn(f"{said} of {names}. Merge rare levels, or add or raise an L2 penalty.", DataWarning)
    if failed.any():
        said = f"{failed.sum()} of {runs} resamples could not be certified, which widens every interval."
        warn(said, NotCertifiedWarning)
    return Bootstrap(solution, delta, held[0], log_normalisers, held[1], failed, offsets, tuple(groups))


def _resample(
    solution: Solution, sampling: Sampling, held: tuple[Mask, Mask], rng: np.random.Generator
) -> list[Array]:
    """The regions' log π/ρ, and then each one's fit."""
    times, support = sampling.resampled(rng), solution.support
    fits = [_refit(solution, list(map(_reweighted, solution.problem.pair, times, held)))]
    shares = support.shares
    for k, (group, fit) in enumerate(zip(support.left_out, solution.fits[1:], strict=True), 1):
        own = [each[rows] for each, rows in zip(times, group.rows, strict=True)]
        fits.append(_refit(fit, list(map(_reweighted, fit.problem.pair, own))) if fit else np.zeros(2))
        given = [each.masses[rows] for each, rows in zip(solution.problem.given, group.rows, strict=True)]
        shares[k] *= [w @ drawn / w.sum() if w.any() else 1 for w, drawn in zip(given, own, strict=True)]
    shares[0] *= [solution.problem.undecayed[k].masses @ times[k] or 1 for k in (0, 1)]
    return [log_share_ratios(shares / shares.sum(axis=0)), *fits]


def _reweighted(sample: Sample, times: Array, held: Any = False) -> Array:
    """The `held` rows keep their total mass, and so do the others."""
    masses, held = sample.masses.copy(), np.broadcast_to(held, len(times))
    for rows in (held, ~held):
        if total := masses[rows] @ times[rows]:
            masses[rows] *= times[rows] * (masses[rows].sum() / total)
    return masses


def _outliers(solution: Solution, side: int) -> Mask:
    """The rows that a share trims and that are a population of their own, rather than the top of the kept one."""
    weights = solution.weights_q if side else solution.weights
    trimmed = (solution.trimmed_q if side else solution.trimmed) & (solution.problem.pair[side].masses > 0)
    if not trimmed.any() or solution.problem.rules[side].t0 is not None:
        return np.zeros_like(trimmed)
    at = solution.problem.program.sides[side].at(solution.delta)
    scores, w = at.own, weights / weights.sum()
    sd = np.sqrt(w @ (scores - w @ scores) ** 2)
    tail_has_run_out = w @ (scores > at.threshold - sd / 2) < _THIN_TAIL
    if tail_has_run_out or solution.nu_curve is not None:  # an automatic ν follows the rows, not their share
        return trimmed
    ladder = np.sort(np.append(scores[trimmed], at.threshold))
    gaps = np.flatnonzero(np.diff(ladder) > sd)
    return trimmed & (scores > (ladder[gaps[0]] if len(gaps) else np.inf))


def _refit(solution: Solution, masses: list[Array]) -> Array:
    """Whether it failed, minus the intercept, and δ, under a resample's masses."""
    problem, start = solution.problem, solution.delta
    drawn = problem.reweighted(*masses)
    for k, towards in problem.design.unanswered:
        drawn = drawn.changed(p=replace(drawn.p, rows=drawn.P + (drawn.q.mean - problem.q.mean)[k] * towards))
    try:
        shared, fit = on_shared_rows(drawn, problem.divergence == KL(), start)
    except NotCertifiedError:
        return np.append(1, np.full(len(start) + 1, np.nan))
    if isinstance(fit, UnboundedError):
        return np.append(0, np.full(len(start) + 1, np.nan))
    delta, lost, support = fit.delta.copy(), np.zeros(len(start), dtype=bool), shared.support
    for face in support.left_out:
        lost[cast(Region, face.region).columns] = True
    log_normaliser = np.log(support.shares[0, 1]) - fit.intercept
    if problem.penalty is None and problem.constraints is None:
        # Only the differences between levels mean anything, so line up those that remain.
        for levels in problem.design.categories:
            lost[levels] |= (shared.b @ problem.Q[:, levels] == 0) & (problem.b @ problem.Q[:, levels] > 0)
            if len(remaining := levels[shared.b @ problem.Q[:, levels] > 0]):
                shift = np.mean((start - delta)[remaining])
                delta[remaining] += shift
                log_normaliser += shift
    return np.r_[0, log_normaliser, np.where(lost, np.nan, delta)]


def _percentiles(draws: Array, level: float) -> Array:
    tail = tail_share(level)
    if tail * (len(draws) + 1) < 0.5:
        warn(f"{len(draws)} resamples are too few for level={level}; this is just their range.", DataWarning)
    rank = max(round(tail * (len(draws) + 1)) - 1, 0)
    # A resample with no maximiser counts as the most extreme at either end.
    low, high = (np.sort(np.where(np.isnan(draws), end, draws), axis=0) for end in (-np.inf, np.inf))
    return np.column_stack([low[rank], high[-1 - rank]])
