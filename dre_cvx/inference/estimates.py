"""One number with its standard error; and that for the size of a shift, the KL divergence."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from scipy.special import ndtri

from .._utils import Displayed, Frozen, Table, as_number
from ..results import Solution, percent
from .influence import Influence


@dataclass(frozen=True, repr=False, eq=False)
class Estimate(Frozen, Displayed):
    """The result of `reweighted_mean` and of `effect`, with its `interval`.

    Attributes
    ----------
    estimate, standard_error : float
    notes : tuple of str
        Whom it is about, and any doubt.
    unmatched : float
        The share of the numerator that it leaves out for want of a counterpart.
    """

    estimate: float
    standard_error: float
    notes: tuple[str, ...]
    _title: str
    _: KW_ONLY
    unmatched: float = 0.0
    _lead: tuple[str, ...] = ()

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The ends of a confidence interval."""
        half = normal_quantile(level) * self.standard_error
        return self.estimate - half, self.estimate + half

    @property
    def sentence(self) -> str:
        low, high = self.interval()
        return (
            f"{self._title}: {self.estimate:.4g}, with a standard error of {self.standard_error:.3g} and a 95% "
            f"interval from {low:.4g} to {high:.4g}."
        )

    def _blocks(self) -> list[str | Table]:
        return [*self._lead, self.sentence, *self.notes]


def tail_share(level: float) -> float:
    """What an interval leaves out at each end."""
    return (1 - as_number(level, "level", "a share in (0, 1), such as 0.95", lambda v: 0 < v < 1)) / 2


def normal_quantile(level: float) -> float:
    """How many standard errors a two-sided interval reaches."""
    return float(-ndtri(tail_share(level)))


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
    """KL(π‖ρ) + Σ π_k KL(p_k‖q_k) over the matched regions, each less what fitting to noise adds to it."""
    problem, groups = solution.problem, [group for group in solution.groups if group.matched]
    p, q = np.array([(group.share_p, group.share_q) for group in groups]).T
    p = p / p.sum()
    noise_p, noise_q = (1 / each.effective_size() for each in problem.given)
    values, optimism, variances, floors = np.transpose([_within(group.solution) for group in groups])
    logs = np.log(p / q, out=np.zeros(len(p)), where=p > 0) + values
    value, free = p @ logs, np.count_nonzero(p) - 1
    corrected = value - p @ optimism - free * (noise_p + noise_q) / 2
    variance = p**2 @ variances + noise_p * p @ (logs - value) ** 2 + noise_q * (p**2 @ (1 / q) - 1)
    growth = variance / value if value > 0 else 2 * (noise_p + noise_q)
    floor, estimate = p**2 @ floors + free * (noise_p + noise_q) ** 2 / 2, max(corrected, 0.0)
    notes = []
    if problem.penalty is not None:
        notes.append(
            "The rows are few for the columns, so that is a shrunken fit's, and the true divergence may be larger."
        )
    if (left := 1 - solution.kept - sum(group.share_p for group in groups[1:])) > 1e-9:
        notes.append(f"It leaves out the {percent(left)} of the numerator that is unmatched or trimmed.")
    error, law = float(np.sqrt(growth * estimate + floor)), (float(growth), float(floor), float(corrected))
    return Divergence(float(estimate), error, tuple(notes), "KL divergence", *law)


def _within(fit: Solution | None) -> tuple[float, float, float, float]:
    """The kept rows' mean log-ratio; its excess in sample, as in Takeuchi's criterion; and its variance's two parts."""
    if fit is None:
        return 0, 0, 0, 0
    at, (p, q) = Influence(fit, "divergence", as_fitted=True), fit.problem.pair
    scores, w = at.sides[0], at.weights[0] / at.weights[0].sum()
    z = np.where(w > 0, scores.own - scores.log_normaliser, 0)
    value, moves = float(w @ z), scores.u - q.masses
    noise = at.root.T @ at.noise @ at.root / at.weights[0].sum()
    # Under a penalty, what can be estimated is the fit's own score on new rows.
    optimism = np.trace(noise) * (0.5 if fit.problem.penalty is None else 1)
    optimism += (1 / q.effective_size(scores.u) - 1 / q.effective_size()) / 2
    variance = p.squares(w) @ (z - value) ** 2 + q.squares(moves).sum()
    return value, optimism, variance, np.sum(noise**2) / 2
