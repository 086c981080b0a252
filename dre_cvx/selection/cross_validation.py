"""Choose λ, and among sets of features, by the held-out trimmed objective."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any, cast

import numpy as np

from .._utils import Array, Indices, Mask, SparseRows, with_progress
from ..errors import DREError, NotCertifiedError, UnboundedError
from ..methods import Options, Status
from ..methods.structured import structured
from ..penalties import L2, Separable, Sum, Tunable
from ..problems import Problem, TrimmedProblem
from ..results import CVCurve
from ..solving import certified, lambda_grid, with_lambda
from ..tuning import LAMBDAS, PATIENCE, SAMPLED
from .regions import AnyProblem

_ROUGH = 1e-3  # a gradient, in spreads, that is far below a fold's noise
_DIGITS = 9  # of a row's key that are not rounding


def pilot(problem: AnyProblem) -> AnyProblem:
    """The problem under a rule-of-thumb penalty of its own kind, for a fit that has a maximiser without tuning."""
    d, sd = len(problem.spread), deviations(problem)
    noise = 1 / problem.p.effective_size() + 1 / problem.q.effective_size()
    l1 = kinks_of(problem) * sd * np.sqrt(noise * np.log(2 * d))
    l2 = sd**2 * noise * (1 if l1.any() else d) / 2
    if problem.penalty is None or isinstance(problem.penalty, Tunable):
        return problem.replace(penalty=Separable(l1, l2) if l1.any() else L2(1.0, factors=l2))
    return problem.replace(penalty=Sum((Separable(l1, l2), problem.terms[0])))


def kinks_of(problem: Problem) -> Any:
    return isinstance(problem.penalty, Tunable) and problem.penalty.unit(problem.design.sources).kinks > 0


def deviations(problem: Problem) -> Array:
    """Each column's standard deviation in the denominator, which has no outliers to trim.

    A column of two values gets half their distance, so that every level is treated alike and rare ones shrink most.
    """
    live = problem.program.without_weightless_rows()
    coded, span = two_valued(live.P, live.Q)
    with np.errstate(over="ignore", invalid="ignore"):  # at a sentinel
        sd = np.where(coded | (live.Q.min(axis=0) == live.Q.max(axis=0)), span / 2, np.sqrt(live.q.variances))
    return np.where((span > 0) & np.isfinite(sd), sd, 1.0)


def two_valued(P: Array, Q: Array) -> tuple[Mask, Array]:
    """The columns that hold no other value than their least and their greatest; and the distance between those."""
    low, high = np.minimum(P.min(axis=0), Q.min(axis=0)), np.maximum(P.max(axis=0), Q.max(axis=0))
    coded = np.ones(len(low), dtype=bool)
    for X in (P, Q):
        if isinstance(X, SparseRows):
            values, columns = X.csr.data, X.csr.indices
            others = np.bincount(columns, (values != low[columns]) & (values != high[columns]), len(low))
            has_zeros = np.bincount(columns, minlength=len(low)) < len(X)
            coded &= (others == 0) & ~(has_zeros & (low * high != 0))
        else:
            coded &= ((low == X) | (high == X)).all(axis=0)
    return coded, high - low


def in_fixed_order(problem: TrimmedProblem) -> tuple[TrimmedProblem, list[Indices]]:
    """With its rows in an order that their values decide, whatever the rows' and the columns' own order or units."""
    sd, mean = deviations(problem), problem.b @ problem.Q
    columns = np.argsort(((problem.a @ problem.P - mean) / sd).round(_DIGITS), kind="stable")
    direction = np.random.default_rng(0).normal(size=len(sd))[np.argsort(columns)] / sd
    orders = []
    for X, masses in [(problem.P, problem.a), (problem.Q, problem.b)]:
        live = np.flatnonzero(masses)
        keys = (X @ direction - mean @ direction)[live].round(_DIGITS)
        orders.append(live[np.lexsort((masses[live], keys))])
    return problem.reordered(*orders), orders


def cross_validate(
    candidates: dict[str, TrimmedProblem], kept: Array, tune: bool, folds: int, seed: Any, show: bool
) -> CVCurve:
    """The `candidates` go from simple to flexible.

    Folds differ in their share of outliers, and one outlier too many breaks both a fit and its score. So each
    part of a split keeps as much as a pilot fit `kept` of its rows, rather than a common ν.
    """
    first, orders = in_fixed_order(next(iter(candidates.values())))
    problems, kept = list(candidates.values()), kept[orders[0]]
    dealt = splits(first, kept, folds, np.random.default_rng(seed))
    ladders = [_grid(p.reordered(*orders)) if tune else [getattr(p.penalty, "lam", 0.0)] for p in problems]
    grids = np.array(list(zip_longest(*ladders, fillvalue=np.nan))).T
    scores, train = np.full((*grids.shape, folds), np.nan), _on_kept_rows if len(problems) > 1 else part
    sets = with_progress(problems, "features", len(problems), show and len(problems) > 1)
    for problem, grid, table in zip(sets, ladders, scores, strict=True):
        ordered = problem.reordered(*orders)
        parts = ((train(ordered, 1 - p, 1 - q, kept), part(ordered, p, q, kept)) for p, q in dealt)
        _score_along(list(parts), grid if tune else None, table, np.log(first.q.size), show)

    means = scores.mean(axis=2)
    if np.isnan(means).all():
        raise DREError("No λ gave a maximiser on every fold. Use dre.L2('auto'), or more rows.")
    best = {c: int(np.nanargmax(row)) for c, row in enumerate(means) if not np.isnan(row).all()}
    top = max(best, key=lambda c: means[c, best[c]])
    leads = {c: scores[top, best[top]] - scores[c, k] for c, k in best.items()}
    # A more flexible kind of features has to win by more than the standard error of its lead.
    kinds = [each.design.basis and each.design.basis.formula for each in problems]
    kind = next(kinds[c] for c, lead in leads.items() if lead.mean() <= _error(lead))
    winner = max((c for c in best if kinds[c] == kind), key=lambda c: means[c, best[c]])
    return CVCurve(tuple(candidates), grids, means, _error(scores), (winner, best[winner]))


def _score_along(
    parts: Sequence[tuple[Problem, Problem]], grid: Any, table: Array, cap: float, show: bool
) -> None:
    """Fill a row of `table` for each λ, until the score has peaked. The rest stay NaN."""
    starts: list[Any] = [None] * len(parts)
    stops = [None] if grid is None else grid
    with suppress(NotCertifiedError, UnboundedError):  # a smaller λ is no better
        for k, lam in enumerate(with_progress(stops, "cross-validation", len(stops), show)):
            trains = (train if lam is None else with_lambda(train, lam) for train, _ in parts)
            starts = list(map(rough_fit, trains, starts))
            table[k] = [_held_out(test, delta, cap) for (_, test), delta in zip(parts, starts, strict=True)]
            means = table[: k + 1].mean(axis=1)
            # Until the last stretch of the grid, a narrow column may not have entered yet.
            if k - max(means.argmax(), len(stops) - LAMBDAS) >= PATIENCE and means[k] < means.max():
                return


def _held_out(test: Problem, delta: Array, cap: float) -> float:
    """The objective, with no log-ratio above `cap`. Rows beyond the denominator would reward any δ for its size."""
    scores = (side := test.program.sides[0]).at(delta)
    return side.scored(np.minimum(scores.own, scores.log_normaliser + cap), scores.reference).value


def rough_fit(problem: Problem, start: Array | None = None) -> Any:
    """δ for a fit that only informs a choice. The oracle is asked only if Newton's method does not converge."""
    options = Options(start=start, progress=False)
    if isinstance(problem.program.R, Separable):
        with np.errstate(all="ignore"):
            if (found := next(structured(problem.program, options, _ROUGH))).status is Status.CONVERGED:
                return found.delta
    return certified(problem, options=options).delta


def splits(problem: Problem, kept: Array, folds: int, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    """For each fold, the share of each numerator and denominator row that is in it."""
    p, q = _folds(kept, problem.p.counts, folds, rng), _folds(problem.b, problem.q.counts, folds, rng)
    return list(zip(p, q, strict=True))


def _folds(kept: Array, counts: Array, folds: int, rng: np.random.Generator) -> Array:
    """Deal the observations out at random, the kept ones first, so that every fold has some."""
    if counts @ (kept > 0) < folds:
        raise ValueError(f"folds={folds} needs that many untrimmed rows in each sample; use fewer.")
    if counts.max() > 1 and counts.sum() > SAMPLED:
        return rng.multinomial(counts.astype(int), np.full(folds, 1 / folds)).T / np.maximum(counts, 1)
    rows = rng.permutation(np.repeat(np.arange(len(counts)), counts.astype(int)))
    rows = rows[np.argsort(kept[rows] == 0, kind="stable")]
    dealt = [np.bincount(rows[k::folds], minlength=len(counts)) for k in range(folds)]
    return np.array(dealt) / np.maximum(counts, 1)


def part(problem: TrimmedProblem, p: Array, q: Array, kept: Array) -> TrimmedProblem:
    """The problem on these shares of its rows."""
    return problem.part(p, q).replace(nu=min(1.0, 1 - np.average(1 - kept, weights=problem.a * p)))


def _on_kept_rows(problem: TrimmedProblem, p: Array, q: Array, kept: Array) -> TrimmedProblem:
    """As `part`, with the pilot's trimming held fixed. A basis ties many scores, which makes trimming slow."""
    return problem.part(p * kept, q).replace(nu=1.0)


def _grid(problem: TrimmedProblem) -> Array:
    """`path`'s grid, continued for as long as the columns' scales differ, so that the narrowest gets its turn."""
    try:
        grid = lambda_grid(problem, LAMBDAS)
    except UnboundedError:
        raise
    except DREError:  # every λ gives δ = 0
        return np.geomspace(1, 0.01, LAMBDAS)
    if problem.design.is_on_one_scale:
        return grid
    unit = cast(Tunable, problem.penalty).unit(problem.design.sources)
    by_kink, by_curvature = unit.strengths(problem.spread)
    scales = by_kink if len(by_kink) else by_curvature
    step = grid[1] / grid[0]
    more = int(np.log(min(10 * scales.min() / scales.max(), 1)) / np.log(step))
    return grid[0] * step ** np.arange(LAMBDAS + more)


def _error(values: Array) -> Array:
    return values.std(axis=-1, ddof=1) / np.sqrt(values.shape[-1])
