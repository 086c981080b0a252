"""A Newton step under an elastic net, with many more columns than rows.

Once the coefficients' signs are known the penalty is a ridge, and the step lies in the span of the rows and the
gradient, where it is small. The signs follow from the step's multipliers. Going back and forth is Newton's method on
the dual, which is smooth, so a line search there makes it converge.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import qr

from ..._utils import Array
from .hinge_qp import Answer, HingeQP

_MOST_ROUNDS, _LENGTHS = 50, 0.5 ** np.arange(20)
_NULL = 1e-13  # an eigenvalue, over the largest


def solve_wide(qp: HingeQP, guess: Array | None, rows: Array, ridge: Array, l1: Array, at: Array) -> Answer:
    """Less Σ l1·|at + x| in the first unknowns, where the QP's H is diag(`ridge`) plus a part in the `rows`' span."""
    k, span = len(at), qr(rows.T, mode="economic", check_finite=False)[0].T
    core = span @ qp.H[:k, :k] @ span.T - span * ridge @ span.T
    return _Wide(qp, span, core, ridge, l1, at).solve(guess)


@dataclass(frozen=True)
class _Wide:
    qp: HingeQP
    span: Array
    core: Array  # H less the ridge is spanᵀ·core·span
    ridge: Array
    l1: Array
    at: Array

    def solve(self, guess: Array | None) -> Answer:
        k, signs = len(self.at), np.sign(self.at)
        dual, value = None, np.inf
        for _ in range(_MOST_ROUNDS):
            answer, zeros = self._with_signs(signs, guess), np.flatnonzero(signs == 0)
            guess, ahead = answer.fractions, np.append(self.span @ answer.x[:k], answer.fractions)
            if np.array_equal(self._signs(ahead), signs):
                break
            if (dual := ahead if dual is None else self._no_worse(dual, ahead, value)) is None:
                break
            value, signs = self._dual_value(dual), self._signs(dual)
        rise = float(self.l1 @ (np.abs(self.at + answer.x[:k]) - np.abs(self.at)))
        return replace(answer, rise=rise, zeros=list(zeros))

    def _no_worse(self, dual: Array, ahead: Array, value: float) -> Array | None:
        points = (dual + length * (ahead - dual) for length in _LENGTHS)
        return next((point for point in points if self._dual_value(point) <= value), None)

    def _pull(self, dual: Array) -> Array:
        """On each coefficient at 0, for a dual point: the step's image in the span, and the hinges' fractions."""
        qp, k, (image, fractions) = self.qp, len(self.at), np.split(dual, [len(self.span)])
        of_hinges = (qp.cap * fractions) @ qp.A[:, :k]
        return qp.c[:k] - (self.core @ image) @ self.span + of_hinges + self.ridge * self.at

    def _signs(self, dual: Array) -> Array:
        return np.sign(pull := self._pull(dual)) * (np.abs(pull) > self.l1)

    def _dual_value(self, dual: Array) -> float:
        pull, (image, fractions) = self._pull(dual), np.split(dual, [len(self.span)])
        conjugate = np.sum(np.maximum(np.abs(pull) - self.l1, 0) ** 2 / (2 * self.ridge)) - pull @ self.at
        return float(image @ self.core @ image / 2 + (self.qp.cap * fractions) @ self.qp.offset + conjugate)

    def _with_signs(self, signs: Array, guess: Array | None) -> Answer:
        qp, k, on = self.qp, len(self.at), signs != 0
        # Where the ridge alone would put the step; the rest of it lies along the rows.
        start = np.where(on, (qp.c[:k] - self.l1 * signs) / self.ridge, -self.at)
        spanning = self.span * (on / np.sqrt(self.ridge))
        values, vectors = np.linalg.eigh(spanning @ spanning.T)
        seen = values > _NULL * values[-1]
        basis = (vectors[:, seen] / np.sqrt(values[seen])).T @ spanning / np.sqrt(self.ridge)
        start -= (basis @ (self.ridge * start * on)) @ basis  # that part is the small problem's to find
        images, r = basis @ self.span.T, len(basis)
        H = np.zeros((r + len(qp.c) - k,) * 2)
        H[:r, :r], H[r:, r:] = np.eye(r) + images @ self.core @ images.T, qp.H[k:, k:]
        c = basis @ (qp.c[:k] - self.l1 * signs) - images @ (self.core @ (self.span @ start))
        A = np.hstack([qp.A[:, :k] @ basis.T, qp.A[:, k:]])
        small = HingeQP(H, np.append(c, qp.c[k:]), A, qp.offset + qp.A[:, :k] @ start, qp.cap).solve(guess)
        return Answer(np.append(start + small.x[:r] @ basis, small.x[r:]), small.fractions, small.tied)
