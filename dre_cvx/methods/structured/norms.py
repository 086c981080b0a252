"""A hinge QP less a sum of Euclidean norms, Σ_g ‖y_g‖ with y = offset + slope ∘ x, as under a group lasso.

At the optimum each y_g has a subgradient z_g in the unit ball, and z = Proj(z + y/μ) for any μ > 0. Newton's method
on that equation, in y and z together, solves one hinge QP at each step. A block whose z is inside the ball is held
at 0 by a spring of stiffness 1/μ, whose give vanishes as z settles.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..._utils import Array, Indices
from .hinge_qp import Answer, HingeQP

_MOST_STEPS = 40
_FIRST_GIVE, _LEAST_GIVE = 1e-4, 1e-8  # of a spring, where the data's curvature is 1
_EXACT, _INEXACT = 1e-12, 1e-4  # an error that is rounding, and one per squared step that the next step mends


def solve_with_norms(qp: HingeQP, guess: Array | None, labels: Indices, slopes: Array, at: Array) -> Answer:
    """Less the norm of slopes ∘ (at + x) in each block of the first unknowns. A slope of 0 is in no block."""
    places = np.flatnonzero(slopes)
    blocks = np.unique(labels[places], return_inverse=True)[1]
    return _Norms(places, blocks, slopes[places], (slopes * at)[places]).solve(qp, guess)


@dataclass(frozen=True)
class _Norms:
    places: Indices  # in x
    labels: Indices  # each place's block, from 0
    slope: Array
    offset: Array

    def lengths(self, y: Array) -> Array:
        """For each place, the length of its block."""
        return np.sqrt(np.bincount(self.labels, y * y))[self.labels]

    def at(self, x: Array) -> Array:
        return self.offset + self.slope * x[self.places]

    def rise(self, x: Array) -> float:
        """The norms at x less those at 0, without cancellation."""
        y, change = self.at(x), self.slope * x[self.places]
        both = self.lengths(y) + self.lengths(self.offset)
        return float(change @ ((y + self.offset) / np.where(both > 0, both, 1)))

    def solve(self, qp: HingeQP, guess: Array | None) -> Answer:
        places, slope = self.places, self.slope
        together, corner = self.labels == self.labels[:, None], np.ix_(places, places)
        softest = np.where(together, slope**2, np.inf).min(axis=1)
        x, y, mu = np.zeros(len(qp.c)), self.offset, _FIRST_GIVE * softest
        z = y / np.maximum(self.lengths(y), np.finfo(float).tiny)
        for step in range(_MOST_STEPS):
            z /= np.maximum(self.lengths(z), 1)
            target, reach = self._projected(y, z, mu)
            turn = np.outer(z * (reach > mu), target) * together
            W = (np.eye(len(z)) - (turn + turn.T) / 2) / reach[:, None]  # ∂z/∂y, made symmetric
            pull = target - W @ (y - self.offset)
            H, c = qp.H.copy(), qp.c.copy()
            H[corner] += slope[:, None] * W * slope
            c[places] -= slope * pull
            answer = replace(qp, H=H, c=c).solve(guess)
            x, y, guess = answer.x, self.at(answer.x), answer.fractions
            z = pull + W @ (slope * x[places])
            target, reach = self._projected(y, z, mu)
            error = np.where(held := reach <= mu, y / slope, slope * (z - target))
            size = np.abs(x).max()
            if np.abs(error).max() <= _EXACT + _INEXACT * size * min(size, 1):
                break
            if step >= 3:
                mu = np.maximum(mu / 3, _LEAST_GIVE * softest)
        x[places[held]] = -(self.offset / slope)[held]
        return replace(answer, rise=self.rise(x), zeros=list(places[held]))

    def _projected(self, y: Array, z: Array, mu: Array) -> tuple[Array, Array]:
        """Proj(z + y/μ), and what μ times that point was divided by."""
        reach = np.maximum(self.lengths(y + mu * z), mu)
        return (y + mu * z) / reach, reach
