"""The regions of a solution: the bulk, where δ holds, and the groups apart from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._utils import Array, Displayed, Frozen, Indices, Mask, Table
from ..problems import Problem
from ..storage import stored
from ..tables import LeftOut, Reason, Region, Support, log_share_ratios

_AT_ONCE = 5000  # rows
Range = tuple[Array, Array]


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


@stored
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
        return "a certified fit" if group.certificate.ok else "a fit that is not certified"
    return "flat" if group.matched or not group.share_p else "unmatched"


def groups_of(problem: Problem, support: Support, fits: list[Any]) -> Groups:
    """`fits` has the bulk's solution, and then each group's own or None."""
    a, b = (each.masses for each in problem.given)
    p, q = np.flatnonzero(a * ~support.mask(0, len(a))), np.flatnonzero(b * ~support.mask(1, len(b)))
    shares, ratios = support.shares.tolist(), np.exp(log_share_ratios(support.shares)).tolist()
    found = [Group("the bulk", None, shares[0][0], shares[0][1], ratios[0], True, fits[0], p, q)]
    for each, ratio, fit in zip(support.left_out, ratios[1:], fits[1:], strict=True):
        if any(each.shares):
            name = _name(problem, each)
            found.append(Group(name, each.column, *each.shares, ratio, each.matched, fit, *each.rows))
    return Groups(found)


def _name(problem: Problem, group: LeftOut) -> str:
    region = group.region
    if group.reason is Reason.BEYOND:
        return "scores beyond the denominator's"
    if region is None and group.reason is Reason.ONE_SIDED:
        return f"a rare level of {group.column}"
    if not isinstance(region, Region) or len(region.columns) > 1:
        return f"{'far out' if group.reason is Reason.FAR else 'apart'} in {group.column}"
    (k,), (slope,) = region.columns, region.normal
    name, edge = group.column, region.offset / slope + (problem.origin[k] if region.expanded else 0)
    if group.reason is Reason.ONE_SIDED:
        name = problem.feature_names[k] if region.expanded else problem.design.encoder.names[k]
        if name.startswith(f"{group.column}="):  # an indicator
            return name if slope > 0 else f"not {name}"
    return f"{name} {'>' if slope > 0 else '<'} {edge:z.6g}"


def supported(problem: Problem, support: Support, delta: Array, encoded: Array, rows: Array) -> Mask:
    """Whether each new row is in a matched region, and within its rows' range in every feature and in the score."""
    places, found = support.places(encoded, rows), np.zeros(len(rows), dtype=bool)
    p = problem.P[(problem.a > 0) & ~support.mask(0, len(problem.a))]
    q = problem.Q[problem.b > 0]
    p = q if problem.design.exact_target else p
    bulk = _shared(p, q)
    for k in np.intersect1d(places, np.flatnonzero(support.matched & (support.shares[:, 0] > 0))):
        low, high = _of_group(problem, support.left_out[k - 1].rows, bulk) if k else bulk
        own = np.flatnonzero(places == k)
        for part in np.array_split(own, len(own) // _AT_ONCE + 1):
            values = np.asarray(rows[part])
            found[part] = ((values >= low) & (values <= high)).all(axis=1)
    (low, high), scores = _shared(p @ delta, q @ delta), rows @ delta
    if support.mask(0, len(problem.a), Reason.BEYOND).any():  # the denominator is known to end there
        high = np.max(q @ delta, keepdims=True)
    return found & ((places > 0) | ((scores >= low) & (scores <= high)))


def _range(rows: Array) -> Range:
    """Widened by about what doubling the rows would add to it."""
    low, high = rows.min(axis=0), rows.max(axis=0)
    margin = (high - low) / np.log2(2 * len(rows))
    return low - margin, high + margin


def _shared(p: Array, q: Array) -> Range:
    (p_low, p_high), (q_low, q_high) = _range(p), _range(q)
    return np.maximum(p_low, q_low), np.minimum(p_high, q_high)


def _of_group(problem: Problem, rows: tuple[Indices, ...], bulk: Range) -> Range:
    """Its own range where it lies apart. A few rows say little about the other features, so the bulk's counts too."""
    own = np.vstack([problem.P[rows[0]], problem.Q[rows[1]]])
    low, high = own.min(axis=0), own.max(axis=0)
    apart = (low > bulk[1]) | (high < bulk[0])
    return np.where(apart, low, np.minimum(low, bulk[0])), np.where(apart, high, np.maximum(high, bulk[1]))
