"""A fitted ratio with its proof, and the words for it."""

from functools import cached_property

from .._utils import Table
from .answer import Answer
from .set_aside import SetAside, set_aside
from .summary import FitSummary, notes, report, stated, summarise


class Solution(Answer):
    """An estimate of p/q, r(x) = exp(δ·f(x)) / N(δ), which averages 1 over the denominator sample.

    `ratio` and `log_ratio` evaluate it, `supported` says where it rests on data, `summary` explains it, and `to_json`
    exports it. In each of the `groups` apart from the bulk, such a formula holds times the ratio of their shares.

    Attributes
    ----------
    problem : TrimmedProblem, ThresholdProblem, SymmetricProblem or TwoSidedProblem
    delta : ndarray of shape (d,)
        The coefficients, in the units of the features.
    intercept : float
        The c of r(x) = f*′(δ·(f(x) − origin) + c), under any of `dre_cvx.losses`. For KL it is −log N(δ).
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

    @property
    def set_aside(self) -> SetAside:
        return set_aside(self)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What `fit` chose on the way, why δ is 0 if it is, and any feature or t0 that had no effect."""
        return notes(self)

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
        return [*report(self), *self.notes, stated(self)]
