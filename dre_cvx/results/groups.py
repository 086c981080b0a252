"""The regions of a solution: the bulk, where δ holds, and the groups apart from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._utils import Array, Displayed, Frozen, Indices, Table
from ..problems import Problem
from ..storage import stored
from ..tables import LeftOut, Reason, Region, Support, log_share_ratios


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
    given = support.given or (problem.a, problem.b)
    p, q = (np.flatnonzero((w > 0) & ~support.mask(k, len(w))) for k, w in enumerate(given))
    shares, ratios = support.shares.tolist(), np.exp(log_share_ratios(support.shares)).tolist()
    found = [Group("the bulk", None, shares[0][0], shares[0][1], ratios[0], True, fits[0], p, q)]
    for each, ratio, fit in zip(support.left_out, ratios[1:], fits[1:], strict=True):
        if any(each.shares):
            found.append(
                Group(_name(problem, each), each.column, *each.shares, ratio, each.matched, fit, *each.rows)
            )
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
    name, edge = group.column, region.level / slope + (problem.origin[k] if region.expanded else 0)
    if group.reason is Reason.ONE_SIDED:
        name = problem.feature_names[k] if region.expanded else problem.design.encoder.names[k]
        if name.startswith(f"{group.column}="):  # an indicator
            return name if slope > 0 else f"not {name}"
    return f"{name} {'>' if slope > 0 else '<'} {edge:z.6g}"


def reweighted(problem: Problem, support: Support, groups: Groups) -> tuple[Array, Array]:
    """The weights of the kept and matched numerator rows, and the denominator's under the ratio."""
    (a, b), total = support.given or (problem.a, problem.b), 1 - support.unmatched
    kept, u = np.zeros(len(a)), np.zeros(len(b))
    for group in (group for group in groups if group.matched and group.share_p):
        p, q = (slice(None), slice(None)) if group is groups[0] else (group.rows_p, group.rows_q)
        top, bottom = a[p], b[q]
        if fit := group.solution:
            top, bottom = (
                fit.problem.design.support.undecayed(fit.weights, 0),
                fit.problem.tilted(fit.delta)[1],
            )
        kept[p] += group.share_p / total * top / (top.sum() or np.nan)
        u[q] += group.share_p / total * bottom / bottom.sum()
    return kept, u
