"""Newton's method for any problem: log N becomes its quadratic model, and the kinks near δ stay as they are."""

from dataclasses import replace
from typing import cast

import numpy as np

from ..._utils import Array
from ...penalties import MOST_VARIABLES, ConicForm, Separable, Sum, Witness
from ...problems import Point, Program, Rule, Scores
from ..conditioning import on_all_rows
from .model import STRIDE, LocalModel
from .sentinels import Walls

_MOST_STEPS = 60
_SETTLED = 1e-7  # a step, in log-ratio, after which Newton's method has only rounding left
_DAMPING = 1e-9
_WEAK = 1e-2  # a singular value
_NOISE = 1e-7  # what an interior point may leave of weights and multipliers that are 0
_FAINT = 10  # minus the log of a weight
_WHOLE = 1e-10  # a fraction this near to 0 or 1 is that
_ROUNDING = 1e-12  # of the objective's terms


def polish(program: Program, form: ConicForm | None, delta: Array, interior: bool) -> Witness | None:
    """Newton steps from δ until they vanish. `form` stands for all of R that is not built in.

    An `interior` witness is less accurate, but shows how a constraint that does not bind keeps δ from running off.
    """
    with np.errstate(all="ignore"):
        witness = _polish(program, form, delta, interior)
        if witness is None or program.rules[0].t0 is None or sum(map(np.sum, witness.weights)) > _NOISE:
            return witness
        # No row may have a loss at all. Rounding can confirm that only at a δ which clears the thresholds well.
        rules = tuple(rule if rule.t0 is None else Rule(t0=rule.t0 + STRIDE) for rule in program.rules)
        clear = _polish(replace(program, rules=rules), form, witness.delta, interior)
        if clear is None or any(
            side.at(clear.delta).value < 0 for side in program.without_weightless_rows().sides
        ):
            return witness
        return replace(clear, weights=[0 * w for w in clear.weights], y=clear.y * (np.abs(clear.y) > _NOISE))


def _polish(program: Program, form: ConicForm | None, delta: Array, interior: bool) -> Witness | None:
    d = len(delta)
    R = program.R.parts[0] if isinstance(program.R, Sum) else program.R
    built_in = R if type(R) is Separable else Separable(np.zeros(d), np.zeros(d))
    if d > MOST_VARIABLES:
        return None
    form = form or ConicForm(np.zeros((d, d)), np.zeros(d), 0.0, np.zeros((0, d)), np.zeros(0), [])
    walls = Walls(replace(program.without_weightless_rows(), R=built_in))
    x, witness = np.pad(delta * (np.abs(delta) * walls.units < 1e3), (0, len(form.c) - d)), None
    for _ in range(_MOST_STEPS):
        point = walls.inner.at(x[:d])
        walled = walls.around(form, point)
        if (
            step := _newton_step(
                point, walled, x, witness, walls.units, not (form.cones or form.P.any()), interior
            )
        ) is None:
            break
        # Until a step has made x feasible, its value means nothing.
        length = 1.0 if witness is None and walled.cones else _step_length(point, form, x, step[0].x)
        witness, size = step
        x = witness.x if length == 1 else x + length * (witness.x - x)
        if size < _SETTLED or length == 0:
            break
    if witness is None:
        return None
    witness = walls.restored(witness)
    weights = [on_all_rows(w, side.masses) for w, side in zip(witness.weights, program.sides, strict=True)]
    return replace(witness, weights=weights) if np.isfinite(witness.x).all() else None


def _newton_step(
    point: Point,
    form: ConicForm,
    x: Array,
    last: Witness | None,
    units: Array,
    built_in: bool,
    interior: bool,
) -> tuple[Witness, float] | None:
    """The model's maximiser, and how far it moves the log-ratios that matter."""
    program, delta = point.program, point.delta
    slope, curvature, l1 = cast(Separable, program.R).newton_model(delta)
    parts = [
        _SideModel(scores, None if last is None else last.weights[k].sum())
        for k, scores in enumerate(point.sides)
    ]
    typical = sum(part.typical for part in parts)
    typical = np.maximum(np.where(typical > 0, typical, program.spread), units)
    if not built_in:  # custom terms may hold δ where the data hardly do
        typical = np.maximum(typical, _WEAK / (1 / program.spread + np.abs(delta)))
    axes = np.diag(1 / np.maximum(typical, np.sqrt(curvature)) + np.abs(delta) * STRIDE)
    root = np.vstack([part.root for part in parts])
    if built_in and len(root) > len(delta):
        axes = _stretched(
            axes, np.vstack([root, *(part.rows for part in parts), np.diag(np.sqrt(curvature) + l1)])
        )
    mass = max(sum(part.mass for part in parts), _ROUNDING)
    model = LocalModel(form, x, axes, thresholds=len(parts))
    ridge = axes.T * curvature @ axes + _DAMPING * mass * np.eye(len(delta))
    model.add_squares(cast(Array, np.linalg.qr(root @ axes, mode="r")), ridge)
    model.c[: len(delta)] += (slope + l1 - sum(part.pull for part in parts)) @ axes
    for k, part in enumerate(parts):  # the threshold's own move is one more unknown
        rows = model.widened(part.rows @ axes)
        stride = max(np.median(np.abs(rows).max(axis=1)), 1) if len(rows) else 1
        rows[:, len(x) + k] = -stride * (part.side.t0 is None)
        model.add_hinges(rows, part.margins, part.side.masses[part.near])
        model.c[len(x) + k] -= stride * part.left
    for part in parts:
        model.add_hinges(
            -part.faint @ axes, part.faint_gaps, np.full(len(part.faint), max(part.mass, _ROUNDING))
        )
    lasso = np.flatnonzero(l1)  # λ|δ| = λδ − 2λ min(δ, 0)
    sizes = np.abs(axes[lasso]).max(axis=1, initial=0)
    model.add_hinges(axes[lasso] / sizes[:, None], delta[lasso] / sizes, 2 * l1[lasso] * sizes)
    if (found := model.solve(mass, interior)) is None:
        return None
    x, y, (*fractions, kinks) = found
    x[lasso[(kinks > STRIDE) & (kinks < 1 - STRIDE) & ~form.A[:, lasso].any(axis=0)]] = 0
    step = x[: len(delta)] - delta
    weights = [part.weights(f) for part, f in zip(parts, fractions, strict=False)]
    size = (
        np.abs(step)
        @ np.maximum(typical, np.minimum(program.spread, 1 / np.abs(delta)))
        / (1 + np.abs(delta) @ typical)
    )
    return Witness(x[: len(delta)], weights, x, y), float(size)


def _stretched(axes: Array, rows: Array) -> Array:
    """The axes, with each direction in which the rows are nearly collinear made as long as the others."""
    images = rows @ axes
    images /= np.maximum(np.abs(images).max(axis=1, keepdims=True), 1)
    if not np.isfinite(images).all():
        return axes
    _, singular, turn = np.linalg.svd(images, full_matrices=False)
    weak = (singular < _WEAK) & (singular > _ROUNDING * singular[0])
    return axes @ turn.T / np.where(weak, singular, 1) if weak.any() else axes


def _step_length(point: Point, form: ConicForm, x: Array, target: Array) -> float:
    def value(length: float) -> float:
        there = x + length * (target - x)
        return point.program.at(there[: len(point.delta)]).value - form.value(there)

    least = value(0) - _ROUNDING * (1 + abs(point.value) + abs(value(0)))
    return next((length for length in 0.25 ** np.arange(25) if value(length) >= least), 0.0)


class _SideModel:
    """One side near δ: a hinge for each row near the threshold, and the other rows' weights held."""

    def __init__(self, scores: Scores, mass: float | None) -> None:
        self.side = side = scores.side
        centre = side.reference[scores.u.argmax()]  # it keeps the digits of a flat objective
        mean = scores.u @ (side.reference - centre)
        rows, reference = (side.sign * (X - centre - mean) for X in (side.rows, side.reference))
        margins = scores.own - scores.threshold
        count = max(100 + 4 * rows.shape[1], 2 * np.count_nonzero(np.abs(margins) < STRIDE))
        self.near = np.argsort(np.abs(margins), kind="stable")[: count * side.trims]
        self.rows, self.margins = rows[self.near], margins[self.near]
        self.held = side.masses * ((margins < 0) | (not side.trims))
        self.held[self.near] = 0
        self.left = side.nu - self.held.sum() if side.t0 is None and side.trims else 0.0
        self.pull = self.held @ rows
        self.mass = scores.weights().sum() if mass is None else mass
        self.root = reference * np.sqrt(self.mass * scores.u)[:, None]
        # The curvature knows nothing of rows that have almost no weight, so a hinge stops each from overtaking.
        gaps = scores.log_normaliser - scores.reference - np.log(side.reference_masses)
        faint = np.argsort(gaps)
        faint = faint[gaps[faint] > _FAINT][: 100 + 4 * rows.shape[1]]
        self.faint, self.faint_gaps = reference[faint], gaps[faint]
        self.typical = np.hypot.reduce(reference * np.sqrt(scores.u)[:, None], axis=0)

    def weights(self, fractions: Array) -> Array:
        weights, masses = self.held.copy(), self.side.masses[self.near]
        sizes = np.abs(self.rows / np.where(self.typical > 0, self.typical, np.inf)).max(axis=1, initial=1)
        whole = np.minimum(fractions, 1 - fractions) * sizes < _WHOLE
        kept = masses * np.where(whole, fractions.round(), fractions).clip(0, 1)
        # What the sum lacks goes to the tied rows, but not to far ones, where it would move the gradient.
        room = np.minimum(kept, masses - kept) / sizes
        if self.side.t0 is None and room.any():
            kept += room * np.clip((self.left - kept.sum()) / room.sum(), -1, 1)
        weights[self.near] = kept
        return weights
