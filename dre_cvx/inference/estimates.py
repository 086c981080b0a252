"""One number with its standard error; and that for the size of a shift, the KL divergence."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from scipy.special import stdtrit

from .._utils import Displayed, Frozen, Table, as_number
from ..results import Solution, percent, reweighted
from .influence import Influence
from .sampling import Sampling

SHRUNKEN = "Under a penalty these describe the shrunken estimate; they need not cover the true δ."
_TOO_FEW = "The rows are few for the columns, so that is a shrunken fit's; the true divergence may be larger."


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
    _freedom: float = np.inf

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The ends of a confidence interval."""
        half = critical_value(level, self._freedom) * self.standard_error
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


def critical_value(level: float, freedom: float) -> float:
    """How many standard errors a two-sided interval reaches."""
    return float(-stdtrit(freedom, tail_share(level)))


def shown(pvalue: float, equals: str = "") -> str:
    return "< 1e-300" if pvalue < 1e-300 else f"{equals}{pvalue:.3g}"


@dataclass(frozen=True, repr=False, eq=False)
class Divergence(Estimate):
    """An `Estimate` whose variance grows with the true value K, as ``growth·K + floor``."""

    _growth: float
    _floor: float
    _unclipped: float = np.nan

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The K ≥ 0 from which the estimate is not too many of their own standard errors away."""
        z2 = critical_value(level, self._freedom) ** 2
        middle = self._unclipped + z2 * self._growth / 2
        half = np.sqrt(np.maximum(middle**2 - self._unclipped**2 + z2 * self._floor, 0))
        return float(np.maximum(middle - half, 0)), float(np.maximum(middle + half, z2 * self._growth / 2))


def divergence(solution: Solution, sampling: Sampling) -> Divergence:
    """The kept and matched rows' mean log-ratio, less what fitting to noise adds to it, as in Takeuchi's criterion."""
    (p, q), (w, u) = solution.problem.given, reweighted(solution)
    groups = [group for group in solution.groups if group.matched and group.share_p]
    z, noise = np.zeros(len(w)), 1 / p.effective_size() + 1 / q.effective_size()
    optimism, floor = (len(groups) - 1) * noise / 2, (len(groups) - 1) * noise**2 / 2
    for group in groups:
        rows = (slice(None), slice(None)) if group.solution is solution else (group.rows_p, group.rows_q)
        share = group.share_p / (1 - solution.unmatched)
        z[group.rows_p] = np.log(share / group.share_q)
        if fit := group.solution:
            at, own = Influence(fit, sampling.take(rows), as_fitted=True), fit.problem.q
            scores, kept = at.sides[0], at.weights[0]
            z[rows[0]] += np.where(kept > 0, scores.own - scores.log_normaliser, 0)
            wobble = at.root.T @ at.noise @ at.root / kept.sum()
            # Under a penalty, what can be estimated is the fit's own score on new rows.
            optimism += share * np.trace(wobble) * (0.5 if fit.problem.penalty is None else 1)
            optimism += share * (1 / own.effective_size(scores.u) - 1 / own.effective_size()) / 2
            floor += share**2 * np.sum(wobble**2) / 2
    value, notes = float(w @ z), [_TOO_FEW] * (solution.problem.penalty is not None)
    if (left := 1 - solution.kept - sum(group.share_p for group in groups[1:])) > 1e-9:
        notes.append(f"It leaves out the {percent(left)} of the numerator that is unmatched or trimmed.")
    variance = sampling.variance(sampling.totals(w * (z - value), q.masses - u))
    growth, estimate = variance / value if value > 1e-12 else 2 * noise, float(max(value - optimism, 0))
    error, law = float(np.sqrt(growth * estimate + floor)), (growth, floor, value - optimism)
    return Divergence(estimate, error, tuple(notes), "KL divergence", *law, _freedom=sampling.freedom)
