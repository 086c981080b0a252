"""What is shown of a solution: its report, and the summary of what the fit did to the samples."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import rel_entr

from .._utils import Array, Displayed, Frozen, Indices, Table, counted, listing
from . import words
from .answer import Answer
from .explanations import why_zero
from .groups import Group, Groups
from .words import percent

_LISTED, _NAMED = 8, 5  # rows, and columns
_VISIBLE_WEIGHT = 1e-6  # less is a solver's noise
_CONSTANT = 1e-12  # a standard deviation, in spreads, that is rounding


@dataclass(frozen=True, repr=False, eq=False)
class FitSummary(Frozen, Displayed):
    """The result of `Solution.summary`.

    Attributes
    ----------
    coefficients : dict
        δ by feature name.
    balance_before, balance_after : dict
        By feature name, the numerator's mean minus the denominator's, in the denominator's standard deviations:
        for the tables as given, and for the kept rows and the matched groups against the reweighted denominator.
    trimmed_index, trimmed_index_q : array or pandas Index
    effective_sample_size : float
        1/Σu² for the reweighted denominator: how many equally weighted rows it is worth.
    divergence : float
        KL(p‖q) under the fitted ratio, groups included.
    carried_by : dict
        Each source column's part of that, largest first. The parts add up to it.
    """

    coefficients: dict[str, float]
    balance_before: dict[str, float]
    balance_after: dict[str, float]
    trimmed_index: np.ndarray
    effective_sample_size: float
    _opening: tuple[str | Table, ...]
    _closing: tuple[str, ...]
    trimmed_index_q: Any = ()
    _order: Indices | None = None
    divergence: float = np.nan
    carried_by: dict[str, float] | None = None

    def _blocks(self) -> list[str | Table]:
        rows = [
            [name, value, f"{self.balance_before[name]:+z.3f}", f"{self.balance_after[name]:+z.3f}"]
            for name, value in self.coefficients.items()
        ]
        header = ["feature", "δ", "mean difference before (sd)", "after"]
        return [*self._opening, _by_feature(header, rows, self._order, limit=40), *self._closing]


def _by_feature(header: list[str], rows: Sequence[Any], order: Indices | None, limit: int) -> Table:
    """If some rows are cut, the others come in this `order`."""
    if order is None or len(rows) <= limit:
        return Table(header, rows, limit)
    return Table(header, [rows[k] for k in order], limit, "They matter less; .coefficients has them all.")


def notes(solution: Answer) -> tuple[str, ...]:
    problem = solution.problem
    found = [
        *words.on_tables(problem),
        *words.on_left_out(problem.support),
        *words.on_decisions(solution.decisions),
        *words.on_constant_columns(problem),
    ]
    given_up = 2 - solution.weights.sum() - solution.weights_q.sum()
    if solution.certificate.ok and not solution.delta.any():
        is_whole = solution.support.shares[0, 1] == 1
        found.append(why_zero(problem) if is_whole else "δ = 0, so the ratio is flat within the bulk.")
    elif problem.rules[0].t0 is not None and given_up < _VISIBLE_WEIGHT:
        found.append("No row exceeds t0, so this is the untrimmed fit. A lower t0 would trim.")
    return tuple(found)


def report(solution: Answer) -> list[str | Table]:
    """The verdict, the coefficients and the rows left out."""
    table = _by_feature(["feature", "δ"], [*solution.coefficients.items()], _order(solution), Table.limit)
    return [*_verdict(solution), table, *_rows(solution)]


def summarise(solution: Answer) -> FitSummary:
    problem, q = solution.problem, solution.problem.given[1]
    before, after = (dict(zip(problem.feature_names, row, strict=True)) for row in balance(solution).tolist())
    size, parts = q.effective_size(reweighted(solution)[1]), _divergence_by_column(solution.groups)
    worth = f"worth {size:.1f} of its {counted(q.size)} (effective sample size)"
    said = [*notes(solution), *words.concerns(problem, solution.delta, solution.certificate)]
    said.append(f"The reweighted denominator is {worth}.")
    return FitSummary(
        solution.coefficients,
        before,
        after,
        solution.trimmed_index,
        size,
        (*_verdict(solution), *_shift(solution, parts), *_rows(solution), *dict.fromkeys(said)),
        (stated(solution),),
        solution.trimmed_index_q,
        _order(solution),
        sum(parts.values()),
        parts,
    )


def balance(solution: Answer) -> Array:
    """Two rows: each feature's difference of means before and after reweighting, in the denominator's sd."""
    (p, q), (kept, u), spread = solution.problem.given, reweighted(solution), solution.problem.spread
    with np.errstate(over="ignore", invalid="ignore"):  # at a sentinel
        sd = np.sqrt(q.variances)
    sd = np.where(sd > _CONSTANT * spread, sd, spread)
    return np.array([p.mean - q.mean, kept @ p.rows - u @ q.rows]) / np.where(sd < np.inf, sd, np.nan)


def reweighted(solution: Answer) -> tuple[Array, Array]:
    """The weights of the kept and matched numerator rows, and the denominator's under the ratio."""
    a, b = (each.masses for each in solution.problem.given)
    kept, u = np.zeros(len(a)), np.zeros(len(b))
    for group in (group for group in solution.groups if group.matched and group.share_p):
        p, q = (slice(None), slice(None)) if group.solution is solution else (group.rows_p, group.rows_q)
        top, bottom, share = a[p], b[q], group.share_p / (1 - solution.unmatched)
        if fit := group.solution:
            top, bottom = fit.problem.support.undecayed(fit.weights, 0), fit.problem.tilted(fit.delta).u
        kept[p] += share * top / (top.sum() or np.nan)
        u[q] += share * bottom / bottom.sum()
    return kept, u


def stated(solution: Answer) -> str:
    how = f"{solution.method} with {solution.solver}" if solution.solver else solution.method
    value = f"Objective {solution.objective:.6g}, threshold {solution.threshold:.4g}"
    return f"{solution.problem!r}, method {how}. {value}."


def _verdict(solution: Answer) -> list[str]:
    return [*words.unmatched(solution.groups), f"Density ratio p/q, {solution.certificate.verdict}"]


def _rows(solution: Answer) -> list[str | Table]:
    regions = [[g.name, percent(g.share_p), percent(g.share_q), g.ratio, _within(g)] for g in solution.groups]
    table = Table(["region", "numerator", "denominator", "ratio", "within it"], regions)
    return [table, _trimming(solution)] if len(regions) > 1 else [_trimming(solution)]


def _within(group: Group) -> str:
    if group.solution is not None:
        return "a certified fit" if group.certificate.ok else "a fit that is not certified"
    return "flat" if group.matched or not group.share_p else "unmatched"


def _trimming(solution: Answer) -> str:
    if solution.problem.design.exact_target:
        return "Margins have no rows to trim."
    rows, tied = solution.trimmed_index, solution.certificate.on
    cut = np.sum(solution.problem.a[tied] - solution.weights[tied])
    verb = "Left out" if solution.problem.support.mask(0, len(solution.weights)).any() else "Trimmed"
    text = f"{verb} {_counted(rows, len(solution.weights), 'numerator')}."
    if len(rows):
        text += f" δ rests on {percent(solution.kept)} of the numerator."
    if cut > _VISIBLE_WEIGHT:
        text += f" Rows on the threshold ({len(tied)}) give up {100 * cut:.3g}% of the total weight"
        text += "; other ways to share that may be as good." if len(tied) > len(solution.delta) + 1 else "."
    if (threshold := solution.threshold_q) is not None:
        which = _counted(solution.trimmed_index_q, len(solution.weights_q), "denominator")
        text += f" At the threshold {threshold:.4g} on q/p, trimmed {which}."
    return text


def _counted(rows: Any, total: int, sample: str) -> str:
    some = listing(rows, _LISTED) + ", all in solution.set_aside" * (len(rows) > _LISTED)
    return f"{len(rows)} of {counted(total, f'{sample} row')}" + f": {some}" * bool(some)


def _divergence_by_feature(fit: Answer) -> Array:
    """KL(p‖q) in proportion to δ_k times the move in feature k's mean; those add up to KL(p‖q) + KL(q‖p)."""
    u, b = fit.problem.tilted(fit.delta).u, fit.problem.undecayed[1].masses
    parts = fit.delta * ((u - b) @ fit.problem.Q)
    return parts * rel_entr(u, b).sum() / parts.sum() if parts.sum() > 0 else 0 * fit.delta


def _order(solution: Answer) -> Indices:
    return np.argsort(-np.abs(_divergence_by_feature(solution)), kind="stable")


def _divergence_by_column(groups: Groups) -> dict[str, float]:
    """KL(p‖q) = KL(π‖ρ) + Σ π_k KL(p_k‖q_k) over the matched numerator, by column and largest first.

    KL(π‖ρ) is split by the chain rule: each group in turn against the regions that are left.
    """
    parts = Counter[str]()
    p = np.array([group.share_p * group.matched for group in groups])
    p, q = p / p.sum(), np.array([group.share_q for group in groups])
    for k, group in enumerate(groups):
        if k and group.share_q:
            split_p, split_q = (np.array([w[k], w[0] + w[k + 1 :].sum()]) for w in (p, q))
            expected = split_q / split_q.sum() * split_p.sum()
            parts[group.column or "the score"] += rel_entr(split_p, expected).sum()
        if fit := group.solution:
            for source, part in zip(fit.design.sources.values(), _divergence_by_feature(fit), strict=True):
                parts[source] += p[k] * part
    return {name: float(part) for name, part in parts.most_common() if part}


def _shift(solution: Answer, parts: dict[str, float]) -> list[str]:
    """How large the fitted shift is, and which columns carry it."""
    problem, delta, weights = solution.problem, solution.delta, solution.weights
    if not (parts and weights.any()):
        return []
    divergence = max(sum(parts.values()), 0)
    noise = 1 / problem.p.effective_size(weights) + 1 / problem.q.effective_size()
    most = len(delta) - len(problem.design.categories)  # the normaliser cancels one level of each
    free = max(min(int(np.count_nonzero(delta)), most), 1)
    if problem.penalty is not None:
        caveat = "; the penalty shrinks it, so the true one may be much larger"
    else:
        caveat = "" if problem.design.exact_target else f"; chance alone gives about {free * noise / 2:.2g}"
    ranked = [f"{name} ({part:.3g})" for name, part in list(parts.items())[:_NAMED]]
    if rest := list(parts.values())[_NAMED:]:
        ranked.append(f"{len(rest)} more ({sum(rest):.3g})")
    apart = f"as between normals {np.sqrt(2 * divergence):.2g} sd apart"
    size = f"The shift is a KL divergence of {divergence:.3g}, {apart}{caveat}."
    return [size, f"It is carried by {', '.join(ranked)}."] if len(problem.design.columns) > 1 else [size]
