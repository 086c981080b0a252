"""The regions of a solution: the bulk, where δ holds, and the groups apart from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._utils import Array, Displayed, Frozen, Indices, Mask, Table
from ..problems import Problem
from ..tables import LeftOut, Reason, Region, Support, log_share_ratios

_AT_ONCE = 5000  # rows


@dataclass(frozen=True, eq=False)
class Group(Frozen):
    """One region of `Solution.groups`.

    Attributes
    ----------
    name : str
    column : str or None
        What sets it apart from the bulk.
    share_p, share_q : float
        The numerator's and the denominator's shares of it.
    ratio : float
        Their ratio, which is the mean of p/q there.
    matched : bool
        Whether the denominator has rows in it that can stand for the numerator's.
    solution : Solution or None
        The fit within it, if it has rows enough for one; otherwise its ratio is flat.
    certificate : Certificate or None
        That fit's.
    rows_p, rows_q : ndarray of int
        Its rows' positions in each table.
    """

    name: str
    column: str | None
    share_p: float
    share_q: float
    ratio: float
    matched: bool
    solution: Any
    rows_p: Indices
    rows_q: Indices

    @property
    def certificate(self) -> Any:
        return self.solution and self.solution.certificate

    def __repr__(self) -> str:
        return repr(Groups([self]))


class Groups(Displayed, tuple[Group, ...]):
    """A tuple of `Group`, the bulk first."""

    def table(self) -> Table:
        rows = [[g.name, percent(g.share_p), percent(g.share_q), g.ratio, _within(g)] for g in self]
        return Table(["region", "numerator", "denominator", "ratio", "within it"], rows)

    def _blocks(self) -> list[str | Table]:
        return ["Regions, with each sample's share", self.table()]


def percent(share: float) -> str:
    return f"{100 * share:.4g}%" if share > 0.99 else f"{100 * share:.3g}%"


def _within(group: Group) -> str:
    if group.solution is not None:
        return f"fitted, {group.certificate.verdict}"
    return "flat" if group.matched or not group.share_p else "unmatched"


def groups_of(problem: Problem, support: Support, fits: list[Any]) -> Groups:
    """`fits` has the bulk's solution, and then each group's own or None."""
    given = support.given or (problem.a, problem.b)
    bulk = [np.flatnonzero((w > 0) & ~support.mask(k, len(w))) for k, w in enumerate(given)]
    places = [("the bulk", None, *bulk), *((_name(problem, g), g.column, *g.rows) for g in support.left_out)]
    ratios, matched = np.exp(log_share_ratios(support.shares)).tolist(), support.matched.tolist()
    return Groups(
        Group(name, column, *shares, ratios[k], matched[k], fits[k], p, q)
        for k, ((name, column, p, q), shares) in enumerate(zip(places, support.shares.tolist(), strict=True))
        if any(shares)
    )


def _name(problem: Problem, group: LeftOut) -> str:
    region = group.region
    if group.reason is Reason.BEYOND:
        return "scores beyond the denominator's"
    if not isinstance(region, Region) or len(region.columns) > 1:
        return f"{'far out' if group.reason is Reason.FAR else 'apart'} in {group.column}"
    (k,), (slope,) = region.columns, region.normal
    name, edge = group.column, region.level / slope
    if region.expanded:
        name, edge = problem.feature_names[k], edge + problem.origin[k]
        if name != group.column and problem.design.basis is None:  # an indicator
            return name if slope > 0 else f"not {name}"
    return f"{name} {'>' if slope > 0 else '<'} {edge:z.6g}"


def within(problem: Problem, support: Support, group: Group) -> tuple[Array, Array]:
    """A matched group's share of each row of the two tables, under its own fit, or else as they were given."""
    a, u = (np.zeros(len(w)) for w in (problem.a, problem.b))
    if (fit := group.solution) is None:
        assert support.given is not None
        a[group.rows_p], u[group.rows_q] = support.given[0][group.rows_p], support.given[1][group.rows_q]
    else:
        p, q = (slice(None), slice(None)) if fit.problem is problem else (group.rows_p, group.rows_q)
        a[p], u[q] = fit.problem.design.support.undecayed(fit.weights, 0), fit.problem.tilted(fit.delta)[1]
    return (a / a.sum() if a.any() else np.full(len(a), np.nan)), u / u.sum()


def supported(problem: Problem, support: Support, delta: Array, encoded: Array, rows: Array) -> Mask:
    """Whether each new row is in a matched region, and within its rows' range in every feature and in the score."""
    places, found = support.places(encoded, rows), np.zeros(len(rows), dtype=bool)
    p, q = (
        X[(w > 0) & ~support.mask(k, len(w))]
        for k, (X, w) in enumerate([(problem.P, problem.a), (problem.Q, problem.b)])
    )
    bulk = _shared_range(_range(p), _range(q))
    for k in np.intersect1d(places, np.flatnonzero(support.matched)):
        low, high = bulk
        if k:  # a few rows say little about the columns in which they are like the bulk
            own = [
                _range(X[some])
                for X, some in zip((problem.P, problem.Q), support.left_out[k - 1].rows, strict=True)
                if len(some)
            ]
            start, stop = np.min(own, axis=0)[0], np.max(own, axis=0)[1]
            apart = (start > high) | (stop < low)
            low, high = (
                np.where(apart, start, np.minimum(low, start)),
                np.where(apart, stop, np.maximum(high, stop)),
            )
        for part in np.array_split(own_rows := np.flatnonzero(places == k), len(own_rows) // _AT_ONCE + 1):
            values = np.asarray(rows[part])
            found[part] = ((values >= low) & (values <= high)).all(axis=1)
    low, high = _shared_range(_range(p @ delta), _range(q @ delta))
    return found & ((places > 0) | ((rows @ delta >= low) & (rows @ delta <= high)))


def _range(rows: Array) -> tuple[Array, Array]:
    """Widened by about what doubling the rows would add to it."""
    low, high = rows.min(axis=0), rows.max(axis=0)
    margin = (high - low) / np.log2(2 * len(rows))
    return low - margin, high + margin


def _shared_range(p: tuple[Array, Array], q: tuple[Array, Array]) -> tuple[Array, Array]:
    return np.maximum(p[0], q[0]), np.minimum(p[1], q[1])
