"""Samples that overlap only in part: find the rows that have no counterpart, and fit the rest.

If all the numerator lies on one face of the denominator's hull, the objective rises for ever as the ratio off that
face tends to 0. That limit is exact: it is the fit on the face, rescaled. Numerator rows past the face, where the
denominator has none, have no finite ratio.
"""

from typing import TypeVar

import numpy as np

from .._utils import Array, Indices, listing, sampled_rows, spaced_rows
from ..errors import UnboundedError
from ..methods import Options
from ..problems import Problem
from ..results import Solution
from ..solving import certified
from ..tables import MISSING, LeftOut, Reason, Region
from ..tuning import FALSE_ALARM, LEAST_SHARE, SAMPLED

AnyProblem = TypeVar("AnyProblem", bound=Problem)

_ON_FACE = 1e-9  # relative: a distance from a face that is rounding


def on_shared_columns(
    problem: AnyProblem, only_missing: bool = False, only_common: bool = False
) -> AnyProblem:
    """Without the rows that one column gives away, such as those of a level that the other sample lacks.

    With `only_common`, a level stays if chance could have kept it out of that sample.
    """
    shared = problem
    while True:
        before = shared
        for k in _suspects(shared):
            if problem.feature_names[k].endswith(f"={MISSING}") or not only_missing:
                for sign in (1.0, -1.0):
                    smaller = _on_face(shared, np.array([k]), np.array([sign]))
                    if smaller and not (only_common and _may_be_chance(shared, smaller)):
                        shared = smaller
        if shared is before:  # one level's rows may have been the last of another's
            return shared if _shares_enough(problem, shared) else problem


def on_shared_rows(
    problem: AnyProblem, partial_overlap: bool = True, start: Array | None = None
) -> tuple[AnyProblem, Solution | UnboundedError]:
    """Solve, and go on to the face that each ray points at. Return the last problem, with its solution or error."""
    shared = problem
    while True:
        try:
            return shared, certified(shared, options=Options(start=start, progress=False))
        except UnboundedError as error:
            face = _face_along(shared, error.direction) if partial_overlap else None
            if not (face and _shares_enough(problem, face)):
                return shared, error
            shared = face


def _face_along(problem: AnyProblem, ray: Array) -> AnyProblem | None:
    """A ray only has to rise. If the denominator is nearly flat along it, take the nearest that is exactly so."""
    columns = problem.moved_by(ray)
    spread = problem.spread[columns]
    rows = np.asarray(problem.Q[sampled_rows(problem.Q, problem.b, SAMPLED)][:, columns])
    rows, scaled = (rows - rows[0]) / spread, ray[columns] * spread
    flat = scaled - np.linalg.lstsq(rows, rows @ scaled, rcond=_ON_FACE)[0]
    is_near = np.linalg.norm(flat) > 0.9 * np.linalg.norm(scaled)
    return _on_face(problem, columns, flat / spread if is_near else ray[columns])


def _shares_enough(original: Problem, shared: Problem) -> bool:
    return bool(original.a[shared.a > 0].sum() >= LEAST_SHARE)


def _may_be_chance(problem: Problem, smaller: Problem) -> bool:
    """Whether the rows that `smaller` lacks could all have fallen into one sample, in some column or other."""
    sizes, left = (np.array([each.p.size, each.q.size]) for each in (problem, smaller))
    return bool((sizes - left) @ np.log(sizes / sizes.sum()) > np.log(FALSE_ALARM / len(problem.spread)))


def _suspects(problem: Problem) -> Indices:
    """The columns in which one sample is constant, and the other is not the same."""
    samples = [(problem.P, problem.a), (problem.Q, problem.b)]
    columns = np.flatnonzero(np.any([_range(X[spaced_rows(w)]) == 0 for X, w in samples], axis=0))
    p, q = (_range(X[:, columns][w > 0]) == 0 for X, w in samples)
    return columns[p != q]


def _range(rows: Array) -> Array:
    return rows.max(axis=0) - rows.min(axis=0)


def _on_face(problem: AnyProblem, columns: Indices, normal: Array) -> AnyProblem | None:
    """The face is where normal·x is largest in the denominator. One sample has to lie on it whole."""
    p, q = (X[:, columns] @ normal for X in (problem.P, problem.Q))
    offset, live_p, live_q = q[problem.b > 0].max(), problem.a > 0, problem.b > 0
    slack = 0.0 if len(columns) == 1 else _ON_FACE * (abs(offset) + np.abs(normal) @ problem.spread[columns])
    past, short = live_p & (p > offset + slack), live_p & (p < offset - slack)
    behind = live_q & (q < offset - slack)
    named = problem.moved_by(np.bincount(columns, normal, len(problem.spread)).astype(float))
    column = listing(problem.design.sources_of(named))
    on = live_p & ~past & ~short
    if past.any() and on.any() and not (behind.any() and (short.any() or len(columns) == 1)):
        region = Region(columns, normal, offset + slack, expanded=True)
        return problem.without(LeftOut.of(0, past, Reason.ONE_SIDED, column, region))
    if behind.any() and not (past.any() or short.any()):
        region = Region(columns, -normal, slack - offset, expanded=True)
        return problem.without(LeftOut.of(1, behind, Reason.ONE_SIDED, column, region))
    return None
