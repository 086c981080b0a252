"""A fitted ratio with its proof."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .display import Displayed, Table, listing
from .explanations import why_zero
from .frozen import Frozen
from .history import Attempt, History
from .kkt import Certificate
from .problems import Problem
from .samples import Array, Mask


@dataclass(frozen=True, repr=False, eq=False)
class Solution(Frozen, Displayed):
    """An estimate of p/q, r(x) = exp(δ·f(x)) / N(δ), which averages 1 over the denominator sample.

    Attributes
    ----------
    problem : TrimmedProblem, ThresholdProblem or SymmetricProblem
    delta : ndarray of shape (d,)
        The coefficients, in the units of the features.
    weights : ndarray of shape (n_p,)
        The weights w of (9): a row's sample weight if it is kept, 0 if it is trimmed.
    threshold : float
        The log-ratio t of the last row kept, or the problem's fixed t0.
    trimmed : ndarray of bool, shape (n_p,)
        True for the numerator's rows above the threshold. Rows tied on it may lose part of their weight.
    objective : float
        The value that the problem maximises; for a `TrimmedProblem`, that of (9).
    certificate : Certificate
    method : str
        The method that gave the answer.
    solver : str or None
        The cvxpy solver, if one was used.
    history : History
    attempts : tuple of Attempt
        Everything that was tried, in order.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> solution = dre.fit([0, 1, 1, 1, 50], [0, 1], nu=0.8)
    >>> solution.trimmed, solution.certificate.ok
    (array([False, False, False, False,  True]), True)
    """

    problem: Problem
    delta: Array
    certificate: Certificate
    method: str
    solver: str | None
    history: History
    attempts: tuple[Attempt, ...]

    @property
    def weights(self) -> Array:
        return self.certificate.weights

    @property
    def threshold(self) -> float:
        return self.certificate.threshold

    @property
    def objective(self) -> float:
        return self.certificate.objective

    @property
    def trimmed(self) -> Mask:
        return self.certificate._places == 1

    def log_ratio(self, X: Any) -> Array:
        """log r(x) = δ·f(x) − log N(δ) for each row of `X`: equation (5).

        Examples
        --------
        >>> import dre_cvx as dre
        >>> dre.fit([0, 1, 1, 1], [0, 1], nu=1).log_ratio([1000]).round(2)  # 1000 log 3 − log 2
        array([1097.92])
        """
        return self._log_ratio_of(self.problem._design.transform(X) - self.problem.origin)

    def ratio(self, X: Any) -> Array:
        """The estimate of p(x)/q(x) for each row of `X`. Where it overflows to inf, use `log_ratio`.

        Examples
        --------
        >>> import dre_cvx as dre
        >>> dre.fit([0, 1, 1, 1], [0, 1], nu=1).ratio([0, 1]).round(6)
        array([0.5, 1.5])
        """
        with np.errstate(over="ignore"):
            return np.exp(self.log_ratio(X))

    def _log_ratio_of(self, rows: Array) -> Array:
        """For rows in the coordinates of `problem.P` and `problem.Q`."""
        return rows @ self.delta - self.certificate._log_normaliser

    @cached_property
    def _notes(self) -> list[str]:
        return [why_zero(self.problem)] if self.certificate.ok and not self.delta.any() else []

    def _blocks(self) -> list[str | Table]:
        rows = np.flatnonzero(self.trimmed)
        return [
            f"Density ratio p/q, {self.certificate.verdict}",
            f"{self.problem!r}, solved by {self.method}{f' with {self.solver}' if self.solver else ''}.",
            Table(["feature", "δ"], list(zip(self.problem.feature_names, self.delta, strict=True))),
            f"Objective {self.objective:.6g}, threshold {self.threshold:.4g}. "
            f"Trimmed {len(rows)} of {len(self.weights)} numerator rows{': ' * bool(len(rows))}{listing(rows)}.",
            *self._notes,
        ]
