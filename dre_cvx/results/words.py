"""Sentences for what was done to the tables and what `fit` decided, made from the records and read by no code."""

from typing import Any

from .._utils import listing
from ..problems import Problem
from ..tables import ROLES, Design, Reason, Support
from .decisions import Cause, Decisions, Outliers, Ridge
from .groups import Groups, percent

SAMPLES = ("numerator", "denominator")


def why_left_out(reason: Reason, sample: int) -> str:
    return {
        Reason.EMPTY: "empty",
        Reason.FADED: "decay=True left it no weight",
        Reason.FAR: "a gap sets it apart from the other values",
        Reason.UNUSUAL: "it is off the value that most of its column holds",
        Reason.ONE_SIDED: (
            "the denominator has none like it",
            "the numerator has none like it, so its ratio is 0",
        )[sample],
    }[reason]


def unmatched(groups: Groups) -> list[str]:
    """The sentence that leads every display, if it applies."""
    lost = sorted(
        (group for group in groups if group.share_p and not group.matched), key=lambda g: -g.share_p
    )
    share, where = sum(group.share_p for group in lost), listing([group.name for group in lost], 3)
    sentence = (
        f"{percent(share)} of the numerator has no counterpart in the denominator ({where}); "
        f"what follows is about the other {percent(1 - share)}."
    )
    return [sentence] if lost else []


def on_tables(design: Design) -> list[str]:
    encoder, found = design.encoder, list(design.remarks)
    blank = [
        repr(name)
        for name, kind in zip(encoder.layout.columns, encoder.kinds, strict=True)
        if kind == "nothing"
    ]
    if design.user and design.user.cross_fitted:
        found.append(
            "As in a Pipeline, the fitted rows' features come from fit_transform, which here differs from transform. "
            "So ratio() is for new rows: on the fitted ones it may flatter."
        )
    if counts := [
        f"{k!r} ({len(p)} and {len(q)})" for k, (p, q) in (encoder.gaps or {}).items() if repr(k) not in blank
    ]:
        found.append(
            f"Values are missing in {listing(counts)}, counting the numerator's and the denominator's. That is a level "
            "of its own in a category; a number gets an indicator, and the denominator's median."
        )
    if blank:
        found.append(f"{listing(blank)} is empty in a whole sample, and is left out.")
    if design.exact_target:
        found.append("The numerator is known margins, so it adds no noise.")
    if design.support.decay:
        found.append(
            "decay=True faded the far rows of both samples, so their means need not balance exactly."
        )
    return found


def on_identifiers(design: Design) -> list[str]:
    return [
        f"Column {name!r} is an identifier, as nearly every row has a value of its own; drop it."
        for name in design.encoder.identifiers
    ]


def on_levels(problem: Problem) -> list[str]:
    """The identifiers, and the levels that only one sample's rows in the fit have."""
    found = on_identifiers(problem.design)
    for column, sample, levels in problem.design.lacking(problem.P, problem.Q, problem.a, problem.b):
        found.append(
            f"{ROLES[sample]} lacks the level {listing(list(map(repr, levels)))} of column {column!r}."
        )
    return found


def on_left_out(support: Support) -> list[str]:
    """A sentence for each sample and reason."""
    merged: dict[tuple[Reason, int], list[Any]] = {}
    for group in support.left_out:
        for sample in (k for k, rows in enumerate(group.rows) if len(rows)):
            merged.setdefault((group.reason, sample), []).append(group)
    notes = []
    for (reason, sample), groups in merged.items():
        count = sum(len(group.rows[sample]) for group in groups)
        columns = list(dict.fromkeys(group.column for group in groups if group.column))
        where = f", in {listing(columns)}" if columns else ""
        notes.append(
            f"Set aside {count} of the {SAMPLES[sample]}'s rows{where}: {why_left_out(reason, sample)}."
        )
    return notes


def on_decisions(decisions: Decisions) -> list[str]:
    found, outliers, curve = list(decisions.remarks), decisions.outliers, decisions.nu_curve
    if decisions.support and any(group.matched and group.shares[0] for group in decisions.support.left_out):
        found.append(
            "Groups that both tables have are out of δ only: they keep their share in ratios and estimates."
        )
    if decisions.numerator is not None:
        found.append(f"The numerator is the rows with y = {decisions.numerator!r}.")
    if decisions.ridge and (reason := _why_ridge(decisions.ridge)):
        found.append(
            f"A ridge penalty was added, as {reason}; penalty=None turns that off. Weights and estimates do without it."
        )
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
    too_few = f"too few for {ridge.coefficients} coefficients"
    return {
        Cause.ROWS: f"{ridge.rows:.0f} rows are {too_few}",
        Cause.EFFECTIVE_ROWS: f"the reweighted denominator would be worth {ridge.rows:.1f} rows, {too_few}",
        Cause.NO_MAXIMISER: "there is no maximiser without one",
    }.get(ridge.cause)
