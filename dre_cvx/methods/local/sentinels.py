"""Rows so far out, such as a fill value of 1e36, that they act as constraints on δ.

Such a row costs nothing while it is trimmed or has no share of a normaliser, and everything otherwise. So it is
replaced by a wall, and the wall's multiplier then says what tiny weight the row has.
"""

from dataclasses import replace

import numpy as np

from ..._utils import Array
from ...objective import Point, Program, Sample
from ...penalties import Cone, ConicForm, Witness
from ..conditioning import SENTINEL, ordinary_sizes

_FIRM = 1e4  # a row's mass times its distance, for keeping it to be out of the question
_CLEAR = 1e-14  # of δ's terms: how far from a wall rounding cannot cross it
_PAST_THRESHOLD = 1e-4  # in log-ratio
_TOUCHING = 1e-6  # likewise, for a wall's multiplier to be more than noise


class Walls:
    """`inner` is the programme without its sentinels. The masses are left as they were, so the objective is too."""

    def __init__(self, program: Program) -> None:
        program = replace(program, spread=ordinary_sizes(program))
        self.units = _units_between_walls(np.vstack([program.P, -program.Q]), program.spread)
        self.program = program = replace(program, spread=np.maximum(program.spread, self.units))
        distances = [np.abs(rows / program.spread).max(axis=1) for rows in (program.P, program.Q)]
        far = [distance > SENTINEL for distance in distances]
        if len(program.sides) == 1:
            far[0] &= program.a * distances[0] > _FIRM
        for side, rows in zip(program.sides, far, strict=False):  # rows that cannot all be trimmed stay
            rows &= side.t0 is not None or round(side.masses[~rows].sum() / side.nu, 12) >= 1
        self.far = p, q = [rows & ~rows.all() for rows in far]
        self.inner = replace(
            program, p=Sample(program.P[~p], program.a[~p]), q=Sample(program.Q[~q], program.b[~q])
        )
        self.distances = np.concatenate([distances[0][p], distances[1][q]])
        self.normals = np.vstack([program.P[p], -program.Q[q]]) / self.distances[:, None]

    def around(self, form: ConicForm, point: Point) -> ConicForm:
        """The form with a constraint for each wall."""
        if not len(self.normals):
            return form
        rows = np.pad(-self.normals, [(0, 0), (0, len(form.c) - len(point.delta))])
        A, b = np.vstack([form.A, rows]), np.append(form.b, -self._offsets(point))
        return replace(form, A=A, b=b, cones=[*form.cones, Cone("nonneg", slice(len(form.b), len(b)))])

    def restored(self, witness: Witness) -> Witness:
        """A witness for `inner` and its walls, as one for the whole programme."""
        if not len(self.normals):
            return witness
        y, multipliers = np.split(witness.y, [len(witness.y) - len(self.normals)])
        delta, spread, point = witness.delta.copy(), self.program.spread, self.inner.at(witness.delta)
        for normal, offset in zip(self.normals / spread, self._offsets(point), strict=True):
            delta += (
                max(offset - normal @ (delta * spread), 0) * normal / (normal @ normal) / spread
            )  # if a hair outside
        touching = self.normals @ delta < _TOUCHING * np.abs(self.normals) @ (np.abs(delta) + 1 / spread)
        tiny_weights = np.split(multipliers * touching / self.distances, [self.far[0].sum()])
        weights = [np.zeros(len(side.masses)) for side in self.program.sides]
        for w, far, inner, tiny in zip(weights, self.far, witness.weights, tiny_weights, strict=False):
            w[~far], w[far] = inner, tiny
        if len(weights) == 1 and tiny_weights[1].any():
            self._give_weight(delta, tiny_weights[1] / weights[0].sum(), point.sides[0].log_normaliser)
        return Witness(delta, weights, np.append(delta, witness.x[len(delta) :]), y)

    def _give_weight(self, delta: Array, u: Array, log_normaliser: float) -> None:
        """The denominator's sentinels get their weights u by their log-ratios, which one coefficient can set."""
        rows, masses = self.program.Q[self.far[1]], self.program.b[self.far[1]]
        columns = np.abs(rows / self.program.spread).argmax(axis=1)
        for k in np.unique(columns[u > 0]):
            sizes = np.where(columns == k, np.abs(rows[:, k]), np.inf)
            nearest = sizes == sizes.min()
            others = np.delete(rows[nearest], k, axis=1) @ np.delete(delta, k) - log_normaliser
            wanted = u[columns == k] @ (sizes[columns == k] / sizes.min())
            delta[k] = (np.log(wanted) - self.program.divergence.tilt(others, masses[nearest])[0]) / rows[
                nearest, k
            ][0]

    def _offsets(self, point: Point) -> Array:
        """How far past 0 each normal has to be for its row to clear any threshold, and to leave any normaliser."""
        clearance = max(abs(scores.threshold) + abs(scores.log_normaliser) for scores in point.sides)
        offsets = clearance + 2 * np.log(self.distances)
        if len(point.sides) == 1:  # the numerator is in no normaliser
            offsets[: self.far[0].sum()] = point.sides[0].threshold + _PAST_THRESHOLD
        return offsets / self.distances + _CLEAR * np.abs(self.normals) @ np.abs(point.delta)


def _units_between_walls(rows: Array, spread: Array) -> Array:
    """Where sentinels hold a coefficient from both sides, the nearer ones set its column's unit; elsewhere 0."""
    far = np.abs(rows) > SENTINEL * spread
    lone = rows * (far & (far.sum(axis=1, keepdims=True) == 1))
    return np.minimum(lone.max(axis=0).clip(0), (-lone).max(axis=0).clip(0))
