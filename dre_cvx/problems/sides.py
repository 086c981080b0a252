"""One side of the objective, in NumPy: a trimmed sum of scores, less a log-normaliser.

The oracle keeps its own version of this arithmetic, so that a mistake here cannot certify itself.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._utils import Array, quantile


class Rule(NamedTuple):
    """Which rows a side keeps: the share `nu` with the lowest log-ratios or, given `t0`, all those below it."""

    nu: float = 1.0
    t0: float | None = None


@dataclass(frozen=True, eq=False)
class Side:
    """Rows x_i of mass a_i, with log-ratios z_i = sign·δ·x_i − log Σ_j b_j exp(sign·δ·y_j).

    Side p scores P against the reference Q, with sign +1. Side q scores Q against P, with sign −1.
    """

    rows: Array
    masses: Array
    reference: Array
    reference_masses: Array
    sign: int
    nu: float
    t0: float | None

    @property
    def trims(self) -> bool:
        return self.nu < 1 or self.t0 is not None

    def at(self, delta: Array) -> Scores:
        return self.scored(self.rows.dot(self.sign * delta), self.reference.dot(self.sign * delta))

    def scored(self, own: Array, reference: Array) -> Scores:
        log_normaliser, u = tilt(reference, self.reference_masses)
        if self.t0 is None:
            kept, threshold = trimmed_sum(own, self.masses, self.nu)
            value = kept - self.nu * log_normaliser
        else:
            threshold = self.t0 + log_normaliser
            shortfall = own - threshold
            value = float(self.masses @ np.minimum(shortfall, 0, out=shortfall))
        return Scores(self, own, reference, threshold, log_normaliser, u, value)


@dataclass(frozen=True, eq=False)
class Scores:
    """A side at one δ. The scores and the threshold are log-ratios plus the log-normaliser."""

    side: Side
    own: Array
    reference: Array
    threshold: float
    log_normaliser: float
    u: Array  # the reference rows' weights, ∝ b·exp(score)
    value: float  # the side's term of the objective

    @cached_property
    def mean(self) -> Array:
        """The reference rows' mean under u."""
        return self.u @ self.side.reference

    def weights(self) -> Array:
        """Each row's weight in the sum: its mass below the threshold, and 0 above."""
        if self.side.t0 is not None:
            return self.side.masses * (self.own < self.threshold)
        return kept_weights(self.own, self.side.masses, self.side.nu, self.threshold)

    def gradient(self, weights: Array | None = None) -> Array:
        """A supergradient of `value` in δ."""
        weights = self.weights() if weights is None else weights
        return self.side.sign * (weights @ self.side.rows - weights.sum() * self.mean)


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
