"""Users' cvxpy terms in a Newton step. Clarabel gets the hinge QP and their conic form, and finds their multipliers."""

from typing import Any

import numpy as np
from scipy import sparse

from ..._utils import Array
from ...conic import Cone, ConicForm, Setup, Status, clarabel_to
from .hinge_qp import Answer, HingeQP

_STEEP = 1e4  # a price on moving δ, over the penalty's slope, that moves it only to satisfy the constraints
_IDLE = 1e-12  # what a constraint is worth to the objective, if it does not bind
_CLEAR = 1e-6  # a margin that is not a tie
STRIDE = 3e-4  # of a large variable: the unit in which it moves


class Terms:
    """The form's variables `x`, which begin with δ and stay feasible, and its last multipliers `y`."""

    def __init__(self, form: ConicForm, delta: Array, spread: Array) -> None:
        if (x := variables_at(form, delta, spread)) is None:
            raise FloatingPointError("no feasible point was found")
        self.form, self.x, self.target, self.y = form, x, x, np.zeros(len(form.b))

    @property
    def value(self) -> float:
        return self.form.value(self.x) + self.form.offset

    @property
    def slope(self) -> Array:
        """The terms' subgradient, in δ and then in their own variables."""
        return self.form.slope(self.x, self.y)

    def solve(self, qp: HingeQP, scale: Array, mass: float) -> Answer:
        """Maximise `qp`, in scale·Δδ and the thresholds, less the terms over `mass`."""
        if (found := _maximum(qp, mass, self.form, self.x, 1 / scale)) is None:
            raise FloatingPointError("the conic step failed")
        unknowns, fractions, self.target, self.y = found
        change = self.target - self.x
        rise = float(change @ (self.form.P @ (self.x + change / 2) + self.form.c))
        return Answer(unknowns, fractions, np.zeros(len(fractions), dtype=bool), rise / mass)

    def move(self, delta: Array, length: float) -> None:
        self.x = np.append(delta, (self.x + length * (self.target - self.x))[len(delta) :])


def variables_at(form: ConicForm, delta: Array, spread: Array, slope: float | None = None) -> Array | None:
    """The conic form's best variables at δ, or at the nearest point that it allows. R's `slope` is per log-ratio."""
    d, unit = len(delta), 1 / spread + np.abs(delta)
    slope = np.abs(form.c).sum() / spread.min() if slope is None else slope
    prices = _STEEP * (1 + slope) * spread * unit
    worth = prices.max() / _STEEP**0.5
    moves = np.vstack([np.diag(prices), -np.diag(prices)])
    staying = HingeQP(np.zeros((d, d)), np.zeros(d), moves, np.zeros(2 * d), np.full(2 * d, 1 / worth))
    found = _maximum(staying, worth, form, np.pad(delta, (0, len(form.c) - d)), unit)
    return None if found is None else found[2]


def far_variables(form: ConicForm, direction: Array, spread: Array) -> Array | None:
    """`variables_at` infinitely far along a direction, where the form's constants vanish and its squares are barred."""
    squares = Cone("zero", slice(len(form.b), len(form.b) + len(form.c)))
    A = np.vstack([form.A, form.P])
    far = ConicForm(0 * form.P, form.c, 0.0, A, np.zeros(A.shape[0]), [*form.cones, squares])
    return variables_at(far, direction / np.abs(direction * spread).max(), spread)


def _maximum(
    qp: HingeQP, worth: float, form: ConicForm, x: Array, delta_units: Array
) -> tuple[Array, ...] | None:
    """Of `worth` times the QP, less the form, which moves from x. The QP's first unknowns are Δδ over its units.

    Return the QP's unknowns and fractions, and the form's variables and multipliers. Clarabel's variables are the
    form's moves, the QP's other unknowns, and a slack for each hinge.
    """
    d, n, m, limits = len(delta_units), len(x), len(qp.cap), len(form.b)
    width = n + len(qp.c) - d
    units, of_qp = _units(form, x, delta_units), np.r_[:d, n:width]
    P, c, A = np.zeros((width, width)), np.zeros(width), np.zeros((limits + m, width))
    P[:n, :n] = form.P * units * units[:, None]
    c[:n] = (form.P @ x + form.c) * units
    A[:limits, :n] = form.A * units
    P[np.ix_(of_qp, of_qp)] += worth * qp.H
    c[of_qp] -= worth * qp.c
    A[limits:, of_qp] = -qp.A

    # Each row is divided by its size, and the objective by its own.
    limit_sizes = form.shared_in_cones(np.abs(A[:limits]).max(axis=1, initial=0))
    limit_sizes[limit_sizes == 0] = 1
    hinge_sizes = np.abs(np.column_stack([qp.A, qp.offset])).max(axis=1, initial=1)
    sizes, unit = np.append(limit_sizes, hinge_sizes), max(np.abs(c).max(), worth)
    prices = worth * qp.cap * hinge_sizes
    slack_rows, slack_columns = limits + np.arange(2 * m), width + np.tile(np.arange(m), 2)
    whole = ConicForm(
        _padded(P / unit, (width + m, width + m)),
        np.append(c, np.minimum(prices, _STEEP * unit)) / unit,
        0.0,
        _padded(A / sizes[:, None], (limits + 2 * m, width + m), slack_rows, slack_columns),
        np.append(np.append(form.b - form.A @ x, qp.offset) / sizes, np.zeros(m)),
        [*form.cones, Cone("nonneg", slice(limits, limits + 2 * m))],
    )
    is_finite = all(np.isfinite(values).all() for values in (whole.A.data, whole.b, whole.P.data, whole.c))
    found: Any = _most_accurate(form.cones).solve(whole) if is_finite else None
    has_no_point = not found or found.status in (Status.INFEASIBLE, Status.UNBOUNDED)
    if has_no_point or not np.isfinite(np.append(found.x, found.y)).all():
        return None

    unknowns, moved = found.x[of_qp], x + units * found.x[:n]
    y, used = unit * found.y[:limits] / limit_sizes, unit * found.y[limits : limits + m]
    # An interior point cannot resolve a light hinge's multiplier, but its margin says which way it falls.
    margins = (qp.offset + qp.A @ unknowns) / hinge_sizes
    fractions = np.where(np.abs(margins) > _CLEAR, margins < 0, used / prices).clip(0, 1)
    return unknowns, fractions, moved, _without_noise(form, moved, units, y)


def _most_accurate(cones: list[Cone]) -> Setup:
    """Where Clarabel cannot reach these tolerances, it returns its best. Nearer to some cones' edges it may panic."""
    tolerance = 1e-12 if any(cone.kind == "psd" for cone in cones) else 1e-14
    return clarabel_to(
        1e-11 if any(len(cone.powers) > 2 for cone in cones) else tolerance,
        iterative_refinement_abstol=1e-16,
        iterative_refinement_reltol=1e-16,
        static_regularization_constant=1e-12,  # its default of 1e-8 would be the limit of accuracy
        # Near the central path, a curved cone's multipliers are far more accurate.
        max_step_fraction=0.8 if any(cone.curved for cone in cones) else 0.99,
    )


def _units(form: ConicForm, x: Array, delta_units: Array) -> Array:
    """A size for each variable: that of the terms which it meets in a constraint, starting from δ's."""
    units, A = np.pad(delta_units, (0, len(x) - len(delta_units))), np.abs(form.A)
    for _ in range(4 * (not units.all())):  # cvxpy's chains of variables are short
        sizes = form.shared_in_cones(A @ units)
        met = np.divide(sizes[:, None], A, out=np.zeros(A.shape), where=A > 0).max(axis=0, initial=0)
        units = np.where(units > 0, units, met)
    units = np.maximum(np.where(units > 0, units, 1), STRIDE * np.abs(x))
    return np.append(delta_units, units[len(delta_units) :])


def _without_noise(form: ConicForm, x: Array, units: Array, raw: Array) -> Array:
    """An interior point leaves a little on the constraints that do not bind, and that would unsettle the proof."""
    reach = np.abs(form.b) + abs(form.A) @ (np.abs(x) + units)
    y, worth, room = raw.copy(), form.shared_in_cones(np.abs(raw) * reach), (form.b - form.A @ x) / reach
    for kind, rows, _ in form.cones:
        y[rows] *= worth[rows] >= room[rows] if kind == "nonneg" else worth[rows] > _IDLE
    # A variable that the objective prices has to stay held, however little it is worth.
    adrift = (form.c != 0) & (np.abs(form.slope(x, y)) > np.abs(form.c) / 2 + np.abs(form.slope(x, raw)))
    return np.where(form.A[:, adrift].any(axis=1), raw, y)


def _padded(corner: Array, shape: tuple[int, int], rows: Any = (), columns: Any = ()) -> Any:
    """A sparse matrix with a dense top left `corner`, and −1 in some other places."""
    i, j = corner.nonzero()
    places = np.append(i, rows).astype(int), np.append(j, columns).astype(int)
    return sparse.csc_array((np.append(corner[i, j], -np.ones(len(rows))), places), shape)
