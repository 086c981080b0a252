"""Users' cvxpy terms in a Newton step: the hinge QP and their conic form go to Clarabel together."""

import numpy as np

from ..._utils import Array
from ...penalties import ConicForm
from ..local import LocalModel, variables_at
from .hinge_qp import Answer, HingeQP


class Terms:
    """The form's variables `x`, which begin with δ and stay feasible, and its last multipliers `y`."""

    def __init__(self, form: ConicForm, delta: Array, spread: Array) -> None:
        self.form, self.y = form, np.zeros(len(form.b))
        x = variables_at(form, delta, spread, np.abs(form.c).sum() / spread.min())
        if x is None:
            raise FloatingPointError("no feasible point was found")
        self.x = self.target = x

    @property
    def slope(self) -> Array:
        """The terms' subgradient, in δ and then in their own variables."""
        return self.form.slope(self.x, self.y)

    def solve(self, qp: HingeQP, scale: Array, mass: float) -> tuple[Answer, float]:
        """Maximise `qp`, in scale·Δδ and the thresholds, less the terms over `mass`. Return their rise too."""
        d, width = len(scale), len(self.x)
        model = LocalModel(self.form, self.x, np.diag(1 / scale), thresholds=len(qp.c) - d)
        places = np.r_[:d, width : len(model.c)]
        model.P[np.ix_(places, places)] += mass * qp.H
        model.c[places] -= mass * qp.c
        rows = np.zeros((len(qp.cap), len(model.c)))
        rows[:, places] = qp.A
        model.add_hinges(rows, qp.offset, mass * qp.cap)
        if (found := model.solve(mass)) is None:
            raise FloatingPointError("the conic step failed")
        self.target, self.y, (fractions,) = found
        change, fractions = self.target - self.x, fractions.clip(0, 1)
        rise = float(change @ (self.form.P @ (self.x + change / 2) + self.form.c))
        return Answer(model.step[places], fractions, np.zeros(len(fractions), dtype=bool)), rise

    def move(self, delta: Array, length: float) -> None:
        self.x = np.append(delta, (self.x + length * (self.target - self.x))[len(delta) :])
