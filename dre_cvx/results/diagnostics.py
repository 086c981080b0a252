"""What a fit did to the samples: balance, effective sample size, and warnings about the data."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import rel_entr

from .._utils import Array, Displayed, Frozen, Indices, Table, column_variances, listing, spaced_rows
from ..kkt import Certificate
from ..problems import Problem
from ..tables import Support
from .groups import Groups
from .words import on_levels

_FEW = 0.01  # of the denominator
_NAMED, _SCORE = 5, "the score"
_FAR = 6  # spreads
_CONSTANT = 1e-12  # a standard deviation, in spreads, that is rounding
_NO_WEIGHT = 1e-7  # what a conic solver leaves of weights that are 0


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
        cut = []
        if len(rows) > 40 and self._order is not None:
            rows = [rows[k] for k in self._order]
            cut = [
                "Those are the largest, per standard deviation; .coefficients and .balance_after have them all."
            ]
        header = ["feature", "δ", "mean difference before (sd)", "after"]
        return [*self._opening, Table(header, rows, limit=40), *cut, *self._closing]


def by_effect(problem: Problem, delta: Array) -> Indices:
    """The features, largest first by |δ| times a standard deviation that outliers do not inflate."""
    used, effects = np.flatnonzero(delta), np.zeros(len(delta))
    rows = np.vstack(
        [X[spaced_rows(w, 1000)][:, used] for X, w in [(problem.P, problem.a), (problem.Q, problem.b)]]
    )
    reach = _FAR * problem.spread[used]
    effects[used] = np.abs(delta[used]) * (rows - np.median(rows, axis=0)).clip(-reach, reach).std(axis=0)
    return np.argsort(-effects, kind="stable")


def by_source(problem: Problem, delta: Array) -> tuple[list[str], Any]:
    """The source columns that δ uses, and the matrix that takes a row to each one's part of its score."""
    used = np.flatnonzero(delta)
    names, which = np.unique(np.array(list(problem.design.sources.values()))[used], return_inverse=True)
    return names.tolist(), sparse.csr_array((delta[used], (used, which)), shape=(len(delta), len(names)))


def divergence_by_column(groups: Groups) -> dict[str, float]:
    """KL(p‖q) = KL(π‖ρ) + Σ π_k KL(p_k‖q_k) over the matched numerator, by column and largest first.

    KL(π‖ρ) is split by the chain rule: each group in turn against the regions that are left.
    """
    parts = Counter[str]()
    p = np.array([group.share_p * group.matched for group in groups])
    p, q = p / p.sum(), np.array([group.share_q for group in groups])
    for k, group in enumerate(groups):
        if k and group.share_q:
            split_p, split_q = (np.array([w[k], w[0] + w[k + 1 :].sum()]) for w in (p, q))
            parts[str(group.column or _SCORE)] += rel_entr(
                split_p, split_q / split_q.sum() * split_p.sum()
            ).sum()
        if group.solution is not None:
            parts.update({name: p[k] * part for name, part in _fitted_parts(group.solution).items()})
    return {name: float(part) for name, part in parts.most_common() if part}


def _fitted_parts(fit: Any) -> dict[str, float]:
    """In proportion to δ_k times the move in feature k's mean; those products add up to KL(p‖q) + KL(q‖p)."""
    problem = fit.problem
    u, b = problem.tilted(fit.delta)[1], problem.design.support.undecayed(problem.b, 1)
    names, scores = by_source(problem, fit.delta)
    parts = (u - b) @ problem.Q @ scores
    return (
        dict(zip(names, parts * rel_entr(u, b).sum() / parts.sum(), strict=True)) if parts.sum() > 0 else {}
    )


def shift(problem: Problem, delta: Array, weights: Array, parts: dict[str, float]) -> list[str]:
    """How large the fitted shift is, and which columns carry it."""
    if not (parts and weights.any()):
        return []
    divergence = max(sum(parts.values()), 0)
    noise = 1 / problem.effective_rows(weights, 0) + 1 / problem.effective_rows(problem.b, 1)
    free = max(min(int(np.count_nonzero(delta)), problem.design.free_coefficients), 1)
    if problem.penalty is not None:
        caveat = "; the penalty shrinks it, so the true one may be much larger"
    else:
        caveat = "" if problem.design.exact_target else f"; chance alone gives about {free * noise / 2:.2g}"
    ranked = [f"{name} ({part:.3g})" for name, part in list(parts.items())[:_NAMED]]
    if rest := list(parts.values())[_NAMED:]:
        ranked.append(f"{len(rest)} more ({sum(rest):.3g})")
    apart = np.sqrt(2 * divergence)
    size = (
        f"The shift is a KL divergence of {divergence:.3g}, as between normals {apart:.2g} sd apart{caveat}."
    )
    return [size, f"It is carried by {', '.join(ranked)}."] if len(problem.design.columns) > 1 else [size]


def mean_differences(problem: Problem, support: Support, kept: Array, u: Array) -> tuple[Array, Array]:
    """Standardised mean differences: of the tables as given, and under the weights `kept` and `u`."""
    a, b = support.given or (support.undecayed(problem.a, 0), support.undecayed(problem.b, 1))
    with np.errstate(over="ignore", invalid="ignore"):  # at a sentinel
        sd = np.sqrt(column_variances(problem.Q, b))
    sd = np.where(sd > _CONSTANT * problem.spread, sd, problem.spread)
    sd[np.isinf(sd)] = np.nan
    return (a @ problem.P - b @ problem.Q) / sd, (kept @ problem.P - u @ problem.Q) / sd


def concerns(problem: Problem, delta: Array, certificate: Certificate, levels: bool = True) -> list[str]:
    """What the user should know although the answer is certified."""
    found = on_levels(problem) if levels else []
    found += constant_columns(problem) if len(problem.rules) == 2 else []  # people add one for an SVM's bias
    mass = sum(w.sum() for w in (certificate.weights, certificate.weights_q) if w is not None)
    if delta.any() and problem.rules[0].t0 is not None and mass < _NO_WEIGHT:
        found.append(
            "Every numerator row clears t0, so the data do not determine δ: others are as good. Raise t0, or add "
            "an L2 penalty."
        )
    return found + _resting_on_few(problem, delta)


def _resting_on_few(problem: Problem, delta: Array) -> list[str]:
    u, b, counts = problem.tilted(delta)[1], problem.design.support.undecayed(problem.b, 1), problem.counts[1]
    few = min(_FEW * counts.sum(), 50)
    if few < 0.2 or problem.effective_rows(u, 1) > 4 * max(few, 1):  # then so few rows cannot hold half of u
        return []
    top = np.argsort(-u / np.maximum(counts, 1))
    top = top[: np.searchsorted(np.cumsum(u[top]), 0.5) + 1]
    if counts[top].sum() > max(few, 1) or b[top].sum() >= 0.1:
        return []
    remedy = "if these rows are outliers, pass decay=True to dre.fit"
    if problem.design.support.decay:
        remedy = "if they lie in a long tail, which decay=True hides from the fit, take the column's log"
    return [
        f"Just {counts[top].sum():.0f} of the denominator's {counts.sum():.0f} rows (at position {listing(top, 5)}) "
        f"carry {u[top].sum():.0%} of the normaliser, so the fit rests on them. If numerator outliers pull it there, "
        f"lower nu; {remedy}; if the samples barely overlap, add or raise a penalty."
    ]


def constant_columns(problem: Problem) -> list[str]:
    """A sentence about them, if there are any."""
    P, Q, first = problem.P, problem.Q, problem.P[problem.a.argmax()]
    used = np.flatnonzero(first + problem.origin)
    rows = np.vstack([P[spaced_rows(problem.a)][:, used], Q[spaced_rows(problem.b)][:, used]])
    names = [
        repr(problem.feature_names[k])
        for k in used[(rows == first[used]).all(axis=0)]
        if (P[problem.a > 0, k] == first[k]).all() and (Q[problem.b > 0, k] == first[k]).all()
    ]
    sentence = (
        f"The feature {listing(names)} is constant, so the normaliser cancels it and it cannot act as a bias. The "
        "ratio needs none: −log N(δ) is its intercept."
    )
    return [sentence] if names else []
