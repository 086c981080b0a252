"""The groups beside the bulk: which numerator rows are unmatched, and a fit within each far region."""

from contextlib import suppress
from dataclasses import replace
from typing import cast

import numpy as np

from ..errors import NotCertifiedError, UnboundedError
from ..problems import TrimmedProblem
from ..results import Cause, Decisions, Ridge, Solution
from ..solving import certified
from ..tables import LeftOut, Reason, Region, Samples
from ..tuning import ROWS_A_COEFFICIENT
from .choices import Choice
from .cross_validation import pilot
from .overlap import on_shared_columns
from .shrinkage import too_few_effective_rows, too_few_rows


def after_levels(samples: Samples, far: list[LeftOut]) -> list[LeftOut]:
    """A level that the other table lacks has no counterpart in a far group either, so it comes first."""
    if not any(all(map(len, group.rows)) for group in far):
        return far
    whole = TrimmedProblem.of(samples, nu=1.0, penalty=None, constraints=None)
    levels: list[LeftOut] = []
    for level in on_shared_columns(whole).design.support.left_out[len(samples.design.support.left_out) :]:
        if any(np.isin(level.rows[k], group.rows[k]).any() for group in far for k in (0, 1)):
            rest = [
                replace(
                    g, rows=(np.setdiff1d(g.rows[0], level.rows[0]), np.setdiff1d(g.rows[1], level.rows[1]))
                )
                for g in far
            ]
            face = cast(Region, level.region)
            region = Region(
                face.columns, face.normal, face.level + float(face.normal @ whole.origin[face.columns])
            )
            levels, far = [*levels, replace(level, region=region)], rest
    return [*levels, *far]


def with_groups(choice: Choice, samples: Samples) -> Decisions:
    """The choice's record, completed. `samples` are the encoded ones that it was made from."""
    decisions, bulk = choice.decisions, choice.problem
    if decisions.support is None:
        return decisions
    if decisions.support.left_out:
        bulk = bulk.on_support(decisions.support)
    if choice.beyond is not None and choice.beyond.any():
        bulk = bulk.without(LeftOut.of(0, choice.beyond, Reason.BEYOND))
    if decisions.ridge:  # it gave the rare levels a finite ratio, but no weights can reach them
        more = on_shared_columns(bulk).design.support.left_out[len(bulk.design.support.left_out) :]
        rare = [replace(group, region=None) for group in more if len(group.rows[0])]
        bulk = bulk.without(*rare) if rare else bulk
    support = bulk.design.support
    fits = tuple(_own_fit(samples, group) if group.matched else None for group in support.left_out)
    return replace(decisions, support=support, fits=fits)


def _own_fit(samples: Samples, group: LeftOut) -> Solution | None:
    """Linear in the columns and untrimmed; under a ridge where the bulk would get one. None for a few rows."""
    design, (p, q) = samples.design, group.rows
    if not (len(p) and len(q)):
        return None
    assert design.support.given is not None
    a, b = design.support.given[0][p], design.support.given[1][q]
    part = Samples(design.on_rows(p, q), samples.P[p], samples.Q[q], a / a.sum(), b / b.sum())
    problem = TrimmedProblem.of(part, nu=1.0, penalty=None, constraints=None)
    if min(k.sum() for k in problem.counts) < ROWS_A_COEFFICIENT:
        return None
    if not (ridge := too_few_rows(problem)):
        with suppress(UnboundedError, NotCertifiedError):
            if not (ridge := too_few_effective_rows(fit := certified(problem))):
                return fit
    with suppress(NotCertifiedError):
        return replace(
            certified(pilot(problem)), decisions=Decisions(ridge=ridge or Ridge(Cause.NO_MAXIMISER))
        )
    return None
