"""Newton's method for any problem: log N becomes its quadratic model, and the kinks near δ stay as they are."""

from dataclasses import replace
from typing import cast

import numpy as np

from ..._utils import Array
from ...objective import Point, Program, Rule
from ...penalties import MOST_VARIABLES, ConicForm, Witness, split
from ..conditioning import on_all_rows
from .model import STRIDE, LocalModel
from .sentinels import Walls
from .sides import SideModel

_MOST_STEPS = 60
_SETTLED = 1e-7  # a step, in log-ratio, after which Newton's method has only rounding left
_DAMPING = 1e-9  # keeps a direction that nothing holds from moving
_WEAK = 1e-2  # a singular value, or a spread relative to the usual one, that calls for rescaling
_NOISE = 1e-7  # what an interior point may leave of weights and multipliers that are 0
_PINNED = 1e3  # a log-ratio that no sentinel between two walls can have
_MOST_ENTRIES = 10**7  # in the hinges; more would take gigabytes
_ROUNDING = 1e-12  # of the objective's terms


def polish(program: Program, form: ConicForm | None, delta: Array, interior: bool) -> Witness | None:
    """Newton steps from δ until they vanish. `form` stands for all of R that is not built in.

    An `interior` witness is less accurate, but shows how a constraint that does not bind keeps δ from running off.
    """
    if len(delta) > MOST_VARIABLES:
        return None
    live = program.without_weightless_rows()
    with np.errstate(all="ignore"):
        witness = _Newton(live, form, interior).run(delta)
        if witness and live.rules[0].t0 is not None and sum(map(np.sum, witness.weights)) <= _NOISE:
            # No row may have a loss at all. Rounding can confirm that only at a δ which clears the thresholds well.
            higher = tuple(rule if rule.t0 is None else Rule(t0=rule.t0 + STRIDE) for rule in live.rules)
            clear = _Newton(replace(live, rules=higher), form, interior).run(witness.delta)
            if clear and all(side.at(clear.delta).value >= 0 for side in live.sides):
                y = np.where(np.abs(clear.y) > _NOISE, clear.y, 0)
                witness = replace(clear, weights=[0 * w for w in clear.weights], y=y)
    if witness is None or not np.isfinite(witness.x).all():
        return None
    weights = [on_all_rows(w, side.masses) for w, side in zip(witness.weights, program.sides, strict=True)]
    return replace(witness, weights=weights)


class _Newton:
    def __init__(self, program: Program, form: ConicForm | None, interior: bool) -> None:
        d, self.interior = len(program.spread), interior
        self.R = split(program.R, d)[0]
        self.form = form or ConicForm(np.zeros((d, d)), np.zeros(d), 0.0, np.zeros((0, d)), np.zeros(0), [])
        self.walls = Walls(replace(program, R=self.R))

    def run(self, delta: Array) -> Witness | None:
        start = delta * (np.abs(delta) * self.walls.units < _PINNED)
        x, witness = np.pad(start, (0, len(self.form.c) - len(delta))), None
        for _ in range(_MOST_STEPS):
            point = self.walls.inner.at(x[: len(delta)])
            form = self.walls.around(self.form, point)
            masses = [None] * len(point.sides) if witness is None else [w.sum() for w in witness.weights]
            sides = [SideModel(scores, mass) for scores, mass in zip(point.sides, masses, strict=True)]
            typical = self._typical(point, sides)
            if (proposed := self._step(point.delta, x, form, sides, typical)) is None:
                break
            # Until a step has made x feasible, its value means nothing.
            length = 1.0 if witness is None and form.cones else self._step_length(point, x, proposed.x)
            witness = proposed
            x = witness.x if length == 1 else x + length * (witness.x - x)
            units = np.maximum(typical, np.minimum(point.program.spread, 1 / np.abs(point.delta)))
            moved = np.abs(witness.delta - point.delta) @ units / (1 + np.abs(point.delta) @ typical)
            if moved < _SETTLED or length == 0:
                break
        return witness and self.walls.restored(witness)

    @property
    def _has_custom_terms(self) -> bool:
        return bool(self.form.cones or self.form.P.any())

    def _typical(self, point: Point, sides: list[SideModel]) -> Array:
        """Each column's spread among the rows that carry weight."""
        spread, typical = point.program.spread, sum(side.typical for side in sides)
        typical = np.maximum(np.where(typical > 0, typical, spread), self.walls.units)
        if self._has_custom_terms:  # they may hold δ where the data hardly do
            return np.maximum(typical, _WEAK / (1 / spread + np.abs(point.delta)))
        return typical

    def _step(
        self, delta: Array, x: Array, form: ConicForm, sides: list[SideModel], typical: Array
    ) -> Witness | None:
        """The maximiser of the model at δ."""
        d = len(delta)
        if sum(side.rows.size for side in sides) > _MOST_ENTRIES:
            return None
        slope, curvature, l1 = self.R.newton_model(delta)
        root = np.vstack([side.root for side in sides])
        axes = np.diag(1 / np.maximum(typical, np.sqrt(curvature)) + np.abs(delta) * STRIDE)
        if len(root) > d and not self._has_custom_terms:
            penalty_rows = np.diag(np.sqrt(curvature) + l1)
            axes = _stretched(axes, np.vstack([root, *(side.rows for side in sides), penalty_rows]))

        mass = max(sum(side.mass for side in sides), _ROUNDING)
        model = LocalModel(form, x, axes, thresholds=len(sides))
        ridge = axes.T * curvature @ axes + _DAMPING * mass * np.eye(d)
        model.add_squares(cast(Array, np.linalg.qr(root @ axes, mode="r")), ridge)
        model.c[:d] += (slope + l1 - sum(side.pull for side in sides)) @ axes
        for k, side in enumerate(sides, start=len(x)):  # the threshold's own move is unknown number k
            rows = model.widened(side.rows @ axes)
            stride = max(np.median(np.abs(rows).max(axis=1)), 1) if len(rows) else 1
            rows[:, k] = -stride * (side.side.t0 is None)
            model.add_hinges(rows, side.margins, side.side.masses[side.near])
            model.c[k] -= stride * side.left
        for side in sides:
            caps = np.full(len(side.faint), max(side.mass, _ROUNDING))
            model.add_hinges(-side.faint @ axes, side.faint_gaps, caps)
        lasso = np.flatnonzero(l1)  # λ|δ| = λδ − 2λ min(δ, 0)
        sizes = np.abs(axes[lasso]).max(axis=1, initial=0)
        model.add_hinges(axes[lasso] / sizes[:, None], delta[lasso] / sizes, 2 * l1[lasso] * sizes)

        if (found := model.solve(mass, self.interior)) is None:
            return None
        x, y, (*fractions, kinks) = found
        on_kink = np.minimum(kinks, 1 - kinks) > STRIDE
        x[lasso[on_kink & ~form.A[:, lasso].any(axis=0)]] = 0
        return Witness(x[:d], [side.weights(f) for side, f in zip(sides, fractions, strict=False)], x, y)

    def _step_length(self, point: Point, x: Array, target: Array) -> float:
        def value(length: float) -> float:
            there = x + length * (target - x)
            return point.program.at(there[: len(point.delta)]).value - self.form.value(there)

        least = value(0) - _ROUNDING * (1 + abs(point.value) + abs(value(0)))
        return next((length for length in 0.25 ** np.arange(25) if value(length) >= least), 0.0)


def _stretched(axes: Array, rows: Array) -> Array:
    """The axes, with each direction in which the rows are nearly collinear made as long as the others."""
    images = rows @ axes
    images /= np.maximum(np.abs(images).max(axis=1, keepdims=True), 1)
    if not np.isfinite(images).all():
        return axes
    _, singular, turn = np.linalg.svd(images, full_matrices=False)
    weak = (singular < _WEAK) & (singular > _ROUNDING * singular[0])
    return axes @ turn.T / np.where(weak, singular, 1) if weak.any() else axes
