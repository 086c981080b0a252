"""The errors and warnings of the package. Bad arguments raise plain ``ValueError`` or ``TypeError``."""

import sys
import warnings
from typing import Any

import numpy as np

from .watching import is_shown


class DREError(Exception):
    """Base class of the errors that a well-formed problem can still end in."""


class UnboundedError(DREError):
    """The problem has no maximiser: it is unbounded, or its supremum is not attained.

    Attributes
    ----------
    direction : ndarray of shape (d,)
        A unit vector, checked by the oracle, along which the objective rises from any δ for ever.
    slope : float
        The objective's limiting slope along `direction`: positive if the problem is unbounded, and 0 if the
        supremum is finite but not attained.
    """

    def __init__(self, message: str, direction: np.ndarray, slope: float) -> None:
        super().__init__(message)
        self.direction = direction
        self.slope = slope

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.direction, self.slope)


class InfeasibleError(DREError):
    """No point satisfies a model's constraints.

    Attributes
    ----------
    constraints : tuple of str
        The names of those that contradict each other.
    """

    def __init__(self, message: str, constraints: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.constraints = constraints


class NotCertifiedError(DREError):
    """No attempt gave an answer that the oracle accepts.

    Attributes
    ----------
    solution : Solution or None
        The best rejected answer, if a solver returned one.
    """

    def __init__(self, message: str, solution: Any = None) -> None:
        super().__init__(message)
        self.solution = solution


class TooLargeError(DREError):
    """A model or a feature expansion was refused before it could exhaust memory."""


class NotCertifiedWarning(UserWarning):
    """The answer being returned is approximate, or the oracle could not check all of it."""


class DataWarning(UserWarning):
    """The answer is certified, but something in the data makes it less useful than it looks."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn from the user's own line, however deep in the package the cause was found."""
    if not is_shown(category):
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(f"{__package__}."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
