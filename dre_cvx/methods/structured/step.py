"""One Newton step: each side's rows shrunk to a few groups, and the model on them written as a hinge QP."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from ..._utils import Array, Indices
from ..._utils.sparse_rows import SparseRows, added_up, joined, rows_of
from ...objective import Point, Scores, kept_weights
from ...penalties import Separable
from ..conditioning import Walls
from .hinge_qp import Answer, HingeQP
from .norms import solve_with_norms
from .terms import STRIDE, Terms
from .wide import solve_wide

_ROUNDING = 1e-14  # a margin this small for the margins' size contradicts no fraction
_WHOLE = 1e-9  # a fraction this close to 0 or 1 is that
_FEW_POOLS = 4  # for a dense product to sum them sooner than a sparse one is even made
_WIDEST_BAND = 20_000  # rows
_THRESHOLD_SPRING = 1e-8  # when ν·n is whole, τ is free between two rows, and needs something to hold it
_FIXED = 1e5  # the spring of a fixed threshold; it gives only while the kept mass changes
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
        rows, masses = self.side.rows, self.side.masses
        keys[singles] = keys.max() + 1 + np.arange(len(singles))
        self.labels = (np.cumsum(np.bincount(keys) > 0) - 1)[keys]
        self.masses = np.bincount(self.labels, masses).astype(float)
        is_pooled = np.bincount(self.labels) > 1
        self._is_pooled, pooled = is_pooled[self.labels], is_pooled.nonzero()[0]
        if len(pooled) > _FEW_POOLS or isinstance(rows, SparseRows):
            self.means = added_up(rows, masses, self.labels, len(self.masses)) / self.masses[:, None]
            return
        members = np.empty(len(self.masses), dtype=np.intp)
        members[self.labels] = np.arange(len(keys))
        self.means = rows_of(rows, members)
        self.means[pooled] = masses * (self.labels == pooled[:, None]) @ rows / self.masses[pooled, None]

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


def _joined(hinges: list[_Hinges], width: int) -> _Hinges:
    if len(hinges) > 1:
        return _Hinges(*(joined(parts, 0) for parts in zip(*hinges, strict=True)))
    return hinges[0] if hinges else _Hinges(np.empty((0, width)), *[np.empty(0)] * 3)


class Step(NamedTuple):
    change: Array  # in δ
    thresholds: list[float]  # for each grouped side, on its scores after the step
    fractions: list[Array]  # and the share of its mass that each of its groups keeps
    forces: Array  # the walls' multipliers
    gain: float  # what the model promises
    cost: float  # the rise in what a point's value leaves out: custom terms, and the price of crossed walls


@dataclass
class StepModel:
    """Maximise  pull·Δ − ½ ΔᵀHΔ − R(δ + Δ)  over Δ in `columns`, plus the terms of the `grouped` sides.

    Every kink is a hinge. The trimmed sum of scores z is max_τ ντ + Σ a_i min(z_i − τ, 0); −λ|δ| is
    2λ min(δ, 0) − λδ; and a wall n·δ ≥ o is a large multiple of min(n·δ − o, 0). The QP's unknowns are Δ on scaled
    columns, and then the move of each share's threshold against the tilted mean. Its objective is divided by the mass.
    That mean would fill in sparse rows. So their threshold moves against 0, and a stiff spring holds a fixed one.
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

    def __post_init__(self) -> None:
        program, columns = self.point.program, self.columns
        self.R, self.mass = cast(Separable, program.R), program.nominal_mass
        delta, spread = self.point.delta[columns], program.spread[columns]
        curvature, kinks = self.R.curvatures[columns] / self.mass, self.R.kinks[columns] / self.mass
        if self.terms is not None:  # they may hold δ very far out, so its unit grows with it
            spread = spread / (1 + STRIDE * np.abs(delta) * spread)
        self.scale = scale = np.sqrt(self.hessian.diagonal() / self.mass + curvature + spread**2)
        self.at, self.kinks = delta * scale, kinks / scale
        self.slope = (self.pull[columns] / self.mass - curvature * delta) / scale
        self.ridge = (curvature + self.damping * spread**2) / scale**2
        is_wide = len(columns) > 2 * (len(program.P) + len(program.Q)) and kinks.all() and curvature.all()
        self.is_wide = is_wide and not (self.terms or self.walls or self.R.blocks)
        self.l1 = self.kinks * (self.R.single[columns] & (not self.is_wide))  # the kinks that become hinges
        self.means = [groups.means[:, columns] for _, groups in self.grouped]
        self.centres, self.moving = [], []
        for k, (scores, _) in enumerate(self.grouped):
            is_sparse = isinstance(self.means[k], SparseRows) and not self.is_wide
            self.centres.append(scores.mean[columns] * (not is_sparse))
            self.moving += [k] * (is_sparse or scores.side.t0 is None)

    def step(self, bends: list[float]) -> Step:
        """Each grouped side's log N is expected to end one of the `bends` above its tangent."""
        (H, c), lasso = self._quadratic(), self.l1.nonzero()[0]
        hinges = [self._row_hinges(k, bend) for k, bend in enumerate(bends)]
        if len(lasso):
            at, rows = self.at[lasso], 1.0 * (lasso[:, None] == np.arange(len(c)))
            hinges.append(_Hinges(rows, at, 2 * self.l1[lasso], (1 - np.sign(at)) / 2))
        if self.walls:
            walls, wall_lengths = self._wall_hinges(self.walls, c, hinges)
            hinges.append(walls)
        *stacked, last = _joined(hinges, len(c))
        answer = self._solved(qp := HingeQP(H, c, *stacked), last)

        ends = [0, *accumulate(len(each.caps) for each in hinges)]
        fractions = [answer.fractions[start:end] for start, end in pairwise(ends)]
        change = np.zeros(len(self.point.delta))
        change[self.columns] = answer.x[: len(self.columns)] / self.scale
        if zeros := [*answer.zeros, *lasso[answer.tied[ends[len(bends)] :][: len(lasso)]].tolist()]:
            change[self.columns[zeros]] = -self.point.delta[self.columns[zeros]]
        moved = change[self.columns]
        moves = dict(zip(self.moving, answer.x[len(self.columns) :].tolist(), strict=True))
        thresholds = [
            scores.threshold + bends[k] + scores.side.sign * self.centres[k].dot(moved) + moves.get(k, 0)
            for k, (scores, _) in enumerate(self.grouped)
        ]
        gain = max(qp.gain(answer.x) - answer.rise, 0.0)
        cost, forces = answer.rise if self.terms else 0.0, self.forces
        if self.walls:
            forces = self.mass * walls.caps * fractions[-1] / wall_lengths
            cost += float(walls.caps @ np.minimum(walls.margins, 0))
        return Step(change, thresholds, fractions, forces, self.mass * gain, self.mass * cost)

    def _quadratic(self) -> tuple[Array, Array]:
        k, size = len(self.columns), len(self.columns) + len(self.moving)
        H, c = np.zeros((size, size)), np.zeros(size)
        H[:k, :k], c[:k] = self.hessian / (self.mass * self.scale * self.scale[:, None]), self.slope - self.l1
        H.reshape(-1)[: k * (size + 1) : size + 1] += self.ridge
        weak = _THRESHOLD_SPRING / (1 + self.point.value * self.point.value)
        for j, side in enumerate(self.moving, k):
            (scores, groups), move = self.grouped[side], np.zeros(size)  # the threshold's, on the log-ratio
            move[:k], move[j] = (
                (self.centres[side] - scores.mean[self.columns]) / self.scale * scores.side.sign,
                1,
            )
            H += (weak if scores.side.t0 is None else _FIXED) * move * move[:, None]
            c += groups.kept_mass / self.mass * move
        return H, c

    def _solved(self, qp: HingeQP, last: Array) -> Answer:
        """Less the terms of R that are no hinges."""
        program, columns = self.point.program, self.columns
        guess = None if self.grouped and not self.at.any() else last  # at δ = 0, too many rows tie for pivots
        if self.terms is not None:
            return self.terms.solve(qp, self.scale, self.mass)
        if self.is_wide:
            rows = np.vstack([program.P[:, columns], program.Q[:, columns]]) / self.scale
            return solve_wide(qp, guess, rows, self.ridge, self.kinks, self.at)
        if self.R.blocks and not self.R.single[columns].all():
            return solve_with_norms(qp, guess, self.R.labels[columns], self.kinks - self.l1, self.at)
        return qp.solve(guess)

    def _row_hinges(self, k: int, bend: float) -> _Hinges:
        """The kth grouped side's margins are linear in the unknowns, once log N is replaced by its tangent."""
        (scores, groups), sign = self.grouped[k], self.grouped[k][0].side.sign
        thresholds = np.full((len(groups.masses), len(self.moving)), [-1.0 * (k == j) for j in self.moving])
        rows = joined([(self.means[k] - self.centres[k]) / (sign * self.scale), thresholds], 1)
        margins = groups.means.dot(sign * self.point.delta) - scores.threshold - bend
        return _Hinges(rows, margins, groups.masses / self.mass, groups.fractions)

    def _wall_hinges(self, walls: Walls, c: Array, others: list[_Hinges]) -> tuple[_Hinges, Array]:
        """With rows of length 1; and the lengths that they had."""
        rows = walls.normals[:, self.columns] / self.scale
        lengths = np.maximum(np.hypot.reduce(rows, axis=1), _SHORTEST)
        rows /= lengths[:, None]
        margins = (walls.normals @ self.point.delta - walls.offsets) / lengths
        steepest = np.abs(c) + sum(each.caps @ np.abs(each.rows) for each in others)
        prices = _WALL_PRICE * (1 + np.abs(rows) @ (steepest[: len(self.columns)] + self.kinks))
        rows = np.pad(rows, [(0, 0), (0, len(self.moving))])
        return _Hinges(rows, margins, prices, (self.forces > 0) / _WALL_PRICE), lengths
