"""The regions of a solution: the bulk, where δ holds, and the groups apart from it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._utils import Array, Frozen, Indices, Mask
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
    solution: Any = field(repr=False)
    rows_p: Indices = field(repr=False)
    rows_q: Indices = field(repr=False)

    @property
    def certificate(self) -> Any:
        return self.solution and self.solution.certificate


Groups = tuple[Group, ...]  # the bulk first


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
    return tuple(found)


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
    """Whether each new row is in a matched region, and within both samples' range there; so is its score."""
    places = support.places(encoded, rows)
    found = (support.matched & (support.shares[:, 0] > 0))[places]
    bulk = (problem.a > 0) & ~support.mask(0, len(problem.a)), problem.b > 0
    for k in np.unique(places[found]):
        in_p, in_q = support.left_out[k - 1].rows if k else bulk
        own, q = places == k, problem.Q[in_q]
        for sample in [q] if problem.design.exact_target else [problem.P[in_p], q]:
            found[own] &= _in_range(rows[own], sample)
            found[own] &= k > 0 or _in_range(rows[own] @ delta[:, None], sample @ delta[:, None])
    if support.mask(0, len(problem.a), Reason.BEYOND).any():  # the denominator is known to end there
        found &= (places > 0) | (rows @ delta <= np.max(problem.Q[problem.b > 0] @ delta))
    return found


def _in_range(rows: Array, sample: Array) -> Mask:
    """The sample's range is widened by about what doubling its rows would add."""
    low, high = sample.min(axis=0), sample.max(axis=0)
    margin = (high - low) / np.log2(2 * len(sample))
    parts = (np.asarray(rows[start : start + _AT_ONCE]) for start in range(0, len(rows), _AT_ONCE))
    return np.concatenate([((part >= low - margin) & (part <= high + margin)).all(axis=1) for part in parts])
