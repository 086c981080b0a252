"""The trimmings: how a row loses its weight as its score passes the threshold."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._utils import Array, Frozen, as_number, quantile
from ..conic import cp, elementwise
from .curves import Curve, logistic, rising_root, softplus
from .divergences import relative_entropy

_ROUNDING = 1e-12  # taken off a share, so that rounding in it cannot reach an outlier


class Trimming(Curve):
    """The base of the trimmings. For one of your own, define `expression` alone.

    That is ψ(s), concave with a continuous slope, and equal to min(s, 0) far from 0. A row's weight is its mass times
    ψ′(score − threshold). To make it fast, add ``value(s)`` and ``derivatives(s)``, which gives ψ′ and −ψ″, in NumPy.
    For the method "dual", add ``dual(w, a)``, which is −Σ a ψ*(w/a) in cvxpy.

    Examples
    --------
    >>> import cvxpy as cp, dre_cvx as dre
    >>> class Ramp(dre.losses.Trimming):
    ...     def expression(self, s):
    ...         return -cp.huber(cp.pos(0.5 - s)) / 2
    >>> dre.fit([0, 1, 1, 1, 50], [0, 1], nu=0.8, trimming=Ramp()).weights.round(6)
    array([0.2, 0.2, 0.2, 0.2, 0. ])
    """

    is_kinked = False

    def threshold(self, scores: Array, masses: Array, nu: float) -> tuple[float, tuple[Array, Array]]:
        """The t at which the weights sum to ν, and the `derivatives` at the scores less t."""
        start = quantile(scores, masses, nu)
        below = masses * (scores <= start)
        above, surplus = masses - below, below.sum() - nu * (1 - _ROUNDING)

        def newton(t: float) -> tuple[Any, ...]:
            """On the logarithms, which stay nearly straight across a gap in the scores."""
            shares, curvatures = found = self.derivatives(scores - t)
            gained, lost = above @ shares + surplus, below @ (1 - shares)
            slope = above @ curvatures / gained + below @ curvatures / lost
            return gained - lost, np.log(lost / gained) / slope, found

        return rising_root(newton, start)

    def faults(self) -> dict[str, Any]:
        values, slopes = elementwise(self.expression, np.array([-1e6, 1e6]))
        return {
            "is not concave by cvxpy's rules": not self.expression(cp.Variable(2)).is_concave(),
            "is not normalised: far from 0, ψ(s) has to be min(s, 0)": (
                not np.allclose([*values, *slopes], [-1e6, 0, 1, 0], rtol=0, atol=1e-8)
            ),
        } | super().faults()


@dataclass(frozen=True)
class Hinge(Frozen, Trimming):
    """The paper's: ψ(s) = min(s, 0). A row is kept whole below the threshold, and dropped above it.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.fit([0, 1, 1, 1, 3], [0, 1], nu=0.8, trimming=dre.losses.Hinge()).weights.round(6)
    array([0.2, 0.2, 0.2, 0.2, 0. ])
    """

    is_kinked = True

    def expression(self, s: Any) -> Any:
        return cp.minimum(s, 0)

    def value(self, s: Array) -> Array:
        return np.minimum(s, 0)


@dataclass(frozen=True)
class Soft(Frozen, Trimming):
    """ψ(s) = −τ log(1 + exp(−s/τ)), so a weight is a_i σ((t − score)/τ). No rows tie, and δ is smooth in ν.

    Parameters
    ----------
    width : float
        τ, in units of the score. The optimal value is within τ log 2 of the hinge's.

    Examples
    --------
    >>> import dre_cvx as dre
    >>> dre.fit([0, 1, 1, 1, 3], [0, 1], nu=0.8, trimming=dre.losses.Soft(0.5)).weights.round(2)
    array([0.2 , 0.19, 0.19, 0.19, 0.02])
    """

    width: float

    def __post_init__(self) -> None:
        self._set(width=as_number(self.width, "width", "a finite width > 0", lambda v: 0 < v < np.inf))

    def expression(self, s: Any) -> Any:
        return -self.width * cp.logistic(-s / self.width)

    def value(self, s: Array) -> Array:
        return -self.width * softplus(-s / self.width)

    def derivatives(self, s: Array) -> tuple[Array, Array]:
        shares = logistic(s / -self.width)
        return shares, shares * (1 - shares) / self.width

    def dual(self, w: Any, a: Array) -> Any:
        return self.width * (relative_entropy(w, a) + relative_entropy(a - w, a))
