"""One Newton step: each side's rows shrunk to a few groups, and the model on them written as a hinge QP."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import sparse

from ..._utils import Array, Indices, SparseRows
from ...objective import Point, Scores, kept_weights
from ...penalties import Separable
from ..conditioning import Walls
from .hinge_qp import HingeQP
from .norms import solve_with_norms
from .terms import STRIDE, Terms
from .wide import solve_wide

_ROUNDING = 1e-14  # a margin this small for the margins' size contradicts no fraction
_WHOLE = 1e-9  # a fraction this close to 0 or 1 is that
_WIDEST_BAND = 20_000  # rows
_THRESHOLD_SPRING = 1e-8  # when ν·n is whole, τ is free between two rows, and needs something to hold it
_SHORTEST = 1e-12  # a wall's normal in the working columns, which may have none of it
_WALL_PRICE = 1e4  # of crossing a wall, over the most that the rest of the objective can gain by it


class Groups:
    """A side's rows as a step sees them: up to `singles` rows near the threshold, and the rest in groups.

    A group keeps one fraction of its rows' masses, so they act as their mean. That can only overstate the trimmed sum,
    and it is exact once no group straddles the threshold. Groups split until that holds, which also deals with heavy
    ties and with δ = 0, where every row is on the threshold and yet a few groups are enough.
    """

    def __init__(self, scores: Scores, delta: Array, singles: int) -> None:
        self.side = side = scores.side
        self._singles = singles
        margins = scores.own - scores.threshold
        self._regroup((margins > 0).astype(np.intp), _nearest(margins, singles))
        own = self.means @ (side.sign * delta)
        if side.t0 is None:
            self.fractions: Any = kept_weights(own, self.masses, side.nu) / self.masses
        else:
            self.fractions = 1.0 * (own < scores.threshold)

    def _regroup(self, keys: Indices, singles: Indices) -> None:
        rows, masses, n = self.side.rows, self.side.masses, len(keys)
        keys[singles] = keys.max() + 1 + np.arange(len(singles))
        self.labels = (np.cumsum(np.bincount(keys) > 0) - 1)[keys]
        self.masses = np.bincount(self.labels, masses).astype(float)
        self._is_pooled = (np.bincount(self.labels) > 1)[self.labels]
        members = sparse.csc_array((masses, self.labels, np.arange(n + 1)), shape=(len(self.masses), n))
        sums = rows.like(members.tocsr() @ rows.csr) if isinstance(rows, SparseRows) else members @ rows
        self.means = sums / self.masses[:, None]

    @property
    def kept_mass(self) -> float:
        return self.side.nu if self.side.t0 is None else float(self.masses @ self.fractions)

    def weights(self) -> Array:
        return self.side.masses * self.fractions[self.labels]

    def gradient(self, scores: Scores) -> Array:
        return self.side.sign * ((self.masses * self.fractions) @ self.means - self.kept_mass * scores.mean)

    def adopt(self, fractions: Array, margins: Array, tied: float) -> bool:
        """Take a step's fractions. Split off the rows whose `margins`, if over `tied`, contradict them; say if any."""
        self.fractions = fractions
        slack, kept = tied + _ROUNDING * np.abs(margins).sum() / len(margins), fractions[self.labels]
        above, below = (kept > _WHOLE) & (margins > slack), (kept < 1 - _WHOLE) & (margins < -slack)
        strays, former = ((above | below) & self._is_pooled).nonzero()[0], self.labels
        if len(strays) == 0:
            return False
        if len(strays) <= 2 * self._singles:
            self._regroup(former.copy(), np.union1d(strays, _nearest(margins, self._singles // 2)))
        else:
            self._regroup(3 * former + above + 2 * below, strays[:0])
        self.fractions = np.empty(len(self.masses))
        self.fractions[self.labels] = fractions[former]
        return len(self.masses) > len(fractions)


def kink_curvature(scores: Scores, kept_mass: float, columns: Indices, singles: int) -> Array | float:
    """Many kinks act like this: the scores' density at the threshold, times the scatter of the rows there."""
    side, margins = scores.side, scores.own - scores.threshold
    half_of_smaller_part = int(len(margins) * min(kept_mass, 1 - kept_mass) / 2)
    band = _nearest(margins, max(singles, min(half_of_smaller_part, _WIDEST_BAND)))
    if (reach := np.abs(margins[band]).max()) == 0:
        return 0.0
    return scores.trimming_hessian(side.rows[band], side.masses[band] / (2 * reach), columns)


def _nearest(margins: Array, count: int) -> Indices:
    """The `count` rows closest to the threshold."""
    if count >= len(margins):
        return np.arange(len(margins))
    distances = np.abs(margins)
    return np.flatnonzero(distances <= np.partition(distances, count - 1)[count - 1])[:count]


class _Hinges(NamedTuple):
    rows: Array
    margins: Array
    caps: Array
    fractions: Array  # in the last step


@dataclass(frozen=True)
class Step:
    change: Array  # in δ
    thresholds: list[float]  # for each grouped side, on its scores after the step
    fractions: list[Array]  # and the share of its mass that each of its groups keeps
    forces: Array  # the walls' multipliers
    gain: float  # what the model promises
    cost: float  # the rise in what a point's value leaves out: custom terms, and the price of crossed walls


@dataclass(frozen=True)
class StepModel:
    """Maximise  pull·Δ − ½ ΔᵀHΔ − R(δ + Δ)  over Δ in `columns`, plus the terms of the `grouped` sides.

    Every kink is a hinge. The trimmed sum of scores z is max_τ ντ + Σ a_i min(z_i − τ, 0); −λ|δ| is
    2λ min(δ, 0) − λδ; and a wall n·δ ≥ o is a large multiple of min(n·δ − o, 0). The QP's unknowns are Δ on scaled
    columns, and then the move of each share's threshold on the log-ratio. Its objective is divided by the mass.
    """

    point: Point
    columns: Indices
    pull: Array
    hessian: Array
    grouped: list[tuple[Scores, Groups]]
    damping: float
    walls: Walls | None
    forces: Array  # their multipliers in the last step
    terms: Terms | None

    def step(self, bends: list[float]) -> Step:
        """Each grouped side's log N is expected to end one of the `bends` above its tangent."""
        program, columns, k = self.point.program, self.columns, len(self.columns)
        R, mass, delta = cast(Separable, program.R), program.nominal_mass, self.point.delta[columns]
        curvature, kinks = R.curvatures[columns] / mass, R.kinks[columns] / mass
        floor = program.spread[columns] ** 2
        if self.terms is not None:  # they may hold δ very far out, so its unit grows with it
            floor /= (1 + STRIDE * np.abs(delta) * program.spread[columns]) ** 2
        scale = np.sqrt(self.hessian.diagonal() / mass + curvature + floor)
        is_wide = k > 2 * (len(program.P) + len(program.Q)) and not (self.terms or self.walls or R.blocks)
        is_wide = is_wide and bool(kinks.all() and curvature.all())
        l1 = kinks * R.single[columns] * (not is_wide)  # the kinks that become hinges
        lasso, ridge = l1.nonzero()[0], (curvature + self.damping * floor) / scale**2

        shares = [groups.side.nu / mass for _, groups in self.grouped if groups.side.t0 is None]
        c = np.concatenate([(self.pull[columns] / mass - curvature * delta - l1) / scale, shares])
        H = np.diag(
            np.concatenate([ridge, [_THRESHOLD_SPRING / (1 + np.square(self.point.value))] * len(shares)])
        )
        H[:k, :k] += self.hessian / (mass * scale * scale[:, None])
        moves = self._threshold_moves(len(shares))
        hinges = [self._row_hinges(*self.grouped[j], scale, move, bends[j]) for j, move in enumerate(moves)]
        if len(lasso) or not hinges:
            at_zero = lasso[:, None] == np.arange(len(c))
            hinges += [
                _Hinges(
                    1.0 * at_zero,
                    (delta * scale)[lasso],
                    (2 * l1 / scale)[lasso],
                    (1 - np.sign(delta[lasso])) / 2,
                )
            ]
        if self.walls:
            walls, wall_lengths = self._wall_hinges(self.walls, scale, c, hinges, kinks / scale)
            hinges.append(walls)
        A, margins, caps, last = (
            hinges[0] if len(hinges) == 1 else map(np.concatenate, zip(*hinges, strict=True))
        )
        qp = HingeQP(H, c, A, margins, caps)
        guess = None if self.grouped and not delta.any() else last  # at δ = 0, too many rows tie for pivots

        if self.terms is not None:
            answer = self.terms.solve(qp, scale, mass)
        elif is_wide:
            rows = np.vstack([program.P[:, columns], program.Q[:, columns]]) / scale
            answer = solve_wide(qp, guess, rows, ridge, kinks / scale, delta * scale)
        elif R.blocks and not R.single[columns].all():
            answer = solve_with_norms(qp, guess, R.labels[columns], (kinks - l1) / scale, delta * scale)
        else:
            answer = qp.solve(guess)

        ends = [0, *accumulate(len(each.caps) for each in hinges)]
        fractions = [answer.fractions[start:end] for start, end in pairwise(ends)]
        change = np.zeros(len(self.point.delta))
        change[columns] = answer.x[:k] / scale
        if zeros := [*answer.zeros, *lasso[answer.tied[ends[len(moves)] :][: len(lasso)]]]:
            change[columns[zeros]] = -delta[zeros]
        thresholds = [
            scores.threshold + bend + float(scores.side.sign * scores.mean @ change + move @ answer.x[k:])
            for (scores, _), move, bend in zip(self.grouped, moves, bends, strict=True)
        ]
        gain, cost, forces = (
            max(qp.gain(answer.x) - answer.rise, 0.0),
            answer.rise * bool(self.terms),
            self.forces,
        )
        if self.walls:
            forces = mass * walls.caps * fractions[-1] / wall_lengths
            cost += float(walls.caps @ np.minimum(walls.margins, 0))
        return Step(change, thresholds, fractions, forces, mass * gain, mass * cost)

    def _threshold_moves(self, count: int) -> list[Array]:
        """Which of the last `count` unknowns moves each grouped side's threshold. None moves a fixed one."""
        unknowns = iter(np.eye(count))
        return [next(unknowns) if groups.side.t0 is None else np.zeros(count) for _, groups in self.grouped]

    def _row_hinges(self, scores: Scores, groups: Groups, scale: Array, move: Array, bend: float) -> _Hinges:
        """The groups' margins are linear in the unknowns, once log N is replaced by its tangent."""
        sign, columns = scores.side.sign, self.columns
        rows = np.empty((len(groups.masses), len(scale) + len(move)))
        rows[:, : len(scale)] = (groups.means[:, columns] - scores.mean[columns]) / (sign * scale)
        rows[:, len(scale) :] = -move
        margins = groups.means @ (sign * self.point.delta) - scores.threshold - bend
        return _Hinges(rows, margins, groups.masses / self.point.program.nominal_mass, groups.fractions)

    def _wall_hinges(
        self, walls: Walls, scale: Array, c: Array, others: list[_Hinges], kinks: Array
    ) -> tuple[_Hinges, Array]:
        """With rows of length 1; and the lengths that they had."""
        rows = walls.normals[:, self.columns] / scale
        lengths = np.maximum(np.hypot.reduce(rows, axis=1), _SHORTEST)
        rows /= lengths[:, None]
        margins = (walls.normals @ self.point.delta - walls.offsets) / lengths
        steepest = (np.abs(c) + sum(each.caps @ np.abs(each.rows) for each in others))[: len(scale)] + kinks
        prices = _WALL_PRICE * (1 + np.abs(rows) @ steepest)
        return _Hinges(
            np.pad(rows, [(0, 0), (0, len(c) - len(scale))]), margins, prices, (self.forces > 0) / _WALL_PRICE
        ), lengths
