"""The duality gap, from a dual point built out of the candidate.

The dual needs weights u on the reference rows that make the gradient a subgradient exactly. The candidate's
own u misses by its residual. One Newton step s repairs that: u'_j = u_j (1 + (q_j − m)·s). If u' is still
positive, it bounds the optimum from above, and also proves that a maximiser exists. Where the supremum is not
attained, the step stays near 1 however small the residual is.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._utils import Array, Indices
from .scores import Scored, chunks
from .stationarity import Subdifferential

_WEAK = 1e-9  # an eigenvalue too small to trust in a Gram matrix
_NULL = 1e-11  # a singular value that is rounding error
_MOST_RIDGE_COLUMNS = 1000


@dataclass(frozen=True)
class Repair:
    gap: float  # the part of the duality gap that does not come from (20)
    strictly_feasible: bool
    step: Array


def repair(
    points: list[Scored], totals: list[float], gradient: Array, penalty: Subdifferential, scale: Array
) -> Repair:
    """`totals` is each side's Σ w, and `gradient` the gradient under those weights.

    Changing u on some of the rows proves as much as changing it on all, and a tiny residual needs few.
    """
    stride = min(len(point.u) for point in points) // (100 + 10 * np.count_nonzero(penalty.halfwidth == 0))
    if stride >= 3 and (np.abs(penalty.residual(gradient)) <= 1e-8 * scale).all():
        thinned = [point.thinned(int(stride) | 1) for point in points]
        masses = [total * share for total, (_, share) in zip(totals, thinned, strict=True)]
        quick = _repair([point for point, _ in thinned], masses, gradient, penalty, scale, whole=False)
        if quick.strictly_feasible and quick.gap <= 1e-10:
            return quick
    return _repair(points, totals, gradient, penalty, scale, whole=True)


def _repair(
    points: list[Scored],
    totals: list[float],
    gradient: Array,
    penalty: Subdifferential,
    scale: Array,
    whole: bool,
) -> Repair:
    residual, ridge = penalty.residual(gradient), penalty.l2 > 0
    step, repaired, divergence, positive = np.zeros(len(scale)), gradient, 0.0, True
    chosen = np.zeros(len(scale), dtype=bool)
    for _ in range(5):  # a repair may push further columns out of their boxes
        gaps, outside = penalty.fenchel_gap(repaired)
        needed = ~ridge & ((penalty.halfwidth == 0) | (outside != 0))
        if gaps[ridge].sum() > 1e-10:
            worst = np.argsort(-gaps * ridge)[:_MOST_RIDGE_COLUMNS]
            needed[worst] |= (ridge & ((penalty.halfwidth == 0) | (residual != 0)))[worst]
        if not (needed & ~chosen).any():
            break
        chosen |= needed
        columns = np.flatnonzero(chosen)
        step[columns], rank = _newton_step(points, totals, residual, penalty.l2, scale, columns)
        positive = rank == "full" or (whole and rank == "collinear")
        repaired, divergence = gradient.copy(), 0.0
        for point, total in zip(points, totals, strict=True):
            change = point.side.reference @ step - point.mean @ step
            change -= point.u @ change
            positive &= total == 0 or (point.side.sign * change).min() > -0.9
            shift = total * point.u * change
            repaired -= shift @ point.side.reference
            divergence += float(shift @ change)  # χ²(u' ‖ u), which is at least the KL divergence
    gaps, outside = penalty.fenchel_gap(repaired)
    feasible = positive and (np.abs(outside) <= 1e-9 * scale).all()
    return Repair(float(divergence + gaps.sum() + abs(outside @ penalty.delta)), bool(feasible), step)


def _newton_step(
    points: list[Scored], totals: list[float], residual: Array, l2: Array, scale: Array, columns: Indices
) -> tuple[Array, Literal["full", "collinear", "blind"]]:
    """The step in `columns`, and the Hessian's rank: "blind" if it misses a way in which the rows vary."""
    scale, wanted, ridge = scale[columns], (residual / scale)[columns], (2 * l2 / scale**2)[columns]
    pick = slice(None) if len(columns) == len(residual) else columns

    def deviations(point: Scored, part: slice) -> Array:
        return point.side.reference[part, pick] - point.mean[pick]

    def root(point: Scored, total: float, part: slice) -> Array:
        rows = deviations(point, part)
        rows *= np.sqrt(total * point.u[part])[:, None]
        return rows

    parts = [
        (p, t, part) for p, t in zip(points, totals, strict=True) if t for part in chunks(p.side.reference)
    ]
    if not parts:
        return np.divide(wanted, ridge * scale, out=np.zeros(len(scale)), where=ridge > 0), "collinear"
    wide = len(columns) > sum(len(point.u) for point in points) + np.count_nonzero(ridge)
    if not wide:
        gram = sum(rows.T @ rows for rows in (root(*part) for part in parts))
        hessian = gram / np.outer(scale, scale) + np.diag(ridge)
        unit = np.sqrt(np.maximum(np.diag(hessian), 1))
        values, vectors = np.linalg.eigh(hessian / np.outer(unit, unit))
        if values[0] > _WEAK:
            return vectors @ (wanted / unit @ vectors / values) / (unit * scale), "full"

    # Nearly singular: factor the rows themselves, which keeps twice the digits.
    factor = np.sqrt(ridge[ridge > 0, None]) * (np.flatnonzero(ridge)[:, None] == np.arange(len(columns)))
    for part in parts:
        factor = np.linalg.qr(np.vstack([factor, root(*part) / scale]), mode="r")
    unit = np.maximum(np.linalg.norm(factor, axis=0), 1)
    _, singular, axes = np.linalg.svd(factor / unit, full_matrices=False)
    axes, seen, weak = axes / unit, singular > _NULL, singular**2 <= _WEAK
    step = (axes[seen] @ wanted / singular[seen] ** 2) @ axes[seen] / scale
    # A direction may be weak because columns are collinear, but not because u has all but vanished on the
    # rows that vary along it.
    reach = np.max(
        [np.abs(deviations(p, part) @ (axes[weak] / scale).T).max(axis=0) for p, _, part in parts], 0
    )
    blind = wide and min(point.u.min() for point in points) < 1e-12
    return step, "blind" if blind or (reach > 1e3 * (singular[weak] + _NULL)).any() else "collinear"
