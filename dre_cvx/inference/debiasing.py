"""The matrix Θ ≈ H⁻¹ whose step Θ·gradient undoes a lasso's shrinkage."""

import numpy as np

from .._utils import Array, Indices, scatter
from .influence import Influence

_ROWS_A_COLUMN = 10  # from here on, the exact inverse is steady enough
_COLLINEAR = 1e-10  # an eigenvalue, over the largest
_MOST_STEPS, _SETTLED = 500, 1e-4


def debiasing_matrix(at: Influence, columns: Indices) -> Array:
    """Θ among `columns`. docs/inference.md says why H is not simply the curvature at δ."""
    block, delta = np.ix_(columns, columns), at.solution.delta
    H, rows = at.smooth[block], at.problem.q.effective_size(at.sides[0].u)
    if rows <= _ROWS_A_COLUMN * len(columns):
        return approximate_inverse(*_pooled(at, columns, rows))
    if any(at.edges) and delta.any() and not at.has_atom:
        gradient, size = at.gradient[columns], delta @ at.smooth @ delta
        growth = gradient @ np.linalg.lstsq(H, gradient)[0] + 2 * at.gradient @ delta
        H = H + np.sqrt(size / (size + max(growth, 0))) * (at.curvature[block] - H)
    return approximate_inverse(H, rows)


def _pooled(at: Influence, columns: Indices, rows: float) -> tuple[Array, float]:
    """H from the kept rows too, which under the model spread as the tilted ones do; and the rows it is worth."""
    H, own = at.smooth[np.ix_(columns, columns)], np.zeros((len(columns), len(columns)))
    if not all(w.any() for w in at.weights):
        return H, rows
    for scores, w in zip(at.sides, at.weights, strict=True):
        own += scatter(scores.side.rows, w, w @ scores.side.rows / w.sum(), columns)
    more = at.problem.p.effective_size(at.weights[0]) - 1
    return (rows * H + more * own) / (rows + more), rows + more


def approximate_inverse(H: Array, rows: float) -> Array:
    """Row k is that of the exact inverse among column k and the few others that explain it, and 0 elsewhere.

    This is the nodewise regression of van de Geer, Bühlmann, Ritov and Dezeure (2014), which Kim, Liu and Kolar (2021)
    carry over to density ratios. The lassos only select: their shrinkage would leave a bias among correlated columns.
    A column that the others explain exactly gets a row of zeros.
    """
    scale = np.sqrt(H.diagonal())
    C, d = H / np.outer(scale, scale), len(H)
    values = np.linalg.eigvalsh(C)
    if rows > _ROWS_A_COLUMN * d and values[0] > 1e-6:
        return np.linalg.inv(C) / np.outer(scale, scale)
    inverse = np.zeros_like(C)
    for k, chosen in enumerate(_neighbours(C, 1 / values[-1], np.sqrt(2 * np.log(d) / rows))):
        unit = np.flatnonzero(chosen) == k
        block = C[np.ix_(chosen, chosen)]
        row = np.linalg.lstsq(block, unit, rcond=_COLLINEAR)[0]
        if np.allclose(block @ row, unit, atol=1e-4):
            inverse[k, chosen] = row
    return inverse / np.outer(scale, scale)


def _neighbours(C: Array, rate: float, kink: float) -> Array:
    """Row k marks k and what a lasso of it on the others selects. They share C, so they step together."""
    residuals = ahead = np.eye(len(C))
    for step in range(_MOST_STEPS):
        moved = ahead - rate * ahead @ C
        moved -= moved.clip(-rate * kink, rate * kink)
        np.fill_diagonal(moved, 1)
        change, residuals = moved - residuals, moved
        if np.abs(change).max() < _SETTLED:
            break
        ahead = residuals + step / (step + 3) * change
    return residuals != 0
