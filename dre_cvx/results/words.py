"""Sentences for what was done to the tables and what `fit` decided, made from the records and read by no code."""

from itertools import product

import numpy as np

from .._utils import Array, counted, listing, quoted
from ..kkt import Certificate
from ..problems import Problem
from ..tables import ROLES, Reason, Samples, Support, on_identifiers
from .decisions import Cause, Decisions, Outliers, Ridge
from .groups import Groups

_FEW = 0.01  # of the denominator
_NO_WEIGHT = 1e-7  # what a conic solver leaves of weights that are 0
SAMPLES = ("numerator", "denominator")


def percent(share: float) -> str:
    return f"{100 * share:.4g}%" if share > 0.99 else f"{100 * share:.3g}%"


def why_left_out(reason: Reason, sample: int) -> str:
    lacked = ("the denominator has none like it", "the numerator has none like it, so its ratio is 0")
    return {
        Reason.EMPTY: "empty",
        Reason.FADED: "decay=True left it no weight",
        Reason.FAR: "a gap sets it apart from the other values",
        Reason.UNUSUAL: "it is off the value that most of its column holds",
        Reason.ONE_SIDED: lacked[sample],
    }[reason]


def unmatched(groups: Groups, side: int = 0) -> list[str]:
    """The sentence that leads every display, if it applies."""
    lost = [group for group in groups if group.share_p and not group.matched]
    lost.sort(key=lambda group: -group.share_p)
    share, where = sum(group.share_p for group in lost), listing([group.name for group in lost], 3)
    sentence = (
        f"{percent(share)} of the {SAMPLES[side]} has no counterpart in the {SAMPLES[1 - side]} ({where}); "
        f"what follows is about the other {percent(1 - share)}."
    )
    return [sentence] if lost else []


def on_tables(samples: Samples) -> list[str]:
    design, encoder, found = samples.design, samples.design.encoder, list(samples.design.remarks)
    blank = [encoder.layout.columns[k] for k, kind in enumerate(encoder.kinds) if kind == "nothing"]
    if design.user and design.user.cross_fitted:
        found.append(
            "As in a Pipeline, the fitted rows' features come from fit_transform, which here differs from transform. "
            "So ratio() is for new rows: on the fitted ones it may flatter."
        )
    missing = {name: rows for name, rows in (encoder.missing or {}).items() if name not in blank}
    if counts := [f"{name!r} ({len(p)} and {len(q)})" for name, (p, q) in missing.items()]:
        found.append(
            f"Values are missing in {listing(counts)}, counting the numerator's and the denominator's. That is a level "
            "of its own in a category; a number gets an indicator, and the denominator's median."
        )
    if blank:
        found.append(f"{quoted(blank)} is empty in a whole sample, and is left out.")
    if design.exact_target:
        found.append("The numerator is known margins, so it adds no noise.")
    if names := design.sources_of([k for k, _ in design.unanswered]):
        found.append(f"Those with no answer to {quoted(names)} keep their share; it holds among the rest.")
    if samples.support.decay:
        found.append("decay=True faded both samples' far rows, so their means need not balance exactly.")
    return found


def on_levels(problem: Problem) -> list[str]:
    """The identifiers, and the levels that only one sample's rows in the fit have."""
    return on_identifiers(problem.design.encoder.identifiers) + [
        f"{ROLES[sample]} lacks the level {quoted(levels)} of column {column!r}."
        for column, sample, levels in problem.lacking()
    ]


def on_left_out(support: Support) -> list[str]:
    """A sentence for each sample and reason."""
    notes = []
    for reason, sample in product(Reason, (0, 1)):
        groups = [group for group in support.left_out if group.reason is reason and len(group.rows[sample])]
        if count := sum(len(group.rows[sample]) for group in groups):
            columns = listing(list(dict.fromkeys(group.column for group in groups if group.column)))
            rows = f"{count} of the {SAMPLES[sample]}'s rows{columns and f', in {columns}'}"
            notes.append(f"Set aside {rows}: {why_left_out(reason, sample)}.")
    return notes


def on_decisions(decisions: Decisions) -> list[str]:
    found, outliers, curve = list(decisions.remarks), decisions.outliers, decisions.nu_curve
    if decisions.support and any(group.matched and group.shares[0] for group in decisions.support.left_out):
        found.append("Groups that both tables have are out of δ, but not of ratios and estimates.")
    if decisions.numerator is not None:
        found.append(f"The numerator is the rows with y = {decisions.numerator!r}.")
    if decisions.ridge and (reason := _why_ridge(decisions.ridge)):
        remedy = "penalty=None turns that off. Weights and estimates do without it."
        found.append(f"A ridge penalty was added, as {reason}; {remedy}")
    if outliers and curve:
        found.append(_on_outliers(outliers, curve.chosen < 1))
    if curve and not (outliers and curve.fits):
        found.append(repr(curve))
    return [*found, repr(decisions.cv_curve)] if decisions.cv_curve else found


def _on_outliers(outliers: Outliers, trims: bool) -> str:
    if not outliers.found:
        return "The bulk's scores give no evidence of outliers."
    if not trims:
        return "Some of the bulk's scores lie far out, but it fits no better without them."
    if outliers.gap:
        return "It trims, as a gap sets the numerator's highest scores apart."
    if outliers.excess > outliers.shortfall:
        return f"It trims, as too many scores lie beyond the denominator's, by {outliers.excess:.3g} standard errors."
    return f"It trims, as the denominator is {outliers.shortfall:.3g} standard errors short of high scores."


def _why_ridge(ridge: Ridge) -> str | None:
    too_few = f"too few for {counted(ridge.coefficients, 'coefficient')}"
    return {
        Cause.ROWS: f"the smaller sample has {counted(ridge.rows)}, {too_few}",
        Cause.EFFECTIVE_ROWS: f"the reweighted denominator would be worth {ridge.rows:.1f} rows, {too_few}",
        Cause.NO_MAXIMISER: "there is no maximiser without one",
    }.get(ridge.cause)


def concerns(problem: Problem, delta: Array, certificate: Certificate, levels: bool = True) -> list[str]:
    """What the user should know although the answer is certified."""
    found = on_levels(problem) if levels else []
    if len(problem.rules) == 2:  # people add one for an SVM's bias
        found += on_constant_columns(problem)
    mass = sum(w.sum() for w in (certificate.weights, certificate.weights_q) if w is not None)
    if delta.any() and problem.rules[0].t0 is not None and mass < _NO_WEIGHT:
        remedy = "Raise t0, or add an L2 penalty."
        found.append(f"Every numerator row clears t0, so the data do not determine δ. {remedy}")
    return found + _resting_on_few(problem, delta)


def _resting_on_few(problem: Problem, delta: Array) -> list[str]:
    u, b, counts = problem.tilted(delta).u, problem.undecayed[1].masses, problem.q.counts
    few = min(_FEW * counts.sum(), 50)
    if few < 0.2 or problem.q.effective_size(u) > 4 * max(few, 1):  # then so few rows cannot hold half of u
        return []
    top = np.argsort(-u / np.maximum(counts, 1))
    top = top[: np.searchsorted(np.cumsum(u[top]), 0.5) + 1]
    if counts[top].sum() > max(few, 1) or b[top].sum() >= 0.1:
        return []
    verb = "carry" if counts[top].sum() > 1 else "carries"
    remedy = "if these rows are outliers, pass decay=True to dre.fit"
    if problem.support.decay:
        remedy = "if they lie in a long tail, which decay=True hides from the fit, take the column's log"
    return [
        f"Just {counts[top].sum():.0f} of the denominator's {counted(counts.sum())} (at position {listing(top, 5)}) "
        f"{verb} {u[top].sum():.0%} of the normaliser, so the fit rests on them. If numerator outliers pull it there, "
        f"lower nu; {remedy}; if the samples barely overlap, add or raise a penalty."
    ]


def on_constant_columns(problem: Problem) -> list[str]:
    """A sentence about them, if there are any."""
    P, Q, first = problem.P, problem.Q, problem.P[problem.a.argmax()]
    names = [
        repr(problem.feature_names[k])
        for k in np.flatnonzero(np.isclose(problem.p.mean, first) & (first != -problem.origin))
        if (P[problem.a > 0, k] == first[k]).all() and (Q[problem.b > 0, k] == first[k]).all()
    ]
    sentence = (
        f"The feature {listing(names)} is constant, so the normaliser cancels it and it cannot act as a bias. The "
        "ratio needs none: −log N(δ) is its intercept."
    )
    return [sentence] if names else []
