"""Custom terms: the cones of their conic form in the oracle's own arithmetic, and what multipliers prove of them.

For s in a cone and y in its dual, y·s ≥ 0 is that cone's share of the duality gap. `holding` says how far s can
move while that share stays small.
"""

from dataclasses import dataclass

import numpy as np

from .._utils import Array
from ..conic import Cone, ConicForm

EPSILON = float(np.finfo(float).eps)
_DEPTH = 1e-13  # relative: how far inside its cone a multiplier is put; the duality gap pays for it
_FLAT = 1e-10  # an eigenvalue of a quadratic's correlations that may be rounding
_HALVINGS = 30


@dataclass(frozen=True)
class ConicSubgradient:
    """For every feasible x + z:  R(x + z) ≥ R(x) + slope·z + ‖curves·z‖² + ‖kinks·z‖ − 2 gap."""

    value: float  # R(x), without its constant
    slope: Array
    sizes: Array  # of the terms that were summed for `slope`
    gap: float
    curves: Array
    kinks: Array
    violation: float  # how far x is outside the cones, in log-ratio
    violation_cost: float  # at the multipliers' prices
    is_curved: bool  # whether a curved cone has a multiplier


def conic_subgradient(form: ConicForm, x: Array, y: Array, spread: Array) -> ConicSubgradient:
    """What the multipliers y prove at x, once they have been moved into the dual cones."""
    y, slack = y.copy(), form.b - form.A @ x
    rounding = EPSILON * (np.abs(form.b) + abs(form.A) @ np.abs(x))
    units = np.concatenate([1 / spread, np.ones(len(x) - len(spread))])
    scale = abs(form.A) @ (units + np.abs(x)) + np.abs(form.b)  # what a unit of log-ratio does to each slack
    gap = cost = violation = 0.0
    kinks, is_curved = [np.zeros((0, len(x)))], any(y[cone.rows].any() for cone in form.cones if cone.curved)
    for cone in form.cones:
        rows = cone.rows
        prices = y[rows] = inside_dual(cone, y[rows])
        inside = lifted(cone, slack[rows])
        outside, size = np.abs(inside - slack[rows]), scale[rows].max() if cone.curved else scale[rows]
        violation = max(violation, np.divide(outside, size, out=0 * outside, where=outside > 0).max())
        if cone.kind == "zero":  # an equality holds as stiffly as one likes, at the price of its violation
            prices = np.maximum(np.abs(prices), 1 / np.where(size > 0, size, 1))
        gap += abs(float(prices @ inside))
        cost += float(np.abs(prices) @ (outside + rounding[rows]))
        kinks.append(holding(cone, prices, inside) @ form.A[rows])
    sizes = abs(form.P) @ np.abs(x) + np.abs(form.c) + abs(form.A.T) @ np.abs(y)
    value, slope = float(x @ form.P @ x / 2 + form.c @ x), form.P @ x + form.c + form.A.T @ y
    holding_rows = _root(form.P / 2), np.vstack(kinks)
    return ConicSubgradient(value, slope, sizes, gap + cost, *holding_rows, violation, cost, is_curved)


def _root(P: Array) -> Array:
    """Rows whose squares sum to zᵀPz."""
    roots = np.sqrt(P.diagonal())
    used = roots > 0
    values, vectors = np.linalg.eigh(P[np.ix_(used, used)] / np.outer(roots[used], roots[used]))
    real = values > _FLAT
    rows = np.zeros((real.sum(), len(P)))
    rows[:, used] = (vectors[:, real] * np.sqrt(values[real])).T * roots[used]
    return rows


def lifted(cone: Cone, s: Array) -> Array:
    """s if it is in the cone, and otherwise a point of the cone near it."""
    match cone.kind:
        case "zero":
            return np.zeros(len(s))
        case "nonneg":
            return np.maximum(s, 0)
        case "soc":  # ‖s₁…‖ ≤ s₀
            return np.append(max(s[0], np.linalg.norm(s[1:])), s[1:])
        case "psd":
            least = np.linalg.eigvalsh(_matrix(s))[0]
            return s + max(-least, 0) * _vector(np.eye(len(_matrix(s))))
        case "exp":  # s₁ exp(s₀/s₁) ≤ s₂
            options = [np.array([min(s[0], 0), 0, max(s[2], 0)])]
            if s[1] > 0:
                options.append(np.array([s[0], s[1], max(s[2], s[1] * np.exp(s[0] / s[1]))]))
            return min(options, key=lambda point: np.abs(point - s).max())
        case _:  # |s_last| ≤ Π s_k^power_k
            bases = np.maximum(s[:-1], 0)
            reach = np.prod(bases**cone.powers)
            return np.append(bases, np.clip(s[-1], -reach, reach))


def lifted_dual(cone: Cone, y: Array) -> Array:
    """`lifted` for the dual cone, which is the cone itself after a linear map."""
    match cone.kind:
        case "zero":
            return y
        case "exp":
            s = lifted(cone, np.array([y[0] - y[1], -y[0], y[2]]))
            return np.array([-s[1], -s[1] - s[0], s[2]])
        case "pow":
            powers = np.append(cone.powers, 1)
            return lifted(cone, y / powers) * powers
        case _:
            return lifted(cone, y)


def inside_dual(cone: Cone, y: Array) -> Array:
    """`lifted_dual`, and a little further. On a curved cone's edge, y shows none of its curvature."""
    match cone.kind:
        case "soc":
            inwards = np.eye(1, len(y))[0]
        case "psd":
            inwards = _vector(np.eye(len(_matrix(y))))
        case "exp":
            inwards = np.array([-1.0, 1.0, 1.0])
        case "pow":
            inwards = np.append(cone.powers, 0)
        case _:
            inwards = np.zeros(len(y))
    return lifted_dual(cone, y) + _DEPTH * np.abs(y).max() * inwards


def holding(cone: Cone, y: Array, s: Array) -> Array:
    """A matrix D with ‖D s'‖ ≤ y·s' for every s' in the cone, which is tight near s."""
    match cone.kind:
        case "zero" | "nonneg":
            return np.diag(y)
        case "soc":  # y·s = α + β, with α, β ≥ 0 along y's two eigenvectors, and the rest of s is held by 2αβ
            length = np.linalg.norm(y[1:])
            axis = y[1:] / (length or 1)
            large, small = y[0] + length, max(y[0] - length, 0)
            across = np.sqrt(large * small / 2) * (np.eye(len(y))[1:] - np.outer(axis, np.append(0, axis)))
            return np.vstack([large / 2 * np.append(1, axis), small / 2 * np.append(1, -axis), across])
        case "psd":  # the Frobenius norm of √Y S √Y is at most its trace
            values, vectors = np.linalg.eigh(_matrix(y))
            root = vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
            return np.array([_vector(root @ _matrix(unit) @ root) for unit in np.eye(len(y))])
        case _:  # if y ± h are both in the dual cone, then |h·s| ≤ y·s; the longest h run along its edge
            rows = [y]
            for tangent in np.linalg.svd(np.array([y, s]))[2][2:] if y.any() else ():
                steps = (tangent * np.abs(y).max() / 2**k for k in range(_HALVINGS))
                allowed = (h for h in steps if _in_dual(cone, y + h) and _in_dual(cone, y - h))
                rows.append(next(allowed, 0 * y) / 2)
            return np.array(rows) / np.sqrt(len(rows))


def contains(cone: Cone, s: Array, rounding: Array) -> bool:
    """Whether s is in the cone. Rounding counts in its favour on a flat face, and against it on a curved one."""
    s = np.where(np.abs(s) <= rounding, 0, s)
    if cone.kind == "soc" and np.count_nonzero(s[1:]) <= 1:
        return bool(np.abs(s[1:]).sum() <= s[0] + rounding.sum())
    margin = rounding.sum() * s.any()
    match cone.kind:
        case "soc":
            s[0] -= margin
        case "psd":
            s -= margin * _vector(np.eye(len(_matrix(s))))
        case "exp":
            s[0] += margin * (s[1] > 0)
        case "pow":
            s[-1] += margin * np.sign(s[-1])
    return np.array_equal(lifted(cone, s), s)


def _in_dual(cone: Cone, y: Array) -> bool:
    return bool(np.abs(lifted_dual(cone, y) - y).max() <= _DEPTH / 100 * np.abs(y).max())


def _matrix(s: Array) -> Array:
    """A symmetric matrix from its lower triangle, row by row, in which the off-diagonal entries carry √2."""
    n = int(np.sqrt(2 * len(s)))
    lower = np.zeros((n, n))
    lower[np.tril_indices(n)] = s
    return np.diag(lower.diagonal()) + (np.tril(lower, -1) + np.tril(lower, -1).T) / np.sqrt(2)


def _vector(matrix: Array) -> Array:
    i, j = np.tril_indices(len(matrix))
    return matrix[i, j] * np.where(i == j, 1, np.sqrt(2))
