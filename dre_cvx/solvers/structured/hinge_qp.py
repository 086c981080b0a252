"""A small concave quadratic with hinges. ::

    max_x  c·x − ½ xᵀHx + Σ_i cap_i min(A_i·x + offset_i, 0)

Each hinge has a *fraction* f_i: 1 where its margin A_i·x + offset_i is negative, 0 where it is positive, and
anything between on the kink. At the optimum Hx = c + Aᵀ(cap·f). An interior-point method finds out which
hinges are on their kinks, and one linear system then gives the exact answer.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from ...samples import Array, Mask

_MOST_ITERATIONS = 80


@dataclass(frozen=True)
class Answer:
    x: Array
    fractions: Array
    tied: Mask


@dataclass(frozen=True)
class HingeQP:
    H: Array
    c: Array
    A: Array
    offset: Array
    cap: Array

    def solve(self, guess: Array | None = None) -> Answer:
        """`guess` holds the fractions of a similar problem, whose kinks are tried first."""
        if len(self.cap) == 0:
            return Answer(_solve(_factor(self.H), self.c), self.cap, self.cap > 0)
        if guess is not None and (
            answer := self._exact(0 * self.c, guess, (guess > 0) & (guess < 1), tries=4)
        ):
            return answer
        return self._interior_point()

    def _exact(self, x: Array, fractions: Array, tied: Mask, tries: int) -> Answer | None:
        """Solve with the `tied` hinges held on their kinks; move those that object, and try again."""
        fractions = np.where(tied, fractions, fractions > 0.5)
        for _ in range(tries):
            if (held := self._hold(x, fractions, tied)) is None:
                return None
            x, fractions[tied] = held
            released = np.abs(fractions - 0.5) > 0.5 + 1e-10
            caught = ~tied & (
                (self.A @ x + self.offset) * (2 * fractions - 1) > 1e-12 * (1 + np.abs(x).max())
            )
            fractions = fractions.clip(0, 1)
            if not (released | caught).any():
                return Answer(x, fractions, tied)
            tied = (tied & ~released) | caught
        return None

    def _hold(self, x: Array, fractions: Array, tied: Mask) -> tuple[Array, Array] | None:
        """x and the tied fractions. Stiff springs in place of equalities cope with dependent rows."""
        H, rows, gaps, caps = self.H, self.A[tied], self.offset[tied], self.cap[tied]
        pull, w = self.c + (self.cap * fractions * ~tied) @ self.A, caps * fractions[tied]
        lengths = np.einsum("ij,ij->i", rows, rows)
        for stiffness in (1e7, 1e12) if len(rows) <= len(x) else (1e7,):
            springs = stiffness / lengths
            factor = _factor(H + (rows.T * springs) @ rows)
            for _ in range(3):  # refinement removes the springs' give
                stretch = rows @ x + gaps
                step = _solve(factor, pull + (w - springs * stretch) @ rows - H @ x)
                x, w = x + step, w - springs * (stretch + rows @ step)
            error = np.abs(np.concatenate([pull + w @ rows - H @ x, rows @ x + gaps])).max()
            if error <= 1e-12 * (1 + np.abs(x).max()):
                return x, w / caps
        return None

    def _interior_point(self) -> Answer:
        """Mehrotra's predictor-corrector on  margin = s₀ − s₁,  f·s₀ = μ,  (1 − f)·s₁ = μ."""
        H, c, A, offset, cap = self.H, self.c, self.A, self.offset, self.cap
        m = len(cap)
        # A heavy hinge, such as a large group of rows, keeps a smaller distance from its bounds.
        closeness = np.minimum(np.partition(cap, m // 2)[m // 2] / cap, 1)
        mu = first_mu = max(np.partition(np.abs(offset), m // 2)[m // 2], self._reach(), 1e-9)
        root = np.hypot(offset, 2 * mu * closeness)
        point = np.empty((4, m))  # f, 1 − f, s₀, s₁: all positive, and moved together
        f, s = point[:2], point[2:]
        large = mu * closeness + (root + np.abs(offset)) / 2
        small = mu * closeness + 2 * (mu * closeness) ** 2 / (root + np.abs(offset))
        s[:] = np.where(offset > 0, [large, small], [small, large])
        f[:] = mu * closeness / s
        x, move, signs = np.zeros(len(c)), np.empty((4, m)), np.array([[1.0], [-1.0]])
        df, ds = move[:2], move[2:]
        last_tied = None
        for _ in range(_MOST_ITERATIONS):
            imbalance, margins = c + (cap * f[0]) @ A - H @ x, A @ x + offset
            ratio = s / f
            softness = 1 / (ratio[0] + ratio[1])
            factor = _factor(H + (A.T * (cap * softness)) @ A)
            target = None
            while True:
                aim = -margins if target is None else target[0] - target[1] - margins
                dx = _solve(factor, imbalance + (cap * softness * aim) @ A)
                np.multiply(signs, softness * (aim - A @ dx), out=df)
                ds[:] = (-s if target is None else target - s) - ratio * df
                length = 1 / max(1.0, -(move / point).min() / 0.995)
                if target is not None:
                    break
                ahead = point + length * move
                shrink = np.vdot(ahead[:2], ahead[2:] / closeness) / (2 * m * mu)
                target = (shrink**3 * mu * closeness - length * df * ds) / f
            x = x + length * dx
            move *= length
            change = move / point
            # On a kink, both slacks fall faster than the fractions do.
            tied = (change[0] > change[2]) & (change[1] > change[3])
            point += move
            mu = np.vdot(f, s / closeness) / (2 * m)
            settled = last_tied is not None and np.count_nonzero(tied != last_tied) <= 1
            if mu < 1e-2 * first_mu and settled and (answer := self._exact(x, f[0], tied, tries=2)):
                return answer
            if mu < 1e-15 * first_mu or not np.isfinite(mu):
                break
            last_tied = tied
        return Answer(x, np.clip(f[0], 0, 1), tied & (np.abs(A @ x + offset) < 1e-9))

    def _reach(self) -> float:
        """Roughly how far the margins will move."""
        pull = self.c + (self.cap * (1 - np.sign(self.offset)) / 2) @ self.A
        return min(float(np.linalg.norm(pull)), 1.0)


def _factor(matrix: Array) -> Array:
    """Cholesky, with just enough added to the diagonal for it to succeed."""
    diagonal, jitter = matrix.diagonal() + 1e-12, 1e-15
    while jitter < 1:
        shifted = matrix.copy()
        shifted.flat[:: len(matrix) + 1] = diagonal * (1 + jitter) - 0.99e-12
        factor, failed = dpotrf(shifted.T, overwrite_a=True, clean=False)
        if not failed:
            return factor
        jitter *= 100
    raise FloatingPointError("the Newton system is not finite")


def _solve(factor: Array, right: Array) -> Array:
    return dpotrs(factor, right)[0]
