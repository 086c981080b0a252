"""The Newton model at a point, written as a hinge QP and solved."""

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, cast

import numpy as np
from scipy.linalg import qr

from ..._utils import Array, Indices
from ...objective import Point, Scores
from ...penalties import Grouped, Separable
from .groups import Groups
from .hinge_qp import HingeQP
from .norms import Norms
from .wide import Wide

if TYPE_CHECKING:
    from .terms import Terms

_THRESHOLD_SPRING = 1e-8  # when ν·n is whole, τ is free between two rows, and needs something to hold it


@dataclass(frozen=True)
class Hinged:
    """A side whose kinks the model keeps: its `groups`, and a `guess` of their fractions."""

    scores: Scores
    groups: Groups
    guess: Array | None
    bend: float = 0.0  # how far log N is expected to rise above its tangent

    def threshold(self, change: Array) -> float:
        """Where the threshold on the scores goes if that on the log-ratio stays."""
        return self.scores.threshold + self.bend + self.scores.side.sign * float(self.scores.mean @ change)


@dataclass(frozen=True)
class Step:
    delta: Array  # the change in δ
    thresholds: list[float]  # for each hinged side, on its scores after the step
    fractions: list[Array]  # and the share of its weight that each of its groups keeps
    gain: float  # what the model promises
    cost: float | None  # the rise in any custom terms


@dataclass(frozen=True)
class StepModel:
    """Maximise  pull·Δ − ½ ΔᵀHΔ − R(δ + Δ)  over Δ in `columns`, plus the terms of any hinged sides.

    Both kinds of kink are hinges: −λ|δ| = 2λ min(δ, 0) − λδ, and the trimmed sum of scores z is
    max_τ ντ + Σ a_i min(z_i − τ, 0). The objective is divided by its mass, and the columns are scaled.
    """

    point: Point
    columns: Indices
    hessian: Array
    damping: float
    pull: Array
    terms: "Terms | None"

    def step(self, hinged: list[Hinged]) -> Step:
        delta, program, columns = self.point.delta, self.point.program, self.columns
        R, mass, k = cast(Separable, program.R), program.nominal_mass, len(columns)
        slope, curvature, kinks = (part[columns] / mass for part in R.newton_model(delta))
        floor = program.spread[columns] ** 2
        scale = np.sqrt(self.hessian.diagonal() / mass + curvature + floor)
        l1 = kinks * R.single[columns]
        wide = (
            k > 2 * (len(program.P) + len(program.Q)) and l1.all() and curvature.all() and self.terms is None
        )
        lasso = l1.nonzero()[0][: 0 if wide else None]

        # After δ's change, each side with a share has an unknown: the change in its threshold on the log-ratio.
        shares = [side.scores.side.nu / mass for side in hinged if side.scores.side.t0 is None]
        c = np.append((self.pull[columns] / mass - slope - l1 * (not wide)) / scale, shares)
        H = np.eye(len(c)) * _THRESHOLD_SPRING / (1 + self.point.value**2)
        H[:k, :k] = (self.hessian / mass + np.diag(curvature + self.damping * floor)) / (
            scale * scale[:, None]
        )
        unknowns = iter(np.eye(len(shares)))
        moves = [next(unknowns) if side.scores.side.t0 is None else np.zeros(len(shares)) for side in hinged]
        hinges = [self._row_hinges(side, scale, move) for side, move in zip(hinged, moves, strict=True)]
        at_zero = np.zeros((len(lasso), len(c)))
        at_zero[np.arange(len(lasso)), lasso] = 1
        hinges.append((at_zero, (delta[columns] * scale)[lasso], (2 * l1 / scale)[lasso]))
        qp = HingeQP(H, c, *map(np.concatenate, zip(*hinges, strict=True)))
        guesses = [side.guess for side in hinged if side.guess is not None]
        signs = (1 - np.sign(delta[columns[lasso]])) / 2
        guess = np.concatenate([*guesses, signs]) if len(guesses) == len(hinged) else None

        zeroed, cost, rise = [], None, 0.0
        if self.terms is not None:
            answer, cost = self.terms.solve(qp, scale, mass)
            rise = cost / mass
        elif wide:
            rows = np.vstack([program.P[:, columns], program.Q[:, columns]]) / scale
            span = qr(rows.T, mode="economic", check_finite=False)[0].T
            core = (span / scale) @ self.hessian @ (span / scale).T / mass
            ridge = (curvature + self.damping * floor) / scale**2
            net = Wide(qp, span, core, ridge, l1 / scale, delta[columns] * scale)
            answer, held = net.solve(guess)
            zeroed, rise = list(np.flatnonzero(held)), net.rise(answer.x)
        elif len(places := np.flatnonzero(kinks != l1)):
            labels = np.unique(cast(Grouped, R).labels[columns[places]], return_inverse=True)[1]
            norms = Norms(places, labels, (kinks / scale)[places], (kinks * delta[columns])[places])
            answer, held = norms.solve(qp, guess)
            zeroed, rise = list(places[held]), norms.rise(answer.x)
        else:
            answer = qp.solve(guess)

        ends = np.cumsum([0, *(len(side.groups.masses) for side in hinged)])
        change = np.zeros(len(delta))
        change[columns] = answer.x[:k] / scale
        zeros = columns[[*zeroed, *lasso[answer.tied[ends[-1] :]]]]
        change[zeros] = -delta[zeros]
        thresholds = [
            side.threshold(change) + float(move @ answer.x[k:])
            for side, move in zip(hinged, moves, strict=True)
        ]
        fractions = [answer.fractions[start:end] for start, end in pairwise(ends)]
        return Step(change, thresholds, fractions, max(mass * (qp.gain(answer.x) - rise), 0.0), cost)

    def _row_hinges(self, hinged: Hinged, scale: Array, move: Array) -> tuple[Array, Array, Array]:
        """The groups' margins are linear in the unknowns, once log N is replaced by its tangent."""
        scores, means, columns = hinged.scores, hinged.groups.means, self.columns
        rows = np.empty((len(means), len(scale) + len(move)))
        rows[:, : len(scale)] = (means[:, columns] - scores.mean[columns]) / (scores.side.sign * scale)
        rows[:, len(scale) :] = -move
        margins = means @ (scores.side.sign * self.point.delta) - scores.threshold - hinged.bend
        return rows, margins, hinged.groups.masses / self.point.program.nominal_mass
