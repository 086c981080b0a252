"""The record of what `fit` decided, with the evidence. Code reads this, and `words` makes the sentences from it."""

from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

from .._utils import Array, Displayed, Frozen, Table
from ..storage import stored
from ..tables import Support
from ..tuning import EVIDENCE, MISFIT_LIMIT


@dataclass(frozen=True, repr=False, eq=False)
class NuCurve(Frozen, Displayed):
    """The curve that ``nu="auto"`` chose from.

    Attributes
    ----------
    nu, misfit : ndarray
        For each ν, the Anderson-Darling distance between the kept rows' scores and the reweighted
        denominator's, along the fitted direction. It is about 1 or less where the model holds.
    covered : float
        The share of the numerator whose scores the denominator's reach. Any trimming goes at least that far.
    chosen : float
    fits : bool
        Whether the misfit at some ν is at most 4, and no feature is `unmatched`.
    unmatched : str or None
        A feature whose own distribution the reweighting fails to match, although the scores agree.
    """

    nu: Array
    misfit: Array
    covered: float
    chosen: float
    fits: bool
    unmatched: str | None = None

    @property
    def least_misfit(self) -> float:
        return float(self.misfit[self.nu <= max(self.covered, self.nu[0])].min())

    def _blocks(self) -> list[str | Table]:
        if self.fits and self.chosen == 1:
            is_rough = self.misfit[-1] > MISFIT_LIMIT
            rough = f" The model fits only roughly (misfit {self.misfit[-1]:.2g})."
            return [f"There is no clear evidence for trimming, so ν = 1.{rough if is_rough else ''}"]
        if self.fits:
            text = f"ν = {self.chosen:.4g} was chosen by goodness of fit; the model fits there."
            if self.misfit[-1] <= MISFIT_LIMIT and self.chosen < 0.95:
                text += " These samples are too small to rule out a larger ν, so compare a few."
            return [text]
        sign = "the samples hardly overlap"
        if self.unmatched:
            sign = f"{self.unmatched!r} stays unmatched"
        elif self.least_misfit > MISFIT_LIMIT:
            sign = f"least misfit {self.least_misfit:.3g}"
        outcome = "nothing is trimmed" if self.chosen == 1 else f"ν = {self.chosen:.4g} is only a guess"
        return [
            f"No ν makes the model fit ({sign}), so {outcome}. The samples differ in more than these features' means: "
            "try richer features; or decay=True, if there are outliers that no gap gives away."
        ]


@dataclass(frozen=True, repr=False, eq=False)
class CVCurve(Frozen, Displayed):
    """The held-out trimmed objective for each set of features and each λ that was tried.

    Attributes
    ----------
    features : tuple of str
        A label for each set of features.
    lam, score, error : ndarray of shape (sets, values)
        λ, the mean over the folds, and its standard error. NaN where a value was not reached or not bounded.
    chosen : tuple of int
        The winner's position in those arrays.
    """

    features: tuple[str, ...]
    lam: Array
    score: Array
    error: Array
    chosen: tuple[int, int]

    def _blocks(self) -> list[str | Table]:
        winner = f" with {self.features[self.chosen[0]]}" if len(self.features) > 1 else ""
        return [
            f"Cross-validation chose λ = {self.lam[self.chosen]:.4g}{winner}; "
            f"the held-out objective is {self.score[self.chosen]:.4g} ± {self.error[self.chosen]:.2g}."
        ]


@stored
class Cause(Enum):
    ROWS = "rows"
    EFFECTIVE_ROWS = "effective rows"
    NO_MAXIMISER = "no maximiser"
    FEATURES = "features"
    UNRECORDED = "unrecorded"  # format 1 stored only a sentence


@stored
class Ridge(NamedTuple):
    """Why `fit` added a ridge, with the numbers of `rows` and of `coefficients` if those were the `cause`."""

    cause: Cause
    rows: float = 0
    coefficients: int = 0


@stored
class Outliers(NamedTuple):
    """The evidence for trimming; see `Decisions`."""

    gap: bool
    excess: float
    shortfall: float
    mends: bool = True

    @property
    def found(self) -> bool:
        return self.gap or self.excess > EVIDENCE or (self.shortfall > EVIDENCE and self.mends)


@dataclass(frozen=True, eq=False)
class Decisions(Frozen):
    """What `fit` decided. Each is None if it had no such choice to make.

    Attributes
    ----------
    outliers : tuple or None
        Under ``nu="auto"``, the evidence: whether a `gap` sets the numerator's highest scores apart; the `excess` of
        its rows beyond the denominator's reach, and the denominator's `shortfall` of high scores, in standard errors;
        and whether trimming `mends` the fit, without which a shortfall does not count. It trims if they are `found`.
    ridge : tuple or None
        The `cause` of a ridge that it added, with the numbers of `rows` and `coefficients`.
    nu_curve, cv_curve : NuCurve, CVCurve or None
    numerator : label or None
        The value of ``y`` that the estimator took for the numerator.
    """

    outliers: Outliers | None = None
    ridge: Ridge | None = None
    nu_curve: NuCurve | None = None
    cv_curve: CVCurve | None = None
    numerator: Any = None
    support: Support | None = None  # the problem's groups, and the unmatched rows that it trims or shrinks
    fits: tuple[Any, ...] = ()  # each group's own solution, or None
    remarks: tuple[str, ...] = ()  # the words that a solution of format 0 or 1 was stored with


UNDECIDED = Decisions()
