"""Choose λ, and among sets of features, by the held-out trimmed objective."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any, cast

import numpy as np

from .._utils import Array, with_progress
from ..errors import DREError, NotCertifiedError, UnboundedError
from ..penalties import Separable, Sum, Tunable
from ..problems import Problem, TrimmedProblem
from ..results import CVCurve, Solution
from ..solvers import Options, Status
from ..solvers.structured import structured
from ..solving import certified, lambda_grid, with_lambda

_GRID = 16
_ROUGH = 1e-3  # a gradient, in spreads, that is far below a fold's noise
_PATIENCE = 3  # values of λ past the best so far


def pilot(problem: TrimmedProblem) -> TrimmedProblem:
    """The problem under a rule-of-thumb penalty of its own kind, for a first look at which rows are outliers."""
    d = len(problem.spread)
    noise = 1 / problem.effective_rows(problem.a, 0) + 1 / problem.effective_rows(
        problem.b, 1
    )  # in a difference of means
    sd = 1.5 * problem.spread
    kinked = isinstance(problem.penalty, Tunable) and problem.penalty.unit(problem.design.sources).kinks > 0
    l1 = kinked * sd * np.sqrt(noise * np.log(2 * d))
    ridge = Separable(l1, sd**2 * noise * (1 if l1.any() else d) / 4)
    own = problem.penalty is not None and not isinstance(problem.penalty, Tunable)
    penalty = Sum((ridge, problem.terms[0])) if own else ridge
    return problem.replace(penalty=penalty)


def cross_validate(
    candidates: Sequence[tuple[str, TrimmedProblem]],
    kept: Array,
    tune: bool,
    folds: int,
    seed: Any,
    show: bool,
) -> tuple[TrimmedProblem, CVCurve]:
    """Return the winning problem and the curve. `candidates` go from simple to flexible.

    Folds differ in their share of outliers, and one outlier too many breaks both a fit and its score. So each
    part of a split keeps its own share of the pilot fit's weights, `kept`, rather than a common ν.
    """
    labels, problems = zip(*candidates, strict=True)
    rng, first = np.random.default_rng(seed), problems[0]
    dealt = splits(first, kept, folds, rng)
    ladders = [_grid(p) if tune else np.array([getattr(p.penalty, "lam", 0.0)]) for p in problems]
    grids = np.array(list(zip_longest(*ladders, fillvalue=np.nan))).T
    scores = np.full((*grids.shape, folds), np.nan)
    for problem, grid, table in zip(problems, ladders, scores, strict=True):
        train = _on_kept_rows if len(problems) > 1 else part
        parts = [(train(problem, 1 - p, 1 - q, kept), part(problem, p, q, kept)) for p, q in dealt]
        _score_along(parts, grid if tune else None, table, np.log(first.counts[1].sum()), show)

    means = scores.mean(axis=2)
    if np.isnan(means).all():
        raise DREError("No λ gave a maximiser on every fold. Use dre.L2('auto'), or more rows.")
    best = {c: int(np.nanargmax(row)) for c, row in enumerate(means) if not np.isnan(row).all()}
    top = max(best, key=lambda c: means[c, best[c]])
    leads = {c: scores[top, best[top]] - scores[c, k] for c, k in best.items()}
    # A more flexible kind of features has to win by more than the standard error of its lead.
    kind = next(_kind(problems[c]) for c, lead in leads.items() if lead.mean() <= _error(lead))
    winner = max((c for c in best if _kind(problems[c]) is kind), key=lambda c: means[c, best[c]])
    curve = CVCurve(labels, grids, means, _error(scores), (winner, best[winner]))
    return (with_lambda(problems[winner], grids[curve.chosen]) if tune else problems[winner]), curve


def _score_along(
    parts: Sequence[tuple[Problem, Problem]], grid: Array | None, table: Array, cap: float, show: bool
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
            if k - max(means.argmax(), len(stops) - _GRID) >= _PATIENCE and means[k] < means.max():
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


def held_out_scores(solution: Solution, folds: int = 5) -> tuple[Array, Array]:
    """Each row's score under a fit to the other folds, in that fit's standard units on the denominator."""
    problem = cast(TrimmedProblem, solution.problem)
    fold_p, fold_q = (np.cumsum(masses > 0) % folds for masses in (problem.a, problem.b))
    p, q = np.zeros(len(fold_p)), np.zeros(len(fold_q))
    for k in range(folds):
        delta = rough_fit(_on_kept_rows(problem, fold_p != k, fold_q != k, solution.weights), solution.delta)
        top, bottom = problem.P @ delta, np.where(problem.b > 0, problem.Q @ delta, 0)
        centre = problem.b @ bottom
        unit = np.sqrt(problem.b @ (bottom - centre) ** 2) or 1.0
        p[fold_p == k], q[fold_q == k] = (
            (top[fold_p == k] - centre) / unit,
            (bottom[fold_q == k] - centre) / unit,
        )
    return p, q


def splits(problem: Problem, kept: Array, folds: int, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    """For each fold, the share of each numerator and denominator row that is in it."""
    p, q = problem.counts
    return list(zip(_folds(kept, p, folds, rng), _folds(problem.b, q, folds, rng), strict=True))


def _folds(kept: Array, counts: Array, folds: int, rng: np.random.Generator) -> Array:
    """Deal the observations out at random, the kept ones first, so that every fold has some."""
    if counts @ (kept > 0) < folds:
        raise ValueError(
            f"folds={folds} needs that many rows, not counting trimmed ones, in each sample; use fewer."
        )
    if counts.max() > 1:
        dealt = rng.multinomial(counts.astype(int), np.full(folds, 1 / folds)).T
        if not (dealt @ kept).all():
            raise ValueError(f"The weights count too few rows for folds={folds}; use fewer.")
        return dealt / np.maximum(counts, 1)
    live = rng.permutation(np.flatnonzero(counts))
    fold = np.full(len(counts), -1)
    fold[live[np.argsort(kept[live] == 0, kind="stable")]] = np.arange(len(live)) % folds
    return 1.0 * (fold == np.arange(folds)[:, None])


def part(problem: TrimmedProblem, p: Array, q: Array, kept: Array) -> TrimmedProblem:
    """The problem on these shares of its rows."""
    nu = 1.0 if problem.nu == 1 else min(1.0, float(kept @ p / (problem.a @ p)))
    return problem.on_rows(p, q).replace(nu=nu)


def _on_kept_rows(problem: TrimmedProblem, p: Array, q: Array, kept: Array) -> TrimmedProblem:
    """As `part`, with the pilot's trimming held fixed. A basis ties many scores, which makes trimming slow."""
    share = np.divide(kept, problem.a, out=np.zeros_like(kept), where=problem.a > 0)
    return problem.on_rows(p * share, q).replace(nu=1.0)


def _grid(problem: TrimmedProblem) -> Array:
    """`path`'s grid, continued for as long as the columns' scales differ, so that the narrowest gets its turn."""
    try:
        grid = lambda_grid(problem, _GRID)
    except UnboundedError:
        raise
    except DREError:  # every λ gives δ = 0
        return np.geomspace(1, 0.01, _GRID)
    basis = problem.design.basis
    if basis is not None and basis.nodes is None:  # splines and kernels are on one scale by design
        return grid
    unit = cast(Tunable, problem.penalty).unit(problem.design.sources)
    by_kink, by_curvature = unit.strengths(problem.spread)
    scales = by_kink if len(by_kink) else by_curvature
    step = grid[1] / grid[0]
    more = int(np.log(min(10 * scales.min() / scales.max(), 1)) / np.log(step))
    return grid[0] * step ** np.arange(_GRID + more)


def _kind(problem: TrimmedProblem) -> Any:
    return problem.design.basis and getattr(problem.design.basis.expand, "func", None)


def _error(values: Array) -> Array:
    return values.std(axis=-1, ddof=1) / np.sqrt(values.shape[-1])
