"""A fitted ratio with its proof."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .curves import CVCurve, NuCurve
from .diagnostics import Summary, balance, concerns, denominator_weights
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
    coefficients : dict
        δ by feature name.
    edges : ndarray
        For pairwise or quadratic features, the symmetric matrix of the coefficients of x_i x_j.
    weights : ndarray of shape (n_p,)
        The weights w of (9): a row's sample weight if it is kept, 0 if it is trimmed. Where many rows
        tie on the threshold, as at δ = 0 or with discrete features, other weights may be equally optimal.
    threshold : float
        The log-ratio t of the last row kept, or the problem's fixed t0.
    trimmed : ndarray of bool, shape (n_p,)
        True for the numerator's rows above the threshold. Rows tied on it may lose part of their weight.
    trimmed_index : array or pandas Index
        Those rows' labels in the numerator's index, or else their positions.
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
    nu_curve, cv_curve : NuCurve, CVCurve or None
        What `fit` chose ν, and λ or the features, from.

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
    nu_curve: NuCurve | None = None
    cv_curve: CVCurve | None = None
    _remarks: tuple[str, ...] = ()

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

    @property
    def trimmed_index(self) -> Any:
        index = self.problem._design.indexes[0]
        return np.flatnonzero(self.trimmed) if index is None else index[self.trimmed]

    @property
    def coefficients(self) -> dict[str, float]:
        return self._by_name(self.delta)

    @property
    def edges(self) -> Array:
        basis = self.problem._design.basis
        if basis is None or basis.nodes is None:
            raise AttributeError("edges needs features='pairwise' or features='quadratic'.")
        i, j = np.triu_indices(len(basis.nodes))
        matrix = np.zeros((len(basis.nodes),) * 2)
        matrix[i, j] = matrix[j, i] = self.delta[: len(basis.names)][-len(i) :]
        return matrix

    def log_ratio(self, X: Any) -> Array:
        """log r(x) = δ·f(x) − log N(δ) for each row of `X`: equation (5).

        Examples
        --------
        >>> import dre_cvx as dre
        >>> dre.fit([0, 1, 1, 1], [0, 1], nu=1).log_ratio([1000]).round(2)  # 1000 log 3 − log 2
        array([1097.92])
        """
        return self._log_ratio_of(self._features(X))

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

    def summary(self) -> Summary:
        """The named coefficients, the trimmed rows, the effective sample size and each feature's balance.

        Examples
        --------
        >>> import dre_cvx as dre
        >>> round(dre.fit([0, 1, 1, 1, 50], [0, 1], nu=0.8).summary().effective_sample_size, 4)  # 1/(¼² + ¾²)
        1.6
        """
        problem, u = self.problem, denominator_weights(self.problem, self.delta)
        before, after = (self._by_name(values) for values in balance(problem, self.weights, u))
        size = float(1 / (u @ u))
        worth = (
            f"The reweighted denominator is worth {size:.1f} of its {len(u)} rows (effective sample size)."
        )
        closing = (self._outcome, worth, *self._notes, *concerns(problem, self.delta, self.weights))
        return Summary(self.coefficients, before, after, self.trimmed_index, size, self._opening, closing)

    def _by_name(self, values: Array) -> dict[str, float]:
        return dict(zip(self.problem.feature_names, values.tolist(), strict=True))

    def _features(self, X: Any) -> Array:
        """New rows in the coordinates of `problem.P` and `problem.Q`."""
        return self.problem._design.transform(X) - self.problem.origin

    def _log_ratio_of(self, rows: Array) -> Array:
        return rows @ self.delta - self.certificate._log_normaliser

    @property
    def _opening(self) -> tuple[str, str]:
        how = f"{self.method} with {self.solver}" if self.solver else self.method
        return f"Density ratio p/q, {self.certificate.verdict}", f"{self.problem!r}, method {how}."

    @property
    def _outcome(self) -> str:
        rows, tied = self.trimmed_index, self.certificate.on
        cut = np.sum(self.problem.a[tied] - self.weights[tied])
        text = (
            f"Objective {self.objective:.6g}, threshold {self.threshold:.4g}. Trimmed {len(rows)} of "
            f"{len(self.weights)} numerator rows{': ' * bool(len(rows))}{listing(rows)}."
        )
        if cut > 1e-6:
            text += f" Rows on the threshold ({len(tied)}) give up {100 * cut:.3g}% of the total weight"
            text += "; other ways to share that may be as good." if len(tied) > len(self.delta) + 1 else "."
        return text

    @cached_property
    def _notes(self) -> list[str]:
        notes = [
            *self._remarks,
            *(repr(curve) for curve in (self.nu_curve, self.cv_curve) if curve is not None),
        ]
        return [*notes, why_zero(self.problem)] if self.certificate.ok and not self.delta.any() else notes

    def _blocks(self) -> list[str | Table]:
        rows = list(self.coefficients.items())
        if len(rows) > Table.limit:
            rows.sort(key=lambda row: -abs(row[1]))
        return [*self._opening, Table(["feature", "δ"], rows), self._outcome, *self._notes]
