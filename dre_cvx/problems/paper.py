"""The paper's three problems, and one that extends them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._utils import as_number
from ..errors import DataWarning, warn
from ..objective import Rule
from ..penalties import Hook, Penalty
from .problem import Problem


@dataclass(frozen=True, repr=False, eq=False)
class TrimmedProblem(Problem):
    """Estimate p/q from the share ν of the numerator that has the lowest ratio: (8) and (9).

    With z_i = δ·p_i − log Σ_j b_j exp(δ·q_j), the problem is ::

        max_δ min_w  Σ w_i z_i − R(δ)     subject to  0 ≤ w_i ≤ a_i,  Σ w_i = ν

    Parameters
    ----------
    X_p : array, data frame or sparse matrix
        The numerator sample, one row for each observation. It may hold outliers.
    X_q : array, data frame or sparse matrix
        The denominator sample.
    nu : float
        The share of the numerator that is **kept**, in (0, 1]. With 1 nothing is trimmed: log-linear KLIEP.
    penalty : L1, L2, ElasticNet, GroupL1, Penalty or callable, optional
        R(δ). A callable takes δ and returns a convex cvxpy expression.
    constraints : callable, optional
        Takes δ and returns a list of cvxpy constraints.
    divergence, trimming : from `dre_cvx.losses`, default KL() and Hinge()
        Another normaliser in place of log N, and smooth weights in place of the minimum over w.
    features : str, callable or scikit-learn transformer, optional
        The features that the log-ratio is linear in; by default the columns themselves. The short names are
        "quadratic", "pairwise", "splines" and "gaussian"; see `dre_cvx.features`.
    sample_weight_p, sample_weight_q : array_like, optional
        Weights ≥ 0. A weight of 2 repeats a row, and a weight of 0 deletes it.
    max_feature_bytes : float, default 2e9
        Features, and a solver's working matrices, are refused if they would take more.

    Attributes
    ----------
    P, Q : ndarray
        The features of each sample, less `origin`. Every problem has these attributes, and is immutable.
    a, b : ndarray
        Their sample weights, each summing to 1.
    origin : ndarray
        Zero, except in columns that lie far from zero for their spread.
    feature_names : tuple of str

    Examples
    --------
    >>> import dre_cvx as dre
    >>> problem = dre.TrimmedProblem([0, 1, 1, 1, 50], [0, 1], nu=0.8)
    >>> dre.solve(problem).ratio([0, 1]).round(6)  # (1/4)/(1/2) and (3/4)/(1/2)
    array([0.5, 1.5])
    """

    nu: float
    penalty: Penalty | Hook | None = None

    @property
    def rules(self) -> tuple[Rule, ...]:
        return (Rule(nu=self.nu),)


@dataclass(frozen=True, repr=False, eq=False)
class ThresholdProblem(Problem):
    """Ignore how far the log-ratio exceeds a fixed threshold: (6) and its slack form (7).

    With the log-ratios z_i of `TrimmedProblem`::

        max_δ  Σ a_i min(z_i − t0, 0) − R(δ)

    Parameters
    ----------
    X_p, X_q, penalty, constraints, divergence, trimming, features, sample_weight_p, sample_weight_q, max_feature_bytes
        As for `TrimmedProblem`; `X_p` is the numerator.
    t0 : float
        The threshold on the log-ratio. At or below 0, δ = 0 is optimal.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.solve(dre.ThresholdProblem([0, 1, 1, 1, 50], [0, 1], t0=1.0)).ratio([0, 1]).round(4)
    array([0.5, 1.5])
    """

    t0: float
    penalty: Penalty | Hook | None = None

    @property
    def rules(self) -> tuple[Rule, ...]:
        return (Rule(t0=self.t0),)


@dataclass(frozen=True, repr=False, eq=False)
class SymmetricProblem(Problem):
    """Fit p/q and q/p with one δ, trimming both samples: (14)-(16), or the untrimmed (13).

    With y_j = −δ·q_j − log Σ_i a_i exp(−δ·p_i), the problem is ::

        max_δ  Σ a_i min(z_i − t0, 0) + Σ b_j min(y_j − t0, 0) − R(δ)

    Parameters
    ----------
    X_p, X_q, penalty, constraints, divergence, trimming, features, sample_weight_p, sample_weight_q, max_feature_bytes
        As for `TrimmedProblem`; `X_p` is the numerator.
    t0 : float, pair of floats or None, default 1.0
        The threshold on both log-ratios, or the one on z and the one on y. None gives (13),
        max Σ a_i z_i + Σ b_j y_j − R(δ).

    Warns
    -----
    DataWarning
        If t0 ≤ 0, where δ = 0 is optimal; or if t0 ≥ log n, which no row within the other sample's hull can exceed.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.solve(dre.SymmetricProblem([0, 1, 1, 1], [0, 1], t0=None)).ratio([0, 1]).round(4)
    array([0.5, 1.5])
    """

    t0: float | tuple[float, float] | None = 1.0
    penalty: Penalty | Hook | None = None

    def __post_init__(self, *arguments: Any) -> None:
        super().__post_init__(*arguments)
        if self.t0 is None or not self.has_the_papers_loss:
            return
        thresholds = np.array([rule.t0 for rule in self.rules])
        # N(δ) ≥ b_j exp(δ·q_j) caps the log-ratio at each q_j, and so between them.
        caps = np.array([-np.log(masses[masses > 0].min()) for masses in (self.b, self.a)])
        if (thresholds <= 0).all():
            warn(f"t0={self.t0} makes δ = 0 optimal: no row then has a loss. Use a t0 above 0.", DataWarning)
        elif (thresholds >= caps).all():
            warn(
                f"t0={self.t0} makes trimming vacuous for every row within the other sample's convex hull, where "
                f"no log-ratio can exceed {caps.max():z.3g}. Unless some rows lie far outside it, this is the "
                "untrimmed (13). Lower t0 to trim.",
                DataWarning,
            )

    def _checked(self, name: str, value: Any) -> Any:
        takes = "a finite threshold on the log-ratio, a pair of them for the two samples, or None"
        if isinstance(value, tuple | list | np.ndarray) and np.array(value, dtype=object).shape == (2,):
            return tuple(as_number(t0, name, "a finite threshold for each sample in a pair") for t0 in value)
        return None if value is None else as_number(value, name, takes)

    @property
    def rules(self) -> tuple[Rule, ...]:
        return tuple(Rule(t0=t0) for t0 in (self.t0 if isinstance(self.t0, tuple) else [self.t0] * 2))


@dataclass(frozen=True, repr=False, eq=False)
class TwoSidedProblem(Problem):
    """Fit p/q and q/p with one δ, keeping a share of each sample. It extends (13), and is not in the paper. ::

        max_δ min_{w, v}  Σ w_i z_i + Σ v_j y_j − R(δ)
        subject to  0 ≤ w ≤ a,  Σ w = ν_p,  0 ≤ v ≤ b,  Σ v = ν_q

    with z and y as in `SymmetricProblem`. Swapping the samples and the shares negates δ.

    It resists numerator rows with a high ratio and denominator rows with a low one. It does not resist the other
    two kinds, because a side's trimmed rows still stand in the other side's normaliser.

    Parameters
    ----------
    X_p, X_q, penalty, constraints, divergence, trimming, features, sample_weight_p, sample_weight_q, max_feature_bytes
        As for `TrimmedProblem`; `X_p` is the numerator.
    nu_p, nu_q : float
        The shares of the numerator and of the denominator that are **kept**, each in (0, 1].

    Examples
    --------
    >>> import dre_cvx as dre
    >>> solution = dre.solve(dre.TwoSidedProblem([0, 1, 1, 1, 50], [0, 1, 0, 1, -50], nu_p=0.8, nu_q=0.8))
    >>> solution.trimmed_index, solution.trimmed_index_q, solution.delta.round(4)  # log 3
    (array([4]), array([4]), array([1.0986]))
    """

    nu_p: float
    nu_q: float
    penalty: Penalty | Hook | None = None

    @property
    def rules(self) -> tuple[Rule, ...]:
        return Rule(nu=self.nu_p), Rule(nu=self.nu_q)
