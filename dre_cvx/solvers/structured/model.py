"""The Newton model at a point, written as a hinge QP and solved."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from ..._utils import Array, Indices
from ...problems import Point
from .groups import Groups
from .hinge_qp import HingeQP

_THRESHOLD_SPRING = 1e-8  # when ν·n is whole, τ is free between two rows, and needs something to hold it


@dataclass(frozen=True)
class Step:
    delta: Array  # the change in δ
    threshold: float  # on Pδ, after the step
    fractions: Array  # the share of its weight that each group keeps
    gain: float  # what the model promises


def newton_step(
    point: Point,
    columns: Indices,
    hessian: Array,
    damping: float,
    pull: Array,
    groups: Groups | None = None,
    guess: Array | None = None,
) -> Step:
    """Maximise  pull·Δ − ½ ΔᵀHΔ − R(δ + Δ)  over Δ in `columns`, plus the trimmed sum of `groups` if given.

    Both kinds of kink are hinges: −λ|δ| = 2λ min(δ, 0) − λδ, and the trimmed sum of scores z is
    max_τ ντ + Σ a_i min(z_i − τ, 0). The objective is divided by ν, and the columns are scaled.
    """
    (scores,), program = point.sides, cast(Any, point.program)
    nu, k = scores.side.nu, len(columns)
    slope, curvature, l1 = (part[columns] / nu for part in program.R.newton_model(point.delta))
    floor = program.spread[columns] ** 2
    scale = np.sqrt(hessian.diagonal() / nu + curvature + floor)
    lasso = l1.nonzero()[0]
    m = 0 if groups is None else len(groups.masses)
    width = k + bool(m)

    H = np.zeros((width, width))
    H[:k, :k] = (hessian / nu + np.diag(curvature + damping * floor)) / (scale * scale[:, None])
    c = np.ones(width)
    c[:k] = (pull[columns] / nu - slope - l1) / scale
    A = np.zeros((m + len(lasso), width))  # the groups' hinges, then the penalty's
    A[m + np.arange(len(lasso)), lasso] = 1
    offset = (point.delta[columns] * scale)[lasso]
    cap = (2 * l1 / scale)[lasso]
    fractions: Array | None = (1 - np.sign(offset)) / 2
    if groups is not None:
        mean = scores.mean[columns]  # the last unknown is the change in τ − mean·δ, which centres the rows
        A[:m, :k] = (groups.means[:, columns] - mean) / scale
        A[:m, k] = -1
        c[:k] += mean / scale
        H[k, k] = _THRESHOLD_SPRING / (1 + point.value**2)
        fractions = None if guess is None else np.concatenate([guess, (1 - np.sign(offset)) / 2])
        offset = np.concatenate([groups.means @ point.delta - scores.threshold, offset])
        cap = np.concatenate([groups.masses / nu, cap])
    answer = HingeQP(H, c, A, offset, cap).solve(fractions)

    x, change = answer.x, np.zeros(len(point.delta))
    change[columns] = x[:k] / scale
    zeroed = columns[lasso[answer.tied[m:]]]
    change[zeroed] = -point.delta[zeroed]
    gain = c @ x - x @ H @ x / 2 + cap @ (np.minimum(A @ x + offset, 0) - np.minimum(offset, 0))
    threshold = scores.threshold + (x[k] + scores.mean @ change if m else 0.0)
    return Step(change, threshold, answer.fractions[:m], max(nu * float(gain), 0.0))
