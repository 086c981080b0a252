"""The parts of the objective at one δ, for writing algorithms and proofs by hand."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._utils import Array, Displayed, Frozen, Table
from .program import Point, Program, Scores


def _of_each_side(quantity: Callable[[Scores, Array], Array]) -> tuple[Any, Any]:
    """Two attributes, from the scores and the weights: side p's, and side q's or None."""

    def of(pieces: "Pieces", k: int) -> Array | None:
        sides, weights = pieces._point.sides, pieces._weights  # noqa: SLF001
        return quantity(sides[k], weights[k]) if k < len(sides) else None

    return property(partial(of, k=0)), property(partial(of, k=1))


@dataclass(frozen=True, repr=False, eq=False)
class Pieces(Frozen, Displayed):
    """The result of ``problem.at(delta)``. With L(δ, w) = Σ w_i z_i(δ) and m = Σ w, ::

        ∇L = Pᵀw − m Qᵀu,        ∇²L = −m Cov_u(Q)

    A second side adds its own such terms, on −Q and −P.

    Attributes
    ----------
    scores : ndarray of shape (n_p,)
        The numerator's log-ratios z.
    weights : ndarray of shape (n_p,)
        The best weights at δ, unless others were given. Rows that tie exactly share equally; at a maximiser, a
        solution's own `weights` are the ones that make δ stationary.
    threshold : float
    u : ndarray of shape (n_q,)
        The tilted denominator, u ∝ b·exp(Qδ), summing to 1.
    log_normaliser : float
        log N(δ), for the problem's `P` and `Q`.
    gradient, hessian : ndarray
        ∇L and ∇²L for those weights. Neither includes the penalty. Smooth weights that were not given move with δ.
    objective : float
        The problem's objective at δ, penalty included.
    scores_q, weights_q, u_q
        Side q's log-ratios y, its weights, and the numerator tilted by exp(−Pδ); None if there is no side q.
    """

    _program: Program
    _delta: Array
    _given: list[Array] | None

    @cached_property
    def _point(self) -> Point:
        return self._program.at(self._delta)

    @cached_property
    def _weights(self) -> list[Array]:
        return self._given or [scores.weights() for scores in self._point.sides]

    scores, scores_q = _of_each_side(lambda scores, w: scores.own - scores.log_normaliser)
    weights, weights_q = _of_each_side(lambda scores, w: w.copy())
    u, u_q = _of_each_side(lambda scores, w: scores.u.copy())

    @property
    def threshold(self) -> float:
        p = self._point.sides[0]
        if p.side.t0 is None and not p.smooth:  # a row of weight 0 may be highest, but is never kept
            return min(p.threshold, p.own[p.side.masses > 0].max()) - p.log_normaliser
        return p.threshold - p.log_normaliser

    @property
    def log_normaliser(self) -> float:
        return self._point.sides[0].log_normaliser

    @property
    def objective(self) -> float:
        return self._point.value

    @property
    def gradient(self) -> Array:
        return np.sum(list(map(Scores.gradient, self._point.sides, self._weights)), axis=0)

    @property
    def hessian(self) -> Array:
        sides = zip(self._point.sides, self._weights, strict=True)
        total = np.sum([w.sum() * scores.hessian() for scores, w in sides], axis=0)
        for scores in () if self._given else self._point.sides:
            total += scores.trimming_hessian(scores.side.rows, scores.densities)
        return -total

    def _blocks(self) -> list[str | Table]:
        return [
            f"At this δ the objective is {self.objective:.6g}, and a weight of {self.weights.sum():.4g} is kept, "
            f"with the threshold at {self.threshold:.4g}",
            Table(["δ", "gradient"], list(zip(self._point.delta, self.gradient, strict=True))),
        ]
