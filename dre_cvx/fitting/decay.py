"""Sample weights that fade away from the bulk, for the outliers that trimming cannot remove."""

from typing import Any

import numpy as np

from .._utils import Array
from .._utils.quantiles import SD_PER_MAD
from ..features import Expansion, standard_units
from ..tables import MAX_FEATURE_BYTES, fit_design, resolve_features


def decay_weights(
    X_p: Any,
    X_q: Any,
    features: Any = None,
    sample_weight_p: Any = None,
    sample_weight_q: Any = None,
    max_feature_bytes: float = MAX_FEATURE_BYTES,
    gaps: bool = True,
) -> dict[str, Array]:
    """Each sample's weights times ω(x) = exp(−‖(x − median)/MAD‖₄⁴ / 50d), by the name of their argument.

    x is the d numeric columns, after the user's own features but before a built-in expansion. One function of
    x multiplies p and q alike, so the true δ stays the same: the idea of Nagumo and Fujisawa (ICML 2024).
    """
    own = None if isinstance(features, str) or isinstance(resolve_features(features), Expansion) else features
    design, P, Q, a, b = fit_design(X_p, X_q, own, sample_weight_p, sample_weight_q, max_feature_bytes, gaps)
    rows = np.vstack([P, Q])[:, ~design.encoder.indicators]
    median, spread = standard_units(rows, np.concatenate([a, b]) / 2)
    with np.errstate(over="ignore"):
        distances = np.sum((SD_PER_MAD * (rows - median) / spread) ** 4, axis=1)
    exponents = distances / (50 * max(rows.shape[1], 1))
    omega = np.where(exponents < 25, np.exp(-exponents), 0)  # exactly 0 far out, where exp(δ·x) may be huge
    weights = {"sample_weight_p": a * omega[: len(P)], "sample_weight_q": b * omega[len(P) :]}
    if not all(w.any() for w in weights.values()):
        raise ValueError("decay=True leaves one sample no weight, as the two do not overlap. Fit without it.")
    return weights


def decay_note(weights: dict[str, Array]) -> str:
    """What a reader of the solution has to know."""
    faded = [np.count_nonzero(w < 0.01 * np.median(w[w > 0])) for w in weights.values()]
    return (
        f"decay=True left {faded[0]} numerator and {faded[1]} denominator rows under 1% of the usual weight. The "
        "balance is that of the weighted samples, and the ratio is p/q up to a constant factor."
    )
