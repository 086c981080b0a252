"""Sample weights that fade away from the bulk, for the outliers that trimming cannot remove."""

from __future__ import annotations

from typing import Any

import numpy as np

from .design import MAX_FEATURE_BYTES, fit_design
from .features import robust_scale
from .samples import Array


def decay_weights(
    X_p: Any, X_q: Any, sample_weight_p: Any = None, sample_weight_q: Any = None
) -> tuple[Array, Array]:
    """Each sample's weights times ω(x) = exp(−‖(x − median)/MAD‖₄⁴ / 50d), over the d numeric columns.

    One function of x multiplies p and q alike, so the true δ stays the same: the idea of Nagumo and Fujisawa
    (ICML 2024).
    """
    design, P, Q, a, b = fit_design(X_p, X_q, None, sample_weight_p, sample_weight_q, MAX_FEATURE_BYTES)
    numeric = ~design.encoder.indicators
    if not numeric.any():
        return a, b
    rows = np.vstack([P, Q])[:, numeric]
    median, spread = robust_scale(rows, np.concatenate([a, b]) / 2)
    with np.errstate(over="ignore"):
        exponents = np.mean((1.4826 * (rows - median) / spread) ** 4, axis=1) / 50
    omega = np.where(exponents < 25, np.exp(-exponents), 0)  # exactly 0 far out, where exp(δ·x) may be huge
    return a * omega[: len(P)], b * omega[len(P) :]
