"""A share kept on each side."""

from dataclasses import dataclass

from ..objective import Rule
from ..penalties import Hook, Penalty
from .problem import Problem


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
