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
from .choices import Choice, too_few_effective_rows, too_few_rows
from .cross_validation import pilot
from .overlap import on_shared_columns


def after_levels(samples: Samples, far: list[LeftOut]) -> list[LeftOut]:
    """A level that the other table lacks has no counterpart in a far group either, so it comes first."""
    if not any(all(map(len, group.rows)) for group in far):
        return far
    whole = TrimmedProblem.of(samples, nu=1.0)
    levels: list[LeftOut] = []
    for level in on_shared_columns(whole).support.left_out[len(samples.support.left_out) :]:
        if any(np.isin(level.rows[k], group.rows[k]).any() for group in far for k in (0, 1)):
            far = [replace(group, rows=tuple(map(np.setdiff1d, group.rows, level.rows))) for group in far]
            face = cast(Region, level.region)
            unshifted = face.level + float(face.normal @ whole.origin[face.columns])
            levels.append(replace(level, region=Region(face.columns, face.normal, unshifted)))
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
        more = on_shared_columns(bulk).support.left_out[len(bulk.support.left_out) :]
        rare = [replace(group, region=None) for group in more if len(group.rows[0])]
        bulk = bulk.without(*rare)
    support = bulk.support
    fits = tuple(_own_fit(samples, group) if group.matched else None for group in support.left_out)
    return replace(decisions, support=support, fits=fits)


def _own_fit(samples: Samples, group: LeftOut) -> Solution | None:
    """Linear in the columns and untrimmed; under a ridge where the bulk would get one. None for a few rows."""
    if not all(map(len, group.rows)):
        return None
    p, q = samples.given
    problem = TrimmedProblem.of(samples.changed(p=p, q=q).take(*group.rows), nu=1.0)
    if min(problem.p.size, problem.q.size) < ROWS_A_COEFFICIENT:
        return None
    if not (ridge := too_few_rows(problem)):
        with suppress(UnboundedError, NotCertifiedError):
            if not (ridge := too_few_effective_rows(fit := certified(problem))):
                return fit
    with suppress(NotCertifiedError):
        decisions = Decisions(ridge=ridge or Ridge(Cause.NO_MAXIMISER))
        return replace(certified(pilot(problem)), decisions=decisions)
    return None
