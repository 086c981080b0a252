"""What `fit` keeps of its automatic choices."""

from dataclasses import dataclass

from .._utils import Array, Displayed, Frozen, Table
from ..tuning import MISFIT_LIMIT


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
            rough = f" The model fits only roughly (misfit {self.misfit[-1]:.2g})." * bool(
                self.misfit[-1] > MISFIT_LIMIT
            )
            return [f"There is no clear evidence for trimming, so ν = 1.{rough}"]
        if self.fits:
            text = f"ν = {self.chosen:.4g} was chosen by goodness of fit; the model fits there."
            if self.misfit[-1] <= MISFIT_LIMIT and self.chosen < 0.95:
                text += " These samples are too small to rule out a larger ν, so compare a few."
            return [text]
        sign = (
            f"least misfit {self.least_misfit:.3g}"
            if self.least_misfit > MISFIT_LIMIT
            else "the samples hardly overlap"
        )
        sign = f"{self.unmatched!r} stays unmatched" if self.unmatched else sign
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
