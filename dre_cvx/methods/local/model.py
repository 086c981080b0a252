"""A small convex problem over a penalty's conic form. Clarabel gets the matrices, so the multipliers are the form's."""

from typing import Any

import numpy as np
from scipy import sparse

from ..._utils import Array, Indices
from ...penalties import Cone, ConicForm
from .engine import solve_cones

_STEEP = 1e4  # a price on moving δ, over the penalty's slope, that moves it only to satisfy the constraints
_IDLE = 1e-12  # what a constraint is worth to the objective, if it does not bind
_CLEAR = 1e-6  # a margin that is not a tie
STRIDE = 3e-4  # of a large variable: the unit in which it moves


def variables_at(form: ConicForm, delta: Array, spread: Array, slope: float) -> Array | None:
    """The conic form's best variables at δ, or at the nearest point that it allows. R's `slope` is per log-ratio."""
    unit = 1 / spread + np.abs(delta)
    model = LocalModel(form, np.pad(delta, (0, len(form.c) - len(delta))), np.diag(unit))
    moves = np.diag(_STEEP * (1 + slope) * spread * unit)
    model.add_hinges(np.vstack([moves, -moves]), np.zeros(2 * len(delta)), np.ones(2 * len(delta)))
    return None if (found := model.solve(worth=moves.max() / _STEEP**0.5)) is None else found[0]


def far_variables(form: ConicForm, direction: Array, spread: Array) -> Array | None:
    """`variables_at` infinitely far along a direction, where the form's constants vanish and its squares are barred."""
    squares = Cone("zero", slice(len(form.b), len(form.b) + len(form.c)))
    A = np.vstack([form.A, form.P])
    far = ConicForm(0 * form.P, form.c, 0.0, A, np.zeros(A.shape[0]), [*form.cones, squares])
    size = np.abs(direction * spread).max()
    return variables_at(far, direction / size, spread, np.abs(form.c).sum() / spread.min())


class LocalModel:
    """A convex problem in a step, where x = x₀ + axes·step, and then in some thresholds' moves."""

    def __init__(self, form: ConicForm, x: Array, axes: Array, thresholds: int = 0) -> None:
        self.form, self.x = form, x
        self.axes = np.diag(np.maximum(STRIDE * np.abs(x), _units(form, np.abs(axes).sum(axis=1))))
        self.axes[: len(axes), : len(axes)] = axes
        self.P = np.pad(self.axes.T @ form.P @ self.axes, (0, thresholds))
        self.c = np.pad((form.P @ x + form.c) @ self.axes, (0, thresholds))
        self.squares, self.step = np.zeros((0, len(self.c))), np.zeros(len(self.c))
        self.hinges: list[tuple[Array, Array, Array]] = []

    def add_squares(self, rows: Array, matrix: Array) -> None:
        """Add half of ‖rows·step‖² + stepᵀ·matrix·step."""
        self.squares = self.widened(rows)
        self.P[: len(matrix), : len(matrix)] += matrix

    def add_hinges(self, rows: Array, margins: Array, caps: Array) -> None:
        """Add Σ cap·max(−margin − row·step, 0)."""
        self.hinges.append((self.widened(rows), margins, caps))

    def widened(self, rows: Array) -> Array:
        return np.hstack([rows, np.zeros((len(rows), len(self.c) - rows.shape[1]))])

    def solve(self, worth: float = 1.0, interior: bool = False) -> tuple[Array, Array, list[Array]] | None:
        """The form's variables and multipliers, and for each set of hinges the share of each cap that is used.

        `worth` is the size of the objective's terms, unless its slope shows more. An `interior` solve stops early, and
        leaves a small multiplier on every constraint.
        """
        form, k = self.form, len(self.squares)
        rows, margins, caps = map(np.concatenate, zip(*self.hinges, strict=True))
        m, ends = len(caps), np.cumsum([len(caps) for _, _, caps in self.hinges])[:-1]
        sizes = np.abs(np.column_stack([rows, margins])).max(axis=1, initial=1)
        lengths = _for_each_cone(form, np.abs(form.A @ self.axes).max(axis=1, initial=0))
        lengths[lengths == 0] = 1
        unit = max(np.abs(self.c).max(), worth)

        # The squares get variables of their own, and then the hinges get slacks, which are ≥ 0 in the last rows.
        own, width = np.arange(k + m), len(self.c) + k + m
        limits = self.widened(form.A @ self.axes / lengths[:, None])
        dense = np.vstack([limits, self.squares, -rows / sizes[:, None]])
        places = len(form.b) + np.arange(k + 2 * m), len(self.c) + np.append(own, own[k:])
        A = _sparse(dense, places, -1.0, (len(dense) + m, width))
        b = np.concatenate([(form.b - form.A @ self.x) / lengths, np.zeros(k), margins / sizes, np.zeros(m)])
        P = _sparse(np.triu(self.P) / unit, (len(self.c) + own[:k],) * 2, 1 / unit, (width, width))
        c = np.concatenate([self.c, np.zeros(k), np.minimum(caps * sizes, _STEEP * unit)]) / unit
        n = len(form.b)
        cones = [*form.cones, Cone("zero", slice(n, n + k)), Cone("nonneg", slice(n + k, len(b)))]
        if (found := solve_cones(ConicForm(P, c, 0.0, A, b, cones), interior)) is None:
            return None

        self.step = found[0][: len(self.c)]
        x = self.x + self.axes @ self.step[: len(self.x)]
        y, _, used, _ = np.split(unit * found[1], np.cumsum([n, k, m]))
        # An interior point cannot resolve a light hinge's multiplier, but its margin says which way it falls.
        after = (margins + rows @ self.step) / sizes
        fractions = np.split(np.where(np.abs(after) > _CLEAR, after < 0, used / (caps * sizes)), ends)
        return x, y / lengths if interior else self._without_noise(x, y / lengths), fractions

    def _without_noise(self, x: Array, y: Array) -> Array:
        """An interior point leaves a little on the constraints that do not bind, and that would unsettle the proof."""
        form = self.form
        reach = np.abs(form.b) + abs(form.A) @ (np.abs(x) + np.abs(self.axes).sum(axis=1))
        worth, room = np.abs(y) * reach, (form.b - form.A @ x) / reach
        y, raw = y.copy(), y
        for cone in form.cones:
            if cone.kind == "nonneg":
                y[cone.rows] *= (worth >= room)[cone.rows]
            else:
                y[cone.rows] *= (worth[cone.rows] if cone.kind == "zero" else worth[cone.rows].max()) > _IDLE
        # A variable that the objective prices has to stay held, however little it is worth.
        adrift = (form.c != 0) & (np.abs(form.slope(x, y)) > np.abs(form.c) / 2 + np.abs(form.slope(x, raw)))
        return np.where(form.A[:, adrift].any(axis=1), raw, y)


def _sparse(corner: Array, places: tuple[Indices, ...], value: float, shape: tuple[int, int]) -> Any:
    """A matrix with a dense top left `corner`, and `value` in some other places."""
    i, j = corner.nonzero()
    values = np.append(corner[i, j], np.full(len(places[0]), value))
    return sparse.csc_array((values, (np.append(i, places[0]), np.append(j, places[1]))), shape)


def _units(form: ConicForm, delta_units: Array) -> Array:
    """A size for each variable: that of the terms which it meets in a constraint, starting from δ's."""
    units, A = np.pad(delta_units, (0, len(form.c) - len(delta_units))), np.abs(form.A)
    for _ in range(4 * (not units.all())):  # cvxpy's chains of variables are short
        sizes = _for_each_cone(form, A @ units)
        met = np.divide(sizes[:, None], A, out=np.zeros(A.shape), where=A > 0).max(axis=0, initial=0)
        units = np.where(units > 0, units, met)
    return np.where(units > 0, units, 1)


def _for_each_cone(form: ConicForm, sizes: Array) -> Array:
    """The rows of a curved cone share their largest size, as a common factor keeps it a cone."""
    for cone in form.cones:
        if cone.curved:
            sizes[cone.rows] = sizes[cone.rows].max()
    return sizes
