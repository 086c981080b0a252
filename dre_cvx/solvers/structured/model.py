"""The Newton model at a point, written as a hinge QP and solved."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...samples import Array, Indices
from .groups import Groups
from .hinge_qp import HingeQP
from .objective import Point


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
    problem, nu, k = point.problem, point.problem.nu, len(columns)
    delta, l1, l2 = point.delta[columns], problem._l1[columns] / nu, problem._l2[columns] / nu
    floor = problem._spread[columns] ** 2
    scale = np.sqrt(hessian.diagonal() / nu + 2 * l2 + floor)
    lasso = l1.nonzero()[0]
    m, width = (0, k) if groups is None else (len(groups.masses), k + 1)

    H, c, A = np.zeros((width, width)), np.ones(width), np.zeros((m + len(lasso), width))
    H[:k, :k] = (hessian / nu + np.diag(2 * l2 + damping * floor)) / (scale * scale[:, None])
    c[:k] = (pull[columns] / nu - 2 * l2 * delta - l1) / scale
    A[m + np.arange(len(lasso)), lasso] = 1
    offset, cap = (delta * scale)[lasso], (2 * l1 / scale)[lasso]
    kinks: Array | None = (1 - np.sign(offset)) / 2
    if groups is not None:
        mean = point.mean[columns]  # the last unknown is the change in τ − mean·δ, which centres the rows
        A[:m, :k], A[:m, k] = (groups.means[:, columns] - mean) / scale, -1
        c[:k] += mean / scale
        H[k, k] = 1e-8 / (1 + point.value**2)  # when ν·n is whole, τ is free between two rows
        offset = np.concatenate([groups.means @ point.delta - point.threshold, offset])
        cap = np.concatenate([groups.masses / nu, cap])
        kinks = None if guess is None else np.concatenate([guess, (1 - np.sign(offset[m:])) / 2])
    answer = HingeQP(H, c, A, offset, cap).solve(kinks)

    x, change = answer.x, np.zeros(len(point.delta))
    change[columns] = x[:k] / scale
    zeroed = columns[lasso[answer.tied[m:]]]
    change[zeroed] = -point.delta[zeroed]
    gain = c @ x - x @ H @ x / 2 + cap @ (np.minimum(A @ x + offset, 0) - np.minimum(offset, 0))
    threshold = point.threshold + (x[k] + point.mean @ change if m else 0.0)
    return Step(change, threshold, answer.fractions[:m], max(nu * float(gain), 0.0))
