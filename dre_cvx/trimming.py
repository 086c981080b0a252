"""The two halves of the objective in NumPy: the trimmed sum and the log-normaliser.

The oracle keeps its own versions of these, so that a mistake here cannot certify itself.
"""

from __future__ import annotations

import math

import numpy as np

from .samples import Array


def quantile(scores: Array, masses: Array, nu: float) -> float:
    """The score of the last row kept when the lowest share `nu` of the mass is kept."""
    target = nu * (1 - 1e-12)  # so that rounding in ν·n cannot reach into the next row
    if nu == 1:
        return float(scores[masses > 0].max())
    if masses.min() == masses.max():
        k = math.ceil(target * len(scores)) - 1
        return float(np.partition(scores, k)[k])
    order = np.argsort(scores)
    return float(scores[order[min(int(np.searchsorted(np.cumsum(masses[order]), target)), len(order) - 1)]])


def trimmed_sum(scores: Array, masses: Array, nu: float) -> tuple[float, float]:
    """min Σ w_i z_i over 0 ≤ w ≤ a with Σ w = ν, and the threshold of the minimiser."""
    if nu == 1:
        return float(masses @ scores), float(scores.max())
    threshold = quantile(scores, masses, nu)
    shortfall = scores - threshold
    return nu * threshold + float(masses @ np.minimum(shortfall, 0, out=shortfall)), threshold


def kept_weights(scores: Array, masses: Array, nu: float, threshold: float | None = None) -> Array:
    """The weights that attain `trimmed_sum`. Rows on the threshold share what is left equally."""
    if nu == 1:
        return masses
    threshold = quantile(scores, masses, nu) if threshold is None else threshold
    weights, tied = masses * (scores < threshold), np.flatnonzero(scores == threshold)
    weights[tied] = masses[tied] * min(1.0, (nu - weights.sum()) / masses[tied].sum())
    return weights


def tilt(scores: Array, masses: Array) -> tuple[float, Array]:
    """log Σ b_j exp(s_j), and the normalised weights u ∝ b·exp(s)."""
    if masses.min() == 0:
        scores = np.where(masses > 0, scores, -np.inf)
    top = scores.max()
    u = scores - top
    np.exp(u, out=u)
    u *= masses
    total = u.sum()
    u /= total
    return float(top + np.log(total)), u
