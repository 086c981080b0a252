"""Rows so far out, such as a fill value of 1e36, that they act as constraints on δ.

Such a row costs nothing while it is trimmed or has no share of a normaliser, and everything otherwise. So Newton's
method sees a *wall* in its place, normal·δ ≥ offset, and the wall's multiplier then says what tiny weight the row has.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from .._utils import Array, Mask, rows_of
from ..losses.curves import rising_root
from ..objective import Program, Sample
from ..penalties import Separable
from .conditioning import SENTINEL, Conditioned, Walls, distances, ordinary_sizes, reduce

_FIRM = 1e4  # a row's mass times its distance, for keeping it to be out of the question
_CLEAR = 1e-14  # of δ's terms: how far from a wall rounding cannot cross it
_PAST_THRESHOLD = 1e-4  # in log-ratio


def behind_walls(program: Program, rotatable: Mask, near: Array | None) -> "Walled":
    """`reduce` for a program with sentinels. The other rows keep their masses, so the objective stays the same."""
    live = program.without_weightless_rows()
    spread = ordinary_sizes(live)
    far_out = [distances(rows, spread) > SENTINEL for rows in (live.P, live.Q)]
    units = _units_between_walls(_outward(live, far_out), spread)
    scale, live = np.where(units > 0, units, 1), replace(live, spread=np.maximum(spread, units))
    sentinels = _Sentinels(live, _walled_rows(live))
    inner, (normals, offsets) = sentinels.inner, sentinels.walls(0 * spread if near is None else near)
    R = cast(Separable, live.R).rescaled(scale)
    scaled = inner.with_rows(inner.P / scale, inner.Q / scale, R=R, spread=live.spread / scale)
    ordinary = (np.abs(sentinels.rows) <= SENTINEL * spread).all(axis=0) & (units == 0)
    reduced = reduce(scaled, rotatable & ordinary, None if near is None else near * scale)
    if reduced.basis is None:
        return Walled(program, reduced.program, None, scale, Walls(normals / scale, offsets), sentinels)
    basis = reduced.basis / scale[:, None]
    return Walled(program, reduced.program, basis, 1.0, Walls(normals @ basis, offsets), sentinels)


@dataclass(frozen=True)
class Walled(Conditioned):
    sentinels: "_Sentinels"

    def restored(self, beta: Array, weights: list[Array], forces: Array) -> tuple[Array, list[Array]]:
        delta, weights = self.sentinels.put_back(self.to_user(beta), weights, forces)
        return delta, self.on_all_rows(weights)


class _Sentinels:
    """The `far` rows of each sample, and the `inner` program without them."""

    def __init__(self, program: Program, far: list[Mask]) -> None:
        self.program, self.far, self.rows = program, far, _outward(program, far)
        self.lengths = distances(self.rows, program.spread)
        samples = zip((program.p, program.q), far, strict=True)
        p, q = (Sample(rows_of(sample.rows, ~out), sample.masses[~out]) for sample, out in samples)
        self.inner = replace(program, p=p, q=q)

    def walls(self, delta: Array) -> Walls:
        """Near δ, a sentinel behind its wall clears any threshold, and leaves any normaliser."""
        sides, normals = self.inner.at(delta).sides, self.rows / self.lengths[:, None]
        largest = max(abs(each.threshold) + abs(each.log_normaliser) for each in sides)
        scores = largest + 2 * np.log(self.lengths)
        if len(sides) == 1 and not sides[0].smooth:  # the numerator is in no normaliser
            scores[: self.far[0].sum()] = sides[0].threshold + _PAST_THRESHOLD
        return Walls(normals, scores / self.lengths + _CLEAR * np.abs(normals) @ np.abs(delta))

    def put_back(self, delta: Array, weights: list[Array], forces: Array) -> tuple[Array, list[Array]]:
        """δ exactly behind each wall, and a tiny weight for each sentinel whose wall holds it."""
        delta, at = delta.copy(), self.inner.sides[0].at(delta)
        for normal, offset in zip(*self.walls(delta), strict=True):
            k = np.abs(normal * self.program.spread).argmax()
            delta[k] += max(offset - normal @ delta, 0) / normal[k]
        tiny_weights = np.split(forces / self.lengths, [self.far[0].sum()])
        whole = [np.zeros(len(side.masses)) for side in self.program.sides]
        for w, far, inner, tiny in zip(whole, self.far, weights, tiny_weights, strict=False):
            w[~far], w[far] = inner, tiny
        if len(whole) == 1:
            ratio = self.program.divergence.derivatives
            self._give_weight(delta, 1, tiny_weights[1] / whole[0].sum(), lambda s: ratio(s + at.intercept))
        if len(whole) == 1 and at.smooth:
            share = self.program.trimming.derivatives
            self._give_weight(delta, 0, tiny_weights[0], lambda s: share(-s - at.threshold))
        return delta, whole

    def _give_weight(self, delta: Array, which: int, weights: Array, slopes: Callable[[Array], Any]) -> None:
        """Where weights follow from scores, one coefficient can set a sample's sentinels' scores to suit theirs."""
        sample, far = self.program.pair[which], self.far[which]
        rows, masses = (2 * which - 1) * np.asarray(sample.rows[far]), sample.masses[far]
        columns = np.abs(rows / self.program.spread).argmax(axis=1)
        for k in np.unique(columns[weights > 0]):
            sizes = np.where(columns == k, np.abs(rows[:, k]), np.inf)
            nearest = sizes == sizes.min()
            wanted = weights[columns == k] @ (sizes[columns == k] / sizes.min())
            others = np.delete(rows[nearest], k, axis=1) @ np.delete(delta, k)
            delta[k] = _shift_to(wanted, others, masses[nearest], slopes) / rows[nearest, k][0]


def _shift_to(total: float, scores: Array, masses: Array, slopes: Callable[[Array], Any]) -> float:
    def newton(shift: float) -> tuple[Any, ...]:
        found, rate = (masses @ each for each in slopes(scores + shift))
        return np.log(found / total), np.log(total / found) * found / rate, None

    return rising_root(newton, -float(scores.max()))[0]


def _walled_rows(program: Program) -> list[Mask]:
    """Each sample's sentinels, unless they cannot all be trimmed."""
    lengths = [distances(rows, program.spread) for rows in (program.P, program.Q)]
    far = [length > SENTINEL for length in lengths]
    if len(program.sides) == 1:
        far[0] &= program.a * lengths[0] > _FIRM
    for side, rows in zip(program.sides, far, strict=False):
        rows &= side.t0 is not None or round(side.masses[~rows].sum() / side.nu, 12) >= 1
    return [rows & ~rows.all() for rows in far]


def _outward(program: Program, which: list[Mask]) -> Array:
    """Some rows of each sample, signed so that a high score trims them or takes their weight."""
    return np.vstack([program.P[which[0]], -program.Q[which[1]]])


def _units_between_walls(rows: Array, spread: Array) -> Array:
    """Where sentinels hold a coefficient from both sides, the nearer ones set its column's unit; elsewhere 0."""
    far = np.abs(rows) > SENTINEL * spread
    lone = rows * (far & (far.sum(axis=1, keepdims=True) == 1))
    return np.minimum(lone.max(axis=0, initial=0), (-lone).max(axis=0, initial=0))
