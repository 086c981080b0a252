"""One number with its standard error."""

from dataclasses import KW_ONLY, dataclass

from scipy.special import ndtri

from .._utils import Displayed, Frozen, Table, as_number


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


def normal_quantile(level: float) -> float:
    """How many standard errors a two-sided interval reaches."""
    return float(
        ndtri((1 + as_number(level, "level", "a share in (0, 1), such as 0.95", lambda v: 0 < v < 1)) / 2)
    )
