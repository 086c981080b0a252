"""One side of the objective, as a Newton step sees it."""

import numpy as np

from ..._utils import Array
from ...objective import Scores

_CLOSE = 3e-4  # in log-ratio: every row this near to the threshold gets a hinge
_FAINT = 10  # minus the log of a weight that adds no curvature to speak of
_WHOLE = 1e-10  # a fraction this near to 0 or 1 is that


class SideModel:
    """One side near δ: a hinge for each row near the threshold, and the other rows' weights held."""

    def __init__(self, scores: Scores, mass: float | None) -> None:
        self.side = side = scores.side
        centre = side.reference.rows[scores.u.argmax()]  # it keeps the digits of a flat objective
        mean = scores.u @ (side.reference.rows - centre)
        rows, reference = (side.sign * (X - centre - mean) for X in (side.rows, side.reference.rows))
        margins = scores.own - scores.threshold
        enough = 100 + 4 * rows.shape[1]  # up to d + 1 rows end up tied
        count = max(enough, 2 * np.count_nonzero(np.abs(margins) < _CLOSE))
        self.near = np.argsort(np.abs(margins), kind="stable")[: count * side.trims]
        self.rows, self.margins = rows[self.near], margins[self.near]
        self.held = side.masses * ((margins < 0) | (not side.trims))
        self.held[self.near] = 0
        self.left = side.nu - self.held.sum() if side.t0 is None and side.trims else 0.0
        self.pull = self.held @ rows
        self.mass = scores.weights().sum() if mass is None else mass
        self.root = reference * np.sqrt(self.mass * scores.u)[:, None]
        # The curvature knows nothing of rows that have almost no weight, so a hinge stops each from overtaking.
        gaps = scores.log_normaliser - scores.reference - np.log(side.reference.masses)
        faint = np.argsort(gaps)
        faint = faint[gaps[faint] > _FAINT][:enough]
        self.faint, self.faint_gaps = reference[faint], gaps[faint]
        self.typical = np.hypot.reduce(reference * np.sqrt(scores.u)[:, None], axis=0)

    def weights(self, fractions: Array) -> Array:
        """Every row's weight, given the share of its mass that each near row keeps."""
        weights, masses = self.held.copy(), self.side.masses[self.near]
        sizes = np.abs(self.rows / np.where(self.typical > 0, self.typical, np.inf)).max(axis=1, initial=1)
        whole = np.minimum(fractions, 1 - fractions) * sizes < _WHOLE
        kept = masses * np.where(whole, fractions.round(), fractions).clip(0, 1)
        # What the sum lacks goes to the tied rows, but not to far ones, where it would move the gradient.
        room = np.minimum(kept, masses - kept) / sizes
        if self.side.t0 is None and room.any():
            kept += room * np.clip((self.left - kept.sum()) / room.sum(), -1, 1)
        weights[self.near] = kept
        return weights
