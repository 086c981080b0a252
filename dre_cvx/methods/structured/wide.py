"""A Newton step under an elastic net, with many more columns than rows.

Once the coefficients' signs are known the penalty is a ridge, and the step lies in the span of the rows and the
gradient, where it is small. The signs follow from the step's multipliers. Going back and forth is Newton's method on
the dual, which is smooth, so a line search there makes it converge.
"""

from dataclasses import dataclass

import numpy as np

from ..._utils import Array, Mask
from .hinge_qp import Answer, HingeQP

_MOST_ROUNDS, _SHORTEST = 50, 1e-6
_NULL = 1e-13  # an eigenvalue, over the largest


@dataclass(frozen=True)
class Wide:
    """Maximise a hinge QP less Σ l1·|at + x| in its first unknowns, where its H is diag(`ridge`) + spanᵀ·core·span."""

    qp: HingeQP
    span: Array
    core: Array
    ridge: Array
    l1: Array
    at: Array

    def rise(self, x: Array) -> float:
        return float(self.l1 @ (np.abs(self.at + x[: len(self.at)]) - np.abs(self.at)))

    def solve(self, guess: Array | None) -> tuple[Answer, Mask]:
        """The answer, and the coefficients that end at 0."""
        k, signs = len(self.at), np.sign(self.at)
        dual, value = None, np.inf
        for _ in range(_MOST_ROUNDS):
            answer, held = self._with_signs(signs, guess), signs == 0
            guess, ahead, length = (
                answer.fractions,
                np.append(self.span @ answer.x[:k], answer.fractions),
                1.0,
            )
            if np.array_equal(self._signs(ahead), signs):
                break
            while (
                dual is not None
                and self._dual_value(dual + length * (ahead - dual)) > value
                and length > _SHORTEST
            ):
                length /= 2
            if length <= _SHORTEST:
                break
            dual = ahead if dual is None else dual + length * (ahead - dual)
            value, signs = self._dual_value(dual), self._signs(dual)
        return answer, held

    def _pull(self, dual: Array) -> Array:
        """On each coefficient at 0, for a dual point: the step's image in the span, and the hinges' fractions."""
        qp, k, (image, fractions) = self.qp, len(self.at), np.split(dual, [len(self.span)])
        return (
            qp.c[:k]
            - (self.core @ image) @ self.span
            + (qp.cap * fractions) @ qp.A[:, :k]
            + self.ridge * self.at
        )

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
