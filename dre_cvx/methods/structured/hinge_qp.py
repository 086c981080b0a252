"""A small concave quadratic with hinges. ::

    max_x  c·x − ½ xᵀHx + Σ_i cap_i min(A_i·x + offset_i, 0)

Each hinge has a *fraction* f_i: 1 where its margin A_i·x + offset_i is negative, 0 where it is positive, and
anything between on the kink. At the optimum Hx = c + Aᵀ(cap·f). One linear system gives the answer, once it
is known which hinges are on their kinks. A few pivots from a guess usually find them, and else an interior point does.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dgesv, dpotrf, dpotrs

from ..._utils import Array, Mask
from ..._utils.sparse_rows import gram_of

_MOST_ITERATIONS = 80
_EXACT = 1e-12  # relative to x: a margin or an imbalance that is rounding
_OVERSHOOT = 1e-10  # how far a fraction may leave [0, 1] before its hinge leaves the kink
_GIVE = 1e-13  # of a tied hinge, for a change in its fraction; it shares the load among dependent rows
_MOST_PIVOTS, _LARGE = 25, 30  # and fewer, past that many unknowns
_LARGE_SYSTEM = 300  # unknowns and ties
_STIFF, _ROUNDS = 1e4, 4  # the spring that holds a tie in a large system, and how often its give is taken up
_BOLD = 5  # pivots, which tie or release all the hinges that call for it
_TO_BOUNDARY = 0.995  # of the way there, for an interior step
_TRY_EXACT, _GIVE_UP = 1e-2, 1e-15  # of the first barrier weight μ
_ON_KINK = 1e-9  # a margin, where no exact answer was found
_LEAST_PIVOT, _JITTERS = 1e-14, np.logspace(-15, -1, 8).tolist()  # added to a diagonal, and relative to it


@dataclass(frozen=True)
class Answer:
    x: Array
    fractions: Array
    tied: Mask  # the hinges on their kinks
    rise: float = 0.0  # of any other term that was taken off the objective
    zeros: Sequence[int] = ()  # the coefficients that such a term holds at 0


@dataclass(frozen=True)
class HingeQP:
    H: Array
    c: Array
    A: Array
    offset: Array
    cap: Array

    def gain(self, x: Array) -> float:
        """The objective at x, less that at 0."""
        hinges = np.minimum(self.A.dot(x) + self.offset, 0.0) - np.minimum(self.offset, 0.0)
        return float(self.c.dot(x) - self.H.dot(x).dot(x) / 2 + self.cap.dot(hinges))

    def solve(self, guess: Array | None = None) -> Answer:
        """`guess` holds the fractions of a similar problem, whose kinks are tried first."""
        if len(self.c) == 0:
            return Answer(self.c, (self.offset < 0).astype(float), self.offset == 0)
        if len(self.cap) == 0:
            return Answer(dpotrs(self._factor(self.A, self.cap), self.c)[0], self.cap, self.cap > 0)
        pivots = _MOST_PIVOTS * _LARGE // max(len(self.c), _LARGE) + _BOLD
        answer = None if guess is None else self._pivoted(guess, (guess > 0) & (guess < 1), pivots)
        return answer or self._interior_point()

    def _pivoted(self, fractions: Array, tied: Mask, pivots: int) -> Answer | None:
        """Aim at the best x with the `tied` hinges on their kinks. Stop on a kink in the way, or let go of a tie."""
        fractions, x, margins = np.where(tied, fractions, fractions > 0.5), 0 * self.c, self.offset
        for pivot in range(pivots):
            target, held = self._held(fractions, tied)
            ahead = self.A.dot(target) + self.offset
            if not (rounding := _EXACT * (1 + np.abs(target).max())) < np.inf:
                return None
            if len(crossed := ((ahead * (2 * fractions - 1) > rounding) & ~tied).nonzero()[0]):
                if pivot < _BOLD and len(held) + len(crossed) <= len(x):  # many may reach 0 at once
                    tied[crossed] = True
                    continue
                step, moves = target - x, (ahead - margins)[crossed]
                times = (-margins[crossed] / moves).clip(0, 1)
                order, slope = times.argsort(), step @ self.H @ step
                lost = (self.cap[crossed] * np.abs(moves))[order].cumsum()  # by each kink, of the slope
                passed = np.count_nonzero(slope * (1 - times[order]) > lost)
                fractions[crossed[order[:passed]]] = 1 - fractions[crossed[order[:passed]]]
                length = 1 - lost[passed - 1] / slope if passed else 1.0
                if passed < len(order) and times[order[passed]] <= length:
                    length, tied[crossed[order[passed]]] = times[order[passed]], True
                x, margins = x + length * step, margins + length * (ahead - margins)
                continue
            x, margins, excess = target, ahead, np.abs(held - 0.5)
            fractions[tied] = held.clip(0, 1)
            if not excess.max(initial=0) > 0.5 + _OVERSHOOT:
                return Answer(x, fractions, tied) if np.abs(ahead[tied]).max(initial=0) <= rounding else None
            tied[tied] = excess <= 0.5 + _OVERSHOOT if pivot < _BOLD else excess < excess.max()
        return None

    def _held(self, fractions: Array, tied: Mask) -> tuple[Array, Array]:
        """That x, and the tied hinges' fractions there."""
        rows, caps, n = self.A[tied], self.cap[tied], len(self.c)
        pull, offset = self.c + (self.cap * fractions) @ self.A, self.offset[tied]
        if n + len(rows) > _LARGE_SYSTEM:  # the method of multipliers has no unknown for each tie
            factor = self._factor(rows, np.full(len(rows), _STIFF))
            x, forces = 0 * pull, 0 * caps
            for _ in range(_ROUNDS):
                forces -= _STIFF * (rows @ x + offset)
                x += (change := dpotrs(factor, pull + forces @ rows - self.H @ x)[0])
                forces -= _STIFF * (rows @ change)
            return x, fractions[tied] + forces / caps
        system = np.zeros((n + len(rows),) * 2)
        system[:n, :n], system[n:, :n], system[:n, n:] = self.H, rows, rows.T * -caps
        system.flat[n * (len(system) + 1) :: len(system) + 1] = _GIVE
        *_, solution, failed = dgesv(system, np.concatenate([pull, -offset]))
        return solution[:n] + (np.nan if failed else 0), fractions[tied] + solution[n:]

    def _interior_point(self) -> Answer:
        """Mehrotra's predictor-corrector on  margin = s₀ − s₁,  f·s₀ = μ,  (1 − f)·s₁ = μ."""
        A, cap, m = self.A, self.cap, len(self.cap)
        # A heavy hinge, such as a large group of rows, keeps a smaller distance from its bounds.
        closeness = np.minimum(np.partition(cap, m // 2)[m // 2] / cap, 1)
        mu = first_mu = self._first_mu()
        point = self._central_point(mu * closeness)
        f, s = point[:2], point[2:]
        x, last_tied = np.zeros(len(self.c)), None
        for _ in range(_MOST_ITERATIONS):
            direction = self._newton_system(x, point)
            _, move, length = direction(np.zeros((2, m)))  # the predictor aims at μ = 0
            ahead = point + length * move
            shrink = np.vdot(ahead[:2], ahead[2:] / closeness) / (2 * m * mu)
            dx, move, length = direction((shrink**3 * mu * closeness - length * move[:2] * move[2:]) / f)
            x = x + length * dx
            change = move / point
            # On a kink, both slacks fall faster than the fractions do.
            tied = (change[0] > change[2]) & (change[1] > change[3])
            point += length * move
            mu = np.vdot(f, s / closeness) / (2 * m)
            settled = last_tied is not None and np.count_nonzero(tied != last_tied) <= 1
            if mu < _TRY_EXACT * first_mu and settled and (answer := self._pivoted(f[0], tied.copy(), 4)):
                return answer
            if mu < _GIVE_UP * first_mu or not np.isfinite(mu):
                break
            last_tied = tied
        return Answer(x, np.clip(f[0], 0, 1), tied & (np.abs(A @ x + self.offset) < _ON_KINK))

    def _first_mu(self) -> float:
        """The margins' typical size, or roughly how far they will move."""
        pull = self.c + (self.cap * (1 - np.sign(self.offset)) / 2) @ self.A
        middle = len(self.cap) // 2
        return max(np.partition(np.abs(self.offset), middle)[middle], min(math.hypot(*pull), 1.0), _ON_KINK)

    def _central_point(self, mu: Array) -> Array:
        """The rows f, 1 − f, s₀ and s₁ that meet the three equations at x = 0."""
        total = np.hypot(self.offset, 2 * mu) + np.abs(self.offset)
        large, small = mu + total / 2, mu + 2 * mu**2 / total
        slacks = np.where(self.offset > 0, [large, small], [small, large])
        return np.vstack([mu / slacks, slacks])

    def _newton_system(self, x: Array, point: Array) -> Callable[[Array], tuple[Array, Array, float]]:
        """Factor once. Return the map from target slacks to the changes in x and `point`, and a safe length."""
        A, cap, f, s = self.A, self.cap, point[:2], point[2:]
        imbalance = self.c + (cap * f[0]) @ A - self.H @ x
        margins = A @ x + self.offset
        ratio = s / f
        softness = 1 / (ratio[0] + ratio[1])
        factor = self._factor(A, cap * softness)

        def direction(target: Array) -> tuple[Array, Array, float]:
            aim = target[0] - target[1] - margins
            dx = dpotrs(factor, imbalance + (cap * softness * aim) @ A)[0]
            move = np.empty_like(point)
            move[0] = softness * (aim - A @ dx)
            move[1] = -move[0]
            move[2:] = target - s - ratio * move[:2]
            return dx, move, 1 / max(1.0, -(move / point).min() / _TO_BOUNDARY)

        return direction

    def _factor(self, rows: Array, springs: Array) -> Array:
        """Cholesky of H with springs on some rows, and just enough added to the diagonal for it to succeed."""
        for jitter in _JITTERS:
            matrix = gram_of(rows, springs)
            matrix += self.H
            matrix.flat[:: len(matrix) + 1] += jitter * (matrix.diagonal() + _EXACT) + _LEAST_PIVOT
            factor, failed = dpotrf(matrix.T, overwrite_a=True, clean=False)
            if not failed:
                return factor
        raise FloatingPointError("the Newton system is not finite")
