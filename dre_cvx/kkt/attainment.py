"""Whether a model's optimum is attained. Residuals cannot say: far out they are small even if it is not."""

import numpy as np
from scipy import sparse

from .._utils import Array
from ..penalties import ConicForm

_GROWTH = 0.05  # a vanishing weight's logarithm grows by over 15% as the residuals fall 300-fold
_VANISHED = 1e-4  # of its price: an exponential that the solver has driven to 0
_ROUNDING = 1e-12  # of a row's terms


def runs_off(form: ConicForm, units: Array, earlier: Array, later: Array) -> bool:
    """Whether some curved cone's slack, or multiplier, grew between two points of a solver's path.

    That path converges if an optimum and its multipliers exist. With only flat cones, they always do.
    """
    for cone in (cone for cone in form.cones if cone.curved):
        then, now = (np.abs(point[cone.rows] / units[cone.rows]).max() for point in (earlier, later))
        if now - then > _GROWTH * (1 + now):
            return True
    return False


def endless_descent(form: ConicForm, units: tuple[Array, Array], x: Array, y: Array) -> Array | None:
    """A direction that costs nothing, stays feasible, and shrinks an exponential that has a price.

    Then every point is beaten by one further along it. The cone s₁ exp(s₀/s₁) ≤ s₂ allows s₀ to fall and s₂ to
    rise, and every other curved cone is held still, so the search is a linear programme.
    """
    from scipy.optimize import LinearConstraint, milp

    slack, prices = (form.b - form.A @ x) / units[0], y * units[0]
    least, most, shrinks = np.zeros((3, len(form.b)))
    for kind, rows, _ in form.cones:
        if kind == "nonneg":
            most[rows] = np.inf
        elif kind == "exp":
            least[rows.start], most[rows.stop - 1] = -np.inf, np.inf
            shrinks[rows.start] = slack[rows][2] < _VANISHED * min(prices[rows][2], slack[rows][1])
    moves = -sparse.diags_array(1 / units[0]) @ form.A
    # After the slacks' moves come the cost, the squares, and the exponents' total fall, which sets the length.
    limits = sparse.vstack([moves, form.c[None], form.P, (shrinks @ moves)[None]]) @ sparse.diags_array(
        units[1]
    )
    least, most = np.r_[least, -np.inf, 0 * x, -1], np.r_[most, 0, 0 * x, -1]
    step = milp(0 * x, constraints=LinearConstraint(limits, least, most), bounds=(-np.inf, np.inf)).x
    if step is None:
        return None
    misses = np.abs((values := limits @ step) - values.clip(least, most))
    return step * units[1] if (misses <= _ROUNDING * (abs(limits) @ np.abs(step))).all() else None
