"""What Newton's method remembers of one side between its steps."""

import numpy as np

from ..._utils import Array, Indices, scatter
from ...objective import Scores, kept_weights
from .groups import Groups, nearest
from .passes import Curvature

_WIDEST_BAND = 20_000  # rows
_NO_SLACK = 1e-14  # in the objective
_FEW_TIED = 1e-3  # a mass


class SideState:
    """The side's weights, as their `mass` and their sum over the rows, and what stands in for its Hessian."""

    def __init__(self, scores: Scores) -> None:
        self.side, self.curvature = scores.side, Curvature()
        self.groups: Groups | None = None
        self.fractions: Array | None = None
        self.mass, self.kept_sum = self.side.nu, np.zeros(0)

    def sort(self, scores: Scores) -> None:
        """Take the weights that are best at these scores."""
        if self.side.trims or not len(self.kept_sum):
            weights = scores.weights()
            self.mass, self.kept_sum = float(weights.sum()), weights @ self.side.rows

    def pool(self, scores: Scores, delta: Array, singles: int) -> None:
        """Group the rows that are far from the threshold, and take the groups' best weights."""
        side = self.side
        if not side.trims:
            return self.sort(scores)
        self.groups = groups = Groups(side.rows, side.masses, scores.own - scores.threshold, singles)
        own = groups.means @ (side.sign * delta)
        below = groups.masses * (own < scores.threshold)
        self._weigh(groups, kept_weights(own, groups.masses, side.nu) if side.t0 is None else below)

    def adopt(self, fractions: Array, margins: Array, tied: float) -> bool:
        """Take a step's weights. Return whether its `margins` contradict them, so that some groups had to split."""
        assert self.groups is not None
        self._weigh(self.groups, self.groups.masses * fractions)
        finer = self.groups.split(margins, fractions, tied)
        self.fractions = fractions if finer is None else finer
        return finer is not None

    def _weigh(self, groups: Groups, weights: Array) -> None:
        self.mass = self.side.nu if self.side.t0 is None else float(weights.sum())
        self.kept_sum = weights @ groups.means

    def is_bent(self, bend: float) -> bool:
        """Whether it matters that a fixed threshold ended this far above the rows that the step tied to it."""
        if self.groups is None or self.fractions is None:
            return bend > 0
        tied = float(self.groups.masses @ np.minimum(self.fractions, 1 - self.fractions))
        return bool(bend * max(tied, _FEW_TIED) > _NO_SLACK)

    def gradient(self, scores: Scores) -> Array:
        return self.side.sign * (self.kept_sum - self.mass * scores.mean)

    def weights(self, scores: Scores) -> Array:
        if self.groups is not None and self.fractions is not None:
            return self.groups.weights(self.fractions)
        return scores.weights()

    def hessian(self, scores: Scores, delta: Array, columns: Indices) -> Array:
        return self.mass * self.curvature.at(
            scores, delta, columns, rough=self.side.trims and not self.groups
        )

    def kink_curvature(self, scores: Scores, columns: Indices, singles: int) -> Array | float:
        """The density of the scores at the threshold, times the scatter of the rows there about its own pace."""
        if not self.side.trims:
            return 0.0
        margins = scores.own - scores.threshold
        half_of_smaller_part = int(len(margins) * min(self.mass, 1 - self.mass) / 2)
        band = nearest(margins, max(singles, min(half_of_smaller_part, _WIDEST_BAND)))
        if (reach := np.abs(margins[band]).max()) == 0:
            return 0.0
        rows, masses = self.side.rows[band], self.side.masses[band]
        # A share's threshold moves with the rows on it, and a fixed one with the normaliser.
        centre = masses @ rows / masses.sum() if self.side.t0 is None else scores.mean
        return scatter(rows, masses, centre, columns) / (2 * reach)
