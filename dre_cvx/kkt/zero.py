"""λ_max as a linear programme over the tied rows, for any problem and any factors."""

import numpy as np

from .._utils import Array
from ..errors import DREError
from ..problems import Problem
from .arithmetic import Scored, score, statement_of
from .weights import even_weights, find_ties, weigh_rows

_NEAR = 1e-3  # λ_max over the LP's unit, for that unit to be small enough
_RESOLVED, _FAR = 1e-8, 1e7  # in spreads: the range of entries that the LP solver takes


def lambda_max_by_lp(problem: Problem, factors: Array, delta: Array | None = None) -> float:
    """The least λ at which an L1 term λ Σ f_j|δ_j| zeroes every coefficient with f_j > 0.

    That is min_w max_j |gradient_j| / f_j over the weights that (20) allows. If some f_j are 0, pass the
    optimal `delta` with all other coefficients held at zero.
    """
    delta = np.zeros(len(factors)) if delta is None else delta
    points = [score(side, delta) for side in statement_of(problem).sides]
    ties, spread = find_ties(points, 1e-7), problem.spread
    even = sum(
        map(Scored.gradient, points, even_weights(ties, 0 * spread, np.flatnonzero(factors == 0), spread))
    )
    unit = np.max(np.abs(even)[factors > 0] / factors[factors > 0])  # about λ_max or above, so that t ≲ 1
    halfwidth = np.where(factors > 0, 0, 1e-7 * spread)
    while np.max(unit * factors / spread) > _RESOLVED:
        scale = np.maximum(spread, unit * factors)  # so that the LP's tolerances are relative to λ
        found = weigh_rows(ties.sets, ties.gradient, halfwidth, unit * factors, scale, far=_FAR)
        if found is None:
            raise DREError("The linear programme for λ_max failed. Look for columns with extreme values.")
        if found.stretch > _NEAR:
            return float(unit * found.stretch)
        unit *= _NEAR  # a far row that can be trimmed had set the unit
    return 0.0
