"""An approximate inverse of a Hessian with more columns than its rows can fix."""

import numpy as np

from .._utils import Array

_ROWS_A_COLUMN = 10  # from here on, the exact inverse is steady enough
_MOST_STEPS, _SETTLED = 500, 1e-4


def approximate_inverse(H: Array, rows: float) -> Array:
    """Row k is column k's residual from a lasso on the others, scaled so that (ΘH)_kk = 1.

    This is the nodewise regression of van de Geer, Bühlmann, Ritov and Dezeure (2014), which Kim, Liu and Kolar (2021)
    carry over to density ratios. All the lassos share one Gram matrix, so they take their proximal steps together.
    """
    scale = np.sqrt(H.diagonal())
    C, d = H / np.outer(scale, scale), len(H)
    values = np.linalg.eigvalsh(C)
    if rows > _ROWS_A_COLUMN * d and values[0] > 1e-6:
        return np.linalg.inv(C) / np.outer(scale, scale)
    rate, kink = 1 / values[-1], np.sqrt(np.log(d) / rows)
    residuals = ahead = np.eye(d)
    for step in range(_MOST_STEPS):
        moved = ahead - rate * ahead @ C
        moved -= moved.clip(-rate * kink, rate * kink)
        np.fill_diagonal(moved, 1)
        change, residuals = moved - residuals, moved
        if np.abs(change).max() < _SETTLED:
            break
        ahead = residuals + step / (step + 3) * change
    return residuals / np.einsum("ij,ij->i", residuals, C)[:, None] / np.outer(scale, scale)
