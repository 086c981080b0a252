"""A group lasso's part in the inequality of `bound`. Its blocks at 0 are kinks like any other."""

import numpy as np

from .._utils import Array, Mask
from .ellipsoid import Ellipsoid
from .statement import Statement


class BlockTerms:
    """Where y = l1 ∘ δ is not 0, ‖y + h‖ exceeds its tangent by at least ‖h⊥‖² / (2‖y + h‖).

    While all the L1 terms stay below twice their value at δ, so does each ‖y + h‖. That makes it a square.
    """

    def __init__(self, stated: Statement, delta: Array, subgradient: Array, at_kink: Mask) -> None:
        self.subgradient, self.value = subgradient, float(subgradient @ delta)
        self.curves = []
        for block in stated.blocks:
            if not at_kink[block[0]]:
                rows = np.zeros((len(block) - 1, len(delta)))
                rows[:, block] = _across(subgradient[block] / stated.l1[block]) * stated.l1[block]
                self.curves.append(rows / np.sqrt(4 * self.value))

    def hold(self, shape: Ellipsoid, radius: float) -> bool:
        """Whether they do stay below it all over the ellipsoid, so that by convexity the curves were valid."""
        if not self.curves:
            return True
        along = radius * shape.reach(self.subgradient[None], 0 * self.subgradient)[0]
        return bool(along + radius**2 < self.value)


def _across(e: Array) -> Array:
    """Rows e_j h_k − e_k h_j, for the largest e_j of a unit vector. By Lagrange, their squares sum to at most ‖h⊥‖²."""
    j = np.abs(e).argmax()
    rows = e[j] * np.eye(len(e))
    rows[:, j] = -e
    return np.delete(rows, j, axis=0)
