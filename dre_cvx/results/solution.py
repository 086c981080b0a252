"""A fitted ratio with its proof."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from .._utils import Array, Displayed, Frozen, Indices, Mask, Table
from ..kkt import Certificate
from ..methods import Attempt, History
from ..problems import Problem
from ..tables import Support, log_share_ratios
from .curves import CVCurve, NuCurve
from .decisions import UNDECIDED, Decisions
from .diagnostics import FitSummary
from .groups import Groups, groups_of
from .ranges import supported
from .reports import notes, report, summarise
from .set_aside import SetAside, set_aside

_NO_WEIGHT = 1e-3  # of a row's mass


@dataclass(frozen=True, repr=False, eq=False)
class Solution(Frozen, Displayed):
    """An estimate of p/q, r(x) = exp(δ·f(x)) / N(δ), which averages 1 over the denominator sample.

    `ratio` and `log_ratio` evaluate it, `supported` says where it rests on data, and `summary` explains it. If `fit`
    found `groups` apart from the bulk, that formula holds within each, times the ratio of the samples' shares of it.

    Attributes
    ----------
    problem : TrimmedProblem, ThresholdProblem, SymmetricProblem or TwoSidedProblem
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
        True for the numerator's rows above the threshold, or set aside by `fit`. Rows tied on it may
        lose part of their weight.
    trimmed_index : array or pandas Index
        Those rows' labels in the numerator's index, or else their positions.
    weights_q, trimmed_q, trimmed_index_q, threshold_q
        The same for the denominator, whose rows are trimmed where the log-ratio of q to p is high. If the problem
        has no side q, only what `fit` set aside is marked, the weights are the sample weights and the
        threshold is None.
    set_aside : tuple
        Each row left out, with its `table`, `label`, `reason`, `column` at fault and `position`. It also lists many
        numerator rows that tie on the threshold, if they lose most of their weight.
    kept : float
        The share of the numerator that δ rests on, whether the rest was trimmed or set aside.
    unmatched : float
        The share of the numerator that nothing in the denominator can be reweighted to. Estimates leave it out.
    groups : tuple of Group
        The bulk, and each region apart from it, with both samples' shares and any certified fit within it.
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
    decisions : Decisions
        What `fit` decided, and on what evidence.
    nu_curve, cv_curve : NuCurve, CVCurve or None
        What `fit` chose ν, and λ or the features, from.
    notes : tuple of str
        What calls for care, in words.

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
    decisions: Decisions = UNDECIDED

    @property
    def nu_curve(self) -> NuCurve | None:
        return self.decisions.nu_curve

    @property
    def cv_curve(self) -> CVCurve | None:
        return self.decisions.cv_curve

    @property
    def support(self) -> Support:
        return self.decisions.support or self.problem.design.support

    @property
    def groups(self) -> Groups:
        fits = self.decisions.fits or [None] * len(self.support.left_out)
        return groups_of(self.problem, self.support, [self, *fits])

    @property
    def unmatched(self) -> float:
        return self.support.unmatched

    @property
    def kept(self) -> float:
        a, given = self.problem.a, self.support.given
        shares = np.divide(self.weights, a, out=np.zeros(len(a)), where=a > 0)
        return float(np.average(shares, weights=given[0] if given else self.problem.design.weights[0]))

    @property
    def weights(self) -> Array:
        return self.certificate.weights

    @property
    def threshold(self) -> float:
        return self.certificate.threshold

    @property
    def objective(self) -> float:
        return self.certificate.objective

    @cached_property
    def log_normaliser(self) -> float:
        decayed = self.problem.design.support.decay is not None
        return self.problem.tilted(self.delta)[0] if decayed else self.certificate.log_normaliser

    @property
    def trimmed(self) -> Mask:
        return (self.certificate.places == 1) | self.problem.design.support.mask(0, len(self.weights))

    @property
    def trimmed_index(self) -> Any:
        return _labels(self.trimmed, self.problem.design.indexes[0])

    @property
    def weights_q(self) -> Array:
        return self.problem.b if self.certificate.weights_q is None else self.certificate.weights_q

    @property
    def threshold_q(self) -> float | None:
        if self.certificate.threshold_q is None and len(self.problem.rules) == 2:  # stored by release 0.1.0
            scores = self.problem.program.at(self.delta).sides[1]
            return scores.threshold - scores.log_normaliser
        return self.certificate.threshold_q

    @property
    def trimmed_q(self) -> Mask:
        if self.certificate.places_q is None:  # no side q, or stored by release 0.1.0
            aside = self.problem.design.support.mask(1, len(self.weights_q))
            return aside | (self.weights_q < _NO_WEIGHT * self.problem.b)
        return self.certificate.places_q == 1

    @property
    def trimmed_index_q(self) -> Any:
        return _labels(self.trimmed_q, self.problem.design.indexes[1])

    @property
    def set_aside(self) -> SetAside:
        return set_aside(
            self.problem,
            self.delta,
            [self.trimmed & (self.problem.a > 0), self.trimmed_q & (self.problem.b > 0)],
            _mostly_trimmed_tie(self),
        )

    @property
    def coefficients(self) -> dict[str, float]:
        return dict(zip(self.problem.feature_names, self.delta.tolist(), strict=True))

    @property
    def edges(self) -> Array:
        basis = self.problem.design.basis
        if basis is None or basis.nodes is None:
            raise AttributeError("edges needs features='pairwise' or features='quadratic'.")
        i, j = np.triu_indices(len(basis.nodes))
        matrix = np.zeros((len(basis.nodes),) * 2)
        matrix[i, j] = matrix[j, i] = self.delta[: len(basis.names)][-len(i) :]
        return matrix

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What `fit` chose on the way, why δ is 0 if it is, and any feature or t0 that had no effect."""
        return notes(self)

    def log_ratio(self, X: Any, unknown: Literal["raise", "nan"] = "raise") -> Array:
        """log r(x) = δ·f(x) − log N(δ) for each row of `X`: equation (5).

        It is ∓inf in a group that only one sample has. A level or a gap that neither sample had is an error, or
        with ``unknown="nan"`` gives NaN.

        Examples
        --------
        >>> import dre_cvx as dre
        >>> dre.fit([0, 1, 1, 1], [0, 1], nu=1).log_ratio([1000]).round(2)  # 1000 log 3 − log 2
        array([1097.92])
        """
        if unknown not in ("raise", "nan"):
            raise ValueError(f"unknown takes 'raise' or 'nan', not {unknown!r}.")
        encoded, rows = self.problem.read(X, lenient=unknown == "nan")
        places, found = self.support.places(encoded, rows), rows @ self.delta - self.log_normaliser
        for k in np.unique(places[places > 0]):
            fit, own = self.decisions.fits and self.decisions.fits[k - 1], places == k
            found[own] = (encoded[own] - fit.problem.origin) @ fit.delta - fit.log_normaliser if fit else 0
        return found + log_share_ratios(self.support.shares)[places]

    def supported(self, X: Any) -> Mask:
        """Whether each row of `X` lies where both tables had data. Elsewhere its ratio is an extrapolation.

        The row has to be in a matched region, with every feature and its score within both samples' range there. A
        range of n rows is widened by 1/log₂(2n) of its length. A level or a gap that a sample lacked is outside it.

        Examples
        --------
        >>> import dre_cvx as dre
        >>> dre.fit([0, 1, 1, 1], [0, 1], nu=1).supported([0.5, 30])
        array([ True, False])
        """
        return supported(self.problem, self.support, self.delta, *self.problem.read(X, lenient=True))

    def ratio(self, X: Any, unknown: Literal["raise", "nan"] = "raise") -> Array:
        """The estimate of p(x)/q(x) for each row of `X`. Where it overflows to inf, use `log_ratio`.

        Examples
        --------
        >>> import dre_cvx as dre
        >>> dre.fit([0, 1, 1, 1], [0, 1], nu=1).ratio([0, 1]).round(6)
        array([0.5, 1.5])
        """
        with np.errstate(over="ignore"):
            return np.exp(self.log_ratio(X, unknown))

    def summary(self) -> FitSummary:
        """The size of the shift, the columns that carry it, the rows left out, any doubt, and each feature's balance.

        Examples
        --------
        >>> import dre_cvx as dre
        >>> round(dre.fit([0, 1, 1, 1, 50], [0, 1], nu=0.8).summary().effective_sample_size, 4)  # 1/(¼² + ¾²)
        1.6
        """
        return summarise(self)

    def _blocks(self) -> list[str | Table]:
        return [*report(self), *self.notes]


def _mostly_trimmed_tie(solution: Solution) -> Indices:
    """A repeated code is trimmed as one: its rows sit on the threshold, and none is above it."""
    problem, tied = solution.problem, solution.certificate.on
    is_atom = solution.delta.any() and problem.counts[0][tied].sum() > len(solution.delta) + 1
    return tied if is_atom and 2 * solution.weights[tied].sum() < problem.a[tied].sum() else tied[:0]


def _labels(rows: Mask, index: Any) -> Any:
    return np.flatnonzero(rows) if index is None else index[rows]
