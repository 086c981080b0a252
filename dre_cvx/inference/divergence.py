"""The size of a shift: the KL divergence within the model, less what fitting to noise adds."""

from dataclasses import dataclass

import numpy as np

from ..results import Solution
from .estimates import Estimate, normal_quantile
from .influence import Influence


@dataclass(frozen=True, repr=False, eq=False)
class Divergence(Estimate):
    """An `Estimate` whose variance grows with the true value K, as ``growth·K + floor``."""

    _growth: float
    _floor: float
    _unclipped: float = np.nan

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The K ≥ 0 from which the estimate is not too many of their own standard errors away."""
        z2 = normal_quantile(level) ** 2
        middle = self._unclipped + z2 * self._growth / 2
        half = np.sqrt(np.maximum(middle**2 - self._unclipped**2 + z2 * self._floor, 0))
        return float(np.maximum(middle - half, 0)), float(np.maximum(middle + half, z2 * self._growth / 2))


def divergence(solution: Solution) -> Divergence:
    """The kept rows' mean log-ratio. In sample it is too high by about ½ tr(H⁻¹V), as in Takeuchi's criterion."""
    at, problem = Influence(solution, "divergence", as_fitted=True), solution.problem
    scores, w = at.sides[0], at.weights[0] / at.weights[0].sum()
    z = np.where(w > 0, scores.own - scores.log_normaliser, 0)
    value, moves = float(w @ z), scores.u - problem.b
    noise = at.root.T @ at.noise @ at.root / at.weights[0].sum()
    shrunk = problem.penalty is not None  # then what can be estimated is the fit's own score on new rows
    vanished = -np.log(problem.design.support.share)
    corrected = (
        value
        + vanished
        - np.trace(noise) * (1 if shrunk else 0.5)
        - (scores.u @ scores.u - problem.b @ problem.b) / 2
    )
    variance = np.sum((w * (z - value)) ** 2) + moves @ moves + np.expm1(vanished) * (problem.b @ problem.b)
    growth = variance / (value + vanished) if value + vanished > 0 else 2 * (w @ w + problem.b @ problem.b)
    floor, estimate = np.sum(noise**2) / 2, max(corrected, 0.0)
    notes = [
        "The rows are few for the columns, so that is a shrunken fit's, and the true divergence may be larger."
    ] * shrunk
    if solution.trimmed.any():
        notes.append(f"It leaves out {solution.trimmed.sum()} of the numerator's rows, as dre.fit does.")
    error = np.sqrt(growth * estimate + floor)
    return Divergence(
        float(estimate),
        float(error),
        tuple(notes),
        "KL divergence",
        float(growth),
        float(floor),
        float(corrected),
    )
