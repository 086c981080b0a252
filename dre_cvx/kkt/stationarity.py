"""The penalty's subdifferential at δ, which the gradient has to lie in."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._utils import Array


@dataclass(frozen=True)
class Subdifferential:
    """∂R(δ) for R = shift·δ + Σ l1|δ| + Σ l2 δ²: the box ``centre ± halfwidth``."""

    delta: Array
    l1: Array
    l2: Array
    shift: Array | float
    centre: Array
    halfwidth: Array

    @classmethod
    def at(
        cls, delta: Array, l1: Array, l2: Array, negligible: Array, shift: Array | float = 0.0
    ) -> Subdifferential:
        """Entries of δ within `negligible` of zero count as zero; the duality gap pays for that."""
        at_kink = np.abs(delta) <= negligible
        centre = shift + 2 * l2 * delta + np.where(at_kink, 0, l1 * np.sign(delta))
        return cls(delta, l1, l2, shift, centre, l1 * at_kink)

    def residual(self, gradient: Array) -> Array:
        """The gradient minus the nearest subgradient."""
        offset = gradient - self.centre
        return offset - np.clip(offset, -self.halfwidth, self.halfwidth)

    def fenchel_gap(self, gradient: Array) -> tuple[Array, Array]:
        """R(δ) + R*(g) − g·δ for each column, and the part of g that lies where R* is infinite."""
        gradient = gradient - self.shift
        inside = np.clip(gradient, -self.l1, self.l1)
        outside, ridge = gradient - inside, self.l2 > 0
        gaps = self.l1 * np.abs(self.delta) - inside * self.delta
        gaps[ridge] += (outside - 2 * self.l2 * self.delta)[ridge] ** 2 / (4 * self.l2[ridge])
        return gaps, np.where(ridge, 0, outside)
