"""The cones of a conic form, in the oracle's own arithmetic.

For s in a cone and y in its dual, y·s ≥ 0 is that cone's share of the duality gap. `holding` says how far s can
move while that share stays small.
"""

import numpy as np

from .._utils import Array
from ..penalties import Cone

_DEPTH = 1e-13  # the least; the duality gap pays for it
_HALVINGS = 30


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


def inside_dual(cone: Cone, y: Array, depth: float) -> Array:
    """`lifted_dual`, and a relative `depth` further. On a curved cone's edge, y shows none of its curvature."""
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
    return lifted_dual(cone, y) + max(depth, _DEPTH) * np.abs(y).max() * inwards


def holding(cone: Cone, y: Array, s: Array) -> Array:
    """A matrix D with ‖D s'‖ ≤ y·s' for every s' in the cone, which is tight near s. Not for the zero cone."""
    match cone.kind:
        case "nonneg":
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
                rows.append(
                    next((h / 2 for h in steps if _in_dual(cone, y + h) and _in_dual(cone, y - h)), 0 * y)
                )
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
