"""The divergence: the one place, beside the oracle's own, that knows the normaliser."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ._utils import Array, Frozen


class Tilt(NamedTuple):
    """The normaliser at some scores s of the reference rows."""

    log_normaliser: float
    u: Array  # its gradient in s: the rows' masses times their ratios, which sum to 1
    curvatures: Array  # its Hessian in s is diag(h) − hhᵀ/Σh, for these h


@dataclass(frozen=True)
class KL(Frozen):
    """The paper's divergence. Its normaliser is log N = log Σ b_j exp(s_j), and its ratio exp(s − log N)."""

    def tilt(self, scores: Array, masses: Array) -> Tilt:
        if masses.min() == 0:
            scores = np.where(masses > 0, scores, -np.inf)
        top = scores.max()
        u = scores - top
        np.exp(u, out=u)
        u *= masses
        total = u.sum()
        u /= total
        return Tilt(float(top + np.log(total)), u, u)

    def far_slope(self, scores: Array, masses: Array) -> float:
        """The limit of log N(t·s)/t."""
        return float(scores.max(where=masses > 0, initial=-np.inf))

    def log_normaliser(self, scores: Any, masses: Array) -> Any:
        """log N in cvxpy, for positive masses."""
        import cvxpy as cp

        return cp.log_sum_exp(scores + np.log(masses))

    def divergence(self, u: Any, masses: Any) -> Any:
        """Its conjugate in cvxpy, Σ u log(u/b). The factor n cancels, and keeps the cones near 1."""
        import cvxpy as cp

        n = u.size
        return cp.sum(cp.rel_entr(n * u, n * masses)) / n
