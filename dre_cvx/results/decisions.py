"""The record of what `fit` decided, with the evidence. Code reads this, and `words` makes the sentences from it."""

from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

from .._utils import Frozen
from ..storage import stored
from ..tables import Support
from ..tuning import EVIDENCE
from .curves import CVCurve, NuCurve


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
    support: Support | None = (
        None  # the problem's groups, and the unmatched rows that it holds but trims or shrinks
    )
    fits: tuple[Any, ...] = ()  # each group's own solution, or None
    remarks: tuple[str, ...] = ()  # the words that a solution of format 0 or 1 was stored with


UNDECIDED = Decisions()
